//! Spells of faults, with lulls between them in which the scheduler must put everything right.

use std::time::Duration;

use tutti::api::Kind;
use tutti::model::Time;

use crate::agenda::Event;
use crate::history::{BUSY_FOR, History};
use crate::plot::{one_in, pick};
use crate::tally::Count;

/// Each has a temper of its own, since some faults show only when others stay away.
#[derive(Debug, Default)]
pub struct Storm {
    until: Time,
    /// Of a hundred requests, how many get each of [`Mishap::ALL`].
    mishaps: [u32; Mishap::ALL.len()],
    /// Of a hundred actions, at how many the scheduler dies.
    crashes: u32,
}

/// What becomes of a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// Someone else writes to the object first, which gives 409 if the request names its version.
    Conflict,
    /// 429, or no connection.
    Throttled,
    /// 500, before anything is stored.
    Failed,
    /// 500, though it was stored.
    FailedAfterCommit,
    ReplyLost,
    /// It times out, and arrives after that.
    Late,
    /// Another scheduler takes room on the node just before a bind.
    Race,
}

impl Mishap {
    const ALL: [Mishap; 7] = {
        use Mishap::*;
        [Conflict, Throttled, Failed, FailedAfterCommit, ReplyLost, Late, Race]
    };
}

impl History {
    pub fn begin_storm(&mut self) {
        let (until, rng) = (self.in_millis(5_000..60_000), &mut self.rng);
        let mut mishaps = Mishap::ALL.map(|_| pick(rng, [0, 0, 3, 12]));
        if one_in(rng, 6) {
            // An outage, or nearly.
            mishaps[pick(rng, [1, 2])] = pick(rng, [70, 100]);
        }
        self.storm = Storm { until, mishaps, crashes: pick(rng, [0, 2, 8, 20]) };
        self.note(|| format!("> a storm begins: {mishaps:?}"));
        for _ in 0..self.rng.usize(..5) {
            let at = self.in_millis(..until.since(self.now()).as_millis() as u64);
            self.agenda.add(at, Event::Strike);
        }
        let next = until + Duration::from_secs(self.rng.u64(0..80));
        if self.age() + next.since(self.now()).as_secs() < BUSY_FOR {
            self.agenda.add(next, Event::BeginStorm);
        }
    }

    pub fn draw_mishap(&mut self) -> Option<Mishap> {
        let mut rates = Mishap::ALL.into_iter().zip(self.storm.mishaps).filter(|_| self.api.now < self.storm.until);
        rates.find(|(_, rate)| self.rng.u32(..100) < *rate).map(|(mishap, _)| mishap)
    }

    pub fn is_fatal(&mut self) -> bool {
        self.now() < self.storm.until && self.rng.u32(..100) < self.storm.crashes
    }

    pub fn busy_kind(&mut self) -> Kind {
        use Kind::*;
        pick(&mut self.rng, [Pod, Pod, Pod, Job, Job, JobSet, VolcanoPodGroup, Node, HeroPolicy])
    }

    pub fn strike(&mut self) {
        let (kind, long) = (self.busy_kind(), pick(&mut self.rng, [2_000, 8_000, 30_000]));
        let until = self.in_millis(100..long);
        let what = pick(
            &mut self.rng,
            [
                Count::StalledWatches,
                Count::StalledWatches,
                Count::ExpiredWatches,
                Count::ExpiredWatches,
                Count::InterruptedWatches,
                Count::Freezes,
                Count::Crashes,
            ],
        );
        let lasts = until.since(self.now());
        self.note(|| format!("> {what:?}, of {kind:?} for {lasts:?}"));
        match what {
            Count::StalledWatches => self.stall(kind, until),
            Count::InterruptedWatches => self.interrupt(kind, until),
            Count::ExpiredWatches => self.expire(kind, until),
            Count::Freezes => self.replica.iter_mut().for_each(|replica| replica.frozen_until = until),
            _ => return self.crash(),
        }
        self.oracle.tally.note(what);
        self.oracle.excuse_until(until);
    }
}
