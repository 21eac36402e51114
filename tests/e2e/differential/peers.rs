//! Rules about other pods: affinity, anti-affinity and topology spread.

use serde_json::{Value, json};
use tutti_testbed::manifests::{GANG_LABEL, merge, namespace};

use super::case::{CASE_LABEL, Case, HELPERS, HOSTNAME, STAYING, TARGET, push};
use super::node_rules::REQUIRED;

const AFFINITY: &str = "podAffinity";
const ANTI_AFFINITY: &str = "podAntiAffinity";
/// Helpers: one that shares the target's domain, and two with a domain each.
const NEAR: usize = 1;
const FAR: usize = 2;
const FARTHEST: usize = HELPERS;

/// Puts the nodes up to `last` into domains, under a label that only this case has.
fn domains(case: &mut Case, last: usize) -> String {
    let key = case.new_name("domain");
    for (node, domain) in ["a", "a", "b", "c"].into_iter().enumerate().take(last + 1) {
        if !case.one_in(15) {
            case.label_node(node, &key, domain);
        }
    }
    key
}

fn web() -> Value {
    json!({"app": "web", "revision": "1"})
}

fn any_labels(case: &mut Case) -> Value {
    case.pick(&[web(), web(), json!({"app": "web", "revision": "2"}), json!({"app": "web"}), json!({"app": "db"})])
}

fn label(pod: &mut Value, labels: &Value) {
    merge(&mut pod["metadata"]["labels"], labels);
}

fn web_selector(case: &Case) -> Value {
    json!({"matchLabels": {"app": "web", CASE_LABEL: case.name}})
}

fn any_selector(case: &mut Case) -> Value {
    fn on_app(operator: &str, values: &[&str]) -> Value {
        json!({"matchExpressions": [{"key": "app", "operator": operator, "values": values}]})
    }
    case.pick(&[
        web_selector(case),
        web_selector(case),
        web_selector(case),
        on_app("In", &["web", "db"]),
        on_app("NotIn", &["db"]),
        on_app("Exists", &[]),
        on_app("DoesNotExist", &[]),
        json!({}),
        Value::Null,
    ])
}

fn any_term(case: &mut Case) -> Value {
    let key = if case.one_in(4) { HOSTNAME.to_owned() } else { domains(case, FAR) };
    json!({"topologyKey": key, "labelSelector": any_selector(case)})
}

fn require(pod: &mut Value, side: &str, term: Value) {
    push(&mut pod["spec"]["affinity"][side][REQUIRED], term);
}

fn own_terms(case: &mut Case, side: &str, least_residents: usize) {
    let labels = any_labels(case);
    label(&mut case.pod, &labels);
    for term in case.several(1, 2, any_term) {
        require(&mut case.pod, side, term);
    }
    case.several(least_residents, 3, |case| {
        let (labels, node) = (any_labels(case), case.pick(&[TARGET, NEAR, FAR]));
        label(case.resident(node), &labels);
    });
}

pub fn affinity(case: &mut Case) {
    own_terms(case, AFFINITY, 0);
}

pub fn anti_affinity(case: &mut Case) {
    own_terms(case, ANTI_AFFINITY, 1);
}

/// Residents' anti-affinity binds the newcomer, and their affinity doesn't.
pub fn symmetry(case: &mut Case) {
    let labels = any_labels(case);
    label(&mut case.pod, &labels);
    case.several(1, 3, |case| {
        let (term, node) = (any_term(case), case.pick(&[TARGET, NEAR, NEAR, FAR]));
        let side = case.pick(&[ANTI_AFFINITY, ANTI_AFFINITY, ANTI_AFFINITY, ANTI_AFFINITY, AFFINITY]);
        require(case.resident(node), side, term);
    });
}

/// The pod and a resident in its domain, one of which has a term with these further fields about the other.
fn meet(case: &mut Case, fields: &Value, resident_metadata: &Value) {
    let mut term = json!({"topologyKey": domains(case, NEAR), "labelSelector": web_selector(case)});
    merge(&mut term, fields);
    label(&mut case.pod, &web());
    let own_side = case.pick(&[Some(AFFINITY), Some(ANTI_AFFINITY), Some(ANTI_AFFINITY), None, None]);
    // On the pod itself, such a term is the known difference of `namespace_left_out`.
    let own_side = own_side.filter(|_| term["namespaceSelector"] != all_but_blue());
    let resident = case.resident(NEAR);
    merge(&mut resident["metadata"], resident_metadata);
    match own_side {
        Some(side) => require(&mut case.pod, side, term),
        None => require(resident, ANTI_AFFINITY, term),
    }
}

fn other_namespace(case: &mut Case) -> String {
    let name = case.new_name("namespace");
    case.add(namespace(&name).label("team", "blue"));
    name
}

