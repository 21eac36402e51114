//! Downloads the official releases, and checks them against the checksums published with them.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use ring::digest;
use ureq::Agent;
use ureq::tls::RootCerts;

use super::{HELM_VERSION, KUBERNETES_PROGRAMS, KUBERNETES_VERSION, PROMETHEUS_VERSION};
use crate::api::tls_trusting;
use crate::hex;
use crate::wait::PATIENCE;

const ETCD_VERSION: &str = "3.6.5";
const LONGEST_DOWNLOAD: Duration = Duration::from_mins(30);

#[derive(Debug)]
pub(super) struct Releases {
    agent: Agent,
    kubernetes_url: String,
    etcd_url: String,
    etcd_archive: String,
    helm_url: String,
    prometheus_url: String,
    prometheus_archive: String,
}

impl Releases {
    /// `os` and `arch` are Rust's names for them.
    pub(super) fn official(os: &str, arch: &str) -> Result<Self> {
        let arch = match (os, arch) {
            ("linux", "x86_64") => "amd64",
            ("linux", "aarch64") => "arm64",
            ("linux", "powerpc64") => "ppc64le",
            ("linux", "s390x") => "s390x",
            _ => bail!("Kubernetes publishes no server programs for {os} on {arch}"),
        };
        let config = Agent::config_builder().tls_config(tls_trusting(RootCerts::WebPki));
        Ok(Self {
            agent: config.timeout_connect(Some(PATIENCE)).timeout_global(Some(LONGEST_DOWNLOAD)).build().into(),
            kubernetes_url: format!("https://dl.k8s.io/release/v{KUBERNETES_VERSION}/bin/linux/{arch}"),
            etcd_url: format!("https://github.com/etcd-io/etcd/releases/download/v{ETCD_VERSION}"),
            etcd_archive: format!("etcd-v{ETCD_VERSION}-linux-{arch}.tar.gz"),
            helm_url: format!("https://get.helm.sh/helm-v{HELM_VERSION}-linux-{arch}.tar.gz"),
            prometheus_url: format!("https://github.com/prometheus/prometheus/releases/download/v{PROMETHEUS_VERSION}"),
            prometheus_archive: format!("prometheus-{PROMETHEUS_VERSION}.linux-{arch}.tar.gz"),
        })
    }

    pub(super) fn install(&self, prefix: &Path) -> Result<()> {
        let bin = make_bin(prefix)?;
        for name in KUBERNETES_PROGRAMS {
            let url = format!("{}/{name}", self.kubernetes_url);
            let program = self.download(&url, &self.checksum(&format!("{url}.sha256"))?, prefix)?;
            write_program(program, &bin.join(name))?;
        }
        let checksums = self.read(&format!("{}/SHA256SUMS", self.etcd_url))?;
        let checksum = checksum_of(&self.etcd_archive, &checksums)?;
        let archive = self.download(&format!("{}/{}", self.etcd_url, self.etcd_archive), checksum, prefix)?;
        unpack(archive, "etcd", &bin)
    }

    pub(super) fn install_helm(&self, prefix: &Path) -> Result<()> {
        let bin = make_bin(prefix)?;
        let checksum = self.checksum(&format!("{}.sha256sum", self.helm_url))?;
        unpack(self.download(&self.helm_url, &checksum, prefix)?, "helm", &bin)
    }

    /// The release has both `prometheus` and `promtool`.
    pub(super) fn install_from_prometheus(&self, program: &str, prefix: &Path) -> Result<()> {
        let (bin, url, archive) = (make_bin(prefix)?, &self.prometheus_url, &self.prometheus_archive);
        let checksums = self.read(&format!("{url}/sha256sums.txt"))?;
        unpack(self.download(&format!("{url}/{archive}"), checksum_of(archive, &checksums)?, prefix)?, program, &bin)
    }

    /// From a file that has only one, with or without a name after it.
    fn checksum(&self, url: &str) -> Result<String> {
        Ok(self.read(url)?.split_whitespace().next().unwrap_or_default().to_owned())
    }

    fn read(&self, url: &str) -> Result<String> {
        let reply = self.agent.get(url).call().and_then(|mut reply| reply.body_mut().read_to_string());
        reply.with_context(|| format!("cannot download {url}"))
    }

    /// The verified contents, in a file that has no name.
    fn download(&self, url: &str, checksum: &str, folder: &Path) -> Result<File> {
        eprintln!("Downloading {url}");
        let failure = || format!("cannot download {url}");
        let mut body = self.agent.get(url).call().with_context(failure)?.into_body().into_reader();
        let mut sink = Hashing { file: tempfile::tempfile_in(folder)?, hash: digest::Context::new(&digest::SHA256) };
        io::copy(&mut body, &mut sink).with_context(failure)?;
        let actual = hex(sink.hash.finish().as_ref());
        ensure!(actual == checksum, "{url} has the checksum {actual}, not the published {checksum}");
        sink.file.rewind()?;
        Ok(sink.file)
    }
}

struct Hashing {
    file: File,
    hash: digest::Context,
}

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|&written| self.hash.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Looks a file up in what `sha256sum` printed.
fn checksum_of<'a>(name: &str, checksums: &'a str) -> Result<&'a str> {
    let mut entries = checksums.lines().filter_map(|line| line.split_once(' '));
    let entry = entries.find(|(_, file)| file.trim_matches([' ', '*']) == name);
    Ok(entry.with_context(|| format!("no checksum is published for {name}"))?.0)
}

fn make_bin(prefix: &Path) -> Result<PathBuf> {
    let bin = prefix.join("bin");
    fs::create_dir_all(&bin).with_context(|| format!("cannot make {}", bin.display()))?;
    Ok(bin)
}

