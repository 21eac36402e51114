//! Shows the cluster to a scheduler that places nothing, with every queued workload as if it had just been submitted to
//! Tutti. So the rules are the scheduler's own, and what runs under Kueue or Volcano today is judged too.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::differences::differences;
use super::finding::{Finding, Severity, Subject};
use super::manifest::{carries, is_over};
use crate::api::json::{elements, text};
use crate::api::{
    Body, FoundTemplate, GangGrouping, Kind, Object, ObjectKey, QUEUE_LABEL, Queueing, Undecodable, decode,
};
use crate::cache::{PoolCensus, hero_fault};
use crate::command::look::settle;
use crate::config::Config;
use crate::engine::overpromises;
use crate::messages::{Overpromise, Reason};
use crate::model::{Code, HashSet, Labels, Name, Selector, Time};
use crate::scheduler::{Health, Input, Scheduler};

fn is_work(kind: Kind) -> bool {
    kind == Kind::Pod || kind.is_workload()
}
/// The labels and annotations by which a workload asks for a queue or a gang.
const SIGNS: [&str; 5] = [
    QUEUE_LABEL,
    "kueue.x-k8s.io/pod-group-name",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/queue-name",
    "scheduling.x-k8s.io/pod-group",
];
const CORRECT_IT: &str = "Correct the object. Kueue and Volcano need not run for that.";

/// The cluster's namespaces, and which of them are Tutti's.
pub struct ManagedScope {
    selector: Selector,
    pub namespaces: BTreeMap<Name, Labels>,
    /// The ClusterQueue of each LocalQueue.
    pub local_queues: Vec<(ObjectKey, Name)>,
}

impl ManagedScope {
    pub fn manages(&self, namespace: &str) -> bool {
        self.namespaces.get(namespace).is_some_and(|labels| self.selector.matches(labels))
    }

    pub fn managed(&self) -> impl Iterator<Item = (&Name, &Labels)> {
        self.namespaces.iter().filter(|(_, labels)| self.selector.matches(labels))
    }

    fn concerns(&self, key: &ObjectKey) -> bool {
        key.namespace.is_empty() || self.manages(&key.namespace)
    }
}

pub struct Rehearsal {
    config: Config,
    now: Time,
    scheduler: Scheduler,
    scope: ManagedScope,
    /// The UIDs of the workloads that are played as Tutti's.
    adopted: HashSet<Name>,
    /// What the scheduler says of these would repeat a finding.
    undecodable: BTreeSet<Subject>,
    findings: Vec<Finding>,
}

impl Rehearsal {
    pub fn new(config: Config, now: Time) -> Self {
        let mut scheduler = Scheduler::new(config.clone());
        scheduler.stop();
        let selector = config.managed_namespaces.0.clone();
        let territory = ManagedScope { selector, namespaces: BTreeMap::new(), local_queues: Vec::new() };
        let (adopted, undecodable, findings) = Default::default();
        Rehearsal { config, now, scheduler, scope: territory, adopted, undecodable, findings }
    }

    /// The order in which it must be given the kinds.
    pub fn order() -> impl Iterator<Item = Kind> {
        let others = Kind::ALL.iter().copied().filter(|kind| *kind != Kind::Namespace && !is_work(*kind));
        std::iter::once(Kind::Namespace).chain(others).chain(Kind::workloads().rev()).chain([Kind::Pod])
    }

    pub fn take(&mut self, kind: Kind, mut manifest: Value) {
        let subject = Subject::of(kind.name(), &manifest);
        let is_live = self.scope.concerns(&subject.key) && !is_over(&manifest);
        let is_judged = is_live && (!is_work(kind) || self.asks_for_tutti(kind, &manifest));
        if is_judged {
            self.findings.extend(differences(kind, &manifest).map(|finding| finding.about([subject.clone()])));
        }
        if is_judged && is_work(kind) {
            self.adopt(kind, &mut manifest);
        }
        let object = match decode(kind, &manifest.to_string()).map_err(|bad| *bad) {
            Ok(object) => Some(object),
            Err(Undecodable { meta, body, error }) => {
                // Another's pod that can't be read takes its whole node.
                if is_judged || kind == Kind::Pod && !is_over(&manifest) {
                    let problem = format!("Tutti can't read {error}");
                    let finding = Finding::new(Severity::Error, Code::Invalid.as_str(), problem, CORRECT_IT);
                    self.findings.push(finding.about([subject.clone()]));
                    self.undecodable.insert(subject);
                }
                body.map(|body| Object { meta, body })
            }
        };
        if let Some(Object { meta, body: Body::Namespace(namespace) }) = &object {
            self.scope.namespaces.insert(meta.key.name.clone(), namespace.labels.clone());
        }
        self.scheduler.step(self.now, object.map(Input::Applied));
    }

