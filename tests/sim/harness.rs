//! Runs the program in a folder of its own, and reads what it prints.

use std::fs;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub struct Sim {
    folder: TempDir,
    /// The program, and its subcommand.
    program: Vec<&'static str>,
    arguments: Vec<String>,
}

impl Sim {
    pub fn new() -> Sim {
        let program = vec![env!("CARGO_BIN_EXE_tutti-sim"), "run"];
        Sim { folder: TempDir::new().unwrap(), program, arguments: Vec::new() }
    }

    /// Gives the same files and flags to `tutti hero plan`.
    pub fn hero_plan(self) -> Sim {
        Sim { program: vec![env!("CARGO_BIN_EXE_tutti"), "hero", "plan"], ..self }
    }

    /// Gives the same files and flags to another command of `tutti-sim`.
    pub fn asking(mut self, subcommand: &'static str) -> Sim {
        self.program[1] = subcommand;
        self
    }

    /// With further arguments, for this call only.
    #[track_caller]
    pub fn prints(&self, arguments: &str) -> String {
        succeeded(self.command().args(arguments.split(' ')).output().unwrap()).0
    }

    /// With the objects as the documents of `input.yaml`.
    pub fn of(objects: impl IntoIterator<Item = Value>) -> Sim {
        Sim::new().file("input.yaml", objects.into_iter().map(|object| format!("---\n{object}\n")).collect::<String>())
    }

    /// With the trace as `jobs.csv`, on two nodes of 8 GPUs.
    pub fn of_trace(trace: impl AsRef<[u8]>) -> Sim {
        Sim::new().file("jobs.csv", trace).with("--nodes 2x8")
    }

    /// Writes a file and names it as an argument.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Sim {
        self.write(name, content).with(name)
    }

    pub fn write(self, name: &str, content: impl AsRef<[u8]>) -> Sim {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn stdin(self, content: &str) -> Sim {
        self.write(".stdin", content).with("-")
    }

    pub fn config(self, settings: &str) -> Sim {
        self.with("--config").file("config.yaml", settings)
    }

    pub fn with(mut self, arguments: &str) -> Sim {
        self.arguments.extend(arguments.split(' ').map(String::from));
        self
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(self.program[0]);
        let stdin = fs::File::open(self.path(".stdin")).map_or(Stdio::null(), Stdio::from);
        command.current_dir(&self.folder).stdin(stdin).args(&self.program[1..]).args(&self.arguments);
        command
    }

    #[track_caller]
    pub fn table(&self) -> String {
        succeeded(self.command().output().unwrap()).0
    }

    #[track_caller]
    pub fn run(&self) -> Results {
        let (stdout, stderr) = succeeded(self.command().args(["-o", "json"]).output().unwrap());
        Results { json: serde_json::from_str(&stdout).unwrap(), stdout, stderr }
    }

    /// Expects exit status 2, and nothing but one line that has these words.
    #[track_caller]
    pub fn is_refused_with(&self, words: &str) {
        let output = self.command().output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), stderr.lines().count(), output.stdout.len()), (Some(2), 1, 0), "{stderr}");
        assert!(stderr.contains(words), "expected {words:?} in: {stderr}");
    }
}

#[track_caller]
pub fn succeeded(output: Output) -> (String, String) {
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{}: {stderr}", output.status);
    (String::from_utf8(output.stdout).unwrap(), stderr)
}

pub struct Results {
    pub json: Value,
    pub stdout: String,
    pub stderr: String,
}

impl Results {
    pub fn summary(&self) -> &Value {
        &self.json["summary"]
    }

    pub fn names(&self) -> Vec<&str> {
        items(&self.json["gangs"]).map(|gang| text(&gang["name"])).collect()
    }

    #[track_caller]
    pub fn gang(&self, name: &str) -> &Value {
        let gang = items(&self.json["gangs"]).find(|gang| gang["name"] == name);
        gang.unwrap_or_else(|| panic!("no gang {name} in {}", self.stdout))
    }

    /// Each run as `START-END: PODS`, such as `0-90: 2`.
    #[track_caller]
    pub fn runs(&self, name: &str) -> Vec<String> {
        let end = |run: &Value| run["end"].as_f64().map_or(String::new(), |end| end.to_string());
        let runs = items(&self.gang(name)["runs"]);
        runs.map(|run| format!("{}-{}: {}", run["start"], end(run), items(&run["placements"]).count())).collect()
    }

    /// The `pod`, `role` or `node` of each placement in the last run, sorted.
    #[track_caller]
    pub fn placed(&self, name: &str, field: &str) -> Vec<&str> {
        let run = items(&self.gang(name)["runs"]).last().expect("the gang has run");
        let mut values: Vec<_> = items(&run["placements"]).map(|placement| text(&placement[field])).collect();
        values.sort_unstable();
        values
    }

    #[track_caller]
    pub fn waits_for(&self, name: &str) -> &str {
        assert_eq!(self.gang(name)["state"], "Pending");
        text(&self.gang(name)["reason"]["code"])
    }

    #[track_caller]
    pub fn has_said(&self, words: &str) {
        assert!(self.stderr.contains(words), "expected {words:?} in: {}", self.stderr);
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
