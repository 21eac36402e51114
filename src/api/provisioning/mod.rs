//! Kueue's AdmissionCheck and ProvisioningRequestConfig, and the autoscalers' ProvisioningRequest.

mod config;
mod request;

pub use config::{AdmissionCheck, CheckRule, MergePolicy, PROVISIONING_CONTROLLER, ProvisioningConfig};
pub(super) use config::{admission_check, provisioning_config};
pub(super) use request::RequestWire;
pub use request::{
    CONSUME_CLASS, CONSUME_REQUEST, ProvisioningRequest, REQUESTED_FOR, RequestRecord, RequestState, RequestedGang,
};
