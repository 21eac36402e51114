//! What a gang asks of the engine: its waiting members, its queue and its rank.

use std::cmp::Reverse;

use super::layout::{Divider, Seen};
use super::{Cache, Gang, Stage};
use crate::api::{Dialect, QueueName, Template};
use crate::model::{Code, Demand, Layout, Member, Minimum, Name, PodId, Rank, Reason, Urgency, natural_order};

const DEFAULT_QUEUE: Name = Name::new_static("default");

impl Cache {
    /// `seat` gives the node of a pod that has one. Only a gang with parts can fail to have a demand.
    pub fn demand<'a>(
        &'a self,
        gang: &'a Gang,
        missing: Minimum,
        urgency: Urgency,
        seat: impl Fn(PodId) -> Option<&'a Name>,
    ) -> Result<Demand, Reason> {
        let ids = if gang.has_parts() { &gang.members } else { &gang.unplaced };
        let seen = ids.iter().map(|&id| Seen { id, entry: &self.pods[id], node: seat(id) });
        let mut seen: Vec<Seen<'_>> = seen
            .filter(|own| {
                matches!(own.entry.stage(), Stage::Waiting | Stage::Binding | Stage::Bound | Stage::Succeeded)
            })
            .collect();
        seen.sort_by(|Seen { entry: a, .. }, Seen { entry: b, .. }| {
            a.pod.index.cmp(&b.pod.index).then_with(|| natural_order(&a.meta.key.name, &b.meta.key.name))
        });
        let divider = gang.has_parts().then(|| Divider::divide(self, gang, &seen)).transpose()?;
        seen.retain(|own| own.entry.stage() == Stage::Waiting);

        let priority = match gang.group.as_deref() {
            // Volcano never looks at the pods' priority.
            Some((_, group)) if group.dialect == Dialect::Volcano => self.priority_of_class(&group.priority_class),
            _ => seen.iter().map(|own| self.priority_of(&own.entry.pod.template)).max().unwrap_or(0),
        };
        let member = |Seen { id, entry, .. }: Seen<'_>| {
            let part = divider.as_ref().map_or(Some(0), |divider| divider.part_of.get(&id).copied())?;
            Some(Member {
                pod: id,
                role: entry.pod.template.role.clone(),
                shape: entry.shape().clone(),
                identity: entry.pod.identity.clone(),
                part,
            })
        };
        let members: Vec<Member> = seen.into_iter().filter_map(member).collect();
        let layout =
            divider.map_or(Ok(Layout::default()), |divider| complete_layout(gang, divider, &missing, &members))?;
        let created = self.head(gang).map(|meta| meta.created).unwrap_or_default();
        let rank =
            Rank { urgency, priority: Reverse(priority), elastic: missing.is_met(), created, arrival: gang.arrival };
        Ok(Demand { queue: self.queue(gang), rank, missing, members, layout })
    }

    pub fn queue(&self, gang: &Gang) -> Name {
        self.named_queue(gang).map_or(DEFAULT_QUEUE, |queue| queue.name.clone())
    }

    pub(super) fn named_queue<'a>(&'a self, gang: &'a Gang) -> Option<&'a QueueName> {
        let of_group = gang.group.as_deref().and_then(|(_, group)| group.queue.as_ref());
        let of_job = || self.job(gang.jobs.first()?)?.1.queue.as_ref();
        of_group.or_else(of_job).or_else(|| self.members(gang).next()?.1.pod.template.queue.as_ref())
    }

    fn priority_of(&self, template: &Template) -> i32 {
        template.priority.unwrap_or_else(|| self.priority_of_class(&template.priority_class))
    }

    fn priority_of_class(&self, name: &Name) -> i32 {
        // Kubernetes takes the lowest default if a race has left several.
        let default =
            || self.priority_classes.values().filter(|class| class.global_default).map(|class| class.value).min();
        let built_in = match name.as_str() {
            "system-cluster-critical" => Some(2_000_000_000),
            "system-node-critical" => Some(2_000_001_000),
            _ => None,
        };
        self.priority_classes.get(name).map(|class| class.value).or(built_in).or_else(default).unwrap_or(0)
    }
}

/// The layout, if the members of complete subgroups are enough for what is missing.
fn complete_layout(
    gang: &Gang,
    mut divider: Divider<'_>,
    missing: &Minimum,
    members: &[Member],
) -> Result<Layout, Reason> {
    if missing.is_met() {
        divider.layout.families.fill(0);
    }
    let of_role = |role: &Name| members.iter().filter(|member| member.role == *role).count() as u32;
    let too_few = members.is_empty() || !missing.less(members.len() as u32, of_role).is_met();
    let lacking = gang.group.as_deref().and_then(|(_, group)| divider.lacking(&group.sub_groups));
    match lacking
        .or_else(|| too_few.then(|| format!("only {} of the waiting pods are in complete subgroups", members.len())))
    {
        Some(problem) => Err(Reason::new(
            Code::WaitingForPods,
            format!("{problem}. Create the rest, and check their labels against matchLabelKeys."),
        )),
        None => Ok(divider.layout),
    }
}
