//! From files and flags to a [`Scenario`].

mod changes;
mod devices;
mod limits;
mod manifests;
mod nodes;
mod record;
mod remarks;
mod sources;
mod trace;

pub use changes::{Changes, Edit, NodeModel, ObjectName, RecordFile, Texts, set_at};
pub use limits::NODES as MAX_NODES;
pub use manifests::{RUNTIME_KINDS, SNAPSHOT_KIND, SNAPSHOT_VERSION, is_service};
pub use nodes::NodeBatch;
pub use record::recorded_history;
pub use remarks::Remarks;
pub use trace::{ColumnChoice, parse_iso_date};

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::json;

use self::manifests::{Manifests, apply_default_storage_class, check_namespaces, edit, missing_claims, replace_from};
use self::record::Replay;
use self::sources::Content;
use self::trace::{PodSize, Trace};
use super::scenario::{ClaimedGpus, GangPlan, QueueNames, Scenario};
use crate::api::{Kind, Object, decode_manifest};
use crate::files::InputError;
use crate::model::{Accelerators, Time};
use crate::record::is_record;

/// The date of second 0 if nothing else gives one: 2026-01-01. It is fixed, so that results can be repeated.
const DEFAULT_START: Time = Time(1_767_225_600_000);
const DEFAULT_NAMESPACE: &str = "default";

#[derive(Clone, clap::Args)]
pub struct Inputs {
    /// Manifests (YAML or JSON), snapshots, a record, traces and node lists (CSV, sacct), folders of them, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Add nodes node-0… with that many GPUs, 96 CPUs, 1Ti of memory and 10Ti of disk each, such as 96x8; may be repeated
    #[arg(long, value_name = "COUNTxGPUS")]
    pub nodes: Vec<NodeBatch>,
    /// The date of second 0, such as 2027-01-10T08:00:00Z [default: from the input, else 2026-01-01]
    #[arg(long, value_name = "TIME", value_parser = parse_iso_date)]
    pub now: Option<Time>,
    /// Tell the scheduler each duration, as scheduling.tutti.dev/max-runtime does, so that short gangs can backfill
    #[arg(long)]
    pub declare_runtimes: bool,
    /// Cut a trace's jobs into pods of so many GPUs [default: as many as the largest node has]
    #[arg(long, value_name = "GPUS", value_parser = clap::value_parser!(u32).range(1..))]
    pub gpus_per_pod: Option<u32>,
    /// Read a trace's field from a column of another name, such as num_gpu=Cards or duration_hours=Wall; may be repeated
    #[arg(long = "column", value_name = "FIELD=NAME")]
    pub columns: Vec<ColumnChoice>,
}

