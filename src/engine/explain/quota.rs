//! The numbers of a gang that its queue holds back.

use crate::engine::state::{FlavorResourceId, QueueId, Quotas, Shortage, Sum};
use crate::messages::{Quantity, QuotaLimit, QuotaShortage, Reason, Why};
use crate::model::{Amount, IndexSet};

pub fn quantity(quotas: &Quotas, pair: FlavorResourceId, amount: Amount) -> Quantity {
    let (flavor, resource) = quotas.names(pair);
    Quantity { amount, resource, flavor }
}

/// Whether the limit is only that the nodes have no more, once other queues' guarantees are set aside.
fn is_for_guarantees(quotas: &Quotas, at: QueueId, pair: FlavorResourceId) -> bool {
    quotas[at].is_shared() && quotas[at].parent.is_none() && quotas.withheld_below(at, pair) > 0
}

pub fn exceeded(quotas: &Quotas, queue: QueueId, shortages: impl IntoIterator<Item = Shortage>) -> Reason {
    let describe = |Shortage { pair, asked, left, at, now }| {
        let cell = quotas[queue].cell(pair);
        let limit = match at {
            _ if at == queue => QuotaLimit::Own(cell.ceiling + cell.cut),
            _ if is_for_guarantees(quotas, at, pair) => QuotaLimit::Guarantees,
            _ => QuotaLimit::Lender(quotas[at].key.clone()),
        };
        let used = if now { cell.now.gross } else { cell.after.gross };
        QuotaShortage {
            asked: quantity(quotas, pair, asked),
            queue: quotas[queue].key.clone(),
            left: left.max(0),
            used,
            limit,
        }
    };
    let shortages: IndexSet<_> = shortages.into_iter().map(describe).collect();
    Why::QuotaExceeded { shortages: shortages.into_iter().collect() }.into()
}

/// If the sum is more than the queue can ever have.
pub fn beyond_reach(quotas: &Quotas, id: QueueId, sum: &Sum) -> Option<Reason> {
    let (pair, amount) = quotas.beyond_reach(id, sum)?;
    let allows = |ancestor| amount <= quotas[ancestor].cell(pair).ceiling + quotas.withheld_below(ancestor, pair);
    let (asked, queue, most) = (quantity(quotas, pair, amount), quotas[id].key.clone(), quotas.most(id, pair));
    Some(Reason::from(if is_for_guarantees(quotas, quotas[id].root, pair) && quotas.below_root(id).all(allows) {
        Why::BeyondGuarantees { asked, queue, most }
    } else {
        Why::BeyondQuota { asked, queue, most }
    }))
}
