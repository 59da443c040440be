"""Scalar functions and coercions as aggregation jobs use them."""

from decimal import Decimal

from pyspark.sql import functions as F

from samples import NAN, orders, readings, users


def cleaned_text_keys(spark, tmp):
    u = users(spark)
    return u.select(
        F.initcap("email"),
        F.regexp_replace("email", r"[^\p{L}]+", "_"),
        F.translate("email", "@.", "-"),
        F.lpad("age", 5, "0"),
        F.substring("email", -3, 2),
        F.col("email").substr(0, 3),
        F.split_part("email", F.lit("."), F.lit(-1)),
        F.locate("e", "email", 7),
        F.concat_ws("-", "user", "age", F.array("user", "email")),
        F.trim(F.lit("\t a ")),
    )


def word_counts(spark, tmp):
    return (
        spark.createDataFrame([("The cat, the HAT;  a  café",), ("",), (None,)], "s string")
        .select(F.explode(F.split(F.lower("s"), r"\W+")).alias("w"))
        .groupBy("w")
        .count()
    )


def dollar_before_a_line_break(spark, tmp):
    return spark.createDataFrame([("ab\n",), ("ab",), ("ab\r\n",), ("ab\n\n",)], "s string").select(
        F.col("s").rlike("b$"),
        F.regexp_replace("s", "b$", "X"),
        F.regexp_extract("s", r"(\w+)$", 1),
        F.regexp_replace("s", r"\s*$", "!"),
    )


def case_is_ignored_only_in_ascii(spark, tmp):
    return spark.createDataFrame([("École",), ("ecole",)], "s string").select(
        F.col("s").rlike("(?i)^éCOLE"),
        F.col("s").rlike("(?iu)^éCOLE"),
        F.col("s").ilike("éc%"),
        F.regexp_replace("s", r"\bc", "_"),
    )


def looking_around(spark, tmp):
    u = users(spark)
    return u.select(
        F.regexp_extract("email", r"(?<=@)[^.]+(?=\.)", 0),
        F.regexp_replace("email", r"(.)\1", "<$1>"),
        F.split("email", "(?=[A-Z])"),
        F.regexp_extract_all("email", F.lit("([a-z])[.@]")),
        F.regexp_replace("email", "(?<u>.*?)@.*+", "${u}"),
    )


def formatted_numbers(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").agg(
        F.format_number(F.avg("amount") * 1000, 1),
        F.format_string(
            "%-5s|%,d|%.1f%%|%e", F.max("user"), F.sum("qty") * 1000, F.avg("qty"), F.avg("qty")
        ),
        F.concat(F.round(F.avg("qty"), 2), F.lit("%")),
        F.sum("amount").cast("string"),
    )


def rounding_of_halves(spark, tmp):
    return spark.createDataFrame(
        [(2.5,), (-0.5,), (1.005,), (1e18,), (NAN,), (0.285,)], "x double"
    ).select(
        F.round("x"),
        F.round("x", 2),
        F.bround("x"),
        F.floor("x"),
        F.ceil("x"),
        F.round("x", -1),
        F.rint("x"),
        F.signum("x"),
        F.round(F.col("x").cast("float"), 2),
    )


def logarithms_out_of_range(spark, tmp):
    r = readings(spark)
    return r.select(
        F.log("x"),
        F.log10("x"),
        F.log(2.0, "x"),
        F.sqrt("x"),
        F.log1p("x"),
        F.pow("x", 0.5),
        F.col("x") ** 2,
        F.nanvl("x", "f"),
        F.greatest("x", "f", "tiny"),
        F.least("x", "n"),
    )


def remainders_of_negatives(spark, tmp):
    return spark.range(-3, 3).select(
        F.col("id") % 2,
        F.pmod("id", F.lit(-2)),
        F.col("id") % 1.5,
        F.expr("id DIV -2"),
        F.col("id").cast("decimal(5,1)") % Decimal("0.7"),
        7 / (F.col("id") + 9),
        F.shiftright("id", 1),
    )


