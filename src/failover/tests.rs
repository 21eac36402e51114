use std::time::Duration;

use serde_json::{Value, json};

use super::candidate::{Candidate, LEASE_DURATION, Move, RENEW_DEADLINE};
use super::standby::Mirror;
use crate::api::{Kind, decode_manifest};
use crate::fence::{Fence, uptime};
use crate::scheduler::Input;

fn at(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Claims the Lease, and gives what is written.
fn claim(candidate: &mut Candidate, seconds: u64) -> Value {
    assert_eq!(candidate.next(at(seconds)), Move::Claim);
    let spec = candidate.claim(&format!("second {seconds}"));
    candidate.claimed(at(seconds), at(seconds), &spec);
    spec
}

fn pair() -> (Candidate, Candidate) {
    (Candidate::new("a".into()), Candidate::new("b".into()))
}

fn quits(candidate: &Candidate, seconds: u64) -> bool {
    matches!(candidate.next(at(seconds)), Move::Quit(_))
}

#[test]
fn a_missing_or_empty_lease_is_taken_at_once() {
    for spec in [Value::Null, json!({}), json!({"holderIdentity": "", "leaseDurationSeconds": 15})] {
        let mut a = Candidate::new("a".into());
        a.see(at(100), &spec);
        let written = claim(&mut a, 100);
        assert_eq!((&written["holderIdentity"], &written["leaseDurationSeconds"]), (&json!("a"), &json!(15)));
        assert_eq!(a.deadline(), Some(at(110)));
    }
}

#[test]
fn expiry_counts_from_the_last_change_that_was_seen_whatever_its_date() {
    let (mut a, mut b) = pair();
    b.see(at(500), &claim(&mut a, 0));
    let renewal = claim(&mut a, 2);
    b.see(at(502), &renewal);
    b.see(at(516), &renewal);
    assert_eq!(b.next(at(516)), Move::Wait(at(517)));
    let taken = claim(&mut b, 517);
    assert_eq!((&renewal["acquireTime"], &renewal["leaseTransitions"]), (&json!("second 0"), &json!(0)));
    assert_eq!((&taken["acquireTime"], &taken["leaseTransitions"]), (&json!("second 517"), &json!(1)));
}

#[test]
fn a_lease_that_is_given_up_is_free_and_one_that_is_deleted_is_not() {
    let (mut a, mut b) = pair();
    b.see(at(0), &claim(&mut a, 0));
    b.see(at(1), &Value::Null);
    b.see(at(2), &json!({}));
    assert_eq!(b.next(at(2)), Move::Wait(at(16)));
    b.see(at(3), &a.resignation("second 3"));
    assert_eq!(b.next(at(3)), Move::Claim);
}

#[test]
fn a_leader_quits_when_the_lease_is_no_longer_its_own() {
    for spec in [Value::Null, json!({"holderIdentity": ""}), json!({"holderIdentity": "b"})] {
        let mut a = Candidate::new("a".into());
        claim(&mut a, 0);
        a.see(at(2), &spec);
        assert!(quits(&a, 2), "{spec}");
    }
}

#[test]
fn a_renewal_counts_from_its_sending_and_revives_no_leader() {
    let mut a = Candidate::new("a".into());
    claim(&mut a, 0);
    a.claimed(at(2), at(6), &a.claim("slow"));
    assert!(!quits(&a, 11) && quits(&a, 12));
    a.claimed(at(11), at(12), &a.claim("late"));
    assert!(quits(&a, 12));
}

#[test]
fn a_claim_whose_answer_was_lost_gives_no_right_until_it_is_made_again() {
    let mut a = Candidate::new("a".into());
    a.see(at(2), &a.claim("lost"));
    assert_eq!(a.deadline(), None);
    claim(&mut a, 2);
    assert_eq!(a.deadline(), Some(at(12)));
}

/// Three replicas with unrelated clocks, whose reads, writes and answers are late or lost, and who freeze and restart.
#[test]
fn two_never_lead_within_five_seconds_of_each_other() {
    enum Stage {
        Idle,
        Read(Value, u32),
        Sent(Value, u32, Duration),
        Written(Value, Duration),
    }
    let mut takeovers = 0;
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut lease, mut version, mut last) = (Value::Null, 0, (String::new(), 0));
        let mut replicas: Vec<_> = (0..3).map(|number| (Candidate::new(number.to_string()), Stage::Idle, 0)).collect();
        for second in 0..600 {
            for (index, (candidate, stage, frozen_until)) in replicas.iter_mut().enumerate() {
                let now = at(second + 1000 * index as u64);
                if random.u8(..40) == 0 {
                    *frozen_until = second + random.u64(..30);
                }
                if second >= *frozen_until {
                    *stage = match std::mem::replace(stage, Stage::Idle) {
                        _ if random.u8(..20) == 0 => Stage::Idle,
                        Stage::Idle => Stage::Read(lease.clone(), version),
                        Stage::Read(spec, version) => {
                            candidate.see(now, &spec);
                            match candidate.next(now) {
                                Move::Claim => Stage::Sent(candidate.claim(&second.to_string()), version, now),
                                Move::Wait(_) => Stage::Idle,
                                Move::Quit(_) => {
                                    *candidate = Candidate::new(format!("{index} since {second}"));
                                    Stage::Idle
                                }
                            }
                        }
                        Stage::Sent(spec, based_on, sent) if based_on == version => {
                            (lease, version) = (spec.clone(), version + 1);
                            Stage::Written(spec, sent)
                        }
                        Stage::Sent(..) => Stage::Idle,
                        Stage::Written(spec, sent) => {
                            candidate.claimed(sent, now, &spec);
                            Stage::Idle
                        }
                    };
                }
                if candidate.deadline().is_some_and(|deadline| now < deadline) {
                    if !last.0.is_empty() && last.0 != candidate.holder() {
                        assert!(at(second - last.1) > LEASE_DURATION - RENEW_DEADLINE, "seed {seed}, second {second}");
                        takeovers += 1;
                    }
                    last = (candidate.holder().to_owned(), second);
                }
            }
        }
    }
    assert!(takeovers > 1000, "only {takeovers} takeovers were tried");
}

