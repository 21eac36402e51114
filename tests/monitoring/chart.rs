//! The chart's monitoring objects.

use serde_json::{Value, json};
use tutti::files::documents;
use tutti_testbed::manifests::nodes;
use tutti_testbed::{DEPLOY, Helm, Port, Tutti, text, wait_until};

use crate::stage::{HOME, Stage, defaults, program};
use crate::{holds, list, read, rules, start_prometheus};

fn render(values: &str) -> Result<Vec<Value>, String> {
    let (chart, values) = (format!("{DEPLOY}/chart"), format!("--set={values}"));
    let rendered = Helm::without_cluster().unwrap().run(&["template", "tutti", &chart, &values]);
    rendered.map(|text| documents(&text).unwrap()).map_err(|error| error.to_string())
}

#[track_caller]
fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).expect(kind)
}

#[test]
fn prometheus_scrapes_an_extender_as_the_service_monitor_says_without_a_certificate() {
    let (stage, rendered) = (Stage::new(), render("mode=extender,monitoring.serviceMonitor.enabled=true").unwrap());
    let (monitor, service) = (find(&rendered, "ServiceMonitor", "tutti"), find(&rendered, "Service", "tutti-metrics"));
    let (endpoint, port) = (&monitor["spec"]["endpoints"][0], &service["spec"]["ports"][0]);
    let container = &find(&rendered, "Deployment", "tutti")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(monitor["spec"]["selector"]["matchLabels"], service["metadata"]["labels"]);
    assert_eq!([&endpoint["port"], &port["targetPort"]], [&port["name"], &container["ports"][0]["name"]]);

    let (tls, authority) = (&endpoint["tlsConfig"], &endpoint["tlsConfig"]["ca"]["secret"]);
    stage.create(&nodes(1).and(find(&rendered, "Secret", text(&authority["name"])).clone().into()));
    let file = |key: &str| {
        let template = format!("--output=go-template={{{{index .data {key:?} | base64decode}}}}");
        let contents = stage.kubectl(&["get", "secret", text(&authority["name"]), "--namespace", HOME, &template]);
        stage.sandbox().write(key, contents).unwrap()
    };
    let mut command = program();
    command.args(["extender", "--tls-cert"]).arg(file("tls.crt")).arg("--tls-key").arg(file("tls.key"));
    command.arg("--client-ca").arg(file("ca.crt")).arg("--client-name=system:kube-scheduler");
    let port = Port::reserve().unwrap().into();
    let tutti = Tutti::spawn_on(stage.sandbox(), command, stage.kubeconfig(), &defaults(), port).unwrap();
    let job = json!({
        "scheme": endpoint["scheme"],
        "metrics_path": endpoint["path"],
        "tls_config": {"ca_file": file(text(&authority["key"])), "server_name": tls["serverName"]},
        "static_configs": [{"targets": [tutti.port().address().to_string()]}],
    });
    let prometheus = start_prometheus(stage.sandbox(), job);
    wait_until("Prometheus has the extender's GPUs", || holds(&prometheus, r#"tutti_gpus{state="idle"} == 8"#));
}

#[test]
fn the_chart_ships_the_rules_and_the_dashboard_only_when_asked() {
    let is_monitoring = |value: &Value| {
        text(&value["apiVersion"]).starts_with("monitoring.") || value["data"]["tutti.json"].is_string()
    };
    assert!(!render("monitoring=null").unwrap().iter().chain(&render("replicas=2").unwrap()).any(is_monitoring));

    let all = render("monitoring.rules.enabled=true,monitoring.dashboard.enabled=true,logFormat=json").unwrap();
    assert_eq!(list(&find(&all, "PrometheusRule", "tutti")["spec"]["groups"][0]["rules"]), rules());
    let dashboard = text(&find(&all, "ConfigMap", "tutti-dashboard")["data"]["tutti.json"]);
    assert_eq!(documents(dashboard).unwrap(), [read(&format!("{DEPLOY}/chart/monitoring/dashboard.json"))]);
    assert!(find(&all, "Deployment", "tutti").to_string().contains("--log-format=json"));

    let text = "monitoring.rules.enabled=true,monitoring.rules.labels.team=a,monitoring.rules.runbookUrl=/wiki";
    let fewer = render(&format!("{text},monitoring.rules.disabled={{TuttiNoLeader}}")).unwrap();
    let rule = find(&fewer, "PrometheusRule", "tutti");
    assert_eq!(rule["metadata"]["labels"]["team"], "a");
    assert_eq!(rule["spec"]["groups"][0]["rules"][0]["annotations"]["runbook_url"], "/wiki#tuttiseveralleaders");
    let complaint = render(&format!("{text},monitoring.rules.disabled={{Absent}}")).unwrap_err();
    assert!(complaint.contains("there is no alert Absent"), "{complaint}");
}
