"""Tables in the warehouse: what is stored where, and that only their own files are ever deleted."""

import pytest
from pyspark.errors import AnalysisException


@pytest.fixture
def spark(start_server, tmp_path):
    """On a server of its own, since tables are shared by all sessions."""
    session = start_server().session()
    session.conf.set("spark.sql.warehouse.dir", str(tmp_path / "warehouse"))
    return session


def ids(spark, table):
    return sorted(row.id for row in spark.table(table).collect())


def test_each_mode_does_what_it_says(spark):
    spark.range(2).write.saveAsTable("Totals")
    with pytest.raises(AnalysisException, match="TABLE_OR_VIEW_ALREADY_EXISTS"):
        spark.range(9).write.saveAsTable("totals")
    spark.range(9).write.mode("ignore").saveAsTable("totals")
    spark.range(1).write.mode("append").saveAsTable("totals")
    assert ids(spark, "default.totals") == [0, 0, 1]
    spark.range(5, 6).selectExpr("id", "'x' AS more").write.mode("overwrite").saveAsTable("totals")
    assert spark.table("totals").collect() == [(5, "x")]


def test_rows_are_appended_by_name_and_inserted_by_position(spark):
    spark.sql("CREATE TABLE t PARTITIONED BY (land) AS SELECT '01' AS land, 1L AS id")
    spark.sql("SELECT 'SE' AS land, 2 AS id").write.mode("append").saveAsTable("t")
    spark.sql("SELECT 3 AS land, 'FI' AS id").write.insertInto("t")
    assert sorted(spark.table("t").collect()) == [(1, "01"), (2, "SE"), (3, "FI")]
    with pytest.raises(AnalysisException, match="INSERT_COLUMN_ARITY_MISMATCH"):
        spark.sql("INSERT INTO t VALUES (4)")
    (listed,) = spark.catalog.listTables()
    assert (listed.name, listed.namespace, listed.tableType) == ("t", ["default"], "MANAGED")


def test_a_cached_table_shows_what_is_added(spark):
    spark.range(1).write.saveAsTable("t")
    spark.sql("CACHE TABLE t")
    spark.sql("INSERT INTO t VALUES (7)")
    assert ids(spark, "t") == [0, 7]


def test_a_table_of_no_rows_keeps_its_columns(spark):
    spark.range(0).selectExpr("id", "id AS k").write.partitionBy("k").saveAsTable("t")
    assert spark.table("t").groupBy("k").sum("id").collect() == []


def test_dropping_deletes_only_a_folder_in_the_warehouse(spark, tmp_path):
    spark.range(1).write.saveAsTable("managed")
    spark.range(1).write.option("path", str(tmp_path / "own")).saveAsTable("external")
    with pytest.raises(AnalysisException, match="WRONG_COMMAND_FOR_OBJECT_TYPE"):
        spark.sql("DROP VIEW managed")
    assert (tmp_path / "warehouse" / "managed").exists()
    for name in ("managed", "external"):
        spark.sql(f"DROP TABLE {name}")
    assert spark.catalog.listTables() == []
    assert not (tmp_path / "warehouse" / "managed").exists()
    assert spark.read.parquet(str(tmp_path / "own")).count() == 1


@pytest.mark.parametrize("mode", ["error", "overwrite", "append", "ignore"])
def test_a_folder_of_an_earlier_run_is_left_alone(spark, tmp_path, mode):
    folder = str(tmp_path / "warehouse" / "t")
    spark.range(3).write.parquet(folder)
    with pytest.raises(AnalysisException, match="LOCATION_ALREADY_EXISTS"):
        spark.range(1).write.mode(mode).saveAsTable("t")
    assert spark.read.parquet(folder).count() == 3


def test_a_name_cannot_lead_out_of_the_warehouse(spark):
    with pytest.raises(AnalysisException, match="INVALID_SCHEMA_OR_RELATION_NAME"):
        spark.range(1).write.saveAsTable("`../elsewhere`")


def test_the_catalog_tells_tables_from_views_and_drops_them(spark):
    spark.range(2).write.saveAsTable("kept")
    spark.range(2).createTempView("seen")
    assert [view.name for view in spark.catalog.listViews()] == ["seen"]
    spark.catalog.dropTable("kept")
    spark.catalog.dropTable("kept", ifExists=True)
    assert [table.name for table in spark.catalog.listTables()] == ["seen"]


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TABLE t USING parquet OPTIONS (path '{0}/a') LOCATION '{0}/b' AS SELECT 1",
        "CREATE TABLE t USING parquet LOCATION '{0}/a' OPTIONS (PATH '{0}/b') AS SELECT 1",
        "INSERT OVERWRITE DIRECTORY '{0}/a' USING parquet OPTIONS (path '{0}/b') SELECT 1",
        None,
    ],
)
def test_a_write_with_two_folders_goes_to_neither(spark, tmp_path, statement):
    with pytest.raises(AnalysisException, match="given twice"):
        if statement:
            spark.sql(statement.format(tmp_path))
        else:
            spark.range(1).write.option("path", str(tmp_path / "a")).save(str(tmp_path / "b"))
    assert not any((tmp_path / name).exists() for name in "ab")
