//! What the commands of `tutti` and `tutti-sim` share: how one fails and prints, and its one `look` at a cluster.

pub mod look;
mod overlay;

pub use overlay::Overlay;

use std::io::{ErrorKind, Write};

use crate::files::InputError;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    BadInput(#[from] InputError),
    #[error("{0}")]
    Other(String),
}

/// `work` has the main thread. Two more are enough to decode and to write, on a machine of any size.
pub fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    runtime.map_err(|error| Failure::Other(format!("can't start threads: {error}")))?.block_on(work)
}

/// Prints all that `write` gives at once.
pub fn print_with(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> Result<(), Failure> {
    let mut text = Vec::new();
    write(&mut text).map_err(|error| Failure::Other(format!("can't print: {error}")))?;
    print(&text)
}

pub fn print(text: &[u8]) -> Result<(), Failure> {
    match std::io::stdout().write_all(text) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::Other(format!("can't print: {error}"))),
        _ => Ok(()),
    }
}
