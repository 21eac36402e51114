//! What a gang asks of the engine: its waiting members, its queue and its rank.

use std::cmp::Reverse;

use super::accounts::gang_account;
use super::heroes::hero_role_of;
use super::later_pods::later_pods;
use super::layout::{Divider, LayoutMember};
use super::placeholders::placeholders_for;
use super::resolved_queue::charged_queue;
use super::terms::{backfill_terms, gang_preempts, gang_priority, queued_at};
use super::volume_lookahead::keep_volumes_in_reach;
use super::{Cache, Gang, PodEntry, Stage};
use crate::messages::{Reason, Why};
use crate::model::{
    Certainty, GangRequest, Layout, Member, Minimum, Name, PodId, Rank, TopologyRequest, Urgency, natural_order,
};

/// `allocation` gives the node of a pod that has one. Only a gang with parts can fail to have a request.
pub fn gang_request<'a>(
    cache: &'a Cache,
    gang: &'a Gang,
    missing: Minimum,
    urgency: Urgency,
    allocation: impl Fn(PodId) -> Option<&'a Name>,
) -> Result<GangRequest, Reason> {
    let seen = seen_members(cache, gang, allocation);
    // Its first pods would be of no use without room for those that are made once they have started.
    match gang
        .active_roles
        .as_ref()
        .filter(|active_roles| !missing.is_met() && active_roles.readiness(gang).awaited > 0)
    {
        Some(active_roles) => {
            let placeholders =
                placeholders_for(cache, gang, active_roles, &[Stage::Waiting, Stage::Binding, Stage::Bound]);
            request_with(cache, gang, seen, &placeholders, missing, urgency)
        }
        None if gang.placed() == 0 => {
            let later = later_pods(cache, gang, &[Stage::Waiting]);
            if later.is_empty() {
                request_of(cache, gang, seen, missing, urgency)
            } else {
                request_with(cache, gang, seen, &later, missing, urgency)
            }
        }
        None => request_of(cache, gang, seen, missing, urgency),
    }
}

/// The same without the rest of its PodGroup's `minResources`, if there is one and its members are a gang without it.
pub fn request_of_present<'a>(
    cache: &'a Cache,
    gang: &'a Gang,
    missing: &Minimum,
    urgency: Urgency,
) -> Option<GangRequest> {
    gang.group.as_deref().filter(|(_, group)| group.minimum.total > 1 && !gang.is_set() && gang.placed() == 0)?;
    later_pods(cache, gang, &[Stage::Waiting]).first()?;
    request_of(cache, gang, seen_members(cache, gang, |_| None), missing.clone(), urgency).ok()
}

/// The placeholders must have a place too, on top of what is `missing`.
pub fn request_with<'a>(
    cache: &'a Cache,
    gang: &Gang,
    mut seen: Vec<LayoutMember<'a>>,
    placeholders: &'a [(PodEntry, u32)],
    mut missing: Minimum,
    urgency: Urgency,
) -> Result<GangRequest, Reason> {
    for (number, &(ref entry, count)) in (0..).zip(placeholders) {
        seen.push(LayoutMember { id: PodId::expected(number), entry, count, node: None });
        *missing.roles.entry(entry.pod.template.role.clone()).or_default() += count;
        missing.total += count;
    }
    seen.sort_by_key(|seen| seen.entry.pod.index);
    request_of(cache, gang, seen, missing, urgency)
}

/// What all the roles that its JobSet runs now would ask for together, if only roles that have just come due wait.
pub fn request_of_stage(cache: &Cache, gang: &Gang) -> Option<GangRequest> {
    let waiting = |role: &Name| gang.roles.get(role).filter(|tally| tally[Stage::Waiting] > 0);
    let active_roles = gang.active_roles.as_ref()?;
    let has_lost_a_member = active_roles.running().any(|(active, role)| {
        waiting(&active.name).is_some_and(|tally| tally[Stage::Bound] > 0 || role.after_complete.is_empty())
    });
    let placeholders = (!has_lost_a_member).then(|| placeholders_for(cache, gang, active_roles, &[]))?;
    request_with(cache, gang, Vec::new(), &placeholders, Minimum::default(), Urgency::Normal).ok()
}

