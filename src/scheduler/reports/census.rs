//! What the metrics ask of the scheduler. No decision depends on it.

use crate::api::{Kind, ObjectKey};
use crate::cache::{Gang, Stage};
use crate::engine::QueueUsage;
use crate::model::{Amount, GangId, Name, PodId, QueueKey, QueueKind, QuotaLine, Time};
use crate::scheduler::gang::phase::GangPhase;
use crate::scheduler::{GangCounts, Scheduler};

/// Why a gang has pods on nodes, and is not whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Partial {
    Binding,
    /// It has lost a member, and waits for the replacement.
    Replacing,
    /// The same, within a hero's longer limit.
    Recovering,
    /// No replacement came, and the others run on.
    RunningOn,
    Evicting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossCause {
    Preempted,
    Hero,
    BindFailed,
    MemberLost,
    PodsNotReady,
    TimeUp,
    Drained,
    Overran,
    OverQuota,
}

/// Pods that one decision takes from one gang.
#[derive(Debug)]
pub struct Loss {
    pub queue: Option<QueueKey>,
    pub cause: LossCause,
    pub pods: u32,
    /// Accelerators times milliseconds, since each pod's start or the gang's checkpoint.
    pub work: Amount,
}

pub struct GangReading {
    pub queue: Option<QueueKey>,
    pub counts: GangCounts,
    /// With the time since which it has been so.
    pub partial: Option<(Partial, Time)>,
}

impl Scheduler {
    fn partial(&self, gang: &Gang, phase: GangPhase) -> Option<Partial> {
        match phase {
            GangPhase::Pending | GangPhase::Running => None,
            GangPhase::Binding => (gang.tally[Stage::Bound] > 0).then_some(Partial::Binding),
            GangPhase::Recovering if self.cache.hero_role(gang).hero().is_some() => Some(Partial::Recovering),
            GangPhase::Recovering => Some(Partial::Replacing),
            GangPhase::Degraded => Some(Partial::RunningOn),
            GangPhase::Evicting => Some(Partial::Evicting),
        }
    }

    /// Call it before the pods are evicted. Without `pods`, the gang goes whole.
    pub(in crate::scheduler) fn count_loss(&mut self, id: Option<GangId>, pods: Option<&[PodId]>, cause: LossCause) {
        let gang = id.and_then(|id| self.cache.gang(id));
        let members = gang.into_iter().filter(|_| pods.is_none()).flat_map(|gang| &gang.members);
        let entries = members.chain(pods.unwrap_or_default()).filter_map(|&pod| self.cache.pod(pod));
        let checkpoint =
            gang.and_then(|gang| self.cache.admission_terms(gang, &self.cache.readiness(gang), false).checkpoint);
        let mut loss = Loss { queue: id.and_then(|id| self.existing_queue(id)), cause, pods: 0, work: 0 };
        for entry in entries.filter(|entry| entry.stage() == Stage::Bound && (entry.ours || pods.is_some())) {
            let ran = self.now.since(entry.pod.started.max(checkpoint).unwrap_or(self.now)).as_millis() as Amount;
            let gpus = self.config.accelerators.count(&entry.shape().footprint.requests);
            loss.work = loss.work.saturating_add(gpus.saturating_mul(ran));
            loss.pods += 1;
        }
        self.output.losses.push(loss);
    }

    /// The gang's queue, if that exists. A user can name any, in a label or in a pod's record of its charge.
    pub fn existing_queue(&self, id: GangId) -> Option<QueueKey> {
        let queue = self.cache.charged_queue(self.cache.gang(id)?)?;
        let Some(kind) = Kind::of_queue(queue.kind) else { return Some(built_in()) };
        self.cache.queueing(kind, &ObjectKey::global(&queue.name)).map(|_| queue)
    }

    /// When it was queued, or last ran whole.
    pub fn waiting_since(&self, id: GangId) -> Option<Time> {
        let gang = self.cache.gang(id)?;
        // Without its PodGroup, a gang has only its pods to go by.
        let of_pod = || self.cache.members(gang).next().map(|(_, entry)| entry.meta.created);
        let queued = if self.cache.owner(gang).is_some() { self.cache.queued_at(gang) } else { of_pod()? };
        Some(queued.max(self.lifecycles.get(id)?.phase.ran_until().unwrap_or_default()))
    }

    /// `None` for a gang that is gone, over, or not Tutti's.
    pub fn read_gang(&self, id: GangId) -> Option<GangReading> {
        let gang = self.cache.gang(id).filter(|gang| self.cache.is_in_charge_of(gang))?;
        let counts = self.counts(id, gang);
        let phase = &self.lifecycles.get(id)?.phase;
        let partial = self.partial(gang, phase.get()).map(|partial| (partial, phase.since()));
        let matters = counts != GangCounts::default() || partial.is_some();
        matters.then(|| GangReading { queue: self.existing_queue(id), counts, partial })
    }

    /// Every queue, without the resources and flavors that only pods have named. It costs no pass over the gangs.
    pub fn read_queues(&mut self) -> Vec<(QueueKey, Vec<QuotaLine>)> {
        let usage = self.engine.usage();
        let is_flavor = |name: &Name| {
            name.is_empty() || self.cache.queueing(Kind::ResourceFlavor, &ObjectKey::global(name)).is_some()
        };
        let is_real = |line: &&QuotaLine| {
            line.nominal.is_some_and(|amount| amount > 0)
                || self.engine.is_offered(&line.resource) && is_flavor(&line.flavor)
        };
        let read = |queue_usage: &QueueUsage| {
            (queue_usage.key.clone(), queue_usage.lines.iter().filter(is_real).cloned().collect())
        };
        let mut queues: Vec<_> =
            usage.iter().filter(|queue_usage| queue_usage.key.kind != QueueKind::BuiltIn).map(read).collect();
        queues.push(
            usage
                .iter()
                .find(|queue_usage| queue_usage.key == built_in())
                .map_or_else(|| (built_in(), Vec::new()), read),
        );
        queues
    }
}

fn built_in() -> QueueKey {
    QueueKind::BuiltIn.named("default")
}
