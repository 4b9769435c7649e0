import json
import logging

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from rtgp import read_trials
from rtgp.io.errors import TrialFileError

CLEAN = "participant,contrast,colour,choice,rt_s\np1,0.25,red,1,0.512\np1,0.5,None,0,1.25\np2,1,red,1,0.75\n"
EXPECTED = pd.DataFrame(
    {
        "participant": ["p1", "p1", "p2"],
        "contrast": [0.25, 0.5, 1.0],
        "colour": ["red", "None", "red"],
        "choice": [1, 0, 1],
        "rt_s": [0.512, 1.25, 0.75],
    }
)
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())
RECORDS = EXPECTED.to_dict("records")

PSYCHOPY = """\ufeffcoherence,block,resp.keys,resp.rt,intro.keys,intro.rt,Pseudonym,
,,,,space,4.1,007,
0.1,practice,f,0.9,,,007,
0.2,main,None,None,,,007,
0.3,main,j,0.5,,,007,
0.4,main,F,0.7,,,007,
0.5,main,f,None,,,007,
"""
PSYCHOPY_OPTIONS = {"choice": "resp.keys", "rt": "resp.rt", "rt_unit": "s", "positive": ["f"], "negative": ["j"]}


FILE_VARIANTS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal comma": QUOTED.replace(".", ","),
    "spaces": CLEAN.replace(",", " , "),
    "spaces and quotes": QUOTED.replace(",", ", "),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": 'Pilot study,,,,\n"two\nlines"\nchoice,1 is yes\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\np2", "\n\n   \n,,,,\np2") + ",,,,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "header case": CLEAN.replace("choice,rt_s", "Choice,RT_S").replace("participant", "Participant"),
    "unit in parentheses": CLEAN.replace("rt_s", "RT (s)"),
    "truth values": CLEAN.replace(",1,0.", ",TRUE,0.").replace(",0,", ",false,"),
    "choices with a point": CLEAN.replace(",1,0.", ",1.0,0.").replace(",0,", ",0.0,"),
    "milliseconds": EXPECTED.assign(rt_s=[512, 1250, 750]).rename(columns={"rt_s": "rt_ms"}).to_csv(index=False),
    "units row": CLEAN.replace("rt_s\n", "rt_s\n,%,,,s\n"),
    "totals row": CLEAN + "Total,1.75,,1,2.512\n",
    "joined files": CLEAN.replace("p2", CLEAN.splitlines()[0] + "\np2"),
    "json": json.dumps(RECORDS),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "several json lists": json.dumps(RECORDS[:2]) + "\n" + json.dumps(RECORDS[2:]),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_standard_format_needs_no_options_in_any_variant(read_text, variant):
    assert_frame_equal(read_text(FILE_VARIANTS[variant]).drop(columns="RT (s)", errors="ignore"), EXPECTED)


def test_psychopy_file_is_read_and_dropped_rows_are_counted(read_text, caplog):
    with caplog.at_level(logging.WARNING):
        table = read_text(PSYCHOPY, **PSYCHOPY_OPTIONS, where={"BLOCK": "main"}, columns={"participant": "Pseudonym"})
    assert_frame_equal(
        table[["participant", "coherence", "choice", "rt_s"]],
        pd.DataFrame(
            {"participant": "007", "coherence": [0.3, 0.4, 0.5], "choice": [0, 1, 1], "rt_s": [0.5, 0.7, None]}
        ),
    )
    assert table.attrs["left_out"] == {
        "where 'BLOCK' is not 'main' (but empty, 'practice')": 2,
        "with the response 'None'": 1,
    }
    assert "used 3 of 6 rows" in caplog.text
    assert "without one: 1" in caplog.text


def test_labelled_timeouts_are_kept_without_their_placeholder_time(read_text):
    text = "gain\tresp\tRT\n10\t-1\t0\n20\t1\t1.5\n30\t0\t2\n"
    table = read_text(text, choice="resp", rt="RT", rt_unit="s", positive="1", negative=0, timeout=[-1])
    assert list(table.outcome) == ["timeout", "answered", "answered"]
    np.testing.assert_array_equal(table[["choice", "rt_s"]], [[np.nan, np.nan], [1, 1.5], [0, 2]])


