"""Where the elements of a `Create` are dealt out to the tasks.

That is at once, since each may stand for much work. But a file writer and a batcher do little for
an element, and leave a short file or batch in each task. So one task feeds them, and it is the
batches that are dealt out.
"""

from __future__ import annotations

import inspect
from collections import defaultdict
from typing import Any

from apache_beam.io import WriteToParquet, WriteToText
from apache_beam.portability.api import beam_runner_api_pb2 as api
from apache_beam.transforms import core, util

from keyfold.beam._messages import (
    FLATTEN,
    PAR_DO,
    RESHUFFLE,
    add_transform,
    collection_like,
    is_a,
    load_dofn,
    only,
    parts_of,
)

# Larger batches could be too few, and too unequal, to keep the tasks busy.
_LARGEST_BATCH = 100


def delay_dealing(components: Any) -> None:
    for parent in list(components.transforms.values()):
        parts = parts_of(parent, components)
        readers = defaultdict(list)
        for part in parts:
            for collection in part.inputs.values():
                readers[collection].append(part)
        for create in (part for part in parts if is_a(part, core.Create)):
            reshuffles = [part for part in _below(create, components) if part.spec.urn == RESHUFFLE]
            takers = readers[only(create.outputs.values())]
            batchers = [taker for taker in takers if _makes_small_batches(taker, components)]
            writers = [t for t in takers if is_a(t, WriteToText) or is_a(t, WriteToParquet)]
            # What a composite gives out may have other readers.
            is_private = only(create.outputs.values()) not in parent.outputs.values()
            if reshuffles and takers and is_private and len(batchers + writers) == len(takers):
                reshuffles[0].spec.urn = FLATTEN
                del reshuffles[0].subtransforms[:]
                for batcher in batchers:
                    _deal_after(batcher, components)


def _below(transform: Any, components: Any) -> list[Any]:
    parts = parts_of(transform, components)
    return parts + [below for part in parts for below in _below(part, components)]


def _makes_small_batches(transform: Any, components: Any) -> bool:
    last = parts_of(transform, components)[-1] if is_a(transform, util.BatchElements) else None
    if last is None or last.spec.urn != PAR_DO:
        return False
    dofn = load_dofn(api.ParDoPayload.FromString(last.spec.payload))[0]
    held = [*vars(dofn).values(), *inspect.getclosurevars(dofn.process).nonlocals.values()]
    sizes = [each._max_batch_size for each in held if isinstance(each, util._BatchSizeEstimator)]
    return bool(sizes) and max(sizes) <= _LARGEST_BATCH


def _deal_after(batcher: Any, components: Any) -> None:
    last = parts_of(batcher, components)[-1]
    [(tag, dealt)] = last.outputs.items()
    batches = last.outputs[tag] = collection_like(dealt, components)
    reshuffle = add_transform(f"{batcher.unique_name}/Reshuffle", batcher, components)
    reshuffle.spec.urn, reshuffle.inputs[""], reshuffle.outputs[""] = RESHUFFLE, batches, dealt
