//! What happened in the histories, which shows that the checks had something to check.

use std::collections::BTreeMap;
use std::fmt;

macro_rules! counts {
    ($($name:ident),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Count { $($name),* }

        impl Count {
            pub const ALL: [Count; [$(Count::$name),*].len()] = [$(Count::$name),*];
        }
    };
}

counts![
    Steps,
    Gangs,
    Binds,
    Allocations,
    Releases,
    RacesForDevices,
    Rollbacks,
    Preemptions,
    PreemptionsJudgedInFull,
    CrowdsJudgedInFull,
    EvictionsForHeroes,
    HeroCrashes,
    UnseenHeroCrashes,
    SecondHeroes,
    LargeGangsStarted,
    TenantsEdits,
    WaitsForResourceQuota,
    PodsEvictedPastTheirController,
    NodeFailures,
    RacesLost,
    Crashes,
    Freezes,
    StalledWatches,
    InterruptedWatches,
    ExpiredWatches,
    Conflicts,
    Throttles,
    ServerErrors,
    LostReplies,
    LateWrites
];

#[derive(Default)]
pub struct Tally(BTreeMap<Count, u64>);

impl Tally {
    pub fn note(&mut self, what: Count) {
        *self.0.entry(what).or_default() += 1;
    }

    pub fn of(&self, what: Count) -> u64 {
        self.0.get(&what).copied().unwrap_or(0)
    }

    pub fn add(&mut self, other: &Tally) {
        other.0.iter().for_each(|(what, count)| *self.0.entry(*what).or_default() += count);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(what, count)| writeln!(f, "{count:>12} {what:?}"))
    }
}
