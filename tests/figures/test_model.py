import math
from itertools import combinations

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.collections import PathCollection
from matplotlib.text import Text

import rtgp
from rtgp.design.parameters import Range
from rtgp.figures.style import to_png
from rtgp.figures.view import ParameterAxis

UNIT, LOG = {"low": 0, "high": 1}, {"low": 0.01, "high": 1, "scale": "log"}
SHAPES = {"categories": ["disc", "ring", "cross"]}
POOL = {f"video {number}": {"x": number / 19, "y": number * 7 % 20 / 19} for number in range(20)}
TIMES = ["Response time against difficulty", "Response time through the session"]
THRESHOLD = ["Psychometric function", "Threshold as the trials came in", *TIMES]
UTILITY = ["Utility along each parameter", "Best setting as the trials came in", *TIMES]
ANSWERS = ["Answers against the fit", "Share of each answer"]
GRADED_TIMES = ["Response time against the fit", TIMES[1]]
CIRCLE = {**UNIT, "period": 1}
DESIGNS = {
    "1-D": ({"task": "yes_no", "parameters": {"x": LOG}}, THRESHOLD),
    "categories": (
        {"task": "forced_choice", "parameters": {"shape": SHAPES, "x": LOG, "size": {"fixed": 2}}},
        THRESHOLD,
    ),
    "5-D": (
        {"task": "yes_no", "parameters": dict.fromkeys("xabcd", UNIT), "goal": {"intensity": "x"}},
        ["Threshold surface", *THRESHOLD],
    ),
    "explore": (
        {"task": "yes_no", "parameters": {"x": UNIT, "y": {**UNIT, "levels": 4}}, "goal": {"kind": "explore"}},
        ["Probability surface", "Psychometric function", "Uncertainty as the trials came in", *TIMES],
    ),
    "only categories": (
        {"task": "yes_no", "parameters": {"shape": SHAPES}, "goal": {"kind": "optimum"}},
        ["Psychometric function", "Uncertainty as the trials came in", *TIMES],
    ),
    "pairs": (
        {"task": "pair", "parameters": {"x": LOG, "y": UNIT, "shape": SHAPES, "z": UNIT}},
        ["Utility surface", *UTILITY],
    ),
    "pool without features": (
        {"task": "pair", "pool": list(POOL)},
        ["Ranking", "Uncertainty as the trials came in", *TIMES],
    ),
    "best of 3": (
        {"task": "best_of", "option_count": 3, "confidence_levels": 3, "parameters": {"x": UNIT}},
        [*UTILITY, *ANSWERS, "Confidence against the fit"],
    ),
    "ties": ({"task": "pair", "allow_ties": True, "parameters": {"x": CIRCLE}}, [*UTILITY, *ANSWERS]),
    "ratings": (
        {
            "task": "rating",
            "model": "auto",
            "rating_levels": 11,
            "parameters": {"x": UNIT, "shape": SHAPES},
            "goal": {"level": 6},
        },
        ["Mean rating along each parameter", THRESHOLD[1], *ANSWERS, *GRADED_TIMES],
    ),
    "values": (
        {"task": "continuous", "model": "auto", "parameters": {"x": UNIT, "y": CIRCLE}, "goal": {"level": 0}},
        [
            "Threshold surface",
            "Mean response along each parameter",
            THRESHOLD[1],
            "Scatter of the responses",
            *GRADED_TIMES,
        ],
    ),
    "pool": (
        {"task": "pair", "parameters": {"x": UNIT, "y": UNIT}, "pool": POOL},
        ["Ranking", "Utility surface", *UTILITY],
    ),
}


def compute_log_odds(setting):
    return 10 * (math.sqrt(setting.get("x", 0.25)) - 0.5) + 2 * (setting.get("shape") == "ring")


def get_titles(figure):
    return [part.get_suptitle() for part in figure.subfigs]


def find_line(axes, label):
    return next(each for each in axes.lines if each.get_label().startswith(label))


