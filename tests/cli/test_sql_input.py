"""`keyfold sql` reads files as people save them, and changes no value in silence."""

import csv
import gzip
import io
import itertools
import json
import os
import random
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

HEADER = ["id", "city", "amount", "day"]
ROWS = [
    ["007", "Köln", "1234.5", "2024-01-02"],
    ["012", "Paris, TX", "-20.25", "2024-02-13"],
    ["120", "Köln", "", "2024-03-04"],
]
CLEAN_RESULT = [
    {"id": "007", "city": "Köln", "amount": 1234.5, "day": "2024-01-02"},
    {"id": "012", "city": "Paris, TX", "amount": -20.25, "day": "2024-02-13"},
    {"id": "120", "city": "Köln", "amount": None, "day": "2024-03-04"},
]


def saved(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def test_partition_folders_keep_their_zeros(sql):
    for name in ["id=007", "id=7", "n=7", "n=12"]:
        sql.save(f"{name}/a.csv", "a,b\n1,2\n")
    query = "select {0} from '{0}=*' with (basePath = '.') order by all"
    assert sql.rows(query.format("id")) == [{"id": "007"}, {"id": "7"}]
    assert sql.rows(query.format("n")) == [{"n": 7}, {"n": 12}]


@pytest.mark.parametrize("below", ["old", "year=2024"])
def test_no_file_of_a_folder_is_left_out_in_silence(sql, below):
    sql.save("in/a.csv", "a,b\n1,2\n")
    sql.save(f"in/{below}/b.csv", "a,b\n3,4\n")
    assert "recursiveFileLookup" in sql.error("from 'in'")
    assert len(sql.rows("from 'in' with (recursiveFileLookup = true)")) == 2


def test_an_empty_parquet_file_is_named(sql):
    pq.write_table(pa.table({"a": [1]}), sql.folder / "whole.parquet")
    sql.save("cut.parquet", "")
    assert "cut.parquet" in sql.error("from '*.parquet'")


def save_numbers(sql, name, numbers):
    """The same numbers, as they are spelled, in the column `n` of a file of any kind."""
    header, row = {
        "csv": ("k,n\n", "a,{}\n"),
        "ssv": ("k;n\n", "a;{}\n"),
        "json": ("", '{{"n": {}}}\n'),
        "jsonl": ("", '{{"in": [{{"n": {}}}]}}\n'),
    }[name.split(".")[1]]
    rows = "".join(map(row.format, numbers))
    sql.save(name.replace("ssv", "csv"), header + rows.replace(".", "," if ";" in row else "."))


def read_numbers(sql, kind):
    column = "`in`[0].n" if kind == "jsonl" else "n"
    sql(f"select {column} n from 'in'", "-o", "n.parquet", "--overwrite", check=True)
    return pq.read_table(sql.folder / "n.parquet")["n"]


@pytest.mark.parametrize("kind", ["csv", "ssv", "json", "jsonl"])
@pytest.mark.parametrize(
    "long",
    [
        "9007199254740993",
        "-9007199254740993.0",
        "123456789012345678901234567890",
        "1234567890123456.78",
        "123456789012345.01",
        "0.1234567890123456789012",
        "33.3333333333333333",
    ],
)
def test_a_number_that_a_double_would_round_makes_its_column_decimal(sql, kind, long):
    numbers = ["0.25"] * 50 + [long] + ["7"] * 50
    save_numbers(sql, f"in/a.{kind}", numbers)
    save_numbers(sql, f"in/b.{kind}", ["1.00625"])
    assert read_numbers(sql, kind).to_pylist() == list(map(Decimal, [*numbers, "1.00625"]))


@pytest.mark.parametrize("kind", ["csv", "json", "jsonl"])
def test_doubles_as_programs_print_them_stay_doubles(sql, kind):
    generator = random.Random(1)
    numbers = [generator.uniform(-1, 1) * 10 ** generator.randint(-20, 14) for _ in range(900)]
    forms = itertools.cycle(["{!r}", "{:.17g}", "{:.18e}"])
    save_numbers(sql, f"in/a.{kind}", map(str.format, forms, numbers))
    assert read_numbers(sql, kind).to_pylist() == numbers


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
@pytest.mark.parametrize("long", ["0." + "1234567890" * 4, "1.00000000000000000000000001e300"])
def test_numbers_that_no_type_holds_are_text_and_pointed_out(sql, name, long):
    save_numbers(sql, name, ["0.5", long])
    assert sql.rows(f"select n from '{name}'") == [{"n": "0.5"}, {"n": long}]
    assert "`n` is read as text" in sql.notices


def test_a_row_past_the_limit_is_refused(sql):
    sql.save("fits.csv", "id,text\n1," + "x" * (31 << 20) + "\n")
    assert sql.rows("select length(text) n from 'fits.csv'") == [{"n": 31 << 20}]
    sql.save("long.csv", "id,text\n1," + "x" * (33 << 20) + "\n")
    assert "32 MiB" in sql.error("from 'long.csv'")


EVERYDAY = {
    "clean.csv": saved(),
    "CAPITALS.CSV": saved(),
    "semicolons.csv": saved(delimiter=";"),
    "decimal commas.csv": saved(delimiter=";").replace(".", ","),
    "tabs.csv": saved(delimiter="\t"),
    "pipes.csv": saved(delimiter="|"),
    "bom.csv": "\ufeff" + saved(lineterminator="\r\n"),
    "old mac.csv": saved(lineterminator="\r"),
    "unicode text.txt": saved(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "big endian.csv": ("\ufeff" + saved()).encode("utf-16-be"),
    "all quoted.csv": saved(quoting=csv.QUOTE_ALL),
    "single quotes.csv": saved(quoting=csv.QUOTE_ALL, quotechar="'"),
    "spaces.csv": saved().replace(",", ", ").replace(",  TX", ", TX"),
    "empty rows.csv": saved([[], HEADER, ROWS[0], [], [""] * 4, *ROWS[1:], [""] * 4, []]),
    "empty column.csv": saved([[*row, ""] for row in (HEADER, *ROWS)]),
    "title.csv": "Sales, by city\n\n" + saved(delimiter=";"),
    "padded title.csv": saved([["Sales", "", "", ""], ["Made:", "today", "", ""], HEADER, *ROWS]),
    "wide title.csv": saved([["Sales", "by city", "Q1", "2024-04-01"], [""] * 4, HEADER, *ROWS]),
    "title remarks.csv": "# Made, by, a, script\nMade:,on,a,day\n" + saved(),
    "comma after header.csv": saved([[*HEADER, ""], *ROWS]),
    "sep line.csv": "sep=:\n" + saved(delimiter=":"),
    "zipped.csv.gz": gzip.compress(saved().encode()),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, CLEAN_RESULT)),
    "array.json": json.dumps(CLEAN_RESULT),
    "indented.json": json.dumps(CLEAN_RESULT, indent=2),
}


