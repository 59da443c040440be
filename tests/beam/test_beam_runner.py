"""Pipelines as users write and run them: scripts, files, errors, options and metrics."""

import gzip
import random
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path
from typing import Any

import apache_beam as beam
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.metrics import Metrics, MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms.periodicsequence import PeriodicImpulse
from pyspark import TaskContext

import keyfold
from keyfold._server import find_binary
from keyfold.beam import GroupByKeySorted, KeyfoldRunner, UnsupportedError
from tests.cluster_nodes import Cluster

ROOT = Path(__file__).parents[2]


def run_python(*arguments, cwd=None):
    ran = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, capture_output=True, text=True, timeout=600
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran


def test_a_quick_part_of_beams_own_tests_passes():
    ran = run_python(Path(__file__).with_name("beams_tests.py"), "--module", "sideinputs", "window")
    passed = int(ran.stdout.partition(" of the ")[0].split()[-1])
    assert passed >= 25


def test_the_example_shows_what_each_way_ships():
    combine, group = run_python(ROOT / "examples/hot_key.py", "20000").stdout.splitlines()[1:]
    assert int(combine.split()[2].replace(",", "")) <= 2020
    assert group.split()[2] == "20,000"


def test_a_script_runs_unchanged_with_its_own_classes_and_modules(tmp_path):
    (tmp_path / "prices.py").write_text("def cents(price): return price * 100\n")
    (tmp_path / "sales.txt").write_text("north,1\nsouth,2\nnorth,3\n" * 20)
    script = """
        import dataclasses, enum, typing
        import apache_beam as beam
        from apache_beam.options.pipeline_options import PipelineOptions
        import prices

        class Region(enum.Enum):
            north, south = 1, 2

        class Shop(typing.NamedTuple):
            region: Region
            open: bool

        @dataclasses.dataclass
        class Sale:
            cents: int

        def parse(line):
            region, price = line.split(",")
            return Shop(Region[region], True), Sale(prices.cents(int(price)))

        def report(shop, sales):
            read, extra = sales
            assert type(shop) is Shop and shop.region in Region
            assert all(isinstance(sale, Sale) for sale in [*read, *extra])
            return f"{shop.region.name} {sum(sale.cents for sale in [*read, *extra])}"

        with beam.Pipeline(options=PipelineOptions()) as p:
            read = p | beam.io.ReadFromText("sales.txt") | beam.Reshuffle() | beam.Map(parse)
            extra = p | beam.Create([(Shop(Region.north, True), Sale(5))] * 2)
            lines = (read, extra) | beam.CoGroupByKey() | beam.MapTuple(report)
            lines | beam.Map(lambda line: print("saw", line))
            lines | beam.io.WriteToText("totals", num_shards=1)
    """
    (tmp_path / "job.py").write_text(textwrap.dedent(script))
    flags = ["--runner=keyfold.beam.KeyfoldRunner", "--keyfold_memory_limit=512MiB"]
    ran = run_python("job.py", *flags, cwd=tmp_path)
    totals = (tmp_path / "totals-00000-of-00001").read_text()
    assert sorted(totals.splitlines()) == ["north 8010", "south 4000"]
    assert "saw south 4000" in ran.stdout


def test_keyfold_run_gives_a_pipeline_its_server_and_flags(tmp_path):
    script = """
        import apache_beam as beam
        from keyfold.beam import KeyfoldRunner

        with beam.Pipeline(KeyfoldRunner(), argv=[]) as p:
            p | beam.Create([1, 2]) | "Total" >> beam.CombineGlobally(sum) | beam.Map(print)
        try:
            beam.Pipeline(KeyfoldRunner(), argv=["--keyfold_memory_limit=1GiB"]).run()
        except ValueError as error:
            print(error)
    """
    (tmp_path / "job.py").write_text(textwrap.dedent(script))
    command = [find_binary(), "run", "--report=report.json", "job.py"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert ran.stdout.startswith("3\n"), ran.stderr
    assert "Pass --memory-limit to `keyfold run`" in ran.stdout
    assert "Total" in (tmp_path / "report.json").read_text()


def test_a_create_that_is_too_large_to_send_is_refused(new_pipeline, monkeypatch):
    monkeypatch.setattr("keyfold._shuffle.broadcast._MOST_BYTES", 1 << 20)
    pipeline = new_pipeline()
    pipeline | "Images" >> beam.Create([random.Random(1).randbytes(1 << 20)])
    with pytest.raises(ValueError, match=r"'Images/.* the limit is 1 MiB"):
        pipeline.run()


class Label:
    text = ""


class OutOfStock(Exception):
    pass


@pytest.mark.parametrize("kind", [OutOfStock, ZeroDivisionError, StopIteration])
def test_an_exception_comes_back_with_its_class_step_and_traceback(collect, kind):
    def sell(item):
        if item == 7:
            raise kind("no item 7\nat all")
        return item

    with pytest.raises(kind, match=r"no item 7\nat all \[while running '.*Sell'\]") as raised:
        collect(beam.Create(range(10)) | "Sell" >> beam.Map(sell) | beam.Map(str))
    assert "in sell" in str(raised.value.__cause__)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (PeriodicImpulse(), "the unbounded source 'Ticks/"),
        (Stream().add_elements([1]), "TestStream"),
    ],
)
def test_an_unbounded_source_is_refused_by_name(new_pipeline, source, name):
    pipeline = new_pipeline()
    pipeline | "Ticks" >> source
    with pytest.raises(UnsupportedError, match=name):
        pipeline.run()


