"""How the RDD and Beam layers tell the profile what the engine cannot see.

To the engine their rows are chunks of pickled or coded bytes. So each task that feeds a shuffle
reports its user's operation, records and keys, and the worker sends that home with its results.
"""

from __future__ import annotations

import json
import random
import reprlib
from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import Any, Literal

# A sample of this many keys tells a share to within two points.
_SAMPLE_SIZE = 4096
_HEAVY_KEYS = 10
_KEY_CHARACTERS = 200

_reports: list[str] = []


def take_reports() -> list[str]:
    """What this process has reported since it was last asked, each as JSON."""
    reports = _reports.copy()
    _reports.clear()
    return reports


def _text(key: object) -> str:
    return key if isinstance(key, str) else reprlib.repr(key)


class ShuffleMeter:
    """One task's side of one keyed operation. Call its methods for a batch, never for a record.

    Args:
        api: Whose words the advice uses.
        operation: As the user knows it: `groupByKey`, or a transform's label.
        combines: Whether accumulators cross the shuffle, and not the values.
        reduced_by: What `only_reduced` said of the function that gets the groups.
        decode: Turns a key as it is counted into the user's key.
    """

    def __init__(
        self,
        api: Literal["rdd", "beam"],
        operation: str,
        *,
        combines: bool,
        reduced_by: str | None = None,
        decode: Callable[[Any], object] = lambda key: key,
    ) -> None:
        self._report: dict[str, Any] = {
            "api": api,
            "operation": operation,
            "combines": combines,
            "reduced_by": reduced_by,
        }
        self._decode = decode
        self._records = self._shipped = self._shipped_bytes = 0
        self._measured = self._measured_bytes = 0
        self._sample: list[Hashable] = []
        self._rate = 1.0
        self._random = random.Random(0)

    def saw(self, records: Sequence[Any], key: Callable[[Any], Hashable] = itemgetter(0)) -> None:
        """Takes the user's records before any combining, and looks at a few of them."""
        self._records += len(records)
        while len(self._sample) + self._rate * len(records) > 2 * _SAMPLE_SIZE:
            self._rate /= 2
            self._sample = [kept for kept in self._sample if self._random.random() < 0.5]
        count = int(self._rate * len(records) + self._random.random())
        if count:
            chosen = records if self._rate == 1 else self._random.choices(records, k=count)
            self._sample.extend(map(key, chosen))

    def weighed(self, values: int, size: int) -> None:
        """Takes the bytes that a few input values would need in the shuffle, if it combines."""
        self._measured += values
        self._measured_bytes += size

    def shipped(self, items: int, size: int) -> None:
        """Takes the values or accumulators that went to the shuffle, and their bytes."""
        self._shipped += items
        self._shipped_bytes += size

    def close(self) -> None:
        """Reports, at the end of the task."""
        counts: dict[Hashable, int] = {}
        for key in self._sample:
            counts[key] = counts.get(key, 0) + 1
        heavy = sorted(counts.items(), key=itemgetter(1), reverse=True)[:_HEAVY_KEYS]
        weight = self._records / max(len(self._sample), 1)
        self._report.update(
            records=self._records,
            input_bytes=self._measured_bytes * self._records // max(self._measured, 1),
            shipped=self._shipped,
            shipped_bytes=self._shipped_bytes,
            heavy_keys=[
                {"key": _text(self._decode(key))[:_KEY_CHARACTERS], "rows": round(count * weight)}
                for key, count in heavy
                # A key that a thin sample met once or twice may be as rare as any other.
                if self._rate == 1 or count > 4
            ],
        )
        _reports.append(json.dumps({"shuffle": self._report}))


def name_stage(operations: Sequence[str]) -> None:
    """Names the running task's step of the plan by the user's operations that it does, in order."""
    _reports.append(json.dumps({"stage": list(operations)}))


def report_additions(encoded: str) -> None:
    """Sends what the task added to accumulators the same way. It is for the client alone."""
    _reports.append(json.dumps({"additions": encoded}))
