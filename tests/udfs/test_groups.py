"""Python over groups of every size, beside built-in aggregates, and `keyfold.combiner`."""

import os
import random
import re
import signal
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pytest
from pyspark import cloudpickle
from pyspark.errors import PySparkException
from pyspark.sql import Window
from pyspark.sql import functions as F
from pyspark.sql.types import LongType

import keyfold
from tests.resident import needs_linux

cloudpickle.register_pickle_by_value(sys.modules[__name__])


class Total:
    """Also tells how many accumulators were merged."""

    def create_accumulator(self):
        return 0, 1

    def add_input(self, accumulator, element):
        return accumulator[0] + (element or 0), accumulator[1]

    def merge_accumulators(self, accumulators):
        return tuple(map(sum, zip(*accumulators, strict=True)))

    def extract_output(self, accumulator):
        return accumulator


def total(column):
    return keyfold.combiner(Total(), "sum long, parts long")(column)


def whole(values: pd.Series) -> int:
    return values.sum()


def streamed(parts: Iterator[pa.Array]) -> int:
    return sum(part.sum().as_py() or 0 for part in parts)


def skewed(spark, seed):
    """Rows, and their values by key. Some groups fill several parcels, and most have one row."""
    draw = random.Random(seed)
    sizes = [65_536, draw.randrange(66_000, 140_000), *draw.choices([1, 1, 2, 9, 8192], k=12)]
    sizes += [1] * 3000
    keys = draw.sample(
        [None, *(f"a key too long to inline {n}" for n in range(len(sizes) - 1))], len(sizes)
    )
    rows = [key for key, size in zip(keys, sizes, strict=True) for _ in range(size)]
    draw.shuffle(rows)
    groups = defaultdict(list)
    for value, key in enumerate(rows):
        groups[key].append(value)
    return spark.createDataFrame(pa.table({"k": rows, "v": range(len(rows))})), groups


@pytest.mark.parametrize("seed", range(2))
def test_all_kinds_of_aggregate_agree_side_by_side(spark, seed):
    rows, groups = skewed(spark, seed)
    calls = [F.pandas_udf(whole, "long")("v"), F.arrow_udf(streamed, "long")("v"), total("v").sum]
    plain = [F.count("*"), F.first("v"), F.count_if(F.assert_true(F.col("v") >= 0).isNull())]
    found = {key: rest for key, *rest in rows.groupBy("k").agg(*calls, *plain).collect()}
    assert found == {key: [sum(v)] * 3 + [len(v), v[0], len(v)] for key, v in groups.items()}
    for alone in (calls[:1], calls[:2], calls[2:]):
        found = {key: rest for key, *rest in rows.groupBy("k").agg(*alone).collect()}
        assert found == {key: [sum(v)] * len(alone) for key, v in groups.items()}


def test_groups_arrive_whole_and_in_order(spark):
    rows, groups = skewed(spark, 2)

    def at_once(key, table):
        return pa.table({"k": pa.array(key, pa.string()), "v": [table["v"].to_pylist()]})

    def in_parts(key: tuple[str, ...], parts: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        yield pd.DataFrame({"k": key, "v": [[v for part in parts for v in part.v]]})

    by_key, schema = rows.groupBy("k"), "k string, v array<long>"
    assert dict(by_key.applyInArrow(at_once, schema).collect()) == groups
    assert dict(by_key.applyInPandas(in_parts, schema).collect()) == groups

    def sizes(key, left, right):
        return pa.table({"k": pa.array(key, pa.string()), "n": [len(left) - len(right)]})

    pairs = by_key.cogroup(rows.where("v % 2 = 0").groupBy("k"))
    odd = {key: sum(v % 2 for v in values) for key, values in groups.items()}
    assert dict(pairs.applyInArrow(sizes, "k string, n long").collect()) == odd


def test_an_iterator_may_leave_its_group_unread(spark):
    rows, groups = skewed(spark, 3)

    @F.arrow_udf("long")
    def first(parts: Iterator[pa.Array]) -> int:
        return next(parts)[0].as_py()

    assert dict(rows.groupBy("k").agg(first("v")).collect()) == {k: v[0] for k, v in groups.items()}


def test_a_window_spans_parcels(spark):
    rows, groups = skewed(spark, 4)
    by_key = Window.partitionBy("k")
    sums = [F.pandas_udf(whole, "long")("v").over(by_key), total("v").over(by_key).sum]
    found = rows.select("k", *sums).toDF("k", "a", "b").groupBy("k", "a", "b").count().collect()
    assert set(found) == {(key, sum(v), sum(v), len(v)) for key, v in groups.items()}


def test_a_window_over_a_large_table_gets_each_partition_whole(spark):
    rows = spark.range(300_000).select((F.col("id") % 7).alias("k"), F.col("id").alias("v"))
    sums = F.pandas_udf(whole, "long")("v").over(Window.partitionBy("k"))
    found = rows.select("k", sums).distinct().collect()
    assert sorted(found) == [(key, sum(range(key, 300_000, 7))) for key in range(7)]


def test_a_function_may_change_its_group_and_reuse_its_result(spark):
    result = pd.DataFrame({"n": [0]})

    def change(group):
        group.loc[0, "id"] += 100
        result.iloc[0, 0] = group.id.sum()
        return result

    found = spark.range(6).groupBy(F.col("id") % 3).applyInPandas(change, "n long").collect()
    assert sorted(found) == [(103,), (105,), (107,)]


@needs_linux
def test_small_groups_share_round_trips(spark):
    @F.arrow_udf("long")
    def waited(_: pa.Array) -> int:
        """How often this process has had to wait, for its socket or anything else."""
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("voluntary"))

    waits = spark.range(20_000).groupBy("id").agg(waited("id").alias("n"))
    assert waits.agg(F.max("n")).first()[0] < 1000


