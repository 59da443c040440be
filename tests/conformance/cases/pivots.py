"""Pivots and unpivots at their edges."""

from pyspark.sql import functions as F

from samples import orders, query, readings


def pivot_on_decimals_and_times(spark, tmp):
    o = orders(spark)
    return [o.groupBy().pivot(c).count().columns for c in ["amount", "ts"]]


def pivot_values_of_another_type(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").pivot("qty", ["1", "2"]).sum("amount")


def pivot_of_no_rows(spark, tmp):
    o = orders(spark)
    return o.where("id < 0").groupBy("country").pivot("status").count()


def pivot_of_percentiles(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy("country")
        .pivot("status")
        .agg(
            F.median("qty"),
            F.percentile_approx("qty", [0.5]),
            F.stddev("qty"),
            F.max_by("id", "ts"),
            F.count_if(F.col("qty") > 1),
        )
    )


def pivot_on_two_columns(spark, tmp):
    return query(
        spark,
        """SELECT * FROM (SELECT user, country, status, qty FROM orders) PIVOT (sum(qty) FOR
           (country, status) IN (('NO', 'paid') AS a, ('SE', 'paid')))""",
    )


def unpivot_of_unlike_types(spark, tmp):
    o = orders(spark)
    return o.unpivot("id", ["qty", "tags"], "k", "v")


def unpivot_of_text_and_numbers(spark, tmp):
    o = orders(spark)
    return o.unpivot("id", ["qty", "user"], "k", "v").where("k = 'qty'")


def unpivot_of_expressions(spark, tmp):
    o = orders(spark)
    return o.unpivot([F.col("id") + 1], [F.col("qty").alias("q"), F.col("amount") * 2], "k", "v")


def unpivot_of_pairs(spark, tmp):
    return query(
        spark,
        """SELECT * FROM (SELECT id, qty, user, id * 2 AS d, country
           FROM orders) UNPIVOT ((n, s) FOR k IN ((qty, user) AS one, (d, country)))""",
    )


def stacked_measures(spark, tmp):
    o = orders(spark)
    return o.selectExpr("id", "stack(2, 'q', qty, 'i', id) AS (k, v)").groupBy("k").sum("v")


def transposed_totals(spark, tmp):
    o = orders(spark)
    return (
        o.where("country IS NOT NULL")
        .groupBy("country")
        .agg(F.sum("qty"), F.avg("qty"))
        .transpose()
    )


def pivot_by_an_expression_column(spark, tmp):
    o = orders(spark)
    return (
        o.withColumn("big", F.col("qty") > 2)
        .groupBy()
        .pivot("big")
        .agg(F.count(F.lit(1)).alias("n"), F.avg("amount").alias("a"))
    )


def pivot_on_its_own_key(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").pivot("country").sum("qty")


def pivot_names_with_dots(spark, tmp):
    r = readings(spark)
    p = r.groupBy("site").pivot("f").count()
    return p.fillna(0).select("site", "`2.5`")


def pivot_then_row_totals(spark, tmp):
    o = orders(spark)
    p = o.groupBy("user").pivot("country", ["NO", "SE"]).sum("qty").fillna(0)
    return p.withColumn("all", sum(p[c] for c in p.columns[1:]))


def pivot_with_repeated_values(spark, tmp):
    o = orders(spark)
    return o.groupBy("user").pivot("qty", [1, 1, 2]).count()


def pivot_of_a_constant(spark, tmp):
    o = orders(spark)
    return o.groupBy("id").pivot("status").agg(F.lit(1))


def pivot_with_listed_values(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy("country")
        .pivot("status", ["paid", "lost", "open"])
        .agg(F.sum("amount"), F.count("id"), F.max("ts"))
    )


def pivot_of_firsts_and_means(spark, tmp):
    o = orders(spark)
    return o.groupBy("id").pivot("country").agg(F.first("user"), F.avg("amount"))


def pivot_of_no_rows_with_listed_values(spark, tmp):
    o = orders(spark)
    return o.where("id < 0").groupBy().pivot("status", ["paid"]).agg(F.count("id"), F.sum("qty"))


def pivot_of_no_rows_with_text_cells(spark, tmp):
    o = orders(spark)
    return o.where("id < 0").groupBy().pivot("status", ["paid"]).agg(F.count("id"), F.max("user"))


def pivot_of_first_and_last_text(spark, tmp):
    o = orders(spark)
    return o.coalesce(1).groupBy("country").pivot("status").agg(F.first("user"), F.last("user"))


def pivot_of_first_keeps_a_null_number(spark, tmp):
    o = orders(spark)
    return (
        o.coalesce(1)
        .groupBy()
        .pivot("country", ["SE"])
        .agg(F.last("user").alias("u"), F.count("user").alias("n"))
    )


def unpivot_of_a_struct_star(spark, tmp):
    r = readings(spark)
    return (
        r.select("n", F.struct("tiny", "f").alias("s")).unpivot("n", "s.*", "k", "v").where("n = 1")
    )


def attributes_from_rows(spark, tmp):
    return (
        spark.createDataFrame(
            [(1, "size", None), (1, "size", "L"), (1, "hue", "red"), (2, "hue", None)],
            "id int, k string, v string",
        )
        .coalesce(1)
        .groupBy("id")
        .pivot("k")
        .agg(F.first("v"))
    )
