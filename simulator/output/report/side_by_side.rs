//! The figures of all cases, each against the first.

use maud::{Markup, html};

use super::Report;
use super::waits::MAX_QUEUES;
use crate::drawing::{name, section};
use crate::simulator::output::comparison::{Line, of_queue, overall};

/// What a case costs each queue. The rest of a queue's figures have a table of their own.
const COSTS: [&str; 3] = ["95% start within", "Time spent waiting", "Lost GPU-hours"];

pub fn figures(report: &Report<'_>) -> Markup {
    let results: Vec<_> = report.cases.iter().map(|case| &case.results).collect();
    let head = html! { thead { tr { th {} @for case in report.cases { th .case { (name(&case.name)) } th {} } } } };
    let all =
        html! { div .scroll { table .sides { (head) tbody { @for line in overall(&results) { (row(&line)) } } } } };
    let queues = html! {
        div .scroll { table .sides { (head) @for queue in report.palette.names.iter().take(MAX_QUEUES) { tbody {
            tr { th .text colspan=(1 + 2 * results.len()) { span .keyed { i class=(report.palette.class_of(queue)) {} b { (name(queue)) } } } }
            @for line in of_queue(&results, queue).iter().filter(|line| COSTS.contains(&line.label.as_str())) { (row(line)) }
        } } } }
    };
    let has_queues = report.palette.names.len() > 1;
    html! {
        div .pair[has_queues && results.len() == 2] {
            (section("figures", "Overall", "Changes are against the first case.", html! {}, all))
            @if has_queues { (section("costs", "For each queue", "What each case costs it.", html! {}, queues)) }
        }
    }
}

fn row(line: &Line) -> Markup {
    html! { tr {
        th .text.inner[line.label.starts_with(' ')] { (line.label.trim()) }
        @for case in 0..line.cases() {
            @let change = line.change(case).unwrap_or_default();
            td { (line.value(case)) }
            td .change.worse[line.is_cost && change.starts_with('+')].better[line.is_cost && change.starts_with('-')] {
                (change.replace('-', "−"))
            }
        }
    } }
}
