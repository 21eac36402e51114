//! A policy's status: its phase, its plan, and both in words.

use std::collections::BTreeMap;

use super::policy_state::{PolicyState, WindowPhase};
use super::recovery::{is_hero_gone, whole_second_from};
use crate::api::{DonorStatus, HeroCondition, HeroPhase, HeroStatus, PlanStatus, VictimStatus};
use crate::cache::{Cache, GangKey};
use crate::engine::{DonorShare, HeroPodCounts, HeroVictim};
use crate::model::{Amount, Name, Time, count_of, format_amount, format_time};
use crate::scheduler::Scheduler;
use crate::scheduler::context::Context;

const MILLIS_PER_HOUR: Amount = 3_600_000;
const FREE_NODES: &str = r#"{"spec":{"holdOnFailure":"0"}}"#;

/// The victims of one plan. Lost work is in accelerators times milliseconds.
#[derive(Clone, Default)]
pub struct VictimTotals {
    listed: Vec<VictimStatus>,
    all: (u32, Amount),
    /// By queue name.
    by_donor: BTreeMap<Name, (u32, Amount)>,
}

pub struct HeroReading {
    pub policy: Name,
    pub phase: HeroPhase,
    /// With its spares.
    pub nodes: u32,
    /// The gangs that it has yet to evict.
    pub victims: usize,
}

fn hours(lost: Amount) -> u64 {
    u64::try_from(lost.saturating_add(MILLIS_PER_HOUR / 2) / MILLIS_PER_HOUR).unwrap_or(u64::MAX)
}

impl VictimTotals {
    /// Those that are evicted already. Where a status counts others too, only the ones that it lists can be told apart.
    pub fn of(plan: &PlanStatus) -> VictimTotals {
        let mut totals = VictimTotals {
            listed: plan.victims.iter().filter(|victim| victim.evicted).cloned().collect(),
            ..VictimTotals::default()
        };
        let millis = |hours: u64| Amount::from(hours) * MILLIS_PER_HOUR;
        if totals.listed.len() == plan.victims.len() {
            totals.all = (plan.victim_count, millis(plan.lost_gpu_hours));
            totals.by_donor = plan
                .by_donor
                .iter()
                .map(|donor| (donor.queue.clone(), (donor.victims, millis(donor.lost_gpu_hours))))
                .collect();
        } else {
            totals
                .listed
                .clone()
                .into_iter()
                .for_each(|victim| totals.count(victim.queue, millis(victim.lost_gpu_hours)));
        }
        totals
    }

    fn count(&mut self, queue: Name, lost: Amount) {
        for (count, sum) in [&mut self.all, self.by_donor.entry(queue).or_default()] {
            *count = count.saturating_add(1);
            *sum = sum.saturating_add(lost);
        }
    }

    pub fn add(&mut self, gang: &GangKey, victim: &HeroVictim, evicted: bool) {
        self.count(victim.queue.name.clone(), victim.lost);
        if !evicted || self.listed.len() < HeroStatus::MOST_LISTED {
            self.listed.push(VictimStatus {
                kind: gang.kind.name().into(),
                namespace: gang.key.namespace.clone(),
                name: gang.key.name.clone(),
                queue: victim.queue.name.clone(),
                pods: victim.pods.len() as u32,
                whole: victim.entire_gang,
                lost_gpu_hours: hours(victim.lost),
                evicted,
            });
        }
    }

    fn donor(&self, DonorShare { queue, flavor, resource, before, after, floor }: &DonorShare) -> DonorStatus {
        let (victims, lost) = self.by_donor.get(&queue.name).copied().unwrap_or_default();
        let [quota, quota_after, floor] = [before, after, floor].map(|amount| format_amount(resource, *amount));
        DonorStatus {
            kind: queue.kind.as_str().into(),
            queue: queue.name.clone(),
            flavor: flavor.clone(),
            resource: resource.clone(),
            quota,
            quota_after,
            floor,
            victims,
            lost_gpu_hours: hours(lost),
        }
    }
}

