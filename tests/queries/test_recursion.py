"""A recursive table that does not end is stopped, and one that changes its types is an error."""

import pytest
from pyspark.errors import PySparkException

COUNTING = "WITH RECURSIVE n(i) {} AS (SELECT 1 UNION ALL SELECT {} FROM n) SELECT count(*) FROM n"


@pytest.mark.parametrize(
    ("limit", "step", "condition"),
    [
        ("", "i + 1", "RECURSION_LEVEL_LIMIT_EXCEEDED"),
        ("MAX RECURSION LEVEL 5", "i + 1", "RECURSION_LEVEL_LIMIT_EXCEEDED"),
        ("", "explode(sequence(1, 200))", "RECURSION_ROW_LIMIT_EXCEEDED"),
        ("", "i + 1L", "CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE"),
    ],
)
def test_recursion_fails_as_in_spark(spark, limit, step, condition):
    with pytest.raises(PySparkException, match=condition):
        spark.sql(COUNTING.format(limit, step)).collect()
