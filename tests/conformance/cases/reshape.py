"""Subtotals, pivots, de-duplication and summaries."""

from datetime import date

from pyspark.sql import functions as F


def _loans(spark):
    rows = [
        ("east", "novel", 2022, 14, 0.5),
        ("east", "novel", 2023, 21, 1.5),
        ("east", "atlas", 2023, 3, None),
        ("west", "novel", 2022, 9, 2.25),
        ("west", "Comic", 2023, 30, 0.0),
        ("west", "Comic", 2023, 30, 0.0),
        ("west", None, 2022, 6, 4.0),
        (None, "atlas", 2023, None, 1.0),
    ]
    return spark.createDataFrame(
        rows, "branch string, genre string, year int, days int, fine double"
    )


def rollup_with_null_keys(spark, tmp):
    return _loans(spark).rollup("branch", "genre").agg(F.sum("days"), F.count("*"))


def cube_with_grouping_flags(spark, tmp):
    return (
        _loans(spark)
        .cube("branch", "year")
        .agg(F.grouping("branch"), F.grouping("year"), F.grouping_id(), F.avg("fine"))
    )


def rollup_aggregates_its_own_key(spark, tmp):
    return _loans(spark).rollup("year").agg(F.sum("year"), F.max("year"), F.count("year"))


def grouping_sets(spark, tmp):
    sets = [["branch", "year"], ["genre"], [], ["genre"]]
    return (
        _loans(spark)
        .groupingSets(sets, "branch", "year", "genre")
        .agg(F.sum("days"), F.grouping_id().alias("set"))
    )


def cube_of_an_expression(spark, tmp):
    return _loans(spark).cube((F.col("days") > 10).alias("long"), "year").count()


def pivot_finds_and_sorts_its_values(spark, tmp):
    return _loans(spark).groupBy("branch").pivot("genre").sum("days")


def pivot_count_of_an_empty_cell(spark, tmp):
    return _loans(spark).dropna(subset="genre").groupBy("branch").pivot("genre").count()


def pivot_with_several_aggregates(spark, tmp):
    return (
        _loans(spark)
        .groupBy("genre")
        .pivot("year")
        .agg(
            F.sum("days").alias("days"), F.avg("fine"), F.count_distinct("branch").alias("branches")
        )
    )


def pivot_of_strings_and_lists(spark, tmp):
    by_year = _loans(spark).groupBy("branch").pivot("year", [2022, 2023])
    return by_year.agg(
        F.min("genre").alias("first"), F.sort_array(F.collect_list("days")).alias("all")
    )


def pivot_names_from_dates_booleans_and_doubles(spark, tmp):
    rows = [
        (date(2024, 1, 2), True, 1.0, 5),
        (date(2023, 12, 31), False, 2.5, 7),
        (date(2024, 1, 2), False, 10.0, 9),
    ]
    cells = spark.createDataFrame(rows, "d date, b boolean, x double, v int")
    pivots = [cells.groupBy().pivot(c).sum("v") for c in "dbx"]
    return [[p.columns, p.collect()] for p in pivots]


def unpivot_widens_and_keeps_nulls(spark, tmp):
    return (
        _loans(spark)
        .where("genre = 'atlas'")
        .unpivot(["branch"], ["days", "fine"], "measure", "amount")
    )


def melt_undoes_a_pivot(spark, tmp):
    wide = _loans(spark).groupBy("branch").pivot("year").sum("days")
    return wide.melt("branch", None, "year", "days")


def distinct_rows(spark, tmp):
    return _loans(spark).select("branch", "genre", "fine").distinct()


def drop_duplicates_keeps_whole_rows(spark, tmp):
    loans = _loans(spark)
    kept = loans.dropDuplicates(["branch", "year"])
    return [
        kept.columns,
        kept.count(),
        kept.exceptAll(loans).count(),
        loans.dropDuplicates().count(),
    ]


def summary_ordered(spark, tmp):
    rows = [(2, 0.5, "p"), (4, None, "q"), (6, 1.5, None), (None, 2.5, "r")]
    return spark.createDataFrame(rows, "n int, x double, s string").summary()


def summary_of_chosen_statistics_ordered(spark, tmp):
    return (
        _loans(spark).select("days", "fine").summary("max", "10%", "count", "count_distinct", "90%")
    )


def crosstab(spark, tmp):
    table = _loans(spark).crosstab("branch", "genre")
    return table.select(*sorted(table.columns))


def approx_quantile(spark, tmp):
    loans = _loans(spark)
    return [
        loans.approxQuantile("days", [0.0, 0.5, 1.0], 0.0),
        loans.stat.approxQuantile(["days", "fine"], [0.25, 0.75], 0.0),
    ]
