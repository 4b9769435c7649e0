"""A methods paragraph for a paper. The priors are read from the model, so the text follows any change to them."""

from collections.abc import Iterator
from importlib.metadata import version

import torch

from rtgp import __version__
from rtgp.design.experiment import Experiment
from rtgp.design.formatting import format_number
from rtgp.design.parameters import Categorical, Fixed, Parameter
from rtgp.figures.view import View
from rtgp.likelihoods.psychometric import RATE_EXPONENT
from rtgp.models.specification import ModelSpec

REFERENCES = {
    "Balandat et al., 2020": "Balandat, M., Karrer, B., Jiang, D. R., Daulton, S., Letham, B., Wilson, A. G., & "
    "Bakshy, E. (2020). BoTorch: A framework for efficient Monte-Carlo Bayesian optimization. Advances in Neural "
    "Information Processing Systems, 33, 21524-21538.",
    "Houlsby et al., 2011": "Houlsby, N., Huszár, F., Ghahramani, Z., & Lengyel, M. (2011). Bayesian active learning "
    "for classification and preference learning. arXiv:1112.5745.",
    "Keeley et al., 2023": "Keeley, S., Letham, B., Tymms, C., Sanders, C., & Shvartsman, M. (2023). A semi-parametric "
    "model for decision making in high-dimensional sensory discrimination tasks. Proceedings of the AAAI Conference "
    "on Artificial Intelligence.",
    "Letham et al., 2022": "Letham, B., Guan, P., Tymms, C., Bakshy, E., & Shvartsman, M. (2022). Look-ahead "
    "acquisition functions for Bernoulli level set estimation. Proceedings of the 25th International Conference on "
    "Artificial Intelligence and Statistics, 8493-8513.",
    "Luce, 1959": "Luce, R. D. (1959). Individual choice behavior: A theoretical analysis. Wiley.",
    "McCullagh, 1980": "McCullagh, P. (1980). Regression models for ordinal data. Journal of the Royal Statistical "
    "Society, Series B, 42(2), 109-142.",
    "Prins, 2013": "Prins, N. (2013). The psi-marginal adaptive method: How to give nuisance parameters the attention "
    "they deserve (no more, no less). Journal of Vision, 13(7), 3.",
    "Rao and Kupper, 1967": "Rao, P. V., & Kupper, L. L. (1967). Ties in paired-comparison experiments: A "
    "generalization of the Bradley-Terry model. Journal of the American Statistical Association, 62(317), 194-204.",
    "Shvartsman et al., 2024": "Shvartsman, M., Letham, B., Bakshy, E., & Keeley, S. (2024). Response time improves "
    "Gaussian process models for perception and preferences.",
}
_LOOKAHEAD = "by a one-step look-ahead on the expected reduction of uncertainty about {} (cf. Letham et al., 2022)"
_SELECTION_RULES = {
    "threshold": _LOOKAHEAD.format("the threshold"),
    "psychometric": _LOOKAHEAD.format("both flanks of the psychometric function"),
    "optimum": "by the knowledge gradient, the expected gain in the value of the best setting",
    "explore": "by the expected information gain about the latent function (cf. Houlsby et al., 2011)",
    "straddle": "by the straddle heuristic",
}
_CURVE_RULE = (
    "by the expected reduction of uncertainty about the curve, with its asymptotes integrated out (cf. Prins, 2013)"
)
_LIKELIHOODS = {
    "choice": "the choices alone",
    "chronometric": "the choices and a chronometric curve of log response time",
    "wiener": "the choices and response times under a Wiener diffusion",
    "confidence": "the choices with their confidence, through cut points learned for each participant",
    "rating": "the ratings by proportional odds, with learned cut points and a lapse rate (McCullagh, 1980)",
    "value": "the values with heavy-tailed noise, whose scale could change with the mean, and a rate of outliers",
}


def format_methods(view: View) -> str:
    """The paragraph, and then each work that it cites on a line of its own."""
    spec = view.model.posterior.spec
    parts = (_describe_design(view), _describe_model(view, spec), _describe_priors(view, spec), _describe_results(view))
    text = " ".join(sentence for part in parts for sentence in part)
    return "\n".join([text, *(reference for citation, reference in REFERENCES.items() if citation in text)])


