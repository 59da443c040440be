"""Reads and writes of S3, against a server on loopback."""

import gzip
import io
import itertools
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from tests.resident import needs_linux, peak_mib
from tests.s3_server import KEY_ID, SECRET

TOKEN = "a-session-token-of-the-tests"


@pytest.fixture(autouse=True)
def undisturbed(s3):
    yield
    s3.interfere()


@pytest.fixture
def server(s3, start_server):
    return start_server(env=s3.env)


@pytest.fixture
def spark(server):
    return server.session()


@pytest.fixture
def keyless(s3, start_server):
    """A session whose server has no keys, and whose variables name a path where no store is."""
    nowhere = {"AWS_ENDPOINT_URL_S3": f"{s3.endpoint}/nowhere", "AWS_PROFILE": ""}
    no_keys = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    return start_server(env=s3.env | nowhere | no_keys).session()


@pytest.fixture
def bucket(s3):
    return s3.new_bucket()


def put_table(s3, bucket, key, columns, **options):
    pq.write_table(pa.table(columns), file := io.BytesIO(), **options)
    s3.client.put_object(Bucket=bucket, Key=key, Body=file.getvalue())
    return len(file.getvalue())


def get_table(s3, bucket, key):
    return pq.read_table(io.BytesIO(s3.client.get_object(Bucket=bucket, Key=key)["Body"].read()))


def stored_ids(s3, bucket):
    parts = [key for key in s3.keys(bucket) if key.endswith(".parquet")]
    return sorted(n for key in parts for n in get_table(s3, bucket, key)["id"].to_pylist())


def keyed(spark, *ids):
    return spark.range(*ids).selectExpr("id", "id % 3 as key").write.partitionBy("key")


def ranges(s3):
    asked = [headers["range"] for _, headers in s3.requests() if "range" in headers]
    return [tuple(map(int, re.findall(r"\d+", text))) for text in asked]


@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
def test_what_is_written_reads_back_with_its_partitions(spark, s3, bucket, kind):
    rows = [(1, "../x"), (2, "a b+c"), (3, "50%/é?"), (4, None)]
    frame = spark.createDataFrame(rows, "n int, key string")
    frame.write.partitionBy("key").save(f"s3a://{bucket}/out", kind)
    assert all(key.startswith("out/") for key in s3.keys(bucket))
    assert "out/_SUCCESS" in s3.keys(bucket)
    read = spark.read.load(f"s3://{bucket}/out/", kind, "n int, key string")
    assert sorted(read.collect()) == rows
    assert all(uri.startswith(f"s3://{bucket}/out/key=") for uri in read.inputFiles())


def test_save_modes(spark, s3, bucket):
    path = f"s3a://{bucket}/out"
    s3.client.put_object(Bucket=bucket, Key="out2/kept", Body=b"x")
    keyed(spark, 3).parquet(path)
    with pytest.raises(PySparkException, match="PATH_ALREADY_EXISTS"):
        keyed(spark, 9).parquet(path)
    keyed(spark, 9).parquet(path, mode="ignore")
    keyed(spark, 3, 5).parquet(path, mode="append")
    assert stored_ids(s3, bucket) == [0, 1, 2, 3, 4]
    keyed(spark, 6, 7).option("partitionOverwriteMode", "dynamic").parquet(path, mode="overwrite")
    assert stored_ids(s3, bucket) == [1, 2, 4, 6]
    spark.read.parquet(path).where("id > 2").write.parquet(path, mode="overwrite")
    with pytest.raises(PySparkException, match="not a whole bucket"):
        keyed(spark, 9).parquet(f"s3a://{bucket}/", mode="overwrite")
    assert stored_ids(s3, bucket) == [4, 6]
    assert {"out2/kept", "out/_SUCCESS"} < set(s3.keys(bucket))


