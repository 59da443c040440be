//! Tuple sketches: theta sketches that keep a number, the *summary*, beside each key.

use datasketches::codec::{BytesReader, BytesWriter, Value};
use datasketches::common::ResizeFactor;
use datasketches::error::Error as SketchError;
use datasketches::hash::value::raw_bytes;
use datasketches::tuple::{
    CompactTupleSketch, TupleANotB, TupleIntersection, TupleSketch, TupleSketchBuilder, TupleUnion,
    TupleUnionBuilder,
};
use keyfold_types::{Error, Result};

use crate::{DEFAULT_LG_K, Sketch, fixed, theta, unreadable};

/// How two summaries of one key combine. The order is that of the stored codes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Sum,
    Min,
    Max,
    AlwaysOne,
}

impl Mode {
    pub fn named(name: &str) -> Result<Self> {
        match name.to_lowercase().as_str() {
            "sum" => Ok(Self::Sum),
            "min" => Ok(Self::Min),
            "max" => Ok(Self::Max),
            "alwaysone" => Ok(Self::AlwaysOne),
            _ => {
                let message = format!("'{name}' is not a mode of a tuple sketch.");
                Err(
                    Error::analysis("DATATYPE_MISMATCH.INVALID_ARG_VALUE", message)
                        .with_hint("The modes are sum, min, max and alwaysone."),
                )
            }
        }
    }

    fn identity<T: Amount>(self) -> T {
        T::IDENTITIES[self as usize]
    }

    fn combine<T: Amount>(self, a: T, b: T) -> T {
        match self {
            Self::Sum => a.plus(b),
            Self::Min if b < a => b,
            Self::Max if b > a => b,
            Self::Min | Self::Max => a,
            Self::AlwaysOne => self.identity(),
        }
    }
}

/// A type of summaries, or of their total.
pub trait Amount: Value + Copy + PartialOrd + Send + 'static {
    /// For each [`Mode`].
    const IDENTITIES: [Self; 4];

    fn plus(self, other: Self) -> Self;
    fn from_bytes(bytes: &[u8]) -> Result<Self>;
}

macro_rules! amount {
    ($type:ty, $identities:expr, $plus:path) => {
        impl Amount for $type {
            const IDENTITIES: [Self; 4] = $identities;

            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            fn from_bytes(bytes: &[u8]) -> Result<Self> {
                Ok(Self::from_le_bytes(fixed(bytes)?))
            }
        }
    };
}

amount!(i32, [0, Self::MAX, Self::MIN, 1], i32::wrapping_add);
amount!(i64, [0, Self::MAX, Self::MIN, 1], i64::wrapping_add);
amount!(
    f64,
    [0.0, Self::INFINITY, Self::NEG_INFINITY, 1.0],
    std::ops::Add::add
);

/// Java's library stores the mode after each summary.
#[derive(Clone)]
struct Summary<T>(T, u8);

impl<T: Amount> Value for Summary<T> {
    fn encode(&self, writer: &mut BytesWriter) {
        self.0.encode(writer);
        writer.write_u8(self.1);
    }

    fn decode(reader: &mut BytesReader<'_>) -> Result<Self, SketchError> {
        Ok(Self(T::decode(reader)?, reader.read_u8()?))
    }
}

type Start<T> = Box<dyn Fn() -> Summary<T> + Send>;
type Update<T> = Box<dyn Fn(&mut Summary<T>, T) + Send>;
type Combine<T> = Box<dyn Fn(&mut Summary<T>, &Summary<T>) + Send>;

fn combiner<T: Amount>(mode: Mode) -> Combine<T> {
    Box::new(move |ours, theirs| *ours = Summary(mode.combine(ours.0, theirs.0), mode as u8))
}

fn invalid(why: SketchError) -> Error {
    unreadable("TUPLE_INVALID_INPUT_SKETCH_BUFFER", "tuple", why)
}

fn read<T: Amount>(bytes: &[u8]) -> Result<CompactTupleSketch<Summary<T>>> {
    CompactTupleSketch::deserialize(bytes).map_err(invalid)
}

pub fn estimate<T: Amount>(sketch: &[u8]) -> Result<f64> {
    Ok(read::<T>(sketch)?.estimate())
}

/// The share of all keys that the sketch keeps.
pub fn share<T: Amount>(sketch: &[u8]) -> Result<f64> {
    Ok(read::<T>(sketch)?.theta())
}

