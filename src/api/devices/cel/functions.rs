//! The functions that a selector can call: Kubernetes' own, and the crate's, with what they cost.

use std::cmp::Ordering;
use std::sync::{Arc, LazyLock};

use cel::common::ast::operators::EQUALS;
use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelOptional, CelString, Kind};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError, extensions};

use super::arguments::{Arg, cost};
use super::meter::Meter;
use super::pattern::Patterns;
use super::quantity::Quantity;
use super::semver::Semver;
use super::values::{Outcome, failure};

pub static LIBRARY: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    for extension in [extensions::strings, extensions::lists, extensions::sets, extensions::network] {
        env.add_extension(extension).expect("the crate's libraries don't clash");
    }
    env.set_error_on_duplicate_map_keys(false);
    Arc::new(env)
});

/// A list of what is allowed, so that no function that the crate gains can run before its cost is known.
const SUPPORTED: &str = "_==_ bool bytes double dyn int size string type uint \
    optional.none optional.of optional.ofNonZeroValue hasValue or orValue value \
    charAt contains endsWith join lowerAscii replace split startsWith strings.quote substring trim upperAscii \
    find findAll matches \
    distinct first flatten includes indexOf isSorted last lastIndexOf lists.range max min reverse slice sort sum \
    @sortByAssociatedKeys sets.contains sets.equivalent sets.intersects \
    cidr containsCIDR containsIP family ip ip.isCanonical isCIDR isGlobalUnicast isIP isLinkLocalMulticast \
    isLinkLocalUnicast isLoopback isUnspecified masked prefixLength \
    add asApproximateFloat asInteger isInteger isQuantity quantity sign sub \
    compareTo isGreaterThan isLessThan isSemver major minor patch semver";

pub fn is_supported(name: &str) -> bool {
    SUPPORTED.split(' ').any(|other| other == name)
}

pub struct Function {
    pub name: String,
    pub is_method: bool,
}

