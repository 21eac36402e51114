//! Regular expressions, as far as Go and the `regex` crate read them alike.
//!
//! Patterns are ASCII: Unicode classes can take milliseconds each to compile, and Go's `\d`, `\w` and `\b` are ASCII.

use cel::ExecutionError;
use regex::bytes::{Regex, RegexBuilder};

use super::meter::Meter;
use crate::model::HashMap;

/// Nothing else interrupts an evaluation, and no operator absorbs this error.
pub const UNSUPPORTED_PATTERN: ExecutionError = ExecutionError::Interrupted;

/// The literals of one expression, compiled ahead.
pub struct Patterns(HashMap<String, Pattern>);

struct Pattern {
    regex: Regex,
    /// Roughly how many states a search may hold at once.
    states: u64,
}

impl Patterns {
    pub fn compile(literals: Vec<String>) -> Result<Patterns, ExecutionError> {
        let meter = Meter::default();
        let compiled = literals.into_iter().map(|text| Pattern::compile(&text, &meter).map(|pattern| (text, pattern)));
        compiled.collect::<Result<_, _>>().map(Patterns)
    }

    /// The first `most` matches.
    pub fn find<'t>(
        &self,
        pattern: &str,
        text: &'t str,
        most: usize,
        meter: &Meter,
    ) -> Result<Vec<&'t str>, ExecutionError> {
        let pattern = match self.0.get(pattern) {
            Some(literal) => literal,
            None => &Pattern::compile(pattern, meter)?,
        };
        meter.charge(text.len() as u64 / 16)?;
        // An ASCII pattern cannot tell other characters apart, so one byte stands for each.
        let bytes: Vec<u8> = text.chars().map(|c| u32::from(c).min(0x80) as u8).collect();
        let starts: Vec<usize> = text.char_indices().map(|(start, _)| start).chain([text.len()]).collect();
        let (mut matches, mut found, mut searched) = (pattern.regex.find_iter(&bytes), Vec::new(), 0);
        while found.len() < most {
            meter.charge(2 + (bytes.len() - searched) as u64 * pattern.states / 8)?;
            let Some(next) = matches.next() else { break };
            found.push(&text[starts[next.start()]..starts[next.end()]]);
            searched = next.end();
        }
        Ok(found)
    }
}

impl Pattern {
    fn compile(text: &str, meter: &Meter) -> Result<Pattern, ExecutionError> {
        let length = text.len() as u64;
        meter.charge(length)?;
        if !is_portable(text) {
            return Err(UNSUPPORTED_PATTERN);
        }
        // The crate doesn't tell a pattern's size, only whether it is within a limit.
        let mut limit = 4096;
        loop {
            meter.charge(1000 + 20 * length + limit as u64 / 4)?;
            let mut builder = RegexBuilder::new(text);
            match builder.unicode(false).nest_limit(32).size_limit(limit).dfa_size_limit(16 << 10).build() {
                Ok(regex) if text.contains('{') => return Ok(Pattern { regex, states: limit as u64 / 32 }),
                Ok(regex) => return Ok(Pattern { regex, states: 2 + length }),
                Err(regex::Error::CompiledTooBig(_)) => limit *= 4,
                Err(_) => return Err(UNSUPPORTED_PATTERN),
            }
        }
    }
}

/// Refuses what the two dialects both accept, with different meanings.
fn is_portable(pattern: &str) -> bool {
    let (mut rest, mut in_class) = (pattern.as_bytes(), false);
    loop {
        let length = match rest {
            [] => return pattern.is_ascii(),
            [b'\\', b'<' | b'>', ..] | [b'\\', b'b', b'{', ..] => return false,
            [b'\\', next, ..] if next.is_ascii_punctuation() || b" AbBdDfnrsStvwWz".contains(next) => 2,
            [b'\\', ..] => return false,
            [b'[', b':', ..] if in_class => rest.iter().position(|byte| *byte == b']').map_or(1, |end| end + 1),
            [b'[', ..] | [b'&', b'&', ..] | [b'-', b'-', ..] | [b'~', b'~', ..] if in_class => return false,
            [b'[', after @ ..] => {
                in_class = true;
                // A bracket that comes first is a member of the class.
                1 + if after.starts_with(b"^]") { 2 } else { usize::from(after.starts_with(b"]")) }
            }
            [b']', ..] => {
                in_class = false;
                1
            }
            [b'{', after @ ..]
                if !in_class && after.iter().take_while(|c| **c != b'}').take(12).any(|c| *c == b' ') =>
            {
                return false;
            }
            _ => 1,
        };
        rest = &rest[length..];
    }
}
