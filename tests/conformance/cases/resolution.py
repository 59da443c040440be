"""How names, clauses and subqueries are resolved. Each case asks several related questions."""

from datetime import date, datetime

from pyspark.errors import PySparkException
from pyspark.sql import Window
from pyspark.sql import functions as F


def _outcome(build):
    """The schema with its nullability and the rows, or the error's condition."""
    try:
        frame = build()
        columns = [
            f"{field.name}: {field.dataType.simpleString()}{'?' * field.nullable}"
            for field in frame.schema
        ]
        return [columns, sorted(repr(tuple(row)) for row in frame.collect())]
    except PySparkException as error:
        return (error.getCondition() or "").split(".")[0]


def _tables(spark):
    staff = [
        (1, "ada", 10, 50.0, None),
        (2, "bo", 10, 30.0, 1),
        (3, "cy", 20, 30.0, 1),
        (4, "di", 20, None, 3),
        (5, "ed", None, 10.0, 3),
    ]
    teams = [(10, "ops", ["a", "b"]), (20, "lab", []), (30, "law", None), (None, "tbd", ["c"])]
    staff = spark.createDataFrame(staff, "id int, name string, team int, pay double, boss int")
    teams = spark.createDataFrame(teams, "team int, title string, tags array<string>")
    staff.createOrReplaceTempView("staff")
    teams.createOrReplaceTempView("teams")
    return staff, teams


def _queries(spark, *queries):
    _tables(spark)
    return {query: _outcome(lambda query=query: spark.sql(query)) for query in queries}


def _frames(**builds):
    return {name: _outcome(build) for name, build in builds.items()}


def qualifiers_and_stars(spark, tmp):
    return _queries(
        spark,
        "SELECT s.*, T.Title FROM staff s JOIN teams t ON s.team = t.team",
        "SELECT team, s.team, t.team FROM staff s FULL JOIN teams t USING (team)",
        "SELECT t.* FROM staff s LEFT JOIN teams t USING (team)",
        "SELECT * FROM staff NATURAL RIGHT JOIN teams",
        "SELECT team FROM staff s JOIN teams t ON s.team = t.team",
        "SELECT staff.id FROM staff s",
        "SELECT x.* FROM staff",
        "SELECT p.* EXCEPT (pay) FROM (SELECT struct(id, pay, id + 1) p FROM staff)",
        "SELECT * EXCEPT (p.id) FROM (SELECT name, struct(id, pay) p FROM staff)",
        "SELECT CAST(id AS string), struct(id, pay AS p), (struct(id)).id FROM staff",
        "SELECT a, b FROM (SELECT id, name FROM staff) t(a, b) WHERE a < 3",
        "SELECT name FROM (SELECT name FROM staff) WHERE id = 1",
        "SELECT id AS a, a + 1 AS b, b * a FROM staff",
        "SELECT id AS a, pay AS a, a + 1 FROM staff",
        "WITH staff AS (SELECT id FROM staff WHERE id < 3), two AS (SELECT * FROM staff) "
        "SELECT * FROM two a, two b",
    )


def clauses_over_groups(spark, tmp):
    return _queries(
        spark,
        "SELECT team + 1, (team + 1) * count(*) FROM staff GROUP BY team + 1",
        "SELECT team FROM staff GROUP BY team + 1",
        "SELECT name, count(*) FROM staff",
        "SELECT sum(pay) AS team FROM staff GROUP BY team HAVING team > 15",
        "SELECT sum(pay) AS pay FROM staff GROUP BY team HAVING pay > 15 AND max(pay) < 50",
        "SELECT team FROM staff GROUP BY team HAVING id > 1",
        "SELECT team, rank() OVER (ORDER BY sum(pay)) r FROM staff GROUP BY team "
        "HAVING count(*) > 1",
        "SELECT count(*) FROM staff GROUP BY team ORDER BY team DESC, min(id) LIMIT 1",
        "SELECT count(*) FROM staff GROUP BY team ORDER BY id",
        "SELECT team, count(*) FROM staff GROUP BY 2",
        "SELECT team, count(*) FROM staff GROUP BY 3",
        "SELECT team FROM staff WHERE count(*) > 1 GROUP BY team",
        "SELECT team, 7, sum(id) + team FROM staff GROUP BY ALL",
        "SELECT team, coalesce(team, -1), grouping_id(team, boss), sum(team) FROM staff "
        "GROUP BY ROLLUP(team, boss) ORDER BY grouping(boss)",
        "SELECT grouping(team) FROM staff GROUP BY team",
        "SELECT grouping(id) FROM staff GROUP BY CUBE(team)",
        "SELECT team, explode(collect_list(name)) FROM staff GROUP BY team",
        "SELECT sum(10 / (id - 1)) FILTER (WHERE id > 1) > 0 AS fine FROM staff",
        "SELECT 1 FROM staff HAVING 1 > 0",
        "SELECT name FROM staff QUALIFY row_number() OVER (PARTITION BY team ORDER BY id) = 1",
    )


