//! Finds the fields of regular lines, 64 bytes at a time.
//!
//! A line is regular if it has the expected number of fields, ends in LF or CRLF, and any quotes
//! enclose whole fields with no quote, escape or line break inside. Every dialect reads such a line
//! alike. The search stops before the first line that is not, which [`super::fields`] then reads.

use wide::u8x16;

use super::dialect::Dialect;

const CHUNK: usize = 64;

struct Chunk([u8x16; 4]);

impl Chunk {
    #[inline(always)]
    fn at(bytes: &[u8], start: usize) -> Self {
        let rest = &bytes[start..];
        let whole = rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; CHUNK];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        Self(bytemuck::cast(whole))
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

/// Counts the regular lines from `start` on, up to `most`. Field `f` of line `l` starts at
/// `starts[l * width + f]`, and its separator or line feed is just before the next start.
pub(super) fn lines(
    text: &str,
    start: usize,
    (width, most): (usize, usize),
    dialect: &Dialect,
    starts: &mut Vec<u32>,
) -> usize {
    let (bytes, &[separator]) = (text.as_bytes(), dialect.separator.as_bytes()) else {
        return 0;
    };
    // A carriage return stands in for a character that the dialect lacks.
    let [quote, escape, escape_escape] =
        [dialect.quote, dialect.escape, dialect.escape_escape].map(|byte| byte.unwrap_or(b'\r'));
    let comment = dialect.comment.unwrap_or(0);
    if starts.is_empty() {
        starts.push(0);
    }
    starts[0] = start as u32;
    let (mut lines, mut found, mut line_start) = (0, 1, start);
    let (mut carry, mut ended) = (Carry::default(), 1);
    for at in (start..bytes.len()).step_by(CHUNK) {
        let chunk = Chunk::at(bytes, at);
        let (mut ends, mut feeds) = (chunk.any_of([separator, b'\n']), chunk.any_of([b'\n']));
        let mut flaws = 0;
        if chunk.any_of([quote, b'\r']) | carry.inside | carry.closed | carry.returned != 0 {
            let returns = chunk.any_of([b'\r']);
            let quotes = chunk.any_of([quote]) & !returns;
            // From an opening quote up to, but not including, its closing one.
            let inside = [1, 2, 4, 8, 16, 32]
                .into_iter()
                .fold(quotes, |bits, shift| bits ^ (bits << shift))
                ^ carry.inside;
            let closing = quotes & !inside;
            ends &= !inside;
            flaws = (quotes & inside & !(ends << 1 | ended))
                | ((closing << 1 | carry.closed) & !(ends | returns))
                | ((returns << 1 | carry.returned) & !feeds)
                | (inside & !quotes & (feeds | returns | chunk.any_of([escape, escape_escape])));
            carry = Carry {
                inside: (inside.cast_signed() >> 63).cast_unsigned(),
                closed: closing >> 63,
                returned: returns >> 63,
            };
            feeds &= flaws.wrapping_sub(1) & !flaws;
        }
        ended = ends >> 63;
        found += note(ends, at as u32 + 1, found, starts);

        while feeds != 0 {
            let next = at + feeds.trailing_zeros() as usize + 1;
            let last = (lines + 1) * width;
            if last >= found || starts[last] != next as u32 {
                return lines;
            }
            let first = bytes[line_start];
            let may_be_skipped = first <= b' '
                || first == comment
                || first == separator
                || (first == quote && bytes[line_start + 1] == quote);
            if may_be_skipped && dialect.may_skip(&bytes[line_start..next]) {
                return lines;
            }
            (lines, line_start, feeds) = (lines + 1, next, feeds & (feeds - 1));
            if lines == most {
                return lines;
            }
        }
        if flaws != 0 || found > (lines + 1) * width {
            break;
        }
    }
    lines
}

/// Writes `base` plus the place of each set bit from `starts[found]` on, and says how many. It
/// writes four at a time whether or not they exist, which spares a branch that mispredicts.
#[inline(always)]
fn note(mut bits: u64, base: u32, found: usize, starts: &mut Vec<u32>) -> usize {
    if starts.len() < found + CHUNK {
        starts.resize(2 * (found + CHUNK), 0);
    }
    let count = bits.count_ones() as usize;
    for four in starts[found..found + CHUNK].as_chunks_mut::<4>().0 {
        for start in four {
            *start = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            break;
        }
    }
    count
}
