//! Decompresses Snappy, which is most of the time that a scan of text takes.
//!
//! Such pages compress to a few bytes a tag, and change at random between literals and copies. The
//! `snap` crate branches on the kind of each tag and mispredicts about once a value. Here both
//! kinds take one path. What then limits speed is that a tag is found only by reading the one
//! before, so two pages are decompressed in step. Together this is over twice as fast.

use std::hint::select_unpredictable;

use keyfold_fold::vectorised;

/// Most tags move fewer bytes than a *chunk*. They move that many anyway, and later tags overwrite
/// the excess.
const SHORT_CHUNK: usize = 32;

/// For text that repeats long stretches, such as URLs. No copy is longer.
const LONG_CHUNK: usize = 64;

/// A longer literal has its length after the tag.
const LONGEST_LITERAL: usize = 60;

/// A block being decompressed: the tags after its length, and room for exactly that length.
pub(super) struct Block<'a> {
    tags: &'a [u8],
    output: &'a mut [u8],
    written: usize,
}

impl<'a> Block<'a> {
    pub(super) fn new(tags: &'a [u8], output: &'a mut [u8]) -> Self {
        Self {
            tags,
            output,
            written: 0,
        }
    }

    /// `None`, here and below, means that the data is not valid.
    #[inline(never)]
    pub(super) fn finish(self) -> Option<()> {
        // Moved field by field into a local, a block stays in registers.
        let mut block = Self { ..self };
        while !block.tags.is_empty() {
            block.step::<SHORT_CHUNK>()?;
        }
        (block.written == block.output.len()).then_some(())
    }

    pub(super) fn finish_with(self, other: Self) -> Option<()> {
        match self.output.len() > 5 * self.tags.len() / 2 {
            true => vectorised(
                #[inline(always)]
                || self.finish_both::<LONG_CHUNK>(other),
            ),
            false => vectorised(
                #[inline(always)]
                || self.finish_both::<SHORT_CHUNK>(other),
            ),
        }
    }

    #[inline(always)]
    fn finish_both<const CHUNK: usize>(self, other: Self) -> Option<()> {
        let (mut one, mut other) = (Self { ..self }, Self { ..other });
        while !one.tags.is_empty() && !other.tags.is_empty() {
            one.step::<CHUNK>()?;
            other.step::<CHUNK>()?;
        }
        Self { ..one }.finish().and(Self { ..other }.finish())
    }

    #[inline(always)]
    fn step<const CHUNK: usize>(&mut self) -> Option<()> {
        if self.short_step::<CHUNK>().is_none() {
            let (read, length) = any_step(self.tags, self.output, self.written)?;
            self.tags = &self.tags[read..];
            self.written += length;
        }
        Some(())
    }

    /// Follows a tag that is short, does not overlap itself and is not near either end. Any other
    /// is left as it is.
    #[inline(always)]
    fn short_step<const CHUNK: usize>(&mut self) -> Option<()> {
        let (&tag, rest) = self.tags.split_first()?;
        let literal: &[u8; CHUNK] = rest.first_chunk()?;
        let Tag {
            length,
            low_mask,
            high,
        } = TAGS[usize::from(tag)];
        let offset = usize::from(u16::from_le_bytes([literal[0], literal[1]]) & low_mask | high);
        let (length, is_literal) = (usize::from(length), tag & 3 == 0);
        let window = self.output.get_mut(..self.written.checked_add(CHUNK)?)?;
        let copied = window[self.written.checked_sub(offset)?..].first_chunk()?;
        if length > select_unpredictable(is_literal, CHUNK.min(LONGEST_LITERAL), offset.min(CHUNK))
        {
            return None;
        }
        *window.last_chunk_mut()? = *select_unpredictable(is_literal, literal, copied);
        self.written += length;
        self.tags = &rest
            [select_unpredictable(is_literal, usize::from(tag >> 2) + 1, usize::from(tag & 3))..];
        Some(())
    }
}

/// Follows the first tag, and says how many bytes it read and wrote.
#[inline(never)]
fn any_step(tags: &[u8], output: &mut [u8], written: usize) -> Option<(usize, usize)> {
    let (&tag, rest) = tags.split_first()?;
    let number = |bytes| {
        Some(
            rest.get(..bytes)?
                .iter()
                .rfold(0, |high, &low| high << 8 | usize::from(low)),
        )
    };
    let (offset, length, read) = match (tag & 3, usize::from(tag >> 2)) {
        (0, short) => {
            let extra = short.saturating_sub(59);
            let length = 1 + if extra == 0 { short } else { number(extra)? };
            let literal = rest.get(extra..extra + length)?;
            output
                .get_mut(written..written + length)?
                .copy_from_slice(literal);
            return Some((1 + extra + length, length));
        }
        (1, bits) => (bits >> 3 << 8 | number(1)?, 4 + (bits & 7), 2),
        (2, bits) => (number(2)?, bits + 1, 3),
        (_, bits) => (number(4)?, bits + 1, 5),
    };
    let start = written.checked_sub(offset).filter(|_| offset > 0)?;
    let output = output.get_mut(start..written + length)?;
    // A copy that overlaps itself repeats a pattern, which doubles with each round.
    let mut filled = offset;
    while filled < output.len() {
        let count = filled.min(output.len() - filled);
        output.copy_within(..count, filled);
        filled += count;
    }
    Some((read, length))
}

/// A copy's offset is the two bytes after the tag, masked, with the `high` bits from the tag.
#[derive(Clone, Copy)]
struct Tag {
    length: u8,
    low_mask: u16,
    high: u16,
}

static TAGS: [Tag; 256] = {
    let mut tags = [Tag {
        length: 0,
        low_mask: 0,
        high: 0,
    }; 256];
    let mut tag = 0;
    while tag < 256 {
        let bits = (tag >> 2) as u8;
        let (length, low_mask, high) = match tag & 3 {
            0 => (bits + 1, 0, 0),
            1 => (4 + (bits & 7), 0xff, (bits as u16) >> 3 << 8),
            2 => (bits + 1, 0xffff, 0),
            // A four-byte offset is never short.
            _ => (u8::MAX, 0, 0),
        };
        tags[tag] = Tag {
            length,
            low_mask,
            high,
        };
        tag += 1;
    }
    tags
};
