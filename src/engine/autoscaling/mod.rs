//! Which gangs ask an autoscaler for nodes, and keeping the nodes that come.
//!
//! - `pools` says whether quota lets a pool grow.
//! - `choice` goes through the line, and finds the gangs that would be next within that quota.
//! - `wanted` works out the pods that one of them asks for.
//! - `keeping` reserves the new nodes for it.
//! - `backoff` rests a pool whose nodes didn't come.

mod backoff;
mod choice;
mod keeping;
mod pools;
mod wanted;

pub use pools::{could_grow_for, flavor_choices, is_bounded_by_quota};

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use self::backoff::Backoffs;
use self::pools::Pools;
use self::wanted::Plan;
use super::queue::{EquivalenceClassId, SchedulingQueue};
use super::state::{NodeId, Owner, Reservation, State};
use crate::model::{GangId, HashMap, HashSet, Name, NoScaleUp, ProvisioningState, ScaleUp, ScaleUpTerms, Time};

/// Changes come in bursts, and most gangs that wait start within it.
const SETTLE: Duration = Duration::from_secs(1);
/// After a choice among more than so many, the next one waits for a time that grows with their number.
const LOOKS_WITHOUT_PAUSE: usize = 1_000;
/// So many gangs that ask are looked at again after every start.
const REVIEWED_AT_ONCE: usize = 256;
const PAUSE_PER_LOOK: Duration = Duration::from_micros(200);

#[derive(Clone, Default)]
pub struct ScaleUps {
    /// How long nodes may take to come. Without it, nobody asks.
    limit: Option<Duration>,
    all: BTreeMap<GangId, PendingScaleUp>,
    terms: BTreeMap<GangId, ScaleUpTerms>,
    /// The flavors in which a gang last asked in vain, and the end of their backoff. It goes on to those that follow.
    last_failed: BTreeMap<GangId, (Vec<Name>, Time)>,
    refusals: HashMap<EquivalenceClassId, NoScaleUp>,
    backoffs: Backoffs,
    pools: Pools,
    schedule: Schedule,
    /// Until they are taken.
    changed: BTreeSet<GangId>,
    has_chosen: bool,
}

#[derive(Clone)]
struct PendingScaleUp {
    scale_up: ScaleUp,
    /// It has none from when the gang gets room or leaves the line, or the queues change, until the next choice.
    plan: Option<Plan>,
    /// When it began, or a node last came that it could use.
    progress: Time,
}

#[derive(Clone, Default)]
struct Schedule {
    /// The state's at the last choice.
    revision: u64,
    chosen_at: Time,
    due: Option<Time>,
    pause: Duration,
    /// Those who ask must be looked at before any gang's turn.
    is_review_due: bool,
    /// A gang has started, and may have taken the quota for which another asks.
    has_seen_start: bool,
    /// The cluster's when nodes were last reserved.
    kept_at_epoch: Option<u64>,
    /// When the next of them is let go.
    next_lapse: Option<Time>,
}

impl ScaleUps {
    pub fn set_limit(&mut self, limit: Option<Duration>) {
        self.limit = limit;
    }

    pub fn is_on(&self) -> bool {
        self.limit.is_some()
    }

    pub fn get(&self, gang: GangId) -> Option<&ScaleUp> {
        self.all.get(&gang).map(|asker| &asker.scale_up)
    }

    /// Whether the gang asks, and what for has yet to be worked out again.
    pub fn is_unsettled(&self, gang: GangId) -> bool {
        self.all.get(&gang).is_some_and(|asker| asker.plan.is_none())
    }

    pub fn iter(&self) -> impl Iterator<Item = (GangId, &ScaleUp)> {
        self.all.iter().map(|(&gang, asker)| (gang, &asker.scale_up))
    }

