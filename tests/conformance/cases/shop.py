"""Whole steps of the reports that an online shop would run."""

import datetime as dt
from decimal import Decimal

from pyspark.sql import Observation, Row, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T


def _orders(spark):
    rows = [
        (1, "ann", "NO", "2024-01-05 09:15:00", "19.99", 2, ["new", "web"], "paid"),
        (2, "bob", "SE", "2024-01-05 23:59:59", "5.00", 1, ["web"], "paid"),
        (3, "ann", "NO", "2024-01-31 12:00:00", "120.50", 5, [], "refunded"),
        (4, "cy", None, "2024-02-29 00:00:00", None, 0, None, "open"),
        (5, "bob", "SE", "2024-03-10 02:30:00", "42.10", 3, ["app", "sale"], "paid"),
        (6, "dee", "DK", "2024-03-31 01:30:00", "7.25", 1, ["app"], None),
        (7, "ann", "NO", "2024-12-30 18:45:10", "64.00", 4, ["web", "sale"], "paid"),
        (8, None, "SE", "2025-01-01 00:00:01", "0.00", 7, ["new"], "paid"),
    ]
    rows = [(*r[:3], dt.datetime.fromisoformat(r[3]), r[4] and Decimal(r[4]), *r[5:]) for r in rows]
    schema = "id int, user string, country string, ts timestamp, amount decimal(10,2), qty int, tags array<string>, status string"
    orders = spark.createDataFrame(rows, schema)
    orders.createOrReplaceTempView("orders")
    return orders


def _users(spark):
    rows = [("ann", 34, "Ann.Lee@Example.com"), ("bob", None, "bob@shop.se"), ("eve", 51, None)]
    users = spark.createDataFrame(rows, "user string, age int, email string")
    users.createOrReplaceTempView("users")
    return users


def _sql(spark, query):
    _orders(spark), _users(spark)
    return spark.sql(query)


def key_with_operands_swapped(spark, tmp):
    return _sql(
        spark,
        "SELECT qty + id, qty * id + 1 AS p, count(*) FROM orders GROUP BY id + qty, id * qty",
    )


def alias_inside_a_key(spark, tmp):
    return _sql(spark, "SELECT qty + 1 AS k, count(*) FROM orders GROUP BY k, k % 2")


def distinct_hides_other_columns(spark, tmp):
    return _sql(spark, "SELECT DISTINCT country FROM orders ORDER BY qty")


def distinct_hides_the_inputs_of_its_expressions(spark, tmp):
    return _sql(spark, "SELECT DISTINCT upper(status) FROM orders ORDER BY upper(status)")


def distinct_sorted_by_a_qualified_name_ordered(spark, tmp):
    return _sql(spark, "SELECT DISTINCT o.country AS c FROM orders o ORDER BY c")


def overflow_behind_a_guard(spark, tmp):
    return _sql(
        spark,
        "SELECT id, qty < 2 AND qty * 2000000000 > 0 AS a, qty > 1 OR qty + 2147483646 > 0 AS b, coalesce(IF(qty > 1, 0, NULL), qty * 2000000000) AS c FROM orders",
    )


def correlated_over_a_limit(spark, tmp):
    return _sql(
        spark,
        "SELECT id, (SELECT count(*) FROM orders p WHERE p.qty < o.qty) AS fewer FROM (SELECT * FROM orders ORDER BY id LIMIT 4) o",
    )


def correlated_over_float_sums(spark, tmp):
    return _sql(
        spark,
        "WITH t AS (SELECT user, sum(qty / 3) AS s FROM orders GROUP BY user) SELECT user, (SELECT count(*) FROM orders o WHERE o.qty > t.s + 0.1) AS n FROM t",
    )


def having_with_a_correlated_subquery(spark, tmp):
    return _sql(
        spark,
        "SELECT user, sum(qty) AS q FROM orders o GROUP BY user HAVING EXISTS (SELECT 1 FROM users u WHERE u.user = o.user) AND max(qty) > 3",
    )


