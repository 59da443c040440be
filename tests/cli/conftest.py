"""Runs `keyfold sql` as a user would."""

import contextlib
import json
import os
import pty
import subprocess

import pytest


class Command:
    """Runs `keyfold sql` in a folder of its own."""

    def __init__(self, binary, folder):
        self.start, self.folder = [binary, "sql"], folder

    def __call__(self, *arguments, **options):
        return subprocess.run(
            [*self.start, *arguments], cwd=self.folder, capture_output=True, timeout=120, **options
        )

    def save(self, name, content):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def rows(self, query, *flags):
        ran = self(query, "--format=json", *flags, text=True)
        assert ran.returncode == 0, ran.stderr
        self.notices = ran.stderr
        return [json.loads(line) for line in ran.stdout.splitlines()]

    def error(self, *arguments):
        ran = self(*arguments, text=True)
        assert (ran.returncode, ran.stdout) == (1, "")
        return ran.stderr

    def on_terminal(self, *arguments):
        ours, theirs = pty.openpty()
        subprocess.run([*self.start, *arguments], cwd=self.folder, stdout=theirs, check=True)
        os.close(theirs)
        shown = b""
        # The text may come in pieces, and on Linux its end is an error.
        with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while piece := terminal.read(4096):
                shown += piece
        return shown.decode().replace("\r\n", "\n")


@pytest.fixture
def sql(keyfold_binary, tmp_path):
    return Command(keyfold_binary, tmp_path)
