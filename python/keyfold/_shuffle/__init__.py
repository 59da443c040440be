"""The shuffle that RDDs and Beam share: Python objects, in chunks, through the engine's exchange.

A job is a series of stages. The client runs each with `run`, which calls a function once for each
partition and stores the rows that it emits. The next stage reads those through `exchange`.

    def scatter(task):
        writer = GroupWriter(task, Route(partitions=4))
        for piece in pieces((word, 1) for word in words_of(task.index)):
            writer.write(piece)
            yield
        writer.close()

    def gather(task):
        for word, ones in read_groups(task): ...

    stored = run(impulse(spark, 2), scatter)
    run(exchange([stored.rows()], 4), gather)

Tasks share nothing with the client or with each other but these rows, and each holds a bounded
part of its data. Keys are equal when Python says so. Importing this needs no Spark client.
"""

from keyfold._shuffle.broadcast import Broadcast
from keyfold._shuffle.chunks import PICKLE, Codec, dumps
from keyfold._shuffle.combine import Combiner, CombineWriter, merge_in_tree, read_combined
from keyfold._shuffle.groups import GroupWriter, SpooledValues, read_cogroups, read_groups
from keyfold._shuffle.native import Native, merge_natively
from keyfold._shuffle.route import Route, portable_hash
from keyfold._shuffle.sizes import pieces, weigh
from keyfold._shuffle.spool import Spool
from keyfold._shuffle.stage import (
    Stored,
    count_partitions,
    exchange,
    impulse,
    run,
    stream,
    upload,
)
from keyfold._shuffle.task import Report, Task, Traffic, Work
from keyfold._shuffle.writer import ChunkWriter, PairWriter, Writer, unzip

__all__ = [
    "PICKLE",
    "Broadcast",
    "ChunkWriter",
    "Codec",
    "CombineWriter",
    "Combiner",
    "GroupWriter",
    "Native",
    "PairWriter",
    "Report",
    "Route",
    "Spool",
    "SpooledValues",
    "Stored",
    "Task",
    "Traffic",
    "Work",
    "Writer",
    "count_partitions",
    "dumps",
    "exchange",
    "impulse",
    "merge_in_tree",
    "merge_natively",
    "pieces",
    "portable_hash",
    "read_cogroups",
    "read_combined",
    "read_groups",
    "run",
    "stream",
    "unzip",
    "upload",
    "weigh",
]
