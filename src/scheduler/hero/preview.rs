//! What each policy's hero would take, for `tutti hero plan`.

use std::collections::BTreeSet;

use super::policy_state::{PolicyState, WindowPhase};
use super::reconcile::hero_request;
use super::status::status_of;
use crate::api::{HeroPhase, HeroStatus, parse_time};
use crate::cache::{GangKey, charged_queue, is_planned, pods_due, readiness_of};
use crate::engine::stranded_by;
use crate::model::{Name, QueueKey};
use crate::scheduler::Scheduler;
use crate::scheduler::context::Context;

pub struct HeroPreview {
    pub policy: Name,
    /// `None` if the spec can't be read.
    pub queue: Option<QueueKey>,
    /// With no list cut short.
    pub status: HeroStatus,
    /// It has no hero, and would plan for one.
    pub lacks_hero: bool,
    pub cannot_fit: Vec<Stranded>,
}

/// A gang that could not run for as long as the hero does.
pub struct Stranded {
    pub gang: GangKey,
    pub queue: QueueKey,
    /// Its minimum.
    pub pods: u32,
    pub why: String,
}

/// It stops the scheduler, so that planning sets nothing in motion.
pub fn preview_heroes(scheduler: &mut Scheduler) -> Vec<HeroPreview> {
    scheduler.stop();
    scheduler.heroes.are_outdated = true;
    scheduler.step(scheduler.cx.now, []);
    let mut states = std::mem::take(&mut scheduler.heroes.policies);
    for hero in states.values_mut() {
        // A new leader prolongs the notices a little, and the one that runs does not.
        let published = hero.status_writer.latest().plan.as_ref().and_then(|plan| plan.evict_at.as_ref());
        if let Some(due) = published.and_then(|time| parse_time(time).ok()) {
            hero.notices.values_mut().for_each(|notice| notice.due = notice.due.min(due));
        }
    }
    let previews = states.values().map(|hero| preview_of(&mut scheduler.cx, hero)).collect();
    scheduler.heroes.policies = states;
    previews
}

fn preview_of(cx: &mut Context, hero: &PolicyState) -> HeroPreview {
    let name = hero.name();
    let chosen = BTreeSet::new();
    let policy = hero.policy.as_deref().filter(|_| hero.plan.nodes() > 0);
    let request = policy.map(|policy| hero_request(cx, hero, name, policy, &chosen));
    let stranded = request.map(|request| stranded_by(&mut cx.engine, &request, &hero.plan)).unwrap_or_default();
    let describe = |(id, why)| {
        let gang = cx.cache.gang(id)?;
        let pods =
            if is_planned(&cx.cache, gang) { pods_due(&cx.cache, gang) } else { readiness_of(&cx.cache, gang).size };
        Some(Stranded { gang: gang.key.clone(), queue: charged_queue(&cx.cache, gang)?, pods, why })
    };
    let mut cannot_fit: Vec<Stranded> = stranded.into_iter().filter_map(describe).collect();
    cannot_fit.sort_by(|a, b| (&a.queue, &a.gang).cmp(&(&b.queue, &b.gang)));
    let queue = hero.policy.as_ref().map(|policy| policy.queue.clone());
    let status = status_of(cx, hero);
    let lacks_hero = status.phase == Some(HeroPhase::Idle) && hero.window_phase != WindowPhase::Dormant;
    HeroPreview { policy: name.clone(), queue, status, lacks_hero, cannot_fit }
}