@pytest.mark.parametrize("design", DESIGNS)
def test_every_kind_of_design_gets_its_charts(fit_simulated, design):
    settings, expected = DESIGNS[design]
    model = fit_simulated(settings, compute_log_odds, count=5)
    figure = model.plot()
    figure.get_layout_engine().execute(figure)
    assert sorted(get_titles(figure)) == sorted(expected)


def test_panels_with_their_labels_fit_the_figure_without_overlap(fit_simulated):
    parameters = {"a very long name " * 3: {"low": -5000, "high": 5000}, "x": LOG, "z": UNIT}
    model = fit_simulated({"task": "pair", "parameters": parameters}, compute_log_odds)
    figure = model.plot()
    figure.draw_without_rendering()
    for part in figure.subfigs:
        boxes = [each.get_tightbbox(bbox_extra_artists=each.child_axes) for each in part.axes]
        boxes += [each.get_window_extent() for each in (*part.legends, *part.texts)]
        assert all(part.bbox.contains(*box.min) and part.bbox.contains(*box.max) for box in boxes)
        assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_answer_charts_show_the_observed_shares_and_confidence(fit_simulated):
    settings = {"task": "forced_choice", "alternatives": 3, "confidence_levels": 3}
    model = fit_simulated(
        settings | {"parameters": {"x": UNIT}},
        compute_log_odds,
        edit=lambda table: table.assign(target=0, selected=2 - 2 * table.choice, confidence=1 + 2 * table.choice),
    )
    figures, accuracy = model.plot_charts(), model.trials.choice.mean()
    assert [bar.get_height() for bar in figures["positions"].axes[0].patches] == pytest.approx(
        [accuracy, 0, 1 - accuracy]
    )
    assert [set(find_line(figures["confidence"].axes[0], label).get_ydata()) for label in ("Wrong", "Correct")] == [
        {1},
        {3},
    ]


def test_a_typing_error_is_marked_at_the_edge_and_leaves_the_axis_to_the_curve(fit_simulated):
    settings = {"task": "continuous", "model": "auto", "parameters": {"x": UNIT}}
    model = fit_simulated(
        settings, compute_log_odds, 30, lambda table: table.assign(value=[1e6, *table.value[1:].clip(-7, 7)])
    )
    [axes] = model.plot_charts()["curve"].axes
    assert axes.get_ylim()[1] < 20
    assert find_line(axes, "Off the axis").get_xydata().tolist() == [[model.trials.x[0], axes.get_ylim()[1]]]


def test_an_interval_through_the_end_of_a_circle_has_two_parts():
    axis = ParameterAxis("hue", Range(low=0, high=360, period=360))
    assert axis.split_interval(335, 370) == [(0, 10), (335, 360)]


def test_curve_and_threshold_are_the_models_own_in_the_users_units(fit_simulated):
    before = dict(mpl.rcParams.copy(), backend=None)
    model = fit_simulated(DESIGNS["1-D"][0], compute_log_odds, count=20)
    figure = model.plot()
    axes = figure.subfigs[0].axes[0]
    x, probability = find_line(axes, "Fit").get_data()
    assert (axes.get_xscale(), axes.get_xlim()) == ("log", pytest.approx((x[0], x[-1])))
    assert probability == pytest.approx(model.predict([{"x": value} for value in x]).probability)
    assert find_line(axes, "Threshold").get_xdata() == pytest.approx([model.estimate().threshold.value])
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert dict(mpl.rcParams.copy(), backend=None) == before


def test_the_contour_of_a_slice_lies_at_the_target_probability(fit_simulated):
    settings = {"task": "yes_no", "parameters": {"y": UNIT, "x": LOG, "z": UNIT}, "goal": {"intensity": "x"}}
    model = fit_simulated(
        settings, lambda setting: compute_log_odds(setting) + 3 * setting["y"] - setting["z"], count=30
    )
    axes = model.plot().subfigs[0].axes[0]
    contour = next(each for each in axes.collections if list(getattr(each, "levels", [])) == [0.5])
    points = [{"y": y, "x": x, "z": 0.5} for y, x in contour.get_paths()[0].vertices]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("y", "x")
    assert len(points) > 10
    assert np.allclose(model.predict(points).probability, 0.5, atol=0.01)


