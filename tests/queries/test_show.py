"""`show` and the notebook's table. The expected text is Spark's."""

import pytest

ROWS = [(1, "日本<a>&\"x'"), (None, "a very long piece of text indeed\n2"), (3, "😀é")]


@pytest.fixture
def frame(spark):
    return spark.createDataFrame(ROWS, "a int, `b\tc` string")


@pytest.mark.parametrize(
    ("rows", "truncate", "vertical", "text"),
    [
        (
            2,
            20,
            False,
            "+----+--------------------+\n|   a|                b\\tc|\n"
            "+----+--------------------+\n|   1|         日本<a>&\"x'|\n"
            "|NULL|a very long piece...|\n+----+--------------------+\nonly showing top 2 rows",
        ),
        (
            1,
            0,
            False,
            "+---+-----------+\n|a  |b\\tc       |\n+---+-----------+\n|1  |日本<a>&\"x'|\n"
            "+---+-----------+\nonly showing top 1 row",
        ),
        (0, 20, False, "+---+----+\n|  a|b\\tc|\n+---+----+\n+---+----+\nonly showing top 0 rows"),
        (
            5,
            5,
            False,
            "+----+-------+\n|   a|   b\\tc|\n+----+-------+\n|   1|日本...|\n|NULL|  a ...|\n"
            "|   3|    😀é|\n+----+-------+\n",
        ),
        (
            2,
            20,
            True,
            "-RECORD 0--------------------\n a    | 1                    \n"
            " b\\tc | 日本<a>&\"x'          \n-RECORD 1--------------------\n"
            " a    | NULL                 \n b\\tc | a very long piece... \n"
            "only showing top 2 rows",
        ),
        (0, 3, True, "(0 rows)"),
    ],
)
def test_show(frame, capsys, rows, truncate, vertical, text):
    frame.show(rows, truncate, vertical)
    assert capsys.readouterr().out == text + "\n"


def test_show_without_columns(frame, capsys):
    frame.select().show(2)
    assert capsys.readouterr().out == "++\n||\n++\n||\n||\n++\nonly showing top 2 rows\n"


def test_html_is_truncated_and_then_escaped(spark, frame):
    spark.conf.set("spark.sql.repl.eagerEval.enabled", True)
    spark.conf.set("spark.sql.repl.eagerEval.truncate", 3)
    assert frame._repr_html_() == (
        "<table border='1'>\n<tr><th>a</th><th>b\\tc</th></tr>\n"
        "<tr><td>1</td><td>日本&lt;</td></tr>\n<tr><td>NUL</td><td>a v</td></tr>\n"
        "<tr><td>3</td><td>😀&eacute;</td></tr>\n</table>\n"
    )
