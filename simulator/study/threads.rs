//! Runs on several cores, with results that don't depend on how many there are.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// As much as a program's first thread has on Linux.
const STACK_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Threads {
    /// How many runs to play at once; each needs its own memory [default: one for each core]
    #[arg(long, value_name = "COUNT")]
    threads: Option<NonZeroUsize>,
}

impl Threads {
    /// Keeps the order of the items. After an error no more are begun, and the first item's to fail is given.
    pub fn map<'a, T: Sync, R: Send, E: Send>(
        self,
        items: &'a [T],
        work: impl Fn(&'a T) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, E> {
        let count = self.threads.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let next = AtomicUsize::new(0);
        let worker = || {
            let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let taken = indexes.map_while(|index| Some((index, items.get(index)?)));
            let stop = |_: &E| next.store(items.len(), Ordering::Relaxed);
            taken.map(|(index, item)| (index, work(item).inspect_err(stop))).collect::<Vec<_>>()
        };
        let mut results = thread::scope(|scope| {
            // If the system has no more threads to give, the others do the work.
            let start = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker).ok();
            let helpers: Vec<_> = (1..count.min(items.len())).map_while(start).collect();
            let mut results = worker();
            for helper in helpers {
                results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            results
        });
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }
}
