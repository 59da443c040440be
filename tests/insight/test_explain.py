"""`explain` reads in the job's own words, and `EXPLAIN ANALYZE` adds what was measured."""

import re
import textwrap

from pyspark.sql import functions as F


def test_a_plan_names_columns_and_says_whose_state_grows(spark, capsys):
    visits = spark.range(1000).select(
        (F.col("id") % 7).alias("User Id"), F.col("id").alias("größe")
    )
    aggregates = [F.count("*"), F.collect_list("größe"), F.countDistinct("größe").alias("kinds")]
    visits.where(F.col("größe") > 5).groupBy("User Id").agg(*aggregates).orderBy(
        F.desc("kinds")
    ).explain()
    assert capsys.readouterr().out.strip() == textwrap.dedent("""\
        == Physical Plan ==
        Shuffle: sort by kinds DESC
        +- Fold: group by User Id
           |    with id % 7 AS User Id
           |    where id > 5
           |    count(1): fixed state, 8 bytes a group
           |    collect_list(größe): state grows with a group's rows
           |    count(DISTINCT größe): state grows with a group's distinct values
           +- Range: columns=[id], 1,000 rows""")


def test_explain_analyze_runs_the_query_and_tells_its_figures(spark):
    (plan,) = spark.sql("""
        explain analyze
        select user, collect_list(id)
        from (select *, if(id % 10 > 0, 'wh\\nale', string(id)) as user from range(500000))
        group by user
    """).first()
    assert "in 500,000 rows (3.8 MiB), out 50,001 rows" in plan
    assert "collect_list(id): state grows with a group's rows (3.8 MiB in all)" in plan
    assert re.search(r"heaviest keys: “wh\\nale” (8[6-9]|9[0-4])% \(hot\)", plan)
    assert "row_number() OVER (PARTITION BY user" in plan.partition("== Advice ==")[2]


def test_plain_explain_runs_nothing(spark):
    (plan,) = spark.sql("explain select sum(1 / (id - 5)) from range(10)").first()
    assert "fixed state" in plan and "time" not in plan
