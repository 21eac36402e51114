//! The ways in which a queue could admit an ask. Quota is charged for certain members in certain flavors, so both are
//! chosen before a trial, and each choice is an ask of its own.

use std::sync::Arc;

use super::Engine;
use super::ask::Ask;
use super::classes::ClassId;
use super::line::Plea;
use super::quota::{Bill, Flavors, QueueId, Sum};
use super::solve::choose;
use crate::model::{Code, GangId, IndexMap, Name, Quota, Reason, Resources};

/// With more ways to combine flavors than this, only those are tried in which all pods take the same turn.
const MAX_COMBINATIONS: usize = 64;

/// The flavors that a gang's seats have, by the size of the pod. Further pods of that size get the same.
pub type Pins = Vec<(Resources, Flavors)>;

/// By kind.
type Bills = Vec<Arc<Bill>>;

#[derive(Default)]
pub struct Offer {
    /// In the order of preference.
    pub variants: Vec<Variant>,
    /// Those for the fewest members that it may start with, if that is fewer than it has.
    pub smallest: Vec<Variant>,
    /// Why there is no variant.
    pub obstacle: Option<Reason>,
    /// Whether there are ways that no variant stands for.
    pub is_partial: bool,
    /// What all its members ask for, where shares follow demand.
    pub wants: Sum,
    pub can_borrow: bool,
}

#[derive(Clone)]
pub struct Variant {
    pub class: ClassId,
    /// For each of its batches, that of the gang's own ask.
    pub origins: Vec<usize>,
    pub bills: Bills,
    pub total: Sum,
    /// It has members that the gang can do without, and is tried only if there is room for it.
    pub is_generous: bool,
}

impl Engine {
    pub(super) fn pins(&self, gang: GangId, queue: QueueId) -> Pins {
        let mut pins = Pins::new();
        let seats = self.tenants.get(gang).filter(|_| self.quotas[queue].is_flavored()).map(|tenant| &tenant.seats);
        for resident in seats.into_iter().flatten().map(|&seat| &self.residents[seat]) {
            let size = &resident.seat.load.footprint.requests;
            if resident.leaves_by.is_none() && !pins.iter().any(|(own, _)| own == size) {
                pins.extend(resident.bill.as_ref().map(|bill| (size.clone(), bill.flavors.clone())));
            }
        }
        pins
    }

    /// It must be given back to [`Engine::retract`].
    pub(super) fn make_offer(&mut self, plea: &Plea) -> Offer {
        let (ask, branch) = (self.classes.ask(plea.class).clone(), &self.quotas[plea.queue]);
        let (is_metered, can_borrow) = match branch.spec.quota {
            Quota::Unlimited => (branch.parent.is_some(), false),
            _ => (true, branch.parent.is_some()),
        };
        let (combinations, mut is_partial) = match self.combinations(plea, &ask) {
            Ok(combinations) => combinations,
            Err(obstacle) => return Offer { obstacle: Some(obstacle), can_borrow, ..Offer::default() },
        };
        let mut sets = vec![None];
        if is_metered && ask.has_surplus() {
            let choices = choose(&ask);
            is_partial |= !choices.complete;
            // Members above the minimum must stay near the rest, so a place for them all is worth looking for first.
            sets.retain(|_| !ask.layout.parts.is_empty() || !choices.complete);
            sets.extend(choices.sets.into_iter().map(Some));
        }
        let mut offer = Offer { is_partial, can_borrow, ..Offer::default() };
        for bills in &combinations {
            for counts in &sets {
                let is_generous = counts.is_none() && sets.len() > 1;
                offer.variants.push(Variant { is_generous, ..self.variant(plea, bills, counts.as_deref(), false) });
            }
            offer.smallest.extend(plea.least.map(|least| self.variant(plea, bills, Some(&[least]), false)));
        }
        if let Some(bills) =
            combinations.first().filter(|_| self.quotas[plea.queue].is_shared() && plea.calling.hero().is_none())
        {
            ask.batches.iter().for_each(|batch| offer.wants.add(&bills[batch.kind].sum, batch.count));
        }
        offer
    }

    pub(super) fn retract(&mut self, offer: &Offer) {
        offer.variants.iter().chain(&offer.smallest).for_each(|variant| self.classes.release(variant.class));
    }