#[test]
fn a_fence_shuts_by_itself() {
    let fence = Fence::default();
    assert!(!fence.is_open());
    fence.open_until(uptime() + at(3600));
    assert!(fence.clone().is_open());
    fence.open_until(uptime());
    assert!(!fence.is_open());
}

#[test]
fn a_mirror_gives_only_what_still_exists() {
    let namespace = |name: &str| decode_manifest(Kind::Namespace, &json!({"metadata": {"name": name}})).unwrap();
    let mut mirror = Mirror::default();
    mirror.extend([Input::Applied(namespace("gone-unseen"))]);
    assert!(!mirror.is_synced());
    mirror.extend(Kind::ALL.iter().copied().map(Input::Listed));
    mirror.extend([Input::Relisting(Kind::Namespace)]);
    assert!(mirror.is_synced() && !mirror.is_whole());
    mirror.extend(["kept", "deleted", "kept"].map(namespace).map(Input::Applied));
    mirror.extend([Input::Listed(Kind::Namespace), Input::Deleted(Kind::Namespace, namespace("deleted").meta)]);
    assert!(mirror.is_whole());

    let lists = mirror.into_lists();
    let name =
        |input: &Input| if let Input::Applied(object) = input { Some(object.meta.key.to_string()) } else { None };
    assert_eq!(lists.iter().filter_map(name).collect::<Vec<_>>(), ["kept"]);
    assert_eq!(lists.iter().filter(|input| matches!(input, Input::Listed(_))).count(), Kind::ALL.len());
}

#[test]
fn a_standby_that_could_not_keep_a_heros_nodes_is_not_ready() {
    let mut mirror = Mirror::default();
    mirror.extend(Kind::ALL.iter().copied().map(Input::Listed));
    mirror.extend([Input::Unreadable(Kind::ClusterQueue, Default::default())]);
    for (plan, is_synced) in [("", true), ("1a2b", false)] {
        let policy = tutti_testbed::manifests::queues::hero_policy("hero");
        let policy = policy.with(serde_json::json!({"status": {"plan": {"id": plan}}}));
        mirror.extend([Input::Applied(crate::api::decode_manifest(Kind::HeroPolicy, policy.first()).unwrap())]);
        assert_eq!(mirror.is_synced(), is_synced);
    }
}

#[test]
fn a_mirror_passes_on_that_a_kind_is_unreadable() {
    let mut mirror = Mirror::default();
    mirror.extend(Kind::ALL.iter().copied().filter(|&kind| kind != Kind::ClusterQueue).map(Input::Listed));
    assert!(!mirror.is_synced());
    mirror.extend([Input::Unreadable(Kind::ClusterQueue, Default::default())]);
    assert!(mirror.is_synced() && mirror.is_whole());

    let lists = mirror.into_lists();
    assert!(matches!(lists.last(), Some(Input::Unreadable(Kind::ClusterQueue, _))));
    assert!(!lists.iter().any(|input| matches!(input, Input::Listed(Kind::ClusterQueue))));
}
