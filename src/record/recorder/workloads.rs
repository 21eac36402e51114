//! The tables `workloads` and `evictions`: what each gang is, when it was submitted, started and ended, and what stopped it.

use std::time::Duration;

use rusqlite::params;
use serde_json::Value;

use super::ChangeTime;
use crate::api::{Kind, Meta, WorkloadKey};
use crate::cache::{
    Cache, Demand, Gang, Stage, backfill_terms, charged_queue, demand_of, gang_priority, is_background, pods_due,
    queue_name, readiness_of, user_of,
};
use crate::model::{GangId, HashMap, HashSet, Name, PODS, Time, format_amount};
use crate::record::Record;

/// The pods of one eviction are seen to go within this time of each other.
const ONE_EVICTION: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Workloads(HashMap<GangId, Row>);

/// A gang's row, as far as it is needed to keep it up to date.
#[derive(Default)]
pub struct Row {
    pub id: i64,
    /// The object that the row is named after.
    owner: Option<(Kind, Meta)>,
    pub description: Description,
    /// The gang's revision when its demand was last worked out.
    revision: Option<u64>,
    pub has_runs: bool,
    has_started: bool,
    has_ended: bool,
    last_eviction: Option<Time>,
    /// Whether its last pod to go was evicted, so that it is expected back.
    pub is_evicted: bool,
    /// Whether its pods have turned out to be another gang's.
    pub is_abandoned: bool,
}

#[derive(Clone, Default, PartialEq)]
pub struct Description {
    user: Option<Name>,
    pub queue: Name,
    named_queue: Name,
    priority: i32,
    min_members: u32,
    max_runtime: Option<Duration>,
    is_preemptible: bool,
    pub is_background: bool,
    demand: Demand,
}

impl Workloads {
    pub fn of(&mut self, gang: Option<GangId>) -> Option<&mut Row> {
        self.0.get_mut(&gang?)
    }

    pub fn forget(&mut self, gang: GangId) {
        self.0.remove(&gang);
    }

    /// Makes sure that the gang has a row, and that the row says what the gang is. Call it before its runs are written.
    pub fn describe(&mut self, record: &Record, cache: &Cache, id: GangId, moment: ChangeTime) -> rusqlite::Result<()> {
        let Some(gang) = cache.gang(id) else { return Ok(()) };
        let owner = owner_of(cache, gang);
        let mut known = match self.0.remove(&id) {
            Some(row) => Some(row),
            None => Row::find(record, cache, gang, owner)?,
        };
        if let Some(earlier) = known.take_if(|row| row.is_of_earlier_work(gang, owner)) {
            earlier.end(record, moment)?;
        }
        let mut row = match known {
            Some(row) => row,
            None if is_expected(cache, gang) || !gang.members.is_empty() => Row::insert(record, cache, gang, moment)?,
            None => return Ok(()),
        };
        if !row.has_ended {
            row.update(record, cache, gang, moment)?;
        }
        self.0.insert(id, row);
        Ok(())
    }

    /// Notes that the gang has started or ended. Call it after its runs are written.
    pub fn settle(&mut self, record: &Record, cache: &Cache, id: GangId, moment: ChangeTime) -> rusqlite::Result<()> {
        let Some((gang, row)) = cache.gang(id).zip(self.0.get_mut(&id)).filter(|(_, row)| !row.has_ended) else {
            return Ok(());
        };
        if !row.has_started && !gang.members.is_empty() && readiness_of(cache, gang).has_min_members {
            row.has_started = row.start(record, 1)?;
        }
        let has_owner = gang.group.is_some() || cache.owners(gang).any(|(_, owner)| !owner.finished);
        let awaits_pods = match cache.owners(gang).next() {
            Some(_) => is_expected(cache, gang),
            None => has_owner && (row.is_evicted || !row.has_started && !row.has_runs),
        };
        if !awaits_pods && !has_pods_left(cache, gang) {
            row.end(record, moment)?;
            row.has_ended = true;
        }
        Ok(())
    }

