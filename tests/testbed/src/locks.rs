//! Ports and CPU time, shared out between threads and test processes by file locks, which die with their holder.

use std::fs::{self, File, TryLockError};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;
use std::path::PathBuf;
use std::{env, thread};

use anyhow::{Context, Result, bail};

use crate::wait::POLL_INTERVAL;

/// Below the ephemeral range, so that no outgoing connection takes a port while its server is down.
const PORTS: Range<u16> = 21_000..23_000;
const MOST_CONTROL_PLANES: usize = 8;

/// The user's cache folder for locks and installed binaries.
pub(crate) fn cache_folder() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no home folder; set XDG_CACHE_HOME")?;
    Ok(base.join("tutti-testbed"))
}

pub(crate) fn lock_file(name: &str) -> Result<File> {
    let folder = cache_folder()?.join("locks");
    fs::create_dir_all(&folder)
        .and_then(|()| File::create(folder.join(name)))
        .with_context(|| format!("cannot write to {}; XDG_CACHE_HOME moves it", folder.display()))
}

fn try_lock(name: &str) -> Result<Option<File>> {
    let file = lock_file(name)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {name}")),
    }
}

/// A loopback port that nothing listens on, and that no other test gets until this is dropped.
pub struct Port {
    address: SocketAddr,
    _lock: File,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        for number in PORTS {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
            if let Some(lock) = try_lock(&format!("port-{number}"))?
                && TcpListener::bind(address).is_ok()
            {
                return Ok(Self { address, _lock: lock });
            }
        }
        bail!("no loopback port in {PORTS:?} is free")
    }

    /// For a program that cannot be told its port. It waits until no other test has it.
    pub(crate) fn wait_for(number: u16) -> Result<Self> {
        let lock = lock_file(&format!("port-{number}"))?;
        lock.lock()?;
        Ok(Self { address: SocketAddr::from((Ipv4Addr::LOCALHOST, number)), _lock: lock })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// The right to run one control plane. Too many at once starve each other into timeouts.
pub(crate) struct Seat {
    _lock: File,
}

impl Seat {
    pub(crate) fn take() -> Result<Self> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let seats = (cores + 1).min(MOST_CONTROL_PLANES);
        let mut announced = false;
        loop {
            for seat in 0..seats {
                if let Some(lock) = try_lock(&format!("seat-{seat}"))? {
                    return Ok(Self { _lock: lock });
                }
            }
            if !std::mem::replace(&mut announced, true) {
                eprintln!("Waiting for one of the {seats} control planes on this machine to end.");
            }
            thread::sleep(POLL_INTERVAL);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn ports_reserved_at_the_same_time_differ() {
        let threads: Vec<_> = (0..16).map(|_| thread::spawn(Port::reserve)).collect();
        let ports: Vec<_> = threads.into_iter().map(|thread| thread.join().unwrap().unwrap()).collect();
        assert_eq!(ports.iter().map(Port::address).collect::<BTreeSet<_>>().len(), 16);
    }
}
