"""Small tables that cases in several areas share. Each is also a view of the same name."""

import datetime as dt
from decimal import Decimal

NAN, INF = float("nan"), float("inf")


def _view(spark, name, rows, schema):
    frame = spark.createDataFrame(rows, schema)
    frame.createOrReplaceTempView(name)
    return frame


def orders(spark):
    rows = [
        (1, "ann", "NO", "2024-01-05 09:15:00", "19.99", 2, ["new", "web"], "paid"),
        (2, "bob", "SE", "2024-01-05 23:59:59", "5.00", 1, ["web"], "paid"),
        (3, "ann", "NO", "2024-01-31 12:00:00", "120.50", 5, [], "refunded"),
        (4, "cy", None, "2024-02-29 00:00:00", None, 0, None, "open"),
        (5, "bob", "SE", "2024-03-10 02:30:00", "42.10", 3, ["app", "sale"], "paid"),
        (6, "dee", "DK", "2024-03-31 01:30:00", "7.25", 1, ["app"], None),
        (7, "ann", "NO", "2024-12-30 18:45:10", "64.00", 4, ["web", "sale"], "paid"),
        (8, None, "SE", "2025-01-01 00:00:01", "0.00", 7, ["new"], "paid"),
    ]
    rows = [(*r[:3], dt.datetime.fromisoformat(r[3]), r[4] and Decimal(r[4]), *r[5:]) for r in rows]
    schema = """id int, user string, country string, ts timestamp, amount decimal(10,2), qty int,
        tags array<string>, status string"""
    return _view(spark, "orders", rows, schema)


def users(spark):
    rows = [("ann", 34, "Ann.Lee@Example.com"), ("bob", None, "bob@shop.se"), ("eve", 51, None)]
    return _view(spark, "users", rows, "user string, age int, email string")


def readings(spark):
    """Floats of every kind, narrow integers, numbers as text, and nested values."""
    day = dt.date
    rows = [
        (1, "a", 1.5, 0.1, 100, True, "12", day(2023, 12, 31), (1, "x"), {"p": 1}, b"\x01"),
        (2, "a", NAN, 0.2, 100, False, " 7 ", day(2024, 1, 1), (1, "x"), {"p": 2, "q": 3}, b""),
        (3, "a", -0.0, None, -128, None, "3.5", day(2024, 2, 29), (1, None), {}, None),
        (4, "b", 0.0, 2.5, None, True, None, None, None, None, b"\xff\x00"),
        (5, "b", INF, -1.0, 3, True, "1e2", day(1969, 12, 31), (None, None), {"q": None}, b"\x01"),
        (6, "B", None, None, None, None, "-4", day(2024, 1, 1), (2, "y"), {"p": 1}, b"a"),
        (7, None, -2.25, 1e10, 127, False, "0", day(2024, 6, 15), (2, "y"), {"r": 9}, b"ab"),
    ]
    schema = """n int, site string, x double, f float, tiny tinyint, ok boolean, text string,
        day date, spot struct<i:int,s:string>, counts map<string,int>, raw binary"""
    return _view(spark, "readings", rows, schema)


def query(spark, text, args=None):
    """Runs SQL on the tables that it names."""
    for table in (orders, users, readings):
        if table.__name__ in text:
            table(spark)
    return spark.sql(text, args)
