"""The evidence that choices depend on the stimulus, as a Bayes factor. NumPy only, for use in the web process.

Each hypothesis predicts every choice from the earlier trials alone, so the factor is valid however the stimuli were
selected. The attentive hypothesis is a mixture of Gaussian-process classifiers, each updated by assumed-density
filtering. The guessing hypothesis is a constant rate: chance in forced choice, and otherwise unknown. In
comparisons it is the position bias, with the same prior under both hypotheses. Answers of other types are first reduced
to two choices.
"""

from collections.abc import Sequence

import numpy as np
lazy from scipy.special import betaln, logsumexp, ndtr

from rtgp.design.experiment import Experiment
from rtgp.design.parameters import Array
from rtgp.design.response_types import TIE
from rtgp.design.stimulus_layouts import PAIR
from rtgp.design.trials import Trial

MIN_TRIAL_COUNT = 20
MAX_TRIAL_COUNT = 400
"""The cost is cubic, so a longer session is thinned evenly."""
LAPSE_RATE = 0.02
GUESS_RATE_CONCENTRATION = 2.0
"""Both parameters of the beta prior on a guesser's rate."""
POSITION_BIAS_SD = 0.25
"""Of comparisons, in probits."""
LINEAR_AMPLITUDES = (2.5, 8.0, 25.0)
"""Prior SDs of the change in probits across the stimuli shown."""
SMOOTH_COMPONENTS = ((0.5, 1.5), (0.5, 5.0), (0.2, 2.0))
"""The length scale, as a fraction of the stimuli shown, and the prior SD in probits."""
PEAK_CURVATURES = (5.0, 15.0)
"""Of comparisons: prior means of a, for the utility -a |x - c|^2 in probits. The SD of a is a / 2."""


def is_guessing(experiment: Experiment, trials: Sequence[Trial]) -> bool:
    """Whether the Bayes factor of these answered trials is too low for an attentive participant.

    After 50 answers, and 25 for each degree of freedom, attention should have left evidence: a factor of 3, or 1.5 for
    comparisons, which are less informative. With fewer answers, only strong evidence of guessing counts.
    """
    trials = [trial for trial in trials if trial.choice != TIE]
    if len(trials) < MIN_TRIAL_COUNT:
        return False
    space, limit = experiment.space, 0.01
    degrees_of_freedom = len(space.pool) or sum(max(len(space.get_labels(name)) - 1, 1) for name in space.varied)
    if len(trials) >= 25 * max(degrees_of_freedom, 2):
        limit = 1.5 if experiment.layout.is_comparison else 3
    return bool(compute_log_bayes_factor(experiment, trials) < np.log(limit))


def compute_log_bayes_factor(experiment: Experiment, trials: Sequence[Trial]) -> float:
    """log p(choices | attentive) - log p(choices | guessing), for answered trials without ties."""
    trials = [trials[row] for row in np.linspace(0, len(trials) - 1, min(len(trials), MAX_TRIAL_COUNT), dtype=int)]
    points, choices = _reduce_to_binary(experiment, trials)
    means, covariances = _create_priors(experiment, points)
    log_evidence = _compute_log_evidence(means, covariances, choices, experiment.guess_rate or LAPSE_RATE)
    counts = np.bincount(choices, minlength=2)
    if chance := experiment.guess_rate:
        guessing = counts @ np.log([1 - chance, chance])
    elif experiment.layout.is_comparison:
        bias_covariance = np.full_like(covariances[:1], POSITION_BIAS_SD**2)
        [guessing] = _compute_log_evidence(np.zeros_like(means[:1]), bias_covariance, choices, LAPSE_RATE)
    else:
        guessing = betaln(*(counts + GUESS_RATE_CONCENTRATION)) - betaln(*[GUESS_RATE_CONCENTRATION] * 2)
    return float(logsumexp(log_evidence) - np.log(len(log_evidence)) - guessing)