def test_the_estimate_from_half_the_trials_is_close_to_a_fit_to_them(fit_simulated):
    model = fit_simulated(DESIGNS["1-D"][0], compute_log_odds, count=80)
    estimates = model.estimate_prefixes(model.estimate())
    expected = rtgp.fit(model.experiment, model.trials[:40]).estimate().threshold
    assert list(estimates) == [10, 20, 40, 80]
    assert estimates[40].threshold.value == pytest.approx(expected.value, abs=expected.width / 4)
    assert estimates[10].threshold.width > estimates[80].threshold.width


def test_each_category_has_its_own_curve_trials_and_whole_label(fit_simulated):
    ears = ["left ear with the hearing aid", "right ear"]
    parameters = {"level": {"low": 0, "high": 400, "unit": "dB"}, "ear": {"categories": ears}}
    settings = {"task": "yes_no", "parameters": parameters, "goal": {"intensity": "level"}}
    model = fit_simulated(settings, lambda x: (x["level"] - (150 if x["ear"] == ears[1] else 250)) / 10, count=120)
    figures = model.plot_charts()
    assert "residuals" in figures
    for axes, category in zip(figures["curve"].axes, model.estimate().categories, strict=True):
        ticks = np.concatenate([each.get_xdata() for each in axes.lines if each.get_marker() == "|"])
        assert sorted(ticks) == sorted(model.trials.level[model.trials.ear == category.labels["ear"]])
        assert (axes.get_title(), axes.get_xlabel()) == (f"ear = {category.labels['ear']}", "level (dB)")
        assert find_line(axes, "Threshold").get_xdata() == pytest.approx([category.threshold.value])


def test_the_ranking_names_every_item(fit_simulated):
    model = fit_simulated({"task": "pair", "pool": list(POOL)}, compute_log_odds)
    labels = model.plot_charts()["ranking"].axes[0].get_yticklabels()
    assert [label.get_text() for label in labels] == [each.item for each in model.estimate().ranking]


def test_without_response_times_their_charts_are_left_out(fit_simulated):
    model = fit_simulated(DESIGNS["1-D"][0], compute_log_odds, count=1, edit=lambda table: table.drop(columns="rt_s"))
    assert get_titles(model.plot()) == THRESHOLD[:2]


def test_without_trials_the_figure_says_so(fit_simulated):
    figure = fit_simulated(DESIGNS["pairs"][0], compute_log_odds, count=0).plot()
    assert [text.get_text() for text in figure.texts] == ["There is no estimate: no trial has been answered."]


def test_users_text_is_not_read_as_mathematics(fit_simulated):
    parameters = {r"$\nonsense$": UNIT, "cost $": {"categories": ["$1 or $2", r"\$^_{$"]}, "$": UNIT}
    figure = fit_simulated({"task": "yes_no", "parameters": parameters}, compute_log_odds, count=5).plot()
    to_png(figure, dpi=20)
    texts = [text.get_text() for text in figure.findobj(Text)]
    assert r"cost \$ = \$1 or \$2" in texts
    assert not any(map(mpl.cbook.is_math_text, texts))


def test_a_session_of_repeated_stimuli_is_drawn_as_proportions(fit_simulated):
    settings = {"task": "yes_no", "parameters": {name: {**UNIT, "levels": 3} for name in "xy"}}
    model = fit_simulated(settings, compute_log_odds, count=120)
    marks = next(
        each for each in model.plot_charts()["surface"].axes[0].collections if isinstance(each, PathCollection)
    )
    assert len(marks.get_offsets()) == 9
