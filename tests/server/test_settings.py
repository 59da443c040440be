"""A setting that changes answers is honoured or refused; one that only tunes Spark is accepted."""

import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from tests.server.operations import condition_of


def test_defaults_are_sparks_and_return_after_unset(spark):
    assert spark.conf.get("spark.sql.shuffle.partitions") == "200"
    spark.conf.set("spark.sql.shuffle.partitions", 8)
    assert spark.conf.get("spark.sql.shuffle.partitions") == "8"
    spark.conf.unset("spark.sql.shuffle.partitions")
    assert spark.conf.get("spark.sql.shuffle.partitions") == "200"


def test_a_made_up_setting_is_unknown_until_it_is_set(spark):
    assert condition_of(lambda: spark.conf.get("my.job.stage")) == "SQL_CONF_NOT_FOUND"
    assert spark.conf.get("my.job.stage", "none") == "none"
    spark.conf.set("my.job.stage", "load")
    assert spark.conf.getAll["my.job.stage"] == "load"


@pytest.mark.parametrize(
    ("key", "value", "condition"),
    [
        ("spark.sql.ansi.enabled", "maybe", "INVALID_CONF_VALUE.TYPE_MISMATCH"),
        ("spark.sql.shuffle.partitions", "many", "INVALID_CONF_VALUE.TYPE_MISMATCH"),
        ("spark.executor.memory", "plenty", "INVALID_CONF_VALUE.TYPE_MISMATCH"),
        ("spark.sql.session.timeZone", "Mars", "INVALID_CONF_VALUE.TIME_ZONE"),
        ("spark.sql.legacy.ctePrecedencePolicy", "LEGACY", "UNSUPPORTED_FEATURE"),
        ("spark.sql.legacy.statisticalAggregate", "true", "UNSUPPORTED_FEATURE"),
        ("spark.sql.retainGroupColumns", "false", "UNSUPPORTED_FEATURE"),
    ],
)
def test_a_bad_or_unsupported_value_is_refused_and_not_kept(spark, key, value, condition):
    assert condition_of(lambda: spark.conf.set(key, value)) == condition
    assert key not in spark.conf.getAll


def test_ansi_mode_and_the_time_zone_change_answers(spark):
    frame = spark.range(1).select(F.lit("x").cast("int"), F.timestamp_seconds("id").cast("string"))
    assert condition_of(frame.collect) == "CAST_INVALID_INPUT"
    spark.conf.set("spark.sql.ansi.enabled", False)
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    assert tuple(frame.first()) == (None, "1970-01-01 09:00:00")


def test_sql_sets_shows_and_resets(spark):
    assert spark.sql("set a.b=1").collect() == [("a.b", "1")]
    assert spark.conf.get("a.b") == "1"
    spark.sql("reset a.b")
    assert spark.sql("set a.b").collect() == [("a.b", "<undefined>")]


def test_the_parquet_codec_applies_unless_an_option_overrides_it(spark, tmp_path):
    def codec(name, **options):
        spark.range(10).write.options(**options).parquet(str(tmp_path / name))
        file = next((tmp_path / name).glob("*.parquet"))
        return pq.read_metadata(file).row_group(0).column(0).compression

    spark.conf.set("spark.sql.parquet.compression.codec", "zstd")
    assert (codec("a"), codec("b", compression="gzip")) == ("ZSTD", "GZIP")
