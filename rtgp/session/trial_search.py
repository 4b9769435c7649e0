"""The search for the next stimulus, arranged so that little of it has to wait for the latest response.

The model without that response searches the space, and keeps a `Shortlist`. The response then only reorders it.
"""

import copy
from functools import cached_property

import numpy as np
from torch import Tensor

from rtgp.acquisition.search import get_economy_options
from rtgp.acquisition.shortlist import Shortlist
from rtgp.design.region import Region
from rtgp.goals.base import Goal, sample_member_index
from rtgp.session.refit import Refit


class TrialSearch:
    def __init__(self, refit: Refit, goal: Goal, region: Region) -> None:
        self.refit, self.history, self.goal, self.region = refit, refit.history, copy.copy(goal), region
        if self.history.mode == "economy":
            self.goal.search_options = get_economy_options(region.space)
        self.rng = np.random.default_rng([self.history.seed, len(self.history.trials), *b"search"])
        self.seed = int(self.rng.integers(2**32))

    def rank_stimuli(self) -> Tensor:
        """Stimuli in the region (`n x kd`), from the most to the least useful as the next trial."""
        if (shortlist := self._get_shortlist()) is None:
            return self.goal.rank_stimuli(self.refit.ensemble, self.region, self.history.trials, self.rng)
        previous, gp = (each[self._member_index].gp for each in (self.refit.previous_ensemble, self.refit.ensemble))
        gp = gp.with_known_posteriors(shortlist.apply_update(None if gp is previous else gp.last_update))
        return self.goal.rank_shortlist(gp, shortlist, self.history.trials, self.seed)

    def prepare_shortlist(self) -> None:
        """Cache all that `rank_stimuli` computes without the last trial's response."""
        if (shortlist := self._get_shortlist()) and self.history.trials[-1].fitted:
            point = self.refit.new_points[-1:]
            trials = [member.gp.compute_latent_posterior(point) for member in self.refit.previous_ensemble]
            shortlist.prepare_update(trials[self._member_index])

    @cached_property
    def _member_index(self) -> int:
        return sample_member_index(self.refit.previous_ensemble, self.rng)

    def _get_shortlist(self) -> Shortlist | None:
        """None where one search after the response replaces it, as in economy mode, where that costs less."""
        cached, region, earlier = self.refit.cached, self.region, self.history.trials[:-1]
        if cached is None or self.history.mode == "economy" or not self.goal.uses_shortlist:
            return None
        gp = self.refit.previous_ensemble[self._member_index].gp
        inputs = (
            gp,
            self.seed,
            region.fixed,
            region.limited and region.proposed,
            list(earlier[len(cached.fit.trials) :]),
        )
        if cached.shortlist_inputs != inputs:
            cached.shortlist = self.goal.create_shortlist(gp, region, earlier, self.seed)
            cached.shortlist_inputs = inputs
        return cached.shortlist
