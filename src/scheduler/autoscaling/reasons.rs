//! What a waiting gang's reason says about asking for nodes.

use super::requests::{config_for, failures, own_requests};
use super::workloads::bar_to_resuming;
use crate::api::RequestState;
use crate::cache::checks_of;
use crate::messages::{InFlavors, Note, Reason, Why};
use crate::model::{Code, GangId, MAX_ASKING_PODS, NoScaleUp};
use crate::scheduler::context::Context;

/// For the reason of a gang that is in line.
pub fn with_scale_up(cx: &Context, id: GangId, reason: Reason) -> Reason {
    let Some(gang) = cx.cache.gang(id).filter(|_| cx.engine.scale_ups.is_on()) else { return reason };
    let own = own_requests(&cx.cache, gang);
    if let Some(scale_up) = cx.engine.scale_ups.get(id).filter(|scale_up| scale_up.count() > 0) {
        let request = own.iter().rfind(|own| own.is_for(scale_up));
        let says = request.filter(|own| matches!(own.request.state, RequestState::Doubtful | RequestState::Accepted));
        let says = says.map(|own| own.request.message.clone()).filter(|message| !message.is_empty());
        let refusal = cx.lifecycles.get(id).and_then(|lifecycle| lifecycle.asking.as_ref()?.refusal.clone());
        let asking = cx.lifecycles.get(id).and_then(|lifecycle| lifecycle.asking.as_ref());
        let ordered = asking
            .and_then(|asking| asking.ordered.as_ref())
            .filter(|_| config_for(&cx.cache, gang, scale_up).is_some());
        let reason = Reason::from(Why::AsksForNodes {
            count: scale_up.count(),
            flavors: InFlavors::of(&scale_up.flavors),
            request: ordered.or(request.map(|own| &own.meta.key)).map(|key| key.name.clone()),
            since: scale_up.since,
            reason,
        });
        return refusal.or(says).into_iter().fold(reason, |reason, problem| reason.with(Note::RequestSays { problem }));
    }
    let failure = failures(cx, id, gang, &own).pop().filter(|failure| failure.until > cx.now);
    let lacks_nodes = reason.why.more_nodes_would_help();
    let note = match (failure, cx.engine.scale_ups.refusal(&cx.engine.pending, id, cx.now)) {
        (Some(failure), _) => Note::RequestFailed {
            request: failure.own.meta.key.name.clone(),
            problem: failure.own.problem(),
            until: failure.until,
        },
        (_, Some(NoScaleUp::Backoff { flavors, until })) => {
            Note::NodesDidNotCome { flavors: InFlavors::of(&flavors), until }
        }
        (_, Some(NoScaleUp::QuotaAskedFor)) if lacks_nodes => Note::QuotaAskedFor,
        (_, Some(NoScaleUp::TooManyPods)) if lacks_nodes => Note::TooManyPodsAsk { most: MAX_ASKING_PODS },
        _ if reason.code == Code::NeverFits
            && lacks_nodes
            && checks_of(&cx.cache, gang).is_empty()
            && let Some(bar) = bar_to_resuming(cx, id) =>
        {
            bar
        }
        _ => return reason,
    };
    reason.with(note)
}
