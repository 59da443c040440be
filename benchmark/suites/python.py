"""Python functions over DataFrames. A program takes the table and `pyspark.sql.functions`."""

from typing import Any

from benchmark.query import Query, Suite


def pandas_aggregate(table: Any, functions: Any) -> Any:
    """Over 100,000 groups."""
    import pandas as pd

    def mean(amounts: pd.Series) -> float:
        return float(amounts.mean())

    return table.groupBy("user_id").agg(functions.pandas_udf(mean, "double")("amount").alias("a"))


def apply_in_pandas(table: Any, functions: Any) -> Any:
    """Over 10,000 groups, each of which gives all its rows back."""

    def centred(group: Any) -> Any:
        return group.assign(amount=group.amount - group.amount.mean())

    rows = table.groupBy("shop").applyInPandas(centred, table.schema)
    return rows.groupBy("shop").agg(functions.max("amount").alias("a"))


def scalar_udf(table: Any, functions: Any) -> Any:
    def band(amount: float) -> str:
        return "small" if amount < 10 else "medium" if amount < 50 else "large"

    return table.groupBy(functions.udf(band)("amount").alias("band")).count()


_BAND = "CASE WHEN amount < 10 THEN 'small' WHEN amount < 50 THEN 'medium' ELSE 'large' END"

SUITE = Suite(
    [
        Query(
            "pandas_aggregate",
            "baskets",
            "SELECT user_id, avg(amount) FROM {table} GROUP BY 1",
            program=pandas_aggregate,
        ),
        Query(
            "apply_in_pandas",
            "baskets",
            "SELECT shop, max(amount) - avg(amount) FROM {table} GROUP BY 1",
            program=apply_in_pandas,
        ),
        Query(
            "scalar_udf",
            "baskets",
            f"SELECT {_BAND}, count(*) FROM {{table}} GROUP BY 1",
            program=scalar_udf,
        ),
    ],
    runs=3,
    engines={"keyfold": "python:Keyfold", "spark": "python:Spark"},
)