def test_standard_outcomes_and_exclusions_are_kept(read_text):
    table = read_text("x,choice,rt_s,outcome,excluded\n1,,2,Timeout,false\n2,1,0.5,,true\n3,,,skipped,false\n4,,,,\n")
    assert list(table.outcome) == ["timeout", "answered", "skipped"]
    assert list(table.excluded) == [False, True, False]
    assert table.rt_s[0] == 2
    assert table.attrs["left_out"] == {"with no response": 1}


def test_jspsych_records_with_the_space_bar_and_nested_data(read_text):
    records = [
        {"trial_type": "preload", "failed": []},
        {"stimulus": {"size": 2}, "response": " ", "rt": 512, "html": "<p>a,\nb</p>"},
        {"stimulus": {"size": 3}, "response": None, "rt": None},
        {"stimulus": {"size": 4}, "response": 0, "rt": 250.5},
    ]
    options = {"choice": "response", "rt": "rt", "rt_unit": "ms", "positive": [" "], "negative": ["0"]}
    table = read_text(json.dumps(records), "data.json", **options, columns={"size": "stimulus.size"})
    assert table[["size", "choice", "rt_s"]].to_numpy().tolist() == [[2, 1, 0.512], [4, 0, 0.2505]]
    assert table.attrs["left_out"] == {"with no response": 2}


def test_lists_of_key_presses(read_text):
    text = """x,resp.keys,resp.rt\n1,['f'],[0.5]\n2,"[""j"", ""f""]","[0.68,2.00]"\n3,[],[]\n"""
    single_presses = read_text(text, **PSYCHOPY_OPTIONS)
    assert single_presses[["choice", "rt_s"]].to_numpy().tolist() == [[1, 0.5]]
    assert "`press`" in single_presses.attrs["summary"]
    assert read_text(text, **PSYCHOPY_OPTIONS, press="first")[["choice", "rt_s"]].to_numpy().tolist() == [
        [1, 0.5],
        [0, 0.68],
    ]
    assert read_text(text, **PSYCHOPY_OPTIONS, press="last")[["choice", "rt_s"]].to_numpy().tolist() == [
        [1, 0.5],
        [1, 2],
    ]


def test_pair_choices_are_a_and_b(read_text):
    assert list(read_text("x_a,x_b,choice\n1,2,A\n2,3,b\n").choice) == ["a", "b"]
    assert list(read_text(PSYCHOPY, **PSYCHOPY_OPTIONS, task="pair").choice) == ["a", "b", "a", "a"]


def test_labels_that_differ_only_in_case_match_exactly(read_text):
    assert list(read_text("x,choice\n1,a\n2,A\n", positive="A", negative="a").choice) == [0, 1]


def test_columns_that_shadow_standard_names_are_renamed(read_text):
    text = "choice,outcome,source,key,rt_s,t\nleft,win,lab,f,9,500\nright,loss,web,j,9,-20\n"
    table = read_text(text, choice="key", rt="t", rt_unit="ms", positive="f", negative="j")
    assert set(table) == {"choice", "rt_s", "key", "t"} | {
        f"{name}_in_file" for name in ("choice", "outcome", "source", "rt_s")
    }
    np.testing.assert_array_equal(table[["choice", "rt_s"]], [[1, 0.5], [0, np.nan]])
    assert "Negative response times: 1, the first in row 3" in table.attrs["summary"]


def test_other_encodings_must_be_given(read_text):
    text = CLEAN.replace("p2", "Zo\u00eb").encode("cp1252")
    with pytest.raises(TrialFileError, match="`encoding`"):
        read_text(text)
    assert read_text(text, encoding="cp1252").participant[2] == "Zo\u00eb"


def omit_options(*names):
    return {name: value for name, value in PSYCHOPY_OPTIONS.items() if name not in names}


