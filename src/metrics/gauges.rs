//! A census as series.

use std::fmt;

use super::census::{Census, Crowd, Row};
use super::sheet::{Labels, Sheet};
use crate::api::HeroPhase;
use crate::model::{Amount, CPU, Code, QuotaLine};
use crate::scheduler::Partial;

const PARTIAL: [(Partial, &str); 5] = [
    (Partial::Binding, "binding"),
    (Partial::Replacing, "replacing"),
    (Partial::Recovering, "recovering"),
    (Partial::RunningOn, "running_on"),
    (Partial::Evicting, "evicting"),
];
const PHASES: [(HeroPhase, &str); 6] = [
    (HeroPhase::Idle, "Idle"),
    (HeroPhase::Planned, "Planned"),
    (HeroPhase::Draining, "Draining"),
    (HeroPhase::Running, "Running"),
    (HeroPhase::Recovering, "Recovering"),
    (HeroPhase::Blocked, "Blocked"),
];

impl Census {
    pub fn write(&self, sheet: &mut Sheet<'_>) -> fmt::Result {
        self.write_gangs(sheet)?;
        self.write_queues(sheet)?;
        self.write_gpus(sheet)?;
        self.write_devices(sheet)?;
        self.write_heroes(sheet)
    }

    /// As of the scrape, so it grows while nothing changes.
    fn age(&self, crowd: &Crowd) -> f64 {
        let age = crowd.oldest.zip(self.taken).map(|(since, (time, at))| (time + at.elapsed()).since(since));
        age.unwrap_or_default().as_secs_f64()
    }

    fn rows(&self) -> impl Iterator<Item = (Labels<'_, 2>, &Row)> {
        self.queues.iter().map(|(key, row)| {
            let (kind, name) = key.as_ref().map_or(("None", "(none)"), |key| (key.kind.as_str(), &key.name));
            ([("queue_kind", kind), ("queue", name)], row)
        })
    }

    fn write_gangs(&self, sheet: &mut Sheet<'_>) -> fmt::Result {
        let states = self.rows().flat_map(|([kind, name], Row { gangs, .. })| {
            [("waiting", gangs.pending), ("starting", gangs.starting), ("running", gangs.running)]
                .map(|(state, count)| ([kind, name, ("state", state)], count.into()))
        });
        sheet.gauges("tutti_gangs", "Gangs that wait, have room and are starting, or run.", states)?;
        let waiting = || {
            self.rows().flat_map(|([kind, name], row)| {
                let reason = |code: &Option<Code>| ("reason", code.map_or("Undecided", Code::as_str));
                row.waiting.iter().map(move |(code, crowd)| ([kind, name, reason(code)], crowd))
            })
        };
        let counts = waiting().map(|(labels, crowd)| (labels, crowd.count.into()));
        sheet.gauges("tutti_waiting_gangs", "Waiting gangs, by their reason.", counts)?;
        let ages = waiting().map(|(labels, crowd)| (labels, self.age(crowd)));
        sheet.gauges("tutti_oldest_wait_seconds", "How long the oldest of those has waited.", ages)?;

        let partial = || {
            let states = PARTIAL.iter().filter(|_| self.taken.is_some());
            states.map(|(state, name)| ([("state", *name)], self.partial.get(state).copied().unwrap_or_default()))
        };
        let counts = partial().map(|(labels, crowd)| (labels, crowd.count.into()));
        sheet.gauges("tutti_partial_gangs", "Gangs that have pods on nodes, and are not whole.", counts)?;
        let ages = partial().map(|(labels, crowd)| (labels, self.age(&crowd)));
        sheet.gauges("tutti_oldest_partial_gang_seconds", "How long the oldest of those has been in its state.", ages)
    }

