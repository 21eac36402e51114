//! However a test ends, nothing of its cluster stays. Each test here runs itself again, as the victim.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process};
use tempfile::tempdir;
use tutti_testbed::{Cluster, wait_until};

const VICTIM: &str = "TUTTI_TESTBED_VICTIM";
const ANNOUNCEMENT: &str = "process ids:";

/// Starts a cluster, and panics when its standard input closes.
fn play_the_victim() -> ! {
    // A shell starts background jobs with SIGINT ignored, and they pass that on.
    signal_hook::flag::register_conditional_default(signal_hook::consts::SIGINT, Arc::new(true.into())).unwrap();
    let cluster = Cluster::start().unwrap();
    println!("\n{ANNOUNCEMENT} {}", cluster.process_ids().iter().map(u32::to_string).collect::<Vec<_>>().join(" "));
    io::copy(&mut io::stdin(), &mut io::sink()).unwrap();
    panic!("the victim fails on purpose");
}

fn is_running(id: i32) -> bool {
    // In a container, nobody may be there to collect an orphan that has ended.
    let is_zombie = fs::read_to_string(format!("/proc/{id}/status")).is_ok_and(|status| status.contains("zombie"));
    test_kill_process(Pid::from_raw(id).unwrap()).is_ok() && !is_zombie
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

fn leaves_nothing_behind(end: impl FnOnce(&mut Child)) -> Output {
    if env::var_os(VICTIM).is_some() {
        play_the_victim();
    }
    let temporary = tempdir().unwrap();
    let mut victim = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
        .env(VICTIM, "1")
        .env("TMPDIR", temporary.path())
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(victim.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let Some(announcement) = lines.find(|line| line.starts_with(ANNOUNCEMENT)) else {
        panic!("the victim got no cluster: {:?}", victim.wait_with_output());
    };
    let ids: Vec<i32> = announcement.split(' ').filter_map(|word| word.parse().ok()).collect();
    assert_eq!(ids.iter().filter(|&&id| is_running(id)).count(), 3);
    assert!(!is_empty(temporary.path()));

    end(&mut victim);
    let output = victim.wait_with_output().unwrap();
    wait_until("every process is gone", || !ids.iter().copied().any(is_running));
    wait_until("the temporary folder is gone", || is_empty(temporary.path()));
    output
}

#[test]
fn kill_9_leaves_nothing_behind() {
    let output = leaves_nothing_behind(|victim| victim.kill().unwrap());
    assert_eq!(output.status.signal(), Some(Signal::KILL.as_raw()));
}

#[test]
fn ctrl_c_leaves_nothing_behind() {
    let output = leaves_nothing_behind(|victim| {
        // As a terminal does, to the whole foreground group.
        kill_process_group(Pid::from_child(victim), Signal::INT).unwrap();
        wait_until("the victim ends", || victim.try_wait().unwrap().is_some());
    });
    assert_eq!(output.status.signal(), Some(Signal::INT.as_raw()));
}

#[test]
fn a_panic_leaves_only_the_logs_and_says_where() {
    let output = leaves_nothing_behind(|victim| drop(victim.stdin.take()));
    let complaint = String::from_utf8(output.stderr).unwrap();
    let folder = complaint.lines().find_map(|line| line.strip_prefix("logs: ")).expect(&complaint);
    let logs: Vec<_> =
        fs::read_dir(folder).unwrap().map(|log| log.unwrap().file_name().into_string().unwrap()).collect();
    assert!(logs.iter().any(|log| log.ends_with("kube-apiserver.log")), "{logs:?}");
    fs::remove_dir_all(folder).unwrap();
}