impl Function {
    pub fn call<'b, 'v>(&self, values: Vec<CowVal<'b, 'v>>, meter: &Meter, patterns: &Patterns) -> Outcome<'b, 'v> {
        use Arg::{Bool, Double, Int, List, Optional, Quantity as Amount, Semver as Version, Text};
        let name = self.name.as_str();
        let args: Vec<_> = values.iter().map(|value| Arg::of(&**value)).collect();
        meter.charge(cost(name, &args, &values))?;
        let mismatch = || {
            let types = values.iter().map(|value| value.get_type().name().to_owned());
            ExecutionError::no_such_overload(name, types.collect())
        };
        let invalid = |text: &str| failure(format!("{text:.64} is not a {name}"));
        let is_wanted = |element: &(dyn Val + 'v)| element.equals(&*values[1]);
        match (name, &args[..]) {
            (EQUALS, [Amount(_) | Version(_), _])
                if values[0].get_type() != values[1].get_type() && values[1].get_type().kind() != Kind::NullType =>
            {
                Err(mismatch())
            }
            (EQUALS, [_, _]) => boolean(values[0] == values[1]),
            ("or", [Optional(Some(_)), _]) => Ok(values[0].clone()),
            ("orValue", [Optional(Some(value)), _]) => Ok(CowVal::Owned(value.clone_as_boxed())),
            ("or" | "orValue", [Optional(None), _]) => Ok(values[1].clone()),

            ("isQuantity", [Text(text)]) => boolean(Quantity::parse(text).is_some()),
            ("quantity", [Text(text)]) => Quantity::parse(text).map(CowVal::owned).ok_or_else(|| invalid(text)),
            ("sign", [Amount(a)]) => int(a.nanos.signum() as i64),
            ("isInteger", [Amount(a)]) => boolean(a.as_integer().is_some()),
            ("asInteger", [Amount(a)]) => int(a.as_integer().ok_or_else(|| failure("the quantity is no integer"))?),
            ("asApproximateFloat", [Amount(a)]) => Ok(CowVal::owned(CelDouble::from(a.as_float()))),
            ("add", [Amount(a), Amount(b)]) => Ok(CowVal::owned(a.plus(*b, 1))),
            ("sub", [Amount(a), Amount(b)]) => Ok(CowVal::owned(a.plus(*b, -1))),
            ("add", [Amount(a), Int(b)]) => Ok(CowVal::owned(a.plus(Quantity::from_int(*b), 1))),
            ("sub", [Amount(a), Int(b)]) => Ok(CowVal::owned(a.plus(Quantity::from_int(*b), -1))),

            ("isSemver" | "semver", [Text(text)] | [Text(text), Bool(_)]) => {
                let is_loose = matches!(args[..], [_, Bool(true)]);
                let version = if is_loose { Semver::parse_loosely(text) } else { Semver::parse(text) };
                if name == "semver" {
                    version.map(CowVal::owned).ok_or_else(|| invalid(text))
                } else {
                    boolean(version.is_some())
                }
            }
            ("major", [Version(version)]) => int(version.numbers[0] as i64),
            ("minor", [Version(version)]) => int(version.numbers[1] as i64),
            ("patch", [Version(version)]) => int(version.numbers[2] as i64),
            ("compareTo" | "isGreaterThan" | "isLessThan", [Amount(a), Amount(b)]) => {
                order(name, a.nanos.cmp(&b.nanos))
            }
            ("compareTo" | "isGreaterThan" | "isLessThan", [Version(a), Version(b)]) => order(name, a.cmp(b)),

            ("matches", [Text(text), Text(pattern)]) => boolean(!patterns.find(pattern, text, 1, meter)?.is_empty()),
            ("find", [Text(text), Text(pattern)]) => {
                Ok(CowVal::Owned(string(patterns.find(pattern, text, 1, meter)?.pop().unwrap_or_default())))
            }
            ("findAll", [Text(text), Text(pattern), most @ ..]) if matches!(most, [] | [Int(_)]) => {
                let most = if let [Int(most @ 0..)] = most { *most as usize } else { usize::MAX };
                let found = patterns.find(pattern, text, most, meter)?;
                Ok(CowVal::owned(CelList::from(found.into_iter().map(string).collect::<Vec<_>>())))
            }

            ("lists.range", [Int(size @ 0..)]) => {
                let numbers = (0..*size).map(|number| Box::new(CelInt::from(number)) as Box<dyn Val>);
                Ok(CowVal::owned(CelList::from(numbers.collect::<Vec<_>>())))
            }
            ("first", [List(list)]) => Ok(CowVal::owned(CelOptional::from(list.first().cloned()))),
            ("last", [List(list)]) => Ok(CowVal::owned(CelOptional::from(list.last().cloned()))),
            ("indexOf", [List(list), _]) => place(list.iter().position(|element| is_wanted(&**element))),
            ("lastIndexOf", [List(list), _]) => place(list.iter().rposition(|element| is_wanted(&**element))),
            ("includes", [List(list), _]) => boolean(list.iter().any(|element| is_wanted(&**element))),
            ("includes", [_, _]) => boolean(is_wanted(&*values[0])),
            ("isSorted" | "min" | "max" | "sum", [List(list)]) => summary(name, list).ok_or_else(mismatch)?,

            // Where the crate differs from Go.
            ("bool", [Text(text @ ("T" | "F"))]) => boolean(*text == "T"),
            ("string", [Double(number)]) => Ok(CowVal::Owned(string(&go_format(*number)))),
            ("indexOf" | "lastIndexOf", [Text(text), Text(part), Int(start)])
                if !part.is_empty() && *start >= text.chars().count() as i64 =>
            {
                int(-1)
            }
            _ => {
                let found = LIBRARY.function(name).and_then(|known| known.find_overload(self.is_method, &values));
                found.ok_or_else(mismatch)?(values)
            }
        }
    }
}

/// `None` if the elements are of the wrong type.
fn summary<'b, 'v>(name: &str, list: &[Box<dyn Val + 'v>]) -> Option<Outcome<'b, 'v>> {
    let compare = |a: &dyn Val, b: &dyn Val| Some(a.as_comparer()?.compare(b).unwrap_or(Ordering::Equal));
    let Some((first, rest)) = list.split_first() else {
        return Some(match name {
            "isSorted" => boolean(true),
            "sum" => int(0),
            _ => Err(failure(format!("{name} of an empty list"))),
        });
    };
    first.as_comparer()?;
    Some(match name {
        "isSorted" => {
            let steps = list.iter().zip(rest).map(|(a, b)| compare(&**a, &**b));
            boolean(steps.collect::<Option<Vec<_>>>()?.iter().all(|step| step.is_le()))
        }
        "sum" if !matches!(first.get_type().kind(), Kind::Int | Kind::UInt | Kind::Double) => return None,
        "sum" => {
            let add =
                |sum: Box<dyn Val + 'v>, next: &(dyn Val + 'v)| Some(sum.as_adder()?.add(next).ok()?.into_owned());
            Ok(CowVal::Owned(rest.iter().try_fold(first.clone(), |sum, next| add(sum, &**next))?))
        }
        _ => {
            let worse = if name == "min" { Ordering::Greater } else { Ordering::Less };
            let best = rest
                .iter()
                .try_fold(first, |best, next| Some(if compare(&**best, &**next)? == worse { next } else { best }));
            Ok(CowVal::Owned(best?.clone()))
        }
    })
}

/// Go's `%g`.
fn go_format(number: f64) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ if number.is_infinite() => format!("{number:+}").replace('i', "I"),
        _ => number.to_string(),
    }
}

fn order<'b, 'v>(name: &str, order: Ordering) -> Outcome<'b, 'v> {
    match name {
        "isGreaterThan" => boolean(order.is_gt()),
        "isLessThan" => boolean(order.is_lt()),
        _ => int(order as i64),
    }
}

fn place<'b, 'v>(index: Option<usize>) -> Outcome<'b, 'v> {
    int(index.map_or(-1, |index| index as i64))
}

fn boolean<'b, 'v>(value: bool) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(value)))
}

fn int<'b, 'v>(value: i64) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(CelInt::from(value)))
}

fn string<'v>(text: &str) -> Box<dyn Val + 'v> {
    Box::new(CelString::from(text.to_owned()))
}
