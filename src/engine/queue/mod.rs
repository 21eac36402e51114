//! The waiting gangs, and whose turn it is.
//!
//! Gangs that would get the same answer form an equivalence `class`, of which only the first is tried.
//!
//! - `enqueue` adds and removes gangs. `pod_sets_table` shares their pod sets, and `flavors` lists the flavors that a
//!   queue could give them.
//! - A class that is refused waits for one of its `conditions`, such as "this cohort has 8 GPUs left". `signals` reads
//!   those numbers, and `wake` looks at those that may have changed.
//! - A class's gangs are in a `line`, and `turns` moves those of an account when its usage changes.
//! - `attempt` describes the gang whose turn it is, and `bypass` says whose reservations it may use.
//! - `age_index` finds the gangs that have waited longest.

mod age_index;
mod attempt;
mod bypass;
mod class;
mod conditions;
mod enqueue;
mod flavors;
mod line;
mod pod_sets_table;
mod reclaim_backoff;
mod signals;
mod turns;
mod wake;

pub use attempt::{Attempt, DonorReclaim, VictimFilter, attempt_of, quota_signals, worst_shortage};
pub use bypass::{bypassable_reservations, holds_as_borrower, is_ahead_of, is_owed_room, is_within_nominal};
pub use class::{EquivalenceClass, EquivalenceKey, Postponement};
pub use conditions::{OPEN, QueueSignal, RequeueCondition, RequeueSignal, at_time};
pub use flavors::{
    FlavorAssignment, FlavorAssignments, flavor_assignment, has_place, is_possible, never_fits, release_assignments,
};
pub use line::with_usage;
pub use pod_sets_table::{PodSetsId, PodSetsTable};
pub use signals::SignalState;
pub use turns::OwedAccounts;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use slotmap::{SecondaryMap, SlotMap};
use smallvec::SmallVec;

use self::age_index::AgeIndex;
use self::conditions::RequeueConditions;
use self::line::{Line, Place};
use self::turns::WaitingAccount;
use super::state::{QueueId, State, Sum};
use crate::model::{AccountId, GangId, GangRequest, HashMap, QueueOrder, Rank, Time, Urgency};

slotmap::new_key_type! {
    pub struct EquivalenceClassId;
}

pub type AgeKey = (Rank, GangId);

/// How an equivalence class's queue stands against other queues. The least goes first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueRank {
    /// How far up the tree it would have to borrow.
    pub height: u8,
    pub priority: Reverse<i32>,
    /// From the root's child down, where shares decide.
    pub shares: SmallVec<[i64; 2]>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OrderKey {
    urgency: Urgency,
    patient_until: Time,
    queue_rank: QueueRank,
    ticket: AgeKey,
}

#[derive(Clone)]
pub struct PendingGang {
    pub request: GangRequest,
    pub class: EquivalenceClassId,
    /// For each batch of its pod sets, the indexes of the members.
    pub members: Vec<Vec<usize>>,
    /// What its nomination holds, which is not counted again as demand.
    pub nominated: Sum,
    /// Without usage, which its account has.
    ticket: AgeKey,
}

pub struct Turn {
    pub gang: GangId,
    /// The turn is that of a later class of its queue, which needn't borrow. If the gang could start, both wait for
    /// the gang's own turn.
    pub on_behalf_of: Option<EquivalenceClassId>,
}

#[derive(Clone, Default)]
struct QueueEntry {
    /// By their first gangs.
    classes: BTreeMap<AgeKey, EquivalenceClassId>,
    /// Under strict order, the gangs that later ones wait for.
    blockers: Line,
    /// The first gangs of the equivalence classes that wait for one.
    behind: BTreeSet<AgeKey>,
}

#[derive(Clone, Default)]
pub struct SchedulingQueue {
    /// For queues that state none.
    pub order: QueueOrder,
    pub pod_sets: PodSetsTable,
    pub signals: SignalState,
    gangs: SecondaryMap<GangId, PendingGang>,
    pub classes: SlotMap<EquivalenceClassId, EquivalenceClass>,
    class_ids: HashMap<EquivalenceKey, EquivalenceClassId>,
    accounts: HashMap<AccountId, WaitingAccount>,
    queues: HashMap<QueueId, QueueEntry>,
    pub conditions: RequeueConditions,
    pub age_index: AgeIndex,
}