    /// Its class must be released. Without `counts`, it has all members.
    pub(super) fn variant(
        &mut self,
        plea: &Plea,
        bills: &[Arc<Bill>],
        counts: Option<&[u32]>,
        elastic: bool,
    ) -> Variant {
        let own = self.classes.ask(plea.class);
        let mut narrowed = counts.map(|counts| own.narrowed(counts, elastic));
        for (kind, bill) in bills.iter().enumerate() {
            if let Some(rules) = self.quotas.dress(bill, &own.kinds[kind].shape.rules) {
                let (ask, _) = narrowed.get_or_insert_with(|| (Ask::clone(own), (0..own.batches.len()).collect()));
                ask.kinds[kind].shape.rules = Arc::new(rules);
            }
        }
        let (class, origins) = match narrowed {
            Some((ask, origins)) => (self.classes.acquire(ask), origins),
            None => {
                let origins = (0..own.batches.len()).collect();
                (self.classes.share(plea.class), origins)
            }
        };
        let mut total = Sum::default();
        self.classes.ask(class).batches.iter().for_each(|batch| total.add(&bills[batch.kind].sum, batch.count));
        Variant { class, origins, bills: bills.to_vec(), total, is_generous: false }
    }

    /// The ways to choose flavors, and whether some are left out.
    fn combinations(&mut self, plea: &Plea, ask: &Ask) -> Result<(Vec<Bills>, bool), Reason> {
        // Pods that differ only in their volumes or labels choose together.
        let (mut pod_sets, mut choices) = (IndexMap::default(), Vec::<Vec<Name>>::new());
        let mut choices_of_kind = Vec::new();
        for (index, kind) in ask.kinds.iter().enumerate() {
            let (size, rules) = (&kind.shape.footprint.requests, &kind.shape.rules);
            let key = (size, &rules.selector, &rules.affinity, &rules.tolerations);
            if !pod_sets.contains_key(&key) {
                let first = choices.len();
                choices.extend(self.flavors_for(plea, ask, index)?);
                pod_sets.insert(key, first..choices.len());
            }
            choices_of_kind.push(pod_sets[&key].clone());
        }
        let count = choices.iter().map(Vec::len).fold(1, usize::saturating_mul);
        let is_partial = count > MAX_COMBINATIONS;
        let turns = if is_partial { choices.iter().map(Vec::len).max().unwrap_or(1) } else { count };
        let mut combination = |turn: usize| {
            let mut rest = turn;
            let pick = |names: &Vec<Name>| {
                let index = if is_partial { turn.min(names.len() - 1) } else { rest % names.len() };
                rest /= names.len();
                names[index].clone()
            };
            let mut picked: Vec<Name> = choices.iter().rev().map(pick).collect();
            picked.reverse();
            let kinds = ask.kinds.iter().zip(&choices_of_kind);
            let flavors = kinds.map(|(kind, own)| (kind, Flavors::from(&picked[own.clone()])));
            flavors.map(|(kind, flavors)| self.quotas.bill(plea.queue, &flavors, &kind.load, &self.catalog)).collect()
        };
        Ok(((0..turns).map(&mut combination).collect(), is_partial))
    }

    /// For each resource group that the kind needs, the flavors that it may have.
    fn flavors_for(&self, plea: &Plea, ask: &Ask, kind: usize) -> Result<Vec<Vec<Name>>, Reason> {
        let (kind, queue) = (&ask.kinds[kind], &self.quotas[plea.queue].key);
        let never = |detail| Reason { more_nodes_would_help: false, ..Reason::new(Code::NeverFits, detail) };
        if let Some(resource) = self.quotas.uncovered(plea.queue, &kind.load, &self.catalog) {
            return Err(never(format!(
                "{queue} has no quota of {resource}, which the gang asks for. Add it to the queue's coveredResources, \
                 or to queueing.excludeResourcePrefixes in Tutti's configuration."
            )));
        }
        let pinned = plea.pins.iter().find(|(size, _)| *size == kind.shape.footprint.requests);
        let mut choices = Vec::new();
        for group in self.quotas.groups_for(plea.queue, &kind.load, &self.catalog) {
            let names = || group.flavors.iter().map(|(name, _)| name);
            let objection = |name: &Name| self.quotas.objection(name, &kind.shape.rules);
            let allowed: Vec<Name> = names().filter(|name| objection(name).is_none()).cloned().collect();
            if allowed.is_empty() {
                let objections = names().take(4).filter_map(|name| Some(format!("{name} {}", objection(name)?)));
                return Err(never(format!(
                    "no flavor of {queue} suits the gang: {}. Change the pods, or use another queue.",
                    objections.collect::<Vec<_>>().join("; ")
                )));
            }
            let kept = allowed.iter().find(|name| pinned.is_some_and(|(_, flavors)| flavors.contains(name)));
            choices.push(kept.map(|name| vec![name.clone()]).unwrap_or(allowed));
        }
        Ok(choices)
    }
}
