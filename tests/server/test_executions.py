"""Results in flight: batches, reattaching, releasing, interrupting, and the size limit."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F
from pyspark.sql.connect.client.core import RpcDeadlines
from pyspark.sql.connect.client.retries import DefaultPolicy

from keyfold._origin import tell_origins
from tests.server.operations import (
    Operation,
    assert_fails,
    endless,
    ids_in,
    states,
    wait_for_states,
    wide_rows,
)
from tests.waiting import PATIENCE_SECONDS

MIB = 1 << 20


@pytest.fixture(autouse=True)
def without_progress(spark):
    """A slow machine would put progress messages among the responses."""
    spark.conf.set("spark.connect.progress.reportInterval", "0")


def test_a_small_result_is_one_batch_with_its_schema_and_then_the_end(spark):
    batch, end = Operation(spark.range(1000, numPartitions=8)).execute()
    assert batch.schema.struct.fields[0].name == "id"
    assert sorted(ids_in([batch])) == list(range(1000))
    assert end.HasField("result_complete")


def test_a_large_result_comes_in_batches_of_a_few_mebibytes(spark):
    *batches, _ = Operation(wide_rows(spark, 30), reattachable=False).execute()
    sizes = [len(batch.arrow_batch.data) for batch in batches]
    assert max(sizes) < 5 * MIB
    assert len(sizes) <= 30
    assert sorted(ids_in(batches)) == list(range(30 * 1024))


def test_a_row_larger_than_the_clients_message_limit_arrives_in_chunks(spark):
    (row,) = (
        spark.range(1).select(F.repeat(F.lit("ab"), (F.col("id") + 65 * MIB).cast("int"))).collect()
    )
    assert row[0] == "ab" * (65 * MIB)


def test_reattaching_replays_what_was_not_acknowledged(spark):
    operation = Operation(wide_rows(spark, 10))
    first, *rest = operation.execute()
    assert list(operation.reattach()) == [first, *rest]
    assert list(operation.reattach(after=first)) == rest
    assert_fails(operation.reattach(), "POSITION_NOT_AVAILABLE")


def test_a_query_outlives_its_streams_and_loses_no_row(spark):
    operation = Operation(wide_rows(spark, 40))
    stream, received = operation.execute(), []
    while not (response := next(stream)).HasField("result_complete"):
        received.append(response)
        stream.cancel()
        stream = operation.reattach(after=response)
    assert sorted(ids_in(received)) == list(range(40 * 1024))


def test_the_client_reattaches_by_itself_when_its_streams_time_out(spark):
    spark.client._rpc_deadlines = RpcDeadlines(reattachable_execute_plan=0.3, reattach_execute=0.3)
    total = 0
    for number, row in enumerate(wide_rows(spark, 24).toLocalIterator()):
        total += row.id
        if number % 8192 == 0:
            time.sleep(0.4)
    assert total == sum(range(24 * 1024))


def test_a_query_waits_for_a_client_that_acknowledges_nothing(spark):
    operation = Operation(wide_rows(spark, 10**6))
    responses = list(operation.execute())
    assert sum(response.ByteSize() for response in responses) < 20 * MIB
    assert states(spark) == {operation.id: "RUNNING"}
    assert next(operation.reattach(after=responses[-1])).HasField("arrow_batch")


def test_an_operation_never_runs_twice(spark):
    operation = Operation(spark.range(3))
    list(operation.execute())
    assert_fails(operation.execute(), "OPERATION_ALREADY_EXISTS")
    operation.release()
    assert_fails(operation.execute(), "OPERATION_ALREADY_EXISTS")
    # "Not found" would make the client submit it again.
    assert_fails(operation.reattach(), "OPERATION_ABANDONED")


def test_a_request_that_was_only_late_and_is_sent_again_runs_once(spark):
    operation = Operation(spark.range(3).select("id", F.uuid()))
    assert_fails(operation.reattach(), "OPERATION_NOT_FOUND")
    late = list(operation.execute())
    assert ids_in(late) == [0, 1, 2] and list(operation.execute()) == late


@pytest.mark.parametrize(
    "text",
    [
        "INVALID_HANDLE.OPERATION_NOT_FOUND",
        "INVALID_HANDLE.SESSION_NOT_FOUND",
        "INVALID_CURSOR.DISCONNECTED",
        "100%25 naïve\0 \r\n ",
    ],
)
def test_an_error_arrives_as_it_is_and_at_once_whatever_it_quotes(spark, text):
    class NoRetries(DefaultPolicy):
        def can_retry(self, error):
            assert not super().can_retry(error)
            return False

    spark.client.set_retry_policies([NoRetries()])
    with pytest.raises(PySparkException) as failure:
        spark.range(1).select(F.raise_error(F.lit(f"The log says {text}."))).collect()
    assert failure.value.getCondition() == "USER_RAISED_EXCEPTION"
    assert f"The log says {text}." in str(failure.value)


def test_a_new_stream_takes_over_from_the_old_one(spark):
    operation = Operation(endless(spark))
    old = operation.execute()
    wait_for_states(spark, "RUNNING")
    new = operation.reattach()
    assert_fails(old, "INVALID_CURSOR.DISCONNECTED")
    assert spark.interruptOperation(operation.id) == [operation.id]
    assert_fails(new, "OPERATION_CANCELED")


def test_a_query_that_cannot_be_reattached_ends_with_its_stream(spark):
    stream = Operation(endless(spark), reattachable=False).execute()
    wait_for_states(spark, "RUNNING")
    stream.cancel()
    wait_for_states(spark, "CANCELLED")


def test_leaving_an_iterator_stops_its_query(spark):
    rows = spark.range(10**15).toLocalIterator()
    assert len(list(itertools.islice(rows, 3))) == 3
    rows.close()
    wait_for_states(spark, "CANCELLED")


def test_interrupts_choose_by_tag_and_leave_the_session_usable(spark):
    def tagged(tag):
        spark.clearTags()
        spark.addTag(tag)
        return endless(spark).collect()

    with ThreadPoolExecutor() as pool:
        try:
            red, blue = pool.submit(tagged, "red"), pool.submit(tagged, "blue")
            wait_for_states(spark, "RUNNING", "RUNNING")
            assert spark.interruptTag("green") == []
            assert len(spark.interruptTag("red")) == 1
            assert red.exception(PATIENCE_SECONDS).getCondition() == "OPERATION_CANCELED"
            assert not blue.done()
        finally:
            interrupted = spark.interruptAll()
        assert len(interrupted) == 1
        assert blue.exception(PATIENCE_SECONDS).getCondition() == "OPERATION_CANCELED"
    assert spark.range(3).count() == 3


def test_stopping_a_session_ends_its_queries(spark):
    stream = Operation(endless(spark)).execute()
    wait_for_states(spark, "RUNNING")
    spark.client.release_session()
    assert_fails(stream, "OPERATION_ABANDONED")


@pytest.mark.parametrize("action", ["collect", "toPandas", "toArrow"])
@pytest.mark.parametrize("iterated_before", [False, True])
def test_a_result_past_the_limit_is_refused_with_a_hint(spark, action, iterated_before):
    spark.conf.set("spark.driver.maxResultSize", "6m")
    if iterated_before:
        assert len(list(spark.range(3).toLocalIterator())) == 3
    with pytest.raises(
        PySparkException, match=r"spark\.driver\.maxResultSize.*\s.*toLocalIterator"
    ):
        getattr(wide_rows(spark, 10**6), action)()
    assert len(getattr(wide_rows(spark, 5), action)()) == 5 * 1024


def test_a_limit_that_is_set_after_a_collect_gives_the_real_error(spark):
    assert len(spark.range(3).collect()) == 3
    spark.conf.set("spark.driver.maxResultSize", "1m")
    with pytest.raises(PySparkException) as refusal:
        wide_rows(spark, 10).collect()
    assert refusal.value.getCondition() == "RESULT_TOO_LARGE"


def test_an_iterator_streams_past_the_limit(spark):
    spark.conf.set("spark.driver.maxResultSize", "1m")
    assert sum(1 for _ in wide_rows(spark, 10).toLocalIterator()) == 10 * 1024


def test_a_limit_of_zero_is_no_limit(spark):
    spark.conf.set("spark.driver.maxResultSize", "0")
    assert wide_rows(spark, 2).toArrow().num_rows == 2048


def test_a_session_of_keyfolds_own_gets_the_real_error_after_other_results(spark):
    tell_origins(spark)
    spark.conf.set("spark.driver.maxResultSize", "1m")
    assert len(spark.range(3).collect()) == 3
    with pytest.raises(PySparkException) as refusal:
        wide_rows(spark, 10).collect()
    assert refusal.value.getCondition() == "RESULT_TOO_LARGE"
    assert sum(1 for _ in wide_rows(spark, 10).toLocalIterator()) == 10 * 1024


def test_an_iterator_of_pyspark_4_0_streams_past_the_limit(spark):
    """That client reads no setting first, by which an iterator could be known."""
    spark.conf.set("spark.driver.maxResultSize", "1m")
    operation = Operation(wide_rows(spark, 6))
    operation.request.client_type = "_SPARK_CONNECT_PYTHON spark/4.0.1 os/linux python/3.11.0"
    assert len(ids_in(operation.execute())) == 6 * 1024


def test_an_operation_that_is_released_before_it_arrives_does_not_start(spark):
    assert spark.version
    operation = Operation(endless(spark))
    operation.release()
    assert_fails(operation.execute(), "OPERATION_ALREADY_EXISTS")
