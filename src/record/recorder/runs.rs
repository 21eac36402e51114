//! The tables `runs` and `templates`: each pod's time on a node, how it ended, and what it took.

use std::time::Duration;

use rusqlite::params;
use serde_json::{Value, json};

use super::ChangeTime;
use super::watched::BoundPod;
use super::workloads::{Row, Workloads, quantities};
use crate::api::Phase;
use crate::api::json::set_field;
use crate::cache::{Cache, PodEntry, charged_queue, checkpoint_of, flavor_of, gpus_of};
use crate::model::{EvictionCause, GangId, HashMap, HashSet, Name, PodId, Time};
use crate::record::Record;

/// The watch of pods may be so much ahead of the one that shows their workload to be suspended.
const WATCH_LAG: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Runs {
    /// By UID, for every pod in the cache.
    pods: HashMap<Name, TrackedPod>,
    /// The runs whose pods have just been deleted for no known cause.
    deleted: HashMap<GangId, Vec<(Run, Time)>>,
}

#[derive(Default)]
struct TrackedPod {
    gang: Option<GangId>,
    details: BoundPod,
    run: Option<Run>,
    is_over: bool,
}

#[derive(Clone)]
struct Run {
    id: i64,
    started: Time,
    gpus: f64,
    is_evicted: bool,
}

impl Runs {
    pub fn note(&mut self, uid: &Name, mut details: BoundPod) {
        let pod = self.pods.entry(uid.clone()).or_default();
        // A kubelet overwrites what Volcano says.
        details.eviction = details.eviction.or(pod.details.eviction.take());

        pod.details = details;
    }

    /// The pod is new, or has changed.
    pub fn follow(
        &mut self,
        record: &Record,
        cache: &Cache,
        workloads: &mut Workloads,
        id: PodId,
        moment: ChangeTime,
    ) -> rusqlite::Result<()> {
        let Some(entry) = cache.pod(id) else { return Ok(()) };
        let pod = self.pods.entry(entry.meta.uid.clone()).or_default();
        let left = std::mem::replace(&mut pod.gang, entry.gang).filter(|gang| Some(*gang) != entry.gang);
        if let Some(row) = workloads.of(left) {
            row.is_abandoned = true;
        }
        // A pod that its kubelet turns away has had nothing.
        let has_run = entry.pod.node.is_some() && (entry.pod.rare.rejection.is_none() || pod.run.is_some());
        let Some(row) = workloads.of(entry.gang).filter(|_| has_run && !pod.is_over) else { return Ok(()) };
        if pod.run.is_none() {
            pod.open(record, cache, row, entry, moment)?;
        }
        let Some(run) = pod.run.as_mut().filter(|_| !pod.is_over) else { return Ok(()) };
        if left.is_some() {
            let queue = row.description.queue.as_str();
            record.execute("UPDATE runs SET workload = ?, queue = ? WHERE id = ?", params![row.id, queue, run.id])?;
        }
        // Its claims come through a watch of their own.
        let gpus = gpus_of(cache, entry);
        if gpus != run.gpus && gpus > 0.0 && entry.pod.occupies().is_some() && !entry.pod.terminating {
            run.gpus = gpus;
            let template = template_id(record, entry, &pod.details.placement)?;
            record.execute("UPDATE runs SET gpus = ?, template = ? WHERE id = ?", params![gpus, template, run.id])?;
        }
        if entry.pod.terminating && entry.pod.phase != Phase::Succeeded || entry.pod.phase == Phase::Failed {
            pod.blame(record, cache, row, entry, moment)?;
        }
        if entry.pod.has_ended() { self.close(record, row, entry, moment) } else { Ok(()) }
    }

    pub fn close_deleted(
        &mut self,
        record: &Record,
        cache: &Cache,
        workloads: &mut Workloads,
        entry: &PodEntry,
        moment: ChangeTime,
    ) -> rusqlite::Result<()> {
        let pod = self.pods.get_mut(&entry.meta.uid).filter(|pod| !pod.is_over);
        if let Some((pod, row)) = pod.zip(workloads.of(entry.gang)) {
            if moment.blind_since.is_none() {
                pod.blame(record, cache, row, entry, moment)?;
            }
            self.close(record, row, entry, moment)?;
        }
        self.pods.remove(&entry.meta.uid);
        Ok(())
    }

