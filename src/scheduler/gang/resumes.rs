//! Resumes Jobs no faster than their controller makes pods. At its default rate, that is about 10 a second.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::hold::{HoldEvent, HoldState};
use crate::api::WorkloadKey;
use crate::model::{GangId, Name, Time};
use crate::scheduler::context::Context;
use crate::scheduler::writes::{DesiredState, WriteTarget};
use crate::scheduler::{Alarm, JobChange};

/// For each namespace, so that none waits for another's. The Job controller works on 5 Jobs at once.
const UNDER_WAY: usize = 8;
/// A Job that has made no pod for so long may be unable to, and holds up no other.
const STALLED_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Resumes {
    namespaces: BTreeMap<Name, Window>,
    writes_seen: u64,
    /// When the Job controller was last seen at work, in working time.
    pub controller_seen: Time,
}

#[derive(Default)]
struct Window {
    waiting: VecDeque<(GangId, WorkloadKey)>,
    under_way: Vec<GangId>,
}

/// The write goes out when it is the Job's turn.
pub fn resume_in_turn(cx: &mut Context, resumes: &mut Resumes, id: GangId, job: WorkloadKey, change: JobChange) {
    cx.lifecycles[id].hold.apply(HoldEvent::ResumeQueued, cx.now);
    cx.set_desired(WriteTarget::Job(job.clone()), DesiredState::Resume(change));
    resumes.namespaces.entry(job.key.namespace.clone()).or_default().waiting.push_back((id, job));
}

pub fn watch_job_controller(cx: &Context, resumes: &mut Resumes) {
    let writes = cx.cache.job_controller_writes();
    if std::mem::replace(&mut resumes.writes_seen, writes) != writes {
        resumes.controller_seen = cx.pace.working_time();
    }
}

pub fn send_resumes(cx: &mut Context, resumes: &mut Resumes) {
    let mut namespaces = std::mem::take(&mut resumes.namespaces);
    let mut next_stall = None;
    for window in namespaces.values_mut() {
        window.under_way.retain(|&gang| stalls_in(cx, gang).is_some());
        while window.under_way.len() < UNDER_WAY
            && !cx.stopping
            && let Some((gang, job)) = window.waiting.pop_front()
        {
            send_resume(cx, gang, job);
            window.under_way.extend(stalls_in(cx, gang).map(|_| gang));
        }
        let stalls =
            window.under_way.iter().filter(|_| !window.waiting.is_empty()).filter_map(|&gang| stalls_in(cx, gang));
        next_stall = stalls.chain(next_stall).min();
    }
    namespaces.retain(|_, window| !window.under_way.is_empty() || !window.waiting.is_empty());
    resumes.namespaces = namespaces;
    let from = cx.pace.paused_until().unwrap_or(cx.now);
    cx.timers.set(Alarm::Resumes, next_stall.map(|left| from + left));
}

fn send_resume(cx: &mut Context, id: GangId, job: WorkloadKey) {
    if let Some(lifecycle) = cx.lifecycles.get_mut(id).filter(|lifecycle| lifecycle.hold.get() == HoldState::Paced) {
        lifecycle
            .hold
            .apply(HoldEvent::ResumeSent { has_slots: cx.engine.state.holds(id) > 0 }, cx.pace.working_time());
        cx.cache.mark_dirty(id);
    }
    let target = WriteTarget::Job(job);
    let write = cx.writes.open.get_mut(&target).filter(|write| write.tried_at.is_none());
    if let Some(DesiredState::Resume(change)) = write.map(|write| &mut write.desired) {
        if let Some(since) = change.admission.as_mut().and_then(|record| record.since.as_mut()) {
            *since = cx.now.in_whole_seconds();
        }
        cx.enqueue(target);
    }
}

/// `None` if it has all its pods, or has stalled already.
fn stalls_in(cx: &Context, id: GangId) -> Option<Duration> {
    let gang = cx.cache.gang(id)?;
    let since = match cx.lifecycles.get(id)?.hold.get() {
        HoldState::Held(since, _) if cx.engine.state.holds(id) > gang.unbound() as usize => since,
        HoldState::Unconfirmed(since) => since,
        _ => return None,
    };
    Some((since + STALLED_AFTER).since(cx.pace.working_time())).filter(|left| !left.is_zero())
}
