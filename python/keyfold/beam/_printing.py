"""What a pipeline prints comes home as one more output of its stage.

`Map(print)` is how many a pipeline gives its result, so it belongs on the script's own stdout.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from keyfold._shuffle import Task

_CHUNK_CHARACTERS = 64 << 10


class _Stdout:
    def __init__(self, task: Task, output: int) -> None:
        self._task, self._output = task, output
        self._real = sys.stdout
        self._thread = threading.get_ident()
        self._texts: deque[str] = deque()
        self._length = 0

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        self._texts.append(text)
        self._length += len(text)
        # The user's own threads may print, but only the task's may emit.
        if self._length >= _CHUNK_CHARACTERS and threading.get_ident() == self._thread:
            self.send()
        return len(text)

    def writelines(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.write(text)

    def take(self) -> str:
        self._length = 0
        return "".join(self._texts.popleft() for _ in range(len(self._texts)))

    def send(self) -> None:
        if text := self.take():
            self._task.emit(self._output, 0, b"", text.encode(errors="surrogatepass"), 1)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


@contextlib.contextmanager
def printing_to(task: Task, output: int) -> Iterator[None]:
    stdout: Any = _Stdout(task, output)
    try:
        with contextlib.redirect_stdout(stdout):
            yield
    except BaseException:
        # A failed task has no outputs, and its last words may explain it.
        sys.stderr.write(stdout.take())
        raise
    stdout.send()


def show(chunks: Iterable[bytes]) -> None:
    for chunk in chunks:
        print(chunk.decode(errors="surrogatepass"), end="", flush=True)
