//! No write while nothing changes.

use std::time::Duration;

use serde_json::json;
use tutti::api::Kind;
use tutti::model::format_time;
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;

use crate::api_server::text;
use crate::cases::ways::*;
use crate::placement::objects::{REQUIRED, racks};
use crate::world::World;

const HOURS: u64 = 6 * 3600;

impl World {
    fn writes(&self) -> (usize, usize, u64) {
        (self.status_writes, self.journal.len(), self.api.version)
    }

    /// A restart may cost only these Events: they are all that their objects have, and Tutti doesn't read Events.
    /// Those `in_line` get one write each, for their place and estimate.
    #[track_caller]
    fn stays_quiet(&mut self, retold: &[&str], in_line: &[&str]) {
        self.restart();
        self.pass(120);
        let before = self.writes();
        for _ in 0..12 {
            self.pass(HOURS / 12);
            Kind::ALL.iter().for_each(|&kind| self.relist(kind));
        }
        assert_eq!(self.writes(), before, "at rest");

        let (events, (status_writes, actions, version)) = (self.api.events.len(), before);
        self.restart();
        self.pass(HOURS);
        let mut told: Vec<_> =
            self.api.events[events..].iter().map(|event| text(&event["involvedObject"]["name"])).collect();
        told.sort_unstable();
        let events = told.len();
        told.retain(|name| !in_line.iter().any(|text| name.split('-').next() == Some(text)));
        let on_groups = in_line.len() - (events - told.len());
        let retold: Vec<_> = retold.iter().copied().filter(|name| !in_line.contains(name)).collect();
        assert_eq!(told, retold, "after a restart");
        // The work that a hero's plan would cost has grown meanwhile. The journal begins with the kill.
        let done = &self.journal[actions + 1..];
        // Room is held for a lost member once more. A starving gang may have nodes reserved and marked meanwhile.
        let (marks, others): (Vec<_>, Vec<_>) = done.iter().partition(|done| done.contains(" Hold "));
        assert!(marks.len() <= 4 * retold.iter().filter(|name| **name == "bereaved").count(), "{done:?}");
        assert!(others.len() <= 1 && others.iter().all(|done| done.contains("Publish")), "{done:?}");
        assert_eq!(self.status_writes, status_writes + retold.len() + in_line.len());
        // A write of what an object says already makes no new version.
        assert!(self.api.version <= version + (done.len() + on_groups) as u64);
    }
}

#[test]
fn gangs_that_run_have_finished_or_wait_for_any_reason_cost_no_write() {
    each_way_with_queues(&ALL_FORMS, |way| {
        if way.restarts {
            return;
        }
        let gang = |queue, name, size| way.queued(queue, name, size, of_gpus(8));
        let closed = way.queue("closed", GPU, "8").spec_of("ClusterQueue", json!({"stopPolicy": "Hold"}));
        let closed = if way.is_kueue { closed } else { closed.with(json!({"status": {"state": "Closed"}})) };
        let queues = way.queue("small", GPU, "16").and(way.queue("large", GPU, "800")).and(closed);
        let settings = json!({"queueing": {"holdAfter": "never"}});
        let mut world =
            World::of_fixed_size(settings, cluster(racks(&[3, 3])).and(queues).and(gang("small", "done", 2)));
        world.finish("done");
        world.create(gang("small", "running", 2));
        let with =
            |name, spec: serde_json::Value| way.queued("large", name, 2, move |objects| objects.pod_spec(spec.clone()));
        let in_rack = |objects: Objects| match way.has_owner() {
            true => objects.spec(json!({"template": {"metadata": {"annotations": {REQUIRED: "rack"}}}})),
            false => objects.annotation(REQUIRED, "rack"),
        };
        world.create(pod("resident").foreign().on_node("r1-0"));
        let waiting = [
            ("a", "Unsupported", with("a", json!({"tolerations": [{"key": "sla", "operator": "Gt", "value": "9"}]}))),
            ("b", "QueueNotFound", gang("absent", "b", 2)),
            ("c", "QueueStopped", gang("closed", "c", 1)),
            ("d", "NeverFits", gang("large", "d", 7)),
            ("e", "QuotaExceeded", gang("small", "e", 2)),
            ("f", "NoTopologyFit", way.queued("large", "f", 3, in_rack)),
            ("g", "NoFit", gang("large", "g", 5)),
        ];
        let names = waiting.each_ref().map(|(name, ..)| *name);
        for (name, code, objects) in waiting {
            world.create(objects);
            world.waits_whole(name, code);
        }
        world.stays_quiet(if way.has_owner() && way.is_kueue { &names } else { &[] }, &names[3..]);
    });
}

