//! Claims and volumes that controllers would make.

use serde_json::json;

use crate::api::{Body, Claim, Kind, Object, ObjectKey, Storage, decode_manifest};
use crate::model::Name;

/// The claim of a pod's ephemeral volume. It comes and goes with the pod.
#[derive(Clone)]
pub struct EphemeralClaim {
    pub volume: Name,
    pub claim: Claim,
}

pub fn as_claim(body: &Body) -> Option<&Claim> {
    let Body::Storage(storage) = body else { return None };
    if let Storage::Claim(claim) = &**storage { Some(claim) } else { None }
}

pub fn claim_body(claim: Claim) -> Body {
    Body::Storage(Box::new(Storage::Claim(claim)))
}

/// A volume for the claim, which every node can reach.
pub fn provisioned_volume(ObjectKey { namespace, name }: &ObjectKey, driver: Option<&Name>) -> Object {
    let volume = format!("provisioned.{namespace}.{name}");
    let mut manifest =
        json!({"metadata": {"name": volume}, "spec": {"claimRef": {"namespace": namespace, "name": name}}});
    if let Some(driver) = driver {
        manifest["spec"]["csi"] = json!({"driver": driver, "volumeHandle": volume});
    }
    decode_manifest(Kind::Volume, &manifest).expect("these fields take any text")
}
