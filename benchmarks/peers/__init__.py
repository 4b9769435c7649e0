"""The methods that rtgp is measured against, each run as a black box."""

from pathlib import Path

SCORES = Path(__file__).with_name("scores.csv")
"""The peers' measured errors, kept so that our side of a benchmark can be run alone."""
