"""`SparkFiles`, which Spark Connect lacks."""

import os
from typing import ClassVar


class SparkFiles:
    """Finds what `addFile` added: a worker's copy, or in the client the file itself."""

    _added: ClassVar[dict[str, str]] = {}

    @classmethod
    def get(cls, filename: str) -> str:
        return cls._added.get(filename) or os.path.join(cls.getRootDirectory(), filename)

    @classmethod
    def getRootDirectory(cls) -> str:
        from keyfold._worker.context import artifact_folder

        if folder := artifact_folder():
            return folder
        raise FileNotFoundError(
            "SparkFiles has no folder here.\n"
            "Hint: Add the file with addFile. Only workers have a folder of all added files."
        )
