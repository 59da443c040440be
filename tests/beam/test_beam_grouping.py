"""Grouping and combining give what plain Python gives, and ship what they should."""

import datetime
import random
import statistics
import uuid
from collections import defaultdict
from decimal import Decimal
from typing import Any

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms import combiners, window

from keyfold.beam import GroupByKeySorted


def by_key(pairs):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def skewed(count, seed=1):
    draw = random.Random(seed)
    return [
        ("hot" if number % 10 else f"cold {draw.randrange(20)}", draw.randrange(-1000, 1000))
        for number in range(count)
    ]


def test_a_combine_ships_accumulators_and_a_group_ships_every_value(new_pipeline, shuffled):
    pipeline = new_pipeline()
    pairs = pipeline | beam.Create(range(10)) | beam.FlatMap(lambda seed: skewed(10_000, seed))
    pairs | "Combine" >> beam.CombinePerKey(sum)
    pairs | "Top" >> beam.CombinePerKey(combiners.Largest(3))
    pairs | "Group" >> beam.GroupByKey()
    result = pipeline.run()
    grouped, combined = shuffled(result, "Group"), shuffled(result, "Combine")
    assert grouped[0] == 100_000
    # One for each of 21 keys, from each of at most ten tasks that had input.
    assert 21 <= combined[0] <= 210
    assert shuffled(result, "Top")[0] == combined[0]
    assert grouped[1] > 100_000 > 10 * combined[1] > 0


NUMBERS = {
    "integers": lambda number: number,
    "past 64 bits": lambda number: number << 70,
    "sums past 64 bits": lambda number: abs(number) << 52,
    "mixed": lambda number: number / 4 if number % 50 == 0 else number,
    "booleans": lambda number: number > 0,
    "decimals": lambda number: Decimal(number) / 10,
}


@pytest.mark.parametrize("convert", NUMBERS.values(), ids=NUMBERS)
def test_known_combiners_give_pythons_answer(collect, convert):
    pairs = [(key, convert(value)) for key, value in skewed(3000)]
    functions = {"sum": sum, "min": min, "max": max, "count": combiners.CountCombineFn()}
    oracles = {**functions, "count": len}
    if not isinstance(pairs[0][1], Decimal):
        functions["mean"] = combiners.MeanCombineFn()
        oracles["mean"] = lambda values: sum(values) / float(len(values))

    def build(pipeline):
        source = pipeline | beam.Create([0, 1, 2]) | beam.FlatMap(lambda part: pairs[part::3])
        results = {name: source | name >> beam.CombinePerKey(fn) for name, fn in functions.items()}
        return results | beam.CoGroupByKey()

    expected = {
        key: {name: [oracle(values)] for name, oracle in oracles.items()}
        for key, values in by_key(pairs).items()
    }
    assert dict(collect(build)) == expected


class Median(beam.CombineFn):
    """Works only once it is set up."""

    def setup(self):
        self.middle = statistics.median

    def create_accumulator(self):
        return []

    def add_input(self, values, value):
        values.append(value)
        return values

    def merge_accumulators(self, lists):
        assert self.middle
        return [value for values in lists for value in values]

    def extract_output(self, values):
        return self.middle(values)


def test_the_accumulators_of_many_tasks_all_arrive(collect, new_pipeline):
    pairs = skewed(2000)
    pipeline = new_pipeline("--keyfold_partitions=70")
    medians = collect(beam.Create(pairs) | "Median" >> beam.CombinePerKey(Median()), pipeline)
    assert dict(medians) == {key: statistics.median(each) for key, each in by_key(pairs).items()}


class Merges(beam.CombineFn):
    """Gives how many tasks have folded values, and the most that any one merged directly."""

    def setup(self):
        self.task = uuid.uuid4()

    def create_accumulator(self):
        return {"tasks": 1, "most": 0, "in": None, "merged": 1}

    def add_input(self, state, value):
        return state

    def merge_accumulators(self, states):
        merged = sum(state["merged"] if state["in"] == self.task else 1 for state in states)
        most = max(merged, *(state["most"] for state in states))
        tasks = sum(state["tasks"] for state in states)
        return {"tasks": tasks, "most": most, "in": self.task, "merged": merged}

    def extract_output(self, state):
        return state["tasks"], state["most"]


