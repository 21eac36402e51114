//! A claim that several members share is charged once, and has a limit on their number.

use std::sync::Arc;

use super::shapes::MAX_CONSUMERS;
use crate::messages::{Reason, Why};
use crate::model::{ClaimNeed, HashMap, IndexMap, Member, Minimum, Name};

fn shared_claims(member: &Member) -> impl Iterator<Item = &Name> {
    member.shape.footprint.devices.iter().flat_map(|charge| &charge.costs).filter_map(|(shared, _)| shared.as_ref())
}

pub fn check_consumers(members: &[Member], missing: &Minimum) -> Result<(), Reason> {
    let spare = members.iter().map(|member| member.count).fold(0, u32::saturating_add).saturating_sub(missing.total);
    let mut sharers = HashMap::<&Name, u32>::default();
    for member in members {
        for need in member.shape.rules.devices.iter().flat_map(|needs| &needs.claims) {
            if let ClaimNeed::Open { shared: Some(uid), .. } = need {
                let count = sharers.entry(uid).or_default();
                *count = count.saturating_add(member.count);
            }
        }
    }
    let Some(count) = sharers.into_values().max().filter(|count| count.saturating_sub(spare) as usize > MAX_CONSUMERS)
    else {
        return Ok(());
    };
    let problem = format!(
        "{count} pods share one ResourceClaim, which can be reserved for at most {MAX_CONSUMERS} pods. Use a template."
    );
    Err(Why::Unsupported { problem }.into())
}

/// Every member comes with the cost of its shared claims. It is left on as few as make sure that the gang can't start
/// without one of them: on one, if all members are needed.
pub fn charge_shared_claims_once(members: &mut Vec<Member>, missing: &Minimum) {
    if !members.iter().any(|member| shared_claims(member).next().is_some()) {
        return;
    }
    let all = members.iter().map(|member| member.count).fold(0, u32::saturating_add);
    let payers = all.saturating_sub(missing.total.max(1)) + 1;
    let mut left = IndexMap::<Name, u32>::default();
    for mut rest in std::mem::take(members) {
        while rest.count > 0 {
            let due: Vec<Name> =
                shared_claims(&rest).filter(|&uid| *left.entry(uid.clone()).or_insert(payers) > 0).cloned().collect();
            let count = due.iter().map(|uid| left[uid]).fold(rest.count, u32::min);
            due.iter().for_each(|uid| left[uid] -= count);
            let mut member = Member { count, ..rest.clone() };
            if shared_claims(&rest).count() > due.len()
                && let Some(charge) = &mut Arc::make_mut(&mut member.shape.footprint).devices
            {
                Arc::make_mut(charge).costs.retain(|(shared, _)| shared.as_ref().is_none_or(|uid| due.contains(uid)));
            }
            members.push(member);
            rest.count -= count;
        }
    }
}
