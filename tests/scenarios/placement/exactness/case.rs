//! A small cluster and one gang, in plain terms and as manifests.

use serde_json::{Value, json};
use tutti_testbed::manifests::*;

use crate::placement::objects::*;

#[derive(Clone, Debug, Default)]
pub struct Case {
    pub hosts: Vec<Host>,
    pub residents: Vec<Pod>,
    pub members: Vec<Pod>,
    pub minimum: usize,
    pub role_minimums: [usize; 2],
    /// The level within which the whole gang must stay.
    pub level: Option<Key>,
    pub division: Division,
    pub claims: Vec<Claim>,
    pub volumes: Vec<Volume>,
    /// Where new volumes can be made.
    pub provisioning: Option<Reach>,
}

#[derive(Clone, Debug)]
pub struct Host {
    pub room: [u32; 2],
    pub rack: Option<usize>,
    pub fast: bool,
    pub tainted: bool,
    pub volume_limit: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Host,
    Rack,
    Zone,
    /// It cuts across the others.
    Speed,
}

#[derive(Clone, Debug, Default)]
pub struct Pod {
    pub host: Option<usize>,
    pub app: usize,
    pub role: usize,
    /// Its subgroup or pod set.
    pub set: Option<usize>,
    /// CPUs and GPUs.
    pub request: [u32; 2],
    pub needs_fast: bool,
    pub tolerant: bool,
    pub port: Option<u16>,
    pub affinity: Vec<Term>,
    pub anti_affinity: Vec<Term>,
    pub spread: Vec<Spread>,
    pub claims: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub app: usize,
    pub key: Key,
}

#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub term: Term,
    pub max_skew: usize,
    pub min_domains: usize,
    pub honours_affinity: bool,
    pub honours_taints: bool,
}

#[derive(Clone, Debug, Default)]
pub enum Division {
    #[default]
    None,
    SubGroups {
        size: usize,
        at_least: usize,
        level: Option<Key>,
    },
    PodSets(Vec<PodSet>),
}

#[derive(Clone, Copy, Debug)]
pub struct PodSet {
    pub level: Option<Key>,
    pub slices: Option<(Option<Key>, usize)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub size: u32,
    pub many_nodes: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Volume {
    pub size: u32,
    pub reach: Reach,
}

/// One domain, or with `None` every host.
pub type Reach = Option<(Key, usize)>;

impl Key {
    fn label(self) -> &'static str {
        [HOST, "rack", "zone", "speed"][self as usize]
    }

    fn value(self, domain: usize) -> String {
        format!("{}{domain}", ["h", "r", "z", "s"][self as usize])
    }
}

impl Term {
    fn manifest(&self) -> Value {
        term(("app", &self.app.to_string()), self.key.label())
    }
}

impl Spread {
    fn manifest(&self) -> Value {
        let policy = |honours| if honours { "Honor" } else { "Ignore" };
        let mut value = spread(self.term.manifest(), self.max_skew as u32, "DoNotSchedule");
        value["minDomains"] = self.min_domains.into();
        value["nodeAffinityPolicy"] = policy(self.honours_affinity).into();
        value["nodeTaintsPolicy"] = policy(self.honours_taints).into();
        value
    }
}

impl Pod {
    fn manifest(&self, name: &str) -> Objects {
        let objects = pod(name).cpus(self.request[0]).gpus(self.request[1]).label("app", &self.app.to_string());
        let objects = objects
            .pod_spec(requiring("podAffinity", self.affinity.iter().map(Term::manifest)))
            .pod_spec(requiring("podAntiAffinity", self.anti_affinity.iter().map(Term::manifest)))
            .pod_spec(mounting(self.claims.iter().map(|claim| format!("c{claim}"))))
            .pod_spec(without_nulls(json!({
                "nodeName": self.host.map(|host| Key::Host.value(host)),
                "nodeSelector": self.needs_fast.then(|| json!({"speed": "s1"})),
                "tolerations": self.tolerant.then(|| json!([{"key": "kept", "operator": "Exists"}])),
                "topologySpreadConstraints": self.spread.iter().map(Spread::manifest).collect::<Vec<_>>(),
            })));
        self.port.into_iter().fold(objects, with_host_port)
    }
}

