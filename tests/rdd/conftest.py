import pytest

import keyfold


@pytest.fixture(scope="package")
def _session():
    with keyfold.session(threads=2) as spark:
        yield spark


@pytest.fixture
def spark(_session):
    """One session for all, since each new one starts its own workers."""
    return _session


@pytest.fixture
def sc(spark):
    return spark.sparkContext
