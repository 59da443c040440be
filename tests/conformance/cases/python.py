"""Python functions run by the server, and results handed to pandas and Arrow."""

from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import PythonException
from pyspark.sql import Window
from pyspark.sql import functions as F


def _probes(spark):
    rows = [
        ("p", 1, 2.0),
        ("p", 2, 4.0),
        ("p", 3, 9.0),
        ("q", 1, None),
        ("q", 4, 5.0),
        (None, 2, 1.0),
    ]
    return spark.createDataFrame(rows, "probe string, tick int, temp double")


def _typed(spark):
    rows = [
        ("a", 1, Decimal("1.50"), date(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5), [1, 2]),
        ("b", None, None, None, None, None),
    ]
    return spark.createDataFrame(
        rows, "k string, n int, m decimal(4,2), day date, at timestamp, list array<int>"
    )


def udf_as_a_key(spark, tmp):
    limit = 3

    @F.udf
    def feel(temp):
        return None if temp is None else "warm" if temp > limit else "cold"

    return _probes(spark).groupBy(feel("temp")).count()


def udf_receives_python_types(spark, tmp):
    kinds = F.udf(lambda *values: [type(v).__name__ for v in values], "array<string>")
    typed = _typed(spark)
    return typed.select(kinds(*typed.columns, F.struct("k")).alias("kinds"))


def udf_registered_for_sql(spark, tmp):
    spark.udf.register("parity", lambda tick: tick % 2, "int")
    _probes(spark).createOrReplaceTempView("probes")
    return spark.sql(
        "SELECT parity(tick) AS odd, sum(parity(tick + 1) + temp) AS total FROM probes GROUP BY 1"
    )


def pandas_udf_scalar(spark, tmp):
    @F.pandas_udf("double")
    def per_tick(temp: pd.Series, tick: pd.Series) -> pd.Series:
        return temp / tick

    return _probes(spark).groupBy("probe").agg(F.max(per_tick("temp", "tick")))


def pandas_udf_over_batches(spark, tmp):
    @F.pandas_udf("string")
    def shout(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        for batch in batches:
            yield batch.str.upper()

    return _probes(spark).groupBy(shout("probe").alias("name")).count()


def pandas_udf_over_windows(spark, tmp):
    @F.pandas_udf("double")
    def middle(temp: pd.Series) -> float:
        return temp.median()

    whole = Window.partitionBy("probe")
    return _probes(spark).withColumns(
        {
            "all": middle("temp").over(whole),
            "pair": middle("temp").over(whole.orderBy("tick").rowsBetween(-1, 0)),
        }
    )


def arrow_udf_scalar(spark, tmp):
    @F.arrow_udf("double")
    def doubled(temp: pa.Array) -> pa.Array:
        return pc.multiply(temp, 2)

    return _probes(spark).groupBy("probe").agg(F.sum(doubled("temp")).alias("total"))


def arrow_udf_grouped_aggregate(spark, tmp):
    @F.arrow_udf("long")
    def gaps(temp: pa.Array) -> int:
        return temp.null_count

    return _probes(spark).groupBy("probe").agg(gaps("temp"))


def apply_in_pandas(spark, tmp):
    def centre(group):
        return group.assign(temp=group.temp - group.temp.mean())

    return (
        _probes(spark).groupBy("probe").applyInPandas(centre, "temp double, probe string, tick int")
    )


def apply_in_arrow(spark, tmp):
    def summarise(key, table):
        return pa.table(
            {
                "probe": pa.array([key[0].as_py()], pa.string()),
                "top": [pc.max(table["temp"]).as_py()],
            }
        )

    return _probes(spark).groupBy("probe").applyInArrow(summarise, "probe string, top double")


def cogroup_with_one_sided_keys(spark, tmp):
    def sizes(key, left, right):
        probe = "unnamed" if pd.isna(key[0]) else key[0]
        return pd.DataFrame({"probe": [probe], "left": [len(left)], "right": [len(right)]})

    repairs = spark.createDataFrame(
        [("p", "fuse"), ("z", "wire"), (None, "lid")], "probe string, part string"
    )
    pairs = _probes(spark).groupBy("probe").cogroup(repairs.groupBy("probe"))
    return pairs.applyInPandas(sizes, "probe string, left int, right int")


def map_in_pandas_as_a_combiner(spark, tmp):
    def partial_sums(batches):
        for batch in batches:
            yield batch.groupby("tick", as_index=False).temp.sum()

    return (
        _probes(spark)
        .mapInPandas(partial_sums, "tick int, temp double")
        .groupBy("tick")
        .sum("temp")
    )


def udf_failure_reaches_the_caller(spark, tmp):
    def reject(group):
        raise ValueError("probe " + "out of range")

    try:
        return _probes(spark).groupBy("probe").applyInPandas(reject, "n int").collect()
    except PythonException as error:
        return "ValueError: probe out of range" in str(error)


def to_arrow(spark, tmp):
    typed = _typed(spark)
    table = (
        typed.groupBy("k")
        .agg(*[F.max(c).alias(c) for c in typed.columns[1:]])
        .orderBy("k")
        .toArrow()
    )
    return [[str(t) for t in table.schema.types], table.to_pylist()]


def to_local_iterator(spark, tmp):
    groups = (
        spark.range(50_000).groupBy((F.col("id") % 20_000).alias("k")).count().orderBy(F.desc("k"))
    )
    rows = list(groups.toLocalIterator())
    return [[row.k for row in rows] == list(range(19_999, -1, -1)), rows[0], rows[-1]]
