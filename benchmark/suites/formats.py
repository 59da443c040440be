"""Group-bys over one large CSV or JSON file, and a partitioned write.

No engine is told the types, so every run includes finding them. keyfold looks at all the rows for
that, and DuckDB at a sample.
"""

from dataclasses import dataclass

from benchmark.query import Query, Suite, grouped


@dataclass(frozen=True)
class FileQuery(Query):
    # The table is read as one "csv" or "json" file, or else as "parquet".
    format: str = "parquet"
    # keyfold runs it as `keyfold sql`, start-up included, and not through PySpark.
    is_command: bool = False
    # The result is written as Parquet in folders by this column, and the files are what is checked.
    partition_by: str | None = None


def _from(format: str, query: Query, is_command: bool = False) -> FileQuery:
    return FileQuery(
        query.name, query.table, query.sql, keys=query.keys, format=format, is_command=is_command
    )


def _group_bys(format: str) -> list[FileQuery]:
    return [
        _from(format, grouped(f"{format}_few", "h2o", "id1", "sum v1", "avg v3")),
        _from(format, grouped(f"{format}_many", "h2o", "id3", "sum v1", "sum v2", "avg v3")),
        _from(
            format, grouped(f"{format}_events", "visits", "country day", "count *", "sum amount")
        ),
        _from(format, grouped(f"{format}_command", "h2o", "id1", "sum v1", "avg v3"), True),
    ]


SUITE = Suite(
    [
        *_group_bys("csv"),
        *_group_bys("json"),
        FileQuery("partitioned_write", "h2o", "SELECT * FROM {table}", partition_by="id1"),
    ],
    runs=3,
    engines={"keyfold": "formats:Keyfold", "duckdb": "formats:DuckDB"},
)
