//! From a claim's spec to what the engine searches for, and what that may cost.

use std::sync::Arc;

use super::Devices;
use super::selections::{Failed, Summary};
use crate::api::{ClaimSpec, RequestSpec, SelectorError};
use crate::messages::{ClaimWait, Reason, Why, quoted_selector};
use crate::model::{DeviceClaim, DeviceCost, DeviceReach, DeviceRequest, MAX_DEVICES_PER_CLAIM, Resources, printable};

const MAX_COMPILED: usize = 1024;

#[derive(Clone, Default)]
pub struct CompiledClaim {
    pub claim: Arc<DeviceClaim>,
    /// The whole cards that it is sure to take.
    pub counted: Resources,
    /// The most that it can cost, whichever devices and alternatives it gets.
    pub cost: DeviceCost,
    /// Why it can't be allocated. The claim then only keeps its selections alive.
    pub problem: Option<Reason>,
}

fn unsupported(what: String) -> Reason {
    Why::Unsupported { problem: format!("Tutti can't honour {what}; remove it, or use another scheduler.") }.into()
}

impl Devices {
    pub(super) fn compile(&mut self, spec: &Arc<ClaimSpec>, is_shared: bool) -> Arc<CompiledClaim> {
        let key = (spec.clone(), is_shared);
        if let Some(known) = self.compiled.get(&key) {
            return known.clone();
        }
        let mut compiled = CompiledClaim { problem: spec.validation_error.clone(), ..CompiledClaim::default() };
        let mut requests = Vec::new();
        for alternatives in spec.requests.iter().filter(|_| spec.validation_error.is_none()) {
            let may_be_counted = alternatives.len() == 1 && !is_shared;
            let all: Vec<_> =
                alternatives.iter().filter_map(|one| self.request_for(one, may_be_counted, &mut compiled)).collect();
            let largest = all.iter().fold(DeviceCost::default(), |most, (_, _, cost)| most.larger(cost));
            compiled.cost = compiled.cost.plus(&largest, 1);
            requests.push(all.into_iter().map(|(request, ..)| request).collect());
        }
        compiled.claim = Arc::new(DeviceClaim { requests, constraints: spec.constraints.clone() });
        let compiled = Arc::new(compiled);
        if self.compiled.len() >= MAX_COMPILED {
            self.compiled.clear();
        }
        if compiled.problem.is_none() {
            self.compiled.insert(key, compiled.clone());
        }
        compiled
    }

    /// It adds the request's cards and its problem to the claim, and gives its cost.
    pub(super) fn request_for(
        &mut self,
        spec: &RequestSpec,
        may_be_counted: bool,
        compiled: &mut CompiledClaim,
    ) -> Option<(DeviceRequest, Summary, DeviceCost)> {
        let mut refuse = |reason: Reason| _ = compiled.problem.get_or_insert(reason);
        let Some(class) = self.classes.get(&spec.class) else {
            refuse(
                Why::AwaitsClaim { wait: ClaimWait::NoClass { request: spec.name.clone(), class: spec.class.clone() } }
                    .into(),
            );
            return None;
        };
        if let Some(field) = &class.unsupported {
            refuse(unsupported(format!("{field} of DeviceClass {}", spec.class)));
        }
        let entry = self.selections.get_or_add(&spec.class, &spec.selectors, &self.inventory);
        let summary = if entry.is_ready { entry.summary(&spec.capacity, &self.classes) } else { Summary::default() };
        if !entry.is_ready {
            refuse(Why::AwaitsClaim { wait: ClaimWait::Evaluating { request: spec.name.clone() } }.into());
        } else if let Some((pool, field)) = &summary.unsupported {
            let problem = format!(
                "request {} matches only devices whose ResourceSlices have a field that Tutti can't honour, such as {field} \
                 in pool {} of {}. Use other devices, or another scheduler.",
                spec.name, pool.name, pool.driver
            );
            refuse(Why::Unsupported { problem }.into());
        }
        let (fewest, most) = summary.per_node;
        let count = spec.count.unwrap_or(most.clamp(1, MAX_DEVICES_PER_CLAIM as u32));
        let is_counted = may_be_counted && !spec.is_admin && (spec.count.is_some() || fewest == most);
        let counted_as = summary.resource.clone().filter(|_| is_counted);
        compiled.counted =
            compiled.counted.plus(&counted_as.iter().map(|resource| (resource.clone(), 1)).collect(), count.into());
        let request = DeviceRequest {
            name: spec.name.clone(),
            selection: entry.selection.clone(),
            count: spec.count,
            tolerations: spec.tolerations.clone(),
            capacity: spec.capacity.clone(),
            is_admin: spec.is_admin,
            takes_whole_cards: counted_as.is_some() && spec.count.is_some() && summary.has_card_each,
            counted_as,
            is_extended: false,
            may_be_remote: summary.may_be_remote,
        };
        let cost = DeviceCost::default().plus(&summary.cost, if spec.is_admin { 0 } else { count.into() });
        Some((request, summary, cost))
    }

    /// As in kube-scheduler, it counts if the selector fails on any device that the pod could reach.
    pub(super) fn selector_failure(
        &self,
        request: &DeviceRequest,
        may_reach: impl Fn(&DeviceReach) -> bool,
    ) -> Option<Reason> {
        let all = &self.selections.get(&request.selection)?.failed;
        let Failed { failure: (selector, error), is_of_class, device } =
            all.iter().find(|failed| failed.device.as_ref().is_none_or(|(_, reach)| may_reach(reach)))?;
        Some(match error {
            SelectorError::Unsupported(what) => {
                unsupported(format!("{what} in the selector {} of request {}", quoted_selector(selector), request.name))
            }
            _ => Reason::from(Why::SelectorFails {
                request: request.name.clone(),
                class: is_of_class.then(|| request.selection.class.clone()),
                selector: selector.clone(),
                device: device.as_ref().map(|(name, _)| name.clone()),
                problem: printable(&error.in_words()).into(),
            }),
        })
    }
}