def share_of_total(spark, tmp):
    return _sql(
        spark,
        "SELECT country, round(100 * sum(amount) / sum(sum(amount)) OVER (), 1) AS pct FROM orders GROUP BY country",
    )


def cohort_retention(spark, tmp):
    return _sql(
        spark,
        "WITH f AS (SELECT user, min(trunc(ts, 'MM')) AS cohort FROM orders GROUP BY 1) SELECT cohort, CAST(months_between(trunc(ts, 'MM'), cohort) AS int) AS age, count(DISTINCT user) FROM orders JOIN f USING (user) GROUP BY ALL",
    )


def gaps_and_islands(spark, tmp):
    return _sql(
        spark,
        "SELECT grp, min(id), max(id) FROM (SELECT id, id - row_number() OVER (ORDER BY id) AS grp FROM orders WHERE status = 'paid') GROUP BY grp",
    )


def calendar_spine(spark, tmp):
    return _sql(
        spark,
        "SELECT m, count(id) FROM (SELECT explode(sequence(DATE'2024-01-01', DATE'2024-05-01', INTERVAL 1 MONTH)) AS m) LEFT JOIN orders ON date_trunc('month', ts) = m GROUP BY m",
    )


def recursive_numbers(spark, tmp):
    return _sql(
        spark,
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5) SELECT sum(i) FROM n",
    )


def pipe_syntax(spark, tmp):
    return _sql(spark, "FROM orders |> WHERE qty > 1 |> AGGREGATE sum(qty) AS q GROUP BY country")


def star_except_and_struct_star(spark, tmp):
    return _sql(
        spark,
        "SELECT * EXCEPT (ts, tags, s), s.* FROM (SELECT *, named_struct('a', qty, 'b', status) AS s FROM orders) WHERE id < 3",
    )


def named_windows(spark, tmp):
    return _sql(
        spark,
        "SELECT id, sum(qty) OVER w, lag(amount, 1, 0) OVER w, first_value(status) IGNORE NULLS OVER w FROM orders WINDOW w AS (PARTITION BY country ORDER BY ts)",
    )


def range_of_days(spark, tmp):
    return _sql(
        spark,
        "SELECT id, sum(amount) OVER (ORDER BY ts RANGE BETWEEN INTERVAL 30 DAYS PRECEDING AND CURRENT ROW) FROM orders",
    )


def rollup_with_labels_ordered(spark, tmp):
    return _sql(
        spark,
        "SELECT IF(grouping(country) = 1, 'all', nvl(country, '?')) AS c, status, sum(qty) FROM orders GROUP BY country, status WITH ROLLUP ORDER BY grouping_id(), 1, 2",
    )


def pivot_two_measures(spark, tmp):
    return _sql(
        spark,
        "SELECT * FROM (SELECT country, status, qty, amount FROM orders) PIVOT (sum(qty) AS q, avg(amount) AS a FOR status IN ('paid', 'open' AS pending))",
    )


def unpivot_with_nulls(spark, tmp):
    return _sql(
        spark,
        "SELECT * FROM (SELECT id, user, country FROM orders) UNPIVOT INCLUDE NULLS (v FOR k IN (user, country AS land))",
    )


def lateral_top_one(spark, tmp):
    return _sql(
        spark,
        "SELECT u.user, t.id FROM users u LEFT JOIN LATERAL (SELECT id FROM orders o WHERE o.user = u.user ORDER BY ts DESC LIMIT 1) t",
    )


def case_with_mixed_types(spark, tmp):
    return _sql(
        spark,
        "SELECT CASE WHEN qty > 3 THEN amount WHEN qty > 1 THEN qty ELSE 0.5 END, CASE status WHEN 'paid' THEN 1 END, nvl2(user, 1L, 2.5F) FROM orders",
    )