def test_server_options_are_checked(new_pipeline):
    with pytest.raises(ValueError, match="--keyfold_threads is for a private server"):
        new_pipeline("--keyfold_threads=1").run()
    with pytest.raises(keyfold.ServerError, match="the whole address"):
        new_pipeline("--keyfold_server=localhost").run()
    options = PipelineOptions(keyfold_memory_limit="plenty")
    with pytest.raises(keyfold.ServerError, match="plenty"):
        beam.Pipeline(KeyfoldRunner(), options).run()


def test_metrics_add_up_over_tasks_and_each_element_is_processed_once(new_pipeline):
    def measure(number):
        Metrics.counter("test", "seen").inc()
        Metrics.distribution("test", "numbers").update(number)
        return number % 3, number

    pipeline = new_pipeline()
    pairs = pipeline | beam.Create(range(100)) | "Measure" >> beam.Map(measure)
    pairs | beam.GroupByKey()
    pairs | beam.Map(lambda pair, count: count, beam.pvalue.AsList(pairs | beam.Keys()))
    found = pipeline.run().metrics().query(MetricsFilter().with_step("Measure"))
    [seen], [numbers] = found["counters"], found["distributions"]
    assert seen.committed == 100
    assert (numbers.committed.sum, numbers.committed.min, numbers.committed.max) == (4950, 0, 99)


def test_a_large_side_input_reaches_every_task(collect):
    def build(pipeline):
        parts = pipeline | "Parts" >> beam.Create([1, 2])
        texts = parts | beam.FlatMap(lambda part: [str(part) * 1000] * 3000)
        sides = beam.pvalue.AsIter(texts), beam.pvalue.AsList(parts)
        groups = pipeline | beam.Create([(key, 0) for key in range(8)]) | beam.GroupByKey()
        return groups | beam.Map(lambda pair, a, b: (pair, Counter(t[0] for t in a), b), *sides)

    expected = [((key, [0]), {"1": 3000, "2": 3000}, [1, 2]) for key in range(8)]
    assert sorted(collect(build), key=lambda found: found[0]) == expected


def test_the_report_advises_against_grouping_only_to_add(tmp_path):
    options = PipelineOptions(keyfold_report=str(tmp_path / "report.json"))
    with beam.Pipeline(KeyfoldRunner(), options) as pipeline:
        pairs = pipeline | beam.Create([300_000]) | beam.FlatMap(lambda n: [("hot", 1)] * n)
        pairs | beam.GroupByKey() | beam.MapTuple(lambda key, values: (key, sum(values)))
    assert "CombinePerKey" in (tmp_path / "report.json").read_text()


def test_created_elements_are_dealt_out_but_not_before_they_are_batched(collect, new_pipeline):
    def task(element):
        return TaskContext.get().partitionId()

    def batches(pipeline):
        made = pipeline | beam.Create(range(35)) | beam.BatchElements(10, 10)
        return made | beam.Map(lambda batch: (len(batch), task(batch)))

    flag = "--keyfold_partitions=4"
    tasks = collect(beam.Create(range(4)) | beam.Map(task), new_pipeline(flag))
    assert sorted(tasks) == [0, 1, 2, 3]
    assert sorted(collect(batches, new_pipeline(flag))) == [(5, 3), (10, 0), (10, 1), (10, 2)]


def test_a_pipeline_runs_on_a_clusters_executors(collect, tmp_path, monkeypatch):
    def build(pipeline):
        numbers = pipeline | beam.Create([0, 1]) | beam.FlatMap(lambda n: range(n, 1000, 2))
        pairs = numbers | beam.Map(lambda number: (number % 3, number))
        large = beam.pvalue.AsIter(numbers | "Widen" >> beam.Map(lambda number: f"{number:03000}"))
        both = pairs | beam.CombinePerKey(sum), pairs | GroupByKeySorted()
        return (
            both
            | beam.CoGroupByKey()
            | beam.Map(
                lambda row, side: (row, len(list(side)), psutil.Process().parents()[1].pid), large
            )
        )

    with Cluster(tmp_path) as cluster:
        monkeypatch.setenv("KEYFOLD_CLUSTER_TOKEN", cluster.env["KEYFOLD_CLUSTER_TOKEN"])
        options = PipelineOptions(keyfold_cluster=cluster.scheduler.address)
        rows, sides, parents = zip(
            *collect(build, beam.Pipeline(KeyfoldRunner(), options)), strict=True
        )
        assert set(parents) <= {executor.process.pid for executor in cluster.executors}
    groups = {key: list(range(key, 1000, 3)) for key in range(3)}
    assert dict(rows) == {key: ([sum(group)], [group]) for key, group in groups.items()}
    assert sides == (1000,) * 3