class MergesBesideASideInput(beam.CombineFn):
    def __init__(self):
        self.plain = Merges()

    def setup(self):
        self.plain.setup()

    def create_accumulator(self, side):
        return self.plain.create_accumulator()

    def add_input(self, state, value, side):
        return self.plain.add_input(state, value)

    def merge_accumulators(self, states, side):
        assert side == "side"
        return self.plain.merge_accumulators(list(states))

    def compact(self, state, side):
        return state

    def extract_output(self, state, side):
        return self.plain.extract_output(state)


def test_a_combine_with_a_side_input_is_merged_in_a_tree(collect, new_pipeline):
    def build(pipeline):
        side = beam.pvalue.AsSingleton(pipeline | "Side" >> beam.Create(["side"]))
        pairs = pipeline | beam.Create([("a", number) for number in range(70)])
        return pairs | beam.CombinePerKey(MergesBesideASideInput(), side)

    [(_, (tasks, most))] = collect(build, new_pipeline("--keyfold_partitions=70"))
    assert tasks == 70
    assert 1 < most <= 64


def test_no_task_merges_more_than_64_accumulators_of_a_key(collect, new_pipeline):
    combine = beam.Create(range(70)) | beam.CombineGlobally(Merges())
    [(tasks, most)] = collect(combine, new_pipeline("--keyfold_partitions=70"))
    assert tasks == 70
    assert 1 < most <= 64


@pytest.mark.parametrize(
    "windows",
    [
        beam.WindowInto(window.Sessions(5)),
        beam.WindowInto(
            window.FixedWindows(100), timestamp_combiner=window.TimestampCombiner.OUTPUT_AT_LATEST
        ),
    ],
    ids=["sessions", "timed"],
)
def test_the_accumulators_of_a_window_are_merged_in_the_tree(collect, new_pipeline, windows):
    events = beam.Create(range(70)) | beam.Map(lambda at: window.TimestampedValue(("a", 1), at))
    combine = events | windows | beam.CombinePerKey(Merges())
    [(_, (tasks, most))] = collect(combine, new_pipeline("--keyfold_partitions=70"))
    assert tasks == 70
    assert 1 < most <= 64


class Addend:
    """Knows the longest chain of additions that has led to it."""

    def __init__(self, total, depth=0):
        self.total, self.depth = total, depth

    def __add__(self, other):
        if type(other) is int:
            return Addend(self.total + other, self.depth)
        return Addend(self.total + other.total, 1 + max(self.depth, other.depth))

    __radd__ = __add__


def test_sums_that_the_engine_cannot_merge_go_through_the_tree(collect, new_pipeline):
    # The first three are for the engine.
    numbers = beam.Create(range(70)) | beam.Map(lambda n: Addend(n) if n > 2 else n)
    combine = numbers.with_output_types(Any) | beam.CombineGlobally(sum).without_defaults()
    fields = combine | beam.Map(lambda result: (result.total, result.depth))
    [(total, depth)] = collect(fields, new_pipeline("--keyfold_partitions=70"))
    assert total == sum(range(70))
    assert depth < 64


def test_a_combine_with_a_side_input_ships_its_table_when_that_is_full(new_pipeline, shuffled):
    def longest(texts, least):
        return max([least, *texts], key=len)

    pipeline = new_pipeline()
    least = beam.pvalue.AsSingleton(pipeline | "Least" >> beam.Create([""]))
    numbers = pipeline | beam.Create([160]) | beam.FlatMap(lambda count: range(count))
    texts = numbers | beam.Map(lambda number: (number % 80, "x" * (number + (1 << 19))))
    texts = texts | "Longest" >> beam.CombinePerKey(longest, least)
    lengths = texts | beam.MapTuple(lambda key, text: len(text) - key)
    assert_that(lengths, equal_to([80 + (1 << 19)] * 80))
    assert shuffled(pipeline.run(), "Longest/GroupByKey")[0] > 80


@pytest.mark.parametrize("fanout", [4, lambda key: 8 if key == "hot" else 1])
def test_a_fanout_does_not_change_the_answer(collect, fanout):
    pairs = skewed(500)
    medians = collect(beam.Create(pairs) | beam.CombinePerKey(Median()).with_hot_key_fanout(fanout))
    assert dict(medians) == {key: statistics.median(each) for key, each in by_key(pairs).items()}


def test_a_global_combine_of_nothing_gives_its_default(collect):
    assert collect(beam.Create([]) | beam.CombineGlobally(sum)) == [0]


