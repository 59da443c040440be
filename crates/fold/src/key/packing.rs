//! Keys packed into one integer.
//!
//! Each column gets a field of bits that holds its value's distance from the least one expected,
//! or one more than the greatest distance for null. A key with a value out of range doesn't pack.

use arrow::array::ArrayRef;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};

use super::{Form, Keys, Word};
use crate::column::{Integers, widen, with_integers};
use crate::cpu::vectorised;

/// What is known of a column before any of it is read.
#[derive(Clone, Debug, Default)]
pub enum Domain {
    #[default]
    Unknown,
    /// The least and greatest value of an integer, date, timestamp or (unscaled) decimal column.
    /// It is only a hint: values outside it are slower, never wrong.
    Range(i64, i64),
    /// Every batch is coded with this very dictionary (the same `Arc`), whose entries differ and
    /// are not null.
    Dictionary(ArrayRef),
}

/// One key column of a batch, as integers.
pub(crate) struct Digits {
    /// Under a null stands some value of the batch, so that nulls widen no range.
    pub values: Integers,
    pub nulls: Option<NullBuffer>,
}

impl Digits {
    pub fn new(values: Integers, nulls: Option<NullBuffer>) -> Self {
        let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else {
            return Self {
                values,
                nulls: None,
            };
        };
        let mut filled: Vec<i64> =
            with_integers!(&values, values => values.iter().map(|&v| widen(v)).collect());
        let filler = nulls.valid_indices().next().map_or(0, |row| filled[row]);
        (!nulls.inner())
            .set_indices()
            .for_each(|row| filled[row] = filler);
        Self {
            values: Integers::I64(filled.into()),
            nulls: Some(nulls),
        }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let take_nulls = |nulls: &NullBuffer| {
            BooleanBuffer::collect_bool(rows.len(), |i| nulls.is_valid(rows[i] as usize)).into()
        };
        Self {
            values: self.values.take(rows),
            nulls: self.nulls.as_ref().map(take_nulls),
        }
    }

    pub fn for_each_null(&self, visit: impl FnMut(usize)) {
        if let Some(nulls) = &self.nulls {
            (!nulls.inner()).set_indices().for_each(visit);
        }
    }
}

/// The values that one column may have in a packed key.
#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    least: i64,
    /// The code of null. Those of values are below it.
    null: u64,
    /// Whether the range is only that of the type.
    guessed: bool,
}

impl Field {
    /// `i64::MIN` is never in range, which leaves a code for null in 64 bits.
    pub fn between(least: i64, greatest: i64) -> Self {
        let least = least.max(i64::MIN + 1);
        Self {
            least,
            null: greatest.max(least).abs_diff(least) + 1,
            guessed: false,
        }
    }

    /// `None` if values of `stored` are not of a fixed width.
    pub fn of(stored: &DataType, domain: &Domain) -> Option<Self> {
        Some(match (stored, stored.primitive_width(), domain) {
            (DataType::Boolean | DataType::Null, ..) => Self::between(0, 1),
            (_, None, _) => return None,
            (_, _, &Domain::Range(least, greatest)) if !stored.is_floating() => {
                Self::between(least, greatest)
            }
            (_, Some(1), _) => Self::between(i8::MIN.into(), i8::MAX.into()),
            (_, Some(2), _) => Self::between(i16::MIN.into(), i16::MAX.into()),
            (_, Some(4), _) => Self::INT,
            _ => Self {
                guessed: stored == &DataType::Int64,
                ..Self::between(i64::MIN, i64::MAX)
            },
        })
    }

    const INT: Self = Self {
        least: i32::MIN as i64 + 1,
        null: u32::MAX as u64,
        guessed: false,
    };

    fn bits(self) -> u32 {
        u64::BITS - self.null.leading_zeros()
    }

    #[inline(always)]
    fn code(self, value: impl Into<i64>) -> u64 {
        value.into().wrapping_sub(self.least) as u64
    }

    fn mask(self) -> u64 {
        u64::MAX >> (u64::BITS - self.bits())
    }
}

pub(crate) struct Packing {
    /// Each with the position of its lowest bit.
    fields: Vec<(Field, u32)>,
    form: Form,
}

