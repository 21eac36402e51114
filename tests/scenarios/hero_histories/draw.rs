//! Random clusters, policies and gangs.

use std::ops::RangeInclusive;

use fastrand::Rng;

use super::spec::{Gang, Node, Policy, Queue, Setup};
use crate::chance::{one_in, pick};

impl Setup {
    /// The teams' quota adds up to no more than the nodes have.
    pub fn draw(rng: &mut Rng, nodes: RangeInclusive<usize>, policies: usize) -> Setup {
        let mut setup = Setup { is_volcano: rng.bool(), ..Setup::default() };
        let (count, racks) = (rng.usize(nodes), rng.usize(1..=3));
        setup.nodes = (0..count)
            .map(|index| Node { gpus: pick(rng, [8, 8, 8, 4]), rack: index % racks, is_down: false })
            .collect();
        setup.queues = vec![Queue::default(); policies];
        let weights: Vec<i64> = (0..rng.usize(2..=4)).map(|_| rng.i64(1..=4)).collect();
        for weight in &weights {
            let nominal = setup.capacity() * weight / weights.iter().sum::<i64>();
            let guarantee = if setup.is_volcano && one_in(rng, 4) { rng.i64(0..=nominal / 2) } else { 0 };
            setup.queues.push(Queue { nominal, guarantee, reclaims: rng.bool() });
        }
        setup.policies = vec![Policy::default(); policies];
        setup.policies = (0..policies).map(|_| setup.draw_policy(rng)).collect();
        setup
    }

    /// One that is in force, and gives no notice.
    pub fn draw_policy(&self, rng: &mut Rng) -> Policy {
        let bystander = one_in(rng, 4).then(|| rng.usize(self.teams()));
        let floor = |queue: &Queue| if one_in(rng, 3) { rng.i64(0..=queue.nominal * 2 / 3) } else { 0 };
        Policy {
            donors: bystander.map(|bystander| self.teams().filter(|&team| team != bystander).collect()),
            floors: self.queues.iter().map(floor).collect(),
            ..Policy::default()
        }
    }

    pub fn draw_gang(&self, rng: &mut Rng) -> Gang {
        let (is_job, minimum) = (rng.bool(), pick(rng, [1, 1, 1, 2, 2, 3]));
        Gang {
            queue: Some(rng.usize(self.teams())),
            is_job,
            minimum,
            size: minimum + if !is_job && one_in(rng, 4) { rng.usize(1..=2) } else { 0 },
            gpus: pick(rng, [1, 2, 2, 3, 4, 4, 8]),
            ..Gang::default()
        }
    }

    /// It needs between a quarter and three quarters of the cluster, or of a rack.
    pub fn draw_hero(&self, rng: &mut Rng, policy: usize) -> Gang {
        let (gpus, in_one_rack) = (pick(rng, [8, 8, 4, 3]), one_in(rng, 3));
        let nodes = self.nodes.iter().filter(|node| !in_one_rack || node.rack == 0);
        let most = nodes.map(|node| (node.gpus / gpus) as usize).sum::<usize>().max(1);
        let size = rng.usize(most.div_ceil(4)..=(most * 3).div_ceil(4));
        Gang { queue: Some(policy), is_job: rng.bool(), minimum: size, size, gpus, in_one_rack, ..Gang::default() }
    }
}
