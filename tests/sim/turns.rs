//! Turns by past usage, over a long time.

use crate::harness::Sim;

const MONTH: f64 = 30.0 * 86_400.0;

/// The GPU-hours that each user gets in a month, if all always have work. A job is its GPUs and its hours.
fn gpu_hours<const USERS: usize>(settings: &str, jobs: [(u32, u32); USERS]) -> [f64; USERS] {
    let count = |(gpus, hours): (u32, u32)| 2 * 32 * 720 / (USERS as u32 * gpus * hours) + 1;
    let mut trace = String::from("job_id,submission_time,duration,num_gpu,user\n");
    for (user, (gpus, hours)) in jobs.into_iter().enumerate() {
        let row = |index| format!("u{user}-{index},{user},{},{gpus},u{user}\n", hours * 3600 + index % 7 * 60);
        trace.extend((0..count((gpus, hours))).map(row));
    }
    let results = Sim::new().file("jobs.csv", trace).config(settings).with("--nodes 4x8").run();
    std::array::from_fn(|user| {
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

#[test]
fn a_user_with_small_jobs_gets_no_more_than_several_who_need_whole_nodes() {
    let hours = gpu_hours("queueing: {shareAmong: User}", [(8, 12), (8, 4), (8, 8), (1, 12), (16, 5), (16, 9)]);
    let mean = hours.iter().sum::<f64>() / 6.0;
    assert!(hours.iter().all(|hours| (hours / mean - 1.0).abs() < 0.05) && mean > 0.8 * 32.0 * 120.0, "{hours:?}");
}
