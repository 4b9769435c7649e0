"""The result of a search that ran before the latest response, in a form that is quick to update with it."""

import torch
from torch import Tensor

from rtgp.models.gp import LatentPosterior, SiteGP, SiteUpdate

TOP_COUNT = 64
STRIDE = 3
"""Every third of the lower-ranked stimuli is listed too, since a surprising response can move the best one far."""


class Shortlist:
    """The posterior of `gp` at some of the `ranked` stimuli (`n x kd`), jointly with the `reference` settings."""

    def __init__(self, gp: SiteGP, ranked: Tensor, reference: LatentPosterior) -> None:
        self.candidates = gp.compute_latent_posterior(torch.cat([ranked[:TOP_COUNT], ranked[TOP_COUNT::STRIDE]]))
        self.reference = reference
        self.covariance = self.candidates.store_covariance(reference)

    def prepare_update(self, trial: LatentPosterior) -> None:
        """Evaluate the kernel for `apply_update`, which then needs only the response to `trial`."""
        for posterior in (self.candidates, self.reference):
            trial.store_covariance(posterior)
            _ = posterior.variance

    def apply_update(self, update: SiteUpdate | None) -> list[LatentPosterior]:
        """The posteriors at the candidates and at the reference settings, after `update` if there is one."""
        if update is None:
            return [self.candidates, self.reference]
        [left], [right] = map(update.trial.store_covariance, (self.candidates, self.reference))
        candidates, reference = self.candidates.apply_update(update), self.reference.apply_update(update)
        reference.known_covariances[candidates] = self.covariance.addr(-update.variance_step * left, right)
        return [candidates, reference]