fn all_but_blue() -> Value {
    json!({"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["blue"]}]})
}

pub fn namespaces(case: &mut Case) {
    let (text, other) = (case.name.clone(), other_namespace(case));
    let listed = case.pick(&[json!([]), json!([text]), json!([other]), json!([text, other]), json!([text, other])]);
    let home = case.pick(&[&text, &other, &other]);
    meet(case, &json!({"namespaces": listed}), &json!({"namespace": home, "labels": web()}));
}

pub fn namespace_selector(case: &mut Case) {
    let (text, other) = (case.name.clone(), other_namespace(case));
    let selector = case.pick(&[
        json!({}),
        json!({"matchLabels": {"team": "red"}}),
        json!({"matchLabels": {"team": "blue"}}),
        json!({"matchLabels": {"kubernetes.io/metadata.name": other}}),
        all_but_blue(),
    ]);
    let listed = case.pick(&[json!([]), json!([]), json!([text]), json!([other])]);
    let home = case.pick(&[&text, &other, &other]);
    let fields = json!({"namespaceSelector": selector, "namespaces": listed});
    meet(case, &fields, &json!({"namespace": home, "labels": web()}));
}

/// The pod shuns others except in blue namespaces, and the resident is in one. kube-scheduler shuns it all the same.
pub fn namespace_left_out(case: &mut Case) {
    let term =
        json!({"topologyKey": HOSTNAME, "labelSelector": web_selector(case), "namespaceSelector": all_but_blue()});
    require(&mut case.pod, ANTI_AFFINITY, term);
    let metadata = json!({"namespace": other_namespace(case), "labels": {"app": "web", GANG_LABEL: STAYING}});
    merge(&mut case.resident(TARGET)["metadata"], &metadata);
}

pub fn label_keys(case: &mut Case) {
    let field = case.pick(&["matchLabelKeys", "mismatchLabelKeys"]);
    let keys = case.pick(&[json!(["revision"]), json!(["revision", "absent"]), json!(["absent"])]);
    let labels = case.pick(&[web(), web(), json!({"app": "web", "revision": "2"}), json!({"app": "web"})]);
    meet(case, &json!({field: keys}), &json!({"labels": labels}));
}

/// Spreads the pod with these further fields, among so many web pods on each node.
fn spread_among(case: &mut Case, fields: &Value, counts: [usize; HELPERS + 1]) {
    let mut constraint = json!({
        "topologyKey": domains(case, FARTHEST),
        "labelSelector": web_selector(case),
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
    });
    merge(&mut constraint, fields);
    push(&mut case.pod["spec"]["topologySpreadConstraints"], constraint);
    label(&mut case.pod, &web());
    for (node, count) in counts.into_iter().enumerate() {
        (0..count).for_each(|_| label(case.resident(node), &web()));
    }
}

pub fn spread(case: &mut Case) {
    let fields = json!({
        "labelSelector": any_selector(case),
        "maxSkew": case.pick(&[1, 1, 1, 2]),
        "whenUnsatisfiable": if case.one_in(8) { "ScheduleAnyway" } else { "DoNotSchedule" },
    });
    let counts = [case.dice.usize(..=1), case.dice.usize(1..=2), case.dice.usize(..=2), case.dice.usize(..=1)];
    spread_among(case, &fields, counts);
    if case.one_in(4) {
        label(&mut case.pod, &json!({"app": "db"}));
    }
    if case.one_in(3) {
        let elsewhere = other_namespace(case);
        merge(&mut case.resident(TARGET)["metadata"], &json!({"namespace": elsewhere, "labels": web()}));
    }
}

/// The domains are even, so only their number can refuse.
pub fn spread_min_domains(case: &mut Case) {
    let fields = json!({"minDomains": case.pick(&[2, 3, 3, 4, 4])});
    spread_among(case, &fields, [1, 0, 1, 1]);
}

/// The one empty domain is one that the pod's selector rules out.
pub fn spread_affinity_policy(case: &mut Case) {
    (TARGET..FARTHEST).for_each(|node| case.label_node(node, "pool", "main"));
    case.pod["spec"]["nodeSelector"]["pool"] = "main".into();
    let fields = json!({"nodeAffinityPolicy": case.pick(&[None, Some("Honor"), Some("Ignore"), Some("Ignore")])});
    spread_among(case, &fields, [0, 1, 1, 0]);
}

/// The one empty domain is tainted.
pub fn spread_taints_policy(case: &mut Case) {
    let effect = case.pick(&["NoSchedule", "NoSchedule", "NoExecute", "NoExecute", "PreferNoSchedule"]);
    push(&mut case.node(FARTHEST)["spec"]["taints"], json!({"key": "reserved", "effect": effect}));
    if case.one_in(5) {
        push(&mut case.pod["spec"]["tolerations"], json!({"key": "reserved", "operator": "Exists"}));
    }
    let policy = case.pick(&[None, Some("Ignore"), Some("Honor"), Some("Honor"), Some("Honor")]);
    spread_among(case, &json!({"nodeTaintsPolicy": policy}), [1, 0, 1, 0]);
}

/// The target's domain is ahead by one pod, which may be of another revision.
pub fn spread_label_keys(case: &mut Case) {
    let keys = case.pick(&[json!(["revision"]), json!(["revision", "absent"]), json!(["absent"])]);
    spread_among(case, &json!({"matchLabelKeys": keys}), [0; HELPERS + 1]);
    let revision = case.pick(&["1", "2"]);
    label(case.resident(TARGET), &json!({"app": "web", "revision": revision}));
}
