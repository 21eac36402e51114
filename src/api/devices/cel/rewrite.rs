//! Checks the names in a tree, and routes whatever can be costly through the hooks of `runtime`.

use std::mem::take;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, LiteralValue, operators as op};

use super::SelectorError;
use super::functions::{self, Function};
use super::meter::text_weight;
use super::syntax::{ACCUMULATOR, BIND, TOO_DEEP, as_ident, as_string, call, children, int};

/// In frames of the evaluator, hooks included. Unoptimised, each takes over 30 KiB of stack.
const MAX_DEPTH: usize = 40;

const NAMESPACES: [&str; 6] = ["format", "ip", "lists", "optional", "sets", "strings"];
const TYPES: [&str; 11] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "optional_type", "string", "type", "uint"];

/// `@call(i, args...)` calls the function at index `i`.
pub const CALL: &str = "@call";
/// `@range(x, cost)` charges `cost` for each element of `x`, and puts the keys of a map in order.
pub const RANGE: &str = "@range";
/// `@try(i)` evaluates the deferred tree at index `i`, and turns its error into a value.
pub const TRY: &str = "@try";
/// `@use(x)` charges for the size of `x`, or raises the error that `x` holds.
pub const USE: &str = "@use";

#[derive(Default)]
pub struct Rewritten {
    pub tree: IdedExpr,
    /// The cost of visiting each node once.
    pub cost: u64,
    pub functions: Vec<Function>,
    pub deferred: Vec<IdedExpr>,
    /// The regular expressions that are literals.
    pub patterns: Vec<String>,
}

pub fn rewrite(mut tree: IdedExpr) -> Result<Rewritten, SelectorError> {
    let mut rewriter = Rewriter { out: Rewritten::default(), scope: vec!["device".to_owned()] };
    rewriter.visit(&mut tree, 0)?;
    Ok(Rewritten { tree, ..rewriter.out })
}

struct Rewriter {
    out: Rewritten,
    scope: Vec<String>,
}

impl Rewriter {
    fn visit(&mut self, tree: &mut IdedExpr, depth: usize) -> Result<(), SelectorError> {
        if depth > MAX_DEPTH {
            return Err(SelectorError::unsupported(TOO_DEEP));
        }
        self.out.cost += text_weight(text_length(&tree.expr));
        let can_be_large = match &mut tree.expr {
            Expr::Struct(_) | Expr::Unspecified => return Err(SelectorError::unsupported("message literals")),
            Expr::Comprehension(fold) => return self.comprehension(fold, depth + 2),
            Expr::Call(found) if is_function(found) => {
                *tree = self.function(take(found), depth + 1)?;
                return Ok(());
            }
            // The evaluator appends to the accumulator in place only if it finds the step as the macro wrote it.
            Expr::Call(found) => found.func_name == op::ADD && as_ident(&found.args[0]) != Some(ACCUMULATOR),
            Expr::Ident(name) => self.check_variable(name).map(|()| name != ACCUMULATOR)?,
            _ => false,
        };
        children(tree).into_iter().try_for_each(|child| self.visit(child, depth + 1 + usize::from(can_be_large)))?;
        if can_be_large {
            *tree = call(USE, [take(tree)]);
        }
        Ok(())
    }

    fn check_variable(&self, name: &str) -> Result<(), SelectorError> {
        if self.scope.iter().any(|other| other == name) || TYPES.contains(&name) {
            Ok(())
        } else if name.starts_with('.') || ["google", "kubernetes", "net"].contains(&name) {
            Err(SelectorError::unsupported(&format!("the qualified name {name}")))
        } else {
            Err(SelectorError::failed(&format!("unknown variable {name}")))
        }
    }

    fn comprehension(&mut self, fold: &mut ComprehensionExpr, depth: usize) -> Result<(), SelectorError> {
        self.visit(&mut fold.iter_range, depth)?;
        self.visit(&mut fold.accu_init, depth)?;
        let outer = self.scope.len();
        self.scope.push(fold.accu_var.clone());
        self.visit(&mut fold.result, depth - 1)?;
        let before = self.out.cost;
        for name in [&fold.iter_var].into_iter().chain(&fold.iter_var2).chain([&fold.accu_var]) {
            self.out.cost += text_weight(name.len());
            self.scope.push(name.clone());
        }
        self.visit(&mut fold.loop_cond, depth)?;
        self.visit(&mut fold.loop_step, depth)?;
        self.scope.truncate(outer);
        if fold.iter_var == BIND {
            self.defer(&mut fold.accu_init);
        } else {
            fold.iter_range = call(RANGE, [take(&mut fold.iter_range), int((self.out.cost - before) as i64)]);
        }
        Ok(())
    }

    fn function(&mut self, found: CallExpr, depth: usize) -> Result<IdedExpr, SelectorError> {
        let CallExpr { func_name: mut name, mut target, mut args } = found;
        if let Some(namespace) = target.as_deref().and_then(as_ident).filter(|name| NAMESPACES.contains(name)) {
            let qualified = format!("{namespace}.{name}");
            if functions::is_supported(&qualified) || self.check_variable(namespace).is_err() {
                (name, target) = (qualified, None);
            }
        }
        let is_method = target.is_some();
        args.splice(..0, target.map(|target| *target));
        let has_fallback = name == "or" || name == "orValue";
        args.iter_mut().try_for_each(|arg| self.visit(arg, depth + usize::from(has_fallback)))?;
        match (name.as_str(), &mut args[..]) {
            _ if !functions::is_supported(&name) => return Err(SelectorError::unsupported(&name)),
            (_, [_, fallback]) if has_fallback => self.defer(fallback),
            ("matches" | "find" | "findAll", [_, pattern, ..]) => {
                self.out.patterns.extend(as_string(pattern).map(str::to_owned));
            }
            _ => {}
        }
        args.insert(0, int(self.out.functions.len() as i64));
        self.out.functions.push(Function { name, is_method });
        Ok(call(CALL, args))
    }

    /// In Kubernetes, an error in a bound value or a fallback counts only if the value is used.
    fn defer(&mut self, tree: &mut IdedExpr) {
        self.out.deferred.push(std::mem::replace(tree, call(TRY, [int(self.out.deferred.len() as i64)])));
    }
}

/// Whether it is not one of the operators that the evaluator handles alone.
fn is_function(call: &CallExpr) -> bool {
    let is_name = call.func_name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.');
    is_name || call.target.is_some() || call.func_name == op::EQUALS
}

fn text_length(expr: &Expr) -> usize {
    match expr {
        Expr::Literal(LiteralValue::String(text)) => text.inner().len(),
        Expr::Literal(LiteralValue::Bytes(bytes)) => bytes.inner().len(),
        Expr::Ident(name) => name.len(),
        Expr::Select(select) => select.field.len(),
        _ => 0,
    }
}
