//! From a record's workloads to gangs that need as much, for as long.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Replay, replayed};
use crate::api::json::set_field;
use crate::api::{Body, FieldError, Meta, Object, ObjectKey, Phase, Pod, PodGroup, QueueName, QueueSource, Template};
use crate::files::InputError;
use crate::model::{HashMap, Name, Time};
use crate::record::{Contents, Run, Workload};
use crate::simulator::input::manifests::plan_job;
use crate::simulator::input::{GangsByFile, limits};
use crate::simulator::scenario::{
    Defaulting, GangPlan, Makeup, ON_SUBMISSION, Part, PartObject, TraceJob, Work, decode_pod,
};

impl Replay<'_> {
    /// Adds its gangs, and gives the pods that only take room.
    pub fn add_work(&self, declare_runtimes: bool, gangs: &mut GangsByFile) -> Result<Vec<Object>, InputError> {
        let contents = &*self.contents;
        let mut maker =
            GangMaker { contents, declare_runtimes, group: TraceJob::blank_group(), pods: HashMap::default() };
        let refuse = |workload: &Workload, error: FieldError| {
            InputError::new(self.source.path, format!("{} {}: {error}", workload.kind, workload.key))
        };
        let mut uses = HashMap::<ObjectKey, u32>::default();
        uses.extend(gangs.0.iter().flatten().map(|gang| (gang.key.clone(), 1)));
        for workload in replayed(contents) {
            // A name is free again once its workload is deleted, and in a replay both may be there at once.
            let key = match *uses.entry(workload.key.clone()).and_modify(|uses| *uses += 1).or_insert(1) {
                1 => workload.key.clone(),
                number => workload.key.sibling(&format!("{}#{number}", workload.key.name).into()),
            };
            gangs.of(self.source).push(maker.gang(workload, key).map_err(|error| refuse(workload, error))?);
        }

        let mut background = Vec::new();
        for workload in contents.workloads.iter().filter(|workload| workload.is_background) {
            for run in workload.runs.iter().filter(|run| runs_at(run, self.began())) {
                let mut pod = running(&*maker.pod(workload, run).map_err(|error| refuse(workload, error))?, run);
                // No configuration can make it Tutti's, since nothing here would carry out its eviction.
                let template = Arc::make_mut(&mut pod.template);
                (template.scheduler, template.long_running) = ("<background>".into(), true);
                let meta = Meta { key: workload.key.sibling(&run.pod), ..Meta::default() };
                background.push(Object { meta, body: Body::Pod(pod) });
            }
        }
        Ok(background)
    }
}

fn runs_at(run: &Run, time: Time) -> bool {
    run.started <= time && run.ends_after(time)
}

fn running(pod: &Pod, run: &Run) -> Pod {
    Pod { node: Some(run.node.clone()), phase: Phase::Running, ready: true, started: Some(run.started), ..pod.clone() }
}

/// A pod's template, namespace, queue and user, and its workload's priority, runtime and whether it is preemptible.
type Prototype = (i64, Name, Name, Option<Name>, i32, Option<Duration>, bool);

struct GangMaker<'a> {
    contents: &'a Contents,
    declare_runtimes: bool,
    group: Arc<PodGroup>,
    pods: HashMap<Prototype, Arc<Pod>>,
}

