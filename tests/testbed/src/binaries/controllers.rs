//! The operators' controllers. A script builds them, so that it can run while Cargo compiles.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::locks::lock_file;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/build-controllers.sh");

/// A controller, and the manifests that were released with it.
pub(crate) struct Release {
    pub(crate) program: PathBuf,
    pub(crate) manifests: PathBuf,
}

/// One controller of one of the script's sets.
pub(crate) fn obtain_controller(set: &str, name: &str) -> Result<Release> {
    let lock = lock_file("build-controllers")?;
    lock.lock()?;
    let output = Command::new(SCRIPT)
        .arg(set)
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {SCRIPT}"))?;
    ensure!(output.status.success(), "{SCRIPT} ended with {}", output.status);
    let folder = PathBuf::from(String::from_utf8(output.stdout)?.trim_end());
    Ok(Release { program: folder.join("bin").join(name), manifests: folder.join(name) })
}