#[test]
fn neither_do_gangs_that_lack_something_or_stand_in_line() {
    let strict = kueue_queue("strict", 16).spec_of("ClusterQueue", json!({"queueingStrategy": "StrictFIFO"}));
    let private =
        kueue_queue("private", 8).spec_of("ClusterQueue", json!({"namespaceSelector": {"matchLabels": {"a": "b"}}}));
    let faulty = kueue_queue("faulty", 8).quota(&[("missing", 8)]);
    let queues = strict
        .and(private)
        .and(faulty)
        .and(cohort("lab"))
        .and(volcano_queue("tiny").spec(json!({"capability": {"cpu": "1"}})));
    let mut world = World::new(cluster(nodes(4)).and(namespace("default")).and(queues));
    world.create(pod("running").in_local_queue("strict").and(volcano_gang("bereaved", 2)));
    world.remove(Kind::Pod, "bereaved-0");
    world.create(volcano_group("podless", 2).spec(json!({"queue": "tiny", "minResources": {"cpu": "2"}})));
    world.create(job("paused", 2).spec(json!({"suspend": true})));
    for (name, code, objects) in [
        ("garbled", "Invalid", pod("garbled").pod_spec(json!({"overhead": {"cpu": "lots"}}))),
        ("orphans", "PodGroupNotFound", pods("orphans", 2).in_volcano_group("absent")),
        ("stranger", "NotPermitted", pod("stranger").in_local_queue("private")),
        ("stopped", "QueueStopped", pod("stopped").in_local_queue("faulty")),
        ("few", "WaitingForPods", with_minimum(volcano_gang("few", 2), 3)),
        ("head", "QuotaExceeded", volcano_gang("head", 2).in_local_queue("strict")),
        ("next", "BehindInQueue", pod("next").in_local_queue("strict")),
    ] {
        world.create(objects);
        world.waits_whole(name, code);
    }
    world.pass(3600);
    world.stays_quiet(&["bereaved"], &["head", "next"]);
}

#[test]
fn nor_does_a_starving_gang_or_those_that_its_hold_keeps_out() {
    let mut world = World::new(nodes(2).and(pod("running")).and(volcano_gang("large", 2)));
    world.pass(3600);
    world.create(pod("small").annotation("scheduling.tutti.dev/max-runtime", "52w"));
    world.waits_whole("small", "Held");
    world.stays_quiet(&[], &["large", "small"]);
}

#[test]
fn nor_does_a_hero_that_waits_for_its_window_drains_runs_or_is_blocked() {
    let tomorrow = format_time(World::new(nodes(1)).api.now + Duration::from_secs(86_400));
    for (spec, phase) in [
        (json!({"window": {"start": tomorrow}}), "Planned"),
        (json!({"dryRun": true}), "Planned"),
        (json!({"notice": "24h"}), "Draining"),
        (json!({"spares": 1}), "Running"),
        (json!({"floors": {"a": {GPU: 32}}}), "Blocked"),
    ] {
        eprintln!("{spec}");
        let queues = kueue_queue("a", 32).and(kueue_queue("hero", 0)).in_cohort("lab");
        let work = (0..4).map(|index| volcano_gang(&format!("a{index}"), 1).in_local_queue("a")).collect();
        let mut world = World::new(cluster(nodes(4)).and(queues).and(work));
        world.create(hero_policy("hero").spec(spec).and(volcano_gang("frontier", 2).in_local_queue("hero")));
        world.create(volcano_gang("donor", 3).in_local_queue("a"));
        world.pass(3600);
        assert_eq!(world.object(Kind::HeroPolicy, "hero")["status"]["phase"], phase);
        world.stays_quiet(&[], if phase == "Running" { &["donor"] } else { &["donor", "frontier"] });
    }
}