    pub fn refusal(&self, pending: &SchedulingQueue, gang: GangId, now: Time) -> Option<NoScaleUp> {
        let own = self.last_failed.get(&gang).filter(|(_, until)| *until > now).cloned();
        own.map(|(flavors, until)| NoScaleUp::Backoff { flavors, until })
            .or_else(|| self.refusals.get(&pending.get(gang)?.class).cloned())
    }

    /// Whether the gang asks, or will when it has its quota or its flavor has rested.
    pub fn counts_on_nodes(&self, pending: &SchedulingQueue, gang: GangId, now: Time) -> bool {
        self.all.contains_key(&gang) || self.refusal(pending, gang, now).is_some()
    }

    pub fn table_size(&self) -> usize {
        self.all.len() + self.terms.len() + self.last_failed.len()
    }

    /// Says whether they have changed.
    pub(super) fn set_terms(&mut self, gang: GangId, terms: ScaleUpTerms) -> bool {
        let terms = Some(terms).filter(|terms| *terms != ScaleUpTerms::default());
        if self.terms.get(&gang) == terms.as_ref() {
            return false;
        }
        match terms {
            Some(terms) => self.terms.insert(gang, terms),
            None => self.terms.remove(&gang),
        };
        self.schedule.is_review_due |= self.all.contains_key(&gang);
        self.choose_again();
        true
    }

    /// Carries on with what an earlier scheduler asked for, if the gang is still entitled to it.
    pub fn recover(&mut self, gang: GangId, flavors: Vec<Name>, since: Time) {
        let scale_up = ScaleUp { since, flavors, ..ScaleUp::default() };
        self.all.insert(gang, PendingScaleUp { scale_up, plan: None, progress: since });
        self.schedule.is_review_due = true;
    }

    /// Has the next choice made even if nothing changes.
    pub fn choose_again(&mut self) {
        self.schedule.revision = u64::MAX;
    }

    pub fn choose_at(&mut self, time: Time) {
        self.schedule.due = Some(time);
    }

    /// If a choice has been made since the last call, the gangs that ask for something else than before.
    pub fn take_changes(&mut self) -> Option<BTreeSet<GangId>> {
        std::mem::take(&mut self.has_chosen).then(|| std::mem::take(&mut self.changed))
    }

    /// It comes before any gang's turn, so that a node which has just come is reserved first.
    pub(super) fn keep_up(&mut self, state: &mut State, pending: &mut SchedulingQueue) {
        if self.limit.is_none() || self.all.is_empty() {
            return;
        }
        if std::mem::take(&mut self.schedule.is_review_due) {
            self.choose(state, pending, false);
        } else if self.schedule.kept_at_epoch != Some(state.cluster.epoch()) {
            self.keep_new_nodes(state, pending);
        }
    }

    /// It is for when no gang can start. Says whether it has changed a reservation.
    pub(super) fn choose_if_due(&mut self, state: &mut State, pending: &mut SchedulingQueue) -> bool {
        if self.limit.is_none() {
            return false;
        }
        let has_news = self.schedule.revision != state.revision;
        let concerns_any = pending.all().len() > 0 || !self.all.is_empty() || self.schedule.revision == u64::MAX;
        if has_news && concerns_any {
            self.schedule.due.get_or_insert(state.now + SETTLE + self.schedule.pause);
        }
        let retry = self.backoffs.next_end(self.schedule.chosen_at);
        let before = state.reservations.revision;
        let needs_review = std::mem::take(&mut self.schedule.has_seen_start)
            && self.all.len() <= REVIEWED_AT_ONCE
            && self.all.values().any(|asker| asker.plan.is_some());
        if self.next_choice().into_iter().chain(retry).all(|due| due > state.now) {
            if needs_review {
                self.choose(state, pending, false);
            }
            return state.reservations.revision != before;
        }
        let looks = self.choose(state, pending, true);
        self.schedule.pause = PAUSE_PER_LOOK.saturating_mul(looks.saturating_sub(LOOKS_WITHOUT_PAUSE) as u32);
        (self.schedule.revision, self.schedule.chosen_at, self.schedule.due) = (state.revision, state.now, None);
        state.reservations.revision != before
    }

