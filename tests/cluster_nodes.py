"""A scheduler and its executors, as real processes on loopback or in namespaces."""

import os
import secrets
import subprocess
from pathlib import Path

from keyfold._server import find_binary
from tests.conftest import Server
from tests.resident import peak_mib
from tests.waiting import PATIENCE_SECONDS


class Node:
    """A running `keyfold scheduler` or `executor`, with the `address` that it printed."""

    def __init__(self, command, env, folder=None):
        self.folder = folder
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env)
        self.address = self.next_address()

    def next_address(self):
        """An executor prints it each time that it joins."""
        address = self.process.stdout.readline().strip()
        assert address, "the node did not start"
        return address

    def shuffle_files(self):
        # Not `glob`, which fails if a folder goes meanwhile.
        return [Path(path, name) for path, _, names in os.walk(self.folder) for name in names]

    def peak_bytes(self):
        return peak_mib(self.process.pid) * 2**20

    def kill(self):
        self.process.kill()
        self.process.communicate()


class Cluster:
    """Ends all that it started on leaving a `with`.

    Executors that are `apart` have loopback addresses of their own. They take each other for other
    machines, and so fetch each other's files instead of opening them.
    """

    def __init__(self, folder, executors=2, flags=(), host="127.0.0.1", apart=True):
        self.folder = Path(folder)
        self.env = {**os.environ, "KEYFOLD_CLUSTER_TOKEN": secrets.token_hex(16)}
        self.executors, self._servers = [], []
        self.start_scheduler(f"--host={host}", "--port=0")
        for number in range(executors):
            self.add_executor(*flags, *[f"--host=127.0.0.{2 + number}"] * apart)

    def start_scheduler(self, *flags):
        self.scheduler = Node([find_binary(), "scheduler", *flags], self.env)
        self.flag = f"--cluster={self.scheduler.address}"

    def add_executor(self, *flags, launcher=()):
        folder = self.folder / f"executor-{len(self.executors)}"
        command = [*launcher, find_binary(), "executor", f"--scheduler={self.scheduler.address}"]
        command += ["--threads=1", f"--spill-dir={folder}", *flags]
        self.executors.append(Node(command, self.env, folder))
        return self.executors[-1]

    def server(self, *flags, env=None):
        self._servers.append(Server(self.flag, *flags, env={**self.env, **(env or {})}))
        return self._servers[-1]

    def keyfold(self, *arguments, **env):
        """Runs a command to its end, with the cluster's token unless `env` says otherwise."""
        return subprocess.run(
            [find_binary(), *map(str, arguments)],
            env={**self.env, **env},
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )

    def living_executors(self):
        return [node for node in self.executors if node.process.poll() is None]

    def shuffle_files(self):
        return [path for node in self.living_executors() for path in node.shuffle_files()]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.close()
        for node in [*self.executors, self.scheduler]:
            if node.process.returncode is None:
                node.kill()
