//! Loops compiled for each width of vector instructions, and chosen at run time.
//!
//! Rust never fuses or reorders floating-point operations, so every width gives the same bits.

#![allow(unsafe_code)]

use std::{
    mem::MaybeUninit,
    str::FromStr,
    sync::{
        LazyLock,
        atomic::{AtomicU8, Ordering},
    },
};

/// The vector instructions that loops may use. All widths give the same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// What every processor of the architecture has.
    Baseline,
    Avx2,
    Avx512,
}

impl FromStr for Width {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "baseline" => Ok(Width::Baseline),
            "avx2" => Ok(Width::Avx2),
            "avx512" => Ok(Width::Avx512),
            _ => Err("the widths are baseline, avx2 and avx512"),
        }
    }
}

/// Never more than the processor has.
static CHOSEN: LazyLock<AtomicU8> = LazyLock::new(|| AtomicU8::new(supported() as u8));

/// From now on, this process uses nothing wider.
pub fn limit(width: Width) {
    CHOSEN.fetch_min(width as u8, Ordering::Relaxed);
}

fn supported() -> Width {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        if has!("avx2") && has!("bmi1") && has!("popcnt") {
            let has_avx512 = has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
            return if has_avx512 { Width::Avx512 } else { Width::Avx2 };
        }
    }
    Width::Baseline
}

macro_rules! loops {
    ($module:ident $(, $features:literal)?) => {
        mod $module {
            use super::MaybeUninit;

            $(#[target_feature(enable = $features)])?
            pub fn fill<I: Iterator>(slots: &mut [MaybeUninit<I::Item>], items: I) -> usize {
                let mut filled = 0;
                for (slot, item) in slots.iter_mut().zip(items) {
                    slot.write(item);
                    filled += 1;
                }
                filled
            }

            $(#[target_feature(enable = $features)])?
            pub fn fold<I: Iterator, S>(items: I, mut state: S, mut step: impl FnMut(S, I::Item) -> S) -> S {
                for item in items {
                    state = step(state, item);
                }
                state
            }

            $(#[target_feature(enable = $features)])?
            pub fn run<T>(work: impl FnOnce() -> T) -> T {
                work()
            }
        }
    };
}

loops!(baseline);
#[cfg(target_arch = "x86_64")]
loops!(avx2, "avx2,bmi1,popcnt");
#[cfg(target_arch = "x86_64")]
loops!(avx512, "avx2,bmi1,popcnt,avx512f,avx512bw,avx512dq,avx512vl");

macro_rules! widest {
    ($($call:tt)*) => {
        // SAFETY: `CHOSEN` names only instructions that the processor has.
        match CHOSEN.load(Ordering::Relaxed) {
            #[cfg(target_arch = "x86_64")]
            chosen if chosen == Width::Avx512 as u8 => unsafe { avx512::$($call)* },
            #[cfg(target_arch = "x86_64")]
            chosen if chosen == Width::Avx2 as u8 => unsafe { avx2::$($call)* },
            _ => baseline::$($call)*,
        }
    };
}

/// An iterator's usual endings, at the widest width. Only what is inlined into them gains.
pub trait Wide: ExactSizeIterator + Sized {
    fn collect_wide(self) -> Vec<Self::Item> {
        let mut items = Vec::with_capacity(self.len());
        let filled = widest!(fill(items.spare_capacity_mut(), self));
        // SAFETY: `fill` wrote that many slots, from the first.
        unsafe { items.set_len(filled) };
        items
    }

    fn fold_wide<S>(self, start: S, step: impl FnMut(S, Self::Item) -> S) -> S {
        widest!(fold(self, start, step))
    }

    fn for_each_wide(self, mut visit: impl FnMut(Self::Item)) {
        self.fold_wide((), move |(), item| visit(item))
    }

    /// Without stopping early, which would keep the loop from vector units.
    fn any_wide(self, test: impl Fn(Self::Item) -> bool) -> bool {
        self.fold_wide(false, move |any, item| any | test(item))
    }
}

impl<I: ExactSizeIterator> Wide for I {}

/// Runs a closure at the widest width. It must be marked `#[inline(always)]`, as must all that it calls.
pub fn widely<T>(work: impl FnOnce() -> T) -> T {
    widest!(run(work))
}

/// Begins to bring a value into the cache, if there is one at this position.
#[inline(always)]
pub fn prefetch<T>(values: &[T], position: usize) {
    let _address = values.as_ptr().wrapping_add(position);
    // SAFETY: every x86-64 processor has the instruction, and it faults at no address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast())
    };
}
