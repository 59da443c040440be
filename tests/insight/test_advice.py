"""Each piece of advice has a job that raises it and a job like it that does not."""

import json
import operator
import re
import subprocess
import sys

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

from keyfold._consumers import only_reduced
from tests.insight.watched import ROWS


def kinds(*profiles):
    return [advice["kind"] for profile in profiles for advice in profile["advice"]]


def run_advised_code(advice, frame):
    """The value of the advice's last line, for `frame`."""
    *lines, last = advice["code"].splitlines()
    names = {"df": frame, "F": F, "Window": Window}
    exec("\n".join(lines), names)
    return eval(last, names)


def test_a_list_that_grows_with_one_key(watched):
    events = watched.events().withColumnRenamed("at", "time")
    profile = watched.drain(events.groupBy("userId").agg(F.collect_list("shop")))
    assert kinds(profile) == ["growing_list"]
    (advice,) = profile["advice"]
    assert "“whale”" in advice["message"] and "collect_list(shop)" in advice["message"]

    bounded = run_advised_code(advice, events)
    assert kinds(watched.drain(bounded)) == []
    assert bounded.select(F.max(F.size(bounded[1])), F.count("*")).first() == (100, ROWS // 10 + 1)


def test_the_advice_on_a_listagg_leaves_out_its_separator(watched):
    events = watched.events().withColumnRenamed("at", "time")
    joined = F.listagg(F.col("shop").cast("string"), ",")
    (advice,) = watched.drain(events.groupBy("userId").agg(joined))["advice"]
    bounded = run_advised_code(advice, events)
    assert bounded.select(F.max(F.size(bounded[1]))).first() == (100,)


@pytest.mark.parametrize(
    "key",
    [
        "concat('user-', userId)",
        "concat_ws(', ', userId, '', 'it\\'s (a) \\\\ \"text\"')",
        "case when at % 10 > 0 then 'the whale' else concat('user-', cast(at as string)) end",
        "if(at % 10 > 0, 'whale', 'minnow')",
        "split(concat(`user id`, ','), ',')[0]",
        "userId like 'wh%'",
    ],
)
def test_advice_quotes_the_texts_and_columns_of_a_key_without_a_name(watched, key):
    events = watched.events().withColumns({"time": F.col("at"), "user id": F.col("userId")})
    events = events.localCheckpoint()
    lists = events.groupBy(F.expr(key)).agg(F.collect_list(F.concat(F.lit("at "), "at")))
    (advice,) = watched.drain(lists)["advice"]
    bounded = run_advised_code(advice, events).toDF("key", "values")
    assert bounded.select("key").exceptAll(lists.select(lists[0])).isEmpty()
    assert bounded.count() == lists.count()
    assert bounded.first()["values"][0].startswith("at ")


def test_advice_leaves_a_gap_where_a_text_and_a_column_look_alike(watched):
    key = F.concat("userId", F.lit("userId"))
    events = watched.events().localCheckpoint()
    (advice,) = watched.drain(events.groupBy(key).agg(F.collect_list("at")))["advice"]
    assert 'groupBy(F.expr("…"))' in advice["code"]


@pytest.mark.parametrize(
    "key", ["struct(upper(userId))", "window(t, '1 hour')", "window(t, '1 hour', '30 minutes')"]
)
def test_advice_leaves_a_gap_for_a_key_that_planning_took_apart(watched, key):
    events = watched.events().withColumn("t", F.timestamp_seconds(F.col("at") % 2))
    lists = events.localCheckpoint().groupBy("userId", F.expr(key)).agg(F.collect_list("shop"))
    (advice,) = watched.drain(lists)["advice"]
    assert 'groupBy("userId", F.expr("…"))' in advice["code"]


def test_a_set_that_grows_with_one_key(watched):
    events = watched.events().withColumnRenamed("at", "time")
    (advice,) = watched.drain(events.groupBy("userId").agg(F.collect_set("time")))["advice"]
    assert "“whale”" in advice["message"] and "collect_set(time)" in advice["message"]

    bounded = run_advised_code(advice, events)
    assert kinds(watched.drain(bounded)) == []
    assert bounded.select(F.max(F.size(bounded[1]))).first() == (100,)
    assert kinds(watched.drain(events.groupBy("userId").agg(F.collect_set("shop")))) == []
    assert kinds(watched.drain(events.groupBy("shop").agg(F.collect_set("time")))) == []


def test_short_lists_and_hot_sums_are_healthy(watched):
    assert kinds(watched.drain(watched.events().groupBy("shop").agg(F.collect_list("at")))) == []
    assert kinds(watched.drain(watched.events().groupBy("userId").agg(F.sum("at")))) == []


def test_the_number_of_groups_is_never_blamed(watched):
    every_row = watched.events(3_000_000, hot=None).groupBy("userId")
    assert kinds(watched.drain(every_row.agg(F.collect_list("at"), F.countDistinct("shop")))) == []


def test_a_large_result_that_is_collected(watched):
    many = watched.spark.range(1_500_000)
    assert kinds(*watched.profiles_of(many.toArrow)) == ["large_result"]
    assert kinds(*watched.profiles_of(many.limit(1000).collect)) == []
    assert kinds(watched.drain(many)) == []


def test_an_exact_distinct_count_that_dominates(watched):
    by_shop = watched.events(1_500_000).groupBy("shop")
    profile = watched.drain(by_shop.agg(F.sum("at"), F.countDistinct("at")))
    assert kinds(profile) == ["exact_distinct"]
    (advice,) = profile["advice"]
    assert "2%" in advice["message"]

    sketched = by_shop.agg(run_advised_code(advice, None))
    assert kinds(watched.drain(sketched)) == []
    assert sketched.first()[1] == pytest.approx(30_000, rel=0.1)
    assert kinds(watched.drain(by_shop.agg(F.countDistinct(F.col("at") % 1000)))) == []


def test_a_hot_keys_distinct_values_dominate_only_if_they_are_many(watched):
    by_user = watched.events(1_500_000).groupBy("userId")
    assert kinds(watched.drain(by_user.agg(F.countDistinct("at")))) == ["exact_distinct"]
    few_for_whale = F.when(F.col("userId") == "whale", "one").otherwise(F.sha2("userId", 256))
    assert kinds(watched.drain(by_user.agg(F.countDistinct(few_for_whale)))) == []


@pytest.mark.parametrize(("width", "expected"), [(800, ["wide_pivot"]), (12, [])])
def test_only_a_wide_pivot_gets_advice(watched, width, expected):
    visits = watched.events(20_000).withColumn("page", F.col("at") % width)
    profile = watched.drain(visits.groupBy("shop").pivot("page").count())
    assert kinds(profile) == expected
    assert all('df.groupBy("shop", "page")' in advice["code"] for advice in profile["advice"])


@pytest.mark.parametrize(
    "salt", [(F.rand() * 8).cast("int"), F.pmod(F.xxhash64("at"), F.lit(8))], ids=["random", "hash"]
)
def test_salting_is_called_needless(watched, salt):
    events = watched.events()
    halves = (
        events.withColumn("part", salt).groupBy("userId", "part").agg(F.sum("at").alias("some"))
    )
    salted = halves.groupBy("userId").agg(F.sum("some"))
    profile = watched.drain(salted)
    assert kinds(profile) == ["needless_salt"]
    assert run_advised_code(profile["advice"][0], events).exceptAll(salted).isEmpty()


def test_a_second_aggregation_is_not_salting(watched):
    recipes = watched.events().withColumnRenamed("shop", "salt").localCheckpoint()
    by_salt = recipes.groupBy("userId", "salt").count()
    assert kinds(watched.drain(by_salt.groupBy("userId").agg(F.max("count")))) == []
    by_day = watched.events().groupBy("userId", (F.col("at") / 1000).cast("int")).count()
    assert kinds(watched.drain(by_day.groupBy("userId").agg(F.max("count")))) == []


@pytest.mark.parametrize("question", ["stddev(mean)", "max(mean) - min(mean)"])
def test_a_question_about_random_groups_is_not_salting(watched, question):
    dealt = watched.events().withColumn("fold", (F.rand() * 10).cast("int"))
    means = dealt.groupBy("shop", "fold").agg(F.avg("at").alias("mean"))
    assert kinds(watched.drain(means.groupBy("shop").agg(F.expr(question)))) == []


def test_a_repartition_whose_partitions_are_counted_is_needed(watched):
    spread = watched.events().repartition(8)
    assert kinds(watched.drain(spread.groupBy(F.spark_partition_id()).count())) == []


def test_a_repartition_before_a_group_by(watched):
    spread = watched.events().repartition(64, "userId")
    profile = watched.drain(spread.groupBy("userId").count())
    assert kinds(profile) == ["needless_repartition"]
    assert "repartition(64, userId)" in profile["advice"][0]["message"]
    assert kinds(watched.drain(spread)) == []
    assert kinds(watched.drain(watched.events().groupBy("userId").count().repartition(4))) == []


@pytest.mark.parametrize("side", [0, 1])
def test_a_repartition_in_a_join_is_advised_with_the_rows_of_its_own_side(watched, side):
    sides = [watched.events(50_000), watched.events(70_000)]
    sides[side] = sides[side].repartition(8)
    left, right = (events.groupBy("shop").count() for events in sides)
    (advice,) = watched.drain(left.join(right, "shop"))["advice"]
    assert ["50", "70"][side] in advice["message"]


def test_sql_gets_its_advice_in_sql(watched):
    watched.events().withColumnRenamed("at", "time").createOrReplaceTempView("events")
    lists = watched.spark.sql("select userId, collect_list(shop) from events group by userId")
    (advice,) = watched.drain(lists)["advice"]
    assert kinds(watched.drain(watched.spark.sql(advice["code"].replace("…", "events")))) == []


@pytest.fixture
def pairs(watched):
    numbers = watched.spark.sparkContext.parallelize(range(30_000), 2)
    return numbers.map(lambda number: (number % 7, number))


def test_rdd_values_that_are_shuffled_only_to_be_summed(watched, pairs):
    summed = pairs.groupByKey().map(lambda group: (group[0], sum(group[1])))
    profiles = watched.profiles_of(summed.collect)
    assert kinds(*profiles) == ["shuffled_to_reduce"]
    assert any("reduceByKey" in it["code"] for profile in profiles for it in profile["advice"])
    assert kinds(*watched.profiles_of(pairs.reduceByKey(operator.add).collect)) == []
    middles = pairs.groupByKey().mapValues(lambda values: sorted(values)[len(values) // 2])
    assert kinds(*watched.profiles_of(middles.collect)) == []


def test_an_rdd_accumulator_as_large_as_its_input(watched, pairs):
    def gathered(cut):
        add = lambda kept, more: cut(operator.iadd(kept, more))  # noqa: E731
        return pairs.aggregateByKey([], lambda kept, value: add(kept, [value]), add).count

    assert kinds(*watched.profiles_of(gathered(lambda kept: kept))) == ["large_accumulator"]
    assert kinds(*watched.profiles_of(gathered(lambda kept: kept[:3]))) == []


PIPELINE = """
import apache_beam as beam
from keyfold.beam import KeyfoldRunner

with beam.Pipeline(runner=KeyfoldRunner()) as pipeline:
    numbers = pipeline | beam.Create([0]) | beam.FlatMap(lambda _: range(30_000))
    pairs = numbers | beam.Map(lambda n: ("hot" if n % 5 else f"key {n % 7}", n))
    pairs | "Summed" >> beam.GroupByKey() | beam.MapTuple(lambda key, values: (key, sum(values)))
    pairs | "Sorted" >> beam.GroupByKey() | beam.MapTuple(lambda key, values: sorted(values)[0])
    pairs | "Listed" >> beam.CombinePerKey(beam.combiners.ToListCombineFn())
    pairs | "Topped" >> beam.combiners.Top.PerKey(3)
"""


def test_a_pipeline_is_advised_by_its_own_labels_and_keys(tmp_path, monkeypatch):
    (tmp_path / "pipeline.py").write_text(PIPELINE)
    monkeypatch.setenv("KEYFOLD_REPORT", str(tmp_path / "report.json"))
    subprocess.run([sys.executable, tmp_path / "pipeline.py"], check=True, timeout=300)
    profiles = json.loads((tmp_path / "report.json").read_text())["queries"]
    advice = {it["kind"]: it for profile in profiles for it in profile["advice"]}
    assert sorted(kinds(*profiles)) == ["large_accumulator", "shuffled_to_reduce"]
    assert re.match("Summed.* “hot”", advice["shuffled_to_reduce"]["message"])
    assert advice["shuffled_to_reduce"]["code"] == "pairs | beam.CombinePerKey(sum)"
    assert advice["large_accumulator"]["message"].startswith("Listed")


def unpacks(pair):
    key, values = pair
    return key, max(values)


@pytest.mark.parametrize(
    ("function", "takes", "expected"),
    [
        (sum, "values", "sum"),
        (lambda values: len(list(values)) + 1, "values", "len"),
        (lambda key, values: (key, min(values)), "key_and_values", "min"),
        (lambda pair: (pair[0], sum(pair[1])), "pair", "sum"),
        (unpacks, "pair", "max"),
        (lambda values: (sum(values), list(values)), "values", None),
        (lambda values: sum(values) / len(values), "values", None),
        (lambda values: max(values, key=abs), "values", None),
        (lambda values: len(set(values)), "values", None),
        (lambda values: sum(values) + sum(1 for _ in "ab" if values), "values", None),
        (lambda pair: (pair, sum(pair[1])), "pair", None),
        (lambda pair: pair[0], "pair", None),
        (operator.itemgetter(1), "pair", None),
    ],
)
def test_only_a_function_that_merely_reduces_is_recognised(function, takes, expected):
    assert only_reduced(function, takes) == expected
