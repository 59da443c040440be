"""Under every windowing, groups have the values, bounds and times that plain Python works out."""

import random
from collections import defaultdict

import apache_beam as beam
import pytest
from apache_beam.transforms import trigger, window
from apache_beam.utils.timestamp import Timestamp

from keyfold.beam import GroupByKeySorted

_draw = random.Random(3)
EVENTS = [(_draw.choice("aaab"), _draw.randrange(100, 700)) for _ in range(150)]


class Parity(window.WindowFn):
    """Merges all the windows that start at an even second."""

    def assign(self, context):
        return [window.IntervalWindow(context.timestamp, context.timestamp + 5)]

    def merge(self, context):
        if even := [each for each in context.windows if each.start.micros % 2_000_000 == 0]:
            whole = window.IntervalWindow(min(w.start for w in even), max(w.end for w in even))
            context.merge(even, whole)

    def get_window_coder(self):
        return beam.coders.coders.IntervalWindowCoder()


def fixed(times, time):
    start = time - (time - 7) % 50
    return [(start, start + 50)]


def sliding(times, time):
    return [(start, start + 90) for start in range(0, 700, 30) if start <= time < start + 90]


def session(times, time):
    first = last = time
    for other in sorted(times):
        last = other if last < other < last + 6 else last
    for other in sorted(times, reverse=True):
        first = other if other < first < other + 6 else first
    return [(first, last + 6)]


def parity(times, time):
    same = [time] if time % 2 else [other for other in times if other % 2 == 0]
    return [(min(same), max(same) + 5)]


# Each with the bounds that it gives an event, from the times of all its key's events.
WINDOWS = {
    "fixed": (window.FixedWindows(50, 7), fixed),
    "sliding": (window.SlidingWindows(90, 30), sliding),
    "sessions": (window.Sessions(6), session),
    "own": (Parity(), parity),
}
# In milliseconds.
TIMES = {
    "OUTPUT_AT_EOW": lambda end, values: end * 1000 - 1,
    "OUTPUT_AT_EARLIEST": lambda end, values: min(values) * 1000,
    "OUTPUT_AT_LATEST": lambda end, values: max(values) * 1000,
}
RESULTS = {
    "group": sorted,
    "sorted": lambda values: sorted(values, reverse=True),
    "co-group": lambda values: sorted(values) + sorted(value for value in values if value % 2),
    "sum": sum,
    "lambda": max,
    "fanout": sum,
}


def describe(pair, name, bounds=beam.DoFn.WindowParam, time=beam.DoFn.TimestampParam):
    return name, pair[0], int(bounds.start), int(bounds.end), time.micros / 1000, pair[1]


@pytest.mark.parametrize("time", TIMES)
@pytest.mark.parametrize(("windows", "bounds"), WINDOWS.values(), ids=WINDOWS)
def test_every_grouping_follows_the_windows(collect, windows, bounds, time):
    def build(pipeline):
        pairs = (
            pipeline
            | beam.Create(EVENTS)
            | beam.Map(lambda event: window.TimestampedValue(event, event[1]))
            | beam.WindowInto(windows, timestamp_combiner=getattr(window.TimestampCombiner, time))
        )
        both = (pairs, pairs | beam.Filter(lambda pair: pair[1] % 2)) | beam.CoGroupByKey()
        results = {
            "group": pairs | beam.GroupByKey() | beam.MapTuple(lambda k, v: (k, sorted(v))),
            "sorted": pairs | GroupByKeySorted(lambda value: -value),
            "co-group": both
            | "Both" >> beam.MapTuple(lambda k, v: (k, sorted(v[0]) + sorted(v[1]))),
            "sum": pairs | beam.CombinePerKey(sum),
            "lambda": pairs | beam.CombinePerKey(lambda values: max(values)),
            "fanout": pairs | beam.CombinePerKey(sum).with_hot_key_fanout(3),
        }
        described = [result | name >> beam.Map(describe, name) for name, result in results.items()]
        return described | beam.Flatten()

    groups = defaultdict(list)
    for key, value in EVENTS:
        for start, end in bounds([time for other, time in EVENTS if other == key], value):
            groups[key, start, end].append(value)
    assert sorted(collect(build)) == sorted(
        (name, key, start, end, TIMES[time](end, values), result(values))
        for (key, start, end), values in groups.items()
        for name, result in RESULTS.items()
    )


def test_a_combine_over_sessions_ships_accumulators(new_pipeline, shuffled):
    pipeline = new_pipeline()
    seconds = pipeline | beam.Create([5000]) | beam.FlatMap(lambda count: range(count))
    events = seconds | beam.Map(lambda at: window.TimestampedValue(("a", 1), at + at // 1000 * 60))
    events | beam.WindowInto(window.Sessions(10)) | "Sum" >> beam.CombinePerKey(sum)
    assert shuffled(pipeline.run(), "Sum")[0] == 5


@pytest.mark.parametrize(
    "mode", [trigger.AccumulationMode.ACCUMULATING, trigger.AccumulationMode.DISCARDING]
)
def test_an_early_trigger_neither_loses_nor_repeats_a_value(collect, mode):
    early = trigger.AfterWatermark(early=trigger.AfterCount(3))
    events = beam.Create(range(20)) | beam.Map(lambda at: window.TimestampedValue(("a", at), at))
    windows = beam.WindowInto(window.FixedWindows(10), trigger=early, accumulation_mode=mode)
    panes = collect(events | windows | beam.GroupByKey() | beam.Values() | beam.Map(sorted))
    assert sorted(panes) == [list(range(10)), list(range(10, 20))]


@pytest.mark.parametrize(
    "window_fn",
    [
        window.GlobalWindows(),
        window.FixedWindows(0.007, offset=0.002),
        window.SlidingWindows(0.009, 0.003, offset=0.001),
        window.SlidingWindows(0.010, 0.004, offset=0.003),
        window.SlidingWindows(0.002, 0.005),
        window.Sessions(0.004),
    ],
)
def test_elements_get_the_windows_that_beam_assigns(collect, window_fn):
    def seen(time, own=beam.DoFn.WindowParam):
        return time, repr(own)

    times = [millis * 1000 + off for millis in range(-20, 20) for off in (-1, 0, 1)]
    stamped = beam.Create([times]) | beam.FlatMap(
        lambda times: [window.TimestampedValue(time, Timestamp(micros=time)) for time in times]
    )
    found = collect(stamped | beam.WindowInto(window_fn) | beam.Map(seen))
    assert sorted(found) == sorted(
        seen(time, own)
        for time in times
        for own in window_fn.assign(window.WindowFn.AssignContext(Timestamp(micros=time)))
    )
