//! CronJobs. Each run is a Job, which gets the queue from the webhook.

use super::adapter::Reader;
use super::roles::WorkloadSummary;
use super::{Adapter, GangGrouping, TemplatePath};

pub const ADAPTER: Adapter = Adapter {
    framework: "batch/cronjob",
    short_names: &["cj"],
    grouping: GangGrouping::Jobs,
    suspend: Some("/spec/suspend"),
    templates: &[TemplatePath::at("/spec/jobTemplate/spec/template")],
    scheduler: None,
    member_of: |_| None,
    reader: Reader::Roles(|_| Ok(WorkloadSummary::default())),
};
