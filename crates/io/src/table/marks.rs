//! Finds separators and quotes 64 bytes at a time, as one bit for each byte.

use memchr::memchr;
use wide::u8x16;

use super::delimited::Dialect;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Quoting {
    None,
    /// Quotes only wrap whole fields that would not need them, as R and Arrow write text.
    Needless,
    Full,
}

#[inline(always)]
fn marks(bytes: &[u8; 64], wanted: u8) -> u64 {
    let parts = bytes.as_chunks().0.iter().map(|&part| u8x16::from_array(part).simd_eq(u8x16::splat(wanted)));
    parts.enumerate().fold(0, |bits, (index, found)| bits | u64::from(found.to_bitmask()) << (16 * index))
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
        // Each holds in its lowest bit what was so of the byte before the piece.
        let (mut was_inside, mut was_end, mut was_closing, mut was_return) = (0_u64, 1, 0, 0);
        let needless = whole.iter().chain([&last]).all(|piece| {
            let (quotes, ends) = (marks(piece, b'"'), self.field_ends(piece));
            let inside =
                [1, 2, 4, 8, 16, 32].iter().fold(quotes ^ was_inside, |bits, shift| bits ^ bits << shift);
            let (opening, closing) = (quotes & inside, quotes & !inside);
            let after_closing = closing << 1 | was_closing;
            let returns = after_closing & !ends & marks(piece, b'\r');
            let strays = inside & ends
                | opening & !(ends << 1 | was_end)
                | (after_closing & !returns | returns << 1 | was_return) & !ends;
            [was_inside, was_end, was_closing, was_return] =
                [inside, ends, closing, returns].map(|bits| bits >> 63);
            strays == 0
        });
        if needless { Quoting::Needless } else { Quoting::Full }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_are_needless_only_around_whole_plain_fields() {
        let dialect = Dialect { separator: b',', newline: b'\n' };
        let needless = ["\"a\",1,\"\"\r\n\"b\""].map(|text| (text, Quoting::Needless));
        let full = ["\"a,b\"", "\"a\nb\"", "\"a\"\"b\"", " \"a\"", "\"a\" b", "a\"b\"", "\"a", "\"a\"\r\r\n"]
            .map(|text| (text, Quoting::Full));
        for (text, expected) in needless.into_iter().chain(full) {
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
