//! `-o table`: for each policy its hero, its donors, its victims, and the gangs that can't fit beside it.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::View;
use crate::api::PlanStatus;
use crate::cli::format::queue_cell;
use crate::model::{QueueKind, count_of, format_time, printable};
use crate::scheduler::{HeroPreview, Stranded};
use crate::terminal::{columns, section};

const DONORS_SHOWN: usize = 50;
const GANGS_SHOWN: usize = 20;

pub fn write(out: &mut impl Write, view: &View) -> io::Result<()> {
    if view.previews.is_empty() {
        let (place, remedy) = if view.is_live {
            ("The cluster has", "To try one before it is applied, give its file.")
        } else {
            ("The files have", "Add one that names the hero's queue in spec.queue.")
        };
        return writeln!(out, "{place} no HeroPolicy. {remedy}");
    }
    for preview in &view.previews {
        overview(out, preview, view.is_live)?;
        if let Some(plan) = &preview.status.plan {
            donors(out, plan)?;
            victims(out, plan)?;
        }
        stranded(out, &preview.cannot_fit)?;
    }
    let cluster = if view.is_live { "cluster" } else { "simulated cluster" };
    writeln!(out, "This is for the {cluster} as of {}. Nothing was changed.", format_time(view.at))
}

fn overview(out: &mut impl Write, preview: &HeroPreview, is_live: bool) -> io::Result<()> {
    let HeroPreview { policy, queue, status, .. } = preview;
    let placed = status.plan.as_ref().filter(|plan| plan.nodes > 0);
    let nodes = |plan: &PlanStatus| format!("{}, and {}", plan.nodes, count_of(plan.spares, "spare", "spares"));
    let victims = |plan: &PlanStatus| match plan.victim_count {
        0 => "none".into(),
        count => format!("{count}, with {} lost", count_of(plan.lost_gpu_hours, "GPU-hour", "GPU-hours")),
    };
    let facts = [
        ("HeroPolicy", Some(policy.to_string())),
        ("Queue", queue.as_ref().map(queue_cell)),
        ("Hero", status.plan.as_ref().and_then(|plan| plan.hero.clone())),
        ("Phase", status.phase.map(|phase| format!("{phase:?}"))),
        ("Nodes", placed.map(nodes)),
        ("Victims", placed.map(victims)),
    ];
    let rows: Vec<_> = facts.into_iter().filter_map(|(label, fact)| Some([label.into(), fact?])).collect();
    columns(out, &rows)?;
    writeln!(out)?;
    if !status.message.is_empty() {
        writeln!(out, "{}\n", printable(&status.message))?;
    }
    if let Some(queue) = queue.as_ref().filter(|_| preview.lacks_hero) {
        let hero = match queue.kind {
            QueueKind::Volcano => "a PodGroup with its pods that names the queue in spec.queue",
            _ => "a suspended Job whose label kueue.x-k8s.io/queue-name leads to the queue",
        };
        let how = if is_live {
            "It needs Tutti's schedulerName. To try one that isn't applied, give its file."
        } else {
            "Add one to the files, or set --at to a time at which it waits. One that can borrow enough just starts."
        };
        writeln!(out, "A plan needs a hero that waits, such as {hero}.\n{how}\n")?;
    }
    Ok(())
}

fn donors(out: &mut impl Write, plan: &PlanStatus) -> io::Result<()> {
    let rows = plan.by_donor.iter().map(|donor_status| {
        [
            format!("{}/{}", donor_status.kind, donor_status.queue),
            if donor_status.flavor.is_empty() { "-".into() } else { donor_status.flavor.to_string() },
            donor_status.resource.to_string(),
            donor_status.quota.clone(),
            donor_status.quota_after.clone(),
            donor_status.floor.clone(),
            donor_status.victims.to_string(),
            donor_status.lost_gpu_hours.to_string(),
        ]
    });
    let headings = ["DONOR", "FLAVOR", "RESOURCE", "QUOTA", "AFTER", "FLOOR", "VICTIMS", "GPU-HOURS LOST"];
    excerpt(out, headings, rows, DONORS_SHOWN, "donors")
}

fn victims(out: &mut impl Write, plan: &PlanStatus) -> io::Result<()> {
    let mut victims: Vec<_> = plan.victims.iter().collect();
    victims.sort_by_key(|victim_status| Reverse(victim_status.lost_gpu_hours));
    let rows = victims.into_iter().map(|victim_status| {
        [
            format!("{} {}/{}", victim_status.kind, victim_status.namespace, victim_status.name),
            victim_status.queue.to_string(),
            victim_status.pods.to_string(),
            if victim_status.whole { "whole" } else { "above its minimum" }.into(),
            victim_status.lost_gpu_hours.to_string(),
        ]
    });
    let headings = ["VICTIM", "QUEUE", "PODS", "EVICTED", "GPU-HOURS LOST"];
    excerpt(out, headings, rows, GANGS_SHOWN, "victims, by the work that they lose")
}

fn stranded(out: &mut impl Write, gangs: &[Stranded]) -> io::Result<()> {
    let rows = gangs.iter().map(|stranded| {
        [stranded.gang.to_string(), stranded.queue.name.to_string(), stranded.pods.to_string(), stranded.why.clone()]
    });
    excerpt(out, ["CAN'T FIT BESIDE THE HERO", "QUEUE", "PODS", "WHY"], rows, GANGS_SHOWN, "that can't fit")
}

fn excerpt<const N: usize>(
    out: &mut impl Write,
    headings: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
    shown: usize,
    what: &str,
) -> io::Result<()> {
    let all = rows.len();
    section(out, headings, rows.take(shown))?;
    if all > shown {
        writeln!(out, "These are the first {shown} {what}. For all {all}, use -o json.\n")?;
    }
    Ok(())
}
