"""Small RDD jobs whose answers `record_rdd_jobs.py` takes from real Spark.

An answer is compared by its `repr`, so `1`, `1.0` and `True` differ, and so do orders and
partitions. Every job names its partitions, since the default depends on the machine.
"""

import collections
import dataclasses
import datetime
import decimal
import operator
import random
import tempfile

from pyspark import AccumulatorParam, Row, TaskContext
from pyspark.sql import functions

JOBS = {}

KEYS = [1, 1.0, True, None, 0, False, -0.0, "1", b"1", (1, None), (1.0, None), (True, "a"), ()]
KEYS += [((1,), 2), ((1.0,), 2.0), -1, -2, 2**61, 2**61 - 1, 2.5, decimal.Decimal("2.5"), ""]


def job(function):
    JOBS[function.__name__] = function
    return function


def mixed(sc, seed=0, count=120, partitions=3):
    chance = random.Random(seed)
    return sc.parallelize([(chance.choice(KEYS), n) for n in range(count)], partitions)


def by_partition(rdd):
    return rdd.glom().collect()


@job
def reduce_by_mixed_keys(sc, spark):
    return by_partition(mixed(sc).reduceByKey(operator.add, 4))


@job
def group_by_mixed_keys(sc, spark):
    return by_partition(mixed(sc, 1).groupByKey().mapValues(list))


@job
def aggregate_by_mixed_keys_with_a_zero_that_changes(sc, spark):
    lists = mixed(sc, 2).aggregateByKey([], lambda a, v: a.append(v) or a, operator.iadd, 2)
    return by_partition(lists), by_partition(mixed(sc, 3).foldByKey(100, operator.add))


@job
def combine_by_mixed_keys(sc, spark):
    texts = mixed(sc, 4).combineByKey(str, lambda a, v: f"{a},{v}", lambda a, b: f"({a}|{b})", 5)
    return by_partition(texts)


@job
def lifted_functions_on_mixed_keys(sc, spark):
    return [by_partition(mixed(sc, 5).groupByKey(2).mapValues(f)) for f in (sum, len, min, max)]


@job
def cogroup_mixed_keys(sc, spark):
    groups = mixed(sc, 6, 30).groupWith(mixed(sc, 7, 20, 2), mixed(sc, 8, 5, 1))
    return by_partition(groups.mapValues(lambda sides: [list(side) for side in sides]))


@job
def join_mixed_keys(sc, spark):
    left, right = mixed(sc, 9, 25), mixed(sc, 10, 20, 2)
    joins = (left.join, left.leftOuterJoin, left.rightOuterJoin, left.fullOuterJoin)
    return [by_partition(join(right, 3)) for join in (*joins, left.subtractByKey)]


@job
def sets_of_mixed_keys(sc, spark):
    left, right = mixed(sc, 11, 40).keys(), mixed(sc, 12, 10).keys()
    return list(
        map(by_partition, [left.distinct(), left.intersection(right), left.subtract(right)])
    )


@job
def count_and_look_up_mixed_keys(sc, spark):
    pairs = mixed(sc, 13)
    placed = pairs.partitionBy(5)
    found = [placed.lookup(key) for key in (1.0, None, "1", (True, None), "absent")]
    return dict(pairs.countByKey()), pairs.reduceByKeyLocally(max), found, by_partition(placed)


@job
def keys_of_the_jobs_own_classes(sc, spark):
    Point = collections.namedtuple("Point", "x y")
    Box = dataclasses.make_dataclass("Box", ["size"], frozen=True)
    keys = [Point(1, None), (1, None), Box(2), Box(2.0), Row(x=1, y=None), frozenset([1, 2])]
    counts = sc.parallelize(keys * 2, 4).map(lambda key: (key, 1)).reduceByKey(operator.add, 1)
    return counts.collect(), isinstance(counts.collect()[1][0], Box)


