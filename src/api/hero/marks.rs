//! The annotations and the taint from which a new scheduler rebuilds a plan.

use crate::api::meta::field;
use crate::model::{Amount, Name, NodeHold, Time, format_duration, parse_duration};

/// On a node of a hero's. It is written as `plan=811c9dc5-1798188000,role=member,cpu=96000,nvidia.com/gpu=8,pods=1`,
/// with CPU in thousandths. Under a hero's pods, the like of `,notice=10m,heroes=3045fb93+0dd06c1c` follows.
pub const HOLD: &str = "scheduling.tutti.dev/hold";
/// On such a node while the hero has no pod there. The value is the plan's id. Cluster Autoscaler takes a node as the
/// model for its pool's new ones, with all its taints but those that have this prefix.
pub const HOLD_TAINT: &str = "status-taint.cluster-autoscaler.kubernetes.io/tutti-held";
/// Nodes may still have the taint in its first format, until their hold is next written.
const FIRST_HOLD_TAINT: &str = "scheduling.tutti.dev/held";
/// With the value `true`, they keep Cluster Autoscaler and Karpenter from removing a node.
pub const SCALE_DOWN_MARKS: [&str; 2] =
    ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"];
/// On a node that must stay. It lists those of the marks that Tutti has added, and so may remove.
pub const PROTECTED: &str = "scheduling.tutti.dev/protected";
/// On a victim's pods, and on its Job or PodGroup.
pub const EVICT_AT: &str = "scheduling.tutti.dev/evict-at";
/// Beside [`EVICT_AT`]: the plan's id.
pub const PLAN: &str = "scheduling.tutti.dev/plan";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EvictAt {
    pub plan: Name,
    pub time: Time,
}

pub fn is_hold_taint(key: &str) -> bool {
    key == HOLD_TAINT || key == FIRST_HOLD_TAINT
}

pub fn hold_text(NodeHold { plan, is_spare, room, heroes, notice, .. }: &NodeHold) -> String {
    let amounts: String = room.iter().map(|(name, amount)| format!(",{name}={amount}")).collect();
    let mut text = format!("plan={plan},role={}{amounts}", if *is_spare { "spare" } else { "member" });
    if !heroes.is_empty() {
        let heroes: Vec<String> = heroes.iter().map(|owner| format!("{owner:08x}")).collect();
        text += &format!(",notice={},heroes={}", format_duration(*notice), heroes.join("+"));
    }
    text
}

/// What can't be read gives a hold of no plan, which is then removed like any other that is left over.
pub fn read_hold(annotation: Option<&str>, is_tainted: bool) -> Option<NodeHold> {
    let text = annotation.or(is_tainted.then_some(""))?;
    let amounts = text.split(',').filter_map(|pair| pair.split_once('='));
    let amounts = amounts.filter(|(name, _)| !matches!(*name, "plan" | "notice" | "heroes"));
    let heroes = field(text, "heroes").into_iter().flat_map(|owners| owners.split('+'));
    Some(NodeHold {
        plan: field(text, "plan").unwrap_or_default().into(),
        is_spare: field(text, "role") == Some("spare"),
        room: amounts.filter_map(|(name, text)| Some((name, Amount::from(text.parse::<u64>().ok()?)))).collect(),
        is_tainted,
        heroes: heroes.filter_map(|owner| u32::from_str_radix(owner, 16).ok()).collect(),
        notice: field(text, "notice").and_then(|notice| parse_duration(notice).ok()).unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hold_annotation_keeps_its_format() {
        let room = [("cpu", 96_000), ("nvidia.com/gpu", 8), ("pods", 1)].into_iter().collect();
        let hold = NodeHold {
            plan: "811c9dc5-1798188000".into(),
            is_spare: true,
            room,
            is_tainted: true,
            ..NodeHold::default()
        };
        let text = "plan=811c9dc5-1798188000,role=spare,cpu=96000,nvidia.com/gpu=8,pods=1";
        assert_eq!(hold_text(&hold), text);
        assert_eq!(read_hold(Some(text), true), Some(hold));
        assert_eq!(read_hold(None, true), Some(NodeHold { is_tainted: true, ..NodeHold::default() }));
        assert_eq!(read_hold(None, false), None);
    }

    #[test]
    fn a_hash_of_digits_alone_is_no_amount() {
        let notice = std::time::Duration::from_secs(90);
        let hold = NodeHold { plan: "p".into(), heroes: [0x1234_5678].into(), notice, ..NodeHold::default() };
        assert_eq!(hold_text(&hold), "plan=p,role=member,notice=1m30s,heroes=12345678");
        assert_eq!(read_hold(Some(&hold_text(&hold)), false), Some(hold));
    }
}
