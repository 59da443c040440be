"""Many clients share one server for a while. Run it as `python -m tests.server.soak`.

It fails unless every answer is right, the memory limit holds, and the server ends up holding what
it began with. It prints how long each kind of job took, and judges none of that.
"""

import argparse
import importlib
import multiprocessing
import os
import random
import re
import secrets
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from urllib.parse import urlparse

import psutil
from pyspark.sql import SparkSession
from pyspark.sql.connect.client.retries import DefaultPolicy

from keyfold._server import find_binary
from tests.insight.watched import fetch
from tests.resident import peak_mib
from tests.server import soak_jobs
from tests.server.holdings import Holdings

# One client in so many runs large jobs. The others run small ones, with a pause between.
HEAVY_EVERY = 3
PAUSE_SECONDS = 0.5
# How often a client does the other kind of job, and how often it begins a new session.
CROSSING, RENEWAL = 0.002, 0.01
SETTLING_SECONDS = 60
UI_TOKEN = secrets.token_hex()


def connect(address, folder, answers, chance):
    spark = SparkSession.builder.remote(address).create()
    spark.client.set_retry_policies([DefaultPolicy(max_retries=1)])
    return soak_jobs.Context(spark, chance, folder, answers)


def client(number, address, folder, answers, seconds):
    """Gives each job's name, its seconds, and its failure if any."""
    chance, is_heavy, done = random.Random(number), number % HEAVY_EVERY == 0, []
    context = connect(address, folder, answers, chance)
    # Heavy clients begin at different jobs, so that even a short soak has them all.
    large = list(soak_jobs.LARGE)
    next_large, end = number // HEAVY_EVERY, time.monotonic() + seconds
    while time.monotonic() < end:
        if is_heavy != (chance.random() < CROSSING):
            name = large[next_large % len(large)]
            job, next_large = soak_jobs.LARGE[name], next_large + chance.choice([1, 4])
        else:
            weights = [weight for _, weight in soak_jobs.SMALL.values()]
            (name,) = chance.choices(list(soak_jobs.SMALL), weights)
            job = soak_jobs.SMALL[name][0]
            time.sleep(chance.uniform(0, 2 * PAUSE_SECONDS))
        began, failure = time.monotonic(), None
        try:
            job(context)
        except Exception:
            failure = traceback.format_exc(limit=-3)
        done.append((name, time.monotonic() - began, failure))
        if chance.random() < (0.3 if is_heavy else RENEWAL):
            context.spark.stop()
            context = connect(address, folder, answers, chance)
    context.spark.stop()
    return done


def first_write(address, folder):
    """It starts the threads that flush files, which then stay."""
    context = connect(address, folder, {}, random.Random(0))
    soak_jobs.small_write(context)
    context.spark.stop()


def settled(look, is_settled):
    deadline = time.monotonic() + SETTLING_SECONDS
    while not is_settled(seen := look()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return seen


def spilled_bytes(server, address):
    """By the server's own count, since a spill file may come and go between two looks."""
    sockets = psutil.Process(server.pid).net_connections("tcp")
    ports = {each.laddr.port for each in sockets if each.status == "LISTEN"}
    (port,) = ports - {urlparse(address).port}
    metrics = fetch(f"http://127.0.0.1:{port}/metrics", token=UI_TOKEN)[2]
    return float(re.search(r"^keyfold_spilled_bytes_total (\S+)$", metrics, re.M)[1])


def soak(arguments, folder, server, pool):
    answers = pool.submit(soak_jobs.prepare, folder, arguments.rows).result()
    address = server.stdout.readline().strip()

    def look():
        return Holdings.of(server.pid, folder / "spill")

    pool.submit(first_write, address, folder).result()
    start = look()
    clients = [
        pool.submit(client, number, address, folder, answers, arguments.seconds)
        for number in range(arguments.clients)
    ]
    most = start
    while not all(client.done() for client in clients):
        most = Holdings(*map(max, most, look()))
        time.sleep(0.25)
    done = [job for client in clients for job in client.result()]
    end = settled(look, lambda now: now.is_back_to(start))
    peak, spilled = peak_mib(server.pid), spilled_bytes(server, address)

    print_times(done)
    print(f"\n{'':<12}{'start':>8}{'most':>8}{'end':>8}")
    for name, *figures in zip(Holdings._fields, start, most, end, strict=True):
        print(f"{name.replace('_', ' '):<12}" + "".join(f"{figure:>8}" for figure in figures))
    print(f"\nPeak resident memory: {peak:.0f} MiB of {arguments.memory_mib}.")

    problems = [f"{name}: {failure}" for name, _, failure in done if failure]
    checks = {
        "The memory limit was passed.": peak <= arguments.memory_mib,
        "Nothing spilled, so the table is too small for this limit.": spilled > 0,
        "The server holds more than it began with.": end.is_back_to(start),
    }
    return problems + [problem for problem, holds in checks.items() if not holds]


def print_times(done):
    times = defaultdict(list)
    for name, seconds, _ in done:
        times[name].append(seconds * 1000)
    print(f"{'job':<20}{'runs':>7}{'median ms':>11}{'99% ms':>11}{'longest ms':>12}")
    for name in [*soak_jobs.SMALL, *soak_jobs.LARGE]:
        if taken := sorted(times[name]):
            median, high = taken[len(taken) // 2], taken[len(taken) * 99 // 100]
            print(f"{name:<20}{len(taken):>7}{median:>11.0f}{high:>11.0f}{taken[-1]:>12.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--memory-mib", type=int, default=1024)
    parser.add_argument("--rows", type=int, default=8_000_000, help="of the large table")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    # A process for each client, since threads would wait for each other's Python.
    # They are forked, after the slow imports, by this process, which makes no call itself.
    importlib.import_module("pyspark.sql.connect.session")
    processes = multiprocessing.get_context("fork")
    with (
        tempfile.TemporaryDirectory(prefix="keyfold-soak-") as folder,
        ProcessPoolExecutor(arguments.clients, processes) as pool,
    ):
        flags = [f"--memory-limit={arguments.memory_mib}MiB", f"--spill-dir={folder}/spill"]
        command = [find_binary(), "serve", "--port=0", "--ui-port=0", *flags]
        env = {**os.environ, "KEYFOLD_UI_TOKEN": UI_TOKEN}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as server:
            try:
                problems = soak(arguments, Path(folder), server, pool)
            finally:
                server.terminate()
    if server.returncode != 0:
        problems.append(f"The server exited with status {server.returncode}.")
    sys.exit("\n".join(problems[:20]) or None)


if __name__ == "__main__":
    main()