def scalar_subqueries(spark, tmp):
    return _queries(
        spark,
        "SELECT id, (SELECT max(pay) FROM staff) FROM staff",
        "SELECT id, (SELECT name FROM staff b WHERE b.id = s.boss) AS b FROM staff s",
        "SELECT (SELECT name FROM staff WHERE false) AS b",
        "SELECT (SELECT id, name FROM staff) AS b",
        "SELECT id, (SELECT count(*) + 1 FROM staff o WHERE o.pay > s.pay) AS place FROM staff s",
        "SELECT title, (SELECT name FROM staff WHERE team = t.team ORDER BY id DESC LIMIT 1) AS n "
        "FROM teams t",
        "SELECT title, (SELECT count(*) FROM staff WHERE team = t.team HAVING count(*) = 0) AS n "
        "FROM teams t",
        "SELECT team FROM staff GROUP BY team HAVING sum(pay) > (SELECT avg(pay) FROM staff)",
        "SELECT sum(pay / (SELECT max(pay) FROM staff)) > 2 AS s FROM staff",
    )


def membership_subqueries(spark, tmp):
    return _queries(
        spark,
        "SELECT title FROM teams WHERE team IN (SELECT team FROM staff)",
        "SELECT title FROM teams t WHERE NOT EXISTS (SELECT * FROM staff WHERE team = t.team)",
        "SELECT title FROM teams t WHERE title = 'law' OR EXISTS "
        "(SELECT * FROM staff WHERE team = t.team AND pay > 40)",
        "SELECT title, EXISTS (SELECT * FROM staff WHERE team = t.team) AS e FROM teams t",
        "SELECT title FROM teams WHERE team NOT IN (SELECT team FROM staff WHERE false)",
        "SELECT title FROM teams WHERE team NOT IN (SELECT team FROM staff WHERE id < 3)",
        "SELECT id FROM staff s WHERE id NOT IN (SELECT boss FROM staff WHERE team = s.team)",
        "SELECT id FROM staff WHERE (team, pay) IN (SELECT team, max(pay) FROM staff GROUP BY 1)",
        "SELECT id FROM staff WHERE (team, pay) NOT IN (SELECT 20, CAST(NULL AS double))",
        "SELECT id FROM staff WHERE id IN (SELECT id, boss FROM staff)",
        "SELECT title FROM teams t WHERE EXISTS (SELECT 1 FROM staff WHERE team = t.team AND id = 1"
        " UNION ALL SELECT 1 FROM staff WHERE id * 10 = t.team AND id = 3)",
    )


def lateral_joins_and_generators(spark, tmp):
    return _queries(
        spark,
        "SELECT title, name FROM teams t, LATERAL "
        "(SELECT name FROM staff WHERE team = t.team ORDER BY id LIMIT 1)",
        "SELECT title, n FROM teams t LEFT JOIN LATERAL "
        "(SELECT count(*) n FROM staff WHERE team = t.team) c ON n > 0",
        "SELECT title, e.* FROM teams, LATERAL posexplode(tags) e(p, tag)",
        "SELECT * FROM explode(map('a', 1, 'b', NULL))",
        "SELECT * FROM range(2, 9, 3)",
        "SELECT title, inline(array(struct(team, 1 AS one), NULL)) FROM teams WHERE team = 10",
        "SELECT stack(2, 1, 'a', 2)",
        "SELECT explode(tags) t, count(*) OVER () n FROM teams",
        "SELECT explode(tags) || 'x' FROM teams",
        "SELECT explode(title) FROM teams",
        "SELECT posexplode(tags) AS (p) FROM teams",
        """SELECT json_tuple('{"a": 1, "b.c": "x"}', 'a', 'b.c', 'd')""",
        "SELECT * FROM (SELECT id, team, boss FROM staff) UNPIVOT (v FOR k IN (team AS t, boss))",
        "SELECT * FROM (SELECT team, boss, pay FROM staff) "
        "PIVOT (max(pay) FOR (team, boss) IN ((10, 1) AS a, (20, 1)))",
    )