def hashes_of_every_type(spark, tmp):
    r = readings(spark)
    return r.select(
        F.hash("x", "f", "tiny", "ok", "day", "spot", "raw"),
        F.xxhash64("x", "f", "tiny", "ok", "day", "spot", "raw", "text"),
        F.crc32("site"),
        F.sha1("raw"),
        F.conv(F.substring(F.md5("site"), 1, 8), 16, 10),
    )


def tiny_integers_overflow(spark, tmp):
    r = readings(spark)
    return r.select(F.col("tiny") + F.col("tiny"))


def lax_common_types(spark, tmp):
    r = readings(spark)
    spark.conf.set("spark.sql.ansi.enabled", False)
    return r.select(
        F.coalesce("tiny", "text"),
        F.when(F.col("ok"), F.col("day")).otherwise("never"),
        F.array("n", "text"),
        F.col("n").isin("1", 2.0),
        F.coalesce("f", "n"),
        F.col("f") + F.col("n"),
    )


def strict_common_types(spark, tmp):
    o = orders(spark)
    return o.select(
        F.coalesce("qty", F.lit("0")),
        F.col("qty") + "1",
        F.col("amount") + "1.5",
        F.col("qty").cast("float") + F.col("id"),
        F.coalesce("amount", F.lit(0.0)),
        F.coalesce("amount", F.lit(0)),
        F.col("qty") == "2",
        F.col("amount") > "5",
        F.array("qty", "amount"),
    )


def fraction_in_text_meets_an_integer(spark, tmp):
    r = readings(spark)
    return r.where(F.col("text") > 5)


def otherwise_text_for_a_number(spark, tmp):
    o = orders(spark)
    return o.select(F.when(F.col("qty") > 1, F.col("qty")).otherwise("few"))


def tried_casts(spark, tmp):
    r = readings(spark)
    return r.select(
        F.col("text").try_cast("int"),
        F.col("text").try_cast("decimal(3,1)"),
        F.col("x").try_cast("long"),
        F.col("text").try_cast("date"),
        F.try_add("tiny", "tiny"),
        F.try_multiply("tiny", "tiny"),
        F.try_element_at("counts", F.lit("z")),
        F.try_to_number("text", F.lit("99")),
    )


def nan_to_an_integer(spark, tmp):
    r = readings(spark)
    return r.select(F.col("x").cast("int"))


def decimal_does_not_fit(spark, tmp):
    o = orders(spark)
    return o.agg(F.sum("amount").cast("decimal(4,2)"))


def decimal_precision_is_kept_on_request(spark, tmp):
    o = orders(spark)
    spark.conf.set("spark.sql.decimalOperations.allowPrecisionLoss", False)
    return o.select(
        F.col("amount").cast("decimal(38,10)") * F.col("amount").cast("decimal(38,10)"),
        F.col("amount").cast("decimal(38,10)") / 3,
        F.col("amount").cast("decimal(38,10)") + F.col("amount").cast("decimal(38,2)"),
    )


def nested_values_as_text(spark, tmp):
    r = readings(spark)
    return r.select(
        F.col("spot").cast("string"),
        F.col("counts").cast("string"),
        F.array("x", "f").cast("string"),
        F.col("spot").cast("struct<a:string,b:string>"),
        F.col("f").cast("double"),
        F.col("f").cast("string").alias("t"),
    )


def statistics_of_collected_lists(spark, tmp):
    o = orders(spark)
    return (
        o.groupBy("country")
        .agg(F.sort_array(F.collect_list("qty"), False).alias("l"))
        .select(
            F.aggregate(
                "l",
                F.struct(F.lit(0).alias("s"), F.lit(0).alias("n")),
                lambda a, x: F.struct((a.s + x).alias("s"), (a.n + 1).alias("n")),
                lambda a: a.s / a.n,
            ).alias("m"),
            F.filter("l", lambda x, i: i < 2).alias("f"),
            F.zip_with("l", F.slice("l", 2, 9), lambda a, b: a - b).alias("z"),
            F.array_position("l", 1),
            F.element_at("l", -1),
            F.arrays_zip("l", F.reverse("l")),
        )
    )


def maps_merged_by_sum(spark, tmp):
    r = readings(spark)
    return (
        r.where("counts IS NOT NULL")
        .groupBy("site")
        .agg(
            F.aggregate(
                F.collect_list("counts"),
                F.create_map().cast("map<string,int>"),
                lambda a, m: F.map_zip_with(
                    a, m, lambda k, x, y: F.coalesce(x, F.lit(0)) + F.coalesce(y, F.lit(0))
                ),
            ).alias("m")
        )
    )


