//! The findings in order, as text and as JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::finding::{Finding, Severity, Subject};
use crate::cli::format::write_json;
use crate::model::{count_of, printable};

const OBJECTS_SHOWN: usize = 5;

pub struct Report {
    /// The gravest first. Those that say the same are one, with all their objects.
    pub findings: Vec<Finding>,
    namespaces: usize,
    account: String,
}

impl Report {
    pub fn new(mut findings: Vec<Finding>, namespaces: usize, account: String) -> Self {
        findings.sort();
        findings.dedup_by(|next, kept| {
            let is_same = (next.severity, next.code, &next.problem) == (kept.severity, kept.code, &kept.problem);
            if is_same {
                kept.objects.append(&mut next.objects);
            }
            is_same
        });
        for finding in findings.iter_mut() {
            finding.objects.dedup();
        }
        Report { findings, namespaces, account }
    }

    pub fn count(&self, severity: Severity) -> u64 {
        self.findings.iter().filter(|finding| finding.severity == severity).count() as u64
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for Finding { severity, code, problem, remedy, objects } in &self.findings {
            let mut names: Vec<String> = objects.iter().take(OBJECTS_SHOWN).map(Subject::to_string).collect();
            if objects.len() > OBJECTS_SHOWN {
                names.push(format!("and {} more", objects.len() - OBJECTS_SHOWN));
            }
            let heading =
                format!("{} {code}{}{}", severity.as_str(), if names.is_empty() { "" } else { ": " }, names.join(", "));
            writeln!(out, "{}\n  {}\n  Remedy: {}\n", printable(&heading), printable(problem), printable(remedy))?;
        }
        writeln!(
            out,
            "{}, {} and {}, for {} and the rights of {}.",
            count_of(self.count(Severity::Error), "error", "errors"),
            count_of(self.count(Severity::Warning), "warning", "warnings"),
            count_of(self.count(Severity::Note), "note", "notes"),
            count_of(self.namespaces as u64, "managed namespace", "managed namespaces"),
            self.account
        )
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let object = |Subject { kind, key }: &Subject| json!({"kind": kind, "namespace": Some(&key.namespace).filter(|namespace| !namespace.is_empty()), "name": key.name});
        let finding = |Finding { severity, code, problem, remedy, objects }: &Finding| {
            let objects: Vec<Value> = objects.iter().map(object).collect();
            json!({"severity": severity.as_str(), "code": code, "problem": problem, "remedy": remedy, "objects": objects})
        };
        let summary = json!({
            "errors": self.count(Severity::Error),
            "warnings": self.count(Severity::Warning),
            "notes": self.count(Severity::Note),
            "managedNamespaces": self.namespaces,
        });
        write_json(out, &json!({"summary": summary, "findings": self.findings.iter().map(finding).collect::<Vec<_>>()}))
    }
}
