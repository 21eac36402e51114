//! Members that their kubelet turns away, as when another scheduler took the same room in the same moment.
//!
//! Such a bind has failed after all. So unlike a member that ran and failed, this one is replaced or its gang is rolled
//! back.

use std::collections::BTreeMap;
use std::time::Duration;

use super::phase::PhaseEvent;
use crate::api::BindAttempt;
use crate::cache::{PodEntry, Readiness, Stage};
use crate::model::{GangId, GangRequest, Name, NodeTerm, Operator, PodId, Time, format_duration};
use crate::scheduler::{GangEvent, Scheduler};

/// A kubelet that restarts rejects pods in the same words. One that was bound longer ago than this has run.
const REJECTED_WITHIN: Duration = Duration::from_secs(10 * 60);
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
/// An owner may replace pods without end, while the others idle on their GPUs.
const TRIES_PER_NODE: u32 = 3;

#[derive(Default)]
pub struct Rejections {
    nodes: BTreeMap<Name, Record>,
    /// Since the gang's last reconcile.
    unreported: Option<Box<Unreported>>,
}

struct Record {
    attempt: BindAttempt,
    attempts: u32,
    at: Time,
}

struct Unreported {
    what: String,
    /// How many attempts the node has rejected.
    attempts: u32,
    /// An earlier scheduler may have told of it.
    is_old: bool,
}

impl Rejections {
    /// Only as a preference: the node may be the only one, and well again.
    pub fn avoid(&self, now: Time, request: &mut GangRequest) {
        let recent = self.nodes.iter().filter(|(_, record)| now.since(record.at) < REMEMBERED_FOR);
        let nodes: Vec<Name> = recent.map(|(node, _)| node.clone()).take(NodeTerm::MAX_NAMES).collect();
        if !nodes.is_empty() {
            request.prefer(&[NodeTerm::by_name(Operator::NotIn(nodes))], |_| true);
        }
    }

    fn note(&mut self, now: Time, PodEntry { meta, pod, .. }: &PodEntry, is_old: bool) {
        let (Some(why), Some(node), Some(attempt)) = (&pod.rejection, &pod.node, pod.attempt) else { return };
        self.nodes.retain(|_, record| now.since(record.at) < REMEMBERED_FOR);
        let before = self.nodes.get(node);
        if pod.started.is_some_and(|bound| now.since(bound) > REJECTED_WITHIN) {
            return;
        }
        let attempts = before.map_or(1, |record| record.attempts + u32::from(record.attempt != attempt));
        self.nodes.insert(node.clone(), Record { attempt, attempts, at: now });
        if self.unreported.as_ref().is_none_or(|news| news.attempts < attempts) {
            let what = format!("the kubelet of node {node} rejected pod {} ({why})", meta.key.name);
            self.unreported = Some(Box::new(Unreported { what, attempts, is_old }));
        }
    }
}

impl Scheduler {
    /// The pod has ended, and still has its allocation if that is news.
    pub(in crate::scheduler) fn note_rejection(&mut self, pod: PodId) {
        let Some(entry) = self.cache.pod(pod).filter(|entry| entry.pod.rejection.is_some() && entry.ours) else {
            return;
        };
        if let Some(lifecycle) = entry.gang.and_then(|gang| self.lifecycles.get_mut(gang))
            && self.engine.node_of(pod).is_some()
        {
            lifecycle.rejections.note(self.now, entry, false);
        }
    }

    /// A rejection of an earlier attempt has been made good.
    pub(in crate::scheduler) fn recover_rejections(&mut self, id: GangId) {
        let Some(gang) = self.cache.gang(id).filter(|gang| gang.tally[Stage::Failed] > 0) else { return };
        for (_, entry) in self.cache.members(gang) {
            if entry.ours && entry.pod.attempt == gang.latest_attempt() {
                self.lifecycles[id].rejections.note(self.now, entry, true);
            }
        }
    }

    /// Says whether the gang is to be rolled back at once.
    pub(in crate::scheduler) fn check_rejections(&mut self, id: GangId, readiness: &Readiness) -> bool {
        let (Some(gang), lifecycle) = (self.cache.gang(id), &mut self.lifecycles[id]) else { return false };
        let Some(news) = lifecycle.rejections.unreported.take().filter(|_| self.cache.manages(&gang.key.key.namespace))
        else {
            return false;
        };
        let Unreported { what, attempts, is_old } = *news;
        let placed = gang.tally.sum(&[Stage::Binding, Stage::Bound]);
        // A hero is kept together by its policy.
        let is_partial = !readiness.has_min_members && placed > 0 && self.cache.hero_role(gang).hero().is_none();
        let is_hopeless = is_partial && attempts >= TRIES_PER_NODE;
        if !is_old && !is_hopeless {
            let mut message = format!("The pod never ran: {what}. Another scheduler may have taken its room.");
            if is_partial {
                let limit = format_duration(self.config.gangs.complete_within);
                message += &format!(" Unless a replacement is placed in {limit}, the gang is rolled back.");
            }
            self.output.events.push((id, GangEvent::Warning("MemberRejected", message)));
        }
        if is_hopeless {
            lifecycle.rollbacks = lifecycle.rollbacks.max(attempts - TRIES_PER_NODE);
            lifecycle.binds.error =
                Some(format!("{what}, and has rejected {attempts} tries of the gang; check that node"));
        } else if is_partial {
            lifecycle.binds.error.get_or_insert(what);
        }
        if is_partial {
            lifecycle.phase.apply(PhaseEvent::MemberRejected, self.now);
        }
        is_hopeless
    }
}
