//! `approx_count_distinct`, by HyperLogLog with Spark's hash and number of registers.
//!
//! Small and large counts come out as in Spark. Between them Spark corrects its estimate from
//! tables, and keyfold uses Ertl's estimator, which needs none. The result depends only on the set
//! of values, so it is repeatable. A group's state is a list of its register updates until that is
//! as large as the registers themselves, so many small groups stay small.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use keyfold_sketches::hash_big_integer;
use keyfold_types::{Result, normalize};
use twox_hash::XxHash64;

use super::sum::is_wide;
use crate::aggregate::cells::{Cell, Cells};
use crate::aggregate::registry::Function;
use crate::aggregate::states::{count_for, for_each_row};
use crate::aggregate::{Aggregate, Call, Method, States};
use crate::column::{Codec, Lane, Number, Shape, without_nulls};
use crate::cpu::vectorised;
use crate::table::Groups;

pub const FUNCTIONS: &[Function] = &[Function::new(
    &["approx_count_distinct"],
    1..=2,
    "The number of distinct values, within a relative standard deviation (0.05 unless given).",
    approx_count_distinct,
)];

fn approx_count_distinct(call: &Call) -> Result<Aggregate> {
    let deviation = call.number(1)?.unwrap_or(0.05);
    let bits = (2.0 * (1.106 / deviation).log2()).ceil();
    // An update has 24 bits for its register.
    if !(4.0..=24.0).contains(&bits) {
        return Err(call.out_of_range(1, "a relative standard deviation from 0.0003 to 0.39"));
    }
    let states = move || {
        Box::new(Sketches {
            bits: bits as u32,
            sketches: Cells::default(),
        }) as Box<dyn States>
    };
    let (inputs, method) = (
        [call.data_type(0).clone()],
        Method::Mergeable(Arc::new(states)),
    );
    Ok(Aggregate::new(call, &inputs, DataType::Int64, method).never_null())
}

/// Spark's `xxhash64` of each flat value.
fn hashes(column: &ArrayRef) -> Result<Vec<u64>> {
    const SEED: u64 = 42;
    let column = normalize(column)?;
    let width = match column.data_type() {
        DataType::Boolean => Some(4),
        data_type @ DataType::Decimal128(..) if is_wide(data_type) => {
            let hash = |&number| hash_big_integer(number, |bytes| XxHash64::oneshot(SEED, bytes));
            return Ok(i128::column(&column)?.iter().map(hash).collect());
        }
        DataType::Decimal128(..) => Some(8),
        data_type => data_type.primitive_width().filter(|&width| width <= 8),
    };
    let Some(width) = width else {
        let lane = Codec::new(column.data_type())?.encode(&column)?;
        let hash = |row| XxHash64::oneshot(SEED, lane.cell(row).unwrap_or_default());
        return Ok((0..lane.len()).map(hash).collect());
    };
    let (integers, mut scratch) = (i64::column(&column)?, Vec::new());
    let values = i64::read(&integers, 0..column.len(), &mut scratch);
    let mut hashes = vec![0; values.len()];
    vectorised(
        #[inline(always)]
        || {
            for (hash, &value) in hashes.iter_mut().zip(values) {
                *hash = match width {
                    8 => XxHash64::oneshot(SEED, &value.to_le_bytes()),
                    _ => XxHash64::oneshot(SEED, &(value as i32).to_le_bytes()),
                };
            }
        },
    );
    Ok(hashes)
}

struct Sketches {
    /// There are `1 << bits` registers.
    bits: u32,
    /// A byte for each register or, while that is shorter, four for each update.
    sketches: Cells,
}

/// Raises a register, in the high 24 bits, to the value in the low 8.
type Update = u32;

fn updates(sparse: &[u8]) -> impl Iterator<Item = Update> {
    sparse
        .as_chunks()
        .0
        .iter()
        .map(|bytes| Update::from_le_bytes(*bytes))
}

#[inline(always)]
fn raise(registers: &mut [u8], update: Update) {
    let register = &mut registers[(update >> 8) as usize];
    *register = (update as u8).max(*register);
}

impl Sketches {
    #[inline(always)]
    fn add(&mut self, group: usize, update: Update) {
        let sketch = self.sketches.in_place(group);
        match sketch.len() == 1 << self.bits {
            true => raise(sketch, update),
            false => self.add_to_sparse(group, update),
        }
    }

    #[inline(never)]
    fn add_to_sparse(&mut self, group: usize, update: Update) {
        if self.sketches[group].len() + size_of::<Update>() == 1 << self.bits {
            return raise(self.registers(group), update);
        }
        self.sketches.change(group, |sketch| {
            sketch.extend_from_slice(&update.to_le_bytes())
        });
    }

    fn registers(&mut self, group: usize) -> &mut [u8] {
        if self.sketches[group].len() < 1 << self.bits {
            let mut registers = Cell::from_elem(0, 1 << self.bits);
            updates(&self.sketches[group]).for_each(|update| raise(&mut registers, update));
            self.sketches.change(group, |sketch| *sketch = registers);
        }
        self.sketches.in_place(group)
    }

