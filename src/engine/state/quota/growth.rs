//! Quota as a bound on how far a cluster may grow. A Volcano Queue's share follows the nodes, so only its `capability` is one.

use super::{FlavorResourceId, QueueId, Quotas, UNLIMITED};
use crate::model::{Amount, Name, Quota, TaintEffect, Toleration};

impl Quotas {
    fn capability(&self, queue: QueueId, resource: &Name) -> Amount {
        match self.stated(queue) {
            Quota::Shared(share) => share.capability.get(resource).copied().unwrap_or(UNLIMITED),
            _ => UNLIMITED,
        }
    }

    /// The most that the queue could use, however many nodes there were.
    pub fn limit_for_growth(&self, queue: QueueId, pair: FlavorResourceId) -> Amount {
        if self[queue].is_flavored() {
            return self.most(queue, pair);
        }
        let resource = self.names(pair).1;
        self.path(queue).map(|ancestor| self.capability(ancestor, &resource)).fold(UNLIMITED, Amount::min)
    }

    /// How much of that is not in use.
    pub fn left_for_growth(&self, queue: QueueId, pair: FlavorResourceId) -> Amount {
        if self[queue].is_flavored() {
            return self.left(queue, pair);
        }
        let resource = self.names(pair).1;
        let left = |ancestor: QueueId| {
            let cell = self[ancestor].cell(pair);
            self.capability(ancestor, &resource) - cell.now.gross.max(cell.after.gross)
        };
        self.path(queue).map(left).fold(UNLIMITED, Amount::min)
    }

    /// What all queues of this one's kind may use of the pair together.
    pub fn pool_quota(&self, queue: QueueId, pair: FlavorResourceId) -> Amount {
        let (flavor, resource) = self.names(pair);
        match self[queue].spec.quota {
            Quota::Flavored(_) => self.nominal_in_all(Some(&flavor), &resource),
            Quota::Shared(_) => self.reach_of(self[queue].root, &resource),
            Quota::Unlimited => UNLIMITED,
        }
    }

    /// Of all ClusterQueues and Cohorts, in one flavor or in all.
    pub fn nominal_in_all(&self, flavor: Option<&Name>, resource: &Name) -> Amount {
        let groups = self.ids().flat_map(|queue| match self.stated(queue) {
            Quota::Flavored(groups) => &groups[..],
            _ => &[],
        });
        let columns =
            groups.filter_map(|group| Some((group, group.resources.iter().position(|other| other == resource)?)));
        let limits = columns.flat_map(|(group, index)| {
            let flavors = group.flavors.iter().filter(|(name, _)| flavor.is_none_or(|flavor| flavor == name));
            flavors.filter_map(move |(_, limits)| limits.get(index))
        });
        limits.map(|limits| limits.nominal).fold(0, Amount::saturating_add)
    }

    /// The most that a Volcano Queue and those below it may use. A share is no limit, so that is their `capability`.
    pub fn reach_of(&self, queue: QueueId, resource: &Name) -> Amount {
        let below = match (&self[queue].children[..], self[queue].parent) {
            _ if !self[queue].is_shared() => return 0,
            ([], Some(_)) => UNLIMITED,
            (children, _) => {
                children.iter().map(|&child| self.reach_of(child, resource)).fold(0, Amount::saturating_add)
            }
        };
        below.min(self.capability(queue, resource))
    }

    /// Without those that are only for `NoExecute`, which open no node for a flavor.
    pub fn tolerations_of(&self, flavors: &[Name]) -> Vec<Toleration> {
        let all = flavors.iter().filter_map(|name| self.flavors.get(name)).flat_map(|flavor| &flavor.tolerations);
        all.filter(|toleration| toleration.effect != Some(TaintEffect::NoExecute)).cloned().collect()
    }
}
