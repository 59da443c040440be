"""Sketches, bitmaps and histograms."""

from pyspark.sql import Window
from pyspark.sql import functions as F


def _visits(spark, rows=300):
    return spark.range(0, rows, 1, 2).selectExpr(
        "id % 3 AS day",
        "id % 101 AS user",
        "IF(id % 17 = 0, NULL, IF(id % 19 = 0, '', concat('page ', id % 37))) AS page",
        "CAST(id % 7 AS double) AS spend",
    )


def hll_daily_then_overall(spark, tmp):
    daily = (
        _visits(spark)
        .groupBy("day")
        .agg(F.hll_sketch_agg("user").alias("users"), F.hll_sketch_agg("page", 14).alias("pages"))
    )
    daily.write.parquet(f"{tmp}/daily")
    stored = spark.read.parquet(f"{tmp}/daily")
    return stored.agg(
        F.hll_sketch_estimate(F.hll_union_agg("users")),
        F.hll_sketch_estimate(F.hll_union_agg("pages")),
    )


def hll_of_many_values(spark, tmp):
    return (
        spark.range(0, 200_000, 1, 4)
        .groupBy(F.col("id") % 2)
        .agg(F.hll_sketch_estimate(F.hll_sketch_agg("id")))
    )


def hll_over_a_window(spark, tmp):
    so_far = Window.orderBy("day")
    return (
        _visits(spark, 60)
        .select("day", F.hll_sketch_estimate(F.hll_sketch_agg("user").over(so_far)).alias("users"))
        .distinct()
    )


def hll_of_no_rows(spark, tmp):
    return (
        _visits(spark)
        .where("day > 5")
        .selectExpr(
            "hll_sketch_estimate(hll_sketch_agg(user))",
            "hll_sketch_estimate(hll_union_agg(CAST(page AS binary)))",
        )
    )


def hll_sizes_must_agree(spark, tmp):
    return _visits(spark).selectExpr(
        "hll_union(hll_sketch_agg(user, 10), hll_sketch_agg(user, 12))"
    )


def hll_sizes_may_be_mixed(spark, tmp):
    return _visits(spark).selectExpr(
        "hll_sketch_estimate(hll_union(hll_sketch_agg(user % 20, 12), hll_sketch_agg(user % 30, 10), true))"
    )


def hll_size_out_of_range(spark, tmp):
    return _visits(spark).selectExpr("hll_sketch_agg(user, 3)")


def hll_of_other_bytes(spark, tmp):
    return spark.sql("SELECT hll_sketch_estimate(CAST('not a sketch' AS binary))")


def theta_set_algebra(spark, tmp):
    sets = _visits(spark).selectExpr(
        "theta_sketch_agg(user) FILTER (WHERE spend < 2) AS a",
        "theta_sketch_agg(user) FILTER (WHERE spend > 4) AS b",
        "theta_sketch_agg(page) AS c",
        "theta_sketch_agg(spend) AS d",
    )
    return sets.selectExpr(
        *(
            f"theta_sketch_estimate({x})"
            for x in [
                "theta_union(a, b)",
                "theta_intersection(a, b)",
                "theta_difference(a, b)",
                "c",
                "d",
            ]
        )
    )


def theta_of_many_values(spark, tmp):
    parts = (
        spark.range(0, 100_000, 1, 4)
        .groupBy(F.col("id") % 2)
        .agg(F.theta_sketch_agg("id").alias("s"))
    )
    return parts.selectExpr(
        "theta_sketch_estimate(theta_union_agg(s))",
        "theta_sketch_estimate(theta_intersection_agg(s))",
    )


def theta_size_out_of_range(spark, tmp):
    return _visits(spark).selectExpr("theta_sketch_agg(user, 3)")


def theta_of_other_bytes(spark, tmp):
    return spark.sql("SELECT theta_sketch_estimate(CAST('not a sketch' AS binary))")


def tuple_summaries_in_each_mode(spark, tmp):
    modes = ["sum", "min", "max", "alwaysone"]
    doubles = [
        f"tuple_sketch_summary_double(tuple_sketch_agg_double(user, spend, 12, '{m}'), '{m}')"
        for m in modes
    ]
    integers = [
        f"tuple_sketch_summary_integer(tuple_sketch_agg_integer(page, CAST(spend AS int), 12, '{m}'))"
        for m in modes
    ]
    return _visits(spark).selectExpr(*doubles, *integers)


def tuple_sketches_of_each_day_merged(spark, tmp):
    daily = (
        _visits(spark, rows=250)
        .groupBy("day")
        .agg(
            F.expr("tuple_sketch_agg_double(user, spend) AS double"),
            F.expr("tuple_sketch_agg_integer(user, CAST(spend AS int)) AS integer"),
        )
    )
    return daily.selectExpr(
        *(
            f"tuple_sketch_{what}_{kind}(tuple_{merge}_agg_{kind}(`{kind}`))"
            for kind in ["double", "integer"]
            for merge in ["union", "intersection"]
            for what in ["estimate", "summary"]
        )
    )