impl Packing {
    /// `None` if the fields need more than 128 bits.
    pub(super) fn new(mut fields: Vec<Field>) -> Option<Self> {
        let bits = |fields: &[Field]| fields.iter().map(|field| field.bits()).sum::<u32>();
        if bits(&fields) > u128::BITS {
            // Most longs are small, and the others are spelled out.
            fields
                .iter_mut()
                .filter(|f| f.guessed)
                .for_each(|f| *f = Field::INT);
        }
        let form = match bits(&fields) {
            0..=32 => Form::HalfWord,
            33..=64 => Form::Word,
            65..=128 => Form::DoubleWord,
            _ => return None,
        };
        let place = |(i, &field)| (field, bits(&fields[..i]));
        let fields = fields.iter().enumerate().map(place).collect();
        Some(Self { fields, form })
    }

    pub fn form(&self) -> Form {
        self.form
    }

    /// No key packs into a greater word.
    pub fn greatest(&self) -> u128 {
        let null = |(field, shift): &(Field, u32)| u128::from(field.null) << shift;
        self.fields.iter().map(null).sum()
    }

    /// For each column, the least and greatest value that packs.
    pub fn ranges(&self) -> impl Iterator<Item = (i64, i64)> {
        let range = |(field, _): &(Field, u32)| {
            (
                field.least,
                field.least.wrapping_add_unsigned(field.null - 1),
            )
        };
        self.fields.iter().map(range)
    }

    /// The packed keys, and which of them are sound if not all are.
    pub fn pack(&self, digits: &[Digits], rows: usize) -> (Keys, Option<BooleanBuffer>) {
        let (keys, all_fit) = match self.form {
            Form::HalfWord => self.pack_words::<u32>(digits, rows),
            Form::Word => self.pack_words::<u64>(digits, rows),
            _ => self.pack_words::<u128>(digits, rows),
        };
        (keys, (!all_fit).then(|| self.fitting(digits, rows)))
    }

    fn pack_words<W: Word>(&self, digits: &[Digits], rows: usize) -> (Keys, bool) {
        let mut words = vec![W::default(); rows];
        let mut all_fit = true;
        for (&(field, shift), digits) in self.fields.iter().zip(digits) {
            let mut under_nulls = Vec::new();
            digits.for_each_null(|row| under_nulls.push((row, words[row])));
            let greatest = vectorised(
                #[inline(always)]
                || with_integers!(&digits.values, values => add_field(&mut words, values, field, shift)),
            );
            all_fit &= greatest < field.null;
            for (row, word) in under_nulls {
                words[row] = word.with(field.null, shift);
            }
        }
        (W::keys(words.into()), all_fit)
    }

    fn fitting(&self, digits: &[Digits], rows: usize) -> BooleanBuffer {
        let mut all = BooleanBuffer::new_set(rows);
        for (&(field, _), digits) in self.fields.iter().zip(digits) {
            let fits = with_integers!(&digits.values, values => {
                BooleanBuffer::collect_bool(rows, |row| field.code(values[row]) < field.null)
            });
            all = match &digits.nulls {
                Some(nulls) => &all & &(&fits | &!nulls.inner()),
                None => &all & &fits,
            };
        }
        all
    }

    /// One column's values, back from packed keys, and cut down to a type that holds them.
    pub(super) fn unpack<W: Word, T: ArrowNativeType>(
        &self,
        words: &[W],
        column: usize,
        narrow: impl Fn(i64) -> T,
    ) -> (Vec<T>, Option<NullBuffer>) {
        let (field, shift) = self.fields[column];
        let mask = field.mask();
        let mut values = vec![T::default(); words.len()];
        let pairs = values.iter_mut().zip(words);
        let any_null = vectorised(
            #[inline(always)]
            move || {
                let mut any_null = false;
                for (value, word) in pairs {
                    let code = word.at(shift) & mask;
                    any_null |= code == field.null;
                    let whole = field.least.wrapping_add(code as i64);
                    *value = narrow(if code == field.null { 0 } else { whole });
                }
                any_null
            },
        );
        let is_valid = |row: usize| words[row].at(shift) & mask != field.null;
        let nulls = any_null.then(|| BooleanBuffer::collect_bool(words.len(), is_valid).into());
        (values, nulls)
    }
}

/// Returns the greatest code.
#[inline(always)]
fn add_field<W: Word, T: Copy + Into<i64>>(
    words: &mut [W],
    values: &[T],
    field: Field,
    shift: u32,
) -> u64 {
    let mut greatest = 0;
    for (word, &value) in words.iter_mut().zip(values) {
        let code = field.code(value);
        greatest = greatest.max(code);
        *word = word.with(code, shift);
    }
    greatest
}
