"""Jobs whose groups outgrow a memory limit of 512 MiB."""

from benchmark.query import Suite, grouped
from benchmark.suites.files import last_ten

SUITE = Suite(
    [
        grouped("groups100m", "uniq", "user_id", "count *", "sum amount"),
        grouped("whale_list", "whale", "user_id", "list payload"),
        grouped("whale_distinct", "whale", "user_id", "distinct payload"),
        grouped("whale_median", "whale", "user_id", "median amount"),
        last_ten("whale_last10", "whale"),
    ],
    runs=1,
    memory_limit=512 << 20,
)
