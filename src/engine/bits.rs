//! Builds bitmaps a word at a time, which lets the compiler drop the branches.

use polars_arrow::bitmap::Bitmap;

#[inline]
pub fn bits_of<T>(values: &[T], mut test: impl FnMut(&T) -> bool) -> Bitmap {
    let mut bytes = Vec::with_capacity(values.len().div_ceil(8));
    let mut pack =
        |eight: &[T]| eight.iter().enumerate().fold(0, |byte, (bit, value)| byte | u8::from(test(value)) << bit);
    let (whole, rest) = values.as_chunks::<8>();
    bytes.extend(whole.iter().map(|eight| pack(eight)));
    bytes.push(pack(rest));
    Bitmap::from_u8_vec(bytes, values.len())
}
