"""Write the function reference in docs/compatibility.md, from what a server lists."""

from collections import defaultdict
from pathlib import Path

from pyspark.sql import SparkSession

import keyfold

PAGE = Path(__file__).parents[1] / "docs" / "compatibility.md"
LAST_WRITTEN_LINE = "writes the rest of this page from the registries.\n"


def current_page(spark: SparkSession) -> str:
    names: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for function in spark.catalog.listFunctions():
        # keyfold gives a function's category as its class.
        names[function.className][function.description or ""].append(f"`{function.name}`")
    lines = []
    for category, functions in sorted(names.items()):
        lines += ["", f"### {category}", "", "| Function | Gives |", "|---|---|"]
        for summary, synonyms in functions.items():
            cells = (cell.replace("|", r"\|") for cell in (", ".join(synonyms), summary))
            lines.append(f"| {' | '.join(cells)} |")
    written = PAGE.read_text().partition(LAST_WRITTEN_LINE)[0]
    return written + LAST_WRITTEN_LINE + "\n".join(lines) + "\n"


if __name__ == "__main__":
    with keyfold.session() as session:
        PAGE.write_text(current_page(session))
