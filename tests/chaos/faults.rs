//! What is done to the cluster. Most faults heal by a timer, so they overlap with the next.

use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::Value;
use tutti_testbed::manifests::node;
use tutti_testbed::{Fault as Proxied, Pod, Requests, Rule};

use crate::layout::NODES;
use crate::run::{Run, Verdict};
use crate::work::{SEVERAL, Work, seconds};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillLeader,
    KillStandby,
    TerminateLeader,
    FreezeBriefly,
    FreezePastLease,
    RestartApiServer,
    CutWatches,
    LoseReplies,
    DropConnections,
    LateBinds,
    RefuseBinds,
    NodeOutage,
    NodeDeletion,
}

/// How often each comes in a hundred. Those that leave the cluster without a leader for 15 s are rare.
const DECK: [(Fault, usize); 13] = [
    (Fault::KillLeader, 9),
    (Fault::KillStandby, 4),
    (Fault::TerminateLeader, 12),
    (Fault::FreezeBriefly, 9),
    (Fault::FreezePastLease, 4),
    (Fault::RestartApiServer, 5),
    (Fault::CutWatches, 10),
    (Fault::LoseReplies, 9),
    (Fault::DropConnections, 7),
    (Fault::LateBinds, 11),
    (Fault::RefuseBinds, 5),
    (Fault::NodeOutage, 9),
    (Fault::NodeDeletion, 6),
];
const LEADER_WITHIN: Duration = Duration::from_secs(90);
/// How long a fault waits for a bind to strike at.
const AIM_FOR: Duration = Duration::from_secs(3);
const REFUSE_FOR: Duration = Duration::from_secs(20);

/// Every kind comes once before any comes again.
pub fn draw(rng: &mut Rng, count: usize) -> Vec<Fault> {
    let mut faults = Vec::new();
    while faults.len() < count {
        let mut first = DECK.map(|(fault, _)| fault);
        let mut rest: Vec<_> = DECK.iter().flat_map(|&(fault, times)| std::iter::repeat_n(fault, times - 1)).collect();
        rng.shuffle(&mut first);
        rng.shuffle(&mut rest);
        faults.extend(first.into_iter().chain(rest));
    }
    faults.truncate(count);
    faults
}

/// The later part of a fault.
pub enum Sequel {
    Thaw(usize),
    Lift(Rule),
    EvictFrom(String),
    Reconnect(String),
    Register(String),
}

impl Sequel {
    /// Whether Tutti may be unable to work until then.
    pub fn frees_tutti(&self) -> bool {
        matches!(self, Sequel::Thaw(_) | Sequel::Lift(_))
    }
}

impl Run {
    /// Says whether it struck in the middle of a gang's binds.
    pub fn inflict(&mut self, fault: Fault) -> Verdict<bool> {
        let span = seconds(&mut self.rng, 2, 6);
        let node = self.rng.usize(..NODES);
        match fault {
            Fault::KillLeader => {
                let (leader, was_binding) = self.aim(Proxied::Hang)?;
                self.kill(leader);
                return Ok(was_binding);
            }
            Fault::TerminateLeader => {
                let (leader, was_binding) = self.aim(Proxied::Delay(Duration::from_secs(1)))?;
                self.replicas.all[leader].is_leaving = true;
                self.replicas.all[leader].tutti.terminate();
                return Ok(was_binding);
            }
            Fault::FreezeBriefly | Fault::FreezePastLease => {
                let (leader, was_binding) = self.aim(Proxied::Drop)?;
                self.replicas.all[leader].is_frozen = true;
                self.replicas.all[leader].tutti.freeze();
                // The Lease is good for 15 s, so the old leader wakes beside its successor.
                let past_lease = Duration::from_secs(if fault == Fault::FreezePastLease { 15 } else { 0 });
                self.after(past_lease + span, Sequel::Thaw(leader));
                return Ok(was_binding);
            }
            Fault::KillStandby => {
                let leader = self.await_leader()?;
                self.kill(1 - leader);
            }
            Fault::RestartApiServer => self.cluster.restart_api_server(),
            Fault::CutWatches => {
                self.await_leader()?;
                self.replicas.all.iter().for_each(|replica| replica.proxy.cut_watches());
            }
            Fault::LoseReplies => self.impede(Proxied::LoseReply, span).map(drop)?,
            Fault::DropConnections => {
                let leader = self.impede(Proxied::Drop, span)?;
                self.replicas.all[leader].proxy.cut_watches();
            }
            Fault::LateBinds => self.race()?,
            Fault::RefuseBinds => return self.refuse_binds(),
            Fault::NodeOutage => {
                let node = self.lose_node(node);
                self.set_unreachable(&node, true);
                self.after(span / 3, Sequel::EvictFrom(node.clone()));
                self.after(span * 3, Sequel::Reconnect(node));
            }
            Fault::NodeDeletion => {
                let node = self.lose_node(node);
                self.cluster.api().insist("DELETE", &format!("/api/v1/nodes/{node}"), &Value::Null);
                self.after(span / 3, Sequel::EvictFrom(node.clone()));
                self.after(span * 3, Sequel::Register(node));
            }
        }
        Ok(false)
    }

