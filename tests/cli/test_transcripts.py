"""What the command prints, word for word. Each file of `transcripts` is a session at a terminal.

After a change of wording, run this file to write them again, and read the difference.
"""

import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

from keyfold._server import find_binary

TRANSCRIPTS = sorted(Path(__file__).with_name("transcripts").glob("*.txt"))
FILES = {"job.py": "print('done')\n", "sales.csv": "shop,amount\nOslo,3\nLima,4\nOslo,5\n"}


def printed_by(line, folder):
    """`line` may set variables before `keyfold`, as in a shell."""
    words = shlex.split(line)
    start = words.index("keyfold")
    env = {name: value for name, value in os.environ.items() if not name.startswith("KEYFOLD_")}
    env |= dict(word.split("=", 1) for word in words[:start])
    ran = subprocess.run(
        [find_binary(), *words[start + 1 :]],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )
    text = re.sub(r"(?m) +$", "", ran.stdout).replace(str(folder.resolve()), "/folder")
    return text + (f"[status {ran.returncode}]\n" if ran.returncode else "")


def replayed(transcript, folder):
    for name, text in FILES.items():
        (folder / name).write_text(text)
    lines = re.findall(r"(?m)^\$ (.*)", transcript.read_text())
    return "\n".join(f"$ {line}\n{printed_by(line, folder)}" for line in lines)


@pytest.mark.parametrize("transcript", TRANSCRIPTS, ids=lambda path: path.stem)
def test_the_command_prints_what_the_transcript_shows(transcript, tmp_path):
    assert replayed(transcript, tmp_path) == transcript.read_text()


@pytest.mark.parametrize("transcript", TRANSCRIPTS, ids=lambda path: path.stem)
def test_every_error_ends_in_a_hint(transcript):
    last_lines = re.findall(r"(?m)^(.*)\n\[status \d+\]$", transcript.read_text())
    assert [line for line in last_lines if not line.startswith("Hint: ")] == []


if __name__ == "__main__":
    for path in TRANSCRIPTS:
        with tempfile.TemporaryDirectory() as scratch:
            path.write_text(replayed(path, Path(scratch)))