impl SchedulingQueue {
    pub fn new(order: QueueOrder, hold_after: Option<Duration>) -> Self {
        let mut queue = SchedulingQueue { order, ..SchedulingQueue::default() };
        queue.age_index.hold_after = hold_after;
        queue
    }

    pub fn get(&self, gang: GangId) -> Option<&PendingGang> {
        self.gangs.get(gang)
    }

    pub fn class_of(&self, gang: GangId) -> Option<&EquivalenceClass> {
        Some(&self.classes[self.gangs.get(gang)?.class])
    }

    pub fn request_of(&self, gang: GangId) -> Option<&GangRequest> {
        Some(&self.get(gang)?.request)
    }

    /// Until when the gang puts off a preemption, and why.
    pub fn postponement_of(&self, state: &State, gang: GangId) -> Option<(Postponement, Time)> {
        let rank = self.request_of(gang)?.rank;
        let class = self.class_of(gang)?;
        let (cause, _) = class.postponed.filter(|(_, priority)| *priority == rank.priority.0)?;
        let preempted_at = state.admitted.get(gang).and_then(|admitted| admitted.preempted_at);
        let until = match cause {
            Postponement::Patience(judged_at) if judged_at < rank.created => return None,
            Postponement::Patience(_) => {
                preempted_at.into_iter().chain(class.may_preempt_since).fold(rank.created, Time::max)
                    + state.delays.patience
            }
            Postponement::MinRuntime(until) | Postponement::Settling(until) => until,
        };
        (until > state.now).then_some((cause, until))
    }

    pub fn find_class(&self, key: &EquivalenceKey) -> Option<EquivalenceClassId> {
        self.class_ids.get(key).copied()
    }

    pub fn classes_of(&self, queue: QueueId) -> impl Iterator<Item = EquivalenceClassId> {
        self.queues.get(&queue).into_iter().flat_map(|queue| queue.classes.values().copied())
    }

    pub fn is_first_of_class(&self, gang: GangId) -> bool {
        self.class_of(gang).and_then(EquivalenceClass::first) == Some(gang)
    }

    /// A gang must join it at once.
    pub fn open_class(
        &mut self,
        key: EquivalenceKey,
        root: QueueId,
        assignments: FlavorAssignments,
        queue_rank: QueueRank,
    ) -> EquivalenceClassId {
        let class = self.classes.insert(EquivalenceClass {
            key: key.clone(),
            assignments: Arc::new(assignments),
            root,
            line: Line::default(),
            runtimes: BTreeSet::new(),
            queue_rank,
            explained: None,
            postponed: None,
            patient_until: None,
            may_preempt_since: None,
            reclaim_backoff: Default::default(),
            conditions: SmallVec::new(),
        });
        self.class_ids.insert(key, class);
        class
    }

    /// Its account must be open.
    pub fn join(
        &mut self,
        gang: GangId,
        request: GangRequest,
        members: Vec<Vec<usize>>,
        nominated: Sum,
        class: EquivalenceClassId,
        is_strict: bool,
    ) {
        let EquivalenceKey { queue, urgency, .. } = self.classes[class].key;
        let ticket = (Rank { urgency, ..request.rank }, gang);
        let place = self.place_for(ticket, &request);
        if is_strict && urgency == Urgency::Normal && !request.rank.elastic {
            self.queues.entry(queue).or_default().blockers.insert(place);
        }
        self.classes[class].runtimes.extend(request.backfill.runtime.map(|runtime| (runtime, gang)));
        self.gangs.insert(gang, PendingGang { request, class, members, nominated, ticket });
        self.note_joining(class, place);
        self.change_line(class, place.0, |line| line.insert(place));
    }

