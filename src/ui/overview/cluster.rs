//! What only the whole cluster tells. As for `tutti explain`, a scheduler of the page's own takes it in.

use std::sync::{Mutex, PoisonError};

use crate::api::{HeroStatus, Kind, Object};
use crate::cache::{Cache, charged_queue, demand_of, gpus_of};
use crate::engine::{HeldFor, held_nodes};
use crate::explain::{Entry, Place, State, Verdict, likely_config};
use crate::model::{CPU, HashMap, Name, Outlook, QueueKind, Time, natural_order};
use crate::scheduler::{Branch, Input, Scheduler, forecast_starts, outlook_of, queue_tree};
use crate::ui::view::View;

/// Starving gangs get their nodes in the first steps. Later ones only go on placing a backlog that nobody binds.
const STEPS: usize = 3;

pub struct Cluster {
    pub queues: Vec<Branch>,
    /// In the order of their names.
    pub nodes: Vec<NodeUse>,
    pub heroes: Vec<Hero>,
    /// A full reason costs a pass over the nodes, so it is asked for only when it is shown.
    scheduler: Mutex<Scheduler>,
}

pub struct NodeUse {
    pub name: Name,
    pub is_up: bool,
    pub is_cordoned: bool,
    pub gpus: f64,
    pub cpus: f64,
    /// GPUs by queue, or CPUs if it has no GPU. The most come first, and the name is empty for work in no queue.
    pub uses: Vec<(Name, f64)>,
    pub held_for: Option<HeldFor>,
}

pub struct Hero {
    pub policy: Name,
    pub queue: Option<Name>,
    pub status: HeroStatus,
}

impl Cluster {
    pub fn of(view: &View, now: Time) -> Cluster {
        let mut objects = view.objects();
        objects.sort_by_cached_key(|Object { meta, .. }| (meta.created, meta.version.parse::<u64>().ok()));
        let mut scheduler = Scheduler::new(likely_config(&view.config, &objects, None));
        let is_withheld = |kind: &Kind| kind.is_dispensable() && view.rights.forbidden.contains(kind);
        let end =
            |&kind| if is_withheld(&kind) { Input::Unreadable(kind, Default::default()) } else { Input::Listed(kind) };
        // What is in use is read before it decides anything, since none of that is carried out.
        scheduler.stop();
        scheduler.rehearse(now, objects.into_iter().map(Input::Applied).chain(Kind::ALL.iter().map(end)));
        let queues = queue_tree(scheduler.queue_reports().queues);
        let mut nodes = nodes(scheduler.cache());
        let heroes = heroes(scheduler.cache());

        // Room that is saved up for a starving gang is written nowhere, and follows from the gang's age.
        scheduler.go_on();
        (0..STEPS).any(|_| scheduler.step(now, []).wake_at.is_none_or(|at| at > now));
        for (name, _) in
            held_nodes(&scheduler.engine().state).filter(|(_, held_for)| *held_for == HeldFor::StarvingGang)
        {
            if let Ok(place) = nodes.binary_search_by(|node| natural_order(&node.name, name)) {
                nodes[place].held_for.get_or_insert(HeldFor::StarvingGang);
            }
        }
        Cluster { queues, nodes, heroes, scheduler: Mutex::new(scheduler) }
    }

    /// Adds what a namespace doesn't tell: the queue that pays, the GPUs of claims, and what Tutti has yet to publish.
    pub fn complete(&mut self, entries: &mut [Entry]) {
        let scheduler = self.scheduler.get_mut().unwrap_or_else(PoisonError::into_inner);
        let mut forecast = None;
        for entry in entries {
            let cache = scheduler.cache();
            let id = entry.answer.gang.as_ref().and_then(|key| cache.find_gang(key));
            let Some((id, gang)) = id.zip(id.and_then(|id| cache.gang(id))) else {
                entry.queue = Name::default();
                continue;
            };
            match charged_queue(cache, gang) {
                Some(queue) => entry.queue = queue.name,
                None if entry.answer.state != State::Waiting => entry.queue = Name::default(),
                None => {}
            }
            if cache.devices.has_claims() {
                entry.demand.gpus = entry.demand.gpus.max(demand_of(cache, gang).gpus);
            }
            let answer = &mut entry.answer;
            if answer.state != State::Waiting || answer.reason.is_some() && answer.start.is_some() {
                continue;
            }
            let Some(code) = answer.reason.as_ref().map(|reason| reason.code).or_else(|| scheduler.code_of(id)) else {
                continue;
            };
            answer.reason.get_or_insert(Verdict { code, message: String::new(), source: None });
            let forecast = forecast.get_or_insert_with(|| forecast_starts(scheduler));
            if let Some(Outlook { queue, place, start, .. }) = outlook_of(scheduler, id, code, forecast) {
                answer.queue = Some(Place { queue, place, is_far_back: place.is_none(), ..Place::default() });
                answer.start = Some(start);
            }
        }
    }