    /// Those that an earlier recorder saw last.
    pub fn close_vanished(&self, record: &Record, moment: ChangeTime) -> rusqlite::Result<()> {
        let present: HashSet<i64> = self.0.values().map(|row| row.id).collect();
        let open = record.rows("SELECT id FROM workloads WHERE ended IS NULL", [], |row| row.get(0))?;
        let mut vanished = open.into_iter().filter(|id| !present.contains(id));
        vanished.try_for_each(|id| Row { id, has_started: true, ..Row::default() }.end(record, moment))
    }
}

/// The object that its user made. A group of plain pods has none.
fn owner_of<'a>(cache: &'a Cache, gang: &'a Gang) -> Option<(Kind, &'a Meta)> {
    cache.event_target(gang).filter(|_| !gang.key.is_pod_group())
}

/// Whether an owner is still to make pods for it.
fn is_expected(cache: &Cache, gang: &Gang) -> bool {
    match gang.group.as_deref() {
        Some((_, group)) if cache.owners(gang).next().is_none() => group.has_yet_to_start(),
        _ if gang.sets.is_empty() => cache.jobs_of(gang).any(|(_, job)| !job.finished),
        _ => cache.owners(gang).all(|(_, owner)| !owner.finished),
    }
}

fn has_pods_left(cache: &Cache, gang: &Gang) -> bool {
    gang.tally.sum(&Stage::LIVE) + gang.tally[Stage::OutOfTurn] > 0
        || gang.tally[Stage::Leaving] > 0 && cache.members(gang).any(|(_, entry)| entry.pod.occupies().is_some())
}

impl Row {
    /// The row that an earlier recorder made for the gang.
    fn find(
        record: &Record,
        cache: &Cache,
        gang: &Gang,
        owner: Option<(Kind, &Meta)>,
    ) -> rusqlite::Result<Option<Row>> {
        let newest = |condition: &str, values: &[&dyn rusqlite::ToSql]| {
            let sql = format!(
                "SELECT id, started IS NOT NULL, ended IS NOT NULL, user, queue, named_queue, pods, min_members,
                   (SELECT max(time) FROM evictions WHERE workload = id)
                 FROM workloads WHERE {condition} ORDER BY id DESC LIMIT 1"
            );
            record.row(&sql, values, |row| {
                let text = |column| row.get::<_, String>(column).map(Name::from);
                let description = Description {
                    user: row.get::<_, Option<String>>(3)?.map(Name::from),
                    queue: text(4)?,
                    named_queue: text(5)?,
                    demand: Demand { pods: row.get(6)?, ..Demand::default() },
                    min_members: row.get(7)?,
                    ..Description::default()
                };
                let (id, has_started, has_ended, last_eviction) = (row.get(0)?, row.get(1)?, row.get(2)?, row.get(8)?);
                let owner = owner.map(|(kind, meta)| (kind, meta.clone()));
                Ok(Row { id, owner, description, has_started, has_ended, last_eviction, ..Row::default() })
            })
        };
        if let Some((_, meta)) = owner {
            return newest("uid = ?", &[&meta.uid.as_str()]);
        }
        let key = &gang.key.key;
        let open =
            newest("namespace = ? AND name = ? AND ended IS NULL", &[&key.namespace.as_str(), &key.name.as_str()])?;
        match cache.members(gang).find(|(_, entry)| entry.pod.node.is_some()) {
            Some((_, entry)) => {
                newest("id = (SELECT workload FROM runs WHERE pod_uid = ?)", &[&entry.meta.uid.as_str()])
            }
            None => Ok(open.filter(|_| gang.key.is_pod_group() && !gang.members.is_empty())),
        }
    }

