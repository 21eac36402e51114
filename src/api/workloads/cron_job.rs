//! CronJobs. Each run is a Job, which gets the queue from the webhook.

use super::adapter::Reader;
use super::roles::Reading;
use super::{Adapter, Makeup, TemplatePath};

pub const ADAPTER: Adapter = Adapter {
    framework: "batch/cronjob",
    short_names: &["cj"],
    makeup: Makeup::Jobs,
    suspend: Some("/spec/suspend"),
    templates: &[TemplatePath::at("/spec/jobTemplate/spec/template")],
    scheduler: None,
    member_of: |_| None,
    reader: Reader::Roles(|_| Ok(Reading::default())),
};
