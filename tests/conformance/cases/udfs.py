"""What Python functions see and may give, and the places where they can stand."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import TaskContext
from pyspark.sql import Row, Window
from pyspark.sql import functions as F

_SCHEMA = """k int, b boolean, t tinyint, n long, f float, s string, raw binary, m decimal(6,2),
    day date, at timestamp, ntz timestamp_ntz, span interval day to second, list array<int>,
    pairs map<string,int>, box struct<x:int,at:timestamp>"""


def _typed(spark):
    at = datetime(2024, 7, 1, 23, 30, 5, 7)
    values = (True, 1, 2**53 + 1, 1.5, "é", b"\0a", Decimal("1.50"), at.date(), at, at)
    values += (timedelta(days=1, seconds=2), [1, 2], {"a": 1}, (1, at))
    rows = [(1, *values), (2, *values), (2, *[None] * len(values)), (3, *[None] * len(values))]
    return spark.createDataFrame(rows, _SCHEMA).coalesce(1)


def _sales(spark):
    rows = [
        ("a", 1, 2.0),
        ("a", 2, 4.0),
        ("a", 2, 9.0),
        ("b", 1, None),
        ("b", 5, 5.0),
        (None, 3, 1.0),
    ]
    return spark.createDataFrame(rows, "k string, n int, v double")


def _outcome(frame):
    """The rows, or the condition or the kind of the exception that the worker raised."""
    try:
        return frame().collect()
    except Exception as error:
        found = re.findall(r"\[([A-Z_]{8,})[\].]", str(error))
        return next((name for name in found if name != "PYTHON_EXCEPTION"), type(error).__name__)


def _shown(series):
    return f"{series.dtype} {series.index.tolist()} {[type(v).__name__ for v in series]}"


def values_that_rows_see(spark, tmp):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    typed = _typed(spark)
    shows = [F.udf(repr, useArrow=arrow) for arrow in (True, False)]
    return typed.select(*[show(c).alias(c) for show in shows for c in typed.columns])


def values_come_back_as_they_went(spark, tmp):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    typed = _typed(spark).where("k != 2")
    makers = [F.udf, lambda f, t: F.udf(f, t, useArrow=False), F.arrow_udf]
    return [
        typed.select(*[make(lambda v: v, f.dataType)(f.name) for f in typed.schema]).collect()
        for make in makers
    ]


def dtypes_of_each_group(spark, tmp):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")

    def look(key, group):
        seen = [f"{key!r} {name} {_shown(group[name])} {group[name].iloc[0]}" for name in group]
        return pd.DataFrame({"seen": seen})

    return _typed(spark).groupBy("k").applyInPandas(look, "seen string")


def groups_come_back_as_they_went(spark, tmp):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    typed = _typed(spark)
    return typed.groupBy("k").applyInPandas(lambda group: group, typed.schema)


def arrow_types_of_a_group(spark, tmp):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")

    def look(key, table):
        return pa.table({"seen": [f"{key[0]} {f.name} {f.type}" for f in table.schema]})

    return _typed(spark).where("k = 1").groupBy("k").applyInArrow(look, "seen string")


def pandas_struct_is_a_frame(spark, tmp):
    @F.pandas_udf("twice long, name string")
    def split(box: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame({"name": box.k, "twice": box.n * 2})

    return _sales(spark).select(split(F.struct("k", "n")).alias("split"))


def results_of_other_types(spark, tmp):
    values = [
        True,
        7,
        300,
        2.0,
        2.5,
        1e-7,
        "8",
        Decimal("1.255"),
        date(2024, 1, 2),
        [1, None],
        None,
    ]
    types = ["boolean", "tinyint", "long", "double", "string"]
    one = spark.range(1, numPartitions=1)
    answers = {}
    for kind in types:
        lenient = [F.udf(lambda _, v=v: v, kind, useArrow=False)("id") for v in values[:8]]
        answers[kind] = one.select(*lenient).collect()
    for kind, value in [
        ("long", 2.0),
        ("long", 2.5),
        ("long", "8"),
        ("double", 7),
        ("tinyint", 300),
        ("string", True),
        ("string", [1]),
        ("decimal(4,2)", values[7]),
    ]:
        call = F.udf(lambda _, v=value: v, kind)("id")
        answers[f"{kind} {value!r}"] = _outcome(lambda call=call: one.select(call))
    return answers


def structs_from_any_record(spark, tmp):
    records = [(1, "a"), {"y": "b", "x": 2}, Row(x=3, y="c"), None]
    return spark.range(4).select(
        *[
            F.udf(records.__getitem__, "x int, y string", useArrow=a)("id").alias("r")
            for a in (True, False)
        ]
    )


def aggregates_of_mixed_kinds(spark, tmp):
    @F.pandas_udf("long")
    def pick(k: pd.Series) -> int:
        return [None, 2**53 + 1, np.float64(4), np.nan, np.int8(5)][k.iloc[0]]

    @F.pandas_udf("array<timestamp>")
    def times(k: pd.Series) -> list:
        return [datetime(2024, 1, 1, tzinfo=UTC)] * int(k.iloc[0])

    return spark.range(5).groupBy("id").agg(pick("id"), times("id"))


def keywords_and_no_arguments(spark, tmp):
    minus = F.udf(lambda a, b=0: a - b, "int")
    scaled = F.pandas_udf(lambda a, by: a * by, "double")
    spark.udf.register("minus_it", minus)
    return _sales(spark).select(
        minus("n"),
        minus(b="n", a=F.lit(10)),
        scaled("v", by="n"),
        F.udf(lambda: "x")().alias("none"),
        F.expr("MINUS_IT(n, b => 1)").alias("sql"),
    )


def nested_and_mixed_calls(spark, tmp):
    plus = F.udf(lambda n: n + 1, "int")
    twice = F.pandas_udf(lambda n: n * 2, "int")

    @F.arrow_udf("long")
    def add(pairs: Iterator[tuple[pa.Array, pa.Array]]) -> Iterator[pa.Array]:
        for a, b in pairs:
            yield pc.add(a, b)

    return _sales(spark).select(
        "k", plus(twice(plus("n") + 1)).alias("a"), add(twice("n"), plus("n")).alias("b")
    )


def filter_guards_a_function(spark, tmp):
    inverse = F.udf(lambda v: 1 / v, "double")
    return _sales(spark).where((inverse("v") < 0.3) & F.col("v").isNotNull())


def sorted_by_a_function_ordered(spark, tmp):
    return _sales(spark).orderBy(F.udf(lambda n: -n, "int")("n"), "v").limit(4)


def functions_in_joins(spark, tmp):
    half = F.udf(lambda n: n // 2, "int")
    near = F.udf(lambda a, b: abs(a - b) == 1, "boolean")
    left, right = _sales(spark), spark.range(3)
    joins = [(half("n") == half("id"), how) for how in ("inner", "full", "left_anti")]
    joins += [(near("n", "id"), "inner"), ((left.n == right.id) & (half("id") > 0), "left")]
    return [sorted(map(str, left.join(right, on, how).collect())) for on, how in joins]


def function_of_both_sides_in_an_outer_join(spark, tmp):
    same = F.udf(lambda a, b: a == b, "boolean")
    return _sales(spark).join(spark.range(3), same("n", "id"), "left")


def functions_around_aggregates_and_windows(spark, tmp):
    half = F.udf(lambda n: n // 2, "long")
    totals = _sales(spark).rollup(half("n").alias("h")).agg(half(F.sum(half("n") + 3)).alias("t"))
    return totals.select(
        "*",
        F.sum(half("t"))
        .over(Window.partitionBy(half(F.lit(4))).orderBy(half("t"), "h"))
        .alias("w"),
    )


def function_under_explode(spark, tmp):
    return _sales(spark).select(
        "k", F.explode(F.udf(lambda n: list(range(n - 1)), "array<int>")("n"))
    )


def function_in_a_lambda(spark, tmp):
    plus = F.udf(lambda n: n + 1, "int")
    return _sales(spark).select(F.transform(F.array("n"), lambda x: plus(x)))


def function_in_a_subquery(spark, tmp):
    spark.udf.register("twice_it", lambda n: n * 2, "int")
    _sales(spark).createOrReplaceTempView("sales")
    return spark.sql(
        "SELECT k, n, (SELECT max(twice_it(n)) FROM sales i WHERE i.k = o.k) AS top FROM sales o WHERE twice_it(n) IN (SELECT n FROM sales)"
    )


def aggregate_from_sql(spark, tmp):
    @F.pandas_udf("double")
    def weighted(v: pd.Series, w: pd.Series) -> float:
        return (v * w).sum() / w.sum()

    spark.udf.register("weighted", weighted)
    _sales(spark).createOrReplaceTempView("sales")
    by_key = spark.sql(
        "SELECT k, weighted(v, n) + 1 FROM sales GROUP BY k HAVING weighted(v, w => n) > 2 ORDER BY 2"
    )
    return [by_key.collect(), spark.sql("SELECT weighted(v, n) FROM sales").collect()]


def aggregate_of_nothing(spark, tmp):
    @F.pandas_udf("long")
    def size(v: pd.Series) -> int:
        return len(v)

    nothing = _sales(spark).where("n > 9")
    return [nothing.agg(size("v")).collect(), nothing.groupBy("k").agg(size("v")).collect()]


def aggregates_over_iterators(spark, tmp):
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", "2")

    @F.pandas_udf("double")
    def dot(pairs: Iterator[tuple[pd.Series, pd.Series]]) -> float:
        return sum((v * n).sum() for v, n in pairs)

    @F.arrow_udf("array<int>")
    def sizes(parts: Iterator[pa.Array]) -> list:
        return [len(part) for part in parts]

    groups = _sales(spark).groupBy("k")
    return [sorted(groups.agg(call).collect(), key=str) for call in (dot("v", "n"), sizes("v"))]


def frames_of_every_kind(spark, tmp):
    @F.pandas_udf("string")
    def listed(n: pd.Series) -> str:
        return str(n.tolist())

    @F.arrow_udf("long")
    def size(n: pa.Array) -> int:
        return len(n)

    by_n = Window.partitionBy("k").orderBy("n")
    in_order = Window.partitionBy("k").orderBy("n", "v")
    frames = [
        by_n,
        by_n.rangeBetween(1, 4),
        in_order.rowsBetween(-3, -2),
        in_order.rowsBetween(1, Window.unboundedFollowing),
        Window.orderBy("n").rangeBetween(-1, 0),
    ]
    results = (
        _sales(spark).select("*", F.rank().over(by_n), *[function("n").over(w) for w in frames])
        for function in (listed, size)
    )
    return [sorted(map(tuple, result.collect()), key=str) for result in results]


def keys_that_spark_holds_equal(spark, tmp):
    rows = [(0.0,), (-0.0,), (float("nan"),), (float("nan"),), (None,), (1.0,)]
    keyed = spark.createDataFrame(rows, "x double").groupBy(F.col("x"), F.array("x"))
    return keyed.applyInPandas(lambda group: pd.DataFrame([[len(group)]]), "n int")


def groups_over_iterators(spark, tmp):
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", "2")

    def sizes(key: tuple[str, ...], parts: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for part in parts:
            yield pd.DataFrame({"k": [key[0]], "n": [len(part)]})

    def first(parts: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield next(parts).select(["n", "k"]).slice(0, 1)

    groups = _sales(spark).where("k IS NOT NULL").coalesce(1).groupBy("k")
    results = (
        groups.applyInPandas(sizes, "k string, n int"),
        groups.applyInArrow(first, "k string, n int"),
    )
    return [sorted(result.collect()) for result in results]


def one_group_without_keys(spark, tmp):
    return (
        _sales(spark)
        .groupBy()
        .applyInPandas(lambda key, g: pd.DataFrame([[str(key), len(g)]]), "key string, n int")
        .select("n")
    )


def cogroup_sees_each_side_alone(spark, tmp):
    def look(left, right):
        return pd.DataFrame({"seen": [f"{_shown(left.n)} {list(right)} {_shown(right.id)}"]})

    def sizes(key, left, right):
        return pa.table({"key": [key[0].as_py()], "rows": [left.num_rows * 10 + right.num_rows]})

    pairs = _sales(spark).groupBy(F.col("n").cast("long")).cogroup(spark.range(3).groupBy("id"))
    results = (
        pairs.applyInPandas(look, "seen string"),
        pairs.applyInArrow(sizes, "key long, rows long"),
    )
    return [sorted(result.collect()) for result in results]


def partitions_and_their_numbers(spark, tmp):
    def count(batches):
        rows = sum(batch.num_rows for batch in batches)
        yield pa.record_batch({"partition": [TaskContext.get().partitionId()], "rows": [rows]})

    return spark.range(10, numPartitions=3).mapInArrow(count, "partition long, rows long")


def wrong_results(spark, tmp):
    sales = _sales(spark).coalesce(1)
    groups = sales.groupBy("k")

    @F.pandas_udf("int")
    def more(parts: Iterator[pd.Series]) -> Iterator[pd.Series]:
        for part in parts:
            yield pd.concat([part, part])

    def stop(_):
        raise StopIteration

    frames = [
        lambda: sales.select(F.pandas_udf(lambda n: n[1:], "int")("n")),
        lambda: sales.select(F.pandas_udf(lambda n: 1, "int")("n")),
        lambda: sales.select(F.pandas_udf(lambda n: n / 7, "int")("n")),
        lambda: sales.select(more("n")),
        lambda: sales.select(F.udf(stop)("n")),
        lambda: groups.applyInPandas(lambda g: g.n, "n int"),
        lambda: groups.applyInPandas(lambda g: g, "n int"),
        lambda: groups.applyInPandas(lambda g: pd.DataFrame([[1, 2]]), "n int"),
        lambda: groups.applyInPandas(lambda g: pd.DataFrame(), "n int"),
        lambda: groups.applyInArrow(lambda g: g.select(["n"]), "n long"),
        lambda: sales.mapInPandas(lambda parts: (part.n for part in parts), "n int"),
        lambda: sales.mapInPandas(lambda parts: parts, "missing int"),
    ]
    return [_outcome(frame) for frame in frames]


def table_functions(spark, tmp):
    @F.udtf(returnType="i int, square long")
    class Squares:
        def eval(self, n, start=0):
            for i in range(start, n):
                yield i, i * i

    @F.udtf(returnType="word string")
    class Last:
        def eval(self, text):
            self.text = text
            yield (text,)

        def terminate(self):
            yield (self.text.upper(),)

    spark.udtf.register("squares", Squares)
    _sales(spark).createOrReplaceTempView("sales")
    lateral = spark.sql("SELECT n, square FROM sales, LATERAL squares(n, start => 2) ORDER BY 1, 2")
    return [Squares(F.lit(3)).collect(), Last(F.lit("a")).collect(), lateral.collect()]
