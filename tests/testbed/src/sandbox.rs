//! A temporary folder and a process group that cannot outlive their owner.
//!
//! Destructors don't run after Ctrl-C or `kill -9`, so two small shells do the cleaning:
//!
//! ```text
//! owner --pipe--> warden (leads the group) --pipe--> sweeper
//! ```
//!
//! However the owner ends, the kernel closes its pipe. The warden then kills its whole group, itself included, which
//! closes the second pipe, and the sweeper removes the folder. Neither is in the group that gets the terminal's Ctrl-C.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, io, thread};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::Process;

const WARDEN: &str = "read -r _; kill -s KILL 0";
/// A killed program may complete one last write, which makes `rm` fail.
const SWEEPER: &str = r#"read -r _; for _ in 1 2 3 4 5; do rm -rf -- "$1" && break; sleep 1; done"#;

/// Everything here is on loopback, and not every client exempts that from a proxy.
const PROXY_VARIABLES: [&str; 6] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];

/// Where a test's programs run and its files live. If the test panics, its logs are copied beside the build first.
pub struct Sandbox {
    warden: Child,
    sweeper: Child,
    folder: TempDir,
    files: AtomicUsize,
}

impl Sandbox {
    pub fn new() -> Result<Self> {
        let mut folder = tempfile::Builder::new();
        // It will hold an administrator's token.
        folder.prefix("tutti-testbed-").permissions(Permissions::from_mode(0o700));
        let folder = folder.tempdir().context("cannot make a temporary folder")?;
        let mut warden = shell(WARDEN).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot run sh")?;
        let warden_lives = warden.stdout.take().expect("it was piped");
        let sweeper = shell(SWEEPER).arg(folder.path()).stdin(warden_lives).spawn().context("cannot run sh")?;
        Ok(Self { warden, sweeper, folder, files: AtomicUsize::new(0) })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A path that ends in `name` and is new at every call. Paths sort in the order of the calls.
    pub fn new_path(&self, name: &str) -> PathBuf {
        self.folder().join(format!("{:02}-{name}", self.files.fetch_add(1, Ordering::Relaxed)))
    }

    /// Writes a new file and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.new_path(name);
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Starts a program with its output in a log of its own.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let log = self.new_path(&format!("{name}.log"));
        let output = File::create(&log)?;
        self.adopt(command).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Process { name: name.to_owned(), child, log })
    }

    /// Runs a program to its end and returns its standard output. Its failure is an error.
    pub fn output(&self, command: &mut Command) -> Result<String> {
        let output = self.adopt(command).output().with_context(|| format!("cannot run {command:?}"))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{command:?} ended with {}: {}", output.status, complaint.trim());
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Makes the program that `command` starts end with the sandbox.
    fn adopt<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        for variable in PROXY_VARIABLES {
            command.env_remove(variable);
        }
        command.process_group(self.warden.id().cast_signed())
    }
}

/// Copies the logs in a sandbox's folder beside the build, in place of those that were last kept under this name.
pub fn keep_logs(folder: &Path, name: &str) -> io::Result<PathBuf> {
    let program = env::current_exe()?;
    let build_folder = program.ancestors().nth(2).ok_or(io::ErrorKind::NotFound)?;
    let kept = build_folder.join("testbed-logs").join(name);
    let _ = fs::remove_dir_all(&kept);
    fs::create_dir_all(&kept)?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "log") {
            fs::copy(entry.path(), kept.join(entry.file_name()))?;
        }
    }
    Ok(kept)
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if thread::panicking() {
            let test = thread::current().name().unwrap_or("unnamed").replace("::", ".");
            match keep_logs(self.folder(), &test) {
                Ok(kept) => eprintln!("logs: {}", kept.display()),
                Err(error) => eprintln!("the logs could not be kept: {error}"),
            }
        }
        // Waiting closes the warden's pipe, so an orderly end takes the same path as a sudden one.
        let _ = self.warden.wait();
        let _ = self.sweeper.wait();
    }
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("trap '' HUP INT TERM; {script}"), "tutti-testbed"]);
    command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
    command
}
