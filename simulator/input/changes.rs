//! What one case of a study changes in the input that all cases share.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use super::limits;
use crate::files::{self, InputError};
use crate::model::{Accelerators, IndexMap, Name};
use crate::record::Contents;

#[derive(Clone, Default)]
pub struct Changes {
    pub texts: Texts,
    /// Those of the case's configuration.
    pub accelerators: Accelerators,
    pub resources: crate::config::Resources,
    /// They are read last, and their objects replace those of the same kind and name.
    pub added: Vec<PathBuf>,
    /// Files and folders of the input that are not read.
    pub left_out: Vec<PathBuf>,
    /// Each with the setting that asks for it, for messages.
    pub edits: Vec<(String, Edit)>,
    /// They come last, and take no name that is in use.
    pub more_nodes: Option<(NodeModel, u64)>,
}

#[derive(Clone)]
pub enum NodeModel {
    /// As `--nodes` makes them.
    Gpus(u32),
    Like(Name),
}

#[derive(Clone)]
pub enum Edit {
    /// `null` removes the field.
    Field {
        object: ObjectName,
        path: Vec<String>,
        value: Value,
    },
    Removal(ObjectName),
    GpuQuota {
        queue: Name,
        gpus: u64,
    },
}

/// As in `ClusterQueue/research` or `Job/team-a/train`.
#[derive(Clone)]
pub struct ObjectName {
    pub kind: &'static str,
    pub namespace: Option<Name>,
    pub name: Name,
}

/// The files that have been read. So all cases see the same, also if it came through a pipe.
#[derive(Clone, Default)]
pub struct Texts {
    texts: Arc<Mutex<IndexMap<PathBuf, Arc<String>>>>,
    /// It may still be written to, so it too is read only once.
    record: Arc<Mutex<Option<RecordFile>>>,
}

#[derive(Clone)]
pub struct RecordFile {
    pub path: PathBuf,
    pub contents: Arc<Contents>,
}

impl Texts {
    pub fn read_record(&self, path: &Path) -> Result<RecordFile, InputError> {
        match &mut *self.record.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(known) if known.path == path => Ok(known.clone()),
            Some(known) => {
                Err(InputError::new(path, format!("is a second record beside {}; play one", known.path.display())))
            }
            unread => {
                let contents = Arc::new(Contents::read(path, limits::RECORDED_RUNS)?);
                Ok(unread.insert(RecordFile { path: path.into(), contents }).clone())
            }
        }
    }

    pub fn record(&self) -> Option<RecordFile> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn read(&self, path: &Path) -> Result<Arc<String>, InputError> {
        let mut texts = self.lock();
        if !texts.contains_key(path) {
            texts.insert(path.into(), Arc::new(files::read_text(path, limits::FILE_BYTES)?));
        }
        Ok(texts[path].clone())
    }

    /// Stands in for a file.
    pub fn insert(&self, path: &Path, text: &str) {
        self.lock().insert(path.into(), Arc::new(text.into()));
    }

    /// In the order in which they were first read.
    pub fn all(&self) -> Vec<(PathBuf, Arc<String>)> {
        self.lock().clone().into_iter().collect()
    }

    fn lock(&self) -> MutexGuard<'_, IndexMap<PathBuf, Arc<String>>> {
        self.texts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Changes {
    /// Takes out of `paths` what is left out.
    pub(super) fn leave_out(&self, paths: &mut Vec<PathBuf>) -> Result<(), InputError> {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        for unwanted in &self.left_out {
            let before = paths.len();
            let folder = real(unwanted);
            paths.retain(|path| !real(path).starts_with(&folder));
            if paths.len() == before {
                return Err(InputError::new(unwanted, "can't be left out, since it is not part of the input"));
            }
        }
        Ok(())
    }
}

/// Sets the field at the path, in which a list's items go by number, and gives what was there.
pub fn set_at(document: &mut Value, path: &[String], value: Value) -> Result<Value, String> {
    let mut field = document;
    for (depth, key) in path.iter().enumerate() {
        let here = || path[..depth].join(".");
        field = match field {
            Value::Array(items) => {
                let count = items.len();
                let item = key.parse().ok().and_then(|index: usize| items.get_mut(index));
                item.ok_or_else(|| format!("{} is a list of {count}, and has no item [{key}]", here()))?
            }
            Value::Object(fields) if value.is_null() && (depth + 1 == path.len() || !fields.contains_key(key)) => {
                return Ok(fields.remove(key).unwrap_or_default());
            }
            Value::Object(_) | Value::Null => &mut field[key.as_str()],
            _ => return Err(format!("{} is a single value, and has no field {key}", here())),
        };
    }
    Ok(std::mem::replace(field, value))
}
