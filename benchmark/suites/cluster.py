"""Jobs of the `files` suite on a cluster, whose executors have one thread each.

All nodes are processes of this machine, where executors open each other's shuffle files. Those of
`executors_apart` fetch them through TLS instead, as they do between machines.
"""

from dataclasses import replace

from benchmark.query import Query, Suite
from benchmark.suites import files


def _queries(prefix: str, *names: str) -> list[Query]:
    chosen = (query for query in files.SUITE.queries if query.name in names)
    return [replace(query, name=f"{prefix}_{query.name}") for query in chosen]


_KEYFOLD = {"keyfold": "cluster:Keyfold"}

# The ratio to `one_executor` is what the other executors add.
SUITE = Suite(
    _queries("cluster", "spend", "report"),
    runs=5,
    engines={
        **_KEYFOLD,
        "one_executor": "cluster:OneExecutor",
        "executors_apart": "cluster:Apart",
        "spark": "cluster:Standalone",
    },
)

# The bytes shuffled by one query without a hot key, and with one.
SKEW = Suite(_queries("shuffle", "spend", "hot_key"), runs=2, engines=_KEYFOLD)
