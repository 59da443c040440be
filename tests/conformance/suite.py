"""The conformance cases, their recorded answers, and how two answers are compared.

A case is a public function `name(spark, tmp)` in cases/<area>.py. It gets a new session and an
empty folder, which the server must be able to reach. Its answer is the DataFrame or plain value
that it returns, the text that it prints if it returns nothing, or the error condition that it
raises. Row order counts only if its name ends in `_ordered`. Apache Spark's answers are kept in
expected/<area>.json.
"""

import contextlib
import io
import json
import math
import runpy
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

FOLDER = Path(__file__).parent
SETTINGS = {"spark.sql.session.timeZone": "UTC", "spark.sql.shuffle.partitions": "4"}
CASE_SECONDS = 120

Answer = dict[str, Any]


@dataclass(frozen=True)
class Case:
    area: str
    name: str
    function: Callable[[SparkSession, Path], Any]

    def __str__(self) -> str:
        return f"{self.area}.{self.name}"


def all_cases() -> Iterator[Case]:
    for path in sorted((FOLDER / "cases").glob("*.py")):
        # No process can import a module of this name, so its functions are pickled by value.
        module = f"<{path.stem} cases>"
        for name, value in runpy.run_path(str(path), run_name=module).items():
            if not name.startswith("_") and getattr(value, "__module__", "") == module:
                yield Case(path.stem, name, value)


def answers_path(area: str) -> Path:
    return FOLDER / "expected" / f"{area}.json"


def recorded_answers(area: str) -> dict[str, Answer]:
    path = answers_path(area)
    return json.loads(path.read_text()) if path.exists() else {}


def plain(value: Any) -> Any:
    """A value as JSON. Dates, decimals, NaN and the like become their text."""
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (bytes, bytearray)):
        return f"0x{value.hex()}"
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    return value if value is None or isinstance(value, (int, str)) else str(value)


def time_out(*_: object) -> None:
    raise TimeoutError(f"no answer in {CASE_SECONDS} s")


def answer(case: Case, spark: SparkSession, folder: Path) -> Answer:
    signal.signal(signal.SIGALRM, time_out)
    signal.alarm(CASE_SECONDS)
    try:
        for key, value in SETTINGS.items():
            spark.conf.set(key, value)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            result = case.function(spark, folder)
        if isinstance(result, DataFrame):
            columns = [[f.name, f.dataType.simpleString()] for f in result.schema]
            return {"columns": columns, "rows": plain(result.collect())}
        if result is None:
            return {"text": printed.getvalue().split("\n")}
        return {"value": plain(result)}
    except Exception as error:
        if isinstance(error, PySparkException) and (condition := error.getCondition()):
            return {"error": condition.split(".")[0], "message": str(error)}
        return {"error": None, "message": f"{type(error).__name__}: {error}"}
    finally:
        signal.alarm(0)


def same(want: Any, got: Any) -> bool:
    if type(want) is not type(got):
        return False
    if isinstance(want, list):
        return len(want) == len(got) and all(map(same, want, got))
    if isinstance(want, dict):
        return want.keys() == got.keys() and all(same(want[key], got[key]) for key in want)
    if isinstance(want, float):
        return math.isclose(want, got, rel_tol=1e-9, abs_tol=1e-14)
    return bool(want == got)


def difference(want: Answer, got: Answer, ordered: bool) -> str | None:
    """The first way in which an answer departs from the recorded one, if any."""
    if "error" in want or "error" in got:
        if "error" in want and want["error"] == got.get("error"):
            return None
        return f"want {want.get('error', 'no error')}, got {got.get('message', got)}"
    if want.keys() != got.keys():
        return f"want {want}, got {got}"
    for part in want:
        wanted, found = want[part], got[part]
        if not (isinstance(wanted, list) and isinstance(found, list)):
            wanted, found = [wanted], [found]
        if part == "rows" and not ordered:  # what stays after pairing off equal rows differs
            wanted, found = list(wanted), list(found)
            for row in want[part]:
                if (twin := next((i for i, r in enumerate(found) if same(row, r)), -1)) >= 0:
                    wanted.remove(row)
                    del found[twin]
        for i in range(max(len(wanted), len(found))):
            if not same(wanted[i : i + 1], found[i : i + 1]):
                left, right = (json.dumps(x[i]) if x[i:] else "nothing" for x in (wanted, found))
                return f"{part}: want {left}, got {right}"
    return None
