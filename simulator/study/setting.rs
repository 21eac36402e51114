//! `KEY=VALUE`: one thing in which a case differs from the input.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use serde_json::Value;

use crate::api::Kind;
use crate::files;
use crate::simulator::input::{Edit, NodeBatch, ObjectName};

/// As the value of `nodes`, `file`, `without` or `config`.
const NONE: &str = "none";
pub const RECORDED: &str = "recorded";
const CONFIG_SECTIONS: [&str; 11] = [
    "autoscaling",
    "resources",
    "accelerators",
    "placement",
    "queueing",
    "preemption",
    "gangs",
    "fairSharing",
    "feedback",
    "schedulerNames",
    "managedNamespaces",
];

pub const SETTINGS_HELP: &str = "\
Settings:
  nodes=128x8                 in place of --nodes; 64x8+16x4 for two kinds
  quota.QUEUE=64              the queue's own GPUs
  scale-quotas=true           as --scale-quotas; declare-runtimes=true likewise
  file=hero.yaml              more input; its objects replace those of the same kind and name
  without=hero.yaml           leaves out a file, or an object such as HeroPolicy/frontier
  config=strict.yaml          in place of --config
  queueing.holdAfter=1h       any field of the configuration
  HeroPolicy/big:spec.spares=2   any field of any object; [0] is a list's first item, and [a.b/c] a key with dots";

#[derive(Clone)]
pub struct Setting {
    pub key: String,
    /// As results show it.
    pub value: String,
    pub effect: Effect,
}

#[derive(Clone)]
pub enum Effect {
    Nothing,
    Name,
    /// What a record says really happened.
    Recorded,
    Nodes(Vec<NodeBatch>),
    File(PathBuf),
    WithoutFile(PathBuf),
    Config(Option<PathBuf>),
    ConfigField(Vec<String>, Value),
    Edit(Edit),
    DeclareRuntimes(bool),
    ScaleQuotas(bool),
}

impl Setting {
    pub fn new(key: &str, value: &str) -> Result<Setting, String> {
        let key = key.trim();
        let value = value.trim();
        if value.is_empty() {
            return Err(format!("{key} needs a value after the ="));
        }
        let is_on = || value.to_ascii_lowercase().parse().map_err(|_| format!("{key} is true or false, not {value}"));
        let effect = match (key, value) {
            ("name", _) => Effect::Name,
            ("nodes", NONE) => Effect::Nodes(Vec::new()),
            ("nodes", _) => Effect::Nodes(value.split('+').map(str::parse).collect::<Result<_, _>>()?),
            ("file" | "without", NONE) => Effect::Nothing,
            ("file", _) => Effect::File(value.into()),
            ("without", _) => match object_name(value) {
                Ok(object) if !Path::new(value).exists() => Effect::Edit(Edit::Removal(object)),
                _ => Effect::WithoutFile(value.into()),
            },
            ("config", _) => Effect::Config((value != NONE).then(|| value.into())),
            ("declare-runtimes", _) => Effect::DeclareRuntimes(is_on()?),
            ("scale-quotas", _) => Effect::ScaleQuotas(is_on()?),
            _ => field(key, value)?,
        };
        let value = match &effect {
            Effect::File(path) | Effect::WithoutFile(path) | Effect::Config(Some(path)) => portable(path),
            _ => value.into(),
        };
        Ok(Setting { key: key.into(), value, effect })
    }
}

impl FromStr for Setting {
    type Err = String;

    /// Nodes and files need no key.
    fn from_str(text: &str) -> Result<Setting, String> {
        match text.split_once('=') {
            _ if text == RECORDED => {
                Ok(Setting { key: RECORDED.into(), value: String::new(), effect: Effect::Recorded })
            }
            _ if text.parse::<NodeBatch>().is_ok() => Setting::new("nodes", text),
            Some((key, value)) if !Path::new(text).exists() => Setting::new(key, value),
            _ if text.trim().is_empty() => Err("write KEY=VALUE, such as nodes=128x8".into()),
            _ => Setting::new(if is_configuration(Path::new(text)) { "config" } else { "file" }, text),
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.value.is_empty() { f.write_str(&self.key) } else { write!(f, "{}={}", self.key, self.value) }
    }
}

/// The value of one `--set` or `--vs`.
#[derive(Clone, Default)]
pub struct Settings(pub Vec<Setting>);

impl FromStr for Settings {
    type Err = String;

    fn from_str(text: &str) -> Result<Settings, String> {
        let pieces = if Path::new(text).exists() { vec![text] } else { split_list(text) };
        pieces.into_iter().map(str::parse).collect::<Result<_, _>>().map(Settings)
    }
}

impl Settings {
    /// The one that `name=` gives, else a short form of the settings.
    pub fn name(&self) -> Option<String> {
        let short = |setting: &Setting| match &setting.effect {
            Effect::File(path) | Effect::Config(Some(path)) => {
                path.file_name().map_or(setting.value.clone(), |name| name.to_string_lossy().into())
            }
            _ => setting.to_string(),
        };
        let derived = || (!self.0.is_empty()).then(|| self.0.iter().map(short).collect::<Vec<_>>().join(","));
        self.given_name().or_else(derived)
    }