def test_globs_markers_and_long_listings(spark, s3, bucket):
    for day in range(12):
        s3.client.put_object(Bucket=bucket, Key=f"t/day={day}/", Body=b"")
        s3.client.put_object(Bucket=bucket, Key=f"t/day={day}/a.csv", Body=f"{day}\n")
    s3.client.put_object(Bucket=bucket, Key="t/", Body=b"")
    s3.client.put_object(Bucket=bucket, Key="t/_temporary/day=1/a.csv", Body=b"99\n")
    s3.client.put_object(Bucket=bucket, Key="t/day=1/b.csv.gz", Body=gzip.compress(b"100\n"))
    s3.interfere(page=5)

    def total(glob):
        return spark.read.csv(f"s3a://{bucket}/{glob}", "n int").agg(F.sum("n")).first()[0]

    assert total("t") == total("*") == 166
    assert any("continuation-token" in line for line, _ in s3.requests())
    assert total("t/day=*/a.csv") == 66
    assert total("t/day={1,2}/*") == 103
    assert total("t/day=1?") == 21
    spark.read.csv(f"s3a://{bucket}/t", "n int").where("day = 3").collect()
    s3.requests()
    assert spark.read.csv(f"s3a://{bucket}/t", "n int").where("day = 3").collect() == [(3, 3)]
    assert len(ranges(s3)) == 1
    spark.range(1).write.parquet(f"s3a://{bucket}/t", mode="overwrite")
    assert not [key for key in s3.keys(bucket) if ".csv" in key]


def test_what_is_missing_is_an_error(spark, s3, bucket):
    s3.client.put_object(Bucket=bucket, Key="outer/a.csv", Body=b"1\n")
    for path in ["out", "outer/*.json"]:
        with pytest.raises(PySparkException, match=f"PATH_NOT_FOUND.*s3a://{bucket}/out"):
            spark.read.csv(f"s3a://{bucket}/{path}", "n int").count()
    with pytest.raises(PySparkException, match="NoSuchBucket"):
        spark.range(1).write.parquet("s3a://no-such-bucket/out")


def test_only_the_wanted_columns_are_fetched_and_neighbours_together(spark, s3, bucket):
    columns = {f"c{index}": range(index, index + 20_000) for index in range(20)}
    size = put_table(s3, bucket, "a.parquet", columns, use_dictionary=False, compression="none")
    frame = spark.read.parquet(f"s3a://{bucket}/a.parquet")
    assert frame.count() == 20_000
    s3.requests()
    sums = frame.agg(F.sum("c3"), F.sum("c4"), F.sum("c17")).first()
    assert sums == tuple(sum(columns[name]) for name in ["c3", "c4", "c17"])
    fetched = ranges(s3)
    assert len(fetched) == 2
    assert sum(last - first for first, last in fetched) < size / 6


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_a_large_file_goes_up_in_parts_and_comes_back_once(spark, s3, bucket, kind):
    frame = spark.range(300_000).selectExpr("id", "sha2(string(id), 256) as text").coalesce(1)
    frame.write.save(f"s3a://{bucket}/out", kind)
    assert sum("partNumber" in line for line, _ in s3.requests()) >= 4
    read = spark.read.load(f"s3a://{bucket}/out", kind, frame.schema)
    intact = read.where("text = sha2(string(id), 256)").agg(F.count("*"), F.sum("id"))
    assert intact.first() == (300_000, sum(range(300_000)))
    size = sum(item["Size"] for item in s3.client.list_objects_v2(Bucket=bucket)["Contents"])
    assert sum(last - first for first, last in ranges(s3)) < size * 1.1


@needs_linux
def test_a_whale_is_written_within_the_limit(s3, start_server, bucket):
    server = start_server("--memory-limit=192MiB", env=s3.env)
    events = server.session().range(30_000_000).selectExpr("id % 1000 as n")
    events.agg(F.collect_list("n").alias("all")).write.parquet(f"s3a://{bucket}/out")
    tables = [get_table(s3, bucket, key) for key in s3.keys(bucket) if "part-" in key]
    (values,) = pa.concat_tables(tables)["all"]
    assert (len(values), values.values.sum().as_py()) == (30_000_000, 30_000 * sum(range(1000)))
    assert peak_mib(server.process.pid) <= 192


