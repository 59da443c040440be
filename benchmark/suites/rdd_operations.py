"""Each family of RDD operation. A program takes the session, the table and a scratch folder, and
gives a few pairs that depend on all its records."""

from collections.abc import Callable
from operator import add
from pathlib import Path
from typing import Any

from benchmark.query import Query, Suite

Pairs = list[tuple[Any, Any]]
_QUERIES: list[Query] = []


def _checked_by(sql: str) -> Callable[[Callable[..., Pairs]], None]:
    def register(program: Callable[..., Pairs]) -> None:
        _QUERIES.append(Query(f"rdd_{program.__name__}", "orders", sql, program=program))

    return register


def _records(spark: Any, table: Path, columns: str) -> Any:
    return spark.read.parquet(str(table)).select(*columns.split()).rdd.map(tuple)


def _totals(pairs: Any) -> Pairs:
    return list(pairs.reduceByKey(add).collect())


@_checked_by("""SELECT country, sum(quantity) FROM {table}
                JOIN {customers} USING (customer_id) GROUP BY 1""")
def join_dimension(spark: Any, table: Path, scratch: Path) -> Pairs:
    customers = _records(spark, table.with_name("customers"), "customer_id country")
    return _totals(customers.join(_records(spark, table, "customer_id quantity")).values())


@_checked_by("""SELECT month, sum(coalesce(fee, 0)) FROM {table}
                LEFT JOIN {shipments} USING (order_id) GROUP BY 1""")
def join_large(spark: Any, table: Path, scratch: Path) -> Pairs:
    shipments = _records(spark, table.with_name("shipments"), "order_id fee")
    joined = _records(spark, table, "order_id month").leftOuterJoin(shipments)
    return _totals(joined.map(lambda pair: (pair[1][0], pair[1][1] or 0.0)))


@_checked_by("""SELECT known, count(*) FROM (
                    SELECT count(country) AS known FROM (SELECT DISTINCT email FROM {table})
                    FULL JOIN {customers} USING (email) GROUP BY email
                ) GROUP BY 1""")
def cogroup(spark: Any, table: Path, scratch: Path) -> Pairs:
    customers = _records(spark, table.with_name("customers"), "email country")
    groups = _records(spark, table, "email amount").cogroup(customers)
    return _totals(groups.map(lambda pair: (len(pair[1][1]), 1)))


@_checked_by("""SELECT place % 10, sum(quantity) FROM (
                    SELECT quantity, row_number() OVER (ORDER BY reference) - 1 AS place
                    FROM {table}
                ) GROUP BY 1""")
def sort_by(spark: Any, table: Path, scratch: Path) -> Pairs:
    ordered = _records(spark, table, "reference quantity").sortBy(lambda record: record[0])
    return _totals(ordered.zipWithIndex().map(lambda pair: (pair[1] % 10, pair[0][1])))


@_checked_by("SELECT 0, count(*) FROM (SELECT DISTINCT customer_id, month FROM {table})")
def distinct(spark: Any, table: Path, scratch: Path) -> Pairs:
    return [(0, _records(spark, table, "customer_id month").distinct().count())]


@_checked_by("SELECT email, avg(amount) FROM {table} GROUP BY 1")
def aggregate_by_key(spark: Any, table: Path, scratch: Path) -> Pairs:
    states = _records(spark, table, "email amount").aggregateByKey(
        (0.0, 0), lambda a, v: (a[0] + v, a[1] + 1), lambda a, b: (a[0] + b[0], a[1] + b[1])
    )
    return list(states.mapValues(lambda state: state[0] / state[1]).collect())


@_checked_by("SELECT product, sum(quantity) FROM {table} GROUP BY 1")
def text_files(spark: Any, table: Path, scratch: Path) -> Pairs:
    """Saves lines, and reads them back."""
    records = _records(spark, table, "product quantity email")
    records.map(lambda record: "{},{},{}".format(*record)).saveAsTextFile(str(scratch / "text"))
    fields = spark.sparkContext.textFile(str(scratch / "text")).map(lambda line: line.split(","))
    return _totals(fields.map(lambda field: (int(field[0]), int(field[1]))))


@_checked_by("SELECT month, sum(len(tags)) FROM {table} GROUP BY 1")
def whole_rows(spark: Any, table: Path, scratch: Path) -> Pairs:
    """`df.rdd` with every column, a timestamp and a list among them."""
    rows = spark.read.parquet(str(table)).rdd.map(lambda row: row.asDict())
    return _totals(rows.map(lambda row: (row["month"], len(row["tags"]))))


@_checked_by("SELECT product, sum(quantity * amount) FROM {table} GROUP BY 1")
def to_frame(spark: Any, table: Path, scratch: Path) -> Pairs:
    records = _records(spark, table, "product email quantity amount")
    frame = records.map(lambda r: (r[0], r[1], r[2] * r[3])).toDF(["product", "email", "total"])
    return list(map(tuple, frame.groupBy("product").sum("total").collect()))


@_checked_by("SELECT range, range * 4950 FROM range(50)")
def tiny_actions(spark: Any, table: Path, scratch: Path) -> Pairs:
    numbers = spark.sparkContext.parallelize(list(range(100))).cache()
    return [(step, numbers.map(step.__mul__).sum()) for step in range(50)]


@_checked_by("SELECT range, 10 * 2 ** 10 FROM range(10)")
def tiny_shuffles(spark: Any, table: Path, scratch: Path) -> Pairs:
    pairs = spark.sparkContext.parallelize([(n % 10, 1) for n in range(100)]).reduceByKey(add)
    # With one number of partitions Spark would not shuffle, and would compute each side anew.
    for step in range(10):
        pairs = pairs.join(pairs, 3 - step % 2).mapValues(sum)
    return list(pairs.collect())


SUITE = Suite(
    _QUERIES,
    runs=3,
    enough_seconds=1,
    together=True,
    engines={"keyfold": "rdd:KeyfoldOperations", "spark": "rdd:SparkOperations"},
)
