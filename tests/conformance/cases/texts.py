"""Text that is cut into words, formatted, or read for its type."""

from pyspark.sql import functions as F

from samples import query


def sentences_of_awkward_text(spark, tmp):
    return spark.createDataFrame(
        [
            (s,)
            for s in [
                "Hi there! It's 3.5 km, good morning.",
                "",
                "...",
                "Dr. Who met Mr. smith. e.g. this one? yes. No",
                "well-known co-op a_b 1,000.50 $5 50% #1 a@b.com",
                "One.\nTwo\n\nthree",
                'He said "Go." Then left. (Really.) OK',
                "Ça va. 日本語です。はい",
                "x1 2y 3-4 a--b 'q' U.S.A. is",
                "a.b c.D 1. 2. A!B?c",
                None,
            ]
        ],
        "s string",
    ).select("s", F.sentences("s"))


def sentences_in_a_language(spark, tmp):
    return query(
        spark,
        """SELECT sentences('Hi. Go on', 'en'), sentences('Hi. Go on', 'en', 'US'),
           sentences('a b', NULL, NULL)""",
    )


def csv_schemas(spark, tmp):
    return query(
        spark,
        """SELECT
           schema_of_csv('1,3000000000,1.5,true,2024-01-05,2024-01-05T01:02:03,,a,"1,2",99999999999999999999,NaN, 1'),
           schema_of_csv('x;05.01.2024', map('sep', ';', 'dateFormat', 'dd.MM.yyyy',
           'nullValue', 'x'))""",
    )


def csv_schema_of_nothing(spark, tmp):
    return query(spark, "SELECT schema_of_csv(NULL)")


def csv_schema_of_a_column(spark, tmp):
    return query(spark, "SELECT schema_of_csv(user) FROM users")


def csv_read_by_its_schema(spark, tmp):
    return query(spark, "SELECT from_csv('1,a', schema_of_csv('0,b'))")


def general_float_format(spark, tmp):
    return query(
        spark,
        """SELECT format_string('%g|%.3g|%10.2G|%g|%g|%g|%,g|%.0g', 1234.5678D, 0.00012345D,
           1e10D, 0D, 999999.5D, 0.00001D, 123456D, 15D)""",
    )


def case_length_and_trimming(spark, tmp):
    return spark.createDataFrame(
        [("  straße ÉTÉ\t",), ("o'neil-x mc DONALD",), ("",), ("İ😀",)], "v string"
    ).select(
        *[
            f("v")
            for f in (
                F.upper,
                F.lower,
                F.initcap,
                F.length,
                F.octet_length,
                F.trim,
                F.ltrim,
                F.rtrim,
                F.reverse,
                F.ascii,
                F.soundex,
            )
        ]
    )


def padding_counts_an_emoji_twice(spark, tmp):
    return spark.sql("SELECT format_string('[%6s][%-6s]', 'a😀b', 'é😀') AS padded")
