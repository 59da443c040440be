//! Parquet's hybrid of repeated and bit-packed runs, which stores levels and dictionary codes.
//!
//! ```text
//! repeated:   varint(count << 1)       the value, in whole bytes
//! bit-packed: varint(groups << 1 | 1)  groups of 8 values, lowest bit first
//! ```

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use keyfold_fold::vectorised;

use crate::failure::{Attempt, Failure};

pub(super) struct Runs {
    data: Bytes,
    /// Bits a value, at most 32.
    width: usize,
    /// Where the next run's header starts.
    next: usize,
    run: Run,
    /// Values of `run` not yet read.
    left: usize,
}

#[derive(Clone, Copy)]
enum Run {
    Repeated(u32),
    Packed { start: usize, read: usize },
}

pub(super) fn cut_short() -> Failure {
    Failure::damaged("a column holds fewer values than it declares")
}

impl Runs {
    pub(super) fn new(data: Bytes, width: u8) -> Attempt<Self> {
        if width > 32 {
            return Err(Failure::damaged("dictionary codes are wider than 32 bits"));
        }
        Ok(Self {
            data,
            width: width.into(),
            next: 0,
            run: Run::Repeated(0),
            left: 0,
        })
    }

    /// One packed run of `bits`.
    pub(super) fn of_bits(bits: &BooleanBuffer) -> Self {
        let data = Bytes::copy_from_slice(bits.values());
        Self {
            next: data.len(),
            data,
            width: 1,
            run: Run::Packed {
                start: 0,
                read: bits.offset(),
            },
            left: bits.len(),
        }
    }

    /// Whether the next `count` values are one run of `value`.
    pub(super) fn repeats(&mut self, value: u32, count: usize) -> Attempt<bool> {
        self.reach_run()?;
        Ok(matches!(self.run, Run::Repeated(v) if v == value) && self.left >= count)
    }

    /// Reads values that are one bit wide.
    pub(super) fn read_bits(
        &mut self,
        mut count: usize,
        bits: &mut BooleanBufferBuilder,
    ) -> Attempt<()> {
        while count > 0 {
            let (run, taken) = self.take(count)?;
            match run {
                Run::Repeated(value) => bits.append_n(taken, value != 0),
                Run::Packed { start, read } => {
                    bits.append_packed_range(read..read + taken, &self.data[start..]);
                }
            }
            count -= taken;
        }
        Ok(())
    }

    pub(super) fn read(&mut self, mut values: &mut [u32]) -> Attempt<()> {
        while !values.is_empty() {
            let (run, taken) = self.take(values.len())?;
            let (now, later) = values.split_at_mut(taken);
            match run {
                Run::Repeated(value) => now.fill(value),
                Run::Packed { start, read } => unpack(&self.data[start..], self.width, read, now),
            }
            values = later;
        }
        Ok(())
    }

    /// Moves past up to `most` values of one run, and gives the run as it was before.
    fn take(&mut self, most: usize) -> Attempt<(Run, usize)> {
        self.reach_run()?;
        let (run, taken) = (self.run, most.min(self.left));
        self.left -= taken;
        if let Run::Packed { read, .. } = &mut self.run {
            *read += taken;
        }
        Ok((run, taken))
    }

    fn reach_run(&mut self) -> Attempt<()> {
        while self.left == 0 {
            let rest = self.data.get(self.next..).unwrap_or_default();
            let (header, length) = read_varint(rest).ok_or_else(cut_short)?;
            let (start, rest, count) = (self.next + length, &rest[length..], header >> 1);
            if header & 1 == 1 {
                // Some writers leave out the padding of the last group.
                let stored = (rest.len() * 8).checked_div(self.width);
                self.left = stored.unwrap_or(usize::MAX).min(count * 8);
                self.run = Run::Packed { start, read: 0 };
                self.next = start + count * self.width;
            } else {
                let bytes = rest.get(..self.width.div_ceil(8)).ok_or_else(cut_short)?;
                let value = bytes
                    .iter()
                    .rfold(0, |high, &low| high << 8 | u32::from(low));
                self.left = count;
                self.run = Run::Repeated(value);
                self.next = start + bytes.len();
            }
        }
        Ok(())
    }
}

/// A number of up to 35 bits, and how many bytes it took.
pub(super) fn read_varint(bytes: &[u8]) -> Option<(usize, usize)> {
    let length = bytes.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1;
    let digits = bytes[..length].iter().map(|byte| usize::from(byte & 0x7f));
    Some((digits.rfold(0, |high, low| high << 7 | low), length))
}

pub(super) fn write_varint(mut value: usize, page: &mut Vec<u8>) {
    while value >= 0x80 {
        page.push(value as u8 | 0x80);
        value >>= 7;
    }
    page.push(value as u8);
}

/// Fills `values` from the packed values at `first` and after.
fn unpack(packed: &[u8], width: usize, first: usize, values: &mut [u32]) {
    let head = (first.next_multiple_of(8) - first).min(values.len());
    let groups = packed.get((first + head) / 8 * width..).unwrap_or_default();
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => unpack_groups::<$width>(groups, &mut values[head..]),)*
                _ => 0,
            }
        };
    }
    let body = by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24);
    for index in (0..head).chain(head + body..values.len()) {
        let bit = (first + index) * width;
        let bytes = packed.iter().skip(bit / 8).take(5);
        let word = bytes.rfold(0, |high, &low| high << 8 | u64::from(low));
        values[index] = (word >> (bit % 8) & ((1 << width) - 1)) as u32;
    }
}

/// Unpacks whole groups while they can be had by 8-byte loads, and says how many values that was.
/// Neighbours share a load, so that a group is one shift of a vector by a vector.
fn unpack_groups<const WIDTH: usize>(packed: &[u8], values: &mut [u32]) -> usize {
    let groups = (packed.len().saturating_sub(8) / WIDTH).min(values.len() / 8);
    vectorised(
        #[inline(always)]
        move || {
            let sharing = match WIDTH {
                ..=8 => 8,
                9..=16 => 4,
                _ => 2,
            };
            for (index, group) in values.as_chunks_mut::<8>().0[..groups]
                .iter_mut()
                .enumerate()
            {
                let bytes = &packed[index * WIDTH..][..WIDTH + 8];
                for (slot, value) in group.iter_mut().enumerate() {
                    let at = slot / sharing * sharing * WIDTH / 8;
                    let word = u64::from_le_bytes(bytemuck::pod_read_unaligned(&bytes[at..at + 8]));
                    *value = (word >> (slot * WIDTH - 8 * at)) as u32 & ((1 << WIDTH) - 1);
                }
            }
        },
    );
    8 * groups
}