def describe_parameter(parameter: Parameter) -> str:
    if isinstance(parameter, Fixed):
        return f"fixed at {format_number(parameter.fixed)}"
    if isinstance(parameter, Categorical):
        return ", ".join(parameter.categories)
    values = ", ".join(map(format_number, parameter.values or [])) or f"{parameter.low:g} to {parameter.high:g}"
    return (
        values
        + (f" {parameter.unit}" if parameter.unit else "")
        + (", log scale" * (parameter.scale == "log"))
        + (f", period {parameter.period:g}" if parameter.period else "")
    )


def describe_task(experiment: Experiment) -> str:
    response_type = experiment.response_type
    if experiment.layout.is_comparison:
        answer = f"the preferred one of {experiment.layout.slot_count} options" + ", or a tie" * experiment.allow_ties
    elif response_type.field_name != "choice":
        answer = f"a rating from 1 to {experiment.rating_levels}" if experiment.rating_levels else "a number"
    elif experiment.alternatives:
        answer = f"one of {experiment.alternatives} positions, scored as correct or wrong"
    else:
        answer = " or ".join(reversed(response_type.choice_labels)).lower()
    levels = experiment.confidence_levels
    return f"Each response was {answer}{f', with confidence from 1 to {levels}' if levels else ''}."


def _describe_design(view: View) -> Iterator[str]:
    experiment = view.experiment
    stimuli = [f"{name} ({describe_parameter(parameter)})" for name, parameter in experiment.parameters.items()]
    pool = f"a pool of {len(experiment.pool)} items" if experiment.pool else ""
    yield f"The stimuli were defined by {' and '.join(filter(None, [pool, ', '.join(stimuli)]))}."
    yield describe_task(experiment)
    if view.model.trials.source.isin(["model", "initial"]).any():
        yield from _describe_selection(experiment, view.model.posterior.spec)
    if (view.model.trials.source == "imported").any():
        yield "Imported trials were analysed in the order collected."
    yield "Practice, catch, validation, skipped and excluded trials were not fitted."


def _describe_selection(experiment: Experiment, spec: ModelSpec) -> Iterator[str]:
    goal, stop = experiment.goal, experiment.stop
    if goal.acquisition == "sobol":
        yield "Stimuli were taken from a space-filling sequence."
    else:
        rule = _SELECTION_RULES.get(goal.acquisition) or _SELECTION_RULES.get(experiment.goal_kind)
        if spec.has_curve_design and experiment.has_threshold and goal.acquisition != "straddle":
            rule = _CURVE_RULE
        yield (
            f"After {max(experiment.schedule.initial_trials, len(experiment.schedule.opening))} fixed or space-filling "
            f"trials, the model was updated after each response and selected the next stimulus "
            f"{rule or f'for the goal “{experiment.goal_kind}”'}."
        )
    if experiment.constraints:
        yield f"Every stimulus satisfied: {'; '.join(experiment.constraints)}."
    for name, parameter in experiment.space.ranges.items():
        if parameter.max_increase:
            step = f"{parameter.max_increase:g}{' decades' * (parameter.scale == 'log')}"
            yield f"No value of {name} exceeded the earlier ones in a nearby context by more than {step}."
    if block_size := experiment.schedule.block_size:
        balance = f", balanced over {' and '.join(experiment.schedule.balance)}" * bool(experiment.schedule.balance)
        yield f"Trials came in blocks of {block_size}{balance}."
    conditions = [
        f"after {stop.max_trials} trials",
        stop.max_minutes and f"after {stop.max_minutes:g} minutes",
        stop.precision and f"from trial {stop.min_trials}, once the interval spanned {stop.precision:.0%} of the range",
    ]
    yield f"A session was set to end {' or '.join(each for each in conditions if isinstance(each, str))}."


