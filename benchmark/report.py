"""Results as Markdown. A ratio is a peer's time over keyfold's: above 1, keyfold is faster."""

from statistics import geometric_mean

from benchmark.contest import Result
from benchmark.query import OURS
from benchmark.worker import Measurement


def ratio(result: Result, peer: str | None = None) -> float | None:
    """Against one peer, or else against the fastest that gave the right answer."""
    times = {name: m.seconds for name, m in result.engines.items() if m.seconds and not m.problem}
    ours = times.pop(OURS, None)
    theirs = times.get(peer) if peer else min(times.values(), default=None)
    return theirs / ours if theirs and ours else None


def mean_ratio(results: list[Result], peer: str | None = None) -> float | None:
    ratios = [found for result in results if (found := ratio(result, peer))]
    return geometric_mean(ratios) if ratios else None


def render(title: str, engines: list[str], results: list[Result]) -> str:
    times = [["seconds", *engines, "ratio to fastest"]]
    memory = [["peak MiB", *engines]]
    shuffles = [["shuffled MiB", *engines]]
    notes = []
    for result in results:
        measured = [result.engines.get(name, Measurement()) for name in engines]
        times.append([result.query, *map(_seconds, measured), _times(ratio(result))])
        memory.append([result.query, *(str((m.peak_bytes or 0) >> 20 or "") for m in measured)])
        if any(m.shuffled_bytes for m in measured):
            sizes = (
                f"{m.shuffled_bytes / 2**20:.1f}" if m.shuffled_bytes else "" for m in measured
            )
            shuffles.append([result.query, *sizes])
        notes += [
            f"- {result.query}, {name}: {m.problem}: {' '.join((m.detail or '').split())[:200]}"
            for name, m in result.engines.items()
            if m.problem
        ]
        if not result.checked:
            notes.append(f"- {result.query}: not checked, since the reference gave no answer")
    means = [_times(mean_ratio(results, peer)) for peer in [*engines, None]]
    times.append(["ratio, geometric mean", *means])
    versions = {name: m.version for r in results for name, m in r.engines.items() if m.version}
    used = ", ".join(f"{name} {version}" for name, version in versions.items())
    tables = (_table(rows) for rows in [times, memory, shuffles] if rows[1:])
    parts = [f"## {title}", used, *tables, "\n".join(notes)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _seconds(measurement: Measurement) -> str:
    seconds = "" if measurement.seconds is None else f"{measurement.seconds:#.3g}".rstrip(".")
    return measurement.problem or seconds


def _times(value: float | None) -> str:
    return f"{value:.2f}x" if value else ""


def _table(rows: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    lines = (
        [label.ljust(first), *map(str.rjust, cells, widths)]
        for label, *cells in [rows[0], rule, *rows[1:]]
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