@pytest.mark.parametrize("name", EVERYDAY)
def test_an_everyday_file_gives_the_clean_files_result(sql, name):
    sql.save(name, EVERYDAY[name])
    assert sql.rows(f"select * from '{name}'") == CLEAN_RESULT
    assert ("left out" in sql.notices) == ("title" in name or "empty rows" in name)


@pytest.mark.parametrize(
    ("content", "words", "flags"),
    [
        (saved().encode("cp1252"), "not UTF-8", ["--encoding", "windows-1252"]),
        (saved().encode("utf-16-le"), "UTF-8", ["--encoding", "UTF-16LE"]),
        ("Sales, by city, in euros, 2024\n" + saved(), "header may be line 2", ["--skip", "1"]),
        ("a,b,c,d\nBy,Al,on,2024-04-01\n" + saved(), "header may be line 3", ["--skip", "2"]),
        (saved() + "Total,,1214.25,\n\n", "line 5 looks like a row of totals", ["--footer", "1"]),
        (saved() + "130,Ro", "line 5 should have 4 fields", ["--bad-rows", "drop"]),
        (saved() + "1,a,2,b,more\n", "line 5 should have 4 fields", ["--bad-rows", "drop"]),
    ],
)
def test_what_is_in_doubt_is_an_error_that_names_the_flag(sql, content, words, flags):
    sql.save("a.csv", content)
    message = sql.error("select count(*) from 'a.csv'")
    assert "a.csv" in message and words in message and flags[0] in message
    assert sql.rows("select * from 'a.csv'", *flags) == CLEAN_RESULT
    assert ("dropped: 1" in sql.notices) == ("drop" in flags)


