//! Numbers with either decimal mark, thousands separators and a unit after them.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use super::Unit;
use crate::DecimalMark;

/// What a number's spelling tells of the decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Evidence {
    /// It has no point or comma.
    None,
    Mark(DecimalMark),
    /// Like 1,234: this may be the decimal mark or separate thousands.
    Either(DecimalMark),
}

impl DecimalMark {
    fn symbol(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    fn other(self) -> Self {
        match self {
            Self::Point => Self::Comma,
            Self::Comma => Self::Point,
        }
    }
}

/// A cell that is spelled like a number.
pub(crate) struct NumberLiteral<'a> {
    text: Cow<'a, str>,
    /// Where the digits and their marks begin and end, and where the exponent ends.
    cuts: [usize; 3],
    pub unit: Option<Unit>,
}

impl<'a> NumberLiteral<'a> {
    pub fn new(text: &'a str) -> Option<Self> {
        let text: Cow<str> = match text.is_ascii() {
            true => text.into(),
            false => text
                .nfkc()
                .map(|c| match c {
                    '\u{2212}' => '-',
                    '\u{2019}' => '\'',
                    c => c,
                })
                .collect::<String>()
                .into(),
        };
        let bytes = text.as_bytes();
        let run = |from: usize, wanted: fn(&u8) -> bool| {
            from + bytes[from..].iter().take_while(|b| wanted(b)).count()
        };
        let past_sign = |at: usize| at + usize::from(matches!(bytes.get(at), Some(b'+' | b'-')));
        let start = past_sign(0);
        let end = text[..run(start, |byte| byte.is_ascii_digit() || b".,' ".contains(byte))].trim_end().len();
        if !bytes[start..end].iter().any(u8::is_ascii_digit) {
            return None;
        }
        let last = match bytes.get(end) {
            Some(b'e' | b'E') => run(past_sign(end + 1), u8::is_ascii_digit),
            _ => end,
        };
        let unit = match text[last..].trim_start() {
            "" => None,
            name => Some(Unit::named(name)?),
        };
        Some(Self { text, cuts: [start, end, last], unit })
    }

    fn digits(&self) -> &str {
        &self.text[self.cuts[0]..self.cuts[1]]
    }

    pub fn evidence(&self) -> Evidence {
        let digits = self.digits();
        let Some(at) = digits.rfind(['.', ',']) else {
            return Evidence::None;
        };
        let mark = if digits.as_bytes()[at] == b'.' { DecimalMark::Point } else { DecimalMark::Comma };
        let (before, after) = (&digits[..at], &digits[at + 1..]);
        let like_thousands = (1..=3).contains(&before.len()) && !before.starts_with('0') && after.len() == 3;
        if before.contains(mark.symbol()) {
            Evidence::Mark(mark.other())
        } else if like_thousands && self.cuts[1] == self.cuts[2] {
            Evidence::Either(mark)
        } else {
            Evidence::Mark(mark)
        }
    }

    /// `None` if the spelling is impossible with this decimal mark.
    pub fn number(&self, mark: DecimalMark) -> Option<f64> {
        let (whole, fraction) = self.digits().split_once(mark.symbol()).unwrap_or((self.digits(), ""));
        let groups = whole.split([mark.other().symbol(), ' ', '\'']);
        let last = groups.clone().count() - 1;
        let mut plain = String::with_capacity(self.text.len() + 2);
        plain.push_str(&self.text[..self.cuts[0]]);
        for (index, group) in groups.enumerate() {
            let fits = match index {
                0 => last == 0 || (1..=3).contains(&group.len()) && !group.starts_with('0'),
                // Indian numbers group by two above the thousands.
                _ => group.len() == 3 || group.len() == 2 && index < last,
            };
            plain.push_str(fits.then_some(group)?);
        }
        plain.extend([".", fraction, &self.text[self.cuts[1]..self.cuts[2]]]);
        fast_float2::parse(plain).ok()
    }
}

/// Whether the text is a number in any spelling.
pub(crate) fn is_number(text: &str) -> bool {
    let marks = [DecimalMark::Point, DecimalMark::Comma];
    NumberLiteral::new(text).is_some_and(|spelled| marks.iter().any(|&mark| spelled.number(mark).is_some()))
}

/// Whether the text is digits alone, as a numbered id is.
pub(crate) fn is_whole_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A number with commas or typographic signs, spelled plainly. One like `1,234` could be either
/// of two, unless it is a `coordinate`; that may also be like `12.5° S`.
pub(super) fn respell(text: &str, coordinate: impl Fn() -> bool) -> Option<String> {
    let bare = text.trim_end_matches(['N', 'S', 'E', 'W']).trim_end_matches(['°', ' ']);
    let unusual = bare.len() < text.len() || text.contains(',') || !text.is_ascii();
    let spelled = NumberLiteral::new(unusual.then_some(bare)?).filter(|spelled| spelled.unit.is_none())?;
    let number = match spelled.evidence() {
        _ if bare.len() < text.len() && !coordinate() => None,
        Evidence::None => spelled.number(DecimalMark::Point),
        Evidence::Either(DecimalMark::Comma) if !coordinate() => None,
        Evidence::Mark(mark) | Evidence::Either(mark) => spelled.number(mark),
    }?;
    Some(if text.ends_with(['S', 'W']) { -number } else { number }.to_string())
}

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// The number that the highest `length` bytes of a word spell, if they are all digits. The rest are 0.
#[inline]
pub(crate) fn digits_in_word(word: u64, length: usize) -> Option<u32> {
    let digits = word ^ (ZEROS << (64 - 8 * length));
    if (digits | digits.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080 != 0 {
        return None;
    }
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as u32)
}

/// Like [`digits_in_word`], with at most one point among the digits.
#[inline]
pub(crate) fn decimal_in_word(word: u64, length: usize) -> Option<f32> {
    const POWERS: [f32; 9] = [1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1.0, 1.0];
    let other = word ^ u64::from_le_bytes([b'.'; 8]);
    let points = other.wrapping_sub(0x0101_0101_0101_0101) & !other & 0x8080_8080_8080_8080;
    let place = points.trailing_zeros() / 8;
    let after = u64::MAX.unbounded_shl(8 * place);
    // Whole numbers come among the others at random, so a branch would often be mispredicted.
    let (digits, length) = std::hint::select_unpredictable(
        (points == 0) | (length == 1),
        (word, length),
        ((word & !after) << 8 | word & (after << 8), length - 1),
    );
    // Seven digits and each power are exact, so the quotient is rounded just once.
    Some(digits_in_word(digits, length)? as f32 / POWERS[place as usize])
}
