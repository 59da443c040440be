"""Queries as programs write them: very long, wide or deep. Each checks its own answer.

`SHAPES` has each with the size at which it must work.
"""

import functools
import operator

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

SHAPES = {}
ID = F.col("id")


def at_size(size):
    def register(shape):
        SHAPES[shape.__name__] = (shape, size)
        return shape

    return register


def chained(frame, count, step):
    return functools.reduce(step, range(count), frame)


def rows(frame):
    return sorted(map(tuple, frame.collect()))


def wide(spark, count, prefix="c"):
    columns = (f"id + {n} AS {prefix}{n}" for n in range(count))
    return spark.range(2).selectExpr("id", *columns)


def wide_rows(count):
    return [(row, *range(row, row + count)) for row in range(2)]


@at_size(1000)
def independent_columns(spark, count, _):
    frame = chained(spark.range(2), count, lambda it, n: it.withColumn(f"c{n}", ID + n))
    assert rows(frame) == wide_rows(count)


@at_size(1000)
def columns_each_from_the_last(spark, count, _):
    def step(frame, n):
        return frame.withColumn(f"c{n + 1}", F.col(f"c{n}") + 1)

    frame = chained(spark.range(2).withColumn("c0", ID), count - 1, step)
    assert rows(frame) == wide_rows(count)


@at_size(1000)
def a_column_used_twice_at_each_step(spark, count, _):
    value = F.col("v")
    frame = chained(
        spark.range(3).withColumn("v", ID),
        count,
        lambda it, _: it.withColumn("v", (value + value) % 1009),
    )
    last = pow(2, count, 1009)
    assert rows(frame.where(value == last)) == [(1, last)]


@at_size(500)
def a_filter_after_each_step(spark, count, _):
    value = F.col("v")

    def step(frame, _):
        return frame.withColumn("v", F.when(value > 0, value + 1).otherwise(value)).where(value > 0)

    assert rows(chained(spark.range(2).withColumn("v", ID), count, step)) == [(1, 1 + count)]


@at_size(1000)
def filters(spark, count, _):
    frame = chained(spark.range(count + 1), count, lambda it, n: it.where(n != ID % 100_000))
    assert rows(frame) == [(count,)]


@at_size(1000)
def renames(spark, count, _):
    frame = chained(
        spark.range(2).toDF("c0"), count, lambda it, n: it.withColumnRenamed(f"c{n}", f"c{n + 1}")
    )
    assert (frame.columns, rows(frame)) == ([f"c{count}"], [(0,), (1,)])


@at_size(200)
def window_columns(spark, count, _):
    lag = functools.partial(F.lag, ID)
    order = Window.partitionBy(ID * 0).orderBy(ID)
    frame = chained(spark.range(2), count, lambda it, n: it.withColumn(f"c{n}", lag(n).over(order)))
    assert rows(frame)[1] == (1, 1, 0, *[None] * (count - 2))


@at_size(200)
def views_each_of_the_last(spark, count, _):
    spark.range(3).selectExpr("id AS v").createOrReplaceTempView("last")
    for _ in range(count):
        spark.table("last").selectExpr("(v + v) % 1009 AS v").createOrReplaceTempView("last")
    last = pow(2, count, 1009)
    assert rows(spark.sql(f"SELECT v FROM last WHERE v = {last}")) == [(last,)]


@at_size(1000)
def common_tables(spark, count, _):
    tables = "".join(f", t{n + 1} AS (SELECT v + 1 AS v FROM t{n})" for n in range(count))
    text = f"WITH t0 AS (SELECT id AS v FROM range(1)){tables} SELECT v FROM t{count}"
    assert rows(spark.sql(text)) == [(count,)]


@at_size(400)
def nested_subqueries(spark, count, _):
    text = "SELECT id + 1 AS id FROM (" * count + "SELECT id FROM range(1)" + ")" * count
    assert rows(spark.sql(text)) == [(count,)]


@at_size(1000)
def unions(spark, count, _):
    frame = functools.reduce(DataFrame.union, (spark.range(n, n + 1) for n in range(count)))
    assert rows(frame) == [(n,) for n in range(count)]