@job
def lifting_keeps_the_rounding_of_floats(sc, spark):
    cases = [
        [1e16, 1.0, 1.0, 1.0, 1.0, 1.0],
        [1e16, 1, 1, 1, 1, 1],
        [1, 1, 1, 1, 1, 1e16],
        [2**70, 2**70, True, -1, 5, 6],
        [True],
    ]
    pairs = [sc.parallelize([("k", value) for value in values], 3) for values in cases]
    return [rdd.groupByKey().mapValues(sum).collect() for rdd in pairs]


@job
def lifting_keeps_ties_and_nans(sc, spark):
    nan = float("nan")
    cases = [
        [1, 1, nan, 0, nan, 2],
        [nan, 1, 0, 2, 3, 4],
        [1.0, 1, True, 1, 1, True],
        [{1}, {1}, {2, 3}, set(), {2}, {1, 2}],
        [(1, "b"), (1.0, "b"), (0, "z"), (2, "a"), (2.0, "a"), (0.0, "z")],
    ]
    pairs = [sc.parallelize([("k", value) for value in values], 3) for values in cases]
    return [rdd.groupByKey().mapValues(f).collect() for rdd in pairs for f in (min, max)]


@job
def pairs_may_be_lists_and_rows(sc, spark):
    pairs = sc.parallelize([["a", 1], Row(k="a", v=2), ("b", 3), "b4"], 2)
    return pairs.groupByKey().mapValues(list).collect(), pairs.partitionBy(1).collect()


@job
def partitions_of_local_data(sc, spark):
    sizes = [(0, 3), (2, 5), (7, 4), (10, 3), (100, 7), (5000, 3)]
    return [
        [len(part) for part in by_partition(sc.parallelize(kind(range(count)), partitions))]
        for count, partitions in sizes
        for kind in (list, lambda numbers: numbers)
    ]


@job
def partition_counts(sc, spark):
    a, b = mixed(sc, partitions=3), mixed(sc, partitions=2)
    placed = a.partitionBy(4)
    rdds = [a.join(b), a.union(b), a.cartesian(b), a.coalesce(9), a.distinct(), a.sortBy(str)]
    rdds += [placed.join(b.partitionBy(4)), placed.union(placed), placed.map(tuple).union(placed)]
    return [rdd.getNumPartitions() for rdd in rdds]


@job
def layouts(sc, spark):
    numbers, letters = sc.range(10, numSlices=5), sc.parallelize("abc", 2)
    rdds = [numbers.coalesce(2), numbers.coalesce(3), numbers.union(letters).union(numbers)]
    rdds += [letters.cartesian(sc.range(2, numSlices=2)), numbers.zip(numbers.map(str))]
    rdds += [letters.zipWithIndex(), letters.zipWithUniqueId()]
    return list(map(by_partition, rdds))


