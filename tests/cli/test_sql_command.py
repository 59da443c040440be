"""`keyfold sql`: where its statements come from, and how it prints and writes their rows."""

import csv
import io
import os
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def test_a_pipe_gets_csv_that_loses_nothing(sql):
    query = """select 'a,"b"' t, ' c' s, '' e, null n, array(1, null) l,
               timestamp_ntz '2024-01-02 03:04:05.123456' at"""
    assert sql(query, text=True).stdout == (
        't,s,e,n,l,at\n"a,""b"""," c","",,"[1,null]",2024-01-02 03:04:05.123456\n'
    )


def test_a_terminal_gets_a_table_in_which_escapes_are_text(sql):
    sql.save("a.csv", "name,n\n\x1b[31mred,5\n東京,\nx,1200\n")
    assert sql.on_terminal("select * from 'a.csv'").splitlines() == [
        "┌───────────────┬──────┐",
        "│ name          │    n │",
        "├───────────────┼──────┤",
        "│ \\u{1b}[31mred │    5 │",
        "│ 東京          │ NULL │",
        "│ x             │ 1200 │",
        "└───────────────┴──────┘",
    ]
    assert "\x1b" not in sql.on_terminal("select * from 'a.csv'", "--format=csv")
    assert "\x1b" not in sql.error("select cast(name as int) from 'a.csv'")


def test_a_table_says_when_it_is_cut_short(sql):
    ran = sql("select * from range(10)", "--format=table", "--max-rows=3", text=True)
    assert "2" in ran.stdout and "3" not in ran.stdout and "first 3 rows" in ran.stderr


FORMULAS = ["=1+1", "-2+3", "+cmd|' /C x'!A0", "@SUM(1,2)", "\t=A1", "'=A1", "''=A1"]
HARMLESS = ["-5", "+49 30 123456", "-", "@ada", "'tis", "a=b"]


@pytest.fixture
def texts(sql):
    pq.write_table(pa.table({"=name": FORMULAS + HARMLESS}), sql.folder / "texts.parquet")
    return "from 'texts.parquet'"


def cells(content):
    return [cell for (cell,) in csv.reader(io.StringIO(content.decode()))]


@pytest.mark.parametrize("way", ["output", "redirection", "flag"])
def test_a_csv_file_runs_no_formula_and_reads_back_unchanged(sql, texts, way):
    if way == "output":
        ran = sql(texts, "-o", "a.csv")
    elif way == "flag":
        sql.save("a.csv", (ran := sql(texts, "--escape-formulas")).stdout)
    else:
        with open(sql.folder / "a.csv", "wb") as file:
            command = [*sql.start, texts]
            ran = subprocess.run(command, cwd=sql.folder, stdout=file, stderr=subprocess.PIPE)
    escaped = [f"'{text}" for text in ["=name", *FORMULAS]] + HARMLESS
    assert cells((sql.folder / "a.csv").read_bytes()) == escaped
    assert b"them: 7" in ran.stderr and b"--keep-formulas" in ran.stderr
    assert sql.rows("from 'a.csv'") == sql.rows(texts)
    assert [row["'=name"] for row in sql.rows("from 'a.csv'", "--keep-formulas")] == escaped[1:]


APOSTROPHES = [[1, "'-quoted-'"], [2, "'=a, b"], [3, '\'@home "now"'], [4, "=1+1"]]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
def test_the_apostrophes_in_another_programs_file_stay(sql, quoting):
    with open(sql.folder / "a.csv", "w", newline="") as file:
        csv.writer(file, quoting=quoting).writerows([["n", "text"], *APOSTROPHES])
    assert sql.rows("from 'a.csv'") == [{"n": n, "text": text} for n, text in APOSTROPHES]
    assert not sql.notices


@pytest.mark.parametrize("rows", ['"a","plain"\n"b","\'=x"', '"b","\'=x"\n"a",plain', "b,'=x"])
def test_apostrophes_stay_where_only_the_header_lacks_quotes(sql, rows):
    sql.save("a.csv", f"k,text\n{rows}\n")
    assert sql.rows("select text from 'a.csv' where k = 'b'") == [{"text": "'=x"}]


def test_an_apostrophe_that_anyone_may_have_written_is_not_guessed_at(sql):
    sql.save("a.csv", 'text\nplain\n"\'=a, b"\n')
    assert "line 3 has a ' before a formula" in sql.error("from 'a.csv'", "--format=json")
    assert sql.rows("from 'a.csv'", "--keep-formulas")[1] == {"text": "'=a, b"}
    assert sql.rows("from 'a.csv'", "--escape-formulas")[1] == {"text": "=a, b"}


