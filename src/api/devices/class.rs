//! DeviceClasses and DeviceTaintRules.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::slice::DeviceTaint;
use super::{DeviceConfig, DeviceObject, DeviceSelector, as_written, expressions, read_spec};
use crate::api::decode::Wire;
use crate::api::meta::Metadata;
use crate::api::{Body, FieldError, Kind};
use crate::model::{Name, PoolKey, Taint};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceClass {
    pub selectors: Vec<Name>,
    pub config: Vec<DeviceConfig>,
    pub extended_resource: Option<Name>,
    /// A field that Tutti doesn't honour.
    pub unsupported: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DeviceClassWire {
    metadata: Metadata,
    spec: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClassSpec {
    selectors: Vec<DeviceSelector>,
    config: Vec<DeviceConfig>,
    extended_resource_name: Option<Name>,
}

impl Wire for DeviceClassWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let (spec, unsupported) = read_spec::<ClassSpec>(&self.spec, "spec")?;
        let class = DeviceClass {
            selectors: expressions(spec.selectors),
            config: as_written(spec.config, &self.spec["config"]),
            extended_resource: spec.extended_resource_name,
            unsupported,
        };
        Ok(DeviceObject::Class(Arc::new(class)).into_body())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaintRule {
    /// Without one, it is for no device.
    selector: Option<RuleSelector>,
    taint: Option<Taint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
struct RuleSelector {
    driver: Option<Name>,
    pool: Option<Name>,
    device: Option<Name>,
}

impl TaintRule {
    pub fn reaches(&self, pool: &PoolKey) -> bool {
        self.selector.as_ref().is_some_and(|selector| {
            selector.driver.as_ref().is_none_or(|driver| *driver == pool.driver)
                && selector.pool.as_ref().is_none_or(|name| *name == pool.name)
        })
    }

    pub fn taint_of(&self, pool: &PoolKey, device: &Name) -> Option<&Taint> {
        let is_named = self.selector.as_ref()?.device.as_ref().is_none_or(|name| name == device);
        self.taint.as_ref().filter(|_| is_named && self.reaches(pool))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TaintRuleWire {
    metadata: Metadata,
    spec: RuleSpec,
}

/// A selector's field that is not known could only narrow it, so without that field no tainted device is missed.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RuleSpec {
    device_selector: Option<RuleSelector>,
    taint: DeviceTaint,
}

impl Wire for TaintRuleWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let rule = TaintRule { selector: self.spec.device_selector, taint: self.spec.taint.if_repelling() };
        Ok(DeviceObject::TaintRule(rule).into_body())
    }
}
