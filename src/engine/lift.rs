//! Pretending, for the length of a trial, that seats are free.

use super::Engine;
use super::residents::SeatId;

impl Engine {
    /// Begins the pretence (`true`), or ends it. A seat may be lifted twice.
    pub(super) fn lift(&mut self, seats: &[SeatId], up: bool) {
        for &seat in seats {
            if self.lift_room(seat, up) {
                let (resident, sign) = (&self.residents[seat], if up { -1 } else { 1 });
                resident.bill.iter().for_each(|bill| self.quotas.charge(bill.queue, &bill.sum, sign, resident.books));
            }
        }
    }

    /// The same for its room alone. It says whether that changed.
    pub(super) fn lift_room(&mut self, seat: SeatId, up: bool) -> bool {
        let (changes, resident) = (self.residents.count_lift(seat, up), &self.residents[seat]);
        if changes {
            self.cluster.charge_lazily(resident.seat.node, &resident.seat.load, if up { -1 } else { 1 });
        }
        changes
    }

    pub(super) fn with_lifted<T>(&mut self, seats: &[SeatId], trial: impl FnOnce(&mut Self) -> T) -> T {
        self.lift(seats, true);
        let result = trial(self);
        self.lift(seats, false);
        result
    }

    /// The same for their quota alone, which is cheaper. Seats that are lifted already are left as they are.
    pub(super) fn with_refunded<T>(&mut self, seats: &[SeatId], trial: impl FnOnce(&mut Self) -> T) -> T {
        let charge = |engine: &mut Engine, sign| {
            for own in seats.iter().map(|&seat| &engine.residents[seat]).filter(|own| own.lifts == 0) {
                own.bill.iter().for_each(|bill| engine.quotas.charge(bill.queue, &bill.sum, sign, own.books));
            }
        };
        charge(self, -1);
        let result = trial(self);
        charge(self, 1);
        result
    }
}
