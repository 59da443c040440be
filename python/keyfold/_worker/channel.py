"""One task's functions, its rows as they come, and its results as they go."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from keyfold._worker import wire

# Results go out in batches of about this size, and never of more than twice it, but for one row.
_BATCH_BYTES = 4 << 20
_BATCH_ROWS = 16_384


@dataclass
class Call:
    function: Any
    eval_type: int
    return_type: Any
    # The places of the arguments in a batch, and their keywords or column names.
    columns: list[int]
    names: list[str | None]

    def positional(self, skipped: int = 0) -> Callable[..., Any]:
        """The function, taking its keyword arguments by position as well."""
        function, names = self.function, self.names[skipped:]
        keywords = [name for name in names if name is not None]
        plain = len(names) - len(keywords)
        if not keywords:
            return function  # type: ignore[no-any-return]
        return lambda *values: function(
            *values[:plain], **dict(zip(keywords, values[plain:], strict=True))
        )


class Parcel(NamedTuple):
    """Whole groups, each up to one of `ends`. With no ends, a piece of a group that goes on."""

    rows: pa.RecordBatch | pa.Table
    ends: Sequence[int]

    def spans(self) -> Iterator[tuple[int, int]]:
        return zip([0, *self.ends], self.ends, strict=False)


class Pace:
    """How many results to gather before they are sent. It starts low, as they may be large."""

    def __init__(self) -> None:
        self.rows = 16

    def learn(self, batch: pa.RecordBatch | pa.Table) -> None:
        fitting = _BATCH_BYTES * batch.num_rows // max(batch.nbytes, 1)
        self.rows = max(1, min(fitting, self.rows * 4, _BATCH_ROWS))


class Channel:
    def __init__(self, connection: wire.Wire, task: dict[str, Any], calls: list[Call]) -> None:
        self._wire, self._has_ended = connection, False
        self.calls = calls
        self.keys: list[int] = task["keys"]
        self.left: int | None = task["left"]
        self.settings: dict[str, str] = task["settings"]
        self.result_schema = _decode(connection.receive()[1]).schema
        if task["shape"] in ("partitions", "groups"):
            named = zip(self.result_schema, calls[0].return_type.names, strict=True)
            self.result_schema = pa.schema(field.with_name(name) for field, name in named)
        self.schema = _decode(connection.receive()[1]).schema
        # Sends the results that are being gathered, so that none waits while the worker does.
        self.flush: Callable[[], None] = lambda: None
        self.at_end: list[Callable[[], None]] = []

    def flag(self, name: str, default: bool) -> bool:
        """One of the settings under `spark.sql.execution`."""
        value = self.settings.get(f"spark.sql.execution.{name}")
        return default if value is None else value.strip().lower() == "true"

    @property
    def batch_rows(self) -> int:
        rows = int(self.settings.get("spark.sql.execution.arrow.maxRecordsPerBatch", 10_000))
        return rows if rows > 0 else 1 << 31

    def parcels(self) -> Iterator[Parcel]:
        while not self._has_ended:
            self.flush()
            self._wire.send(wire.WANT)
            tag, body = self._wire.receive()
            ends: Sequence[int] = ()
            if tag == wire.ENDS:
                ends = memoryview(body).cast("I").tolist()
                tag, body = self._wire.receive()
            self._has_ended = tag == wire.END
            if not self._has_ended:
                yield Parcel(_decode(body), ends)

    def batches(self) -> Iterator[pa.RecordBatch]:
        return (parcel.rows for parcel in self.parcels())

    def each_whole(self, work: Callable[[Parcel], None]) -> None:
        """Joins the pieces of a large group into a table, which is freed before the next comes."""
        pieces: list[pa.RecordBatch] = []
        for parcel in self.parcels():
            if not pieces and parcel.ends:
                work(parcel)
                continue
            pieces.append(parcel.rows)
            if parcel.ends:
                work(Parcel(pa.Table.from_batches(pieces), [sum(map(len, pieces))]))
                pieces.clear()

    def streamed_groups(
        self, cutter: Callable[[pa.RecordBatch], Callable[[int, int], Any]]
    ) -> Iterator[tuple[pa.RecordBatch, int, Iterator[Any]]]:
        """For each group, the batch and row where it starts, and its rows as `cutter` cuts them."""
        parcels, most = self.parcels(), self.batch_rows

        def slices(cut: Callable[[int, int], Any], start: int, end: int) -> Iterator[Any]:
            return (cut(first, min(first + most, end)) for first in range(start, end, most))

        def pieces(parcel: Parcel) -> Iterator[pa.RecordBatch]:
            yield parcel.rows
            while not parcel.ends:
                parcel = next(parcels)
                yield parcel.rows

        for parcel in parcels:
            if parcel.ends:
                cut = cutter(parcel.rows)
                for start, end in parcel.spans():
                    yield parcel.rows, start, slices(cut, start, end)
            else:
                rest = pieces(parcel)
                group = (part for rows in rest for part in slices(cutter(rows), 0, len(rows)))
                yield parcel.rows, 0, group
                for _ in rest:
                    pass

    def result(self, columns: Sequence[pa.Array | pa.ChunkedArray]) -> pa.Table:
        return pa.Table.from_arrays(columns, names=self.result_schema.names)

    def send(self, rows: pa.RecordBatch | pa.Table) -> None:
        if isinstance(rows, pa.Table):
            for batch in rows.to_batches():
                self.send(batch)
        elif rows.num_rows > 1 and rows.nbytes > 2 * _BATCH_BYTES:
            self.send(rows.slice(0, rows.num_rows // 2))
            self.send(rows.slice(rows.num_rows // 2))
        elif rows.num_rows:
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, rows.schema) as writer:
                writer.write_batch(rows)
            self._wire.send(wire.ROWS, sink.getvalue())

    def skip_the_rest(self) -> None:
        """Reads the rows that were on their way when the function returned."""
        while not self._has_ended:
            self._has_ended = self._wire.receive()[0] == wire.END


def _decode(body: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(body).read_next_batch()
