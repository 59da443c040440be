"""Fuzzers of the small languages inside strings. Each gives a query that parses one such string.

A string is either pieced together from the language's own words, or a test's string, changed.
"""

# ruff: noqa: SIM905 (a list of many short words reads better as one string)

import json

from tests.fuzz import seeds
from tests.fuzz.mutation import LETTERS, NUMBERS, literal, mutated

PLAIN_TYPES = [
    *"boolean tinyint smallint int bigint float double string binary date timestamp".split(),
    *["timestamp_ntz", "decimal(38,0)", "decimal(38,38)", "decimal(5,2)", "void", "interval"],
    *["interval year to month", "interval day to second", "interval hour", "interval month"],
]
DATE_WORDS = [*"GyYMLdDEeFQqaHhKkmsSnNVzZOXxwWuAcBp", *"-/:., T[]'", "''", "'at'"]
NUMBER_WORDS = [*"0099,.GD$S#%E;-+ ", "MI", "PR", "999", "000"]
INTERVAL_WORDS = [
    *"year years month week day days hour minute second millisecond microseconds to".split(),
    *["interval", "-", "+", "'", ":", ".", "1", "10-11", "3 04:05:06.7", *NUMBERS],
]
PATH_WORDS = ["$", ".", "a", "b", "c", "[", "]", "[0]", "[*]", "['a']", "*", "'", "..", *NUMBERS]
REGEX_WORDS = [
    *"a b . * + ? | ( ) (?: (?= (?<! (?<n> (?i) (?x) (?> [ [^ ] && - ^ $ { } {2} {1,} *+".split(),
    *r"\ \1 \9 \k<n> \Q \E \p{Alpha} \P{ \p{IsL} \b \d \W \h \R \X \Z \G \0 \x \u00 \c".split(),
    *["{99999}", r"\x{110000}", "(a*)*", "$1", "${n}", "é"],
]
PRINTF_WORDS = [*"%%%%sdfegxXobcnhaStT-+0,(#.<$ ", "1$", "%s", "%d", *NUMBERS]
ZONES = ["UTC", "+18:00", "-1", "GMT+1:2:3", "Pacific/Apia", "PST", "Z", "UT-", "+"]


def _text(random, words, calling, joiner=""):
    known = seeds.strings(calling)
    if random.random() < 0.4:
        return mutated(random, random.choice(known), known)
    count = random.choice([1, 2, 3, 4, 6, 9, 14])
    pieces = (random.choice(words if random.random() < 0.97 else LETTERS) for _ in range(count))
    return joiner.join(piece * random.choice([1] * 8 + [2, 3, 4, 5, 10, 20]) for piece in pieces)


def _inputs(random, calling, count=30):
    """A table whose column `text` has many changed strings, so that one query tries them all."""
    known = seeds.strings(calling)
    texts = (mutated(random, random.choice(known), known) for _ in range(count))
    return f"(SELECT explode(array({', '.join(map(literal, texts))})) AS text)"


def data_type(random, depth=3):
    def inner():
        return data_type(random, depth - 1)

    if depth == 0 or random.random() < 0.6:
        return random.choice(PLAIN_TYPES)
    return random.choice(
        [
            lambda: f"array<{inner()}>",
            lambda: f"map<{inner()},{inner()}>",
            lambda: f"struct<{','.join(f'{n}:{inner()}' for n in 'abc'[: random.randrange(4)])}>",
        ]
    )()


def _json_type(random, depth=3):
    if depth == 0 or random.random() < 0.3:
        return random.choice([*PLAIN_TYPES, "integer", "long", "decimal(9,", None, 7, []])
    inner = _json_type(random, depth - 1)
    member = {"name": "a", "type": inner, "nullable": random.random() < 0.7, "metadata": {"k": 1}}
    return random.choice(
        [
            {"type": "array", "elementType": inner, "containsNull": random.random() < 0.5},
            {"type": "map", "keyType": "string", "valueType": inner, "valueContainsNull": False},
            {"type": "struct", "fields": [member] * random.randrange(3)},
        ]
    )


def type_strings(random):
    text = random.choice(
        [data_type(random), json.dumps(_json_type(random)), random.choice(seeds.types())]
    )
    if random.random() < 0.6:
        text = mutated(random, text, seeds.types())
    call = random.choice(
        [
            f"CAST({random.choice(['NULL', 'n', 'a', 'r', 'p', 'i', 't'])} AS {text})",
            f"from_json(j, {literal(text)})",
            f"from_csv(s, {literal(text)})",
        ]
    )
    return f"SELECT {call} FROM samples"


