//! Finds the fields of regular lines, 64 bytes at a time.
//!
//! A line is regular if it has the expected number of fields, ends in LF or CRLF, and any quotes
//! enclose whole fields with no quote, escape or line break inside. Every dialect reads such a line
//! alike. The search stops before the first line that is not, which [`super::Fields`] then reads.

use std::sync::atomic::{Ordering, compiler_fence};

use keyfold_functions::csv::Dialect;
use wide::u8x16;

const CHUNK: usize = 64;

struct Chunk([u8x16; 4]);

impl Chunk {
    #[inline(always)]
    fn at(bytes: &[u8], start: usize) -> Self {
        let rest = &bytes[start..];
        if let Some(&whole) = rest.first_chunk::<CHUNK>() {
            return Self(bytemuck::cast(whole));
        }
        let mut padded = [0; CHUNK];
        padded[..rest.len()].copy_from_slice(rest);
        Self(bytemuck::cast(padded))
    }

    #[inline(always)]
    fn has_any(&self, wanted: [u8; 2]) -> bool {
        let mut found = u8x16::splat(0);
        for part in self.0 {
            found |= part.simd_eq(u8x16::splat(wanted[0])) | part.simd_eq(u8x16::splat(wanted[1]));
        }
        found.to_bitmask() != 0
    }

    /// A bit for each byte that is one of `wanted`.
    #[inline(always)]
    fn any_of<const N: usize>(&self, wanted: [u8; N]) -> u64 {
        let mut bits = 0;
        for (index, part) in self.0.iter().enumerate() {
            let mut found = u8x16::splat(0);
            for byte in wanted {
                found |= part.simd_eq(u8x16::splat(byte));
            }
            bits |= u64::from(found.to_bitmask()) << (16 * index);
        }
        bits
    }
}

/// What the last byte of a chunk means for the next one. All but `inside` are 0 or 1.
#[derive(Default)]
struct Carry {
    /// All ones inside quotes.
    inside: u64,
    closed: u64,
    returned: u64,
}

/// Where the fields of a run of regular lines are.
#[derive(Default)]
pub(super) struct Marks {
    /// Field `f` of line `l` starts at `fields[l * width + f]`, and its separator or line feed is
    /// just before the next start.
    pub(super) fields: Vec<u32>,
    /// Where each line starts.
    pub(super) lines: Vec<u32>,
}

/// Counts the regular lines from `start` on, up to `most`.
#[inline(always)]
pub(super) fn lines(
    bytes: &[u8],
    start: usize,
    (width, most): (usize, usize),
    dialect: &Dialect,
    marks: &mut Marks,
) -> usize {
    /// The most chunks between checks of the lines. Starting with few wastes little on short runs.
    const STRETCH: usize = 32;
    let &[separator] = dialect.separator.as_bytes() else {
        return 0;
    };
    // A carriage return stands in for a character that the dialect lacks.
    let [quote, escape, escape_escape] =
        [dialect.quote, dialect.escape, dialect.escape_escape].map(|byte| byte.unwrap_or(b'\r'));
    let comment = dialect.comment.unwrap_or(0);
    let (mut count, mut fields, mut lines) = (0, 1, 1);
    let (mut at, mut stretch, mut flaws) = (start, 1, 0);
    let (mut carry, mut ended) = (Carry::default(), 1);
    while at < bytes.len() && flaws == 0 && fields <= (count + 1) * width {
        for (starts, found) in [(&mut marks.fields, fields), (&mut marks.lines, lines)] {
            starts.resize(starts.len().max(found + (STRETCH + 1) * CHUNK), 0);
            starts[0] = start as u32;
        }
        let (field_starts, line_starts) = (&mut marks.fields[..], &mut marks.lines[..]);
        let stop = bytes.len().min(at + stretch * CHUNK);
        while at < stop && flaws == 0 {
            let chunk = Chunk::at(bytes, at);
            let (mut ends, mut feeds) = (chunk.any_of([separator, b'\n']), chunk.any_of([b'\n']));
            if chunk.has_any([quote, b'\r']) | (carry.inside | carry.closed | carry.returned != 0) {
                let returns = chunk.any_of([b'\r']);
                let quotes = chunk.any_of([quote]) & !returns;
                // From an opening quote up to, but not including, its closing one.
                let inside = [1, 2, 4, 8, 16, 32]
                    .into_iter()
                    .fold(quotes, |bits, shift| bits ^ (bits << shift))
                    ^ carry.inside;
                let closing = quotes & !inside;
                let awkward = feeds | returns | chunk.any_of([escape, escape_escape]);
                ends &= !inside;
                flaws = (quotes & inside & !(ends << 1 | ended))
                    | ((closing << 1 | carry.closed) & !(ends | returns))
                    | ((returns << 1 | carry.returned) & !feeds)
                    | (inside & !quotes & awkward);
                carry = Carry {
                    inside: (inside.cast_signed() >> 63).cast_unsigned(),
                    closed: closing >> 63,
                    returned: returns >> 63,
                };
                feeds &= flaws.wrapping_sub(1) & !flaws;
            }
            ended = ends >> 63;
            fields += note::<6>(ends, at as u32 + 1, &mut field_starts[fields..]);
            lines += note::<2>(feeds, at as u32 + 1, &mut line_starts[lines..]);
            at += CHUNK;
        }
        for line in line_starts[count..lines].windows(2) {
            let (from, next, last) = (line[0] as usize, line[1], (count + 1) * width);
            if count == most || last >= fields || field_starts[last] != next {
                return count;
            }
            let first = bytes[from];
            let may_be_skipped = (first <= b' ') | (first == comment) | (first == separator)
                || (first == quote && bytes[from + 1] == quote);
            if may_be_skipped && dialect.may_skip(&bytes[from..next as usize]) {
                return count;
            }
            count += 1;
        }
        stretch = STRETCH.min(2 * stretch);
    }
    count
}

/// Writes `base` plus the place of each set bit, and says how many. It writes `N` at a time whether
/// or not they exist, which spares a branch that mispredicts.
#[inline(always)]
fn note<const N: usize>(mut bits: u64, base: u32, starts: &mut [u32]) -> usize {
    let count = bits.count_ones() as usize;
    for some in starts.as_chunks_mut::<N>().0 {
        for start in some {
            *start = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
            // Otherwise the compiler gathers these into a vector, which is slower.
            compiler_fence(Ordering::SeqCst);
        }
        if bits == 0 {
            break;
        }
    }
    count
}
