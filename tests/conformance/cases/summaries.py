"""Descriptions, quantiles, crosstabs and duplicates."""

from pyspark.sql import functions as F

from samples import orders, readings


def crosstab_of_odd_values(spark, tmp):
    r = readings(spark)
    t = r.crosstab("ok", "x")
    return t.select(*sorted(f"`{c}`" for c in t.columns))


def described_mixed_columns(spark, tmp):
    r = readings(spark)
    return r.select("site", "tiny", "ok", "day", "text").describe().where("summary <> 'stddev'")


def described_decimals(spark, tmp):
    o = orders(spark)
    return o.describe("amount").where("summary <> 'stddev'")


def described_nothing(spark, tmp):
    o = orders(spark)
    return o.where("id < 0").select("qty", "user").summary()


def summary_of_an_unknown_statistic(spark, tmp):
    o = orders(spark)
    return o.summary("mode")


def quantiles_skip_nan_and_null(spark, tmp):
    o = orders(spark)
    r = readings(spark)
    return [
        r.approxQuantile(["x", "tiny"], [0.0, 0.5], 0.01),
        r.where("n = 6").approxQuantile("x", [0.5], 0.0),
        o.approxQuantile("amount", [0.5], 0.0),
    ]


def frequent_items(spark, tmp):
    o = orders(spark)
    return o.freqItems(["status", "country"], 0.1).select(
        F.sort_array("status_freqItems"), F.sort_array("country_freqItems")
    )


def duplicates_of_nested_rows(spark, tmp):
    r = readings(spark)
    return r.select("spot", "x").dropDuplicates()


def duplicates_of_maps(spark, tmp):
    r = readings(spark)
    return r.select("counts").distinct()


def duplicates_by_no_column(spark, tmp):
    o = orders(spark)
    r = readings(spark)
    return [
        o.dropDuplicates([]).count(),
        o.dropDuplicates(["COUNTRY"]).count(),
        r.dropDuplicates(["site"]).count(),
    ]


def duplicates_by_a_missing_column(spark, tmp):
    o = orders(spark)
    return o.dropDuplicates(["nope"])


def crosstab_of_numbers(spark, tmp):
    o = orders(spark)
    t = o.stat.crosstab("qty", "country")
    return t.select(sorted(t.columns))


def summary_shown(spark, tmp):
    o = orders(spark)
    o.select("qty", "user").summary("count", "min", "50%", "99.5%", "max").show()


def described_floats(spark, tmp):
    r = readings(spark)
    return r.describe("f", "x").where("summary IN ('count', 'min', 'max')")
