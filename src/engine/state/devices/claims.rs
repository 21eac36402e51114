//! Finds devices for all the claims of some pods at once.

use std::sync::Arc;

use super::search::{Slot, search};
use super::{DeviceDraft, Devices, Steps};
use crate::engine::state::NodeId;
use crate::model::{
    ClaimAllocation, ClaimNeed, DeviceClaim, DeviceNeeds, Name, Node, PodDevices, Reach, node_term_for,
};

#[derive(Clone, Copy)]
pub struct Claimant<'a> {
    pub node: NodeId,
    pub needs: &'a DeviceNeeds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoDevices {
    Impossible,
    Undecided,
}

/// A claim that has no devices yet.
pub(super) struct OpenClaim<'a> {
    pub spec: &'a DeviceClaim,
    pub shared: Option<&'a Name>,
    /// Its first pod, and that one's node.
    pub pod: usize,
    pub node: &'a Node,
    /// The other nodes of its pods.
    others: Vec<&'a Node>,
}

enum Source {
    Allocated(ClaimAllocation),
    Open(usize),
}

/// The draft is charged with the devices. After a failure it is of no further use.
pub fn allocate(
    draft: &mut DeviceDraft<'_>,
    claimants: &[Claimant<'_>],
    steps: &mut Steps,
) -> Result<Vec<PodDevices>, NoDevices> {
    let cluster = draft.cluster.ok_or(NoDevices::Impossible)?;
    let pods = claimants.iter().map(|claimant| Some((cluster[claimant.node].node.as_deref()?, claimant.needs)));
    allocate_on(draft, &pods.collect::<Option<Vec<_>>>().ok_or(NoDevices::Impossible)?, steps)
}

/// For one pod, as if no device were in use. It is asked of every node, so it gives up soon.
pub(super) fn allocate_alone(devices: &Devices, node: &Node, needs: &DeviceNeeds) -> Result<(), NoDevices> {
    allocate_on(&mut DeviceDraft::unused(devices), &[(node, needs)], &mut Steps::few()).map(drop)
}

fn allocate_on(
    draft: &mut DeviceDraft<'_>,
    pods: &[(&Node, &DeviceNeeds)],
    steps: &mut Steps,
) -> Result<Vec<PodDevices>, NoDevices> {
    let mut open = Vec::new();
    let mut sources = Vec::new();
    for (pod, &(node, needs)) in pods.iter().enumerate() {
        if needs.unbacked.iter().any(|resource| node.has_devices_for(resource)) {
            return Err(NoDevices::Impossible);
        }
        for need in &needs.claims {
            sources.push(source_of(draft, &mut open, need, pod, node).ok_or(NoDevices::Impossible)?);
        }
    }
    let requests = slots_for(draft, &open, steps).ok_or(NoDevices::Impossible)?;
    let mut found = vec![ClaimAllocation::default(); open.len()];
    for (claim, used) in search(draft, &open, &requests, steps)? {
        found[claim].uses.push(used);
    }
    for (claim, allocation) in open.iter().zip(&mut found) {
        let reach =
            || Reach(node_term_for(&allocation.uses, &claim.node.name).map(|term| vec![term]).into_iter().collect());
        allocation.shared = claim.shared.map(|uid| Arc::new((uid.clone(), reach())));
    }
    let mut claims = sources.into_iter().map(|source| match source {
        Source::Allocated(allocation) => allocation,
        Source::Open(index) => {
            draft.charge_claims(&found[index..=index], 1);
            found[index].clone()
        }
    });
    Ok(pods.iter().map(|(_, needs)| claims.by_ref().take(needs.claims.len()).collect()).collect())
}

/// `None` if the claim's devices are settled, and of no use on this node.
fn source_of<'a>(
    draft: &mut DeviceDraft<'_>,
    open: &mut Vec<OpenClaim<'a>>,
    need: &'a ClaimNeed,
    pod: usize,
    node: &'a Node,
) -> Option<Source> {
    let allocation = match need {
        ClaimNeed::Allocated(allocation) => allocation.clone(),
        ClaimNeed::Open { claim, shared } => {
            if let Some(planned) = shared.as_ref().and_then(|uid| draft.allocation_of(uid)) {
                // The plan may be a preemptor's, whose victims still have the devices.
                Some(planned).filter(|planned| !draft.contests(planned))?.clone()
            } else if let Some(index) =
                open.iter().position(|other| shared.is_some() && other.shared == shared.as_ref())
            {
                let claim = &mut open[index];
                claim.others.extend((claim.node.name != node.name).then_some(node));
                return Some(Source::Open(index));
            } else {
                open.push(OpenClaim { spec: claim, shared: shared.as_ref(), pod, node, others: Vec::new() });
                return Some(Source::Open(open.len() - 1));
            }
        }
    };
    draft.charge_claims(std::slice::from_ref(&allocation), 1);
    allocation.shared.as_ref().is_none_or(|shared| shared.1.includes(node)).then_some(Source::Allocated(allocation))
}

/// For each request, the alternatives that could be met alone. `None` if a request has none.
fn slots_for<'a>(draft: &DeviceDraft<'_>, open: &[OpenClaim<'a>], steps: &Steps) -> Option<Vec<Vec<Slot<'a>>>> {
    let mut requests = Vec::new();
    for (index, claim) in open.iter().enumerate() {
        for alternatives in claim.spec.requests.iter().filter(|all| all.iter().all(|one| claim.node.serves(one))) {
            let slots = alternatives.iter().filter_map(|request| {
                let (mut candidates, count) = draft.candidates(claim.node, &claim.others, claim.spec, request)?;
                if steps.is_final && candidates.len() > count {
                    draft.spare_large_partitions(claim.node, &mut candidates);
                }
                Some(Slot { claim: index, request, count, candidates })
            });
            requests.push(Some(slots.collect::<Vec<_>>()).filter(|slots| !slots.is_empty())?);
        }
    }
    Some(requests)
}