@pytest.mark.parametrize("streams", [False, True])
def test_a_death_on_a_whale_names_its_key_and_rows(spark, streams):
    def at_once(table):
        if len(table) > 1000:
            os.kill(os.getpid(), signal.SIGKILL)
        return table

    def in_parts(parts: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield from map(at_once, parts)

    key = F.when(F.col("id") % 10 > 0, "moby").otherwise(F.col("id").cast("string"))
    groups = spark.range(1_000_000).groupBy(key, F.lit(7))
    with pytest.raises(PySparkException, match=r"key \(moby, 7\), which has 900000 rows"):
        groups.applyInArrow(in_parts if streams else at_once, "id long").count()


def test_a_hot_key_costs_one_accumulator_a_task(spark):
    # The other keys are so many that their accumulators are sent early.
    key = F.when(F.col("id") % 2 == 0, 0).otherwise(F.col("id")).alias("k")
    totals = spark.range(500_000, numPartitions=2).groupBy(key).agg(total("id").alias("t"))
    assert totals.where("k = 0").first().t == (sum(range(0, 500_000, 2)), 2)


def test_no_rows_are_exchanged_for_a_combiner_beside_built_in_aggregates(spark):
    totals = spark.range(1_000_000).groupBy(F.col("id") % 3).agg(total("id"), F.count("*"))
    totals.createOrReplaceTempView("totals")
    [report] = spark.sql("EXPLAIN ANALYZE SELECT * FROM totals").first()
    units = re.findall(r"shuffled [\d.]+ (\w+)", report)
    assert units and set(units) <= {"B", "KiB"}, report


def test_accumulators_that_grow_are_sent_early_and_merged(spark):
    @dataclass
    class Box:
        texts: list

    class Gather:
        def create_accumulator(self):
            return Box([])

        def add_input(self, box, pair):
            box.texts.append(pair[0] * pair[1])
            return box

        def merge_accumulators(self, boxes):
            return Box([*(text for box in boxes for text in box.texts), ""])

        def extract_output(self, box):
            return sum(map(len, box.texts)), box.texts.count("")

    gather = keyfold.combiner(Gather(), "letters long, merges long")
    found = spark.range(40_000, numPartitions=1).agg(gather(F.lit("x"), F.lit(500))).first()[0]
    assert found.letters == 20_000_000 and found.merges > 0


def test_a_combiner_works_wherever_an_aggregate_does(spark):
    rows = spark.range(6).select("id", (F.col("id") % 2).alias("k"), (F.col("id") % 3).alias("p"))
    assert rows.where("id < 0").agg(total("id").sum).collect() == [(0,)]
    assert dict(rows.rollup("k").agg(total("id").sum).collect()) == {0: 6, 1: 9, None: 15}
    pivot = rows.groupBy("k").pivot("p", [0, 1, 7]).agg(total("id").sum)
    assert sorted(pivot.collect()) == [(0, 0, 4, None), (1, 3, 1, None)]
    spark.udf.register("total", keyfold.combiner(Total(), "sum long, parts long"))
    sql = "SELECT k, total(id).sum FROM {rows} GROUP BY k HAVING total(p).sum > 2 AND k > 0"
    assert spark.sql(sql, rows=rows).collect() == [(1, 9)]


def test_beams_combiners_fit(spark):
    combiners = pytest.importorskip("apache_beam.transforms.combiners")
    mean = keyfold.combiner(combiners.MeanCombineFn(), "double")
    top = keyfold.combiner(combiners.TopCombineFn(2), "array<long>")
    found = spark.range(10, numPartitions=3).groupBy(F.col("id") % 2).agg(mean("id"), top("id"))
    assert sorted(found.collect()) == [(0, 4.0, [8, 6]), (1, 5.0, [9, 7])]


@pytest.mark.parametrize(("fn", "told"), [(Total, r"Pass Total\(\)"), (sum, "has no create_acc")])
def test_what_is_not_a_combiner_is_refused(fn, told):
    with pytest.raises(TypeError, match=told):
        keyfold.combiner(fn, LongType())
