"""Fixtures that run a pipeline and bring its result back."""

import pickle
import tempfile
import uuid
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from keyfold.beam import KeyfoldRunner


@pytest.fixture
def new_pipeline(shared_server):
    def new(*flags, server=None):
        address = (server or shared_server()).address
        flags = [f"--keyfold_server={address}", *flags]
        return beam.Pipeline(KeyfoldRunner(), PipelineOptions(flags))

    return new


@pytest.fixture
def collect(new_pipeline, tmp_path):
    """`collect(transform)` applies it to a new pipeline, and gives the elements in no order."""

    class Save(beam.DoFn):
        def start_bundle(self):
            self.elements = []

        def process(self, element, folder):
            self.folder = folder
            self.elements.append(element)

        def finish_bundle(self):
            if self.elements:
                Path(self.folder, uuid.uuid4().hex).write_bytes(pickle.dumps(self.elements))

    def run(build, pipeline=None):
        folder = tempfile.mkdtemp(dir=tmp_path)
        with pipeline or new_pipeline() as started:
            result = started | build if isinstance(build, beam.PTransform) else build(started)
            result | "Save" >> beam.ParDo(Save(), folder)
        return [item for path in Path(folder).iterdir() for item in pickle.loads(path.read_bytes())]

    return run


@pytest.fixture
def shuffled():
    """`shuffled(result, label)` gives the records and the bytes that crossed that shuffle."""

    def read(result, label):
        counters = result.metrics().query()["counters"]
        found = {c.key.metric.name: c.committed for c in counters if c.key.step == label}
        return found["shuffled_records"], found["shuffled_bytes"]

    return read
