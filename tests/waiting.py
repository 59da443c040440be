"""Waits for something that another process does in its own time."""

import time

import psutil

PATIENCE_SECONDS = 120


def wait_until(look, what="the condition holds"):
    """The first true value that `look` gives."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (seen := look()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)
    return seen


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
