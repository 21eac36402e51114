//! A pod, and what is needed to make it again once it is lost.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Defaulting, EphemeralClaim, as_claim};
use crate::api::{Body, FieldError, Kind, Meta, Phase, Pod, RareFields, decode_manifest, from_value, set_field};

#[derive(Clone)]
pub struct PodPlan {
    pub meta: Meta,
    /// The pod as it is when it is new.
    pub fresh: Pod,
    /// The pod as the input has it, if it is on a node, terminating or ended there.
    pub found: Option<Box<Pod>>,
    /// How long it takes to exit.
    pub grace: Duration,
    /// How long before the rest of its gang it is done.
    pub lead: Duration,
    pub claims: Vec<EphemeralClaim>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Exit {
    spec: ExitSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ExitSpec {
    termination_grace_period_seconds: u32,
}

impl PodPlan {
    pub fn from_manifest(meta: Meta, mut manifest: Value) -> Result<PodPlan, FieldError> {
        let grace = Duration::from_secs(from_value::<Exit>(&manifest)?.spec.termination_grace_period_seconds.into());
        let written = decode_pod(&manifest)?;
        if manifest["spec"].get("containers").and_then(Value::as_array).is_none_or(Vec::is_empty) {
            return Err(FieldError::at("spec.containers")("a pod needs at least one container".into()));
        }
        let claims = ephemeral_claims(&manifest)?;
        let renewed = |pod: Pod| Pod {
            phase: Phase::Pending,
            terminating: false,
            attempt: None,
            tracker: None,
            was_stopped: false,
            has_running_container: false,
            reported_code: None,
            ready: false,
            started: None,
            preempted: false,
            charge: None,
            rare: RareFields {
                evicting: None,
                nominated: None,
                stuck: None,
                finished: None,
                verdict: None,
                ..(*pod.rare).clone()
            }
            .into(),
            ..pod
        };
        if written.node.is_none() && !written.terminating && !written.has_ended() {
            return Ok(PodPlan { meta, fresh: renewed(written), found: None, grace, lead: Duration::ZERO, claims });
        }
        // A pod that has a node is decoded without its placement rules.
        set_field(&mut manifest, &["spec", "nodeName"], "");
        Ok(PodPlan {
            meta,
            fresh: renewed(decode_pod(&manifest)?),
            found: Some(Box::new(written)),
            grace,
            lead: Duration::ZERO,
            claims,
        })
    }

    pub fn with(mut self, defaulting: &Defaulting) -> PodPlan {
        if matches!(defaulting, Defaulting::Refused(_)) {
            self.found = None;
        }
        for pod in [&mut self.fresh].into_iter().chain(self.found.as_deref_mut()) {
            defaulting.apply(pod);
        }
        self
    }

    pub fn as_written(&self) -> &Pod {
        self.found.as_deref().unwrap_or(&self.fresh)
    }
}

pub fn decode_pod(manifest: &Value) -> Result<Pod, FieldError> {
    match decode_manifest(Kind::Pod, manifest)?.body {
        Body::Pod(pod) => Ok(pod),
        _ => unreachable!("an object is decoded as the kind that was asked for"),
    }
}

fn ephemeral_claims(pod: &Value) -> Result<Vec<EphemeralClaim>, FieldError> {
    let mut claims = Vec::new();
    for (index, volume) in pod["spec"]["volumes"].as_array().into_iter().flatten().enumerate() {
        let Some(spec) = volume.pointer("/ephemeral/volumeClaimTemplate/spec") else { continue };
        let object = decode_manifest(Kind::Claim, &json!({"spec": spec})).map_err(|error| FieldError {
            field: format!("spec.volumes[{index}].ephemeral.volumeClaimTemplate.{}", error.field),
            ..error
        })?;
        let volume = volume["name"].as_str().unwrap_or_default().into();
        claims.extend(as_claim(&object.body).map(|claim| EphemeralClaim { volume, claim: claim.clone() }));
    }
    Ok(claims)
}