@job
def sorts_are_stable(sc, spark):
    pairs = sc.parallelize([(n * 7 % 5, n) for n in range(40)], 3)
    rdds = [pairs.sortByKey(), pairs.sortByKey(False, 4), pairs.sortBy(lambda p: p[1] % 3, True, 1)]
    within = pairs.repartitionAndSortWithinPartitions(2, lambda k: k // 2, False, lambda k: k % 2)
    return [rdd.collect() for rdd in rdds], by_partition(within)


@job
def seeded_samples(sc, spark):
    numbers = sc.range(60, numSlices=3)
    rdds = [numbers.sample(False, 0.2, 7), numbers.sample(True, 0.4, 7)]
    rdds += numbers.randomSplit([1, 3], 11)
    rdds.append(numbers.keyBy(lambda n: n % 2).sampleByKey(False, {0: 0.1, 1: 0.5}, 3))
    return [rdd.collect() for rdd in rdds]


@job
def actions(sc, spark):
    numbers = sc.parallelize([3, 1.5, 4, 1, 5, 9, 2.0, 6], 5)
    return [
        numbers.fold(10, operator.add),
        numbers.aggregate("z", lambda a, v: f"{a}{v}", lambda a, b: f"({a} {b})"),
        numbers.treeAggregate(10, operator.add, operator.add),
        numbers.map(str).reduce(operator.add),
        round(float(numbers.stdev()), 12),
        numbers.histogram(3),
        numbers.union(sc.parallelize([None, float("nan")], 1)).histogram([0, 2, 9]),
        (numbers.top(3), numbers.takeOrdered(2, lambda n: -n % 4), numbers.take(6)),
        (sc.emptyRDD().sum(), sc.emptyRDD().take(1), sc.emptyRDD().sortBy(str, True, 2).collect()),
    ]


@job
def accumulators_count_each_computation(sc, spark):
    seen, counts = sc.accumulator(0), []
    pairs = sc.range(10, numSlices=3).map(lambda n: seen.add(1) or (n % 2, n))
    sums, groups, cached = pairs.reduceByKey(operator.add), pairs.groupByKey(), pairs.map(tuple)
    cached.cache()
    rdds = [pairs, pairs, sums, sums, groups.mapValues(sum), groups.mapValues(len), groups]
    for rdd in [*rdds, cached, cached, cached.groupByKey()]:
        rdd.count()
        counts.append(seen.value)
    return counts


@job
def accumulators_of_other_types_and_broadcasts(sc, spark):
    class Sets(AccumulatorParam):
        def zero(self, value):
            return set()

        def addInPlace(self, first, second):
            return first | second

    names = sc.broadcast({1: "a", 2: "b"})
    met, total = sc.accumulator({"c"}, Sets()), sc.accumulator(0.5)
    sc.parallelize([1, 2, 1], 2).foreach(lambda n: met.add({names.value[n]}))
    spark.range(5).foreach(lambda row: total.add(row.id))
    return sorted(met.value), total.value


def shop(spark):
    day = datetime.datetime(2024, 2, 29, 12, 30)
    rows = [
        (1, "a", 2.5, [1, None], {"k": 1}, (7, "x"), day, day.date(), decimal.Decimal("1.50"), 3),
        (2, None, None, None, None, None, None, None, None, None),
    ]
    columns = "id long, name string, price double, items array<int>, tags map<string,int>, "
    columns += "inner struct<n:int,s:string>, at timestamp, day date, cost decimal(5,2), count int"
    return spark.createDataFrame(rows, columns)


@job
def rows_of_a_dataframe(sc, spark):
    rdd = shop(spark).rdd
    readers = [
        lambda row: (row.name, row["price"], row.inner and row.inner.s, row["count"]),
        lambda row: (row[1], row[6]),
        lambda row: (row[-1], row[:2], row.id),
        lambda row: (row.asDict(True), len(row), "id" in row, isinstance(row, Row)),
        lambda row: row.count(2),
        lambda row: [row[name] for name in ("id", "day")],
        lambda row: hasattr(row, "absent"),
        lambda row: 0,
    ]
    shuffled = rdd.keyBy(lambda row: 0).groupByKey(1).flatMap(lambda pair: pair[1])
    return rdd.collect(), [rdd.map(f).collect() for f in readers], shuffled.collect()


@job
def dataframes_of_rdds(sc, spark):
    source = shop(spark)
    frames = [
        sc.parallelize([(1, "a"), (2, None)], 2).toDF(),
        sc.parallelize([(1, None, [1.5]), (2, True, [])], 2).toDF(["id", "flag"]),
        sc.parallelize([Row(b=1, a=Row(c="x"))], 2).toDF(),
        sc.parallelize([{"b": 1, "a": "x"}, {"a": "y"}], 1).toDF(),
        sc.parallelize([[1, 2]], 1).toDF("x int, y string"),
        sc.parallelize([(None,), (3,)], 2).toDF(["n"], sampleRatio=1.0),
        spark.createDataFrame(sc.range(3, numSlices=2), "int"),
        spark.createDataFrame(sc.emptyRDD(), "x int"),
        spark.createDataFrame(source.rdd, source.schema),
        source.rdd.toDF(),
    ]
    return [(frame.schema.simpleString(), frame.collect()) for frame in frames]


@job
def variables_that_change_after_a_function_is_defined(sc, spark):
    """A union, a shuffle, a cache or a DataFrame fixes what its functions see. A map does not."""
    numbers = sc.parallelize([1, 2, 3], 2)
    united, summed, cached, late = sc.parallelize([], 1), numbers.keyBy(abs), numbers, numbers
    weights, others = [0], []
    for turn in range(3):
        weights[0] = 10**turn
        tagged = numbers.map(lambda n: (turn, n * weights[0]))  # noqa: B023
        united = united.union(tagged)
        summed = summed.mapValues(lambda n: n + weights[0]).reduceByKey(max, 2 + turn)
        cached = cached.map(lambda n: n + weights[0]).cache()
        late = late.map(lambda n: n + weights[0])
        others += [
            tagged.join(tagged, 2).keys(),
            tagged.groupByKey(2).mapValues(sum),
            tagged.sortBy(sum, False, 2),
            tagged.repartition(1),
            tagged.zip(numbers),
            tagged.toDF(["turn", "n"]),
            numbers.keyBy(abs).aggregateByKey(weights, lambda a, n: [a[0] + n], max, 1),
            numbers.keyBy(abs).partitionBy(3, lambda key: key + turn).glom(),  # noqa: B023
        ]
    weights[0] = -1
    return [result.collect() for result in (united, summed, cached, late, *others)]


@job
def a_generator_that_refills_its_record(sc, spark):
    def tagged(record):
        for record["tag"] in "abc":
            yield record

    class Twice:
        def eval(self, n):
            row = [n]
            for row[0] in (n, n + 1):
                yield row

    records = sc.parallelize([{"n": 1}, {"n": 2}], 1).flatMap(tagged)
    with tempfile.TemporaryDirectory() as folder:
        records.saveAsTextFile(f"{folder}/out")
        lines = sc.textFile(f"{folder}/out").collect()
    twice = functions.udtf(Twice, returnType="n int", useArrow=False)
    return lines, records.toDF("n int, tag string").collect(), twice(functions.lit(1)).collect()


@job
def what_a_task_knows(sc, spark):
    sc.setLocalProperty("flavour", "plum")
    flavours = sc.range(2, numSlices=2).map(lambda _: TaskContext.get().getLocalProperty("flavour"))
    groups = flavours.groupBy(str, 1).mapValues(lambda values: (values.index, values.maxindex))
    return groups.collect()


@job
def decimals_in_dataframes_of_rdds(sc, spark):
    texts = ["1.25", "-0.05", "1.35", "12345678901234567890.123456789012345675"]
    records = sc.parallelize([(n, [n]) for n in map(decimal.Decimal, texts)], 1)
    return [records.toDF(s).collect() for s in (None, "a decimal(25,1), b array<decimal(38,17)>")]


@job
def records_that_are_longer_than_pairs(sc, spark):
    left, right = sc.parallelize([(2, "b", 0), (1, "a", 0)], 2), sc.parallelize([[1, "x", 0]], 1)
    joined = [left.fullOuterJoin(right, 1), left.subtractByKey(right, 1), left.sortByKey(True, 1)]
    return [rdd.collect() for rdd in joined]


@job
def objects_that_are_yielded_again(sc, spark):
    def in_one_dict(numbers):
        record = {}
        for number in numbers:
            record["n"] = number
            yield number % 3, record

    def in_one_pair(numbers):
        pair = [None, None]
        for number in numbers:
            pair[:] = number % 3, number
            yield pair

    def add(total, record):
        return total + record["n"]

    numbers = sc.parallelize(range(20_000), 2)
    records, pairs = numbers.mapPartitions(in_one_dict), numbers.mapPartitions(in_one_pair)
    totals = [
        records.aggregateByKey(0, add, operator.add, 2),
        records.combineByKey(operator.itemgetter("n"), add, operator.add, 2),
        pairs.reduceByKey(operator.add, 2),
        pairs.foldByKey(0, operator.add, 2),
        pairs.groupByKey(2).mapValues(sum),
        pairs.groupByKey(2).mapValues(lambda values: sum(values)),
        pairs.partitionBy(2).reduceByKey(operator.add, 2),
        pairs.cogroup(records, 2).mapValues(lambda sides: sum(sides[0])),
    ]
    locally = pairs.reduceByKeyLocally(operator.add)
    return [sorted(total.collect()) for total in totals], sorted(locally.items())
