//! A label selector as kubectl takes it. The API server applies it to pods, but can't look into a Job's template.

use crate::model::{Name, Operator, Requirement, Selector};

const MAX_BYTES: usize = 4096;
const MAX_NAME: usize = 63;
const MAX_PREFIX: usize = 253;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub text: String,
    pub selector: Selector,
}

impl Selection {
    pub fn parse(text: &str) -> Result<Selection, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("a selector has at most {MAX_BYTES} bytes"));
        }
        if text.trim().is_empty() {
            return Ok(Selection::default());
        }
        let mut is_in_set = false;
        let terms = text.split(|c| {
            is_in_set = c == '(' || is_in_set && c != ')';
            c == ',' && !is_in_set
        });
        let refuse = |term: &str| format!("{term:?} is not like key=value, key!=value, key in (a,b), key or !key");
        let requirements = terms.map(str::trim).map(|term| requirement(term).ok_or_else(|| refuse(term)));
        Ok(Selection { text: text.to_owned(), selector: Selector(requirements.collect::<Result<_, _>>()?) })
    }
}

fn requirement(term: &str) -> Option<Requirement> {
    if let Some(rest) = term.strip_prefix('!') {
        return Some(Requirement { key: key(rest.trim())?, operator: Operator::DoesNotExist });
    }
    let (name, rest) =
        term.split_at(term.find(|c: char| c.is_whitespace() || "=!<>".contains(c)).unwrap_or(term.len()));
    let rest = rest.trim();
    let (sign, operand) = ["==", "=", "!=", ">", "<", "in", "notin", ""]
        .into_iter()
        .find_map(|sign| Some((sign, rest.strip_prefix(sign)?.trim())))?;
    let set = || operand.strip_prefix('(')?.strip_suffix(')')?.split(',').map(value).collect::<Option<Vec<_>>>();
    let number = || value(operand)?.parse().ok();
    let operator = match sign {
        "==" | "=" => Operator::In(vec![value(operand)?]),
        "!=" => Operator::NotIn(vec![value(operand)?]),
        ">" => Operator::GreaterThan(number()?),
        "<" => Operator::LessThan(number()?),
        "in" => Operator::In(set()?),
        "notin" => Operator::NotIn(set()?),
        _ => operand.is_empty().then_some(Operator::Exists)?,
    };
    Some(Requirement { key: key(name)?, operator })
}

fn key(text: &str) -> Option<Name> {
    let is_label = |part: &str| is_word(part) && !part.contains(|c: char| c == '_' || c.is_ascii_uppercase());
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    let has_good_prefix = prefix.is_none_or(|prefix| prefix.len() <= MAX_PREFIX && prefix.split('.').all(is_label));
    (has_good_prefix && is_word(name) && name.len() <= MAX_NAME).then(|| text.into())
}

fn value(text: &str) -> Option<Name> {
    let text = text.trim();
    (text.is_empty() || is_word(text) && text.len() <= MAX_NAME).then(|| text.into())
}

fn is_word(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.chars().all(|c| is_plain(c) || "-_.".contains(c))
}