def test_a_first_row_of_data_is_not_taken_for_names(sql):
    sql.save("a.csv", saved(ROWS))
    assert "--no-header" in sql.error("select * from 'a.csv'")
    assert sql.rows("select sum(_c2) s from 'a.csv'", "--no-header") == [{"s": 1214.25}]
    sql.save("years.csv", ",2023,2024\na,1,2\n")
    assert sql.rows("select * from 'years.csv'") == [{"_c0": "a", "2023": 1, "2024": 2}]


@pytest.mark.parametrize("title", ["Staff\n", "Staff, by city\n,\n", "Staff,2024-01-31\n"])
def test_a_title_above_text_alone_is_not_guessed_at(sql, title):
    sql.save("a.csv", f"{title}name,city\nAl,Rome\n")
    lines = title.count("\n")
    assert f"--skip {lines}" in sql.error("select * from 'a.csv'")
    assert sql.rows(f"from 'a.csv' with (skip = {lines})") == [{"name": "Al", "city": "Rome"}]


@pytest.mark.parametrize(
    "table",
    [
        "name,city\nAl,Rome\n",
        "who,where\nAl,Rome\nBo,Oslo\nCy,Bern\n",
        "Shift,Site\nEarly,Rome\nLate,Rome\nEarly,Oslo\nLate,Oslo\n",
        "Who,When\nAl,01/02/2024\nBo,03/04/2024\n",
        "Who,Paid\nAl,$3.50\nBo,$4.00\n",
        "Who,Contact\nAl,al@example.org\nBo,bo@example.org\n",
        "Who,Active\nAl,true\nBo,false\n",
    ],
)
def test_a_title_of_words_does_not_pass_for_a_header_that_shows_itself(sql, table):
    sql.save("a.csv", "Staff list,Internal use\n" + table)
    assert "--skip 1" in sql.error("from 'a.csv'")
    sql.save("clean.csv", table)
    assert sql.rows("from 'a.csv'", "--skip", "1") == sql.rows("from 'clean.csv'")


def test_a_title_does_not_pass_for_a_header_of_years(sql):
    sql.save("a.csv", "Sales,By region,Final\nregion,2023,2024\nnorth,1,2\nsouth,3,4\n")
    assert "--skip 1" in sql.error("from 'a.csv'")


@pytest.mark.parametrize(
    "table",
    [
        "who,where\nal,Rome\nBo,Oslo\nCy,Bern\nDi,Riga\n",
        "who,contact\nAl,a@example.org\nBo,private\nCy,c@example.org\nDi,d@example.org\n",
        "name,email\nAl,private\nBo,b@example.org\nCy,c@example.org\n",
        "column,meaning\nname,full name\ncity,home city\nid,a key\n",
        "who,born,died\nAl,1950,1951\nBo,1900,1980\nCy,1800,1870\n",
    ],
)
def test_an_odd_row_of_text_is_no_header(sql, table):
    sql.save("a.csv", table)
    assert sql.rows("select count(*) n from 'a.csv'") == [{"n": table.count("\n") - 1}]


def test_an_empty_row_among_text_is_no_end_of_a_title(sql):
    sql.save("a.csv", "name,city\nAl,Rome\n,\nBo,Oslo\nCy,Bern\n")
    assert sql.rows("select count(city) n from 'a.csv'") == [{"n": 3}]