def _describe_model(view: View, spec: ModelSpec) -> Iterator[str]:
    libraries = f"BoTorch {version('botorch')} (Balandat et al., 2020) and PyTorch {version('torch')}"
    yield f"Responses were analysed with rtgp {__version__} (model “{spec.name}”), using {libraries}."
    latent = "The utility of each stimulus" if view.is_comparison else "The latent log-odds of the response"
    if not view.experiment.response_type.choices:
        latent = "The mean response"
    terms = [f"a {'Matérn 5/2' if spec.gp.kernel == 'matern' else 'squared-exponential'} kernel"] * bool(
        spec.space.varied
    )
    if spec.gp.priors != "paper":
        if spec.intensity and spec.response_type.choices:
            direction = view.experiment.goal.direction
            terms.append(f"a mean linearly {direction} in {spec.intensity} (cf. Keeley et al., 2023)")
        elif spec.space.varied:
            terms.append("linear, quadratic and interaction terms")
        terms += ["an independent term for each item"] * bool(spec.space.pool)
    yield f"{latent} had a Gaussian-process prior with {' and '.join(terms)}."
    if view.experiment.option_count:
        yield "A choice followed a multinomial logit of the utilities (Luce, 1959), with a bias for each position."
    elif view.is_comparison:
        yield "A choice depended on the difference of two utilities and a position bias (cf. Houlsby et al., 2011)."
    if view.experiment.allow_ties:
        yield "A difference within a learned band of indifference was a tie (cf. Rao and Kupper, 1967)."
    names = list(view.model.weights)
    members = [_LIKELIHOODS.get(name, f"the responses under the model “{name}”") for name in names]
    citation = " (cf. Shvartsman et al., 2024)" * any(member.gp.uses_rt for member in view.model.posterior.ensemble)
    if len(members) > 1:
        yield f"Likelihoods were weighted by how well they predicted left-out choices: {'; '.join(members)}{citation}."
        if spec.asymptote_prior:
            yield "Choices had a scale and an offset of their own, which limits any bias from the other measures."
    else:
        yield f"The likelihood described {members[0]}{citation}."
    method = "expectation propagation" if spec.gp.inference == "ep" else "variational inference"
    refinement = ", and then sampled by sequential Monte Carlo" * bool(spec.asymptote_prior)
    yield f"The posterior was approximated by {method}, with hyperparameters at their posterior mode{refinement}."


def _describe_priors(view: View, spec: ModelSpec) -> Iterator[str]:
    if spec.population:
        yield "The prior was informed by earlier participants."
    if spec.gp.priors == "paper":
        yield "Hyperpriors were those of Appendix A of the original method (Shvartsman et al., 2024)."
    else:
        entries = []
        for name, prior in spec.create_prior(spec.encode_trials(view.model.posterior.trials)).hyperpriors.items():
            quantiles = prior.transform(prior.loc + prior.scale * torch.tensor([0, -1.96, 1.96])).tolist()
            entries.append("{} {:.3g} [{:.3g}, {:.3g}]".format(name.replace("_", " ").replace(".", " of "), *quantiles))
        yield f"With stimuli scaled to the unit cube, prior medians [95% intervals] were: {'; '.join(entries)}."
    if asymptotes := spec.asymptote_prior:
        yield (
            f"The psychometric function was logistic, with a lower asymptote of {asymptotes.guess_rate:g} + "
            f"{asymptotes.max_false_alarm_rate:g} u^{RATE_EXPONENT} and an upper one of 1 - "
            f"{asymptotes.max_miss_rate:g} v^{RATE_EXPONENT}, where u and v had uniform priors on [0, 1]."
        )


def _describe_results(view: View) -> Iterator[str]:
    estimate = view.estimate
    if estimate.parameter and estimate.probability:
        scaling = ", scaled between its asymptotes," * estimate.corrected
        yield (
            f"The threshold is the value of {estimate.parameter} at which the response probability{scaling} is "
            f"{estimate.probability:.3g}, and the JND is half the distance between the 25% and 75% points of the "
            "curve scaled between its asymptotes."
        )
    elif estimate.parameter and estimate.level is not None:
        quantity = view.quantity_label.lower()
        yield f"The threshold is the value of {estimate.parameter} at which the {quantity} is {estimate.level:g}."
    yield "Intervals are central 95% posterior intervals."
    if view.model.check_fit().deviance:
        yield "Fit was checked by Monte Carlo tests of grouped deviance, overdispersion and cumulative residuals."