def date_patterns(random):
    calling = "date|time"
    pattern = literal(_text(random, DATE_WORDS, calling))
    far = f"timestamp_micros({random.choice(['l', '-l - 1', 'i * 1000000000L'])})"
    written = f"date_format({random.choice(['t', 'd', 'z', far])}, {pattern})"
    zone = literal(mutated(random, random.choice(ZONES), ZONES))
    return random.choice(
        [
            f"SELECT {written} FROM samples",
            f"SELECT try_to_timestamp({written}, {pattern}) FROM samples",
            f"SELECT from_unixtime(l, {pattern}), to_date({written}, {pattern}) FROM samples",
            f"SELECT try_to_timestamp(text, {pattern}) FROM {_inputs(random, calling)}",
            f"SELECT to_json(struct(t), map('timestampFormat', {pattern})) FROM samples",
            f"SELECT from_utc_timestamp({random.choice(['t', far])}, {zone}) FROM samples",
        ]
    )


def number_formats(random):
    calling = "to_number|to_char|format_number"
    form, value = literal(_text(random, NUMBER_WORDS, calling)), random.choice("ilxmw")
    printed = literal(_text(random, PRINTF_WORDS, "printf|format_string"))
    return random.choice(
        [
            f"SELECT to_char({value}, {form}) FROM samples",
            f"SELECT format_number({value}, {form}) FROM samples",
            f"SELECT try_to_number(to_char({value}, {form}), {form}) FROM samples",
            f"SELECT try_to_number(text, {form}) FROM {_inputs(random, calling)}",
            f"SELECT format_string({printed}, {random.choice('ilxmwstb')}, i) FROM samples",
        ]
    )


def intervals(random):
    text = _text(random, INTERVAL_WORDS, "(?i)interval|window", " ")
    units = random.choice(["", "DAY", "YEAR TO MONTH", "DAY TO SECOND", "MINUTE TO SECOND", "HOUR"])
    span = random.choice([f"INTERVAL {literal(text)} {units}", f"INTERVAL {text}"])
    if random.random() < 0.4:
        unit = random.choice(INTERVAL_WORDS[:11])
        span = f"INTERVAL {random.choice(NUMBERS)} {unit}"
    return random.choice(
        [
            f"SELECT {span}",
            f"SELECT {random.choice('dtz')} {random.choice('+-')} {span} FROM samples",
            f"SELECT string(-({span}) {random.choice('*/')} {random.choice('ilxw')}) FROM samples",
            f"SELECT window(t, {literal(text)}) FROM samples",
            f"SELECT count(*) FROM samples GROUP BY session_window(t, {literal(text)})",
        ]
    )


def json_paths(random):
    path = literal("$" * random.randrange(2) + _text(random, PATH_WORDS, "get_json_object"))
    documents = _inputs(random, "json")
    return random.choice(
        [
            f"SELECT get_json_object(j, {path}) FROM samples",
            f"SELECT get_json_object(text, {path}), json_object_keys(text) FROM {documents}",
            f"SELECT from_json(text, 'a {data_type(random)}') FROM {documents}",
            f"SELECT json_tuple(text, 'a', {path}) FROM {documents}",
            f"SELECT schema_of_json({literal(_text(random, PATH_WORDS, 'json'))})",
        ]
    )


def regexes(random):
    pattern, other = (literal(_text(random, REGEX_WORDS, "regexp|rlike|split")) for _ in "12")
    call = random.choice(
        [
            f"s RLIKE {pattern}",
            f"regexp_replace(s, {pattern}, {other})",
            f"regexp_extract_all(s, {pattern}, {random.randrange(3)})",
            f"regexp_instr(s, {pattern})",
            f"split(s, {pattern})",
            f"s ILIKE {pattern} ESCAPE {literal(random.choice(LETTERS))}",
        ]
    )
    return f"SELECT {call} FROM samples"


def casts(random):
    inputs = _inputs(random, r"(?i)cast|date|timestamp|interval|'\d", 100)
    target = random.choice(PLAIN_TYPES)
    cast = random.choice(["try_cast", "try_cast", "CAST"])
    return f"SELECT CAST({cast}(text AS {target}) AS string) FROM {inputs}"
