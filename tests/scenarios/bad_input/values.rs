//! Single values.

use serde_json::json;
use tutti::api::{Admission, Body, Charge, Kind, decode_manifest, format_time, parse_time};
use tutti::model::{Time, format_duration, parse_duration};
use tutti_testbed::damage::{Damage, try_cases};

fn damaged(damage: &mut Damage, samples: &[&str]) -> String {
    let sample = damage.pick(samples);
    if damage.one_in(4) { damage.odd_text() } else { damage.text(sample) }
}

#[test]
fn a_quantity_is_refused_or_written_so_that_it_reads_the_same() {
    let read = |resource: &str, text: &str| {
        let node = decode_manifest(Kind::Node, &json!({"status": {"allocatable": {resource: text}}})).ok()?;
        let Body::Node(node) = node.body else { panic!("not a node") };
        Some(node.allocatable.iter().map(|(_, amount)| amount).sum::<i128>())
    };
    try_cases(3000, |damage| {
        let text = damaged(damage, &["500m", "1.5Gi", "+12e3", "1E-2", "4Ei", "0.000001n", "96"]);
        let resource = damage.pick(&["cpu", "memory"]);
        let Some(amount) = read(resource, &text) else { return false };
        assert!(amount >= 0);
        assert_eq!(read(resource, &tutti::model::format_amount(resource, amount)), Some(amount));
        true
    });
}

#[test]
fn a_duration_is_refused_or_written_so_that_it_reads_the_same() {
    try_cases(3000, |damage| {
        let Ok(duration) = parse_duration(&damaged(damage, &["90s", "1.5h", "2h 30m", "1w2d250ms"])) else {
            return false;
        };
        assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
        true
    });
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
