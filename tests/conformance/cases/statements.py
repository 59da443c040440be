"""SQL statements: recursion, pipes, subqueries, aliases and their errors."""

from decimal import Decimal

from pyspark.sql import functions as F

from samples import orders, query


def recursive_calendar(spark, tmp):
    return query(
        spark,
        """WITH RECURSIVE days(d) AS (SELECT DATE'2024-01-04' UNION ALL SELECT d + 1
           FROM days WHERE d < DATE'2024-01-07') SELECT d, count(id)
           FROM days LEFT JOIN orders ON to_date(ts) = d GROUP BY d""",
    )


def recursive_hierarchy(spark, tmp):
    return query(
        spark,
        """WITH RECURSIVE tree AS (SELECT id, id AS root, 0 AS depth
           FROM orders WHERE id < 3 UNION ALL SELECT o.id, root, depth + 1
           FROM orders o JOIN tree ON o.id DIV 2 = tree.id) SELECT root, max(depth), count(*)
           FROM tree GROUP BY root""",
    )


def recursion_with_its_own_level(spark, tmp):
    return query(
        spark,
        """WITH RECURSIVE n(i) MAX RECURSION LEVEL 5 AS (SELECT 1
           UNION ALL SELECT i + 1 FROM n WHERE i < 5) SELECT count(*)
           FROM n""",
    )


def recursion_with_union(spark, tmp):
    return query(
        spark,
        """WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i % 3 + 1
           FROM n) SELECT * FROM n""",
    )


def recursion_that_narrows(spark, tmp):
    return query(
        spark,
        """WITH RECURSIVE n(i) AS (SELECT 1L UNION ALL SELECT CAST(i + 1 AS int)
           FROM n WHERE i < 3) SELECT * FROM n""",
    )


def recursion_through_an_aggregate(spark, tmp):
    return query(
        spark,
        """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT max(i) + 1
           FROM n HAVING max(i) < 3) SELECT * FROM n""",
    )


def recursive_in_name_only(spark, tmp):
    return query(
        spark,
        """WITH RECURSIVE a AS (SELECT 1 AS x UNION ALL SELECT 2), b AS (SELECT sum(x)
           FROM a) SELECT * FROM b""",
    )


def piped_report_ordered(spark, tmp):
    return query(
        spark,
        """FROM orders |> EXTEND amount * qty AS total |> SET qty = qty + 1
           |> DROP tags |> AS o |> LEFT JOIN users u ON o.user = u.user
           |> AGGREGATE sum(total) AS t, max(age), sum(qty) GROUP BY country, year(ts) AS y
           |> WHERE t > 0 |> ORDER BY t DESC |> LIMIT 3""",
    )


def piped_selection(spark, tmp):
    return query(
        spark,
        """SELECT user, qty FROM orders |> SELECT DISTINCT user
           |> UNION ALL (SELECT user FROM users) |> AGGREGATE count(*) AS n""",
    )


def piped_pivot(spark, tmp):
    return query(
        spark,
        """TABLE orders |> SELECT country, status, qty |> PIVOT (sum(qty) FOR status IN ('paid',
           'open'))""",
    )


def piped_keys_alone(spark, tmp):
    return query(spark, "FROM orders |> AGGREGATE GROUP BY country")


def piped_aggregate_in_select(spark, tmp):
    return query(spark, "FROM orders |> SELECT sum(qty)")


def named_arguments_in_any_order(spark, tmp):
    return query(spark, "SELECT mask(digitChar => '#', str => email) AS m FROM users")


def named_argument_of_a_generator(spark, tmp):
    return query(spark, "SELECT * FROM explode(collection => array(1, 2))")


def unknown_named_argument(spark, tmp):
    return query(spark, "SELECT mask(email, nope => 'x') FROM users")


def named_argument_where_none_is_taken(spark, tmp):
    return query(spark, "SELECT upper(str => email) FROM users")


def table_dropped_if_it_exists(spark, tmp):
    query(spark, "DROP TABLE IF EXISTS nothing")
    return 1


def cached_query(spark, tmp):
    query(spark, "CACHE TABLE big AS SELECT * FROM orders WHERE qty > 2")
    n = spark.table("big").count()
    query(spark, "UNCACHE TABLE big")
    return n


def zone_set_in_sql(spark, tmp):
    query(spark, "SET TIME ZONE 'Asia/Tokyo'")
    return query(spark, "SELECT to_date(ts), count(*) FROM orders GROUP BY 1")


