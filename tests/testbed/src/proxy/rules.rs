//! Which requests go wrong, and how.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::wire::Request;
use crate::{lock, wait_until};

/// What happens to a request that a rule picks.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// It is answered with this status, and never reaches the API server.
    Refuse(u16),
    /// It is answered with 429 and `Retry-After: 1`.
    Throttle,
    /// The same, with so many seconds.
    ThrottleFor(u32),
    /// It is neither forwarded nor answered.
    Hang,
    /// It is not forwarded, and the connection is closed.
    Drop,
    /// It is carried out, but the connection is closed instead of an answer.
    LoseReply,
    /// It is forwarded after this time.
    Delay(Duration),
    /// It waits until the rule is lifted, and then meets the other rules, even if its sender has given up.
    Hold,
    /// A watch is accepted, and its only event is an `ERROR` with code 410.
    ExpireInStream,
}

#[derive(Clone, Debug)]
enum Kind {
    All,
    Binds { pod_prefix: String },
    Changes { resource: String },
    QueueStatuses,
    Lists { resource: String },
    Pages { resource: String },
    Watches { resource: String },
}

/// The requests that a rule picks.
#[derive(Clone, Debug)]
pub struct Requests {
    kind: Kind,
    spared: usize,
    limit: usize,
    stride: usize,
}

impl Requests {
    pub fn all() -> Self {
        Self::of(Kind::All)
    }

    /// Bindings of the pods whose names start like this.
    pub fn binds(pod_prefix: &str) -> Self {
        Self::of(Kind::Binds { pod_prefix: pod_prefix.to_owned() })
    }

    /// Patches and updates to objects of a resource such as `persistentvolumes`.
    pub fn changes(resource: &str) -> Self {
        Self::of(Kind::Changes { resource: resource.to_owned() })
    }

    /// Writes to the status of ClusterQueues, LocalQueues and Volcano's Queues.
    pub fn queue_statuses() -> Self {
        Self::of(Kind::QueueStatuses)
    }

    /// Lists of a resource such as `pods`.
    pub fn lists(resource: &str) -> Self {
        Self::of(Kind::Lists { resource: resource.to_owned() })
    }

    /// Those of its lists that read the objects, and don't only ask for a version.
    pub fn pages(resource: &str) -> Self {
        Self::of(Kind::Pages { resource: resource.to_owned() })
    }

    pub fn watches(resource: &str) -> Self {
        Self::of(Kind::Watches { resource: resource.to_owned() })
    }

    /// Lets the first `count` through, and later tries of the binds among them: a bind may meet a conflict.
    pub fn after(self, count: usize) -> Self {
        Self { spared: count, ..self }
    }

    /// Picks no more than `count`.
    pub fn times(self, count: usize) -> Self {
        Self { limit: count, ..self }
    }

    /// Picks one and lets the next through.
    pub fn every_other(self) -> Self {
        Self { stride: 2, ..self }
    }

    fn of(kind: Kind) -> Self {
        Self { kind, spared: 0, limit: usize::MAX, stride: 1 }
    }

    fn include(&self, request: &Request) -> bool {
        let mut segments = request.path().rsplit('/');
        let (last, name) = (segments.next().unwrap_or_default(), segments.next().unwrap_or_default());
        match &self.kind {
            Kind::All => true,
            Kind::Binds { pod_prefix } => request.method == "POST" && last == "binding" && name.starts_with(pod_prefix),
            Kind::Changes { resource } => (request.method == "PATCH" || request.method == "PUT") && name == resource,
            Kind::QueueStatuses => {
                last == "status" && segments.next().is_some_and(|segment| segment.ends_with("queues"))
            }
            Kind::Lists { resource } => request.method == "GET" && last == resource && !request.is_watch(),
            Kind::Pages { resource } => last == resource && request.target.contains("limit=500"),
            Kind::Watches { resource } => last == resource && request.is_watch(),
        }
    }
}

/// A fault in force. It stays so until it is lifted, even if this is dropped.
#[derive(Clone)]
pub struct Rule(Arc<State>);

struct State {
    requests: Requests,
    fault: Fault,
    seen: AtomicUsize,
    spared_binds: Mutex<Vec<String>>,
    lifted: AtomicBool,
}

impl Rule {
    pub(super) fn new(requests: Requests, fault: Fault) -> Self {
        Self(Arc::new(State {
            requests,
            fault,
            seen: AtomicUsize::new(0),
            spared_binds: Mutex::default(),
            lifted: AtomicBool::new(false),
        }))
    }

    /// How many requests it has picked.
    pub fn hits(&self) -> usize {
        let Requests { spared, limit, stride, .. } = self.0.requests;
        self.0.seen.load(Ordering::SeqCst).saturating_sub(spared).div_ceil(stride).min(limit)
    }

    #[track_caller]
    pub fn wait_for_hits(&self, count: usize) {
        wait_until(&format!("{:?} hits {count} of {:?}", self.0.fault, self.0.requests.kind), || self.hits() >= count);
    }

    pub fn lift(&self) {
        self.0.lifted.store(true, Ordering::SeqCst);
    }

    pub(super) fn is_lifted(&self) -> bool {
        self.0.lifted.load(Ordering::SeqCst)
    }

    pub(super) fn fault(&self) -> Fault {
        self.0.fault
    }

    /// Counts the request if it is of the rule's kind.
    pub(super) fn picks(&self, request: &Request) -> bool {
        let State { requests, seen, spared_binds, .. } = &*self.0;
        if self.is_lifted() || !requests.include(request) {
            return false;
        }
        let mut spared_binds = lock(spared_binds);
        if spared_binds.iter().any(|path| path == request.path()) {
            return false;
        }
        let hits = seen.fetch_add(1, Ordering::SeqCst).checked_sub(requests.spared);
        if hits.is_none() && matches!(requests.kind, Kind::Binds { .. }) {
            spared_binds.push(request.path().to_owned());
        }
        hits.is_some_and(|hits| hits.is_multiple_of(requests.stride) && hits / requests.stride < requests.limit)
    }
}