pub fn load(inputs: &Inputs, config: Option<&Path>, changes: &Changes) -> Result<(Scenario, Remarks), InputError> {
    let mut remarks = Remarks::default();
    let accelerators = changes.accelerators.clone();
    let added = paths(&changes.added, config, &mut remarks)?;
    let mut paths = paths(&inputs.files, config, &mut remarks)?;
    changes.leave_out(&mut paths)?;
    let first_added = paths.len();
    paths.extend(added);
    let (mut manifests, traces, replay) = read(&paths, &inputs.columns, changes, &mut remarks)?;
    replace_from(&mut manifests, first_added);
    changes
        .edits
        .iter()
        .try_for_each(|(setting, change)| edit(&mut manifests, setting, change, &accelerators, &mut remarks))?;
    manifests.expand_sets(&mut remarks)?;
    let start = inputs
        .now
        .or(replay.as_ref().map(Replay::began))
        .or(manifests.newest())
        .or(trace::first_date(&traces))
        .unwrap_or(DEFAULT_START);
    if let Some(first) = trace::first_date(&traces).filter(|first| inputs.now.is_none() && *first != start) {
        manifests.warn_of_windows(first, start, &mut remarks);
    }
    let is_saved = manifests.has_snapshot();
    check_namespaces(&manifests, &mut remarks);
    manifests.check_priority_classes(&mut remarks);
    manifests.check_queues(start, &mut remarks);
    apply_default_storage_class(&mut manifests);
    let missing_claims = missing_claims(&mut manifests, &mut remarks);
    let missing_classes = manifests.missing_runtime_classes(&mut remarks);
    let defaults = manifests.defaults(&missing_classes);
    let mut nodes = nodes::plan(&manifests.nodes, &inputs.nodes, is_saved || replay.is_some())?;
    let versions = replay.as_ref().map(|replay| replay.follow_objects(&manifests, &mut nodes)).unwrap_or_default();
    changes.more_nodes.iter().try_for_each(|(model, count)| nodes::add_more(&mut nodes, model, *count))?;
    let mut gangs = manifests::gangs(&manifests.workloads, &nodes, &defaults, inputs.declare_runtimes, &mut remarks)?;
    let mut made = devices::slices_of_copies(&nodes, manifests.fixtures());
    if let Some(replay) = &replay {
        made.extend(replay.add_work(inputs.declare_runtimes, &mut gangs)?);
    }
    let counted = devices::equip(&mut nodes, manifests.fixtures().chain(&made), &changes.resources);
    manifests.check_slices(&counted, &nodes, &mut remarks);
    if let Some(first) = traces.first() {
        let size = PodSize::of(&nodes, &counted, &accelerators, inputs.gpus_per_pod, first.source.path, &mut remarks);
        let (resource, shares) = (size.resource.clone(), trace::shares(&traces, &size, &mut remarks));
        trace::add_gangs(traces, size, &defaults, inputs.declare_runtimes, &mut gangs)?;
        if !shares.is_empty() {
            made.extend(devices::share_gpus(&mut nodes, &resource, &shares));
            devices::equip(&mut nodes, manifests.fixtures().chain(&made), &changes.resources);
        }
    }
    let (gangs, recorded_for) = (gangs.joined(), replay.as_ref().map(Replay::length));
    nodes::count_gpus(&mut nodes, &accelerators, &gangs);
    if let Some(device) = nodes::unknown_device(&nodes, &gangs) {
        let problem =
            format!("no node has a GPU; to pack and count {device} as one, configure `accelerators: [{device}]`");
        remarks.warn("unknown device", || InputError::new(&inputs.files[0], problem));
    }
    manifests.check_quota_resources(&nodes, &gangs, &changes.resources, &mut remarks);
    if nodes.is_empty() {
        let problem = "the input has no Node, so nothing can start; add some, such as with --nodes 4x8";
        remarks.warn("no nodes", || InputError::new(&inputs.files[0], problem));
    }
    if gangs.is_empty() {
        let problem = "the input has no PodGroup, Job, Pod or trace, so there is nothing to schedule";
        remarks.warn("no gangs", || InputError::new(&inputs.files[0], problem));
    }
    let fixtures = [manifests.into_fixtures()?, missing_claims, missing_classes, made].concat();
    let fixtures = with_namespaces(manifests::with_claims_bound(fixtures), &gangs);
    let queue_names = QueueNames::new(&fixtures, &gangs);
    let claimed_gpus = ClaimedGpus::new(&fixtures, &accelerators);
    Ok((
        Scenario {
            start,
            is_saved,
            recorded_for,
            claimed_gpus,
            accelerators,
            queue_names,
            fixtures,
            versions,
            nodes,
            gangs,
        },
        remarks,
    ))
}

/// Reads manifests that are to join a live cluster. That has what they lack, so nothing is missed or made up.
pub fn load_additions(files: &[PathBuf], config: Option<&Path>, now: Time) -> Result<(Scenario, Remarks), InputError> {
    let mut remarks = Remarks::default();
    let paths = paths(files, config, &mut remarks)?;
    let (mut manifests, traces, replay) = read(&paths, &[], &Changes::default(), &mut remarks)?;
    manifests.expand_sets(&mut remarks)?;
    if let Some(source) = traces.first().map(|trace| trace.source).or(replay.map(|replay| replay.source)) {
        let problem = "is a trace, which can't be laid over a live cluster; leave it out, or --kubeconfig";
        return Err(InputError::new(source.path, problem));
    }
    let nodes = nodes::plan(&manifests.nodes, &[], false)?;
    let gangs = manifests::gangs(&manifests.workloads, &nodes, &manifests.defaults(&[]), false, &mut remarks)?.joined();
    let fixtures = manifests.into_fixtures()?;
    Ok((
        Scenario {
            start: now,
            is_saved: false,
            recorded_for: None,
            accelerators: Accelerators::default(),
            queue_names: QueueNames::default(),
            claimed_gpus: ClaimedGpus::default(),
            fixtures,
            versions: Vec::new(),
            nodes,
            gangs,
        },
        remarks,
    ))
}

