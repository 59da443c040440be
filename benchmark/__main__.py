"""Times keyfold and its peers on generated tables, and checks that their answers agree.

The exit status is 1 if keyfold fails a query, or if any answer is wrong or could not be checked.
"""

import argparse
import json
import os
import platform
import shutil
import signal
import sys
import sysconfig
from dataclasses import asdict
from pathlib import Path

from benchmark.environments import CONTENDERS, main_python
from benchmark.suites import SUITES


def _engines(suite: str, asked: list[str] | None) -> list[str]:
    """Those that can run the suite. Of the general ones, Spark and Sail must be asked for."""
    own, peers = SUITES[suite].engines, SUITES[suite].peers
    general = [name for name, contender in CONTENDERS.items() if not contender.special]
    able = list(dict.fromkeys(["keyfold", *(peers or own or general)]))
    usual = [name for name in able if name in own or not CONTENDERS[name].separate]
    return [name for name in dict.fromkeys(asked or usual) if name in able]


def parse_arguments() -> argparse.Namespace:
    cache = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache") / "keyfold" / "benchmark"
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser = argparse.ArgumentParser(prog="python -m benchmark", description=__doc__)
    add = parser.add_argument
    add("--suite", nargs="+", choices=SUITES, help="default: files, or those of --query")
    add("--query", nargs="+", help="default: all of each suite")
    add("--engine", nargs="+", choices=CONTENDERS, help="default: the suite's own, or the usual")
    add("--threads", nargs="+", type=int, default=[cores], help="each in turn (default: all cores)")
    add("--scale", type=float, default=1, help="of the tables' rows (default: 1)")
    add("--seed", type=int, default=1, help="of the tables' values (default: 1)")
    add("--timeout", type=float, default=900, help="seconds for each query (default: 900)")
    add("--cache", type=Path, default=cache, help=f"for tables and peers (default: {cache})")
    add("--json", type=Path, metavar="FILE", help="also save the results here")
    arguments = parser.parse_args()

    if not arguments.suite:
        asked = set(arguments.query or [])
        having = [name for name, suite in SUITES.items() if asked & {q.name for q in suite.queries}]
        arguments.suite = (having or list(SUITES)) if asked else ["files"]
    arguments.engines = {suite: _engines(suite, arguments.engine) for suite in arguments.suite}
    if idle := [suite for suite, engines in arguments.engines.items() if not engines]:
        parser.error(f"none of these engines runs {', '.join(idle)}")
    arguments.engine = [engine for engines in arguments.engines.values() for engine in engines]
    known = [query.name for suite in arguments.suite for query in SUITES[suite].queries]
    if unknown := set(arguments.query or []).difference(known):
        parser.error(f"no query {', '.join(sorted(unknown))}. There are: {', '.join(known)}")
    if arguments.scale <= 0 or arguments.seed < 0 or min(arguments.threads) < 1:
        parser.error("--scale and --threads must be positive, and --seed not negative")
    # The binary of this interpreter's wheel comes first, also after a move to another environment.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if "keyfold" in arguments.engine and not shutil.which("keyfold"):
        parser.error("keyfold is not installed. Run scripts/install.sh, then use .venv/bin/python")
    arguments.cache = arguments.cache.resolve()
    return arguments


def run(arguments: argparse.Namespace) -> int:
    # These need packages that only the chosen interpreter is sure to have.
    from benchmark import report
    from benchmark.contest import Contest

    scale, seed = arguments.scale, arguments.seed
    saved, status = [], 0
    for suite, engines in arguments.engines.items():
        queries = [q for q in SUITES[suite].queries if q.name in (arguments.query or [q.name])]
        for threads in arguments.threads if queries else []:
            contest = Contest(
                suite, engines, threads, scale, seed, arguments.cache, arguments.timeout
            )
            results = list(contest.run(queries))
            title = f"{suite}: scale {scale:g}, seed {seed}, threads {threads}"
            print(report.render(title, engines, results), flush=True)
            status |= not all(result.passed for result in results)
            saved.append(
                {
                    "suite": suite,
                    "threads": threads,
                    "ratio": report.mean_ratio(results),
                    "queries": [{**asdict(r), "ratio": report.ratio(r)} for r in results],
                }
            )
            if arguments.json:
                everything = {
                    "machine": platform.platform(),
                    "scale": scale,
                    "seed": seed,
                    "runs": saved,
                }
                arguments.json.write_text(json.dumps(everything, indent=1) + "\n")
    return status


def main() -> int:
    arguments = parse_arguments()
    python = main_python(arguments.engine, arguments.cache)
    if python != Path(sys.executable):
        os.execv(python, [str(python), "-m", "benchmark", *sys.argv[1:]])
    # Like Ctrl-C, this unwinds the stack, which stops the worker and removes its files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return run(arguments)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