def test_passing_errors_are_retried(spark, s3, bucket):
    for step in ["uploads", "partNumber", "POST .*uploadId", "list-type", "GET .*part-"]:
        s3.interfere(step, status=503, times=2)
        spark.range(5).write.parquet(f"s3a://{bucket}/out", mode="overwrite")
        assert spark.read.parquet(f"s3a://{bucket}/out").agg(F.sum("id")).first()[0] == 10
        assert sum(bool(re.search(step, line)) for line, _ in s3.requests()) >= 3


SLOW_DOWN = "<Error><Key>out/old</Key><Code>SlowDown</Code><Message>Later.</Message></Error>"


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        ("list-type", {"status": 200, "breaks": True}),
        ("delete", {"status": 200, "breaks": True}),
        ("delete", {"status": 200, "body": f"<DeleteResult>{SLOW_DOWN}</DeleteResult>"}),
        ("partNumber", {"status": 400, "body": "<Error><Code>RequestTimeout</Code></Error>"}),
        ("POST .*uploadId", {"status": 404, "lost": True}),
    ],
)
def test_faults_that_the_library_does_not_retry_pass_too(spark, s3, bucket, step, fault):
    s3.client.put_object(Bucket=bucket, Key="out/old", Body=b"x")
    s3.interfere(step, times=2, **fault)
    spark.range(5).write.parquet(f"s3a://{bucket}/out", mode="overwrite")
    assert stored_ids(s3, bucket) == [0, 1, 2, 3, 4] and "out/old" not in s3.keys(bucket)


def test_an_empty_page_of_a_listing_is_no_folder(spark, s3, bucket):
    page = "<NextContinuationToken>YQ==</NextContinuationToken>"
    s3.interfere(
        "list-type", status=200, times=1, body=f"<ListBucketResult>{page}</ListBucketResult>"
    )
    with pytest.raises(PySparkException, match="PATH_NOT_FOUND"):
        spark.read.csv(f"s3a://{bucket}/gone", "n int").count()


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("<html><body>Please sign in.</body></html>", "is not one"),
        ("<Error><Code>Busy</Code></Error>", "is not one"),
        ("<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>", "stops short"),
    ],
)
def test_an_answer_that_is_no_whole_listing_does_not_pass_for_one(spark, s3, bucket, body, told):
    put_table(s3, bucket, "out/old.parquet", {"id": [100]})
    spark.conf.set("fs.s3a.retry.limit", "0")
    s3.interfere("list-type", status=200, body=body)
    with pytest.raises(PySparkException, match=told):
        spark.range(1).write.parquet(f"s3a://{bucket}/out", mode="overwrite")
    s3.interfere()
    assert stored_ids(s3, bucket) == [100]


def test_a_key_that_names_a_passing_fault_is_completed_once(spark, s3, bucket):
    rows = spark.createDataFrame([(1, "InternalError"), (2, "SlowDown")], "id long, code string")
    s3.requests()
    rows.write.partitionBy("code").parquet(f"s3a://{bucket}/out")
    assert sum(bool(re.match("POST .*uploadId", line)) for line, _ in s3.requests()) == 2
    assert stored_ids(s3, bucket) == [1, 2]


def test_a_file_whose_completion_cannot_be_checked_is_said_to_be_in_doubt(spark, s3, bucket):
    s3.interfere("POST .*uploadId|HEAD", skip=2, status=403, lost=True)
    with pytest.raises(PySparkException, match="The new file may be there"):
        spark.sql("select 'new'").write.option("singleFile", True).text(f"s3a://{bucket}/out")
    assert s3.keys(bucket) == ["out"]


def test_a_folders_marker_is_no_empty_file(spark, s3, bucket):
    s3.client.put_object(Bucket=bucket, Key="all/t.parquet/", Body=b"")
    put_table(s3, bucket, "all/t.parquet/a.parquet", {"id": [1]})
    query = f"from 's3://{bucket}/all' with (recursiveFileLookup = true)"
    assert spark.sql(query).collect() == [(1,)]


