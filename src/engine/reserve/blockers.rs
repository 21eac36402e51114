//! The seats that end by themselves, in the order in which they are expected to.
//!
//! A forecast mostly needs only the first few. So the nodes are the leaves of a tree whose every branch knows the best
//! that its nodes can offer, and a node's seats are looked at only when they may be next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Holder;
use crate::engine::Engine;
use crate::engine::cluster::NodeId;
use crate::engine::quota::QueueId;
use crate::engine::residents::{Resident, SeatId};
use crate::model::Time;

/// Giving up a node loses what has been gathered on it, so another must look this much better.
const RELUCTANCE: u32 = 4;
const TOP: usize = 1;

#[derive(Clone, Copy)]
pub struct Blocker {
    pub expected: Time,
    pub node: NodeId,
    pub seat: SeatId,
    pub declared: Option<Time>,
}

/// What holds for the seats of one node or of several, at any later time too.
#[derive(Clone, Copy, Default)]
struct Outlook {
    seats: usize,
    first_end: Option<Time>,
    /// Of the seats of unknown length: the start of a node's oldest, and their number. Both are the best of any node.
    unknown: Option<(Time, u32)>,
}

impl Outlook {
    fn beside(self, other: Outlook) -> Outlook {
        let best = |(a, m): (Time, u32), (b, n): (Time, u32)| (a.max(b), m.min(n));
        Outlook {
            seats: self.seats + other.seats,
            first_end: self.first_end.into_iter().chain(other.first_end).min(),
            unknown: self.unknown.into_iter().chain(other.unknown).reduce(best),
        }
    }
}

/// A binary tree from [`TOP`] on, whose second half is the nodes.
#[derive(Clone, Default)]
pub struct Outlooks(Vec<Outlook>);

impl Outlooks {
    fn leaves(&self) -> usize {
        self.0.len() / 2
    }

    fn first_node(&self, branch: usize) -> NodeId {
        let depth = self.leaves().ilog2() - branch.ilog2();
        NodeId(((branch << depth) - self.leaves()) as u32)
    }

    fn set(&mut self, node: NodeId, outlook: Outlook) {
        let mut branch = self.leaves() + node.slot();
        self.0[branch] = outlook;
        while branch > TOP {
            branch /= 2;
            self.0[branch] = self.0[2 * branch].beside(self.0[2 * branch + 1]);
        }
    }
}

/// The least is expected to end first. For a branch, none of its seats is less.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Lead {
    expected: Time,
    /// How many pods of unknown length share the node.
    company: u32,
    node: NodeId,
    to: Target,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Branch(usize),
    Seat(SeatId, Option<Time>),
}

pub struct Blockers {
    /// The first of them.
    pub found: Vec<Blocker>,
    leads: BinaryHeap<Reverse<Lead>>,
    /// In order.
    held: Vec<NodeId>,
    evicts_guests: bool,
}

impl Engine {
    pub(super) fn blockers(&mut self, root: QueueId, evicts_guests: bool) -> Blockers {
        self.update_outlooks();
        self.starvation.looks += self.starvation.outlooks.0[TOP].seats;
        let held =
            self.reserves.get(&Holder::Starving(root)).iter().flat_map(|own| own.rooms.keys()).copied().collect();
        let leads = self.lead_to(TOP).into_iter().collect();
        let mut blockers = Blockers { found: Vec::new(), leads, held, evicts_guests };
        for node in blockers.held.clone() {
            self.add_seats(&mut blockers, node, true);
        }
        blockers
    }

    /// Finds the first `count` if there are so many, and says how many that is.
    pub(super) fn find_blockers(&self, blockers: &mut Blockers, count: usize) -> usize {
        while blockers.found.len() < count
            && let Some(Reverse(Lead { expected, node, to, .. })) = blockers.leads.pop()
        {
            match to {
                Target::Seat(seat, declared) => blockers.found.push(Blocker { expected, node, seat, declared }),
                Target::Branch(branch) if branch < self.starvation.outlooks.leaves() => {
                    blockers.leads.extend([2 * branch, 2 * branch + 1].into_iter().filter_map(|own| self.lead_to(own)));
                }
                Target::Branch(_) if blockers.held.binary_search(&node).is_ok() => {}
                Target::Branch(_) => self.add_seats(blockers, node, false),
            }
        }
        debug_assert!(blockers.found.is_sorted_by_key(|own| own.expected), "an outlook is out of date");
        blockers.found.len().min(count)
    }