fn unpack(archive: File, program: &str, bin: &Path) -> Result<()> {
    for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
        let entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()?.ends_with(program) {
            return write_program(entry, &bin.join(program));
        }
    }
    bail!("the archive has no program named {program}")
}

fn write_program(mut contents: impl Read, destination: &Path) -> Result<()> {
    let written = File::create(destination).and_then(|mut file| {
        io::copy(&mut contents, &mut file)?;
        file.set_permissions(Permissions::from_mode(0o755))
    });
    written.with_context(|| format!("cannot write {}", destination.display()))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;
    use std::thread;

    use flate2::Compression;
    use flate2::write::GzEncoder;
    use tempfile::{TempDir, tempdir};

    use super::*;
    use crate::Binaries;

    type Site = HashMap<String, Vec<u8>>;

    fn sha256(bytes: &[u8]) -> String {
        hex(digest::digest(&digest::SHA256, bytes).as_ref())
    }

    fn archive_of(names: [&str; 2]) -> Vec<u8> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for name in names {
            let mut header = tar::Header::new_gnu();
            header.set_size(name.len() as u64);
            archive.append_data(&mut header, format!("linux/{name}"), name.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap().finish().unwrap()
    }

    /// Files laid out like the releases. Each program's contents are its name.
    fn site() -> Site {
        let (archive, helm) = (archive_of(["etcdctl", "etcd"]), archive_of(["LICENSE", "helm"]));
        let checksums = format!("{}  other.zip\n{}  etcd.tar.gz\n", sha256(b"other"), sha256(&archive));
        let mut site = Site::from([("/etcd.tar.gz".into(), archive), ("/SHA256SUMS".into(), checksums.into())]);
        for name in KUBERNETES_PROGRAMS {
            site.insert(format!("/{name}"), name.into());
            site.insert(format!("/{name}.sha256"), sha256(name.as_bytes()).into());
        }
        site.insert("/helm.tar.gz.sha256sum".into(), format!("{}  helm.tar.gz\n", sha256(&helm)).into());
        site.insert("/helm.tar.gz".into(), helm);
        let prometheus = archive_of(["prometheus", "promtool"]);
        site.insert("/sha256sums.txt".into(), format!("{}  prometheus.tar.gz\n", sha256(&prometheus)).into());
        site.insert("/prometheus.tar.gz".into(), prometheus);
        site
    }

    /// Serves the site on loopback, behind a redirect as the real ones are, and installs from it.
    fn install_from(site: Site) -> (TempDir, Result<()>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/moved", listener.local_addr().unwrap());
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                let (status, body) = match (path.strip_prefix("/moved"), site.get(path)) {
                    (Some(target), _) => (format!("302 Found\r\nlocation: {target}"), &[][..]),
                    (None, Some(file)) => ("200 OK".to_owned(), &file[..]),
                    (None, None) => ("404 Not Found".to_owned(), &[][..]),
                };
                let head = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
                client.write_all(&[head.as_bytes(), body].concat()).unwrap();
            }
        });
        let agent = Agent::config_builder().proxy(None).build().into();
        let (helm_url, etcd_archive) = (format!("{url}/helm.tar.gz"), "etcd.tar.gz".into());
        let (prometheus_url, prometheus_archive) = (url.clone(), "prometheus.tar.gz".into());
        let releases = Releases {
            agent,
            kubernetes_url: url.clone(),
            etcd_url: url,
            etcd_archive,
            helm_url,
            prometheus_url,
            prometheus_archive,
        };
        let prefix = tempdir().unwrap();
        let outcome = releases.install(prefix.path()).and_then(|()| releases.install_helm(prefix.path()));
        let outcome = outcome.and_then(|()| releases.install_from_prometheus("promtool", prefix.path()));
        (prefix, outcome)
    }

    #[test]
    fn releases_are_verified_and_unpacked() {
        let (prefix, outcome) = install_from(site());
        outcome.unwrap();
        let binaries = Binaries::find(&[prefix.path().join("bin")]).unwrap();
        assert_eq!(fs::read_to_string(binaries.etcd).unwrap(), "etcd");
        assert_eq!(fs::read_to_string(binaries.api_server).unwrap(), "kube-apiserver");
        assert_eq!(fs::read_to_string(prefix.path().join("bin/helm")).unwrap(), "helm");
        assert_eq!(fs::read_to_string(prefix.path().join("bin/promtool")).unwrap(), "promtool");
    }

    #[test]
    fn a_damaged_download_is_never_installed() {
        for (download, program) in [
            ("/kubectl", "bin/kubectl"),
            ("/etcd.tar.gz", "bin/etcd"),
            ("/helm.tar.gz", "bin/helm"),
            ("/prometheus.tar.gz", "bin/promtool"),
        ] {
            let mut site = site();
            site.get_mut(download).unwrap().push(0);
            let (prefix, outcome) = install_from(site);
            let error = outcome.unwrap_err().to_string();
            assert!(error.contains(&format!("{download} has the checksum")), "{error}");
            assert!(!prefix.path().join(program).exists());
        }
    }

    #[test]
    fn a_missing_checksum_is_an_error_that_names_it() {
        let mut site = site();
        site.remove("/kube-scheduler.sha256");
        let error = format!("{:#}", install_from(site).1.unwrap_err());
        assert!(error.contains("kube-scheduler.sha256") && error.contains("404"), "{error}");
    }

    #[test]
    fn a_platform_without_server_builds_is_named() {
        let error = Releases::official("macos", "aarch64").unwrap_err();
        assert_eq!(error.to_string(), "Kubernetes publishes no server programs for macos on aarch64");
    }
}
