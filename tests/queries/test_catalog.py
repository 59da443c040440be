"""Temporary views, and what `spark.catalog` and SQL say about them."""

import pytest
from pyspark.errors import AnalysisException, PySparkException


def test_a_view_is_listed_described_and_dropped(spark):
    spark.createDataFrame([(1, "x")], "a int, b string").createTempView("Sales")
    (table,) = spark.catalog.listTables()
    assert (table.name, table.namespace, table.tableType) == ("sales", [], "TEMPORARY")
    assert spark.catalog.listTables(pattern="x*|y*") == []
    columns = spark.catalog.listColumns("SALES")
    assert [(column.name, column.dataType) for column in columns] == [("a", "int"), ("b", "string")]
    assert spark.sql("show tables").collect() == [("", "sales", True)]
    assert spark.sql("describe sales").collect() == [("a", "int", None), ("b", "string", None)]
    assert [spark.catalog.dropTempView("sales") for _ in range(2)] == [True, False]
    spark.sql("drop view if exists sales")
    with pytest.raises(AnalysisException, match="TABLE_OR_VIEW_NOT_FOUND"):
        spark.sql("drop view sales")


def test_a_view_is_not_replaced_unless_asked(spark):
    spark.range(1).createTempView("v")
    with pytest.raises(AnalysisException, match="TEMP_TABLE_OR_VIEW_ALREADY_EXISTS"):
        spark.range(2).createTempView("V")
    assert spark.table("v").count() == 1


def test_a_frame_can_replace_the_view_that_it_reads(spark):
    spark.range(3).createTempView("v")
    for _ in range(2):
        spark.sql("select id * 10 as id from v").createOrReplaceTempView("v")
    assert spark.table("v").collect() == [(0,), (100,), (200,)]


def test_a_view_made_in_sql_follows_the_views_that_it_names(spark):
    spark.range(3).createTempView("base")
    spark.sql("create temp view total as select count(*) from base")
    spark.range(5).createOrReplaceTempView("base")
    assert spark.table("total").first()[0] == 5


def test_only_global_views_reach_other_sessions(start_server):
    server = start_server()
    first, second = server.session(), server.session()
    first.range(2).createTempView("own")
    first.range(3).createGlobalTempView("shared")
    assert not second.catalog.tableExists("own")
    assert second.table("global_temp.shared").count() == 3
    assert second.catalog.dropGlobalTempView("shared")
    assert not first.catalog.tableExists("global_temp.shared")


def test_there_is_one_database(spark):
    assert spark.catalog.currentDatabase() == "default"
    assert [database.name for database in spark.catalog.listDatabases()] == ["default"]
    with pytest.raises(AnalysisException, match="SCHEMA_NOT_FOUND"):
        spark.catalog.setCurrentDatabase("sales")


def test_functions_of_both_kinds_exist(spark):
    exists = [spark.catalog.functionExists(name) for name in ("upper", "median", "uper")]
    assert exists == [True, True, False]


@pytest.mark.parametrize(
    ("statement", "hint"),
    [
        ("CREATE DATABASE other", "CREATE TEMPORARY VIEW"),
        ("TRUNCATE TABLE t", "as a new table"),
        ("ANALYZE TABLE t COMPUTE STATISTICS", "Leave it out"),
        ("SHOW PARTITIONS t", "lists what is supported"),
        ("SELECT * FROM read_csv('a.csv')", "FROM 'path'"),
    ],
)
def test_a_refused_statement_gets_a_hint_that_fits_it(spark, statement, hint):
    with pytest.raises(PySparkException, match=hint):
        spark.sql(statement).collect()
