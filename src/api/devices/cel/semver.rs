//! The `semver` type.

use super::values::opaque;
use crate::model::Name;

/// The derived order is that of precedence, in which build metadata plays no part.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Semver {
    pub numbers: [u64; 3],
    is_release: bool,
    prerelease: Vec<Identifier>,
}
opaque!(Semver, "kubernetes.Semver");

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Identifier {
    Number(u64),
    Word(Name),
}

impl Semver {
    pub fn parse(text: &str) -> Option<Semver> {
        let (text, build) = text.split_once('+').unwrap_or((text, "none"));
        let (core, prerelease) = text.split_once('-').map_or((text, None), |(core, rest)| (core, Some(rest)));
        let numbers = core.split('.').map(number).collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let prerelease: Vec<_> =
            prerelease.into_iter().flat_map(|rest| rest.split('.')).map(identifier).collect::<Option<_>>()?;
        build.split('.').all(is_word).then_some(Semver { numbers, is_release: prerelease.is_empty(), prerelease })
    }

    /// Also takes a leading `v`, leading zeros, and a missing minor or patch number.
    pub fn parse_loosely(text: &str) -> Option<Semver> {
        let parts = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(|part| {
            let trimmed = part.trim_start_matches('0');
            let needs_zero = !trimmed.starts_with(|c: char| c.is_ascii_digit());
            if part.len() > 1 { format!("{}{trimmed}", if needs_zero { "0" } else { "" }) } else { part.to_owned() }
        });
        let mut parts: Vec<_> = parts.collect();
        if parts.len() < 3 && text.contains(['+', '-']) {
            return None;
        }
        parts.resize(3, "0".to_owned());
        Semver::parse(&parts.join("."))
    }

    /// Roughly its length as text.
    pub fn size(&self) -> usize {
        self.prerelease.iter().map(|part| if let Identifier::Word(word) = part { 8 + word.len() } else { 8 }).sum()
    }
}

fn number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| text == "0" || !text.starts_with(['0', '+']))
}

fn identifier(text: &str) -> Option<Identifier> {
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        number(text).map(Identifier::Number)
    } else {
        is_word(text).then(|| Identifier::Word(text.into()))
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}
