"""A pipeline's metrics: those of all its tasks, added up."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from apache_beam.metrics.execution import MetricKey, MetricResult, MetricsContainer
from apache_beam.metrics.metric import MetricResults
from apache_beam.metrics.metricbase import MetricName

from keyfold._shuffle import Traffic

# As they are named in a query's answer, and in a container's updates.
_KINDS = ("counters", "distributions", "gauges", "string_sets", "bounded_tries", "histograms")

# The kind, the key and the data of a metric.
Update = tuple[str, MetricKey, Any]


def updates(container: MetricsContainer) -> list[Update]:
    total = container.get_cumulative()
    return [(kind, key, data) for kind in _KINDS for key, data in getattr(total, kind).items()]


class Metrics(MetricResults):  # type: ignore[misc]
    """Only a task that has succeeded counts, so attempted and committed values are the same."""

    def __init__(self) -> None:
        self._totals: dict[str, dict[MetricKey, Any]] = {kind: {} for kind in _KINDS}

    def add(self, updates: Iterable[Update]) -> None:
        for kind, key, data in updates:
            totals = self._totals[kind]
            if key in totals:
                data = data + totals[key] if kind == self.COUNTERS else data.combine(totals[key])
            totals[key] = data

    def add_traffic(self, label: str, traffic: Traffic) -> None:
        for name, count in (("records", traffic.records), ("bytes", traffic.bytes)):
            key = MetricKey(label, MetricName("keyfold", f"shuffled_{name}"))
            self.add([(self.COUNTERS, key, count)])

    def query(self, filter: Any = None) -> dict[str, list[MetricResult]]:
        answer: dict[str, list[MetricResult]] = {kind: [] for kind in _KINDS}
        for kind, totals in self._totals.items():
            for key, data in totals.items():
                if self.matches(filter, key):
                    value = data if kind == self.COUNTERS else data.get_result()
                    answer[kind].append(MetricResult(key, value, value))
        return answer
