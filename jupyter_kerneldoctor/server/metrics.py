"""Jupyter's own /metrics serves these Prometheus metrics. No label names a user or a notebook."""

import collections
import functools
from collections.abc import Iterator
from typing import get_args

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram
from prometheus_client.core import CounterMetricFamily, Metric

from ..diagnosis.catalogue import Catalogue
from ..model import Category, Incident

_WARNING_CAUSES = ("memory-near-limit", "memory-guard", "memory-leak")
_SHUTDOWN_CAUSES = ("idle-shutdown", "server-stopped")
# By kind: the name, its meaning, and the full set's labels.
_COUNTERS = {
    "death": ("kerneldoctor_deaths", "Kernel deaths", ("category", "cause")),
    "warning": ("kerneldoctor_warnings", "Memory warnings", ("cause",)),
    "error": ("kerneldoctor_errors", "Known faults that a kernel survived", ("category",)),
    "worker": ("kerneldoctor_worker_deaths", "Incidents of dead workers", ("category",)),
    "hang": ("kerneldoctor_hangs", "Kernels that hung", ("cause",)),
}


class FullMetrics:
    def __init__(self) -> None:
        self._counters = {
            kind: Counter(name, meaning, labels, registry=None)
            for kind, (name, meaning, labels) in _COUNTERS.items()
        }
        self._time_to_verdict = Histogram(
            "kerneldoctor_time_to_verdict_seconds",
            "From noticing a death to storing its first verdict",
            buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5),
            registry=None,
        )

    def start_at_zero(self, catalogue: Catalogue) -> None:
        """Create every series, since one that first appears at 1 shows no increase to alert on."""
        for cause in catalogue.causes:
            kinds = ["death", "worker", "error"]
            if cause.id in _WARNING_CAUSES:
                kinds = ["warning"]
            elif cause.id in _SHUTDOWN_CAUSES:
                kinds = []
            elif cause.category == "hang" and cause.findings:
                kinds = ["hang"]
            for kind in kinds:
                self._series(kind, cause.category, cause.id)

    def count(self, incident: Incident) -> None:
        if incident.kind in _COUNTERS:
            self._series(incident.kind, incident.diagnosis.category, incident.diagnosis.cause).inc()

    def note_delay(self, seconds: float) -> None:
        self._time_to_verdict.observe(seconds)

    def collect(self) -> Iterator[Metric]:
        for metric in (*self._counters.values(), self._time_to_verdict):
            yield from metric.collect()

    def _series(self, kind: str, category: str, cause: str) -> Counter:
        values = {"category": category, "cause": cause}
        return self._counters[kind].labels(*(values[label] for label in _COUNTERS[kind][2]))


class LeanMetrics:
    """These metrics have the same names, with deaths by category and the rest as totals."""

    def __init__(self) -> None:
        self._counts = collections.Counter[tuple[str, str]]()
        self._was_scraped = False

    def start_at_zero(self, catalogue: Catalogue) -> None:
        """Do nothing, because these series always start at zero."""

    def count(self, incident: Incident) -> None:
        category = incident.diagnosis.category if incident.kind == "death" else ""
        self._counts[incident.kind, category] += 1

    def note_delay(self, seconds: float) -> None:
        """Do nothing, because the lean set has no histogram."""

    def describe(self) -> list[Metric]:
        """Describe nothing. Without this method, registering would count as a scrape."""
        return []

    def collect(self) -> Iterator[Metric]:
        """The first scrape sees zeros, so that a death which was recovered at the start counts."""
        counts = self._counts if self._was_scraped else collections.Counter()
        self._was_scraped = True
        for kind, (name, meaning, _) in _COUNTERS.items():
            family = CounterMetricFamily(name, meaning, labels=["category"] * (kind == "death"))
            for category in get_args(Category) if kind == "death" else [""]:
                family.add_metric([category], counts[kind, category])
            yield family


@functools.cache
def registered(is_lean: bool) -> tuple[FullMetrics | LeanMetrics, CollectorRegistry]:
    """Register the metrics once for this process, and return them with a registry of their own."""
    metrics, own = LeanMetrics() if is_lean else FullMetrics(), CollectorRegistry()
    for registry in (REGISTRY, own):
        registry.register(metrics)
    return metrics, own
