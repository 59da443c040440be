"""Seeded group-bys with awkward keys and most kinds of aggregate give DuckDB's answers.

`--remote` runs them on Apache Spark, which shows that DuckDB is a fair judge of them.
"""

import datetime
import decimal
import math
import random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

# A pair holds Spark's spelling and DuckDB's.
KEYS = [
    *["word", "small", "big", "odd", "price", "day", "flag", "small % 3", "upper(word)"],
    *["year(day)", "price > 0", "length(word) + small", "coalesce(flag, small > 0)"],
    *["CASE WHEN x < 0 THEN 'low' WHEN x < 5 THEN word END", "round(price, 1)"],
    ("trunc(day, 'month')", "CAST(date_trunc('month', day) AS date)"),
    ("array(small, 1)", "[small, 1]"),
    ("named_struct('w', word, 'f', flag)", "{'w': word, 'f': flag}"),
]

# `{d}` may become DISTINCT, and `{f}` a FILTER clause.
AGGREGATES = [
    *[f"count({{d}} {column}) {{f}}" for column in ["word", "odd", "price", "day"]],
    *[f"{name}({{d}} {x}) {{f}}" for name in ["sum", "avg"] for x in ["small", "big", "x"]],
    *[f"{name}({x}) {{f}}" for name in ["min", "max"] for x in ["word", "odd", "price", "day"]],
    *[f"{name}({{d}} x) {{f}}" for name in ["var_samp", "var_pop", "stddev_samp", "stddev_pop"]],
    *[f"{name}({{d}} small) {{f}}" for name in ["bit_and", "bit_or", "bit_xor"]],
    *[f"{name}(x, small) {{f}}" for name in ["covar_pop", "covar_samp", "regr_avgx", "regr_sxy"]],
    *["count(*) {f}", "sum({d} price) {f}", "sum(price * small) {f}", "median(x) {f}"],
    *["bool_and(flag) {f}", "bool_or(flag) {f}", "max(x) {f} - min(small)"],
    "percentile_cont(0.3) WITHIN GROUP (ORDER BY x) {f}",
    ("max_by(word, id) {f}", "arg_max_null(word, id) {f}"),
    ("percentile(small, 0.75) {f}", "quantile_cont(small, 0.75) {f}"),
    ("count_if(flag) {f}", "count(CASE WHEN flag THEN 1 END) {f}"),
    (
        "listagg(word, '/') WITHIN GROUP (ORDER BY id DESC) {f}",
        "string_agg(word, '/' ORDER BY id DESC) {f}",
    ),
    (
        "sort_array(collect_list({d} small) {f})",
        "list_sort(list_filter(coalesce(list({d} small) {f}, []), lambda n: n IS NOT NULL))",
    ),
]

CONDITIONS = ["flag", "x > 0", "word <> 'a'", "small IN (1, 2, NULL)", "price IS NULL", "id < 0"]


def table(rng):
    rows = rng.choice([40, 600])

    def column(values, data_type):
        return pa.array([rng.choice([None, *values]) for _ in range(rows)], data_type)

    first_day = datetime.date(1969, 11, 20)
    return pa.table(
        {
            "id": range(rows),
            "word": column(["a", "A", "a ", "", "é", "a rather long word"], pa.string()),
            "small": column(range(-3, 6), pa.int32()),
            "big": column([0, -1, 1 << 31, -(1 << 40), 1 << 52], pa.int64()),
            "odd": column([0.0, -0.0, math.nan, math.inf, -math.inf, 0.1], pa.float64()),
            "x": column([n / 4 for n in range(-20, 40, 7)], pa.float64()),
            "price": column(
                [decimal.Decimal(n) / 100 for n in (-15, 0, 5, 25)], pa.decimal128(7, 2)
            ),
            "day": column([first_day + datetime.timedelta(9 * n) for n in range(8)], pa.date32()),
            "flag": column([True, False], pa.bool_()),
        }
    )


