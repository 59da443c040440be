"""What the soak's clients do. A job raises an error unless keyfold's answer is the oracle's.

The oracle of a large job is DuckDB, which answers before the soak begins. That of a small job is
plain Python over the rows that the job has just made up.
"""

import itertools
import shutil
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import functions as F

# Each large query leaves out the rows with one of these remainders, so that answers differ.
VARIANTS = range(2)
KINDS = 50
SOME = "(SELECT * FROM events WHERE id % 11 <> {variant})"

# Each ends in a few sums that depend on every row of a large result, and on any order that it has.
QUERIES = {
    "group-by": f"""
        SELECT count(*), sum(n * n), sum(total % 1009 * (last % 13)), sum(length(word) * n)
        FROM (SELECT word, count(*) AS n, sum(amount) AS total, max(id) AS last
              FROM {SOME} GROUP BY word)""",
    "median": f"""
        SELECT count(*), sum(CAST(2 * middle AS BIGINT) * (owner % 7)), sum(words)
        FROM (SELECT owner, median(amount) AS middle, count(DISTINCT word) AS words
              FROM {SOME} GROUP BY owner)""",
    "join": f"""
        SELECT count(*), sum(a.amount % 101 * (b.id % 103)), count_if(a.word < b.word)
        FROM {SOME} a JOIN events b ON a.shuffled = b.id""",
    "window": f"""
        SELECT count(*), sum(running % 1009 * (id % 13)), count_if(earlier < word)
        FROM (SELECT id, word, sum(amount) OVER w AS running, lag(word) OVER w AS earlier
              FROM {SOME} WINDOW w AS (PARTITION BY kind ORDER BY shuffled))""",
    "sort": f"""
        SELECT count(*), sum(place % 1009 * (id % 13))
        FROM (SELECT id, row_number() OVER (ORDER BY word, id) AS place FROM {SOME})""",
    "few groups": f"SELECT kind, count(*), sum(amount), max(word) FROM {SOME} GROUP BY kind",
    "totals": f"SELECT count(*), sum(amount), sum(length(word)) FROM {SOME}",
    "part": f"SELECT count(*), sum(amount), sum(length(word)) FROM {SOME} WHERE kind < 5",
}


def prepare(folder, rows):
    """Writes the table, and gives DuckDB's answers."""
    duck = duckdb.connect()
    duck.execute(f"""
        COPY (SELECT i AS id, i * 1000003 % {rows} AS shuffled,
                     CAST(hash(i) % {KINDS} AS INT) AS kind,
                     CAST(hash(i, 1) % {rows // 8} AS BIGINT) AS owner,
                     CAST(hash(i, 2) % 10000 AS BIGINT) AS amount,
                     repeat(md5(CAST(hash(i, 3) % {rows * 2} AS VARCHAR)), 2)[:48 + i % 2] AS word
              FROM range({rows}) AS numbers(i))
        TO '{folder}/events.parquet'""")
    duck.execute(f"CREATE VIEW events AS FROM '{folder}/events.parquet'")
    return {
        (name, variant): sorted(duck.execute(query.format(variant=variant)).fetchall())
        for name, query in QUERIES.items()
        for variant in VARIANTS
    }


@dataclass
class Context:
    spark: object
    random: object
    folder: Path
    answers: dict

    def __post_init__(self):
        self.events = self.spark.read.parquet(str(self.folder / "events.parquet"))
        self.events.createOrReplaceTempView("events")

    def some(self):
        """The rows of one variant, and what gives the oracle's answer to a query of them."""
        variant = self.random.choice(VARIANTS)
        rows = self.events.where(F.col("id") % 11 != variant)
        return rows, lambda name: self.answers[name, variant]


def same(found, wanted):
    assert found == wanted, f"wrong answer: {str(found)[:300]} is not {str(wanted)[:300]}"


def rows_of(frame):
    return sorted(map(tuple, frame.collect()))


def totals_of(table):
    letters = pc.sum(pc.utf8_length(table["word"])).as_py()
    return table.num_rows, pc.sum(table["amount"]).as_py(), letters


def query(name):
    def job(context):
        variant = context.random.choice(VARIANTS)
        found = rows_of(context.spark.sql(QUERIES[name].format(variant=variant)))
        same(found, context.answers[name, variant])

    return job