    /// Gives the gang's equivalence class too, if it was the last in it.
    pub fn leave(&mut self, gang: GangId) -> Option<(PendingGang, Option<EquivalenceClass>)> {
        let place = self.place_of(gang)?;
        let waiting = self.gangs.remove(gang)?;
        let id = waiting.class;
        let queue = self.classes[id].key.queue;
        if self.classes[id].first() == Some(gang) {
            // What kept this gang from its victims may not keep the next.
            self.classes[id].reclaim_backoff = Default::default();
        }
        self.change_line(id, place.0, |line| line.remove(place));
        self.note_leaving(id, place);
        waiting.request.backfill.runtime.map(|runtime| self.classes[id].runtimes.remove(&(runtime, gang)));
        self.queues.entry(queue).or_default().blockers.remove(place);
        self.move_up(queue);
        let closed = self.classes[id].first().is_none().then(|| self.classes.remove(id)).flatten();
        if let Some(class) = &closed {
            self.class_ids.remove(&class.key);
        }
        Some((waiting, closed))
    }

    /// For a change that concerns this ticket, and none before it.
    fn change_line(&mut self, id: EquivalenceClassId, ticket: AgeKey, change: impl FnOnce(&mut Line)) {
        if !self.classes[id].line.is_at_front(ticket) {
            return change(&mut self.classes[id].line);
        }
        self.change(id, |class| {
            let first = class.first();
            change(&mut class.line);
            // A new first gang has not been tried.
            if class.first() != first {
                class.conditions = [OPEN].into_iter().collect();
            }
        });
    }

    /// Wakes the equivalence classes of a strict queue that are no longer behind anyone.
    fn move_up(&mut self, queue: QueueId) {
        let Some(entry) = self.queues.get(&queue) else { return };
        let is_free = |next: &&AgeKey| entry.blockers.first().is_none_or(|head| **next <= head);
        let freed: Vec<EquivalenceClassId> =
            entry.behind.iter().take_while(is_free).map(|next| entry.classes[next]).collect();
        for class in freed {
            self.send(class, [OPEN]);
        }
    }

    /// The gang that this one has to wait for.
    pub fn blocker_of(&self, gang: GangId) -> Option<GangId> {
        let head = self.queues.get(&self.class_of(gang)?.key.queue)?.blockers.first()?;
        (head < self.ticket_of(gang)?).then_some(head.1)
    }

    /// All that it has to wait for.
    pub fn blockers_before(&self, gang: GangId) -> impl Iterator<Item = GangId> {
        let queue = self.class_of(gang).and_then(|class| self.queues.get(&class.key.queue));
        let blockers = queue.zip(self.ticket_of(gang)).into_iter();
        let before =
            blockers.flat_map(|(queue, ticket)| queue.blockers.iter().take_while(move |other| *other < ticket));
        before.map(|(_, blocker)| blocker)
    }

    pub fn ticket_of(&self, gang: GangId) -> Option<AgeKey> {
        Some(self.place_of(gang)?.0)
    }

    fn place_of(&self, gang: GangId) -> Option<Place> {
        self.get(gang).map(|waiting| self.place_for(waiting.ticket, &waiting.request))
    }

    /// Later gangs of its equivalence class. Going on from each in the same way reaches all behind the first, once.
    pub fn followers_of(&self, gang: GangId) -> impl Iterator<Item = AgeKey> + use<> {
        let followers = self.class_of(gang).zip(self.place_of(gang)).map(|(class, place)| class.line.followers(place));
        followers.into_iter().flatten()
    }

