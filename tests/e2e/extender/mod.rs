//! `tutti extender`, called by the real kube-scheduler with the sample configuration.

mod devices;
mod gangs;
mod protocol;
mod restarts;

use std::sync::Arc;

use serde_json::{Value, json};
use tutti_testbed::manifests::*;
use tutti_testbed::{Port, Process, Tutti, kube_scheduler_settings, stays, wait_until};

use crate::stage::{A_WHILE, Stage, defaults, program};

fn gang(name: &str, size: usize) -> Objects {
    volcano_gang(name, size).foreign()
}

impl Stage {
    #[track_caller]
    fn start_extender(&self, port: Arc<Port>, flags: &[&str]) -> Tutti {
        let mut command = program();
        command.arg("extender").args(flags);
        let mut tutti = Tutti::spawn_on(self.sandbox(), command, self.kubeconfig(), &defaults(), port).unwrap();
        tutti.wait_until_ready();
        tutti
    }

    /// `change` is for kube-scheduler's settings.
    fn start_both(&self, change: impl FnOnce(&mut Value)) -> (Tutti, Process) {
        let tutti = self.start_extender(Port::reserve().unwrap().into(), &[]);
        let mut settings = kube_scheduler_settings(tutti.port().address(), None);
        change(&mut settings);
        (tutti, self.start_kube_scheduler(settings))
    }

    /// kube-scheduler's message on one of the gang's pods has these words, and no pod has ever been bound.
    #[track_caller]
    pub fn is_refused(&self, gang: &str, words: &str) {
        let says = |pod: &tutti_testbed::Pod| pod.why_it_waits().is_some_and(|why| why.message.contains(words));
        wait_until(&format!("a pod of {gang} says {words}"), || self.pods(gang).iter().any(says));
        assert_eq!(self.kubelets().ever_bound(gang), 0);
    }
}
