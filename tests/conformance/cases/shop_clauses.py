"""A shop's reports in SQL, clause by clause."""

from samples import query


def key_with_operands_swapped(spark, tmp):
    return query(
        spark,
        """SELECT qty + id, qty * id + 1 AS p, count(*) FROM orders GROUP BY id + qty, id * qty""",
    )


def alias_inside_a_key(spark, tmp):
    return query(spark, "SELECT qty + 1 AS k, count(*) FROM orders GROUP BY k, k % 2")


def distinct_hides_other_columns(spark, tmp):
    return query(spark, "SELECT DISTINCT country FROM orders ORDER BY qty")


def distinct_hides_the_inputs_of_its_expressions(spark, tmp):
    return query(spark, "SELECT DISTINCT upper(status) FROM orders ORDER BY upper(status)")


def distinct_sorted_by_a_qualified_name_ordered(spark, tmp):
    return query(spark, "SELECT DISTINCT o.country AS c FROM orders o ORDER BY c")


def overflow_behind_a_guard(spark, tmp):
    return query(
        spark,
        """SELECT id, qty < 2 AND qty * 2000000000 > 0 AS a, qty > 1 OR qty + 2147483646 > 0 AS
           b, coalesce(IF(qty > 1, 0, NULL), qty * 2000000000) AS c
           FROM orders""",
    )


def share_of_total(spark, tmp):
    return query(
        spark,
        """SELECT country, round(100 * sum(amount) / sum(sum(amount)) OVER (), 1) AS pct
           FROM orders GROUP BY country""",
    )


def pipe_syntax(spark, tmp):
    return query(spark, "FROM orders |> WHERE qty > 1 |> AGGREGATE sum(qty) AS q GROUP BY country")


def named_windows(spark, tmp):
    return query(
        spark,
        """SELECT id, sum(qty) OVER w, lag(amount, 1, 0) OVER w, first_value(status) IGNORE
           NULLS OVER w FROM orders WINDOW w AS (PARTITION BY country ORDER BY ts)""",
    )


def range_of_days(spark, tmp):
    return query(
        spark,
        """SELECT id, sum(amount) OVER (ORDER BY ts RANGE BETWEEN INTERVAL 30 DAYS PRECEDING AND
           CURRENT ROW) FROM orders""",
    )


def rollup_with_labels_ordered(spark, tmp):
    return query(
        spark,
        """SELECT IF(grouping(country) = 1, 'all', nvl(country, '?')) AS c, status, sum(qty)
           FROM orders GROUP BY country, status WITH ROLLUP ORDER BY grouping_id(), 1, 2""",
    )


def case_with_mixed_types(spark, tmp):
    return query(
        spark,
        """SELECT CASE WHEN qty > 3 THEN amount WHEN qty > 1 THEN qty ELSE 0.5 END, CASE status
           WHEN 'paid' THEN 1 END, nvl2(user, 1L, 2.5F) FROM orders""",
    )


def like_any_and_escape(spark, tmp):
    return query(
        spark,
        """SELECT id, user LIKE ANY ('a%', '_ob') AS a, user NOT LIKE ALL ('a%', '%n') AS b,
           status ILIKE 'PA%', user RLIKE '^[ab]' FROM orders""",
    )


def tuple_comparisons(spark, tmp):
    return query(
        spark,
        """SELECT id FROM orders WHERE (country, qty) IN (('NO', 2), ('SE', 3)) OR user IS NOT
           DISTINCT FROM NULL""",
    )


def parameters_and_identifier(spark, tmp):
    return query(
        spark, "SELECT IDENTIFIER('country'), sum(qty) FROM IDENTIFIER('orders') GROUP BY 1"
    )


def interval_sums(spark, tmp):
    return query(
        spark,
        """SELECT user, max(ts) - min(ts) AS span, CAST(max(ts) - min(ts) AS long) AS s,
           datediff(max(ts), min(ts)), timestampdiff(HOUR, min(ts), max(ts))
           FROM orders GROUP BY user""",
    )


def week_and_quarter_keys(spark, tmp):
    return query(
        spark,
        """SELECT extract(YEAROFWEEK FROM ts), weekofyear(ts), quarter(ts), date_format(ts,
           'yyyy-QQQ'), date_part('dow', ts), dayname(ts), count(*)
           FROM orders GROUP BY ALL""",
    )


def percentiles_within_group(spark, tmp):
    return query(
        spark,
        """SELECT country, percentile_cont(0.9) WITHIN GROUP (ORDER BY amount),
           percentile_disc(0.5) WITHIN GROUP (ORDER BY qty DESC), median(amount)
           FROM orders GROUP BY country""",
    )


def formatted_money(spark, tmp):
    return query(
        spark,
        """SELECT format_number(sum(amount) * 1000, 2), to_char(sum(amount), '$999,999.00'),
           format_string('%s: %08.2f', country, CAST(sum(amount) AS double)), lpad(count(*), 3,
           '0') FROM orders GROUP BY country""",
    )


def values_with_casts(spark, tmp):
    return query(
        spark,
        """SELECT k, sum(v::int), try_sum(try_cast(w AS double))
           FROM VALUES ('a', '1', 'x'), ('a', ' 2 ', '1e2'), ('b', NULL, NULL) AS t(k, v, w)
           GROUP BY k""",
    )


def count_of_a_struct_and_star(spark, tmp):
    return query(
        spark,
        """SELECT count(DISTINCT user, country), count(DISTINCT struct(user, country)),
           count(ALL user), count(1) FILTER (WHERE amount IS NULL), count_if(qty BETWEEN 1 AND
           3) FROM orders""",
    )


def boolean_arithmetic_is_refused(spark, tmp):
    return query(spark, "SELECT sum(qty > 1) FROM orders")


def window_in_where_is_refused(spark, tmp):
    return query(spark, "SELECT id FROM orders WHERE row_number() OVER (ORDER BY id) = 1")


def bad_date_text(spark, tmp):
    return query(spark, "SELECT to_date(concat('2024-02-3', qty)) FROM orders")


def decimal_products(spark, tmp):
    return query(
        spark,
        """SELECT sum(amount * qty), avg(amount * 1.25), sum(amount) / sum(qty), sum(amount) %
           7, ceil(avg(amount), 1), CAST(sum(amount) AS int) FROM orders""",
    )


def named_arguments(spark, tmp):
    return query(spark, "SELECT mask(email, lowerChar => 'x', digitChar => NULL) FROM users")
