"""Spark SQL's grammar. Each case answers with what every one of its texts gives, or fails with."""

from pyspark.errors import PySparkException
from pyspark.sql import functions as F


def _outcomes(texts, build):
    def outcome(text):
        try:
            frame = build(text)
            columns = [f"{f.name}: {f.dataType.simpleString()}" for f in frame.schema]
            numbered = frame.toDF(*(f"c{i}" for i in range(len(columns))))
            rows = numbered.select(*(F.col(c).cast("string") for c in numbered.columns)).collect()
        except PySparkException as error:
            return error.getCondition().split(".")[0]
        return [columns, rows if "ORDER BY" in text.rpartition(")")[2] else sorted(rows, key=repr)]

    return [[text, outcome(text)] for text in texts]


def _expressions(spark, *texts):
    row = spark.sql(
        "SELECT 6 AS a, 4 AS b, 'a%c' AS s, CAST(NULL AS INT) AS n, array(named_struct('_1', 7)) AS pairs"
    )
    return _outcomes(texts, row.selectExpr)


def _statements(spark, *texts, args=None):
    sales = [
        ("north", "tea", 3, 1),
        ("north", "tea", 5, 2),
        ("north", "jam", 1, 3),
        ("south", "tea", None, 4),
        (None, "jam", 8, 5),
    ]
    schema = "area string, item string, qty int, id int"
    spark.createDataFrame(sales, schema).createOrReplaceTempView("sales")
    areas = [("north", 10), ("west", 30)]
    spark.createDataFrame(areas, "area string, rent int").createOrReplaceTempView("areas")
    return _outcomes(texts, lambda text: spark.sql(text, args))


def numbers(spark, tmp):
    return _expressions(
        spark,
        *[
            "1",
            "2147483647",
            "2147483648",
            "-2147483648",
            "9223372036854775808",
            "-9223372036854775808",
        ],
        *[
            "1.50",
            "0.05",
            ".5",
            "5.",
            "0.0",
            "007",
            "-1.5",
            "1e3",
            "1.5E-2",
            "1y",
            "1S",
            "1l",
            "1L",
            "1.5f",
            "1d",
            "1.5D",
            "1bd",
            "1.50BD",
            "1e2BD",
        ],
        *["128Y", "-128Y", "32768S", "9223372036854775808L", "1e999", "1e39F"],
        "123456789012345678901234567890123456789",
        "- 1",
        "- -1",
        "a-1",
    )


def strings(spark, tmp):
    return _expressions(
        spark,
        r"'a\tb\nc'",
        r"'it\'s'",
        "'it''s'",
        '"say ""so"""',
        "\"it's\" ' two'",
        r"'\d+\\d'",
        r"'100\%\_'",
        r"'\u00e9\101\U0001F600\uD83D\uDE00'",
        r"r'\d+\'",
        'R"\\n"',
        "'é' || '--' || '/*'",
        "hex(X'1aF')",
        "X'zz'",
        "'open",
        "/* one /* two */ */ a -- rest",
        "a /* open",
    )


def dates_and_intervals(spark, tmp):
    return _expressions(
        spark,
        "DATE '2024-02-29'",
        "DATE '2023-02-29'",
        "TIMESTAMP '2024-01-01 10:00:00+02:00'",
        "TIMESTAMP_NTZ '2024-01-01 10:00:00.5'",
        "INTERVAL 90 MINUTES",
        "INTERVAL '3' DAY",
        "INTERVAL -1 YEAR 2 MONTHS",
        "INTERVAL 1 WEEK 2 HOURS",
        "INTERVAL 1.5 SECONDS",
        "INTERVAL 250 MILLISECONDS",
        "INTERVAL '1 day 2 hours'",
        "INTERVAL '1' DAY '2' HOUR",
        "INTERVAL '-1-6' YEAR TO MONTH",
        "INTERVAL -'1 02:03:04.5' DAY TO SECOND",
        "INTERVAL '100:30' HOUR TO MINUTE",
        "INTERVAL 'soon'",
        "timestampadd(HOUR, b, TIMESTAMP '2024-01-01')",
        "datediff(day, DATE '2024-01-01', DATE '2024-03-01')",
        "datediff(DATE '2024-03-01', DATE '2024-01-01')",
        "timestampdiff('DAY', DATE '2024-01-01', DATE '2024-03-01')",
        "extract(year FROM DATE '2024-03-01')",
    )


