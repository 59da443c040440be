//! The values of one column as places in a block of text, and the arrays that they become.
//!
//! CSV and JSON first find their values and then convert a column at a time, so each loop knows
//! its type.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, MAX_INLINE_VIEW_LEN, NullBufferBuilder, PrimitiveArray, StringViewBuilder,
};
use arrow::datatypes::{ArrowPrimitiveType, Float64Type, Int32Type, Int64Type};
use keyfold_functions::text::forms::Forms;
use keyfold_functions::text::parse_integer;
use keyfold_types::{DataType, Result};

use super::digits;
use crate::csv::Familiar;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    start: u32,
    length: u32,
}

impl Span {
    pub(crate) const NULL: Self = Self {
        start: u32::MAX,
        length: 0,
    };

    #[inline(always)]
    pub(crate) fn new(start: usize, end: usize) -> Self {
        Self {
            start: start as u32,
            length: (end - start) as u32,
        }
    }

    #[inline(always)]
    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.length as usize
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Cells<'a> {
    pub(crate) block: &'a str,
    /// The values that do not stand in the block as they are. Their spans continue after it.
    pub(crate) spare: &'a str,
    pub(crate) spans: &'a [Span],
}

impl<'a> Cells<'a> {
    #[inline(always)]
    pub(crate) fn text(&self, span: Span) -> Option<&'a str> {
        let Range { start, end } = span.range();
        let beyond = self.block.len();
        (self.block.get(start..end))
            .or_else(|| self.spare.get(start.checked_sub(beyond)?..end - beyond))
    }

    /// The first row from `row` on that is neither null nor familiar, or the end.
    pub(crate) fn first_other(&self, row: usize, familiar: Familiar) -> usize {
        let bytes = self.block.as_bytes();
        let is_other = |&span: &Span| {
            span != Span::NULL && !familiar.knows(bytes, span.start as usize, span.length as usize)
        };
        let found = self.spans[row..].iter().position(is_other);
        found.map_or(self.spans.len(), |found| row + found)
    }

    /// The rows whose text is no value of the type become null, and are added to `misfits`.
    pub(crate) fn convert(
        &self,
        data_type: &DataType,
        forms: &Arc<Forms>,
        misfits: &mut Vec<usize>,
    ) -> Result<ArrayRef> {
        let integer = |text: &str| parse_integer(text.as_bytes());
        Ok(match data_type {
            DataType::String => self.strings(),
            DataType::Long => self.longs(integer, misfits),
            DataType::Integer => self.numbers::<Int32Type>(
                #[inline(always)]
                |bytes, length| digits::integer(bytes, length)?.try_into().ok(),
                |text| integer(text)?.try_into().ok(),
                misfits,
            ),
            DataType::Double if !forms.has_numeric_specials() => {
                self.doubles(b'.', |text| forms.double(text), misfits)
            }
            _ => {
                let mut column = forms.column(data_type)?;
                for (row, &span) in self.spans.iter().enumerate() {
                    if !column.push(self.text(span)) {
                        misfits.push(row);
                    }
                }
                column.take()
            }
        })
    }

    /// `parse` reads whatever is more than digits.
    #[expect(clippy::redundant_closure, reason = "it carries the attribute")]
    pub(crate) fn longs(
        &self,
        parse: impl Fn(&str) -> Option<i64>,
        misfits: &mut Vec<usize>,
    ) -> ArrayRef {
        self.numbers::<Int64Type>(
            #[inline(always)]
            |bytes, length| digits::integer(bytes, length),
            parse,
            misfits,
        )
    }

    /// `parse` reads whatever is more than digits around a `point`.
    pub(crate) fn doubles(
        &self,
        point: u8,
        parse: impl Fn(&str) -> Option<f64>,
        misfits: &mut Vec<usize>,
    ) -> ArrayRef {
        self.numbers::<Float64Type>(
            #[inline(always)]
            |bytes, length| digits::double(bytes, length, point),
            parse,
            misfits,
        )
    }

    #[inline(always)]
    fn numbers<T: ArrowPrimitiveType>(
        &self,
        quick: impl Fn(&[u8], usize) -> Option<T::Native>,
        parse: impl Fn(&str) -> Option<T::Native>,
        misfits: &mut Vec<usize>,
    ) -> ArrayRef {
        let mut values = vec![T::Native::default(); self.spans.len()];
        let mut nulls = NullBufferBuilder::new(values.len());
        for (row, (value, &span)) in values.iter_mut().zip(self.spans).enumerate() {
            let found = match self.block.as_bytes().get(span.start as usize..) {
                Some(bytes) => quick(bytes, span.length as usize),
                None => None,
            };
            if let Some(found) = found.or_else(|| parse(self.text(span)?)) {
                *value = found;
                continue;
            }
            nulls.append_n_non_nulls(row - nulls.len());
            nulls.append_null();
            if span != Span::NULL {
                misfits.push(row);
            }
        }
        nulls.append_n_non_nulls(values.len() - nulls.len());
        Arc::new(PrimitiveArray::<T>::new(values.into(), nulls.finish()))
    }

    /// The text is copied, so that a batch keeps no block alive.
    fn strings(&self) -> ArrayRef {
        let lengths = self.spans.iter().map(|span| span.length);
        let long: u32 = lengths.filter(|&length| length > MAX_INLINE_VIEW_LEN).sum();
        let mut strings =
            StringViewBuilder::with_capacity(self.spans.len()).with_fixed_block_size(long.max(1));
        for &span in self.spans {
            strings.append_option(self.text(span));
        }
        Arc::new(strings.finish())
    }
}