def like_any_and_escape(spark, tmp):
    return _sql(
        spark,
        "SELECT id, user LIKE ANY ('a%', '_ob') AS a, user NOT LIKE ALL ('a%', '%n') AS b, status ILIKE 'PA%', user RLIKE '^[ab]' FROM orders",
    )


def tuple_comparisons(spark, tmp):
    return _sql(
        spark,
        "SELECT id FROM orders WHERE (country, qty) IN (('NO', 2), ('SE', 3)) OR user IS NOT DISTINCT FROM NULL",
    )


def parameters_and_identifier(spark, tmp):
    return _sql(
        spark, "SELECT IDENTIFIER('country'), sum(qty) FROM IDENTIFIER('orders') GROUP BY 1"
    )


def interval_sums(spark, tmp):
    return _sql(
        spark,
        "SELECT user, max(ts) - min(ts) AS span, CAST(max(ts) - min(ts) AS long) AS s, datediff(max(ts), min(ts)), timestampdiff(HOUR, min(ts), max(ts)) FROM orders GROUP BY user",
    )


def week_and_quarter_keys(spark, tmp):
    return _sql(
        spark,
        "SELECT extract(YEAROFWEEK FROM ts), weekofyear(ts), quarter(ts), date_format(ts, 'yyyy-QQQ'), date_part('dow', ts), dayname(ts), count(*) FROM orders GROUP BY ALL",
    )


def percentiles_within_group(spark, tmp):
    return _sql(
        spark,
        "SELECT country, percentile_cont(0.9) WITHIN GROUP (ORDER BY amount), percentile_disc(0.5) WITHIN GROUP (ORDER BY qty DESC), median(amount) FROM orders GROUP BY country",
    )


def formatted_money(spark, tmp):
    return _sql(
        spark,
        "SELECT format_number(sum(amount) * 1000, 2), to_char(sum(amount), '$999,999.00'), format_string('%s: %08.2f', country, CAST(sum(amount) AS double)), lpad(count(*), 3, '0') FROM orders GROUP BY country",
    )


def values_with_casts(spark, tmp):
    return _sql(
        spark,
        "SELECT k, sum(v::int), try_sum(try_cast(w AS double)) FROM VALUES ('a', '1', 'x'), ('a', ' 2 ', '1e2'), ('b', NULL, NULL) AS t(k, v, w) GROUP BY k",
    )


def except_and_intersect_chain(spark, tmp):
    return _sql(
        spark,
        "SELECT user FROM orders INTERSECT SELECT user FROM users UNION ALL (SELECT user FROM users MINUS SELECT user FROM orders)",
    )


def natural_and_anti_joins(spark, tmp):
    return _sql(
        spark,
        "SELECT user, age, count(*) FROM orders NATURAL JOIN users ANTI JOIN (SELECT 3 AS id) USING (id) GROUP BY user, age",
    )


def cluster_and_distribute(spark, tmp):
    return _sql(
        spark,
        "SELECT count(*) FROM (SELECT * FROM (SELECT * FROM orders DISTRIBUTE BY country SORT BY ts) CLUSTER BY user)",
    )


def count_of_a_struct_and_star(spark, tmp):
    return _sql(
        spark,
        "SELECT count(DISTINCT user, country), count(DISTINCT struct(user, country)), count(ALL user), count(1) FILTER (WHERE amount IS NULL), count_if(qty BETWEEN 1 AND 3) FROM orders",
    )


def boolean_arithmetic_is_refused(spark, tmp):
    return _sql(spark, "SELECT sum(qty > 1) FROM orders")


def window_in_where_is_refused(spark, tmp):
    return _sql(spark, "SELECT id FROM orders WHERE row_number() OVER (ORDER BY id) = 1")


def bad_date_text(spark, tmp):
    return _sql(spark, "SELECT to_date(concat('2024-02-3', qty)) FROM orders")


