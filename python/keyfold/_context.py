"""`spark.sparkContext`, for the jobs that use it only to set up logging or to ask about Spark.

Spark Connect has none. This one answers from the session, and refuses the rest by name.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from pyspark import SparkConf
    from pyspark.sql import SparkSession

_LOG_LEVELS = ("ALL", "DEBUG", "ERROR", "FATAL", "INFO", "OFF", "TRACE", "WARN")


class UnsupportedError(NotImplementedError, AttributeError):
    """Also an `AttributeError`, so that a job can ask with `hasattr`."""


class SparkContext:
    def __init__(self, session: SparkSession) -> None:
        self._session = session
        self._properties: dict[str, str | None] = {}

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
    def defaultParallelism(self) -> int:
        return int(self._session.conf.get("spark.default.parallelism") or 1)

    def getConf(self) -> SparkConf:
        from pyspark import SparkConf

        return SparkConf(loadDefaults=False).setAll(list(self._session.conf.getAll.items()))

    def setLogLevel(self, logLevel: str) -> None:
        """The level is that of the JVM's log, and there is no JVM."""
        if logLevel.upper() not in _LOG_LEVELS:
            raise ValueError(f"{logLevel} is not a log level.\nHint: Use one of {_LOG_LEVELS}.")

    def setCheckpointDir(self, dirName: str) -> None:
        """Checkpoints go to the server's spill folder, whichever is named here."""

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

    def stop(self) -> None:
        self._session.stop()

    def __getattr__(self, name: str) -> NoReturn:
        raise UnsupportedError(
            f"keyfold does not support SparkContext.{name}.\n"
            "Hint: Use DataFrames, from spark.read or spark.createDataFrame."
        )


def supply_context(session: SparkSession) -> None:
    vars(session).setdefault("sparkContext", SparkContext(session))
