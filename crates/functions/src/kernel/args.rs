//! What a kernel is given, and the loops that build its result.
//!
//! Every loop leaves a null where a strict argument is null. The `map` loops also run their closure
//! there, on unspecified values, which keeps them free of branches. The others skip those rows.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryViewBuilder, BooleanArray, BooleanBuilder, Datum, NullBufferBuilder,
    Scalar, StringViewBuilder, UInt32Array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType as ArrowType};
use datafusion_expr::LambdaArgument;
use keyfold_types::{DataType, Error, Result, Semantics};

use super::column::mask_for;
use super::{Blobs, Kernel, Lists, Texts, Values, integers, narrowed, primitive};
use crate::CastMode;
use crate::room::Room;
use crate::text::Zone;

/// Pushes the items of a row. `None` makes the row null.
pub(crate) type Fill<'f, T> = dyn FnMut(usize, &mut Vec<T>) -> Result<Option<()>> + 'f;

pub(crate) struct Args<'a> {
    kernel: &'a Kernel,
    /// Each has `rows` rows, or one if it is a constant.
    pub values: Vec<ArrayRef>,
    pub types: &'a [DataType],
    pub result: &'a DataType,
    pub arrow_result: &'a ArrowType,
    pub rows: usize,
    pub mode: CastMode,
    pub zone: Zone,
    /// The rows in which a strict argument is null.
    pub nulls: Option<NullBuffer>,
    pub lambdas: &'a [LambdaArgument],
    /// The high bits of a long that the result's type has no room for.
    spare_bits: usize,
}

impl<'a> Args<'a> {
    pub(super) fn new(
        kernel: &'a Kernel,
        values: Vec<ArrayRef>,
        lambdas: &'a [LambdaArgument],
        rows: usize,
    ) -> Self {
        let mut nulls = None;
        for value in values.iter().take(kernel.function.strict) {
            let own = value.logical_nulls().filter(|own| own.null_count() > 0);
            let own = own.map(|own| {
                if own.len() == rows {
                    own
                } else {
                    NullBuffer::new_null(rows)
                }
            });
            nulls = NullBuffer::union(nulls.as_ref(), own.as_ref());
        }
        Self {
            kernel,
            values,
            types: &kernel.types,
            result: &kernel.result,
            arrow_result: &kernel.arrow_result,
            rows,
            mode: kernel.mode,
            zone: kernel.zone,
            nulls,
            lambdas,
            spare_bits: kernel
                .arrow_result
                .primitive_width()
                .map_or(0, |bytes| 64 - 8 * bytes.min(8)),
        }
    }

    pub fn count(&self) -> usize {
        self.values.len()
    }

    pub fn semantics(&self) -> &Semantics {
        &self.kernel.semantics
    }

    /// Counts this batch, and gives the number of its first row.
    pub fn first_row(&self) -> i64 {
        self.kernel.next_rows(self.rows)
    }

    pub fn values<T: ArrowNativeType>(&self, index: usize) -> Values<T> {
        Values::of(&self.values[index])
    }

    pub fn ints(&self, index: usize) -> Values<i32> {
        self.values(index)
    }

    /// Booleans, and integers of any width.
    pub fn longs(&self, index: usize) -> Values<i64> {
        integers(&self.values[index])
    }

    pub fn doubles(&self, index: usize) -> Values<f64> {
        self.values(index)
    }

