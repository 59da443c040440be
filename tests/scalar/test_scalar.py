"""Scalar functions, operators and casts give the names, types, values and errors of Spark."""

import pytest
from expressions import ANSWERS, Case, create_table, evaluate, read


@pytest.mark.parametrize("path", ANSWERS, ids=lambda path: path.stem)
def test_expressions_answer_as_in_spark(spark, path):
    create_table(spark)
    differences = [
        f"{case.expression}\n  Spark:   {case.answer}\n  keyfold: {answer}"
        for case in read(path)
        if isinstance(case, Case) and (answer := evaluate(spark, case)) != case.answer
    ]
    assert not differences, "\n".join(differences)
