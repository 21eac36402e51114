//! The waiting gangs, and whose turn it is.
//!
//! Gangs that ask the same of the same queue stand in one lane. Only its first gang is ever tried: a later one has no
//! higher priority, and so no better chance.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use slotmap::{SecondaryMap, SlotMap};
use smallvec::SmallVec;

use super::classes::ClassId;
use super::gates::{Gate, Gates, Gauge, OPEN};
use super::offer::{Offer, Pins};
use super::quota::{QueueId, Sum};
use super::reserve::Vigil;
use crate::model::{Amount, Calling, Demand, GangId, HashMap, Rank, Urgency};

slotmap::new_key_type! {
    pub struct LaneId;
}

pub type Ticket = (Rank, GangId);

/// How a lane's queue stands against other queues. The least goes first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Standing {
    /// How far up the tree it would have to borrow.
    pub height: u8,
    pub priority: Reverse<i32>,
    /// From the root's child down, where shares decide.
    pub shares: SmallVec<[i64; 2]>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    urgency: Urgency,
    standing: Standing,
    ticket: Ticket,
}

#[derive(Clone)]
pub struct Waiting {
    pub demand: Demand,
    pub lane: LaneId,
    /// For each batch of its ask, the indexes of the members.
    pub members: Vec<Vec<usize>>,
    /// What its pledge holds, which is not counted again as demand.
    pub pledged: Sum,
    ticket: Ticket,
}

/// All that the answer to a gang depends on, but for its rank.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Plea {
    pub queue: QueueId,
    pub class: ClassId,
    pub urgency: Urgency,
    pub preempts: bool,
    pub least: Option<u32>,
    pub pins: Pins,
    pub calling: Calling,
    /// Whether it waits for its minimum like any new gang. Only such a gang can starve, or be backfilled.
    pub is_newcomer: bool,
    pub is_preemptible: bool,
}

#[derive(Clone)]
pub struct Lane {
    pub plea: Plea,
    pub offer: Arc<Offer>,
    pub root: QueueId,
    tickets: BTreeSet<Ticket>,
    /// Of the gangs that declare one.
    runtimes: BTreeSet<(Duration, GangId)>,
    pub standing: Standing,
    /// Any of them lets it through. It has none while it is behind another gang.
    gates: SmallVec<[Gate; 2]>,
}

#[derive(Clone, Default)]
struct QueueLine {
    /// By their first gangs.
    lanes: BTreeMap<Ticket, LaneId>,
    /// Under strict order, the gangs that later ones wait for.
    blockers: BTreeSet<Ticket>,
    /// The first gangs of the lanes that wait for one.
    behind: BTreeSet<Ticket>,
}

#[derive(Clone, Default)]
pub struct Line {
    gangs: SecondaryMap<GangId, Waiting>,
    pub lanes: SlotMap<LaneId, Lane>,
    lane_ids: HashMap<Plea, LaneId>,
    queues: HashMap<QueueId, QueueLine>,
    pub gates: Gates,
    pub vigil: Vigil,
    /// The lanes with a gang that could be backfilled.
    pub fillers: BTreeSet<LaneId>,
}

impl Line {
    pub fn get(&self, gang: GangId) -> Option<&Waiting> {
        self.gangs.get(gang)
    }

    pub fn lane_of(&self, gang: GangId) -> Option<&Lane> {
        Some(&self.lanes[self.gangs.get(gang)?.lane])
    }

    pub fn find_lane(&self, plea: &Plea) -> Option<LaneId> {
        self.lane_ids.get(plea).copied()
    }

    pub fn lanes_of(&self, queue: QueueId) -> impl Iterator<Item = LaneId> {
        self.queues.get(&queue).into_iter().flat_map(|queue| queue.lanes.values().copied())
    }

    pub fn is_first_of_lane(&self, gang: GangId) -> bool {
        self.lane_of(gang).and_then(|lane| lane.tickets.first()).is_some_and(|first| first.1 == gang)
    }

