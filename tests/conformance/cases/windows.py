"""Window functions: ranking, offsets, frames, and the idioms built on them."""

from datetime import date, datetime
from decimal import Decimal

from pyspark.sql import Window
from pyspark.sql import functions as F


def _team():
    return Window.partitionBy("team")


def _by_game():
    return _team().orderBy("game")


def _scores(spark):
    rows = [
        ("red", 1, 10),
        ("red", 2, 30),
        ("red", 3, 30),
        ("red", 5, None),
        ("red", 9, 20),
        ("blue", 1, None),
        ("blue", 2, 7),
        ("blue", 4, 7),
        (None, 1, 50),
    ]
    return spark.createDataFrame(rows, "team string, game int, points int")


def _over(spark, window, **columns):
    return _scores(spark).withColumns(
        {name: column.over(window) for name, column in columns.items()}
    )


def ranks_with_ties_and_nulls(spark, tmp):
    window = _team().orderBy(F.desc("points"))
    return _over(
        spark,
        window,
        rank=F.rank(),
        dense=F.dense_rank(),
        percent=F.percent_rank(),
        cume=F.cume_dist(),
    )


def row_number_and_uneven_tiles(spark, tmp):
    return _over(
        spark,
        _team().orderBy(F.asc_nulls_last("points"), "game"),
        n=F.row_number(),
        third=F.ntile(3),
        tenth=F.ntile(10),
    )


def top_two_per_group_keeps_ties(spark, tmp):
    ranked = _over(spark, _team().orderBy(F.desc("points")), place=F.dense_rank())
    return ranked.where("place <= 2")


def lag_and_lead(spark, tmp):
    return _over(
        spark,
        _by_game(),
        before=F.lag("points"),
        default=F.lag("points", 1, -1),
        two_on=F.lead("points", 2, 0),
        back=F.lead("game", -1),
    )


def default_frame_includes_ties(spark, tmp):
    return _over(
        spark,
        _team().orderBy("points"),
        total=F.sum("points"),
        n=F.count("*"),
        last=F.last("points"),
    )


def running_totals(spark, tmp):
    window = _by_game().rowsBetween(Window.unboundedPreceding, Window.currentRow)
    return _over(
        spark, window, total=F.sum("points"), best=F.max("points"), seen=F.collect_list("points")
    )


def moving_frames(spark, tmp):
    return _over(
        spark,
        _by_game().rowsBetween(-1, 1),
        mean=F.avg("points"),
        low=F.min("points"),
        spread=F.stddev("points"),
    )


def range_frames_skip_gaps(spark, tmp):
    rising = _over(spark, _by_game().rangeBetween(-2, 0), recent=F.sum("points"))
    return rising.withColumn(
        "falling", F.count("*").over(_team().orderBy(F.desc("points")).rangeBetween(-10, 0))
    )


def trailing_week_of_decimals(spark, tmp):
    rows = [
        (date(2024, 2, d), Decimal(v))
        for d, v in [(1, "1.10"), (7, "2.20"), (8, "4.40"), (8, "0.01"), (29, "9.00")]
    ]
    week = Window.orderBy(F.col("day").cast("timestamp").cast("long")).rangeBetween(-6 * 86400, 0)
    spend = spark.createDataFrame(rows, "day date, cost decimal(6,2)")
    return spend.withColumns({"total": F.sum("cost").over(week), "mean": F.avg("cost").over(week)})


def fill_forward_and_nth_value(spark, tmp):
    return _over(
        spark,
        _by_game(),
        filled=F.last("points", ignorenulls=True),
        opening=F.first("points", ignorenulls=True),
        second=F.nth_value("points", 2),
        second_known=F.nth_value("points", 2, True),
    )


def whole_partition_aggregates(spark, tmp):
    wide = _over(
        spark,
        _team(),
        middle=F.median("points"),
        kinds=F.collect_set("points"),
        first=F.min_by("points", "game"),
    )
    return wide.withColumn("kinds", F.size("kinds")).withColumn(
        "share", F.col("points") / F.sum("points").over(_team())
    )


def sessions_from_gaps(spark, tmp):
    minutes = [("u", 0), ("u", 5), ("u", 35), ("u", 66), ("u", 70), ("v", 3), ("v", 200)]
    clicks = spark.createDataFrame(
        [(u, datetime(2024, 1, 1, m // 60, m % 60)) for u, m in minutes], "who string, at timestamp"
    )
    window = Window.partitionBy("who").orderBy("at")
    gap = F.unix_timestamp("at") - F.unix_timestamp(F.lag("at").over(window))
    clicks = clicks.withColumn("opens", F.when(gap.isNull() | (gap > 1800), 1).otherwise(0))
    visits = clicks.withColumn("visit", F.sum("opens").over(window)).groupBy("who", "visit")
    return visits.agg(F.count("*").alias("clicks"), (F.max("at") - F.min("at")).alias("length"))


def unbroken_streaks(spark, tmp):
    runs = _scores(spark).withColumn("run", F.col("game") - F.row_number().over(_by_game()))
    return runs.groupBy("team", "run").agg(F.min("game"), F.max("game"))


def default_column_names(spark, tmp):
    return _scores(spark).select(
        F.rank().over(_by_game()), F.sum("points").over(_team()), F.lag("points").over(_by_game())
    )
