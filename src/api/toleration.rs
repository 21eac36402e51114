//! Tolerations, of a pod, a RuntimeClass or a ResourceFlavor.

use serde::Deserialize;

use super::node::taint_effect;
use crate::model::{Name, Toleration};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TolerationWire {
    key: Name,
    operator: Name,
    value: Name,
    effect: Name,
    #[serde(rename = "tolerationSeconds")]
    seconds: Option<i64>,
}

impl TolerationWire {
    pub fn covers(&self, key: &str) -> bool {
        self.key.is_empty() || self.key == key
    }

    pub fn seconds(&self) -> Option<u32> {
        self.seconds.map(|seconds| seconds.clamp(0, u32::MAX.into()) as u32)
    }

    pub fn compares(&self) -> bool {
        self.operator == "Lt" || self.operator == "Gt"
    }

    /// With the checks that the API server makes on a pod's.
    pub fn checked(&self) -> Result<Toleration, String> {
        let exists = self.operator == "Exists";
        let rules = [
            (self.compares(), "the operator must be Equal or Exists"),
            (self.key.is_empty() && !exists, "without a key, the operator must be Exists"),
            (exists && !self.value.is_empty(), "the operator Exists takes no value"),
            (self.seconds.is_some() && self.effect != "NoExecute", "tolerationSeconds needs the effect NoExecute"),
        ];
        rules.into_iter().find(|(broken, _)| *broken).map_or_else(|| self.toleration(), |(_, rule)| Err(rule.into()))
    }

    pub fn toleration(&self) -> Result<Toleration, String> {
        let value = match self.operator.as_str() {
            "Exists" => None,
            // A comparison is reported as unsupported before the toleration is used.
            "" | "Equal" | "Lt" | "Gt" => Some(self.value.clone()),
            other => return Err(format!("{other:?} is not an operator; use Equal or Exists")),
        };
        let effect = (!self.effect.is_empty()).then(|| taint_effect(&self.effect)).transpose()?;
        Ok(Toleration { key: (!self.key.is_empty()).then(|| self.key.clone()), value, effect })
    }
}
