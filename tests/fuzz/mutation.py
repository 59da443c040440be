"""Seeded changes to a text, a token or a letter at a time."""

# ruff: noqa: SIM905 (a list of many short words reads better as one string)

import re

TOKEN = re.compile(r"'[^']*'|`[^`]*`|\w+|\s+|.", re.S)
NUMBERS = [
    *"0 1 -1 2 3 7 12 24 31 32 38 39 60 63 64 65 127 128 255 256 366 1000 9999 10000 32768".split(),
    *"2147483647 -2147483648 2147483648 4294967296 9223372036854775807".split(),
    *"-9223372036854775808 9223372036854775808 0.5 -0.0 1e308 1e-320 1e999999999999".split(),
    "9" * 38,
    "9" * 60,
    "0." + "0" * 37 + "1",
]
# Letters whose length in bytes changes with their case, or that pass for digits or for spaces.
LETTERS = [*"éßİıǅſ😀٣²\u00a0\u2003\u0301\ufeff\0\n\t", *"'\"`\\/*%_$^.,:;+-()[]{}<>|?#@&=! 019aZT"]


def mutated(random, text, others):
    """`others` are texts of the same language, to take pieces from."""
    for _ in range(random.choice([1, 1, 1, 2, 2, 3, 5])):
        by_letter = random.random() < 0.3
        split = list if by_letter else TOKEN.findall
        parts, donor = split(text) or [""], split(random.choice(others)) or [""]
        text = "".join(random.choice(CHANGES)(random, parts, donor))[:4000]
    return text


def _span(random, parts):
    start = random.randrange(len(parts))
    return start, start + random.choice([1, 1, 1, 2, 3, 8])


def _remove(random, parts, _):
    start, end = _span(random, parts)
    return parts[:start] + parts[end:]


def _cut_short(random, parts, _):
    return parts[: random.randrange(len(parts))]


def _repeat(random, parts, _):
    start, end = _span(random, parts)
    return parts[:start] + parts[start:end] * random.choice([2, 2, 3, 5, 10, 20, 300]) + parts[end:]


def _splice(random, parts, donor):
    (start, end), (first, last) = _span(random, parts), _span(random, donor)
    return parts[:start] + donor[first:last] + parts[random.choice([start, end]) :]


def _cross(random, parts, donor):
    """Goes on in the donor from a token that both have, which tends to keep the grammar."""
    start = random.randrange(len(parts))
    places = [at for at, part in enumerate(donor) if part == parts[start]]
    return parts[:start] + donor[random.choice(places) :] if places else parts


def _insert_letter(random, parts, _):
    at = random.randrange(len(parts) + 1)
    return [*parts[:at], random.choice(LETTERS), *parts[at + random.randrange(2) :]]


def _swap_alike(random, parts, donor):
    """A word for a word, or a string for a string."""
    at = random.randrange(len(parts))

    def kind(part):
        return part.isupper(), part.islower(), part[:1] == "'", part.isdigit()

    alike = [part for part in parts + donor if kind(part) == kind(parts[at])]
    return [*parts[:at], random.choice(alike), *parts[at + 1 :]]


def _change_number(random, parts, _):
    text = "".join(parts)
    if numbers := list(re.finditer(r"\d+", text)):
        number = random.choice(numbers)
        return [text[: number.start()], random.choice(NUMBERS), text[number.end() :]]
    return parts


CHANGES = [_remove, _cut_short, _repeat, _splice, _cross, _insert_letter]
CHANGES += [_swap_alike, _change_number] * 3


def literal(text):
    """The text as a SQL string."""
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
