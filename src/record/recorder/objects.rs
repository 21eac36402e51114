//! The table `objects`: each version of a node or a queue, and the time in which it held.

use rusqlite::params;
use serde_json::Value;

use super::ChangeTime;
use super::watched::VERSIONED_KINDS;
use crate::api::json::set_field;
use crate::api::{Kind, ObjectKey};
use crate::cache::Cache;
use crate::model::{HashMap, IndexSet, Name};
use crate::record::Record;

type Key = (Kind, ObjectKey);

#[derive(Default)]
pub struct Objects {
    /// The manifests of those that exist.
    present: HashMap<Key, String>,
    /// The rows that have no end yet, each with its manifest.
    open: HashMap<Key, (i64, String)>,
    changed: IndexSet<Key>,
}

impl Objects {
    pub fn load(record: &Record) -> rusqlite::Result<Objects> {
        let open =
            record.rows("SELECT kind, namespace, name, id, manifest FROM objects WHERE until IS NULL", [], |row| {
                let text = |column| row.get::<_, String>(column).map(Name::from);
                let (name, key) = (text(0)?, ObjectKey { namespace: text(1)?, name: text(2)? });
                let kind = VERSIONED_KINDS.into_iter().find(|kind| kind.name() == name);
                Ok(kind.map(|kind| (kind, key)).zip(Some((row.get(3)?, row.get(4)?))))
            })?;
        Ok(Objects { open: open.into_iter().flatten().collect(), ..Objects::default() })
    }

    pub fn set(&mut self, kind: Kind, key: &ObjectKey, manifest: Option<String>) {
        let old = match manifest.clone() {
            Some(manifest) => self.present.insert((kind, key.clone()), manifest),
            None => self.present.remove(&(kind, key.clone())),
        };
        if old != manifest {
            self.look_again(kind, key.clone());
        }
    }

    pub fn look_again(&mut self, kind: Kind, key: ObjectKey) {
        self.changed.insert((kind, key));
    }

    pub fn write(&mut self, record: &Record, cache: &Cache, moment: ChangeTime) -> rusqlite::Result<()> {
        for key @ (kind, ObjectKey { namespace, name }) in &std::mem::take(&mut self.changed) {
            let with_cards = |manifest: &String| with_cards(cache, *kind, name, manifest).unwrap_or(manifest.clone());
            let manifest = self.present.get(key).map(with_cards);
            if manifest.as_ref() == self.open.get(key).map(|(_, manifest)| manifest) {
                continue;
            }
            if let Some((id, _)) = self.open.remove(key) {
                close(record, id, moment)?;
            }
            if let Some(manifest) = manifest {
                let id = record.insert(
                    "INSERT INTO objects (kind, namespace, name, since, manifest) VALUES (?, ?, ?, ?, ?)",
                    params![kind.name(), namespace.as_str(), name.as_str(), moment.now, manifest],
                )?;
                self.open.insert(key.clone(), (id, manifest));
            }
        }
        Ok(())
    }

    /// Those that an earlier recorder saw last.
    pub fn close_vanished(&mut self, record: &Record, moment: ChangeTime) -> rusqlite::Result<()> {
        let mut vanished = self.open.extract_if(|key, _| !self.present.contains_key(key));
        vanished.try_for_each(|(_, (id, _))| close(record, id, moment))
    }
}

fn close(record: &Record, id: i64, moment: ChangeTime) -> rusqlite::Result<()> {
    record.execute("UPDATE objects SET until = ? WHERE id = ?", params![moment.now, id])
}

/// A record has no ResourceSlices, so a node's cards are written among its resources.
fn with_cards(cache: &Cache, kind: Kind, name: &Name, manifest: &str) -> Option<String> {
    let node = cache.node_with_devices(name).filter(|_| kind == Kind::Node)?;
    let cards = node.devices.as_ref()?.devices.iter().filter_map(|device| device.card.as_ref());
    let mut manifest: Value = serde_json::from_str(manifest).ok()?;
    for resource in cards.map(|card| &card.resource) {
        set_field(&mut manifest, &["status", "allocatable", resource], node.allocatable.get(resource).to_string());
    }
    Some(manifest.to_string())
}
