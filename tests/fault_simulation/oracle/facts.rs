//! What the API server holds, read with none of the scheduler's code.

use serde_json::Value;
use tutti::api::{EVICT_AT, HOLD, HOLD_TAINT, parse_time};
use tutti::model::Time;

use crate::api_server::{asks, is_terminating, name, text};
use crate::plot::{Plot, index_of};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Waiting,
    Running,
    Leaving,
    Ended,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub gang: usize,
    pub state: State,
    pub node: Option<usize>,
    pub gpus: i64,
    pub evict_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Node {
    pub is_there: bool,
    pub is_up: bool,
    pub is_held: bool,
    pub is_tainted: bool,
}

/// A PodGroup, a Job or a JobSet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Head {
    pub is_suspended: bool,
    pub has_notice: bool,
}

impl Pod {
    pub fn read(pod: &Value) -> Pod {
        let node = pod["spec"]["nodeName"].as_str().map(index_of);
        let state = match text(&pod["status"]["phase"]) {
            "Succeeded" | "Failed" => State::Ended,
            _ if is_terminating(pod) => State::Leaving,
            _ if node.is_some() => State::Running,
            _ => State::Waiting,
        };
        let evict_at = pod["metadata"]["annotations"][EVICT_AT].as_str().and_then(|time| parse_time(time).ok());
        let claim = &pod["spec"]["resourceClaims"][0];
        let source = claim["resourceClaimName"].as_str().or(claim["resourceClaimTemplateName"].as_str());
        let claimed = source.and_then(|name| name.rsplit_once('-')?.1.parse().ok());
        Pod { gang: index_of(name(pod)), state, node, gpus: claimed.unwrap_or(asks(pod)[0] as i64), evict_at }
    }

    pub fn takes_room(&self) -> bool {
        matches!(self.state, State::Running | State::Leaving)
    }
}

impl Node {
    pub fn read(node: &Value) -> Node {
        let taints = || node["spec"]["taints"].as_array().into_iter().flatten();
        Node {
            is_there: true,
            is_up: taints().all(|taint| taint["key"] == HOLD_TAINT),
            is_held: !node["metadata"]["annotations"][HOLD].is_null(),
            is_tainted: taints().any(|taint| taint["key"] == HOLD_TAINT),
        }
    }
}

impl Head {
    pub fn read(head: &Value) -> Head {
        let has_notice = !head["metadata"]["annotations"][EVICT_AT].is_null();
        Head { is_suspended: head["spec"]["suspend"] == true, has_notice }
    }
}

/// Stands for an `AwaitingPreemption` that says that its gang waits for others to end.
pub const PATIENCE: &str = "Patience";

/// The first word of a message, if that is a reason's code.
pub fn code_in(message: &Value) -> Option<String> {
    if text(message).contains("preemption.patience") {
        return Some(PATIENCE.into());
    }
    text(message).split_once(':').map(|(code, _)| code.to_owned()).filter(|code| !code.contains(' '))
}

/// The room and the quota that some pods leave.
pub struct Room<'a> {
    plot: &'a Plot,
    pub free: Vec<i64>,
    used: Vec<i64>,
}

impl<'a> Room<'a> {
    pub fn beside<'b>(plot: &'a Plot, nodes: &[Node], pods: impl Iterator<Item = &'b Pod>) -> Self {
        let free = plot.nodes.iter().zip(nodes).map(|(spec, node)| if node.is_up { spec.gpus } else { 0 }).collect();
        let mut room = Room { plot, free, used: vec![0; plot.queues.len()] };
        for (pod, node) in pods.filter(|pod| pod.takes_room()).filter_map(|pod| Some((pod, pod.node?))) {
            room.free[node] -= pod.gpus;
            plot.gangs[pod.gang].queue.into_iter().for_each(|queue| room.used[queue] += pod.gpus);
        }
        room
    }

    pub fn used(&self, queue: usize) -> i64 {
        self.used[queue]
    }

    pub fn has_place(&self, gang: usize) -> bool {
        let gang = &self.plot.gangs[gang];
        self.plot.places(gang, self.free.iter().copied()) >= gang.minimum
    }

    /// Only nodes limit all of Volcano's queues together.
    pub fn has_quota(&self, gang: usize) -> bool {
        let (plot, gang) = (self.plot, &self.plot.gangs[gang]);
        gang.queue.is_some_and(|queue| self.used[queue] + gang.need() <= plot.queues[queue].limit)
            && (plot.is_volcano || self.used.iter().sum::<i64>() + gang.need() <= plot.quota())
    }

    pub fn would_borrow(&self, gang: usize) -> bool {
        let gang = &self.plot.gangs[gang];
        gang.queue.is_some_and(|queue| self.used[queue] + gang.need() > self.plot.queues[queue].nominal)
    }

    pub fn fits(&self, gang: usize) -> bool {
        self.has_place(gang) && self.has_quota(gang)
    }
}
