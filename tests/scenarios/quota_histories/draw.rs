//! Random queues, nodes and gangs. All are valid, and small enough to be short of both quota and room.

use fastrand::Rng;
use tutti::model::{FairRule, Time, Victims};

use super::spec::{Dialect, Form, Gang, Limit, Node, Queue, RESOURCES, Setup};
use crate::chance::{one_in, pick};

pub const PRIORITIES: i32 = 3;
const USERS: u8 = 3;

impl Setup {
    /// With fair sharing or a second flavor, lost work is not all that chooses victims. `is_plain` leaves both out.
    pub fn draw(rng: &mut Rng, is_plain: bool) -> Setup {
        let mut setup = Setup { flavors: if is_plain { 1 } else { rng.usize(1..=2) }, ..Setup::default() };
        if !is_plain && one_in(rng, 3) {
            let both = [FairRule::LessThanOrEqualToFinalShare, FairRule::LessThanInitialShare];
            setup.fair_rules = pick(rng, [&both[..], &both[..1], &both[1..]]).to_vec();
        }
        (0..rng.u8(3..=5)).for_each(|_| setup.add_node(rng));
        let mix = rng.u8(0..12);
        if let 0..6 | 10 = mix {
            setup.add_kueue_tree(rng);
        }
        if let 6..=10 = mix {
            setup.add_volcano_tree(rng);
        }
        if let 0 | 9.. = mix {
            // Guarantees are withheld from it too.
            let has_guarantees = setup.queues.iter().any(|queue| queue.guarantee != [0; 2]);
            let parent = setup.queues.iter().position(|queue| queue.name == "root").filter(|_| has_guarantees);
            let built_in = Queue {
                parent,
                is_leaf: true,
                is_unreclaimable: true,
                within: Victims::LowerPriority,
                ..Queue::default()
            };
            setup.queues.push(Queue { name: "default".into(), ..built_in });
        }
        setup
    }

    pub fn add_node(&mut self, rng: &mut Rng) {
        self.nodes.push(Node {
            name: format!("n{}", self.nodes.len()),
            room: [pick(rng, [4, 4, 6, 8]), pick(rng, [6, 12, 12])],
            flavor: self.nodes.len() % self.flavors,
            rack: rng.usize(0..2),
            is_cordoned: false,
        });
    }

    fn add_queue(&mut self, rng: &mut Rng, dialect: Dialect, parent: Option<usize>, is_leaf: bool) -> usize {
        let name = if dialect == Dialect::Volcano && parent.is_none() {
            "root".into()
        } else {
            format!("q{}", self.queues.len())
        };
        let (is_strict, weight) = (is_leaf && one_in(rng, 5), rng.i64(1..=3));
        self.queues.push(Queue { name, dialect, parent, is_leaf, is_strict, weight, ..Queue::default() });
        self.queues.len() - 1
    }

    /// Gives the queues below the root.
    fn add_tree(&mut self, rng: &mut Rng, dialect: Dialect) -> std::ops::Range<usize> {
        let root = self.add_queue(rng, dialect, None, false);
        let mut parents = vec![root];
        for _ in 0..pick(rng, [0, 0, 1, 2]) {
            let parent = rng.choice(&parents).copied();
            parents.push(self.add_queue(rng, dialect, parent, false));
        }
        for leaf in 0..rng.usize(2..=4).max(parents.len()) {
            let parent = parents.get(leaf).or_else(|| rng.choice(&parents)).copied();
            self.add_queue(rng, dialect, parent, true);
        }
        root + 1..self.queues.len()
    }

