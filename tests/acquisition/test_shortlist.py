import pytest
import torch

from rtgp.acquisition.shortlist import Shortlist
from rtgp.design.stimulus_layouts import SINGLE
from rtgp.likelihoods.choice import Choice
from rtgp.likelihoods.link import Link
from rtgp.likelihoods.responses import Responses, Task
from rtgp.models.gp import SiteGP
from rtgp.models.specification import ModelSpec
from tests.support.simulated import create_experiment, create_tensor


@pytest.mark.parametrize("task", ["yes_no", "pair"])
def test_the_updated_shortlist_is_the_conditioned_posterior(task):
    spec, generator = ModelSpec.from_experiment(create_experiment(task, "xy")), torch.Generator().manual_seed(0)
    points = torch.rand(100, 2 * spec.space.layout.slot_count, dtype=torch.float64, generator=generator)
    gp = SiteGP(spec.create_prior(), Link(Choice(Task())), points[:0], points[:0, 0], points[:0, :0])
    for index in range(4):
        shortlist = Shortlist(gp, points[4:], gp.compute_latent_posterior(points[:30, :2], SINGLE))
        gp, _ = gp.condition_on_response(points[index, None], Responses.from_values(create_tensor([index % 2])))

    found = shortlist.apply_update(gp.last_update)
    expected = [gp.compute_latent_posterior(each.points, each.layout) for each in found]
    for name in ("mean", "variance", "cross", "reduced"):
        torch.testing.assert_close([getattr(each, name) for each in found], [getattr(each, name) for each in expected])
    rows = torch.tensor([7, 2])
    torch.testing.assert_close(
        found[0].compute_covariance(found[1].select_rows(rows)), expected[0].compute_covariance(expected[1])[:, rows]
    )
