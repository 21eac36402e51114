//! The look that the simulator's report and `tutti ui` share. Charts are SVG, and all text is HTML.

mod areas;
mod frame;
mod palette;
mod strip;

pub use areas::{Area, Stack, top_of};
pub use frame::{Tick, css_percent, frame, layer};
pub use palette::Palette;
pub use strip::{Columns, Strip};

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::model::printable;

/// `policy` is its Content-Security-Policy, and `head` comes after the style sheet.
pub fn document(title: &str, policy: &str, head: Markup, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (printable(title)) }
                style { (PreEscaped(include_str!("style.css"))) }
                (head)
            }
            body { (body) }
        }
    };
    page.into_string() + "\n"
}

/// Each has a label, a figure, and a detail below that.
pub fn tiles<'a>(tiles: impl IntoIterator<Item = (&'a str, String, String)>) -> Markup {
    html! { dl #tiles .tiles { @for (label, figure, detail) in tiles { div { dt { (label) } dd { b { (figure) } (detail) } } } } }
}

pub fn section(id: &str, heading: &str, explanation: &str, legend: Markup, body: Markup) -> Markup {
    html! { section id=(id) { header { h2 { (heading) } p { (printable(explanation)) } } (legend) (body) } }
}

/// A user's text, cut to fit. The whole of it shows under the pointer.
pub fn name(text: &str) -> Markup {
    html! { bdi .name title=(printable(text)) { (printable(text)) } }
}

/// Each entry is a class that sets a colour, and what that stands for.
pub fn legend<C: AsRef<str>, T: AsRef<str>>(entries: impl IntoIterator<Item = (C, T)>) -> Markup {
    html! { ul .legend { @for (class, text) in entries { li { i class=(class.as_ref()) {} (name(text.as_ref())) } } } }
}
