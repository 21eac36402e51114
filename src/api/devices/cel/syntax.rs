//! From text to a tree of bounded depth, with every macro expanded.

use std::mem::take;

use cel::IdedExpr;
use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, LiteralValue, MapExpr, operators as op,
};
use cel::parser::PrattParser;
use cel::parser::pratt_parser::{Lexer, TokenKind};

use super::SelectorError;

const MAX_BYTES: usize = 10 * 1024;
/// The longest path of tokens from the whole expression to a leaf.
const MAX_CHAIN: usize = 160;
pub const TOO_DEEP: &str = "nesting this deep";
pub const ACCUMULATOR: &str = "@result";
/// The loop variable of a `cel.bind`, which is a loop over nothing.
pub const BIND: &str = "#unused";

pub fn parse(text: &str) -> Result<IdedExpr, SelectorError> {
    if text.len() > MAX_BYTES {
        return Err(SelectorError::failed("the expression is longer than 10 KiB"));
    }
    check_chains(text)?;
    let parser =
        PrattParser::new().enable_optional_syntax(true).enable_ident_escape_syntax(true).error_recovery_limit(0);
    let mut tree = parser.parse(text).map_err(|failure| {
        let place = failure.errors.iter().map(|error| error.pos).find(|(line, _)| *line > 0);
        let (line, column) = place.unwrap_or((1, 1));
        SelectorError::Failed(format!("syntax error at line {line}, column {column}"))
    })?;
    expand(&mut tree);
    Ok(tree)
}

/// The parser limits brackets, but not chains such as `a.b.c` or `1 + 2 + 3`, which it clones and drops recursively.
fn check_chains(text: &str) -> Result<(), SelectorError> {
    #[derive(Default)]
    struct Level {
        chain: usize,
        branches: usize,
        deepest: usize,
    }
    let (mut lexer, mut outer, mut level) = (Lexer::new(text), Vec::new(), Level::default());
    loop {
        match lexer.lex().kind {
            // The parser stops at its first error too.
            TokenKind::TokEnd | TokenKind::TokError => return Ok(()),
            TokenKind::TokWhitespace | TokenKind::TokComment => {}
            TokenKind::TokLeftParen | TokenKind::TokLeftBracket | TokenKind::TokLeftBrace => {
                outer.push(take(&mut level));
            }
            TokenKind::TokRightParen | TokenKind::TokRightBracket | TokenKind::TokRightBrace => {
                let inner = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                level.chain = level.chain.max(inner.deepest) + 1;
            }
            TokenKind::TokComma => (level.chain, level.branches) = (0, 0),
            TokenKind::TokColon => (level.chain, level.branches) = (0, level.branches + 1),
            // These make balanced trees.
            TokenKind::TokLogicalAnd | TokenKind::TokLogicalOr => level.chain = 0,
            _ => level.chain += 1,
        }
        level.deepest = level.deepest.max(level.chain + level.branches);
        if level.deepest + outer.iter().map(|level: &Level| 4 + level.branches).sum::<usize>() > MAX_CHAIN {
            return Err(SelectorError::unsupported(TOO_DEEP));
        }
    }
}

/// The crate's fast parser knows only the standard macros.
fn expand(tree: &mut IdedExpr) {
    children(tree).into_iter().for_each(expand);
    if let Expr::Call(CallExpr { func_name, target: Some(target), args }) = &mut tree.expr
        && let Some(expanded) = binding(func_name, target, args).or_else(|| pair_loop(func_name, target, args))
    {
        *tree = expanded;
    }
}

fn binding(name: &str, target: &mut IdedExpr, args: &mut [IdedExpr]) -> Option<IdedExpr> {
    let variable = as_ident(args.first()?)?.to_owned();
    let held = || ident("@target");
    let body = match (name, args) {
        ("bind", [_, value, body]) if as_ident(target) == Some("cel") => {
            return Some(bind(&variable, take(value), take(body)));
        }
        ("optMap" | "optFlatMap", [_, body]) => {
            let mapped = bind(&variable, method(held(), "value", []), take(body));
            let some = if name == "optMap" { call("optional.of", [mapped]) } else { mapped };
            call(op::CONDITIONAL, [method(held(), "hasValue", []), some, held()])
        }
        ("sortBy", [_, key]) => {
            let keys = fold(held(), &variable, list([]), call(op::ADD, [ident(ACCUMULATOR), list([take(key)])]));
            method(held(), "@sortByAssociatedKeys", [node(Expr::Comprehension(keys))])
        }
        _ => return None,
    };
    Some(bind("@target", take(target), body))
}

