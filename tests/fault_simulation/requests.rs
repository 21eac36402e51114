//! A request's way to the API server, and its answer's way back.

use std::time::Duration;
use tutti::cache::ClaimWrite;

use serde_json::Value;
use tutti::api::Kind;
use tutti::model::{NodeHold, PODS};
use tutti::request::{Verb, Write};
use tutti::scheduler::{Action, ActionId, Input, Outcome};
use tutti::status::WriteId;

use crate::agenda::Event;
use crate::api_server::{condition, set_condition};
use crate::history::History;
use crate::oracle::Knowledge;
use crate::plot::{index_of, one_in};
use crate::storms::Mishap;
use crate::tally::Count;

pub const TIMEOUT: Duration = Duration::from_secs(10);

pub enum Request {
    Action(Action),
    Status(Write),
}

/// Who waits for the answer.
pub enum Caller {
    Scheduler(ActionId),
    Reporter(WriteId),
}

pub struct Flight {
    request: Request,
    /// `None` if it has been given another answer.
    caller: Option<Caller>,
    mishap: Option<Mishap>,
    epoch: u32,
    knowledge: Knowledge,
    /// A hold is patched onto the version of its node that was read for it.
    node_version: Option<Value>,
}

pub struct Reply {
    caller: Caller,
    outcome: Outcome,
    epoch: u32,
}

fn kind_of(action: &Action) -> Kind {
    match action {
        Action::Suspend { kind, .. } | Action::Resume { kind, .. } | Action::Warn { kind, .. } => *kind,
        Action::Pause { kind, .. } | Action::SetNodeSelectors { kind, .. } => *kind,
        Action::Order { .. } | Action::Cancel { .. } => Kind::ProvisioningRequest,
        Action::Publish { .. } => Kind::HeroPolicy,
        Action::Hold { .. } => Kind::Node,
        Action::Claim { write, .. } if !matches!(write, ClaimWrite::NameInPod(_)) => Kind::ResourceClaim,
        _ => Kind::Pod,
    }
}

fn is_event(write: &Write) -> bool {
    matches!(write.verb, Verb::Create | Verb::Apply)
}

pub fn describe(action: &Action) -> String {
    let name = &action.object().key.name;
    match action {
        Action::Bind { node, .. } => format!("Bind {name} to {node}"),
        Action::Suspend { cause, .. } => format!("Suspend {name}: {cause}"),
        Action::Publish { status, .. } => format!("Publish {:?}: {}", status.phase, status.message),
        Action::Hold { hold: Some(NodeHold { is_tainted, is_spare, room, .. }), .. } => {
            format!("Hold {name}: tainted {is_tainted}, spare {is_spare}, for {} pods", room.get(PODS))
        }
        Action::Hold { hold: None, .. } => format!("Hold {name}: none"),
        Action::Claim { write, .. } => format!("Claim {name}: {:.12}", format!("{write:?}")),
        Action::Warn { notice, .. } => format!("Warn {name}: {}", notice.is_some()),
        _ => format!("{} {name}", format!("{action:?}").split(' ').next().unwrap_or_default()),
    }
}

impl History {
    pub fn send(&mut self, request: Request, caller: Caller, knowledge: Knowledge) {
        let (mishap, now, soon) = (self.draw_mishap(), self.now(), self.in_millis(1..60));
        let unknown = |error: &str| Outcome::Unknown(error.into());
        let pause = Duration::from_secs(self.rng.u64(1..=3));
        let (arrival, early_reply, count) = match mishap {
            None | Some(Mishap::Race) => (Some(soon), None, None),
            Some(Mishap::Conflict) => (Some(soon), None, Some(Count::Conflicts)),
            Some(Mishap::Throttled) => (None, Some((soon, Outcome::Unavailable(pause))), Some(Count::Throttles)),
            Some(Mishap::Failed) => (None, Some((soon, unknown("500"))), Some(Count::ServerErrors)),
            Some(Mishap::FailedAfterCommit) => (Some(soon), Some((soon, unknown("500"))), Some(Count::ServerErrors)),
            Some(Mishap::ReplyLost) => {
                (Some(soon), Some((now + TIMEOUT, unknown("timeout"))), Some(Count::LostReplies))
            }
            Some(Mishap::Late) => (
                Some(self.in_millis(5_000..25_000)),
                Some((now + TIMEOUT, unknown("timeout"))),
                Some(Count::LateWrites),
            ),
        };
        let mut node_version = None;
        if let Request::Action(action) = &request {
            self.note(|| {
                format!("sent: {}{}", describe(action), mishap.map_or(String::new(), |mishap| format!(" [{mishap:?}]")))
            });
            self.oracle.see_sent(action, knowledge);
            node_version = self.version_of_node(action);
        }
        if let (Request::Status(write), Some((at, Outcome::Unknown(_)))) = (&request, &early_reply)
            && !is_event(write)
        {
            self.oracle.note_unanswered_status(*at);
        }
        if let Some(count) = count {
            self.oracle.tally.note(count);
            self.oracle.excuse_until(arrival.max(early_reply.as_ref().map(|(at, _)| *at)).unwrap_or(now) + pause);
        }
        let (mut caller, epoch) = (Some(caller), self.epoch);
        let reply = early_reply.and_then(|(at, outcome)| Some((at, Reply { caller: caller.take()?, outcome, epoch })));
        if let Some(at) = arrival {
            self.oracle.writes_under_way += usize::from(matches!(request, Request::Action(_)));
            self.agenda
                .add(at, Event::Arrive(Box::new(Flight { request, caller, mishap, epoch, knowledge, node_version })));
        }
        reply.into_iter().for_each(|(at, reply)| self.agenda.add(at, Event::Reply(Box::new(reply))));
    }

