//! When pods are created or bound, from the cheapest watch that tells: one of their metadata.

use std::io::BufRead;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use tutti_testbed::{Api, text};

use crate::backlog::PODS;

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

pub struct Sighting {
    pub pod: String,
    pub at: Instant,
}

/// The pods that come to match a selector, from now on.
pub struct Watch(Receiver<Sighting>);

impl Watch {
    pub fn of_new_pods(api: &Api) -> Self {
        Self::start(api, "")
    }

    pub fn of_binds(api: &Api) -> Self {
        Self::start(api, "spec.nodeName!%3D")
    }

    fn start(api: &Api, selector: &'static str) -> Self {
        let now = api.get(&format!("{PODS}?resourceVersion=0&labelSelector=absent")).unwrap();
        let version = text(&now["metadata"]["resourceVersion"]).to_owned();
        let (api, (sender, sightings)) = (api.clone(), channel());
        thread::spawn(move || follow(&api, selector, version, &sender));
        Watch(sightings)
    }

    pub fn next(&self) -> Sighting {
        self.0.recv_timeout(LONGEST_SILENCE).expect("the watch goes on until every pod is bound")
    }
}

/// The API server ends a watch that falls behind in a burst, so it is resumed until something fails.
fn follow(api: &Api, selector: &str, mut version: String, sightings: &Sender<Sighting>) -> Option<()> {
    loop {
        let path = format!("{PODS}?watch=1&fieldSelector={selector}&resourceVersion={version}");
        for event in api.stream(&path, METADATA).ok()?.lines() {
            let (event, at) = (event.ok()?, Instant::now());
            first_string(&event, r#""resourceVersion":""#)?.clone_into(&mut version);
            if event.starts_with(r#"{"type":"ADDED""#) {
                sightings.send(Sighting { pod: first_string(&event, r#""name":""#)?.to_owned(), at }).ok()?;
            }
        }
    }
}

/// Parsing all of an event would take CPU time from the race.
fn first_string<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    Some(json.split_once(key)?.1.split_once('"')?.0)
}