impl GangMaker<'_> {
    fn gang(&mut self, workload: &Workload, key: ObjectKey) -> Result<GangPlan, FieldError> {
        let began = self.contents.coverage.began;
        let submit_at = workload.submitted.since(began);
        let runs: Vec<&Run> = workload.runs.iter().filter(|run| run.ends_after(began)).collect();
        let is_uniform = runs.iter().all(|run| run.template == runs[0].template);
        if is_uniform && workload.min_members < workload.pods {
            return self.tasks(workload, key, &runs);
        }

        let first: Vec<&Run> = runs.iter().copied().filter(|run| runs_at(run, began)).collect();
        let mut most = most_at_once(&runs, workload.min_members);
        if workload.started.is_none() {
            // The pods that never got a node are taken to be like those that did.
            most = most.iter().copied().cycle().take(most.len().max(workload.min_members as usize)).collect();
        }
        let comes_placed = first.len() >= most.len() && workload.started <= Some(began);
        let mut members = if comes_placed { first } else { most };
        if members.len() as u64 > limits::PODS_PER_GANG {
            return Err(FieldError::at("")(format!("has more than the limit of {} pods", limits::PODS_PER_GANG)));
        }
        members.sort_by_key(|run| run.template);
        let alike = members.chunk_by(|a, b| a.template == b.template);
        let pods = alike.map(|runs| Ok((self.pod(workload, runs[0])?, runs.len() as u32)));
        let pods = pods.collect::<Result<_, FieldError>>()?;
        let whole = workload.started.filter(|_| !self.ran_apart(&members));
        let leads = if workload.started.is_some() { self.leads(&members, whole) } else { Box::default() };
        let work = Work { duration: Some(self.duration(whole, &runs, &members, &leads)), checkpoint_every: None };
        let job = TraceJob { group: self.group.clone(), pods, leads, declares_runtime: self.declare_runtimes };
        let mut plan = GangPlan { key, submit_at, work, makeup: Makeup::Trace(job) };
        if comes_placed {
            let mut parts = plan.parts_at(submit_at).into_owned();
            let pods = parts
                .iter_mut()
                .filter_map(|part| if let PartObject::Pod(pod) = &mut part.object { Some(pod) } else { None });
            pods.zip(members).for_each(|(pod, run)| pod.found = Some(Box::new(running(&pod.fresh, run))));
            plan.makeup = Makeup::Parts(parts.into());
        }
        Ok(plan)
    }

    /// Pods that don't all need each other are a Job's tasks, each as long as they were on average.
    fn tasks(&self, workload: &Workload, key: ObjectKey, runs: &[&Run]) -> Result<GangPlan, FieldError> {
        let done: Vec<&Run> = runs.iter().copied().filter(|run| run.lost_since.is_none()).collect();
        let tasks = if done.is_empty() { most_at_once(runs, workload.min_members) } else { done };
        let duration = self.duration(None, runs, &tasks, &[]);
        let parallelism = workload.pods.min(tasks.len() as u32);
        let mut template = self.template(workload, runs[0])?;
        set_field(&mut template, &["spec", "priority"], workload.priority);
        let annotations =
            json!({"scheduling.tutti.dev/min-members": workload.min_members.clamp(1, parallelism).to_string()});
        let manifest = json!({
            "metadata": {"name": key.name, "namespace": key.namespace, "annotations": annotations},
            "spec": {"parallelism": parallelism, "completions": tasks.len(), "template": template},
        });
        let meta = Meta { key: key.clone(), created: ON_SUBMISSION, ..Meta::default() };
        let mut plan = plan_job(meta, &manifest, Defaulting::Unchanged, Vec::new())?;
        let rounds = (tasks.len() as u32).div_ceil(parallelism);
        plan.job.queue = queue_of(workload);
        plan.job.terms.user.clone_from(&workload.user);
        plan.job.terms.preemptible = workload.is_preemptible;
        plan.job.terms.runtime =
            self.declare_runtimes.then(|| duration.saturating_mul(rounds)).or(workload.max_runtime);
        let submit_at = workload.submitted.since(self.contents.coverage.began);
        let parts = [Part { submit_at, object: PartObject::Job(Arc::new(plan)) }];
        Ok(GangPlan {
            key,
            submit_at,
            work: Work { duration: Some(duration), checkpoint_every: None },
            makeup: Makeup::Parts(parts.into()),
        })
    }

    fn end(&self, run: &Run) -> Time {
        run.ended.unwrap_or(self.contents.coverage.last_seen)
    }

    /// When it began to work. A pod that waited until its gang was `whole` did nothing before.
    fn start(&self, run: &Run, whole: Option<Time>) -> Time {
        let start = run.started.max(self.contents.coverage.began);
        whole.filter(|whole| *whole < self.end(run)).map_or(start, |whole| whole.max(start))
    }

    /// Whether those that started early ended early too, and so can't have waited for the rest.
    fn ran_apart(&self, members: &[&Run]) -> bool {
        let spread =
            |times: Vec<Time>| times.iter().max().zip(times.iter().min()).map(|(last, first)| last.since(*first));
        let starts = spread(members.iter().map(|run| run.started).collect());
        let ends = spread(members.iter().map(|run| self.end(run)).collect());
        starts.zip(ends).is_some_and(|(starts, ends)| starts > Duration::from_secs(1) && ends > starts / 2)
    }

    /// A gang's pods end one by one, and a small gang may get the first node before a large one gets them all.
    fn leads(&self, members: &[&Run], whole: Option<Time>) -> Box<[Duration]> {
        // After the gang was whole, a replacement's late start says nothing about its end.
        let length = |run: &&Run| self.end(run).since(whole.unwrap_or(self.start(run, None)));
        let lengths = || members.iter().map(length);
        let are_kept = members.iter().all(|run| run.lost_since.is_none());
        let ran_together = members.iter().map(|run| run.started).max() < members.iter().map(|run| self.end(run)).min();
        let longest = lengths().max().filter(|longest| {
            are_kept && (ran_together || whole.is_none()) && lengths().any(|length| length != *longest)
        });
        longest.into_iter().flat_map(|longest| lengths().map(move |length| longest - length)).collect()
    }

    /// How long the members take for the work that the runs did and kept.
    fn duration(&self, whole: Option<Time>, runs: &[&Run], members: &[&Run], leads: &[Duration]) -> Duration {
        let time = |run: &Run, until: Time| until.since(self.start(run, whole));
        let has_gpus = members.iter().any(|run| run.gpus > 0.0);
        let weight = |run: &Run| if has_gpus { run.gpus.max(0.0) } else { 1.0 };
        let kept: f64 = runs
            .iter()
            .map(|run| weight(run) * time(run, run.lost_since.unwrap_or(self.end(run))).as_millis() as f64)
            .sum();
        let spared: f64 = members.iter().zip(leads).map(|(run, lead)| weight(run) * lead.as_millis() as f64).sum();
        let kept = Duration::from_millis(
            ((kept + spared) / members.iter().map(|run| weight(run)).sum::<f64>()).round() as u64,
        );
        // What never came back needed at least as long as it had.
        let came_back = runs.iter().any(|run| run.lost_since.is_none());
        runs.iter().filter(|_| !came_back).map(|run| time(run, self.end(run))).fold(kept, Duration::max)
    }

    fn template(&self, workload: &Workload, run: &Run) -> Result<Value, FieldError> {
        let missing = || FieldError::at("")(format!("the record is damaged: pod {} has no template", run.pod));
        let mut manifest = self.contents.templates.get(&run.template).ok_or_else(missing)?.clone();
        set_field(&mut manifest, &["metadata", "namespace"], workload.key.namespace.as_str());
        Ok(manifest)
    }

    fn pod(&mut self, workload: &Workload, run: &Run) -> Result<Arc<Pod>, FieldError> {
        let Workload { key, named_queue, user, priority, max_runtime, is_preemptible, .. } = workload;
        let prototype = (
            run.template,
            key.namespace.clone(),
            named_queue.clone(),
            user.clone(),
            *priority,
            *max_runtime,
            *is_preemptible,
        );
        if let Some(pod) = self.pods.get(&prototype) {
            return Ok(pod.clone());
        }
        let pod = decode_pod(&self.template(workload, run)?)?;
        let mut template =
            Template { queue: queue_of(workload), priority: Some(*priority), ..Template::clone(&pod.template) };
        (template.terms.user, template.terms.runtime, template.terms.preemptible) =
            (user.clone(), *max_runtime, *is_preemptible);
        // It comes back after an eviction, so its pods are not bare.
        let pod = Arc::new(Pod { template: Arc::new(template), controller: Some(0), ..pod });
        Ok(self.pods.entry(prototype).or_insert(pod).clone())
    }
}

