"""The tables as Parquet files, generated once for each scale and seed.

A table's folder appears only when it is complete, so an interrupted run leaves nothing to misread.
"""

import math
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmark import rows

CHUNK_ROWS = 1_000_000


@dataclass(frozen=True)
class Table:
    generate: Callable[[rows.Chunk], pa.Table]
    rows: int
    file_rows: int = 5_000_000
    row_group_rows: int = 1_000_000
    compression: str = "snappy"


TABLES = {
    "h2o": Table(rows.h2o, 10_000_000),
    "events": Table(rows.events, 30_000_000),
    "whale": Table(rows.whale, 60_000_000),
    "uniq": Table(rows.uniq, 100_000_000),
    "visits": Table(rows.events, 5_000_000),
    "mixed": Table(rows.mixed, 10_000_000),
    "scalars": Table(rows.scalars, 4_000_000),
    "ladder": Table(rows.ladder, 100_000_000),
    "zstd": Table(rows.narrow, 10_000_000, compression="zstd"),
    "small_row_groups": Table(rows.narrow, 10_000_000, row_group_rows=10_000),
    "small_files": Table(rows.narrow, 10_000_000, file_rows=2_500),
    "lines": Table(rows.lines, 1_000_000),
    "hot": Table(rows.hot, 10_000_000, row_group_rows=250_000),
    "pairs": Table(rows.narrow, 5_000_000, file_rows=1_250_000, row_group_rows=250_000),
    "baskets": Table(rows.baskets, 5_000_000, file_rows=1_250_000, row_group_rows=250_000),
    "orders": Table(rows.orders, 1_000_000, row_group_rows=125_000),
    "few_orders": Table(rows.orders, 400_000, row_group_rows=50_000),
    "shipments": Table(rows.shipments, 1_000_000, row_group_rows=125_000),
    "customers": Table(rows.customers, 100_000, row_group_rows=125_000),
    "products": Table(rows.products, 1_000),
    "thousand": Table(rows.narrow, 1_000),
    "million": Table(rows.narrow, 1_000_000),
}


def ensure_table(name: str, scale: float, seed: int, cache: Path) -> Path:
    """The folder of the table's files, which are written if they are not there."""
    folder = cache / f"scale-{scale:g}-seed-{seed}" / name
    if folder.exists():
        return folder
    table = TABLES[name]
    total = max(round(table.rows * scale), 1)
    print(f"Generating {name} ({total:,} rows) in {folder}", file=sys.stderr)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, ThreadPoolExecutor(4) as pool:
        draft = Path(scratch, name)
        draft.mkdir()
        files = range(math.ceil(total / table.file_rows))
        list(pool.map(lambda index: _write_file(table, index, total, seed, draft), files))
        draft.rename(folder)
    return folder


def _write_file(table: Table, index: int, total: int, seed: int, folder: Path) -> None:
    first = index * table.file_rows
    last = min(first + table.file_rows, total)
    schema = table.generate(rows.Chunk(0, 1, total, seed)).schema
    path = folder / f"part-{index:05}.parquet"
    with pq.ParquetWriter(path, schema, compression=table.compression) as writer:
        for start in range(first, last, CHUNK_ROWS):
            chunk = rows.Chunk(start, min(start + CHUNK_ROWS, last), total, seed)
            writer.write_table(table.generate(chunk), table.row_group_rows)