    fn version_of_node(&self, action: &Action) -> Option<Value> {
        let Action::Hold { node, .. } = action else { return None };
        Some(self.api.get(Kind::Node, &node.key.name)?["metadata"]["resourceVersion"].clone())
    }

    /// A dead scheduler's requests still land, but only until its successor starts. The Lease leaves time for that.
    pub fn arrive(&mut self, flight: Flight) {
        self.oracle.writes_under_way -= usize::from(matches!(flight.request, Request::Action(_)));
        if flight.epoch != self.epoch {
            return;
        }
        let outcome = match &flight.request {
            Request::Action(action) => {
                let outcome = self.perform(action, &flight);
                self.note(|| format!("done: {}: {outcome:?}", describe(action)));
                outcome
            }
            Request::Status(write) if is_event(write) => {
                let event = &write.body;
                self.note(|| {
                    format!("Event: {} {} {}", event["involvedObject"]["name"], event["reason"], event["message"])
                });
                self.oracle.see_event(event, flight.knowledge.at);
                Outcome::Done
            }
            Request::Status(write) => {
                self.note(|| format!("status: {} {}", write.path, write.body["status"]["conditions"][0]["message"]));
                self.api.write(write)
            }
        };
        if let Some(caller) = flight.caller {
            let soon = self.in_millis(1..40);
            self.agenda.add(soon, Event::Reply(Box::new(Reply { caller, outcome, epoch: self.epoch })));
        }
    }

    fn perform(&mut self, action: &Action, flight: &Flight) -> Outcome {
        let (kind, name) = (kind_of(action), action.object().key.name.as_str());
        let exists = self.api.get(kind, name).is_some();
        if exists && flight.mishap == Some(Mishap::Conflict) {
            self.api.change(kind, name, |_| {});
        }
        match action {
            Action::Hold { .. } if self.version_of_node(action) != flight.node_version => return Outcome::Stale,
            Action::Bind { .. } if self.oracle.is_vetoed(name) => return Outcome::Refused("denied by policy".into()),
            Action::Bind { node, .. } if flight.mishap == Some(Mishap::Race) => {
                self.intrude_on(index_of(node));
                self.absorb();
            }
            Action::Claim { write: ClaimWrite::Allocate(new, _), .. } if flight.mishap == Some(Mishap::Race) => {
                self.oracle.tally.note(Count::RacesForDevices);
                self.intrude_on(index_of(&new.result.devices[0].pool.name));
                self.absorb();
            }
            // An eviction is two requests, and the scheduler died between them.
            Action::Evict { .. } if exists && self.replica.is_none() && one_in(&mut self.rng, 2) => {
                let mut target = condition("DisruptionTarget", true, self.now());
                target["reason"] = "PreemptionByScheduler".into();
                self.api.change(kind, name, |pod| set_condition(pod, target));
                return Outcome::Done;
            }
            _ => {}
        }
        let outcome = self.api.perform(action);
        if outcome == Outcome::Done {
            self.oracle.see_performed(action, flight.knowledge, flight.mishap == Some(Mishap::Late));
        }
        outcome
    }

    pub fn hear(&mut self, Reply { caller, outcome, epoch }: Reply) {
        let now = self.now();
        let Some(replica) = self.replica.as_mut().filter(|_| epoch == self.epoch) else { return };
        match caller {
            Caller::Scheduler(id) => self.receive(vec![Input::Done(id, outcome)]),
            Caller::Reporter(receipt) => {
                replica.reports -= 1;
                replica.reporter.done(now, receipt, &outcome);
                self.wake(now);
            }
        }
    }
}
