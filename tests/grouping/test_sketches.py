"""Sketches merge to the same result however their rows were split, and cost little when small."""

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

USERS = 30_000

# How a sketch is built, merged and read, and how far off it may be.
FAMILIES = [
    ("hll_sketch_agg(user)", "hll_sketch_estimate(hll_union_agg(s))", USERS, 0.05),
    ("theta_sketch_agg(user)", "theta_sketch_estimate(theta_union_agg(s))", USERS, 0.05),
    (
        "tuple_sketch_agg_double(user % 1000, 0.5D)",
        "tuple_sketch_summary_double(tuple_union_agg_double(s))",
        USERS,
        0,
    ),
    (
        "kll_sketch_agg_bigint(user)",
        "kll_sketch_get_quantile_bigint(kll_merge_agg_bigint(s), 0.5D)",
        USERS / 2,
        0.05,
    ),
    ("bitmap_construct_agg(user)", "bitmap_count(bitmap_or_agg(s))", USERS, 0),
]


@pytest.mark.parametrize(("build", "read", "truth", "error"), FAMILIES, ids=lambda x: str(x)[:6])
def test_stored_sketches_merge_within_any_budget(spark, build, read, truth, error):
    visits = spark.range(2 * USERS).selectExpr(f"id % {USERS} AS user", "id")
    answers = set()
    for memory, days in [("1g", 1), ("1g", 7), ("4m", 7), ("4m", 3001)]:
        spark.conf.set("spark.executor.memory", memory)
        daily = visits.groupBy(F.col("id") % days).agg(F.expr(build).alias("s"))
        answers.add(daily.selectExpr(read).first()[0])
    assert all(answer == pytest.approx(truth, rel=error) for answer in answers)
    assert len(answers) == 1 or build.startswith("kll")


def test_the_union_of_a_whales_arrays_needs_room_only_for_itself(spark):
    spark.conf.set("spark.executor.memory", "4m")
    tags = spark.range(500_000).selectExpr("array(id % 5, id % 7 + 10) AS tags")
    union = tags.select(F.sort_array(F.collect_union("tags"))).first()[0]
    assert union == [*range(5), *range(10, 17)]


def test_a_count_min_sketch_needs_a_finite_error(spark):
    with pytest.raises(PySparkException, match="a finite error"):
        spark.range(3).selectExpr("count_min_sketch(id, double('inf'), 0.5D, 1)").collect()