def decimal_products(spark, tmp):
    return _sql(
        spark,
        "SELECT sum(amount * qty), avg(amount * 1.25), sum(amount) / sum(qty), sum(amount) % 7, ceil(avg(amount), 1), CAST(sum(amount) AS int) FROM orders",
    )


def named_arguments(spark, tmp):
    return _sql(spark, "SELECT mask(email, lowerChar => 'x', digitChar => NULL) FROM users")


def top_values(spark, tmp):
    return _sql(spark, "SELECT approx_top_k(country, 2) FROM orders")


def json_path_operator(spark, tmp):
    return _sql(spark, 'SELECT parse_json(\'{"a": {"b": 2}}\'):a.b::int AS b')


def table_valued_explode(spark, tmp):
    return _sql(
        spark,
        "SELECT pos, col FROM posexplode(array('a', 'b')) UNION ALL SELECT * FROM inline(array((5, 'c')))",
    )


def sorted_by_a_dropped_column_after_distinct_ordered(spark, tmp):
    o = _orders(spark)
    return o.select("id").distinct().orderBy(F.desc("ts"))


def filtered_by_a_dropped_column_after_deduplication(spark, tmp):
    o = _orders(spark)
    return (
        o.withColumn("q", F.col("qty") * 2)
        .select("id", "q")
        .dropDuplicates(["id"])
        .where(o.qty > 2)
    )


def last_map_key_wins(spark, tmp):
    o = _orders(spark)
    spark.conf.set("spark.sql.mapKeyDedupPolicy", "LAST_WIN")
    return o.select(
        F.create_map(F.lit("a"), "id", F.lit("b"), "qty", F.lit("a"), "qty"),
        F.map_concat(F.create_map("id", "user"), F.create_map("qty", "status")),
        F.str_to_map(F.lit("a:1,b:2,a:3")),
    )


def dictionary_aggregates(spark, tmp):
    o = _orders(spark)
    totals = o.groupBy("country").agg(
        {"amount": "mean", "*": "count", "ts": "max", "qty": "stddev"}
    )
    return totals.select(sorted(totals.columns))


def shortcut_aggregates(spark, tmp):
    o = _orders(spark)
    return (
        o.select("country", "qty", "amount")
        .groupBy("country")
        .sum()
        .join(o.groupBy("country").avg("qty", "id"), "country")
    )


def latest_row_by_struct(spark, tmp):
    o = _orders(spark)
    return (
        o.groupBy("user")
        .agg(F.max(F.struct("ts", "status", "amount")).alias("last"))
        .select("user", "last.*")
    )


def ordered_history(spark, tmp):
    o = _orders(spark)
    return o.groupBy("user").agg(
        F.transform(F.array_sort(F.collect_list(F.struct("ts", "id"))), lambda x: x.id).alias("ids")
    )


def map_of_totals(spark, tmp):
    o = _orders(spark)
    return (
        o.where("status IS NOT NULL")
        .groupBy("country", "status")
        .agg(F.sum("qty").alias("q"))
        .groupBy("country")
        .agg(F.map_from_entries(F.sort_array(F.collect_list(F.struct("status", "q")))))
    )


def tags_flattened(spark, tmp):
    o = _orders(spark)
    return o.groupBy("country").agg(
        F.array_join(F.array_sort(F.array_distinct(F.flatten(F.collect_list("tags")))), "+")
    )


def tag_pairs(spark, tmp):
    o = _orders(spark)
    t = o.select("id", F.explode("tags").alias("t"))
    return (
        t.alias("a")
        .join(t.alias("b"), (F.col("a.id") == F.col("b.id")) & (F.col("a.t") < F.col("b.t")))
        .groupBy("a.t", "b.t")
        .count()
    )


def null_counts_of_every_column(spark, tmp):
    o = _orders(spark)
    return o.select([F.sum(F.col(c).isNull().cast("int")).alias(c) for c in o.columns])