fn queue_of(workload: &Workload) -> Option<QueueName> {
    QueueSource::Trace.named(&workload.named_queue).filter(|queue| queue.name != "default")
}

/// The runs of the moment with the most. A scheduler that knows no gangs may never have had the minimum at once, and
/// then later runs make it up.
fn most_at_once<'a>(runs: &[&'a Run], min_members: u32) -> Vec<&'a Run> {
    // An evicted pod makes way for its replacement, however long it takes to go.
    let kept: Vec<&Run> = runs.iter().copied().filter(|run| run.lost_since.is_none()).collect();
    let runs = if kept.len() >= min_members.max(1) as usize { &kept } else { runs };
    let mut changes: Vec<(Time, i64)> =
        runs.iter().flat_map(|run| [(run.started, 1), (run.ended.unwrap_or(Time(i64::MAX)), -1)]).collect();
    changes.sort_unstable();
    let counts = changes.into_iter().scan(0, |count, (time, change)| {
        *count += change;
        Some((*count, time))
    });
    let peak = counts.max().map_or(Time(0), |(_, time)| time);
    let (mut members, others): (Vec<&Run>, Vec<&Run>) = runs.iter().partition(|run| runs_at(run, peak));
    let lacking = (min_members.max(1) as usize).saturating_sub(members.len());
    members.extend(others.into_iter().rev().take(lacking));
    members
}
