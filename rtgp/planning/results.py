"""What a simulation found: a table, the trials needed for a given error, and a figure."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd
lazy from matplotlib.figure import Figure  # takes half a second

from rtgp.design.experiment import Experiment
from rtgp.goals.registry import create_goal
lazy from rtgp.figures import style


@dataclass(frozen=True, eq=False)
class Simulation:
    experiment: Experiment
    scores: pd.DataFrame
    """A row for each participant and checkpoint: participant, trials, minutes, error, precision and stopped."""

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Means over participants, by trials. One who has stopped keeps their last answer, and so still counts."""
        scores = self.scores.set_index(["trials", "participant"])
        error, minutes, precision = (scores[name].unstack().ffill() for name in ("error", "minutes", "precision"))
        checkpoints = {*self.scores.loc[self.scores["stopped"].isna(), "trials"], error.index[-1]}
        ends = self.endings["trials"]
        table = {
            "minutes": minutes.mean(axis=1),
            "error": error.mean(axis=1),
            "error_se": error.sem(axis=1),
            "error_90": error.quantile(0.9, axis=1),
            "precision": precision.mean(axis=1),
            "stopped": [(ends <= trials).mean() for trials in error.index],
        }
        return pd.DataFrame(table).loc[sorted(checkpoints)].reset_index()

    @property
    def endings(self) -> pd.DataFrame:
        """Each participant's last row of `scores`."""
        return self.scores.dropna(subset="stopped")

    def trials_needed(self, error: float) -> int | None:
        """The first checkpoint from which 9 in 10 participants stay within `error`; None if there is none."""
        later_maximum = self.summary["error_90"][::-1].cummax()[::-1]
        sufficient = self.summary.loc[later_maximum <= error, "trials"]
        return int(sufficient.iloc[0]) if len(sufficient) else None

    def __str__(self) -> str:
        endings = self.endings
        reasons = ", ".join(f"{count} by {reason}" for reason, count in endings["stopped"].value_counts().items())
        return (
            f"Error is the {create_goal(self.experiment).error_name}; 9 in 10 participants are within error_90.\n\n"
            f"{self.summary.round(3).round({'minutes': 1}).to_string(index=False)}\n\n"
            f"{len(endings)} simulated sessions ended ({reasons}) after a median of "
            f"{endings['trials'].median():.0f} trials and {endings['minutes'].median():.1f} minutes."
        )

    def plot(self) -> Figure:
        """Error against trials and against minutes."""
        figure, summary = style.create_figure(9, 4.2), self.summary
        panels = style.add_panels(figure, 2)
        for axes, cost in zip(panels, ("trials", "minutes"), strict=True):
            for index, (_, rows) in enumerate(self.scores.groupby("participant")):
                label = "" if index else "one participant"
                axes.plot(rows[cost], rows["error"], color=style.GREY, alpha=0.3, lw=0.7, label=label)
            axes.plot(summary[cost], summary["error_90"], "--", color=style.VERMILION, label="9 in 10 are below")
            axes.errorbar(
                summary[cost], summary["error"], summary["error_se"], color=style.BLUE, marker="o", ms=4, lw=2,
                label="mean and standard error",
            )  # fmt: skip
            axes.set(xlabel=cost, xlim=(0, None), ylim=(0, None))
        panels[0].set_ylabel(style.escape_label(create_goal(self.experiment).error_name, lines=2))
        style.add_title(
            figure, f"{style.escape_label(self.experiment.name, 50)}: {len(self.endings)} simulated participants"
        )
        style.add_legend(figure, panels[0])
        return figure
