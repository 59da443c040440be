"""What the fuzzers start from: the texts of this project's own tests, and the tables they read."""

import ast
import functools
import re
from pathlib import Path

from tests.scalar import expressions as scalar

TESTS = Path(__file__).parents[1]
STATEMENT = re.compile(
    r"\s*\(*(SELECT|WITH|VALUES|FROM|TABLE|CREATE|DROP|SHOW|DESC|SET|CACHE|EXPLAIN|INSERT)\w* "
)
TABLES = {
    "sales": "VALUES ('north', 'tea', 3, 1), ('north', 'jam', 1, 2), ('south', 'tea', NULL, 3),"
    " (NULL, 'jam', 8, 4) AS t(area, item, qty, id)",
    "areas": "VALUES ('north', 10), ('west', 30) AS t(area, rent)",
}


def create_tables(spark):
    scalar.create_table(spark)
    for name, rows in TABLES.items():
        spark.sql(rows).createOrReplaceTempView(name)


@functools.cache
def _texts():
    files = sorted((TESTS / "conformance/cases").glob("*.py"))
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
    texts = (node.value for node in nodes if isinstance(node, ast.Constant))
    return sorted({text for text in texts if isinstance(text, str) and 0 < len(text) < 600})


@functools.cache
def statements():
    return [text for text in _texts() if STATEMENT.match(text)]


@functools.cache
def runnable():
    unknown_table = re.compile(r"(FROM|JOIN) (?!sales|areas|range|VALUES)\w")
    return [text for text in statements() if "WITH" in text or not unknown_table.search(text)]


@functools.cache
def expressions():
    """Over the table `samples`."""
    items = (item for path in scalar.ANSWERS for item in scalar.read(path))
    return [item.expression for item in items if isinstance(item, scalar.Case)]


@functools.cache
def strings(calling=""):
    """The string literals of the texts that match the pattern `calling`."""
    texts = (text for text in [*_texts(), *expressions()] if re.search(calling, text))
    return sorted({found for text in texts for found in re.findall(r"'([^']{0,80})'", text)})


@functools.cache
def types():
    kinds = re.compile(r"(\w+ )?(array<|map<|struct<|decimal\(|int\b|string\b|bigint\b)", re.I)
    columns = [column.split(" ")[1] for column in scalar.COLUMNS]
    return columns + [text for text in _texts() if kinds.match(text) and "'" not in text]


@functools.cache
def functions():
    """The names in the reference, which is generated from the registries."""
    reference = (TESTS.parent / "docs/functions.md").read_text()
    cells = re.findall(r"^\| (`[a-z0-9_]+`(?:, `\w+`)*) \|", reference, re.M)
    return sorted({name for cell in cells for name in re.findall(r"\w+", cell)})
