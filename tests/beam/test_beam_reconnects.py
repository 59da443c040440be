"""A pipeline on a shared server outlasts a break in its connection."""

import contextlib
import time

import apache_beam as beam

from tests.server.operations import in_background
from tests.server.relay import Relay
from tests.waiting import PATIENCE_SECONDS, wait_until


def test_a_pipeline_goes_on_when_its_connection_is_back(new_pipeline, shared_server, tmp_path):
    def wait(number):
        (tmp_path / "begun").touch()
        while not (tmp_path / "go").exists():
            time.sleep(0.02)
        with (tmp_path / "done").open("a") as done:
            done.write(str(number))

    with contextlib.closing(Relay(shared_server().address)) as relay:
        pipeline = new_pipeline(server=relay)
        pipeline | beam.Create([7]) | beam.Map(wait)
        result = in_background(pipeline.run)
        wait_until((tmp_path / "begun").exists)
        relay.cut()
        # gRPC dials again after a second, and then after longer.
        wait_until(lambda: relay.refused >= 3 or result.done())
        relay.mend()
        (tmp_path / "go").touch()
        assert result.result(PATIENCE_SECONDS).state == "DONE"
    assert (tmp_path / "done").read_text() == "7"
