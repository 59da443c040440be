"""A lambda may read a list of its row for each element, without a copy of it for each."""

import pytest

from tests.resident import needs_linux, peak_mib

pytestmark = needs_linux

LIMIT_MIB = 192
# Rows on either side of the length from which a list is shared by its calls, and many short ones.
LENGTHS = [3, 9000, 0, 2000, 1, 2100, *[300] * 100]


def word(number):
    return f"a word too long for its view {number}"


@pytest.fixture
def lists(start_server):
    server = start_server(f"--memory-limit={LIMIT_MIB}MiB")
    rows = [([*range(n)], [*map(word, range(n))]) for n in LENGTHS]
    yield server.session().createDataFrame(rows, "numbers array<long>, words array<string>")
    assert peak_mib(server.process.pid) <= LIMIT_MIB


USES = {
    "transform(numbers, x -> size(numbers) - x)": lambda n: [*range(n, 0, -1)],
    "filter(words, (w, i) -> w = words[0] OR i = size(numbers) - 1)": lambda n: [
        word(i) for i in range(n) if i in (0, n - 1)
    ],
    "transform(numbers, x -> struct(get(words, int(x) - 1) AS w)).w": lambda n: [
        word(i - 1) if i else None for i in range(n)
    ],
    "array_sort(numbers, (a, b) -> int((b - a) * sign(size(words))))": lambda n: [*range(n)][::-1],
    "aggregate(numbers, 0L, (sum, x) -> sum + numbers[int(x)])": lambda n: sum(range(n)),
    "transform(array(0, 1), r -> size(filter(numbers, x -> numbers[int(x)] % 2 = r)))": lambda n: [
        n - n // 2,
        n // 2,
    ],
}


def test_a_lambda_reads_the_lists_of_its_row(lists):
    for use, expected in USES.items():
        found = [row[0] for row in lists.selectExpr(use).collect()]
        assert found == [*map(expected, LENGTHS)], use


def test_a_lambda_reads_a_map_within_a_struct(lists):
    nested = lists.selectExpr("numbers", "struct(map_from_arrays(numbers, words) AS m) AS s")
    found = nested.localCheckpoint().selectExpr("transform(numbers, x -> size(s.m) + x)").collect()
    assert [row[0] for row in found] == [[*range(n, 2 * n)] for n in LENGTHS]