    fn insert(record: &Record, cache: &Cache, gang: &Gang, moment: ChangeTime) -> rusqlite::Result<Row> {
        let of_pods =
            cache.members(gang).filter(|(_, entry)| entry.is_live()).map(|(_, entry)| entry.meta.created).min();
        let created = of_pods.or(cache.members(gang).map(|(_, entry)| entry.meta.created).min());
        let id = record.insert(
            "INSERT INTO workloads (kind, namespace, name, submitted, queue, named_queue, requests, is_background, gpus,
               pods, min_members, priority, is_preemptible) VALUES (?, ?, ?, ?, '', '', '{}', 0, 0, 0, 1, 0, 0)",
            params![
                gang.key.kind.name(),
                gang.namespace().as_str(),
                gang.key.key.name.as_str(),
                created.map_or(moment.now, |created| moment.refine(created))
            ],
        )?;
        Ok(Row { id, ..Row::default() })
    }

    /// A gang goes by a name, which can be used again: for a new owner, or for new pods after the last have ended.
    fn is_of_earlier_work(&self, gang: &Gang, owner: Option<(Kind, &Meta)>) -> bool {
        let has_new_owner = self
            .owner
            .as_ref()
            .zip(owner)
            .is_some_and(|((old_kind, old), (kind, meta))| *old_kind == kind && old.uid != meta.uid);
        has_new_owner || self.has_ended && gang.tally.sum(&Stage::LIVE) > 0
    }

    fn update(&mut self, record: &Record, cache: &Cache, gang: &Gang, moment: ChangeTime) -> rusqlite::Result<()> {
        let has_owner = self.owner.as_ref().is_some_and(|(kind, meta)| match kind.is_workload() {
            true => cache.workload(&WorkloadKey { kind: *kind, key: meta.key.clone() }).is_some(),
            false => cache.owner(gang).is_some(),
        });
        // What is left of a workload that is being deleted says less than the row does.
        if self.owner.is_some() && !has_owner || gang.is_empty() {
            return Ok(());
        }
        // The watches of different kinds are not ordered, so a pod or a part can be seen before its owner.
        let is_new = |(_, meta): &(Kind, &Meta)| self.owner.as_ref().is_none_or(|(_, old)| old.uid != meta.uid);
        let new_owner = owner_of(cache, gang).filter(is_new);
        if let Some((kind, meta)) = new_owner {
            // A PodGroup that is used again is older than this work.
            let is_reused = "SELECT 1 FROM workloads WHERE uid = ?";
            let is_reused = record.row(is_reused, [meta.uid.as_str()], |_| Ok(()))?.is_some();
            let created = (!is_reused).then(|| moment.refine(meta.created));
            record.execute(
                "UPDATE workloads SET uid = ?, kind = ?, name = ?, submitted = coalesce(?, submitted)
                 WHERE id = ?",
                params![meta.uid.as_str(), kind.name(), meta.key.name.as_str(), created, self.id],
            )?;
            self.owner = Some((kind, meta.clone()));
        }

        let description = self.described(cache, gang, new_owner.is_some());
        if description != self.description {
            self.description = description;
            self.write(record)?;
        }
        match new_owner {
            Some(_) => record
                .execute("UPDATE runs SET queue = ? WHERE workload = ?", params![&*self.description.queue, self.id]),
            None => Ok(()),
        }
    }

    fn described(&mut self, cache: &Cache, gang: &Gang, has_new_owner: bool) -> Description {
        let old = &self.description;
        // It costs a pass over the members, so it is not done for each one that goes.
        let size = gang.tally.sum(&Stage::LIVE).max(pods_due(cache, gang));
        let may_have_grown = size >= old.demand.pods && self.revision.replace(gang.revision) != Some(gang.revision);
        let demand = may_have_grown.then(|| demand_of(cache, gang)).filter(|new| new.pods >= old.demand.pods);
        // Nobody moves usage to another account by editing a workload that has it.
        let is_settled = self.has_started && !has_new_owner;
        let is_queued = gang.placed() == 0 && (gang.unbound() > 0 || !gang.paused_jobs.is_empty());
        let named_queue = if is_settled && !is_queued { old.named_queue.clone() } else { queue_name(cache, gang) };
        let queue = match charged_queue(cache, gang) {
            _ if is_settled && !is_queued => old.queue.clone(),
            charged => charged.map_or(named_queue.clone(), |queue| queue.name),
        };
        let terms = backfill_terms(cache, gang);
        let first = cache.members(gang).next();
        Description {
            user: old.user.as_ref().filter(|_| !has_new_owner).or(user_of(cache, gang)).cloned(),
            queue,
            named_queue,
            priority: if gang.members.is_empty() && is_settled { old.priority } else { gang_priority(cache, gang) },
            min_members: readiness_of(cache, gang).size.max(old.min_members).max(1),
            max_runtime: terms.runtime.or(old.max_runtime),
            is_preemptible: terms.preemptible || old.is_preemptible,
            is_background: gang.key.kind == Kind::Pod
                && first.is_some_and(|(_, entry)| is_background(&entry.pod, &cache.config.accelerators)),
            demand: demand.unwrap_or_else(|| old.demand.clone()),
        }
    }

    fn write(&self, record: &Record) -> rusqlite::Result<()> {
        let Description { user, queue, named_queue, priority, min_members, demand, .. } = &self.description;
        let Description { max_runtime, is_preemptible, is_background, .. } = self.description;
        let max_runtime = max_runtime.map(|runtime| Time(0) + runtime);
        record.execute(
            "UPDATE workloads SET user = ?, queue = ?, named_queue = ?, priority = ?, min_members = ?, max_runtime = ?,
               is_preemptible = ?, is_background = ? WHERE id = ?",
            params![
                user.as_deref(),
                queue.as_str(),
                named_queue.as_str(),
                priority,
                min_members,
                max_runtime,
                is_preemptible,
                is_background,
                self.id
            ],
        )?;
        // After a restart it is not known until it is worked out again.
        if demand.requests.iter().next().is_none() {
            return Ok(());
        }
        record.execute(
            "UPDATE workloads SET pods = ?, gpus = ?, requests = ? WHERE id = ?",
            params![demand.pods, demand.gpus, quantities(&demand.requests).to_string(), self.id],
        )
    }

    /// It started when the last pod of its minimum did. It says whether that is known, for which it needs so many runs.
    fn start(&self, record: &Record, fewest_runs: u32) -> rusqlite::Result<bool> {
        let first_runs = "SELECT max(started), count(*) FROM
            (SELECT started FROM runs WHERE workload = ? ORDER BY lost_since IS NOT NULL, started LIMIT ?)";
        let found = record.row(first_runs, params![self.id, self.description.min_members], |row| {
            Ok(row.get::<_, Option<Time>>(0)?.zip(Some(row.get::<_, u32>(1)?)))
        })?;
        let Some((started, _)) = found.flatten().filter(|(_, runs)| *runs >= fewest_runs) else { return Ok(false) };
        // Pods of which one was done before its like had started don't need each other.
        let first_wave =
            "SELECT min(started) FROM runs WHERE workload = ?1 AND outcome = 'Succeeded' AND ended < ?2 + 1000
            AND template IN (SELECT template FROM runs WHERE workload = ?1 AND started = ?2)";
        let first_wave = record.row(first_wave, params![self.id, started], |row| row.get(0))?;
        let started = first_wave.flatten().unwrap_or(started).min(started);
        record.execute("UPDATE workloads SET started = max(?, submitted) WHERE id = ?", params![started, self.id])?;
        Ok(true)
    }

    fn end(&self, record: &Record, moment: ChangeTime) -> rusqlite::Result<()> {
        if self.has_ended {
            return Ok(());
        }
        if self.is_abandoned {
            let unused = "DELETE FROM workloads WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM runs WHERE workload = ?1)";
            record.execute(unused, [self.id])?;
        }
        if !self.has_started {
            self.start(record, self.description.min_members)?;
        }
        record.execute(
            "UPDATE workloads SET ended = max(submitted, coalesce((SELECT max(ended) FROM runs WHERE workload = ?1), ?2))
             WHERE id = ?1",
            params![self.id, moment.end()],
        )
    }

    /// One of its pods, which `started` then, is evicted. The pods that go together make one eviction.
    pub fn evict(&mut self, record: &Record, started: Time, time: Time, cause: &str) -> rusqlite::Result<()> {
        self.is_evicted = true;
        if self.last_eviction.is_some_and(|last| started <= last && time.since(last) < ONE_EVICTION) {
            return Ok(());
        }
        self.last_eviction = Some(time);
        record.execute("INSERT INTO evictions VALUES (?, ?, ?)", params![self.id, time, cause])
    }
}

/// As a container's `requests` have them.
pub fn quantities(requests: &crate::model::Resources) -> Value {
    let amounts = requests.iter().filter(|(name, _)| *name != PODS);
    amounts.map(|(name, amount)| (name.as_str(), format_amount(name, amount))).collect()
}
