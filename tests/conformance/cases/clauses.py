"""Keys by position, limits on recursion, and the names of predicates."""

from pyspark.sql import functions as F

from samples import orders, query


def recursion_cut_in_a_projection(spark, tmp):
    return query(
        spark,
        """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1
           FROM n) SELECT i * 2 FROM n LIMIT 3 OFFSET 2""",
    )


def alias_beside_a_window(spark, tmp):
    return query(spark, "SELECT qty + 1 AS q, q + sum(qty) OVER () FROM orders")


def alias_in_a_qualify_window(spark, tmp):
    return query(
        spark,
        """SELECT country, sum(qty) AS q FROM orders GROUP BY 1 QUALIFY rank() OVER (ORDER BY q)
           = 1""",
    )


def random_value_over_a_window(spark, tmp):
    return query(spark, "SELECT sum(rand() * 0) OVER () FROM users")


def days_as_a_range_in_sql(spark, tmp):
    return query(spark, "SELECT n, count(*) OVER (ORDER BY day RANGE 2 PRECEDING) FROM readings")


def one_as_a_key(spark, tmp):
    o = orders(spark)
    return o.groupBy(F.lit(1)).count()


def one_as_a_second_key(spark, tmp):
    o = orders(spark)
    return o.groupBy("country", F.lit(1)).count()


def any_and_all_patterns(spark, tmp):
    return query(
        spark,
        """SELECT status LIKE ANY ('p%', 'o%'), status NOT LIKE ALL ('p%', '%n'), status ILIKE
           ANY ('P%'), status NOT LIKE ANY ('p%', 'r%'), status LIKE ALL (user, '%')
           FROM orders""",
    )


def random_key_is_computed_once(spark, tmp):
    o = orders(spark)
    return o.groupBy((F.rand(3) * 0).cast("int").alias("k")).count()


def predicate_names(spark, tmp):
    return query(
        spark,
        """SELECT qty BETWEEN 1 AND 2, qty NOT IN (1, 2), user IS DISTINCT
           FROM 'ann', (qty > 1) IS NOT TRUE, (qty, id) = (2, 1), (qty, id) IN ((2, 1), (1, 2)),
           NOT qty <=> 1, +qty, - - qty FROM orders""",
    )
