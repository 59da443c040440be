"""`sc.broadcast`."""

from __future__ import annotations

from typing import Any, TypeVar

from keyfold import _shuffle

T = TypeVar("T")


class Broadcast(_shuffle.Broadcast[T]):
    _destroyed = False

    def unpersist(self, blocking: bool = False) -> None:
        """Workers let go of broadcasts by themselves, as they read newer ones."""

    def destroy(self, blocking: bool = False) -> None:
        self._destroyed, self._pickled = True, b""

    def __getstate__(self) -> dict[str, Any]:
        if self._destroyed:
            raise RuntimeError(
                "A broadcast was used after it was destroyed.\n"
                "Hint: Destroy it after the last action that needs it."
            )
        return super().__getstate__()
