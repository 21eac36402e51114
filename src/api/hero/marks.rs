//! The annotations and the taint from which a new scheduler rebuilds a plan.

use crate::api::meta::field;
use crate::model::{Amount, Name, NodeHold, Time};

/// On a node of a hero's. It is written as `plan=811c9dc5-1798188000,role=member,cpu=96000,nvidia.com/gpu=8,pods=1`,
/// with CPU in thousandths.
pub const HOLD: &str = "scheduling.tutti.dev/hold";
/// On such a node while the hero has no pod there. The value is the plan's id.
pub const HOLD_TAINT: &str = "scheduling.tutti.dev/held";
/// On a victim's pods, and on its Job or PodGroup.
pub const EVICT_AT: &str = "scheduling.tutti.dev/evict-at";
/// Beside [`EVICT_AT`]: the plan's id.
pub const PLAN: &str = "scheduling.tutti.dev/plan";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EvictAt {
    pub plan: Name,
    pub time: Time,
}

pub fn hold_text(NodeHold { plan, is_spare, room, .. }: &NodeHold) -> String {
    let amounts: String = room.iter().map(|(name, amount)| format!(",{name}={amount}")).collect();
    format!("plan={plan},role={}{amounts}", if *is_spare { "spare" } else { "member" })
}

/// What can't be read gives a hold of no plan, which is then removed like any other that is left over.
pub fn read_hold(annotation: Option<&str>, is_tainted: bool) -> Option<NodeHold> {
    let text = annotation.or(is_tainted.then_some(""))?;
    let amounts = text.split(',').filter_map(|pair| pair.split_once('=')).filter(|(name, _)| *name != "plan");
    Some(NodeHold {
        plan: field(text, "plan").unwrap_or_default().into(),
        is_spare: field(text, "role") == Some("spare"),
        room: amounts.filter_map(|(name, own)| Some((name, Amount::from(own.parse::<u64>().ok()?)))).collect(),
        is_tainted,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hold_annotation_keeps_its_format() {
        let room = [("cpu", 96_000), ("nvidia.com/gpu", 8), ("pods", 1)].into_iter().collect();
        let hold = NodeHold { plan: "811c9dc5-1798188000".into(), is_spare: true, room, is_tainted: true };
        let text = "plan=811c9dc5-1798188000,role=spare,cpu=96000,nvidia.com/gpu=8,pods=1";
        assert_eq!(hold_text(&hold), text);
        assert_eq!(read_hold(Some(text), true), Some(hold));
        assert_eq!(read_hold(None, true), Some(NodeHold { is_tainted: true, ..NodeHold::default() }));
        assert_eq!(read_hold(None, false), None);
    }
}
