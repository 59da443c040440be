"""The long form of the fuzzers: python -m tests.fuzz --seconds 60 [--seed N] [FUZZER...]"""

import argparse
import contextlib
import sys

from tests.fuzz.campaign import FUZZERS, run
from tests.fuzz.target import Target


def show(verdict, case):
    """The second line is as `findings.txt` takes it."""
    print(f"# {verdict[:300]!r}\n{case!r}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzers", nargs="*", metavar="FUZZER", help=", ".join(FUZZERS))
    parser.add_argument("--seconds", type=float, default=60, help="for each fuzzer")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.fuzzers) - set(FUZZERS):
        parser.error(f"no fuzzer is called {', '.join(unknown)}")
    has_found = False
    with contextlib.closing(Target()) as target:
        for name in options.fuzzers or FUZZERS:
            verdicts, findings = run(
                target, name, options.seed, seconds=options.seconds, on_finding=show
            )
            print(f"## {name}: {verdicts.total()} executions, {dict(verdicts)}", flush=True)
            has_found |= bool(findings) or not target.answers()
    return int(has_found)


sys.exit(main())
