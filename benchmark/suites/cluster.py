"""Jobs of other suites on a cluster, whose executors have one thread each.

All nodes are processes of this machine, where executors open each other's shuffle files. Those of
`executors_apart` fetch them through TLS instead, as they do between machines.
"""

from dataclasses import replace

from benchmark.query import Query, Suite
from benchmark.suites import files, relations


def _queries(prefix: str, *names: str, suite: Suite = files.SUITE) -> list[Query]:
    chosen = (query for query in suite.queries if query.name in names)
    return [replace(query, name=f"{prefix}_{query.name}") for query in chosen]


_KEYFOLD = {"keyfold": "cluster:Keyfold"}

# The ratio to `one_executor` is what the other executors add.
SUITE = Suite(
    _queries("cluster", "spend", "report"),
    # Each engine runs at another time, so one slow second would skew how the executors scale.
    runs=20,
    engines={
        **_KEYFOLD,
        "one_executor": "cluster:OneExecutor",
        "executors_apart": "cluster:Apart",
        "spark": "cluster:Standalone",
    },
)

# The bytes shuffled by one query without a hot key, and with one.
SKEW = Suite(_queries("shuffle", "spend", "hot_key"), runs=2, engines=_KEYFOLD)

# One query of each kind that is not a plain group-by.
_KINDS = "join_dimension", "join_large", "window_running", "pivot_wide", "sort_wide", "except"
RELATIONS = Suite(
    _queries("cluster", *_KINDS, suite=relations.SUITE),
    runs=3,
    enough_seconds=2,
    together=True,
    engines={**_KEYFOLD, "spark": "cluster:Standalone"},
)