    fn close(&mut self, record: &Record, row: &mut Row, entry: &PodEntry, moment: ChangeTime) -> rusqlite::Result<()> {
        let Some(TrackedPod { run: Some(run), details, is_over, .. }) = self.pods.get_mut(&entry.meta.uid) else {
            return Ok(());
        };
        *is_over = true;
        let outcome = match entry.pod.phase {
            _ if run.is_evicted => "Evicted",
            Phase::Succeeded => "Succeeded",
            _ if entry.pod.terminating => "Deleted",
            Phase::Failed => "Failed",
            _ if moment.blind_since.is_some() => "Unknown",
            _ => "Deleted",
        };
        let ready_until = entry.pod.rare.finished.filter(|date| moment.blind_since.is_some() && *date >= run.started);
        let date = details.finished.or(ready_until).filter(|_| entry.pod.has_ended());
        let ended = date.map_or(moment.end(), |date| moment.refine(date)).max(run.started);
        row.is_evicted = run.is_evicted;
        if let Some(gang) = entry.gang.filter(|_| outcome == "Deleted") {
            self.deleted.entry(gang).or_default().push((run.clone(), ended));
        }
        record.execute("UPDATE runs SET ended = ?, outcome = ? WHERE id = ?", params![ended, outcome, run.id])
    }

    /// Pods that went just before their workload was seen to be suspended were evicted too.
    pub fn blame_suspension(
        &mut self,
        record: &Record,
        cache: &Cache,
        workloads: &mut Workloads,
        gang: GangId,
        moment: ChangeTime,
    ) -> rusqlite::Result<()> {
        if cache.gang(gang).is_none_or(|gang| gang.is_empty()) {
            self.deleted.remove(&gang);
        }
        let Some(deleted) = self.deleted.get_mut(&gang) else { return Ok(()) };
        deleted.drain(..deleted.partition_point(|(_, ended)| moment.now.since(*ended) > WATCH_LAG));
        let Some((cause, row)) = suspension_of(cache, gang).zip(workloads.of(Some(gang))) else { return Ok(()) };
        for (mut run, ended) in self.deleted.remove(&gang).into_iter().flatten() {
            run.evict(record, row, cause, cache.gang(gang).and_then(|gang| checkpoint_of(cache, gang)), ended)?;
            record.execute("UPDATE runs SET outcome = 'Evicted' WHERE id = ?", [run.id])?;
        }
        Ok(())
    }

    /// Those that an earlier recorder saw last.
    pub fn close_vanished(&self, record: &Record, moment: ChangeTime) -> rusqlite::Result<()> {
        let present: HashSet<i64> = self.pods.values().filter_map(|pod| Some(pod.run.as_ref()?.id)).collect();
        let open = record.rows("SELECT id FROM runs WHERE ended IS NULL", [], |row| row.get::<_, i64>(0))?;
        open.into_iter().filter(|id| !present.contains(id)).try_for_each(|id| {
            record.execute(
                "UPDATE runs SET ended = max(?, started), outcome = iif(lost_since IS NULL, 'Unknown', 'Evicted') WHERE id = ?",
                params![moment.end(), id],
            )
        })
    }
}

/// Why the gang's workload is suspended. Kueue doesn't say so on it.
fn suspension_of(cache: &Cache, gang: GangId) -> Option<&'static str> {
    let mut owners = cache.owners(cache.gang(gang)?).map(|(_, owner)| owner);
    let owner = owners.find(|owner| owner.suspended && !owner.finished)?;
    Some(owner.suspended_for.map_or("Suspended", EvictionCause::as_str))
}

