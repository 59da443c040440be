"""The commonest scalar functions inside a group-by, against DuckDB.

Their inputs are nearly all different, so each row is really computed. The queries that end in
`_few` repeat the text functions on a column of a thousand values, which Parquet stores as codes.
"""

from benchmark.query import Query, Suite

# Each gives a number for a row. A pair holds Spark's spelling and DuckDB's.
Formula = str | tuple[str, str]

NUMBERS: dict[str, Formula] = {
    "case": "CASE WHEN amount > 50 THEN amount * 0.9 WHEN quantity > 40 THEN amount ELSE 0 END",
    "and_or": "CAST(amount > 20 AND shop * quantity > 9000 OR shop - quantity < 50 AS int)",
    "coalesce": "coalesce(discount, amount, 0)",
    "round": "round(amount * quantity, 2)",
    "abs": "abs(serial - shop)",
    "floor": "floor(amount / 7)",
    "cast": "CAST(digits AS bigint)",
    "year": "year(ts)",
    "hour": "hour(ts)",
    "to_date": (
        "day(to_date(written, 'dd/MM/yyyy HH:mm'))",
        "day(strptime(written, '%d/%m/%Y %H:%M'))",
    ),
    "date_trunc": "month(date_trunc('quarter', ts))",
    "datediff": ("datediff(ts, DATE '2020-01-01')", "ts::DATE - DATE '2020-01-01'"),
    "date_format": (
        "ascii(right(date_format(ts, 'yyyy-MM-dd HH'), 1))",
        "ascii(right(strftime(ts, '%Y-%m-%d %H'), 1))",
    ),
}

# Each is computed on `{text}`.
TEXTS: dict[str, Formula] = {
    "length": "length({text})",
    "lower": "ascii(lower({text}))",
    "trim": "length(trim({text}))",
    "substring": "ascii(substring({text}, 6, 4))",
    "concat": "length(concat({text}, '/', {text}))",
    "replace": "length(replace({text}, '.org', ''))",
    "split": ("length(split({text}, '@')[1])", "length(string_split({text}, '@')[2])"),
    "like": "CAST({text} LIKE '%7@%.org' AS int)",
    "regexp_extract": "length(regexp_extract({text}, '([0-9]+)@', 1))",
    "regexp_replace": (
        "length(regexp_replace({text}, '[^a-z]+', '_'))",
        "length(regexp_replace({text}, '[^a-z]+', '_', 'g'))",
    ),
}


def _query(name: str, formula: Formula, text: str = "") -> Query:
    ours, theirs = (
        f"SELECT shop, sum({spelling.format(text=text)}) AS total FROM {{table}} GROUP BY shop"
        for spelling in ((formula, formula) if isinstance(formula, str) else formula)
    )
    return Query(name, "scalars", ours, forms={"duckdb": [theirs]})


SUITE = Suite(
    [
        *(_query(name, formula) for name, formula in NUMBERS.items()),
        *(_query(name, formula, "email") for name, formula in TEXTS.items()),
        *(_query(f"{name}_few", TEXTS[name], "contact") for name in ("lower", "regexp_extract")),
    ],
    runs=3,
    peers=["duckdb"],
)