@at_size(1000)
def distinct_unions_in_sql(spark, count, _):
    text = " UNION ".join(f"SELECT {n // 2}" for n in range(count))
    assert rows(spark.sql(text)) == [(n,) for n in range(count // 2)]


@at_size(100)
def joins(spark, count, _):
    def step(frame, n):
        return frame.join(spark.range(2).withColumn(f"c{n}", ID + n), "id")

    assert rows(chained(spark.range(2), count, step)) == wide_rows(count)


@at_size(1024)
def a_frame_united_with_itself(spark, copies, _):
    frame = chained(spark.range(2), copies.bit_length() - 1, lambda it, _: it.union(it))
    assert rows(frame.groupBy("id").count()) == [(0, copies), (1, copies)]


@at_size(256)
def a_frame_joined_with_itself(spark, copies, _):
    def step(frame, _):
        pairs = frame.join(frame.withColumnRenamed("v", "w"), "id")
        return pairs.selectExpr("id", "v + w AS v")

    frame = chained(spark.range(2).withColumn("v", ID), copies.bit_length() - 1, step)
    assert rows(frame) == [(0, 0), (1, copies)]


@at_size(1000)
def branches(spark, count, _):
    value = chained(F.when(ID < 0, 0), count, lambda it, n: it.when(ID % count == n, -n))
    assert rows(spark.range(count - 2, count).select(value)) == [(1 - count,), (2 - count,)]


@at_size(1000)
def branches_in_otherwise(spark, count, _):
    value = chained(F.lit(None), count, lambda it, n: F.when(ID % count == n, -n).otherwise(it))
    assert rows(spark.range(3).select(value.alias("v")).where("v < 0")) == [(-2,), (-1,)]


@at_size(1000)
def branches_in_branches(spark, count, _):
    """Each row would divide by zero in a branch that it does not take."""
    nested = "".join(f"if(id > {n}, (1 DIV (id - {n})) * 0 + 1 + " for n in range(count // 2))
    text = f"SELECT {nested}0{', 0)' * (count // 2)} AS v FROM range(4)"
    assert rows(spark.sql(text).orderBy("v")) == [(0,), (1,), (2,), (3,)]


@at_size(1000)
def a_branch_at_each_step(spark, count, _):
    def step(frame, n):
        return frame.withColumn("v", F.when(-n <= ID, F.col("v")))

    frame = chained(spark.range(2).withColumn("v", ID.cast("string")), count, step)
    assert rows(frame.where("v = '1'")) == [(1, "1")]


def nested_branches(value, count):
    """Gives `min(value, count)`. A branch that is not taken would divide by zero."""
    nested = (f"if({value} > {n}, 1 + (1 DIV ({value} - {n})) * 0 + " for n in range(count))
    return f"{''.join(nested)}0{', 0)' * count}"


@at_size(60)
def branches_in_a_lambda(spark, count, _):
    values = f"transform(array(0, 3, {count - 9}), e -> {nested_branches('e + id', count)})"
    assert rows(spark.range(2).selectExpr(f"{values} AS v")) == [
        ([n, 3 + n, count - 9 + n],) for n in range(2)
    ]


@at_size(60)
def branches_in_a_lambda_over_groups(spark, count, _):
    values = f"transform(array(max(id)), e -> {nested_branches('e + id % 2', count)})"
    assert rows(spark.sql(f"SELECT {values} FROM range(40) GROUP BY id % 2")) == [([38],), ([40],)]


@at_size(60)
def branches_in_a_condition_of_a_join(spark, count, _):
    key, test = nested_branches("b.id", count), nested_branches("a.id + b.id", count)
    text = f"SELECT * FROM range(99) a JOIN range(99) b ON a.id = {key} AND {test} < 40"
    assert rows(spark.sql(text)) == [(n, n) for n in range(20)]


@at_size(40)
def lambdas_in_lambdas(spark, count, _):
    nested = "".join(f"transform(array(e{n} + 1), e{n + 1} -> " for n in range(count))
    clock = "sign(year(current_date()))"
    frame = spark.range(2).selectExpr("id AS e0")
    value = f"{nested}e{count} + e1 * {clock}{')[0]' * count} AS v"
    assert rows(frame.selectExpr(value)) == [(count + 1,), (count + 3,)]


@at_size(10_000)
def ored_terms(spark, count, _):
    condition = functools.reduce(operator.or_, (n * 2 == ID for n in range(count)))
    assert rows(spark.range(5).where(condition)) == [(0,), (2,), (4,)]


@at_size(10_000)
def ored_terms_that_could_fail(spark, count, _):
    """Row 0 would divide by zero, if the first term did not decide it."""
    terms = " OR ".join(f"{n} DIV id = {count // 2}" for n in range(count))
    assert rows(spark.sql(f"SELECT id FROM range(4) WHERE id = 0 OR {terms}")) == [(0,), (1,)]


@at_size(10_000)
def anded_terms(spark, count, _):
    terms = " AND ".join(f"id * 2 <> {n * 4} AND id <> {-n - 1}" for n in range(count // 2))
    assert rows(spark.sql(f"SELECT id FROM range(5) WHERE {terms}")) == [(1,), (3,)]


@at_size(100_000)
def a_list_of_values(spark, count, _):
    assert rows(spark.range(5).where(ID.isin(list(range(0, 2 * count, 2))))) == [(0,), (2,), (4,)]


@at_size(100_000)
def a_list_of_texts_over_a_file(spark, count, folder):
    spark.range(3).selectExpr("string(id) AS s").write.parquet(f"{folder}/texts")
    texts = ", ".join(f"'{n * 2}'" for n in range(count))
    assert rows(spark.read.parquet(f"{folder}/texts").where(f"s IN ({texts})")) == [("0",), ("2",)]


@at_size(1000)
def first_of_many_that_could_fail(spark, count, _):
    value = chained(ID, count, lambda it, n: F.coalesce(it, (ID / 0).cast("long") + n))
    assert rows(spark.range(2).select(value.alias("v"))) == [(0,), (1,)]


@at_size(5000)
def a_sum_of_columns(spark, count, _):
    total = functools.reduce(operator.add, (F.col(f"c{n}") * 1.0 for n in range(count)))
    frame, first = wide(spark, count), count * (count - 1) // 2
    assert rows(frame.select(total.alias("v")).where("v > 0")) == [(first,), (first + count,)]
    assert rows(frame.agg(F.max(total).alias("v"))) == [(first + count,)]


@at_size(5000)
def wide_select(spark, count, _):
    frame = wide(spark, count)
    assert rows(frame.select(*frame.columns).where("c1 > 0").orderBy("c0")) == wide_rows(count)


@at_size(5000)
def wide_aggregation(spark, count, _):
    sums = (F.sum(f"c{n}") for n in range(count))
    assert rows(wide(spark, count).groupBy("id").agg(*sums)) == wide_rows(count)


@at_size(2000)
def wide_lambdas(spark, count, _):
    sums = (f"sum(transform(array(0), e -> if(e = 0, e + c{n}, id))[0])" for n in range(count))
    frame = wide(spark, count).localCheckpoint()
    assert rows(frame.groupBy("id").agg(*map(F.expr, sums))) == wide_rows(count)


@at_size(5000)
def wide_struct(spark, count, _):
    frame = wide(spark, count).select(F.struct("*").alias("s"))
    assert rows(frame.select("s.*")) == wide_rows(count)


@at_size(5000)
def wide_distinct(spark, count, _):
    assert rows(wide(spark, count).distinct()) == wide_rows(count)


@at_size(5000)
def wide_pivot(spark, count, _):
    cells = spark.range(2 * count).selectExpr("id % 2 AS k", "id DIV 2 AS p", "id % 2 + p AS v")
    assert rows(cells.groupBy("k").pivot("p").sum("v")) == wide_rows(count)


@at_size(5000)
def wide_join(spark, count, _):
    frame = wide(spark, count // 2).join(wide(spark, count // 2, "d"), "id")
    assert rows(frame) == [row + row[1:] for row in wide_rows(count // 2)]


@at_size(5000)
def wide_union(spark, count, _):
    frame = wide(spark, count)
    assert rows(frame.unionByName(frame)) == sorted(wide_rows(count) * 2)


@at_size(5000)
def wide_fill_and_drop(spark, count, _):
    assert rows(wide(spark, count).fillna(0).dropna()) == wide_rows(count)


@at_size(5000)
def wide_parquet(spark, count, folder):
    wide(spark, count).write.parquet(f"{folder}/wide")
    assert rows(spark.read.parquet(f"{folder}/wide").where("c1 > 0")) == wide_rows(count)


@at_size(5000)
def wide_csv(spark, count, folder):
    wide(spark, count).write.csv(f"{folder}/wide", header=True)
    assert rows(spark.read.csv(f"{folder}/wide", header=True, inferSchema=True)) == wide_rows(count)


@at_size(5000)
def wide_json(spark, count, folder):
    frame = wide(spark, count)
    frame.write.json(f"{folder}/wide")
    assert rows(spark.read.json(f"{folder}/wide").select(*frame.columns)) == wide_rows(count)