def query(seed, dialect):
    """The same seed gives the same query in each dialect: 0 is Spark's, and 1 is DuckDB's."""
    rng = random.Random(seed)

    def spelled(choice):
        return choice if isinstance(choice, str) else choice[dialect]

    def aggregate():
        condition = rng.choice(["", "", f"FILTER (WHERE {rng.choice(CONDITIONS)})"])
        return spelled(rng.choice(AGGREGATES)).format(d=rng.choice(["", "DISTINCT"]), f=condition)

    keys = [spelled(key) for key in rng.sample(KEYS, rng.choice([0, 1, 1, 2, 2, 3]))]
    names = [f"k{place}" for place in range(len(keys))]
    values = [f"{key} AS {name}" for key, name in zip(keys, names, strict=True)]
    where = rng.choice(["TRUE", "TRUE", *CONDITIONS[:-1]])
    source = f"(SELECT {', '.join(['*', *values])} FROM t WHERE {where})"
    outputs = [f"{aggregate()} AS a{place}" for place in range(rng.randint(1, 4))]
    if "'/'" in "".join(outputs):  # Spark fails on listagg beside a DISTINCT aggregate
        outputs = [output.replace("DISTINCT", "") for output in outputs]
    listed = ", ".join(names)
    if not keys:
        return f"SELECT {', '.join(outputs)} FROM {source}"
    if rng.random() < 0.4:
        sets = f"GROUPING SETS (({listed}), ({names[-1]}), ())"
        grouping = rng.choice([f"ROLLUP({listed})", f"CUBE({listed})", sets])
        outputs, values = [*outputs, f"grouping({names[0]})"], names
    else:
        ordinals = ", ".join(str(place + 1) for place in range(len(keys)))
        grouping = rng.choice([listed, ordinals, ", ".join(keys), "ALL"])
        source = f"t WHERE {where}"
    having = rng.choice(["", "", "HAVING count(*) > 2", "HAVING min(x) < 0 OR a0 IS NULL"])
    return f"SELECT {', '.join(values + outputs)} FROM {source} GROUP BY {grouping} {having}"


def flattened(value):
    """Finite numbers as floats, and any other value as its text."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return ["[", *(part for item in value for part in flattened(item)), "]"]
    if isinstance(value, (int, float, decimal.Decimal)) and math.isfinite(value):
        return [float(value)]
    return [repr(value)]


def cells(rows):
    """In an order that rounding does not change."""

    def order(row):
        return [cell if isinstance(cell, str) else f"{round(cell, 6) + 0:.7g}" for cell in row]

    return [cell for row in sorted(map(flattened, rows), key=order) for cell in row]


@pytest.mark.parametrize("seed", range(4))
def test_group_bys_agree_with_duckdb(spark, seed):
    rows, oracle = table(random.Random(seed)), duckdb.connect()
    spark.createDataFrame(rows).repartition(3).createOrReplaceTempView("t")
    oracle.from_arrow(rows).create("t")
    for number in range(50):
        ours, theirs = (query(f"{seed} {number}", dialect) for dialect in (0, 1))
        expected = cells(oracle.execute(theirs).fetchall())
        near = [x if isinstance(x, str) else pytest.approx(x, rel=1e-9, abs=1e-9) for x in expected]
        assert cells(spark.sql(ours).collect()) == near, ours


def test_null_text_among_many_different_strings_is_one_group(spark, tmp_path):
    numbers, path = range(150_000), str(tmp_path / "plain.parquet")
    text = [f"text {number}" if number % 50 else None for number in numbers]
    table = pa.table({"text": text, "small": [number % 3 for number in numbers]})
    pq.write_table(table, path, use_dictionary=False)
    groups = spark.read.parquet(path).groupBy("text", "small").count().where("count > 1")
    assert sorted(map(tuple, groups.collect())) == [(None, small, 1000) for small in range(3)]


@pytest.mark.parametrize("frequencies", [[2**63 - 1, 1], [2**63 - 1, 2**63 - 1, 5]])
def test_frequencies_of_a_percentile_must_add_up_to_a_bigint(spark, frequencies):
    rows = spark.createDataFrame(list(enumerate(frequencies)), "x long, f long")
    median = F.percentile("x", 0.5, F.col("f"))
    assert rows.where("x = 0").agg(median).first()[0] == 0
    with pytest.raises(PySparkException, match="ARITHMETIC_OVERFLOW"):
        rows.agg(median).collect()