def forward_fill(spark, tmp):
    o = _orders(spark)
    return o.select(
        "id",
        F.last("status", ignorenulls=True).over(
            Window.orderBy("id").rowsBetween(Window.unboundedPreceding, 0)
        ),
    )


def rolling_week_in_seconds(spark, tmp):
    o = _orders(spark)
    return o.select(
        "id",
        F.avg("qty").over(
            Window.partitionBy("country")
            .orderBy(F.col("ts").cast("long"))
            .rangeBetween(-30 * 86400, 0)
        ),
    )


def sessions_by_gap(spark, tmp):
    o = _orders(spark)
    w = Window.partitionBy("user").orderBy("ts")
    gap = F.unix_timestamp("ts") - F.unix_timestamp(F.lag("ts").over(w))
    return (
        o.withColumn("s", F.sum(F.when(gap > 30 * 86400, 1).otherwise(0)).over(w))
        .groupBy("user", "s")
        .count()
    )


def recency_frequency_value(spark, tmp):
    o = _orders(spark)
    r = o.groupBy("user").agg(
        F.datediff(F.lit("2025-02-01"), F.max("ts")).alias("r"),
        F.count("*").alias("f"),
        F.sum("amount").alias("m"),
    )
    return r.select(
        "user",
        F.concat(*[F.ntile(3).over(Window.orderBy(c, "user")) for c in "rfm"]).alias("score"),
    )


def z_scores(spark, tmp):
    o = _orders(spark)
    w = Window.partitionBy("country")
    return o.select(
        "id",
        F.try_divide(F.col("amount") - F.mean("amount").over(w), F.stddev("amount").over(w)).alias(
            "z"
        ),
    )


def local_days(spark, tmp):
    o = _orders(spark)
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    return o.groupBy(
        F.to_date("ts"),
        F.hour("ts"),
        F.date_format(F.from_utc_timestamp("ts", "Asia/Kolkata"), "EEE HH:mm XXX"),
    ).count()


def weekly_windows(spark, tmp):
    o = _orders(spark)
    return (
        o.groupBy(F.window("ts", "1 week", startTime="4 days"))
        .agg(F.sum("qty"))
        .select(F.col("window.start").cast("date"), "sum(qty)")
    )


def salted_two_stage_sum(spark, tmp):
    o = _orders(spark)
    return (
        o.withColumn("salt", F.pmod(F.xxhash64("id"), F.lit(3)))
        .groupBy("country", "salt")
        .agg(F.sum("amount").alias("s"))
        .groupBy("country")
        .agg(F.sum("s"))
    )


def row_fingerprints(spark, tmp):
    o = _orders(spark)
    return o.select(
        F.sha2(
            F.concat_ws("|", *[F.coalesce(F.col(c).cast("string"), F.lit("")) for c in o.columns]),
            256,
        ),
        F.hash(*o.columns),
        F.md5(F.to_json(F.struct("*"))),
    )


def email_domains(spark, tmp):
    return (
        _users(spark)
        .groupBy(
            F.lower(F.substring_index("email", "@", -1)),
            F.regexp_extract("email", r"^(\w+)\.?(\w*)@", 2),
            F.split("email", "[@.]")[0],
        )
        .count()
    )


def full_outer_reconciliation(spark, tmp):
    o = _orders(spark)
    a, b = o.groupBy("user").count(), _users(spark)
    return a.join(b, a.user.eqNullSafe(b.user), "full").select(
        F.coalesce(a.user, b.user), a["count"], b.age.isNull()
    )


def range_join_to_bands(spark, tmp):
    o = _orders(spark)
    bands = spark.createDataFrame([(0, 10, "low"), (10, 100, "mid")], ["lo", "hi", "band"])
    return (
        o.join(F.broadcast(bands), [o.amount >= bands.lo, o.amount < bands.hi], "left")
        .groupBy("band")
        .count()
    )