    pub fn given_name(&self) -> Option<String> {
        self.0.iter().rfind(|setting| matches!(setting.effect, Effect::Name)).map(|setting| setting.value.clone())
    }

    pub fn is_recorded(&self) -> bool {
        self.texts() == [RECORDED]
    }

    /// Without the name.
    pub fn texts(&self) -> Vec<String> {
        self.0.iter().filter(|setting| !matches!(setting.effect, Effect::Name)).map(Setting::to_string).collect()
    }
}

/// Splits at the commas that are not within brackets.
pub fn split_list(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |c: char| {
        depth += i32::from(matches!(c, '[' | '{')) - i32::from(matches!(c, ']' | '}'));
        c == ',' && depth <= 0
    };
    text.split(is_separator).collect()
}

/// The path without what ties it to one machine, so that a shard on a cluster names it as a run at home does.
pub fn portable(path: &Path) -> String {
    let names = path.components().filter(|part| matches!(part, Component::Normal(_)));
    let names: Vec<_> = names.map(|name| name.as_os_str().to_string_lossy()).collect();
    match names.join("/") {
        name if name == "-" => "standard-input".into(),
        name if name.is_empty() => ".".into(),
        name => name,
    }
}

/// A pipe is not looked into, since it can be read only once.
fn is_configuration(path: &Path) -> bool {
    const LONGEST: u64 = 1 << 16;
    let text = path.is_file().then(|| files::read_text(path, LONGEST).ok()).flatten();
    let documents = text.and_then(|text| files::documents(&text).ok()).unwrap_or_default();
    let is_section = |key: &String| CONFIG_SECTIONS.contains(&key.as_str());
    matches!(&documents[..], [Value::Object(fields)]
        if fields.get("kind").map_or(fields.keys().any(is_section), |kind| kind == "SchedulerConfiguration"))
}

fn field(key: &str, text: &str) -> Result<Effect, String> {
    if let Some(queue) = key.strip_prefix("quota.") {
        let gpus = text.parse().map_err(|_| format!("{key} is a whole number of GPUs, not {text}"))?;
        return Ok(Effect::Edit(Edit::GpuQuota { queue: queue.into(), gpus }));
    }
    if let Some((object, path)) = key.split_once(':') {
        let object = object_name(object)?;
        let path = field_path(path)?;
        let is_text = path.iter().rev().nth(1).is_some_and(|map| map == "annotations" || map == "labels");
        let value = if is_text && text != "null" { text.into() } else { yaml_value(text) };
        return Ok(Effect::Edit(Edit::Field { object, path, value }));
    }
    match field_path(key) {
        Ok(path) if CONFIG_SECTIONS.contains(&path[0].as_str()) => Ok(Effect::ConfigField(path, yaml_value(text))),
        _ => Err(format!(
            "{key} is not a setting; use nodes, quota.QUEUE, file, without, config, scale-quotas, declare-runtimes, \
             a field of the configuration such as queueing.holdAfter, or KIND/NAME:FIELD"
        )),
    }
}

fn object_name(text: &str) -> Result<ObjectName, String> {
    let (kind, namespace, name) = match text.split('/').collect::<Vec<_>>()[..] {
        [kind, name] => (kind, None, name),
        [kind, namespace, name] => (kind, Some(namespace.into()), name),
        _ => return Err(format!("{text} is not an object; write KIND/NAME or KIND/NAMESPACE/NAME")),
    };
    let known = Kind::ALL.iter().map(|known| known.name()).find(|known| known.eq_ignore_ascii_case(kind));
    let kind = known.ok_or_else(|| format!("{kind} is not a kind that the simulator reads"))?;
    Ok(ObjectName { kind, namespace, name: name.into() })
}

/// As in `spec.floors.product[nvidia.com/gpu]`.
fn field_path(text: &str) -> Result<Vec<String>, String> {
    const DEEPEST: usize = 32;
    let invalid = || format!("{text} is not a field; write it as in spec.resourceGroups[0].flavors");
    let mut path = Vec::new();
    let mut rest = text;
    while path.is_empty() || !rest.is_empty() {
        let (key, tail) = match rest.strip_prefix('[') {
            Some(inner) => inner.split_once(']').ok_or_else(invalid)?,
            None => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
        };
        if key.is_empty() || path.len() == DEEPEST {
            return Err(invalid());
        }
        path.push(key.to_owned());
        rest = tail.strip_prefix('.').unwrap_or(tail);
    }
    Ok(path)
}

/// A number, a boolean, a list or a map as YAML reads it, and else the text.
fn yaml_value(text: &str) -> Value {
    match files::documents(text) {
        _ if text == "null" => Value::Null,
        Ok(mut documents) if documents.len() == 1 => documents.remove(0),
        _ => text.into(),
    }
}
