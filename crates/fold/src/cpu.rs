//! Safe ways to what the processor can do: vectors chosen at run time, prefetches, and loops
//! without a bounds check for each row.
#![allow(unsafe_code)]

use arrow::buffer::BooleanBuffer;

#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
enum Vectors {
    Baseline,
    Avx2,
    Avx512,
}

#[cfg(target_arch = "x86_64")]
static VECTORS: std::sync::LazyLock<Vectors> = std::sync::LazyLock::new(|| {
    macro_rules! has {
        ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    if !has!("avx2", "bmi1", "bmi2", "lzcnt") {
        Vectors::Baseline
    } else if has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl") {
        Vectors::Avx512
    } else {
        Vectors::Avx2
    }
});

/// Runs `kernel` compiled for the widest vectors of this processor. The closure must be marked
/// `#[inline(always)]`, and so must what it calls.
#[inline(always)]
pub fn vectorised<R>(kernel: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,bmi1,bmi2,lzcnt")]
        fn with_avx512<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
        fn with_avx2<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }

        match *VECTORS {
            // SAFETY: each feature that the function enables was detected.
            Vectors::Avx512 => return unsafe { with_avx512(kernel) },
            // SAFETY: as above.
            Vectors::Avx2 => return unsafe { with_avx2(kernel) },
            Vectors::Baseline => {}
        }
    }
    kernel()
}

/// Asks for `items[index]` to be brought into the cache. Any index will do.
#[inline(always)]
pub(crate) fn prefetch<T>(items: &[T], index: usize) {
    let address = items.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Indexes that were checked all at once, which lets a loop over them unroll and saves a third of
/// its instructions.
#[derive(Clone, Copy)]
pub(crate) struct Targets<'a> {
    indexes: &'a [u32],
    /// Every index is below it.
    limit: usize,
}

impl<'a> Targets<'a> {
    pub fn below(indexes: &'a [u32], limit: usize) -> Self {
        assert!(all_below(indexes, limit), "a row has no state");
        Self { indexes, limit }
    }

    pub fn indexes(self) -> &'a [u32] {
        self.indexes
    }

    pub fn chunks(self, size: usize) -> impl Iterator<Item = Self> {
        let chunks = self.indexes.chunks(size);
        chunks.map(move |indexes| Self { indexes, ..self })
    }
}

/// Calls `update` with the state at each target and the value beside it.
#[inline(always)]
pub(crate) fn update_each<S, V: Copy>(
    states: &mut [S],
    Targets { indexes, limit }: Targets,
    values: &[V],
    update: impl Fn(&mut S, V),
) {
    // A shorter loop is up to a third slower, depending on where in a cache line it starts.
    const UNROLLED: usize = 8;
    assert!(limit <= states.len(), "a row has no state");
    let mut update = |(&index, &value): (&u32, &V)| {
        // SAFETY: every index is below the limit, which is within the states.
        update(unsafe { states.get_unchecked_mut(index as usize) }, value);
    };
    let (index_runs, last_indexes) = indexes.as_chunks::<UNROLLED>();
    let (value_runs, last_values) = values[..indexes.len()].as_chunks::<UNROLLED>();
    for (indexes, values) in index_runs.iter().zip(value_runs) {
        (0..UNROLLED).for_each(|row| update((&indexes[row], &values[row])));
    }
    last_indexes.iter().zip(last_values).for_each(update);
}

/// Appends the entry at each index, or gives `None` if there is an index without one.
pub fn gather<T: Copy>(entries: &[T], indexes: &[u32], out: &mut Vec<T>) -> Option<()> {
    // SAFETY: it is only called once every index is found to be in bounds.
    let entry = |&index: &u32| unsafe { *entries.get_unchecked(index as usize) };
    all_below(indexes, entries.len()).then(|| out.extend(indexes.iter().map(entry)))
}

pub(crate) fn all_below(indexes: &[u32], limit: usize) -> bool {
    let greatest = vectorised(
        #[inline(always)]
        || {
            indexes
                .iter()
                .fold(0, |greatest, &index| index.max(greatest))
        },
    );
    indexes.is_empty() || (greatest as usize) < limit
}

/// Which of `values` pass a test that needs no branch.
#[inline(always)]
pub(crate) fn passing<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    passing_pairs(values, values, |value, _| test(value))
}

/// As [`passing`], for values side by side.
#[inline(always)]
pub(crate) fn passing_pairs<T: Copy>(
    values: &[T],
    others: &[T],
    test: impl Fn(T, T) -> bool,
) -> BooleanBuffer {
    let mut words = vec![0u64; values.len().div_ceil(64)];
    let chunks = words
        .iter_mut()
        .zip(values.chunks(64).zip(others.chunks(64)));
    vectorised(
        #[inline(always)]
        move || {
            for (word, (values, others)) in chunks {
                let mut flags = [0u8; 64];
                for (flag, (&value, &other)) in flags.iter_mut().zip(values.iter().zip(others)) {
                    *flag = test(value, other).into();
                }
                // The product gathers the lowest bit of each of eight bytes in its highest byte.
                let bits = |eight: &[u8; 8]| {
                    u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56
                };
                *word = flags
                    .as_chunks()
                    .0
                    .iter()
                    .rfold(0, |high, eight| high << 8 | bits(eight));
            }
        },
    );
    BooleanBuffer::new(words.into(), 0, values.len())
}
