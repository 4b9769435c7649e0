"""Every function that a worker can run. The web process names them by path, since importing them would load torch."""

import pkgutil
from collections.abc import Callable
from enum import StrEnum
from typing import Any


class Job(StrEnum):
    WARM_UP = "rtgp.session.propose:warm_up_worker"
    PROPOSE = "rtgp.session.propose:propose"
    PREPARE = "rtgp.session.propose:prepare"
    CLEAR_FIT_CACHE = "rtgp.session.refit:fit_cache.clear"
    PREDICT = "rtgp_server.workers.jobs:predict_as_json"
    ESTIMATE = "rtgp_server.workers.jobs:compute_estimate"
    BUILD_POPULATION = "rtgp.analysis.population:create_population_prior"
    BUILD_VISIT_PRIOR = "rtgp.analysis.population:create_visit_prior"
    RENDER_STUDY = "rtgp_server.workers.study_jobs:render_study_files"
    RENDER_RESULTS = "rtgp_server.dashboard.jobs:render_results_json"
    RENDER_REPORT = "rtgp_server.dashboard.jobs:render_report_html"

    def resolve_function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = pkgutil.resolve_name(self.value)
        return function
