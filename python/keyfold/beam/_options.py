"""The runner's pipeline options."""

from __future__ import annotations

import argparse

from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions, TypeOptions

from keyfold.beam._errors import UnsupportedError

# By the server's flag, with `_` for `-`.
_SERVER_FLAGS = {
    "threads": "How many tasks run at once. Default: one for each core.",
    "memory_limit": "The server's memory, such as 512MiB. Default: a safe share of the machine.",
    "spill_dir": "Where data that outgrows memory goes. Default: the temporary folder.",
    "cluster": "HOST:PORT of a keyfold scheduler, whose executors then do the work.",
    "ui_port": "The port of the web UI.",
    "report": "A file, .html or .json, for what each stage moved and held.",
}
_MOST_PARTITIONS = 10_000


class KeyfoldOptions(PipelineOptions):  # type: ignore[misc]
    """The `--keyfold_*` options. Most are flags of the private server."""

    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--keyfold_server",
            help="The address that `keyfold serve` printed. Default: a private server.",
        )
        parser.add_argument(
            "--keyfold_partitions",
            type=int,
            help="How many tasks each stage has. Default: as many as run at once.",
        )
        for flag, meaning in _SERVER_FLAGS.items():
            parser.add_argument(f"--keyfold_{flag}", help=meaning)


def refuse_unsupported(options: PipelineOptions) -> None:
    """Those of Beam's options that would change what a pipeline does, and that keyfold lacks."""
    if options.view_as(TypeOptions).performance_runtime_type_check:
        raise UnsupportedError("--performance_runtime_type_check", "Use --runtime_type_check.")
    setup = options.view_as(SetupOptions)
    if setup.pickle_library not in ("default", "cloudpickle"):
        hint = "Leave it out. The default also sends what the script's functions refer to."
        raise UnsupportedError(f"--pickle_library={setup.pickle_library}", hint)


def partitions(options: KeyfoldOptions) -> int | None:
    count = options.keyfold_partitions
    if count is not None and not (type(count) is int and 1 <= count <= _MOST_PARTITIONS):
        raise ValueError(
            f"--keyfold_partitions cannot be {count!r}.\n"
            f"Hint: Give a number from 1 to {_MOST_PARTITIONS}, or leave it out."
        )
    return count


def server_flags(options: KeyfoldOptions) -> list[str]:
    """The flags of a private server. The server checks their values."""
    given = {flag: getattr(options, f"keyfold_{flag}") for flag in _SERVER_FLAGS}
    return [f"--{flag.replace('_', '-')}={it}" for flag, it in given.items() if it is not None]


def refuse_flags(flags: list[str], reason: str, taker: str) -> None:
    """For a run that has no private server, and so would ignore them."""
    if flags:
        flag = flags[0].partition("=")[0]
        option = f"--keyfold_{flag.removeprefix('--').replace('-', '_')}"
        raise ValueError(
            f"{option} is for a private server, but {reason}.\nHint: Pass {flag} to {taker}."
        )
