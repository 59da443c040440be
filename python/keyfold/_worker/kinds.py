"""What PySpark's eval types say of a function: what it sees, and whether it takes an iterator."""

from __future__ import annotations

from typing import TYPE_CHECKING

from keyfold._worker import checks
from keyfold._worker.arrays import Arrays

if TYPE_CHECKING:
    from keyfold._worker.channel import Call, Channel

PICKLED_ROWS, ARROW_ROWS = 100, 101
PICKLED_TABLE, ARROW_TABLE = 300, 301
# keyfold's own, far from Spark's.
COMBINER = 900

_PANDAS = {200, 201, 202, 203, 204, 205, 206, 216, 217}
# These get whole tables, and need not look into a column.
_ARROW_TABLES = {207, 209, 210, 215}
ITERATORS = {204, 205, 207, 215, 216, 217, 251, 254}


def dialect(channel: Channel, call: Call) -> Arrays:
    """What turns Arrow into the function's arguments, and its results back."""
    if call.eval_type not in _ARROW_TABLES:
        arguments = (kind for at, kind in enumerate(channel.schema.types) if at in call.columns)
        checks.no_months([*arguments, *channel.result_schema.types])
    if call.eval_type in _PANDAS:
        from keyfold._worker.frames import Frames

        return Frames(channel)
    if call.eval_type in (PICKLED_ROWS, ARROW_ROWS, PICKLED_TABLE, ARROW_TABLE, COMBINER):
        from keyfold._worker.values import Values

        return Values(channel, is_lenient=call.eval_type in (PICKLED_ROWS, PICKLED_TABLE))
    return Arrays(channel)
