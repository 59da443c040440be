"""The hatch: memory shared with a private server, through which large batches go both ways.

gRPC and protobuf would copy each about seven times. The memory has no name, so it needs no guard
and leaves nothing behind. A slot of it is lent to the server for the length of one call. In a
result, a ticket comes in place of a batch, and the call that acknowledges it fetches the rows.
`crates/connect/src/hatch.rs` is the other side.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import resource
import threading
import weakref
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from keyfold._job import address_of

if TYPE_CHECKING:
    import pyarrow as pa

# As the server has them.
_MESSAGE = "keyfold/hatch"
_SLOT_BYTES = 6 << 20
# Further threads wait for one.
_MOST_SLOTS = 4

# By the server's address, since a session can make others.
hatches: dict[str, Hatch] = {}


class _Slot(NamedTuple):
    offset: int
    memory: mmap.mmap


class Hatch:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor).atexit = False
        self._free: list[_Slot] = []
        self._room = threading.BoundedSemaphore(_MOST_SLOTS)
        self._growing = threading.Lock()

    @classmethod
    def open(cls) -> Hatch | None:
        """`None` where the system has no such memory, or a limit on files would bound it."""
        is_bounded = resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY
        if hasattr(os, "memfd_create") and not is_bounded:
            with contextlib.suppress(OSError):
                hatch = cls(os.memfd_create("keyfold"))
                os.fchmod(hatch.descriptor, 0o600)
                # The server opens it so, and has other uses for the first three descriptors.
                os.close(os.open(f"/proc/self/fd/{hatch.descriptor}", os.O_RDWR))
                return hatch if hatch.descriptor > 2 else None
        return None

    @contextlib.contextmanager
    def _slot(self) -> Iterator[_Slot]:
        """After a failure it is emptied and never lent again, as the server may yet write to it."""
        with self._room:
            with self._growing:
                slot = self._free.pop() if self._free else self._new_slot()
            try:
                yield slot
            except BaseException:
                with contextlib.suppress(OSError):
                    slot.memory.madvise(mmap.MADV_REMOVE)
                raise
            self._free.append(slot)

    def _new_slot(self) -> _Slot:
        offset = os.fstat(self.descriptor).st_size
        os.ftruncate(self.descriptor, offset + _SLOT_BYTES)
        return _Slot(offset, mmap.mmap(self.descriptor, _SLOT_BYTES, offset=offset))

    def send(self, client: Any, rows: pa.Table, batch_rows: int) -> str | None:
        """Uploads rows for one relation, and gives their name. `None` if they outgrow a slot."""
        import pyarrow as pa

        with self._slot() as slot:
            sink = pa.FixedSizeBufferWriter(pa.py_buffer(slot.memory))
            try:
                with pa.ipc.new_stream(sink, rows.schema) as writer:
                    writer.write_table(rows, max_chunksize=batch_rows)
            except OSError:
                return None
            manager = client._artifact_manager
            request = next(manager._add_batched_artifacts([]))
            request.batch.artifacts.add(name=f"hatch/{slot.offset}:{sink.tell()}")
            return str(manager._retrieve_responses(iter([request])).artifacts[0].name)

    def fetch(self, client: Any, query: Any, ticket: bytes) -> pa.RecordBatch:
        import pyarrow as pa
        from pyspark.sql.connect.proto import ReleaseExecuteRequest

        response_id, length, operation_id = ticket.decode().split(" ", 2)
        request = ReleaseExecuteRequest(session_id=query.session_id, operation_id=operation_id)
        request.user_context.user_id = query.user_context.user_id
        request.release_until.response_id = response_id
        data = pa.allocate_buffer(int(length))
        with self._slot() as slot:
            request.user_context.extensions.add(type_url=_MESSAGE, value=b"%d" % slot.offset)
            for attempt in client._retrying():
                with attempt:
                    client._stub.ReleaseExecute(request, metadata=client._builder.metadata())
            memoryview(data).cast("B")[:] = memoryview(slot.memory)[: data.size]
        return pa.ipc.open_stream(data).read_next_batch()


def hatch_of(client: Any) -> Hatch | None:
    return hatches.get(address_of(client)) if hatches else None


def responses(method: Any, client: Any, query: Any, *args: Any, **kwargs: Any) -> Any:
    """What the client makes of a query's responses, with rows in place of tickets."""
    hatch = hatch_of(client)
    if not (hatch and client._use_reattachable_execute):
        return method(client, query, *args, **kwargs)
    query.user_context.extensions.add(type_url=_MESSAGE)
    return _redeemed(method(client, query, *args, **kwargs), hatch, client, query)


def _redeemed(
    parts: Generator[Any, None, None], hatch: Hatch, client: Any, query: Any
) -> Iterator[Any]:
    with contextlib.closing(parts):
        for part in parts:
            if getattr(part, "type_url", None) == _MESSAGE:
                try:
                    part = hatch.fetch(client, query, part.value)
                except BaseException as error:
                    # The client stops the query, and raises this as it would any of its own.
                    parts.throw(error)
                    raise
            yield part


def release(method: Any, stream: Any, response_id: str) -> None:
    """The client acknowledges a response before it is used. A ticket's rows would go with that."""
    if stream._current.extension.type_url != _MESSAGE:
        method(stream, response_id)
