"""Seeded random group-bys give DataFusion's answers, however the rows are stored."""

import datetime
import decimal
import math
import random

import datafusion
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 24_000
FILES = 3

# The writer's options for each file.
LAYOUTS = {
    "coded": [{}] * FILES,
    "plain": [{"use_dictionary": False}] * FILES,
    # Each dictionary fills up, and the rest of its row group is plain.
    "overflowing": [{"dictionary_pagesize_limit": 256, "write_batch_size": 200}] * FILES,
    "mixed": [{}, {"use_dictionary": False}, {"write_statistics": False}],
}

KEYS = [
    *["city", "email", "phase", "digits", "tiny", "serial", "wide", "day", "price", "flag"],
    "upper(city)",
    "substr(email, 1, 2)",
    "length(email)",
    "coalesce(city, 'nowhere')",
    "nullif(city, 'Oslo')",
    "city IS NULL",
    "CASE WHEN city LIKE 'O%' THEN 'north' WHEN city IS NULL THEN 'unknown' END",
    "city || phase",
    "serial % 7",
    "try_cast(digits AS int) + 1",
]

FILTERS = [
    "TRUE",
    "city = 'Oslo'",
    "city <> 'Oslo'",
    "city IS NULL OR city > 'M'",
    "city IN ('Lima', '', 'Atlantis')",
    "email LIKE '1%' AND tiny < 50",
    "lower(phase) = 'phase 3'",
    "city = 'Atlantis'",
    "flag",
    "serial BETWEEN 5000 AND 9000",
]


AGGREGATES = [
    *["count(*)", "count(city)", "sum(tiny)", "sum(serial)", "sum(price)", "sum(x)", "avg(x)"],
    *["min(city)", "max(email)", "min(wide)", "max(day)", "max(price)", "min(upper(phase))"],
    *["count(DISTINCT city)", "count(DISTINCT email)", "count(DISTINCT wide)"],
    *["sum(DISTINCT tiny)", "avg(length(city))", "var_pop(x)", "stddev(x)", "median(x)"],
    *["bool_or(flag)", "bit_or(wide)", "covar_pop(x, tiny)"],
]

# Spark's spelling and DataFusion's, which has to be told the order of the files.
ORDERED_AGGREGATES = [
    ("first(city)", "first_value(city ORDER BY serial)"),
    ("last(email)", "last_value(email ORDER BY serial)"),
    ("max_by(city, serial)", "last_value(city ORDER BY serial)"),
    ("slice(collect_list(phase), 1, 900)", "array_slice(array_agg(phase ORDER BY serial), 1, 900)"),
    ("sort_array(collect_set(phase))", "array_sort(array_agg(DISTINCT phase))"),
]


@pytest.fixture(scope="module")
def table():
    rng = random.Random(1)
    cities = ["Oslo", "oslo", "Lima", "", "Zürich", "Llanfairpwllgwyngyll"]

    def column(value, nulls=0.1):
        return [None if rng.random() < nulls else value() for _ in range(ROWS)]

    def email():
        return f"{rng.choice([1, rng.randrange(5000)])}@example.com"

    def day():
        return datetime.date(1969, 12, 1) + datetime.timedelta(rng.randrange(90))

    return pa.table(
        {
            "serial": range(ROWS),
            "city": column(lambda: rng.choice(cities)),
            "email": column(email),
            # Each row group has values of its own.
            "phase": [f"Phase {row // 1000}" for row in range(ROWS)],
            "digits": column(lambda: rng.choice(["1", "01", "-7", "n/a"])),
            "tiny": pa.array(column(lambda: rng.randrange(-128, 128)), pa.int32()),
            "wide": column(lambda: rng.randrange(-4, 4) << rng.randrange(62), nulls=0.5),
            "day": column(day),
            "price": pa.array(
                column(lambda: decimal.Decimal(rng.randrange(-50, 300)) / 100),
                pa.decimal128(9, 2),
            ),
            "flag": column(lambda: rng.random() < 0.3),
            "x": column(lambda: rng.randrange(-4000, 4000) / 4),
        }
    )


@pytest.fixture(scope="module")
def oracle(table):
    context = datafusion.SessionContext(datafusion.SessionConfig().with_target_partitions(1))
    context.register_record_batches("t", [table.to_batches()])
    return context


