//! The cluster's pods by a watch, which unlike polling adds no load and no delay.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Instant;

use tutti_testbed::{Change, Cluster, Pod, follow};

#[derive(Default)]
pub struct Seen {
    /// By UID.
    pub pods: HashMap<String, Pod>,
    /// By gang.
    pub first_binds: HashMap<String, Instant>,
}

pub struct PodWatch(Arc<Mutex<Seen>>);

impl PodWatch {
    pub fn start(cluster: &Cluster) -> Self {
        let (api, seen) = (cluster.api().clone(), Arc::<Mutex<Seen>>::default());
        let watch = PodWatch(seen.clone());
        thread::spawn(move || {
            follow(&api, "/api/v1/pods", &AtomicBool::new(false), |change| seen.lock().unwrap().take_in(change));
        });
        watch
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap()
    }
}

impl Seen {
    fn take_in(&mut self, change: Change) {
        match change {
            Change::Listed(pods) => {
                self.pods.clear();
                pods.into_iter().for_each(|pod| self.apply(Pod(pod)));
            }
            Change::Applied(pod) => self.apply(Pod(pod)),
            Change::Deleted(pod) => drop(self.pods.remove(Pod(pod).uid())),
        }
    }

    fn apply(&mut self, pod: Pod) {
        if pod.node().is_some() {
            self.first_binds.entry(pod.gang().to_owned()).or_insert_with(Instant::now);
        }
        self.pods.insert(pod.uid().to_owned(), pod);
    }
}
