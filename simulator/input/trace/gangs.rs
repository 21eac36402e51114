//! From a trace's jobs to gangs that suit the cluster's nodes.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use smallvec::smallvec;

use super::node_list::MODEL_LABEL;
use super::pod_size::PodSize;
use super::{Job, Needs, Trace, first_submission};
use crate::api::{ObjectKey, Pod, PodGroup, QueueSource, Template, Terms};
use crate::files::InputError;
use crate::model::{HashMap, HashSet, Name};
use crate::simulator::input::devices::share_template;
use crate::simulator::input::{DEFAULT_NAMESPACE, GangsByFile, Remarks, limits};
use crate::simulator::scenario::{Defaults, GangPlan, Makeup, TraceJob, Work, decode_pod};

/// The parts of a GPU that jobs will ask for.
pub(in crate::simulator::input) fn shares(
    traces: &[Trace<'_>],
    size: &PodSize,
    remarks: &mut Remarks,
) -> BTreeSet<u16> {
    let mut shares = BTreeSet::new();
    for (trace, job) in traces.iter().flat_map(|trace| trace.jobs.iter().map(move |job| (trace, job))) {
        let Some(share) = job.needs.as_ref().map(|needs| needs.gpu_share).filter(|share| *share > 0) else { continue };
        if size.may_be_shared {
            shares.insert(share);
        } else if size.gpus > 0 {
            let problem = "the nodes' GPUs are in ResourceSlices, so a fraction of one counts as a whole one";
            remarks.warn("fraction", || InputError::new(trace.source.path, format!("line {}: {problem}", job.line)));
        }
    }
    shares
}

pub(in crate::simulator::input) fn add_gangs(
    traces: Vec<Trace<'_>>,
    size: PodSize,
    defaults: &Defaults,
    declare_runtimes: bool,
    gangs: &mut GangsByFile,
) -> Result<(), InputError> {
    let mut prototypes = Prototypes::new(size, defaults);
    check(&traces, &prototypes, gangs)?;
    // Traces that tell time in the same way share their second 0.
    let zeros = [false, true].map(|is_date| first_submission(&traces, is_date).unwrap_or(0));
    for Trace { source, jobs, .. } in traces {
        gangs.of(source).extend(jobs.into_iter().map(|job| GangPlan {
            submit_at: Duration::from_millis(job.submitted.millis.abs_diff(zeros[usize::from(job.submitted.is_date)])),
            work: Work { duration: Some(job.duration), checkpoint_every: None },
            makeup: Makeup::Trace(prototypes.of(&job, declare_runtimes)),
            key: ObjectKey { namespace: DEFAULT_NAMESPACE.into(), name: job.id },
        }));
    }
    Ok(())
}

fn check(traces: &[Trace<'_>], prototypes: &Prototypes<'_>, gangs: &GangsByFile) -> Result<(), InputError> {
    let keys = gangs.0.iter().flatten().map(|gang| &gang.key);
    let written: HashSet<_> = keys.filter(|key| key.namespace == DEFAULT_NAMESPACE).map(|key| &key.name).collect();
    let mut seen: HashMap<&Name, (&Trace<'_>, u64)> = HashMap::default();
    let mut total = 0;
    for (trace, job) in traces.iter().flat_map(|trace| trace.jobs.iter().map(move |job| (trace, job))) {
        let Job { id, gpus, line, .. } = job;
        let pods = u64::from(prototypes.pods_for(job));
        total += pods;
        let problem = if *gpus > 0 && prototypes.per_pod == 0 {
            format!("job {id} needs GPUs, and no node has any; add nodes, such as with --nodes 96x8")
        } else if pods > limits::PODS_PER_GANG {
            let size = job.workers.map_or_else(|| format!("{gpus} GPUs"), |workers| format!("{workers} workers"));
            format!("{size} need more than the limit of {} pods in a gang", limits::PODS_PER_GANG)
        } else if total > limits::TRACE_PODS {
            format!("the traces need more than the limit of {} pods", limits::TRACE_PODS)
        } else if let Some((other, line)) = seen.insert(id, (trace, *line)) {
            format!("the id {id} is a duplicate of line {line} in {}", other.source.name())
        } else if written.contains(id) {
            format!("the id {id} is a duplicate of a gang's name in the manifests")
        } else {
            continue;
        };
        return Err(InputError::new(trace.source.path, format!("line {line}: {problem}")));
    }
    Ok(())
}

/// A pod's GPUs, and all else that it needs.
type Size = (u32, Needs);
/// A job's queue, user and priority.
type Submission = (Option<Name>, Option<Name>, Option<i32>);

struct Prototypes<'a> {
    resource: Name,
    per_pod: u32,
    may_be_shared: bool,
    defaults: &'a Defaults,
    group: Arc<PodGroup>,
    by_size: HashMap<Size, Pod>,
    pods: HashMap<(Size, Submission), Arc<Pod>>,
}

impl<'a> Prototypes<'a> {
    fn new(PodSize { resource, gpus: per_pod, may_be_shared }: PodSize, defaults: &'a Defaults) -> Self {
        Prototypes {
            resource,
            per_pod,
            may_be_shared,
            defaults,
            group: TraceJob::blank_group(),
            by_size: HashMap::default(),
            pods: HashMap::default(),
        }
    }

    /// Workers that are larger than a pod may be are cut like any job.
    fn whole_workers(&self, job: &Job) -> Option<u32> {
        job.workers.map(NonZeroU32::get).filter(|workers| job.gpus / workers <= self.per_pod)
    }

    fn pods_for(&self, job: &Job) -> u32 {
        self.whole_workers(job).unwrap_or(job.gpus.div_ceil(self.per_pod.max(1)).max(1))
    }

    fn of(&mut self, job: &Job, declares_runtime: bool) -> TraceJob {
        let pods = self.pods_for(job);
        let rest = job.gpus.saturating_sub((pods - 1).saturating_mul(self.per_pod));
        let pods = match self.whole_workers(job) {
            Some(workers) => smallvec![(self.pod(job.gpus / workers, (1, workers), job), pods)],
            None if pods == 1 || rest == self.per_pod => smallvec![(self.pod(rest, (rest, job.gpus), job), pods)],
            None => smallvec![
                (self.pod(self.per_pod, (self.per_pod, job.gpus), job), pods - 1),
                (self.pod(rest, (rest, job.gpus), job), 1)
            ],
        };
        TraceJob { group: self.group.clone(), pods, leads: Box::default(), declares_runtime }
    }

    /// The pod that has `part` of `whole` of the job's needs.
    fn pod(&mut self, gpus: u32, (part, whole): (u32, u32), job: &Job) -> Arc<Pod> {
        let Prototypes { resource, may_be_shared, defaults, by_size, pods, .. } = self;
        let size = (gpus, job.needs.as_ref().map(|needs| needs.share(part, whole)).unwrap_or_default());
        let make = || {
            let pod = by_size.entry(size.clone()).or_insert_with(|| {
                let spec = pod_spec(resource, &size, *may_be_shared);
                let manifest = json!({"metadata": {"namespace": DEFAULT_NAMESPACE}, "spec": spec});
                let mut pod = decode_pod(&manifest).expect("a number is a valid quantity");
                defaults.for_spec(DEFAULT_NAMESPACE, &spec).apply(&mut pod);
                pod
            });
            let queue = job.queue.as_ref().and_then(|name| QueueSource::Trace.named(name));
            let terms = Terms { user: job.user.clone(), ..pod.template.terms.clone() };
            let template = Template { queue, terms, priority: job.priority, ..Template::clone(&pod.template) };
            // A trace's job comes back after an eviction, so its pods are not bare.
            Arc::new(Pod { template: Arc::new(template), controller: Some(0), ..pod.clone() })
        };
        pods.entry((size.clone(), (job.queue.clone(), job.user.clone(), job.priority))).or_insert_with(make).clone()
    }
}

impl Needs {
    /// Of a whole of 0, it is everything.
    fn share(&self, part: u32, whole: u32) -> Needs {
        let share =
            |all: u64| (u128::from(all) * u128::from(part)).checked_div(whole.into()).map_or(all, |share| share as u64);
        Needs { millicores: share(self.millicores), bytes: share(self.bytes), ..self.clone() }
    }
}

fn pod_spec(
    resource: &str,
    (gpus, Needs { millicores, bytes, gpu_share, models }): &Size,
    may_be_shared: bool,
) -> Value {
    let is_share = may_be_shared && *gpu_share > 0;
    let mut limits = if is_share { json!({}) } else { json!({resource: gpus}) };
    for (name, amount, unit) in [("cpu", millicores, "m"), ("memory", bytes, "")] {
        if *amount > 0 {
            limits[name] = format!("{amount}{unit}").into();
        }
    }
    // Clusters that taint their GPU nodes give pods this toleration as they admit them.
    let mut spec = json!({
        "containers": [{"name": "main", "resources": {"limits": limits}}],
        "tolerations": [{"key": resource, "operator": "Exists", "effect": "NoSchedule"}],
    });
    if is_share {
        spec["resourceClaims"] = json!([{"name": "gpu", "resourceClaimTemplateName": share_template(*gpu_share)}]);
    }
    if !models.is_empty() {
        let models: Vec<_> = models.split('|').map(str::trim).collect();
        let terms = json!([{"matchExpressions": [{"key": MODEL_LABEL, "operator": "In", "values": models}]}]);
        spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"] = terms;
    }
    spec
}
