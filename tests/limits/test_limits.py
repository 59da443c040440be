"""A request at a limit of docs/limits.md works. One past it is refused, and the server lives on."""

import re
from pathlib import Path

import grpc
import pytest
import zstandard
from pyspark.errors import PySparkException
from pyspark.sql.connect import proto

from tests.fuzz.target import SERVICE, field, varint
from tests.resident import needs_linux, peak_mib

ROOT = Path(__file__).parents[2]
RANGE = proto.Relation(range={"end": 2, "step": 1}).SerializeToString()
ID = proto.Expression(unresolved_attribute={"unparsed_identifier": "id"}).SerializeToString()


def nested(innermost, count, *levels):
    """Wraps a message `count` times in `levels`: each a field's number, and the bytes before it."""
    heads, length = [], len(innermost)
    for number, before in levels * count:
        heads.append(before + varint(number << 3 | 2) + varint(length))
        length += len(heads[-1])
    return b"".join(reversed(heads)) + innermost


def limits(count):
    return nested(RANGE, count, (1, b"\x10\x01"), (8, b""))


def selecting(expression):
    return field(3, field(1, RANGE) + field(3, expression))


def calls(count):
    return selecting(nested(ID, count, (2, field(1, b"abs")), (3, b"")))


def casts_to_arrays(count):
    arrays = nested(field(7, b""), count, (1, b""), (20, b""))
    return selecting(field(7, field(1, field(1, field(1, field(1, b"")))) + field(2, arrays)))


def send(spark, plan, explain=False):
    client = spark.client
    names = {"session_id": client._session_id, "user_context": {"user_id": client._user_id}}
    metadata = client._builder.metadata()
    if explain:
        request = proto.AnalyzePlanRequest(**names, explain={"explain_mode": 2})
        call = client._channel.unary_unary(SERVICE + "AnalyzePlan")
        return call(request.SerializeToString() + field(5, field(1, plan)), metadata=metadata)
    call = client._channel.unary_stream(SERVICE + "ExecutePlan")
    request = proto.ExecutePlanRequest(**names).SerializeToString() + field(3, plan)
    responses = map(proto.ExecutePlanResponse.FromString, call(request, metadata=metadata))
    return sum(response.arrow_batch.row_count for response in responses)


def compressed(relation):
    operation = {"data": zstandard.compress(relation), "op_type": 1, "compression_codec": 1}
    return proto.Plan(compressed_operation=operation).SerializeToString()


@pytest.mark.parametrize(
    ("relation", "count"),
    [(lambda: limits(19_990), 1), (lambda: calls(19_990), 2), (lambda: casts_to_arrays(39), 2)],
    ids=["plan", "expression", "type"],
)
def test_a_message_at_the_limit_runs_and_is_explained(spark, relation, count):
    assert send(spark, field(1, relation())) == count
    assert b"Physical Plan" in send(spark, compressed(relation()), explain=True)


@pytest.mark.parametrize("pack", [lambda relation: field(1, relation), compressed])
@pytest.mark.parametrize(
    ("relation", "condition"),
    [
        (lambda: limits(20_001), "PLAN_DEPTH"),
        (lambda: limits(200_000), "PLAN_DEPTH"),
        (lambda: calls(200_000), "EXPRESSION_DEPTH"),
        (lambda: casts_to_arrays(41), "TYPE_DEPTH"),
        (lambda: casts_to_arrays(200_000), "TYPE_DEPTH"),
        (lambda: field(3, field(3, b"") * 2_000_001), "PARTS"),
        (lambda: varint(999 << 3 | 3) * 5_000_000, "CANNOT_PARSE"),
    ],
)
def test_a_message_past_a_limit_is_refused(spark, pack, relation, condition):
    with pytest.raises(grpc.RpcError, match=rf"{condition}\].*\s.*Hint"):
        send(spark, pack(relation()))
    assert spark.range(3).count() == 3


def test_a_message_is_too_long_before_or_after_decompression(spark):
    long = bytes((256 << 20) + 1)
    with pytest.raises(grpc.RpcError, match="PLAN_SIZE_LARGER_THAN_MAX"):
        send(spark, compressed(long))
    with grpc.insecure_channel(spark.client._builder.endpoint) as unlimited:
        call = unlimited.unary_unary(SERVICE + "Config")
        token = [("authorization", f"Bearer {spark.client._builder.token}")]
        with pytest.raises(grpc.RpcError, match="PLAN_SIZE_LARGER_THAN_MAX"):
            call(long, metadata=token)


def within(before, middle, after, count):
    return before * count + middle + after * count


def tables(body, count):
    rest = "".join(f", t{n + 1} AS ({body.format(f't{n}')})" for n in range(count))
    return f"WITH t0 AS (SELECT 1 AS v){rest} SELECT * FROM t{count}"


AT_THE_LIMIT = {
    "brackets": "SELECT " + within("(", "1", ")", 1990),
    "calls": "SELECT " + within("abs(", "id + 1", ")", 1990) + " FROM range(1)",
    "subqueries": within("SELECT * FROM (", "SELECT 1", ")", 1990),
    "branches": "SELECT " + within("if(id = 0, ", "1", ", 2)", 1990) + " AS v FROM range(1)",
    "lambda": f"SELECT transform(array(id), e -> 1{' + e' * 195})[0] AS v FROM range(1)",
    "join": f"SELECT count(*) FROM range(1) a JOIN range(1) b ON 1 > 0{' + a.id * b.id' * 190}",
    "sum": "SELECT 1" + " + id" * 19_990 + " AS v FROM range(1)",
    "unions": "SELECT min(v) FROM (SELECT 1 AS v" + " UNION ALL SELECT 2" * 19_900 + ")",
    "type": "SELECT size(" + within("array(", "id", ")", 40) + ") FROM range(1)",
}