@pytest.mark.parametrize("flags", [[], ["--keep-formulas"]])
@pytest.mark.parametrize("names", [["n", "text"], ["n, m", "a, b"], ["-n-", "text"]])
def test_apostrophes_survive_a_round_trip(sql, names, flags):
    rows = [dict(zip(names, row, strict=True)) for row in [*APOSTROPHES, [5, ""], [6, None]]]
    pq.write_table(pa.Table.from_pylist(rows), sql.folder / "a.parquet")
    sql("from 'a.parquet'", "-o", "a.csv", *flags, check=True)
    assert sql.rows("from 'a.csv'") == rows


def test_empty_text_stays_where_every_field_needed_quotes(sql):
    sql("select * from values ('x, y'), ('') t(`a, b`)", "-o", "a.csv", check=True)
    assert sql.rows("from 'a.csv'") == [{"a, b": "x, y"}, {"a, b": ""}]


def test_formulas_go_down_a_pipe_as_they_are(sql, texts):
    sql(texts, "-o", "a.csv", "--keep-formulas", check=True)
    for content in [sql(texts).stdout, (sql.folder / "a.csv").read_bytes()]:
        assert cells(content) == ["=name", *FORMULAS, *HARMLESS]


def test_a_script_comes_from_a_file_or_standard_input(sql):
    script = "-- a comment; really\ncreate temp view v as select ';' s;\nselect * from v;\n"
    sql.save("my query.sql", script)
    for ran in [sql("my query.sql"), sql("-f", "my query.sql"), sql(input=script.encode())]:
        assert ran.stdout == b"s\n;\n"
    assert sql(script).stdout == b"s\n;\n"
    assert "missing.sql" in sql.error("missing.sql")


@pytest.mark.parametrize("line", [["--heder", "select 1"], ["select 1", "--heder"], ["--heder"]])
def test_a_misspelt_flag_is_blamed(sql, line):
    said = sql(*line, text=True).stderr
    assert "'--heder'" in said and "--header" in said


def test_a_setting_ends_at_its_semicolon(sql):
    script = "set spark.sql.ansi.enabled = false; set a = 'x;y';\nreset b; select 1 / 0 as n"
    assert sql.rows(script) == [{"n": None}]
    assert "quotes" in sql.error("set a = it's;\nselect 1")
    assert "quotes" in sql.error("set a = x--y;\nselect 1")


@pytest.mark.parametrize("rest", ["= 'hunter2' oops)", "= hunter2)", "= 'hunter2"])
def test_a_syntax_error_shows_no_secret(sql, rest):
    said = sql.error(f"from 'a.csv' with ('fs.s3a.secret.key' {rest}", "--report=report.html")
    assert "Syntax error" in said
    assert "hunter2" not in said + (sql.folder / "report.html").read_text()


def test_the_working_folder_is_not_overwritten(sql):
    sql.save("notes.txt", "mine")
    assert "working folder" in sql.error("select 1", "--output=./", "--overwrite")
    assert os.listdir(sql.folder) == ["notes.txt"]


def test_a_reader_that_leaves_ends_the_query_quietly(sql):
    command = [*sql.start, "select * from range(100000000000)"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"id\n"
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.tsv", "a.CSV.gz", "a.jsonl", "a/"])
def test_output_is_written_by_its_extension_and_reads_back(sql, name):
    query = """select * from values (2, ' say "hi",\\n', 0.1d), (1, '', null) t(n, text, x)"""
    assert sql(query, "--output", name).returncode == 0
    assert (sql.folder / name).is_dir() == name.endswith("/")
    assert sql.rows(f"select n, text, x from '{name}'") == sql.rows(query)


def test_output_replaces_a_file_only_when_asked_and_when_complete(sql):
    sql.save("a.csv", "n\n1\n0\n")
    assert "--overwrite" in sql.error("select n + 1 n from 'a.csv'", "-o", "a.csv")
    sql.error("select 1 / n from 'a.csv'", "-o", "a.csv", "--overwrite")
    sql("select n + 1 n from 'a.csv'", "-o", "a.csv", "--overwrite", check=True)
    assert {path.name: path.read_text() for path in sql.folder.iterdir()} == {"a.csv": "n\n2\n1\n"}
    assert ".parquet" in sql.error("select 1", "-o", "a.xlsx")
