//! SparkApplications. They have no pod templates, so their pods are worked out as Spark and its operator make them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::adapter::Reader;
use super::roles::{Role, Source, WorkloadSummary};
use super::{Adapter, GangGrouping, SetMember, TemplatePath};
use crate::api::Kind;
use crate::api::decode::FieldError;
use crate::api::json::{elements, set_field, text};
use crate::api::template::SPARK_ROLE;
use crate::model::Name;

const APP_NAME: &str = "sparkoperator.k8s.io/app-name";
const MIB: u64 = 1 << 20;
const DEFAULT_MEMORY: u64 = 1024 * MIB;
const LEAST_OVERHEAD: u64 = 384 * MIB;

pub const ADAPTER: Adapter = Adapter {
    framework: "sparkoperator.k8s.io/sparkapplication",
    short_names: &["sparkapp"],
    grouping: GangGrouping::Gang,
    suspend: Some("/spec/suspend"),
    templates: &[
        TemplatePath { is_flat: true, ..TemplatePath::at("/spec/driver") },
        TemplatePath { is_flat: true, ..TemplatePath::at("/spec/executor") },
    ],
    scheduler: Some("/spec/batchScheduler"),
    member_of: |metadata| {
        let labels = &metadata.labels;
        Some(SetMember::new(Kind::SparkApplication, labels.get(APP_NAME)?, labels.get(SPARK_ROLE)?, metadata))
    },
    reader: Reader::Roles(read),
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    r#type: Name,
    mode: Name,
    memory_overhead_factor: Option<String>,
    spark_conf: BTreeMap<String, String>,
    node_selector: Map<String, Value>,
    volumes: Vec<Value>,
    dynamic_allocation: DynamicAllocation,
    driver: Pods,
    executor: Pods,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DynamicAllocation {
    enabled: bool,
    initial_executors: Option<u32>,
    min_executors: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Pods {
    instances: Option<u32>,
    cores: Option<u32>,
    core_request: Option<String>,
    core_limit: Option<String>,
    memory: Option<String>,
    memory_overhead: Option<String>,
    gpu: Gpu,
    template: Value,
    labels: Map<String, Value>,
    annotations: Map<String, Value>,
    node_selector: Map<String, Value>,
    tolerations: Vec<Value>,
    init_containers: Vec<Value>,
    sidecars: Vec<Value>,
    volume_mounts: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Gpu {
    name: String,
    quantity: u64,
}

fn read(source: &Source<'_>) -> Result<WorkloadSummary, FieldError> {
    let spec: Spec = source.spec()?;
    let dynamic = &spec.dynamic_allocation;
    let autoscales = dynamic.enabled || spec.conf("spark.dynamicAllocation.enabled") == Some("true");
    let instances = spec.count(spec.executor.instances, "spark.executor.instances")?;
    let least = spec.count(dynamic.min_executors, "spark.dynamicAllocation.minExecutors")?.unwrap_or(0);
    let initial = spec.count(dynamic.initial_executors, "spark.dynamicAllocation.initialExecutors")?;
    let count = if autoscales { instances.max(initial).unwrap_or(0).max(least) } else { instances.unwrap_or(1) };

    let driver = spec.role(source, "driver", &spec.driver, 1)?;
    let mut executors = spec.role(source, "executor", &spec.executor, count)?;
    executors.pods.after_ready = vec![0];
    executors.pods.comes_singly = true;
    executors.pods.min_members = autoscales.then_some(least);
    let state = text(&source.status["applicationState"]["state"]);
    let problem = "must be cluster in a queue, since the driver is no pod otherwise. Set it";
    Ok(WorkloadSummary {
        roles: vec![driver, executors],
        outcome: matches!(state, "COMPLETED" | "FAILED").then_some(state == "COMPLETED"),
        has_run: source.status["submissionAttempts"].as_u64().is_some_and(|attempts| attempts > 0),
        autoscales,
        unsuspendable: (!matches!(spec.mode.as_str(), "" | "cluster"))
            .then(|| FieldError::at("spec.mode")(problem.into())),
        ..WorkloadSummary::default()
    })
}

/// `pods` is the driver's or the executors' part of the spec.
pub(super) fn scheduler_of<'a>(spec: &'a Value, pods: &'a Value) -> &'a str {
    let of_conf = &spec["sparkConf"]["spark.kubernetes.scheduler.name"];
    let by_precedence =
        [&spec["batchScheduler"], &pods["schedulerName"], of_conf, &pods["template"]["spec"]["schedulerName"]];
    by_precedence.into_iter().map(text).find(|name| !name.is_empty()).unwrap_or_default()
}

impl Spec {
    fn conf(&self, key: &str) -> Option<&str> {
        self.spark_conf.get(key).map(String::as_str)
    }

    fn count(&self, stated: Option<u32>, key: &str) -> Result<Option<u32>, FieldError> {
        let refuse = |text| FieldError::at(format!("spec.sparkConf[{key}]"))(format!("{text:?} is not a whole number"));
        Ok(stated.or(self.conf(key).map(|text| text.parse().map_err(|_| refuse(text))).transpose()?))
    }

    /// A size, from its field or else from `sparkConf`.
    fn bytes(&self, stated: Option<(String, &str)>, key: &str, unit: u64) -> Result<Option<u64>, FieldError> {
        let found = stated.or_else(|| Some((format!("spec.sparkConf[{key}]"), self.conf(key)?)));
        let parse = |(field, text): (String, &str)| {
            let problem = format!("{text:?} is not a size as Spark writes them, such as 512m or 4g");
            parse_size(text, unit).ok_or_else(|| FieldError::at(field)(problem))
        };
        found.map(parse).transpose()
    }

    /// The heap, and what Spark adds to that.
    fn memory(&self, name: &str, pods: &Pods) -> Result<u64, FieldError> {
        let setting = |field: &str, stated: Option<&str>| {
            let stated = stated.map(|text| (format!("spec.{name}.{field}"), text));
            self.bytes(stated, &format!("spark.{name}.{field}"), MIB)
        };
        let heap = setting("memory", pods.memory.as_deref())?.unwrap_or(DEFAULT_MEMORY);
        let stated = self.conf(&format!("spark.{name}.memoryOverheadFactor"));
        let stated = stated.or(self.memory_overhead_factor.as_deref());
        let factor = match stated.or(self.conf("spark.kubernetes.memoryOverheadFactor")) {
            Some(text) => text.parse().map_err(|_| {
                FieldError::at("spec.memoryOverheadFactor")(format!("{text:?} is not a number, such as 0.1"))
            })?,
            None if matches!(self.r#type.as_str(), "Python" | "R") => 0.4,
            None => 0.1,
        };
        let by_factor = (((heap / MIB) as f64 * factor) as u64).saturating_mul(MIB).max(LEAST_OVERHEAD);
        let mut parts = vec![heap, setting("memoryOverhead", pods.memory_overhead.as_deref())?.unwrap_or(by_factor)];
        if name == "executor" && self.r#type == "Python" {
            parts.extend(self.bytes(None, "spark.executor.pyspark.memory", MIB)?);
        }
        if name == "executor" && self.conf("spark.memory.offHeap.enabled") == Some("true") {
            parts.extend(self.bytes(None, "spark.memory.offHeap.size", 1)?);
        }
        Ok(parts.into_iter().fold(0, u64::saturating_add))
    }

    /// Spark sets the resources of its own container.
    fn container(&self, name: &str, pods: &Pods, mut container: Value) -> Result<Value, FieldError> {
        let cores = self.count(pods.cores, &format!("spark.{name}.cores"))?.unwrap_or(1).to_string();
        let of_conf = |what| self.conf(&format!("spark.kubernetes.{name}.{what}.cores"));
        let memory = self.memory(name, pods)?.to_string();
        let gpus = pods.gpu.quantity.to_string();
        let of_gpus = |what| self.conf(&format!("spark.{name}.resource.gpu.{what}"));
        let vendors_gpu = of_gpus("vendor").map(|vendor| format!("{vendor}/gpu"));
        for (list, resource, amount) in [
            ("requests", "cpu", pods.core_request.as_deref().or(of_conf("request")).or(Some(&cores))),
            ("limits", "cpu", pods.core_limit.as_deref().or(of_conf("limit"))),
            ("requests", "memory", Some(&memory)),
            ("limits", "memory", Some(&memory)),
            ("limits", vendors_gpu.as_deref().unwrap_or_default(), vendors_gpu.as_ref().and(of_gpus("amount"))),
            ("limits", &pods.gpu.name, Some(gpus.as_str()).filter(|_| !pods.gpu.name.is_empty())),
        ] {
            if let Some(amount) = amount {
                set_field(&mut container, &["resources", list, resource], amount);
            }
        }
        Ok(container)
    }

    fn role(&self, source: &Source<'_>, name: &str, pods: &Pods, count: u32) -> Result<Role, FieldError> {
        let mut template = pods.template.clone();
        let mut others = elements(&pods.template["spec"]["containers"]).to_vec();
        let own = others.iter().position(|container| container["name"] == format!("spark-kubernetes-{name}"));
        let own = if others.is_empty() { Value::Null } else { others.remove(own.unwrap_or(0)) };
        let containers =
            [self.container(name, pods, own)?].into_iter().chain(others).chain(pods.sidecars.iter().cloned());
        set_field(&mut template, &["spec", "containers"], Value::from_iter(containers));
        for field in ["priorityClassName", "affinity", "hostNetwork", "terminationGracePeriodSeconds"] {
            if let Some(value) = source.spec[name].get(field) {
                set_field(&mut template, &["spec", field], value.clone());
            }
        }
        set_field(&mut template, &["spec", "schedulerName"], scheduler_of(source.spec, &source.spec[name]));
        for (part, map, entries) in [
            ("metadata", "labels", &pods.labels),
            ("metadata", "annotations", &pods.annotations),
            ("spec", "nodeSelector", &self.node_selector),
            ("spec", "nodeSelector", &pods.node_selector),
        ] {
            entries.iter().for_each(|(key, value)| set_field(&mut template, &[part, map, key], value.clone()));
        }
        let role = Role::new(name, format!("spec.{name}"), template, count);
        let mut role = role.labelled([(APP_NAME, source.name()), (SPARK_ROLE, name)]);
        pods.tolerations.iter().for_each(|item| role.add("tolerations", item.clone()));
        pods.init_containers.iter().for_each(|item| role.add("initContainers", item.clone()));
        let is_mounted = |volume: &&Value| pods.volume_mounts.iter().any(|mount| mount["name"] == volume["name"]);
        for volume in self.volumes.iter().filter(is_mounted) {
            // Spark makes a claim of this name for each pod.
            if volume["persistentVolumeClaim"]["claimName"] != json!("OnDemand") {
                role.add("volumes", volume.clone());
            }
        }
        Ok(role)
    }
}

/// Reads a size such as `512m` or `4gb`, whose units are powers of 1,024.
fn parse_size(text: &str, default_unit: u64) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match suffix {
        "" => default_unit,
        _ => 1 << (10 * ["", "k", "m", "g", "t", "p"].iter().position(|unit| suffix.trim_end_matches('b') == *unit)?),
    };
    number.parse::<u64>().ok()?.checked_mul(unit)
}
