"""An S3 server for tests: moto, in a process of its own, behind a layer that can fail requests.

Clients get explicit keys and this endpoint, and are told not to ask for instance metadata.
"""

import json
import logging
import os
import re
import subprocess
import sys
import threading
import time
import urllib.request
import uuid
from pathlib import Path

KEY_ID = "AKIAKEYFOLDTESTS"
SECRET = "the/secret+of-the-tests"


class S3Server:
    def __init__(self, host="127.0.0.1"):
        import boto3
        from botocore.config import Config

        self.process = subprocess.Popen(
            [sys.executable, __file__, host],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "AWS_EC2_METADATA_DISABLED": "true"},
        )
        self.endpoint = f"http://{host}:{int(self.process.stdout.readline())}"
        self.client = boto3.session.Session(KEY_ID, SECRET, region_name="us-east-1").client(
            "s3", endpoint_url=self.endpoint, config=Config(proxies={})
        )

    @property
    def env(self):
        """The variables that point a keyfold process at this server."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "*",
        }

    @property
    def settings(self):
        """The same, as a session's settings."""
        return {
            "spark.hadoop.fs.s3a.endpoint": self.endpoint,
            "spark.hadoop.fs.s3a.access.key": KEY_ID,
            "spark.hadoop.fs.s3a.secret.key": SECRET,
        }

    def new_bucket(self):
        name = f"bucket-{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name)
        return name

    def keys(self, bucket):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def uploads(self, bucket):
        """Those that were begun, and neither completed nor aborted."""
        return self.client.list_multipart_uploads(Bucket=bucket).get("Uploads", [])

    def interfere(self, pattern="$^", *, status=500, skip=0, times=1 << 30, **more):
        """From now on, fails the requests whose `METHOD /path?query` matches, but the first `skip`.

        With `kill`, that process is killed as well. `page` cuts listings short. `body` is the
        answer, which with `breaks` ends before its length. With `lost`, the request takes effect.
        With `gate`, a folder, it does not fail: it leaves a file `held` there, and waits for `go`.
        """
        unset = dict.fromkeys(["kill", "page", "body", "breaks", "lost", "gate"])
        self._control(pattern=pattern, status=status, skip=skip, times=times, **unset | more)

    def requests(self):
        """The requests since the last call, each as its line and its headers."""
        return self._control()

    def _control(self, **rule):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{self.endpoint}/_control", json.dumps(rule).encode()) as answer:
            return json.load(answer)

    def close(self):
        self.process.communicate(timeout=30)


def _application():
    from moto.server import create_backend_app
    from werkzeug import Request, Response

    moto, rule, seen, lock = create_backend_app("s3"), {"pattern": "$^"}, [], threading.Lock()

    @Request.application
    def answer(request):
        line = f"{request.method} {request.path}?{request.query_string.decode()}"
        if request.path == "/_control":
            rule.update(json.loads(request.get_data()))
            taken, seen[:] = seen[:], []
            return Response(json.dumps(taken))
        seen.append((line, {name.lower(): value for name, value in request.headers}))
        if re.search(rule["pattern"], line):
            rule["skip"] -= 1
            if -rule["times"] <= rule["skip"] < 0:
                if rule["gate"]:
                    Path(rule["gate"], "held").touch()
                    while not Path(rule["gate"], "go").exists():
                        time.sleep(0.01)
                    return Response.from_app(moto, request.environ, buffered=True)
                if rule["lost"]:
                    Response.from_app(moto, request.environ, buffered=True)
                else:
                    request.get_data()
                if rule["breaks"]:
                    return Response([b"<"], rule["status"], {"Content-Length": "9"})
                if rule["kill"]:
                    os.kill(rule["kill"], 9)
                # As S3 does when it refuses a signature, this quotes the request.
                quoted = f"<CanonicalRequest>{request.headers}</CanonicalRequest>"
                code = "NoSuchKey" if rule["status"] == 404 else "Injected"
                body = f"<Error><Code>{code}</Code><Message>No.</Message>{quoted}</Error>"
                return Response(rule["body"] or body, rule["status"])
        if rule.get("page") and "list-type=2" in line and "max-keys" not in line:
            request.environ["QUERY_STRING"] += f"&max-keys={rule['page']}"
        return Response.from_app(moto, request.environ, buffered=True)

    def one_at_a_time(environ, start_response):
        # moto's objects are not safe among threads.
        with lock:
            return answer(environ, start_response)

    return one_at_a_time


if __name__ == "__main__":
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server(sys.argv[1], 0, _application(), threaded=True)
    print(server.port, flush=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    # It ends with whoever started it.
    sys.stdin.read()
    os._exit(0)
