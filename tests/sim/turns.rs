//! Turns by past usage, over a long time.

use crate::harness::Sim;

const MONTH: f64 = 30.0 * 86_400.0;

/// The GPU-hours that each of two users gets in a month, if both always have work. A job is its GPUs and its hours.
fn gpu_hours(settings: &str, jobs: [(u32, u32); 2]) -> [f64; 2] {
    let count = |(gpus, hours): (u32, u32)| 32 * 720 / (gpus * hours) + 1;
    let mut trace = String::from("job_id,submission_time,duration,num_gpu,user\n");
    for (user, (gpus, hours)) in jobs.into_iter().enumerate() {
        let row = |index| format!("u{user}-{index},{user},{},{gpus},u{user}\n", hours * 3600 + index % 7 * 60);
        trace.extend((0..count((gpus, hours))).map(row));
    }
    let results = Sim::new().file("jobs.csv", trace).config(settings).with("--nodes 4x8").run();
    [0, 1].map(|user| {
        let runs = (0..count(jobs[user])).flat_map(|index| results.runs(&format!("u{user}-{index}")));
        let seconds = runs.map(|run| {
            let (start, end) = run.split_once(':').unwrap().0.split_once('-').unwrap();
            end.parse::<f64>().unwrap().min(MONTH) - start.parse::<f64>().unwrap().min(MONTH)
        });
        seconds.sum::<f64>() / 3600.0 * f64::from(jobs[user].0)
    })
}

#[test]
fn two_users_who_always_have_work_get_equal_gpu_hours_whatever_their_jobs() {
    for jobs in [[(8, 12), (1, 12)], [(1, 10), (16, 6)], [(32, 3), (2, 8)], [(4, 48), (4, 2)]] {
        let [one, other] = gpu_hours("queueing: {shareAmong: User}", jobs);
        assert!((one / other - 1.0).abs() < 0.05 && one + other > 0.7 * 32.0 * 720.0, "{jobs:?}: {one} and {other}");
    }
    let [first, second] = gpu_hours("queueing: {shareAmong: None}", [(8, 12), (1, 12)]);
    assert!(first > 10.0 * second, "by age alone: {first} and {second}");
}
