//! Usage over time, from the record.

use std::path::Path;
use std::time::Duration;

use maud::{Markup, html};

use super::query::link;
use super::{Page, Query, Tab, date, keyed};
use crate::drawing::{Area, Columns, Palette, Stack, Strip, css_percent, legend, section, tiles, top_of};
use crate::files::InputError;
use crate::model::{HashMap, HashSet, Name, printable};
use crate::record::{Account, Grouping, Record, Sums, Usage, UsedGpus};
use crate::units::{amount, count, counted, hours, rough, whole_percent};

const REST: Duration = Duration::from_secs(30);
const COLUMNS: usize = 360;
const MOST_ROWS: usize = 100;
const SPANS: [(Option<u32>, &str); 4] =
    [(Some(1), "Last day"), (Some(7), "Week"), (Some(30), "30 days"), (None, "All")];

pub fn usage(record: Option<&Path>, namespace: Option<&str>, query: &Query) -> Page {
    let page = Page { title: "Usage".into(), tab: Some(Tab::Usage), rest: REST, ..Page::default() };
    match record.map(|path| body(path, namespace, query)) {
        Some(Ok((body, notes))) => Page { body, ..page }.with(notes),
        Some(Err(fault)) => page.with([fault.to_string()]),
        None => {
            page.with(["Usage needs a record. Make one with tutti record FILE.db, and run tutti ui FILE.db.".into()])
        }
    }
}

fn body(path: &Path, namespace: Option<&str>, query: &Query) -> Result<(Markup, Vec<String>), InputError> {
    let coverage = Record::open(path)?.covers()?;
    let span = query.days.map(|days| Duration::from_hours(24 * u64::from(days)));
    let since = span.map_or(coverage.began, |span| coverage.began.max(coverage.last_seen - span));
    let end = coverage.last_seen.since(since).max(Duration::from_secs(1));
    let columns = Columns { start: Some(since), ..Columns::new(end, COLUMNS) };
    let mut strips = HashMap::<Name, Strip>::default();
    let usage = Usage::read(path, query.by, since, namespace, |UsedGpus { account, gpus, from, until }| {
        let strip = strips.entry(account.clone()).or_insert_with(|| Strip::new(columns));
        strip.add(from.since(since), until.since(since), gpus);
    })?;

    let matcher = query.matcher();
    let accounts: Vec<&Account> = usage.accounts.iter().filter(|account| matcher.finds([account.label()])).collect();
    let rest = format!("other {}s", query.by.as_str());
    let palette =
        Palette::new(accounts.iter().map(|account| account.label().into()).collect(), &HashSet::default(), &rest);
    let mut areas: Vec<Area<'_>> =
        palette.entries().map(|(class, label)| Area { class, label, levels: vec![0.0; COLUMNS] }).collect();
    for (account, strip) in accounts.iter().filter_map(|account| Some((account, strips.get(&account.name)?))) {
        let levels = &mut areas[palette.series_of(&account.label().into())].levels;
        levels.iter_mut().zip(strip.means()).for_each(|(level, mean)| *level += mean);
    }
    let stack = [Stack { areas, limit: Vec::new() }];
    let chart = html! { div style="--labels:5ch" { (stack[0].chart(columns, top_of(&stack), "tall", "GPUs in use", "No GPU was used.")) } };
    let period = format!("From {} to {}.", date(since), date(coverage.last_seen));
    let body = html! {
        (choices(query))
        (tiles(figures(&usage.total, end)))
        (section("gpus", "GPUs in use", &period, legend(palette.entries()), chart))
        (table(&accounts, &palette, query.by))
    };
    Ok((body, usage.notes(query.by, Some(since))))
}

fn choices(query: &Query) -> Markup {
    let choice = |by: Grouping, days: Option<u32>, label: &str| {
        let days_text = days.map(|days| days.to_string()).unwrap_or_default();
        let link = link("/usage", &[("by", by.as_str()), ("days", &days_text), ("q", &query.search)]);
        html! { a href=(link) aria-current=[(by == query.by && days == query.days).then_some("true")] { (label) } }
    };
    html! { p #choices .choices {
        span { @for by in Grouping::ALL { (choice(by, query.days, &format!("By {}", by.as_str()))) } }
        span { @for (days, label) in SPANS { (choice(query.by, days, label)) } }
    } }
}

fn figures(total: &Sums, span: Duration) -> [(&'static str, String, String); 6] {
    let lost = if total.gpu_hours > 0.0 { total.lost_gpu_hours / total.gpu_hours } else { 0.0 };
    [
        (
            "GPU-hours",
            hours(total.gpu_hours),
            format!("{} GPUs on average", amount(total.gpu_hours * 3600.0 / span.as_secs_f64())),
        ),
        ("Lost GPU-hours", hours(total.lost_gpu_hours), format!("{} of all", whole_percent(lost))),
        ("Evictions", count(total.evictions as usize), String::new()),
        ("Started", count(total.started()), format!("{} yet to start", counted(total.waiting as usize, "has", "have"))),
        ("Median wait", rough(total.wait(50)), String::new()),
        ("95% start within", rough(total.wait(95)), format!("longest {}", rough(total.wait(100)))),
    ]
}

fn table(accounts: &[&Account], palette: &Palette, by: Grouping) -> Markup {
    let top = accounts.iter().map(|account| account.sums.gpu_hours).fold(f64::MIN_POSITIVE, f64::max);
    let cells = |sums: &Sums, class: &str| {
        html! {
            td { b { (hours(sums.gpu_hours)) } }
            td { div .bar { @if sums.gpu_hours > 0.0 { i class=(class) style={ "width:" (css_percent(sums.gpu_hours / top)) } {} } } }
            td { (hours(sums.lost_gpu_hours)) }
            td { (count(sums.evictions as usize)) }
            td { (count(sums.started())) }
            @for percent in [50, 95, 100] { td { (rough(sums.wait(percent))) } }
        }
    };
    let table = html! { div .scroll { table {
        thead { tr {
            th .text { "Name" } th { "GPU-hours" } th .spread {}
            @for heading in ["Lost", "Evictions", "Started", "Median wait", "95%", "Longest"] { th { (heading) } }
        } }
        @for account in accounts.iter().take(MOST_ROWS) { tbody {
            @let label = Name::from(account.label());
            tr { th .text { (keyed(palette, &label)) } (cells(&account.sums, palette.class_of(&label))) }
            @let flavors = || account.flavors.iter().filter(|(flavor, _)| !flavor.is_empty());
            @for (flavor, sums) in flavors().filter(|_| flavors().count() > 1) {
                tr { th .text.inner { (printable(flavor)) } (cells(sums, &format!("{} shade2", palette.class_of(&label)))) }
            }
        } }
    } } };
    let explanation = match accounts.len() {
        all if all > MOST_ROWS => {
            format!("The {MOST_ROWS} that used most, of {}. For all, use tutti usage.", count(all))
        }
        _ => "And by flavor, where there are several.".into(),
    };
    section("accounts", &format!("By {}", by.as_str()), &explanation, html! {}, table)
}