@pytest.mark.parametrize("name", AT_THE_LIMIT)
def test_sql_at_the_limit_works(spark, name):
    assert [tuple(row) for row in spark.sql(AT_THE_LIMIT[name]).collect()] == [(1,)]
    assert "Physical" in spark.sql(f"EXPLAIN ANALYZE {AT_THE_LIMIT[name]}").first()[0]


PAST_THE_LIMIT = {
    "brackets": ("SELECT " + within("(", "1", ")", 100_000), "TOO_COMPLEX"),
    "subqueries": (within("SELECT * FROM (", "SELECT 1", ")", 2001), "TOO_COMPLEX"),
    "cases": ("SELECT " + within("CASE WHEN true THEN ", "1", " END", 9000), "TOO_COMPLEX"),
    "signs": ("SELECT " + "~ " * 100_000 + "1", "TOO_COMPLEX"),
    "negations": ("SELECT " + "NOT " * 100_000 + "true", "TOO_COMPLEX"),
    "length": ("SELECT 1" + " " * (8 << 20), "TOO_COMPLEX"),
    "sum": ("SELECT 1" + " + 1" * 100_000, "EXPRESSION_DEPTH"),
    "casts": ("SELECT 1" + "::int" * 100_000, "EXPRESSION_DEPTH"),
    "unions": ("SELECT 1" + " UNION ALL SELECT 1" * 30_000, "PLAN_DEPTH"),
    "declared type": (f"SELECT CAST(NULL AS {within('array<', 'int', '>', 41)})", "TYPE_DEPTH"),
    "built type": (tables("SELECT array(v) AS v FROM {}", 41), "TYPE_DEPTH"),
    "many tables": (
        tables(" UNION ALL ".join(["SELECT 1 AS v"] * 100 + ["TABLE {}"]), 900),
        "PLAN_SIZE",
    ),
    "doubled columns": (tables("SELECT *, * FROM {}", 60), "COLUMNS"),
    "doubled fields": (tables("SELECT named_struct('a', v, 'b', v) AS v FROM {}", 39), "COLUMNS"),
    "doubled subjects": (
        "SELECT " + within("CASE ", "1", " WHEN 1 THEN 1 WHEN 2 THEN 2 END", 60),
        "PARTS",
    ),
    "doubled arguments": (f"SELECT {within('nullif(', 'id', ', 1)', 60)} FROM range(1)", "PARTS"),
    "lambda": (f"SELECT transform(array(1), e -> e{' + e' * 300})", "EXPRESSION_DEPTH"),
    "a value": ("SELECT sequence(1, 2000000000)", "COLLECTION_SIZE_LIMIT_EXCEEDED"),
}


@pytest.mark.parametrize("name", PAST_THE_LIMIT)
def test_sql_past_a_limit_is_refused(start_server, name):
    spark, (text, condition) = start_server("--memory-limit=8GiB").session(), PAST_THE_LIMIT[name]
    with pytest.raises(PySparkException, match="Hint") as refusal:
        spark.sql(text).collect()
    assert condition in refusal.value.getCondition()
    assert spark.range(3).count() == 3


UNKNOWN_NAMES = {
    "parts": ("SELECT " + "a." * 300_000 + "a FROM range(1)", "UNRESOLVED_COLUMN"),
    "column": (f"SELECT {'a' * 20_000} FROM (SELECT 1 AS {'b' * 20_000})", "UNRESOLVED_COLUMN"),
    "function": (f"SELECT {'a' * 2_000_000}(1)", "UNRESOLVED_ROUTINE"),
}


@needs_linux
@pytest.mark.parametrize("name", UNKNOWN_NAMES)
def test_a_long_unknown_name_is_refused_within_the_memory_limit(start_server, name):
    server, (text, condition) = start_server("--memory-limit=1GiB"), UNKNOWN_NAMES[name]
    with pytest.raises(PySparkException, match=condition):
        server.session().sql(text).collect()
    assert peak_mib(server.process.pid) < 1024


def test_the_manual_gives_each_limit():
    source = (ROOT / "crates/types/src/limits.rs").read_text()
    manual = (ROOT / "docs/limits.md").read_text().splitlines()
    found = re.findall(r'most: ([\d_]+)( << 20)?,\n.*\n.*condition: "(.*)"', source)
    assert len(found) == source.count("Limit = Limit {")
    for most, is_mebibytes, condition in found:
        figure = f"{most} MiB" if is_mebibytes else f"{int(most):,}"
        assert any(f"| {figure} | `{condition}` |" in line for line in manual), condition


@pytest.mark.parametrize(
    ("query", "refusal"),
    [
        ("SELECT stack(2000000000, 1)", "QUERY_TOO_LARGE.PARTS"),
        (
            "SELECT 1 FROM range(1) GROUP BY ROLLUP(id" + ", id" * 50_000 + ")",
            "GROUPING_SIZE_LIMIT",
        ),
        (
            "SELECT 1 FROM range(1) GROUP BY id GROUPING SETS ("
            + f"CUBE(id{', id' * 14}), " * 2000
            + "id)",
            "65536 grouping sets",
        ),
        (
            "SELECT 1 FROM range(1) GROUP BY " + f"CUBE(id{', id' * 14}), " * 2000 + "id",
            "65536 grouping sets",
        ),
    ],
    ids=["stack", "rollup", "sets", "product"],
)
def test_a_few_words_that_stand_for_a_huge_plan_are_refused(spark, query, refusal):
    with pytest.raises(PySparkException, match=refusal):
        spark.sql(query).collect()