/// The comprehensions with two variables.
fn pair_loop(name: &str, range: &mut IdedExpr, args: &mut [IdedExpr]) -> Option<IdedExpr> {
    let [key, value, filter @ .., body] = args else { return None };
    let (key, value) = (as_ident(key)?, as_ident(value)?);
    let so_far = || ident(ACCUMULATOR);
    let only_if = |filter: &mut IdedExpr, step| call(op::CONDITIONAL, [take(filter), step, so_far()]);
    let no_entries = || node(Expr::Map(MapExpr::default()));
    let (start, mut step) = match (name, filter.len()) {
        ("all", 0) => (boolean(true), call(op::LOGICAL_AND, [so_far(), take(body)])),
        ("exists", 0) => (boolean(false), call(op::LOGICAL_OR, [so_far(), take(body)])),
        ("existsOne" | "exists_one", 0) => (int(0), only_if(body, call(op::ADD, [so_far(), int(1)]))),
        ("transformList", 0 | 1) => (list([]), call(op::ADD, [so_far(), list([take(body)])])),
        ("transformMap", 0 | 1) => (no_entries(), call("cel.@mapInsert", [so_far(), ident(key), take(body)])),
        ("transformMapEntry", 0 | 1) => (no_entries(), call("cel.@mapInsert", [so_far(), take(body)])),
        _ => return None,
    };
    if let [filter] = filter {
        step = only_if(filter, step);
    }
    let mut fold = fold(take(range), key, start, step);
    fold.iter_var2 = Some(value.to_owned());
    match name {
        "all" => fold.loop_cond = so_far(),
        "exists" => fold.loop_cond = call(op::LOGICAL_NOT, [so_far()]),
        "existsOne" | "exists_one" => fold.result = call(op::EQUALS, [so_far(), int(1)]),
        _ => {}
    }
    Some(node(Expr::Comprehension(fold)))
}

fn fold(iter_range: IdedExpr, variable: &str, accu_init: IdedExpr, loop_step: IdedExpr) -> Box<ComprehensionExpr> {
    Box::new(ComprehensionExpr {
        iter_range,
        iter_var: variable.to_owned(),
        iter_var2: None,
        accu_var: ACCUMULATOR.to_owned(),
        accu_init,
        loop_cond: boolean(true),
        loop_step,
        result: ident(ACCUMULATOR),
    })
}

fn bind(variable: &str, value: IdedExpr, body: IdedExpr) -> IdedExpr {
    let mut fold = fold(list([]), BIND, value, boolean(false));
    (fold.accu_var, fold.result) = (variable.to_owned(), body);
    node(Expr::Comprehension(fold))
}

pub fn children(tree: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut tree.expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Comprehension(fold) => {
            vec![&mut fold.iter_range, &mut fold.accu_init, &mut fold.loop_cond, &mut fold.loop_step, &mut fold.result]
        }
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })
            .collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
    }
}

pub fn as_ident(tree: &IdedExpr) -> Option<&str> {
    if let Expr::Ident(name) = &tree.expr { Some(name) } else { None }
}

pub fn as_string(tree: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &tree.expr { Some(text.inner()) } else { None }
}

pub fn call(name: &str, args: impl Into<Vec<IdedExpr>>) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: name.to_owned(), target: None, args: args.into() }))
}

fn method(target: IdedExpr, name: &str, args: impl Into<Vec<IdedExpr>>) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: name.to_owned(), target: Some(Box::new(target)), args: args.into() }))
}

pub fn int(number: i64) -> IdedExpr {
    node(Expr::Literal(LiteralValue::Int(number.into())))
}

fn boolean(value: bool) -> IdedExpr {
    node(Expr::Literal(LiteralValue::Boolean(value.into())))
}

fn ident(name: &str) -> IdedExpr {
    node(Expr::Ident(name.to_owned()))
}

fn list(elements: impl Into<Vec<IdedExpr>>) -> IdedExpr {
    node(Expr::List(ListExpr::new(elements.into())))
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}
