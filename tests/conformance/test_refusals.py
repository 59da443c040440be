"""What Spark answers and keyfold does not is refused, by its name."""

import pytest
from pyspark.errors import PySparkException


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("""SELECT parse_json('{"a": {"b": 2}}'):a.b::int""", "VARIANT"),
        ("SELECT parse_json('1')", "variant function `parse_json`"),
        ("SELECT 'a' COLLATE UTF8_LCASE", "collations"),
        ("SELECT collate('a', 'UTF8_LCASE')", "collation function `collate`"),
        ("SELECT date_format(now(), 'zzzz')", "zzzz"),
        ("SELECT sentences('a', 'th')", "Thai"),
        ("CREATE TEMPORARY FUNCTION f AS 'a.Class'", "Java"),
        ("CREATE FUNCTION f() RETURN 1", "CREATE FUNCTION"),
        ("CREATE TEMP VIEW v (a COMMENT 'one') AS SELECT 1", "comments on views"),
        ("EXECUTE IMMEDIATE 'SELECT 1'", "EXECUTE IMMEDIATE"),
    ],
)
def test_it_is_refused_by_name(spark, text, name):
    with pytest.raises(PySparkException, match=name) as raised:
        spark.sql(text).collect()
    assert raised.value.getCondition() == "UNSUPPORTED_FEATURE"