def precedence(spark, tmp):
    return _expressions(
        spark,
        "a + b * 2 - 1",
        "a DIV b * b + 1",
        "a - b - 1",
        "-a % b",
        "a & b + 1 | 1 ^ 2",
        "a << 1 + 1 >> 1",
        "-a >>> 28",
        "~a",
        "+a",
        "s || a + b",
        "a || b = '64'",
        "NOT a = b AND a > b OR false",
        "a > 1 AND a > 2 AND a > 3 AND a > 4 AND a > 5",
        "a = n IS NULL",
        "a != b",
        "a == b",
        "a !> b",
        "! (a <=> n)",
        "a BETWEEN b AND b + 2 AND true",
        "a NOT BETWEEN 1 AND 2",
    )


def predicates(spark, tmp):
    return _expressions(
        spark,
        "n IS NOT NULL",
        "n > 1 IS NOT TRUE",
        "a > 1 IS FALSE",
        "n > 1 IS UNKNOWN",
        "n IS DISTINCT FROM a",
        "n IS NOT DISTINCT FROM n",
        "a IN (1, b + 2)",
        "a NOT IN (1, n)",
        "(a, b) IN ((6, 4), (1, 2)) AS found",
        r"s LIKE 'a\%c'",
        "s NOT ILIKE 'A!%_' ESCAPE '!'",
        "s LIKE ANY ('x%', '%c') AS found",
        "s NOT LIKE ALL ('x%', '%c') AS found",
        "s LIKE 'a' ESCAPE 'xy'",
        "s RLIKE '^a'",
        "s NOT REGEXP 'c$'",
        "CASE a WHEN 1 THEN 'one' WHEN 6 THEN 'six' END",
        "CASE WHEN n > 0 THEN 1 ELSE 2.5 END",
    )


def special_forms(spark, tmp):
    return _expressions(
        spark,
        "pairs[0]._1",
        "pairs._1[0] + 1",
        "(a, b AS c) AS row",
        "struct(a AS x, b + 1, s).col2",
        "a::string || 'x'",
        "TRY_CAST(s AS INT)",
        "substring(s FROM 2)",
        "SUBSTRING(s FROM 1 FOR 2)",
        "substr(s, 2, 1)",
        "position('c' IN s)",
        "position('c', s)",
        "trim(LEADING 'a' FROM s)",
        "trim(BOTH FROM ' x ')",
        "trim('c' FROM s)",
        "overlay(s PLACING '--' FROM 2 FOR 1)",
        "transform(array(1, 2), (x, i) -> x * a + i) AS scaled",
        "exists(pairs, p -> p._1 > a) AS found",
        "IF(a > b, 'y', 'n') answer",
        "left(s, 1)",
        "posexplode(array(5)) AS (place, value)",
        "* EXCEPT (pairs, s)",
        "a +",
        "a b c",
        "",
    )


def type_names(spark, tmp):
    names = [
        *[
            "long",
            "short",
            "byte",
            "real",
            "dec",
            "NUMERIC(5)",
            "decimal(10,2)",
            "varchar(3)",
            "timestamp_ltz",
            "void",
        ],
        "array<map<string,array<int>>>",
        "struct<a:int, `b c` string NOT NULL COMMENT 'why'>",
        "interval day to second",
        *["decimal(39,0)", "varchar", "strng", "array", "map", "struct"],
    ]
    return _expressions(spark, *(f"CAST(NULL AS {name}) AS v" for name in names))


def schemas(spark, tmp):
    texts = [
        "date date, `a.b` int",
        "a: int, b: array<string>",
        "struct<a:int,b:struct<c:long>>",
        "select string, 7d_mean double",
    ]
    return _outcomes(texts, lambda text: spark.createDataFrame([], text))


def keywords_as_names(spark, tmp):
    return _statements(
        spark,
        "SELECT top, order, interval - 1, user, values, end FROM VALUES (1, 2, 3, 4, 5, 6) t(top, order, interval, user, values, end)",
        "SELECT count(*) offset, max(qty) AS from, min(qty) limit FROM sales",
        "SELECT (values + 1), case, window FROM VALUES (1, 2, 3) t(values, case, window)",
        "SELECT 7d, 7d_mean, `a``b` FROM VALUES (1, 2) t(7d_mean, `a``b`)",
        "SELECT qty AS total-qty FROM sales",
        "SELECT 1 AS größe",
        "SELECT area, FROM sales",
        "SELECT 1;;",
        "SELECT 1; SELECT 2",
        "SELEC 1",
    )


