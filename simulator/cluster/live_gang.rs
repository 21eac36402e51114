//! The state of a gang that is submitted and not finished.

use std::collections::BTreeMap;
use std::time::Duration;

use smallvec::SmallVec;

use super::job_controller::JobController;
use super::pods::{Owner, PodId};
use super::progress::Progress;
use crate::api::{Meta, PodGroup, Workload};
use crate::cache::GangKey;
use crate::model::{IndexSet, Minimum, Name};
use crate::simulator::scenario::{GangPlan, PodPlan, Work};

pub struct LiveGang {
    pub work: Work,
    /// Whether each pod has its own progress, and not the gang as a whole.
    pub separate_tasks: bool,
    pub progress: Progress,
    /// What the scheduler calls it.
    pub key: Option<GangKey>,
    pub group: Option<Box<(Meta, PodGroup)>>,
    pub minimum: Minimum,
    /// Its TrainJob if it has one, and then its JobSet.
    pub owners: Vec<(Meta, Workload)>,
    pub jobs: SmallVec<[Box<JobController>; 1]>,
    /// With those that have ended.
    pub pods: IndexSet<PodId>,
    pub unended_pods: u32,
    pub running_pods: u32,
    /// Members that run or have succeeded: in all, and of each role that has a name.
    present: u32,
    present_by_role: BTreeMap<Name, u32>,
    /// Bare pods that were lost, and the work that they take over.
    pub to_recreate: Vec<(PodPlan, Progress)>,
    /// Whether it has had a pod or a Job, or its PodGroup says so.
    pub has_begun: bool,
    /// Whether its time is up or it was failed, so that it gets no more pods.
    pub is_stopped: bool,
    /// How often it was released because its pods didn't get ready.
    pub false_starts: u32,
    pub next_checkpoint: Option<Duration>,
    /// When it was last preempted, and by whom.
    pub last_loss: Option<Box<(Duration, GangKey)>>,
}

impl LiveGang {
    pub fn new(plan: &GangPlan) -> Self {
        LiveGang {
            work: plan.work,
            separate_tasks: plan.has_separate_tasks(),
            progress: Progress::default(),
            key: None,
            group: None,
            minimum: Minimum::of(1),
            owners: Vec::new(),
            jobs: SmallVec::new(),
            pods: IndexSet::default(),
            unended_pods: 0,
            running_pods: 0,
            present: 0,
            present_by_role: BTreeMap::new(),
            to_recreate: Vec::new(),
            has_begun: false,
            is_stopped: false,
            false_starts: 0,
            next_checkpoint: None,
            last_loss: None,
        }
    }

    /// Counts a member in (`1`) or out (`-1`).
    pub fn count_present(&mut self, role: &Name, sign: i32) {
        self.present = self.present.saturating_add_signed(sign);
        if !role.is_empty() {
            let count = self.present_by_role.entry(role.clone()).or_default();
            *count = count.saturating_add_signed(sign);
        }
    }

    pub fn is_running(&self) -> bool {
        if self.separate_tasks || self.is_in_prelude() { self.running_pods > 0 } else { self.progress.is_running() }
    }

    pub fn is_waiting(&self) -> bool {
        self.unended_pods > self.running_pods || self.is_suspended()
    }

    pub fn is_suspended(&self) -> bool {
        self.owners.first().map_or_else(|| self.jobs.iter().any(|job| job.plan.job.suspended), |(_, top)| top.suspended)
    }

    pub fn present_in(&self, role: &Name) -> u32 {
        self.present_by_role.get(role).copied().unwrap_or(0)
    }

    /// The work of a pod that has a task of its own, and doesn't share the gang's progress.
    pub fn task_of(&self, owner: Owner) -> Option<Work> {
        let prelude = if let Owner::Job { job, .. } = owner { self.jobs[job].plan.prelude } else { None };
        prelude
            .map(|duration| Work { duration: Some(duration), checkpoint_every: None })
            .or(self.separate_tasks.then_some(self.work))
    }

    pub fn has_its_minimum(&self) -> bool {
        let needs_all = self.set().is_some_and(|set| self.group.is_none() || set.parent.is_some() || set.is_staged());
        let needed = |job: usize| {
            self.role_of(job).map_or(self.jobs[job].size(), |(_, role)| role.needed_of(self.jobs[job].size()))
        };
        self.running_pods > 0
            && match (&self.group, self.jobs.as_slice()) {
                (_, jobs) if needs_all => self.running_pods >= (0..jobs.len()).map(needed).sum(),
                (None, [job]) => self.running_pods >= job.size(),
                _ => self.minimum.less(self.present, |role| self.present_in(role)).is_met(),
            }
    }
}
