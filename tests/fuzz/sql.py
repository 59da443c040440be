"""Fuzzers of Spark SQL: the tests' statements with changes, and statements made from a grammar."""

# ruff: noqa: SIM905 (a list of many short words reads better as one string)

from tests.fuzz import seeds
from tests.fuzz.languages import data_type
from tests.fuzz.mutation import LETTERS, NUMBERS, TOKEN, literal, mutated
from tests.scalar.expressions import COLUMNS

NAMES = [column.split(" ")[0] for column in COLUMNS]
CONSTANTS = [
    *["NULL", "true", "''", "'a'", "'é'", "X'00ff'", "array()", "map()", "struct()", "*"],
    *["DATE '0001-01-01'", "TIMESTAMP '+294247-01-10'", "INTERVAL 1 DAY", "INTERVAL -1 MONTH"],
    *["double('NaN')", "-double('inf')", "127Y", "1.5F", "array(NULL)", "array(array(1), NULL)"],
    *["e -> e", "(e, o) -> e > o", "(e, o) -> NULL", "date_from_unix_date(i)", "binary(s)"],
]
EXTREMES = {
    "iky": ["i", "-i - 1", "k", "0", "-1", "2147483647", "-2147483648", "40", "-40", "NULL", "y"],
    "l": ["l", "-l - 1", "9223372036854775807", "-9223372036854775808", "0L"],
    "xfmw": ["x", "f", "w", "1e308", "-1e308", "4.9e-324", "double('NaN')", "9" * 38, "1e-38BD"],
    "snj": [*map(literal, LETTERS[:16]), "''", "s", "j", "repeat('é', 300)", "string(X'ff')"],
    "d": ["date_from_unix_date(i)", "date_from_unix_date(-i - 1)", "DATE '0001-01-01'"],
    "tz": ["timestamp_micros(l)", "timestamp_micros(-l - 1)", "TIMESTAMP '0001-01-01'"],
    "av": ["array()", "array(NULL)", "slice(a, 2, 2)", "array(a, NULL)", "array(r)", "array(x)"],
}
OPERATORS = "+ - * / % DIV || & | ^ << >> >>> = <=> < >= <> AND OR LIKE RLIKE".split()
AGGREGATES = "count sum min max avg first collect_list collect_set median mode any_value".split()
JOINS = ["", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI", "CROSS"]


def changed_statements(random):
    """Mostly those whose tables the server has."""
    known = seeds.statements()
    return mutated(random, random.choice(random.choice([known, seeds.runnable()])), known)


def changed_expressions(random):
    known = seeds.expressions()
    return f"SELECT {mutated(random, random.choice(known), known)} FROM samples"


def extreme_values(random):
    """A test's expression, with the far ends of their types in place of columns and numbers."""

    def replaced(token):
        kind = "i" if token.isdigit() else token
        options = next((values for names, values in EXTREMES.items() if kind in list(names)), None)
        return f"({random.choice(options)})" if options and random.random() < 0.5 else token

    tokens = TOKEN.findall(random.choice(seeds.expressions()))
    return f"SELECT {''.join(map(replaced, tokens))} FROM samples"


def calls(random):
    """Any function on awkward values, most of which have the wrong type."""
    grammar = Grammar(random)
    return f"SELECT {grammar.call(0)}{grammar.pick('', '', '', grammar.over(0))} FROM samples"


def statements(random):
    return Grammar(random).query(random.choice([0, 1, 1, 2]))


class Grammar:
    """Every relation has the columns of `samples`, so that most names resolve."""

    def __init__(self, random):
        self.random = random

    def pick(self, *options):
        """An option that costs something to make is given as a function."""
        option = self.random.choice(options)
        return option() if callable(option) else option

    def some(self, make, counts=(1, 1, 2, 3)):
        return ", ".join(make() for _ in range(self.random.choice(counts)))

    def name(self):
        return self.pick(*NAMES)

    def atom(self):
        strings = seeds.strings()
        return self.pick(
            *[self.name] * 4,
            lambda: self.pick(*NUMBERS),
            lambda: self.pick(*NUMBERS[:4]),
            lambda: self.pick(*CONSTANTS),
            lambda: literal(self.random.choice(strings)),
        )

    def call(self, depth):
        arguments = self.some(lambda: self.value(depth), (0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 6))
        return f"{self.random.choice(seeds.functions())}({arguments})"

    def number(self, depth):
        """An expression that is likely to be valid, so that the query around it runs."""
        if depth <= 0:
            return self.pick("i", "k", "k", "y", "m", "x", "1", "NULL", "r.u", "size(a)")
        left, right = self.number(depth - 1), self.number(0)
        return self.pick(
            left,
            f"coalesce({left}, {right})",
            f"CASE WHEN {left} > 0 THEN {right} END",
            f"aggregate(a, 0D, (u, e) -> u + {left})",
            lambda: f"(SELECT {self.aggregate(0)} FROM {self.inner(depth)})",
        )

    def inner(self, depth):
        tie = f"rent {self.pick('=', '<', '<=>')} {self.number(depth - 1)}"
        return f"areas WHERE {tie}"

    def value(self, depth):
        if depth <= 0:
            return self.atom()

        def inner():
            return self.value(depth - 1)

        return self.pick(
            *[self.name, lambda: self.number(depth)] * 4,
            lambda: self.call(depth - 1),
            lambda: f"({inner()} {self.pick(*OPERATORS)} {inner()})",
            lambda: f"{self.pick('try_cast', 'CAST')}({inner()} AS {data_type(self.random)})",
            lambda: f"{self.name()}[{inner()}]",
            lambda: f"if(b, {inner()}, {inner()})",
            lambda: f"({self.some(inner)})",
            lambda: f"{self.aggregate(depth - 1)}{self.over(depth - 1)}",
        )

    def condition(self, depth):
        negation, number = self.pick("", "NOT"), self.number(depth)
        return self.pick(
            lambda: f"{self.value(depth)} IS {negation} NULL",
            lambda: f"{number} {negation} IN ({self.some(lambda: self.number(0))})",
            lambda: f"{number} {negation} IN (SELECT rent FROM {self.inner(depth)})",
            lambda: f"{negation} EXISTS (SELECT * FROM {self.inner(depth)} LIMIT 1)",
            lambda: f"{self.condition(0)} {self.pick('AND', 'OR')} {number} > 1",
            lambda: "{0} {1} {0}".format(self.name(), self.pick("=", "<", "<=>")),
        )

    def aggregate(self, depth):
        argument = self.pick("", "", "DISTINCT ") + self.pick(self.name, self.number(depth))
        return f"{self.pick(*AGGREGATES)}({argument}){self.pick('', '', ' FILTER (WHERE b)')}"

    def over(self, depth):
        def bound():
            offset = self.pick("UNBOUNDED", "1", "INTERVAL 1 DAY", self.pick(*NUMBERS))
            return self.pick("CURRENT ROW", f"{offset} PRECEDING", f"{offset} FOLLOWING")

        frame = self.pick("", f"{self.pick('ROWS', 'RANGE')} BETWEEN {bound()} AND {bound()}")
        partition = self.pick("", lambda: f"PARTITION BY {self.value(depth)}")
        return f" OVER ({partition} ORDER BY {self.name()} {self.pick('', 'DESC')} {frame})"

    def relation(self, depth):
        table = f"({self.rows(depth - 1)})" if depth > 0 else "samples"
        return self.pick(
            *[table] * 4,
            lambda: (
                f"{table} {self.pick(*JOINS)} JOIN (SELECT {self.name()} AS o FROM samples)"
                f" ON o {self.pick('=', '<=>', '<')} {self.name()}"
            ),
            lambda: f"{table} NATURAL {self.pick(*JOINS)} JOIN (SELECT {self.name()} FROM samples)",
            lambda: f"{table} LATERAL VIEW {self.pick('', 'OUTER')} explode({self.pick(*'avp')}) g",
            lambda: f"{table}, LATERAL (SELECT {self.value(depth)} AS o)",
            lambda: f"{table} TABLESAMPLE ({self.pick(*NUMBERS)} {self.pick('PERCENT', 'ROWS')})",
        )

    def rows(self, depth):
        changed = self.name()
        select = f"SELECT {', '.join(name for name in NAMES if name != changed)}"
        source = self.relation(depth)
        body = (
            f"{select}, {self.pick(changed, changed, self.value(depth))} AS {changed} FROM {source}"
        )
        return body + self.pick(
            "",
            lambda: f" WHERE {self.condition(depth)}",
            lambda: f" WHERE {self.pick('false', 'NULL', 'true')}",
            lambda: f" QUALIFY rank(){self.over(0)} < {self.pick(*NUMBERS)}",
            lambda: f" ORDER BY {self.name()} LIMIT {self.pick(*NUMBERS[:9])} OFFSET 1",
            lambda: f" {self.pick('DISTRIBUTE', 'CLUSTER', 'SORT')} BY {self.name()}",
            lambda: f" UNION ALL {body}",
        )

    def query(self, depth):
        source, keys = self.relation(depth), self.some(self.name)
        grouping = self.pick("{}", "ROLLUP({})", "CUBE({})", "GROUPING SETS (({}), ())", "ALL")
        folds = self.some(lambda: self.aggregate(depth))
        return self.pick(
            lambda: f"SELECT {self.some(lambda: self.value(depth + 1))} FROM {source}",
            lambda: f"SELECT DISTINCT {keys} FROM {source} ORDER BY ALL",
            lambda: f"SELECT {keys}, {folds} FROM {source} GROUP BY {grouping.format(keys)}",
            lambda: (
                f"SELECT {keys} FROM {source} {self.pick('UNION', 'EXCEPT', 'INTERSECT ALL')}"
                f" SELECT {keys} FROM samples"
            ),
            lambda: f"WITH c AS ({self.rows(depth)}) FROM c |> AGGREGATE {folds} GROUP BY {keys}",
            lambda: (
                f"SELECT * FROM (SELECT i, k, b, {self.name()} AS o FROM {source})"
                f" PIVOT ({self.pick(*AGGREGATES)}(o) FOR k IN ({self.some(self.atom)}))"
            ),
            lambda: f"SELECT * FROM {source} UNPIVOT (o FOR g IN ({keys}))",
        )