/// With each folder replaced by its files.
pub fn files_of(inputs: &Inputs, config: Option<&Path>) -> Result<Vec<PathBuf>, InputError> {
    paths(&inputs.files, config, &mut Remarks::default())
}

/// The configuration file is left out, so that it may lie in a folder of manifests.
fn paths(named: &[PathBuf], config: Option<&Path>, remarks: &mut Remarks) -> Result<Vec<PathBuf>, InputError> {
    let mut paths = sources::files(named, remarks)?;
    if let Some(config) = config.and_then(|config| config.canonicalize().ok()) {
        paths.retain(|path| named.contains(path) || !path.canonicalize().is_ok_and(|path| path == config));
    }
    Ok(paths)
}

fn read<'a>(
    paths: &'a [PathBuf],
    columns: &[ColumnChoice],
    changes: &Changes,
    remarks: &mut Remarks,
) -> Result<(Manifests<'a>, Vec<Trace<'a>>, Option<Replay<'a>>), InputError> {
    let mut replay = None;
    let mut manifests = Manifests::default();
    let mut tables = Vec::new();
    for (place, path) in paths.iter().enumerate() {
        if is_record(path) && replay.as_ref().is_none_or(|known: &Replay<'_>| known.source.path != path) {
            let (source, contents) =
                (Source { path, place, is_saved: true }, changes.texts.read_record(path)?.contents);
            replay = Some(Replay::read(source, contents, &changes.accelerators, &mut manifests, remarks)?);
            continue;
        }
        let text = changes.texts.read(path)?;
        if paths.len() == 1 && text.trim().is_empty() {
            return Err(InputError::new(path, "is empty"));
        }
        let source = Source { path, place, is_saved: false };
        match Content::of(path, &text, columns) {
            Content::Manifests => manifests.read(source, &text, remarks)?,
            Content::Table => tables.push((source, text)),
        }
    }
    let traces = trace::read(&tables, columns, &mut manifests, remarks)?;
    manifests.settle_snapshot(&changes.accelerators, remarks);
    Ok((manifests, traces, replay))
}

/// A file, and its place among the files.
#[derive(Clone, Copy)]
struct Source<'a> {
    path: &'a Path,
    place: usize,
    /// Whether the object is one of a snapshot's.
    is_saved: bool,
}

impl Source<'_> {
    /// As messages name it.
    fn name(&self) -> String {
        InputError::new(self.path, "").file
    }
}

/// The gangs of each file, in input order.
#[derive(Default)]
struct GangsByFile(Vec<Vec<GangPlan>>);

impl GangsByFile {
    fn of(&mut self, source: Source<'_>) -> &mut Vec<GangPlan> {
        if self.0.len() <= source.place {
            self.0.resize_with(source.place + 1, Vec::new);
        }
        &mut self.0[source.place]
    }

    fn joined(self) -> Vec<GangPlan> {
        let mut files = self.0.into_iter();
        // Growing the first list saves a copy of what is usually the only one.
        let mut gangs = files.next().unwrap_or_default();
        gangs.extend(files.flatten());
        gangs
    }
}

/// Adds the namespaces that are used but not defined.
fn with_namespaces(mut fixtures: Vec<Object>, gangs: &[GangPlan]) -> Vec<Object> {
    let keys = gangs.iter().map(|gang| &gang.key).chain(fixtures.iter().map(|object| &object.meta.key));
    let mut missing = BTreeSet::new();
    missing.extend(keys.map(|key| key.namespace.clone()).filter(|namespace| !namespace.is_empty()));
    for namespace in fixtures.iter().filter(|object| object.kind() == Kind::Namespace) {
        missing.remove(&namespace.meta.key.name);
    }
    fixtures.extend(missing.into_iter().map(|name| {
        let manifest = json!({"metadata": {"name": name, "labels": {manifests::NAMESPACE_LABEL: name}}});
        decode_manifest(Kind::Namespace, &manifest).expect("a name is all that a Namespace needs")
    }));
    fixtures
}
