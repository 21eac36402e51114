//! Words for a gang that its queue holds back.

use crate::engine::queue::flavors::FlavorAssignment;
use crate::engine::state::quota::{FlavorResourceId, QueueId, Quotas, Shortage};
use crate::model::{Amount, Code, IndexSet, Name, Reason, format_amount};

const SHORTAGES_NAMED: usize = 3;

/// `4 nvidia.com/gpu of flavor a100`, and a way to write other amounts of it.
fn describe(quotas: &Quotas, pair: FlavorResourceId, amount: Amount) -> (String, impl Fn(Amount) -> String) {
    let (flavor, resource) = quotas.names(pair);
    let of_flavor = if flavor.is_empty() { String::new() } else { format!(" of flavor {flavor}") };
    let what = format!("{} {resource}{of_flavor}", format_amount(&resource, amount));
    (what, move |amount: Amount| format_amount(&resource, amount.max(0)))
}

/// Whether the limit is only that the nodes have no more, once other queues' guarantees are set aside.
fn is_for_guarantees(quotas: &Quotas, at: QueueId, pair: FlavorResourceId) -> bool {
    quotas[at].is_shared() && quotas[at].parent.is_none() && quotas.withheld_below(at, pair) > 0
}

pub fn exceeded(quotas: &Quotas, queue: QueueId, shortages: &[Shortage]) -> Reason {
    let clause = |&Shortage { pair, asked, left, at, now }: &Shortage| {
        let (what, amount) = describe(quotas, pair, asked);
        let queue_node = &quotas[queue];
        let left = amount(left);
        let used = amount(if now { queue_node.cell(pair).now.gross } else { queue_node.cell(pair).after.gross });
        let limit = if at == queue {
            format!("{used} of {} in use", amount(queue_node.cell(pair).ceiling + queue_node.cell(pair).cut))
        } else if is_for_guarantees(quotas, at, pair) {
            format!("{used} in use; the rest is in use by other queues, or guaranteed to them")
        } else {
            format!("{used} in use, and {} has no more to lend", quotas[at].key)
        };
        format!("{what}, and {} has {left} left ({limit})", queue_node.key)
    };
    let clauses: IndexSet<String> = shortages.iter().map(clause).collect();
    let clauses: Vec<String> = clauses.into_iter().take(SHORTAGES_NAMED).collect();
    let detail = format!(
        "the gang asks for {}. It starts when enough is freed, or the quota is raised.",
        clauses.join("; or for ")
    );
    let more_nodes_would_help = shortages.iter().any(|shortage| is_for_guarantees(quotas, shortage.at, shortage.pair));
    Reason { more_nodes_would_help, ..Reason::new(Code::QuotaExceeded, detail) }
}

/// The queue would have enough but for `heroes`.
pub fn cut(quotas: &Quotas, queue: QueueId, &Shortage { pair, asked, left, .. }: &Shortage, heroes: &str) -> Reason {
    let (what, amount) = describe(quotas, pair, asked);
    let name = &quotas[queue].key;
    let detail = format!(
        "the gang asks for {what}, and {name} has {} left while {heroes} has some of its quota. \
 It starts when enough is freed, or the hero ends.",
        amount(left)
    );
    Reason::new(Code::Held, detail)
}

pub fn beyond_reach(quotas: &Quotas, queue: QueueId, pair: FlavorResourceId, asked: Amount) -> Reason {
    let (what, amount) = describe(quotas, pair, asked);
    let root = quotas[queue].root;
    let more_nodes_would_help = is_for_guarantees(quotas, root, pair)
        && quotas
            .below_root(queue)
            .all(|ancestor| asked <= quotas[ancestor].cell(pair).ceiling + quotas.withheld_below(ancestor, pair));
    let remedy = if more_nodes_would_help {
        "Add nodes, lower other queues' guarantees, or ask for less."
    } else {
        "Raise its quota or its limits, ask for less, or use another queue."
    };
    let name = &quotas[queue].key;
    let most = amount(quotas.most(queue, pair));
    let detail = format!("the gang asks for {what}, and {name} can never have more than {most}. {remedy}");
    Reason { more_nodes_would_help, ..Reason::new(Code::NeverFits, detail) }
}

/// Such as `h100 and spot`; empty in a queue without flavors.
pub fn flavors_of(assignment: &FlavorAssignment) -> String {
    let flavors: IndexSet<&str> =
        assignment.charges.iter().flat_map(|charge| charge.flavors.iter()).map(Name::as_str).collect();
    flavors.into_iter().collect::<Vec<_>>().join(" and ")
}

/// Says which flavors a reason about nodes is about.
pub fn in_flavors(mut reason: Reason, assignment: &FlavorAssignment) -> Reason {
    let flavors = flavors_of(assignment);
    if !flavors.is_empty() {
        reason.detail += &format!(" That is with flavor {flavors}.");
    }
    reason
}
