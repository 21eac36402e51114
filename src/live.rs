//! The loop that joins the scheduler to a real cluster: watch, step, act, report.

use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::api::{Body, Meta, Object, Owner};
use crate::binder::carry_out;
use crate::cache::has_local_queues;
use crate::client::Client;
use crate::config::Config;
use crate::extender::Calls;
use crate::metrics::{Heartbeat, Recorder};
use crate::model::Time;
use crate::scheduler::{Input, Outcome, Scheduler};
use crate::server::Readiness;
use crate::status::{Reporter, WriteId};
use crate::watch::{BACKLOG, Feed, Inbox, label_pods_of_unknown_owners};

/// Within the 30 s that Kubernetes allows by default.
const STOP_WITHIN: Duration = Duration::from_secs(20);
const LAST_STATUS_WITHIN: Duration = Duration::from_secs(1);
const MAX_STRAYS: usize = 100_000;

/// The date at the start plus monotonic time, so that a step of the system clock moves no deadline.
struct Clock(Time, Instant);

impl Clock {
    fn new() -> Self {
        Clock(Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), Instant::now())
    }

    fn now(&self) -> Time {
        self.0 + self.1.elapsed()
    }

    async fn sleep_until(&self, time: Option<Time>) {
        match time {
            // A timer would wait for its next millisecond.
            Some(time) if time <= self.now() => tokio::task::yield_now().await,
            Some(time) => sleep(time.since(self.now())).await,
            None => std::future::pending().await,
        }
    }
}

/// What a replica needs in order to schedule.
pub struct Context {
    pub client: Client,
    pub config: Config,
    pub ready: Readiness,
    pub calls: Calls,
}

struct Live {
    client: Client,
    clock: Clock,
    scheduler: Scheduler,
    calls: Calls,
    reporter: Reporter,
    recorder: Recorder,
    actions: JoinSet<Input>,
    reports: JoinSet<(WriteId, Outcome)>,
    /// Pods without a queue whose owner may name one. They are kept until the LocalQueues have been listed.
    strays: Vec<(Meta, Owner)>,
    lookups: mpsc::Sender<(Meta, Owner)>,
}

pub enum Ending {
    /// Every action was answered, so a successor may begin at once.
    Settled,
    /// Time ran out, and some writes may yet land.
    Unsettled,
}

/// Schedules until `stop` completes, and then finishes the gangs that it has begun to bind.
pub async fn run(
    Context { client, config, ready, calls }: Context,
    feed: Feed,
    stop: impl Future<Output = ()>,
) -> Ending {
    let Feed { known, batches: mut watched, mut watchers } = feed;
    let (lookups, strays) = mpsc::channel(MAX_STRAYS);
    watchers.spawn(label_pods_of_unknown_owners(client.clone(), strays));
    calls.open();
    let mut live = Live {
        calls,
        recorder: Recorder::new(client.metrics.clone()),
        client,
        clock: Clock::new(),
        reporter: Reporter::new(config.write_queue_status),
        scheduler: Scheduler::new(config),
        actions: JoinSet::new(),
        reports: JoinSet::new(),
        strays: Vec::new(),
        lookups,
    };
    let mut stop = std::pin::pin!(stop);
    let mut stop_by = None;
    let mut inbox = Inbox::default();
    let mut batches = vec![known];
    let mut answers = Vec::new();
    loop {
        let began = Instant::now();
        answers.extend(std::iter::from_fn(|| live.actions.try_join_next()).flatten());
        answers.extend(std::iter::from_fn(|| live.calls.try_next()));
        inbox.extend(batches.drain(..));
        let is_crowded = inbox.is_crowded();
        let wake_at = live.step(answers.drain(..).chain(inbox.portion()), is_crowded);
        let synced = live.scheduler.has_listed_all();
        // A standby that takes over was ready, and stays so while it takes in what it knows.
        if !is_crowded && ready.swap(synced, Ordering::Relaxed) != synced {
            tracing::info!(
                "{}",
                if synced { "the watches are synced; scheduling" } else { "paused until the watches sync again" }
            );
        }
        if stop_by.is_some_and(|deadline| live.clock.now() >= deadline || !live.scheduler.is_mid_write()) {
            let ending = if live.scheduler.is_mid_write() { Ending::Unsettled } else { Ending::Settled };
            live.flush_status().await;
            return ending;
        }
        let next_report = if is_crowded { None } else { live.report() };
        let wake_at = [wake_at, next_report, live.record(), stop_by].into_iter().flatten().min();
        live.client.metrics.count_step(began.elapsed());
        tokio::select! {
            _ = watched.recv_many(&mut batches, BACKLOG), if !is_crowded => {}
            call = live.calls.next() => answers.push(call),
            Some(Ok(answer)) = live.actions.join_next() => answers.push(answer),
            Some(Ok((write_id, outcome))) = live.reports.join_next() => live.reporter.done(live.clock.now(), write_id, &outcome),
            () = live.clock.sleep_until(wake_at) => {}
            () = &mut stop, if stop_by.is_none() => {
                tracing::info!("stopping once the gangs that are being bound are whole");
                live.scheduler.stop();
                stop_by = Some(live.clock.now() + STOP_WITHIN);
            }
        }
    }
}

