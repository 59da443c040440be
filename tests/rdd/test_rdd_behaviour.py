"""What RDDs promise besides Spark's answers: laziness, files, errors, and what is refused."""

import gzip
import itertools
import operator
import os
import random
import subprocess
import sys
import textwrap
from collections import defaultdict

import pytest
from pyspark import SparkFiles
from pyspark.errors import PySparkException, PythonException
from pyspark.sql import functions as F
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.plan import CachedRemoteRelation


class Unsendable(int):
    """An integer that fails the job if it crosses the shuffle."""

    def __reduce__(self):
        raise RuntimeError("A value was shuffled.")


@pytest.mark.parametrize("keys", [3, 5_000, 60_000])
def test_pair_operations_agree_with_a_dictionary(sc, keys):
    def pairs(seed):
        chance = random.Random(seed)
        for number in range(30_000):
            key = chance.randrange(keys)
            yield chance.choice([key, float(key), str(key), (key, None)]), number

    expected = defaultdict(list)
    for key, value in itertools.chain(*map(pairs, range(3))):
        expected[key].append(value)
    rdd = sc.range(3, numSlices=3).flatMap(pairs)

    def entries(rdd):
        found = rdd.collect()
        assert len(found) == len(expected)
        return dict(found)

    assert entries(rdd.groupByKey(2).mapValues(list)) == expected
    assert entries(rdd.mapValues(lambda n: [n]).reduceByKey(operator.iadd, 5)) == expected
    assert entries(rdd.groupByKey().mapValues(max)) == {k: max(v) for k, v in expected.items()}


def test_states_of_many_partitions_merge_in_order(sc):
    letters = sc.range(70, numSlices=70).map(lambda n: (n % 2, chr(48 + n)))
    expected = {key: "".join(chr(48 + n) for n in range(key, 70, 2)) for key in (0, 1)}
    assert letters.reduceByKey(operator.add, 2).collectAsMap() == expected
    assert letters.values().treeReduce(operator.add) == "".join(map(chr, range(48, 118)))


def test_values_are_combined_before_the_shuffle(sc):
    pairs = sc.range(100, numSlices=2).map(lambda n: (n % 2, Unsendable(n)))
    assert pairs.reduceByKey(operator.add).collectAsMap() == {0: 2450, 1: 2500}
    assert pairs.groupByKey().mapValues(len).collectAsMap() == {0: 50, 1: 50}
    with pytest.raises(PythonException, match="A value was shuffled"):
        pairs.groupByKey().mapValues(sum).collect()


@pytest.mark.parametrize("function", [sum, min, max])
def test_lifted_functions_ship_one_state_for_each_key_and_task(sc, function):
    result = sc.range(10_000, numSlices=2).map(lambda n: (0, n)).groupByKey().mapValues(function)
    assert result.collect() == [(0, function(range(10_000)))]
    exchanged, _ = result._node.origin.open()
    assert exchanged.agg(F.sum(F.length("chunk"))).first()[0] < 500


@pytest.mark.parametrize("key_length", [1, 3 << 20])
def test_values_that_cannot_be_lifted_count_once(sc, key_length):
    seen = sc.accumulator(0)
    pairs = sc.parallelize([1, 2, 0.5, 3], 2).map(lambda n: seen.add(1) or ("k" * key_length, n))
    assert pairs.groupByKey().mapValues(sum).values().collect() == [6.5]
    assert seen.value == 4


@pytest.mark.parametrize("last", [3, 0.5])
def test_lifting_does_not_repeat_the_effects_of_a_small_job(sc, tmp_path, last):
    def logged(n):
        with open(tmp_path / "log", "a") as log:
            log.write(".")
        return "k", n

    groups = sc.parallelize([1, 2, 4, last], 2).map(logged).groupByKey()
    assert groups.mapValues(sum).collect() == [("k", 7 + last)]
    assert groups.mapValues(len).collect() == [("k", 4)]
    assert groups.mapValues(list).collect() == [("k", [1, 2, 4, last])]
    assert (tmp_path / "log").read_text() == "...."


