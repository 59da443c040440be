//! 32-bit MurmurHash3, as Spark has it.

fn scramble(block: u32) -> u32 {
    block
        .wrapping_mul(0xcc9e_2d51)
        .rotate_left(15)
        .wrapping_mul(0x1b87_3593)
}

fn absorb(hash: u32, block: u32) -> u32 {
    (hash ^ scramble(block))
        .rotate_left(13)
        .wrapping_mul(5)
        .wrapping_add(0xe654_6b64)
}

fn finish(hash: u32, length: usize) -> u32 {
    let hash = hash ^ length as u32;
    let hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    hash ^ hash >> 16
}

/// Unlike in the standard form, each byte after the last whole block is a signed block by itself.
#[inline]
pub fn hash(bytes: &[u8], seed: u32) -> u32 {
    let (blocks, tail) = bytes.as_chunks();
    let blocks = blocks.iter().map(|block| u32::from_le_bytes(*block));
    finish(
        blocks
            .chain(tail.iter().map(|byte| *byte as i8 as u32))
            .fold(seed, absorb),
        bytes.len(),
    )
}
