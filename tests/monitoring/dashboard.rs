//! Prometheus scrapes two replicas through a story, and then every query of the dashboard and the alerts has data.

use std::collections::BTreeSet;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};
use tutti_testbed::manifests::queues::*;
use tutti_testbed::manifests::*;
use tutti_testbed::{DEPLOY, Prometheus, Tutti, promtool, text, wait_for, wait_until};

use crate::stage::{HOME, Stage, defaults, program};
use crate::{holds, list, rules, start_prometheus};

fn now() -> String {
    UNIX_EPOCH.elapsed().unwrap().as_secs_f64().to_string()
}

/// Each step lasts until Prometheus has seen it.
fn play(stage: &Stage, prometheus: &Prometheus) {
    let sees = |query: &str| wait_until(query, || holds(prometheus, query));
    let queues = kueue_queue("a", 16).and(kueue_queue("b", 16)).and(kueue_queue("hero", 0)).in_cohort("lab");
    let queues = queues.spec_of("ClusterQueue", json!({"preemption": {"reclaimWithinCohort": "Any"}}));
    stage.create(&nodes(4).and(flavor(DEFAULT_FLAVOR)).and(queues));
    sees(r#"tutti_queue_active{queue="hero"} == 1 and on () count(tutti_ready == 1) == 2"#);
    stage.create(&queued_job("own", 2, "a").and(queued_job("borrows", 2, "a")));
    sees(r#"tutti_quota_borrowed{queue="a", resource="nvidia.com/gpu"} == 16"#);
    stage.create(&queued_job("reclaims", 2, "b").and(volcano_gang("unqueued", 4)));
    sees(r#"tutti_evictions_total{cause="Preempted"} == 1"#);
    sees(r#"tutti_waiting_gangs{reason="QuotaExceeded"} and on () tutti_waiting_gangs{reason="NoFit"}"#);
    stage.create(&hero_policy("hero").and(queued_job("frontier", 2, "hero")));
    sees(r#"tutti_hero_phase{phase="Running"} == 1 and on () tutti_evictions_total{cause="Hero"} > 0"#);
}

/// As Grafana fills them in, with every choice at `All`.
fn with_variables(query: &str) -> String {
    let values = [("$job", "tutti"), ("$queue", ".*"), ("$gpu", "nvidia.com/gpu"), ("$__rate_interval", "1m")];
    values.iter().fold(query.to_owned(), |query, (name, value)| query.replace(name, value))
}

/// Such as `tutti_binds_total{result="done"}`. A query can have data though one of its parts has none.
fn selectors(query: &str) -> impl Iterator<Item = &str> {
    query.match_indices("tutti_").chain(query.match_indices("process_")).map(|(at, _)| {
        let rest = &query[at..];
        let name = rest.find(|c: char| !c.is_ascii_lowercase() && c != '_').unwrap_or(rest.len());
        &rest[..if rest[name..].starts_with('{') { rest.find('}').unwrap() + 1 } else { name }]
    })
}

#[test]
fn every_query_has_data_after_waits_a_preemption_and_a_hero() {
    let (stage, start) = (Stage::new(), now());
    let flags = ["--leader-elect", "--namespace", HOME];
    let replicas = [(); 2]
        .map(|()| Tutti::spawn_with(stage.sandbox(), program(), stage.kubeconfig(), &defaults(), &flags).unwrap());
    let targets = replicas.each_ref().map(|tutti| tutti.port().address().to_string());
    let prometheus = start_prometheus(stage.sandbox(), json!({"static_configs": [{"targets": targets}]}));
    play(&stage, &prometheus);
    for replica in &replicas {
        assert_eq!(promtool(stage.sandbox(), &["check", "metrics"], &replica.scrape().unwrap().0).unwrap(), "");
    }

    // A range is read at its steps, so the last scrape shows only once a step has come after it.
    let ever = |query: &str| {
        wait_for(&format!("{query} has data"), || {
            let end = now();
            let parameters = [("query", query), ("start", &start), ("end", &end), ("step", "0.25")];
            let series = prometheus.ask("query_range", &parameters).unwrap()["result"].take();
            let is_number = |point: &Value| text(&point[1]).parse::<f64>().unwrap().is_finite();
            let with_data = list(&series).iter().filter(|series| list(&series["values"]).iter().any(is_number));
            let labels: Vec<_> = with_data.map(|series| series["metric"].clone()).collect();
            (!labels.is_empty()).then_some(labels)
        })
    };
    let dashboard = std::fs::read(format!("{DEPLOY}/chart/monitoring/dashboard.json")).unwrap();
    let (dashboard, mut queries) = (serde_json::from_slice::<Value>(&dashboard).unwrap(), Vec::new());
    for panel in list(&dashboard["panels"]).iter().filter(|panel| panel["type"] != "row") {
        assert!(!list(&panel["targets"]).is_empty(), "{}", panel["title"]);
        for target in list(&panel["targets"]) {
            let query = with_variables(text(&target["expr"]));
            let series = ever(&query);
            for label in text(&target["legendFormat"]).split("{{").skip(1).filter_map(|rest| rest.split("}}").next()) {
                assert!(series.iter().all(|series| series[label].is_string()), "{query} has no label {label}");
            }
            queries.push(query);
        }
    }
    for variable in list(&dashboard["templating"]["list"]).iter().filter(|object| object["type"] == "query") {
        let arguments = text(&variable["query"]).strip_prefix("label_values(").unwrap().trim_end_matches(')');
        let (selector, label) = arguments.rsplit_once(", ").unwrap();
        assert!(ever(&with_variables(selector)).iter().all(|ever| ever[label].is_string()), "{variable}");
    }
    queries.extend(rules().iter().map(|rule| text(&rule["expr"]).to_owned()));
    queries
        .iter()
        .flat_map(|query| selectors(query))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .for_each(|text| drop(ever(text)));

    let loaded = prometheus.ask("rules", &[]).unwrap()["groups"][0]["rules"].take();
    assert_eq!(list(&loaded).len(), rules().len());
    assert!(list(&loaded).iter().all(|rule| rule["health"] == "ok" && rule["state"] != "firing"), "{loaded:#}");
}
