//! The modules import each other only as the table in `docs/architecture.md` allows.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

const ARCHITECTURE: &str = include_str!("../docs/architecture.md");

/// How the header rows of its two tables begin.
const MODULES: &str = "| Module |";
const ENGINE: &str = "| Folder |";

type Modules = BTreeSet<String>;

#[test]
fn every_module_is_in_the_table() {
    assert_eq!(allowed_imports(MODULES).into_keys().collect::<Modules>(), sources().into_keys().collect::<Modules>());
}

#[test]
fn imports_run_one_way() {
    assert_imports_allowed(MODULES, sources(), |_, code| imports(code));
}

#[test]
fn imports_inside_the_engine_run_one_way() {
    let engine = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/engine");
    let folders = entries(&engine).filter(|path| stem(path) != "mod");
    let sources: BTreeMap<_, _> = folders.map(|path| (stem(&path).to_owned(), files(&path))).collect();
    let names: Modules = sources.keys().cloned().collect();
    assert_eq!(allowed_imports(ENGINE).into_keys().collect::<Modules>(), names);
    assert_imports_allowed(ENGINE, sources, |file, code| {
        let is_top = stem(file) == "mod" && file.parent().and_then(Path::parent) == Some(&engine);
        &engine_imports(code, is_top) & &names
    });
}

#[test]
fn the_engines_imports_are_found_in_every_form() {
    let code = "use super::queue::Ticket;\nuse crate::engine::state::quota::Sum;\nuse crate::model::Name;";
    assert_eq!(Vec::from_iter(engine_imports(code, true)), ["queue", "state"]);
    assert_eq!(Vec::from_iter(engine_imports(code, false)), ["state"]);
}

fn assert_imports_allowed(
    table: &str,
    sources: BTreeMap<String, Vec<PathBuf>>,
    imports: impl Fn(&Path, &str) -> Modules,
) {
    let allowed = allowed_imports(table);
    let mut faults = Vec::new();
    for (module, files) in sources {
        for file in files {
            let imports = imports(&file, &fs::read_to_string(&file).unwrap());
            let forbidden = imports.iter().filter(|other| **other != module && !allowed[&module].contains(*other));
            faults.extend(forbidden.map(|other| format!("{} imports `{other}`", file.display())));
        }
    }
    assert!(faults.is_empty(), "docs/architecture.md doesn't allow this:\n{}", faults.join("\n"));
}

/// In a folder's own `mod.rs`, `super` is the engine.
fn engine_imports(code: &str, is_top: bool) -> Modules {
    let code = code.replace("crate::", "outside::").replace("outside::engine::", "crate::");
    imports(&if is_top { code.replace("super::", "crate::") } else { code })
}

#[test]
fn imports_are_found_in_every_form() {
    let code = "use crate::api::Kind;\nuse crate::{live, model::{Name, Time},\n watch};\n\
                /// [`crate::server`]\nfn run() { crate::cli::main() }";
    assert_eq!(Vec::from_iter(imports(code)), ["api", "cli", "live", "model", "watch"]);
}

/// For each module, those in its row's last cell, and all that they may import in turn.
fn allowed_imports(table: &str) -> BTreeMap<String, Modules> {
    let rows = ARCHITECTURE.lines().skip_while(|line| !line.starts_with(table)).skip(2);
    let quoted = |cell: &str| cell.split('`').skip(1).step_by(2).map(String::from).collect::<Modules>();
    let mut allowed = BTreeMap::<String, Modules>::new();
    for row in rows.take_while(|line| line.starts_with('|')) {
        let cells: Vec<&str> = row.trim_matches('|').split('|').collect();
        let mut imports = quoted(cells[2]);
        for other in imports.clone() {
            let further = allowed.get(&other).unwrap_or_else(|| panic!("`{other}` must come before this row: {row}"));
            imports.extend(further.iter().cloned());
        }
        allowed.extend(quoted(cells[0]).into_iter().map(|module| (module, imports.clone())));
    }
    allowed
}

/// Each module's files, without its tests.
fn sources() -> BTreeMap<String, Vec<PathBuf>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths = entries(&root.join("src")).chain([root.join("simulator")]);
    let modules = paths.filter(|path| !matches!(stem(path), "lib" | "main"));
    modules.map(|path| (stem(&path).to_owned(), files(&path))).collect()
}

fn files(path: &Path) -> Vec<PathBuf> {
    if stem(path) == "tests" {
        Vec::new()
    } else if path.is_dir() {
        entries(path).flat_map(|entry| files(&entry)).collect()
    } else {
        Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then(|| path.to_owned()))
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| !stem(path).starts_with('.'))
}

fn stem(path: &Path) -> &str {
    path.file_stem().and_then(|stem| stem.to_str()).unwrap()
}

/// The names that follow `crate::`, outside comments.
fn imports(code: &str) -> Modules {
    static COMMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"//.*").unwrap());
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"crate::(?:(\w+)|\{([^;]*)\};)").unwrap());
    static TAIL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"::(\{[^}]*\}|\w+)").unwrap());
    let mut names = Modules::new();
    for found in IMPORT.captures_iter(&COMMENT.replace_all(code, "")) {
        let paths = found.get(1).or(found.get(2)).unwrap().as_str();
        let heads = TAIL.replace_all(paths, "");
        names.extend(heads.split(',').map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()));
    }
    names
}