    /// A gang must join it at once.
    pub fn open_lane(&mut self, plea: Plea, root: QueueId, offer: Offer, standing: Standing) -> LaneId {
        let (offer, tickets, gates) = (Arc::new(offer), BTreeSet::new(), SmallVec::new());
        let lane = self.lanes.insert(Lane {
            plea: plea.clone(),
            offer,
            root,
            tickets,
            runtimes: BTreeSet::new(),
            standing,
            gates,
        });
        self.lane_ids.insert(plea, lane);
        lane
    }

    pub fn join(
        &mut self,
        gang: GangId,
        demand: Demand,
        members: Vec<Vec<usize>>,
        pledged: Sum,
        lane: LaneId,
        is_strict: bool,
    ) {
        let Plea { queue, urgency, .. } = self.lanes[lane].plea;
        let ticket = (Rank { urgency, ..demand.rank }, gang);
        if is_strict && urgency == Urgency::Normal && !demand.rank.elastic {
            self.queues.entry(queue).or_default().blockers.insert(ticket);
        }
        self.lanes[lane].runtimes.extend(demand.filler.runtime.map(|runtime| (runtime, gang)));
        self.note_fillers(lane);
        self.gangs.insert(gang, Waiting { demand, lane, members, pledged, ticket });
        if self.lanes[lane].tickets.first().is_some_and(|first| *first < ticket) {
            self.lanes[lane].tickets.insert(ticket);
        } else {
            self.change(lane, |lane| (lane.gates, _) = ([OPEN].into_iter().collect(), lane.tickets.insert(ticket)));
        }
    }

    /// Gives the gang's lane too, if it was the last in it.
    pub fn leave(&mut self, gang: GangId) -> Option<(Waiting, Option<Lane>)> {
        let waiting = self.gangs.remove(gang)?;
        let (id, queue) = (waiting.lane, self.lanes[waiting.lane].plea.queue);
        if self.lanes[id].tickets.first() == Some(&waiting.ticket) {
            // The next gang has not been tried, and what kept this one from its victims may not keep that one.
            self.change(id, |lane| (lane.gates, _) = ([OPEN].into_iter().collect(), lane.tickets.pop_first()));
        } else {
            self.lanes[id].tickets.remove(&waiting.ticket);
        }
        waiting.demand.filler.runtime.map(|runtime| self.lanes[id].runtimes.remove(&(runtime, gang)));
        self.move_up(queue, &waiting.ticket);
        let closed = self.lanes[id].tickets.is_empty().then(|| self.lanes.remove(id)).flatten();
        self.note_fillers(id);
        closed.iter().for_each(|lane| _ = self.lane_ids.remove(&lane.plea));
        Some((waiting, closed))
    }

    fn note_fillers(&mut self, id: LaneId) {
        let fills = |lane: &Lane| lane.plea.is_newcomer && (lane.plea.is_preemptible || !lane.runtimes.is_empty());
        if self.lanes.get(id).is_some_and(fills) {
            self.fillers.insert(id)
        } else {
            self.fillers.remove(&id)
        };
    }

    /// Takes a ticket out of a strict queue, and wakes the lanes that are no longer behind anyone.
    fn move_up(&mut self, queue: QueueId, ticket: &Ticket) {
        let Some(line) = self.queues.get_mut(&queue) else { return };
        line.blockers.remove(ticket);
        let is_free = |next: &&Ticket| line.blockers.first().is_none_or(|head| *next <= head);
        let freed: Vec<LaneId> = line.behind.iter().take_while(is_free).map(|next| line.lanes[next]).collect();
        freed.into_iter().for_each(|lane| self.send(lane, [OPEN]));
    }

    /// The gang that this one has to wait for.
    pub fn blocker_of(&self, gang: GangId) -> Option<GangId> {
        let waiting = self.gangs.get(gang)?;
        let head = self.queues.get(&self.lanes[waiting.lane].plea.queue)?.blockers.first()?;
        (*head < waiting.ticket).then_some(head.1)
    }