def test_accumulators_count_behind_dataframes_and_files(sc, tmp_path):
    seen = sc.accumulator(0)
    rows = sc.range(10, numSlices=2).map(lambda n: seen.add(1) or (n,))
    assert rows.toDF("n long").count() == seen.value == 10
    rows.saveAsTextFile(tmp_path / "out")
    assert seen.value == 20


def test_a_broadcast_reaches_udfs_and_is_a_copy(sc, spark):
    names = {0: "zero"}
    shared = sc.broadcast(names)
    names[0] = "changed"
    assert spark.range(1).select(F.udf(lambda n: shared.value[n])("id")).first()[0] == "zero"
    shared.destroy()
    with pytest.raises(Exception, match="destroyed"):
        sc.range(1).map(lambda n: shared.value[n]).collect()


def test_a_cache_fixes_its_records_until_it_is_dropped(sc):
    numbers = sc.range(4, numSlices=3).map(lambda _: random.SystemRandom().random())
    doubled = numbers.map(lambda n: 2 * n)
    first = numbers.cache().glom().collect()
    assert doubled.glom().collect() == [[2 * n for n in part] for part in first]
    assert numbers.unpersist().glom().collect() != first


def test_a_cache_is_used_by_an_earlier_shuffle_and_outlasts_that_of_a_coalesce(sc):
    numbers = sc.range(4, numSlices=2).map(lambda _: random.SystemRandom().random())
    moved = numbers.repartition(1)
    first = numbers.cache().collect()
    numbers.coalesce(9).cache().unpersist()
    assert moved.collect() == numbers.collect() == first


def test_a_dropped_cache_is_computed_again_as_it_was_defined(sc):
    step = [1]
    cached = sc.range(3).map(lambda n: n + step[0]).cache()
    step[0] = 100
    assert cached.unpersist().collect() == [1, 2, 3]


def test_a_shuffle_keeps_no_copy_of_a_broadcast(sc):
    shared = sc.broadcast(1)
    moved = sc.range(1).map(lambda n: n + shared.value).repartition(1)
    shared.destroy()
    with pytest.raises(RuntimeError, match="destroyed"):
        moved.collect()


def test_take_computes_no_more_than_it_needs(sc):
    endless = sc.range(2, numSlices=2).flatMap(lambda n: 1 / 0 if n else itertools.count())
    assert endless.take(3) == [0, 1, 2]


def test_a_long_lineage_runs(sc):
    pairs = sc.parallelize([(0, 0)], 1)
    for _ in range(250):
        pairs = pairs.reduceByKey(operator.add).mapValues(lambda n: n + 1)
    assert pairs.collect() == [(0, 250)]


def test_a_checkpoint_is_released_however_deep_within_what_is_dropped(sc, spark):
    for depth in range(25, 60):
        nest = spark.range(1).localCheckpoint()
        name = nest._plan._relation_id
        for _ in range(depth):
            nest = [nest]
        del nest
        spark.range(1).createOrReplaceTempView("next")
        gone = DataFrame(CachedRemoteRelation(name, None), spark)
        with pytest.raises(PySparkException, match="DATAFRAME_NOT_FOUND"):
            gone.collect()


def test_a_view_outlives_the_rdd_that_it_was_made_of(sc, spark):
    sc.parallelize([("a", 1), ("a", 2)]).reduceByKey(max).toDF().createOrReplaceTempView("tops")
    assert spark.sql("SELECT _2 FROM tops").first()[0] == 2


def test_rdds_follow_the_partitions_of_a_dataframe(sc, spark):
    frame = spark.createDataFrame([(n,) for n in (5, -1, None, 1, 4)], "n int")
    placed = frame.repartitionById(4, "n").rdd
    assert placed.getNumPartitions() == 4
    assert placed.map(lambda row: row.n).glom().collect() == [[None, 4], [5, 1], [], [-1]]
    with pytest.raises(PySparkException, match="must be an INT"):
        spark.range(1).repartitionById(2, "id").collect()


