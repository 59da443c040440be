"""Untidy files, rare options and folder layouts."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import functions as F

_QUOTED = [
    r'"a""b",x',
    r'"a ""q"", z",x',
    r'"a"b,x',
    r'"a" b,x',
    r'"a"  ,x',
    r' "a",x',
    r'a"b,x',
    r'"a\"b",x',
    r'"a\\",x',
    r'"a\\b\c",x',
    r'"a\",x',
    r'"open,x',
    r'"""",x',
    r'"""a""",x',
    r'"a""",x',
    r'""a,x',
    r'"",""',
    r'" a ", b ',
    r"a\,b,x",
    r'"é"é,x',
    "#a,x",
    " , ",
    "   ",
]


def _file(tmp, name, *lines, end="\n"):
    (tmp / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp / name).write_bytes((end.join(lines) + end).encode())
    return str(tmp / name)


def _rows(frame):
    return [list(row) for row in frame.collect()]


def _text(folder):
    return "".join(part.read_bytes().decode() for part in sorted(folder.glob("part-*")))


def _columns(tmp, columns):
    """A CSV file with a column for each list of values."""
    length = max(map(len, columns))
    rows = zip(*[values + [""] * (length - len(values)) for values in columns], strict=True)
    return _file(tmp, "in.csv", *map(";".join, rows))


def csv_stray_quotes(spark, tmp):
    path = _file(tmp, "in.csv", *_QUOTED)
    return _rows(spark.read.csv(path, schema="a string, b string, c string"))


def csv_stray_quotes_where_quotes_are_doubled(spark, tmp):
    path = _file(tmp, "in.csv", *_QUOTED)
    return _rows(spark.read.csv(path, schema="a string, b string, c string", escape='"'))


def csv_trimming_and_markers(spark, tmp):
    path = _file(tmp, "in.csv", ' a || "b" ||NA', '""||  ||"NA"', '" c "||d|e||')
    reader = spark.read.options(ignoreLeadingWhiteSpace=True, ignoreTrailingWhiteSpace=True)
    return [
        _rows(reader.csv(path, sep="||", nullValue="NA")),
        _rows(spark.read.csv(path, sep="||", emptyValue="?")),
        _rows(spark.read.csv(path, sep="||", quote="")),
    ]


def csv_as_a_spreadsheet_saves_it(spark, tmp):
    lines = ["\ufeffk,v", '"two\r\nlines",1', "", '"x",2', " ", "y,3"]
    path = _file(tmp, "in.csv", *lines, end="\r\n")
    frames = [spark.read.csv(path, header=True, multiLine=whole) for whole in (False, True)]
    return [[frame.columns, _rows(frame)] for frame in frames]


def csv_header_names(spark, tmp):
    path = _file(tmp, "in.csv", "", 'k,,K,"a.b", v ,NA', "1,2,3,4,5,6")
    return spark.read.csv(path, header=True, nullValue="NA")


def csv_inferred_types(spark, tmp):
    columns = [
        ["1", "+2", "-0"],
        ["1", " 2"],
        ["1.", "2"],
        ["1e3", "2"],
        ["1d", "2f"],
        ["NaN", "Inf", "-Infinity"],
        ["nan", "1"],
        ["inf"],
        ["99999999999999999999", "1"],
        ["99999999999999999999", "1.5"],
        ["1" * 39],
        ["1,000", "2"],
        ["0x1F"],
        ["true", "1"],
        ["t"],
        ["2024-01-31", "2024-01-31 10:00:00"],
        ["2024-1-5"],
        ["2024-01"],
        ["2024-02-30"],
        ["2024-01-31", "7"],
        ["2024-01-31T10:00:00+02:00"],
        ["01/02/2024"],
    ]
    frame = spark.read.csv(_columns(tmp, columns), sep=";", inferSchema=True)
    return [[values, kind] for values, (_, kind) in zip(columns, frame.dtypes, strict=True)]


def csv_values_under_a_schema(spark, tmp):
    columns = [
        ["1", " 2", "3.0", "+4", "300"],
        ["1.5", " 2 ", "nan", "Inf", "1e400"],
        ["1.005", "1,000.5", "1e2", "99999", " 1"],
        ["TRUE", "t", "1", " true"],
        ["2024-1-5", "2024-01-05 10:00", "2024", "05.01.2024"],
        ["2024-01-05", "2024-01-05T10:00:00+02:00", "2024-01-05 1:2:3.4567891", "17"],
    ]
    schema = "a tinyint, b double, c decimal(6,2), d boolean, e date, f timestamp"
    return spark.read.csv(_columns(tmp, columns), sep=";", schema=schema)


def csv_dropping_judges_only_the_columns_read(spark, tmp):
    path = _file(tmp, "in.csv", "a,1,2", "b,oops,3", "c,4", "d,5,6,7")
    frame = spark.read.csv(path, schema="k string, x int, y int", mode="DROPMALFORMED")
    return [_rows(frame), _rows(frame.select("k")), _rows(frame.select("x", "k")), frame.count()]


def csv_of_no_lines(spark, tmp):
    frame = spark.read.csv(_file(tmp, "in.csv", ""), header=True)
    return [frame.columns, frame.count()]


def csv_quoting_on_write(spark, tmp):
    values = ["", None, " a ", " ", 'q"', "b\\", 'b\\,"', "#c", "l\nm", "s;t", "NA"]
    frame = spark.createDataFrame([(v, v) for v in values], "a string, b string").coalesce(1)
    variants = [
        {},
        {"quoteAll": True, "header": True},
        {"escape": '"', "sep": ";", "nullValue": "NA", "emptyValue": "-"},
        {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False},
    ]
    for index, options in enumerate(variants):
        frame.write.options(**options).csv(str(tmp / str(index)))
    frame.select("a").limit(3).write.csv(str(tmp / "4"))
    return [_text(tmp / str(index)) for index in range(5)]


