"""`SparkContext`, which Spark Connect lacks. Each session has one, which answers from it.

The RDD layer is imported when a job first makes an RDD, so that others do not wait for it.
"""

from __future__ import annotations

import getpass
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar

from keyfold._refusal import unsupported
from keyfold._server import ui_addresses
from keyfold._spark_files import SparkFiles

if TYPE_CHECKING:
    from pyspark import AccumulatorParam, SparkConf
    from pyspark.sql import SparkSession

    from keyfold._rdd.accumulators import Accumulator
    from keyfold._rdd.broadcasts import Broadcast
    from keyfold._rdd.files import Path
    from keyfold._rdd.lineage import Node
    from keyfold._rdd.rdd import RDD

T = TypeVar("T")

_LOG_LEVELS = ("ALL", "DEBUG", "ERROR", "FATAL", "INFO", "OFF", "TRACE", "WARN")
_PARALLELISM = "spark.default.parallelism"


def _latest_session(settings: Mapping[str, str]) -> SparkSession:
    """The newest `keyfold.session()` that is still running, or else a new one."""
    from keyfold._session import running, session

    if not running:
        return session(config=settings)
    for key, value in settings.items():
        running[-1].conf.set(key, value)
    return running[-1]


class SparkContext:
    """`SparkContext(...)` gives the context of the active session, and starts one if need be."""

    # PySpark looks here for a JVM.
    _active_spark_context = _jvm = _gateway = None

    # `keyfold run` has its own.
    _session_for: Callable[[Mapping[str, str]], SparkSession] = staticmethod(_latest_session)

    _session: SparkSession
    _properties: dict[str, str | None]
    _checkpoint_dir: str | None = None
    startTime: int

    def __new__(
        cls,
        master: str | None = None,
        appName: str | None = None,
        sparkHome: str | None = None,
        pyFiles: Sequence[str] | None = None,
        environment: Mapping[str, str] | None = None,
        batchSize: int = 0,
        serializer: object = None,
        conf: SparkConf | None = None,
    ) -> SparkContext:
        if environment:
            raise unsupported("SparkContext(environment=...)", "Set os.environ before this call.")
        settings = dict(conf.getAll() if conf else ())
        settings.pop("spark.master", None)
        if appName:
            settings["spark.app.name"] = appName
        context: SparkContext = cls._session_for(settings).sparkContext
        for path in pyFiles or ():
            context.addPyFile(path)
        return context

    @classmethod
    def getOrCreate(cls, conf: SparkConf | None = None) -> SparkContext:
        return cls(conf=conf)

    @classmethod
    def _of(cls, session: SparkSession) -> SparkContext:
        context = object.__new__(cls)
        context._session, context._properties = session, {}
        context.startTime = round(time.time() * 1000)
        return context

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<SparkContext master={self.master} appName={self.appName}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A SparkContext cannot be used inside a function that runs on an RDD.\n"
            "Hint: Pass the function the values that it needs, or a broadcast."
        )

    def stop(self) -> None:
        self._session.stop()

    def _rdd(self, node: Node) -> RDD[Any]:
        from keyfold._rdd.rdd import RDD

        return RDD(self, node)

    def _chosen_parallelism(self) -> int | None:
        chosen = self._session.conf.get(_PARALLELISM, None)
        return None if chosen is None else int(chosen)

    def parallelize(self, c: Iterable[T], numSlices: int | None = None) -> RDD[T]:
        from keyfold._rdd.core import partition_count
        from keyfold._rdd.lineage import Node
        from keyfold._rdd.sources import Collection, Numbers

        count = partition_count(self.defaultParallelism if numSlices is None else int(numSlices))
        if isinstance(c, range):
            return self._rdd(Node(Numbers(self._session, c, count)))
        return self._rdd(Node(Collection(self._session, c, count)))

    def range(
        self, start: int, end: int | None = None, step: int = 1, numSlices: int | None = None
    ) -> RDD[int]:
        start, end = (0, start) if end is None else (start, end)
        return self.parallelize(range(start, end, step), numSlices)

    def emptyRDD(self) -> RDD[Any]:
        return self.range(0, numSlices=1)

    def union(self, rdds: Sequence[RDD[T]]) -> RDD[T]:
        from keyfold._rdd.layout import union

        return (
            self._rdd(union([rdds[0]._node_of(rdd) for rdd in rdds])) if rdds else self.emptyRDD()
        )

    def textFile(
        self, name: Path, minPartitions: int | None = None, use_unicode: bool = True
    ) -> RDD[Any]:
        from keyfold._rdd import files

        lines = self._rdd(files.in_parts(files.lines(self._session, name), minPartitions))
        return lines if use_unicode else lines.map(str.encode)

    def wholeTextFiles(
        self, path: Path, minPartitions: int | None = None, use_unicode: bool = True
    ) -> RDD[Any]:
        from keyfold._rdd import files

        texts = self._rdd(files.in_parts(files.whole_files(self._session, path), minPartitions))
        return texts if use_unicode else texts.map(lambda pair: tuple(map(str.encode, pair)))

    def broadcast(self, value: T) -> Broadcast[T]:
        from keyfold._rdd.broadcasts import Broadcast

        return Broadcast(value)

    def accumulator(
        self, value: T, accum_param: AccumulatorParam[T] | None = None
    ) -> Accumulator[T]:
        from keyfold._rdd.accumulators import Accumulator

        return Accumulator(value, accum_param)

    def addFile(self, path: str, recursive: bool = False) -> None:
        if os.path.isdir(path):
            raise unsupported("adding a folder", "Pack it, and pass that to addArchive.")
        self._session.addArtifact(path, file=True)
        SparkFiles._added[os.path.basename(path)] = os.path.abspath(path)

    def addArchive(self, path: str) -> None:
        self._session.addArtifact(path, archive=True)

    def addPyFile(self, path: str) -> None:
        """The client can import it too."""
        self._session.addArtifact(path, pyfile=True)
        path = os.path.abspath(path)
        sys.path.append(os.path.dirname(path) if path.endswith(".py") else path)

    @property
    def appName(self) -> str | None:
        return self._session.conf.get("spark.app.name")

    @property
    def applicationId(self) -> str:
        return f"keyfold-{self._session.client._session_id}"

    @property
    def master(self) -> str | None:
        return self._session.conf.get("spark.master")

    @property
    def version(self) -> str:
        return self._session.version

    @property
    def pythonVer(self) -> str:
        return "{}.{}".format(*sys.version_info)

    @property
    def defaultParallelism(self) -> int:
        return int(self._session.conf.get(_PARALLELISM) or 1)

    @property
    def defaultMinPartitions(self) -> int:
        return min(self.defaultParallelism, 2)

    @property
    def uiWebUrl(self) -> str | None:
        return ui_addresses.get(self._session)

    def sparkUser(self) -> str:
        return getpass.getuser()

    def getConf(self) -> SparkConf:
        from pyspark import SparkConf

        return SparkConf(loadDefaults=False).setAll(list(self._session.conf.getAll.items()))

    @property
    def _conf(self) -> SparkConf:
        return self.getConf()

    @property
    def _jsc(self) -> _JavaContext:
        return _JavaContext(self._session)

    def setLogLevel(self, logLevel: str) -> None:
        """The level is that of the JVM's log, and there is no JVM."""
        if logLevel.upper() not in _LOG_LEVELS:
            raise ValueError(f"{logLevel} is not a log level.\nHint: Use one of {_LOG_LEVELS}.")

    def setCheckpointDir(self, dirName: str) -> None:
        """Checkpoints go to the server's spill folder, whichever is named here."""
        self._checkpoint_dir = dirName

    def getCheckpointDir(self) -> str | None:
        return self._checkpoint_dir

    def setLocalProperty(self, key: str, value: str | None) -> None:
        self._properties[key] = value

    def getLocalProperty(self, key: str) -> str | None:
        return self._properties.get(key)

    def setJobDescription(self, value: str | None) -> None:
        self.setLocalProperty("spark.job.description", value)

    def setJobGroup(self, groupId: str, description: str, interruptOnCancel: bool = False) -> None:
        self.setLocalProperty("spark.jobGroup.id", groupId)
        self.setJobDescription(description)

    def cancelAllJobs(self) -> None:
        self._session.interruptAll()

    def __getattr__(self, name: str) -> NoReturn:
        raise unsupported(
            f"SparkContext.{name}", "Make RDDs with textFile, parallelize or spark.read...rdd."
        )


class _JavaContext:
    """The one use of `sc._jsc` that needs no JVM: `hadoopConfiguration().set(key, value)`."""

    def __init__(self, session: SparkSession) -> None:
        self._session = session

    def hadoopConfiguration(self) -> Self:
        return self

    def set(self, key: str, value: str) -> None:
        self._session.conf.set(f"spark.hadoop.{key}", value)

    def get(self, key: str) -> str | None:
        return self._session.conf.get(f"spark.hadoop.{key}", None)

    def __getattr__(self, name: str) -> NoReturn:
        raise unsupported(f"SparkContext._jsc.{name}", "There is no JVM. Use the Python API.")