    /// The gangs of its queue whose minimum comes before it, in no order.
    pub fn ahead_of(&self, gang: GangId) -> impl Iterator<Item = Ticket> {
        self.gangs.get(gang).into_iter().flat_map(move |Waiting { lane, ticket, .. }| {
            let lanes = self.queues.get(&self.lanes[*lane].plea.queue).into_iter();
            let lanes = lanes.flat_map(move |queue| queue.lanes.range(..*ticket));
            let tickets = lanes.flat_map(move |(_, &lane)| self.lanes[lane].tickets.range(..*ticket));
            tickets.filter(|(rank, _)| !rank.elastic).copied()
        })
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = (GangId, &Waiting)> {
        self.gangs.iter()
    }

    pub fn leads_strict_queue(&self, gang: GangId) -> bool {
        let queue = self.lane_of(gang).and_then(|lane| self.queues.get(&lane.plea.queue));
        queue.and_then(|queue| queue.blockers.first()).is_some_and(|head| head.1 == gang)
    }

    /// The first gang that is worth a trial.
    pub fn next(&mut self, read: impl Fn(Gauge) -> Amount) -> Option<GangId> {
        loop {
            let gang = self.gates.first(&read)?.ticket.1;
            let Waiting { lane, ticket, .. } = self.gangs[gang];
            let queue = self.lanes[lane].plea.queue;
            if self.blocker_of(gang).is_some() {
                self.send(lane, []);
                self.queues.entry(queue).or_default().behind.insert(ticket);
                continue;
            }
            // A small gang that needn't borrow is ahead of other queues' gangs, but not of its own queue's.
            let is_ready = |lane: &&Lane| lane.gates.iter().any(|&(gauge, mark)| read(gauge) >= mark);
            let earlier = self.queues[&queue].lanes.range(..ticket).map(|(_, &lane)| &self.lanes[lane]);
            let is_ranked = self.lanes[lane].offer.can_borrow && ticket.0.urgency == Urgency::Normal;
            match earlier.take_while(|_| is_ranked).find(is_ready).map(|lane| lane.standing.clone()) {
                Some(standing) if standing > self.lanes[lane].standing => self.set_standing(lane, standing),
                _ => return Some(gang),
            }
        }
    }

    /// Puts the lane to sleep until one of the gates opens.
    pub fn send(&mut self, lane: LaneId, gates: impl IntoIterator<Item = Gate>) {
        self.change(lane, |lane| lane.gates = gates.into_iter().collect());
    }

    pub fn set_standing(&mut self, lane: LaneId, standing: Standing) {
        let own = &mut self.lanes[lane];
        match own.gates.is_empty() || own.standing == standing {
            true => own.standing = standing,
            false => self.change(lane, |lane| lane.standing = standing),
        }
    }

    /// Keeps everything that is ordered by a lane's turn in step with a change to it.
    fn change(&mut self, id: LaneId, change: impl FnOnce(&mut Lane)) {
        let lane = &mut self.lanes[id];
        let queue = self.queues.entry(lane.plea.queue).or_default();
        if let Some(turn) = lane.turn() {
            queue.lanes.remove(&turn.ticket);
            queue.behind.remove(&turn.ticket);
            lane.gates.iter().for_each(|&gate| self.gates.remove(gate, &turn));
        }
        let old = lane.tickets.first().copied();
        change(lane);
        let (root, new) = (lane.root, lane.tickets.first().copied());
        if lane.plea.is_newcomer && old != new {
            old.into_iter().for_each(|ticket| self.vigil.remove((root, lane.plea.queue, ticket)));
            new.into_iter().for_each(|ticket| self.vigil.add((root, lane.plea.queue, ticket)));
        }
        if let Some(turn) = lane.turn() {
            queue.lanes.insert(turn.ticket, id);
            lane.gates.iter().for_each(|&gate| self.gates.add(gate, turn.clone()));
        }
    }
}

impl Lane {
    pub fn tickets(&self) -> impl Iterator<Item = Ticket> {
        self.tickets.iter().copied()
    }

    pub fn first(&self) -> Option<GangId> {
        self.tickets.first().map(|(_, gang)| *gang)
    }

    pub fn shortest(&self) -> Option<Duration> {
        self.runtimes.first().map(|(runtime, _)| *runtime)
    }

    fn turn(&self) -> Option<Turn> {
        Some(Turn { urgency: self.plea.urgency, standing: self.standing.clone(), ticket: *self.tickets.first()? })
    }
}