def test_a_title_above_one_column_is_not_its_name(sql):
    sql.save("a.csv", "Sales\n\namount\n1\n2\n")
    assert sql.rows("from 'a.csv'") == [{"amount": 1}, {"amount": 2}]
    sql.save("a.csv", "Sales\namount\n1\n2\n")
    assert "--skip 1" in sql.error("from 'a.csv'")


@pytest.mark.parametrize("first", ["a,n/a", "a,", "a,-", "a,5 kg", "a,1\nb,many", ",\na,1"])
def test_odd_first_rows_do_not_pass_for_a_header(sql, first):
    sql.save("a.csv", f"k,n\n{first}\nc,2\nd,3\n")
    assert sql.rows("select k from 'a.csv' limit 1") == [{"k": "a"}]


@pytest.mark.parametrize(
    ("value", "flags", "meant"),
    [
        ("n/a", ["--null", "n/a"], None),
        ('"1,234.5"', ["--decimal", "."], 1234.5),
        ('"1.234,5"', ["--decimal", ","], 1234.5),
    ],
)
def test_a_text_far_down_numbers_is_kept_and_pointed_out(sql, value, flags, meant):
    sql.save("a.csv", "k,n\n" + "a,1\n" * 100_000 + f"b,{value}\n")
    query = "select n from 'a.csv' where k = 'b'"
    assert sql.rows(query) == [{"n": value.strip('"')}]
    assert "line 100002" in sql.notices and flags[0] in sql.notices
    assert flags[0] in sql.error("select sum(n) from 'a.csv'")
    assert (sql.rows(query, *flags), sql.notices) == ([{"n": meant}], "")


def test_dates_in_a_local_order_are_not_guessed_at(sql):
    sql.save("a.csv", "day\n01/02/2024\n")
    assert sql.rows("select * from 'a.csv'") == [{"day": "01/02/2024"}]
    assert "--date-format" in sql.notices
    assert sql.rows("select * from 'a.csv'", "--date-format=dd/MM/yyyy") == [{"day": "2024-02-01"}]


def test_a_type_is_chosen_only_if_it_changes_no_value(sql):
    columns = {
        "long": (["9007199254740993", "-1"], [9007199254740993, -1]),
        "huge": (["1" * 30, "2"], [int("1" * 30), 2]),
        "inexact": (["9007199254740993", "0.5"], [9007199254740993, Decimal("0.5")]),
        "phone": (["+4930123456", "5"], None),
        "suffix": (["1d", "2f"], None),
        "beyond": (["1e999", "1"], None),
        "real": (["1e3", "-inf"], [1000.0, float("-inf")]),
        "flag": (["TRUE", "false"], [True, False]),
        "day": (["2024-02-29", ""], [date(2024, 2, 29), None]),
        "no_day": (["2024-02-29", "2023-02-29"], None),
        "in_gap": (["2024-03-10 02:30", ""], [datetime(2024, 3, 10, 2, 30), None]),
        "nanos": (["2024-03-10 02:30:00.123456789", "2024-03-10 02:30:00"], None),
    }
    sql.save("a.csv", saved([columns, *zip(*(text for text, _ in columns.values()), strict=True)]))
    environment = {**os.environ, "TZ": "America/New_York"}
    sql("select * from 'a.csv'", "-o", "a.parquet", env=environment, check=True)
    expected = {name: values or texts for name, (texts, values) in columns.items()}
    assert pq.read_table(sql.folder / "a.parquet").to_pydict() == expected


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("12", "012"),
        ("-12", "-012"),
        ("12", "-"),
        ("1.5", "01.5"),
        ("1.5", "1.5.1"),
        ("2024-01-31", "2023-02-29"),
        ("2024-01-31", "2024-13-01"),
        ("2024-01-31 09:30:00", "2024-01-31 24:30:00"),
        ("2024-01-31 09:30:00", "2024-01-31 09:30:00Z"),
        ("2024-01-31 09:30:00.5+01", "2024-01-31 09:30:00.1234567+01"),
        ("2024-01-31T09:30:00+01:00", "2024-01-31T09:30:00+01:61"),
    ],
)
def test_one_near_miss_among_many_values_keeps_the_column_text(sql, usual, odd):
    many = f"{usual},{usual}\n" * 10_000
    sql.save("a.csv", f"a,b\n{many}{usual},{odd}\n{many}")
    a, b = sql.rows("describe select * from 'a.csv'")
    assert a["data_type"] != b["data_type"] == "string"