@pytest.mark.parametrize("layout", ["singleFile", "rddLayout"])
def test_an_old_file_of_the_same_name_does_not_pass_for_the_new_one(spark, s3, bucket, layout):
    def write(text):
        writer = spark.sql(f"select '{text}'").write.option(layout, True).mode("overwrite")
        writer.text(f"s3a://{bucket}/out")

    def stored():
        (key,) = (key for key in s3.keys(bucket) if "_SUCCESS" not in key)
        return s3.client.get_object(Bucket=bucket, Key=key)["Body"].read()

    write("old")
    s3.interfere("POST .*uploadId", status=403)
    with pytest.raises(PySparkException, match="Injected"):
        write("new")
    assert stored() == b"old\n"
    s3.interfere("POST .*uploadId", status=404, lost=True)
    write("new")
    assert stored() == b"new\n"


def test_a_failed_query_aborts_its_uploads(spark, s3, bucket):
    spark.range(3).write.parquet(f"s3a://{bucket}/out")
    before = s3.keys(bucket)
    # In one partition, or the last could fail before the first has filled a part.
    rows = spark.range(200_000, numPartitions=1)
    failing = rows.selectExpr("sha2(string(id), 256)", "1 / (id - 199999)")
    s3.requests()
    with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
        failing.write.csv(f"s3a://{bucket}/out", mode="overwrite")
    assert any("partNumber" in line for line, _ in s3.requests())
    assert (s3.keys(bucket), s3.uploads(bucket)) == (before, [])


@pytest.mark.parametrize("is_killed", [False, True], ids=["failed", "killed"])
def test_an_overwrite_that_ends_at_any_request_loses_nothing(s3, start_server, is_killed):
    old, new, spark = [100], [0, 1], None
    for step in itertools.count():
        bucket = s3.new_bucket()
        put_table(s3, bucket, "out/key=1/old.parquet", {"id": old})
        s3.client.put_object(Bucket=bucket, Key="out/_SUCCESS", Body=b"")
        if is_killed or spark is None:
            server = start_server(env=s3.env)
            spark = server.session()
            spark.client.set_retry_policies([])
        kill = server.process.pid if is_killed else None
        s3.interfere(".", status=403, skip=step, times=1, kill=kill)
        try:
            error = keyed(spark, 2).parquet(f"s3a://{bucket}/out", mode="overwrite")
        except PySparkException as raised:
            error = str(raised)
        is_past_the_end = len(s3.requests()) <= step
        s3.interfere()
        found, is_marked = stored_ids(s3, bucket), "out/_SUCCESS" in s3.keys(bucket)
        assert set(old) <= set(found) or set(new) <= set(found), step
        assert not is_marked or found in (old, new), step
        if error is None:
            assert (found, is_marked) == (new, True), step
        elif not is_killed and "all the new files are there" not in error:
            assert (found, is_marked, s3.uploads(bucket)) == (old, True, []), step
        if is_past_the_end:
            break
    assert step > 8


def test_an_object_that_changes_is_not_half_read(spark, s3, bucket):
    put_table(s3, bucket, "a.parquet", {"id": [1]})
    s3.interfere("GET .*a.parquet", status=412)
    with pytest.raises(PySparkException, match=r"a\.parquet: it was changed"):
        spark.read.parquet(f"s3a://{bucket}/a.parquet").collect()
    assert {"if-match" in headers for _, headers in s3.requests() if "range" in headers} == {True}