@pytest.fixture(params=[*LAYOUTS, "cached", "spilling"])
def storage(request, spark, table, tmp_path):
    """Makes the table the view `t`."""
    size = ROWS // FILES
    for number, options in enumerate(LAYOUTS.get(request.param, LAYOUTS["coded"])):
        part = table.slice(number * size, size)
        pq.write_table(part, tmp_path / f"{number}.parquet", row_group_size=3000, **options)
    frame = spark.read.parquet(str(tmp_path))
    if request.param == "cached":
        frame.cache().count()
    if request.param == "spilling":
        spark.conf.set("spark.executor.memory", "8m")
    frame.createOrReplaceTempView("t")
    return request.param


def random_query(rng):
    """Spark's text and DataFusion's, and how many columns are keys."""
    keys = rng.sample(KEYS, rng.choice([0, 1, 1, 1, 2, 2, 3]))
    calls = [
        call + rng.choice(["", "", f" FILTER (WHERE {rng.choice(FILTERS)})"])
        for call in rng.sample(AGGREGATES, rng.randint(0 if keys else 1, 4))
    ]
    pairs = [(text, text) for text in keys + calls]
    if keys and rng.random() < 0.4:
        pairs.append(rng.choice(ORDERED_AGGREGATES))
    rest = f"FROM t WHERE {rng.choice(['TRUE', rng.choice(FILTERS)])}"
    if keys:
        rest += " GROUP BY " + ", ".join(str(place + 1) for place in range(len(keys)))

    def text(columns):
        return f"SELECT {', '.join(f'{c} AS c{i}' for i, c in enumerate(columns))} {rest}"

    return *map(text, zip(*pairs, strict=True)), len(keys)


def groups(result, keys):
    rows = list(zip(*(column.to_pylist() for column in result.columns), strict=True))
    by_key = {row[:keys]: row[keys:] for row in rows}
    assert len(by_key) == len(rows), "a key has two groups"
    return by_key


def same(found, expected):
    if isinstance(found, float) and isinstance(expected, float):
        return math.isclose(found, expected, rel_tol=1e-9, abs_tol=1e-6)
    return found == expected


def assert_same_groups(spark, oracle, query, oracle_query, keys):
    found = groups(spark.sql(query).toArrow(), keys)
    expected = groups(oracle.sql(oracle_query).to_arrow_table(), keys)
    assert found.keys() == expected.keys(), query
    for key, results in expected.items():
        assert all(map(same, found[key], results)), (query, key, found[key], results)


def test_random_group_bys(spark, oracle, storage):
    rng = random.Random(storage)
    for _ in range(40):
        assert_same_groups(spark, oracle, *random_query(rng))


def test_every_computed_key_under_a_filter_on_the_same_column(spark, oracle, storage):
    for key in filter(lambda key: "city" in key, KEYS):
        for condition in FILTERS[:4]:
            query = f"SELECT {key} AS k, count(*), min(city) FROM t WHERE {condition} GROUP BY 1"
            assert_same_groups(spark, oracle, query, query, keys=1)


def test_an_entry_that_no_row_reaches_raises_no_error(spark, oracle, storage):
    query = "SELECT CAST(digits AS int), count(*) FROM t WHERE digits <> 'n/a' GROUP BY 1"
    assert_same_groups(spark, oracle, query, query, keys=1)
    with pytest.raises(Exception, match="CAST_INVALID_INPUT"):
        spark.sql("SELECT CAST(digits AS int), count(*) FROM t GROUP BY 1").collect()


def test_a_group_by_of_a_group_by(spark, oracle, storage):
    query = """
        SELECT city, count(*), max(n), count(DISTINCT n)
        FROM (SELECT city, email, count(*) AS n FROM t GROUP BY city, email) GROUP BY city
    """
    assert_same_groups(spark, oracle, query, query, keys=1)


@pytest.mark.parametrize("ranking", ["row_number", "rank", "dense_rank"])
def test_top_n_per_key_needs_no_sort(spark, oracle, storage, ranking, capsys):
    rng = random.Random(storage + ranking)
    for _ in range(3):
        order = f"{rng.choice(KEYS)} {rng.choice(['ASC', 'DESC'])} NULLS "
        order += rng.choice(["FIRST", "LAST"]) + (", serial" if ranking == "row_number" else "")
        query = f"""
            SELECT * FROM (
                SELECT serial, city, email, tiny,
                    {ranking}() OVER (PARTITION BY {rng.choice(KEYS)} ORDER BY {order}) AS place
                FROM t WHERE {rng.choice(FILTERS)}
            ) WHERE place <= {rng.choice([1, 3, 40])}
        """
        assert_same_groups(spark, oracle, query, query, keys=1)
        spark.sql(query).explain()
        assert "Fold: the first rows" in capsys.readouterr().out, query
