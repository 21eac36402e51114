//! Runs a rewritten tree, and supplies the hooks that it calls.

use std::sync::Arc;

use cel::common::types::{CelBool, CelInt, CelMap};
use cel::common::value::{CowVal, Val};
use cel::{Context, ExecutionError, FunctionContext, IdedExpr, Value};

use super::functions::{Function, LIBRARY};
use super::meter::{Meter, weight};
use super::pattern::{Patterns, UNSUPPORTED_PATTERN};
use super::reads::DeviceAsRead;
use super::rewrite::{CALL, RANGE, Rewritten, TRY, USE};
use super::values::{self, Outcome, Table, failure, opaque};
use super::{SelectorError, shorten};

pub struct Program {
    tree: IdedExpr,
    cost: u64,
    context: Context<'static, 'static>,
    state: Arc<State>,
}

struct State {
    meter: Meter,
    functions: Vec<Function>,
    deferred: Vec<IdedExpr>,
    patterns: Patterns,
}

type Hook = for<'b, 'v> fn(&State, &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v>;
type BoundHook = Box<dyn for<'b, 'v> Fn(&mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> + Send + Sync>;

impl Program {
    pub fn new(Rewritten { tree, cost, functions, deferred, patterns }: Rewritten) -> Result<Program, SelectorError> {
        let patterns = Patterns::compile(patterns).map_err(explain)?;
        let state = Arc::new(State { meter: Meter::default(), functions, deferred, patterns });
        let mut context = Context::with_env(LIBRARY.clone());
        for (name, hook) in [(CALL, call as Hook), (RANGE, range), (TRY, attempt), (USE, use_value)] {
            let state = state.clone();
            let hook: BoundHook = Box::new(move |frame| hook(&state, frame));
            context.add_function(name, hook).expect("no library function starts with @");
        }
        Ok(Program { tree, cost, context, state })
    }

    pub fn run(&mut self, device: &DeviceAsRead, spent: &mut u64) -> Result<bool, SelectorError> {
        let result = self.evaluate(device);
        *spent = spent.saturating_add(self.state.meter.take());
        result.map_err(explain)
    }

    fn evaluate(&mut self, device: &DeviceAsRead) -> Result<bool, ExecutionError> {
        self.state.meter.charge(self.cost + 10 + 4 * device.len() as u64)?;
        self.context.add_variable_as_val("device", values::device(device));
        let value = Value::resolve_val(&self.tree, &self.context)?;
        let wrong_type = || failure(format!("the result is of type {}, not a boolean", value.get_type().name()));
        value.downcast_ref::<CelBool>().map(|result| *result.inner()).ok_or_else(wrong_type)
    }
}

fn call<'b, 'v>(state: &State, frame: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    let function = &state.functions[constant(&*frame.args.remove(0))];
    let result = function.call(std::mem::take(&mut frame.args), &state.meter, &state.patterns)?;
    used(state, result)
}

fn range<'b, 'v>(state: &State, frame: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    let (step, range) = (constant(&*frame.args[1]) as u64, frame.args.swap_remove(0));
    let size = range.as_sizer().map_or(0, |sized| *sized.size().inner() as u64);
    state.meter.charge(size.saturating_mul(step))?;
    let Some(map) = range.downcast_ref::<CelMap>() else { return Ok(range) };
    state.meter.charge(4 * weight(map))?;
    Ok(CowVal::owned(Table(map.clone())))
}

fn attempt<'b, 'v>(state: &State, frame: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    match Value::resolve_val(&state.deferred[constant(&*frame.args[0])], frame.ptx) {
        Ok(value) => Ok(CowVal::Owned(value.into_owned())),
        Err(fatal @ (ExecutionError::IterationBudgetExceeded { .. } | UNSUPPORTED_PATTERN)) => Err(fatal),
        Err(error) => Ok(CowVal::owned(Fault(clause(&error)))),
    }
}

fn use_value<'b, 'v>(state: &State, frame: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    used(state, frame.args.swap_remove(0))
}

fn used<'b, 'v>(state: &State, value: CowVal<'b, 'v>) -> Outcome<'b, 'v> {
    state.meter.charge(1 + weight(&*value))?;
    match value.downcast_ref::<Fault>() {
        Some(Fault(clause)) => Err(failure(clause)),
        None => Ok(value),
    }
}

fn constant(value: &dyn Val) -> usize {
    *value.downcast_ref::<CelInt>().expect("the rewriter passes an integer").inner() as usize
}

/// An error that waits for its first use.
#[derive(Clone, Debug, PartialEq)]
struct Fault(String);
opaque!(Fault, "error");

fn explain(error: ExecutionError) -> SelectorError {
    match error {
        ExecutionError::IterationBudgetExceeded { .. } => SelectorError::TooCostly,
        UNSUPPORTED_PATTERN => SelectorError::unsupported("this form of regular expression"),
        _ => SelectorError::Failed(clause(&error)),
    }
}

/// The crate's own messages print whole values, and maps in hash order.
fn clause(error: &ExecutionError) -> String {
    shorten(&match error {
        ExecutionError::NoSuchKey(key) => format!("no such key: {key}"),
        ExecutionError::FunctionError { function, message } if function.is_empty() => message.clone(),
        ExecutionError::FunctionError { function, .. } if !function.contains('@') => {
            format!("invalid argument to {function}")
        }
        ExecutionError::NoSuchOverload(overload) => {
            format!(
                "{} does not apply to {}",
                overload.function().replace('_', ""),
                overload.argument_types().join(", ")
            )
        }
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "division by zero".to_owned(),
        ExecutionError::Overflow(..) => "integer overflow".to_owned(),
        ExecutionError::IndexOutOfBounds(_) => "index out of range".to_owned(),
        _ => "an operand has the wrong type or value".to_owned(),
    })
}
