"""Runs a fuzzer against a target, and gathers what it finds."""

import re
import time
from collections import Counter
from random import Random

from tests.fuzz import languages, plans, sql
from tests.fuzz.target import query

OF_TEXT = [sql.changed_statements, sql.changed_expressions, sql.extreme_values]
OF_TEXT += [sql.calls, sql.statements]
OF_TEXT += [languages.type_strings, languages.date_patterns, languages.number_formats]
OF_TEXT += [languages.intervals, languages.json_paths, languages.regexes, languages.casts]
OF_MESSAGES = [plans.changed_fields, plans.changed_bytes, plans.made_from_definitions]
FUZZERS = {fuzzer.__name__: fuzzer for fuzzer in OF_TEXT + OF_MESSAGES}
PASSES = ("answer", "error", "long")

# A query that may name a bucket, or a file outside the server's empty folder, is not sent.
REACHES_OUT = re.compile(r"(?i)s3|(FROM|JOIN|\.)\s*['\"`][^'\"`]*(/|~|\.\.)")


def encoded(case):
    """A case is a query's text, or a relation's bytes."""
    return query(case).SerializeToString() if isinstance(case, str) else case


def run(target, name, seed, executions=float("inf"), seconds=float("inf"), on_finding=None):
    """Gives the number of each verdict, and the shortest case of each kind of finding."""
    fuzzer, random, end = FUZZERS[name], Random(f"{name} {seed}"), time.monotonic() + seconds
    known = [plans.seed_messages(target.sessions[0])] if fuzzer in OF_MESSAGES else []
    verdicts, findings = Counter(), {}
    while verdicts.total() < executions and time.monotonic() < end:
        case = fuzzer(random, *known)
        if isinstance(case, str) and REACHES_OUT.search(case):
            continue
        verdict = target.judge(encoded(case), random.randrange(2), random.random() < 0.05)
        verdicts[verdict if verdict in PASSES else "finding"] += 1
        if verdict not in PASSES:
            kind = re.sub(r"(?<![:\d])\d+", "N", verdict)[:120]
            is_new = kind not in findings or "[" not in kind
            findings[kind] = min(findings.get(kind, case), case, key=len)
            if is_new and on_finding:
                on_finding(verdict, case)
    return verdicts, findings
