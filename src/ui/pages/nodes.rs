//! The map of the nodes, and the heroes that hold some of them.

use maud::{Markup, html};

use super::query::link;
use super::{NO_QUEUE, Query};
use crate::drawing::{Palette, css_percent, legend, name, section};
use crate::engine::HeldFor;
use crate::explain::Entry;
use crate::model::{HashSet, Name, printable};
use crate::ui::overview::{Cluster, Hero, NodeUse};
use crate::units::{BLANK, amount, count};

/// Of more nodes, each is a small square without its name.
const MOST_NAMED: usize = 96;
const MANY: usize = 1_500;
const SHADES: f64 = 4.0;

/// What lies over the colours of the queues: its class, and its name in the legend.
type Mark = (&'static str, &'static str);
const STARVING: Mark = ("held", "held for a starving gang");
const HERO: Mark = ("held-hero", "held for a hero, or its spare");
const CORDONED: Mark = ("cordoned", "cordoned");
const DOWN: Mark = ("down", "down");

/// `found` is the work that matches the query. Nodes that have none of it, and don't match themselves, are faint.
pub fn nodes(cluster: &Cluster, palette: &Palette, query: &Query, found: &[&Entry]) -> Markup {
    let matcher = query.matcher();
    let with_work: HashSet<&Name> = found.iter().filter(|_| matcher.is_on()).flat_map(|entry| &entry.nodes).collect();
    let is_faint = |node: &NodeUse| match query.node.is_empty() {
        true => !with_work.contains(&node.name) && !matcher.finds([node.name.as_str()]),
        false => node.name != query.node,
    };
    let are_named = cluster.nodes.len() <= MOST_NAMED;
    let map = html! {
        div .cards[are_named].cells[!are_named].many[cluster.nodes.len() > MANY] { @for node in &cluster.nodes {
            a .faint[is_faint(node)] href=(link("/", &[("node", &node.name)])) title=(tip(node)) {
                @if are_named { (card(node, palette)) } @else { (cell(node, palette)) }
            }
        } }
        @if cluster.nodes.is_empty() { div .empty { "There are no nodes." } }
    };

    let marks: HashSet<Mark> = cluster.nodes.iter().filter_map(mark_of).collect();
    let queues: HashSet<&Name> = cluster.nodes.iter().flat_map(|node| &node.uses).map(|(queue, _)| queue).collect();
    let classes: HashSet<&str> =
        queues.iter().filter(|queue| !queue.is_empty()).map(|queue| palette.class_of(queue)).collect();
    let has_unqueued = queues.contains(&Name::default()).then_some(("others", NO_QUEUE));
    let keys = palette.entries().filter(|(class, _)| classes.contains(class)).chain(has_unqueued);
    let keys = keys.chain([STARVING, HERO, CORDONED, DOWN].into_iter().filter(|mark| marks.contains(mark)));
    let explanation = match are_named {
        true => "Each bar is a node's GPUs, or its CPUs if it has none.",
        false => "Each square is a node, in the colour of the queue that uses most of it. Paler is emptier.",
    };
    section("nodes", "Nodes", explanation, legend(keys), map)
}

fn mark_of(node: &NodeUse) -> Option<Mark> {
    match node.held_for {
        _ if !node.is_up => Some(DOWN),
        _ if node.is_cordoned => Some(CORDONED),
        Some(HeldFor::StarvingGang) => Some(STARVING),
        Some(HeldFor::Hero | HeldFor::Spares) => Some(HERO),
        None => None,
    }
}

fn card(node: &NodeUse, palette: &Palette) -> Markup {
    html! {
        (name(&node.name))
        small { (amount(node.used())) "/" (amount(node.size())) @if node.gpus == 0.0 { " CPUs" } }
        span .bar {
            @for (queue, used) in &node.uses {
                i class=(palette.class_of(queue)) style={ "width:" (css_percent((used / node.size()).min(1.0))) } {}
            }
            @if let Some((class, _)) = mark_of(node) { i .mark.(class) {} }
        }
    }
}

fn cell(node: &NodeUse, palette: &Palette) -> Markup {
    let shade = (node.used() / node.size() * SHADES).round().clamp(1.0, SHADES);
    html! {
        @if let Some((queue, _)) = node.uses.first() { i class={ (palette.class_of(queue)) " shade" (shade) } {} }
        @if let Some((class, _)) = mark_of(node) { i .mark.(class) {} }
    }
}

fn tip(node: &NodeUse) -> String {
    let unit = if node.gpus > 0.0 { "GPUs" } else { "CPUs" };
    let uses = node.uses.iter().map(|(queue, used)| {
        format!("\n{}: {}", printable(if queue.is_empty() { NO_QUEUE } else { queue }), amount(*used))
    });
    let mark = mark_of(node).map(|(_, label)| format!("\n{label}"));
    let rest: String = uses.chain(mark).collect();
    format!("{}: {} of {} {unit}{rest}", printable(&node.name), amount(node.used()), amount(node.size()))
}

pub fn heroes(heroes: &[Hero]) -> Markup {
    let table = html! { div .scroll { table {
        thead { tr { th .text { "HeroPolicy" } th .text { "Queue" } th .text { "Phase" } th { "Nodes" } th { "Spares" } th .text { "Status" } } }
        @for Hero { policy, queue, status } in heroes { tbody { tr {
            th .text { span .keyed { i .hero {} (name(policy)) } }
            td .text { (name(queue.as_deref().unwrap_or(BLANK))) }
            td .text { b { (status.phase.map_or(BLANK.into(), |phase| format!("{phase:?}"))) } }
            @for nodes in [status.plan.as_ref().map(|plan| plan.nodes), status.plan.as_ref().map(|plan| plan.spares)] {
                td { (nodes.map_or(BLANK.into(), |nodes| count(nodes as usize))) }
            }
            td .message { (printable(&status.message)) }
        } } }
    } } };
    html! { @if !heroes.is_empty() { (section("heroes", "Heroes", "What each policy's status says.", html! {}, table)) } }
}
