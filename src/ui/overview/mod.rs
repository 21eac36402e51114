//! All that the first page shows, as it was at one moment.
//!
//! It is made anew from the view each time, so nothing in it can drift from the cluster.

mod cluster;

pub use cluster::{Cluster, Hero, NodeUse};

use std::cmp::Reverse;

use serde_json::Value;

use super::view::View;
use crate::drawing::Palette;
use crate::explain::{Entry, State};
use crate::model::{HashMap, HashSet, Name, Time, format_time, natural_order};

pub struct Overview {
    pub now: Time,
    pub notices: Vec<String>,
    /// The first in each queue come first.
    pub waiting: Vec<Entry>,
    /// The largest come first.
    pub running: Vec<Entry>,
    /// Whether the lists need a column for users.
    pub has_users: bool,
    /// `None` where only a namespace is shown.
    pub cluster: Option<Cluster>,
    /// Those of that namespace.
    pub local_queues: Vec<Value>,
    pub palette: Palette,
}

impl Overview {
    pub fn of(view: &View, now: Time) -> Overview {
        let (mut cluster, mut entries, mut local_queues) = std::thread::scope(|threads| {
            let cluster = threads.spawn(|| view.rights.namespace.is_none().then(|| Cluster::of(view, now)));
            let namespaces = view.namespaces(None);
            let entries: Vec<Entry> = namespaces.values().flat_map(|namespace| namespace.entries(now)).collect();
            let local_queues: Vec<Value> =
                namespaces.into_values().flat_map(|namespace| namespace.local_queues).collect();
            (cluster.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), entries, local_queues)
        });
        if let Some(cluster) = &mut cluster {
            cluster.complete(&mut entries);
        }
        local_queues.sort_by(|a, b| natural_order(&a["name"].to_string(), &b["name"].to_string()));

        let (mut running, mut waiting): (Vec<Entry>, Vec<Entry>) =
            entries.into_iter().partition(|entry| matches!(entry.answer.state, State::Running | State::Starting));
        waiting.sort_by_cached_key(|Entry { answer, priority, since, .. }| {
            let place = answer.queue.as_ref().and_then(|queue| queue.place).unwrap_or(u32::MAX);
            (answer.state == State::Paused, place, Reverse(*priority), *since, answer.key.clone())
        });
        running.sort_by(|a, b| {
            let by_size = b.demand.gpus.total_cmp(&a.demand.gpus);
            by_size.then_with(|| (a.since, &a.answer.key).cmp(&(b.since, &b.answer.key)))
        });
        let palette = palette(&running, cluster.as_ref());
        let has_users = waiting.iter().chain(&running).any(|entry| entry.user.is_some());
        Overview { now, notices: notices(view), waiting, running, has_users, cluster, local_queues, palette }
    }
}

pub fn notices(view: &View) -> Vec<String> {
    let state = *view.state.borrow();
    let stale = state.stale_since.map(|since| {
        format!("The connection to the cluster broke at {}. This is how things stood then.", format_time(since))
    });
    let events = state.are_events_forbidden.then(|| "You may not list events, so some estimates are missing.".into());
    stale.into_iter().chain(view.rights.notices()).chain(events).collect()
}

/// The queues with most quota get a colour, in the order of their names. So a colour doesn't change as work comes and goes.
fn palette(running: &[Entry], cluster: Option<&Cluster>) -> Palette {
    let mut quotas: HashMap<Name, f64> = running.iter().map(|entry| (entry.queue.clone(), 0.0)).collect();
    quotas.extend(cluster.into_iter().flat_map(Cluster::gpu_quotas));
    let mut names: Vec<Name> = quotas.keys().filter(|name| !name.is_empty()).cloned().collect();
    names.sort_by(|a, b| quotas[b].total_cmp(&quotas[a]).then_with(|| natural_order(a, b)));
    let heroes = cluster.into_iter().flat_map(|cluster| &cluster.heroes);
    let of_heroes: HashSet<Name> = heroes.filter_map(|hero| hero.queue.clone()).collect();
    Palette::new(names, &of_heroes, "other queues")
}