    fn has_adopted_owner(&self, manifest: &Value) -> bool {
        elements(&manifest["metadata"]["ownerReferences"])
            .iter()
            .any(|owner| self.adopted.contains(text(&owner["uid"])))
    }

    fn asks_for_tutti(&self, kind: Kind, manifest: &Value) -> bool {
        let is_signed = |metadata: &Value| SIGNS.iter().any(|key| carries(metadata, key));
        let asks = |found: &FoundTemplate<'_>| {
            is_signed(found.metadata) || found.scheduler == "volcano" || self.config.answers_to(&found.scheduler.into())
        };
        is_signed(&manifest["metadata"])
            || kind.templates_in(manifest).iter().any(asks)
            || self.has_adopted_owner(manifest)
    }

    /// Gives its pods Tutti's name, and takes them off their nodes.
    fn adopt(&mut self, kind: Kind, manifest: &mut Value) {
        let subject = Subject::of(kind.name(), manifest);
        let is_top = !self.has_adopted_owner(manifest);
        self.adopted.insert(text(&manifest["metadata"]["uid"]).into());
        let name = self.config.scheduler_names.first().map_or("", Name::as_str);
        let is_labelled = carries(&manifest["metadata"], QUEUE_LABEL);
        let keeps_label = kind.grouping() == Some(GangGrouping::Replicas)
            || kind == Kind::CronJob && !carries(&manifest["spec"]["jobTemplate"]["metadata"], QUEUE_LABEL);
        let templates = kind.templates_in(manifest).into_iter();
        let templates = templates
            .map(|found| (found.spec_pointer, Name::from(found.scheduler), carries(found.metadata, QUEUE_LABEL)));
        for (pointer, old, has_label) in Vec::from_iter(templates) {
            let Some(spec) = manifest.pointer_mut(&pointer).and_then(Value::as_object_mut) else { continue };
            spec.insert("schedulerName".into(), name.into());
            let is_unnamed = matches!(old.as_str(), "" | "default-scheduler") && !self.config.answers_to(&old);
            if is_top && is_labelled && !has_label && is_unnamed && keeps_label {
                self.findings.push(unqueued_service().about([subject.clone()]));
            }
            if is_top && !matches!(old.as_str(), "" | "default-scheduler") && !self.config.answers_to(&old) {
                self.findings.push(other_scheduler(&old).about([subject.clone()]));
            }
            if kind == Kind::Pod {
                spec.retain(|field, _| field != "nodeName" && field != "schedulingGates");
            }
        }
        if let Some(status) = manifest.get_mut("status").and_then(Value::as_object_mut).filter(|_| kind == Kind::Pod) {
            status.retain(|field, _| field == "resourceClaimStatuses");
        }
    }

    /// A view that is not complete would make queues and groups seem to be missing.
    pub fn finish(mut self, is_complete: bool) -> (Vec<Finding>, ManagedScope) {
        if is_complete {
            settle(&mut self.scheduler, self.now, std::iter::empty());
            let faults =
                [self.faulty_queues(), self.faulty_policies(), self.faulty_pools(), self.refused_gangs()].concat();
            self.findings.extend(self.overpromise());
            let is_new = |finding: &Finding| !finding.objects.iter().any(|subject| self.undecodable.contains(subject));
            self.findings.extend(faults.into_iter().filter(is_new));
        }
        (self.findings, self.scope)
    }

    fn faulty_queues(&mut self) -> Vec<Finding> {
        let reports = self.scheduler.queue_reports();
        let locals = reports.local_queues.iter();
        self.scope.local_queues =
            locals.clone().map(|report| (report.key.clone(), report.cluster_queue.clone())).collect();
        let locals = locals.filter(|report| self.scope.concerns(&report.key));
        let locals = locals.map(|report| (Subject::new(Kind::LocalQueue.name(), &report.key), &report.health));
        let queues = reports.queues.iter().map(|queue_report| {
            (
                Subject::new(queue_report.key.kind.as_str(), &ObjectKey::global(&queue_report.key.name)),
                &queue_report.health,
            )
        });
        // A queue that someone has stopped is as it should be, and a LocalQueue only repeats its ClusterQueue's fault.
        let is_fault = |health: &Health| {
            !health.active && !matches!(health.reason, "Stopped" | "Terminating" | "ClusterQueueIsInactive")
        };
        let remedy = "Change the object, or leave the namespaces that use it out of managedNamespaces. Until then Tutti \
                      starts nothing in it.";
        let finding = |(subject, health): (Subject, &Health)| {
            Finding::new(Severity::Error, health.reason, &health.message, remedy).about([subject])
        };
        queues.chain(locals).filter(|(_, health)| is_fault(health)).map(finding).collect()
    }

    /// Of one resource, since the others mostly have the same cause.
    fn overpromise(&self) -> Option<Finding> {
        let first = overpromises(&self.scheduler.engine().state).into_iter().next()?;
        Some(Finding::new(Severity::Warning, "Overpromised", first.to_string(), Overpromise::REMEDY))
    }

    fn faulty_policies(&self) -> Vec<Finding> {
        let cache = self.scheduler.cache();
        let heroes = cache.heroes.policies.iter().filter_map(|(name, (meta, _))| {
            let (code, problem) = hero_fault(cache, name, self.now)?;
            let finding = Finding::new(Severity::Error, code, problem, "Correct the policy, or delete it.");
            Some(finding.about([Subject::new(Kind::HeroPolicy.name(), &meta.key)]))
        });
        let flavors = cache.all_queueing(Kind::ResourceFlavor).filter_map(|(meta, object)| {
            let Queueing::Flavor(flavor) = object else { return None };
            let Reason { code, why } = flavor.validation_error.as_ref()?;
            let remedy = "Change the flavor. Until then Tutti starts nothing in a ClusterQueue that lists it.";
            let finding = Finding::new(Severity::Error, code.as_str(), why.to_string(), remedy);
            Some(finding.about([Subject::new(Kind::ResourceFlavor.name(), &meta.key)]))
        });
        let network = cache.network_fault().map(|fault| {
            let remedy = "Correct the HyperNodes. Until then Tutti starts no gang that has a networkTopology.";
            Finding::new(Severity::Error, Code::Invalid.as_str(), fault, remedy)
        });
        heroes.chain(flavors).chain(network).collect()
    }

    fn faulty_pools(&self) -> Vec<Finding> {
        let finding = |pool: PoolCensus<'_>| {
            let finding = match pool.unsupported {
                Some(field) => {
                    let problem = format!(
                        "Tutti can't honour {field} of these ResourceSlices, so it allocates none of their pools' devices."
                    );
                    let remedy = "Switch that feature off in the driver, or leave these devices to another scheduler.";
                    Finding::new(Severity::Warning, Code::Unsupported.as_str(), problem, remedy)
                }
                None => {
                    let problem = "The pools of these ResourceSlices are incomplete or inconsistent, so Tutti allocates none of their devices.";
                    Finding::new(
                        Severity::Warning,
                        "IncompletePool",
                        problem,
                        "If that lasts, look at the driver's log.",
                    )
                }
            };
            finding.about(
                pool.slices.into_iter().map(|name| Subject::new(Kind::ResourceSlice.name(), &ObjectKey::global(name))),
            )
        };
        self.scheduler.cache().devices.census().filter(|pool| !pool.is_usable).map(finding).collect()
    }

    fn refused_gangs(&mut self) -> Vec<Finding> {
        let gangs = self
            .scheduler
            .waiting_gangs()
            .into_iter()
            .filter(|waiting_gang| self.scope.manages(&waiting_gang.key.key.namespace));
        let refusals = gangs.filter_map(|gang| {
            let finding = refusal(self.scheduler.reason(&gang.key)?)?;
            Some(finding.about([Subject::new(gang.key.kind.name(), &gang.key.key)]))
        });
        refusals.collect()
    }
}

