"""Select the reader for a file, or name a format that has none."""

import csv
import re
from pathlib import Path

from rtgp.io.cells import CellOptions, Cells, check_size
from rtgp.io.delimited import SAMPLE_CHARACTERS, read_delimited
from rtgp.io.errors import OptionName, TrialFileError
from rtgp.io.json_records import read_json
lazy from rtgp.io.aepsych.database import read_database
lazy from rtgp.io.workbooks import read_workbook

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # ZIP, and the compound file of .xls
_UNSUPPORTED_FORMATS = (
    # A description, how to export it, its suffixes, and a pattern for its first bytes
    (
        "an E-Prime log or data file",
        "export it with E-DataAid as tab-separated text",
        ".edat .edat2 .edat3 .emrg .emrg2 .emrg3",
        rb"\W*\*\*\* (Header|LogFrame) Start",
    ),
    (
        "a PsychoPy log or pickle",
        "use the CSV file that PsychoPy saves beside it",
        ".psydat",
        rb"\W*\d+\.\d{4} \t(DATA|EXP|INFO|WARNING|ERROR|DEBUG) \t",
    ),
    (
        "a MATLAB file",
        "export it with writetable(trials, 'trials.csv')",
        ".mat",
        rb"MATLAB \d\.\d MAT|# Created by Oct",
    ),
    ("an R data file", "export it with write.csv(trials, 'trials.csv')", ".rds .rda .rdata", None),
    ("an SPSS, Stata or SAS file", "export it as CSV", ".sav .zsav .dta .sas7bdat", rb"\$FL[23]|<stata_dta>"),
    ("a JASP or jamovi file", "export its data as CSV", ".jasp .omv", None),
    ("a Numbers document", "export it to Excel or CSV", ".numbers", None),
    ("a Python pickle", "export it with pandas' to_csv", ".pkl .pickle", rb"\x80[\x02-\x05]"),
    ("a NumPy file", "export it with numpy.savetxt", ".npy .npz", rb"\x93NUMPY"),
    ("a Parquet, Arrow or HDF5 file", "export it as CSV", ".parquet .feather .h5 .hdf5", rb"PAR1\x15|ARROW1|\x89HDF"),
    ("a JATOS archive", "export the results from JATOS as Data only, Plain Text", ".jzip .jrzip", None),
    ("a compressed archive", "extract it, and give the files in it", ".zip .gz .7z .rar .tar .bz2 .xz", rb"\x1f\x8b"),
    ("a document", "save its table as CSV", ".pdf .doc .docx .rtf", rb"%PDF-|\{\\rtf"),
    ("an HTML or XML file", "save its table as .xlsx or CSV", "", rb"(?i)\W*<(\?xml|!doctype|html|table)\b"),
)


def read_cells(path: Path, options: CellOptions) -> Cells:
    """The content selects the reader, since programs also save plain text under such names as results.xls."""
    check_size(path.stat().st_size)
    with path.open("rb") as file:
        signature = file.read(256)
    for description, advice, suffixes, pattern in _UNSUPPORTED_FORMATS:
        # Without its null bytes, ASCII text in UTF-16 matches too.
        if path.suffix.lower() in suffixes.split() or (pattern and re.match(pattern, signature.replace(b"\0", b""))):
            raise TrialFileError(f"this is {description}, which rtgp does not read; {advice}")
    try:
        if signature.startswith(b"SQLite format 3\0"):
            return read_database(path, options)
        if signature.startswith(_WORKBOOK_SIGNATURES):
            return read_workbook(path, options)
        return _read_text(path, options)
    except csv.Error as error:
        raise TrialFileError(f"not a table: {error}") from None


def _read_text(path: Path, options: CellOptions) -> Cells:
    try:
        with path.open(encoding=options.encoding, newline="") as file:
            sample = file.read(SAMPLE_CHARACTERS)
            file.seek(0)
            if not sample.strip():
                raise TrialFileError("the file is empty")
            if path.suffix.lower() in (".json", ".jsonl") or re.match(r'[\s\[\]]*\{\s*"', sample):
                return read_json(file.read(), options.decimal or ".")
            return read_delimited(file, sample, options)
    except UnicodeError:
        raise TrialFileError(
            t"not {options.encoding.removesuffix('-sig').upper()} text; save it as CSV UTF-8, "
            t"or give its {OptionName.ENCODING}, such as cp1252 or utf-16"
        ) from None
