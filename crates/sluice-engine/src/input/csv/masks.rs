//! Finds given bytes among 64 at a time, with the best instructions that the processor has.

use wide::u8x16;

/// Says which instructions may be used. Only this module can make one that allows more than every processor has.
#[derive(Clone, Copy)]
pub struct Instructions {
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    has_avx2: bool,
}

impl Instructions {
    /// SSE2 on x86-64, and NEON on ARM.
    pub const BASELINE: Self = Self { has_avx2: false };

    /// Runs `work`, compiled for a newer processor if this is one. Those also count bits in one instruction.
    #[inline(always)]
    pub fn with_best<T>(work: impl FnOnce(Self) -> T) -> T {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("popcnt") {
            #[target_feature(enable = "avx2,bmi1,popcnt")]
            fn with_avx2<T>(work: impl FnOnce(Instructions) -> T) -> T {
                work(Instructions { has_avx2: true })
            }
            // SAFETY: these processor features were detected just above.
            return unsafe { with_avx2(work) };
        }
        work(Self::BASELINE)
    }

    /// For each set of bytes in `kinds`, returns a bit mask of where they occur in the 64 bytes from `base`. Bytes past
    /// the end of the text count as line feeds.
    #[inline(always)]
    pub fn byte_masks<const KINDS: usize>(self, bytes: &[u8], base: usize, kinds: [&[u8]; KINDS]) -> [u64; KINDS] {
        let rest = &bytes[base.min(bytes.len())..];
        let padded: [u8; 64];
        let block = match rest.first_chunk() {
            Some(block) => block,
            None => {
                padded = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(b'\n'));
                &padded
            }
        };
        let mut found = [0; KINDS];
        for (found, kind) in found.iter_mut().zip(kinds) {
            *found = self.mask(block, kind);
        }
        found
    }

    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), expect(clippy::unused_self))]
    fn mask(self, block: &[u8; 64], kind: &[u8]) -> u64 {
        let mut found = 0;
        #[cfg(target_arch = "x86_64")]
        if self.has_avx2 {
            use std::arch::x86_64 as x86;
            for (index, lane) in block.as_chunks::<32>().0.iter().enumerate() {
                // SAFETY: the processor has AVX2, and the lane has the 32 bytes that are loaded.
                let bits = unsafe {
                    let (lane, mut equal) =
                        (x86::_mm256_loadu_si256(lane.as_ptr().cast()), x86::_mm256_setzero_si256());
                    for byte in kind {
                        let wanted = x86::_mm256_set1_epi8(byte.cast_signed());
                        equal = x86::_mm256_or_si256(equal, x86::_mm256_cmpeq_epi8(lane, wanted));
                    }
                    x86::_mm256_movemask_epi8(equal)
                };
                found |= u64::from(bits.cast_unsigned()) << (32 * index);
            }
            return found;
        }
        for (index, lane) in block.as_chunks::<16>().0.iter().enumerate() {
            let equal =
                kind.iter().fold(u8x16::ZERO, |equal, byte| equal | u8x16::from(*lane).simd_eq(u8x16::splat(*byte)));
            found |= u64::from(equal.to_bitmask()) << (16 * index);
        }
        found
    }
}
