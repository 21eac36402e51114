//! Adds up what claims use of devices, of their capacities and of their pools' counters.

use super::{Card, CounterId, Device, DeviceShare, DeviceUse};
use crate::model::Amount;

pub trait DeviceUsage {
    fn get(&self, counter: CounterId) -> Amount;

    fn add(&mut self, counter: CounterId, amount: Amount);

    /// Counts a use in (`1`) or out (`-1`). It gives the card, if its node loses or regains one by that.
    fn charge<'a>(&mut self, used: &'a DeviceUse, sign: Amount) -> Option<&'a Card> {
        let device = Some(&*used.device).filter(|_| !used.is_admin)?;
        if used.share == DeviceShare::Sole {
            self.add(device.owners, sign);
        }
        self.charge_capacities(used, sign);
        // A shared device draws once.
        if self.turns(device.users, sign) {
            self.charge_draws(device, sign);
        }
        device.card.as_ref().filter(|card| !used.is_counted && self.turns(card.counter, sign))
    }

    fn charge_capacities(&mut self, used: &DeviceUse, sign: Amount) {
        for (&counter, amount) in used.device.capacities.iter().zip(used.share.amounts()) {
            self.add(counter, sign * amount);
        }
    }

    fn charge_draws(&mut self, device: &Device, sign: Amount) {
        for draw in &device.draws {
            self.add(draw.counter, sign * draw.amount);
        }
    }

    /// Counts one in or out, and says whether it was the first or the last.
    fn turns(&mut self, counter: CounterId, sign: Amount) -> bool {
        self.add(counter, sign);
        self.get(counter) == sign.max(0)
    }

    fn has_room(&self, device: &Device, share: &DeviceShare) -> bool {
        match self.get(device.users) {
            0 => self.get(device.owners) == 0 && self.has_counters(device),
            _ => *share != DeviceShare::Sole && self.get(device.owners) == 0 && self.shares_left(device, share) > 0,
        }
    }

    fn has_counters(&self, device: &Device) -> bool {
        device.draws.iter().all(|draw| self.get(draw.counter) + draw.amount <= draw.total)
    }

    /// How many more such shares the device's capacities allow.
    fn shares_left(&self, device: &Device, share: &DeviceShare) -> Amount {
        let capacities = device.capacities.iter().zip(&device.spec.capacities).zip(share.amounts());
        let times = capacities.filter_map(|((&counter, of), taken)| (of.value - self.get(counter)).checked_div(*taken));
        times.min().unwrap_or(Amount::from(u32::MAX))
    }

    /// For a use that is counted in: whether others have what it needs.
    fn is_contested(&self, used: &DeviceUse) -> bool {
        let device = &used.device;
        let mut capacities = device.capacities.iter().zip(&device.spec.capacities);
        !used.is_admin
            && (self.get(device.owners) > 0 && self.get(device.users) > 1
                || capacities.any(|(&counter, of)| self.get(counter) > of.value)
                || device.draws.iter().any(|draw| self.get(draw.counter) > draw.total))
    }
}

#[derive(Clone, Default)]
pub struct Ledger(Vec<Amount>);

impl DeviceUsage for Ledger {
    fn get(&self, counter: CounterId) -> Amount {
        self.0.get(counter as usize).copied().unwrap_or(0)
    }

    fn add(&mut self, counter: CounterId, amount: Amount) {
        if counter as usize >= self.0.len() {
            self.0.resize(counter as usize + 1, 0);
        }
        self.0[counter as usize] += amount;
    }
}

impl Ledger {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|amount| *amount == 0)
    }
}
