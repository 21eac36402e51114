//! All that is going to happen, in the order of its time.

use std::collections::BTreeMap;

use tutti::api::Kind;
use tutti::model::Time;

use crate::requests::{Flight, Reply};
use crate::users::Deed;

pub const START: Time = Time(1_800_000_000_000);

pub enum Event {
    User(Deed),
    /// The gang's controllers look at it.
    Reconcile(usize),
    ReconcileClaims,
    /// The gang has done its work, if it has been whole since then.
    Finish(usize, Time),
    /// A kubelet has stopped the pod.
    Stop(String),
    BeginStorm,
    /// The storm hits the scheduler or one of its watches.
    Strike,
    Restart,
    List(Kind),
    Resume(Kind),
    Deliver(Kind),
    Step,
    Arrive(Box<Flight>),
    Reply(Box<Reply>),
    Audit,
}

#[derive(Default)]
pub struct Agenda {
    events: BTreeMap<(Time, u64), Event>,
    serial: u64,
}

impl Agenda {
    pub fn add(&mut self, time: Time, event: Event) {
        self.serial += 1;
        self.events.insert((time, self.serial), event);
    }

    pub fn pop(&mut self) -> Option<(Time, Event)> {
        self.events.pop_first().map(|((time, _), event)| (time, event))
    }
}
