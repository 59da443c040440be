"""Compares answers, which are folders of Parquet files, whatever the order of their rows.

Keys, text and lists (as multisets) must match exactly. Other numbers must match to nine digits,
since engines add in different orders. A null among those counts as 0, which is what some engines
put in the empty cell of a pivot. Only for a sort is the order compared too.
"""

import math
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.parquet as pq

from benchmark.query import Query

# Rows are summed in this many buckets, so that one wrong value is not lost among millions.
BUCKETS = 4096
TOLERANCE = 1e-9

# Each answer is read once, and the engines need the memory.
_db = duckdb.connect(
    config={"preserve_insertion_order": False, "enable_external_file_cache": False}
)
_db.execute("SET enable_progress_bar = false")


@dataclass(frozen=True)
class Digest:
    rows: int
    # By bucket: the sum of the hashes of the exact columns, then sums of the other columns.
    buckets: dict[int, tuple[Any, ...]]
    order: int | None


@dataclass
class Check:
    """Judges answers to one query over the table in this folder."""

    query: Query
    table: Path
    _expected: Digest | None = None
    _bounds: dict[int, list[tuple[Any, ...]]] = field(default_factory=dict)

    @property
    def ready(self) -> bool:
        """Whether there is something to compare with. Sketches bring their own bounds."""
        return bool(self.query.bounds or self._expected)

    def expect(self, answer: Path) -> None:
        self._expected = _digest(self.query, answer)

    def fault(self, answer: Path, slack: int = 1) -> str | None:
        """How the answer differs from what is expected, if it does."""
        try:
            if self.query.bounds:
                if slack not in self._bounds:
                    table = f"read_parquet('{self.table}/*.parquet')"
                    sql = self.query.bounds.format(table=table, slack=slack)
                    self._bounds[slack] = _db.execute(sql).fetchall()
                return _out_of_bounds(self.query, self._bounds[slack], answer)
            if self._expected:
                return _difference(self._expected, _digest(self.query, answer))
        except duckdb.Error as error:
            return f"cannot be read: {error}"
        return None


def _digest(query: Query, answer: Path) -> Digest:
    table = _read(answer)
    columns = [(f"#{place}", str(kind)) for place, kind in enumerate(table.types, 1)]
    keys, values = (
        ([], columns[-1:]) if query.ties else (columns[: query.keys], columns[query.keys :])
    )
    exact = [_hashable(*column) for column in keys + [c for c in values if not _is_number(c[1])]]
    numbers = [name for name, kind in values if _is_number(kind)]
    parts = [f"hash({', '.join(exact) or 0}) AS code"]
    parts += [f"{name}::DOUBLE AS n{i}" for i, name in enumerate(numbers)]
    # The weight ties each number to its row, so that swapped values show.
    weight = "(1 + code / 18446744073709551616)"
    sums = "".join(f", fsum(n{i} * {weight})" for i in range(len(numbers)))
    bucket = f"code % {BUCKETS}"
    totals = table.project(", ".join(parts)).aggregate(
        f"{bucket}, count(*), sum(code){sums}", bucket
    )
    rows = totals.fetchall()
    order = _order(answer) if query.ordered else None
    return Digest(sum(row[1] for row in rows), {row[0]: row[2:] for row in rows}, order)


def _order(answer: Path) -> int:
    """A checksum of the first column, through the files in the order of their names."""
    checksum = 0
    for path in sorted(answer.glob("*.parquet")):
        column = pq.read_table(path, columns=pq.read_schema(path).names[:1]).column(0)
        checksum = zlib.crc32(column.cast("int64").to_numpy().tobytes(), checksum)
    return checksum


def _difference(expected: Digest, found: Digest) -> str | None:
    if expected.rows != found.rows:
        return f"{found.rows:,} rows, not {expected.rows:,}"
    for bucket, (code, *sums) in expected.buckets.items():
        other_code, *other_sums = found.buckets.get(bucket, [None])
        if code != other_code or len(sums) != len(other_sums):
            return "other keys, text or lists"
        for place, (one, other) in enumerate(zip(sums, other_sums, strict=True), 1):
            if not math.isclose(one or 0, other or 0, rel_tol=TOLERANCE, abs_tol=TOLERANCE):
                return f"other values in numeric column {place}"
    return None if expected.order == found.order else "rows in another order"


def _out_of_bounds(query: Query, limits: list[tuple[Any, ...]], answer: Path) -> str | None:
    rows = _read(answer).fetchall()
    by_key = {row[: query.keys]: row[query.keys :] for row in rows}
    if len(rows) != len(limits):
        return f"{len(rows):,} rows, not {len(limits):,}"
    for row in limits:
        key, ends = row[: query.keys], row[query.keys :]
        if key not in by_key:
            return f"no row for {key}"
        for value, least, most in zip(by_key[key], ends[::2], ends[1::2], strict=True):
            if value is None or not least <= value <= most:
                return f"{value} for {key}, not from {least} to {most}"
    return None


def _read(answer: Path) -> duckdb.DuckDBPyRelation:
    return _db.read_parquet(f"{answer}/*.parquet")


def _is_number(kind: str) -> bool:
    return kind.endswith(("INT", "INTEGER")) or kind in ("FLOAT", "DOUBLE") or "DECIMAL" in kind


def _hashable(name: str, kind: str) -> str:
    """The column in a form that does not depend on an engine's choice of type or order."""
    if kind.endswith("[]"):
        return f"list_sum(list_transform({name}, lambda item: hash(item)))"
    if kind.endswith(("INT", "INTEGER")):
        return f"{name}::BIGINT"
    return f"{name}::VARCHAR"
