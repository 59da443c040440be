"""The examples in the installed client's docstrings, as a suite that keyfold did not choose.

A docstring passes if all its examples do. One that fails must fail with an error: printing
something else is allowed only for the reasons below. `pytest -s` shows each failure.
"""

import doctest
import importlib
import pkgutil
import re
from collections import Counter

import pytest

# Each module, and the share of its docstrings that must pass.
MODULES = {
    "connect.group": 1.0,
    "window": 1.0,
    "column": 1.0,
    "dataframe": 0.80,
    "connect.functions.builtin": 0.82,
}

OTHER_OUTPUT = {
    "plans are keyfold's own": "cache explain hint persist",
    "a seed picks other rows": "randomSplit sample",
    "plans over two equal ranges are not found to be the same": "sameSemantics",
    "a float's last digits": "describe kurtosis summary",
}
EXCUSED = {name for names in OTHER_OUTPUT.values() for name in names.split()}

FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE | doctest.IGNORE_EXCEPTION_DETAIL


def only_order_differs(example, got):
    """Without a sort, Spark promises no order of rows."""
    is_sorted = re.search("sort|order ?by", example.source, re.IGNORECASE)
    want, got = (sorted(text.strip().splitlines()) for text in (example.want, got))
    return example.want.startswith("+-") and not is_sorted and want == got


class Runner(doctest.DocTestRunner):
    """Runs one docstring, and keeps what went wrong in it."""

    def __init__(self, docstring):
        super().__init__(verbose=False, optionflags=FLAGS)
        self.errors, self.differences = [], []
        self.run(docstring)

    def report_failure(self, out, test, example, got):
        if only_order_differs(example, got):
            out(f"{test.name} gives its rows in another order\n")
        elif got.startswith("Traceback"):
            self.errors.append(got.splitlines()[-1])
        # After an error, later examples read variables that were never assigned.
        elif not self.errors:
            self.differences.append(f"{example.source}want:\n{example.want}got:\n{got}")

    def report_unexpected_exception(self, out, test, example, exc_info):
        self.errors.append(str(exc_info[1]).partition("\n")[0])

    def outcome(self):
        if self.differences:
            return "differs"
        return "fails" if self.errors else "passes"


def docstrings(module_name, spark):
    module = importlib.import_module(f"pyspark.sql.{module_name}")
    for docstring in doctest.DocTestFinder().find(module, extraglobs={"spark": spark}):
        if any(not example.options.get(doctest.SKIP) for example in docstring.examples):
            yield docstring


@pytest.mark.parametrize("module", MODULES)
def test_the_clients_examples_give_what_they_show(module, spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spark.conf.set("spark.sql.warehouse.dir", str(tmp_path / "warehouse"))
    outcomes, unexcused = Counter(), {}
    for docstring in docstrings(module, spark):
        name = docstring.name.rpartition(".")[2]
        runner = Runner(docstring)
        outcomes[runner.outcome()] += 1
        if runner.outcome() != "passes":
            print(f"{name} {runner.outcome()}: {(runner.differences + runner.errors)[0]}")
        if runner.differences and name not in EXCUSED:
            unexcused[name] = runner.differences
    print(module, dict(outcomes))
    assert not unexcused
    assert outcomes["passes"] >= MODULES[module] * outcomes.total() > 0


@pytest.mark.parametrize(
    "path",
    [
        "pandas.group_ops:PandasGroupedOpsMixin.apply",
        "pandas.group_ops:PandasGroupedOpsMixin.applyInPandas",
        "pandas.group_ops:PandasGroupedOpsMixin.applyInArrow",
        "pandas.group_ops:PandasCogroupedOps.applyInPandas",
        "pandas.group_ops:PandasCogroupedOps.applyInArrow",
        "pandas.functions:pandas_udf",
        "pandas.functions:arrow_udf",
        "group:GroupedData.agg",
    ],
)
def test_the_examples_for_pandas_and_arrow_pass_even_those_that_spark_skips(path, spark):
    function = pkgutil.resolve_name(f"pyspark.sql.{path}")
    [docstring] = doctest.DocTestFinder().find(function, extraglobs={"spark": spark})
    for example in docstring.examples:
        example.options.pop(doctest.SKIP, None)
    runner = Runner(docstring)
    assert runner.tries > 0 and runner.errors + runner.differences == []
