//! The built-in example, completions, and the progress bar.

use std::fs::{self, File};
use std::io::Read;
use std::process::{Command, Stdio};

use rustix::pty::{self, OpenptFlags};

use crate::harness::{Sim, succeeded};

#[test]
fn the_example_is_what_its_files_give() {
    let saved = Sim::new().asking("example");
    assert!(saved.prints("--save here").contains("tutti-sim size jobs.csv"));
    let files = ["jobs.csv", "queues.yaml", "hero.yaml"].map(|name| saved.path("here").join(name));
    let from_files = succeeded(Sim::new().with("--nodes 24x8 -o json").command().args(&files).output().unwrap());
    assert_eq!((saved.prints("-o json"), String::new()), from_files);

    fs::write(&files[1], "# mine").unwrap();
    saved.with("--save here").is_refused_with("queues.yaml: exists and differs");
}

#[test]
fn bash_completes_commands_and_flags() {
    let complete = |words: &str| {
        let script = format!(
            r#"eval "$("$0" completions bash)"; set -- $(complete -p tutti-sim | grep -o -- '-F [^ ]*')
            COMP_WORDS=(tutti-sim {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            $2 tutti-sim "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"; echo "${{COMPREPLY[*]}}""#
        );
        succeeded(Command::new("bash").args(["-c", &script, env!("CARGO_BIN_EXE_tutti-sim")]).output().unwrap()).0
    };
    assert_eq!([complete("sw"), complete("size --wi"), complete("sweep -o c")], ["sweep\n", "--within\n", "csv\n"]);
    for shell in ["zsh", "fish"] {
        assert!(Sim::new().asking("completions").prints(shell).contains("gpus-per-node"));
    }
}

#[test]
fn a_long_run_shows_a_bar_on_a_terminal() {
    let terminal = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&terminal).and_then(|()| pty::unlockpt(&terminal)).unwrap();
    let screen = File::options().write(true).open(pty::ptsname(&terminal, []).unwrap().to_str().unwrap()).unwrap();
    let rows: String = (0..50).map(|job| format!("j{job},0,60,8\n")).collect();
    let grid =
        "--threads 1 --vary nodes=1x8..45x8 --vary queueing.holdAfter=1m..45m --vary gangs.completeWithin=1m..45m";
    let sim = Sim::new().file("jobs.csv", format!("id,submit,duration,gpus\n{rows}")).asking("sweep").with(grid);
    let mut sweep = sim.command().env("TERM", "xterm").stdout(Stdio::null()).stderr(screen).spawn().unwrap();

    let (mut terminal, mut shown, mut chunk) = (File::from(terminal), String::new(), [0; 256]);
    while !shown.contains("left")
        && let Ok(length @ 1..) = terminal.read(&mut chunk)
    {
        shown += &String::from_utf8_lossy(&chunk[..length]);
    }
    sweep.kill().and_then(|()| sweep.wait()).unwrap();
    assert!(shown.contains("Sweeping ["), "{shown:?}");
}
