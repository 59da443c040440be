"""Aggregate functions: values, result types and default column names."""

from datetime import date, datetime
from decimal import Decimal

from pyspark.sql import functions as F

_NAN, _INF = float("nan"), float("inf")


def _sales(spark):
    """Shop a is ordinary, b has a null, c has one row, and d has only nulls."""
    rows = [
        ("a", "tea", 3, 2.5, Decimal("10.10"), True),
        ("a", "tea", 3, 4.0, Decimal("0.05"), False),
        ("a", "jam", 8, 1.25, Decimal("7.00"), True),
        ("a", "oat", 21, 9.5, Decimal("-3.33"), True),
        ("b", "jam", -4, 0.5, Decimal("99.99"), False),
        ("b", None, None, 7.0, None, None),
        ("b", "rye", 11, 3.0, Decimal("0.02"), False),
        ("c", "tea", 5, 6.0, Decimal("1.00"), True),
        ("d", None, None, None, None, None),
    ]
    return spark.createDataFrame(
        rows, "shop string, item string, qty int, price double, net decimal(8,2), paid boolean"
    )


def _by_shop(spark, *aggregates):
    return _sales(spark).groupBy("shop").agg(*aggregates)


def counts(spark, tmp):
    return _by_shop(
        spark,
        F.count("*"),
        F.count("qty"),
        F.count(F.lit(1)),
        F.count(F.lit(None)),
        F.expr("count(qty, price)"),
    )


def distinct_counts(spark, tmp):
    return _by_shop(
        spark,
        F.countDistinct("item"),
        F.count_distinct("item", "price"),
        F.count_distinct("paid"),
        F.sum("qty"),
    )


def count_if_and_when(spark, tmp):
    big = F.col("qty") > 4
    return _by_shop(
        spark,
        F.count_if(big),
        F.count(F.when(big, 1)),
        F.sum(F.when(big, 1).otherwise(0)),
        F.sum(big.cast("int")),
    )


def sum_and_avg_widen_their_input(spark, tmp):
    narrow = _sales(spark).select(
        *[F.col("qty").cast(t).alias(t) for t in ("tinyint", "smallint", "bigint", "float")]
    )
    return narrow.agg(*[f(c) for c in narrow.columns for f in (F.sum, F.avg)])


def wide_decimals_keep_every_digit(spark, tmp):
    rows = [
        (Decimal("12345678901234567890.123456789012345678"),),
        (Decimal("0.000000000000000001"),),
        (Decimal(2),),
    ]
    return spark.createDataFrame(rows, ["v"]).agg(
        F.sum("v"), F.max("v"), F.avg(F.col("v").cast("decimal(30,4)"))
    )


def min_and_max_of_many_types(spark, tmp):
    rows = [
        ("Zebra", date(1969, 12, 31), datetime(2020, 5, 1, 8), True, b"\xff", [1, 9], (1, "z")),
        (
            "apple",
            date(2024, 2, 29),
            datetime(2020, 5, 1, 8, 0, 0, 1),
            False,
            b"\x00\x01",
            [1],
            (1, None),
        ),
        ("Éclair", None, None, None, None, [2, None], (0, "a")),
    ]
    schema = (
        "s string, d date, t timestamp, b boolean, x binary, a array<int>, r struct<n:int,s:string>"
    )
    mixed = spark.createDataFrame(rows, schema)
    return mixed.agg(*[f(c) for c in mixed.columns for f in (F.min, F.max)])


def nan_and_infinity_as_values(spark, tmp):
    rows = [
        ("nan", 1.0),
        ("nan", _NAN),
        ("nan", _INF),
        ("inf", _INF),
        ("inf", 2.0),
        ("both", _INF),
        ("both", -_INF),
    ]
    values = spark.createDataFrame(rows, "k string, v double")
    return values.groupBy("k").agg(
        F.min("v"), F.max("v"), F.sum("v"), F.avg("v"), F.count_distinct("v")
    )


def first_last_any_value_skip_nulls(spark, tmp):
    rows = [(1, None), (1, "only"), (1, None), (2, None)]
    sparse = spark.createDataFrame(rows, "k int, v string").groupBy("k")
    return sparse.agg(
        F.first("v", ignorenulls=True),
        F.last("v", True),
        F.any_value("v", True),
        F.first_value("v", True),
        F.last_value("v", True),
    )


def min_by_and_max_by(spark, tmp):
    return _by_shop(
        spark, F.min_by("item", "price"), F.max_by("item", "price"), F.max_by("price", "net")
    )


def min_by_and_max_by_k(spark, tmp):
    return _by_shop(spark, F.max_by("item", "price", 2), F.min_by("price", "net", 3))


def whole_row_of_the_maximum(spark, tmp):
    best = _by_shop(
        spark,
        F.max(F.struct("price", "item")).alias("top"),
        F.max_by("item", F.struct("qty", "price")).alias("bulkiest"),
    )
    return best.select("shop", "top.*", "bulkiest")


def mode_with_and_without_ties(spark, tmp):
    clear = _sales(spark).agg(F.mode("item"), F.mode("qty"))
    return clear.crossJoin(_by_shop(spark, F.mode("item", True).alias("tie_broken")))


def exact_percentiles(spark, tmp):
    return _by_shop(spark, F.percentile("price", 0.9), F.percentile("qty", [0.0, 0.25, 1.0]))


def percentile_with_frequencies(spark, tmp):
    return (
        _sales(spark)
        .where("qty > 0")
        .agg(F.percentile("price", [0.1, 0.5], F.col("qty")).alias("weighted"))
    )


