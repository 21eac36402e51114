//! A cluster, its queues and its gangs as plain numbers. Only GPUs are scarce, and times are in seconds.

use fastrand::Rng;

pub const COMPLETE_WITHIN: u64 = 20;
pub const GRACE: u64 = 10;
pub const HOLD_ON_FAILURE: u64 = 60;
pub const LONGEST_SMALL_RUN: u64 = 40;
/// The teams' queues follow it.
pub const HERO_QUEUE: usize = 0;

/// What a history is made to have. All but the first two would hardly ever come about by chance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Theme {
    #[default]
    Mixed,
    /// Small gangs keep coming until one large gang has started.
    Stream,
    /// A preemptor has more candidates than an exact search takes, so only giving victims back spares any.
    Crowd,
    TwoHeroes,
    /// A hero crashes while no scheduler runs.
    UnseenCrash,
    /// Jobs compete for a ResourceQuota, and some make part of their pods.
    Capped,
    /// The Job controller lags by seconds, and is away for longer than a victim's Job gets to stop its pods.
    SlowController,
}

const DEFAULT_HOLD_AFTER: u64 = 900;
#[derive(Debug, Default)]
pub struct Plot {
    pub is_volcano: bool,
    pub is_packed: bool,
    /// Whether all GPUs are DRA devices. Every other gang then has claims, and the rest an extended resource.
    pub has_devices: bool,
    pub writes_queue_status: bool,
    pub hold_after: u64,
    pub nodes: Vec<Node>,
    pub queues: Vec<Queue>,
    pub policy: Option<Policy>,
    /// The GPUs that a ResourceQuota lets all pods ask for.
    pub cap: Option<i64>,
    pub theme: Theme,
    pub gangs: Vec<Gang>,
}

#[derive(Debug)]
pub struct Node {
    pub gpus: i64,
    pub rack: usize,
}

#[derive(Debug)]
pub struct Queue {
    pub nominal: i64,
    /// The most that it may use.
    pub limit: i64,
    pub reclaims: bool,
}

