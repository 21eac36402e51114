//! Tables with a node in each row, such as the one that comes with Alibaba's trace.

use serde_json::{Value, json};

use super::fields::Field;
use super::table::{Row, Table};
use crate::files::InputError;
use crate::simulator::input::{Remarks, limits};

/// The label that NVIDIA's GPU feature discovery gives.
pub const MODEL_LABEL: &str = "nvidia.com/gpu.product";

/// A Node manifest for each row, with its line.
pub fn read(table: Table<'_>, remarks: &mut Remarks) -> Result<Vec<(u64, Value)>, InputError> {
    table.check_titles()?;
    let mut nodes = Vec::new();
    for row in table.rows() {
        if row.holds_data(remarks)? {
            if nodes.len() as u64 == limits::NODES {
                return Err(row.error(format_args!("there would be more than the limit of {} nodes", limits::NODES)));
            }
            nodes.push((row.line, node(&row)?));
        }
    }
    if nodes.is_empty() {
        return Err(table.error("the header has no node below it"));
    }
    Ok(nodes)
}

fn node(row: &Row<'_>) -> Result<Value, InputError> {
    let is_count = |count: &f64| count.fract() == 0.0 && (0.0..=f64::from(limits::GPUS_PER_NODE)).contains(count);
    let wanted = || format!("a whole number of GPUs up to the limit of {}", limits::GPUS_PER_NODE);
    let gpus = row.number(Field::Gpus)?.filter(is_count).ok_or_else(|| row.refuse(Field::Gpus, &wanted()))?;
    let size = |field, default: &str, suffix: &str| match row.amount(field)? {
        Some(amount) => Ok(format!("{amount}{suffix}")),
        None if row.column(field).is_some() => Err(row.refuse(field, "a number")),
        None => Ok(default.to_owned()),
    };
    let cpu = size(Field::Cpu, "96", "m")?;
    let memory = size(Field::Memory, "1Ti", "")?;
    let mut node = json!({
        "metadata": {"name": row.name(Field::Node)?},
        "status": {"allocatable": {"cpu": cpu, "memory": memory, "nvidia.com/gpu": gpus as u32}},
    });
    if !row.text(Field::Model).is_empty() {
        node["metadata"]["labels"] = json!({MODEL_LABEL: row.text(Field::Model)});
    }
    Ok(node)
}
