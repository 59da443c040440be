"""`spark.read.json(rdd)` and `spark.read.csv(rdd)`.

The records pass through temporary files, so that inference, options and malformed records are the
file readers' own. The rows are then kept as a cache's are, and the files are removed.
"""

from __future__ import annotations

import copy
import inspect
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keyfold._refusal import unsupported
from keyfold._shuffle.stage import checkpoint

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from keyfold._rdd.rdd import RDD

# A record may span lines, so ASCII's record separator ends it.
_SEPARATOR = b"\x1e"
# A file with such endings is read by one thread.
_FILE_BYTES = 8 << 20
# These say how a file divides into records, which the RDD has done.
_LAYOUT = {"lineSep": _SEPARATOR.decode(), "multiLine": False, "encoding": "UTF-8"}


def parse(read: Callable[..., DataFrame], reader: Any, *args: Any, **kwargs: Any) -> DataFrame:
    """`read` is the reader's `json` or `csv`, and the other arguments are its own."""
    _, (_, rdd), *given = inspect.signature(read).bind(reader, *args, **kwargs).arguments.items()
    named = {name: value for name, value in given if value is not None}
    options = {name.lower(): value for name, value in (*reader._options.items(), *named.items())}
    reader = copy.copy(reader)
    reader._options = {k: v for k, v in reader._options.items() if not _is_layout(k)}

    # On a cluster no executor has the files.
    reader._options["keyfoldOnDriver"] = "true"

    records, header = _records(rdd), b""
    if read.__name__ == "csv" and str(options.get("header")).lower() == "true":
        records, header = _without_header(records, (options.get("comment") or "").encode())
    with tempfile.TemporaryDirectory(prefix="keyfold-records-") as folder:
        _write(Path(folder), header, records)
        return checkpoint(read(reader, folder, **{**named, **_LAYOUT}))


def _is_layout(option: str) -> bool:
    return option.lower() in map(str.lower, _LAYOUT)


def _records(rdd: RDD[Any]) -> Iterator[bytes]:
    for record in rdd.map(_encoded).toLocalIterator():
        if _SEPARATOR in record:
            raise unsupported(
                "parsing a record that holds the character U+001E",
                "Replace it first, or parse the records with from_json or from_csv.",
            )
        if record.strip():
            yield record + _SEPARATOR


def _encoded(record: Any) -> bytes:
    return record if isinstance(record, bytes) else str(record).encode()


def _without_header(records: Iterator[bytes], comment: bytes) -> tuple[Iterator[bytes], bytes]:
    """As in Spark, every record that repeats the header is dropped."""
    header = next((text for text in records if not (comment and text.startswith(comment))), b"")
    return (record for record in records if record != header), header


def _write(folder: Path, header: bytes, records: Iterable[bytes]) -> None:
    """There is always a file, and none is empty, since a reader passes over those."""
    records = iter(records)
    first: bytes | None = next(records, _SEPARATOR)
    for number in count():
        if first is None:
            return
        with open(folder / f"{number:09}", "wb") as file:
            size = file.write(header)
            for record in chain([first], records):
                size += file.write(record)
                if size >= _FILE_BYTES:
                    break
        first = next(records, None)