/// Only the reasons that don't pass by waiting. A faulty queue has a finding of its own.
fn refusal(Reason { code, why }: Reason) -> Option<Finding> {
    let detail = why.to_string();
    let (severity, remedy) = match code {
        Code::Invalid => (Severity::Error, "Correct the manifest that it comes from."),
        Code::Unsupported => (
            Severity::Error,
            "Change the manifest that it comes from, or leave its namespace out of managedNamespaces.",
        ),
        Code::QueueNotFound | Code::NotPermitted => {
            (Severity::Error, "Give it a queue that it may use. `tutti queues` lists them all.")
        }
        Code::PodGroupNotFound => (Severity::Warning, "Create the PodGroup, unless its controller is about to."),
        Code::NeverFits => (Severity::Warning, "Change what it asks for, or give its queue and nodes what they lack."),
        _ => return None,
    };
    Some(Finding::new(severity, code.as_str(), detail, remedy))
}

fn unqueued_service() -> Finding {
    let problem = "These name a queue, but their pods go to the default scheduler, and start whatever quota is left.";
    let remedy =
        "Once Tutti's webhook runs, use `kubectl rollout restart` on a service, and change anything in a CronJob.";
    Finding::new(Severity::Warning, "NotQueued", problem, remedy)
}

fn other_scheduler(name: &str) -> Finding {
    let problem = format!("Their pods name the scheduler {name}, so Tutti would leave them to that one.");
    let remedy = format!("Change schedulerName in their manifests, or stop {name} and add it to schedulerNames.");
    Finding::new(Severity::Warning, "OtherScheduler", problem, remedy)
}