def grouping_clauses(spark, tmp):
    return _statements(
        spark,
        "SELECT area, item, sum(qty) FROM sales GROUP BY 1, 2 ORDER BY 3 DESC, 1",
        "SELECT area, item, count(*) FROM sales GROUP BY ROLLUP(1, 2)",
        "SELECT area, item, id, count(*) FROM sales GROUP BY ROLLUP((area, item), id)",
        "SELECT area, item, grouping__id AS g, count(*) FROM sales GROUP BY area, item WITH CUBE",
        "SELECT area, item, grouping_id(), count(*) FROM sales GROUP BY item, area GROUPING SETS (area, (item))",
        "SELECT area, item, count(*) FROM sales GROUP BY GROUPING SETS (ROLLUP(area), CUBE(item), ())",
        "SELECT area, item, grouping_id(), count(*) FROM sales GROUP BY ROLLUP(area), ROLLUP(item)",
        "SELECT area, item, grouping_id(), count(*) FROM sales GROUP BY ROLLUP(area), item",
        "SELECT (id + 1) % 2, count(*) FROM sales GROUP BY CUBE((id + 1) % 2)",
        "SELECT item, count(DISTINCT area, qty), sum(ALL qty) FROM sales GROUP BY ALL",
        "SELECT item, count(*) FILTER (WHERE qty > 2) AS n FROM sales GROUP BY item HAVING n > 1",
        "SELECT first(qty IGNORE NULLS), last(area) IGNORE NULLS FROM sales WHERE id > 3",
        "SELECT DISTINCT item FROM sales ORDER BY ALL DESC",
        "SELECT area FROM sales GROUP BY 2",
        "SELECT count(sales.*) FROM sales",
    )


def window_clauses(spark, tmp):
    return _statements(
        spark,
        "SELECT id, sum(qty) OVER w AS s, rank() OVER (v) AS r FROM sales WINDOW w AS (PARTITION BY item ORDER BY id), v AS w",
        "SELECT sum(id) OVER (ORDER BY id ROWS 1 PRECEDING) FROM sales",
        "SELECT sum(id) OVER (ORDER BY id DESC RANGE BETWEEN CURRENT ROW AND 2 FOLLOWING) FROM sales",
        "SELECT id, lag(qty) IGNORE NULLS OVER (DISTRIBUTE BY 1 SORT BY id) AS before FROM sales",
        "SELECT item, sum(qty) / sum(sum(qty)) OVER () AS share FROM sales GROUP BY item",
        "SELECT id FROM sales QUALIFY row_number() OVER (PARTITION BY item ORDER BY qty DESC NULLS FIRST) = 1",
        "SELECT sum(qty) OVER w FROM sales",
        "SELECT 1 FROM sales WINDOW w AS (), w AS ()",
    )


def query_clauses(spark, tmp):
    return _statements(
        spark,
        "SELECT 1 AS v UNION SELECT 2 INTERSECT SELECT 3",
        "SELECT 1 AS v UNION ALL SELECT 1 MINUS ALL SELECT 1",
        "(SELECT id FROM sales ORDER BY id LIMIT 1) UNION ALL (SELECT 9) ORDER BY 1 DESC",
        "SELECT id FROM sales ORDER BY qty NULLS LAST LIMIT 2 OFFSET 1",
        "SELECT id FROM sales ORDER BY id LIMIT ALL",
        "SELECT id FROM sales DISTRIBUTE BY id SORT BY id",
        "SELECT item FROM sales CLUSTER BY item",
        "SELECT /*+ REPARTITION(2, item), BROADCAST(s) */ item FROM sales s WHERE id < 3",
        "SELECT /*+ COALESCE(1) */ item FROM sales GROUP BY item ORDER BY item",
        "WITH a(x) AS (SELECT 1), b (SELECT x + 1 AS y FROM a) SELECT * FROM a, b",
        "WITH a AS (SELECT 1), A AS (SELECT 2) SELECT 1",
        "SELECT ((SELECT max(id) FROM sales) + 1) AS v, ((SELECT 1) UNION (SELECT 1)) AS w",
        "SELECT id FROM sales WHERE (area, 10) IN (SELECT * FROM areas)",
        "FROM areas SELECT rent WHERE rent > 10",
        "TABLE areas",
        "VALUES 1, 2",
        "SELECT * FROM (VALUES -1, 2) t(a)",
        "SELECT * FROM VALUES (1 AS a, 2 AS b)",
        "VALUES (1, 'a'), (2, 'b') AS t(n, s) ORDER BY n DESC",
    )


