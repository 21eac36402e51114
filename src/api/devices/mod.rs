//! The kinds of Dynamic Resource Allocation.

mod cel;
mod claim;
mod class;
mod mappings;
mod pod;
mod slice;
mod status;

pub use cel::{CelSelector, DeviceView, SelectorError};
pub use claim::{ClaimSpec, DELETE_PROTECTION, EXTENDED_CLAIM, RequestSpec, ResourceClaim};
pub(super) use claim::{ResourceClaimWire, TemplateWire, stand_in};
pub use class::{DeviceClass, TaintRule};
pub(super) use class::{DeviceClassWire, TaintRuleWire};
pub use mappings::{DeviceClassMapping, QuotaSource};
pub(super) use pod::PodClaimWire;
pub use pod::{ClaimNames, ClaimSource, ExtendedRequest, ExtendedStatus, IMPLICIT_RESOURCE, PodClaims, RequestMapping};
pub(super) use slice::SliceWire;
pub use slice::{ResourceSlice, qualified};
pub use status::{AllocatedDevice, AllocationResult, Consumer, DeviceCondition};

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::decode::{dotted, from_value};
use super::json::without_nulls;
use super::{Body, FieldError, Kind};
use crate::model::Name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceObject {
    Slice(Arc<ResourceSlice>),
    Class(Arc<DeviceClass>),
    TaintRule(TaintRule),
    Claim(ResourceClaim),
    Template(Arc<ClaimSpec>),
}

impl DeviceObject {
    pub fn kind(&self) -> Kind {
        match self {
            DeviceObject::Slice(_) => Kind::ResourceSlice,
            DeviceObject::Class(_) => Kind::DeviceClass,
            DeviceObject::TaintRule(_) => Kind::DeviceTaintRule,
            DeviceObject::Claim(_) => Kind::ResourceClaim,
            DeviceObject::Template(_) => Kind::ResourceClaimTemplate,
        }
    }

    pub fn into_body(self) -> Body {
        Body::Devices(Box::new(self))
    }
}

/// Also gives the first field that is left over. A later Kubernetes may add any, and none must be ignored.
fn read_spec<S: DeserializeOwned + Default>(spec: &Value, at: &str) -> Result<(S, Option<Name>), FieldError> {
    if spec.is_null() {
        return Ok((S::default(), None));
    }
    let mut unknown = None;
    let note = |path: serde_ignored::Path<'_>| _ = unknown.get_or_insert_with(|| dotted(at, &path).into());
    match serde_ignored::deserialize(&*without_nulls(spec), note) {
        Ok(read) => Ok((read, unknown)),
        Err(unlocated) => {
            Err(from_value::<S>(spec).err().unwrap_or_else(|| FieldError::at("")(unlocated.to_string())).within(at))
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct DeviceSelector {
    cel: Expression,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
struct Expression {
    expression: Name,
}

fn expressions(selectors: Vec<DeviceSelector>) -> Vec<Name> {
    selectors.into_iter().map(|selector| selector.cel.expression).collect()
}

/// Parameters for a driver, which Tutti only passes on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct DeviceConfig {
    /// With none, it is for all.
    pub requests: Vec<Name>,
    pub opaque: Value,
}

/// Puts back the `null`s that reading has left out of the parameters.
fn as_written(mut configs: Vec<DeviceConfig>, written: &Value) -> Vec<DeviceConfig> {
    for (index, config) in configs.iter_mut().enumerate() {
        config.opaque = written[index]["opaque"].clone();
    }
    configs
}