    fn write_queues(&self, sheet: &mut Sheet<'_>) -> fmt::Result {
        let histories = || self.rows().filter_map(|(labels, row)| Some((labels, row.history.as_ref()?)));
        let waits = histories().map(|(labels, history)| (labels, history.waits.clone()));
        sheet.family("tutti_wait_duration_seconds", "Time from queueing until the minimum was bound.", waits)?;
        let evictions = histories().map(|(labels, history)| (labels, history.evictions.clone()));
        sheet.family("tutti_queue_evictions", "Times that pods were taken from a gang of the queue.", evictions)?;
        let lost = histories().map(|(labels, history)| (labels, history.lost.clone()));
        sheet.family("tutti_queue_lost_gpu_seconds", "The GPU time that they lost.", lost)?;
        // The first row is for the gangs that have no queue.
        let active = self.rows().skip(1).map(|(labels, row)| (labels, row.is_active.into()));
        sheet.gauges("tutti_queue_active", "0 if the queue is stopped, closed or faulty.", active)?;

        let mut quota = |name, help, amount: fn(&QuotaLine) -> Option<Amount>| {
            let series = self.rows().flat_map(|([kind, queue], row)| {
                row.lines.iter().filter_map(move |line| {
                    let value = amount(line)? as f64 / if line.resource == CPU { 1000.0 } else { 1.0 };
                    Some(([kind, queue, ("flavor", &*line.flavor), ("resource", &*line.resource)], value))
                })
            });
            sheet.gauges(name, help, series)
        };
        quota("tutti_quota_nominal", "What the queue is entitled to now.", |line| line.nominal)?;
        quota("tutti_quota_limit", "The most that the queue can ever use.", |line| line.limit)?;
        quota("tutti_quota_used", "What the queue's pods and holds use.", |line| Some(line.used))?;
        quota("tutti_quota_borrowed", "The part of that which is borrowed.", |line| Some(line.borrowed))
    }

    fn write_devices(&self, sheet: &mut Sheet<'_>) -> fmt::Result {
        let series = self.devices.iter().flat_map(|(driver, counts)| {
            let states = ["allocated", "free", "unusable"].into_iter().zip(counts);
            states.map(move |(state, count)| ([("driver", driver.as_str()), ("state", state)], *count as f64))
        });
        sheet.gauges("tutti_devices", "The devices in ResourceSlices. Each is in one state.", series)
    }

    fn write_gpus(&self, sheet: &mut Sheet<'_>) -> fmt::Result {
        let series = self.gpus.iter().flat_map(|(resource, stock)| {
            [
                ("used", stock.used),
                ("held_for_gang", stock.held_for_gang),
                ("held_for_hero", stock.held_for_hero),
                ("held_as_spare", stock.held_as_spare),
                ("held_for_starving", stock.held_for_starving),
                ("idle", stock.idle),
                ("unavailable", stock.unavailable),
            ]
            .map(|(state, amount)| ([("resource", resource.as_str()), ("state", state)], amount as f64))
        });
        sheet.gauges("tutti_gpus", "The nodes' accelerators. Each is in one state.", series)
    }

    fn write_heroes(&self, sheet: &mut Sheet<'_>) -> fmt::Result {
        let all = || self.heroes.iter().map(|hero_reading| (("policy", hero_reading.policy.as_str()), hero_reading));
        let phases = all().flat_map(|(policy, hero_reading)| {
            PHASES.map(|(phase, name)| ([policy, ("phase", name)], (hero_reading.phase == phase).into()))
        });
        sheet.gauges("tutti_hero_phase", "1 for the HeroPolicy's phase, and 0 for the others.", phases)?;
        let nodes = all().map(|(policy, hero_reading)| ([policy], hero_reading.nodes.into()));
        sheet.gauges("tutti_hero_nodes", "The nodes of its plan, with the spares.", nodes)?;
        let victims = all().map(|(policy, hero_reading)| ([policy], hero_reading.victims as f64));
        sheet.gauges("tutti_hero_victims", "The gangs that its plan has yet to evict.", victims)
    }
}
