//! Single values.

use proptest::sample::select;
use serde_json::json;
use tutti::api::{Admission, Body, Charge, Kind, decode_manifest, parse_time};
use tutti::model::format_time;
use tutti::model::{Time, format_duration, parse_duration};
use tutti_testbed::damage::{Damage, try_cases};

use crate::chance::assert_judged;
use crate::property::check;

fn damaged(damage: &mut Damage, samples: &[&str]) -> String {
    let sample = damage.pick(samples);
    if damage.one_in(4) { damage.odd_text() } else { damage.text(sample) }
}

/// It says whether the text was accepted.
fn quantity_reads_the_same(resource: &str, text: &str) -> bool {
    let read = |text: &str| {
        let node = decode_manifest(Kind::Node, &json!({"status": {"allocatable": {resource: text}}})).ok()?;
        let Body::Node(node) = node.body else { panic!("not a node") };
        Some(node.allocatable.iter().map(|(_, amount)| amount).sum::<i128>())
    };
    let Some(amount) = read(text) else { return false };
    assert!(amount >= 0);
    assert_eq!(read(&tutti::model::format_amount(resource, amount)), Some(amount));
    true
}

fn duration_reads_the_same(text: &str) -> bool {
    let Ok(duration) = parse_duration(text) else { return false };
    assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
    true
}

#[test]
fn a_quantity_is_refused_or_written_so_that_it_reads_the_same() {
    let grammar = r"[+-]?[0-9]{1,24}(\.[0-9]{0,24})?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?";
    let cases = (select(&["cpu", "memory"]), proptest::string::string_regex(grammar).unwrap());
    let accepted = check(1000, cases, |(resource, text)| quantity_reads_the_same(resource, &text));
    assert_judged("quantities", accepted.into_iter().map(usize::from).sum(), 250, 1000);
    try_cases(3000, |damage| {
        let text = damaged(damage, &["500m", "1.5Gi", "+12e3", "1E-2", "4Ei", "0.000001n", "96"]);
        let resource = *damage.pick(&["cpu", "memory"]);
        quantity_reads_the_same(resource, &text)
    });
}

#[test]
fn a_duration_is_refused_or_written_so_that_it_reads_the_same() {
    let cases = proptest::string::string_regex(r"([0-9]{1,8}(\.[0-9]{1,12})?(ms|[smhdw]) ?){1,4}").unwrap();
    let accepted = check(1000, cases, |text| duration_reads_the_same(&text));
    assert_judged("durations", accepted.into_iter().map(usize::from).sum(), 250, 1000);
    try_cases(3000, |damage| duration_reads_the_same(&damaged(damage, &["90s", "1.5h", "2h 30m", "1w2d250ms"])));
}

#[test]
fn a_time_is_refused_or_written_so_that_it_reads_the_same() {
    let samples = ["2027-01-10T08:00:00Z", "2027-01-10T08:00:00.123456+05:30", "2027-01-10 08:00", "20270110"];
    try_cases(3000, |damage| {
        assert!(parse_time(&format_time(Time(damage.rng.i64(..)))).is_ok());
        let text = damaged(damage, &samples);
        let Ok(time) = parse_time(&text).or(tutti::simulator::parse_iso_date(&text)) else { return false };
        assert_eq!(parse_time(&format_time(time)), Ok(Time(time.0.div_euclid(1000) * 1000)));
        true
    });
}

#[test]
fn a_record_is_ignored_or_written_so_that_it_reads_the_same() {
    let samples =
        ["since=1798188000,ran=120,unready=1,requeued=17,parallelism=8", "queue=ClusterQueue/a,flavors=f1+f2"];
    try_cases(3000, |damage| {
        let text = damaged(damage, &samples);
        let (admission, charge) = (Admission::parse(&text), Charge::parse(&text));
        assert_eq!(admission.and_then(|admission| Admission::parse(&admission.to_string())), admission);
        assert_eq!(charge.as_ref().and_then(|charge| Charge::parse(&charge.to_string())), charge);
        admission.is_some() || charge.is_some()
    });
}
