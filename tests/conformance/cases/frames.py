"""The DataFrame operations found before and after a group-by."""

from datetime import date, datetime
from decimal import Decimal

from pyspark.sql import Row
from pyspark.sql import functions as F


def _orders(spark):
    rows = [
        (1, 10, 5.0),
        (2, 10, 15.0),
        (3, 20, 8.0),
        (4, 40, None),
        (5, None, 2.0),
        (6, 20, float("nan")),
    ]
    return spark.createDataFrame(rows, "order int, buyer int, cost double")


def _buyers(spark):
    rows = [("Ada", 10, "north"), ("Bo", 20, None), ("Cy", 30, "north"), ("Di", None, "south")]
    return spark.createDataFrame(rows, "name string, buyer long, zone string")


def _baskets(spark):
    rows = [
        (1, ["egg", "ham", "egg"], {"egg": 2}),
        (2, [], {}),
        (3, None, None),
        (4, [None, "ham"], {"ham": None, "egg": 1}),
    ]
    return spark.createDataFrame(rows, "basket int, items array<string>, counts map<string,int>")


def inner_join_puts_the_key_first(spark, tmp):
    return _orders(spark).join(F.broadcast(_buyers(spark)), "buyer")


def left_join_then_count(spark, tmp):
    joined = _buyers(spark).join(_orders(spark), ["buyer"], "left")
    return joined.groupBy("name").agg(F.count("order"), F.count("*"), F.sum("cost"))


def semi_and_anti_joins(spark, tmp):
    semi, anti = (
        _buyers(spark).join(_orders(spark), "buyer", how).withColumn("how", F.lit(how))
        for how in ("left_semi", "left_anti")
    )
    return semi.union(anti)


def null_safe_join_drops_one_side(spark, tmp):
    orders, buyers = _orders(spark), _buyers(spark)
    return orders.join(buyers, orders.buyer.eqNullSafe(buyers.buyer)).drop(buyers.buyer)


def range_join_into_bands(spark, tmp):
    bands = spark.createDataFrame(
        [("low", 0, 8), ("mid", 8, 100), ("top", 100, 999)], "band string, lo int, hi int"
    )
    inside = (F.col("cost") >= F.col("lo")) & (F.col("cost") < F.col("hi"))
    return bands.join(_orders(spark), inside, "left").groupBy("band").agg(F.count("order"))


def cross_join_with_a_grand_total(spark, tmp):
    priced = _orders(spark).dropna()
    return priced.crossJoin(priced.agg(F.sum("cost").alias("all"))).select(
        "order", F.col("cost") / F.col("all")
    )


def union_widens_by_position(spark, tmp):
    whole = spark.createDataFrame([(1, 2), (1, 2)], "a int, b int")
    return whole.union(spark.createDataFrame([(2**40, Decimal("0.5"))], "b long, a decimal(3,1)"))


def union_by_name_fills_missing_columns(spark, tmp):
    return (
        _orders(spark)
        .unionByName(_buyers(spark), allowMissingColumns=True)
        .groupBy("buyer")
        .agg(F.count("order"), F.max("zone"))
    )


def set_operations_count_duplicates(spark, tmp):
    left = spark.createDataFrame([(v,) for v in (1, 1, 1, 2, None, None, 3)], "v int")
    right = spark.createDataFrame([(v,) for v in (1, 1, None, 4)], "v int")
    names = ("intersect", "intersectAll", "subtract", "exceptAll")
    return {
        name: [row.v for row in getattr(left, name)(right).orderBy("v").collect()] for name in names
    }


def fill_matches_types_and_nan(spark, tmp):
    joined = _orders(spark).join(_buyers(spark), "buyer", "left")
    return joined.fillna(1.9).na.fill({"zone": "none"}).replace({"Ada": "Ava"}, subset=["name"])


def explode_then_count(spark, tmp):
    return _baskets(spark).select(F.explode("items")).groupBy("col").count()


def outer_explode_of_arrays_and_maps(spark, tmp):
    positions = _baskets(spark).select("basket", "counts", F.posexplode_outer("items"))
    return positions.select("basket", "pos", "col", F.explode_outer("counts"))


def null_and_nan_sort_order(spark, tmp):
    orders = _orders(spark)
    directions = (F.asc, F.desc, F.asc_nulls_last, F.desc_nulls_first)
    return [[row.order for row in orders.orderBy(way("cost")).collect()] for way in directions]


def sort_by_a_dropped_column_ordered(spark, tmp):
    sizes = _orders(spark).groupBy("buyer").count().select("buyer")
    return sizes.orderBy(["count", "buyer"], ascending=[False, True]).offset(1).limit(2)


def show_formats_each_type(spark, tmp):
    rows = [
        (
            1e7,
            Decimal("1.50"),
            date(2024, 1, 5),
            datetime(2024, 1, 5, 6, 7, 8, 120000),
            [1, None],
            {"k": 1.0},
            (1, None),
            b"\x01\xab",
            "more than twenty characters",
        ),
        (0.0001, None, None, datetime(2024, 1, 5), [], {}, None, None, "日本\tgo"),
    ]
    schema = """x double, d decimal(5,2), day date, at timestamp, a array<int>, m map<string,double>,
        s struct<i:int,t:string>, b binary, text string"""
    spark.createDataFrame(rows, schema).show()


def show_limits_and_layouts(spark, tmp):
    totals = _orders(spark).groupBy("buyer").agg(F.sum("cost")).orderBy("buyer")
    totals.show(2)
    totals.show(1, vertical=True)
    totals.show(truncate=3)
    totals.limit(0).show()


def print_schema_of_aggregates(spark, tmp):
    spread = [
        F.count("*"),
        F.sum("order"),
        F.collect_list("cost"),
        F.max(F.struct("order", "cost")).alias("top"),
    ]
    _orders(spark).groupBy("buyer", F.lit(1).alias("one")).agg(*spread).printSchema()


def inferred_rows_cached_and_renamed(spark, tmp):
    rows = [Row(k="a", n=1, tags=["x"], at=Row(y=2.0)), Row(k="a", n=None, tags=[], at=Row(y=0.5))]
    totals = (
        spark.createDataFrame(rows)
        .groupBy("k")
        .agg(F.sum("n"), F.sum("at.y"), F.max("tags"))
        .cache()
    )
    renamed = (
        totals.withColumnRenamed("sum(n)", "n").withColumnRenamed("absent", "x").drop("absent")
    )
    seen = [
        totals.count(),
        totals.isEmpty(),
        renamed.dtypes,
        renamed.first().asDict(),
        totals.tail(1),
    ]
    totals.unpersist()
    return seen