    fn add_kueue_tree(&mut self, rng: &mut Rng) {
        let first = self.queues.len();
        self.add_tree(rng, Dialect::Kueue);
        if one_in(rng, 6) {
            self.add_queue(rng, Dialect::Kueue, None, true);
        }
        // From half of what the nodes have to twice as much.
        let parts = (self.queues.iter().filter(|queue| queue.is_leaf).count() * self.flavors) as i64;
        let most = RESOURCES.map(|resource| self.capacity(resource) * rng.i64(1..=3) / parts);
        let has_cpus_to_spare = rng.bool();
        for queue in &mut self.queues[first..] {
            let (has_quota, has_parent) =
                (if queue.is_leaf { !one_in(rng, 8) } else { one_in(rng, 3) }, queue.parent.is_some());
            let mut limit = |resource: usize| {
                if resource == 1 && has_cpus_to_spare {
                    return Limit { nominal: 100, ..Limit::default() };
                }
                let nominal = if has_quota { rng.i64(most[resource] / 4..=most[resource]) } else { 0 };
                let borrowing = (has_parent && one_in(rng, 4)).then(|| rng.i64(0..=most[resource]));
                Limit { nominal, borrowing, lending: (has_parent && one_in(rng, 4)).then(|| rng.i64(0..=nominal)) }
            };
            queue.limits = (0..self.flavors).map(|_| RESOURCES.map(&mut limit)).collect();
            queue.within = pick(rng, [Victims::Never, Victims::LowerPriority, Victims::LowerOrNewerEqualPriority]);
            queue.reclaim = pick(rng, [Victims::Never, Victims::LowerPriority, Victims::Any, Victims::Any]);
            let may_borrow = queue.reclaim != Victims::Never && self.fair_rules.is_empty() && one_in(rng, 3);
            queue.while_borrowing = may_borrow.then(|| rng.i32(0..PRIORITIES));
            queue.tries_next = [one_in(rng, 4), !one_in(rng, 4)];
        }
    }

    fn add_volcano_tree(&mut self, rng: &mut Rng) {
        let (queues, style) = (self.add_tree(rng, Dialect::Volcano), rng.u8(0..3));
        for index in queues {
            let parent = self.queues[self.queues[index].parent.unwrap()].clone();
            let siblings = self.children(self.queues[index].parent.unwrap()).count() as i64;
            let (states_deserved, all) =
                (style == 0 || style == 1 && rng.bool(), RESOURCES.map(|index| self.capacity(index)));
            let queue = &mut self.queues[index];
            for resource in RESOURCES.into_iter().take(if one_in(rng, 3) { 2 } else { 1 }) {
                // As Volcano's webhook demands: guarantee <= deserved <= capability, and children within their parent.
                let ceiling = parent.capability[resource].unwrap_or(all[resource]);
                let part = parent.deserved[resource].unwrap_or(ceiling) / siblings;
                let deserved = rng.i64(part / 2..=part);
                let spare = if parent.parent.is_none() { deserved } else { parent.guarantee[resource] / siblings };
                queue.deserved[resource] = Some(deserved).filter(|_| states_deserved);
                queue.guarantee[resource] = if one_in(rng, 3) { rng.i64(0..=spare.min(deserved)) } else { 0 };
                queue.capability[resource] = one_in(rng, 3).then(|| rng.i64(deserved.max(1)..=ceiling));
            }
            (queue.within, queue.reclaim) = (Victims::LowerPriority, Victims::Any);
            (queue.is_unreclaimable, queue.priority) = (one_in(rng, 8), one_in(rng, 5).into());
        }
    }

    pub fn draw_gang(&self, rng: &mut Rng) -> Gang {
        let leaves: Vec<usize> = (0..self.queues.len()).filter(|&queue| self.queues[queue].is_leaf).collect();
        let form = pick(rng, [Form::Pod, Form::Job, Form::Job, Form::Group, Form::Group]);
        // Users of one queue must often ask for the same, since they then share an equivalence class.
        if self.has_turns && !self.gangs.is_empty() && rng.bool() {
            let like = self.gangs[rng.usize(..self.gangs.len())].clone();
            let (name, user) = (format!("g{}", self.gangs.len()), Some(rng.u8(0..USERS)));
            return Gang { name, user, checkpoint: None, has_left: false, ..like };
        }
        let minimum = if form == Form::Pod { 1 } else { pick(rng, [1, 1, 2, 2, 2, 3, 4]) };
        Gang {
            name: format!("g{}", self.gangs.len()),
            form,
            queue: rng.choice(leaves).unwrap(),
            user: self.has_turns.then(|| rng.u8(0..USERS)),
            // Usage orders only equals, so most are.
            priority: if self.has_turns && !one_in(rng, 3) { 1 } else { rng.i32(0..PRIORITIES) },
            minimum,
            size: minimum + if form == Form::Group && rng.bool() { rng.usize(1..=3) } else { 0 },
            ask: [pick(rng, [0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 4]), pick(rng, [1, 1, 2, 4])],
            in_one_rack: form != Form::Pod && one_in(rng, 4),
            created: Time::default(),
            checkpoint: None,
            has_left: false,
        }
    }
}