def test_keys_are_the_same_only_if_their_codes_are(collect):
    keys = [1, 1.0, True, "1", b"1", None, (1,), (1.0,), [1], {"a": 1}]
    pairs = beam.Create(range(4)) | beam.FlatMap(lambda _: [(key, 1) for key in keys * 50])
    for grouping in (beam.CombinePerKey(sum), beam.GroupByKey() | beam.CombineValues(sum)):
        totals = collect(pairs | grouping)
        assert sorted(map(repr, totals)) == sorted(repr((key, 200)) for key in keys)


def test_a_key_is_one_group_whichever_keys_it_comes_with(collect):
    def build(pipeline):
        alone = pipeline | "Alone" >> beam.Create([("a", 1), ("a", 2)])
        mixed = pipeline | "Mixed" >> beam.Create([("a", 4), (1.5, 8)], reshuffle=False)
        return (alone, mixed) | beam.Flatten() | beam.CombinePerKey(sum)

    assert dict(collect(build)) == {"a": 7, 1.5: 8}


def test_a_co_group_has_every_key_under_every_name(collect):
    def build(pipeline):
        orders = pipeline | "Orders" >> beam.Create([("ann", 1), ("ann", 2), ("bob", 3)])
        cities = pipeline | "Cities" >> beam.Create([("ann", "Oslo"), ("cy", "Rome")])
        groups = {"orders": orders, "a long name": cities, "again": orders} | beam.CoGroupByKey()
        return groups | beam.MapTuple(lambda k, v: (k, {name: sorted(v[name]) for name in v}))

    assert dict(collect(build)) == {
        "ann": {"orders": [1, 2], "a long name": ["Oslo"], "again": [1, 2]},
        "bob": {"orders": [3], "a long name": [], "again": [3]},
        "cy": {"orders": [], "a long name": ["Rome"], "again": []},
    }


DAY = datetime.datetime(2024, 1, 1)
SORT_KEYS = {
    "itself": None,
    "few": lambda value: value % 3,
    "numbers": lambda value: [value / 7, value << 80, -value, Decimal(value) / 3][value % 4],
    "text": lambda value: "\0é"[: value % 3] + str(value),
    "tuples": lambda value: (str(value % 5), *divmod(-value, 11))[: 1 + value % 3],
    "times": lambda value: DAY + datetime.timedelta(seconds=value * 1e4 / 3),
}


@pytest.mark.parametrize("key", SORT_KEYS.values(), ids=SORT_KEYS)
def test_sorted_groups_are_in_order(collect, key):
    pairs = beam.Create(range(4)) | beam.FlatMap(lambda seed: skewed(20_000, seed))
    found = dict(collect(pairs | GroupByKeySorted(key) | beam.MapTuple(lambda k, v: (k, list(v)))))
    expected = by_key(pair for seed in range(4) for pair in skewed(20_000, seed))
    key = key or (lambda value: value)
    assert found.keys() == expected.keys()
    for name, values in found.items():
        assert list(map(key, values)) == sorted(map(key, expected[name]))
        assert sorted(values) == sorted(expected[name])


def test_sorted_groups_work_on_beams_own_runner_too(collect):
    grouping = beam.Create([("a", 1), ("a", 3), ("a", 2)]) | GroupByKeySorted(lambda value: -value)
    assert collect(grouping, beam.Pipeline("FnApiRunner")) == [("a", [3, 2, 1])]


def test_a_sort_key_without_an_order_is_refused(collect):
    with pytest.raises(TypeError, match="cannot sort by a key of type dict"):
        collect(beam.Create([("a", 1)]) | GroupByKeySorted(lambda value: {"at": value}))


@pytest.mark.parametrize("function", [min, max])
def test_the_extremes_of_floats_are_pythons(collect, new_pipeline, function):
    draw = random.Random(3)
    values = [0.0, 5e-324, -5e-324, 1.5, -1.5, 1e300, float("inf"), float("-inf")]
    # Each task has one kind: floats, integers, or floats that Python must merge.
    tasks = [
        [(key, draw.choice(kind)) for key in range(300)]
        for kind in ([-0.5, 0.5, -0.0], values, values, [-2, 2], values)
    ]
    pairs = beam.Create(tasks) | beam.FlatMap(lambda task: task).with_output_types(Any)
    found = collect(pairs | beam.CombinePerKey(function), new_pipeline("--keyfold_partitions=5"))
    groups = by_key(pair for task in tasks for pair in task)
    assert dict(found) == {key: function(each) for key, each in groups.items()}