def ordinal_out_of_range(spark, tmp):
    return query(spark, "SELECT country, count(*) FROM orders GROUP BY 3")


def ordinal_of_an_aggregate(spark, tmp):
    return query(spark, "SELECT country, count(*) FROM orders GROUP BY 2")


def aggregate_in_where(spark, tmp):
    return query(spark, "SELECT country FROM orders WHERE sum(qty) > 1 GROUP BY country")


def aggregate_as_a_key(spark, tmp):
    return query(spark, "SELECT count(*) FROM orders GROUP BY sum(qty)")


def having_on_a_loose_column(spark, tmp):
    return query(spark, "SELECT country FROM orders GROUP BY country HAVING qty > 1")


def select_without_group_by(spark, tmp):
    return query(spark, "SELECT country, count(*) FROM orders")


def group_by_all_cannot_tell(spark, tmp):
    return query(spark, "SELECT qty + count(*) FROM orders GROUP BY ALL")


def alias_shadows_in_having(spark, tmp):
    return query(
        spark,
        """SELECT country, sum(qty) AS qty FROM orders GROUP BY country HAVING sum(qty) > 5 AND
           qty < 100""",
    )


def alias_shadows_in_order_by_ordered(spark, tmp):
    return query(
        spark,
        """SELECT country, -sum(qty) AS qty FROM orders GROUP BY country ORDER BY qty, max(id)""",
    )


def subquery_of_many_columns(spark, tmp):
    return query(spark, "SELECT (SELECT 1, 2) FROM users")


def subquery_inside_an_aggregate(spark, tmp):
    return query(
        spark,
        """SELECT sum(CASE WHEN user IN (SELECT user FROM users) THEN qty END) AS a, sum(qty) /
           (SELECT count(*) FROM users) AS b FROM orders""",
    )


def subquery_names(spark, tmp):
    return query(
        spark,
        """SELECT (SELECT max(age) FROM users), EXISTS (SELECT 1
           FROM users), 1 IN (SELECT id FROM orders)""",
    )


def subquery_in_having(spark, tmp):
    return query(
        spark,
        """SELECT user FROM orders GROUP BY user HAVING sum(qty) > (SELECT avg(s)
           FROM (SELECT sum(qty) s FROM orders GROUP BY user))""",
    )


def subqueries_under_or(spark, tmp):
    return query(
        spark,
        """SELECT id FROM orders o WHERE qty > 5 OR user NOT IN (SELECT user
           FROM users WHERE age > o.qty * 10) OR EXISTS (SELECT 1
           FROM orders p WHERE p.id = o.id + 7)""",
    )


def pairs_in_a_subquery(spark, tmp):
    return query(
        spark,
        """SELECT id FROM orders WHERE (user, ts) IN (SELECT user, max(ts)
           FROM orders GROUP BY user)""",
    )


def nested_common_tables(spark, tmp):
    return query(
        spark,
        """WITH orders2 AS (SELECT * FROM orders), t(c, q) AS (WITH orders2 AS (SELECT 'x'
           country, 1 qty) SELECT country, qty FROM orders2) SELECT c, q
           FROM t UNION SELECT country, sum(qty) FROM orders2 GROUP BY 1""",
    )


def lateral_aliases_over_windows(spark, tmp):
    return query(
        spark,
        """SELECT country, sum(qty) AS q, q * 2 AS d, rank() OVER (ORDER BY sum(qty)) AS k, k +
           d AS z FROM orders GROUP BY country""",
    )


def two_lateral_views(spark, tmp):
    return query(
        spark,
        """SELECT k, p, count(*) FROM readings LATERAL VIEW explode(counts) a AS k, v LATERAL
           VIEW posexplode(split(text, '')) b AS p, c GROUP BY k, p""",
    )


def sampled_table(spark, tmp):
    return query(
        spark,
        """SELECT count(*) FROM orders TABLESAMPLE (3 ROWS) UNION ALL SELECT count(*)
           FROM orders TABLESAMPLE (100 PERCENT)""",
    )


def parameters_of_many_types(spark, tmp):
    return query(
        spark,
        "SELECT count(*), :d, :n, :a FROM orders WHERE amount > :d AND array_contains(:a, qty) LIMIT :n",
        {"d": Decimal("5.5"), "n": 3, "a": F.array(F.lit(1), F.lit(2))},
    )


