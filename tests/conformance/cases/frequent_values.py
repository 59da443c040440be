"""States of the most frequent values, which are stored, combined and read later."""

from samples import query

VALUES = [
    "-3Y",
    "-300S",
    "-7",
    "-7L",
    "-1.5F",
    "-1.5D",
    "-1.25",
    "-1234567890.25",
    "'é'",
    "DATE'1969-12-30'",
    "TIMESTAMP'2024-01-01 10:00:00.5'",
    "TIMESTAMP_NTZ'1960-01-01 10:00:00'",
]


def _of_each_type(spark, call):
    """One value of each type, three times and then a null."""
    columns = [f"{call.format(f'if(id < 3, {v}, NULL)')} AS c{n}" for n, v in enumerate(VALUES)]
    return spark.range(4).selectExpr(*columns)


def _states(spark, *calls):
    union = " UNION ALL ".join(
        f"SELECT approx_top_k_accumulate({c}) s FROM range(3)" for c in calls
    )
    return spark.sql(union)


def states_have_the_bytes_of_sparks(spark, tmp):
    return _of_each_type(spark, "approx_top_k_accumulate({}, 7)")


def every_type_comes_back(spark, tmp):
    return _of_each_type(spark, "approx_top_k_estimate(approx_top_k_accumulate({}))")


def stored_states_are_combined(spark, tmp):
    rows = spark.range(0, 4000, 1, 3).selectExpr("id % 7 AS day", "hex(int(sqrt(id))) AS page")
    daily = "SELECT day, approx_top_k_accumulate(page, 100) AS s FROM {rows} GROUP BY day"
    spark.sql(daily, rows=rows).write.parquet(f"{tmp}/daily")
    top = "approx_top_k_estimate(approx_top_k_combine(s), 3)"
    return spark.read.parquet(f"{tmp}/daily").selectExpr(top)


def states_of_subtotals(spark, tmp):
    top = "approx_top_k_estimate(approx_top_k_accumulate(status), 1)"
    rows = "orders WHERE country IS NOT NULL"
    return query(spark, f"SELECT country, {top} FROM {rows} GROUP BY ROLLUP (country)")


def state_of_no_rows(spark, tmp):
    state = "approx_top_k_accumulate(id)"
    return spark.range(0).selectExpr(state, f"approx_top_k_estimate({state})")


def states_of_different_sizes(spark, tmp):
    return _states(spark, "id, 3", "id, 4").selectExpr("approx_top_k_combine(s)")


def states_of_different_sizes_into_a_given_one(spark, tmp):
    return _states(spark, "1, 3", "1, 4").selectExpr("approx_top_k_combine(s, 20)")


def states_of_different_types(spark, tmp):
    return _states(spark, "id", "int(id)").selectExpr("approx_top_k_combine(s)")


def more_wanted_than_tracked(spark, tmp):
    return _states(spark, "id, 3").selectExpr("approx_top_k_estimate(s, 4)")


def nothing_tracked(spark, tmp):
    return _states(spark, "id, 0")


def number_is_no_state(spark, tmp):
    return spark.sql("SELECT approx_top_k_estimate(1)")