/// The rule that keeps most of its placed members in one domain.
pub fn confinement<'a>(
    cache: &'a Cache,
    gang: &'a Gang,
    allocation: impl Fn(PodId) -> Option<&'a Name>,
) -> Option<TopologyRequest> {
    let parts = gang
        .has_parts()
        .then(|| Divider::divide(cache, gang, &seen_members(cache, gang, allocation)))?
        .ok()?
        .layout
        .parts;
    let nodes = parts.first()?.anchors.len();
    let mut rules =
        parts.into_iter().filter(|part| 2 * part.anchors.len() > nodes).filter_map(|part| part.topology_request);
    rules.rfind(|rule| rule.limit.is_some())
}

/// In the order of their ranks.
pub fn seen_members<'a>(
    cache: &'a Cache,
    gang: &'a Gang,
    allocation: impl Fn(PodId) -> Option<&'a Name>,
) -> Vec<LayoutMember<'a>> {
    let ids = if gang.has_parts() { &gang.members } else { &gang.unplaced };
    let seen = ids.iter().map(|&id| LayoutMember { id, entry: &cache.pods[id], count: 1, node: allocation(id) });
    let mut seen: Vec<LayoutMember<'_>> = seen
        .filter(|seen| matches!(seen.entry.stage(), Stage::Waiting | Stage::Binding | Stage::Bound | Stage::Succeeded))
        .collect();
    seen.sort_by(|LayoutMember { entry: a, .. }, LayoutMember { entry: b, .. }| {
        a.pod.index.cmp(&b.pod.index).then_with(|| natural_order(&a.meta.key.name, &b.meta.key.name))
    });
    seen
}

/// `seen` is in the order of the members' ranks.
pub fn request_of<'a>(
    cache: &'a Cache,
    gang: &Gang,
    mut seen: Vec<LayoutMember<'a>>,
    missing: Minimum,
    urgency: Urgency,
) -> Result<GangRequest, Reason> {
    let divider = gang.has_parts().then(|| Divider::divide(cache, gang, &seen)).transpose()?;
    seen.retain(|seen| seen.entry.stage() == Stage::Waiting);

    let member = |LayoutMember { id, entry, count, .. }: LayoutMember<'_>| {
        let part = divider.as_ref().map_or(Some(0), |divider| divider.part_of.get(&id).copied())?;
        Some(Member {
            pod: id,
            count,
            role: entry.pod.template.role.clone(),
            shape: entry.shape().clone(),
            identity: entry.pod.identity.clone(),
            part,
        })
    };
    let mut members: Vec<Member> = seen.into_iter().filter_map(member).collect();
    super::devices::check_consumers(&members, &missing)?;
    super::devices::charge_shared_claims_once(&mut members, &missing);
    let layout = divider.map_or(Ok(Layout::default()), |divider| complete_layout(gang, divider, &missing, &members))?;
    let mut request = request_for(cache, gang, members, layout, missing, urgency);
    keep_volumes_in_reach(cache, gang, &mut request);
    Ok(request)
}

/// Adds the gang's queue and its terms there.
pub fn request_for(
    cache: &Cache,
    gang: &Gang,
    members: Vec<Member>,
    layout: Layout,
    missing: Minimum,
    urgency: Urgency,
) -> GangRequest {
    let queue = charged_queue(cache, gang).unwrap_or_default();
    let rank = Rank {
        urgency,
        priority: Reverse(gang_priority(cache, gang)),
        elastic: missing.is_met(),
        usage: 0,
        created: queued_at(cache, gang),
        arrival: gang.arrival,
    };
    GangRequest {
        account: gang_account(cache, gang, &queue),
        preempts: gang_preempts(cache, gang, &queue),
        backfill: backfill_terms(cache, gang),
        hero_role: hero_role_of(cache, gang),
        borrows: true,
        certainty: Certainty::Pods,
        least: None,
        queue,
        rank,
        missing,
        members,
        layout,
    }
}

/// The layout, if the members of complete subgroups are enough for what is missing.
fn complete_layout(
    gang: &Gang,
    mut divider: Divider<'_>,
    missing: &Minimum,
    members: &[Member],
) -> Result<Layout, Reason> {
    if missing.is_met() {
        divider.layout.families.fill(0);
    }
    let of_role = |role: &Name| members.iter().filter(|member| member.role == *role).map(|member| member.count).sum();
    let too_few =
        members.is_empty() || !missing.less(members.iter().map(|member| member.count).sum(), of_role).is_met();
    let lacking = gang.group.as_deref().and_then(|(_, group)| divider.lacking(&group.sub_groups));
    let why = lacking.or(too_few.then_some(Why::IncompleteSubGroups { complete: members.len() }));
    why.map_or(Ok(divider.layout), |why| Err(why.into()))
}
