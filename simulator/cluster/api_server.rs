//! The API server, as the scheduler's watches see it.

use std::time::Duration;

use smol_str::ToSmolStr;

use crate::api::{Body, Kind, Meta, Object};
use crate::model::{Name, Time};
use crate::scheduler::Input;

pub struct ApiServer {
    /// The date of second 0.
    start: Time,
    pub now: Duration,
    /// What the scheduler has yet to hear.
    pub inputs: Vec<Input>,
    serial: u64,
}

impl ApiServer {
    pub fn new(start: Time) -> Self {
        ApiServer { start, now: Duration::ZERO, inputs: Vec::new(), serial: 0 }
    }

    pub fn date(&self) -> Time {
        self.start + self.now
    }

    /// Gives a new object its identity. One that has a UID, or says that it is older, stays so.
    pub fn admit(&mut self, meta: &mut Meta) {
        if meta.uid.is_empty() {
            meta.uid = self.unique();
        }
        meta.created = meta.created.min(self.date());
    }

    pub fn stamp(&mut self, meta: &mut Meta) {
        meta.version = self.unique();
    }

    pub fn write(&mut self, meta: &mut Meta, body: Body) {
        self.stamp(meta);
        self.inputs.push(Input::Applied(Object { meta: meta.clone(), body }));
    }

    pub fn delete(&mut self, kind: Kind, meta: Meta) {
        self.inputs.push(Input::Deleted(kind, meta));
    }

    fn unique(&mut self) -> Name {
        self.serial += 1;
        self.serial.to_smolstr()
    }
}
