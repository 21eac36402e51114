//! What the rest of Tutti knows of a kind of workload.

use serde_json::Value;

use super::roles::{Source, WorkloadSummary};
use super::{SetMember, TemplatePath, Workload};
use crate::api::decode::FieldError;
use crate::api::meta::Metadata;
use crate::api::{Kind, Store, nested};
use crate::messages::Reason;

pub struct Adapter {
    /// Its name in `integrations.frameworks`, which is Kueue's where that has one.
    pub framework: &'static str,
    /// What kubectl also calls it.
    pub short_names: &'static [&'static str],
    pub grouping: GangGrouping,
    /// A JSON pointer to the field that suspends it, somewhere under `/spec`.
    pub suspend: Option<&'static str>,
    pub templates: &'static [TemplatePath],
    /// A JSON pointer to the scheduler of the templates that name none.
    pub scheduler: Option<&'static str>,
    /// Whose a pod, or a workload that another has made, is.
    pub(super) member_of: fn(&Metadata) -> Option<SetMember>,
    pub(super) reader: Reader,
}

/// How its pods make gangs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GangGrouping {
    /// All are one gang, which is planned while the workload is suspended.
    Gang,
    /// Its controller makes a workload of this kind and the same name, which has the pod sets.
    RunsAs(Kind),
    /// Its controller makes a PodGroup for them.
    PodGroup,
    /// Each replica is a gang.
    Replicas,
    /// It makes Jobs, each of which stands by itself.
    Jobs,
}

#[derive(Clone, Copy)]
pub(super) enum Reader {
    /// The kind has a wire type of its own. This saves what it can of an object that can't be read whole.
    Wire {
        outline: fn(&Value, Reason) -> Option<Workload>,
    },
    Roles(fn(&Source<'_>) -> Result<WorkloadSummary, FieldError>),
}

impl Kind {
    pub fn adapter(self) -> Option<&'static Adapter> {
        if let Store::Workloads(adapter) = self.store() { Some(adapter) } else { None }
    }

    pub fn is_workload(self) -> bool {
        self.adapter().is_some()
    }

    /// Owners come after what they make.
    pub fn workloads() -> impl DoubleEndedIterator<Item = Kind> {
        Kind::ALL.iter().copied().filter(|kind| kind.is_workload())
    }

    pub fn grouping(self) -> Option<GangGrouping> {
        self.adapter().map(|adapter| adapter.grouping)
    }

    /// The kind that has its pod sets.
    pub fn runs_as(self) -> Kind {
        if let Some(GangGrouping::RunsAs(kind)) = self.grouping() { kind } else { self }
    }

    /// Whether it is one gang, whose pods name it in their metadata. A Job's are known by their owner reference.
    pub fn is_set(self) -> bool {
        self != Kind::Job && self.grouping() == Some(GangGrouping::Gang)
    }

    /// Whether one gang stands for the whole workload.
    pub fn is_one_gang(self) -> bool {
        matches!(self.grouping(), Some(GangGrouping::Gang | GangGrouping::RunsAs(_) | GangGrouping::PodGroup))
    }

    /// Whether it is a kind of workload or gang whose pods stand by themselves if Tutti doesn't read it.
    pub fn is_integration(self) -> bool {
        self == Kind::NativePodGroup || self.adapter().is_some_and(|adapter| matches!(adapter.reader, Reader::Roles(_)))
    }

    /// The part of a spec that suspends or resumes it.
    pub fn spec_with_suspend(self, suspend: bool) -> Value {
        let field = self.adapter().and_then(|adapter| adapter.suspend).unwrap_or_default();
        nested(field.trim_start_matches("/spec"), suspend.into())
    }

    pub fn is_suspended(self, manifest: &Value) -> bool {
        self.adapter().and_then(|adapter| manifest.pointer(adapter.suspend?)).is_some_and(|value| *value == true)
    }
}
