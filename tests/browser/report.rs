//! The simulator's report.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::chromium::Chromium;
use crate::{FLAWS, HOSTILE, texts};

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Folder {
        let folder = TempDir::new().unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        Folder(folder)
    }

    #[track_caller]
    fn report(&self, name: &str, arguments: &str) -> PathBuf {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tutti-sim"));
        let output = command.current_dir(&self.0).args(arguments.split(' ')).args(["--report", name]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        self.0.path().join(name)
    }
}

fn hostile_trace() -> String {
    let row = |job: usize| {
        let name = [HOSTILE.replace('"', "\"\""), "W".repeat(240), "\u{202e}evil".into()][job % 3].clone();
        format!("\"{name}{job}\",{},{},{},\"{name}{}\"\n", job * 50, 600 + job * 7, 1 + job % 20, job % 45)
    };
    format!("id,submit,duration,gpus,queue\n{}", (0..180).map(row).collect::<String>())
}

#[test]
fn every_kind_of_report_is_legible_in_both_themes_and_loads_nothing() {
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [{"name": "c"}]}});
    let folder =
        Folder::with(&[("hostile.csv", &hostile_trace()), ("pod.json", &pod.to_string()), ("nothing.json", "[]")]);
    let pages = [
        folder.report("example.html", "example"),
        folder.report("hostile.html", "run hostile.csv --nodes 2x8 --until 1h"),
        folder.report(
            "compared.html",
            &format!("compare hostile.csv --nodes 40x8 --vs 300x8 --vs name={},30x8", "W".repeat(200)),
        ),
        folder.report("instant.html", "run pod.json --nodes 1x0"),
        folder.report("no-nodes.html", "run pod.json --until 300000d"),
        folder.report("empty.html", "run nothing.json"),
    ];
    let mut browser = Chromium::start();
    for (page, (theme, width)) in pages.iter().flat_map(|page| [(page, ("light", 1280)), (page, ("dark", 390))]) {
        browser.open(page, theme, width);
        assert_eq!(browser.evaluate(FLAWS), json!([]), "{} in {theme}", page.display());
        assert_eq!(browser.colour_at("body", 0.0, 0.0)[0] < 128, theme == "dark");
        assert_eq!((browser.heard("Network.requestWillBeSent").len(), browser.heard("Log.entryAdded")), (1, vec![]));
    }
}

#[test]
fn the_charts_show_what_happened_where_and_when() {
    // Over 100 minutes: `a` has both nodes, `b` evicts it at 40 and has one node until 60, and then `a` starts over.
    let trace = "id,submit,duration,gpus,queue,priority\na,0,40m1s,16,team,0\nb,2400,20m,8,team,9\n";
    let folder = Folder::with(&[("jobs.csv", trace)]);
    let mut browser = Chromium::start();
    browser.open(
        &folder.report("report.html", "run jobs.csv --nodes 2x8 --set queueing.holdAfter=never"),
        "light",
        1280,
    );
    let [team, no_fit, evicted] = ["#gpus .legend .q0", "#backlog .legend .NoFit", "#nodes .legend .evicted"]
        .map(|key| browser.colour_at(key, 0.5, 0.5));
    for (chart, across, down, colour, is_there) in [
        ("#gpus", 0.2, 0.25, team, true),
        ("#gpus", 0.5, 0.25, team, false),
        ("#gpus", 0.5, 0.75, team, true),
        ("#backlog", 0.5, 0.6, no_fit, true),
        ("#backlog", 0.7, 0.6, no_fit, false),
        ("#nodes", 0.5, 0.25, team, true),
        ("#nodes", 0.5, 0.75, team, false),
        ("#nodes", 0.7, 0.75, team, true),
        ("#nodes", 0.4, 0.75, evicted, true),
    ] {
        let found = browser.colour_at(&format!("{chart} .plot"), across, down);
        assert_eq!(found == colour, is_there, "{chart} at {across}, {down}: {found:?}");
    }
    assert_eq!(
        texts(&mut browser, "#longest tbody tr > *"),
        json!(["a", "team", "16", "0s", "1", "20m", "", "NoFit 100%"])
    );
}

#[test]
fn the_example_shows_its_hero_with_holds_and_evictions() {
    let folder = Folder::with(&[]);
    let mut browser = Chromium::start();
    browser.open(&folder.report("report.html", "example"), "dark", 1280);
    let hero = browser.colour_at("#gpus .legend .hero", 0.5, 0.5);
    assert_eq!([0.2, 0.58].map(|across| browser.colour_at("#gpus .plot", across, 0.8) == hero), [false, true]);
    let layers = "[...document.querySelectorAll('#nodes svg')].filter(own => own.getBBox().width > 0).map(own => own.classList[0])";
    assert_eq!(browser.evaluate(layers), json!(["uses", "held", "held-hero", "evicted"]));
    assert_eq!(texts(&mut browser, "#longest tbody").as_array().unwrap().len(), 10);
}

#[test]
fn names_from_the_input_stay_text() {
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": HOSTILE}, "status": {"allocatable": {"nvidia.com/gpu": 8}},
    });
    let folder = Folder::with(&[("<b>.csv", &hostile_trace()), ("node.json", &node.to_string())]);
    let mut browser = Chromium::start();
    browser.open(
        &folder.report("report.html", "compare <b>.csv node.json --until 10m --vs name=<u>,2x8"),
        "light",
        1280,
    );
    assert_eq!(texts(&mut browser, "script, img, u, h1 b, [onclick], [onerror]"), json!([]));
    assert_eq!(texts(&mut browser, "h1, #gpus h3"), json!(["<b>.csv, node.json", "base", "<u>"]));
    assert_eq!(texts(&mut browser, "#nodes .levels .name")[0], HOSTILE);
    assert_eq!(browser.evaluate("document.body.textContent.includes('\\u202e')"), false);
}
