//! The ways to load one node, made as they are needed.

use super::Search;
use crate::engine::placement::{Budget, Failure};

/// Loads are made in lots of this size, and each lot is tried from the most valuable down.
const LOT: usize = 48;

/// Counts down through the loads that fit, like an odometer with one wheel for each sort.
pub struct Loads {
    depth: usize,
    /// The most of each resource that may stay unused.
    slack: Vec<i64>,
    /// By sort: what the later nodes can't take, and what this one can.
    range: Vec<(u32, u32)>,
    /// By sort, then by resource: what the sorts from there on could use up.
    appetite: Vec<i64>,
    wheels: Vec<u32>,
    room: Vec<i64>,
    started: bool,
    lot: Vec<(i64, Vec<u32>)>,
    current: Vec<u32>,
}

impl Loads {
    pub fn new(search: &Search<'_>, depth: usize, slack: &[i64]) -> Loads {
        let node = &search.nodes[depth];
        let resources = slack.len();
        let is_rigid = search.is_rigid();
        let range_of = |(sort, &left): (usize, &u32)| {
            let forced = if is_rigid { left.saturating_sub(search.most_from[depth + 1][sort]) } else { 0 };
            (forced, left.min(node.most[sort]))
        };
        let range: Vec<(u32, u32)> = search.left.iter().enumerate().map(range_of).collect();
        let mut appetite = vec![0; (range.len() + 1) * resources];
        for at in (0..range.len() * resources).rev() {
            let sort = at / resources;
            appetite[at] = appetite[at + resources] + i64::from(range[sort].1) * search.requests[sort][at % resources];
        }
        let slack = slack.to_vec();
        let room = node.room.clone();
        Loads {
            depth,
            slack,
            range,
            appetite,
            wheels: Vec::new(),
            room,
            started: false,
            lot: Vec::new(),
            current: Vec::new(),
        }
    }

    /// Includes the loads that leave pods to the earlier nodes.
    pub fn unforced(mut self) -> Loads {
        for (least, _) in self.range.iter_mut() {
            *least = 0;
        }
        self
    }

    /// Empty before the first [`Loads::advance`].
    pub fn current(&self) -> &[u32] {
        &self.current
    }

    /// Moves to the next load, and says whether there was one.
    pub fn advance(&mut self, search: &Search<'_>, budget: &mut Budget) -> Result<bool, Failure> {
        if self.lot.is_empty() {
            while self.lot.len() < LOT && self.turn(&search.requests, budget)? {
                if self.is_full(&search.requests) {
                    budget.spend(4)?;
                    self.lot.push((search.prices.value(self.depth, &self.wheels), self.wheels.clone()));
                }
            }
            self.lot.sort_unstable();
        }
        Ok(self.lot.pop().map(|(_, load)| self.current = load).is_some())
    }

    /// Moves to the next load that fits and doesn't waste too much, and says whether there was one.
    pub fn turn(&mut self, requests: &[Vec<i64>], budget: &mut Budget) -> Result<bool, Failure> {
        let mut descend = !std::mem::replace(&mut self.started, true);
        loop {
            budget.spend(1)?;
            if descend {
                let sort = self.wheels.len();
                let Some(&(least, most)) = self.range.get(sort) else { return Ok(true) };
                let fit = self.room.iter().zip(&requests[sort]).fold(i64::from(most), |fit, (&room, &request)| {
                    if request * fit <= room { fit } else { room / request }
                });
                self.wheels.push(fit as u32);
                self.shift(&requests[sort], -fit);
                descend = fit >= least.into() && self.can_be_filled();
                if !descend {
                    self.drop_wheel(requests);
                }
                continue;
            }
            let Some(sort) = self.wheels.len().checked_sub(1) else { return Ok(false) };
            // One fewer of the last sort is never a full load.
            if self.wheels[sort] > self.range[sort].0 && sort + 1 < self.range.len() {
                self.wheels[sort] -= 1;
                self.shift(&requests[sort], 1);
                descend = self.can_be_filled();
            }
            if !descend {
                self.drop_wheel(requests);
            }
        }
    }

    pub fn wheels(&self) -> &[u32] {
        &self.wheels
    }

    fn shift(&mut self, request: &[i64], times: i64) {
        for (room, request) in self.room.iter_mut().zip(request) {
            *room += request * times;
        }
    }

    fn drop_wheel(&mut self, requests: &[Vec<i64>]) {
        if let Some(count) = self.wheels.pop() {
            self.shift(&requests[self.wheels.len()], count.into());
        }
    }

    fn can_be_filled(&self) -> bool {
        let appetite = &self.appetite[self.wheels.len() * self.room.len()..];
        self.room.iter().zip(appetite).zip(&self.slack).all(|((room, appetite), slack)| room - appetite <= *slack)
    }

    /// Whether nothing can be added.
    pub fn is_full(&self, requests: &[Vec<i64>]) -> bool {
        let fits = |request: &Vec<i64>| request.iter().zip(&self.room).all(|(request, room)| request <= room);
        !self
            .wheels
            .iter()
            .zip(&self.range)
            .zip(requests)
            .any(|((&count, &(_, most)), request)| count < most && fits(request))
    }
}
