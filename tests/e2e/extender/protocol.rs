//! Calls that kube-scheduler would not make.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::*;

fn answer(tutti: &Tutti, verb: &str, request: &Value) -> Value {
    let (status, body) = tutti.call(verb, request.to_string());
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

#[test]
fn bad_requests_are_refused_and_nothing_unplanned_is_bound() {
    let stage = Stage::new();
    stage.create(&nodes(2).and(gang("train", 3)).and(pod("plain").foreign()));
    let tutti = stage.start_extender(Port::reserve().unwrap().into(), &[]);
    for verb in ["filter", "prioritize", "bind", "preempt"] {
        for body in ["", "{", "[]", "{}", r#"{"Pod": 1}"#, &"[".repeat(100_000)] {
            assert_eq!(tutti.call(verb, body).0, 400, "{verb} {body:.20}");
        }
    }
    assert_eq!((tutti.call("score", "{}").0, tutti.probe("/extender/filter")), (404, Some(405)));
    let (mut socket, mut status) = (TcpStream::connect(tutti.port().address()).unwrap(), *b"HTTP/1.1 000");
    write!(socket, "POST /extender/filter HTTP/1.1\r\nhost: tutti\r\ncontent-length: {}\r\n\r\n", 257 << 20).unwrap();
    socket.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");

    let (member, plain) = (stage.pods("train").remove(0), stage.pods("plain").remove(0));
    let bind = |pod: &tutti_testbed::Pod, node| {
        let request = json!({"PodName": pod.name(), "PodNamespace": "default", "PodUID": pod.uid(), "Node": node});
        answer(&tutti, "bind", &request)["Error"].as_str().unwrap().to_owned()
    };
    let filter =
        |pod: &Value| answer(&tutti, "filter", &json!({"Pod": pod, "NodeNames": ["node-0"]}))["NodeNames"].take();
    assert!(bind(&plain, "node-0").contains("not planned"));
    // What a pod is, Tutti knows from the cluster, and not from the call.
    let mut disguised = member.0.clone();
    disguised["metadata"]["annotations"] = json!({});
    assert_eq!((filter(&disguised), bind(&member, "node-0").contains("not planned")), (json!([]), true));
    assert_eq!((filter(&plain.0), bind(&plain, "node-1").contains("not planned")), (json!(["node-0"]), true));
    assert_eq!(stage.kubelets().ever_bound("train") + stage.kubelets().ever_bound("plain"), 0);
    assert_eq!((filter(&plain.0), bind(&plain, "node-0")), (json!(["node-0"]), String::new()));
    stage.runs("plain", 1);

    let whole = |index| node(&format!("n-{index}")).annotation("images", &"x".repeat(10_000)).first().clone();
    let request = json!({"Pod": plain.0, "Nodes": {"items": (0..5000).map(whole).collect::<Value>()}});
    assert_eq!(answer(&tutti, "filter", &request)["Nodes"], request["Nodes"]);
}

#[test]
fn flags_that_make_no_server_are_bad_input() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/README.md");
    for (flags, words) in [
        (vec!["--client-ca", file], "--tls-cert"),
        (vec!["--tls-cert", file, "--tls-key", file], "README.md: has no unencrypted private key"),
    ] {
        let output = program().arg("extender").args(flags).output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && complaint.contains(words), "{complaint}");
    }
}
