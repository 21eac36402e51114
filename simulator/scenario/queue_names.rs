//! What the results call each gang's queue.

use super::GangPlan;
use crate::api::{Kind, Object, ObjectKey, QueueSource};
use crate::model::{HashMap, HashSet, Name};

const DEFAULT: Name = Name::new_static("default");

/// Teams often give their LocalQueues one name. Those go by `NAMESPACE/NAME`, and all other queues by their name.
#[derive(Default)]
pub struct QueueNames(HashMap<ObjectKey, Name>);

impl QueueNames {
    pub fn new(fixtures: &[Object], gangs: &[GangPlan]) -> QueueNames {
        let local = fixtures.iter().filter(|object| object.kind() == Kind::LocalQueue);
        let local: HashSet<&ObjectKey> = local.map(|object| &object.meta.key).collect();
        let mut seen = HashSet::default();
        let mut shared: HashSet<Name> =
            local.iter().map(|key| key.name.clone()).filter(|name| !seen.insert(name.clone())).collect();
        // A trace has no namespaces, so its name may mean any team's queue.
        for gang in gangs.iter().filter(|gang| gang.queue().is_none_or(|queue| queue.source != QueueSource::Trace)) {
            let name = gang.queue().map_or(DEFAULT, |queue| queue.name.clone());
            if seen.contains(&name) && !local.contains(&gang.key.sibling(&name)) {
                shared.insert(name);
            }
        }
        let namesakes = local.into_iter().filter(|key| shared.contains(&key.name));
        QueueNames(
            namesakes.map(|key| (key.clone(), smol_str::format_smolstr!("{}/{}", key.namespace, key.name))).collect(),
        )
    }

    /// `queue` is the name that the scheduler had for it, if it heard of the gang.
    pub fn of(&self, gang: &GangPlan, queue: Option<&Name>) -> Name {
        let name = queue.cloned().unwrap_or(DEFAULT);
        self.0.get(&gang.key.sibling(&name)).cloned().unwrap_or(name)
    }

    /// A name without a namespace stands for all queues that have it.
    pub fn includes(wanted: &str, queue: &str) -> bool {
        wanted == queue || queue.split_once('/').is_some_and(|(_, name)| name == wanted)
    }
}