@pytest.mark.parametrize(
    ("text", "options", "pattern"),
    [
        (PSYCHOPY, {}, "`choice`. Candidates: 'resp.keys', 'intro.keys'$"),
        (PSYCHOPY, PSYCHOPY_OPTIONS | {"choice": "resp.key"}, "no column 'resp.key'. Candidates: 'resp.keys'"),
        (PSYCHOPY, omit_options("rt", "rt_unit"), "Candidates: 'resp.rt', 'intro.rt'$"),
        (PSYCHOPY, omit_options("rt_unit"), "unit of 'resp.rt'"),
        (PSYCHOPY, omit_options("positive", "negative"), r"`positive`.* holds 'f' \(2\)"),
        (PSYCHOPY, omit_options("negative"), "give both"),
        (PSYCHOPY, PSYCHOPY_OPTIONS | {"positive": "left", "negative": "right"}, r"no row has .* holds 'f' \(2\)"),
        (PSYCHOPY, PSYCHOPY_OPTIONS | {"negative": "f"}, "two meanings"),
        (PSYCHOPY, PSYCHOPY_OPTIONS | {"where": {"block": "test"}}, "in no row. It holds '', 'practice', 'main'"),
        (PSYCHOPY, PSYCHOPY_OPTIONS | {"rt_unit": "sec"}, "'s' or 'ms'"),
        (CLEAN, {"rt_unit": "ms"}, "the column 'rt_s' says s"),
        (CLEAN.replace("rt_s", "RT"), {}, "Candidates: 'RT'"),
        (CLEAN.replace(",0,", ",2,"), {}, r"holds '1' \(2\), '2' \(1\)"),
        (CLEAN.replace("1.25", "1.25 s"), {}, "row 3, column 'rt_s': '1.25 s' is not a number"),
        (CLEAN.replace("1.25", "inf"), {}, "row 3, column 'rt_s': 'inf' is not a number"),
        (CLEAN.replace("1.25", "-1"), {}, "row 3, column 'rt_s': a time cannot be negative"),
        ("Title\n" + CLEAN.replace("1.25", "1,25"), {}, "row 4 has more cells"),
        (CLEAN + "p2,1,red,1,0.75\n" * 200 + "p2,1,red,1,0,75\n", {}, "row 205 has more cells"),
        (CLEAN.replace("None", '"None'), {}, "row 3 opens a quotation mark"),
        (CLEAN.replace("colour", "choice"), {}, r"'choice \(column 3\)', 'choice \(column 4\)' share a name"),
        (CLEAN + CLEAN.replace("contrast,colour", "colour,contrast"), {}, "row 5 is a second header"),
        ("x;choice;rt_ms\n1;1;1,234\n2;0;512\n", {}, "'1,234' is not a number.*`decimal`"),
        ("x;choice;rt_ms\n0,5;1;1.234\n0,25;0;512\n", {}, "'1.234' is not a number.*`decimal`"),
        ("x,choice,rt_s\n", {}, "no trials"),
        (" \n", {}, "empty"),
        ('[{"choice": 1},\n]', {}, "line [12] is not valid JSON"),
        ('[{"choice": 1}, 2]', {}, "not a list of trials"),
        ('{"a":' * 100_000, {}, "nested too deeply"),
        ("choice" + ",x" * 6000, {}, "limit of 5,000"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)
def test_errors_name_the_invalid_or_ambiguous_input(read_text, text, options, pattern):
    with pytest.raises(ValueError, match=pattern):
        read_text(text, **options)


LAB_FILES = {
    "psychopy_dots.csv": ("dots_keyboard_response.keys", "dots_keyboard_response.rt", "s", "f", "j", 82, 80),
    "psychopy_resaved.csv": ("respDots.keys", "respDots.rt", "s", "left", "right", 70, 70),
    "jspsych8_timeouts.csv": ("response", "rt", "ms", "y", "n", 3, 0),
    "jspsych_simple_rt.json": ("response", "rt", "ms", "f", "j", 5, 5),
    "bids_tom2007_events.tsv": ("respcat", "response_time", "s", "1", "0", 68, 17),
    "bids_narps_events.tsv": (
        "participant_response",
        "RT",
        "s",
        ["strongly_accept", "weakly_accept"],
        ["strongly_reject", "weakly_reject"],
        52,
        6,
    ),
}


@pytest.mark.parametrize("name", LAB_FILES)
def test_real_lab_files_give_their_counts(shared, name):
    choice, rt, unit, positive, negative, ones, zeros = LAB_FILES[name]
    path = shared / "lab-files" / name
    table = read_trials(path, choice=choice, rt=rt, rt_unit=unit, positive=positive, negative=negative)
    assert ((table.choice == 1).sum(), (table.choice == 0).sum(), len(table)) == (ones, zeros, ones + zeros)
    assert table.rt_s.between(0.1, 50).all()


def test_public_tables_read_as_pandas_reads_them(shared):
    for path in (shared / "data").glob("*.csv"):
        assert_frame_equal(read_trials(path), pd.read_csv(path))
