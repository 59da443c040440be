//! `histogram_numeric`, by Ben-Haim and Tom-Tov's method: each value makes a bin, and the two
//! nearest bins merge when there are too many.
//!
//! Values are taken in the order they came, so the bins are those that Spark finds for one
//! partition.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields, Float64Type};
use keyfold_types::Result;

use crate::Whale;
use crate::aggregate::holistic::{list_array, list_type};
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call, Holistic, Lists, Method};
use crate::column::Number;

pub const FUNCTIONS: &[Function] = &[Function::new(
    &["histogram_numeric"],
    2..=2,
    "The centres and heights of a number of bins that follow the values' distribution.",
    histogram,
)];

fn histogram(call: &Call) -> Result<Aggregate> {
    let input = match call.data_type(0) {
        DataType::Interval(_) => return Err(call.wrong_type(0, "a number or a point in time")),
        given if given.is_numeric() || given.is_temporal() => given.clone(),
        _ => call.real(0)?,
    };
    let Some(limit @ 2.0..) = call.number(1)? else {
        return Err(call.out_of_range(1, "2 or more bins"));
    };
    let fields = Fields::from(vec![
        Field::new("x", input.clone(), true),
        Field::new("y", DataType::Float64, true),
    ]);
    let result = list_type(&DataType::Struct(fields.clone()));
    let method = Method::Holistic(Arc::new(Histogram {
        limit: limit as usize,
        fields,
    }));
    let mut aggregate = Aggregate::new(call, &[input], result, method);
    aggregate.depends_on_order = true;
    Ok(aggregate.titled(call.title(&call.name, 2, &[])))
}

struct Bins {
    /// Centres and heights, by centre.
    bins: Vec<(f64, f64)>,
    /// The state of a `java.util.Random`, by which Spark picks among equally near pairs.
    random: u64,
}

impl Bins {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;

    fn new() -> Self {
        Self {
            bins: Vec::new(),
            random: 31183 ^ Self::MULTIPLIER,
        }
    }

    fn chance(&mut self) -> f64 {
        let mut next = |bits: u32| {
            self.random = self.random.wrapping_mul(Self::MULTIPLIER).wrapping_add(11);
            self.random << 16 >> (64 - bits)
        };
        (next(26) << 27 | next(27)) as f64 / (1_u64 << 53) as f64
    }

    fn add(&mut self, value: f64, limit: usize) {
        let at = self.bins.partition_point(|&(centre, _)| centre < value);
        match self.bins.get_mut(at) {
            Some((centre, height)) if *centre == value => *height += 1.0,
            _ => self.bins.insert(at, (value, 1.0)),
        }
        if self.bins.len() > limit {
            self.merge_nearest();
        }
    }

    fn merge_nearest(&mut self) {
        let (mut nearest, mut least, mut ties) = (0, self.bins[1].0 - self.bins[0].0, 1.0);
        for at in 1..self.bins.len() - 1 {
            let gap = self.bins[at + 1].0 - self.bins[at].0;
            if gap < least {
                (nearest, least, ties) = (at, gap, 1.0);
            } else if gap == least {
                ties += 1.0;
                if self.chance() <= 1.0 / ties {
                    nearest = at;
                }
            }
        }
        let ((right, more), (left, height)) = (self.bins.remove(nearest + 1), self.bins[nearest]);
        let total = height + more;
        self.bins[nearest] = (left * (height / total) + right / total * more, total);
    }
}

struct Histogram {
    limit: usize,
    fields: Fields,
}

impl Histogram {
    fn add(&self, bins: &mut Bins, doubles: &[f64]) {
        for &value in doubles {
            bins.add(value, self.limit);
        }
    }

    fn results(&self, groups: &[Bins]) -> Result<ArrayRef> {
        let lengths = groups.iter().map(|group| group.bins.len());
        let nulls: NullBuffer = lengths.clone().map(|length| length > 0).collect();
        let (centres, heights): (Vec<_>, Vec<_>) =
            groups.iter().flat_map(|group| &group.bins).copied().unzip();
        let columns = vec![
            f64::array(centres, None, self.fields[0].data_type())?,
            Arc::new(Float64Array::from(heights)),
        ];
        let bins = Arc::new(StructArray::try_new(self.fields.clone(), columns, None)?);
        list_array(OffsetBuffer::from_lengths(lengths), bins, Some(nulls))
    }
}

fn doubles(values: &ArrayRef) -> Result<Float64Array> {
    // Arrow casts times to floats only by way of integers.
    let doubles = match values.data_type().is_temporal() {
        true => cast(&cast(values, &DataType::Int64)?, &DataType::Float64)?,
        false => cast(values, &DataType::Float64)?,
    };
    Ok(doubles.as_primitive::<Float64Type>().clone())
}

impl Holistic for Histogram {
    fn finish(&self, lists: Lists) -> Result<ArrayRef> {
        let values = doubles(&lists.columns[0])?;
        let mut groups = Vec::new();
        for rows in lists.groups() {
            let mut bins = Bins::new();
            self.add(&mut bins, &values.values()[rows]);
            groups.push(bins);
        }
        self.results(&groups)
    }

    fn finish_whale(&self, whale: &Whale) -> Result<ArrayRef> {
        let mut bins = Bins::new();
        for piece in whale.pieces() {
            self.add(&mut bins, doubles(&piece?[0])?.values());
        }
        self.results(&[bins])
    }
}
