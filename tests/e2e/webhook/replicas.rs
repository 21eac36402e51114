//! The certificate and the server, with two replicas.

use std::net::TcpStream;
use std::time::{Duration, SystemTime};

use k8s_openapi::ByteString;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tutti_testbed::manifests::object;
use tutti_testbed::{Port, stays, wait_until};

use super::caller::{Caller, Der};
use super::{configuration, secret};
use crate::stage::{HOME, Stage, defaults, program};

const HOST: &str = "hook.tutti-system.svc";
const REVIEW: &str = r#"{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1"}}"#;
/// Longer than a replica takes between two looks at the Secret and the configuration.
const A_LOOK: Duration = Duration::from_secs(3);

fn certificates(base64: &Value) -> Vec<Der> {
    let pem: ByteString = serde_json::from_value(base64.clone()).unwrap();
    Der::pem_slice_iter(&pem.0).map(Result::unwrap).collect()
}

pub fn stored(stage: &Stage) -> Der {
    certificates(&stage.get(&secret())["data"]["tls.crt"]).remove(0)
}

fn call(stage: &Stage, port: &Port) -> Caller {
    Caller::connect(port, HOST, &certificates(&stage.get(&configuration())["webhooks"][0]["clientConfig"]["caBundle"]))
}

/// The certificate with which the replica answers a review. It must be one that the API server trusts.
#[track_caller]
fn served(stage: &Stage, port: &Port) -> Der {
    let mut caller = call(stage, port).post(REVIEW);
    assert_eq!(caller.status(), 200);
    caller.certificate()
}

fn about_to_expire() -> Value {
    let (mut params, key) =
        (rcgen::CertificateParams::new([HOST.into()]).unwrap(), rcgen::KeyPair::generate().unwrap());
    params.not_after = (SystemTime::now() + Duration::from_secs(86_400)).into();
    json!({"stringData": {"tls.crt": params.self_signed(&key).unwrap().pem(), "tls.key": key.serialize_pem()}})
}

#[test]
fn two_replicas_share_a_certificate_and_renew_it_without_a_failed_call() {
    let (mut stage, ports) = (Stage::without_crds(), [Port::reserve().unwrap(), Port::reserve().unwrap()]);
    // The API server reaches only the second.
    let service = format!("hook:{}", ports[1].address().port());
    let loopback = json!({"type": "ExternalName", "externalName": "127.0.0.1"});
    stage.create(&object("v1", "Service", "hook").in_namespace(HOME).spec(loopback));
    let start = |stage: &Stage, port| {
        stage.spawn_tutti_with_webhook(port, &defaults(), &["--leader-elect", "--webhook-service", &service])
    };
    stage.delete(&secret());
    let mut leader = start(&stage, &ports[0]);
    let lease = object("coordination.k8s.io/v1", "Lease", "tutti").in_namespace(HOME);
    wait_until("the first leads", || stage.get(&lease)["spec"]["holderIdentity"].is_string());
    wait_until("it names what it lacks", || leader.log().contains("can't create the Secret tutti-webhook in tutti-"));
    assert_eq!(leader.probe("/readyz"), Some(503));
    stage.create(&secret());
    leader.wait_until_ready();
    assert_eq!(stage.take_missing_rights(), ["create secrets in tutti-system"]);
    let mut standby = start(&stage, &ports[1]);
    standby.wait_until_ready();
    wait_until("the API server calls the standby", || stage.webhook_answers());
    let (first, both_serve) = (stored(&stage), || ports.each_ref().map(|port| served(&stage, port)));
    assert_eq!(both_serve(), [first.clone(), first.clone()]);

    let due = about_to_expire();
    let unfit = Der::from_pem_slice(due["stringData"]["tls.crt"].as_str().unwrap().as_bytes()).unwrap();
    stage.patch(&secret(), due);
    wait_until("both serve a new certificate", || {
        assert!(stage.webhook_answers());
        both_serve().iter().all(|der| *der != first && *der != unfit && *der == stored(&stage))
    });
    let renewals = (leader.log() + &standby.log()).matches("put a new certificate").count();
    assert_eq!(renewals, 2, "one at the start, and one now");

    let registered = stage.get(&configuration())["webhooks"].take();
    stage.patch(&configuration(), json!({"webhooks": null}));
    wait_until("the registration is back", || stage.get(&configuration())["webhooks"].is_array());
    assert_eq!(stage.get(&configuration())["webhooks"][1]["rules"], registered[1]["rules"]);
    wait_until("the API server calls the webhook again", || stage.webhook_answers());
    let mut enforced = stage.get(&configuration())["webhooks"].take();
    for webhook in enforced.as_array_mut().unwrap() {
        let as_aks_adds = json!({"key": "control-plane", "operator": "NotIn", "values": ["true"]});
        webhook["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap().push(as_aks_adds);
    }
    stage.patch(&configuration(), json!({"webhooks": enforced}));
    let versions =
        || [secret(), configuration()].map(|objects| stage.get(&objects)["metadata"]["resourceVersion"].take());
    let settled = versions();
    let _silent = (TcpStream::connect(ports[1].address()).unwrap(), call(&stage, &ports[1]).send("POST", 9, "{"));
    assert_eq!(call(&stage, &ports[1]).post("{not json").status(), 400);
    assert_eq!(call(&stage, &ports[1]).send("GET", 0, "").status(), 405);
    assert_eq!(call(&stage, &ports[1]).send("POST", (8 << 20) + 1, "").status(), 413);
    assert_eq!(call(&stage, &ports[1]).post(&(" ".repeat((8 << 20) - REVIEW.len()) + REVIEW)).status(), 200);

    stays("nothing is written, and calls succeed", A_LOOK, || versions() == settled && stage.webhook_answers());
    leader.terminate();
    assert_eq!((leader.wait().code(), stage.webhook_answers()), (Some(0), true));
}

#[test]
fn flags_that_make_no_webhook_are_bad_input() {
    let listen = "--webhook-listen=127.0.0.1:0";
    for (flags, named) in [
        (&[listen][..], "--webhook-url"),
        (&["--webhook-url=https://127.0.0.1"], "--webhook-listen"),
        (&["--webhook-service=hook"], "--webhook-listen"),
        (&[listen, "--webhook-url=http://127.0.0.1"], "expected https://"),
        (&[listen, "--webhook-url=https://127.0.0.1", "--webhook-service=hook"], "cannot be used with"),
    ] {
        let output = program().args(["run", "--kubeconfig=absent"]).args(flags).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(named), "{flags:?}: {said}");
    }
}