    /// The gangs of its queue whose minimum comes before it, in no order.
    pub fn ahead_of(&self, gang: GangId) -> impl Iterator<Item = AgeKey> {
        self.class_of(gang).zip(self.ticket_of(gang)).into_iter().flat_map(move |(class, ticket)| {
            let classes = self.queues.get(&class.key.queue).into_iter();
            let classes = classes.flat_map(move |queue| queue.classes.range(..ticket));
            let tickets = classes
                .flat_map(move |(_, &class)| self.classes[class].tickets().take_while(move |other| *other < ticket));
            tickets.filter(|(rank, _)| !rank.elastic)
        })
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = (GangId, &PendingGang)> {
        self.gangs.iter()
    }

    pub fn leads_strict_queue(&self, gang: GangId) -> bool {
        let queue = self.class_of(gang).and_then(|class| self.queues.get(&class.key.queue));
        queue.and_then(|queue| queue.blockers.first()).is_some_and(|head| head.1 == gang)
    }

    /// The first gang that is worth a trial.
    pub fn next(&mut self, state: &State) -> Option<Turn> {
        loop {
            let oldest = self.conditions.first(|signal| self.signals.read(state, &self.pod_sets, signal))?.ticket.1;
            let class = self.gangs[oldest].class;
            let ticket @ (_, gang) = self.classes[class].line.first()?;
            let queue = self.classes[class].key.queue;
            // One that has warned its victims has had its turn, as if it were nominated.
            if self.blocker_of(gang).is_some()
                && !state.reservations.has_warned(gang)
                && !state.reservations.is_firm(gang)
            {
                self.send(class, []);
                self.queues.entry(queue).or_default().behind.insert(ticket);
                continue;
            }
            // A small gang that needn't borrow is ahead of other queues' gangs, but not of its own queue's.
            let read = |signal| self.signals.read(state, &self.pod_sets, signal);
            let is_ready =
                |class: &&EquivalenceClass| class.conditions.iter().any(|&(signal, mark)| read(signal) >= mark);
            let earlier = self.queues[&queue].classes.range(..ticket).map(|(_, &class)| &self.classes[class]);
            // Usage orders only a queue's own gangs, so the queue has its turn by its oldest, and passes it on.
            let is_shared = self.classes[class].line.takes_turns();
            let is_ranked = (is_shared || self.classes[class].assignments.can_borrow)
                && ticket.0.urgency == Urgency::Normal
                && self.classes[class].patient_until.is_none();
            let earlier = earlier.take_while(|_| is_ranked).find(is_ready);
            return Some(match earlier {
                Some(earlier) if earlier.queue_rank > self.classes[class].queue_rank => {
                    Turn { gang: earlier.first()?, on_behalf_of: Some(class) }
                }
                Some(earlier) if is_shared => Turn { gang: earlier.first()?, on_behalf_of: None },
                _ => Turn { gang, on_behalf_of: None },
            });
        }
    }

    /// Puts the equivalence class to sleep until one of the requeue conditions is met.
    pub fn send(&mut self, class: EquivalenceClassId, conditions: impl IntoIterator<Item = RequeueCondition>) {
        self.change(class, |class| class.conditions = conditions.into_iter().collect());
    }

    pub fn set_queue_rank(&mut self, class: EquivalenceClassId, queue_rank: QueueRank) {
        let entry = &mut self.classes[class];
        if entry.conditions.is_empty() || entry.queue_rank == queue_rank {
            entry.queue_rank = queue_rank
        } else {
            self.change(class, |class| class.queue_rank = queue_rank)
        }
    }

    /// Says whether that moves the class.
    pub fn set_patient_until(&mut self, class: EquivalenceClassId, until: Option<Time>) -> bool {
        let moves = self.classes[class].patient_until != until;
        if moves {
            self.change(class, |class| class.patient_until = until);
        }
        moves
    }

    /// Keeps everything that is ordered by an equivalence class's turn in step with a change to it.
    fn change(&mut self, id: EquivalenceClassId, change: impl FnOnce(&mut EquivalenceClass)) {
        let class = &mut self.classes[id];
        let queue = self.queues.entry(class.key.queue).or_default();
        let mut was_behind = false;
        if let Some((order_key, first)) = class.order_key().zip(class.line.first()) {
            queue.classes.remove(&first);
            was_behind = queue.behind.remove(&first);
            for &condition in class.conditions.iter() {
                self.conditions.remove(condition, &order_key);
            }
        }
        let old = class.contenders();
        change(class);
        let new = class.contenders();
        for &ticket in old.iter().filter(|ticket| !new.contains(ticket)).flatten() {
            self.age_index.remove((class.root, class.key.queue, ticket));
        }
        for &ticket in new.iter().filter(|ticket| !old.contains(ticket)).flatten() {
            self.age_index.add((class.root, class.key.queue, ticket));
        }
        if let Some((order_key, first)) = class.order_key().zip(class.line.first()) {
            queue.classes.insert(first, id);
            if was_behind && class.conditions.is_empty() {
                queue.behind.insert(first);
            }
            for &condition in class.conditions.iter() {
                self.conditions.add(condition, order_key.clone());
            }
        }
    }
}
