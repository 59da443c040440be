"""A shop's reports in SQL that nest one query in another."""

from samples import query


def correlated_over_a_limit(spark, tmp):
    return query(
        spark,
        """SELECT id, (SELECT count(*) FROM orders p WHERE p.qty < o.qty) AS fewer
           FROM (SELECT * FROM orders ORDER BY id LIMIT 4) o""",
    )


def correlated_over_float_sums(spark, tmp):
    return query(
        spark,
        """WITH t AS (SELECT user, sum(qty / 3) AS s FROM orders GROUP BY user) SELECT user,
           (SELECT count(*) FROM orders o WHERE o.qty > t.s + 0.1) AS n
           FROM t""",
    )


def having_with_a_correlated_subquery(spark, tmp):
    return query(
        spark,
        """SELECT user, sum(qty) AS q FROM orders o GROUP BY user HAVING EXISTS (SELECT 1
           FROM users u WHERE u.user = o.user) AND max(qty) > 3""",
    )


def cohort_retention(spark, tmp):
    return query(
        spark,
        """WITH f AS (SELECT user, min(trunc(ts, 'MM')) AS cohort
           FROM orders GROUP BY 1) SELECT cohort, CAST(months_between(trunc(ts, 'MM'), cohort)
           AS int) AS age, count(DISTINCT user) FROM orders JOIN f USING (user) GROUP BY ALL""",
    )


def gaps_and_islands(spark, tmp):
    return query(
        spark,
        """SELECT grp, min(id), max(id) FROM (SELECT id, id - row_number() OVER (ORDER BY id) AS
           grp FROM orders WHERE status = 'paid') GROUP BY grp""",
    )


def calendar_spine(spark, tmp):
    return query(
        spark,
        """SELECT m, count(id) FROM (SELECT explode(sequence(DATE'2024-01-01', DATE'2024-05-01',
           INTERVAL 1 MONTH)) AS m) LEFT JOIN orders ON date_trunc('month', ts) = m GROUP BY m""",
    )


def recursive_numbers(spark, tmp):
    return query(
        spark,
        """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1
           FROM n WHERE i < 5) SELECT sum(i) FROM n""",
    )


def star_except_and_struct_star(spark, tmp):
    return query(
        spark,
        """SELECT * EXCEPT (ts, tags, s), s.* FROM (SELECT *, named_struct('a', qty, 'b',
           status) AS s FROM orders) WHERE id < 3""",
    )


def pivot_two_measures(spark, tmp):
    return query(
        spark,
        """SELECT * FROM (SELECT country, status, qty, amount FROM orders) PIVOT (sum(qty) AS q,
           avg(amount) AS a FOR status IN ('paid', 'open' AS pending))""",
    )


def unpivot_with_nulls(spark, tmp):
    return query(
        spark,
        """SELECT * FROM (SELECT id, user, country FROM orders) UNPIVOT INCLUDE NULLS (v FOR k
           IN (user, country AS land))""",
    )


def lateral_top_one(spark, tmp):
    return query(
        spark,
        """SELECT u.user, t.id FROM users u LEFT JOIN LATERAL (SELECT id
           FROM orders o WHERE o.user = u.user ORDER BY ts DESC LIMIT 1) t""",
    )


def except_and_intersect_chain(spark, tmp):
    return query(
        spark,
        """SELECT user FROM orders INTERSECT SELECT user FROM users
           UNION ALL (SELECT user FROM users MINUS SELECT user
           FROM orders)""",
    )


def natural_and_anti_joins(spark, tmp):
    return query(
        spark,
        """SELECT user, age, count(*) FROM orders NATURAL JOIN users ANTI JOIN (SELECT 3 AS id)
           USING (id) GROUP BY user, age""",
    )


def cluster_and_distribute(spark, tmp):
    return query(
        spark,
        """SELECT count(*) FROM (SELECT * FROM (SELECT * FROM orders DISTRIBUTE BY country SORT
           BY ts) CLUSTER BY user)""",
    )


def table_valued_explode(spark, tmp):
    return query(
        spark,
        """SELECT pos, col FROM posexplode(array('a', 'b')) UNION ALL SELECT *
           FROM inline(array((5, 'c')))""",
    )
