//! Rough requests that must fit the empty cluster before a gang is worth planning or starting.

use std::sync::Arc;

use super::pod_templates::pods_due;
use super::readiness::readiness_of;
use super::requests::request_for;
use super::{Cache, Gang};
use crate::api::{PodSet, Template};
use crate::model::{Certainty, Footprint, GangRequest, Layout, Member, Minimum, Name, PodId, Shape, Urgency};

/// Above so many pods, a plan that may have to tell them apart is made only if they could fit.
const WIDE: u32 = 1_024;

/// Whether the role is made once `first` is ready, or comes due in the same moment.
fn runs_with(set: &[PodSet], role: usize, first: usize, stage: &[usize]) -> bool {
    let role = &set[role];
    let first = &set[first];
    role.after_complete == first.after_complete && role.after_ready.is_empty()
        || role.after_complete.is_empty()
            && !role.after_ready.is_empty()
            && role.after_ready.iter().all(|earlier| stage.contains(earlier))
}

/// Each has the name of a role, if it is for a later stage of a JobSet. They leave out topology and rules about
/// other pods, so one that never fits proves that the gang doesn't.
pub fn prerequisites(cache: &Cache, gang: &Gang, is_planned: bool) -> Vec<(Option<Name>, GangRequest)> {
    let mut requests = Vec::new();
    let is_wide = is_planned && is_wide(cache, gang);
    let Some(active_roles) = &gang.active_roles else {
        let least = cache.own_workload(gang).and_then(|(_, job)| job.pods().min_parallelism);
        if let Some(template) = gang.planned_template().filter(|_| is_wide && gang.has_parts()) {
            let count = least.unwrap_or_else(|| readiness_of(cache, gang).missing.total);
            requests.push((None, rough_request(cache, gang, [(template, count)])));
        }
        return requests;
    };
    let pods_of = |stage: &[usize]| {
        let roles = active_roles.roles.iter().filter(|role| stage.contains(&role.index));
        rough_request(cache, gang, roles.filter_map(|role| Some((&**role.template.as_ref().ok()?, role.pods_due()))))
    };
    if is_wide {
        let present: Vec<usize> = active_roles.running().map(|(role, _)| role.index).collect();
        requests.push((None, pods_of(&present)));
    }
    let has_begun = gang.placed() > 0;
    let mut covered = Vec::new();
    for role in active_roles.roles.iter().filter(|role| !role.is_on && !has_begun && role.pods_due() > 0) {
        let spec = &active_roles.pod_sets[role.index];
        if spec.after_complete.is_empty() || covered.contains(&role.index) {
            continue;
        }
        let mut stage = vec![role.index];
        for later in role.index + 1..active_roles.pod_sets.len() {
            if runs_with(&active_roles.pod_sets, later, role.index, &stage) {
                stage.push(later);
            }
        }
        requests.push((Some(spec.name.clone()), pods_of(&stage)));
        covered.extend(stage);
    }
    requests.retain(|(_, request)| !request.members.is_empty());
    requests
}

pub fn is_wide(cache: &Cache, gang: &Gang) -> bool {
    pods_due(cache, gang) > WIDE
}

/// So many of a wide Job's pods, if its plan has to tell them apart.
pub fn wide_part(cache: &Cache, gang: &Gang, count: u32) -> Option<GangRequest> {
    let template = gang.planned_template().filter(|_| count > WIDE && gang.has_parts())?;
    Some(rough_request(cache, gang, [(template, count)]))
}

fn rough_request<'a>(cache: &Cache, gang: &Gang, pods: impl IntoIterator<Item = (&'a Template, u32)>) -> GangRequest {
    let member = |(number, (template, count)): (u32, (&Template, u32))| {
        let footprint = Footprint { requests: template.shape.footprint.requests.clone(), ..Footprint::default() };
        let shape = Shape { footprint: Arc::new(footprint), rules: template.shape.rules.clone(), ..Shape::default() };
        Member { pod: PodId::expected(number), count, role: Name::default(), shape, identity: Arc::default(), part: 0 }
    };
    let members: Vec<Member> = (0..).zip(pods).map(member).filter(|member| member.count > 0).collect();
    let missing = Minimum::of(members.iter().map(|member| member.count).fold(0, u32::saturating_add));
    GangRequest {
        certainty: Certainty::Template,
        ..request_for(cache, gang, members, Layout::default(), missing, Urgency::Normal)
    }
}
