//! Hashes and digests, bit for bit as Spark computes them.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::IntervalMonthDayNano;
use keyfold_sketches::{hash_big_integer, murmur3};
use keyfold_types::{DataType, Result};
use sha2::Digest;

use super::encodings::write_hex;
use crate::Typed;
use crate::binding::Call;
use crate::binding::Param::{Any, Bytes, Int, Long, Text};
use crate::kernel::{Args, Blobs, Lists, Values, integers};
use crate::registry::{Function, function};

pub(crate) const FUNCTIONS: &[Function] = &[
    function("hash", "The 32-bit Murmur3 hash of the values.")
        .takes(&[Any])
        .variadic()
        .never_null()
        .binds(|c| bind_hash(c, DataType::Integer))
        .runs(|a| hash_rows(a, |bytes, seed| murmur3::hash(bytes, seed as u32).into())),
    function("xxhash64", "The 64-bit xxHash of the values.")
        .takes(&[Any])
        .variadic()
        .never_null()
        .binds(|c| bind_hash(c, DataType::Long))
        .runs(|a| hash_rows(a, |bytes, seed| twox_hash::XxHash64::oneshot(seed, bytes))),
    function("crc32", "The CRC-32 checksum.")
        .takes(&[Bytes])
        .returns(Long)
        .runs(|a| {
            let values = a.blobs(0);
            a.map(|row| i64::from(crc32fast::hash(&values[row])))
        }),
    function("md5", "The MD5 digest, in hexadecimal.")
        .takes(&[Bytes])
        .returns(Text)
        .runs(|a| {
            let values = a.blobs(0);
            a.each_text(|row, out| digest::<md5::Md5>(&values[row], out))
        }),
    function("sha1 sha", "The SHA-1 digest, in hexadecimal.")
        .takes(&[Bytes])
        .returns(Text)
        .runs(|a| {
            let values = a.blobs(0);
            a.each_text(|row, out| digest::<sha1::Sha1>(&values[row], out))
        }),
    function(
        "sha2",
        "The SHA-2 digest of 224, 256, 384 or 512 bits, in hexadecimal.",
    )
    .takes(&[Bytes, Int])
    .returns(Text)
    .nullable()
    .runs(|a| {
        let (values, bits) = (a.blobs(0), a.ints(1));
        a.try_each_text(&mut |row, out| {
            let digest = match bits[row] {
                224 => digest::<sha2::Sha224>,
                0 | 256 => digest::<sha2::Sha256>,
                384 => digest::<sha2::Sha384>,
                512 => digest::<sha2::Sha512>,
                _ => return Ok(None),
            };
            digest(&values[row], out);
            Ok(Some(()))
        })
    }),
];

fn digest<D: Digest>(bytes: &[u8], out: &mut String) {
    write_hex(&D::digest(bytes), out);
    out.make_ascii_lowercase();
}

fn bind_hash(c: &mut Call, result: DataType) -> Result<Typed> {
    if c.args.iter().any(|arg| {
        arg.data_type
            .contains(&|part| matches!(part, DataType::Map { .. }))
    }) {
        return Err(c.mismatch("DATATYPE_MISMATCH.HASH_MAP_TYPE", "a map cannot be hashed"));
    }
    c.finish(result)
}

/// Hashes bytes with a seed.
trait Mix: Fn(&[u8], u64) -> u64 + Copy + 'static {}

impl<F: Fn(&[u8], u64) -> u64 + Copy + 'static> Mix for F {}

/// Hashes the value in a row with a seed.
type Hasher = Box<dyn Fn(usize, u64) -> u64>;

/// The hash of each value is the seed for the next. A null changes nothing.
fn hash_rows(a: &Args, mix: impl Fn(&[u8], u64) -> u64 + Copy + 'static) -> Result<ArrayRef> {
    const SEED: i64 = 42;
    let mut hashes = vec![SEED; a.rows];
    for (column, data_type) in std::iter::zip(a.columns()?, a.types) {
        let hasher = hasher(&keyfold_types::normalize(&column)?, data_type, mix);
        for (row, hash) in hashes.iter_mut().enumerate() {
            *hash = hasher(row, hash.cast_unsigned()).cast_signed();
        }
    }
    a.narrowed(hashes, None)
}

fn hasher(array: &ArrayRef, data_type: &DataType, mix: impl Mix) -> Hasher {
    let present: Hasher = match data_type {
        DataType::Null | DataType::Map { .. } => Box::new(|_, seed| seed),
        DataType::String | DataType::Binary => {
            let values = Blobs::of(array);
            Box::new(move |row, seed| mix(&values[row], seed))
        }
        &DataType::Decimal(precision, _) => {
            let values = Values::<i128>::of(array);
            Box::new(move |row, seed| match values[row] {
                small if precision <= 18 => mix(&(small as i64).to_le_bytes(), seed),
                large => hash_big_integer(large, |bytes| mix(bytes, seed)),
            })
        }
        DataType::CalendarInterval => {
            let values = Values::<IntervalMonthDayNano>::of(array);
            Box::new(move |row, seed| {
                let IntervalMonthDayNano {
                    months,
                    days,
                    nanoseconds,
                } = values[row];
                mix(
                    &months.to_le_bytes(),
                    mix(
                        &days.to_le_bytes(),
                        mix(&(nanoseconds / 1000).to_le_bytes(), seed),
                    ),
                )
            })
        }
        DataType::Array { element, .. } => {
            let lists = Lists::of(array);
            let element = hasher(&lists.elements, element, mix);
            Box::new(move |row, seed| {
                lists
                    .range(row)
                    .fold(seed, |seed, index| element(index, seed))
            })
        }
        DataType::Struct(fields) => {
            let columns = std::iter::zip(array.as_struct().columns(), fields);
            let fields: Vec<_> = columns
                .map(|(column, field)| hasher(column, &field.data_type, mix))
                .collect();
            Box::new(move |row, seed| fields.iter().fold(seed, |seed, field| field(row, seed)))
        }
        // A float is hashed as the integer with the same bits.
        _ => match (integers(array), array.data_type().primitive_width()) {
            (values, Some(8)) => Box::new(move |row, seed| mix(&values[row].to_le_bytes(), seed)),
            (values, _) => {
                Box::new(move |row, seed| mix(&(values[row] as i32).to_le_bytes(), seed))
            }
        },
    };
    match array.nulls().cloned() {
        Some(nulls) => Box::new(move |row, seed| {
            if nulls.is_null(row) {
                seed
            } else {
                present(row, seed)
            }
        }),
        None => present,
    }
}