def window_frames(spark, tmp):
    return _queries(
        spark,
        "SELECT sum(id) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING) FROM staff",
        "SELECT count(*) OVER (ORDER BY pay DESC RANGE BETWEEN 20 PRECEDING AND 0 FOLLOWING) "
        "FROM staff",
        "SELECT id, sum(id) OVER (ORDER BY date_add(DATE '2024-01-30', id) "
        "RANGE BETWEEN INTERVAL 1 DAY PRECEDING AND CURRENT ROW) s FROM staff",
        "SELECT id, sum(id) OVER (ORDER BY timestamp_seconds(id * 60) "
        "RANGE BETWEEN CURRENT ROW AND INTERVAL 2 MINUTES FOLLOWING) s FROM staff",
        "SELECT lead(boss, 2, id) OVER (ORDER BY id), nth_value(pay, 2) OVER (ORDER BY id), "
        "ntile(2) OVER (ORDER BY id), cume_dist() OVER (ORDER BY id) FROM staff",
        "SELECT id, lag(pay) IGNORE NULLS OVER (ORDER BY id) p FROM staff",
        "SELECT rank() OVER (PARTITION BY team) FROM staff",
        "SELECT rank() OVER (ORDER BY id ROWS 1 PRECEDING) FROM staff",
        "SELECT rank() FROM staff",
        "SELECT abs(id) OVER () FROM staff",
        "SELECT count(DISTINCT team) OVER () FROM staff",
        "SELECT id FROM staff WHERE rank() OVER (ORDER BY id) = 1",
        "SELECT sum(id) OVER (ORDER BY name RANGE 1 PRECEDING) FROM staff",
    )


def columns_of_frames(spark, tmp):
    staff, teams = _tables(spark)
    totals = staff.groupBy("team").agg(F.sum("pay").alias("total"))
    a, b = staff.alias("a"), staff.alias("b")
    return _frames(
        joined_to_its_totals=lambda: staff.join(totals, "team").select(staff.id, totals.total),
        aliased_self_join=lambda: a.join(b, F.col("a.boss") == F.col("b.id")).select(
            "a.name", "b.name"
        ),
        hidden_key=lambda: staff.join(teams, "team", "full").select(teams.team, staff.team),
        star_of_a_side=lambda: staff.join(teams, staff.team == teams.team).select(teams["*"]),
        through_a_union=lambda: staff.union(staff).select(staff.id),
        through_a_rollup=lambda: staff.rollup(staff.team).count().where(F.col("team").isNull()),
        filter_by_a_dropped_column=lambda: staff.select("name").where(staff.pay > 20),
        filter_by_an_aggregate=lambda: totals.where(F.count("*") > 1),
        pattern=lambda: staff.select(staff.colRegex("`.*a.`")),
        all_but_one=lambda: staff.select(staff.colRegex("`(pay)?+.+`")),
        renames_in_order=lambda: staff.withColumnsRenamed({"id": "a", "a": "b", "PAY": "id"}),
        replaced_in_any_case=lambda: staff.withColumn("PAY", F.lit(1)),
        repeated=lambda: staff.select("id", "id").select("id"),
        unknown=lambda: staff.select("nmae"),
        too_few_names=lambda: staff.toDF("a"),
        to_schema=lambda: staff.to(spark.createDataFrame([], "PAY string, x int, id long").schema),
    )


def dropped_columns_of_a_cached_frame(spark, tmp):
    staff, _ = _tables(spark)
    names = staff.select("id", "name").cache()
    try:
        return _frames(
            by_frame=lambda: names.select(staff.id),
            dropped=lambda: names.where(F.col("pay") > 40),
        )
    finally:
        names.unpersist()


def set_operations(spark, tmp):
    staff, teams = _tables(spark)
    one = spark.sql("SELECT struct(1 AS a, 'x' AS b) s, array(struct(1 AS a, 2 AS b)) l")
    other = spark.sql("SELECT array(struct(3 AS b, 4 AS a)) l, struct('y' AS b, 2 AS c) s")
    return _frames(
        widths=lambda: staff.union(teams),
        types=lambda: teams.select("tags").union(staff.select("id")),
        missing_name=lambda: staff.unionByName(teams),
        nested_by_name=lambda: one.unionByName(other, allowMissingColumns=True),
        nested_missing=lambda: one.unionByName(other),
        intersect=lambda: staff.select("team").intersect(spark.range(25)),
        maps=lambda: staff.select(F.create_map("id", "id")).distinct(),
        chain=lambda: spark.sql("SELECT 1 UNION ALL SELECT 2L UNION ALL SELECT 1 UNION SELECT 3"),
    )


