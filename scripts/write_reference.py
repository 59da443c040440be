"""Write docs/functions.md from what a server lists."""

from collections import defaultdict
from pathlib import Path

from pyspark.sql import SparkSession

import keyfold

PAGE = Path(__file__).parents[1] / "docs" / "functions.md"
INTRODUCTION = """\
# Functions

Each works in SQL and through `pyspark.sql.functions`. [Compatibility](compatibility.md) lists those
that are refused, and where an answer differs from Spark's. `python scripts/write_reference.py`
writes this page from the registries.
"""


def current_page(spark: SparkSession) -> str:
    names: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for function in spark.catalog.listFunctions():
        # keyfold gives a function's category as its class.
        names[function.className][function.description or ""].append(f"`{function.name}`")
    lines = []
    for category, functions in sorted(names.items()):
        lines += ["", f"## {category}", "", "| Function | Gives |", "|---|---|"]
        for summary, synonyms in functions.items():
            cells = (cell.replace("|", r"\|") for cell in (", ".join(synonyms), summary))
            lines.append(f"| {' | '.join(cells)} |")
    return INTRODUCTION + "\n".join(lines) + "\n"


if __name__ == "__main__":
    with keyfold.session() as session:
        PAGE.write_text(current_page(session))