def parameter_left_unbound(spark, tmp):
    return query(spark, "SELECT :a, :b", {"a": 1})


def operator_names(spark, tmp):
    return query(
        spark,
        """SELECT qty DIV 2, -qty, qty BETWEEN 1 AND 2, qty NOT IN (1, 2), user || '!', qty <=>
           1, qty != 1, ~qty, qty & 1, qty << 1, NOT qty > 1, (qty > 1) IS TRUE, user IS NULL,
           CAST(qty AS string), user NOT LIKE 'a%' FROM orders""",
    )


def quoted_names_and_comments(spark, tmp):
    return query(
        spark,
        """SELECT /*+ BROADCAST(o), COALESCE(1) */ `o`.`country` AS `the land`, count(1) `a``b`
           /* why */ FROM orders AS `o` GROUP BY `the land` -- end""",
    )


def misspelled_keyword(spark, tmp):
    return query(spark, "SELECT country, count(*) FROM orders GROUP country")


def unknown_function(spark, tmp):
    return query(spark, "SELECT summ(qty) FROM orders")


def too_many_arguments(spark, tmp):
    return query(spark, "SELECT sum(qty, id) FROM orders")


def distinct_in_a_scalar_function(spark, tmp):
    return query(spark, "SELECT upper(DISTINCT user) FROM orders")


def described_view(spark, tmp):
    return query(spark, "DESCRIBE orders")


def exists_with_a_group(spark, tmp):
    return query(
        spark,
        """SELECT user FROM users u WHERE EXISTS (SELECT country
           FROM orders o WHERE o.user = u.user GROUP BY country HAVING sum(qty) > 5)""",
    )


def distinct_over_groups_ordered(spark, tmp):
    return query(
        spark,
        """SELECT DISTINCT count(*) AS n FROM orders GROUP BY country ORDER BY 1 DESC LIMIT 1 +
           1 OFFSET 0""",
    )


def group_by_a_struct_and_select_a_field(spark, tmp):
    return query(spark, "SELECT spot.i, count(*) FROM readings GROUP BY spot")


def group_by_a_constant_string(spark, tmp):
    return query(spark, "SELECT 'all', count(*) FROM orders WHERE id < 0 GROUP BY 'all'")


def having_with_grouping_id(spark, tmp):
    return query(
        spark,
        """SELECT country, status, grouping__id FROM orders GROUP BY CUBE(country, status)
           HAVING grouping__id > 1""",
    )


def pivot_with_an_expression(spark, tmp):
    return query(
        spark,
        """SELECT * FROM (SELECT year(ts) y, quarter(ts) q, amount
           FROM orders) PIVOT (CAST(avg(amount) AS decimal(5,1)) FOR q IN (1 one, 4)) WHERE y >
           2000""",
    )


def set_operation_precedence_ordered(spark, tmp):
    return query(
        spark,
        """SELECT 1 AS a UNION ALL SELECT 2 INTERSECT SELECT 2 EXCEPT ALL SELECT 1
           UNION SELECT 3.5 ORDER BY a""",
    )


def piped_set_of_a_missing_column(spark, tmp):
    return query(spark, "FROM orders |> SET nope = 1")


def recursion_with_text_and_arrays(spark, tmp):
    return query(
        spark,
        """WITH RECURSIVE p(id, path, seen) AS (SELECT 1, 'r', array(1)
           UNION ALL SELECT o.id, concat(path, '/', o.id), array_append(seen, o.id)
           FROM p JOIN orders o ON o.id = p.id * 2) SELECT a.path, b.seen
           FROM p a JOIN p b USING (id)""",
    )


def table_filled_in_sql(spark, tmp):
    o = orders(spark)
    o.count()
    spark.sql(
        f"CREATE TABLE sums USING csv OPTIONS (header true) LOCATION '{tmp}/s' AS SELECT country, sum(amount) AS total FROM orders GROUP BY 1"
    )
    query(spark, "INSERT INTO sums VALUES ('FI', 2)")
    before = spark.table("sums").agg(F.count("*"), F.sum("total")).collect()
    query(spark, "INSERT OVERWRITE TABLE sums SELECT 'IS', 1.005")
    after = spark.table("sums").collect()
    query(spark, "DROP TABLE sums")
    return [before, after, spark.read.csv(f"{tmp}/s", header=True).collect()]


def insert_into_a_missing_table(spark, tmp):
    o = orders(spark)
    o.write.insertInto("nowhere")
    return 1
