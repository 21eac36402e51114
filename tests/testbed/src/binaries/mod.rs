//! Finds the programs of a control plane, Helm and Prometheus, or installs them in the user's cache.

mod conda;
mod controllers;
mod debian;
mod download;

pub(crate) use controllers::{Release, obtain_controller};

use std::env;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use self::download::Releases;
use crate::locks::{cache_folder, lock_file};

const KUBERNETES_VERSION: &str = "1.34.3";
const KUBERNETES_PROGRAMS: [&str; 4] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];
const HELM_VERSION: &str = "4.2.0";
const PROMETHEUS_VERSION: &str = "2.34.0";
const ASSETS_VARIABLE: &str = "KUBEBUILDER_ASSETS";

/// Where each program is.
#[derive(Debug)]
pub struct Binaries {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub controller_manager: PathBuf,
    pub scheduler: PathBuf,
    pub kubectl: PathBuf,
}

impl Binaries {
    /// Looks in `KUBEBUILDER_ASSETS` and on `PATH`. If one is missing it installs them all, so that their versions
    /// match: from conda-forge if a conda client is there, else from the official releases.
    pub fn obtain() -> Result<Self> {
        let assets = env::var_os(ASSETS_VARIABLE).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        if let Some(assets) = &assets {
            ensure!(assets.is_dir(), "{ASSETS_VARIABLE} is {}, which is not a folder", assets.display());
        }
        let path = search_path();
        let everywhere: Vec<_> = assets.iter().chain(&path).cloned().collect();
        Self::find(&everywhere).or_else(|missing| {
            if assets.is_some() {
                eprintln!("{ASSETS_VARIABLE} is passed over: {missing}.");
            }
            let prefix = cache_folder()?.join(format!("kubernetes-{KUBERNETES_VERSION}"));
            let lock = lock_file("install")?;
            lock.lock()?;
            install_once(&prefix, Self::find, |prefix| install_control_plane(prefix, &path))
        })
    }

    fn find(folders: &[PathBuf]) -> Result<Self> {
        let find = |name| find_program(name, folders).with_context(|| format!("{name} is missing"));
        let [api_server, controller_manager, scheduler, kubectl] = KUBERNETES_PROGRAMS.map(find);
        Ok(Self {
            etcd: find("etcd")?,
            api_server: api_server?,
            controller_manager: controller_manager?,
            scheduler: scheduler?,
            kubectl: kubectl?,
        })
    }
}

pub(crate) fn obtain_helm() -> Result<PathBuf> {
    let packages = [format!("kubernetes-helm={HELM_VERSION}")];
    obtain("helm", &format!("helm-{HELM_VERSION}"), |prefix, path| {
        install(prefix, path, &packages, Releases::install_helm)
    })
}

pub(crate) fn obtain_prometheus() -> Result<PathBuf> {
    let packages = [format!("prometheus={PROMETHEUS_VERSION}")];
    obtain("prometheus", &format!("prometheus-{PROMETHEUS_VERSION}"), |prefix, path| {
        install(prefix, path, &packages, |from, prefix| from.install_from_prometheus("prometheus", prefix))
    })
}

/// conda-forge's Prometheus lacks it. Debian has it in one of two packages, depending on its release.
pub(crate) fn obtain_promtool() -> Result<PathBuf> {
    obtain("promtool", "promtool", |prefix, _| {
        debian::unpack("promtool", &["promtool", "prometheus"], prefix).or_else(|error| {
            eprintln!("{error:#}\nTrying the official release instead.");
            Releases::official(env::consts::OS, env::consts::ARCH)?.install_from_prometheus("promtool", prefix)
        })
    })
}

/// Looks on `PATH`, and else installs the program in this folder of the cache. `install` gets that, and `PATH`.
fn obtain(program: &str, folder: &str, install: impl FnOnce(&Path, &[PathBuf]) -> Result<()>) -> Result<PathBuf> {
    let find = |folders: &[PathBuf]| find_program(program, folders).with_context(|| format!("{program} is missing"));
    let path = search_path();
    find(&path).or_else(|_| {
        let prefix = cache_folder()?.join(folder);
        let lock = lock_file(&format!("install-{program}"))?;
        lock.lock()?;
        install_once(&prefix, find, |prefix| {
            eprintln!("Installing {program} in {} (once).", prefix.display());
            install(prefix, &path).map_err(|error| anyhow!("{error:#}. Put {program} on PATH"))
        })
    })
}

fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

fn find_program(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let is_program = |file: fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
    folders.iter().map(|folder| folder.join(name)).find(|path| path.metadata().is_ok_and(is_program))
}

/// An installation counts only once it is marked complete, so one that was interrupted is done again.
fn install_once<T>(
    prefix: &Path,
    find: impl Fn(&[PathBuf]) -> Result<T>,
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<T> {
    let (marker, bin) = (prefix.join("complete"), [prefix.join("bin")]);
    if marker.exists()
        && let Ok(found) = find(&bin)
    {
        return Ok(found);
    }
    clear(prefix)?;
    install(prefix)?;
    let found = find(&bin).with_context(|| format!("after installing in {}", prefix.display()))?;
    File::create(marker)?;
    Ok(found)
}

fn install_control_plane(prefix: &Path, path: &[PathBuf]) -> Result<()> {
    eprintln!("Installing Kubernetes {KUBERNETES_VERSION} and etcd in {} (once, about 700 MB).", prefix.display());
    let [server, client] = ["server", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES_VERSION}"));
    install(prefix, path, &[server, client, "etcd".to_owned()], Releases::install).map_err(|error| {
        let programs = KUBERNETES_PROGRAMS.join(", ");
        anyhow!("{error:#}. Install micromamba, or set {ASSETS_VARIABLE} to a folder with etcd, {programs}")
    })
}

/// From conda-forge's `packages` if a conda client is on `path`, else with `download`.
fn install(
    prefix: &Path,
    path: &[PathBuf],
    packages: &[String],
    download: fn(&Releases, &Path) -> Result<()>,
) -> Result<()> {
    if let Some(client) = conda::CLIENTS.iter().find_map(|name| find_program(name, path)) {
        let Err(error) = conda::install(&client, prefix, packages) else { return Ok(()) };
        eprintln!("{error:#}\nTrying the official releases instead.");
        clear(prefix)?;
    }
    let outcome = Releases::official(env::consts::OS, env::consts::ARCH).and_then(|from| download(&from, prefix));
    if outcome.is_err() {
        clear(prefix)?;
    }
    outcome
}

fn clear(prefix: &Path) -> Result<()> {
    if prefix.exists() {
        fs::remove_dir_all(prefix).with_context(|| format!("cannot remove {}", prefix.display()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use anyhow::bail;
    use tempfile::tempdir;

    use super::*;

    fn put_programs(folder: &Path, names: &[&str]) {
        fs::create_dir_all(folder).unwrap();
        for name in names {
            File::create(folder.join(name)).unwrap().set_permissions(fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    fn put_everything(prefix: &Path) -> Result<()> {
        put_programs(&prefix.join("bin"), &KUBERNETES_PROGRAMS);
        put_programs(&prefix.join("bin"), &["etcd"]);
        Ok(())
    }

    #[test]
    fn each_program_comes_from_the_first_folder_that_has_it() {
        let root = tempdir().unwrap();
        let folders = [root.path().join("assets"), root.path().join("path")];
        put_programs(&folders[0], &["etcd", "kubectl"]);
        assert_eq!(Binaries::find(&folders).unwrap_err().to_string(), "kube-apiserver is missing");

        put_programs(&folders[1], &KUBERNETES_PROGRAMS);
        let found = Binaries::find(&folders).unwrap();
        assert_eq!(found.kubectl, folders[0].join("kubectl"));
        assert_eq!(found.api_server, folders[1].join("kube-apiserver"));
    }

    #[test]
    fn an_interrupted_installation_is_done_again_and_a_complete_one_is_not() {
        let root = tempdir().unwrap();
        let prefix = root.path().join("kubernetes");
        let interrupted =
            install_once(&prefix, Binaries::find, |prefix| put_everything(prefix).and_then(|()| bail!("interrupted")));
        assert!(interrupted.is_err());

        let mut began_afresh = false;
        let again = install_once(&prefix, Binaries::find, |prefix| {
            began_afresh = !prefix.exists();
            put_everything(prefix)
        });
        assert!(again.is_ok() && began_afresh);
        install_once(&prefix, Binaries::find, |_| bail!("it was installed already")).unwrap();
    }
}