    fn absorb(&mut self, group: usize, other: &[u8]) {
        if other.len() < 1 << self.bits {
            return updates(other).for_each(|update| self.add(group, update));
        }
        let registers = self.registers(group).iter_mut();
        registers
            .zip(other)
            .for_each(|(register, &other)| *register = other.max(*register));
    }

    /// How many registers hold each value.
    fn histogram(&self, sketch: &[u8], sorted: &mut Vec<Update>) -> [u32; 64] {
        let mut histogram = [0; 64];
        if sketch.len() == 1 << self.bits {
            sketch
                .iter()
                .for_each(|&value| histogram[value as usize % 64] += 1);
            return histogram;
        }
        sorted.clear();
        sorted.extend(updates(sketch));
        sorted.sort_unstable();
        histogram[0] = 1 << self.bits;
        for register in sorted.chunk_by(|a, b| a >> 8 == b >> 8) {
            histogram[0] -= 1;
            histogram[register[register.len() - 1] as usize % 64] += 1;
        }
        histogram
    }
}

/// Up to these counts, for 4 to 18 bits, Spark estimates from the number of empty registers.
const LINEAR_LIMITS: [u32; 15] = [
    10, 20, 40, 80, 220, 400, 900, 1800, 3100, 6500, 15500, 20000, 50000, 120_000, 350_000,
];

fn estimate(bits: u32, histogram: &[u32; 64]) -> f64 {
    let (m, empty) = (f64::from(1 << bits), f64::from(histogram[0]));
    let linear = m * (m / empty).ln();
    if linear
        <= LINEAR_LIMITS
            .get(bits as usize - 4)
            .map_or(2.5 * m, |&limit| limit.into())
    {
        return linear;
    }
    let alpha = match bits {
        4 => 0.673,
        5 => 0.697,
        6 => 0.709,
        _ => 0.7213 / (1.0 + 1.079 / m),
    };
    let filled = histogram[1..]
        .iter()
        .rfold(0.0, |sum, &count| (sum + f64::from(count)) / 2.0);
    let raw = alpha * m * m / (filled + empty);
    if raw >= 5.0 * m {
        return raw;
    }
    // Ertl's σ(x) = x + Σ x^(2^k) · 2^(k−1) stands in for the empty registers.
    let x = empty / m;
    let terms = std::iter::successors(Some((x * x, 1.0)), |(power, weight)| {
        Some((power * power, 2.0 * weight))
    });
    let sigma = x + terms
        .take(32)
        .map(|(power, weight): (f64, f64)| power * weight)
        .sum::<f64>();
    alpha * m * m / (filled + m * sigma)
}

impl States for Sketches {
    fn fold(
        &mut self,
        groups: Groups,
        inputs: &[ArrayRef],
        mask: Option<&NullBuffer>,
    ) -> Result<()> {
        self.sketches.grow(groups.count);
        let (hashes, bits) = (hashes(&inputs[0])?, self.bits);
        let update = move |hash: u64| {
            let zeros = (hash << bits | 1 << (bits - 1)).leading_zeros();
            ((hash >> (64 - bits)) as u32) << 8 | (zeros + 1)
        };
        let mut updates = vec![0; hashes.len()];
        let pairs = updates.iter_mut().zip(hashes);
        vectorised(
            #[inline(always)]
            move || pairs.for_each(|(out, hash)| *out = update(hash)),
        );
        match (without_nulls(mask, inputs), &self.sketches[..]) {
            (None, [only]) if only.len() == 1 << bits => {
                let registers = self.sketches.in_place(0);
                updates.iter().for_each(|&update| raise(registers, update));
            }
            (mask, _) => for_each_row(
                groups,
                mask.as_ref(),
                #[inline(always)]
                |row, group| self.add(group, updates[row]),
            ),
        }
        Ok(())
    }

    fn shapes(&self) -> Vec<Shape> {
        vec![Shape::Varying]
    }

    fn export(&mut self, groups: &[u32]) -> Result<Vec<Lane>> {
        self.sketches.grow(count_for(groups));
        let sketches = groups
            .iter()
            .map(|&group| Some(&self.sketches[group as usize][..]));
        Ok(vec![Lane::of_cells(Shape::Varying, sketches)?])
    }

    fn merge(&mut self, groups: Groups, states: &[Lane]) -> Result<()> {
        self.sketches.grow(groups.count);
        for_each_row(groups, None, |row, group| {
            self.absorb(group, states[0].cell(row).unwrap_or_default())
        });
        Ok(())
    }

    fn merge_within(&mut self, pairs: &[(u32, u32)], count: usize) {
        self.sketches.grow(count);
        for &(into, from) in pairs {
            self.absorb(into as usize, &self.sketches[from as usize].clone());
        }
    }

    fn finish(&mut self, groups: Range<usize>) -> Result<ArrayRef> {
        self.sketches.grow(groups.end);
        let mut sorted = Vec::new();
        let count = |sketch: &Cell| {
            estimate(self.bits, &self.histogram(sketch, &mut sorted)).round() as i64
        };
        Ok(Arc::new(Int64Array::from_iter_values(
            self.sketches[groups].iter().map(count),
        )))
    }

    fn clear(&mut self) {
        self.sketches.clear();
    }

    fn bytes(&self) -> usize {
        self.sketches.bytes()
    }
}