def percentile_cont_and_disc(spark, tmp):
    return _by_shop(
        spark,
        F.expr("percentile_cont(0.3) WITHIN GROUP (ORDER BY qty)").alias("cont"),
        F.expr("percentile_disc(0.3) WITHIN GROUP (ORDER BY qty)").alias("disc"),
        F.expr("percentile_disc(0.3) WITHIN GROUP (ORDER BY qty DESC)").alias("disc_desc"),
    )


def percentile_approx_is_exact_on_few_rows(spark, tmp):
    return _by_shop(
        spark,
        F.percentile_approx("qty", 0.5),
        F.percentile_approx("price", [0.25, 0.75]),
        F.approx_percentile("net", 0.5),
    )


def approx_count_distinct_keeps_its_bound(spark, tmp):
    rows = spark.range(90_000).select(
        (F.col("id") % 3).alias("k"), (F.col("id") % 60_000).alias("v")
    )
    estimate = rows.groupBy("k").agg(
        F.approx_count_distinct("v"), F.approx_count_distinct("v", 0.01).alias("tight")
    )
    errors = [
        (abs(loose / 20_000 - 1), abs(tight / 20_000 - 1)) for _, loose, tight in estimate.collect()
    ]
    return [estimate.dtypes, [loose <= 0.15 and tight <= 0.03 for loose, tight in errors]]


def hll_sketches_merge(spark, tmp):
    rows = spark.range(30_000).select(
        (F.col("id") % 7).alias("k"), (F.col("id") % 10_000).alias("v")
    )
    sketches = rows.groupBy("k").agg(F.hll_sketch_agg("v").alias("sketch"))
    estimate = sketches.agg(F.hll_sketch_estimate(F.hll_union_agg("sketch")).alias("n"))
    return [sketches.dtypes, estimate.dtypes, abs(estimate.first().n - 10_000) <= 500]


def standard_deviation_and_variance(spark, tmp):
    functions = (F.stddev, F.std, F.stddev_samp, F.stddev_pop, F.variance, F.var_samp, F.var_pop)
    return _by_shop(spark, *[f("qty") for f in functions])


def variance_far_from_zero(spark, tmp):
    offset = spark.range(1000).select((F.col("id") % 10 + 1e9).alias("v"))
    return offset.agg(
        F.round(F.var_samp("v"), 4).alias("variance"),
        F.round(F.stddev_pop("v"), 4).alias("deviation"),
    )


def correlation_and_covariance(spark, tmp):
    return _by_shop(
        spark, F.corr("qty", "price"), F.covar_samp("qty", "price"), F.covar_pop("qty", "price")
    )


def linear_regression(spark, tmp):
    parts = ["count", "avgx", "avgy", "slope", "intercept", "r2", "sxx", "sxy", "syy"]
    return _by_shop(spark, *[getattr(F, f"regr_{part}")("price", "qty") for part in parts])


def boolean_aggregates(spark, tmp):
    return _by_shop(
        spark,
        F.bool_and("paid"),
        F.bool_or("paid"),
        F.every("paid"),
        F.some("paid"),
        F.expr("any(qty > 9)"),
    )


def bitwise_aggregates(spark, tmp):
    return _by_shop(spark, F.bit_and("qty"), F.bit_or("qty"), F.bit_xor("qty"))


def try_sum_and_try_avg(spark, tmp):
    rows = [("over", 2**63 - 1), ("over", 5), ("fits", 2**62), ("fits", -7), ("none", None)]
    return (
        spark.createDataFrame(rows, "k string, v long")
        .groupBy("k")
        .agg(F.try_sum("v"), F.try_avg("v"))
    )


def listagg_within_group(spark, tmp):
    return _by_shop(
        spark,
        F.expr("listagg(item, '|') WITHIN GROUP (ORDER BY price DESC)").alias("by_price"),
        F.expr("string_agg(DISTINCT item, ', ') WITHIN GROUP (ORDER BY item)").alias("once_each"),
    )


def listagg_functions(spark, tmp):
    tea = F.when(F.col("item") == "tea", F.col("item"))
    teas = _sales(spark).select("shop", tea.alias("t")).groupBy("shop")
    return teas.agg(
        F.listagg("t"), F.listagg("t", "+"), F.listagg_distinct("t", "+"), F.string_agg("t", "-")
    )


def distinct_sums_and_means(spark, tmp):
    return _by_shop(
        spark,
        F.sum_distinct("qty"),
        F.sum_distinct("net"),
        F.expr("avg(DISTINCT qty)"),
        F.sum("qty"),
    )


def filter_clause(spark, tmp):
    return _by_shop(
        spark,
        F.expr("sum(qty) FILTER (WHERE paid)"),
        F.expr("count(*) FILTER (WHERE price > 3)"),
        F.expr("count(DISTINCT item) FILTER (WHERE qty < 10)").alias("small_items"),
    )


def dict_style(spark, tmp):
    result = (
        _sales(spark)
        .groupBy("shop")
        .agg({"qty": "sum", "price": "avg", "*": "count", "item": "max", "net": "stddev"})
    )
    return result.select(*[result[f"`{name}`"] for name in sorted(result.columns)])


def shorthand_methods_take_numeric_columns(spark, tmp):
    shops = _sales(spark).groupBy("shop")
    return (
        shops.sum()
        .join(shops.mean("qty", "price"), "shop")
        .join(shops.max(), "shop")
        .join(shops.min("net"), "shop")
    )


def default_names_of_expressions(spark, tmp):
    qty = F.col("qty")
    return _by_shop(
        spark,
        F.sum(qty * F.col("price")),
        F.round(F.mean(qty), 1),
        F.sum(qty) / F.count("*"),
        F.max(qty).cast("string"),
        F.sum(qty.cast("double")),
        F.coalesce(F.sum(-qty), F.lit(0)),
    )
