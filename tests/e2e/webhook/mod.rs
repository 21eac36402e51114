//! The webhook, called by the real API server.

pub mod caller;
pub mod choice;
pub mod replicas;

use tutti_testbed::manifests::{Objects, object};

use crate::stage::HOME;

fn configuration() -> Objects {
    object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "tutti")
}

fn secret() -> Objects {
    object("v1", "Secret", "tutti-webhook").in_namespace(HOME)
}