def statistics_and_missing_values(spark, tmp):
    staff, _ = _tables(spark)
    return _frames(
        describe=lambda: staff.describe("name", "pay").where("summary != 'stddev'"),
        frequent=lambda: staff.freqItems(["team"], 0.2).select(F.sort_array("team_freqItems")),
        covariance=lambda: spark.createDataFrame([(round(staff.cov("id", "pay"), 6),)], "c double"),
        crosstab=lambda: staff.crosstab("team", "boss").select("team_boss", "1", "null"),
        transpose=lambda: staff.select("name", "id", "pay").transpose(),
        threshold=lambda: staff.dropna(thresh=2, subset=["team", "pay", "boss"]),
        fill=lambda: staff.fillna({"team": 0, "pay": "1.5"}),
        replace=lambda: staff.replace([10, 30], [11, 33]),
        pivot_counts=lambda: (
            staff.groupBy("team").pivot("boss", [3, 9]).agg(F.max("name"), F.count("id"))
        ),
    )


def time_windows(spark, tmp):
    rows = [("a", datetime(2024, 1, 1, 0, minute), minute) for minute in (0, 4, 9, 30)]
    events = spark.createDataFrame([*rows, ("b", None, 1)], "k string, at timestamp, v int")
    events.createOrReplaceTempView("events")
    fine = events.groupBy(F.window("at", "5 minutes")).agg(F.sum("v").alias("v"))
    gap = F.when(F.col("v") == 9, "30 minutes").otherwise("4 minutes")
    days = spark.createDataFrame([(date(1969, 12, 30),), (date(1970, 1, 9),)], "d date")
    return _frames(
        tumbling=lambda: fine,
        of_windows=lambda: fine.groupBy(F.window("window", "10 minutes")).sum("v"),
        selected=lambda: events.select("v", F.window("at", "10 minutes", "7 minutes").alias("w")),
        weeks=lambda: days.groupBy(F.window("d", "1 week", startTime="4 days")).count(),
        in_sql=lambda: spark.sql(
            "SELECT k, window.start, count(*) FROM events GROUP BY k, window(at, '10 minutes')"
        ),
        changing_gap=lambda: events.groupBy(F.session_window("at", gap), "k").count(),
    )


def splits_partition_their_input(spark, tmp):
    rows = spark.range(4000).select((F.col("id") % 1000).alias("v")).repartition(3)
    small, large = rows.randomSplit([1.0, 3.0], seed=7)
    sample = spark.range(4000).sample(0.25, seed=1)
    return [
        small.union(large).exceptAll(rows).count(),
        small.count() + large.count(),
        800 < small.count() < 1200,
        800 < sample.count() < 1200,
        sorted(sample.collect()) == sorted(sample.collect()),
        7400 < spark.range(4000).sample(True, 2.0, seed=1).count() < 8600,
        rows.sampleBy("v", {1: 1.0, 2: 0.0}, seed=1).count(),
    ]


def float_keys_of_joins_windows_and_sorts(spark, tmp):
    nan = float("nan")
    values = [(0.0, 1), (-0.0, 2), (nan, 3), (-nan, 4), (float("inf"), 5)]
    left = spark.createDataFrame(values, "x double, a int")
    right = spark.createDataFrame(values, "x double, b int")
    return _frames(
        join=lambda: left.join(right, "x").select("a", "b"),
        partition=lambda: left.select("a", F.sum("a").over(Window.partitionBy("x")).alias("s")),
        order=lambda: left.select("a", F.rank().over(Window.orderBy("x")).alias("r")),
        top=lambda: left.orderBy(F.desc("x")).limit(2).select("a"),
    )


