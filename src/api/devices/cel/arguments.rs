//! The arguments of a call, and what they make it cost.

use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelOptional, CelString};
use cel::common::value::{CowVal, Val};

use super::meter::weight;
use super::quantity::Quantity;
use super::semver::Semver;

/// An argument, in a form that can be matched.
#[derive(Clone, Copy)]
pub enum Arg<'a, 'v> {
    Bool(bool),
    Int(i64),
    Double(f64),
    Text(&'a str),
    List(&'a [Box<dyn Val + 'v>]),
    Optional(Option<&'a (dyn Val + 'v)>),
    Quantity(Quantity),
    Semver(&'a Semver),
    Other,
}

impl<'a, 'v> Arg<'a, 'v> {
    pub fn of(value: &'a (dyn Val + 'v)) -> Arg<'a, 'v> {
        (value.downcast_ref::<CelString>().map(|text| Arg::Text(text.inner())))
            .or_else(|| value.downcast_ref::<CelBool>().map(|flag| Arg::Bool(*flag.inner())))
            .or_else(|| value.downcast_ref::<CelInt>().map(|number| Arg::Int(*number.inner())))
            .or_else(|| value.downcast_ref::<CelDouble>().map(|number| Arg::Double(*number.inner())))
            .or_else(|| value.downcast_ref::<CelList>().map(|list| Arg::List(list.inner())))
            .or_else(|| value.downcast_ref::<CelOptional>().map(|optional| Arg::Optional(optional.inner())))
            .or_else(|| value.downcast_ref().copied().map(Arg::Quantity))
            .or_else(|| value.downcast_ref().map(Arg::Semver))
            .unwrap_or(Arg::Other)
    }
}

/// What a call costs before its result is weighed. Where work or result can outgrow the arguments, it is a bound.
pub fn cost(name: &str, args: &[Arg<'_, '_>], values: &[CowVal<'_, '_>]) -> u64 {
    let all = values.iter().map(|value| weight(&**value)).sum::<u64>();
    let product = |a: usize, b: usize| (a as u64).saturating_mul(b as u64);
    all.saturating_add(match (name, args) {
        ("lists.range", [Arg::Int(size @ 0..)]) => *size as u64,
        ("replace", [Arg::Text(text), Arg::Text(old), Arg::Text(new), ..]) => {
            product(1 + text.len() / old.len().max(1), 4 + new.len()) / 32
        }
        ("join", [Arg::List(list), Arg::Text(separator)]) => product(list.len(), separator.len()) / 32,
        ("indexOf" | "lastIndexOf", [Arg::Text(text), Arg::Text(part), ..]) => {
            product(text.len(), 64 + part.len()) / 512
        }
        ("split" | "semver" | "isSemver" | "quantity" | "isQuantity", [Arg::Text(text), ..]) => 8 + text.len() as u64,
        ("distinct", [Arg::List(list)]) => product(list.len(), all as usize) / 8,
        ("sets.contains" | "sets.equivalent" | "sets.intersects", [Arg::List(a), Arg::List(b)]) => {
            product(a.len().min(b.len()), all as usize).max(weight(&*values[0]) * weight(&*values[1])) / 4
        }
        ("sort" | "@sortByAssociatedKeys", _) => 4 * all,
        _ => 0,
    })
}