def json_inferred_types(spark, tmp):
    lines = [
        '{"big": 99999999999999999999, "list": [], "deep": [{"a": 1}], "s": {}, "d": "2024-01-01"}',
        '{"big": 1, "list": [1, 2.5, null], "deep": [{"b": "x"}], "mix": [1], "nan": NaN}',
        """{'mix': {"z": 1.50, "a": [true, "\\u00e9\\n"]}}""",
        '[{"big": 2}, {"big": 3}]',
        "",
        '{"big": 4',
        "7",
    ]
    return spark.read.json(_file(tmp, "in.json", *lines))


def json_values_under_a_schema(spark, tmp):
    lines = [
        '{"n": 1, "x": "NaN", "s": 1.0, "at": "2024-01-05 10:00:00", "m": {"a": 1}, "b": "aGk="}',
        '{"n": "2", "x": 2, "s": {"k": [1, null]}, "at": 86400, "l": [1, null]}',
        '{"n": 1.5, "x": "2.5", "s": true, "l": [1, "x"]}',
        '{"N": 3, "n": 3000000000, "s": null, "m": []}',
        '{"n": 5} {"n": 6}',
        '{"n": 7, "x"',
    ]
    schema = (
        "n int, x double, s string, at timestamp, m map<string,int>, l array<int>, b binary,"
        " _corrupt_record string"
    )
    return spark.read.json(_file(tmp, "in.json", *lines), schema=schema)


def json_as_written(spark, tmp):
    row = ('é"\n\x01', float("nan"), Decimal("1.50"), date(2024, 1, 5), datetime(2024, 1, 5), b"hi")
    nested = ([1, None], {1: None}, (None, 2e7))
    schema = (
        "s string, x double, d decimal(5,2), day date, at timestamp, b binary,"
        " l array<int>, m map<int,int>, p struct<a:int,b:double>"
    )
    frame = spark.createDataFrame([row + nested, (None,) * 9], schema).coalesce(1)
    frame.write.json(str(tmp / "lean"))
    frame.write.json(str(tmp / "full"), ignoreNullFields=False)
    return [_text(tmp / "lean"), _text(tmp / "full")]


def text_lines(spark, tmp):
    path = _file(tmp, "in.txt", "a\r", "", " b\rc")
    return [_rows(spark.read.text(path)), _rows(spark.read.text(path, wholetext=True))]


def partition_columns_and_their_types(spark, tmp):
    first = "n=1/big=3000000000/x=1.5/day=2024-01-05/at=2024-01-05 10%3A00%3A00/s=007/flag=true"
    second = (
        "n=__HIVE_DEFAULT_PARTITION__/big=2/x=2/day=2024-01-06/at=2024-01-06/s=a%2Fb/flag=false"
    )
    _file(tmp, f"{first}/a.csv", "1")
    _file(tmp, f"{second}/a.csv", "2")
    return spark.read.csv(str(tmp)).orderBy("_c0")


def folders_globs_and_base_paths(spark, tmp):
    for name in ["t/y=1/m=1/a.csv", "t/y=1/m=2/b.csv", "t/y=2/m=1/c.txt", "u/d.csv", "u/in/e.csv"]:
        _file(tmp, name, name)
    frames = [
        spark.read.csv(f"{tmp}/t/y=1"),
        spark.read.option("basePath", f"{tmp}/t").csv(f"{tmp}/t/y=1"),
        spark.read.csv(f"{tmp}/t/*/m={{1,3}}/*"),
        spark.read.csv(f"{tmp}/t", pathGlobFilter="*.txt"),
        spark.read.csv(f"{tmp}/t", schema="y string, name string").where("m = 1 and y > '1'"),
        spark.read.csv(f"{tmp}/u"),
        spark.read.csv(f"{tmp}/u", recursiveFileLookup=True),
        spark.read.csv([f"{tmp}/u/d.csv", f"file://{tmp}/u/in"]),
    ]
    return [[frame.dtypes, sorted(_rows(frame))] for frame in frames]


def a_glob_that_matches_nothing(spark, tmp):
    return spark.read.csv(f"{tmp}/*.csv")


def an_empty_folder(spark, tmp):
    return spark.read.parquet(str(tmp))


def parquet_under_a_wider_schema(spark, tmp):
    columns = {
        "N": pa.array([1, None], pa.int32()),
        "x": pa.array([0.5, 2], pa.float32()),
        "d": pa.array([Decimal("1.5"), None], pa.decimal128(3, 1)),
        "p": [{"a": 1, "b": "x"}, None],
    }
    pq.write_table(pa.table(columns), tmp / "in.parquet")
    schema = "absent date, n long, x double, d decimal(10,3), p struct<c:int,b:string>"
    return spark.read.schema(schema).parquet(str(tmp))


def parquet_keeps_intervals(spark, tmp):
    frame = spark.createDataFrame([(timedelta(1, 2), [timedelta(3)])], ["one", "many"])
    frame.write.parquet(str(tmp / "out"))
    return spark.read.parquet(str(tmp / "out")).select("*", F.size("many"))


def writing_two_columns_of_one_name(spark, tmp):
    spark.range(1).select("id", F.col("id").alias("ID")).write.parquet(str(tmp / "out"))


def writing_a_list_to_csv(spark, tmp):
    spark.range(1).select(F.array("id")).write.csv(str(tmp / "out"))
