"""docs/functions.md and the client agree with the registries."""

import inspect

from pyspark.sql import functions as F

from scripts.write_reference import PAGE, current_page


def test_the_reference_is_up_to_date(spark):
    assert PAGE.read_text() == current_page(spark), "run scripts/write_reference.py"


def test_every_aggregate_of_the_client_is_listed(spark):
    listed = {function.name for function in spark.catalog.listFunctions()}
    section = inspect.getsource(F).partition("# Aggregate Functions")[2].partition("#")[0]
    names = set(section.split('"')[1::2])
    missing = {name for name in names - listed if name.removesuffix("_distinct") not in listed}
    assert "sum" in names and not missing
