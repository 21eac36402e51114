//! The clock of a reservation for pods that are yet to be made. It runs beside the gang's phase, since a gang that is
//! `Running` may still be making a sweep's tasks or a later stage.

use crate::model::Time;

/// Times are working times.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum HoldState {
    #[default]
    None,
    /// The workload waits for its turn to be resumed.
    Paced,
    /// It was resumed with nothing held, since only real pods may preempt for it.
    Unconfirmed(Time),
    /// An earlier scheduler resumed it, and its hold has to be made again.
    Lost(Time),
    /// It last made progress then, with so many slots and pods.
    Held(Time, (usize, usize)),
    /// The pods come once the others are ready, however long that takes.
    Deferred,
}

pub enum HoldEvent {
    Recovered,
    Reserved,
    ResumeQueued,
    ResumeSent { has_slots: bool },
    Counted { slots: usize, pods: usize, has_unbound: bool, awaits_ready: bool },
    Ended,
}

#[derive(Default, PartialEq)]
pub struct Hold {
    state: HoldState,
    /// Whether Tutti has asked for the Job to be suspended so that it can be planned.
    pub was_held_back: bool,
    /// Whether its last hold ran out without a pod, so that its template is only a guess.
    pub made_no_pods: bool,
}

impl Hold {
    pub fn apply(&mut self, event: HoldEvent, now: Time) {
        use HoldEvent::*;
        use HoldState::*;

        self.state = match (self.state, event) {
            (_, Ended) => None,
            (_, Recovered) => Lost(now),
            (_, ResumeQueued) => Paced,
            (_, Reserved) | (Paced, ResumeSent { has_slots: true }) => Held(now, (0, 0)),
            (Paced, ResumeSent { has_slots: false }) => Unconfirmed(now),
            (state, ResumeSent { .. })
            | (state @ Paced, Counted { .. })
            | (state @ Unconfirmed(_), Counted { has_unbound: false, .. })
            | (state @ Lost(_), Counted { slots: 0, .. }) => state,
            (_, Counted { slots: 0, .. }) => None,
            (_, Counted { awaits_ready: true, .. }) => Deferred,
            (state @ Held(_, before), Counted { slots, pods, .. }) if before.0 <= slots && before.1 >= pods => state,
            (_, Counted { slots, pods, .. }) => Held(now, (slots, pods)),
        };
    }

    pub fn get(&self) -> HoldState {
        self.state
    }

    /// Whether the gang is about to make pods that already have their admission.
    pub fn is_on(&self) -> bool {
        self.state != HoldState::None
    }
}