def union_with_missing_columns(spark, tmp):
    o = _orders(spark)
    return (
        o.select("user", "qty")
        .unionByName(_users(spark), allowMissingColumns=True)
        .groupBy("user")
        .agg(F.sum("qty"), F.max("age"))
    )


def pivot_then_fill(spark, tmp):
    o = _orders(spark)
    return (
        o.groupBy(F.year("ts").alias("y"))
        .pivot("status")
        .agg(F.sum("qty"), F.countDistinct("user"))
        .na.fill(0)
    )


def pivot_on_dates(spark, tmp):
    o = _orders(spark)
    return o.withColumn("m", F.trunc("ts", "quarter")).groupBy("country").pivot("m").sum("amount")


def melt_measures(spark, tmp):
    o = _orders(spark)
    return (
        o.groupBy("country")
        .agg(F.sum("qty").alias("q"), F.avg("qty").alias("a"))
        .melt("country", None, "measure", "value")
    )


def replace_and_fill(spark, tmp):
    o = _orders(spark)
    return (
        o.replace({"paid": "ok", "open": None}, subset=["status"])
        .fillna({"user": "?", "amount": 0})
        .dropna(thresh=7)
        .drop("ts")
    )


def lookup_in_a_literal_map(spark, tmp):
    o = _orders(spark)
    rates = F.create_map(*[F.lit(x) for x in ["NO", 0.09, "SE", 0.087]])
    return o.groupBy("country").agg(F.round(F.sum(F.col("amount") * rates[F.col("country")]), 2))


def json_payloads(spark, tmp):
    o = _orders(spark)
    p = o.select(F.to_json(F.struct("user", "ts", "amount", "tags")).alias("j"))
    return p.select(
        F.from_json("j", "user string, ts timestamp, amount double, tags array<string>").alias("e"),
        F.get_json_object("j", "$.tags[0]"),
    )


def buckets_by_width(spark, tmp):
    o = _orders(spark)
    return o.groupBy(
        F.width_bucket("amount", F.lit(0), F.lit(100), F.lit(4)),
        (F.floor(F.col("qty") / 3) * 3).alias("from"),
    ).count()


def literal_python_values(spark, tmp):
    o = _orders(spark)
    return o.where(
        F.col("ts").between(dt.date(2024, 1, 6), dt.datetime(2024, 4, 1))
        & F.col("country").isin({"NO", "DK"})
    ).select(
        F.col("ts") + dt.timedelta(days=1, hours=2),
        F.col("amount") * Decimal("1.10"),
        F.lit([1, 2]),
    )


def nested_rows_inferred(spark, tmp):
    return (
        spark.createDataFrame(
            [Row(k=Row(a=1, b="x"), m={"p": 1.5}), Row(k=Row(a=1, b="x"), m={"p": 2.0, "q": 1.0})]
        )
        .select("k", F.explode("m"))
        .groupBy("k.b", "key")
        .sum("value")
    )


def renamed_with_awkward_names(spark, tmp):
    o = _orders(spark)
    return (
        o.withColumnsRenamed({"qty": "n.items", "user": "User Name"})
        .groupBy("User Name")
        .agg(F.sum("`n.items`"))
        .toDF("a", "b")
    )


def cast_to_a_target_schema(spark, tmp):
    o = _orders(spark)
    return (
        o.groupBy("country")
        .agg(F.count("*").alias("n"))
        .to(
            T.StructType(
                [T.StructField("N", T.DoubleType()), T.StructField("country", T.StringType())]
            )
        )
    )


def result_schema_and_nullability(spark, tmp):
    o = _orders(spark)
    o.groupBy("country", F.lit("all")).agg(
        F.count("*"),
        F.collect_set("qty"),
        F.coalesce(F.sum("qty"), F.lit(0)),
        F.struct(F.max("ts")),
    ).printSchema()


def shown_wide_and_vertical(spark, tmp):
    o = _orders(spark)
    o.orderBy("id").show(3, truncate=8)
    o.orderBy("id").show(1, vertical=True)


