//! Finds separators and quotes 64 bytes at a time, as one bit for each byte.

use memchr::memchr;
use wide::u8x16;

use super::delimited::Dialect;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Quoting {
    None,
    /// Quotes only wrap whole fields, which hold no quote or line break.
    Simple,
    Full,
}

#[inline(always)]
fn marks(bytes: &[u8; 64], wanted: u8) -> u64 {
    let parts = bytes.as_chunks().0.iter().map(|&part| u8x16::from_array(part).simd_eq(u8x16::splat(wanted)));
    parts.enumerate().fold(0, |bits, (index, found)| bits | u64::from(found.to_bitmask()) << (16 * index))
}

/// The quotes, and the bytes from each opening quote up to its closing one. `before` is the second of
/// these for the bytes before.
#[inline(always)]
pub(super) fn within_quotes(bytes: &[u8; 64], before: u64) -> (u64, u64) {
    let quotes = marks(bytes, b'"');
    (quotes, [1, 2, 4, 8, 16, 32].iter().fold(quotes ^ before >> 63, |bits, shift| bits ^ bits << shift))
}

/// How many bytes come before the first quote, backslash or control character, or a few less.
#[inline(always)]
pub(super) fn json_text_length(bytes: &[u8]) -> usize {
    let is_special = |part: u8x16| {
        part.simd_eq(u8x16::splat(b'"'))
            | part.simd_eq(u8x16::splat(b'\\'))
            | part.min(u8x16::splat(0x1f)).simd_eq(part)
    };
    let mut length = 0;
    for &part in bytes.as_chunks().0 {
        match is_special(u8x16::from_array(part)).to_bitmask() {
            0 => length += 16,
            found => return length + found.trailing_zeros() as usize,
        }
    }
    length
}

impl Dialect {
    #[inline(always)]
    pub(super) fn field_ends(self, bytes: &[u8; 64]) -> u64 {
        marks(bytes, self.separator) | marks(bytes, self.newline)
    }

    /// Of text that begins with a record.
    pub(super) fn quoting(self, text: &[u8]) -> Quoting {
        if memchr(b'"', text).is_none() {
            return Quoting::None;
        }
        let (whole, rest) = text.as_chunks();
        let mut last = [self.newline; 64];
        last[..rest.len()].copy_from_slice(rest);
        let mut inside = 0;
        // Each holds in its lowest bit what was so of the byte before the piece.
        let (mut was_end, mut was_closing, mut was_return) = (1, 0, 0);
        let is_simple = whole.iter().chain([&last]).all(|piece| {
            let quotes;
            (quotes, inside) = within_quotes(piece, inside);
            let ends = self.field_ends(piece) & !inside;
            let (opening, closing) = (quotes & inside, quotes & !inside);
            let after_closing = closing << 1 | was_closing;
            let returns = after_closing & !ends & marks(piece, b'\r');
            let strays = inside & marks(piece, self.newline)
                | opening & !(ends << 1 | was_end)
                | (after_closing & !returns | returns << 1 | was_return) & !ends;
            [was_end, was_closing, was_return] = [ends, closing, returns].map(|bits| bits >> 63);
            strays == 0
        });
        if is_simple { Quoting::Simple } else { Quoting::Full }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoting_is_simple_only_around_whole_fields_on_one_line() {
        let dialect = Dialect { separator: b',', newline: b'\n' };
        let simple = ["\"a\",1,\"\"\r\n\"b\"", "\"a,b\",\",\""].map(|text| (text, Quoting::Simple));
        let full =
            ["\"a,\"b\"", "\"a\nb\"", "\"a\"\"b\"", " \"a\"", "\"a\" b", "a\"b\"", "\"a", "\"a\"\r\r\n"]
                .map(|text| (text, Quoting::Full));
        for (text, expected) in simple.into_iter().chain(full) {
            for offset in 50..70 {
                assert_eq!(
                    dialect.quoting(format!("{},{text}", "x".repeat(offset)).as_bytes()),
                    expected,
                    "{text}"
                );
            }
        }
    }
}
