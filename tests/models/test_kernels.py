import pytest
import torch

from rtgp.design.parameters import Categorical, Range
from rtgp.models.base_prior import Domain
from rtgp.models.kernels import Embedding
from rtgp.models.priors import SemiParametricPrior, SmoothPrior

PARAMETERS = {
    "angle": Range(low=0, high=135, period=180),
    "level": Range(low=0, high=1),
    "ear": Categorical(categories=["left", "right"]),
}


@pytest.mark.parametrize("create_prior", [SmoothPrior, lambda domain: SemiParametricPrior(domain, "level", 1)])
def test_the_function_is_equal_one_period_apart(create_prior):
    prior = create_prior(Domain(PARAMETERS))
    points = torch.rand(20, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    def compute_difference_variance(shift_degrees):
        shifted = points + points.new_tensor([shift_degrees / 135, 0, 0])
        covariance = prior.compute_covariance(points, shifted).diagonal()
        return prior.compute_variance(points) + prior.compute_variance(shifted) - 2 * covariance

    assert compute_difference_variance(180).abs().max() < 1e-9
    assert compute_difference_variance(90).min() > 1


def test_a_circular_parameter_is_a_centred_arc_of_length_one():
    units = torch.linspace(0, 1, 2001, dtype=torch.float64)[:, None]
    arc = Embedding({"angle": PARAMETERS["angle"]}).embed_settings(units)
    assert float(arc.diff(dim=0).norm(dim=1).sum()) == pytest.approx(1, abs=1e-5)
    assert arc.mean(dim=0).abs().max() < 1e-3
