//! Keeps gangs out of line that can never fit, before the loop pays for a plan of their pods.

use crate::cache::Cache;
use crate::engine::Engine;
use crate::model::{Code, GangId, Reason};
use crate::scheduler::Scheduler;

/// A wide Job that can do with fewer pods is planned with at most twice as many as could fit.
pub(in crate::scheduler) fn most_worth_planning(cache: &Cache, engine: &mut Engine, id: GangId, allowed: u32) -> u32 {
    let Some(gang) = cache.gang(id).filter(|_| allowed > 0) else { return 0 };
    let mut most = allowed.min(cache.pods_due(gang));
    while let Some(half) = cache.wide_part(gang, most / 2)
        && engine.would_never_fit(id, &half).is_some()
    {
        most /= 2;
    }
    most
}

impl Scheduler {
    /// Says whether a gang that wants room is to stay out of line, because it or a later stage can never fit.
    pub(in crate::scheduler) fn check_size(&mut self, id: GangId, wants_room: bool, planned: bool) -> bool {
        let (Some(gang), lifecycle) = (self.cache.gang(id), &mut self.lifecycles[id]) else { return false };
        lifecycle.oversized.take_if(|known| !wants_room || known.0 != gang.revision);
        let is_judged = lifecycle.oversized.is_some() || lifecycle.is_submitted_at(gang.revision);
        if wants_room && !is_judged && (planned || gang.is_job_set()) && self.cache.hero_role(gang).policy().is_none() {
            let reason = self.cache.prerequisites(gang, planned).into_iter().find_map(|(role, request)| {
                let reason = self.engine.would_never_fit(id, &request)?;
                let Some(role) = role else { return Some(reason) };
                let detail =
                    format!("nothing is started, because the later stage {role} could not follow: {}", reason.detail);
                Some(Reason { more_nodes_would_help: false, ..Reason::new(Code::NeverFits, detail) })
            });
            lifecycle.oversized = reason.map(|reason| Box::new((gang.revision, reason)));
        }
        lifecycle.oversized.is_some()
    }

    /// Says whether there was any gang to look at again.
    pub(in crate::scheduler) fn recheck_oversized(&mut self) -> bool {
        let gangs = self.oversized.due(self.now, self.engine.nodes_revision());
        for &id in &gangs {
            self.lifecycles[id].oversized = None;
            self.cache.mark_dirty(id);
        }
        !gangs.is_empty()
    }
}