@pytest.mark.parametrize("prefix", ["spark.hadoop.fs.s3a.", "fs.s3a.", "fs.s3a.bucket.{}."])
def test_settings_win_over_variables(keyless, s3, bucket, prefix):
    keyless.conf.set("spark.hadoop.fs.s3a.access.key", "GENERAL")
    for name, value in {
        "endpoint": s3.endpoint.removeprefix("http://"),
        "connection.ssl.enabled": "false",
        "access.key": KEY_ID,
        "secret.key": SECRET,
        "session.token": TOKEN,
        "endpoint.region": "eu-north-1",
        "encryption.algorithm": "AES256",
    }.items():
        keyless.conf.set(prefix.format(bucket) + name, value)
    s3.requests()
    keyless.range(3).write.parquet(f"s3a://{bucket}/out")
    for line, headers in s3.requests():
        assert re.search(f"Credential={KEY_ID}/\\d+/eu-north-1/", headers["authorization"])
        assert headers["x-amz-security-token"] == TOKEN
        assert "?uploads" not in line or headers["x-amz-server-side-encryption"] == "AES256"
    assert stored_ids(s3, bucket) == [0, 1, 2]


def test_an_object_that_has_gone_is_skipped_on_request(spark, s3, bucket):
    for n in range(2):
        put_table(s3, bucket, f"t/{n}.parquet", {"id": [n]})
    s3.interfere(r"GET .*/1\.parquet", status=404)
    with pytest.raises(PySparkException, match=r"1\.parquet"):
        spark.read.option("ignoreCorruptFiles", True).parquet(f"s3://{bucket}/t").collect()
    lenient = spark.read.option("ignoreMissingFiles", True).parquet(f"s3://{bucket}/t")
    assert lenient.collect() == [(0,)]


def test_a_public_bucket_is_read_without_keys(keyless, s3, bucket):
    s3.client.put_object(Bucket=bucket, Key="a.txt", Body=b"open", ACL="public-read")
    keyless.conf.set("fs.s3a.endpoint", s3.endpoint)
    with pytest.raises(PySparkException, match=r"(?s)needs keys.*AWS_ACCESS_KEY_ID"):
        keyless.read.text(f"s3a://{bucket}/a.txt").collect()
    anonymous = "org.apache.hadoop.fs.s3a.AnonymousAWSCredentialsProvider"
    reader = keyless.read.option("fs.s3a.aws.credentials.provider", anonymous)
    assert reader.text(f"s3a://{bucket}/a.txt").collect() == [("open",)]


@pytest.mark.parametrize(
    ("name", "value"),
    [("assumed.role.arn", "arn:aws:iam::1:role/a"), ("acl.default", "Private")],
)
def test_settings_that_are_not_followed_are_refused(spark, bucket, name, value):
    spark.conf.set(f"spark.hadoop.fs.s3a.{name}", value)
    with pytest.raises(PySparkException, match=f"does not support the setting fs.s3a.{name}"):
        spark.range(1).write.parquet(f"s3a://{bucket}/out")


def test_secrets_are_never_shown(s3, start_server, bucket, capfd):
    spark = start_server(env=s3.env | {"KEYFOLD_LOG": "trace"}).session()
    for name, value in s3.settings.items():
        spark.conf.set(name, value)
    put_table(s3, bucket, "a.parquet", {"id": [1]})
    shown = spark.sql(f"SET fs.s3a.session.token={TOKEN}").collect()
    shown += spark.sql("SET").collect() + spark.sql("SET fs.s3a.session.token").collect()
    frame = spark.read.option("fs.s3a.secret.key", SECRET).parquet(f"s3a://{bucket}/a.parquet")
    frame.explain(True)
    s3.interfere(".", status=403)
    for action in [
        frame.collect,
        lambda: spark.range(1).write.json(f"s3a://{bucket}/out"),
        lambda: spark.read.json(f"s3a://{KEY_ID}:{SECRET}@{bucket}/a").collect(),
        lambda: (
            spark.read.option("fs.s3a.secret.key", f"{SECRET}\n.").json(f"s3://{bucket}").first()
        ),
    ]:
        with pytest.raises(PySparkException) as raised:
            action()
        shown.append(str(raised.value))
    text = str(shown) + "".join(capfd.readouterr())
    assert "S3 answered Injected" in text and "(redacted)" in text and "a.parquet" in text
    assert [secret for secret in (KEY_ID, SECRET, TOKEN) if secret in text] == []
