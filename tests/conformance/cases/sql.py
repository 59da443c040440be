"""Aggregation written as SQL text."""

from datetime import date
from decimal import Decimal


def _sql(spark, text, args=None):
    parcels = [
        (1, "bergen", "air", 4, Decimal("20.00"), date(2024, 1, 5)),
        (2, "bergen", "sea", 90, Decimal("35.50"), date(2024, 1, 20)),
        (3, "bergen", "air", 2, Decimal("12.25"), date(2024, 2, 1)),
        (4, "cadiz", "sea", 60, Decimal("30.00"), date(2024, 2, 14)),
        (5, "cadiz", "rail", None, Decimal("8.75"), date(2024, 2, 15)),
        (6, None, "air", 1, None, date(2024, 3, 1)),
    ]
    schema = "id int, port string, mode string, kg int, fee decimal(7,2), sent date"
    spark.createDataFrame(parcels, schema).createOrReplaceTempView("parcels")
    ports = [("bergen", "NO", ["fish", "oil"]), ("cadiz", "ES", ["oil"]), ("derry", "GB", [])]
    spark.createDataFrame(
        ports, "port string, land string, goods array<string>"
    ).createOrReplaceTempView("ports")
    return spark.sql(text, args)


def default_column_names(spark, tmp):
    return _sql(
        spark,
        "SELECT Port, COUNT(*), SUM(kg) + 1, AVG(fee), COUNT(DISTINCT mode), MAX(kg) / 2.0 FROM parcels GROUP BY port",
    )


def having_on_aliases_and_hidden_aggregates(spark, tmp):
    return _sql(
        spark,
        "SELECT mode, sum(kg) AS load FROM parcels GROUP BY mode HAVING load > 5 AND min(fee) < 20",
    )


def having_without_group_by(spark, tmp):
    return _sql(
        spark,
        "SELECT count(*) n FROM parcels HAVING n > 5 UNION ALL SELECT count(*) FROM parcels HAVING max(kg) > 500",
    )


def group_by_an_alias_ordered(spark, tmp):
    return _sql(
        spark,
        """SELECT CASE WHEN kg < 10 THEN 'light' WHEN kg >= 10 THEN 'heavy' END AS class, count(*) AS n
           FROM parcels GROUP BY class ORDER BY max(fee) DESC""",
    )


def a_column_wins_over_an_alias(spark, tmp):
    return _sql(spark, "SELECT kg % 2 AS kg, count(*) AS n FROM parcels GROUP BY kg")


def group_by_all_ordered(spark, tmp):
    return _sql(
        spark,
        "SELECT upper(port) AS p, sum(kg) AS kg, year(sent) AS y FROM parcels GROUP BY ALL ORDER BY ALL",
    )


def rollup_cube_and_sets(spark, tmp):
    return _sql(
        spark,
        """SELECT port, mode, grouping_id() AS g, sum(kg) AS kg FROM parcels GROUP BY port, mode WITH ROLLUP
           UNION ALL SELECT port, mode, 10 + grouping(mode), sum(kg) FROM parcels GROUP BY port, CUBE(mode)
           UNION ALL SELECT port, mode, 20, sum(kg) FROM parcels
           GROUP BY GROUPING SETS ((port), (mode), ()) HAVING grouping(port) = 1""",
    )


def correlated_count_of_no_rows(spark, tmp):
    return _sql(
        spark,
        """SELECT port, (SELECT count(*) FROM parcels c WHERE c.port = p.port) AS n,
                  (SELECT max(kg) FROM parcels c WHERE c.port = p.port) AS top FROM ports p""",
    )


def rows_above_their_group_mean(spark, tmp):
    return _sql(
        spark,
        """SELECT id FROM parcels p WHERE fee > (SELECT avg(fee) FROM parcels WHERE mode = p.mode)
           AND EXISTS (SELECT 1 FROM ports WHERE ports.port = p.port)""",
    )


def not_in_meets_a_null(spark, tmp):
    return _sql(
        spark,
        """SELECT 'with null' AS list, count(*) AS n FROM ports WHERE port NOT IN (SELECT port FROM parcels)
           UNION ALL SELECT 'without', count(*) FROM ports WHERE port NOT IN (SELECT port FROM parcels WHERE id < 6)""",
    )


def pivot_clause(spark, tmp):
    return _sql(
        spark,
        """SELECT * FROM (SELECT port, mode, kg FROM parcels)
           PIVOT (sum(kg) AS kg, count(kg) AS n FOR mode IN ('air' AS flown, 'sea'))""",
    )


def lateral_view(spark, tmp):
    return _sql(
        spark,
        """SELECT g.good, count(*) AS n, min(land) AS land
           FROM ports LATERAL VIEW OUTER explode(goods) g AS good GROUP BY g.good""",
    )


def named_and_positional_parameters(spark, tmp):
    named = _sql(
        spark,
        "SELECT count(*) AS n, :label AS label FROM IDENTIFIER(:source) WHERE sent >= :since",
        {"label": "it's", "source": "parcels", "since": date(2024, 2, 1)},
    )
    return named.crossJoin(
        spark.sql("SELECT sum(kg) AS kg FROM parcels WHERE mode = ? AND kg > ?", ["air", 1])
    )


def dataframe_as_a_template_argument(spark, tmp):
    source = _sql(spark, "SELECT * EXCEPT (fee, sent) FROM parcels")
    return spark.sql("SELECT mode, max(kg) AS kg FROM {source} GROUP BY mode", source=source)


def temporary_views(spark, tmp):
    _sql(
        spark,
        "CREATE OR REPLACE TEMP VIEW loads AS SELECT port, sum(kg) AS kg FROM parcels GROUP BY port",
    )
    before = spark.table("LOADS").count()
    spark.sql("SELECT 'elba' AS port, 1 AS kg").createOrReplaceTempView("parcels")
    after = spark.table("loads").count()
    return [
        before,
        after,
        spark.catalog.tableExists("loads"),
        spark.catalog.dropTempView("loads"),
        spark.catalog.tableExists("loads"),
    ]


def inline_values_and_lateral_aliases(spark, tmp):
    return spark.sql(
        """SELECT k, sum(v) AS total, count(*) AS n, total / n AS mean, 1L AS l, 1e0 AS d, "x" || k AS tag
           FROM VALUES ('a', 1), ('a', 2.5), ('b', NULL) AS t(k, v) GROUP BY k"""
    )