impl Case {
    /// A member's place in its pod set.
    pub fn index(&self, member: usize) -> usize {
        self.members[..member].iter().filter(|other| other.set == self.members[member].set).count()
    }

    pub fn manifests(&self) -> Objects {
        let hosts = self.hosts.iter().enumerate().map(|(index, host)| host_manifest(&Key::Host.value(index), host));
        let residents = self.residents.iter().enumerate().map(|(index, pod)| pod.manifest(&format!("other-{index}")));
        let members = (0..self.members.len()).map(|member| self.member_manifest(member));
        let has_network = self.level.is_some() || !matches!(self.division, Division::None);
        let rest = [Some(self.group()), has_network.then(network), (!self.claims.is_empty()).then(|| self.storage())];
        hosts.chain(residents).chain(members).chain(rest.into_iter().flatten()).collect()
    }

    fn group(&self) -> Objects {
        let rule = |level: Option<Key>| level.map(|key| hard(key as u32));
        let roles = json!({"role0": self.role_minimums[0], "role1": self.role_minimums[1]});
        let mut spec = json!({"minTaskMember": roles, "networkTopology": rule(self.level)});
        if let Division::SubGroups { size, at_least, level } = self.division {
            spec["subGroupPolicy"] = json!([{
                "name": "sets", "labelSelector": {}, "matchLabelKeys": ["set"],
                "subGroupSize": size, "minSubGroups": at_least, "networkTopology": rule(level),
            }]);
        }
        volcano_group("gang", self.minimum).with(without_nulls(json!({"spec": spec})))
    }

    fn member_manifest(&self, index: usize) -> Objects {
        let member = &self.members[index];
        let mut objects = member.manifest(&format!("gang-{index}")).label(GANG_LABEL, "gang").in_volcano_group("gang");
        objects = objects.annotation("volcano.sh/task-spec", &format!("role{}", member.role));
        let Some(set) = member.set else { return objects };
        let Division::PodSets(sets) = &self.division else { return objects.label("set", &set.to_string()) };
        objects = objects.label("jobset.sigs.k8s.io/replicatedjob-name", &set.to_string());
        objects = objects.label(INDEX, &self.index(index).to_string());
        objects = sets[set].level.into_iter().fold(objects, |objects, key| objects.annotation(REQUIRED, key.label()));
        sets[set].slices.into_iter().fold(objects, |objects, (key, size)| sliced(objects, key.unwrap().label(), size))
    }

    fn storage(&self) -> Objects {
        let mut class = storage_class(if self.provisioning.is_some() { DRIVER } else { NO_PROVISIONER });
        if let Some(Some((key, domain))) = self.provisioning {
            let term = json!({"matchLabelExpressions": [{"key": key.label(), "values": [key.value(domain)]}]});
            class = class.with(json!({"allowedTopologies": [term]}));
        }
        let claims = self.claims.iter().enumerate().map(|(index, other_claim)| {
            claim(
                &format!("c{index}"),
                other_claim.size,
                if other_claim.many_nodes { "ReadWriteMany" } else { "ReadWriteOnce" },
            )
        });
        let volumes = self.volumes.iter().enumerate().map(|(index, other_volume)| {
            let reach = other_volume.reach.map(|(key, domain)| (key.label(), key.value(domain)));
            volume(&format!("v{index}"), other_volume.size, reach.as_ref().map(|(key, value)| (*key, value.as_str())))
        });
        claims.chain(volumes).chain([class]).collect()
    }
}

fn host_manifest(name: &str, host: &Host) -> Objects {
    let taints = host.tainted.then(|| json!([{"key": "kept", "effect": "NoSchedule"}]));
    let objects = node(name).cpus(host.room[0]).gpus(host.room[1]).label("speed", &Key::Speed.value(host.fast.into()));
    let objects = host.rack.into_iter().fold(objects, in_rack).with(without_nulls(json!({"spec": {"taints": taints}})));
    host.volume_limit.into_iter().fold(objects, |objects, count| objects.and(volume_limit(name, count)))
}

/// The API server leaves out what is not set.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
