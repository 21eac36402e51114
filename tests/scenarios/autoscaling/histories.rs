//! Seeded histories with restarts and lost answers, on pools that may be too small.

use tutti::scheduler::Outcome;

use super::*;

#[test]
fn every_gang_runs_whole_within_quota_and_nothing_is_left() {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let queues = team(&[("spot", 4), ("on-demand", 4)]);
        let queues = if seed % 2 == 0 { queues.with_check("atomic").and(provisioning_check("atomic")) } else { queues };
        let mut cloud = Cloud::new(&[("spot", [0, 2, 99][rng.usize(..3)]), ("on-demand", 99)], queues);
        let mut faults = rng.fork();
        cloud.set_fate(move |_| match faults.u8(..20) {
            0 => Fate::Unacknowledged,
            1 => Fate::Answered(Outcome::Unknown("500".into())),
            _ => Fate::Performed,
        });
        let mut to_come: Vec<_> = (0..8).map(|index| (format!("g{index}"), rng.usize(1..=4))).collect();
        let mut open = Vec::new();
        for _ in 0..3_000 {
            if let Some((name, size)) = to_come.pop_if(|_| rng.u8(..10) == 0) {
                cloud.create(queued_job(&name, size, "a"));
                open.push((name, size));
            }
            if rng.u8(..25) == 0 {
                cloud.restart();
            }
            cloud.run(SCAN_SECONDS);
            for pool in ["spot", "on-demand"] {
                let is_there = |pod: &Value| {
                    text(&pod["spec"]["nodeName"]).starts_with(pool) && pod["status"]["phase"] == "Running"
                };
                assert!(
                    cloud.api.names(Kind::Pod, is_there).len() <= 4 && cloud.pool(pool).len() <= 6,
                    "seed {seed}: {:?}",
                    cloud.pool(pool)
                );
            }
            // For a bind that has just failed.
            cloud.pass(3);
            assert!(open.iter().all(|(name, size)| [0, *size].contains(&cloud.bound(name))), "seed {seed}");
            let ending: Vec<_> = open.extract_if(.., |(name, _)| cloud.bound(name) > 0 && rng.u8(..10) == 0).collect();
            ending.iter().for_each(|(name, _)| cloud.finish(name));
            if open.is_empty() && to_come.is_empty() {
                break;
            }
        }
        cloud.run(700);
        assert_eq!((open, cloud.requests(), cloud.api.all(Kind::Node).count()), (vec![], vec![], 1), "seed {seed}");
    }
}
