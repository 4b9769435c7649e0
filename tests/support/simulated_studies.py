"""Simulated studies of several people."""

import numpy as np
import pandas as pd

from tests.support.simulated import simulate_table


def simulate_people(experiment, people, trial_count, **observer):
    """`people` holds a true function and the labels of its rows for each session. No RTs, so that fits are quick."""
    tables = [
        simulate_table(experiment, truth, trial_count, seed, **observer).drop(columns="rt_s").assign(**labels)
        for seed, (truth, labels) in enumerate(people)
    ]
    return pd.concat(tables, ignore_index=True)


def create_curve(threshold, slope=20):
    return lambda setting: slope * (setting["x"] - threshold)


def simulate_groups(experiment, trial_count=80, size=5):
    """The patients' thresholds are 0.2 higher, and their curves half as steep."""
    people = [
        (create_curve(threshold + offset, slope), {"participant": f"{group}{index}", "group": group})
        for group, threshold, slope in (("control", 0.35, 24), ("patient", 0.55, 12))
        for index, offset in enumerate(np.linspace(-0.06, 0.06, size))
    ]
    return simulate_people(experiment, people, trial_count)
