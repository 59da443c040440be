"""The ways into and out of the engine. An engine has a method for each, named as the query is.

Sail gets the stock client, and keyfold the one that `keyfold run` gives a job. DuckDB and Polars
run inside the Python process, with no client at all.
"""

from dataclasses import replace
from operator import add
from typing import Any

from benchmark.query import Query, Suite, grouped

COLUMNS = ["order_id", "email", "product", "quantity", "amount"]
# Calls that make a Python object of every value get the tenth of the rows up to this quantity.
FEW = 5


def _rows(name: str, few: bool) -> Query:
    sql = f"SELECT {', '.join(COLUMNS)} FROM {{table}}"
    if not few:
        return Query(name, "orders", sql, lambda pl, t: t.select(COLUMNS))
    return Query(
        name,
        "orders",
        f"{sql} WHERE quantity <= {FEW}",
        lambda pl, t: t.select(COLUMNS).filter(pl.col("quantity") <= FEW),
    )


def _upload(name: str, few: bool) -> Query:
    """The rows start as Python's, and are grouped."""
    query = grouped(name, "orders", "product", "max order_id", "max email", "sum amount")
    where = f" WHERE quantity <= {FEW}" * few
    return replace(query, forms={"duckdb": [query.sql.replace(" GROUP", f"{where} GROUP")]})


def _show() -> Query:
    query = grouped("show", "orders", "product", "count *", "sum quantity")
    return replace(
        query,
        sql=f"{query.sql} ORDER BY product LIMIT 20",
        polars=lambda pl, t: query.polars(pl, t).sort("product").head(20),
    )


def rdd_job(rows: Any) -> Any:
    return rows.map(lambda row: (row.email, row.quantity)).reduceByKey(add)


def beam_job(beam: Any, pipeline: Any, parquet: Any, text: Any) -> Any:
    rows = pipeline | beam.io.ReadFromParquet(f"{parquet}/*", columns=["email", "quantity"])
    return rows | beam.Map(lambda row: (row["email"], row["quantity"])) | beam.CombinePerKey(sum)


_ENGINES = ["duckdb", "polars", "sail", "spark"]
_JOB = grouped("job", "orders", "email", "sum quantity")
_CALLS = [
    _rows("collect", few=True),
    _rows("local_iterator", few=True),
    _rows("to_pandas", few=False),
    _rows("to_arrow", few=False),
    _upload("from_rows", few=True),
    _upload("from_pandas", few=False),
    _show(),
    replace(_JOB, name="job_dataframe"),
    replace(_JOB, name="job_sql"),
]

SUITE = Suite(
    [
        *(replace(query, peers=_ENGINES) for query in _CALLS),
        replace(_JOB, name="job_command", peers=["duckdb", "polars"]),
        replace(_JOB, name="job_rdd", program=rdd_job, peers=["spark"]),
        replace(_JOB, name="job_beam", program=beam_job, peers=["fnapi"]),
    ],
    runs=5,
    enough_seconds=1,
    together=True,
    engines={
        "keyfold": "interfaces.spark:Keyfold",
        "duckdb": "interfaces.duckdb:DuckDB",
        "polars": "interfaces.polars:Polars",
        "sail": "interfaces.spark:Sail",
        "spark": "interfaces.spark:Spark",
        "fnapi": "beam:FnApi",
    },
)