def to_pandas_types(spark, tmp):
    o = _orders(spark)
    p = (
        o.groupBy("country")
        .agg(F.sum("qty"), F.avg("qty"), F.sum("amount"))
        .orderBy("country")
        .toPandas()
    )
    return [p.dtypes.astype(str).tolist()[1:], p["sum(qty)"].tolist()]


def actions_on_a_result(spark, tmp):
    o = _orders(spark)
    r = o.groupBy("user").count().orderBy(F.desc("count"), "user")
    return [
        r.first().asDict(),
        r.tail(1),
        r.isEmpty(),
        r.offset(1).take(2),
        [x.user for x in r.toLocalIterator()],
        r.dtypes,
    ]


def observed_metrics(spark, tmp):
    o = _orders(spark)
    seen = Observation("seen")
    n = (
        o.observe(seen, F.count(F.lit(1)).alias("rows"), F.sum("qty").alias("qty"))
        .groupBy("country")
        .count()
        .collect()
    )
    return [len(n), seen.get]


def checkpointed(spark, tmp):
    o = _orders(spark)
    return o.groupBy("country").count().localCheckpoint().where("count > 1")


def statistics(spark, tmp):
    o = _orders(spark)
    return [
        o.stat.corr("qty", "id"),
        o.stat.cov("qty", "id"),
        o.approxQuantile(["qty", "id"], [0.25, 0.5], 0.0),
    ]


def summary_of_mixed_columns(spark, tmp):
    o = _orders(spark)
    return o.select("user", "amount", "qty").summary(
        "count", "count_distinct", "min", "75%", "mean"
    )


def subquery_columns(spark, tmp):
    o = _orders(spark)
    return (
        o.where(F.col("qty") > o.select(F.avg("qty")).scalar())
        .where(F.col("user").isin(_users(spark).select("user")))
        .select("id")
    )


def files_by_name(spark, tmp):
    o = _orders(spark)
    o.drop("tags").coalesce(1).write.partitionBy("country").csv(f"{tmp}/o", header=True)
    return (
        spark.read.csv(f"{tmp}/o", header=True)
        .groupBy(F.regexp_extract(F.input_file_name(), "country=([^/]*)", 1).alias("c"))
        .count()
    )


def saved_as_a_table(spark, tmp):
    o = _orders(spark)
    o.groupBy("country").count().write.mode("overwrite").option("path", f"{tmp}/t").saveAsTable(
        "totals"
    )
    rows = sorted(spark.table("totals").collect(), key=str)
    spark.sql("DROP TABLE totals")
    return rows


def ansi_off_report(spark, tmp):
    o = _orders(spark)
    spark.conf.set("spark.sql.ansi.enabled", False)
    return o.groupBy("country").agg(
        F.sum("amount") / F.sum(F.col("qty") - F.col("qty")),
        F.sum(F.col("user").cast("int")),
        F.max(F.col("tags")[5]),
        F.sum(F.col("id").cast("string") + 1),
    )


def legacy_date_patterns(spark, tmp):
    o = _orders(spark)
    spark.conf.set("spark.sql.legacy.timeParserPolicy", "LEGACY")
    return o.select(F.to_date(F.lit("5/1/2024"), "d/M/yyyy"))


def schema_of_a_csv_line(spark, tmp):
    o = _orders(spark)
    return o.limit(1).select(
        F.schema_of_csv(F.lit("1,2.5,x,2024-01-01,true,,3000000000")),
        F.from_csv(F.lit("1;a"), "n int, s string", {"sep": ";"}),
    )


def ambiguous_after_a_join(spark, tmp):
    o = _orders(spark)
    u = _users(spark)
    return o.join(u, o.user == u.user).groupBy("user").count()


def misspelled_aggregate_input(spark, tmp):
    o = _orders(spark)
    return o.groupBy("country").agg(F.sum("amont"))