    /// A pod that declares nothing is expected to run for as long again as the oldest such pod of its node has.
    fn expected_end(&self, oldest: Time, is_held: bool) -> Time {
        let age = self.now.since(oldest);
        self.now + if is_held { age / RELUCTANCE } else { age.max(self.starvation.longest_run) }
    }

    fn lead_to(&self, branch: usize) -> Option<Reverse<Lead>> {
        let Outlook { first_end, unknown, .. } = self.starvation.outlooks.0[branch];
        let unknown = unknown.map(|(oldest, company)| (self.expected_end(oldest, false), company));
        let (expected, company) = first_end.map(|end| (end.max(self.now), 0)).into_iter().chain(unknown).min()?;
        Some(Reverse(Lead {
            expected,
            company,
            node: self.starvation.outlooks.first_node(branch),
            to: Target::Branch(branch),
        }))
    }

    fn add_seats(&self, blockers: &mut Blockers, node: NodeId, is_held: bool) {
        let (oldest, company) = self.outlook(node, blockers.evicts_guests).unknown.unwrap_or_default();
        let unknown = (self.expected_end(oldest, is_held), company);
        blockers.leads.extend(self.ends_on(node, blockers.evicts_guests).map(|(seat, declared)| {
            let (expected, company) = declared.map_or(unknown, |end| (end, 0));
            Reverse(Lead { expected, company, node, to: Target::Seat(seat, declared) })
        }));
    }

    /// The node's seats that end by themselves, each with its end if that is known.
    fn ends_on(&self, node: NodeId, evicts_guests: bool) -> impl Iterator<Item = (SeatId, Option<Time>)> {
        self.residents.seats_on(node).iter().filter_map(move |&seat| {
            let resident = &self.residents[seat];
            let is_guest = evicts_guests && resident.gang.is_some_and(|gang| self.reserves.guests.contains(&gang));
            let declared = self.declared_end(resident);
            let end = match resident.leaves_by {
                _ if self.hero_of(resident.gang).is_some() => return None,
                Some(by) if by <= self.now => return None,
                Some(_) => Some(self.now),
                None if is_guest => Some(self.now),
                None if resident.is_lasting && declared.is_none() => return None,
                None => declared,
            };
            Some((seat, end))
        })
    }

    /// When its gang says that it ends, unless that is past.
    pub(in crate::engine) fn declared_end(&self, resident: &Resident) -> Option<Time> {
        let runtime = self.tenants.get(resident.gang?)?.terms.as_ref()?.filler.runtime?;
        Some(resident.since + runtime).filter(|end| *end >= self.now)
    }

    fn outlook(&self, node: NodeId, evicts_guests: bool) -> Outlook {
        let mut outlook = Outlook::default();
        for (seat, end) in self.ends_on(node, evicts_guests) {
            outlook.seats += 1;
            outlook.first_end = outlook.first_end.into_iter().chain(end).min();
            if end.is_none() {
                let since = self.residents[seat].since;
                let (oldest, company) = outlook.unknown.get_or_insert((since, 0));
                (*oldest, *company) = (since.min(*oldest), *company + 1);
            }
        }
        outlook
    }

    fn update_outlooks(&mut self) {
        let (mut changed, slots) = (self.residents.take_changed_nodes(), self.cluster.slots());
        if self.starvation.outlooks.leaves() < slots.max(1) {
            self.starvation.outlooks = Outlooks(vec![Outlook::default(); 2 * slots.next_power_of_two()]);
            changed = (0..slots as u32).map(NodeId).collect();
        }
        for node in changed {
            let outlook = self.outlook(node, true);
            self.starvation.outlooks.set(node, outlook);
        }
    }
}
