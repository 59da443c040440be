//! The instructions that not every processor has, chosen at run time.
#![allow(unsafe_code)]

/// Runs `kernel` compiled for the widest vectors of this processor. The closure must be marked
/// `#[inline(always)]`, and so must what it calls.
#[inline(always)]
pub(crate) fn vectorised<R>(kernel: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi2")]
        fn with_avx512<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        #[target_feature(enable = "avx2,bmi2")]
        fn with_avx2<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }

        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
            if is_x86_feature_detected!("avx512f")
                && is_x86_feature_detected!("avx512bw")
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