    pub fn await_leader(&mut self) -> Verdict<usize> {
        self.until(LEADER_WITHIN, |run| run.leader.is_some())?;
        self.leader.ok_or_else(|| vec![format!("no replica has led for {} s", LEADER_WITHIN.as_secs())])
    }

    /// Holds up the leader's binds, while kube-scheduler is given pods for the room that they are meant to take.
    fn race(&mut self) -> Verdict {
        let leader = self.await_leader()?;
        let rule = self.replicas.all[leader].proxy.inject(Proxied::Hold, Requests::binds(SEVERAL));
        self.until(AIM_FOR, |_| rule.hits() > 0)?;
        (0..2).for_each(|_| self.users.submit_rival(self.cluster.api(), &mut self.audit));
        self.after(Duration::from_secs(1), Sequel::Lift(rule));
        self.go_on_for(Duration::from_secs(1))
    }

    /// As an admission policy might, for all but one pod of a new gang. It lasts until the gang is rolled back, so a
    /// deadline that Tutti misses runs out.
    fn refuse_binds(&mut self) -> Verdict<bool> {
        let leader = self.await_leader()?;
        let work = Work::urgent(&mut self.rng, self.users.next_number());
        let (gang, binds) = (work.name.clone(), Requests::binds(&format!("{}-", work.name)).after(1));
        let rule = self.replicas.all[leader].proxy.inject(Proxied::Refuse(403), binds);
        self.users.submit(self.cluster.api(), &mut self.audit, work);
        let is_partial = |run: &Run| run.audit.view.pods_of(&gang).any(Pod::is_placed);
        let was_partial = self.until(AIM_FOR, is_partial)?;
        self.until(REFUSE_FOR, |run| !is_partial(run))?;
        rule.lift();
        Ok(was_partial)
    }

    pub fn play_sequels(&mut self) {
        let now = Instant::now();
        self.sequels.sort_by_key(|(time, _)| *time);
        for (_, sequel) in self.sequels.extract_if(.., |(time, _)| *time <= now).collect::<Vec<_>>() {
            match sequel {
                Sequel::Thaw(index) => {
                    self.replicas.all[index].tutti.thaw();
                    self.replicas.all[index].is_frozen = false;
                }
                Sequel::Lift(rule) => rule.lift(),
                Sequel::EvictFrom(node) => self.evict_from(&node),
                Sequel::Reconnect(node) => {
                    self.set_unreachable(&node, false);
                    self.regain_node(&node);
                }
                Sequel::Register(name) => {
                    self.evict_from(&name);
                    self.cluster.api().insist("POST", "/api/v1/nodes", node(&name).first());
                    self.regain_node(&name);
                }
            }
        }
    }

    /// Lets one bind of a gang through, and returns when the next meets `fault`, or none has come.
    fn aim(&mut self, fault: Proxied) -> Verdict<(usize, bool)> {
        let leader = self.await_leader()?;
        let rule = self.replicas.all[leader].proxy.inject(fault, Requests::binds(SEVERAL).after(1));
        let was_binding = self.until(AIM_FOR, |_| rule.hits() > 0)?;
        rule.lift();
        Ok((leader, was_binding))
    }

    fn impede(&mut self, fault: Proxied, span: Duration) -> Verdict<usize> {
        let leader = self.await_leader()?;
        let rule = self.replicas.all[leader].proxy.inject(fault, Requests::all());
        self.after(span, Sequel::Lift(rule));
        Ok(leader)
    }

    fn kill(&mut self, index: usize) {
        self.replicas.all[index].is_leaving = true;
        self.replicas.all[index].tutti.kill();
    }

    fn after(&mut self, time: Duration, sequel: Sequel) {
        self.sequels.push((Instant::now() + time, sequel));
    }
}
