//! Random values and row positions.
//!
//! With a seed, a value depends only on the seed and the row's id, so it is the same in every run.
//! The generator is Spark's: `rand` matches Spark wherever the partitions do, and `randn` and
//! `randstr` match it in the first rows of a partition.

use std::sync::LazyLock;

use keyfold_sketches::murmur3;
use keyfold_types::{DataType, Result};

use crate::Typed;
use crate::binding::Call;
use crate::binding::Param::{Array, Double, Int, Integral, Numeric};
use crate::kernel::Args;
use crate::registry::{Function, Varies, function};
use crate::room::Room;

/// A row's id has its partition above this many bits, and its position there in them.
pub const ROW_BITS: u32 = 33;

const fn by_row(names: &'static str, summary: &'static str) -> Function {
    function(names, summary).varies(Varies::ByRow).never_null()
}

pub(crate) const FUNCTIONS: &[Function] = &[
    by_row(
        "rand random",
        "A random double from 0 up to 1, optionally from a seed.",
    )
    .takes(&[Integral])
    .optional(1)
    .shown_as("rand")
    .binds(|c| finish_seeded(c, 0, DataType::Double))
    .runs(|a| {
        let mut draws = Draws::new(a, 0, true);
        a.map(|row| draws.at(row, Generator::double))
    }),
    by_row(
        "randn",
        "A random double from the standard normal distribution.",
    )
    .takes(&[Integral])
    .optional(1)
    .binds(|c| finish_seeded(c, 0, DataType::Double))
    .runs(|a| {
        let mut draws = Draws::new(a, 0, false);
        a.map(|row| draws.at(row, Generator::gaussian))
    }),
    by_row(
        "uniform",
        "A random number between two bounds, of their type.",
    )
    .takes(&[Numeric, Numeric, Integral])
    .optional(1)
    .binds(bind_uniform),
    by_row(
        "randstr",
        "A random string of letters and digits, of a given length.",
    )
    .takes(&[Int, Integral])
    .optional(1)
    .binds(|c| {
        c.constant(0)?;
        finish_seeded(c, 1, DataType::String)
    })
    .runs(|a| {
        const SYMBOLS: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
        let (length, mut draws) = (a.ints(0)[0], Draws::new(a, 1, false));
        let mut room = Room::default();
        (0..a.rows).try_for_each(|_| room.take::<u8>(length).map(drop))?;
        let word = |generator: &mut Generator| {
            let symbol =
                |_| char::from(SYMBOLS[((generator.bits(32) as i32) % 62).unsigned_abs() as usize]);
            (0..length).map(symbol).collect()
        };
        a.each_text(|row, out| *out = draws.at(row, word))
    }),
    by_row("shuffle", "The elements of an array in a random order.")
        .takes(&[Array, Integral])
        .optional(1)
        .strict_in(1)
        .binds(|c| {
            c.name_after(1);
            c.nullable = Some(c.args[0].nullable);
            finish_seeded(c, 1, c.data_type(0))
        })
        .runs(|a| {
            let (lists, mut draws) = (a.lists(0), Draws::new(a, 1, false));
            a.each_list(&[&lists.elements], &mut |row, picks| {
                let (start, seed) = (picks.len(), draws.at(row, |generator| generator.bits(63)));
                let mut generator = Generator::seeded(seed);
                picks.extend(lists.range(row).map(|element| Some((0, element))));
                picks[start..].sort_by_cached_key(|_| generator.bits(63));
                Ok(Some(()))
            })
        }),
    by_row("uuid", "A random UUID, as text.")
        .takes(&[Integral])
        .optional(1)
        .binds(|c| {
            c.name_after(0);
            finish_seeded(c, 0, DataType::String)
        })
        .runs(|a| {
            let mut draws = Draws::new(a, 0, false);
            let bytes = |generator: &mut Generator| {
                (0..4)
                    .fold(0_u128, |bits, _| bits << 32 | generator.bits(32) as u128)
                    .to_be_bytes()
            };
            a.each_text(|row, out| {
                let uuid = uuid::Builder::from_random_bytes(draws.at(row, bytes)).into_uuid();
                out.push_str(
                    uuid.hyphenated()
                        .encode_lower(&mut uuid::Uuid::encode_buffer()),
                );
            })
        }),
    by_row(
        "monotonically_increasing_id",
        "A number that differs for every row, and rises within a partition.",
    )
    .binds(|c| c.row_id.take().map_or_else(|| c.finish(DataType::Long), Ok))
    .runs(|a| {
        let first = a.first_row();
        a.map(|row| first + row as i64)
    }),
    by_row("spark_partition_id", "The number of the row's partition.")
        .capitalized()
        .binds(|c| match c.row_id.take() {
            Some(row_id) => {
                let partition =
                    c.invoke("shiftright", vec![row_id, Typed::int(ROW_BITS as i32)])?;
                crate::coerce(partition, &DataType::Integer, c.semantics)
            }
            None => Ok(Typed::int(0)),
        }),
];

