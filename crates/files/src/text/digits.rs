//! Reads the commonest spellings of numbers eight digits at a time.
//!
//! Each function is given `length` bytes at the start of a longer slice, and may look past them.
//! `None` only means that a general parser must decide.

const EACH: u64 = u64::MAX / 0xff;
const POWERS: [u64; 20] = {
    let (mut powers, mut exponent) = ([1; 20], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// Eight bytes, each digit as its value.
#[inline(always)]
fn load(bytes: &[u8], at: usize) -> Option<u64> {
    let word = bytes.get(at..)?.first_chunk()?;
    Some(u64::from_le_bytes(*word) ^ (EACH * u64::from(b'0')))
}

/// Sets the top bit of the first byte that is no digit, and of none before it.
#[inline(always)]
fn others(word: u64) -> u64 {
    (word.wrapping_add(EACH * (0x7f - 9)) | word) & (EACH << 7)
}

/// The value of the first `count` digits of `word`, from one to eight.
#[inline(always)]
fn value(word: u64, count: usize) -> Option<u64> {
    let word = word << (64 - 8 * count);
    let pairs = (word.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_ffff_0000_ffff;
    (others(word) == 0).then_some(fours.wrapping_mul(1 + (10_000 << 32)) >> 32)
}

#[inline(always)]
fn part(bytes: &[u8], at: usize, count: usize) -> Option<u64> {
    value(load(bytes, at)?, count)
}

/// From 1 to 19 digits.
#[inline(always)]
fn unsigned(bytes: &[u8], at: usize, count: usize) -> Option<u64> {
    match count {
        1..=8 => part(bytes, at, count),
        9..=16 => Some(part(bytes, at, count - 8)? * POWERS[8] + part(bytes, at + count - 8, 8)?),
        17..=19 => {
            let high = part(bytes, at, count - 16)? * POWERS[8] + part(bytes, at + count - 16, 8)?;
            Some(high * POWERS[8] + part(bytes, at + count - 8, 8)?)
        }
        _ => None,
    }
}

/// How many digits stand at `at`.
#[inline(always)]
pub(crate) fn run(bytes: &[u8], at: usize) -> Option<usize> {
    let mut count = 0;
    loop {
        let found = others(load(bytes, at + count)?);
        if found != 0 {
            return Some(count + found.trailing_zeros() as usize / 8);
        }
        count += 8;
    }
}

/// Digits, perhaps after a minus sign.
#[inline(always)]
pub(crate) fn integer(bytes: &[u8], length: usize) -> Option<i64> {
    let sign = usize::from(*bytes.first()? == b'-');
    let magnitude = i64::try_from(unsigned(bytes, sign, length.checked_sub(sign)?)?).ok()?;
    Some(if sign == 1 { -magnitude } else { magnitude })
}

/// Digits, perhaps with a minus sign, and with more digits after a `point`.
#[inline(always)]
pub(crate) fn double(bytes: &[u8], length: usize, point: u8) -> Option<f64> {
    let sign = usize::from(*bytes.first()? == b'-');
    let count = length.checked_sub(sign).filter(|&count| count <= 17)?;
    let whole = run(bytes, sign)?.min(count);
    let (mut digits, mut scale) = (unsigned(bytes, sign, whole)?, 0);
    if whole < count {
        scale = count - whole - 1;
        let fraction = unsigned(bytes, sign + whole + 1, scale)?;
        (bytes[sign + whole] == point).then_some(())?;
        digits = digits * POWERS[scale] + fraction;
    }
    // Dividing two exact doubles rounds as reading the text would.
    let magnitude = digits as i64 as f64 / POWERS[scale] as i64 as f64;
    let signed = f64::from_bits(magnitude.to_bits() | (sign as u64) << 63);
    (digits <= 1 << f64::MANTISSA_DIGITS).then_some(signed)
}
