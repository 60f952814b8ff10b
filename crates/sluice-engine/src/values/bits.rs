//! Builds bitmaps a word at a time, which lets the compiler test several values in one instruction.

use polars_arrow::bitmap::Bitmap;

pub fn bits_of<T>(values: &[T], test: impl FnMut(&T) -> bool) -> Bitmap {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has just been asked for this feature.
        return unsafe { pack_with_avx2(values, test) };
    }
    pack(values, test)
}

/// Compiles [`pack`] with AVX2, because baseline x86-64 has no vector comparison of 64-bit integers.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn pack_with_avx2<T>(values: &[T], test: impl FnMut(&T) -> bool) -> Bitmap {
    pack(values, test)
}

#[inline(always)]
fn pack<T>(values: &[T], mut test: impl FnMut(&T) -> bool) -> Bitmap {
    let mut bytes = Vec::with_capacity(values.len() / 8 + 8);
    for group in values.chunks(64) {
        let mut word = 0;
        for (bit, value) in (0_u64..).zip(group) {
            word |= u64::from(test(value)) << bit;
        }
        bytes.extend_from_slice(&u64::to_le_bytes(word));
    }
    Bitmap::from_u8_vec(bytes, values.len())
}