def corners_of_grouping_and_sorting(spark, tmp):
    return _queries(
        spark,
        "SELECT team, count(*) FROM staff WHERE false GROUP BY ROLLUP(team)",
        "SELECT count(*) FROM staff WHERE false GROUP BY GROUPING SETS (())",
        "SELECT 'x' AS k FROM staff GROUP BY ALL",
        "SELECT 'x' AS k, count(*) FROM staff WHERE false GROUP BY ALL",
        "SELECT id + count(*) FROM staff GROUP BY ALL",
        "SELECT id FROM staff ORDER BY sum(id)",
        "SELECT DISTINCT team + 1 FROM staff ORDER BY team + 1",
        "SELECT DISTINCT team AS t FROM staff ORDER BY team",
        "SELECT DISTINCT team, count(*) FROM staff GROUP BY team ORDER BY count(*)",
        "SELECT team, rank() OVER (ORDER BY team) r FROM staff GROUP BY team HAVING r > 1",
        "SELECT transform(sort_array(collect_list(id)), v -> v + team) AS l FROM staff GROUP BY team",
        "SELECT count(DISTINCT *), count(*) FROM staff",
        "SELECT * FROM teams GROUP BY team, title, tags",
        "SELECT (SELECT 1) AS k, count(*) FROM staff GROUP BY 1",
        "SELECT team FROM staff s GROUP BY team HAVING EXISTS "
        "(SELECT 1 FROM teams t WHERE t.team < max(s.id) * 3)",
        "SELECT id, title FROM staff s LEFT JOIN teams t "
        "ON s.team = t.team AND t.team = (SELECT min(team) FROM teams)",
        "SELECT id, title FROM staff s LEFT JOIN teams t "
        "ON s.team = t.team AND s.id IN (SELECT boss FROM staff)",
        "SELECT team IN (SELECT team FROM staff) AS i, title FROM teams",
        "SELECT team NOT IN (SELECT team FROM staff WHERE id < 3), title FROM teams",
        "SELECT id FROM staff UNION ALL SELECT team FROM teams ORDER BY id DESC LIMIT 2",
        "SELECT id FROM staff LIMIT -1",
    )


def default_names_in_frames(spark, tmp):
    staff, teams = _tables(spark)
    nested = staff.select("team", F.struct("id", "pay").alias("s"), F.array("id").alias("l"))
    by_boss = staff.groupBy().pivot("boss", [1])
    return _frames(
        fields=lambda: nested.select("s.id", nested.s.id, F.col("s")["pay"], nested.l[0]),
        casts=lambda: nested.select(
            F.col("team").cast("long"),
            F.col("s.id").cast("long"),
            nested.s.id.cast("long"),
            F.col("team").try_cast("long"),
            F.col("team").alias("t").cast("long"),
        ),
        structs=lambda: nested.select(
            F.struct("s.id", nested.s.pay, nested.l[0], F.col("team").cast("long")),
            F.struct("s.*"),
            F.array("s.id", F.col("team").alias("t")),
        ),
        keys=lambda: nested.groupBy(nested.s.id, F.col("team").cast("long"), F.lit(3)).count(),
        cube=lambda: staff.cube(F.col("team") + 1).agg(F.count(staff["*"])),
        pivot=lambda: by_boss.agg(F.count("id"), F.sum(F.col("id") + 1), F.max("id").cast("long")),
        pivot_alias=lambda: by_boss.agg(F.count("id").alias("n")),
        pivot_first=lambda: by_boss.agg(F.lit(1)),
        window_cast=lambda: staff.select(F.sum("id").over(Window.rowsBetween(-9, 9))),
        qualified=lambda: staff.alias("s").groupBy("s.team").agg(F.max("s.id")).select("s.*"),
        dropped_by_qualifier=lambda: (
            staff.alias("s").crossJoin(teams.alias("t")).drop(F.col("t.team")).drop("s.id").limit(0)
        ),
        aggregate_in_with_column=lambda: staff.withColumn("n", F.count("*")),
        generator_in_with_column=lambda: teams.withColumn("tags", F.explode("tags")),
        map_in_with_column=lambda: teams.withColumn("x", F.explode(F.create_map("title", "team"))),
        using_twice=lambda: staff.join(teams, ["team", "team"]).limit(0),
        unpivot_expression=lambda: staff.unpivot(F.col("id") + 1, [F.col("pay") * 2], "k", "v"),
    )


def functions_without_parentheses(spark, tmp):
    return _queries(
        spark,
        "SELECT current_date > DATE '2020-01-01', user IS NULL AS nobody",
        "SELECT current_date FROM staff WHERE false",
        "SELECT current_date, user FROM (SELECT 1 AS current_date, 2 AS user)",
        "SELECT team, grouping__id, count(*) FROM staff GROUP BY CUBE(team) HAVING grouping__id = 1",
        "SELECT transform(tags, tag -> struct(tag)) FROM teams",
    )