impl PolicyState {
    fn phase(&self) -> HeroPhase {
        let HeroPodCounts { present, size } = self.recovery.pod_counts;
        if present < size {
            HeroPhase::Recovering
        } else if present > 0 {
            HeroPhase::Running
        } else if self.plan.gang.is_some() && self.id.is_some() {
            HeroPhase::Draining
        } else if self.plan.gang.is_some() {
            HeroPhase::Planned
        } else if self.fault.is_some() || !self.obstacles.is_empty() {
            HeroPhase::Blocked
        } else {
            HeroPhase::Idle
        }
    }

    /// The victims that will be evicted, unless they end first.
    pub fn pending_victims(&self) -> &[HeroVictim] {
        if self.only_waits { &[] } else { &self.plan.victims }
    }

    /// When the last notice ends, as far as that is known.
    pub fn evict_at(&self) -> Option<Time> {
        let served = self.notices.values().filter(|notice| notice.unwritten.is_empty()).map(|notice| notice.due).max();
        let expected = self.needed_at.filter(|_| !self.has_started());
        served.or(expected).filter(|_| !self.pending_victims().is_empty()).map(whole_second_from)
    }

    fn condition(&self, kind: &str, holds: bool, (reason, message): (&str, &str), now: Time) -> HeroCondition {
        let status = Name::from(if holds { "True" } else { "False" });
        let old = self.status_writer.latest().conditions.iter().find(|old| old.r#type == kind && old.status == status);
        let last_transition_time = old.map_or_else(|| format_time(now).into(), |old| old.last_transition_time.clone());
        HeroCondition {
            r#type: kind.into(),
            status,
            reason: reason.into(),
            message: message.into(),
            last_transition_time,
        }
    }
}

pub fn read_heroes(scheduler: &Scheduler) -> Vec<HeroReading> {
    let read = |(policy, hero): (&Name, &PolicyState)| HeroReading {
        policy: policy.clone(),
        phase: hero.phase(),
        nodes: hero.plan.nodes() + hero.plan.spares(),
        victims: hero.pending_victims().len(),
    };
    scheduler.heroes.policies.iter().map(read).collect()
}

/// With no list cut short.
pub fn status_of(cx: &Context, hero: &PolicyState) -> HeroStatus {
    let fault = hero.fault.as_ref().map(|(reason, message)| (*reason, message.as_str()));
    let obstacle = hero.obstacles.first().map(|(gang, reason)| {
        let gang = cx.cache.gang(*gang).map(|gang| gang.key.to_string()).unwrap_or_default();
        (reason.code.as_str(), format!("{gang} has no plan: {reason:#}"))
    });
    let blockage = fault.filter(|_| !hero.has_started()).or(obstacle.as_ref().map(|(code, words)| (*code, &**words)));
    let phase = hero.phase();
    let mut sentences = vec![phase_in_words(cx, hero, phase)];
    sentences.extend(hero.status_writer.refusal.iter().map(|refusal| format!("Nobody is evicted while {refusal}.")));
    sentences.extend(fault.or(blockage).map(|(_, words)| words.to_owned()));
    sentences.retain(|sentence| !sentence.is_empty());
    HeroStatus {
        phase: Some(phase),
        observed_generation: hero.generation,
        message: sentences.join(" "),
        plan: (hero.plan.gang.is_some() || hero.id.is_some()).then(|| plan_status(&cx.cache, hero)),
        failed_runs: hero.recovery.failed_runs,
        backoff_until: hero.recovery.backoff_until.map(|until| format_time(until).into()),
        last_good_spec: hero.id.as_ref().and(hero.policy.as_ref()).map(|policy| policy.source.clone()),
        conditions: vec![
            hero.condition("Valid", fault.is_none(), fault.unwrap_or(("Valid", "")), cx.now),
            hero.condition("Blocked", blockage.is_some(), blockage.unwrap_or(("NotBlocked", "")), cx.now),
        ],
    }
}

fn hero_in_words(cache: &Cache, hero: &PolicyState) -> Option<String> {
    Some(cache.gang(hero.plan.gang?)?.key.to_string())
}

fn plan_status(cache: &Cache, hero: &PolicyState) -> PlanStatus {
    let mut totals = hero.victim_totals.clone();
    let text = |time| Name::from(format_time(time));
    for victim in hero.pending_victims() {
        if let Some(gang) = cache.gang(victim.gang) {
            totals.add(&gang.key, victim, false);
        }
    }
    totals.listed.sort_by_key(|victim| victim.evicted);
    let mut donors: Vec<&DonorShare> = hero.plan.donors.iter().collect();
    donors.sort_by_key(|donor| donor.after - donor.before);
    PlanStatus {
        id: hero.id.clone().unwrap_or_default(),
        hero: hero_in_words(cache, hero),
        nodes: hero.plan.nodes(),
        spares: hero.plan.spares(),
        kept_pods: hero.recovery.pod_counts.size,
        evict_at: hero.evict_at().map(text),
        hold_until: hero.recovery.hold_until.map(text),
        victim_count: totals.all.0,
        lost_gpu_hours: hours(totals.all.1),
        by_donor: donors.into_iter().map(|donor| totals.donor(donor)).collect(),
        victims: totals.listed,
    }
}

fn phase_in_words(cx: &Context, hero: &PolicyState, phase: HeroPhase) -> String {
    let Some(policy) = hero.policy.as_deref() else { return String::new() };
    let HeroPodCounts { present, size } = hero.recovery.pod_counts;
    let queue = &policy.queue;
    let gang = hero_in_words(&cx.cache, hero).unwrap_or_default();
    let nodes = count_of(hero.plan.nodes(), "node", "nodes");
    let outlook = || hero.outlook().map(|words| format!(" {words}")).unwrap_or_default();
    match phase {
        HeroPhase::Blocked => String::new(),
        HeroPhase::Idle if hero.window_phase == WindowPhase::Dormant => {
            format!("The window is over, and {queue} is an ordinary queue.")
        }
        HeroPhase::Idle if policy.namespaces.0.is_empty() => format!("No hero is waiting in {queue}."),
        HeroPhase::Idle => {
            format!("No hero is waiting in {queue}, in a namespace that spec.namespaceSelector matches.")
        }
        HeroPhase::Planned => {
            let victims = count_of(hero.pending_victims().len() as u64, "gang", "gangs");
            let window = |start| {
                format!(
                    " The window opens at {}, and nodes are gathered from {}.",
                    format_time(start),
                    format_time(start - policy.drain_ahead)
                )
            };
            let mut when = policy.start.filter(|start| *start > cx.now).map(window).unwrap_or_default();
            if hero.window_phase == WindowPhase::DryRun && !cx.stopping {
                when += " Nothing is done while dryRun is set.";
            }
            format!("As things stand, {gang} would take {nodes} and evict {victims}.{when}")
        }
        HeroPhase::Draining => format!("Room on {nodes} is held for {gang}.{}", outlook()),
        HeroPhase::Running => {
            let spares = format!(", and {} of {} spares", hero.plan.spares(), policy.spares);
            let spares = if policy.spares > 0 { &spares } else { "" };
            format!("The policy has {} on {nodes}{spares}.{}", count_of(present, "pod", "pods"), outlook())
        }
        HeroPhase::Recovering => {
            let until = hero.recovery.hold_until.filter(|_| hero.plan.gang.is_none());
            let until = until.map(|until| format!(" until {}", format_time(until))).unwrap_or_default();
            let remedy = if present == 0 && hero.plan.gang.is_none() {
                format!(
                    " To free the nodes now: kubectl patch heropolicy {} --type=merge -p '{FREE_NODES}'",
                    hero.name()
                )
            } else {
                String::new()
            };
            if is_hero_gone(cx, hero) {
                format!(
                    "The hero is deleted or has failed. Room on {nodes} is kept{until}, for the next hero in {queue}.{remedy}"
                )
            } else {
                format!("The policy has {present} of {size} pods, and keeps its room{until}.{}{remedy}", outlook())
            }
        }
    }
}
