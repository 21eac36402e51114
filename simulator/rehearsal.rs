//! What `tutti hero plan` needs from files: a cluster at the moment when a hero arrives, or objects to add to one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::scenario::{GangPlan, Scenario};
use super::{Inputs, cluster, input};
use crate::api::{Body, Meta, Object, Pod, Template};
use crate::cache::{Cache, GangKey, resolved_queue};
use crate::config::Config;
use crate::files::InputError;
use crate::model::{HashMap, Time};
use crate::scheduler::Scheduler;

/// Plays the files with every policy as a dry run, until `at` or else the last hero's submission. It gives the stopped
/// scheduler and its date. A snapshot that needs no playing is looked at as its cluster would be.
pub fn rehearse(
    inputs: &Inputs,
    config: Config,
    config_file: Option<&Path>,
    at: Option<Duration>,
) -> Result<(Scheduler, Time), InputError> {
    let changes = input::Changes {
        accelerators: config.accelerators.clone(),
        resources: config.resources.clone(),
        ..Default::default()
    };
    let (mut scenario, remarks) = input::load(inputs, config_file, &changes)?;
    remarks.tell();
    let heroes = heroes(&scenario);
    let at = at.or_else(|| heroes.iter().flat_map(|(_, gang)| gang.submissions()).max()).unwrap_or_default();
    if scenario.is_saved && at.is_zero() {
        return Ok((cluster::look_at(&scenario, config), scenario.start));
    }
    // In a dry run a hero is an ordinary gang. One that could start by borrowing would leave nothing to show.
    let latecomers = heroes.iter().filter(|(_, gang)| gang.submit_at == at && !gang.comes_placed());
    let latecomers: BTreeSet<_> = latecomers.map(|(id, _)| *id).collect();
    for object in &mut scenario.fixtures {
        // A plan that is being carried out goes on.
        if let Body::HeroPolicy(hero_object) = &mut object.body
            && hero_object.status.plan.as_ref().is_none_or(|plan| plan.id.is_empty())
        {
            for policy in hero_object.policy.iter_mut() {
                Arc::make_mut(policy).dry_run = true;
            }
        }
    }
    Ok((cluster::pause_at(&scenario, config, at, &latecomers), scenario.start + at))
}

/// Whether the files are manifests without a node, which make sense only on top of a cluster.
pub fn are_additions(files: &[PathBuf], config_file: Option<&Path>) -> bool {
    input::load_additions(files, config_file, Time::default()).is_ok_and(|(scenario, _)| scenario.nodes.is_empty())
}

/// The objects of the files, with the pods that their Jobs would make at once.
pub fn proposed_objects(files: &[PathBuf], config_file: Option<&Path>, now: Time) -> Result<Vec<Object>, InputError> {
    let (scenario, remarks) = input::load_additions(files, config_file, now)?;
    remarks.tell();
    Ok(cluster::objects_of(&scenario))
}

/// The gangs in a policy's queue, each with its place in the scenario.
pub(super) fn heroes(scenario: &Scenario) -> Vec<(usize, &GangPlan)> {
    let policies = scenario.hero_policies().filter_map(|(_, hero_object)| hero_object.policy.as_ref().ok());
    let queues: BTreeSet<_> = policies.map(|policy| &policy.queue).collect();
    let mut config = Config::default();
    config.any_scheduler_name = true;
    let mut cache = Cache::new(Arc::new(config));
    for object in scenario.fixtures.iter() {
        cache.apply(object.clone());
    }
    cache.catch_up();
    // The cache knows where a name leads. It is asked about one pod that stands for all gangs which give that name.
    let mut leads_to_policy = |gang: &GangPlan| {
        let meta = Meta { key: gang.key.clone(), ..Meta::default() };
        let template = Arc::new(Template { queue: gang.queue().cloned(), ..Template::default() });
        let pod = Pod { template, ..Pod::default() };
        let key = GangKey::of_pod(&meta, &pod);
        cache.apply(Object { meta, body: Body::Pod(pod) });
        let home = cache.find_gang(&key).and_then(|id| resolved_queue(&cache, cache.gang(id)?).ok());
        home.is_some_and(|home| queues.contains(&home.queue))
    };
    let mut answers = HashMap::default();
    let gangs = scenario.gangs.iter().enumerate();
    gangs
        .filter(|&(_, gang)| {
            *answers.entry((&gang.key.namespace, gang.queue())).or_insert_with(|| leads_to_policy(gang))
        })
        .collect()
}