    pub fn texts(&self, index: usize) -> Texts<'_> {
        Texts::of(&self.values[index])
    }

    pub fn blobs(&self, index: usize) -> Blobs {
        Blobs::of(&self.values[index])
    }

    pub fn lists(&self, index: usize) -> Lists {
        Lists::of(&self.values[index])
    }

    /// The zone in which a timestamp argument is read.
    pub fn zone_of(&self, index: usize) -> Zone {
        self.zone.for_type(&self.types[index])
    }

    /// Where an argument's array holds the value for a row.
    #[inline]
    pub fn position(&self, index: usize, row: usize) -> usize {
        row & mask_for(self.values[index].len())
    }

    pub fn is_null(&self, index: usize, row: usize) -> bool {
        self.types[index] == DataType::Null || self.values[index].is_null(self.position(index, row))
    }

    /// Whether no strict argument is null.
    #[inline]
    pub fn is_live(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    /// An argument with a value for every row, even if it is a constant.
    pub fn column(&self, index: usize) -> Result<ArrayRef> {
        let value = &self.values[index];
        if value.len() == self.rows {
            return Ok(value.clone());
        }
        Ok(arrow::compute::take(
            value,
            &UInt32Array::from(vec![0; self.rows]),
            None,
        )?)
    }

    pub fn columns(&self) -> Result<Vec<ArrayRef>> {
        (0..self.count()).map(|index| self.column(index)).collect()
    }

    /// An argument as Arrow's kernels take it.
    pub fn datum(&self, index: usize) -> Box<dyn Datum> {
        let value = self.values[index].clone();
        if value.len() == self.rows {
            Box::new(value)
        } else {
            Box::new(Scalar::new(value))
        }
    }

    /// An error in ANSI mode, and otherwise a null.
    pub fn fail<T>(&self, error: impl FnOnce() -> Error) -> Result<Option<T>> {
        if self.mode == CastMode::Ansi {
            Err(error())
        } else {
            Ok(None)
        }
    }

    /// The value, or else what [`Self::fail`] gives.
    #[inline]
    pub fn or_fail<T>(&self, value: Option<T>, error: impl FnOnce() -> Error) -> Result<Option<T>> {
        if value.is_some() {
            Ok(value)
        } else {
            self.fail(error)
        }
    }

    /// The value, or else an error in every mode but that of a `try_` function.
    #[inline]
    pub fn or_raise<T>(
        &self,
        value: Option<T>,
        error: impl FnOnce() -> Error,
    ) -> Result<Option<T>> {
        if value.is_some() || self.mode == CastMode::Try {
            Ok(value)
        } else {
            Err(error())
        }
    }

    /// Computes each row from the first argument alone.
    #[inline]
    pub fn map_first<T: ArrowNativeType, U: ArrowNativeType>(
        &self,
        compute: impl Fn(T) -> U,
    ) -> Result<ArrayRef> {
        let values = Values::<T>::of(&self.column(0)?);
        primitive(
            self.arrow_result,
            values.all().iter().map(|value| compute(*value)).collect(),
            self.nulls.clone(),
        )
    }

    #[inline]
    pub fn map<T: ArrowNativeType>(&self, compute: impl FnMut(usize) -> T) -> Result<ArrayRef> {
        primitive(
            self.arrow_result,
            (0..self.rows).map(compute).collect(),
            self.nulls.clone(),
        )
    }

    #[inline]
    pub fn map_test(&self, test: impl FnMut(usize) -> bool) -> Result<ArrayRef> {
        Ok(Arc::new(BooleanArray::new(
            BooleanBuffer::collect_bool(self.rows, test),
            self.nulls.clone(),
        )))
    }

    /// `None` gives a null.
    #[inline]
    pub fn each<T: ArrowNativeType>(
        &self,
        compute: impl FnMut(usize) -> Result<Option<T>>,
    ) -> Result<ArrayRef> {
        let (values, nulls) = self.collect(compute)?;
        primitive(self.arrow_result, values, nulls)
    }

    #[inline]
    fn collect<T: ArrowNativeType>(
        &self,
        mut compute: impl FnMut(usize) -> Result<Option<T>>,
    ) -> Result<(Vec<T>, Option<NullBuffer>)> {
        let mut values = vec![T::default(); self.rows];
        let mut missing = Vec::new();
        for (row, value) in values.iter_mut().enumerate() {
            if self.is_live(row) {
                match compute(row)? {
                    Some(computed) => *value = computed,
                    None => missing.push(row),
                }
            }
        }
        Ok((values, self.nulls_and(&missing)))
    }

    /// The nulls of the arguments, and more in these rows, which are in order.
    pub fn nulls_and(&self, rows: &[usize]) -> Option<NullBuffer> {
        let mut more = NullBufferBuilder::new_with_len(self.rows);
        for row in rows {
            more.set_bit(*row, false);
        }
        NullBuffer::union(self.nulls.as_ref(), more.finish().as_ref())
    }

    /// As [`Self::each`], for a result that stores integers of any width. High bits are dropped.
    #[inline]
    pub fn each_integer(
        &self,
        compute: impl FnMut(usize) -> Result<Option<i64>>,
    ) -> Result<ArrayRef> {
        let (values, nulls) = self.collect(compute)?;
        self.narrowed(values, nulls)
    }

    pub fn narrowed(&self, values: Vec<i64>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        narrowed(self.arrow_result, values, nulls)
    }

    /// The value, if the result's type of integer holds it.
    #[inline]
    pub fn fit_integer(&self, value: i128) -> Option<i64> {
        i64::try_from(value)
            .ok()
            .filter(|value| value << self.spare_bits >> self.spare_bits == *value)
    }

    /// An integer result that may not fit: an error, a null or its low bits, as the mode has it.
    #[inline]
    pub fn or_wrap(&self, value: i128, error: impl FnOnce() -> Error) -> Result<Option<i64>> {
        match self.mode {
            CastMode::Legacy => Ok(Some(value as i64)),
            _ => self.or_fail(self.fit_integer(value), error),
        }
    }

    pub fn each_test(
        &self,
        test: &mut dyn FnMut(usize) -> Result<Option<bool>>,
    ) -> Result<ArrayRef> {
        let mut results = BooleanBuilder::with_capacity(self.rows);
        for row in 0..self.rows {
            results.append_option(if self.is_live(row) { test(row)? } else { None });
        }
        Ok(Arc::new(results.finish()))
    }

    /// Each string is a piece of something that exists already.
    pub fn each_piece<'t>(
        &self,
        piece: &mut dyn FnMut(usize) -> Result<Option<&'t str>>,
    ) -> Result<ArrayRef> {
        let mut results = StringViewBuilder::with_capacity(self.rows);
        for row in 0..self.rows {
            match if self.is_live(row) { piece(row)? } else { None } {
                Some(text) => results.try_append_value(text)?,
                None => results.append_null(),
            }
        }
        Ok(Arc::new(results.finish()))
    }

    /// Each string is written into an empty buffer.
    pub fn each_text(&self, mut write: impl FnMut(usize, &mut String)) -> Result<ArrayRef> {
        self.try_each_text(&mut |row, out| {
            write(row, out);
            Ok(Some(()))
        })
    }

    /// As [`Self::each_text`]. `None` gives a null.
    pub fn try_each_text(
        &self,
        write: &mut dyn FnMut(usize, &mut String) -> Result<Option<()>>,
    ) -> Result<ArrayRef> {
        let mut results = StringViewBuilder::with_capacity(self.rows);
        let (mut text, mut room) = (String::new(), Room::default());
        for row in 0..self.rows {
            text.clear();
            if self.is_live(row) && write(row, &mut text)?.is_some() {
                room.copy(text.len())?;
                results.try_append_value(&text)?;
            } else {
                results.append_null();
            }
        }
        Ok(Arc::new(results.finish()))
    }

    /// As [`Self::try_each_text`], for bytes. The result may be a string if they are UTF-8.
    pub fn try_each_blob(&self, write: &mut Fill<u8>) -> Result<ArrayRef> {
        let mut results = BinaryViewBuilder::with_capacity(self.rows);
        let (mut bytes, mut room) = (Vec::new(), Room::default());
        for row in 0..self.rows {
            bytes.clear();
            if self.is_live(row) && write(row, &mut bytes)?.is_some() {
                room.copy(bytes.len())?;
                results.try_append_value(&bytes)?;
            } else {
                results.append_null();
            }
        }
        Ok(match self.result {
            DataType::String => Arc::new(results.finish().to_string_view()?),
            _ => Arc::new(results.finish()),
        })
    }

    /// Gives what `prepare` makes of a string argument in each row, such as a compiled pattern. It
    /// runs again only when the string changes.
    pub fn prepared<T>(&self, index: usize, prepare: fn(&str) -> Result<T>) -> Prepared<'_, T> {
        Prepared {
            texts: self.texts(index),
            prepare,
            last: None,
        }
    }
}

pub(crate) struct Prepared<'a, T> {
    texts: Texts<'a>,
    prepare: fn(&str) -> Result<T>,
    last: Option<(&'a str, T)>,
}

impl<T> Prepared<'_, T> {
    #[inline]
    pub fn at(&mut self, row: usize) -> Result<&T> {
        let text = self.texts.at(row);
        if self
            .last
            .as_ref()
            .is_some_and(|(last, _)| !std::ptr::eq(*last, text) && *last != text)
        {
            self.last = None;
        }
        match &mut self.last {
            Some((_, prepared)) => Ok(prepared),
            empty => Ok(&empty.insert((text, (self.prepare)(text)?)).1),
        }
    }
}
