//! Threads that write to the API server as fast as it lets them, each on a connection of its own.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use serde_json::Value;
use tutti_testbed::manifests::Objects;
use tutti_testbed::{Api, Connection};

pub const CREATORS: usize = 32;

struct Write {
    method: &'static str,
    path: String,
    body: String,
}

pub struct Writers {
    line: Sender<Write>,
    threads: Vec<JoinHandle<()>>,
}

impl Writers {
    pub fn start(api: &Api, count: usize) -> Self {
        let (line, writes) = channel();
        let writes = Arc::new(Mutex::new(writes));
        let start = |_| {
            let (connection, writes) = (Connection::open(api).unwrap(), writes.clone());
            thread::spawn(move || work(connection, &writes))
        };
        Writers { line, threads: (0..count).map(start).collect() }
    }

    pub fn send(&self, method: &'static str, path: String, body: &Value) {
        self.line.send(Write { method, path, body: body.to_string() }).expect("a writer is left");
    }

    /// Returns when every write has succeeded.
    pub fn finish(self) {
        drop(self.line);
        self.threads.into_iter().for_each(|thread| thread.join().expect("no write fails"));
    }
}

fn work(mut connection: Connection, writes: &Mutex<Receiver<Write>>) {
    let next = || writes.lock().unwrap().recv();
    while let Ok(Write { method, path, body }) = next() {
        connection.write(method, &path, &body).unwrap_or_else(|error| panic!("{error:#}"));
    }
}

pub fn create(api: &Api, objects: &Objects) {
    let writers = Writers::start(api, CREATORS);
    objects.iter().for_each(|object| writers.send("POST", api.collection_of(object).unwrap(), object));
    writers.finish();
}
