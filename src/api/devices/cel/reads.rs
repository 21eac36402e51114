//! The parts of a device that an expression can read. It is evaluated on those alone, so they are a sound memo key.

use cel::IdedExpr;
use cel::common::ast::{Expr, operators as op};

use super::DeviceView;
use super::syntax::{BIND, as_string, children};
use crate::model::{Amount, Attribute, Name};

/// A device, with what is not read left out.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct DeviceAsRead {
    pub driver: Name,
    pub attributes: Vec<(Name, Attribute)>,
    pub capacity: Vec<(Name, Amount)>,
    pub allows_multiple: bool,
}

impl DeviceAsRead {
    pub fn len(&self) -> usize {
        self.attributes.len() + self.capacity.len()
    }
}

#[derive(Default)]
pub struct Reads {
    driver: bool,
    attributes: Names,
    capacity: Names,
    allows_multiple: bool,
}

/// Constant keys below `device`: at most a field, a domain and a name.
type Path = Vec<Name>;
/// The variables in scope, innermost last, and the path of each that stands for a part of the device.
type Scope = Vec<(String, Option<Path>)>;

impl Reads {
    pub fn of(tree: &mut IdedExpr) -> Reads {
        let mut reads = Reads::default();
        reads.visit(tree, &mut vec![("device".to_owned(), Some(Path::new()))]);
        for names in [&mut reads.attributes, &mut reads.capacity] {
            names.domains.sort();
            names.qualified.sort();
            names.qualified.dedup();
        }
        reads
    }

    pub fn project(&self, device: &DeviceView<'_>, seen: &mut DeviceAsRead) {
        if self.driver && seen.driver != device.driver {
            seen.driver = device.driver.into();
        }
        seen.allows_multiple = self.allows_multiple && device.allows_multiple;
        self.attributes.project(device.attributes, &mut seen.attributes);
        self.capacity.project(device.capacity, &mut seen.capacity);
    }

    fn visit(&mut self, tree: &mut IdedExpr, scope: &mut Scope) {
        if let Some(path) = path(tree, scope) {
            return self.add(&path);
        }
        let Expr::Comprehension(fold) = &mut tree.expr else {
            return children(tree).into_iter().for_each(|child| self.visit(child, scope));
        };
        let outer = scope.len();
        let alias = path(&fold.accu_init, scope).filter(|path| fold.iter_var == BIND && path.len() < 3);
        if alias.is_none() {
            self.visit(&mut fold.accu_init, scope);
        }
        self.visit(&mut fold.iter_range, scope);
        scope.push((fold.accu_var.clone(), alias));
        self.visit(&mut fold.result, scope);
        scope.extend([&fold.iter_var].into_iter().chain(&fold.iter_var2).map(|name| (name.clone(), None)));
        self.visit(&mut fold.loop_step, scope);
        scope.truncate(outer);
    }

    fn add(&mut self, path: &[Name]) {
        let reaches = |field: &str| path.first().is_none_or(|first| first == field);
        self.driver |= reaches("driver");
        self.allows_multiple |= reaches("allowMultipleAllocations");
        for (field, names) in [("attributes", &mut self.attributes), ("capacity", &mut self.capacity)] {
            match path {
                _ if !reaches(field) => {}
                [] | [_] => names.all = true,
                [_, domain] => names.domains.push(domain.clone()),
                [_, domain, name, ..] => names.qualified.push(format!("{domain}/{name}").into()),
            }
        }
    }
}

/// The part of the device that alone decides the value of `tree`, if it is a chain of constant keys.
fn path(tree: &IdedExpr, scope: &Scope) -> Option<Path> {
    let (operand, key) = match &tree.expr {
        Expr::Ident(name) => return scope.iter().rfind(|(other, _)| other == name)?.1.clone(),
        Expr::Select(select) => (&*select.operand, select.field.as_str()),
        Expr::Call(call) => match (call.func_name.as_str(), &call.args[..]) {
            (op::INDEX | op::OPT_INDEX | op::OPT_SELECT, [operand, key]) | (op::IN, [key, operand]) => {
                (operand, as_string(key)?)
            }
            _ => return None,
        },
        _ => return None,
    };
    let mut path = path(operand, scope).filter(|path| path.len() < 3)?;
    path.push(key.into());
    // Whether a domain is there depends on all of its names, so no later key may narrow this path.
    let tests_domain = path.len() == 2 && matches!(&tree.expr, Expr::Call(call) if call.func_name == op::IN);
    (!tests_domain).then_some(path)
}

#[derive(Default)]
struct Names {
    all: bool,
    domains: Vec<Name>,
    qualified: Vec<Name>,
}

impl Names {
    fn project<T: Clone>(&self, entries: &[(Name, T)], seen: &mut Vec<(Name, T)>) {
        seen.clear();
        seen.extend(entries.iter().filter(|(name, _)| self.covers(name)).cloned());
    }

    fn covers(&self, name: &str) -> bool {
        let holds = |names: &[Name], name: &str| names.binary_search_by(|other| other.as_str().cmp(name)).is_ok();
        self.all
            || holds(&self.qualified, name)
            || (!self.domains.is_empty() && holds(&self.domains, name.split('/').next().unwrap_or_default()))
    }
}