def tuple_set_algebra(spark, tmp):
    sets = _visits(spark).selectExpr(
        "tuple_sketch_agg_double(user, spend) FILTER (WHERE spend < 3) AS a",
        "tuple_sketch_agg_double(user, spend) FILTER (WHERE spend > 4) AS b",
        "theta_sketch_agg(user) FILTER (WHERE spend = 6) AS t",
    )
    calls = [
        f"tuple_{name}{kind}_double(a, {other})"
        for name in ["union", "intersection", "difference"]
        for kind, other in [("", "b"), ("_theta", "t")]
    ]
    return sets.selectExpr(
        *(
            f"tuple_sketch_{what}_double({call})"
            for call in calls
            for what in ["estimate", "summary"]
        )
    )


def tuple_unknown_mode(spark, tmp):
    return _visits(spark).selectExpr("tuple_sketch_agg_double(user, spend, 12, 'mean')")


def kll_ranks_and_quantiles(spark, tmp):
    sketches = (
        _visits(spark, 150)
        .groupBy("day")
        .agg(
            F.kll_sketch_agg_bigint("user").alias("users"),
            F.kll_sketch_agg_double("spend", 400).alias("spends"),
        )
    )
    merged = sketches.selectExpr(
        "kll_merge_agg_bigint(users) AS users", "kll_merge_agg_double(spends) AS spends"
    )
    return merged.selectExpr(
        "kll_sketch_get_n_bigint(users)",
        "kll_sketch_get_quantile_bigint(users, array(0.0D, 0.5D, 1.0D))",
        "kll_sketch_get_rank_double(spends, 3.0D)",
    )


def kll_size_out_of_range(spark, tmp):
    return _visits(spark).selectExpr("kll_sketch_agg_bigint(user, 3)")


def kll_rank_out_of_range(spark, tmp):
    return _visits(spark).selectExpr(
        "kll_sketch_get_quantile_bigint(kll_sketch_agg_bigint(user), 1.5D)"
    )


def small_sketches_have_the_same_bytes(spark, tmp):
    calls = [
        "theta_sketch_agg(id)",
        "kll_sketch_agg_bigint(id) FILTER (WHERE id = 1)",
    ]
    return spark.range(0, 3, 1, 1).selectExpr(
        *(f"hex({call}) AS s{i}" for i, call in enumerate(calls))
    )


def each_engine_reads_the_others_sketches(spark, tmp):
    """The first was written by Spark, and the others by keyfold."""
    return spark.range(1).selectExpr(
        "tuple_sketch_summary_integer(X'02030901000ACC93030000000000000015F97DCBBD86A1050200000002C397FC1281709D1E0200000002E56B61EEC88044200200000002') AS a",
        "tuple_sketch_summary_double(X'02030901001ACC93030000000000000015F97DCBBD86A105000000000000F83F00C397FC1281709D1E000000000000F83F00E56B61EEC8804420000000000000F83F00') AS b",
        "hll_sketch_estimate(hll_union_agg(X'0201070C03080308CBD7C2042BF2FB06862FF90D')) AS c",
    )


def bitmaps_count_exactly(spark, tmp):
    ids = spark.range(100_000).selectExpr("id % 2 AS day", "id * 7 % 50000 AS user")
    daily = ids.groupBy("day", F.bitmap_bucket_number("user").alias("bucket")).agg(
        F.bitmap_construct_agg(F.bitmap_bit_position("user")).alias("bits")
    )
    return daily.groupBy("bucket").agg(
        F.bitmap_count(F.bitmap_or_agg("bits")),
        F.bitmap_count(F.bitmap_and_agg("bits")),
        F.max(F.length("bits")),
    )


def bitmap_position_out_of_range(spark, tmp):
    return spark.range(1).selectExpr("bitmap_construct_agg(id + 32768)")


def histograms_of_each_type(spark, tmp):
    values = spark.range(0, 200, 1, 1).selectExpr(
        "id * id % 97 AS n",
        "sqrt(id) AS x",
        "date_add(DATE'2024-01-01', CAST(id AS int)) AS d",
        "CAST(NULL AS int) AS nothing",
    )
    return values.select(*(F.histogram_numeric(column, F.lit(4)) for column in values.columns))


def union_of_arrays(spark, tmp):
    tags = spark.createDataFrame(
        [(1, ["a", None, "b"]), (1, ["b", "c"]), (2, None), (3, [])], "k int, tags array<string>"
    )
    return tags.groupBy("k").agg(
        F.sort_array(F.collect_union("tags")),
        F.expr("sort_array(collect_union(tags) RESPECT NULLS)"),
    )
