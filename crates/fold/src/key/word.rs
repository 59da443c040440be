//! The integers that keys are packed into, and their hash.

use arrow::buffer::ScalarBuffer;
use arrow::datatypes::ArrowNativeType;

use super::Keys;

/// A packed key.
pub(crate) trait Word: ArrowNativeType + Eq {
    /// Partitions use the high bits and tables the low ones.
    fn hash(self) -> u64;
    fn keys(words: ScalarBuffer<Self>) -> Keys;
    /// This word with `code` added at bit `shift`.
    fn with(self, code: u64, shift: u32) -> Self;
    /// The 64 bits from bit `shift` on.
    fn at(self, shift: u32) -> u64;
}

/// 2⁶⁴ divided by the golden ratio, which is odd and has well-spread bits.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// Spreads every bit of `value` over the result, with operations that vector units have.
#[inline(always)]
pub(crate) fn mix(value: u64) -> u64 {
    let product = (value ^ value >> 32).wrapping_mul(GOLDEN);
    product ^ product >> 32
}

macro_rules! word {
    ($integer:ty, $form:ident, |$word:ident| $hash:expr) => {
        impl Word for $integer {
            #[inline(always)]
            fn hash(self) -> u64 {
                let $word = self;
                $hash
            }

            fn keys(words: ScalarBuffer<Self>) -> Keys {
                Keys::$form(words)
            }

            #[inline(always)]
            fn with(self, code: u64, shift: u32) -> Self {
                self | (code as Self) << shift
            }

            #[inline(always)]
            fn at(self, shift: u32) -> u64 {
                (self >> shift) as u64
            }
        }
    };
}

word!(u32, HalfWord, |word| mix(word.into()));
word!(u64, Word, |word| mix(word));
word!(u128, DoubleWord, |word| mix(mix(word as u64)
    .wrapping_mul(GOLDEN)
    ^ (word >> 64) as u64));