def sorted_write(context):
    (rows, answer), target = context.some(), context.folder / f"written-{uuid.uuid4()}"
    rows.select("shuffled", "amount", "word").orderBy("shuffled").write.parquet(str(target))
    last, totals = -1, (0, 0, 0)
    for part in sorted(target.glob("*.parquet")):
        for batch in pq.ParquetFile(part).iter_batches():
            order = batch["shuffled"].to_numpy()
            assert last < order[0] and (order[:-1] < order[1:]).all(), "the rows are out of order"
            last, totals = order[-1], tuple(map(sum, zip(totals, totals_of(batch), strict=True)))
    shutil.rmtree(target)
    same([totals], answer("totals"))


def cache(context):
    rows, answer = context.some()
    rows = rows.select("kind", "amount", "word").cache()
    figures = F.count("*"), F.sum("amount")
    same(rows_of(rows.agg(*figures, F.sum(F.length("word")))), answer("totals"))
    same(rows_of(rows.groupBy("kind").agg(*figures, F.max("word"))), answer("few groups"))
    # The others go when the session does.
    if context.random.random() < 0.7:
        rows.unpersist()


def collect(context):
    rows, answer = context.some()
    same([totals_of(rows.where("kind < 5").toArrow())], answer("part"))


def python_over_groups(context):
    def summary(
        key: tuple[pa.Scalar, ...], batches: Iterator[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        count, amount, words = 0, 0, []
        for batch in batches:
            count, amount = count + len(batch), amount + pc.sum(batch["amount"]).as_py()
            words.append(pc.max(batch["word"]).as_py())
        row = {"kind": key[0].as_py(), "count": count, "amount": amount, "word": max(words)}
        yield pa.RecordBatch.from_pylist([row])

    rows, answer = context.some()
    groups = rows.select("kind", "amount", "word").groupBy("kind")
    found = groups.applyInArrow(summary, "kind long, count long, amount long, word string")
    same(rows_of(found), answer("few groups"))


def slow_reader(context):
    """Reads a little of a large result, dawdles, and leaves."""
    rows = context.events.select("id", "word").toLocalIterator()
    same([row.id for row in itertools.islice(rows, 1000)], list(range(1000)))
    time.sleep(context.random.uniform(0, 4))
    rows.close()


def small_range(context):
    count, keys = context.random.randrange(1, 5000), context.random.randrange(1, 9)
    frame = context.spark.range(count).groupBy(F.col("id") % keys).agg(F.sum("id"))
    wanted = [(key, sum(range(key, count, keys))) for key in range(min(keys, count))]
    same(rows_of(frame), wanted)


def small_join(context):
    names = [(key, f"name {context.random.random()}") for key in range(5)]
    count = context.random.randrange(5, 500)
    numbers = context.spark.range(count).select((F.col("id") % 5).alias("key"))
    frame = numbers.join(context.spark.createDataFrame(names, "key long, name string"), "key")
    wanted = Counter(names[number % 5][1] for number in range(count))
    same(rows_of(frame.groupBy("name").count()), sorted(wanted.items()))


def small_peek(context):
    count = context.random.randrange(1, 20)
    same([row.id for row in context.events.select("id").take(count)], list(range(count)))


def small_python(context):
    factor = context.random.randrange(100)
    times = F.udf(lambda number: number * factor, "long")
    same(rows_of(context.spark.range(100).agg(F.sum(times("id")))), [(4950 * factor,)])


def small_write(context):
    count, target = context.random.randrange(1, 500), context.folder / f"written-{uuid.uuid4()}"
    context.spark.range(count).write.parquet(str(target))
    same(sorted(pq.read_table(target)["id"].to_pylist()), list(range(count)))
    shutil.rmtree(target)


LARGE = {
    **{
        name: query(name) for name in ("group-by", "median", "join", "window", "sort", "few groups")
    },
    "sorted write": sorted_write,
    "cache": cache,
    "collect": collect,
    "Python over groups": python_over_groups,
    "slow reader": slow_reader,
}
# Each with how often it is chosen.
SMALL = {
    "small group-by": (small_range, 20),
    "small join": (small_join, 4),
    "first rows": (small_peek, 4),
    "small Python": (small_python, 1),
    "small write": (small_write, 1),
}
