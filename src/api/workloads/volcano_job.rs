//! Volcano's Jobs. Their controller makes a PodGroup, which is the gang, and then the pods.

use serde::Deserialize;
use serde_json::Value;

use super::adapter::Reader;
use super::roles::{Role, Source, WorkloadSummary};
use super::templates::Items;
use super::{Adapter, GangGrouping, SetMember, TemplatePath};
use crate::api::decode::FieldError;
use crate::api::json::{set_field, text};
use crate::api::template::{VOLCANO_GROUP, VOLCANO_ROLE};
use crate::api::{Kind, QueueSource};
use crate::model::Name;

pub const ADAPTER: Adapter = Adapter {
    framework: "batch.volcano.sh/job",
    short_names: &["vcjob", "vj"],
    grouping: GangGrouping::PodGroup,
    suspend: None,
    templates: &[TemplatePath::in_each(Items::List("/spec/tasks"), "/template")],
    scheduler: Some("/spec/schedulerName"),
    member_of: |metadata| {
        let name = &metadata.controller_of(Kind::VolcanoJob)?.name;
        Some(SetMember::new(Kind::VolcanoJob, name, metadata.annotations.volcano_role.as_ref()?, metadata))
    },
    reader: Reader::Roles(read),
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scheduler_name: Name,
    priority_class_name: Name,
    queue: Name,
    min_available: u32,
    tasks: Vec<Task>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Task {
    name: Name,
    replicas: u32,
    depends_on: Dependencies,
    template: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Dependencies {
    name: Vec<Name>,
}

fn read(source: &Source<'_>) -> Result<WorkloadSummary, FieldError> {
    let spec: Spec = source.spec()?;
    let mut tasks: Vec<(usize, Task)> = spec.tasks.into_iter().enumerate().collect();
    // A pod set may depend only on those before it. Which of the others a task waits for makes no odds to its room.
    tasks.sort_by_key(|(_, task)| !task.depends_on.name.is_empty());
    let first_stage = tasks.iter().take_while(|(_, task)| task.depends_on.name.is_empty()).count();
    let group = format!("{}-{}", source.name(), source.metadata.uid);
    let mut roles = Vec::<Role>::new();
    for (index, task) in tasks {
        let field = format!("spec.tasks[{index}]");
        let name = if task.name.is_empty() { format!("default{index}").into() } else { task.name };
        if roles.iter().any(|role| role.pods.name == name) {
            return Err(FieldError::at(field + ".name")(format!("{name:?} is also the name of another task")));
        }
        let mut role = Role::new(&name, field + ".template", task.template, task.replicas);
        set_field(&mut role.template, &["metadata", "annotations", VOLCANO_GROUP], group.as_str());
        set_field(&mut role.template, &["metadata", "annotations", VOLCANO_ROLE], name.as_str());
        role.default_to("schedulerName", &spec.scheduler_name);
        role.default_to("priorityClassName", &spec.priority_class_name);
        role.pods.indexed = true;
        role.pods.after_ready.extend((0..first_stage).filter(|_| !task.depends_on.name.is_empty()));
        roles.push(role);
    }
    let size = roles.iter().map(|role| role.pods.parallelism).fold(0, u32::saturating_add);
    if spec.min_available > size {
        let problem = format!("is {}, and its tasks have only {size} replicas", spec.min_available);
        return Err(FieldError::at("spec.minAvailable")(problem));
    }
    let phase = text(&source.status["state"]["phase"]);
    Ok(WorkloadSummary {
        roles,
        outcome: matches!(phase, "Completed" | "Failed" | "Terminated").then_some(phase == "Completed"),
        // Its webhook fills in `default`, so that doesn't show that anyone chose a queue.
        queue: QueueSource::Volcano.named(&spec.queue).filter(|queue| queue.name != "default"),
        ..WorkloadSummary::default()
    })
}