def test_all_that_is_printed_reaches_the_script(new_pipeline, capsys):
    with new_pipeline() as pipeline:
        pipeline | beam.Create(range(40_000)) | beam.Map(lambda number: print("é", number))
    assert sorted(capsys.readouterr().out.splitlines()) == sorted(f"é {n}" for n in range(40_000))


def test_a_dofn_is_torn_down_after_it_fails(new_pipeline, tmp_path):
    class Failing(beam.DoFn):
        def process(self, element):
            raise ValueError(element)

        def teardown(self):
            (tmp_path / "down").touch()

    with pytest.raises(ValueError, match="oops"), new_pipeline() as pipeline:
        pipeline | beam.Create(["oops"]) | beam.ParDo(Failing())
    assert (tmp_path / "down").exists()


@pytest.mark.parametrize("timed", [False, True])
def test_a_generator_that_starts_late_to_reuse_an_element_gives_what_it_yielded(collect, timed):
    def explode(_):
        for tags in ["x"] * 500 + ["ab", "cd"]:
            row, label = {}, Label()
            for tag in tags:
                row["tag"] = label.text = tag
                yield row, label

    class Explode(beam.DoFn):
        def process(self, element, time=beam.DoFn.TimestampParam):
            row, label = {}, Label()
            for tag in "x" * 500 + "abcd":
                row["tag"] = label.text = tag
                yield row, label

    exploded = beam.Create([0]) | (beam.ParDo(Explode()) if timed else beam.FlatMap(explode))
    tags = collect(exploded | beam.MapTuple(lambda row, label: row["tag"] + label.text))
    assert Counter(tags) == {"xx": 500, "aa": 1, "bb": 1, "cc": 1, "dd": 1}


def test_a_step_that_reuses_its_output_gives_what_it_yielded(collect):
    def numbered(row):
        for row["n"] in range(500):
            yield "key", row

    pairs = collect(beam.Create([{}]) | beam.FlatMap(numbered) | beam.Reshuffle())
    assert sorted(row["n"] for _, row in pairs) == list(range(500))


@pytest.mark.parametrize("name", ["lines.txt", "lines.txt.gz"])
def test_text_is_split_into_lines_as_beam_splits_it(collect, tmp_path, name):
    draw = random.Random(5)
    words = ["", "é", "\r", "a\x0bb", "x" * 70_000, *["word " * 30] * 500]
    lines = [f"{draw.choice(words)}{draw.choice(['', number])}" for number in range(12_000)]
    text = "".join(line + draw.choice(["\n", "\r\n"]) for line in lines).encode() + b"last\r"
    (tmp_path / name).write_bytes(gzip.compress(text, 1) if name.endswith("gz") else text)

    def read(pipeline):
        return pipeline | beam.io.ReadFromText(str(tmp_path / name), skip_header_lines=2)

    expected = sorted(collect(read, beam.Pipeline("FnApiRunner")))
    assert sorted(collect(read)) == expected
    (tmp_path / "empty").touch()
    read_all = beam.io.ReadAllFromText(skip_header_lines=2, desired_bundle_size=300_000)
    assert (
        sorted(collect(beam.Create([f"{tmp_path}/empty", str(tmp_path / name)]) | read_all))
        == expected
    )


def test_plain_text_is_read_by_the_block(collect, tmp_path):
    class Caller(beam.coders.Coder):
        def decode(self, line):
            return line, sys._getframe(1).f_globals["__name__"]

    (tmp_path / "lines").write_text("one\n")
    read = beam.io.ReadFromText(str(tmp_path / "lines"), coder=Caller())
    assert collect(read.with_output_types(Any)) == [(b"one", "keyfold.beam._text")]


def test_parquet_rows_are_read_and_written(collect, tmp_path):
    table = pa.table(
        {"id": range(5000), "tags": [[str(n)] if n % 2 else None for n in range(5000)]}
    )
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=3000)
    rows = beam.io.ReadFromParquet(str(tmp_path / "in.parquet"))
    collect(rows | beam.io.WriteToParquet(str(tmp_path / "out" / "part"), table.schema))
    assert pq.read_table(tmp_path / "out").sort_by("id") == table
