//! Files that are no sound record are refused by every command, and left as they are.

use std::fs;

use super::*;

fn sound() -> Story {
    let mut story = Story::recorded(&nodes(2));
    for number in 0..60 {
        story.create(&job(&format!("job{number}"), 1).gpus(0)).run(&format!("job{number}"), [0]);
    }
    story.at(60).kill_recorder();
    story
}

#[track_caller]
fn assert_refused(story: &Story, bytes: &[u8], words: &str) {
    fs::write(story.sim.path(FILE), bytes).unwrap();
    let commands =
        ["usage", "record", "record --export", "ui"].map(|command| story.tutti(&format!("{command} {FILE}")));
    for output in commands.into_iter().chain([story.sim.command().output().unwrap()]) {
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(&format!("{FILE}: {words}")), "{words}: {said}");
        assert!(fs::read(story.sim.path(FILE)).unwrap() == bytes, "it was changed");
    }
    assert_eq!(fs::read_dir(story.sim.path("")).unwrap().count(), 1, "something is left beside it");
}

#[test]
fn a_damaged_foreign_or_newer_file_is_refused_with_the_cause() {
    let story = sound();
    let path = story.sim.path(FILE);
    let good = fs::read(&path).unwrap();
    let changed_by = |sql: &str| {
        fs::write(&path, &good).unwrap();
        rusqlite::Connection::open(&path).unwrap().execute_batch(sql).unwrap();
        fs::read(&path).unwrap()
    };
    assert_refused(&story, &changed_by("PRAGMA user_version = 2"), "is a record of version 2");
    assert_refused(&story, &changed_by("PRAGMA application_id = 0"), "is not a record");
    assert_refused(&story, &changed_by("DROP TABLE runs"), "is damaged");
    assert_refused(&story, b"job_id,duration\n1,2\n", "is not a record");
    assert_refused(&story, b"x", "is not a record");
    assert_refused(&story, &good[..good.len() / 2], "is damaged");
    assert_refused(&story, &good[..good.len() - 100], "is damaged");
    assert!(good.len() / 4096 > 12);
    for page in (1..good.len() / 4096).step_by(3) {
        let mut bytes = good.clone();
        bytes[page * 4096..][..4096].fill(0xa5);
        assert_refused(&story, &bytes, "is damaged");
    }
}

#[test]
fn a_record_has_one_writer_and_one_cluster() {
    let mut story = sound();
    story.start_recorder();
    let said = String::from_utf8(story.tutti(&format!("record {FILE}")).stderr).unwrap();
    assert!(said.contains("is being written by another `tutti record`"), "{said}");

    story.kill_recorder().create(&namespace("kube-system"));
    let mut recorder = Recorder::open(&story.sim.path(FILE), Config::default()).unwrap();
    let listed = Kind::ALL.iter().map(|kind| Input::Listed(*kind).into());
    let refusal = recorder.observe(time(70), story.objects.values().map(watched).chain(listed)).unwrap_err();
    assert!(refusal.problem.starts_with("is the record of another cluster"), "{refusal}");
}

#[test]
fn a_reader_delays_a_commit_and_loses_nothing() {
    let mut story = sound();
    story.start_recorder().at(61);
    let reader = rusqlite::Connection::open(story.sim.path(FILE)).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM runs").unwrap();
    story.create(&job("late", 1)).run("late", [1]);
    assert!(!story.recorder.as_mut().unwrap().commit(time(62)).unwrap());
    drop(reader);
    let copy = story.at(63).tutti(&format!("record --export {FILE}")).stdout;
    fs::write(story.kill_recorder().sim.path(FILE), copy).unwrap();
    assert_eq!(story.rows("SELECT count(*) FROM runs"), ["61"]);
}

/// The rows are those of a real run, in which one Job was preempted.
#[test]
fn a_record_of_version_1_keeps_opening() {
    let mut story = Story::of(&nodes(0));
    let db = rusqlite::Connection::open(story.sim.path(FILE)).unwrap();
    db.execute_batch(include_str!("../fixtures/record-v1.sql")).unwrap();
    let total = story.usage("")["total"].take();
    assert_eq!(json!([total["started"], total["evictions"]]), json!([3, 1]));
    assert_eq!(story.asked("run", "")["summary"]["finished"], 3);
}