fn stray_of(input: &Input) -> Option<(Meta, Owner)> {
    let Input::Applied(Object { meta, body: Body::Pod(pod) }) = input else { return None };
    let owner = pod
        .template
        .unknown_owner
        .as_deref()
        .filter(|_| pod.template.queue.is_none() && !pod.has_ended() && !pod.terminating)?;
    Some((meta.clone(), owner.clone()))
}

impl Live {
    /// Says when to step again. It decides nothing if `more_follow`.
    fn step(&mut self, inputs: impl Iterator<Item = Input>, more_follow: bool) -> Option<Time> {
        let now = self.clock.now();
        let mut had_input = false;
        let inputs = inputs.inspect(|input| {
            had_input = true;
            self.reporter.observe(input);
            self.strays.extend(stray_of(input).filter(|_| self.strays.len() < MAX_STRAYS));
        });
        if more_follow {
            self.scheduler.take_in(now, inputs);
            self.recorder.note(now, had_input, &Default::default(), &self.scheduler);
            return Some(now);
        }
        let mut output = self.scheduler.step(now, inputs);
        if self.scheduler.has_listed_all() {
            let due = self.strays.drain(..).filter(|(pod, _)| has_local_queues(self.scheduler.cache(), &pod.key));
            due.for_each(|stray| drop(self.lookups.try_send(stray)));
        }
        self.recorder.note(now, had_input, &output, &self.scheduler);
        for (id, action) in output.actions.drain(..) {
            let client = self.client.clone();
            self.actions.spawn(async move {
                let began = Instant::now();
                let outcome = carry_out(&client, &action, now).await;
                client.metrics.count_action(&action, &outcome, began.elapsed());
                Input::Done(id, outcome)
            });
        }
        for (id, answer) in output.answers.drain(..) {
            self.calls.answer(id, answer);
        }
        self.reporter.note(now, &output, self.scheduler.cache());
        output.wake_at
    }

    /// Shows that the loop is alive, goes on with the metrics' census, and says when to come back.
    fn record(&mut self) -> Option<Time> {
        let now = self.clock.now();
        self.client.metrics.heartbeat().beat();
        self.recorder.advance(now, &mut self.scheduler).into_iter().chain([now + Heartbeat::EVERY]).min()
    }

    /// Starts as many status writes as there is time for, and says when to come back.
    fn report(&mut self) -> Option<Time> {
        self.reporter.start_writes(self.clock.now(), &mut self.scheduler, self.reports.len(), |write_id, write| {
            let client = self.client.clone();
            self.reports.spawn(async move {
                let outcome = client.write(&write).await;
                client.metrics.count_report(write_id.is_event(), &outcome);
                (write_id, outcome)
            });
        })
    }

    /// Events exist nowhere else, so those that are due get a moment to be written.
    async fn flush_status(mut self) {
        let flush = async {
            loop {
                self.report();
                let Some(Ok((write_id, outcome))) = self.reports.join_next().await else { break };
                self.reporter.done(self.clock.now(), write_id, &outcome);
            }
        };
        if tokio::time::timeout(LAST_STATUS_WITHIN, flush).await.is_err() {
            tracing::debug!("some status was left for the next scheduler to write");
        }
    }
}
