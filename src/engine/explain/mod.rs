//! Turns a refusal into words, with numbers and a remedy.

mod census;
mod flavors;
pub mod quota;
pub mod waiting;

use self::census::Census;
use super::placement::pod_sets::PodSets;
use super::placement::{Refusal, Shortfall, Solver, TopologyMiss};
use super::state::amounts::Catalog;
use crate::model::{Amount, Code, Reason, Resources, Topology, count_of};

/// Which cluster refused.
#[derive(Clone, Copy, PartialEq)]
pub enum When {
    Now,
    Ever,
}

impl When {
    fn reason(self, code: Code, problem: String, remedy: String) -> Reason {
        match self {
            When::Now => Reason::new(code, format!("{problem}; {remedy}")),
            When::Ever => Reason::new(Code::NeverFits, format!("{problem}, even on the empty cluster; {remedy}")),
        }
    }
}

/// The code that [`explain`] gives for the cluster as it is.
pub fn code_of(refusal: &Refusal) -> Code {
    match refusal {
        Refusal::Short(_) | Refusal::Volumes { .. } | Refusal::Together => Code::NoFit,
        Refusal::Topology(_) => Code::NoTopologyFit,
        Refusal::SearchLimit => Code::SearchLimit,
    }
}

/// It may leave members placed in the solver's trial.
pub fn explain(solver: &mut Solver<'_>, catalog: &Catalog, refusal: &Refusal, when: When) -> Reason {
    let pods = count_of(solver.pod_sets.missing.total.max(1), "pod", "pods");
    match refusal {
        Refusal::Short(shortfall) => explain_shortfall(solver, catalog, shortfall, when),
        Refusal::Topology(miss) => explain_topology(miss, when),
        Refusal::Volumes { needed, free } => {
            let problem = format!(
                "{} and {} free",
                count_of(*needed, "claim needs a volume", "claims need a volume each"),
                count_of(*free, "is", "are")
            );
            not_for_autoscalers(when.reason(
                Code::NoFit,
                problem,
                "add PersistentVolumes of their storage class, or free some.".into(),
            ))
        }
        Refusal::Together => {
            let problem = format!("no arrangement takes {pods} at once, though each kind of pod fits alone");
            when.reason(Code::NoFit, problem, remedy_for_mixed(solver, catalog))
        }
        Refusal::SearchLimit => {
            let problem =
                format!("the search for a way to fit {pods} at once stopped early, and is repeated when room frees up");
            When::Now.reason(Code::SearchLimit, problem, remedy_for_mixed(solver, catalog))
        }
    }
}

fn remedy_for_mixed(solver: &mut Solver<'_>, catalog: &Catalog) -> String {
    let remedy =
        format!("more nodes would help, or smaller pods. The waiting pods ask for {}.", total_request(solver.pod_sets));
    let Some(batch) = solver.first_left_out() else { return remedy };
    let size = &solver.pod_sets.sets[solver.pod_sets.batches[batch].pod_set].shape.footprint.requests;
    let census = Census::take(solver, batch).describe(catalog);
    format!("{remedy} If the largest go first, one with {size} finds no node. {census}")
}

fn not_for_autoscalers(reason: Reason) -> Reason {
    Reason { more_nodes_would_help: false, ..reason }
}

fn total_request(pod_sets: &PodSets) -> Resources {
    let requests = pod_sets.batches.iter().flat_map(|batch| {
        let requests = pod_sets.sets[batch.pod_set].shape.footprint.requests.iter();
        requests.map(|(name, amount)| (name.clone(), amount.saturating_mul(Amount::from(batch.count))))
    });
    requests.collect()
}

fn explain_shortfall(solver: &mut Solver<'_>, catalog: &Catalog, shortfall: &Shortfall, when: When) -> Reason {
    let pod_sets = solver.pod_sets;
    let Shortfall { batch, role, fit, needed } = shortfall;
    let pod_set = &pod_sets.sets[pod_sets.batches[*batch].pod_set];
    let pods = match role {
        _ if pod_sets.is_elastic() => count_of(pod_sets.pods(), "pod", "pods") + " above the minimum",
        Some(role) => count_of(*needed, &format!("{role} pod"), &format!("{role} pods")),
        None => count_of(*needed, "pod", "pods"),
    };
    let problem =
        format!("{fit} of {pods} {}", if *fit == 1 || *needed == 1 && !pod_sets.is_elastic() { "fits" } else { "fit" });
    if let Some(claim) = &pod_set.shape.rules.unusable_claim {
        return not_for_autoscalers(when.reason(Code::NoFit, problem, claim.to_string()));
    }
    let census = Census::take(solver, *batch);
    if let Some(claim) = census.claim_in_use() {
        let remedy = format!(
            "claim {claim} is ReadWriteOncePod, so only one pod can use it at a time. Wait for that pod to end, or give each its own claim."
        );
        return not_for_autoscalers(when.reason(Code::NoFit, problem, remedy));
    }
    let per_node = census.most_per_node.clamp(1, needed - fit);
    let nodes = (needed - fit).div_ceil(per_node);
    let more = if census.has_rules() {
        count_of(nodes, "more suitable node", "more suitable nodes")
    } else {
        count_of(nodes, "more node", "more nodes")
    };
    let size = census.what_matters(catalog, pod_set, per_node);
    let verb = if nodes == 1 { "is" } else { "are" };
    let beside = census
        .unmet_affinity()
        .map(|key| format!(", beside a pod that its affinity on {key} asks for"))
        .unwrap_or_default();
    let otherwise = if when == When::Ever { ", or the gang must ask for less" } else { "" };
    when.reason(
        Code::NoFit,
        problem,
        format!("{more} with {size} {verb} needed{beside}{otherwise}. {}", census.describe(catalog)),
    )
}

fn explain_topology(TopologyMiss { rule, pods, sets, domains, best, anchored }: &TopologyMiss, when: When) -> Reason {
    let limit = rule.limit.unwrap_or_default();
    let domain = match &rule.topology {
        Topology::Network => format!("HyperNode of tier {limit} or lower"),
        Topology::Labels { keys, .. } => {
            format!("domain of {}", keys.get(limit as usize).map_or("", |key| key.as_str()))
        }
    };
    let size = count_of(*pods, "pod", "pods");
    let need = match sets.0 {
        _ if *anchored => format!("{size} must join the gang's other members in their {domain}"),
        1 => format!("{size} must share one {domain}"),
        count => format!("each of {count} sets of {size} must share one {domain}"),
    };
    let found = match best {
        None => "there is none".to_owned(),
        Some((name, fit)) if fit < pods && *anchored => format!("{name} has room for {fit}"),
        Some((name, fit)) if fit < pods => format!("the best of {domains}, {name}, has room for {fit}"),
        Some(_) if sets.1.max(1) < sets.0 => format!(
            "the {} room for {}",
            count_of(*domains, "domain has", "domains have"),
            count_of(sets.1, "set", "sets")
        ),
        Some(_) => {
            format!("no arrangement over the {} takes all the pods at once", count_of(*domains, "domain", "domains"))
        }
    };
    let remedy = match when {
        When::Ever if *domains == 0 && rule.topology == Topology::Network => {
            "create HyperNodes for the nodes, or allow a tier that has some."
        }
        When::Ever if *domains == 0 => "give the nodes that label, or ask for a level that they have.",
        When::Now => "the gang would fit without that rule. Wait for room, or allow a wider level.",
        When::Ever => "allow a wider level, ask for less, or add nodes to a domain.",
    };
    when.reason(Code::NoTopologyFit, format!("{need}, and {found}"), remedy.into())
}
