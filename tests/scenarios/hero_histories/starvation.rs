//! A large gang, under a stream of small ones that never dries up.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::history::History;
use super::spec::{Gang, Node, Queue, Setup};
use crate::chance::{one_in, pick, play};

/// In seconds.
const HOLD_AFTER: u64 = 120;
const LONGEST_RUN: u64 = 200;
const TICK: u64 = 20;

#[derive(Clone, Copy, Debug)]
enum Quota {
    /// One queue has more than the nodes do.
    Plenty,
    /// One queue has less than the nodes do.
    Scarce,
    /// The large gang's queue has enough, and lends it to another for good.
    Lent,
    /// The large gang has to borrow from a queue that has no work.
    Borrowed,
}

fn draw_setup(rng: &mut Rng, quota: Quota) -> Setup {
    let nodes: Vec<Node> =
        (0..rng.usize(4..=6)).map(|index| Node { gpus: 8, rack: index / 4, is_down: false }).collect();
    let all = 8 * nodes.len() as i64;
    let nominals = match quota {
        Quota::Plenty => vec![10 * all],
        Quota::Scarce => vec![all - 8],
        Quota::Lent => vec![all - 8, 8],
        Quota::Borrowed => vec![all / 2; 2],
    };
    let queues = nominals.into_iter().map(|nominal| Queue { nominal, ..Queue::default() }).collect();
    // What a Volcano queue deserves is no limit.
    Setup { is_volcano: !matches!(quota, Quota::Scarce) && rng.bool(), nodes, queues, ..Setup::default() }
}

struct Stream {
    history: History,
    backfills: bool,
    has_idle_lender: bool,
    /// For how long each small gang runs.
    lengths: BTreeMap<usize, u64>,
}

impl Stream {
    /// Gangs that have run their time end, and so many come that some always wait.
    fn tick(&mut self) {
        let history = &mut self.history;
        let (cluster, now) = (history.cluster(), history.now());
        let age = |gang| cluster.seats_of(gang).map(|seat| now.since(seat.since).as_secs()).max();
        let waiting = self.lengths.keys().filter(|&&gang| age(gang).is_none()).count();
        let done: Vec<_> = self.lengths.extract_if(.., |&gang, length| age(gang) >= Some(*length)).collect();
        done.into_iter().for_each(|(gang, _)| history.end(gang, false));
        // Gangs that the hold keeps waiting must not dam the stream.
        for _ in 0..4_usize.saturating_sub(waiting).max(one_in(&mut history.rng, 2).into()) {
            let (gang, rng) = (history.setup.draw_gang(&mut history.rng), &mut history.rng);
            let (size, length) = (gang.minimum.min(2), TICK * rng.u64(1..=LONGEST_RUN / TICK));
            let runtime = (self.backfills && !one_in(rng, 4)).then_some(length);
            let is_preemptible = self.backfills && one_in(rng, 5);
            let queue = if self.has_idle_lender { Some(0) } else { gang.queue };
            let small = history.submit(Gang { queue, minimum: size, size, runtime, is_preemptible, ..gang });
            self.lengths.insert(small, length);
        }
        history.pass(TICK);
    }
}

/// For how many seconds the large gang waits, unless that is longer than `patience`.
fn wait_of_large_gang(seed: u64, hold_after: &str, backfills: bool, patience: u64) -> (Option<u64>, History) {
    let quota = [Quota::Plenty, Quota::Scarce, Quota::Lent, Quota::Borrowed][seed as usize % 4];
    let history = History::new(seed, hold_after, |rng| draw_setup(rng, quota));
    let mut stream =
        Stream { history, backfills, has_idle_lender: matches!(quota, Quota::Borrowed), lengths: BTreeMap::new() };
    (0..6).for_each(|_| stream.tick());

    let History { setup, rng, .. } = &mut stream.history;
    let (gpus, in_one_rack) = (pick(rng, [8, 8, 4]), one_in(rng, 3));
    let size = if in_one_rack { 3 } else { setup.nodes.len() - 1 } * (8 / gpus as usize);
    let large = Gang { queue: Some(0), is_job: rng.bool(), minimum: size, size, gpus, in_one_rack, ..Gang::default() };
    let large = stream.history.submit(large);
    let wait = (1..=patience / TICK).find(|_| {
        stream.tick();
        stream.history.cluster().runs(large)
    });
    (wait.map(|ticks| ticks * TICK), stream.history)
}

/// Gangs that came before it may have their turns first.
fn assert_it_starts(backfills: bool) {
    let waits = play(20, |seed| {
        let (wait, _history) =
            wait_of_large_gang(seed, &format!("{HOLD_AFTER}s"), backfills, HOLD_AFTER + 6 * LONGEST_RUN);
        wait.expect("the large gang starves")
    });
    let (mean, longest) = (waits.iter().sum::<u64>() / waits.len() as u64, waits.iter().max().unwrap());
    println!("backfill: {backfills}. The large gang waits {mean} s on average, and {longest} s at most");
}

#[test]
fn a_large_gang_starts_under_a_stream_of_small_ones() {
    assert_it_starts(false);
}

#[test]
fn a_large_gang_starts_though_small_ones_backfill_its_room() {
    assert_it_starts(true);
}

#[test]
fn without_holds_such_a_stream_does_starve_it() {
    assert!((0..4).any(|seed| wait_of_large_gang(seed, "never", false, HOLD_AFTER + 6 * LONGEST_RUN).0.is_none()));
}
