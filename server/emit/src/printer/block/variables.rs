//! The user's variables in the host's code, and how the guard passes them.

use itertools::Itertools;
use kernlift_ir::{Initializer, Storage, Type, VarId};
use kernlift_plan::{Passing, Space, is_text, stream_name};

use super::super::Printer;
use super::super::signature::{Root, Signature, is_portable};
use super::super::types::plain_name;
use super::{Exits, Need};
use crate::names::Key;
use crate::text::{Code, Lines};

/// The start and the end of a block's launcher.
#[derive(Default)]
pub(super) struct Passed {
    pub signature: Signature,
    pub locals: Lines,
    pub stores: Lines,
}

impl Passed {
    fn add(&mut self, argument: String, ty: String, parameter: String) {
        self.signature.arguments.push(argument);
        self.signature.types.push(ty);
        self.signature.parameters.push(parameter);
    }
}

/// A string as a literal.
fn quoted(text: &Initializer) -> String {
    let mut bytes =
        text.values().iter().map(|item| item.constant().unwrap_or(0) as u8).collect_vec();
    bytes.pop_if(|last| *last == 0);
    let spelled = bytes.into_iter().map(|byte| match byte {
        b'\n' | b'\t' | b'\r' | b'"' | b'\\' => byte.escape_ascii().to_string(),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", crate::text::without_trigraphs(&spelled.collect::<String>()))
}

impl<'a> Printer<'a> {
    /// Gives each variable from outside a name that nothing in the host's code hides.
    pub(super) fn name_variables(&mut self) {
        let (whole, program) = (self.code().block, self.program);
        for (&var, &passing) in &whole.variables {
            let own = &program[var];
            let hides = |(at, other): (usize, &kernlift_ir::Var)| {
                at != var.0 as usize
                    && other.name == own.name
                    && (own.storage == Storage::Static || whole.span.contains(other.span))
            };
            match passing {
                Passing::Embedded => self.names.at_file_scope(Key::Hoisted(var), &own.name),
                _ if program.vars.iter().enumerate().any(hides) => {
                    self.names.fresh(Key::Hoisted(var), &own.name)
                }
                _ => self.names.own(Key::Hoisted(var), &own.name),
            };
        }
    }

    /// The place that a variable is.
    pub(in super::super) fn host_variable(&mut self, var: VarId) -> Code {
        let (found, name) = (&self.program[var], Code::atom(self.local_name(var)));
        match (self.code().block.variables.get(&var), &found.constant) {
            (None, Some(text)) if is_text(self.program, var) => Code::atom(quoted(text)),
            (None, _) => stream_name(self.program, var).map_or(name, Code::atom),
            (Some(Passing::Embedded), value) => {
                if let Some(value) =
                    value.as_ref().filter(|_| !self.unit().defined.contains_key(&name.text))
                {
                    let (declared, value) = (
                        self.declaration(&found.ty, &name.text, Space::Private),
                        self.initializer(value, &found.ty),
                    );
                    self.provide(&name.text, vec![format!("static {declared} = {value};")]);
                }
                name
            }
            (Some(&passing), _) => {
                self.need(Need::Variable(var));
                if passing == Passing::Shared { name.prefixed("*") } else { name }
            }
        }
    }

    /// The type of what stands for a variable from outside.
    pub(super) fn held_type(&mut self, var: VarId) -> Type {
        let ty = &self.program[var].ty;
        match (self.code().block.variables[&var], ty.array()) {
            (_, Some((item, _))) => item.clone().pointer_to(),
            (Passing::Shared, _) => ty.clone().pointer_to(),
            _ => ty.unqualified(),
        }
    }

    /// Passes a value under the name `name`: as it is, or as a `void` pointer that gets its type back.
    fn pass(&mut self, passed: &mut Passed, argument: String, ty: &Type, name: &str) {
        let declared = self.declaration(ty, name, Space::Private);
        match ty.pointee() {
            None => {
                passed.add(argument, plain_name(ty), format!("{} {name}", self.arithmetic_name(ty)))
            }
            Some(target) if is_portable(target) => {
                let own = format!(
                    "{}{} *",
                    if target.is_const { "const " } else { "" },
                    plain_name(target)
                );
                passed.add(argument, own.clone(), own + name);
            }
            Some(target) => {
                // A compiler warns of a pointer to `const` that leads to what has yet to be set.
                let is_const = target.is_const || target.element().is_const;
                let own = if is_const { "const void *" } else { "void *" };
                let given = self.names.made(&format!("{}_in", name.trim_end_matches('_')));
                passed.add(argument, own.to_owned(), format!("{own}{given}"));
                passed
                    .locals
                    .push(format!("{declared} = ({}){given};", self.type_name(ty, Space::Private)));
            }
        }
    }

    fn pass_variable(&mut self, passed: &mut Passed, var: VarId) {
        let (own, ty, name) = (&self.program[var].name, self.held_type(var), self.local_name(var));
        let declared = self.declaration(&ty, &name, Space::Private);
        match self.code().block.variables[&var] {
            Passing::Own | Passing::Embedded => {
                let whole =
                    self.declaration(&self.program[var].ty.unqualified(), &name, Space::Private);
                return passed.locals.push(format!("{whole};"));
            }
            Passing::In => self.pass(passed, own.clone(), &ty, &name),
            Passing::Shared => self.pass(passed, format!("&{own}"), &ty, &name),
            Passing::InOut => {
                let address = self.names.made(&format!("{}_at", name.trim_end_matches('_')));
                self.pass(passed, format!("&{own}"), &ty.pointer_to(), &address);
                passed.locals.push(format!("{declared} = *{address};"));
                passed.stores.push(format!("*{address} = {name};"));
            }
        }
        let is_by_address = self.code().block.variables[&var] != Passing::In;
        let is_written = self.code().block.may_store_in(&self.program[var].ty);
        passed.signature.roots.push(Root { var, is_by_address, is_first: false, is_written });
        passed.signature.variables.push(own.clone());
    }

    pub(super) fn passed_variables(&mut self, exits: Option<&Exits>) -> Passed {
        let (mut passed, program) = (Passed::default(), self.program);
        let position = |need: &Need| match need {
            Need::Variable(var) => program[*var].scope.map_or(u32::MAX, |scope| scope.start),
            _ => u32::MAX,
        };
        for need in self.code().needs.clone().into_iter().sorted_by_key(position) {
            match need {
                Need::Block => {}
                Need::Variable(var) => self.pass_variable(&mut passed, var),
                Need::Function(id) => {
                    let (name, own) = (self.need(need), &program[id].name);
                    let given = self.names.made(&format!("{}_in", name.trim_end_matches('_')));
                    passed.add(
                        format!("(void (*)(void)){own}"),
                        "void (*)(void)".to_owned(),
                        format!("void (*{given})(void)"),
                    );
                    passed.locals.push(format!(
                        "{} = ({}){given};",
                        self.function_pointer(id, &name),
                        self.function_pointer(id, "")
                    ));
                }
            }
        }
        if exits.is_some_and(|exits| exits.value.is_some()) {
            passed.add(
                "&kernlift_value".to_owned(),
                "void *".to_owned(),
                format!("void *{}", self.names.made("value_at")),
            );
        }
        passed
    }
}
