//! The gangs' owners and the kubelets, each a little behind the times.

use tutti::api::Kind;
use tutti::model::Time;

use crate::agenda::Event;
use crate::history::History;
use crate::manifests::ROLES;
use crate::oracle::State;
use crate::plot::{Form, GRACE, Theme, index_of, one_in};
use crate::users::Deed;

impl History {
    /// One of a gang's objects has changed.
    pub fn stir(&mut self, kind: Kind, name: &str) {
        let gang = index_of(name);
        if self.unreconciled.insert(gang) {
            let is_slow = self.oracle.plot.theme == Theme::SlowController;
            let soon = self.in_millis(if is_slow { 500..4000 } else { 10..400 });
            self.agenda.add(soon, Event::Reconcile(gang));
        }
        if kind == Kind::Pod && self.oracle.pod(name).is_some_and(|pod| pod.state == State::Leaving) {
            self.after_seconds(0..=GRACE, Event::Stop(name.to_owned()));
        }
    }

    pub fn stir_claims(&mut self) {
        if self.oracle.plot.has_devices && !std::mem::replace(&mut self.are_claims_unreconciled, true) {
            let soon = self.in_millis(10..400);
            self.agenda.add(soon, Event::ReconcileClaims);
        }
    }

    pub fn reconcile_claims(&mut self) {
        self.are_claims_unreconciled = false;
        self.api.run_claim_controller();
    }

    pub fn retry_refused_pods(&mut self) {
        for gang in self.oracle.present().collect::<Vec<_>>() {
            self.stir(Kind::Job, &format!("g{gang}"));
        }
    }

    pub fn reconcile(&mut self, gang: usize) {
        if self.now() < self.controller_back_at {
            return self.agenda.add(self.controller_back_at, Event::Reconcile(gang));
        }
        self.unreconciled.remove(&gang);
        let (name, spec) = (format!("g{gang}"), &self.oracle.plot.gangs[gang]);
        match spec.form {
            Form::Job { .. } => {
                self.api.sync_job(&name);
                self.oracle.judge_failures(gang, self.api.get(Kind::Job, &name));
            }
            Form::JobSet { .. } => {
                self.api.run_set_controller(&name);
                ROLES.iter().for_each(|role| self.api.sync_job(&format!("{name}-{role}-0")));
            }
            Form::Group if self.oracle.present().any(|present| present == gang) => {
                let alive = self
                    .oracle
                    .pods_where(|pod| pod.gang == gang && matches!(pod.state, State::Waiting | State::Running));
                for _ in alive.len()..spec.size {
                    self.api.create(self.oracle.plot.member_manifest(gang, self.api.version).first());
                }
            }
            Form::Group | Form::Pod => {}
        }
    }

    /// A pod on a node that is down stays until that is back, or is deleted.
    pub fn stop(&mut self, name: String) {
        let Some(pod) = self.oracle.pod(&name) else { return };
        let is_stuck = |node| self.oracle.is_down(node) && self.api.get(Kind::Node, &format!("n{node}")).is_some();
        if pod.node.is_some_and(is_stuck) {
            self.after_seconds(5..=5, Event::Stop(name));
        } else {
            self.api.stop_pod(&name);
        }
    }

    pub fn finish(&mut self, gang: usize, since: Time) {
        if self.oracle.whole_since(gang) != Some(since) {
            return;
        }
        self.note(|| format!("> g{gang} finishes"));
        self.oracle.dismiss(gang);
        for pod in self.oracle.pods_where(|pod| pod.gang == gang && pod.state == State::Running) {
            self.api.change(Kind::Pod, &pod, |pod| pod["status"]["phase"] = "Succeeded".into());
        }
        let spare = self.oracle.pods_where(|pod| pod.gang == gang && pod.state == State::Waiting);
        spare.iter().for_each(|pod| self.api.delete_pod(pod));
        if !one_in(&mut self.rng, 4) {
            self.after_seconds(1..20, Event::User(Deed::Delete(gang)));
        }
    }
}
