"""The options of the CSV, JSON and text readers, and files as people save them."""

from pyspark.sql import functions as F

# Lines this far from the end of a file are read many bytes at a time.
ROWS = 40


def _file(tmp, text, encoding="utf-8"):
    (tmp / "in").write_bytes(text.encode(encoding))
    return str(tmp / "in")


LAX_JSON = """\
{"a": 1, /* why */ "b": "comment"} // done
// only a comment
{a: 2, b_$: "bare"}
{'a': 3, 'b': 'single'}
{"a": 004, "b": "zeros"}
{"a": NaN, "b": "word"}
{"a": 6, "b": "\\q\\é"}
{"a": 7, "b": "tab\there"}
{"a": 8, "b": "it\\'s"}
"""


def _lax(spark, tmp, **options):
    schema = "a double, b string, _corrupt_record string"
    return spark.read.json(_file(tmp, LAX_JSON), schema=schema, **options)


def json_is_strict_but_for_quotes_and_nan(spark, tmp):
    return _lax(spark, tmp)


def json_allows_comments_bare_keys_and_escapes(spark, tmp):
    return _lax(
        spark,
        tmp,
        allowComments=True,
        allowUnquotedFieldNames=True,
        allowBackslashEscapingAnyCharacter=True,
        allowUnquotedControlChars=True,
    )


def json_allows_leading_zeros(spark, tmp):
    reader = spark.read.option("allowNumericLeadingZeros", True)
    return reader.json(_file(tmp, '{"a": 007, "b": -01.5}\n' * 3))


def json_allows_nothing(spark, tmp):
    return _lax(spark, tmp, allowSingleQuotes=False, allowNonNumericNumbers=False)


def json_prefers_decimals(spark, tmp):
    lines = '{"a": 1.50, "b": 0.001, "c": "12.5", "d": 1, "e": 1e-50}\n{"a": 123.4, "d": 2.25}\n'
    return spark.read.json(_file(tmp, lines), prefersDecimal=True)


def json_infers_timestamps(spark, tmp):
    lines = '{"a": "2024-01-02T03:04:05Z", "b": "2024-01-02", "c": "2024-01-02"}\n{"c": "soon"}\n'
    return spark.read.option("inferTimestamp", True).json(_file(tmp, lines))


def json_rows_that_change_their_layout(spark, tmp):
    lines = [
        '{"k":"a","n":1,"x":1.5,"l":[1,2]}',
        '{"k":"b","n":2,"x":2,"l":[]}',
        '{"n":3,"k":"c\\n","x":-1e3}',
        '{ "k" : null , "n" : 4 }  ',
        '{"k":7,"n":12345678901234567890123}',
        '{"k":"d","n":6} {"k":"e"}',
        '{"k":"f","only_here":1,',
        '[{"k":"g"},{"k":"h"}]',
        '{"k":"i","n":01}',
        "{}",
        '{"k":true,"l":[3]}',
    ]
    return spark.read.json(_file(tmp, "\r\n".join(lines * 2)))


def json_with_its_own_line_separator(spark, tmp):
    return spark.read.json(_file(tmp, '{"a":\n1}||{"a":2}||'), lineSep="||")


def text_with_its_own_line_separator(spark, tmp):
    return spark.read.text(_file(tmp, "a\nb;c;;d"), lineSep=";")


def csv_with_its_own_line_separator(spark, tmp):
    return spark.read.csv(_file(tmp, "k,n|a,1|b,2|"), lineSep="|", header=True, inferSchema=True)


def csv_in_utf16(spark, tmp):
    path = _file(tmp, "\ufeffname,n\r\nZoë,1\r\n東京,2\r\n", "utf-16-le")
    return spark.read.csv(path, encoding="UTF-16", header=True, multiLine=True)


def csv_in_latin1_keeps_control_bytes(spark, tmp):
    return spark.read.csv(_file(tmp, "\x80é\n", "latin-1"), encoding="ISO-8859-1")


def _untidy(tmp):
    lines = [
        '"a",1,2.5',
        '"b,c",-7,"3"',
        '"",,',
        " d , 1 ,1e2 ",
        '"e\\"f",+2,.5',
        '"g""h",3,5.',
        'i"j,4,NaN',
        '"k"l,5,1d',
        "NA,NA,NA",
        '"NA",6',
        "m,7,8,9",
        "# n,8,9",
        "   ",
        "o,2147483648,0.1234567890123456789",
        '"p" ,9,-0.0',
    ]
    return _file(tmp, "".join(f"{line}\r\n" + "pad,0,0\n" * n for n, line in enumerate(lines)))


def _untidy_rows(spark, tmp, **options):
    schema = "k string, n int, x double, _corrupt_record string"
    rows = spark.read.csv(_untidy(tmp), schema=schema, **options)
    return rows.where(~F.col("k").eqNullSafe("pad"))


def csv_untidy_lines_among_regular_ones(spark, tmp):
    return _untidy_rows(spark, tmp)


def csv_untidy_lines_with_options(spark, tmp):
    return _untidy_rows(
        spark,
        tmp,
        nullValue="NA",
        emptyValue="-",
        comment="#",
        escape='"',
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
    )


def csv_types_widen_far_down(spark, tmp):
    lines = "1,1,1,1.5\n" * ROWS + "2147483648,1.5,x,123456789012345678901\n" + "1,1,1,1\n" * 3
    return spark.read.csv(_file(tmp, lines), inferSchema=True).distinct()


def csv_digits_that_stand_for_nan(spark, tmp):
    return spark.read.csv(_file(tmp, "-999\n1\n" * 9), schema="x double", nanValue="-999")
