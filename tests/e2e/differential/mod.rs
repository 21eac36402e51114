//! The real kube-scheduler and Tutti are given the same pairs of pod and node, and must agree on each.

mod case;
mod hearing;
mod node_rules;
mod peers;
mod resources;
mod volumes;

use std::collections::BTreeMap;
use std::env;
use std::sync::LazyLock;

use tutti_testbed::{Cluster, text};

use self::case::Case;
use self::hearing::{Judge, Verdict, hear};

const DEFAULT_SEED: u64 = 1;
const DEFAULT_PAIRS: u64 = 324;
/// More pairs get further clusters, since each pod is tried on every node.
const PAIRS_PER_CLUSTER: usize = 400;
const PAIRS_PER_GAP: usize = 30;
const DISAGREEMENTS_SHOWN: usize = 5;

/// A kind of constraint, and how to add a random one to a case.
type Constraint = (&'static str, fn(&mut Case));

const CONSTRAINTS: &[Constraint] = &[
    ("requests", resources::requests),
    ("pod count", resources::pod_count),
    ("host ports", resources::host_ports),
    ("cordon", node_rules::cordon),
    ("taints", node_rules::taints),
    ("node selector", node_rules::selector),
    ("node affinity", node_rules::affinity),
    ("pod affinity", peers::affinity),
    ("anti-affinity", peers::anti_affinity),
    ("a resident's anti-affinity", peers::symmetry),
    ("a term's namespaces", peers::namespaces),
    ("a term's namespaceSelector", peers::namespace_selector),
    ("a term's label keys", peers::label_keys),
    ("spread", peers::spread),
    ("spread with minDomains", peers::spread_min_domains),
    ("spread with nodeAffinityPolicy", peers::spread_affinity_policy),
    ("spread with nodeTaintsPolicy", peers::spread_taints_policy),
    ("spread with matchLabelKeys", peers::spread_label_keys),
    ("a claim's state", volumes::claim_state),
    ("a volume's node affinity", volumes::node_affinity),
    ("a volume's zone", volumes::zone),
    ("free volumes", volumes::free_volumes),
    ("allowedTopologies", volumes::allowed_topologies),
    ("CSIStorageCapacity", volumes::capacity),
    ("CSI limit", volumes::csi_limit),
    ("ReadWriteOncePod", volumes::sole_use),
    ("ephemeral volume", volumes::ephemeral),
];

/// The known differences, which are pinned so that a change on either side is noticed. The number is the first tested
/// minor version of Kubernetes that agrees with Tutti.
const ONLY_TUTTI_ADMITS: &[(Constraint, Option<u32>)] = &[
    (("its own volume attached", volumes::own_volume_attached), None),
    (("a namespace left out by NotIn", peers::namespace_left_out), Some(37)),
];

static MINOR_VERSION: LazyLock<u32> = LazyLock::new(|| {
    let version = Cluster::start_still().unwrap().api().get("/version").unwrap();
    text(&version["minor"]).trim_end_matches('+').parse().unwrap()
});

fn setting(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

/// The constraints take turns. In every other turn each stands alone, so that a refusal can be put down to it.
fn draw(number: usize, dice: &mut fastrand::Rng) -> Case {
    let mut constraints = CONSTRAINTS.to_vec();
    let first = constraints.remove(number % CONSTRAINTS.len());
    dice.shuffle(&mut constraints);
    constraints.truncate(if (number / CONSTRAINTS.len()).is_multiple_of(2) { 0 } else { dice.usize(1..=3) });
    constraints.push(first);
    Case::draw(number, dice.fork(), &constraints)
}

#[derive(Debug, Default)]
struct Seen {
    admitting: usize,
    refusing_alone: usize,
}

#[derive(Default)]
struct Record {
    pairs: usize,
    seen: BTreeMap<&'static str, Seen>,
    disagreements: Vec<String>,
}

impl Record {
    fn compare(&mut self, cases: &[Case]) {
        let (expected, found) = (hear(Judge::KubeScheduler, cases), hear(Judge::Tutti, cases));
        self.pairs += cases.len();
        for ((case, expected), found) in cases.iter().zip(expected).zip(found) {
            let must_differ = ONLY_TUTTI_ADMITS.iter().any(|((name, _), agrees_from)| {
                case.constraints == [*name] && agrees_from.is_none_or(|minor| *MINOR_VERSION < minor)
            });
            let admitted = match (&expected, &found, must_differ) {
                (Verdict::Admitted, Verdict::Admitted, false) => true,
                (Verdict::Refused(_), Verdict::Refused(_), false) => false,
                (Verdict::Refused(_), Verdict::Admitted, true) => continue,
                _ => {
                    self.disagreements.push(format!("kube-scheduler: {expected:?}\nTutti: {found:?}\n{case}"));
                    continue;
                }
            };
            for constraint in &case.constraints {
                let seen = self.seen.entry(constraint).or_default();
                seen.admitting += usize::from(admitted);
                seen.refusing_alone += usize::from(!admitted && case.constraints.len() == 1);
            }
        }
    }

    /// The constraints that have not been seen both admitting and refusing.
    fn gaps(&self) -> Vec<Constraint> {
        let is_covered =
            |name: &str| self.seen.get(name).is_some_and(|seen| seen.admitting > 0 && seen.refusing_alone > 0);
        CONSTRAINTS.iter().copied().filter(|(name, _)| !is_covered(name)).collect()
    }
}

#[test]
fn tutti_admits_a_pod_to_a_node_exactly_when_kube_scheduler_does() {
    let seed = setting("TUTTI_DIFFERENTIAL_SEED", DEFAULT_SEED);
    let pairs = setting("TUTTI_DIFFERENTIAL_PAIRS", DEFAULT_PAIRS) as usize;
    let mut dice = fastrand::Rng::with_seed(seed);
    let mut record = Record::default();
    let mut cases: Vec<Case> = (0..pairs).map(|number| draw(number, &mut dice)).collect();
    cases.extend(
        (pairs..).zip(ONLY_TUTTI_ADMITS).map(|(number, &(known, _))| Case::draw(number, dice.fork(), &[known])),
    );
    cases.chunks(PAIRS_PER_CLUSTER).for_each(|cases| record.compare(cases));

    // An unlucky seed is no failure: what it left out gets one more chance.
    let gaps = record.gaps();
    if !gaps.is_empty() && record.disagreements.is_empty() {
        let alone = gaps.iter().flat_map(|&gap| [[gap]; PAIRS_PER_GAP]);
        let cases: Vec<Case> =
            (cases.len()..).zip(alone).map(|(number, gap)| Case::draw(number, dice.fork(), &gap)).collect();
        cases.chunks(PAIRS_PER_CLUSTER).for_each(|cases| record.compare(cases));
    }

    println!("seed {seed}, {} pairs", record.pairs);
    record.seen.iter().for_each(|(constraint, seen)| println!("{constraint}: {seen:?}"));
    let count = record.disagreements.len();
    let shown = record.disagreements[..count.min(DISAGREEMENTS_SHOWN)].join("\n\n");
    assert!(count == 0, "with seed {seed}, {count} of {} pairs differ. The first:\n\n{shown}", record.pairs);
    let gaps: Vec<_> = record.gaps().into_iter().map(|(name, _)| name).collect();
    assert!(gaps.is_empty(), "with seed {seed}, these were not seen both admitting and refusing: {gaps:?}");
}