/// All the summaries that the sketch keeps, combined. `AlwaysOne` counts them.
pub fn total<T: Amount, Total: Amount + From<T>>(sketch: &[u8], mode: Mode) -> Result<Total> {
    let sketch = read::<T>(sketch)?;
    let amounts = sketch.iter().map(|entry| entry.summary().0.into());
    Ok(match mode {
        Mode::AlwaysOne => amounts.fold(Mode::Sum.identity(), |count: Total, _| {
            count.plus(mode.identity())
        }),
        _ => amounts.fold(mode.identity(), |a, b| mode.combine(a, b)),
    })
}

pub fn difference<T: Amount>(left: &[u8], right: &[u8]) -> Result<Vec<u8>> {
    let rest = TupleANotB::new().compute(&read::<T>(left)?, &read::<T>(right)?, true);
    Ok(rest.map_err(invalid)?.serialize())
}

/// A theta sketch as a tuple sketch whose summaries change no other.
pub fn from_theta<T: Amount>(sketch: &[u8], mode: Mode) -> Result<Vec<u8>> {
    const FAMILY_AND_TYPE: [u8; 2] = [9, 1];
    // The two formats differ only in those bytes of the header, and in the summaries.
    let stored = theta::read(sketch)?.serialize();
    let (header, hashes) = stored.split_at(8 * usize::from(stored[0]));
    let mut bytes = [&header[..2], &FAMILY_AND_TYPE, &header[4..]].concat();
    let mut summary = BytesWriter::new();
    Summary(mode.identity::<T>(), mode as u8).encode(&mut summary);
    let summary = summary.into_bytes();
    for hash in hashes.chunks(8) {
        bytes.extend(hash.iter().chain(&summary));
    }
    Ok(bytes)
}

pub struct Tuple<T> {
    added: TupleSketch<Summary<T>, Start<T>, Update<T>>,
    merged: TupleUnion<Summary<T>, Combine<T>>,
    lg_k: u8,
    mode: Mode,
}

impl<T: Amount> Tuple<T> {
    pub fn new(lg_k: i32, mode: Mode) -> Result<Self> {
        let lg_k = theta::checked_lg_k(lg_k)?;
        let start: Start<T> = Box::new(move || Summary(mode.identity(), mode as u8));
        let update: Update<T> = Box::new(move |ours, new| ours.0 = mode.combine(ours.0, new));
        let added = TupleSketchBuilder::default().lg_k(lg_k);
        let added = added.resize_factor(ResizeFactor::X2);
        Ok(Self {
            added: added.build_with(start, update).map_err(Error::internal)?,
            merged: union(lg_k, mode)?,
            lg_k,
            mode,
        })
    }
}

fn union<T: Amount>(lg_k: u8, mode: Mode) -> Result<TupleUnion<Summary<T>, Combine<T>>> {
    let union = TupleUnionBuilder::default().lg_k(lg_k);
    let union = union.resize_factor(ResizeFactor::X2);
    union.build_with(combiner(mode)).map_err(Error::internal)
}

impl<T: Amount> Sketch for Tuple<T> {
    /// Takes the key, and then its summary.
    fn add(&mut self, value: &[u8]) -> Result<()> {
        let (key, summary) = value.split_at(value.len().saturating_sub(size_of::<T>()));
        if !key.is_empty() {
            let summary = T::from_bytes(summary)?;
            self.added.update(raw_bytes::from_slice(key), summary);
        }
        Ok(())
    }

    fn merge(&mut self, sketch: &[u8]) -> Result<()> {
        self.merged.update(&read(sketch)?).map_err(invalid)
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut all = union(self.lg_k, self.mode)?;
        all.update(&self.merged.to_sketch(false)).map_err(invalid)?;
        all.update(&self.added).map_err(invalid)?;
        Ok(all.serialize(true))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.added.estimated_size() + self.merged.estimated_size()
    }
}

pub struct Intersection<T>(TupleIntersection<Summary<T>, Combine<T>>);

impl<T: Amount> Intersection<T> {
    pub fn new(mode: Mode) -> Self {
        Self(TupleIntersection::new(combiner(mode)))
    }
}

impl<T: Amount> Sketch for Intersection<T> {
    fn merge(&mut self, sketch: &[u8]) -> Result<()> {
        self.0.update(&read(sketch)?).map_err(invalid)
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        match self.0.to_sketch(true) {
            Some(sketch) => Ok(sketch.serialize()),
            None => Tuple::<T>::new(DEFAULT_LG_K, Mode::Sum)?.to_bytes(),
        }
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.estimated_size()
    }
}
