//! Each alert fires when it should, stays quiet when it should, and has its place in the runbook.

use tutti_testbed::{Sandbox, promtool, text};

use crate::{list, read, rule_file, rules};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/monitoring/alerts.test.yaml");

#[test]
fn the_rules_pass_their_cases() {
    let sandbox = Sandbox::new().unwrap();
    promtool(&sandbox, &["check", "rules", &rule_file()], "").unwrap();
    promtool(&sandbox, &["test", "rules", CASES], "").unwrap();
}

#[test]
fn each_alert_has_cases_of_both_kinds_and_the_labels_that_its_summary_names() {
    let cases = read(CASES);
    for rule in rules() {
        let name = format!("alertname={}", rule["alert"]);
        let checks = list(&cases["tests"]).iter().flat_map(|case| list(&case["promql_expr_test"]));
        let filter = checks.filter(|check| text(&check["expr"]).contains(&name));
        let (quiet, firing): (Vec<_>, Vec<_>) = filter.partition(|check| list(&check["exp_samples"]).is_empty());
        assert!(!quiet.is_empty() && !firing.is_empty(), "{name}");
        for rest in text(&rule["annotations"]["summary"]).split("$labels.").skip(1) {
            let label = rest.split(' ').next().unwrap();
            assert!(text(&firing[0]["exp_samples"][0]["labels"]).contains(&format!("{label}=")), "{name}: {label}");
        }
    }
}

#[test]
fn the_runbook_has_an_entry_for_each_alert_and_no_other() {
    let lines: Vec<_> = include_str!("../../docs/operations.md").lines().collect();
    let entries: Vec<_> =
        lines.windows(3).filter_map(|window| Some((window[0].strip_prefix("### ")?, window[2]))).collect();
    let entries: Vec<_> = entries.into_iter().filter(|(name, _)| name.starts_with("Tutti")).collect();
    let rules = rules();
    let alerts: Vec<_> = rules.iter().map(|rule| text(&rule["alert"])).collect();
    assert_eq!(entries.iter().map(|(name, _)| *name).collect::<Vec<_>>(), alerts);
    for (rule, (name, words)) in rules.iter().zip(entries) {
        assert_eq!(rule["annotations"]["runbook_url"], format!("docs/operations.md#{}", name.to_lowercase()));
        assert!(words.to_lowercase().starts_with(&format!("*{}.*", text(&rule["labels"]["severity"]))), "{name}");
    }
}
