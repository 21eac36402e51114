//! One history, from its seed to the end of its agenda.

use std::collections::BTreeSet;
use std::ops::RangeBounds;
use std::time::Duration;

use fastrand::Rng;
use tutti::api::Kind;
use tutti::model::Time;
use tutti::scheduler::Input;

use crate::agenda::{Agenda, Event, START};
use crate::api_server::ApiServer;
use crate::oracle::Oracle;
use crate::plot::{Plot, Theme};
use crate::replica::Replica;
use crate::storms::Storm;
use crate::users::Deed;
use crate::watches::Watches;

/// Gangs come, and storms begin, for so many seconds.
pub const BUSY_FOR: u64 = 180;
const MAX_EVENTS: usize = 200_000;

pub struct History {
    pub rng: Rng,
    pub api: ApiServer,
    pub agenda: Agenda,
    pub oracle: Oracle,
    pub watches: Watches,
    pub storm: Storm,
    /// `None` between a crash and the restart.
    pub replica: Option<Replica>,
    /// How many schedulers have been started.
    pub epoch: u32,
    /// The gangs that their controllers are about to look at.
    pub unreconciled: BTreeSet<usize>,
    pub are_claims_unreconciled: bool,
    /// Until then the Job controller does nothing.
    pub controller_back_at: Time,
    /// The teams that have yet to show, in the end, that all their quota and room is there.
    pub unprobed: std::ops::Range<usize>,
    pub journal: Option<Vec<String>>,
}

impl Drop for History {
    fn drop(&mut self) {
        if let Some(journal) = self.journal.as_ref().filter(|_| std::thread::panicking()) {
            let Plot { is_volcano, hold_after, nodes, queues, policy, .. } = &self.oracle.plot;
            eprintln!("Volcano: {is_volcano}, holdAfter: {hold_after:?}\n{nodes:?}\n{queues:?}\n{policy:?}");
            eprintln!("{}", journal.join("\n"));
            let Some(Replica { scheduler, .. }) = &mut self.replica else { return };
            for (id, key) in scheduler.cache().gangs().map(|(id, gang)| (id, gang.key.clone())).collect::<Vec<_>>() {
                let reason = scheduler.reason_of(id).map(|reason| reason.to_string());
                eprintln!("In the end, {key} has {} holds, and says {reason:?}", scheduler.engine().state.holds(id));
            }
        }
    }
}

impl History {
    pub fn new(seed: u64, theme: Theme, keeps_journal: bool) -> History {
        let mut rng = Rng::with_seed(seed);
        let plot = Plot { has_devices: seed % 3 == 2 && theme != Theme::Capped, ..Plot::draw(&mut rng, theme) };
        let mut api = ApiServer::default();
        (api.now, api.kubelets_reject) = (START, true);
        plot.manifests().iter().for_each(|object| api.create(object));
        let probed = rng.usize(1..plot.queues.len());
        History {
            rng,
            api,
            agenda: Agenda::default(),
            oracle: Oracle::new(plot),
            watches: Watches::default(),
            storm: Storm::default(),
            replica: None,
            epoch: 0,
            unreconciled: BTreeSet::new(),
            are_claims_unreconciled: false,
            controller_back_at: START,
            unprobed: probed..probed + 1,
            journal: keeps_journal.then(Vec::new),
        }
    }

    /// The agenda runs dry only if the scheduler stops writing, and asks for no more steps, once all is done.
    pub fn play(mut self) -> History {
        self.absorb();
        self.restart();
        self.plan_deeds();
        self.after_seconds(5..=5, Event::Audit);
        for _ in 0..MAX_EVENTS {
            let Some((now, event)) = self.agenda.pop() else {
                assert!(self.api.all(Kind::ResourceClaim).next().is_none(), "promise 6: a claim outlasts its pod");
                self.oracle.conclude(self.replica.as_mut().map(|replica| &mut replica.scheduler));
                return self;
            };
            (self.api.now, self.oracle.now) = (now, now);
            self.handle(event);
            self.absorb();
        }
        panic!("the scheduler never comes to rest");
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::User(deed) => self.commit(deed),
            Event::Reconcile(gang) => self.reconcile(gang),
            Event::ReconcileClaims => self.reconcile_claims(),
            Event::Finish(gang, since) => self.finish(gang, since),
            Event::Stop(pod) => self.stop(pod),
            Event::BeginStorm => self.begin_storm(),
            Event::Strike => self.strike(),
            Event::Restart => self.restart(),
            Event::List(kind) => self.list(kind),
            Event::Resume(kind) => self.resume(kind),
            Event::Deliver(kind) => self.deliver(kind),
            Event::Step => self.step(),
            Event::Arrive(flight) => self.arrive(*flight),
            Event::Reply(reply) => self.hear(*reply),
            Event::Audit => self.audit(),
        }
    }

    fn audit(&mut self) {
        self.check();
        let is_done = self.age() > BUSY_FOR && self.oracle.is_at_rest();
        match is_done.then(|| self.unprobed.next()) {
            Some(None) => return,
            Some(Some(queue)) => self.commit(Deed::SubmitLarge(queue)),
            None => {}
        }
        self.after_seconds(5..=5, Event::Audit);
    }

    /// Passes the API server's changes on to the oracle, the controllers and the watches.
    pub fn absorb(&mut self) {
        let mut has_news = false;
        for (kind, inputs) in std::mem::take(&mut self.api.watches) {
            // The oracle reads an object as it is after all of these changes.
            let mut is_news = kind == Kind::ResourceClaim;
            if matches!(kind, Kind::Pod | Kind::ResourceClaim) {
                self.stir_claims();
            }
            for input in inputs {
                let (Input::Applied(tutti::api::Object { meta, .. }) | Input::Deleted(_, meta)) = &input else {
                    continue;
                };
                let (name, object) = (meta.key.name.as_str(), self.api.get(kind, &meta.key.name));
                let is_new = self.oracle.see(kind, name, object);
                is_news |= is_new;
                if is_new && name.starts_with('g') {
                    self.stir(kind, name);
                }
                if kind == Kind::ResourceQuota {
                    self.retry_refused_pods();
                }
                if self.journal.is_some() && kind != Kind::HeroPolicy {
                    let facts = self.oracle.describe(kind, name);
                    self.note(|| format!("  {kind:?} {name}: {facts}"));
                }
                has_news |= is_news;
                self.publish(kind, input, is_news);
            }
        }
        if has_news {
            self.check();
        }
    }

    fn check(&mut self) {
        for (gang, runtime) in self.oracle.audit() {
            self.after_seconds(runtime..=runtime, Event::Finish(gang, self.now()));
        }
    }

    pub fn now(&self) -> Time {
        self.api.now
    }

    pub fn age(&self) -> u64 {
        self.now().since(START).as_secs()
    }

    pub fn in_millis(&mut self, millis: impl RangeBounds<u64>) -> Time {
        self.now() + Duration::from_millis(self.rng.u64(millis))
    }

    pub fn after_seconds(&mut self, seconds: impl RangeBounds<u64>, event: Event) {
        self.agenda.add(self.now() + Duration::from_secs(self.rng.u64(seconds)), event);
    }

    pub fn note(&mut self, what: impl FnOnce() -> String) {
        let age = self.now().since(START).as_secs_f64();
        if let Some(journal) = &mut self.journal {
            journal.push(format!("{age:8.3} {}", what()));
        }
    }
}
