"""What a fitted model reports. Values are in the user's units, and every interval is a 95% one."""

import numpy as np
from pydantic import Field

from rtgp.design.formatting import format_number
from rtgp.design.parameters import Array
from rtgp.design.sections import GoalKind
from rtgp.design.types import FrozenModel, ParameterValues, Value


class Interval(FrozenModel):
    value: float
    low: float
    high: float

    @classmethod
    def from_draws(cls, draws: Array) -> Interval:
        """The median and the central 95% of posterior draws."""
        value, low, high = np.quantile(draws, [0.5, 0.025, 0.975]).tolist()
        return cls(value=value, low=low, high=high)


class Threshold(FrozenModel):
    context: ParameterValues
    """The values of the other parameters."""
    value: float | None
    """Null if the probability does not cross the target within the bounds."""
    low: float | None
    high: float | None
    """An interval ends at a bound of the parameter if it runs past it. Null if no crossing is plausible."""
    note: str | None = None

    @property
    def width(self) -> float | None:
        return None if self.low is None or self.high is None else self.high - self.low

    def format_value(self) -> str:
        return "" if self.value is None else format_number(self.value, self.width)


class Psychometric(FrozenModel):
    """The curve along the threshold's parameter. On a log scale, distances are in decades."""

    jnd: Interval
    """Half the distance between the 25% and 75% points of the curve scaled between its asymptotes."""
    slope: Interval
    """The change of the probability per unit at the midpoint of a logistic curve with this JND."""
    lower_asymptote: Interval
    upper_asymptote: Interval


class CategoryEstimate(FrozenModel):
    labels: ParameterValues
    """A label for each categorical parameter that the context leaves out."""
    threshold: Threshold
    psychometric: Psychometric | None
    """Null for ratings and continuous responses."""


class Best(FrozenModel):
    stimulus: ParameterValues
    """The showable setting with the highest expected utility or mean response."""
    intervals: dict[str, tuple[float, float]]
    """Where each numeric parameter of the true optimum lies."""
    plausible: dict[str, list[Value]]
    """The same for each categorical parameter."""
    mean_response: Interval | None = None
    """The mean rating or value at `stimulus`. Null for choices."""


class Ranked(FrozenModel):
    item: str
    utility: float
    """In log-odds; for comparisons, against an average setting. For continuous responses, the mean."""
    utility_low: float
    utility_high: float
    probability_best: float


class ValidationScore(FrozenModel):
    """How well the model predicts the answers to validation trials, which it was not fitted to. Lower is better."""

    trials: int
    brier: float
    """For continuous responses, the mean squared error."""
    base_rate_brier: float
    """The best score that one prediction for all of them could get."""


class QualityWarning(FrozenModel):
    kind: str
    label: str
    """A few words for a list of sessions."""
    detail: str
    """The evidence, and what to check."""


class FitTest(FrozenModel):
    statistic: float
    p_value: float

    def format_p_value(self) -> str:
        return "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.2g}"


class ChangeTest(FitTest):
    """The statistic is the largest z-score of a cumulative sum of residuals."""

    trial: int
    """The most likely first trial after the change, counted from 1."""


class FitCheck(FrozenModel):
    """Tests of the fit to the answered trials. All are null with fewer than 20 of them."""

    trials: int
    deviance: FitTest | None = None
    """Of trials grouped by stimulus or, if stimuli do not repeat, by fitted response."""
    overdispersion: FitTest | None = None
    """The variance between blocks of consecutive trials, divided by the fitted variance."""
    shift: ChangeTest | None = None
    """A change of the threshold or the bias."""
    sensitivity_change: ChangeTest | None = None
    warnings: list[QualityWarning] = Field(default_factory=list)


class Estimate(FrozenModel):
    """The goal's answer."""

    kind: GoalKind
    trials_seen: int = 0
    summary: str
    """The answer in words."""
    precision: float
    """The fraction of the range that the answer's interval spans, as `stop.precision` reads it."""
    parameter: str | None = None
    """The parameter along which thresholds are read."""
    probability: float | None = None
    level: float | None = None
    """For ratings and continuous responses, the mean response at the threshold. `probability` is then null."""
    corrected: bool = False
    """Whether `probability` refers to the curve scaled between its asymptotes."""
    threshold: Threshold | None = None
    """At the requested context, with the middle value for any parameter that it leaves out."""
    psychometric: Psychometric | None = None
    """At the same context."""
    categories: list[CategoryEstimate] = Field(default_factory=list)
    """The same for each combination of the labels that the context leaves out."""
    curve: list[Threshold] = Field(default_factory=list)
    """Across the parameters that the context leaves out."""
    best: Best | None = None
    ranking: list[Ranked] = Field(default_factory=list)
    """The pool, best first."""
    validation: ValidationScore | None = None
    warnings: list[QualityWarning] = Field(default_factory=list)
    """The findings of `check_fit`, and any threshold outside the bounds. `summary` states them too."""

    @property
    def thresholds(self) -> list[Threshold]:
        """One for each category, or else the only one."""
        return [category.threshold for category in self.categories] or list(filter(None, [self.threshold]))
