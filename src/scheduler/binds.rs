//! One attempt to bind a gang's members, from its placement to the last answer.

use std::collections::{BTreeSet, VecDeque};

use super::errands::{Goal, Subject};
use super::phase::GangPhase;
use super::{Notice, Scheduler};
use crate::api::{Attempt, ObjectKey};
use crate::cache::{Intent, Stage, Standing};
use crate::engine::Placement;
use crate::model::{GangId, PodId};

#[derive(Default)]
pub struct Binds {
    /// The attempt that they belong to, while any is unfinished.
    pub attempt: Option<Attempt>,
    /// The gang's place among those that have binds to send.
    pub ticket: u64,
    pub unsent: VecDeque<PodId>,
    /// The claims that they wait for.
    pub claims: BTreeSet<ObjectKey>,
    /// Whether one has gone out. Until then the placement can be dropped at no cost.
    pub sent: bool,
    /// The first error of the attempt.
    pub error: Option<String>,
    /// Whether the API server has said no to one.
    pub was_refused: bool,
}

impl Binds {
    fn finish(&mut self) {
        self.attempt = None;
        self.unsent = VecDeque::new();
        self.sent = false;
        self.was_refused = false;
    }
}

impl Scheduler {
    pub(super) fn begin_binding(&mut self, Placement { gang: id, mut pods, claims, backfilled }: Placement) {
        pods.retain(|(pod, _)| !pod.is_expected());
        let (Some(gang), life) = (self.cache.gang(id), &mut self.lives[id]) else { return };
        life.left_line();
        life.backfill.is_admitted |= backfilled;
        if life.binds.attempt.is_none() {
            let newest = pods.iter().filter_map(|(pod, _)| Some(self.cache.pod(*pod)?.meta.created)).max();
            let cutoff = newest.max(gang.latest_attempt().map(|attempt| attempt.cutoff)).unwrap_or_default();
            let owner = self.cache.head(gang).map_or(0, Attempt::owner_of);
            let filler = life.backfill.terms(self.cache.filler(gang));
            let promise = filler.runtime.filter(|_| filler.backfilled);
            life.binds.attempt = Some(Attempt {
                cutoff,
                owner,
                number: life.rollbacks + 1,
                priority: self.cache.class_priority(gang),
                size: self.cache.standing(gang).size,
                backfill: filler.backfilled,
                runtime: promise.and_then(|runtime| runtime.as_millis().div_ceil(1000).try_into().ok()),
            });
            self.errands.tickets += 1;
            life.binds.ticket = self.errands.tickets;
        }
        self.begin_claims(id, &pods, claims);
        for (pod, node) in pods {
            self.cache.set_intent(pod, Intent::Binding);
            self.pursue(Subject::Pod(pod), Goal::Bind(node));
            self.summon(pod);
        }
    }

    /// Lets the gang's binds go out while all of its minimum has seats, and notes when they are through.
    pub(super) fn track_binds(&mut self, id: GangId, standing: &Standing) {
        let has_mustered = self.has_mustered(id, standing);
        let (Some(gang), life) = (self.cache.gang(id), &mut self.lives[id]) else { return };
        let binding = gang.tally[Stage::Binding] > 0;
        if life.phase.get() == GangPhase::Binding && standing.whole && standing.awaited == 0 {
            let placed = self.cache.members(gang).filter(|(_, entry)| entry.is_live());
            let nodes = placed.filter_map(|(pod, _)| self.engine.node_of(pod).cloned());
            self.output.notices.push((id, Notice::Started(nodes.collect())));
        }
        life.phase.count(gang, standing, life.binds.sent, self.now);
        if !binding {
            if life.binds.sent && standing.whole && life.resting.is_empty() {
                life.rollbacks = 0;
            }
            life.binds.finish();
            if life.phase.get() != GangPhase::Binding {
                life.binds.error = None;
            }
        }
        if !life.binds.unsent.is_empty() && life.binds.claims.is_empty() && standing.missing.is_met() && has_mustered {
            self.errands.ready_gangs.insert((life.binds.ticket, id));
        } else {
            self.errands.ready_gangs.remove(&(life.binds.ticket, id));
        }
    }
}
