"""The everyday group-by recipes that keyfold exists to run."""

from pyspark.sql import Window
from pyspark.sql import functions as F


def _rides(spark):
    """6,000 rides by several hundred riders, of whom rider 0 takes a quarter."""
    n = F.col("id")
    return spark.range(6000).select(
        F.when(n % 4 == 0, 0).otherwise(n * 7 % 667).alias("rider"),
        (n * 37 % 1009 / 4).alias("fare"),
        F.timestamp_seconds(1_700_000_000 + n * 45).alias("started"),
        F.concat(F.lit("trip-"), n.cast("string")).alias("note"),
    )


def _per_rider(spark):
    return (
        _rides(spark).groupBy("rider").agg(F.count("*").alias("trips"), F.sum("fare").alias("paid"))
    )


def _harvest(spark):
    rows = [
        ("Ines", "Hillside", "apple", 410),
        ("Olek", "Hillside", "apple", 455),
        ("Priya", "Hillside", "pear", 298),
        ("Bram", "Riverbend", "pear", 327),
        ("Yuki", "Riverbend", "apple", 512),
        ("Tariq", "Riverbend", "pear", 340),
        ("Noor", "Old Mill", "apple", 275),
        ("Wren", "Old Mill", "pear", 301),
        ("Kofi", "Top Field", "apple", 389),
    ]
    return spark.createDataFrame(rows, ["picker", "orchard", "fruit", "kilos"])


def count_and_sum_per_key(spark, tmp):
    return _per_rider(spark).where("rider < 25")


def list_per_key_with_a_hot_key(spark, tmp):
    lists = _rides(spark).groupBy("rider").agg(F.collect_list("note").alias("notes"))
    return lists.where("rider < 6").select(
        "rider", F.size("notes").alias("n"), F.slice(F.sort_array("notes"), 1, 3).alias("head")
    )


def collect_every_group(spark, tmp):
    rows = _per_rider(spark).collect()
    return [len(rows), sum(row.trips for row in rows), sum(row["paid"] for row in rows)]


def every_group_to_pandas(spark, tmp):
    frame = _per_rider(spark).toPandas()
    return [
        frame.shape,
        [str(t) for t in frame.dtypes],
        int(frame.trips.max()),
        float(frame.paid.sum()),
    ]


def latest_few_per_key(spark, tmp):
    newest_first = Window.partitionBy("rider").orderBy(F.col("started").desc())
    kept = (
        _rides(spark).withColumn("nth", F.row_number().over(newest_first)).filter(F.col("nth") <= 4)
    )
    return (
        kept.groupBy("rider")
        .agg(F.sort_array(F.collect_list("note")).alias("latest"))
        .where("rider < 8")
    )


def overwrite_result_as_parquet(spark, tmp):
    target = f"{tmp}/per_rider/"
    _per_rider(spark).limit(3).write.parquet(target)
    _per_rider(spark).write.mode("overwrite").parquet(target)
    return spark.read.parquet(target).agg(F.count("*"), F.sum("trips"), F.max("paid"))


def biggest_groups_only(spark, tmp):
    return _per_rider(spark).orderBy(F.col("paid").desc(), "rider").limit(12).collect()


def approximate_overview(spark, tmp):
    rides = _rides(spark)
    estimate = rides.agg(
        F.approx_count_distinct("note", 0.02).alias("notes"),
        F.expr("percentile_approx(fare, 0.5)").alias("typical"),
    )
    notes, typical = estimate.first()
    below = rides.where(F.col("fare") < typical).count()
    upto = rides.where(F.col("fare") <= typical).count()
    return [estimate.dtypes, abs(notes - 6000) <= 3 * 0.02 * 6000, below <= 3001 and upto >= 2999]


def coarser_key_by_floor(spark, tmp):
    blocks = _rides(spark).withColumn("block", F.floor(F.col("rider") / 100))
    return blocks.groupBy("block").agg(F.sum("fare"))


def show_group_sizes(spark, tmp):
    _harvest(spark).groupBy("orchard").count().orderBy("orchard").show()


def show_named_sum(spark, tmp):
    _harvest(spark).groupBy("fruit").agg(F.sum("kilos").alias("picked")).orderBy("fruit").show()


def show_rounded_mean_by_two_keys(spark, tmp):
    means = (
        _harvest(spark)
        .groupBy("orchard", "fruit")
        .agg(F.round(F.avg("kilos"), 2).alias("mean_kilos"))
    )
    means.orderBy("orchard", "fruit").show()


def show_several_statistics(spark, tmp):
    stats = (
        _harvest(spark)
        .groupBy("orchard")
        .agg(
            F.count("picker").alias("pickers"),
            F.avg("kilos").alias("mean"),
            F.min("kilos").alias("least"),
            F.max("kilos").alias("most"),
            F.round(F.stddev("kilos"), 2).alias("spread"),
            F.countDistinct("fruit").alias("fruits"),
        )
    )
    stats.orderBy("orchard").show()


def show_lists_sets_and_joined_text(spark, tmp):
    crews = (
        _harvest(spark)
        .groupBy("orchard")
        .agg(
            F.sort_array(F.collect_list("picker")).alias("crew"),
            F.sort_array(F.collect_set("fruit")).alias("grown"),
            F.concat_ws(" / ", F.sort_array(F.collect_list("picker"))).alias("roster"),
        )
    )
    crews.orderBy("orchard").show(truncate=False)


def show_pivoted_mean(spark, tmp):
    _harvest(spark).groupBy("orchard").pivot("fruit").agg(F.avg("kilos")).orderBy("orchard").show()


def arithmetic_on_aggregates(spark, tmp):
    return _harvest(spark).groupBy("orchard").agg((F.max("kilos") - F.min("kilos")).alias("gap"))


def repartition_on_the_key_first(spark, tmp):
    return _harvest(spark).repartition("orchard").groupBy("orchard").agg(F.avg("kilos"))


def salted_two_stage_sum(spark, tmp):
    salt = F.floor(F.rand() * 8).cast("string")
    spread = _harvest(spark).withColumn("shard", F.concat("orchard", F.lit("#"), salt))
    parts = spread.groupBy("shard").agg(F.sum("kilos").alias("part"))
    parts = parts.withColumn("orchard", F.expr("substring(shard, 1, length(shard) - 2)"))
    return parts.groupBy("orchard").agg(F.sum("part").alias("picked"))


def tuning_settings_are_accepted(spark, tmp):
    settings = {
        "spark.sql.adaptive.enabled": "true",
        "spark.sql.adaptive.skewJoin.enabled": "true",
        "spark.sql.shuffle.partitions": "48",
    }
    for key, value in settings.items():
        spark.conf.set(key, value)
    return [
        [spark.conf.get(key) for key in settings],
        _harvest(spark).groupBy("fruit").count().count(),
    ]


def label_for_a_missing_key(spark, tmp):
    rows = [
        ("Ines", "Hillside", 410),
        ("Bram", None, 327),
        (None, "Hillside", 120),
        ("Wren", None, 300),
    ]
    picks = spark.createDataFrame(rows, ["picker", "orchard", "kilos"])
    labelled = picks.withColumn("orchard", F.coalesce("orchard", F.lit("unlisted")))
    return labelled.groupBy("orchard").agg(F.avg("kilos"))
