//! The recorder by itself, as the chart installs it.

use serde_json::json;
use tutti_testbed::manifests::{job, namespace, nodes, object};
use tutti_testbed::{Helm, Port, Tutti, elements, text, wait_until};

use super::{NAMESPACE, chart, names, render};
use crate::record::usage;
use crate::stage::{Stage, program};

#[test]
fn without_a_scheduler_it_installs_only_a_reader_and_leaves_the_record_behind() {
    let mut stage = Stage::bare();
    let helm = Helm::on(&stage).unwrap();
    let refusal = helm.run(&["template", "tutti", &chart(), "--set=mode=none"]).unwrap_err();
    assert!(refusal.to_string().contains("set record.enabled"), "{refusal}");
    let flags = ["--set=mode=none", "--set=record.enabled=true"];
    let rendered = render(&helm, &chart(), &flags);
    let verbs = rendered.iter().flat_map(|object| elements(&object["rules"])).map(|rule| &rule["verbs"]);
    assert!(verbs.clone().count() > 10 && verbs.clone().all(|verbs| *verbs == json!(["list", "watch"])));

    helm.run(&[&["install", "tutti", &chart()], &flags[..]].concat()).unwrap();
    assert_eq!(
        names(&stage, "crds,mutatingwebhookconfigurations,validatingadmissionpolicies,deployments"),
        ["deployment.apps/tutti-record"]
    );
    let template =
        stage.get(&object("apps/v1", "Deployment", "tutti-record").in_namespace(NAMESPACE))["spec"]["template"].take();
    stage.patch(
        &namespace(NAMESPACE),
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    );
    let pod = object("v1", "Pod", "recorder").with(template.clone());
    stage.api().post(&format!("/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All"), pod.first()).unwrap();

    // With every CRD there, a right that it lacks for any kind fails the test at its end.
    stage.install_tuttis_crds();
    stage.run_tutti_as(NAMESPACE, text(&template["spec"]["serviceAccountName"]));
    let config = stage.get(&object("v1", "ConfigMap", "tutti-record").in_namespace(NAMESPACE));
    let (file, config) = (
        stage.sandbox().new_path("cluster.db"),
        stage.sandbox().write("config.yaml", super::config_text(&config)).unwrap(),
    );
    let paths = [("/record/cluster.db", &file), ("/etc/tutti/config.yaml", &config)];
    let on_this_machine = |argument: &str| {
        paths.iter().fold(argument.to_owned(), |argument, (path, here)| argument.replace(path, here.to_str().unwrap()))
    };
    let mut command = program();
    command.args(elements(&template["spec"]["containers"][0]["args"]).iter().map(text).map(on_this_machine));
    let mut recorder =
        Tutti::spawn_as_given(stage.sandbox(), command, stage.kubeconfig(), Port::reserve().unwrap()).unwrap();
    stage.create(&nodes(1).and(job("train", 1).on_node("node-0")));
    wait_until("it records", || recorder.log().contains("recording"));
    wait_until("the Job is in the record", || usage(&file, "queue")["total"]["started"] == 1);
    assert!(!recorder.log().contains("WARN"), "{}", recorder.log());
    recorder.kill();

    helm.run(&["uninstall", "tutti"]).unwrap();
    let claim = stage.get(&object("v1", "PersistentVolumeClaim", "tutti-record").in_namespace(NAMESPACE));
    for kept in [claim, stage.get(&namespace(NAMESPACE))] {
        assert!(kept["metadata"]["uid"].is_string() && kept["metadata"]["deletionTimestamp"].is_null(), "{kept}");
    }
}
