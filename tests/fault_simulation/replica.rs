//! The scheduler's process: the loop of `tutti run`, which may be frozen, or die at any action.

use std::time::Duration;

use tutti::cache::ClaimWrite;
use tutti::model::Time;
use tutti::scheduler::{Action, GangEvent, Input, Scheduler};
use tutti::status::Reporter;

use crate::agenda::Event;
use crate::history::History;
use crate::oracle::Knowledge;
use crate::plot::{index_of, pick};
use crate::requests::{Caller, Request};
use crate::tally::Count;

pub struct Replica {
    pub scheduler: Scheduler,
    pub reporter: Reporter,
    /// Status writes that are not answered yet.
    pub reports: usize,
    pub frozen_until: Time,
    inbox: Vec<Input>,

    next_step: Option<Time>,
    /// What the last step asked for.
    wake_at: Option<Time>,
}

impl History {
    pub fn restart(&mut self) {
        self.note(|| "> the scheduler starts".into());
        self.epoch += 1;
        self.replica = Some(Replica {
            scheduler: Scheduler::new(self.oracle.plot.config()),
            reporter: Reporter::new(self.oracle.plot.writes_queue_status),
            reports: 0,
            frozen_until: Time::default(),
            inbox: Vec::new(),

            next_step: None,
            wake_at: None,
        });
        self.open_watches();
    }

    pub fn crash(&mut self) {
        if self.replica.take().is_none() {
            return;
        }
        self.note(|| "> the scheduler dies".into());
        let longest = pick(&mut self.rng, [1_000, 5_000, 20_000]);
        let back = self.in_millis(100..longest);
        self.oracle.note_crash(back);
        self.agenda.add(back, Event::Restart);
    }

    /// Inputs that come close together share a step.
    pub fn receive(&mut self, inputs: Vec<Input>) {
        let Some(replica) = &mut self.replica else { return };
        replica.inbox.extend(inputs);

        let soon = self.in_millis(0..30);
        self.wake(soon);
    }

    pub fn wake(&mut self, at: Time) {
        let Some(replica) = &mut self.replica else { return };
        let at = at.max(replica.frozen_until).max(self.api.now);
        if replica.next_step.is_none_or(|next| at < next) {
            replica.next_step = Some(at);
            self.agenda.add(at, Event::Step);
        }
    }

    pub fn step(&mut self) {
        let now = self.now();
        let Some(replica) = self.replica.as_mut().filter(|replica| replica.next_step == Some(now)) else { return };
        replica.next_step = None;
        if now < replica.frozen_until {
            return self.wake(now);
        }

        let knowledge = Knowledge { at: now, unaware_from: self.watches.oldest_news() };
        if !replica.inbox.is_empty() || replica.wake_at.is_some_and(|at| at <= now) {
            self.decide(knowledge);
        }
        self.report(knowledge);
    }

    fn decide(&mut self, knowledge: Knowledge) {
        let Some(Replica { scheduler, reporter, inbox, wake_at, .. }) = &mut self.replica else { return };
        self.oracle.tally.note(Count::Steps);
        let output = scheduler.step(knowledge.at, inbox.drain(..).inspect(|input| reporter.observe(input)));
        reporter.note(knowledge.at, &output, scheduler.cache());
        *wake_at = output.wake_at;
        let number = |gang| Some(index_of(&scheduler.cache().gang(gang)?.key.key.name));
        let notices: Vec<(usize, GangEvent)> =
            output.events.into_iter().filter_map(|(gang, notice)| Some((number(gang)?, notice))).collect();
        notices.iter().for_each(|(gang, notice)| self.note(|| format!("g{gang}: {notice:?}")));
        // Before its bind, a pod gets its devices, and before that other claims may have to release them.
        let has_bound = output.actions.iter().any(|(_, action)| match action {
            Action::Claim { write, .. } => {
                use ClaimWrite::*;
                matches!(write, Protect(true) | Create(..) | Allocate(..) | Release)
            }
            action => matches!(action, Action::Bind { .. }),
        });
        self.oracle.see_step(&notices, has_bound, knowledge);
        for (id, action) in output.actions {
            let (is_fatal, dies_first) = (self.is_fatal(), self.rng.bool());
            if !(is_fatal && dies_first) {
                self.send(Request::Action(action), Caller::Scheduler(id), knowledge);
            }
            if is_fatal {
                return self.crash();
            }
        }
    }

    fn report(&mut self, knowledge: Knowledge) {
        let Some(Replica { scheduler, reporter, reports, wake_at, .. }) = &mut self.replica else { return };
        let mut writes = Vec::new();
        let status_at =
            reporter.start_writes(knowledge.at, scheduler, *reports, |receipt, write| writes.push((receipt, write)));
        *reports += writes.len();
        let next = status_at.into_iter().chain(*wake_at).min();
        next.into_iter().for_each(|at| self.wake(at.max(knowledge.at + Duration::from_millis(1))));
        for (receipt, write) in writes {
            self.send(Request::Status(write), Caller::Reporter(receipt), knowledge);
        }
    }
}
