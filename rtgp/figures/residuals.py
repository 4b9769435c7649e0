"""Residuals against the fitted response, and over the session."""

import numpy as np
import pandas as pd
from matplotlib.figure import FigureBase

from rtgp.figures.style import BLUE, GREY, TEXT_COLOR, add_panels, set_panel_title
from rtgp.figures.view import View


def draw_residuals(figure: FigureBase, view: View) -> None:
    residuals, check = view.model.residuals, view.model.check_fit()
    assert check.deviance and check.shift
    errors = residuals.errors
    table = pd.DataFrame({"error": errors, "variance": residuals.variances, "fitted": residuals.fitted})
    groups = table.groupby(residuals.groups)
    z_scores = groups.error.sum() / np.sqrt(groups.variance.sum())
    by_probability, by_trial = add_panels(figure, 2)

    by_probability.axhspan(-1.96, 1.96, color=GREY, alpha=0.12, linewidth=0)
    by_probability.plot(groups.fitted.mean(), z_scores, "o", color=TEXT_COLOR, markersize=4.5)
    limit = max(3.0, 1.1 * z_scores.abs().max())
    by_probability.set(xlabel=residuals.fitted_label, ylim=(-limit, limit))
    by_probability.set_ylabel("Pearson residual of each group")
    set_panel_title(by_probability, f"Deviance {check.deviance.statistic:.1f}, {check.deviance.format_p_value()}", 2)

    # A fit makes the residuals sum to about 0, so their cumulative sum has the variance of a Brownian bridge.
    variances = residuals.variances.cumsum()
    band = 1.96 * np.sqrt(variances * (1 - variances / variances[-1]))
    by_trial.fill_between(residuals.trial_numbers, -band, band, color=GREY, alpha=0.12, linewidth=0)
    by_trial.plot(residuals.trial_numbers, errors.cumsum(), color=BLUE, linewidth=1.6)
    by_trial.set(xlabel="Trial", ylabel="Cumulative residual")
    set_panel_title(by_trial, f"Shift over time, {check.shift.format_p_value()}", 2)
    for axes in (by_probability, by_trial):
        axes.axhline(0, color=GREY, linewidth=0.8)