def test_files_are_matched_by_their_column_names(sql):
    sql.save("in/a.csv", "k,n\na,1\n")
    sql.save("in/b.csv", "N;K;more\n2,5;b;x\n")
    assert sql.rows("select * from 'in'") == [
        {"k": "a", "n": 1.0, "more": None},
        {"k": "b", "n": 2.5, "more": "x"},
    ]
    assert "`more`" in sql.notices
    pq.write_table(pa.table({"k": ["c"]}), sql.folder / "in" / "c.parquet")
    assert "glob" in sql.error("select * from 'in'")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", 'k,n\na,1\n"b,2\nc,3\n', "line 3 opens a quote"),
        ("a.json", '{"n": 1}\n{"n": 2\n{"n": 3}\n', "line 2"),
        ("a.json", '{"n": 1}\n{"n": 2}{"n": 3}\n', "line 2"),
        ("a.json", '[\n{"n": 1},\n{"n": 2}', "cut short"),
        ("a.json", '[\n{"n": 1},\n2]', "line 3"),
        ("a.csv", "", "empty"),
        ("a.xlsx", "PK\x03\x04", "--input-format"),
    ],
)
def test_a_damaged_file_is_an_error_even_for_a_count(sql, name, content, words):
    sql.save(name, content)
    message = sql.error(f"select count(*) from '{name}'")
    assert name in message and words in message


def test_a_column_that_only_a_later_parquet_file_has_is_read(sql):
    pq.write_table(pa.table({"a": [1]}), sql.folder / "1.parquet")
    pq.write_table(pa.table({"a": [2], "b": [3]}), sql.folder / "2.parquet")
    assert sql.rows("select * from '*.parquet'") == [{"a": 1, "b": None}, {"a": 2, "b": 3}]


def test_a_json_key_that_is_given_twice_is_pointed_out(sql):
    sql.save("a.json", '{"n": 1, "n": 2}\n')
    assert sql.rows("select * from 'a.json'") == [{"n": 2}]
    assert "given twice" in sql.notices


def test_quotes_that_spark_escaped_are_read(sql):
    sql.save("a.csv", 'k,n\n"say \\"hi\\", then",1\n')
    assert sql.rows("select * from 'a.csv'") == [{"k": 'say "hi", then', "n": 1}]


@pytest.mark.parametrize("stray", ["", '5" nail'])
def test_line_breaks_in_quotes_survive_where_a_large_file_is_split(sql, stray):
    generator = random.Random(1)
    parts = ["\n", "\r\n", '"', ",", "é", "1,x\n", "word " * 30]
    notes = ["".join(["<", *generator.choices(parts, k=40), ">"]) for _ in range(15_000)]
    sql.save("a.csv", f"n,note\n-1,{stray}\n" + saved(enumerate(notes)))
    sql("select * from 'a.csv'", "-o", "a.parquet", check=True)
    assert pq.read_table(sql.folder / "a.parquet")["note"].to_pylist() == [stray or None, *notes]


def test_a_large_json_array_on_one_line_is_read(sql):
    rows = [{"n": n, "text": "}é\\" * (n % 9), "inner": {"list": [n]}} for n in range(100_000)]
    sql.save("a.json", json.dumps(rows))
    assert sql.rows("select * from 'a.json'") == rows
