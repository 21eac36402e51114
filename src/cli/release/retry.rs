//! Changes many objects, a few at a time, and each with a few tries.

use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::command::Failure;
use crate::model::backoff;
use crate::scheduler::Outcome;

const AT_ONCE: usize = 16;
const TRIES: u32 = 6;
const FIRST_RETRY: Duration = Duration::from_millis(50);
const SLOWEST_RETRY: Duration = Duration::from_secs(1);

/// `report` gets the results in the objects' order.
pub async fn side_by_side<O: Clone, T: Send + 'static, F: Future<Output = T> + Send + 'static>(
    objects: &[O],
    work: impl Fn(O) -> F,
    mut report: impl FnMut(&O, T) -> Result<(), Failure>,
) -> Result<(), Failure> {
    for batch in objects.chunks(AT_ONCE) {
        let tasks = batch.iter().cloned().map(&work).zip(0..).map(|(task, place)| async move { (place, task.await) });
        let mut results: Vec<(usize, T)> = tasks.collect::<JoinSet<_>>().join_all().await;
        results.sort_by_key(|(place, _)| *place);
        results.into_iter().try_for_each(|(place, result)| report(&batch[place], result))?;
    }
    Ok(())
}

/// Each attempt must read the object again.
pub async fn persist<T, F: Future<Output = Result<T, Outcome>>>(attempt: impl Fn() -> F) -> Result<T, String> {
    let mut tries = 0;
    loop {
        tries += 1;
        let usual_pause = backoff(tries, FIRST_RETRY, SLOWEST_RETRY);
        let (pause, problem) = match attempt().await {
            Ok(done) => return Ok(done),
            Err(Outcome::Refused(problem)) => return Err(problem),
            Err(Outcome::Stale | Outcome::Done) => (usual_pause, "something else keeps changing it".into()),
            Err(Outcome::Unknown(problem)) => (usual_pause, problem),
            Err(Outcome::Unavailable(pause)) => (pause, "the API server is too busy, or can't be reached".into()),
        };
        if tries == TRIES {
            return Err(problem);
        }
        sleep(pause).await;
    }
}
