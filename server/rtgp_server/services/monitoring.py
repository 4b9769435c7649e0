"""Prometheus metrics and the request log. Both name a request by its route, never by its URL, token or body."""

import logging
import time
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rtgp_server.workers.pool import WorkerPool

log = logging.getLogger(__name__)


class Metrics:
    def __init__(self, pools: dict[str, WorkerPool]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.request_seconds = Histogram(
            "rtgp_request_seconds", "Time to answer a request", ["method", "route", "status"], registry=registry
        )
        self.proposal_seconds = Histogram(
            "rtgp_proposal_seconds", "Time to propose a trial", ["source"], registry=registry
        )
        self.economy_proposals = Counter(
            "rtgp_economy_proposals", "Trials proposed in the economy mode", registry=registry
        )
        self._waiting_jobs = Gauge("rtgp_waiting_jobs", "Jobs that wait for a worker", ["pool"], registry=registry)
        self._idle_workers = Gauge("rtgp_idle_workers", "Workers that wait for a job", ["pool"], registry=registry)
        self._worker_restarts = Gauge(
            "rtgp_worker_restarts", "Workers replaced since start", ["pool"], registry=registry
        )
        for name, pool in pools.items():
            self._register_pool(name, pool)

    def _register_pool(self, name: str, pool: WorkerPool) -> None:
        self._waiting_jobs.labels(name).set_function(lambda: pool.waiting_count)
        self._idle_workers.labels(name).set_function(lambda: pool.idle_count)
        self._worker_restarts.labels(name).set_function(lambda: pool.restart_count)


class RequestMetricsMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started_at, status = time.monotonic(), 500

        async def record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self.app(scope, receive, record_status)
        finally:
            duration_s = time.monotonic() - started_at
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
            route = getattr(scope.get("route"), "path", "(no route)")
            self.metrics.request_seconds.labels(method, route, status).observe(duration_s)
            level = logging.INFO if status >= 400 else logging.DEBUG
            log.log(level, "%s %s %d in %.0f ms", method, route, status, 1000 * duration_s)
