//! Checks what every pass has to keep true of a file's functions.

use std::collections::{HashMap, HashSet};

use crate::{AddressSpace, Expr, For, Function, Item, Role, Stmt, Storage};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Undeclared(String),
    /// In one scope.
    DeclaredTwice(String),
    /// A thread index, a barrier, an atomic, shared memory or a parallel loop in the host's code.
    DeviceCodeOnHost,
    /// A call from the host of a device's function, or the other way round.
    WrongSide(String),
    ArgumentCount(String),
    /// A `break` or a `continue` with nothing to leave.
    StrayJump,
    MissingLabel(String),
    /// A kernel's parameter that points into no memory that a host can fill.
    NotGlobal(String),
}

/// What stands at file scope so far.
#[derive(Default)]
struct File<'a> {
    names: HashSet<&'a str>,
    functions: HashMap<&'a str, &'a Function>,
}

/// What a `break` and a `continue` would leave.
#[derive(Clone, Copy, Default)]
struct Exits {
    has_loop: bool,
    has_switch: bool,
}

struct Check<'a, 'f> {
    file: &'f File<'a>,
    function: &'a Function,
    is_external: &'f dyn Fn(&str) -> bool,
    scopes: Vec<Vec<&'a str>>,
}

fn is_on_device(role: &Role) -> bool {
    matches!(role, Role::Kernel(_) | Role::Device)
}

impl<'a> Check<'a, '_> {
    fn declare(&mut self, name: &'a str) -> Result<(), Fault> {
        let scope = self.scopes.last_mut().expect("a function has a scope");
        if scope.contains(&name) {
            return Err(Fault::DeclaredTwice(name.to_owned()));
        }
        scope.push(name);
        Ok(())
    }

    fn needs_device(&self, is_needed: bool) -> Result<(), Fault> {
        match is_needed && !is_on_device(&self.function.role) {
            true => Err(Fault::DeviceCodeOnHost),
            false => Ok(()),
        }
    }

    fn is_local(&self, name: &str) -> bool {
        self.scopes.iter().flatten().any(|known| *known == name)
    }

    fn call(&self, name: &str, arguments: usize, from_device: bool) -> Result<(), Fault> {
        let Some(callee) = self.file.functions.get(name).filter(|_| !self.is_local(name)) else {
            return Ok(());
        };
        if callee.role != Role::Portable && is_on_device(&callee.role) != from_device {
            Err(Fault::WrongSide(name.to_owned()))
        } else if callee.parameters.len() != arguments {
            Err(Fault::ArgumentCount(name.to_owned()))
        } else {
            Ok(())
        }
    }

    fn expr(&self, expr: &Expr) -> Result<(), Fault> {
        match expr {
            Expr::Name(name)
                if !(self.is_local(name)
                    || self.file.names.contains(&**name)
                    || (self.is_external)(name)) =>
            {
                return Err(Fault::Undeclared(name.clone()));
            }
            Expr::Intrinsic(intrinsic, _) => self.needs_device(intrinsic.is_device_only())?,
            Expr::Call(name, arguments) => {
                self.call(name, arguments.len(), is_on_device(&self.function.role))?
            }
            _ => {}
        }
        expr.operands().into_iter().try_for_each(|operand| self.expr(operand))
    }

    fn statements(&mut self, body: &'a [Stmt], exits: Exits) -> Result<(), Fault> {
        body.iter().try_for_each(|stmt| self.statement(stmt, exits))
    }

    fn statement(&mut self, stmt: &'a Stmt, exits: Exits) -> Result<(), Fault> {
        let (exprs, mut bodies) = stmt.children();
        match stmt {
            Stmt::Declare(variable) => {
                self.needs_device(variable.storage == Storage::Shared)?;
                self.declare(&variable.name)?;
            }
            Stmt::Parallel(_) => self.needs_device(true)?,
            Stmt::Break if !(exits.has_loop || exits.has_switch) => return Err(Fault::StrayJump),
            Stmt::Continue if !exits.has_loop => return Err(Fault::StrayJump),
            Stmt::Goto(label) => {
                let is_label = |stmt: &Stmt| matches!(stmt, Stmt::Label(name) if name == label);
                if !self.function.body.iter().any(|stmt| stmt.any(&is_label)) {
                    return Err(Fault::MissingLabel(label.clone()));
                }
            }
            Stmt::Launch { kernel, arguments, .. } => self.call(kernel, arguments.len(), true)?,
            _ => {}
        }
        self.scopes.push(Vec::new());
        if let Stmt::For(For { start, .. }) = stmt {
            self.statements(start, exits)?;
            bodies.remove(0);
        }
        exprs.into_iter().try_for_each(|expr| self.expr(expr))?;
        if let Stmt::Parallel(_) = stmt {
            stmt.declared().into_iter().try_for_each(|name| self.declare(name))?;
        }
        let inner = Exits {
            has_loop: exits.has_loop || stmt.is_loop(),
            has_switch: exits.has_switch || matches!(stmt, Stmt::Switch(..)),
        };
        for body in bodies {
            self.scopes.push(Vec::new());
            self.statements(body, inner)?;
            self.scopes.pop();
        }
        self.scopes.pop();
        Ok(())
    }

    fn function(mut self) -> Result<(), Fault> {
        for parameter in &self.function.parameters {
            let space = parameter.ty.target().map(|target| target.element().space);
            let is_kernel = matches!(self.function.role, Role::Kernel(_));
            if is_kernel && space.is_some_and(|space| space != AddressSpace::Global) {
                return Err(Fault::NotGlobal(parameter.name.clone()));
            }
            self.declare(&parameter.name)?;
        }
        self.statements(&self.function.body, Exits::default())
    }
}

impl<'a> File<'a> {
    fn add(
        &mut self,
        items: &'a [Item],
        is_external: &dyn Fn(&str) -> bool,
    ) -> Result<(), (String, Fault)> {
        for item in items {
            match item {
                Item::Define(definition) => drop(self.names.insert(&definition.name)),
                Item::Variable(variable) => drop(self.names.insert(&variable.name)),
                Item::Invocation(Expr::Call(_, given)) => {
                    if let [Expr::Name(name), ..] = &given[..] {
                        self.names.insert(name);
                    }
                }
                Item::Conditional(branches) => {
                    branches.iter().try_for_each(|branch| self.add(&branch.items, is_external))?
                }
                Item::Namespace(_, items) => self.add(items, is_external)?,
                Item::Program(name, items) => {
                    self.names.insert(name);
                    verify(items, is_external)?;
                }
                Item::Function(function) => {
                    self.names.insert(&function.name);
                    self.functions.insert(&function.name, function);
                    let check =
                        Check { file: self, function, is_external, scopes: vec![Vec::new()] };
                    check.function().map_err(|fault| (function.name.clone(), fault))?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Fails with the first function that has a fault. `is_external` tells the names that headers declare.
pub fn verify(items: &[Item], is_external: &dyn Fn(&str) -> bool) -> Result<(), (String, Fault)> {
    File::default().add(items, is_external)
}
