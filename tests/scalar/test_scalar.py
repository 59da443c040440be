"""Scalar functions, operators and casts give the names, types, values and errors of Spark."""

import pytest
from expressions import ANSWERS, Case, create_table, evaluate, read

CASES = [
    pytest.param(item, id=f"{path.stem}: {item.expression}")
    for path in ANSWERS
    for item in read(path)
    if isinstance(item, Case)
]


@pytest.mark.parametrize("case", CASES)
def test_expression_answers_as_in_spark(spark, case):
    create_table(spark)
    assert evaluate(spark, case) == case.answer