def test_text_files_go_out_and_come_back(sc, tmp_path):
    out = tmp_path / "out"
    sc.parallelize(["é", (1, None), b"raw", ""], 5).saveAsTextFile(out)
    parts = [f"part-0000{n}" for n in range(5)]
    assert sorted(path.name for path in out.iterdir()) == ["_SUCCESS", *parts]
    assert sc.textFile(str(out)).collect() == ["é", "(1, None)", "raw", ""]
    assert sc.textFile(f"{out}/*1,{out}/*2", 7).glom().map(len).collect().count(1) == 2
    assert sc.wholeTextFiles(out / parts[1]).collect() == [(f"file:{out / parts[1]}", "é\n")]

    with pytest.raises(PySparkException, match="PATH_ALREADY_EXISTS"):
        sc.range(3).saveAsTextFile(out)
    assert (out / parts[1]).read_text() == "é\n"


def test_no_file_in_a_folder_is_passed_over(sc, tmp_path):
    for name in ("top", "day=1/inner", "old/deep/est"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    for texts in (sc.textFile(tmp_path), sc.wholeTextFiles(tmp_path).values()):
        assert sorted(texts.collect()) == ["day=1/inner", "old/deep/est", "top"]


def test_a_failed_save_leaves_nothing(sc, tmp_path):
    with pytest.raises(PythonException, match="ZeroDivisionError"):
        sc.range(4, numSlices=2).map(lambda n: 1 / (3 - n)).saveAsTextFile(tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_compressed_text_keeps_its_order_in_more_partitions(sc, tmp_path):
    lines = [f"line {n}" for n in range(1000)]
    (tmp_path / "in.gz").write_bytes(gzip.compress("\r\n".join(lines).encode()))
    rdd = sc.textFile(tmp_path / "in.gz", minPartitions=4)
    assert rdd.glom().collect() == [lines[at : at + 250] for at in range(0, 1000, 250)]


def test_an_added_file_is_found_in_workers(sc, tmp_path):
    (tmp_path / "factor.txt").write_text("7")
    sc.addFile(str(tmp_path / "factor.txt"))

    def read(_):
        with open(SparkFiles.get("factor.txt")) as file:
            return file.read()

    assert sc.range(1).map(read).collect() == [read(0)] == ["7"]


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda rdd: rdd.map(lambda n: next(iter(()))), "StopIteration"),
        (lambda rdd: rdd.filter(lambda n: next(iter(()))), "StopIteration"),
        (lambda rdd: rdd.keyBy(abs).sortByKey(True, 1, lambda n: next(iter(()))), "StopIteration"),
        (lambda rdd: rdd.groupByKey(), "cannot unpack non-iterable int"),
        (lambda rdd: rdd.map(lambda n: (n, n, n)).reduceByKey(max), "too many values"),
        (lambda rdd: rdd.map(lambda n: ([n], n)).groupByKey(), "unhashable type: 'list'"),
        (lambda rdd: rdd.zip(rdd.filter(bool)), "shorter"),
        (lambda rdd: rdd.pipe("false", checkCode=True), "exited with status 1"),
        (lambda rdd: rdd.map(lambda n: (n / 2 if n else 0,)).toDF(), "can not accept object"),
    ],
)
def test_a_faulty_job_fails_with_its_reason(sc, job, message):
    with pytest.raises(PythonException, match=message):
        job(sc.range(4, numSlices=2)).collect()


def test_what_cannot_work_is_refused_by_name(sc):
    rdd = sc.range(3)
    for owner, name in [(rdd, "barrier"), (rdd, "saveAsSequenceFile"), (sc, "hadoopFile")]:
        with pytest.raises(NotImplementedError, match=f"does not support .*{name}"):
            getattr(owner, name)
    with pytest.raises(TypeError, match="An RDD cannot be used inside"):
        rdd.map(lambda n: rdd.count()).collect()
    with pytest.raises(ValueError, match="must be positive"):
        rdd.repartition(0)


