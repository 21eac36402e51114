//! Installs conda-forge's builds.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub(super) const CLIENTS: [&str; 3] = ["micromamba", "mamba", "conda"];

pub(super) fn install(client: &Path, prefix: &Path, packages: &[String]) -> Result<()> {
    let output = Command::new(client)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(packages)
        .output()
        .with_context(|| format!("cannot run {}", client.display()))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{} ended with {}: {}", client.display(), output.status, complaint.trim());
    Ok(())
}
