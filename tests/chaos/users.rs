//! The people and operators who keep the cluster busy. As in training, work advances only while its gang is whole, so
//! a gang that is left partial never ends.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};
use tutti_testbed::manifests::GANG_LABEL;
use tutti_testbed::{Api, Change, Cluster, Condition, Pod, wait_for};

use crate::audit::Audit;
use crate::work::{Kind, Work, seconds};

const GANGS_AT_ONCE: usize = 12;
const RIVALS_AT_ONCE: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Completed,
    /// A node or a kubelet failed more of a Job's pods than its `backoffLimit` allows, or a lone pod didn't get to its end.
    Failed,
    Withdrawn,
}

pub struct Users {
    pub open: Vec<Work>,
    pub closed: BTreeMap<(Kind, Fate), usize>,
    pub are_submitting: bool,
    /// Ordinary work has a generator of its own, so that a seed gives the same sequence whatever the timing.
    gangs: Rng,
    others: Rng,
    names: usize,
    next_hero: Instant,
    hero_leaves: Option<Instant>,
    /// The pods that have been told to succeed.
    finishing: HashSet<String>,
}

impl Users {
    pub fn new(rng: &mut Rng) -> Self {
        Users {
            open: Vec::new(),
            closed: BTreeMap::new(),
            are_submitting: true,
            gangs: rng.fork(),
            others: rng.fork(),
            names: 0,
            next_hero: Instant::now() + Duration::from_secs(3),
            hero_leaves: None,
            finishing: HashSet::new(),
        }
    }

    pub fn tick(&mut self, cluster: &Cluster, audit: &mut Audit, lost_nodes: &[String], elapsed: Duration) {
        for mut work in std::mem::take(&mut self.open) {
            if let Some(fate) = self.fate(&work, audit) {
                self.close(cluster.api(), &work, fate);
                continue;
            }
            self.keep_members(cluster.api(), audit, &work);
            let is_reachable = |pod: &Pod| !lost_nodes.iter().any(|node| pod.node() == Some(node));
            let runs = |pod: &&Pod| pod.is_placed() && pod.phase() == "Running" && is_reachable(pod);
            let running: Vec<_> = audit.view.pods_of(&work.name).filter(runs).collect();
            if running.len() + succeeded(&work, audit) >= work.minimum {
                work.left = work.left.saturating_sub(elapsed);
                for pod in running.into_iter().filter(|_| work.left.is_zero()) {
                    if self.finishing.insert(pod.uid().to_owned()) {
                        cluster.kubelets().end(pod, "Succeeded");
                    }
                }
            }
            self.open.push(work);
        }
        if self.are_submitting {
            self.top_up(cluster.api(), audit);
        }
    }

    pub fn submit(&mut self, api: &Api, audit: &mut Audit, work: Work) {
        create(api, audit, work.head.first());
        self.keep_members(api, audit, &work);
        self.open.push(work);
    }

    pub fn submit_rival(&mut self, api: &Api, audit: &mut Audit) {
        let number = self.next_number();
        let rival = Work::rival(&mut self.others, number);
        self.submit(api, audit, rival);
    }

    fn top_up(&mut self, api: &Api, audit: &mut Audit) {
        let count = |kind| self.open.iter().filter(|work| work.kind == kind).count();
        let (rivals, heroes) = (count(Kind::Rival), count(Kind::Hero));
        if self.open.len() - rivals - heroes < GANGS_AT_ONCE {
            let number = self.next_number();
            let work = Work::draw(&mut self.gangs, number);
            self.submit(api, audit, work);
        }
        if rivals < RIVALS_AT_ONCE {
            self.submit_rival(api, audit);
        }
        if heroes == 0 && Instant::now() >= self.next_hero {
            // Some are deleted, wherever they have got to by then.
            let is_withdrawn = self.closed.keys().any(|(kind, _)| *kind == Kind::Hero) && self.others.u8(..3) == 0;
            self.hero_leaves = is_withdrawn.then(|| Instant::now() + seconds(&mut self.others, 1, 6));
            let number = self.next_number();
            let hero = Work::hero(&mut self.others, number);
            self.submit(api, audit, hero);
        }
    }

    pub fn next_number(&mut self) -> usize {
        self.names += 1;
        self.names
    }

    /// What a PodGroup's operator does: it makes a new pod for each that has failed or is going.
    fn keep_members(&mut self, api: &Api, audit: &mut Audit, work: &Work) {
        let Some((member, count)) = &work.members else { return };
        let stays = |pod: &&Pod| pod.phase() != "Failed" && !pod.is_terminating();
        for _ in audit.view.pods_of(&work.name).filter(stays).count()..*count {
            let name = format!("{}-{}", work.name, self.next_number());
            create(api, audit, member.clone().with(json!({"metadata": {"name": name}})).first());
        }
    }

    fn fate(&self, work: &Work, audit: &Audit) -> Option<Fate> {
        let job_is = |kind| {
            audit
                .view
                .jobs
                .get(&work.name)
                .and_then(|job| Condition::of(job, kind))
                .is_some_and(|condition| condition.holds)
        };
        match work.kind {
            // It stays until the audit has made up its mind.
            _ if audit.is_charged(&work.name) => None,
            Kind::Hero if self.hero_leaves.is_some_and(|time| Instant::now() >= time) => Some(Fate::Withdrawn),
            Kind::Job | Kind::Hero if job_is("Failed") => Some(Fate::Failed),
            Kind::Job | Kind::Hero => job_is("Complete").then_some(Fate::Completed),
            _ if succeeded(work, audit) >= work.minimum => Some(Fate::Completed),
            Kind::PodGroup => None,
            Kind::LonePod | Kind::Rival => audit.view.pods_of(&work.name).all(Pod::has_ended).then_some(Fate::Failed),
        }
    }

    fn close(&mut self, api: &Api, work: &Work, fate: Fate) {
        *self.closed.entry((work.kind, fate)).or_default() += 1;
        let head = wait_for("the kind is served", || api.path_of(work.head.first()).ok());
        api.insist("DELETE", &head, &json!({"propagationPolicy": "Background"}));
        if work.kind == Kind::PodGroup {
            let pods = format!("/api/v1/namespaces/default/pods?labelSelector={GANG_LABEL}%3D{}", work.name);
            api.insist("DELETE", &pods, &Value::Null);
        }
        if work.kind == Kind::Hero {
            self.next_hero = Instant::now() + seconds(&mut self.others, 5, 30);
        }
    }
}

fn succeeded(work: &Work, audit: &Audit) -> usize {
    let pods = audit.view.pods_of(&work.name).filter(|pod| pod.phase() == "Succeeded").count();
    let counted = audit.view.jobs.get(&work.name).and_then(|job| job["status"]["succeeded"].as_u64());
    pods.max(counted.unwrap_or(0) as usize)
}

/// A new pod is in the view at once, or it would be taken for gone.
fn create(api: &Api, audit: &mut Audit, object: &Value) {
    let collection = wait_for("the kind is served", || api.collection_of(object).ok());
    if let Some(pod) = api.insist("POST", &collection, object).filter(|created| created["kind"] == "Pod") {
        audit.pod_changed(Change::Applied(pod));
    }
}