    /// The entry's reason with the present numbers, where that has the code which Tutti has published.
    pub fn present_reason(&self, entry: &Entry) -> Option<String> {
        let mut scheduler = self.scheduler.lock().unwrap_or_else(PoisonError::into_inner);
        let published = entry.answer.reason.as_ref()?;
        let reason = scheduler.reason(entry.answer.gang.as_ref()?)?;
        let is_same = reason.code == published.code && !published.is_told_only_by_scheduler(entry.answer.start);
        (published.source.is_none() || is_same).then(|| reason.to_string())
    }

    /// Of the queues that work can be in.
    pub fn gpu_quotas(&self) -> Vec<(Name, f64)> {
        let scheduler = self.scheduler.lock().unwrap_or_else(PoisonError::into_inner);
        let accelerators = &scheduler.cache().config.accelerators;
        let is_leaf =
            |place: usize| self.queues.get(place + 1).is_none_or(|next| next.depth <= self.queues[place].depth);
        let leaves = (0..self.queues.len()).filter(|place| is_leaf(*place)).map(|place| &self.queues[place].report);
        let quota = |report: &crate::scheduler::QueueReport| {
            let lines = report.lines.iter().filter(|line| accelerators.contains(&line.resource));
            // A Volcano Queue's share moves with the demand.
            let is_fixed = report.key.kind == QueueKind::ClusterQueue;
            (
                report.key.name.clone(),
                lines.filter_map(|line| line.nominal.filter(|_| is_fixed)).map(|gpus| gpus as f64).sum(),
            )
        };
        leaves
            .filter(|report| matches!(report.key.kind, QueueKind::ClusterQueue | QueueKind::Volcano))
            .map(quota)
            .collect()
    }
}

impl NodeUse {
    pub fn size(&self) -> f64 {
        if self.gpus > 0.0 { self.gpus } else { self.cpus }
    }

    pub fn used(&self) -> f64 {
        self.uses.iter().map(|(_, amount)| amount).sum()
    }
}

fn nodes(cache: &Cache) -> Vec<NodeUse> {
    let unused = |name: Name| {
        let node = cache.node_with_devices(&name)?;
        let hold = cache.heroes.holds.get(&name).filter(|hold| hold.room.iter().next().is_some());
        let node_use = NodeUse {
            name: name.clone(),
            is_up: node.is_up(),
            is_cordoned: node.cordoned,
            gpus: node.count_of(&cache.config.accelerators) as f64,
            cpus: node.allocatable.get(CPU) as f64 / 1000.0,
            uses: Vec::new(),
            held_for: hold.map(|hold| if hold.is_spare { HeldFor::Spares } else { HeldFor::Hero }),
        };
        Some((name, node_use))
    };
    let mut nodes: HashMap<Name, NodeUse> =
        cache.keys(Kind::Node).into_iter().filter_map(|key| unused(key.name)).collect();
    let mut queues = HashMap::default();
    for entry in cache.pods() {
        let Some(node) = entry.pod.occupies().and_then(|name| nodes.get_mut(name)) else { continue };
        let cpus = entry.shape().footprint.requests.get(CPU) as f64 / 1000.0;
        let amount = if node.gpus > 0.0 { gpus_of(cache, entry) } else { cpus };
        let queue: &Name = queues.entry(entry.gang).or_insert_with(|| {
            entry
                .gang
                .and_then(|gang| charged_queue(cache, cache.gang(gang)?))
                .map(|queue| queue.name)
                .unwrap_or_default()
        });
        match node.uses.iter_mut().find(|(other, _)| other == queue) {
            Some((_, sum)) => *sum += amount,
            None => node.uses.extend((amount > 0.0).then(|| (queue.clone(), amount))),
        }
    }
    let mut nodes: Vec<NodeUse> = nodes.into_values().collect();
    nodes.sort_by(|a, b| natural_order(&a.name, &b.name));
    nodes.iter_mut().for_each(|node| node.uses.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0))));
    nodes
}

fn heroes(cache: &Cache) -> Vec<Hero> {
    let policies = cache.heroes.policies.iter().map(|(name, (_, object))| Hero {
        policy: name.clone(),
        queue: object.policy.as_ref().ok().map(|policy| policy.queue.name.clone()),
        status: object.status.clone(),
    });
    policies.collect()
}
