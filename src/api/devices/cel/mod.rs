//! The CEL selectors of DeviceClasses and ResourceClaims.
//!
//! The `cel` crate evaluates them, but it knows nothing of Kubernetes and bounds only iterations. So `syntax` parses,
//! `reads` finds what the result can depend on, and `rewrite` routes variables, loops and calls through `runtime`,
//! which charges a `meter` and adds Kubernetes' `functions`.

mod arguments;
mod functions;
mod meter;
mod pattern;
mod quantity;
mod reads;
mod rewrite;
mod runtime;
mod semver;
mod syntax;
#[cfg(test)]
mod tests;
mod values;

use self::reads::{DeviceAsRead, Reads};
use self::runtime::Program;
use crate::model::{Amount, Attribute, HashMap, Name};

/// The memo starts again when it has this many results.
const MEMO_SIZE: usize = 256;

/// What a selector sees of a device. Names are qualified, as in `domain/name`, and sorted.
pub struct DeviceView<'a> {
    pub driver: &'a str,
    pub attributes: &'a [(Name, Attribute)],
    /// In thousandths.
    pub capacity: &'a [(Name, Amount)],
    pub allows_multiple: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SelectorError {
    /// Names what kube-scheduler can evaluate and Tutti cannot.
    Unsupported(String),
    /// A syntax error, a run-time error or a result that is no boolean, as a short clause.
    Failed(String),
    TooCostly,
}

impl SelectorError {
    fn unsupported(what: &str) -> SelectorError {
        SelectorError::Unsupported(shorten(what))
    }

    fn failed(clause: &str) -> SelectorError {
        SelectorError::Failed(shorten(clause))
    }
}

/// Messages quote the tenant's text, and end up in events and logs.
fn shorten(text: &str) -> String {
    text[..text.floor_char_boundary(200)].replace(|c: char| c.is_control(), " ").trim_end_matches('.').to_owned()
}

pub struct CelSelector {
    program: Program,
    reads: Reads,
    memo: HashMap<DeviceAsRead, Result<bool, SelectorError>>,
    /// Kept for its buffers.
    seen: DeviceAsRead,
}

impl CelSelector {
    pub fn compile(expression: &str) -> Result<CelSelector, SelectorError> {
        let mut tree = syntax::parse(expression)?;
        let reads = Reads::of(&mut tree);
        let program = Program::new(rewrite::rewrite(tree)?)?;
        Ok(CelSelector { program, reads, memo: HashMap::default(), seen: DeviceAsRead::default() })
    }

    /// Adds its work to `spent`, in units of about 100 ns. The result never depends on earlier calls.
    pub fn matches(&mut self, device: &DeviceView<'_>, spent: &mut u64) -> Result<bool, SelectorError> {
        self.reads.project(device, &mut self.seen);
        let entries = device.attributes.len() + device.capacity.len() + self.seen.len();
        *spent = spent.saturating_add(1 + entries as u64 / 8);
        if let Some(result) = self.memo.get(&self.seen) {
            return result.clone();
        }
        let result = self.program.run(&self.seen, spent);
        if self.memo.len() == MEMO_SIZE {
            self.memo.clear();
        }
        self.memo.insert(self.seen.clone(), result.clone());
        result
    }
}
