"""Exploration: learning the whole function."""

import numpy as np
import torch
from botorch.acquisition.acquisition import AcquisitionFunction
from torch import Tensor

from rtgp.acquisition.functions import InformationGain
from rtgp.design.results import Estimate
from rtgp.goals.base import EstimateRequest, Goal
from rtgp.goals.summaries import get_quantity_name
from rtgp.models.gp import SiteGP
from rtgp.models.posterior import Posterior, summarize_draws


class ExploreGoal(Goal):
    def create_acquisition(self, gp: SiteGP, reference: Tensor, rng: np.random.Generator) -> AcquisitionFunction:
        return InformationGain(gp, self.use_rt)

    def compute_estimate(self, posterior: Posterior, request: EstimateRequest) -> Estimate:
        """The mean width of the mean response's interval, over the settings in the context."""
        request.reject_threshold_options("explore")
        settings = torch.from_numpy(self.space.apply_context(self.sample_points(1024).numpy(), request.context))
        stimuli = torch.cat(
            [settings.roll(shift, dims=0) for shift in reversed(range(self.space.layout.slot_count))], 1
        )
        mean, low, high = summarize_draws(posterior.sample_responses(stimuli))
        width = float((high - low).mean())
        summary = f"The 95% interval of the {get_quantity_name(self.experiment)} is {width:.2g} wide on average."
        # The precision is a fraction: of 1 for a probability, else of the mean response's range over the space.
        scale = 1.0 if self.experiment.response_type.field_name == "choice" else max(float(np.ptp(mean)), width)
        return Estimate(kind="explore", summary=summary, precision=width / scale if width else 0.0)
