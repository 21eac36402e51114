//! The scheduler's watches. Each keeps its own order, and nothing orders one against another.

use std::collections::{BTreeMap, VecDeque};

use tutti::api::Kind;
use tutti::model::Time;
use tutti::scheduler::Input;

use crate::agenda::Event;
use crate::history::History;
use crate::plot::one_in;

#[derive(Default)]
pub struct Watches(BTreeMap<Kind, Watch>);

#[derive(Default)]
struct Watch {
    is_open: bool,
    queue: VecDeque<Delivery>,
    stalled_until: Time,
    /// When the first thing that matters happened, of those that it has missed while it was broken.
    missed: Option<Time>,
}

struct Delivery {
    inputs: Vec<Input>,
    due: Time,
    /// When it happened, if it is something that the oracle goes by.
    news: Option<Time>,
}

impl Watches {
    /// The time of the oldest change that the scheduler has yet to hear of.
    pub fn oldest_news(&self) -> Option<Time> {
        self.0
            .values()
            .flat_map(|watch| watch.missed.into_iter().chain(watch.queue.iter().find_map(|delivery| delivery.news)))
            .min()
    }
}

impl History {
    pub fn publish(&mut self, kind: Kind, input: Input, is_news: bool) {
        let (news, watch) = (is_news.then_some(self.api.now), self.watches.0.entry(kind).or_default());
        match watch.is_open {
            true => self.transmit(kind, vec![input], news),
            false => watch.missed = watch.missed.or(news),
        }
    }

    fn transmit(&mut self, kind: Kind, inputs: Vec<Input>, news: Option<Time>) {
        let soon = self.in_millis(1..40);
        let watch = self.watches.0.entry(kind).or_default();
        let due = watch.queue.back().map_or(soon, |last| last.due.max(soon)).max(watch.stalled_until);
        watch.queue.push_back(Delivery { inputs, due, news });
        self.agenda.add(due, Event::Deliver(kind));
    }

    pub fn deliver(&mut self, kind: Kind) {
        let (now, watch) = (self.api.now, self.watches.0.entry(kind).or_default());
        if let Some(Delivery { inputs, .. }) = watch.queue.pop_front_if(|delivery| delivery.due <= now) {
            self.receive(inputs);
        }
    }

    /// Nothing tells the scheduler of this.
    pub fn stall(&mut self, kind: Kind, until: Time) {
        self.watches.0.entry(kind).or_default().stalled_until = until;
    }

    /// The watch's connection is lost, and it goes on from there at `resume_at`.
    pub fn interrupt(&mut self, kind: Kind, resume_at: Time) {
        if self.watches.0.entry(kind).or_default().is_open {
            self.transmit(kind, vec![Input::Interrupted(kind)], None);
            self.stall(kind, resume_at);
            self.agenda.add(resume_at, Event::Resume(kind));
        }
    }

    pub fn resume(&mut self, kind: Kind) {
        if self.watches.0.entry(kind).or_default().is_open {
            self.transmit(kind, vec![Input::Resumed(kind)], None);
        }
    }

    /// The watch ends with 410, and what it had not delivered is lost.
    pub fn expire(&mut self, kind: Kind, list_at: Time) {
        let watch = self.watches.0.entry(kind).or_default();
        if std::mem::take(&mut watch.is_open) {
            watch.missed = watch.queue.drain(..).find_map(|delivery| delivery.news);
            self.transmit(kind, vec![Input::Interrupted(kind)], None);
            self.agenda.add(list_at, Event::List(kind));
        }
    }

    /// A new scheduler lists each kind in its own time.
    pub fn open_watches(&mut self) {
        self.watches = Watches::default();
        let straggler = one_in(&mut self.rng, 3).then(|| self.busy_kind());
        let (soon, late) = (self.in_millis(1..200), self.in_millis(200..5000));
        for &kind in Kind::ALL {
            self.agenda.add(if straggler == Some(kind) { late } else { soon }, Event::List(kind));
        }
        self.oracle.excuse_until(straggler.map_or(soon, |_| late));
    }

    /// A list comes in two pages.
    pub fn list(&mut self, kind: Kind) {
        let watch = self.watches.0.entry(kind).or_default();
        if self.replica.is_none() || std::mem::replace(&mut watch.is_open, true) {
            return;
        }
        let (news, mut first) = (watch.missed.take(), self.api.list(kind));
        if first.len() > 3 {
            let second = first.split_off(self.rng.usize(1..first.len()));
            self.transmit(kind, std::mem::replace(&mut first, second), None);
        }
        self.transmit(kind, first, news);
    }
}