def test_a_classic_script_runs_unchanged(keyfold_binary, tmp_path):
    (tmp_path / "words.py").write_text(
        "from pyspark import RDD\nfrom pyspark.context import SparkContext\n"
        "def split(line): return line.split()\n"
        "def count(lines: RDD[str]) -> RDD: return lines.flatMap(split).countByValue()\n"
    )
    script = """
        from pyspark import *
        from pyspark.sql import SparkSession, SQLContext
        import words

        conf = SparkConf().setMaster("yarn").setAppName("old").set("spark.default.parallelism", 3)
        sc = SparkContext(conf=conf)
        lines = sc.parallelize(["a b", "a"]).persist(StorageLevel.MEMORY_AND_DISK)
        print(sc.appName, lines.getNumPartitions(), dict(words.count(lines)))
        spark = SparkSession.builder.getOrCreate()
        print(spark is SparkSession(sc), spark.sparkContext is SparkContext.getOrCreate() is sc)
        print(SQLContext(sc).createDataFrame(lines.zipWithIndex(), ["line", "n"]).first())
        sc.stop()
        with SparkContext("local", "again") as sc:
            print(sc.appName, isinstance(sc.range(3), RDD), sc.range(3).sum())
    """
    (tmp_path / "job.py").write_text(textwrap.dedent(script))
    command = [keyfold_binary, "run", tmp_path / "job.py"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert printed.splitlines() == [
        "old 3 {'a': 2, 'b': 1}",
        "True True",
        "Row(line='a b', n=0)",
        "again True 3",
    ]


def test_keys_that_hold_none_hash_alike_on_every_machine():
    """Python 3.11 hashes `None` by its address, and every version a class."""
    script = """
        import dataclasses, keyfold
        from pyspark.rdd import portable_hash
        Box = dataclasses.make_dataclass("Box", ["size"], frozen=True)
        print([portable_hash(key) for key in (Box(None), frozenset([(None, "a")]), Box, (int,))])
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    environment = {**os.environ, "PYTHONHASHSEED": "0"}
    assert len({subprocess.check_output(command, env=environment) for _ in range(2)}) == 1


def test_only_the_columns_that_functions_pick_are_computed(sc, spark):
    rows = spark.range(4).select("id", F.lit("x").alias("tag"), F.raise_error("computed!")).rdd
    odd = rows.filter(lambda row: row.id % 2)
    assert odd.map(lambda row: row["tag"]).collect() == ["x", "x"]
    assert rows.flatMap(lambda row: row[1] * row[0]).count() == 6
    for whole in (odd, odd.map(lambda row: (row.id, row)), rows.filter(len).map(lambda r: r.id)):
        with pytest.raises(PySparkException, match="computed!"):
            whole.collect()


def test_json_lines_are_an_rdd(sc, spark):
    assert spark.range(2).toJSON().collect() == ['{"id":0}', '{"id":1}']


def test_a_broadcast_that_no_request_could_hold_is_refused_at_once(sc):
    with pytest.raises(ValueError, match="the limit is 120 MiB"):
        sc.broadcast(bytes(121 << 20))


@pytest.mark.parametrize(("function", "odd"), [(sum, 0.5), (min, float("nan")), (max, "text")])
def test_mixed_values_do_not_repeat_the_effects_of_a_large_job(sc, tmp_path, function, odd):
    def pairs(task):
        with open(tmp_path / "log", "a") as log:
            log.write(".")
        yield from ((f"{n % 2}".ljust(1000), n + task) for n in range(5000))
        yield "0".ljust(1000) if function is not max else "other", odd
        yield "0".ljust(1000), -1

    results = sc.range(2, numSlices=2).flatMap(pairs).groupByKey().mapValues(function).collect()
    assert (tmp_path / "log").read_text() == ".."
    groups = {}
    for key, value in [*pairs(0), *pairs(1)]:
        groups.setdefault(key, []).append(value)
    assert dict(results) == {key: function(values) for key, values in groups.items()}


@pytest.mark.parametrize(("ascending", "partitions"), [(True, 1), (False, 3)])
def test_a_sort_of_many_ranges_is_stable(sc, ascending, partitions):
    def key(n):
        return 500 if n % 3 == 0 else n * 7919 % 1009

    records = sc.range(30_000, numSlices=2).map(lambda n: (n, f"{n:1000}"))
    ordered = records.sortBy(lambda record: key(record[0]), ascending, partitions)
    assert ordered.keys().collect() == sorted(range(30_000), key=key, reverse=not ascending)
    assert ordered.getNumPartitions() == partitions


def test_an_iterator_passes_the_limit_on_results(sc, spark):
    spark.conf.set("spark.driver.maxResultSize", "1m")
    texts = sc.range(3000).map(lambda n: f"{n:1000}")
    with pytest.raises(Exception, match="maxResultSize"):
        texts.collect()
    assert sum(1 for _ in texts.toLocalIterator()) == 3000