def _reduce_to_binary(experiment: Experiment, trials: Sequence[Trial]) -> tuple[Array, list[int]]:
    """The settings (`n x k x d`, with `k` 1 or 2) and a choice for each trial.

    A rating or a value is split near its median. The best of several options is paired with a random other one.
    """
    layout, response_type = experiment.layout, experiment.response_type
    points = experiment.space.encode([trial.stimulus for trial in trials]).reshape(len(trials), layout.slot_count, -1)
    codes = np.array([response_type.encode_choice(trial.choice) for trial in trials if trial.choice is not None])
    choices = codes > 0
    if layout.slot_count > 2:
        others = (codes + np.random.default_rng(0).integers(1, layout.slot_count, len(codes))) % layout.slot_count
        slots = np.sort(np.column_stack([codes, others])).astype(np.intp)
        points, choices = np.take_along_axis(points, slots[..., None], axis=1), codes < others
    elif response_type.field_name != "choice":
        choices = min(codes > np.median(codes), codes >= np.median(codes), key=lambda split: abs(split.mean() - 0.5))
    return points, choices.astype(int).tolist()


def _create_priors(experiment: Experiment, settings: Array) -> tuple[Array, Array]:
    """The means (`c x n`) and covariances (`c x n x n`) of the latent at `n` trials, for `c` mixture components."""
    space, trial_count = experiment.space, len(settings)
    [contrast] = (PAIR if experiment.layout.is_comparison else experiment.layout).contrast_matrix
    points = settings.reshape(-1, space.dimension)
    axes = [space.get_axis(name) for name in space.ranges]
    numeric, labels = points[:, axes], np.delete(points, axes, axis=1)
    numeric = (numeric - (numeric.min(axis=0) + numeric.max(axis=0)) / 2) / np.ptp(numeric, axis=0).clip(1e-12)
    products = numeric @ numeric.T
    mismatches = sum((column[:, None] != column for column in labels.T), np.zeros_like(products))
    squared_distances = products.diagonal()[:, None] + products.diagonal() - 2 * products + 0.25 * mismatches
    squared_distances /= np.sqrt(space.dimension)
    linear = (products + 0.06 * (1 + labels.shape[1] - mismatches)) / np.sqrt(space.dimension)

    trend = np.zeros(len(points))
    if intensity := experiment.goal.intensity:
        trend = experiment.goal.sign * numeric[:, list(space.ranges).index(intensity)]
    kernels = [amplitude**2 * linear for amplitude in LINEAR_AMPLITUDES]
    kernels += [sd**2 * np.exp(-squared_distances / (2 * scale**2)) for scale, sd in SMOOTH_COMPONENTS]
    means = [amplitude * trend for amplitude in (*LINEAR_AMPLITUDES, *(2 * sd for _, sd in SMOOTH_COMPONENTS))]
    if experiment.layout.is_comparison and axes:  # one peak, alone or plus the first smooth component
        squares, smooth = products.diagonal() / np.sqrt(space.dimension), kernels[len(LINEAR_AMPLITUDES)]
        peak = 0.25 * np.outer(squares, squares) + 0.3 * products / space.dimension
        kernels += [curvature**2 * peak + each for curvature in PEAK_CURVATURES for each in (0, smooth)]
        means += [-curvature * squares for curvature in PEAK_CURVATURES for _ in range(2)]
    shape = (len(kernels), trial_count, len(contrast), trial_count, len(contrast))
    covariances = np.einsum("cnkm,k->cnm", np.reshape(kernels, shape) @ contrast, contrast)
    covariances += POSITION_BIAS_SD**2 * experiment.layout.is_comparison
    return np.reshape(means, shape[:3]) @ contrast, covariances


def _compute_log_evidence(means: Array, covariances: Array, choices: list[int], lower: float) -> Array:
    """For each component, the sum over t of log p(choice t | earlier choices), with P(1) = lower + range * Phi(f)."""
    means, probability_range = means.copy(), 1 - LAPSE_RATE - lower
    # The covariance before trial t is the prior's, minus the sum over s < t of weights[s] * outer(rows[s], rows[s]).
    rows, weights, log_evidence = np.zeros_like(covariances), np.zeros_like(means), np.zeros(len(means))
    for t, choice in enumerate(choices):
        row = covariances[:, t, t:] - ((weights[:, :t] * rows[:, :t, t])[:, None] @ rows[:, :t, t:])[:, 0]
        scale = np.sqrt(1 + row[:, 0])
        z_score = means[:, t] / scale
        probability = lower + probability_range * ndtr(z_score)
        likelihood = probability if choice else 1 - probability
        density = np.exp(-(z_score**2) / 2) / np.sqrt(2 * np.pi)
        gradient = (2 * choice - 1) * probability_range * density / (scale * likelihood)
        means[:, t:] += gradient[:, None] * row
        rows[:, t, t:], weights[:, t] = row, gradient * (gradient + z_score / scale)
        log_evidence += np.log(likelihood)
    return log_evidence
