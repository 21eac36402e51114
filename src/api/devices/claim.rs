//! ResourceClaims and their templates.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::status::StatusWire;
use super::{
    AllocationResult, Consumer, DeviceCondition, DeviceConfig, DeviceObject, DeviceSelector, as_written, expressions,
    read_spec,
};
use crate::api::decode::Wire;
use crate::api::meta::Metadata;
use crate::api::quantity::Quantity;
use crate::api::toleration::TolerationWire;
use crate::api::{Body, FieldError, Kind, decode_manifest, set_field};
use crate::messages::{Reason, Why};
use crate::model::{Amount, Constraint, Name, Toleration};

/// With it, the claim controller frees a claim's devices when its last pod has ended.
pub const DELETE_PROTECTION: &str = "resource.kubernetes.io/delete-protection";
/// On a claim that a scheduler has made for a pod's extended resources.
pub const EXTENDED_CLAIM: &str = "resource.kubernetes.io/extended-resource-claim";
/// The API server's limits.
const MAX_REQUESTS: usize = 32;
const MAX_ALTERNATIVES: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResourceClaim {
    pub spec: Arc<ClaimSpec>,
    /// The UID of the pod that controls it.
    pub owner: Option<Name>,
    /// Whether it has the finalizer [`DELETE_PROTECTION`].
    pub is_protected: bool,
    pub deleting: bool,
    pub allocation: Option<Arc<AllocationResult>>,
    pub consumers: Vec<Consumer>,
    /// Those that are true.
    pub conditions: Vec<DeviceCondition>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ClaimSpec {
    /// Each with its alternatives.
    pub requests: Vec<Vec<RequestSpec>>,
    pub constraints: Vec<Constraint>,
    pub config: Vec<DeviceConfig>,
    /// Why Tutti can't allocate it: `Invalid` or `Unsupported`.
    pub validation_error: Option<Reason>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RequestSpec {
    /// For an alternative, `request/alternative`.
    pub name: Name,
    pub class: Name,
    pub selectors: Vec<Name>,
    /// `None` is all that match.
    pub count: Option<u32>,
    pub tolerations: Vec<Toleration>,
    /// An allocation repeats them.
    pub written_tolerations: Value,
    pub capacity: Vec<(Name, Amount)>,
    pub is_admin: bool,
}

impl ClaimSpec {
    pub fn request(&self, name: &str) -> Option<&RequestSpec> {
        self.requests.iter().flatten().find(|request| request.name == name)
    }

    fn read(spec: &Value, at: &str, kind: Kind, name: &Name) -> Result<Arc<ClaimSpec>, FieldError> {
        let (Spec { devices }, unknown) = read_spec(spec, at)?;
        let refuse = |field: String, problem: String| FieldError::at(format!("{at}.devices.{field}"))(problem);
        if devices.requests.len() > MAX_REQUESTS {
            return Err(refuse("requests".into(), format!("the limit is {MAX_REQUESTS}")));
        }
        let requests = devices.requests.into_iter().enumerate().map(|(index, request)| {
            let alternatives = request.into_alternatives(&spec["devices"]["requests"][index]);
            alternatives.map_err(|problem| refuse(format!("requests[{index}]"), problem))
        });
        let all: Vec<Vec<RequestSpec>> = requests.collect::<Result<_, _>>()?;
        let constraints = devices.constraints.into_iter().enumerate().map(|(index, constraint)| {
            let ConstraintWire { requests, match_attribute, distinct_attribute } = constraint;
            let is_distinct = distinct_attribute.is_some();
            let is_known = |name: &Name| {
                all.iter().flatten().any(|one| one.name == *name || one.name.split('/').next() == Some(name))
            };
            if let Some(name) = requests.iter().find(|name| !is_known(name)) {
                return Err(refuse(format!("constraints[{index}].requests"), format!("there is no request {name:?}")));
            }
            match match_attribute.xor(distinct_attribute) {
                Some(attribute) if !attribute.contains('/') => Err(refuse(
                    format!("constraints[{index}]"),
                    format!("{attribute:?} needs its domain, as in example.com/model"),
                )),
                Some(attribute) => Ok(Some(Constraint { attribute, is_distinct, requests })),
                None if unknown.is_some() => Ok(None),
                None => {
                    Err(refuse(format!("constraints[{index}]"), "needs matchAttribute or distinctAttribute".into()))
                }
            }
        });
        let unsupported = |field| {
            format!("Tutti can't honour {field} of {} {name}; remove it, or use another scheduler.", kind.name())
        };
        let constraints = constraints.filter_map(Result::transpose).collect::<Result<_, _>>()?;
        Ok(Arc::new(ClaimSpec {
            requests: all,
            constraints,
            config: as_written(devices.config, &spec["devices"]["config"]),
            validation_error: unknown.map(|field| Why::Unsupported { problem: unsupported(field) }.into()),
        }))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    devices: Devices,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Devices {
    requests: Vec<Request>,
    constraints: Vec<ConstraintWire>,
    config: Vec<DeviceConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ConstraintWire {
    requests: Vec<Name>,
    match_attribute: Option<Name>,
    distinct_attribute: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    name: Name,
    exactly: Option<Exactly>,
    first_available: Vec<Exactly>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Exactly {
    /// Only an alternative has one.
    name: Name,
    device_class_name: Name,
    selectors: Vec<DeviceSelector>,
    allocation_mode: Name,
    count: u32,
    admin_access: bool,
    tolerations: Vec<TolerationWire>,
    capacity: CapacityRequests,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CapacityRequests {
    requests: BTreeMap<Name, Quantity>,
}

impl Request {
    fn into_alternatives(self, written: &Value) -> Result<Vec<RequestSpec>, String> {
        match (self.exactly, self.first_available) {
            (Some(exactly), none) if none.is_empty() => Ok(vec![exactly.into_spec(self.name, &written["exactly"])?]),
            (None, all) if (1..=MAX_ALTERNATIVES).contains(&all.len()) => (all.into_iter().enumerate())
                .map(|(index, one)| {
                    let name = format!("{}/{}", self.name, one.name).into();
                    one.into_spec(name, &written["firstAvailable"][index])
                })
                .collect(),
            _ => Err(format!("needs either exactly, or firstAvailable with up to {MAX_ALTERNATIVES} alternatives")),
        }
    }
}

impl Exactly {
    fn into_spec(self, name: Name, written: &Value) -> Result<RequestSpec, String> {
        let count = match self.allocation_mode.as_str() {
            _ if self.device_class_name.is_empty() => return Err("deviceClassName is missing".into()),
            "" | "ExactCount" => Some(self.count.max(1)),
            "All" => None,
            other => return Err(format!("{other:?} is not an allocationMode; use ExactCount or All")),
        };
        Ok(RequestSpec {
            name,
            class: self.device_class_name,
            selectors: expressions(self.selectors),
            count,
            tolerations: self.tolerations.iter().map(TolerationWire::toleration).collect::<Result<_, _>>()?,
            written_tolerations: written["tolerations"].clone(),
            capacity: self.capacity.requests.into_iter().map(|(name, amount)| (name, amount.0)).collect(),
            is_admin: self.admin_access,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResourceClaimWire {
    metadata: Metadata,
    spec: Value,
    status: StatusWire,
}

impl Wire for ResourceClaimWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, kind: Kind) -> Result<Body, FieldError> {
        let ResourceClaimWire { metadata, spec, status } = self;
        let claim = ResourceClaim {
            spec: ClaimSpec::read(&spec, "spec", kind, &metadata.name)?,
            owner: metadata.controller_of(Kind::Pod).map(|pod| pod.uid.clone()),
            is_protected: metadata.finalizers.iter().any(|finalizer| finalizer == DELETE_PROTECTION),
            deleting: metadata.deletion_timestamp.is_some(),
            conditions: status.true_conditions(),
            allocation: status.allocation.map(|allocation| allocation.translate()).transpose()?.map(Arc::new),
            consumers: status.reserved_for,
        };
        Ok(DeviceObject::Claim(claim).into_body())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TemplateWire {
    metadata: Metadata,
    spec: TemplateSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateSpec {
    spec: Value,
    /// An easy slip, which would give the pods no device.
    devices: Value,
}

impl Wire for TemplateWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, kind: Kind) -> Result<Body, FieldError> {
        if !self.spec.devices.is_null() {
            return Err(FieldError::at("spec.devices")("belongs in spec.spec".into()));
        }
        Ok(DeviceObject::Template(ClaimSpec::read(&self.spec.spec, "spec.spec", kind, &self.metadata.name)?)
            .into_body())
    }
}

/// For a claim or a template whose spec can't be understood. The devices that such a claim has are still counted.
pub fn stand_in(kind: Kind, value: &Value, reason: Reason) -> Option<Body> {
    let spec = Arc::new(ClaimSpec { validation_error: Some(reason), ..ClaimSpec::default() });
    let mut value = value.clone();
    set_field(&mut value, &["spec"], Value::Null);
    let Body::Devices(object) = decode_manifest(kind, &value).ok()?.body else { return None };
    match *object {
        DeviceObject::Claim(claim) => Some(DeviceObject::Claim(ResourceClaim { spec, ..claim }).into_body()),
        DeviceObject::Template(_) => Some(DeviceObject::Template(spec).into_body()),
        _ => None,
    }
}