impl TrackedPod {
    /// Finds the pod's run, or begins it.
    fn open(
        &mut self,
        record: &Record,
        cache: &Cache,
        row: &mut Row,
        entry: &PodEntry,
        moment: ChangeTime,
    ) -> rusqlite::Result<()> {
        let known = "SELECT id, started, gpus, lost_since IS NOT NULL, ended IS NOT NULL FROM runs WHERE pod_uid = ?";
        let known = record.row(known, [entry.meta.uid.as_str()], |row| {
            Ok((
                Run { id: row.get(0)?, started: row.get(1)?, gpus: row.get(2)?, is_evicted: row.get(3)? },
                row.get::<_, bool>(4)?,
            ))
        })?;
        if let Some((run, is_over)) = known {
            row.has_runs |= !is_over;
            (self.run, self.is_over) = (Some(run), is_over);
            return Ok(());
        }
        // A pod that was made with its node was never scheduled.
        let started = moment.refine(entry.pod.started.unwrap_or(entry.meta.created));
        let gpus = gpus_of(cache, entry);
        let queue = entry.gang.and_then(|gang| charged_queue(cache, cache.gang(gang)?));
        let flavor = flavor_of(cache, entry, queue.as_ref());
        // Each pod of a DaemonSet names its node, and would make a template of its own.
        let template =
            template_id(record, entry, if row.description.is_background { "" } else { &self.details.placement })?;
        row.has_runs = true;
        let id = record.insert(
            "INSERT INTO runs (workload, queue, flavor, gpus, started, template, node, pod, pod_uid)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                row.id,
                row.description.queue.as_str(),
                flavor.as_deref(),
                gpus,
                started,
                template,
                entry.pod.node.as_deref(),
                entry.meta.key.name.as_str(),
                entry.meta.uid.as_str()
            ],
        )?;
        self.run = Some(Run { id, started, gpus, is_evicted: false });
        Ok(())
    }

    /// The pod is stopped before its time. If anything says that it is evicted, that is written down.
    fn blame(
        &mut self,
        record: &Record,
        cache: &Cache,
        row: &mut Row,
        entry: &PodEntry,
        moment: ChangeTime,
    ) -> rusqlite::Result<()> {
        let Some(run) = self.run.as_mut().filter(|run| !run.is_evicted) else { return Ok(()) };
        let is_deleted = entry.pod.terminating || !entry.pod.has_ended();
        let suspension = entry.gang.filter(|_| is_deleted).and_then(|gang| suspension_of(cache, gang));
        let tuttis = entry.pod.eviction().map(|(cause, _)| cause.as_str());
        let Some(cause) = tuttis.or(self.details.eviction.as_deref()).or(suspension) else { return Ok(()) };
        let checkpoint = entry.gang.and_then(|gang| checkpoint_of(cache, cache.gang(gang)?));
        let time =
            self.details.finished.filter(|_| entry.pod.has_ended()).map_or(moment.now, |date| moment.refine(date));
        run.evict(record, row, cause, checkpoint.max(entry.pod.template.terms.checkpoint), time)
    }
}

impl Run {
    fn evict(
        &mut self,
        record: &Record,
        row: &mut Row,
        cause: &str,
        checkpoint: Option<Time>,
        time: Time,
    ) -> rusqlite::Result<()> {
        self.is_evicted = true;
        // Work that has used up its time was not going to get more.
        let saved = if cause == EvictionCause::TimeUp.as_str() { Some(time) } else { checkpoint };
        let lost_since = saved.map_or(self.started, |saved| saved.min(time).max(self.started));
        record.execute("UPDATE runs SET lost_since = ? WHERE id = ?", params![lost_since, self.id])?;
        row.evict(record, self.started, time, cause)
    }
}

/// The row for a pod that asks for as much as this one, and may go to the same nodes.
fn template_id(record: &Record, entry: &PodEntry, placement: &str) -> rusqlite::Result<i64> {
    let mut manifest: Value = serde_json::from_str(placement).unwrap_or_default();
    let uses = entry.devices().into_iter().flat_map(|devices| devices.iter()).flat_map(|claim| &claim.uses);
    // A replay knows no shares or partitions, so each takes a whole card there.
    let cards = uses.filter(|used| !used.is_counted && !used.is_admin).filter_map(|used| used.device.card.as_ref());
    let requests = entry.shape().footprint.requests.plus(&cards.map(|card| (card.resource.clone(), 1)).collect(), 1);
    let container = json!({"name": "main", "resources": {"requests": quantities(&requests)}});
    set_field(&mut manifest, &["spec", "containers"], json!([container]));
    let manifest = manifest.to_string();
    match record.row("SELECT id FROM templates WHERE manifest = ?", [&manifest], |row| row.get(0))? {
        Some(id) => Ok(id),
        None => record.insert("INSERT INTO templates (manifest) VALUES (?)", [&manifest]),
    }
}
