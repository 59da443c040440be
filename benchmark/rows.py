"""The rows of each table, a chunk at a time.

A chunk depends only on the seed, the size of its table and its place in it.
"""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Integers = NDArray[np.int64]

START_OF_2024_IN_DAYS = 19_723
MICROSECONDS_A_DAY = 86_400_000_000


@dataclass
class Chunk:
    """The rows from `start` up to `stop` of a table that has `total`."""

    start: int
    stop: int
    total: int
    seed: int

    def __post_init__(self) -> None:
        self.size = self.stop - self.start
        self.positions = np.arange(self.start, self.stop, dtype=np.int64)
        self.random = np.random.default_rng([self.seed, self.total, self.start])

    def uniform(self, count: int) -> Integers:
        """Draws from 0 up to `count`."""
        return self.random.integers(0, max(count, 1), self.size)

    def from_one(self, count: int) -> NDArray[np.int32]:
        return (self.uniform(count) + 1).astype(np.int32)

    def zipf(self, count: int) -> Integers:
        """Draws from 0 up to `count`, the n-th in proportion to 1/n."""
        cumulative = np.cumsum(1 / np.arange(1, max(count, 1) + 1))
        draws: NDArray[np.float64] = self.random.random(self.size) * cumulative[-1]
        return np.searchsorted(cumulative, draws)

    def amounts(self) -> NDArray[np.float64]:
        return np.round(self.random.lognormal(3, 1, self.size), 2)

    def scatter(self, numbers: Integers, bits: int = 63) -> Integers:
        """Spreads numbers over `bits` bits. Every step is one-to-one, so none collide."""
        mask = np.uint64(2**bits - 1)
        mixed = numbers.astype(np.uint64) + np.uint64(self.seed * 0x9E3779B97F4A7C15 % 2**64)
        for odd in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            mixed = mixed * np.uint64(odd) & mask
            mixed ^= mixed >> np.uint64(bits // 2)
        return mixed.astype(np.int64)

    def timestamps(self) -> pa.Array:
        """Unordered and all different, so that the last ten of a group are well defined."""
        start = START_OF_2024_IN_DAYS * MICROSECONDS_A_DAY
        return pa.array(start + self.scatter(self.positions, 45), pa.timestamp("us", "UTC"))


def h2o(chunk: Chunk) -> pa.Table:
    many = chunk.total // 100
    # Fewer in a small table, where a pair of keys would leave too few rows for a correlation.
    few = min(100, math.isqrt(many))
    return pa.table(
        {
            "id1": _join("id", _digits(chunk.uniform(few) + 1, 3)),
            "id2": _join("id", _digits(chunk.uniform(few) + 1, 3)),
            "id3": _join("id", _digits(chunk.uniform(many) + 1, 10)),
            "id4": chunk.from_one(few),
            "id5": chunk.from_one(few),
            "id6": chunk.from_one(many),
            "v1": chunk.from_one(5),
            "v2": chunk.from_one(15),
            "v3": np.round(chunk.random.random(chunk.size) * 100, 6),
        }
    )


def events(chunk: Chunk) -> pa.Table:
    return _events_of(chunk, chunk.uniform(chunk.total // 3))


def whale(chunk: Chunk) -> pa.Table:
    users = chunk.uniform(chunk.total // 6)
    return _events_of(chunk, np.where(chunk.uniform(6) == 0, users, 0))


def uniq(chunk: Chunk) -> pa.Table:
    return pa.table({"user_id": chunk.scatter(chunk.positions), "amount": chunk.amounts()})


def lines(chunk: Chunk) -> pa.Table:
    """Ten words each, as unevenly used as a language's."""
    words = [_join("w", _digits(chunk.zipf(50_000), 1)) for _ in range(10)]
    return pa.table({"line": pc.binary_join_element_wise(*words, " ")})


def hot(chunk: Chunk) -> pa.Table:
    """One user has nine rows in ten."""
    users = np.where(chunk.uniform(10) == 0, chunk.uniform(chunk.total // 100) + 1, 0)
    return pa.table({"name": _join("user", _digits(users, 1)), "amount": chunk.uniform(1000)})


def mixed(chunk: Chunk) -> pa.Table:
    """Keys of many kinds, and values to aggregate."""
    pages = chunk.uniform(chunk.total // 20)
    prices = pa.array(chunk.zipf(50_000) / 100).cast(pa.decimal128(12, 2))
    path = "https://www.example.com/catalogue/departments/seasonal/products/"
    return pa.table(
        {
            "skewed": chunk.scatter(chunk.zipf(chunk.total // 10)),
            "sorted": chunk.positions // 10,
            "sparse": pa.array(chunk.uniform(chunk.total // 100), mask=chunk.uniform(5) == 0),
            "sold": pa.array(START_OF_2024_IN_DAYS + chunk.from_one(3650), pa.date32()),
            "price": prices,
            "url": _join(path, _hex(chunk.scatter(pages)), "?session=", _digits(pages, 1)),
            "region": _join("region", _digits(chunk.uniform(20), 2)),
            "shop": chunk.from_one(1000),
            "quantity": chunk.from_one(50),
            "label": _hex(chunk.scatter(chunk.uniform(chunk.total // 5))),
            "amount": chunk.amounts(),
            "weight": chunk.random.normal(10, 3, chunk.size),
        }
    )


def scalars(chunk: Chunk) -> pa.Table:
    """Inputs for scalar functions. The times have no zone, which would send DuckDB through ICU."""
    times = chunk.timestamps().cast(pa.timestamp("us"))
    serials = chunk.scatter(chunk.positions, 30)
    return pa.table(
        {
            "shop": chunk.from_one(1000),
            "quantity": chunk.from_one(50),
            "serial": serials,
            "amount": chunk.amounts(),
            "discount": pa.array(chunk.amounts(), mask=chunk.uniform(2) == 0),
            "ts": times,
            "digits": _digits(serials, 1),
            "written": pc.strftime(times, "%d/%m/%Y %H:%M"),
            "email": _addresses(serials),
            "contact": _addresses(chunk.uniform(1000)),
        }
    )


def _addresses(numbers: Integers) -> pa.Array:
    domains = pa.array(["@Example.com ", "@example.org", "@mail.example", "@post.example.org"])
    return _join("User", _digits(numbers, 1), domains.take(numbers % len(domains)))


def narrow(chunk: Chunk) -> pa.Table:
    """One key and one value, for tables that differ only in size or in how they are stored."""
    users = chunk.scatter(chunk.uniform(chunk.total // 100))
    return pa.table({"user_id": users, "amount": chunk.amounts()})


def baskets(chunk: Chunk) -> pa.Table:
    """Fifty rows for each user, and five hundred for each shop."""
    users, shops = (chunk.scatter(chunk.uniform(chunk.total // rows)) for rows in (50, 500))
    return pa.table({"user_id": users, "shop": shops, "amount": chunk.amounts()})


def ladder(chunk: Chunk) -> pa.Table:
    """Sparse keys `k0` to `k8`, of 1 to 10^8 values, as far as there are rows."""
    shuffled = chunk.random.permutation(chunk.positions)
    keys = {
        f"k{power}": chunk.scatter(
            shuffled if 10**power >= chunk.total else chunk.uniform(10**power)
        )
        for power in range(9)
    }
    return pa.table({**keys, "quantity": chunk.from_one(50)})


def orders(chunk: Chunk) -> pa.Table:
    """Eight for each customer, a fifth of whom `customers` lacks. Some products sell far more."""
    buyers = chunk.uniform(chunk.total // 8)
    ends = np.concatenate([[0], np.cumsum(chunk.uniform(6))]).astype(np.int32)
    tags = _join("tag", _digits(chunk.random.integers(0, 5000, ends[-1]), 1))
    return pa.table(
        {
            "order_id": chunk.scatter(chunk.positions),
            "customer_id": chunk.scatter(buyers),
            "email": _addresses(buyers),
            "product": (chunk.zipf(chunk.total // 1000) + 1).astype(np.int32),
            "month": chunk.from_one(12),
            "day": chunk.from_one(365),
            "ts": chunk.timestamps(),
            "quantity": chunk.from_one(50),
            "amount": chunk.amounts(),
            "reference": _hex(chunk.scatter(chunk.positions)),
            "tags": pa.ListArray.from_arrays(ends, tags),
        }
    )


def customers(chunk: Chunk) -> pa.Table:
    return pa.table(
        {
            "customer_id": chunk.scatter(chunk.positions),
            "email": _addresses(chunk.positions),
            "country": _join("c", _digits(chunk.zipf(200), 3)),
        }
    )


def products(chunk: Chunk) -> pa.Table:
    return pa.table(
        {
            "product": (chunk.positions + 1).astype(np.int32),
            "category": _join("category", _digits(chunk.uniform(30), 2)),
            "price": chunk.amounts(),
        }
    )


def shipments(chunk: Chunk) -> pa.Table:
    """An order has none, one or several, and a fifth are of orders that `orders` lacks."""
    shipped = chunk.scatter(chunk.uniform(chunk.total * 5 // 4))
    return pa.table({"order_id": shipped, "fee": chunk.amounts()})


def _events_of(chunk: Chunk, users: Integers) -> pa.Table:
    domains = pa.array(["@example.com", "@example.org", "@mail.example", "@post.example"])
    return pa.table(
        {
            "user_id": chunk.scatter(users),
            "email": _join("user", _digits(users, 1), domains.take(users % len(domains))),
            "country": _join("c", _digits(chunk.zipf(200), 3)),
            "day": chunk.from_one(365),
            "ts": chunk.timestamps(),
            "amount": chunk.amounts(),
            "payload": _hex(chunk.scatter(chunk.positions)),
        }
    )


def _digits(numbers: Integers, width: int) -> pa.Array:
    return pc.ascii_lpad(pa.array(numbers).cast(pa.string()), width, "0")


def _hex(numbers: Integers) -> pa.Array:
    text = pa.py_buffer(numbers.tobytes().hex().encode())
    offsets = pa.py_buffer(np.arange(len(numbers) + 1, dtype=np.int32) * 16)
    return pa.StringArray.from_buffers(len(numbers), offsets, text)


def _join(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
