//! What keeps a gang that has failed from trying again at once. Each of these ends by itself.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::messages::{Reason, Why};
use crate::model::{PodId, Time, backoff};

const FIRST: Duration = Duration::from_secs(10);
const LONGEST: Duration = Duration::from_secs(600);
/// After so many rollbacks in a row, each further one bans the gang from preempting for a while.
const ROLLBACKS_TO_BAN: u32 = 3;
const BANNED_FOR: Duration = Duration::from_secs(3600);

/// From its second loss of borrowed room on, a gang waits before it borrows again.
const FIRST_BORROWING_PAUSE: Duration = Duration::from_mins(5);
const LONGEST_BORROWING_PAUSE: Duration = Duration::from_hours(24);
/// Cheap losses earn no long pause: it is at most so many times the running time that was lost.
const PAUSE_PER_TIME_LOST: u32 = 4;

#[derive(Default, PartialEq)]
pub struct Backoff {
    /// Why it was rolled back, until it asks for room again.
    pub failure: Option<Reason>,
    /// In a row, with holds that ran out. A start clears the count, and the ban with it.
    pub failed_attempts: u32,
    pub until: Option<Time>,
    /// If only these elastic members failed to bind, the backoff is theirs alone.
    pub resting: BTreeSet<PodId>,
    /// Until then it preempts nobody. A gang that keeps failing to start would evict the same victims again and again.
    pub banned_until: Option<Time>,
    /// Until then it is no victim, since it can't be evicted.
    pub protected_until: Option<Time>,
    /// How often in a row it has lost borrowed room, and how long those runs had lasted.
    pub borrowing_losses: u32,
    time_lost: Duration,
    /// Until then it starts only within its queue's share.
    pub borrows_from: Option<Time>,
}

impl Backoff {
    /// Gives the pause that follows it.
    pub fn count_failure(&mut self) -> Duration {
        self.failed_attempts += 1;
        backoff(self.failed_attempts, FIRST, LONGEST)
    }

    pub fn ban_if_repeated(&mut self, now: Time) -> Option<Duration> {
        let ban = (self.failed_attempts >= ROLLBACKS_TO_BAN).then_some(BANNED_FOR)?;
        self.banned_until = Some(now + ban);
        Some(ban)
    }

    pub fn begin(&mut self, why: Why, until: Time) -> Reason {
        self.until = Some(until);
        self.failure.insert(why.into()).clone()
    }

    pub fn may_preempt(&self) -> bool {
        self.banned_until.is_none()
    }

    /// A run that outlasted the longest pause was worth borrowing for, and starts the count anew.
    pub fn count_borrowing_loss(&mut self, now: Time, lost: Duration, ran: Duration) {
        if ran > LONGEST_BORROWING_PAUSE {
            (self.borrowing_losses, self.time_lost) = Default::default();
        }
        self.borrowing_losses = self.borrowing_losses.saturating_add(1);
        self.time_lost = self.time_lost.saturating_add(lost);
        if self.borrowing_losses > 1 {
            let pause = backoff(self.borrowing_losses - 1, FIRST_BORROWING_PAUSE, LONGEST_BORROWING_PAUSE);
            self.borrows_from = Some(now + pause.min(self.time_lost.saturating_mul(PAUSE_PER_TIME_LOST)));
        }
    }

    /// Ends what is over, and says when the next of the rest is.
    pub fn expire(&mut self, now: Time) -> Option<Time> {
        self.banned_until.take_if(|until| *until <= now || self.failed_attempts == 0);
        self.protected_until.take_if(|until| *until <= now);
        self.borrows_from.take_if(|from| *from <= now);
        if self.until.take_if(|until| *until <= now).is_some() {
            self.resting.clear();
        }
        [self.until, self.banned_until, self.protected_until, self.borrows_from].into_iter().flatten().min()
    }
}
