"""Seeded queries that nest joins, subqueries, windows and groupings agree with DuckDB."""

import random
from collections import Counter

import duckdb
import pytest

TABLES = ["t0", "t1", "t2"]
COLUMNS = ["a", "b", "c"]


class Queries:
    """Writes SQL that means the same to both engines. Every query has three long columns."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.aliases = 0

    def pick(self, *options):
        return self.random.choice(options)

    def table(self, depth):
        self.aliases += 1
        alias = f"r{self.aliases}"
        source = f"({self.query(depth - 1)})" if depth > 0 else self.pick(*TABLES)
        return f"{source} {alias}", [f"{alias}.{column}" for column in COLUMNS]

    def value(self, columns):
        x, y = self.pick(*columns), self.pick(*columns)
        return self.pick(
            x, x, f"{x} + {y}", f"coalesce({x}, 2)", f"CASE WHEN {x} > {y} THEN {x} ELSE 1 END"
        )

    def comparison(self, left, right):
        return f"{self.value(left)} {self.pick('=', '=', '<', '<>')} {self.value(right)}"

    def inner(self, outer):
        """The FROM and WHERE of a subquery that may be correlated, and its columns."""
        table, columns = self.table(self.pick(0, 0, 1))
        return f"FROM {table} WHERE {self.comparison(columns, self.pick(outer, columns))}", columns

    def scalar(self, outer):
        rest, columns = self.inner(outer)
        return f"(SELECT {self.aggregate(columns)} {rest})"

    def condition(self, outer):
        rest, columns = self.inner(outer)
        negation = self.pick("", "NOT")
        return self.pick(
            self.comparison(outer, outer),
            f"{self.pick(*outer)} IS {negation} NULL",
            f"{self.pick(*outer)} > 1",
            f"{negation} EXISTS (SELECT 1 {rest})",
            f"{self.value(outer)} {negation} IN (SELECT {self.value(columns)} {rest})",
            f"{self.value(outer)} <= {self.scalar(outer)}",
        )

    def aggregate(self, columns):
        x = self.value(columns)
        filtered = f"count(*) FILTER (WHERE {x} > 1)"
        return self.pick(f"min({x})", f"sum({x})", "count(*)", f"count(DISTINCT {x})", filtered)

    def query(self, depth):
        shapes = [self.filtered, self.joined, self.grouped, self.windowed, self.combined]
        return self.pick(*shapes, self.limited, self.with_scalar)(depth)

    def select(self, *values):
        named = (
            f"CAST({value} AS bigint) AS {name}"
            for value, name in zip(values, COLUMNS, strict=True)
        )
        return f"SELECT {', '.join(named)}"

    def any_of(self, columns):
        return self.select(*(self.value(columns) for _ in COLUMNS))

    def filtered(self, depth):
        table, columns = self.table(depth)
        conditions = [self.condition(columns) for _ in range(self.pick(1, 2))]
        condition = self.pick(" AND ", " OR ").join(conditions)
        return f"{self.any_of(columns)} FROM {table} WHERE {condition}"

    def with_scalar(self, depth):
        table, columns = self.table(depth)
        return f"{self.select(columns[0], self.scalar(columns), self.scalar(columns))} FROM {table}"

    def joined(self, depth):
        (left, first), (right, second) = self.table(depth), self.table(self.pick(0, depth))
        kind = self.pick("INNER", "LEFT", "RIGHT", "FULL")
        on = f"ON {self.pick(*first)} = {self.pick(*second)}"
        link = self.pick(on, f"{on} AND {self.comparison(first, second)}", "USING (a)")
        where = self.pick("", f"WHERE {self.condition(first + second)}")
        return f"{self.any_of(first + second)} FROM {left} {kind} JOIN {right} {link} {where}"

    def grouped(self, depth):
        table, columns = self.table(depth)
        x, y = self.random.sample(columns, 2)
        keys = self.pick(
            f"{x}, {y}", f"{x}, ROLLUP({y})", f"GROUPING SETS (({x}), ({y}), ({x}, {y}))"
        )
        having = self.pick("", f"HAVING {self.aggregate(columns)} > 1", f"HAVING {y} IS NULL")
        return f"{self.select(x, y, self.aggregate(columns))} FROM {table} GROUP BY {keys} {having}"

    def windowed(self, depth):
        table, columns = self.table(depth)
        x, y, z = self.random.sample(columns, 3)
        window = f"PARTITION BY {x} ORDER BY {y} {self.pick('ASC', 'DESC')} NULLS FIRST"
        frame = self.pick("", "RANGE BETWEEN 1 PRECEDING AND 1 FOLLOWING")
        rank = f"{self.pick('rank', 'dense_rank')}() OVER ({window})"
        return f"{self.select(x, rank, f'sum({z}) OVER ({window} {frame})')} FROM {table}"

    def combined(self, depth):
        (left, first), (right, second) = self.table(depth), self.table(0)
        operator = f"{self.pick('UNION', 'INTERSECT', 'EXCEPT')} {self.pick('', 'ALL')}"
        return f"{self.any_of(first)} FROM {left} {operator} {self.any_of(second)} FROM {right}"

    def limited(self, depth):
        table, _ = self.table(depth)
        order = ", ".join(f"{name} DESC NULLS LAST" for name in self.random.sample(COLUMNS, 3))
        return (
            f"SELECT {self.pick('', 'DISTINCT')} * FROM {table} ORDER BY {order} LIMIT 7 OFFSET 1"
        )


@pytest.mark.parametrize("seed", range(4))
def test_nested_queries_agree_with_duckdb(spark, seed):
    queries, oracle = Queries(seed), duckdb.connect()
    for table in TABLES:
        rows = [[queries.pick(None, 0, 1, 2, 3, 4) for _ in COLUMNS] for _ in range(12)]
        spark.createDataFrame(rows, "a long, b long, c long").createOrReplaceTempView(table)
        oracle.execute(f"CREATE TABLE {table} (a bigint, b bigint, c bigint)")
        oracle.executemany(f"INSERT INTO {table} VALUES (?, ?, ?)", rows)
    for _ in range(40):
        query = queries.query(queries.pick(0, 1, 2))
        got = Counter(tuple(row) for row in spark.sql(query).collect())
        assert got == Counter(oracle.execute(query).fetchall()), query
