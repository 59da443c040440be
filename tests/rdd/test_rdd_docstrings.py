"""The examples in the docstrings of Spark's own `rdd.py`, as a suite that keyfold did not choose.

Only the full `pyspark` has that file, and it cannot share an environment with the client. It is
read, never imported: from `KEYFOLD_FULL_PYSPARK`, an environment's folder, from the benchmark's, or
from where `scripts/fetch_pysparks.sh` keeps it. `pytest -s` shows each failure.
"""

import ast
import doctest
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from pyspark import StorageLevel
from pyspark.rdd import portable_hash

FAILING = {
    "is refused": "saveAsHadoopDataset saveAsHadoopFile saveAsNewAPIHadoopDataset "
    "saveAsNewAPIHadoopFile saveAsSequenceFile saveAsPickleFile countApprox sumApprox meanApprox "
    "BoundedFloat RDDBarrier.mapPartitions RDDBarrier.mapPartitionsWithIndex",
    "expects an error from the JVM": "persist",
    "expects a checkpoint to be a file": "checkpoint",
    "expects the JVM's names": "toDebugString",
}


def find_source():
    benchmarks = Path.home() / ".cache/keyfold/benchmark/environments/spark"
    folders = filter(None, [os.getenv("KEYFOLD_FULL_PYSPARK"), sys.prefix, benchmarks])
    for folder in folders:
        for path in Path(folder).glob("lib/python*/site-packages/pyspark/core/rdd.py"):
            return path
    if (path := Path.home() / ".cache/keyfold/pysparks/full/pyspark/core/rdd.py").exists():
        return path
    pytest.skip("needs the full pyspark: run scripts/fetch_pysparks.sh")


def docstrings(node, prefix=""):
    for child in node.body:
        if isinstance(child, (ast.ClassDef, ast.FunctionDef)):
            if ">>>" in (text := ast.get_docstring(child) or ""):
                yield (prefix + child.name).removeprefix("RDD."), text
            if isinstance(child, ast.ClassDef):
                yield from docstrings(child, f"{child.name}.")


def test_sparks_docstrings_pass(sc):
    examples = dict(docstrings(ast.parse(find_source().read_text())))
    failed = set()
    for name, text in examples.items():
        names = {"sc": sc, "StorageLevel": StorageLevel, "portable_hash": portable_hash}
        test = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
        runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
        with np.printoptions(legacy="1.25"):
            if runner.run(test).failed:
                failed.add(name)
    print(f"{len(examples) - len(failed)} of {len(examples)} docstrings pass")
    assert failed == {name for names in FAILING.values() for name in names.split()}
    assert len(examples) - len(failed) >= 85
