"""Runs Beam's own tests, from its installed wheel, with every pipeline on keyfold.

    python tests/beam/beams_tests.py [--module NAME...] [--on FnApiRunner] [pytest options]

It prints how many tests ran a pipeline and passed. It fails if a test fails that is not in
`expected_failures.txt`.
"""

import argparse
import contextlib
import importlib.util
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import apache_beam as beam
import apache_beam.testing.test_pipeline  # core_test uses it, and counts on another to import it.
import pytest
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from keyfold._server import PrivateServer, find_binary
from keyfold.beam import KeyfoldOptions, KeyfoldRunner

TRANSFORMS = ["combiners", "ptransform", "sideinputs", "util", "window", "core", "create", "stats"]
MODULES = {
    **{name: f"transforms.{name}_test" for name in TRANSFORMS},
    "textio": "io.textio_test",
    "parquetio": "io.parquetio_test",
    "metric": "metrics.metric_test",
    "runner": "runners.portability.fn_api_runner.fn_runner_test::FnApiRunnerTest",
}
# They call a cloud service.
LEFT_OUT = "GroupByEncryptedKeyTest"
EXPECTED_FAILURES = {
    line
    for line in Path(__file__).with_name("expected_failures.txt").read_text().splitlines()
    if line and not line.startswith("#")
}


class Redirection:
    """A pytest plugin. No test gets the runner that it asks for, so Beam never fetches Prism."""

    def __init__(self, runner_class, address):
        self.runner_class, self.address = runner_class, address
        self.ran = False
        self.counts = Counter()

    def pytest_configure(self):
        plugin, construct = self, beam.Pipeline.__init__

        class Counted(self.runner_class):
            def run_pipeline(self, pipeline, options):
                plugin.ran = True
                options.view_as(KeyfoldOptions).keyfold_server = plugin.address
                return super().run_pipeline(pipeline, options)

        def redirected(pipeline, runner=None, *arguments, **keywords):
            # Two tests are about that runner itself. They do not count.
            if not (runner == "BundleBasedDirectRunner" or type(runner) is BundleBasedDirectRunner):
                runner = runner if isinstance(runner, self.runner_class) else None
                runner = runner if type(runner) is Counted else counted_like(runner)
            construct(pipeline, runner, *arguments, **keywords)

        def counted_like(asked):
            runner = Counted()
            vars(runner).update(vars(asked) if asked else {})
            return runner

        beam.Pipeline.__init__ = redirected

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if LEFT_OUT not in item.nodeid]
        for item in items:
            name = f"{item.path.stem}::{item.nodeid.partition('::')[2]}"
            if self.address and name in EXPECTED_FAILURES:
                item.add_marker(pytest.mark.xfail(strict=False))

    def pytest_runtest_setup(self):
        self.ran = False

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and self.ran and type(report) is pytest.TestReport:
            self.counts[report.passed] += 1

    def pytest_terminal_summary(self, terminalreporter):
        passed, others = self.counts[True], self.counts[False]
        terminalreporter.write_line(
            f"{passed} of the {passed + others} tests that ran a pipeline passed on "
            f"{self.runner_class.__name__}."
        )


def target(module):
    name, separator, selection = MODULES[module].partition("::")
    return importlib.util.find_spec(f"apache_beam.{name}").origin + separator + selection


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--module", nargs="+", choices=MODULES, default=list(MODULES))
    parser.add_argument("--on", choices=["KeyfoldRunner", "FnApiRunner"], default="KeyfoldRunner")
    parser.add_argument("--server-flag", action="append", default=[], metavar="FLAG")
    arguments, for_pytest = parser.parse_known_args()
    # Beam's tests read pipeline options from here.
    del sys.argv[1:]
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.chdir(stack.enter_context(tempfile.TemporaryDirectory())))
        plugin = Redirection(FnApiRunner, None)
        if arguments.on == "KeyfoldRunner":
            server = PrivateServer(find_binary(), arguments.server_flag)
            stack.callback(server.stop)
            plugin = Redirection(KeyfoldRunner, server.address)
        root = Path(beam.__file__).parents[1]
        options = ["-q", "-c", os.devnull, f"--rootdir={root}", "-p", "no:cacheprovider"]
        options += ["--disable-warnings", "--tb=short", "-rf"]
        return pytest.main([*options, *map(target, arguments.module), *for_pytest], [plugin])


if __name__ == "__main__":
    sys.exit(main())