def from_clauses(spark, tmp):
    return _statements(
        spark,
        "SELECT id, rent FROM sales NATURAL JOIN areas",
        "SELECT area, id FROM sales FULL OUTER JOIN areas USING (area)",
        "SELECT a.* FROM areas a ANTI JOIN sales s ON a.area = s.area",
        "SELECT count(*) FROM areas a LEFT SEMI JOIN sales s ON a.area = s.area",
        "SELECT count(*) FROM areas a, areas b JOIN sales s ON a.area = s.area",
        "SELECT count(*) FROM ((SELECT * FROM areas) a CROSS JOIN areas b)",
        "SELECT x FROM (SELECT 1, 2) t(x, y)",
        "SELECT * FROM range(1, 7, 3) AS r(v)",
        "SELECT rent, v FROM areas, LATERAL explode(array(rent, 1)) AS t(v)",
        "SELECT v, w FROM areas LATERAL VIEW explode(array(rent)) t AS v LATERAL VIEW explode(array(v + 1)) AS w",
        "SELECT count(*) FROM sales TABLESAMPLE (2 ROWS) s",
        "SELECT count(*) FROM sales TABLESAMPLE (100 PERCENT) REPEATABLE (1)",
        "SELECT * FROM (SELECT area, item, qty FROM sales) PIVOT (sum(qty) FOR (area, item) IN (('north', 'tea') nt, ('north', 'jam')))",
        "SELECT * FROM sales UNPIVOT (v FOR k IN (qty AS q, id)) u WHERE u.area = 'south'",
        "SELECT * FROM sales UNPIVOT INCLUDE NULLS ((t, v) FOR k IN ((area, qty) one, (item, id)))",
        "SELECT p.tea FROM (SELECT item, qty FROM sales) PIVOT (sum(qty) FOR item IN ('tea')) p",
        "SELECT * FROM areas NATURAL CROSS JOIN sales",
    )


def parameters(spark, tmp):
    named = {"n": 2, "key": "item", "suffix": "les"}
    return [
        *_statements(
            spark,
            "SELECT IDENTIFIER(:key), count(*) AS n FROM IDENTIFIER('sa' || :suffix) GROUP BY ALL",
            "SELECT id FROM sales WHERE id > :n ORDER BY id LIMIT :n",
            "SELECT ':n ?' AS text, :n::string AS n",
            "SELECT :missing",
            args=named,
        ),
        *_statements(spark, "SELECT ? AS a, (SELECT ?) AS b", "SELECT ?, ?, ?", args=[1, "x"]),
    ]


def commands(spark, tmp):
    return _statements(
        spark,
        "CREATE TEMPORARY VIEW v(total) AS SELECT sum(qty) FROM sales",
        "CREATE TEMP VIEW v AS SELECT 1",
        "CREATE TEMP VIEW db.v AS SELECT 1",
        "DESCRIBE v",
        "DESC QUERY SELECT 1.5 AS x",
        "SHOW COLUMNS IN areas",
        "SHOW VIEWS LIKE 'v|areas'",
        "CACHE TABLE teas AS SELECT * FROM sales WHERE item = 'tea'",
        "SELECT count(*) FROM teas",
        "UNCACHE TABLE teas",
        "DROP VIEW v",
        "DROP TABLE IF EXISTS v",
        "TABLE v",
        "SET my.key = it's a=b;",
        "SET my.key",
        "SET TIME ZONE 'Asia/Tokyo'",
        "SELECT hour(timestamp_seconds(0))",
    )


def files_in_sql(spark, tmp):
    statements = [
        f"INSERT OVERWRITE DIRECTORY '{tmp}/p' USING parquet SELECT * FROM sales",
        f"SELECT item, sum(qty) FROM parquet.`{tmp}/p` GROUP BY item",
        f"CREATE TEMP VIEW stored (id int) USING parquet OPTIONS (path '{tmp}/p')",
        "SELECT max(id) FROM stored",
    ]
    return [outcome for _, outcome in _statements(spark, *statements)]
