//! What a pod says of devices: the claims that it names, and the extended resources that a DeviceClass may back.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::api::FieldError;
use crate::api::requests::Container;
use crate::model::{Name, is_extended_resource};

/// With a class's name after it, this is a resource that every DeviceClass backs.
pub const IMPLICIT_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodClaims {
    /// Each with the pod's name for it.
    pub sources: Vec<(Name, ClaimSource)>,
    extended: Vec<ContainerRequest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ClaimSource {
    Claim(Name),
    /// The claim controller makes each pod a claim from it.
    Template(Name),
}

impl ClaimSource {
    pub fn name(&self) -> &Name {
        let (ClaimSource::Claim(name) | ClaimSource::Template(name)) = self;
        name
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct ContainerRequest {
    container: Name,
    resource: Name,
    count: u32,
    /// That of the container among all, and that of the resource among the container's.
    place: (usize, usize),
    /// The container ends before the next begins.
    is_passing: bool,
}

/// One request of the claim for a pod's extended resources.
pub struct ExtendedRequest {
    pub name: Name,
    pub resource: Name,
    pub count: u32,
    pub containers: Vec<Name>,
}

impl PodClaims {
    pub(in crate::api) fn of(
        stated: &[PodClaimWire],
        init: &[Container],
        others: &[Container],
    ) -> Result<Option<Arc<PodClaims>>, FieldError> {
        let sources = stated.iter().enumerate().map(|(index, claim)| {
            let named = claim.resource_claim_name.clone().map(ClaimSource::Claim);
            let source = named.xor(claim.resource_claim_template_name.clone().map(ClaimSource::Template));
            let problem = || "needs either resourceClaimName or resourceClaimTemplateName".into();
            Ok((
                claim.name.clone(),
                source.ok_or_else(|| FieldError::at(format!("spec.resourceClaims[{index}]"))(problem()))?,
            ))
        });
        Ok(PodClaims::with_containers(sources.collect::<Result<_, _>>()?, init, others))
    }

    pub(in crate::api) fn with_containers(
        sources: Vec<(Name, ClaimSource)>,
        init: &[Container],
        others: &[Container],
    ) -> Option<Arc<PodClaims>> {
        let mut extended = Vec::new();
        for (index, container) in init.iter().chain(others).enumerate() {
            let mut stated = container.resources.requests.iter().chain(container.resources.limits.iter());
            if !stated.any(|(name, _)| is_extended_resource(name)) {
                continue;
            }
            let requests = container.requests();
            for (resource, count) in requests.iter().filter(|(name, count)| is_extended_resource(name) && count.0 > 0) {
                extended.push(ContainerRequest {
                    container: container.name.clone(),
                    resource: resource.clone(),
                    count: u32::try_from(count.amount_of(resource)).unwrap_or(u32::MAX),
                    place: (index, requests.iter().filter(|(other, _)| *other < resource).count()),
                    is_passing: index < init.len() && !container.is_sidecar(),
                });
            }
        }
        (!sources.is_empty() || !extended.is_empty()).then(|| Arc::new(PodClaims { sources, extended }))
    }

    /// With repeats.
    pub fn extended_resources(&self) -> impl Iterator<Item = &Name> {
        self.extended.iter().map(|request| &request.resource)
    }

    /// The requests that kube-scheduler would make for the resource. An init container uses the devices of the
    /// containers after it, and one further request makes up for what the largest of them still lacks.
    pub fn requests_for(&self, resource: &Name) -> Vec<ExtendedRequest> {
        let request = |asked: &ContainerRequest, count| ExtendedRequest {
            name: smol_str::format_smolstr!("container-{}-request-{}", asked.place.0, asked.place.1),
            resource: resource.clone(),
            count,
            containers: Vec::new(),
        };
        let all = self.extended.iter().filter(|asked| asked.resource == *resource);
        let (passing, lasting): (Vec<_>, Vec<_>) = all.partition(|asked| asked.is_passing);
        let of_its_own = |asked: &&ContainerRequest| ExtendedRequest {
            containers: vec![asked.container.clone()],
            ..request(asked, asked.count)
        };
        let mut requests: Vec<ExtendedRequest> = lasting.iter().map(of_its_own).collect();
        let mut short = Vec::new();
        for asked in passing {
            let mut lacking = asked.count;
            for (_, later) in lasting.iter().zip(&mut requests).filter(|(other, _)| other.place.0 > asked.place.0) {
                later.containers.extend((lacking > 0).then(|| asked.container.clone()));
                lacking = lacking.saturating_sub(later.count);
            }
            short.extend((lacking > 0).then_some((asked, lacking)));
        }
        if let Some(&(largest, count)) = short.iter().min_by_key(|(_, lacking)| Reverse(*lacking)) {
            let containers = short.iter().map(|(asked, _)| asked.container.clone()).collect();
            requests.push(ExtendedRequest { containers, ..request(largest, count) });
        }
        requests
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodClaimWire {
    name: Name,
    resource_claim_name: Option<Name>,
    resource_claim_template_name: Option<Name>,
}

/// The claims that have been made for a pod, as its status names them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClaimNames {
    /// By the pod's name for it. `None` says that no claim is needed.
    pub generated: Vec<(Name, Option<Name>)>,
    pub extended: Option<ExtendedStatus>,
}

impl ClaimNames {
    pub(in crate::api) fn of(generated: &[PodClaimWire], extended: &Option<ExtendedStatus>) -> Option<Box<ClaimNames>> {
        let names = generated.iter().map(|claim| (claim.name.clone(), claim.resource_claim_name.clone()));
        (!generated.is_empty() || extended.is_some())
            .then(|| Box::new(ClaimNames { generated: names.collect(), extended: extended.clone() }))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExtendedStatus {
    pub resource_claim_name: Name,
    pub request_mappings: Vec<RequestMapping>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RequestMapping {
    pub container_name: Name,
    pub resource_name: Name,
    pub request_name: Name,
}
