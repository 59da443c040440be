"""Evaluates SQL expressions on a table of awkward values, and keeps the answers in text files.

In `answers/`, an expression stands at the margin. Under it, indented, are its column's name and
type and then its values, or else its error condition. A `SET` line holds for the rest of the file.
"""

from dataclasses import dataclass
from pathlib import Path

from pyspark.errors import PySparkException

ANSWERS = sorted((Path(__file__).parent / "answers").glob("*.txt"))
DEFAULTS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.columnNameOfCorruptRecord": "_corrupt_record",
    "spark.sql.jsonGenerator.ignoreNullFields": "true",
    "spark.sql.session.timeZone": "UTC",
}

COLUMNS = {
    "i int": ["7", "-7", "0", "2147483647", "-12"],
    "k int": ["2", "3", "-1", "1", "5"],
    "y tinyint": ["1", "-128", "0", "127", "-3"],
    "l bigint": ["10000000000", "-1", "0", "9223372036854775807", "255"],
    "x double": ["2.675", "-2.5", "'-0.0'", "'NaN'", "1.23456789e10"],
    "f float": ["1.1", "-2.5", "0", "'Infinity'", "0.00012"],
    "m decimal(8,3)": ["12.345", "-0.005", "0", "99999.999", "2.5"],
    "w decimal(38,10)": [
        "1.5",
        "-1234567890123456789012345678.0123456789",
        "0",
        "0.0000000001",
        "3",
    ],
    "b boolean": ["true", "false", "true", "false", "true"],
    "s string": ["' Red fox '", "'a.b.c.'", "''", "'straße ÉTÉ 😀'", "'x_1%,22,333 and some more'"],
    "n string": ["'42'", "' -7 '", "'4.7'", "'1e3'", "'abc'"],
    "d date": ["'2024-02-29'", "'1969-12-31'", "'2021-01-03'", "'1600-03-01'", "'2023-10-31'"],
    "t timestamp": [
        "'2024-03-10 07:05:09.987654Z'",
        "'1969-12-31 23:59:59.5Z'",
        "'2023-11-05 05:30:00Z'",
        "'2023-11-05 06:30:00Z'",
        "'2150-07-01 12:00:00Z'",
    ],
    "z timestamp_ntz": [
        "'2024-03-10 02:30:00'",
        "'1969-12-31 12:00:00.25'",
        "'2023-11-05 01:30:00'",
        "'2000-01-31 00:00:00'",
        "'2024-12-30 23:59:59'",
    ],
    "a array<int>": [
        "array(3, 1, 3, 2)",
        "array(NULL, 5, 4)",
        "array()",
        "array(9)",
        "array(2, NULL, 2)",
    ],
    "v array<string>": [
        "array('b', 'a')",
        "array('x', NULL)",
        "array()",
        "array('')",
        "array('é', 'z')",
    ],
    "p map<string,int>": [
        "map('a', 1, 'b', 2)",
        "map('c', NULL)",
        "map()",
        "map('b', 0)",
        "map('z', 3)",
    ],
    "r struct<u:int,q:string>": ["(1, 'x')", "(NULL, 'y')", "(2, NULL)", "(1, 'a')", "(0, '')"],
    "j string": [
        """'{"a": 1, "b": [1, 2.50, "x"], "c": {"d": "é\\\\\\\\n"}}'""",
        """'[{"a": 2}, {"a": "3"}]'""",
        "''",
        """'{"a": "bad", "b": null}'""",
        "'{oops'",
    ],
}


@dataclass
class Case:
    expression: str
    settings: dict[str, str]
    answer: list[str]


def read(path):
    """The lines of a file: comments and settings as text, and the rest as cases."""
    items, settings = [], DEFAULTS
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("  "):
            items[-1].answer.append(line[2:])
        elif line.startswith("SET "):
            settings = settings | dict([line[4:].split("=")])
            items.append(line)
        else:
            items.append(line if not line or line.startswith("--") else Case(line, settings, []))
    return items


def create_table(spark):
    """Five rows of values and one of nulls."""
    names, types = zip(*(column.split(" ") for column in COLUMNS), strict=True)
    rows = [*zip(*COLUMNS.values(), strict=True), ["NULL"] * len(names)]
    casts = [", ".join(map("CAST({} AS {})".format, row, types)) for row in rows]
    values = ", ".join(f"({row})" for row in casts)
    spark.sql(
        f"SELECT * FROM VALUES {values} AS samples({', '.join(names)})"
    ).createOrReplaceTempView("samples")


def evaluate(spark, case):
    for key, value in case.settings.items():
        spark.conf.set(key, value)
    try:
        frame = spark.sql(f"SELECT {case.expression} FROM samples")
        column = frame.schema[0]
        texts = [
            row[0] for row in frame.toDF("value").selectExpr("CAST(value AS string)").collect()
        ]
    except PySparkException as error:
        return [f"error {(error.getCondition() or 'without a condition').split('.')[0]}"]
    shown = ["NULL" if text is None else repr(text)[1:-1] or "''" for text in texts]
    name = repr(column.name)[1:-1]
    return [
        f"{name}: {column.dataType.simpleString()}",
        " | ".join(shown if len(set(shown)) > 1 else shown[:1]) + ";",
    ]
