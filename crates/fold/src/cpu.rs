//! Safe ways to what the processor can do: vectors chosen at run time, prefetches, and loops
//! without a bounds check for each row.
#![allow(unsafe_code)]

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

        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
        {
            if is_x86_feature_detected!("avx512f")
                && is_x86_feature_detected!("avx512bw")
                && is_x86_feature_detected!("avx512cd")
                && is_x86_feature_detected!("avx512dq")
                && is_x86_feature_detected!("avx512vl")
            {
                // SAFETY: each feature that the function enables was just detected.
                return unsafe { with_avx512(kernel) };
            }
            // SAFETY: as above.
            return unsafe { with_avx2(kernel) };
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

/// Calls `update` with the state at each index and the value beside it. The indexes are checked
/// all at once beforehand, which lets the loop unroll and saves a third of its instructions.
#[inline(always)]
pub(crate) fn update_each<S, V>(
    states: &mut [S],
    indexes: &[u32],
    values: impl Iterator<Item = V>,
    update: impl Fn(&mut S, V),
) {
    assert!(all_below(indexes, states.len()), "a row has no state");
    indexes.iter().zip(values).for_each(|(&index, value)| {
        // SAFETY: every index was just found to be in bounds.
        update(unsafe { states.get_unchecked_mut(index as usize) }, value);
    });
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
