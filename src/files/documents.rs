//! From YAML or JSON text to values.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::budget::BudgetBreach;

use super::aliases;

/// The same as the JSON parser's.
const MAX_DEPTH: usize = 128;

/// The documents in YAML or JSON text, without empty documents and without fields that are `null`.
pub fn documents(text: &str) -> Result<Vec<Value>, String> {
    let documents = if text.trim_start().starts_with(['{', '[']) {
        // YAML's flow style starts the same way, but seldom goes on with a quote.
        let quoted = text.trim_start_matches(|c: char| c.is_whitespace() || c == '{' || c == '[').starts_with('"');
        json_documents(text)
            .or_else(|in_json| yaml_documents(text).map_err(|in_yaml| if quoted { in_json } else { in_yaml }))
    } else {
        yaml_documents(text)
    };
    Ok(documents?.into_iter().map(|document| document.0).filter(|value| !value.is_null()).collect())
}

fn json_documents(text: &str) -> Result<Vec<Tidy>, String> {
    let documents: Result<_, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
    documents.map_err(|error| match error.to_string() {
        problem if problem.starts_with("recursion limit") => format!("line {}: {}", error.line(), too_deep()),
        problem => format!("is not valid JSON: {problem}"),
    })
}

fn yaml_documents(text: &str) -> Result<Vec<Tidy>, String> {
    aliases::check(text)?;
    // The parser's own budgets lie above what the caller's limit on size and the limits on aliases let through.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: 2 * text.len() + aliases::MAX_VALUES,
            max_total_scalar_bytes: 2 * text.len() + aliases::MAX_BYTES,
            max_recorded_anchor_events: 4 * (text.len() + aliases::MAX_VALUES),
            max_events: usize::MAX,
            max_documents: usize::MAX,
            max_anchors: usize::MAX,
            max_aliases: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 2 * aliases::MAX_VALUES },
        emit_comments: false,
        with_snippet: false,
        // `n` and `on` are likelier to be names than booleans.
        strict_booleans: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| yaml_problem(&error, text))
}

fn yaml_problem(error: &serde_saphyr::Error, text: &str) -> String {
    use serde_saphyr::Error::{AliasError, Budget};

    let mut cause = error;
    while let AliasError { error, .. } = cause {
        cause = error;
    }
    let line = error.location().map_or(1, |location| location.line());
    let problem = cause.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    match cause {
        Budget { breach: BudgetBreach::Depth { .. }, .. } => format!("line {line}: {}", too_deep()),
        _ if problem.contains("recursion limit") => format!("line {line}: {}", too_deep()),
        _ => format!("is not valid YAML: {problem}{}", likely_cause(text, line as usize)),
    }
}

/// A parser notices these faults a line or two late, and names them in its own terms.
fn likely_cause(text: &str, line: usize) -> String {
    let mut nearby = text.lines().zip(1..=line).skip(line.saturating_sub(3));
    let cause = nearby.find_map(|(text, line)| {
        let cause = match text {
            _ if text.contains("{{") => "is a template; render it first, such as with `helm template`",
            _ if text.starts_with("```") => "has a Markdown fence; remove it",
            _ if text.contains('\u{a0}') => "has a no-break space; use a plain one",
            _ if text.trim_start().starts_with("//") => "has a comment with //; remove it",
            _ => return None,
        };
        Some(format!(". Line {line} {cause}"))
    });
    cause.unwrap_or_default()
}

fn too_deep() -> String {
    format!("is nested deeper than the limit of {MAX_DEPTH} levels")
}

/// A value whose maps have no `null` field, and had no key twice.
struct Tidy(Value);

impl<'de> Deserialize<'de> for Tidy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TidyVisitor).map(Tidy)
    }
}

struct TidyVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $scalar:ty),*) => {
        $(fn $method<E: Error>(self, scalar: $scalar) -> Result<Value, E> {
            Ok(scalar.into())
        })*
    };
}

impl<'de> Visitor<'de> for TidyVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_str: &str, visit_string: String);

    /// Kubernetes' own tools take `2.0` for `2`.
    fn visit_f64<E: Error>(self, number: f64) -> Result<Value, E> {
        Ok(if number.fract() == 0.0 && number.abs() < 1e15 { (number as i64).into() } else { number.into() })
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).map(|item| item.map(|Tidy(value)| value)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if fields.contains_key(&key) {
                return Err(A::Error::custom(format!("the key {key:?} is there twice")));
            }
            if let Tidy(value) = entries.next_value()?
                && !value.is_null()
            {
                fields.insert(key, value);
            }
        }
        Ok(Value::Object(fields))
    }
}
