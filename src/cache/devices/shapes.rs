//! A pod's shape with its ResourceClaims worked in: what it needs while it waits, and what it has once it is placed.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::Devices;
use super::claims::{resolve, shared_as};
use super::classes::CHANNEL_CLASS;
use super::requests::CompiledClaim;
use crate::api::{
    AllocationResult, ClaimNames, ClaimSource, ClaimSpec, ExtendedRequest, IMPLICIT_RESOURCE, Meta, ObjectKey,
    PodClaims, RequestSpec, Template, hash_of,
};
use crate::cache::pods::WithClaims;
use crate::messages::{ClaimWait, Reason, Why};
use crate::model::{
    ClaimAllocation, ClaimNeed, Code, DeviceCharge, DeviceClaim, DeviceCost, DeviceNeeds, DeviceReach, DeviceRequest,
    HashMap, Name, Node, PodId, Resources,
};

pub const MAX_CONSUMERS: usize = 256;

/// A pod, or a workload whose pods are only planned.
pub struct PodView<'a> {
    pub meta: &'a Meta,
    pub template: &'a Template,
    pub id: Option<PodId>,
    pub names: Option<&'a ClaimNames>,
    pub has_node: bool,
    pub is_binding: bool,
    /// Whether Tutti has yet to allocate its claims.
    pub is_ours: bool,
}

#[derive(Default)]
struct Sum {
    needs: DeviceNeeds,
    charge: DeviceCharge,
    keys: Vec<ObjectKey>,
    problems: Vec<Reason>,
}

impl Sum {
    fn wait(&mut self, wait: ClaimWait) {
        self.problems.push(Why::AwaitsClaim { wait }.into());
    }

    fn add_cost(&mut self, cost: DeviceCost, shared: Option<Name>) {
        self.charge.costs.extend((cost != DeviceCost::default()).then_some((shared, cost)));
    }

    fn add_open(&mut self, compiled: &CompiledClaim, shared: Option<Name>, pays: bool) {
        self.problems.extend(compiled.problem.clone());
        self.charge.counted = self.charge.counted.plus(&compiled.counted, 1);
        self.add_cost(if pays { compiled.cost.clone() } else { DeviceCost::default() }, shared.clone());
        self.needs.claims.push(ClaimNeed::Open { claim: compiled.claim.clone(), shared });
    }
}

