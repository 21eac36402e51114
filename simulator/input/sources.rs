//! Which files the arguments name, and what each of them holds.

use std::fs;
use std::path::{Path, PathBuf};

use super::{ColumnChoice, Remarks, trace};
use crate::files::InputError;
use crate::model::natural_order;

#[derive(Clone, Copy)]
pub enum Content {
    Manifests,
    Table,
}

impl Content {
    fn by_extension(path: &Path) -> Option<Content> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "yaml" | "yml" | "json" => Some(Content::Manifests),
            "csv" | "tsv" | "swf" => Some(Content::Table),
            _ => None,
        }
    }

    pub fn of(path: &Path, text: &str, columns: &[ColumnChoice]) -> Content {
        let by_text = || {
            if !text.contains("apiVersion") && trace::is_table(path, text, columns) {
                Content::Table
            } else {
                Content::Manifests
            }
        };
        Content::by_extension(path).unwrap_or_else(by_text)
    }
}

/// The files in the order given, with each folder replaced by the files in it and below it.
pub fn files(arguments: &[PathBuf], remarks: &mut Remarks) -> Result<Vec<PathBuf>, InputError> {
    let mut files = Vec::new();
    for argument in arguments {
        let before = files.len();
        if argument.is_dir() {
            walk(argument, &mut files, remarks)?;
        } else {
            files.push(argument.clone());
        }
        if files.len() == before {
            return Err(InputError::new(argument, "has no .yaml, .yml, .json, .csv, .tsv or .swf file"));
        }
    }
    Ok(files)
}

fn walk(folder: &Path, files: &mut Vec<PathBuf>, remarks: &mut Remarks) -> Result<(), InputError> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.map_err(|error| InputError::new(folder, format!("can't be read: {error}")))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by(|a, b| natural_order(&a.file_name().to_string_lossy(), &b.file_name().to_string_lossy()));
    for entry in entries {
        let path = entry.path();
        // Links to folders are not followed, since they can form a loop.
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            walk(&path, files, remarks)?;
        } else if Content::by_extension(&path).is_some() {
            files.push(path);
        } else {
            remarks.skip("other files");
        }
    }
    Ok(())
}
