//! A device as a CEL value.

use std::collections::HashMap;

use cel::ExecutionError;
use cel::common::traits::{self, Container, Indexer, Iterable, Sizer, Zeroer};
use cel::common::types::{CelBool, CelInt, CelMap, CelMapKey, CelString, Type};
use cel::common::value::{CowVal, Val};

use super::quantity::Quantity;
use super::reads::DeviceAsRead;
use super::semver::Semver;
use crate::model::{Attribute, Name};

pub type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

/// An error whose clause reaches the user as it is.
pub fn failure(clause: impl ToString) -> ExecutionError {
    ExecutionError::function_error("", clause)
}

/// Makes a CEL value that has no operator but `==`.
macro_rules! opaque {
    ($name:ty, $type:expr) => {
        impl cel::common::value::StaticVal for $name {}

        impl cel::common::value::Val for $name {
            fn get_type(&self) -> &cel::common::types::Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static cel::common::types::Type {
                static TYPE: cel::common::types::Type =
                    cel::common::types::Type::simple_type(cel::common::types::Kind::Opaque, $type);
                &TYPE
            }

            fn equals(&self, other: &dyn cel::common::value::Val) -> bool {
                other.downcast_ref::<Self>() == Some(self)
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn cel::common::value::Val + 'v> {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn std::any::Any> {
                Some(self)
            }
        }
    };
}
pub(super) use opaque;

pub fn device(seen: &DeviceAsRead) -> Box<dyn Val> {
    let fields: [(&str, Box<dyn Val>); 4] = [
        ("driver", Box::new(CelString::from(seen.driver.to_string()))),
        ("attributes", by_domain(&seen.attributes, attribute)),
        ("capacity", by_domain(&seen.capacity, |milli| Box::new(Quantity::from_milli(*milli)))),
        ("allowMultipleAllocations", Box::new(CelBool::from(seen.allows_multiple))),
    ];
    Box::new(CelMap::from(HashMap::from(fields.map(|(name, value)| (name.into(), value)))))
}

fn attribute(value: &Attribute) -> Box<dyn Val> {
    match value {
        Attribute::Int(number) => Box::new(CelInt::from(*number)),
        Attribute::Bool(flag) => Box::new(CelBool::from(*flag)),
        // The API server admits no invalid version.
        Attribute::Version(text) if let Some(version) = Semver::parse(text) => Box::new(version),
        Attribute::String(text) | Attribute::Version(text) => Box::new(CelString::from(text.to_string())),
    }
}

fn by_domain<T>(entries: &[(Name, T)], convert: fn(&T) -> Box<dyn Val>) -> Box<dyn Val> {
    let split = |name: &'_ Name| name.find('/').map_or((0, 0), |slash| (slash, slash + 1));
    let domain = |name: &Name| Name::new(&name[..split(name).0]);
    let domains = entries.chunk_by(|(a, _), (b, _)| domain(a) == domain(b)).map(|run| {
        let names = run.iter().map(|(name, value)| (name[split(name).1..].to_owned().into(), convert(value)));
        let names: Box<dyn Val> = Box::new(CelMap::from(names.collect::<HashMap<CelMapKey, _>>()));
        (domain(&run[0].0).to_string().into(), names)
    });
    Box::new(Table(domains.collect::<HashMap<CelMapKey, _>>().into()))
}

/// A map that lists its keys in order, and gives an empty map for a key that it lacks.
#[derive(Clone, Debug)]
pub struct Table<'v>(pub CelMap<'v>);

impl<'v> Val for Table<'v> {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        CelMap::cel_type()
    }

    fn as_container(&self) -> Option<&dyn Container> {
        self.0.as_container()
    }

    fn as_indexer<'b, 'w>(&'b self) -> Option<&'b (dyn Indexer + 'w)>
    where
        Self: 'w,
    {
        Some(self)
    }

    fn as_iterable<'b, 'w>(&'b self) -> Option<&'b (dyn Iterable + 'w)>
    where
        Self: 'w,
    {
        Some(self)
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.0.as_sizer()
    }

    fn as_zeroer(&self) -> Option<&dyn Zeroer> {
        self.0.as_zeroer()
    }

    fn equals(&self, other: &dyn Val) -> bool {
        other.equals(&self.0)
    }

    fn clone_as_boxed<'w>(&self) -> Box<dyn Val + 'w>
    where
        Self: 'w,
    {
        Box::new(self.clone())
    }
}

impl Indexer for Table<'_> {
    fn get<'b, 'w>(&'b self, key: &dyn Val) -> Outcome<'b, 'w>
    where
        Self: 'w,
    {
        Indexer::get(&self.0, key).or_else(|_| Ok(CowVal::owned(CelMap::from(HashMap::new()))))
    }

    fn steal<'w>(self: Box<Self>, key: &dyn Val) -> Result<Box<dyn Val + 'w>, ExecutionError>
    where
        Self: 'w,
    {
        self.get(key).map(CowVal::into_owned)
    }
}

impl Iterable for Table<'_> {
    fn iter<'b, 'w>(&'b self) -> Box<dyn traits::Iterator<'b, 'w> + 'b>
    where
        Self: 'w,
    {
        let mut keys: Vec<_> = self.0.inner().keys().collect();
        keys.sort_unstable();
        Box::new(Keys(keys.into_iter()))
    }
}

struct Keys<'b, 'v>(std::vec::IntoIter<&'b CelMapKey<'v>>);

impl<'b, 'v: 'w, 'w> traits::Iterator<'b, 'w> for Keys<'b, 'v> {
    fn next(&mut self) -> Option<&'b (dyn Val + 'w)> {
        Some(self.0.next()?.inner())
    }
}
