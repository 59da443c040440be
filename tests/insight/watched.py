"""Asks a server's web UI as a program would, and makes inputs whose sizes and keys are known."""

import json
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import parse_qs, urlparse

from pyspark.sql import functions as F

from tests.waiting import wait_until

ROWS = 600_000
# Nothing may come between the tests and the server that they started.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(address, method="GET", token=None):
    """The status, the headers and the text of the answer."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        answer = OPENER.open(
            urllib.request.Request(address, None, headers, method=method), None, 30
        )
    except urllib.error.HTTPError as refusal:
        answer = refusal
    with answer:
        return answer.status, answer.headers, answer.read().decode()


class Watched:
    def __init__(self, spark):
        self.spark = spark
        self.link = spark.sparkContext.uiWebUrl
        address = urlparse(self.link)
        self.root = f"http://{address.netloc}"
        (self.token,) = parse_qs(address.query)["token"]

    def get(self, path):
        status, _, text = fetch(self.root + path, token=self.token)
        assert status == 200, text
        return text

    def profiles(self):
        return json.loads(self.get("/api/queries"))["queries"]

    def last(self):
        return self.profiles()[-1]

    def profiles_of(self, job):
        """Those of the queries that `job` runs."""
        before = max((profile["id"] for profile in self.profiles()), default=0)
        job()
        return [profile for profile in self.profiles() if profile["id"] > before]

    def drain(self, frame):
        """Runs all of a query without collecting it, and gives its profile."""
        frame.write.format("noop").mode("overwrite").save()
        return self.last()

    def events(self, rows=ROWS, hot="whale"):
        """Of every ten rows, nine are the hot user's and one is a user's only row."""
        number = F.col("id")
        user = F.concat(F.lit("user-"), number)
        return self.spark.range(rows).select(
            (F.when(number % 10 > 0, hot).otherwise(user) if hot else user).alias("userId"),
            (number % 50).alias("shop"),
            number.alias("at"),
        )

    @contextmanager
    def endless_query(self):
        """Gives its id and its future, once it has read something."""

        def running():
            found = [profile for profile in self.profiles() if profile["status"] == "running"]
            return found and found[0]["summary"]["rows_read"] and found[0]["id"]

        endless = self.spark.range(10**15).selectExpr("max(id % 7)")
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(lambda: endless.collect())
            try:
                yield wait_until(running), future
            finally:
                self.spark.interruptAll()


def step(profile, name):
    """The first step of this name, in the order in which rows flow."""
    return next(step for step in profile["steps"] if step["name"] == name)


def total(step, figure):
    return step["figures"][figure]["total"]
