//! Takes one program out of a package of the system's own repositories. Nothing is installed, so no service starts.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

/// From the first of `packages` that has it. It needs no rights, but apt's lists must be there.
pub(super) fn unpack(program: &str, packages: &[&str], prefix: &Path) -> Result<()> {
    fs::create_dir_all(prefix.join("bin"))?;
    for package in packages {
        let folder = tempfile::tempdir_in(prefix)?;
        let download = Command::new("apt-get").args(["download", package]).current_dir(&folder).output();
        download.context("cannot run apt-get")?;
        let Some(archive) = fs::read_dir(&folder)?.next().transpose()? else { continue };
        let status = Command::new("dpkg-deb").arg("--extract").arg(archive.path()).arg(folder.path()).status()?;
        ensure!(status.success(), "dpkg-deb ended with {status}");
        if fs::rename(folder.path().join("usr/bin").join(program), prefix.join("bin").join(program)).is_ok() {
            return Ok(());
        }
    }
    bail!("apt-get gives no package with {program}; try `apt-get update`")
}
