"""Draws saved results as an SVG chart of each query's ratio to the fastest peer.

python -m benchmark.chart results.json loaded files > chart.svg
"""

import json
import math
import sys
from html import escape
from pathlib import Path
from typing import Any

WIDTH, LABELS, ROW = 720, 150, 20
# The axis is logarithmic, so that half as fast and twice as fast are equally far from the middle.
TICKS = [0.5, 1, 2, 4, 8, 16, 32, 64]
STYLE = """
text { font: 13px sans-serif; fill: #24292f }
.title { font-weight: bold }
line { stroke: #d0d7de }
rect { fill: #2f7bd9 }
rect.slower { fill: #d9822f }
rect.paper { fill: #fff }
"""


def position(ratio: float) -> int:
    shown = min(max(ratio, TICKS[0]), TICKS[-1])
    return round(LABELS + (WIDTH - LABELS - 60) * math.log(shown / TICKS[0], TICKS[-1] / TICKS[0]))


def text(x: int, y: int, words: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(words)}</text>'


def draw(runs: list[dict[str, Any]]) -> str:
    parts, y = [], ROW
    for run in runs:
        y += ROW + ROW // 2
        title = f"{run['suite']}: {run['ratio']:.1f}x the fastest peer, as a geometric mean"
        parts.append(text(8, y, title, 'class="title"'))
        for query in run["queries"]:
            y += ROW
            parts.append(text(LABELS - 8, y, query["query"], 'text-anchor="end"'))
            ratio = query["ratio"]
            left, right = sorted([position(1), position(ratio or 1)])
            kind = "slower" if ratio and ratio < 1 else "faster"
            place = f'x="{left}" y="{y - 12}" width="{right - left}" height="14"'
            parts += [
                f'<rect class="{kind}" {place}/>',
                text(right + 6, y, f"{ratio:.1f}x" if ratio else "no peer finishes"),
            ]
    height = y + ROW
    grid = [
        f'<line x1="{position(tick)}" x2="{position(tick)}" y1="{ROW + 6}" y2="{height - 8}"/>'
        + text(position(tick), ROW, f"{tick:g}x", 'text-anchor="middle"')
        for tick in TICKS
    ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}">',
            f"<style>{STYLE}</style>",
            f'<rect class="paper" width="{WIDTH}" height="{height}"/>',
            *grid,
            *parts,
            "</svg>",
        ]
    )


if __name__ == "__main__":
    path, *suites = sys.argv[1:]
    saved = json.loads(Path(path).read_text())["runs"]
    print(
        draw([run for run in saved if run["ratio"] and run["suite"] in (suites or [run["suite"]])])
    )
