"""Runs a suite on every engine, one at a time, and checks each answer."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchmark.answers import Check
from benchmark.environments import CONTENDERS, engine_python
from benchmark.query import OURS, Query
from benchmark.suites import SUITES
from benchmark.supervisor import run_job
from benchmark.tables import ensure_table
from benchmark.worker import Job, Measurement

# Every answer is compared with this engine's. If it gives none, it runs again without limits.
REFERENCE = "duckdb"


@dataclass
class Result:
    query: str
    engines: dict[str, Measurement]
    # False if the reference gave no answer to compare with.
    checked: bool

    @property
    def passed(self) -> bool:
        """A peer may fail to finish, but keyfold may not, and nobody may be wrong."""
        faults = [
            m.problem == "wrong" or (name == OURS and m.problem) for name, m in self.engines.items()
        ]
        return self.checked and not any(faults)


@dataclass(frozen=True)
class Contest:
    suite: str
    engines: list[str]
    threads: int
    scale: float
    seed: int
    cache: Path
    timeout: float

    def run(self, queries: list[Query]) -> Iterator[Result]:
        # A process for each query keeps peak memory apart, but a table is loaded only once.
        batches = [queries] if SUITES[self.suite].together else [[query] for query in queries]
        for batch in batches:
            for other in {other for query in batch for other in query.others}:
                ensure_table(other, self.scale, self.seed, self.cache)
            table = ensure_table(batch[0].table, self.scale, self.seed, self.cache)
            with tempfile.TemporaryDirectory(prefix="run-", dir=self.cache) as scratch:
                yield from self._run_batch(batch, table, Path(scratch))

    def _run_batch(self, queries: list[Query], table: Path, scratch: Path) -> list[Result]:
        checks = [Check(query, table) for query in queries]
        measured: dict[str, dict[str, Measurement]] = {query.name: {} for query in queries}
        for engine in dict.fromkeys([REFERENCE, *self.engines]):
            job = Job(engine, self.suite, [], str(table), self.threads)
            if engine in self.engines:
                entered = [check for check in checks if check.query.is_for(engine)]
                for name, measurement in self._run_job(job, entered, scratch).items():
                    measured[name][engine] = measurement
                    outcome = measurement.problem or f"{measurement.seconds:.3f} s"
                    print(f"{name}, {engine}: {outcome}", file=sys.stderr)
            if engine == REFERENCE:
                unanswered = [check for check in checks if not check.ready]
                self._run_job(replace(job, reference=True), unanswered, scratch)
        return [Result(c.query.name, measured[c.query.name], c.ready) for c in checks]

    def _run_job(self, job: Job, checks: list[Check], scratch: Path) -> dict[str, Measurement]:
        if not checks:
            return {}
        job = replace(job, queries=[check.query.name for check in checks])
        folder = scratch / "job"
        python = engine_python(job.engine, self.cache)
        measured = run_job(job, python, folder, self.timeout * len(checks))
        for check in checks:
            measurement, answer = measured[check.query.name], folder / check.query.name
            if measurement.problem:
                continue
            if job.engine == REFERENCE and not check.ready:
                check.expect(answer)
            elif fault := check.fault(answer, CONTENDERS[job.engine].slack):
                measurement.problem, measurement.detail = "wrong", fault
        shutil.rmtree(folder)
        return measured