#[derive(Debug)]
pub struct Policy {
    pub notice: u64,
    pub spares: u32,
    /// The first team's.
    pub floor: i64,
    /// When its window opens, from the start of the history.
    pub opens_after: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Form {
    #[default]
    Pod,
    Job {
        is_suspended: bool,
    },
    /// A PodGroup, with an owner that replaces its pods.
    Group,
    /// Workers and a launcher, which has no GPU and is not counted as a member.
    JobSet {
        launcher_comes_last: bool,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Gang {
    pub form: Form,
    /// Without one, it is another scheduler's pod.
    pub queue: Option<usize>,
    pub priority: i32,
    pub minimum: usize,
    pub size: usize,
    pub gpus: i64,
    pub in_one_rack: bool,
    pub is_preemptible: bool,
    /// For how long it must be whole, without a break.
    pub runtime: u64,
    pub declares_runtime: bool,
    /// For so long after it comes, an admission policy refuses the last of its binds.
    pub vetoed_for: u64,
    /// Whether it is what the stream flows around.
    pub is_large: bool,
}

pub fn one_in(rng: &mut Rng, count: u32) -> bool {
    rng.u32(..count) == 0
}

pub fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}

/// The number in the name of a node, a gang, or something that a gang has made.
pub fn index_of(name: &str) -> usize {
    name[1..].split('-').next().and_then(|number| number.parse().ok()).expect("a numbered name")
}

impl Gang {
    pub fn need(&self) -> i64 {
        self.gpus * self.minimum as i64
    }

    pub fn is_hero(&self) -> bool {
        self.queue == Some(HERO_QUEUE)
    }
}

impl Plot {
    pub fn draw(rng: &mut Rng, theme: Theme) -> Plot {
        let is_one_team = matches!(theme, Theme::Stream | Theme::Crowd);
        let mut plot = Plot { is_volcano: rng.bool(), is_packed: !one_in(rng, 4), theme, ..Plot::default() };
        let count = if is_one_team { 3 } else { rng.usize(3..=5) };
        let gpus = |rng: &mut Rng| if is_one_team { 8 } else { pick(rng, [8, 8, 8, 4]) };
        plot.nodes = (0..count).map(|node| Node { gpus: gpus(rng), rack: node / 3 }).collect();
        plot.writes_queue_status = !one_in(rng, 8);
        plot.hold_after = if theme == Theme::Stream || one_in(rng, 3) { 30 } else { DEFAULT_HOLD_AFTER };

        let all = plot.capacity();
        let teams = if is_one_team { 1 } else { rng.i64(1..=3) };
        let quota = if theme == Theme::Crowd { all } else { pick(rng, [all, all, all - 4, 2 * all]) };
        plot.queues.push(Queue { nominal: 0, limit: all, reclaims: false });
        for _ in 0..teams {
            let nominal = if plot.is_volcano { quota.min(all) } else { quota } / teams;
            let limit = nominal + if one_in(rng, 4) { rng.i64(0..=8) } else { all };
            plot.queues.push(Queue { nominal, limit, reclaims: !one_in(rng, 5) });
        }
        plot.cap = (theme == Theme::Capped).then(|| pick(rng, [all / 2, all - 8, all + 4]));
        let has_policy = match theme {
            Theme::Mixed => rng.bool(),
            _ => matches!(theme, Theme::TwoHeroes | Theme::UnseenCrash),
        };
        plot.policy = has_policy.then(|| Policy {
            notice: pick(rng, [0, 15, 15, 30]),
            spares: pick(rng, [0, 0, 1]),
            floor: pick(rng, [0, 0, 2, 4]).min(plot.queues[1].nominal),
            opens_after: one_in(rng, 5).then(|| rng.u64(40..120)),
        });
        plot
    }

    pub fn capacity(&self) -> i64 {
        self.nodes.iter().map(|node| node.gpus).sum()
    }

    /// The most that all queues together may use. Kueue lends only what some queue has.
    pub fn quota(&self) -> i64 {
        if self.is_volcano { self.capacity() } else { self.queues.iter().map(|queue| queue.nominal).sum() }
    }

    /// How many of the gang's pods this much room on each node can take.
    pub fn places(&self, gang: &Gang, free: impl IntoIterator<Item = i64>) -> usize {
        let mut by_rack = [0; 2];
        for (node, free) in self.nodes.iter().zip(free) {
            by_rack[if gang.in_one_rack { node.rack } else { 0 }] += (free.max(0) / gang.gpus) as usize;
        }
        by_rack[0].max(by_rack[1])
    }

    /// How many of its pods the empty cluster can take, within its quota.
    fn most(&self, gang: &Gang) -> usize {
        let quota = gang.queue.map_or(0, |queue| self.queues[queue].limit).min(self.quota());
        let quota = quota.min(self.cap.unwrap_or(quota));
        self.places(gang, self.nodes.iter().map(|node| node.gpus)).min((quota / gang.gpus) as usize)
    }

    fn draw_form(rng: &mut Rng) -> Form {
        let (job, set) =
            (Form::Job { is_suspended: !one_in(rng, 4) }, Form::JobSet { launcher_comes_last: rng.bool() });
        pick(rng, [job, job, job, Form::Group, Form::Group, Form::Group, set])
    }

    /// Only a Job's pods are made again after a ResourceQuota has refused them, or wait for the Job controller.
    fn job_form(&self, rng: &mut Rng) -> Option<Form> {
        matches!(self.theme, Theme::Capped | Theme::SlowController).then(|| Form::Job { is_suspended: rng.bool() })
    }

    pub fn draw_gang(&self, rng: &mut Rng) -> Gang {
        let form = self.job_form(rng).unwrap_or_else(|| if one_in(rng, 6) { Form::Pod } else { Plot::draw_form(rng) });
        let minimum = if form == Form::Pod { 1 } else { pick(rng, [1, 2, 2, 2, 3, 3]) };
        let gang = Gang {
            form,
            queue: Some(rng.usize(1..self.queues.len())),
            priority: rng.i32(0..3),
            minimum,
            size: minimum + if form == Form::Group && one_in(rng, 3) { rng.usize(1..=2) } else { 0 },
            gpus: pick(rng, [2, 2, 3, 4, 4, 8]),
            in_one_rack: matches!(form, Form::Job { .. } | Form::Group) && one_in(rng, 5),
            is_preemptible: one_in(rng, 6),
            runtime: rng.u64(20..200),
            declares_runtime: one_in(rng, 5),
            vetoed_for: if one_in(rng, 12) { rng.u64(10..60) } else { 0 },
            is_large: false,
        };
        if self.most(&gang) >= minimum { gang } else { self.draw_gang(rng) }
    }

    /// It needs about half of the cluster, and could also run as an ordinary gang.
    pub fn draw_hero(&self, rng: &mut Rng) -> Gang {
        let (form, gpus, runtime) = (Plot::draw_form(rng), pick(rng, [4, 4, 8]), rng.u64(40..200));
        let gang = Gang { form, queue: Some(HERO_QUEUE), gpus, runtime, ..Gang::default() };
        let most = self.most(&gang);
        let size = rng.usize(most.div_ceil(3)..=most * 2 / 3 + usize::from(most == 1));
        if size > 0 { Gang { minimum: size, size, ..gang } } else { self.draw_hero(rng) }
    }

    pub fn draw_small_gang(&self, rng: &mut Rng) -> Gang {
        let runtime = rng.u64(LONGEST_SMALL_RUN / 2..=LONGEST_SMALL_RUN);
        Gang {
            queue: Some(1),
            minimum: 1,
            size: 1,
            gpus: 4,
            runtime,
            declares_runtime: one_in(rng, 3),
            ..Gang::default()
        }
    }

    /// One of so many that they fill the cluster.
    pub fn draw_crowd_member(rng: &mut Rng) -> Gang {
        Gang { queue: Some(1), minimum: 1, size: 1, gpus: 1, runtime: rng.u64(60..120), ..Gang::default() }
    }

    /// It needs a third to two thirds of the cluster.
    pub fn draw_urgent_gang(rng: &mut Rng) -> Gang {
        let (size, gpus) = pick(rng, [(1, 8), (2, 8), (2, 4), (3, 3), (3, 4)]);
        let form = Plot::draw_form(rng);
        Gang { form, queue: Some(1), priority: 2, minimum: size, size, gpus, runtime: 20, ..Gang::default() }
    }

    /// It takes all that the queue can ever get.
    pub fn draw_large_gang(&self, rng: &mut Rng, queue: usize) -> Gang {
        let form = self.job_form(rng).unwrap_or_else(|| Plot::draw_form(rng));
        let gang = Gang { form, queue: Some(queue), gpus: 4, runtime: 5, ..Gang::default() };
        let size = self.most(&gang);
        Gang { minimum: size, size, is_large: self.theme == Theme::Stream, ..gang }
    }
}
