//! What users are told, as data with its English beside it. The code that decides only fills in the numbers.
//!
//! - `reasons` has every reason for which a gang waits, and `events` every Event.
//! - `nodes`, `devices`, `quota` and `heroes` have the longer clauses that those are made of.

/// Declares an enum and its text from one table. With `-> Type`, each row also gives a value for `code()`.
macro_rules! messages {
    ($(#[$doc:meta])* $name:ident {
        $($variant:ident $({ $($field:ident: $type:ty),* })? => $text:literal $(, $argument:expr)*;)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $($variant $({ $($field: $type),* })?),*
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self {
                    $(#[allow(unused_variables)] Self::$variant $({ $($field),* })? => write!(f, $text $(, $argument)*)),*
                }
            }
        }
    };
    ($(#[$doc:meta])* $name:ident -> $code_type:ty {
        $($variant:ident $({ $($field:ident: $type:ty),* })?: $code:expr => $text:literal $(, $argument:expr)*;)*
    }) => {
        messages! { $(#[$doc])* $name { $($variant $({ $($field: $type),* })? => $text $(, $argument)*;)* } }

        impl $name {
            pub fn code(&self) -> $code_type {
                match self {
                    $(#[allow(unused_variables)] Self::$variant $({ $($field),* })? => $code),*
                }
            }
        }
    };
}

mod devices;
mod events;
mod heroes;
mod nodes;
mod quota;
mod reasons;

pub use devices::{ClaimWait, DeviceCensus, quoted_selector};
pub use events::{BindProblem, Event, Fate, PreemptedFor, Stall};
pub use heroes::{DonorLimit, DonorRemedy, HeroName, HeroNames, HeroOutlook, QueueFloor};
pub use nodes::{Diagnosis, Fit, MixedPods, NodeSize, When};
pub use quota::{FlavorMismatch, InFlavors, Overpromise, Quantity, QuotaLimit, QuotaShortage};
pub use reasons::{Note, PodsRemedy, ReservedFor, Why, asked_since, tells_of_scale_up};

use std::fmt;
use std::sync::Arc;

use crate::model::{Code, count_of};

/// Why a gang waits. It is shown as `Code: detail`, and with `{:#}` as the detail alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reason {
    pub code: Code,
    pub why: Arc<Why>,
}

impl From<Why> for Reason {
    fn from(why: Why) -> Reason {
        Reason { code: why.code(), why: Arc::new(why) }
    }
}

impl Reason {
    /// For what a parser finds wrong with a field. The words for its syntax are the parser's.
    pub fn invalid(problem: impl Into<String>) -> Reason {
        Why::Invalid { problem: problem.into() }.into()
    }

    pub fn with(self, note: Note) -> Reason {
        Why::Noted { reason: self, note }.into()
    }

    /// Without its remedy.
    fn problem(&self) -> String {
        let mut text = self.why.to_string();
        text.truncate(["; ", ". "].into_iter().filter_map(|end| text.find(end)).min().unwrap_or(text.len()));
        text
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() { write!(f, "{}", self.why) } else { write!(f, "{}: {}", self.code, self.why) }
    }
}

/// The text for a value, or nothing without one.
fn or_nothing<T>(value: &Option<T>, text: impl FnOnce(&T) -> String) -> String {
    value.as_ref().map(text).unwrap_or_default()
}

fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// The first few, and how many more there are.
fn listed(items: &[impl fmt::Display]) -> String {
    const NAMED: usize = 4;
    let more = (items.len() > NAMED).then(|| format!("{} more", items.len() - NAMED));
    joined(items.iter().take(NAMED).map(ToString::to_string).chain(more), ", ")
}

fn pods(count: impl Into<u64>) -> String {
    count_of(count, "pod", "pods")
}

fn nodes(count: u32) -> String {
    count_of(count, "node", "nodes")
}