/// Tutti's name for the claim that it makes for a pod's extended resources. A second try makes no second claim.
fn own_extended_claim(pod: &Meta) -> ObjectKey {
    let name = pod.key.name[..pod.key.name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
    pod.key.sibling(&smol_str::format_smolstr!("{name}-extended-resources-{:08x}", hash_of(&pod.uid)))
}

impl Devices {
    /// Whether devices have a part in where such a pod may go.
    pub(in crate::cache) fn concern(&self, claims: &PodClaims) -> bool {
        let is_of_devices =
            |resource: &Name| resource.starts_with(IMPLICIT_RESOURCE) || self.classes.may_provide(resource);
        !claims.sources.is_empty() || claims.extended_resources().any(is_of_devices)
    }

    /// The requests of the claim that would stand for the pod's extended resources, in the order of their names.
    pub(super) fn extended_requests(&self, template: &Template) -> Vec<(RequestSpec, ExtendedRequest)> {
        let Some(claims) = &template.resource_claims else { return Vec::new() };
        let mut all = Vec::new();
        for resource in claims.extended_resources().collect::<BTreeSet<_>>() {
            let class = resource
                .strip_prefix(IMPLICIT_RESOURCE)
                .map(Name::from)
                .or_else(|| self.classes.backers().get(resource).cloned());
            for request in claims.requests_for(resource) {
                let spec = |class| RequestSpec {
                    name: request.name.clone(),
                    class,
                    count: Some(request.count),
                    ..RequestSpec::default()
                };
                all.extend(class.clone().map(spec).map(|spec| (spec, request)));
            }
        }
        all.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        all
    }

    /// `with` has the pod's shape so far.
    pub(in crate::cache) fn work_in(
        &mut self,
        pod: &PodView<'_>,
        with: &mut WithClaims,
        nodes: &HashMap<Name, Arc<Node>>,
    ) {
        let mut sum = Sum::default();
        for (name, source) in pod.template.resource_claims.iter().flat_map(|claims| &claims.sources) {
            self.add_source(&mut sum, pod, name, source);
        }
        with.named = sum.keys.len();
        self.add_extended(&mut sum, pod, nodes);
        let rules = with.shape.rules.clone();
        let suitable = LazyCell::new(|| nodes.values().filter(|node| rules.suit(node)).collect::<Vec<_>>());
        let may_reach = |reach: &DeviceReach| match reach {
            DeviceReach::Node(node) => nodes.get(node).is_some_and(|node| rules.suit(node)),
            DeviceReach::Selected(term) => suitable.iter().any(|node| term.matches(node)),
            DeviceReach::AllNodes => true,
        };
        let has_plugin = |request: &DeviceRequest| {
            let resource = request.counted_as.as_ref().filter(|_| request.is_extended);
            resource.is_some_and(|resource| suitable.iter().any(|node| node.allocatable.get(resource) > 0))
        };
        let failure = |request| self.selector_failure(request, may_reach).filter(|_| !has_plugin(request));
        sum.problems.extend(sum.needs.requests().filter_map(failure));
        let has_needs = !sum.needs.claims.is_empty() || !sum.problems.is_empty();
        if let Some(kind) = self.unreadable.first().filter(|_| has_needs) {
            sum.problems = vec![Why::DevicesUnreadable { kind: kind.name() }.into()];
        }
        with.problem = sum.problems.into_iter().min_by_key(|problem| problem.code).filter(|_| !pod.has_node);
        if let Some(id) = pod.id {
            if with.problem.is_some() {
                self.awaiting.insert(id)
            } else {
                self.awaiting.remove(&id)
            };
        }

        let allocated = sum.needs.claims.iter().map(|need| match need {
            ClaimNeed::Allocated(allocation) => Some(allocation.clone()),
            ClaimNeed::Open { .. } => None,
        });
        with.devices = allocated.collect::<Option<_>>().filter(|_| pod.has_node || pod.is_binding);
        with.resource_claims = sum.keys;
        if with.devices.is_none() && sum.needs != DeviceNeeds::default() {
            Arc::make_mut(&mut with.shape.rules).devices = Some(Arc::new(sum.needs));
            self.rules.intern(&mut with.shape.rules);
        }
        let footprint = Arc::make_mut(&mut with.shape.footprint);
        let stated = footprint.requests.iter().filter(|(resource, _)| !resource.starts_with(IMPLICIT_RESOURCE));
        footprint.requests =
            stated.chain(sum.charge.counted.iter()).map(|(resource, amount)| (resource.clone(), amount)).collect();
        footprint.devices = (sum.charge != DeviceCharge::default()).then(|| Arc::new(sum.charge));
        self.footprints.intern(&mut with.shape.footprint);
    }

    fn add_source(&mut self, sum: &mut Sum, pod: &PodView<'_>, name: &Name, source: &ClaimSource) {
        let generated = pod.names.and_then(|names| names.generated.iter().find(|(other, _)| other == name));
        let (claim, is_generated) = match (source, generated) {
            (ClaimSource::Claim(claim), _) => (claim, false),
            (_, Some((_, Some(claim)))) => (claim, true),
            (_, Some((_, None))) => return,
            (ClaimSource::Template(template), None) => {
                return match self.templates.get(&pod.meta.key.sibling(template)).cloned() {
                    None => sum.wait(ClaimWait::NoTemplate { template: template.clone() }),
                    Some(_) if pod.id.is_some() => sum.wait(ClaimWait::NotMade { template: template.clone() }),
                    Some(spec) => {
                        note_compute_domain(sum, &spec, source);
                        sum.add_open(&self.compile(&spec, false), None, true)
                    }
                };
            }
        };
        let key = pod.meta.key.sibling(claim);
        if sum.keys.contains(&key) {
            return;
        }
        sum.keys.push(key.clone());
        self.planned_claims.extend(pod.id.is_none().then(|| key.clone()));
        let claim = claim.clone();
        let Some((entry, (meta, object))) =
            self.claims.get(&key).and_then(|entry| Some((entry, entry.object.as_ref()?)))
        else {
            return sum.wait(ClaimWait::NoClaim { claim });
        };
        if object.deleting {
            sum.wait(ClaimWait::Deleting { claim });
        } else if is_generated && object.owner.as_ref() != Some(&pod.meta.uid) {
            sum.wait(ClaimWait::NotOwned { claim });
        } else if object.consumers.len() >= MAX_CONSUMERS && object.consumers.iter().all(|one| one.uid != pod.meta.uid)
        {
            sum.wait(ClaimWait::Full { claim, most: MAX_CONSUMERS });
        }
        note_compute_domain(sum, &object.spec, source);
        let is_shared = entry.is_shared || pod.id.is_none();
        let (meta, spec, pays) = (meta.clone(), object.spec.clone(), entry.payer.is_none() || entry.payer == pod.id);
        match entry.allocation().cloned() {
            Some(result) => self.add_allocated(sum, &spec, &result, is_shared.then_some(&meta), pays, |_| None),
            None if pod.has_node => {}
            None => sum.add_open(&self.compile(&spec, is_shared), is_shared.then_some(meta.uid), pays),
        }
    }

    /// `stated_as` gives the resource that the pod's own requests have for a request.
    fn add_allocated<'a>(
        &mut self,
        sum: &mut Sum,
        spec: &ClaimSpec,
        result: &AllocationResult,
        shared: Option<&Meta>,
        pays: bool,
        stated_as: impl Fn(&Name) -> Option<&'a Name>,
    ) {
        let mut allocation =
            ClaimAllocation { shared: shared.and_then(|meta| shared_as(meta, result)), ..ClaimAllocation::default() };
        let (mut cost, mut counted) = (DeviceCost::default(), Vec::new());
        for device in &result.devices {
            let (mut used, listed) = resolve(&mut self.inventory, device);
            let whole = used.device.whole_resource(&used.share).filter(|_| shared.is_none() && !used.is_admin).cloned();
            let stated = stated_as(&used.request);
            used.is_counted = whole.is_some() && stated.is_none_or(|stated| Some(stated) == whole.as_ref());
            counted.extend(whole.filter(|_| stated.is_none()).map(|resource| (resource, 1)));
            if let Some(request) = spec.request(&used.request).filter(|_| pays && !used.is_admin) {
                let own = self.classes.cost_of(&request.class, Some((&listed, &used.share)));
                cost = cost.plus(&if stated.is_some() { own.only_keys() } else { own }, 1);
            }
            allocation.uses.push(used);
        }
        sum.charge.counted = sum.charge.counted.plus(&Resources::from_iter(counted), 1);
        sum.add_cost(cost, shared.map(|meta| meta.uid.clone()));
        sum.needs.claims.push(ClaimNeed::Allocated(allocation));
    }

    fn add_extended(&mut self, sum: &mut Sum, pod: &PodView<'_>, nodes: &HashMap<Name, Arc<Node>>) {
        let requests = self.extended_requests(pod.template);
        let named = pod.names.and_then(|names| names.extended.as_ref());
        let key = match named {
            _ if pod.is_ours && (named.is_some() || !requests.is_empty()) => Some(own_extended_claim(pod.meta)),
            named => named.map(|status| pod.meta.key.sibling(&status.resource_claim_name)),
        };
        sum.keys.extend(key.clone());
        let entry =
            key.and_then(|key| self.claims.get(&key)).filter(|_| pod.has_node || pod.is_binding || !pod.is_ours);
        if let Some((entry, result)) = entry.and_then(|entry| Some((entry, entry.allocation()?.clone()))) {
            let object = entry.object.as_ref().filter(|_| entry.is_shared).map(|(meta, _)| meta.clone());
            let spec = ClaimSpec {
                requests: requests.iter().map(|(spec, _)| vec![spec.clone()]).collect(),
                ..ClaimSpec::default()
            };
            let stated_as = |name: &Name| {
                let resource =
                    requests.iter().find(|(spec, _)| spec.name == *name).map(|(_, request)| &request.resource);
                let mapped = || {
                    named?.request_mappings.iter().find(|one| one.request_name == *name).map(|one| &one.resource_name)
                };
                resource.or_else(mapped).filter(|resource| !resource.starts_with(IMPLICIT_RESOURCE))
            };
            return self.add_allocated(sum, &spec, &result, object.as_ref(), true, stated_as);
        }
        if pod.has_node || pod.is_binding && pod.is_ours {
            return;
        }
        let stated = pod.template.resource_claims.iter().flat_map(|claims| claims.extended_resources());
        let unbacked = stated
            .filter(|resource| self.classes.may_provide(resource) && !self.classes.backers().contains_key(*resource));
        sum.needs.unbacked = unbacked.cloned().collect();
        let mut compiled = CompiledClaim::default();
        let open = requests
            .iter()
            .filter_map(|(spec, request)| self.open_extended(spec, &request.resource, &mut compiled, nodes));
        let requests: Vec<_> = open.map(|request| vec![request]).collect();
        if !requests.is_empty() || compiled.problem.is_some() {
            compiled.claim = Arc::new(DeviceClaim { requests, constraints: Vec::new() });
            sum.add_open(&compiled, None, true);
        }
    }

    /// A resource that a class names is counted and charged as the pod states it. An implicit one is like any claim.
    fn open_extended(
        &mut self,
        spec: &RequestSpec,
        resource: &Name,
        compiled: &mut CompiledClaim,
        nodes: &HashMap<Name, Arc<Node>>,
    ) -> Option<DeviceRequest> {
        if resource.starts_with(IMPLICIT_RESOURCE) {
            let (request, _, cost) = self.request_for(spec, true, compiled)?;
            compiled.cost = compiled.cost.plus(&cost, 1);
            return Some(request);
        }
        let mut own = CompiledClaim::default();
        let (request, summary, cost) = self.request_for(spec, true, &mut own)?;
        compiled.cost = compiled.cost.plus(&cost.only_keys(), summary.has_devices.into());
        let has_plugin = || nodes.values().any(|node| node.allocatable.get(resource) > 0);
        let problem = own.problem.filter(|problem| problem.code != Code::Unsupported || !has_plugin());
        compiled.problem = compiled.problem.take().or(problem);
        let takes_whole_cards =
            !summary.has_devices || request.takes_whole_cards && request.counted_as.as_ref() == Some(resource);
        Some(DeviceRequest { counted_as: Some(resource.clone()), is_extended: true, takes_whole_cards, ..request })
    }
}

fn note_compute_domain(sum: &mut Sum, spec: &ClaimSpec, source: &ClaimSource) {
    if spec.requests.iter().flatten().any(|request| request.class == CHANNEL_CLASS) {
        sum.charge.compute_domain = Some(source.name().clone());
        sum.needs.needs_pod_slot = true;
    }
}