/// Leaves the seed at index `seed`, and the row id after it if the plan has one.
fn finish_seeded(c: &mut Call, seed: usize, result: DataType) -> Result<Typed> {
    if c.args.len() == seed {
        c.args.push(Typed::long(rand::random()));
    }
    c.constant(seed)?;
    c.args[seed] = Typed::long(c.args[seed].constant_integer()?.unwrap_or(0));
    c.args.extend(c.row_id.take());
    c.finish(result)
}

fn bind_uniform(c: &mut Call) -> Result<Typed> {
    let result = crate::common_type(
        c.args[..2].iter().map(|bound| &bound.data_type),
        c.semantics,
    )
    .unwrap_or(DataType::Double);
    (0..2).try_for_each(|bound| c.constant(bound).and_then(|_| c.require(bound, Double)))?;
    let seed = c.args.split_off(2);
    let fraction = match c.row_id.take() {
        Some(row_id) => crate::call_at_row("rand", seed, row_id, c.semantics)?,
        None => c.invoke("rand", seed)?,
    };
    let offset = c.invoke("*", vec![c.invoke_on("-", &[1, 0])?, fraction])?;
    crate::coerce(
        c.invoke("+", vec![c.args[0].clone(), offset])?,
        &result,
        c.semantics,
    )
}

/// Xorshift, read as `java.util.Random` reads its bits.
struct Generator {
    state: u64,
    spare_gaussian: Option<f64>,
}

fn step(mut state: u64) -> u64 {
    state ^= state << 21;
    state ^= state >> 35;
    state ^ state << 4
}

/// A step is linear in the state's bits. Entry `k` holds what 2^k steps make of each single bit.
static LEAPS: LazyLock<Vec<[u64; 64]>> = LazyLock::new(|| {
    let one_step = std::array::from_fn(|bit| step(1 << bit));
    std::iter::successors(Some(one_step), |leap| {
        Some(leap.map(|state| apply(leap, state)))
    })
    .take(64)
    .collect()
});

fn apply(leap: &[u64; 64], state: u64) -> u64 {
    (0..64).fold(0, |sum, bit| sum ^ (leap[bit] * (state >> bit & 1)))
}

impl Generator {
    fn seeded(seed: i64) -> Self {
        const ARRAY_SEED: u32 = 0x3c07_4a61;
        let low = murmur3::hash(&seed.to_be_bytes(), ARRAY_SEED);
        let high = murmur3::hash(&seed.to_be_bytes(), low);
        Self {
            state: u64::from(high) << 32 | u64::from(low),
            spare_gaussian: None,
        }
    }

    fn skip(&mut self, steps: u64) {
        for (_, leap) in LEAPS
            .iter()
            .enumerate()
            .filter(|(power, _)| steps >> power & 1 == 1)
        {
            self.state = apply(leap, self.state);
        }
    }

    fn bits(&mut self, count: u32) -> i64 {
        self.state = step(self.state);
        (self.state & ((1 << count) - 1)).cast_signed()
    }

    fn double(&mut self) -> f64 {
        ((self.bits(26) << 27) + self.bits(27)) as f64 / (1_u64 << 53) as f64
    }

    /// Marsaglia's polar method, which gives two at a time.
    fn gaussian(&mut self) -> f64 {
        if let Some(spare) = self.spare_gaussian.take() {
            return spare;
        }
        loop {
            let (x, y) = (2.0 * self.double() - 1.0, 2.0 * self.double() - 1.0);
            let square = x * x + y * y;
            if square < 1.0 && square != 0.0 {
                let factor = (-2.0 * libm::log(square) / square).sqrt();
                self.spare_gaussian = Some(y * factor);
                return x * factor;
            }
        }
    }
}

/// Finds the generator's state for any row: it leaps to the row's block, and replays from there.
struct Draws {
    seed: i64,
    row_ids: Vec<i64>,
    steps_per_block: u64,
    generator: Generator,
    next_id: i64,
}

impl Draws {
    /// Long enough that a leap costs little a row, and short enough to replay.
    const BLOCK: i64 = 1024;

    /// With `one_double` a row, the blocks join up. Otherwise they are set far apart.
    fn new(a: &Args, seed: usize, one_double: bool) -> Self {
        let row_ids = if a.count() > seed + 1 {
            let given = a.longs(seed + 1);
            (0..a.rows).map(|row| given[row]).collect()
        } else {
            (a.first_row()..).take(a.rows).collect()
        };
        let steps_per_block = if one_double {
            2 * Self::BLOCK as u64
        } else {
            1 << 40
        };
        Self {
            seed: a.longs(seed)[0],
            row_ids,
            steps_per_block,
            generator: Generator::seeded(0),
            next_id: i64::MAX,
        }
    }

    fn at<T>(&mut self, row: usize, draw: impl Fn(&mut Generator) -> T) -> T {
        let id = self.row_ids[row];
        let block_start = id & -Self::BLOCK;
        if self.next_id <= block_start || self.next_id > id {
            self.generator = Generator::seeded(self.seed.wrapping_add(id >> ROW_BITS));
            self.generator
                .skip(((id & ((1 << ROW_BITS) - 1)) / Self::BLOCK) as u64 * self.steps_per_block);
            self.next_id = block_start;
        }
        for _ in self.next_id..id {
            draw(&mut self.generator);
        }
        self.next_id = id.wrapping_add(1);
        draw(&mut self.generator)
    }
}