    /// When to choose again though nothing has happened.
    pub(super) fn next_choice(&self) -> Option<Time> {
        let since = self.schedule.chosen_at;
        let expiries = self.all.iter().filter_map(|(&gang, asker)| self.expiry_of(gang, asker));
        let reopenings = self.terms.values().flat_map(|terms| &terms.closed).map(|(_, until)| *until);
        let reopenings = reopenings.filter(|until| *until > since);
        expiries
            .chain(reopenings)
            .chain(self.backoffs.next_alarm(since))
            .chain(self.schedule.due)
            .chain(self.schedule.next_lapse)
            .min()
    }

    fn provisioning_of(&self, gang: GangId) -> Option<ProvisioningState> {
        self.terms.get(&gang)?.request
    }

    fn expiry_of(&self, gang: GangId, asker: &PendingScaleUp) -> Option<Time> {
        let from = match self.provisioning_of(gang) {
            Some(ProvisioningState::Awaited) => return None,
            Some(ProvisioningState::Provisioned(at)) => at.max(asker.progress),
            Some(ProvisioningState::Doubtful) | None => asker.progress,
        };
        Some(from + self.limit?)
    }

    /// Whether so many pods on these nodes would be a start before all that the gang has asked for has come.
    pub(super) fn is_premature(&self, state: &State, gang: GangId, nodes: &HashSet<NodeId>, pods: u32) -> bool {
        let Some((asker, kept)) = self.all.get(&gang).zip(state.reservations.get(&Owner::ScaleUp(gang))) else {
            return false;
        };
        let is_whole = match self.provisioning_of(gang) {
            Some(ProvisioningState::Awaited | ProvisioningState::Doubtful) => false,
            // A sweep that started on the first node would ask again for the others.
            Some(ProvisioningState::Provisioned(_)) => {
                let bought = self.terms.get(&gang).and_then(|terms| terms.requested).unwrap_or(0);
                asker.plan.as_ref().is_none_or(|plan| !plan.is_planned || pods >= asker.scale_up.count().min(bought))
            }
            None => asker.plan.as_ref().is_none_or(|plan| !plan.is_flexible || pods >= asker.scale_up.needed),
        };
        !is_whole && kept.rooms.keys().any(|node| nodes.contains(node))
    }

    /// The gang gets room on these nodes.
    pub(super) fn note_start(&mut self, state: &mut State, gang: GangId, nodes: impl IntoIterator<Item = NodeId>) {
        self.schedule.has_seen_start = true;
        self.last_failed.remove(&gang);
        if let Some(PendingScaleUp { scale_up, plan: Some(plan), .. }) = self.all.get(&gang)
            && nodes.into_iter().any(|node| state.cluster[node].joined > scale_up.since)
        {
            self.backoffs.clear(&plan.pool);
        }
        self.interrupt(state, gang);
    }

    /// The gang has left the line. It may be back at once with its other members, so only the next choice ends its asking.
    pub(super) fn interrupt(&mut self, state: &mut State, gang: GangId) {
        if let Some(asker) = self.all.get_mut(&gang) {
            asker.plan = None;
            self.choose_again();
            state.reserve(Owner::ScaleUp(gang), Reservation::default());
        }
    }

    pub(super) fn forget(&mut self, gang: GangId) {
        self.all.remove(&gang);
        self.terms.remove(&gang);
        self.last_failed.remove(&gang);
        self.changed.remove(&gang);
    }

    /// The queues have been replaced, and a plan's numbers for them mean nothing any more.
    pub(super) fn follow_queues(&mut self) {
        self.all.values_mut().for_each(|asker| asker.plan = None);
        self.pools = Pools::default();
        self.schedule.is_review_due = true;
    }
}