def accumulator_of_another_type(spark, tmp):
    o = orders(spark)
    return o.select(F.aggregate(F.array("amount"), F.lit(0), lambda a, x: a + x))


def map_with_a_repeated_key(spark, tmp):
    o = orders(spark)
    return o.where("status IS NOT NULL").agg(
        F.map_from_entries(F.collect_list(F.struct("status", "qty")))
    )


def map_with_a_null_key(spark, tmp):
    o = orders(spark)
    return o.agg(F.map_from_entries(F.collect_list(F.struct(F.nullif("id", F.lit(1)), "qty"))))


def json_events(spark, tmp):
    return spark.createDataFrame(
        [
            ('{"k":"a","v":1,"t":{"x":[1,2]}}',),
            ('{"k":"a","v":"2"}',),
            ("{'k':'b','v':2.5}",),
            ("oops",),
            (None,),
        ],
        "j string",
    ).select(
        F.from_json("j", "k string, v int, t map<string,array<int>>"),
        F.from_json("j", "map<string,string>"),
        F.get_json_object("j", "$.t.x[*]"),
        F.json_tuple("j", "k", "t"),
    )


def column_methods(spark, tmp):
    o = orders(spark)
    return o.select(
        F.col("user").startswith("a"),
        F.col("user").contains("o"),
        F.col("qty").bitwiseAND(1),
        F.col("user")[1:2],
        F.col("qty").isin([]),
        F.col("qty").isin(1, None),
        F.col("amount").isNaN(),
        -F.col("amount"),
        F.col("qty").eqNullSafe(None),
        F.col("user").like("_o%"),
        F.col("qty").astype("boolean"),
    )


def like_with_several_pieces(spark, tmp):
    return spark.createDataFrame(
        [(s,) for s in ["aba", "ab", "a\nb.a", "aa", "abba", "", None, "é-b-a"]], "s string"
    ).select(*[F.col("s").like(p) for p in ["a%a", "ab%ba", "%b%a", "a%b%%", "%-%-%", "a%.%a"]])


def address_prefixes(spark, tmp):
    return spark.createDataFrame(
        [("10.1.22.3", "https://a.b.c/x/y?q=1&r=%20#z"), ("bad", "http://h")],
        "ip string, url string",
    ).select(
        F.array_join(F.slice(F.split("ip", r"\."), 1, 2), "."),
        F.parse_url("url", F.lit("HOST")),
        F.parse_url("url", F.lit("QUERY"), F.lit("r")),
        F.try_element_at(F.split("ip", "[.]"), F.lit(-2)),
        F.reverse(F.split("url", "/"))[0],
    )


def ngrams_of_words(spark, tmp):
    return (
        spark.createDataFrame([("a b a b",), ("c",)], "s string")
        .select(F.split("s", " ").alias("w"))
        .select(
            F.explode(
                F.transform(
                    F.sequence(F.lit(0), F.size("w") - 2),
                    lambda i: F.concat_ws("_", F.get("w", i), F.get("w", i + 1)),
                )
            ).alias("g")
        )
        .groupBy("g")
        .count()
    )


def top_items_by_a_comparator(spark, tmp):
    o = orders(spark)
    return o.groupBy("country").agg(
        F.slice(
            F.array_sort(
                F.collect_list(F.struct("qty", "id")),
                lambda a, b: F.when(a.qty == b.qty, a.id - b.id).otherwise(b.qty - a.qty),
            ),
            1,
            2,
        ).alias("t")
    )


def overlap_of_sets(spark, tmp):
    o = orders(spark)
    s = o.groupBy("user").agg(F.array_distinct(F.flatten(F.collect_list("tags"))).alias("t"))
    return (
        s.alias("a")
        .crossJoin(s.alias("b"))
        .where("a.user < b.user")
        .select(
            "a.user",
            "b.user",
            F.try_divide(
                F.size(F.array_intersect("a.t", "b.t")), F.size(F.array_union("a.t", "b.t"))
            ),
        )
    )
