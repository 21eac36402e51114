//! Damage to text and bytes.

use super::Damage;

/// At the edges of the integer types, of Unix time in seconds and milliseconds, and of the calendar.
pub(super) const NUMBERS: [&str; 22] = [
    "0",
    "1",
    "-1",
    "2",
    "3",
    "100",
    "2147483647",
    "2147483648",
    "-2147483648",
    "4294967295",
    "4294967296",
    "253402300799",
    "9223372036854775",
    "-9223372036854775",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "340282366920938463463374607431768211456",
    "1e308",
    "1e-308",
    "0.5",
    "-0.0",
];
const VALUES: [&str; 24] = [
    "",
    "true",
    "default",
    "NaN",
    "inf",
    "8Ei",
    "1e99",
    "1n",
    "100%",
    "0%",
    "0s",
    "1ms",
    "52000w",
    "never",
    "0000-01-01T00:00:00Z",
    "-009999-01-03T00:00:00Z",
    "1969-12-31T23:59:59.999999999Z",
    "2016-12-31T23:59:60Z",
    "9999-12-30T22:00:00Z",
    "9999-12-31T23:59:59-23:59",
    "4294967295-4294967295:59:59",
    "(a*)*{1000}{1000}",
    "kubernetes.io/hostname",
    "nvidia.com/gpu",
];
/// Characters of several bytes, ones whose case has another length, controls, and the syntax of our formats.
const SPLINTERS: [&str; 44] = [
    "é", "日", "🦀", "İ", "ß", "\u{301}", "\u{a0}", "\u{202e}", "\u{feff}", "\u{2028}", "１", "\0", "\x1b[2J", "\r",
    "\n", "\t", " ", ",", ";", "|", ":", ": ", "=", "/", "-", "+", ".", "%", "\"", "'", "\\", "#", "(", ")", "[", "]",
    "{", "}", "&a ", "*a", "<<: ", "!!", "\n---\n", "```",
];

impl Damage {
    /// Something that a field might be given.
    pub fn odd_text(&mut self) -> String {
        match self.rng.u8(..10) {
            0..4 => self.pick(&NUMBERS).to_string(),
            4..8 => self.pick(&VALUES).to_string(),
            8 => self.pick(&SPLINTERS).repeat(self.rng.usize(1..400)),
            _ => (0..self.rng.usize(..12)).map(|_| self.rng.char(..)).collect(),
        }
    }

    /// The text with a few edits.
    pub fn text(&mut self, sample: &str) -> String {
        let mut text = sample.to_owned();
        for _ in 0..1 + self.rng.u8(..3) * self.rng.u8(..2) {
            let at = text.floor_char_boundary(self.rng.usize(..=text.len()));
            let near = text.ceil_char_boundary(text.len().min(at + self.rng.usize(1..9)));
            let (range, new) = match self.rng.u8(..12) {
                0..4 => (run_at(&text, at, |c| c.is_ascii_digit()), self.pick(&NUMBERS).to_string()),
                4..6 => (run_at(&text, at, |c| c.is_alphanumeric() || "-:./".contains(c)), self.odd_text()),
                6 | 7 => (at..at, self.pick(&SPLINTERS).to_string()),
                8 => (at..near, self.pick(&SPLINTERS).to_string()),
                9 => (if self.one_in(2) { at..near } else { at..text.len() }, String::new()),
                10 => (at..at, self.odd_text()),
                _ => {
                    let line = run_at(&text, at, |c| c != '\n');
                    (line.clone(), vec![&text[line]; 2 * self.rng.usize(..2)].join("\n"))
                }
            };
            self.note(format!("{:?} at {} becomes {new:?}", &text[range.clone()], range.start));
            text.replace_range(range, &new);
        }
        text
    }

    /// The text with edits, in some encoding and perhaps not valid in it; or mere noise.
    pub fn bytes(&mut self, sample: &str) -> Vec<u8> {
        let text = self.text(sample);
        let mut bytes: Vec<u8> = match self.rng.u8(..16) {
            0 => return (0..self.rng.usize(..200)).map(|_| self.rng.u8(..)).collect(),
            1 => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            2 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
            3 => text.chars().map(|c| c as u8).collect(),
            4 => (self.pick(&["[", "{\"a\":", "- ", "? "]).repeat(20_000) + &text).into_bytes(),
            _ => text.into_bytes(),
        };
        if self.one_in(8) && !bytes.is_empty() {
            let at = self.rng.usize(..bytes.len());
            if self.one_in(2) { bytes[at] = self.rng.u8(..) } else { bytes.truncate(at) }
        }
        bytes
    }
}

/// The run of such characters at or after `at`.
fn run_at(text: &str, at: usize, belongs: fn(char) -> bool) -> std::ops::Range<usize> {
    let inside = text[at..].find(belongs).map_or(at, |offset| at + offset);
    text[..inside].trim_end_matches(belongs).len()..text.len() - text[inside..].trim_start_matches(belongs).len()
}
