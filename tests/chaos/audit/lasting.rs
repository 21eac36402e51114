//! What may be so for a while, and not for longer: partial gangs, stranded or charged Jobs, and a hero's marks.

use std::collections::BTreeSet;
use std::time::Duration;

use tutti_testbed::Pod;

use super::view::{MINIMUM_LABEL, QUEUE_LABEL, annotation, is_tuttis, label};
use super::{Audit, SLACK};

/// How long Tutti leaves the pods of a Job that it has suspended to the Job controller.
const JOB_CONTROLLER_GRACE: Duration = Duration::from_secs(60);

struct Concern {
    what: String,
    patience: Duration,
    /// The time before this doesn't count.
    not_before: Duration,
    is_timed_gang: bool,
}

impl Concern {
    /// Only a late watch excuses it.
    fn at_once(what: String) -> Self {
        Concern { what, patience: Duration::ZERO, not_before: Duration::ZERO, is_timed_gang: false }
    }
}

impl Audit {
    /// `elapsed` is the time since the last call in which Tutti could work.
    pub fn tick(&mut self, elapsed: Duration) {
        self.now += elapsed;
        let gangs: BTreeSet<_> = self.view.pods.values().filter(|pod| is_tuttis(pod)).map(Pod::gang).collect();
        let partial = gangs.into_iter().filter_map(|gang| self.partial(gang));
        let concerns: Vec<_> = partial.chain(self.harmed_jobs()).chain(self.stray_marks()).collect();
        self.concerns.retain(|what, _| concerns.iter().any(|concern| concern.what == *what));
        for Concern { what, patience, not_before, is_timed_gang } in concerns {
            let lasted = self.now - not_before.max(*self.concerns.entry(what.clone()).or_insert(self.now));
            if is_timed_gang {
                self.longest_partial = self.longest_partial.max(lasted);
            }
            if lasted > patience + SLACK {
                self.findings.insert(format!("{what}, for more than {} s", (patience + SLACK).as_secs()));
            }
        }
    }

    /// Whether the Job has more failures than nodes and kubelets have caused, as far as the watches have shown.
    pub fn is_charged(&self, job: &str) -> bool {
        let excused = self.excused.get(job).map_or(0, BTreeSet::len) as u64;
        self.view.jobs.get(job).is_some_and(|job| {
            // Past its limit, the Job controller fails the other pods too.
            let is_doomed = Some(excused) > job["spec"]["backoffLimit"].as_u64();
            job["status"]["failed"].as_u64() > Some(excused) && !is_doomed
        })
    }

    /// A gang that lacks pods is its owner's business. One that has them must be completed or released.
    fn partial(&self, gang: &str) -> Option<Concern> {
        let first = &self.view.pods_of(gang).next()?.0;
        let minimum: usize = label(first, MINIMUM_LABEL).parse().ok()?;
        let count = |counts: fn(&Pod) -> bool| self.view.pods_of(gang).filter(|pod| counts(pod)).count();
        let (placed, done) = (count(Pod::is_placed), count(|pod| pod.phase() == "Succeeded"));
        let waiting = count(|pod| pod.node().is_none() && !pod.is_terminating() && !pod.has_ended());
        let is_suspended = self.view.jobs.get(gang).is_some_and(|job| job["spec"]["suspend"] == true);
        let is_hero = label(first, QUEUE_LABEL) == self.rules.hero_queue;
        let patience = match () {
            () if is_suspended => JOB_CONTROLLER_GRACE,
            () if is_hero => self.rules.hero_patience + self.rules.complete_within,
            () => self.rules.complete_within,
        };
        (placed > 0 && placed + done < minimum && placed + done + waiting >= minimum).then(|| Concern {
            what: format!("{gang} is partial: {placed} of {minimum} pods are placed and the others wait"),
            patience,
            not_before: self.progress.get(gang).copied().unwrap_or_default().max(self.led_since),
            is_timed_gang: !is_suspended && !is_hero,
        })
    }

    fn harmed_jobs(&self) -> impl Iterator<Item = Concern> {
        let harms = self.view.jobs.iter().flat_map(|(name, job)| {
            // No user pauses a Job here, and Tutti would take this one for paused.
            let is_stranded = job["spec"]["suspend"] == true
                && annotation(job, "admission").is_some()
                && annotation(job, "suspended").is_none();
            [
                is_stranded.then(|| format!("Job {name} is stranded: it is suspended without Tutti's mark")),
                self.is_charged(name).then(|| format!("Job {name} is charged a failure that no node has caused")),
            ]
        });
        harms.flatten().map(Concern::at_once)
    }

    fn stray_marks(&self) -> impl Iterator<Item = Concern> {
        let live_pods = self.view.pods.values().filter(|pod| !pod.has_ended()).map(|pod| &pod.0);
        let has_hero =
            self.view.jobs.values().chain(live_pods).any(|job| label(job, QUEUE_LABEL) == self.rules.hero_queue);
        let marks = if has_hero { Vec::new() } else { self.view.marks_of_heroes() };
        marks.into_iter().map(|mark| Concern {
            patience: self.rules.hero_patience,
            not_before: self.led_since,
            ..Concern::at_once(format!("{mark} has leaked: there is no hero"))
        })
    }
}
