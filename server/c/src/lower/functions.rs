//! Function definitions.

use kernlift_ir::{
    Code, Definition, FuncId, Function, IntType, Prototype, Span, Storage, Type, TypeKind,
    Uncallable, VarId,
};

use super::scopes::{Binding, Scope};
use super::types::{is_function, unsupported_type};
use super::{Frame, Lowerer};
use crate::stream::{Stream, Tokens};
use crate::syntax::outline::Global;
use crate::syntax::{Form, Meaning};
use crate::trail::EntityId;

pub fn not_in_loop() -> Uncallable {
    Uncallable::new(Code::HostFunction, "is not called from a loop")
}

/// What is known of a defined function before its body is lowered.
pub struct Head {
    pub parameters: Vec<VarId>,
    pub is_variadic: bool,
    pub entity: EntityId,
    global: Global,
    /// Holds the parameters until the body takes it.
    frame: Option<Frame>,
    is_wanted: bool,
}

/// The parts of a parameter list, without `void` and `...`.
fn listed_parameters(stream: &Stream, list: Tokens) -> Vec<Tokens> {
    let mut parts = stream.split(list, ",");
    parts.retain(|part| !matches!(&*stream.spell(part.clone()), "" | "void" | "..."));
    parts
}

impl Lowerer<'_> {
    pub(super) fn new_function(
        &mut self,
        name: &str,
        result: Type,
        why: Uncallable,
        span: Span,
    ) -> FuncId {
        self.program.functions.push(Function {
            name: name.into(),
            result,
            definition: Err(why),
            prototype: None,
            span,
        });
        FuncId(self.program.functions.len() as u32 - 1)
    }

    pub(super) fn defined_function(&mut self, unit: usize, global: &Global) -> FuncId {
        if let Some(&known) = self.files[unit].functions.get(&global.name) {
            return known;
        }
        let is_entry = self.program.functions.is_empty();
        self.in_frame(Frame { unit, is_entry, in_loop: !is_entry, ..Frame::default() }, |this| {
            let parsed = this.parsed();
            let span = this.span(global.extent());
            let why = not_in_loop();
            let id =
                this.new_function(parsed.text(global.name), unsupported_type("unknown"), why, span);
            this.file().functions.insert(global.name, id);
            let base = this.base_type(global.specifiers.clone());
            let result = this.result_type(base, global.entry.declarator.clone());
            this.program.functions[id.0 as usize].result = result.clone();
            (this.frame.function, this.frame.result) = (Some(id), Some(result));
            let name = parsed.text(global.name);
            if parsed.is_linkable(name)
                && !parsed.is_only_inline(name)
                && !parsed.is_library(global.name)
            {
                this.program.symbols.external_functions.insert(id);
            }
            this.frame.scopes.push(Scope { end: global.extent().end, ..Scope::default() });
            let list = parsed.parameter_list(global.name).map_or(0..0, |open| parsed.inside(open));
            let head = Head {
                is_variadic: parsed.has_word(list.clone(), "..."),
                parameters: this.parameters(list, global),
                entity: this.entity(Some(global.extent())),
                global: global.clone(),
                frame: Some(std::mem::take(&mut this.frame)),
                is_wanted: false,
            };
            let is_old_style =
                global.body.as_ref().is_some_and(|body| parsed.before(body.start) == ";");
            this.program.functions[id.0 as usize].prototype = (!is_old_style).then(|| Prototype {
                parameters: head
                    .parameters
                    .iter()
                    .map(|&var| this.program[var].ty.clone())
                    .collect(),
                is_variadic: head.is_variadic,
            });
            this.heads.insert(id, head);
            id
        })
    }

    /// What a declaration without a body says of a function's parameters, if it lists them.
    pub(super) fn prototype(&mut self, global: &Global) -> Option<Prototype> {
        let parsed = self.parsed();
        self.prototype_of(parsed.inside(parsed.parameter_list(global.name)?))
    }

    pub(super) fn prototype_of(&mut self, list: Tokens) -> Option<Prototype> {
        let parsed = self.parsed();
        let parts = listed_parameters(&parsed, list.clone());
        let parameter = |part: Tokens| {
            let specifiers = self.specifiers(part.clone());
            let (base, declarator) = (self.base_type(specifiers.clone()), specifiers.end..part.end);
            match parsed.has_word(declarator.clone(), "*") || parsed.has_word(declarator, "[") {
                true => Type::from(TypeKind::Void).pointer_to(),
                false if base.array().is_some() || parsed.has_word(part, "(") => base.pointer_to(),
                false => base,
            }
        };
        let parameters = parts.into_iter().map(parameter).collect();
        let is_variadic = parsed.has_word(list.clone(), "...");
        (!list.is_empty()).then_some(Prototype { parameters, is_variadic })
    }

    fn parameters(&mut self, list: Tokens, global: &Global) -> Vec<VarId> {
        let parsed = self.parsed();
        let parts = listed_parameters(&parsed, list);
        let is_name = |part: &Tokens| {
            part.len() == 1
                && parsed.is_identifier(part.start)
                && self.meaning(parsed.text(part.start)) != Meaning::Type
        };
        if !parts.iter().all(is_name) {
            return parts.into_iter().flat_map(|part| self.parameter_declaration(part)).collect();
        }
        let body = global.body.as_ref().map_or(0, |body| body.start);
        let declarations = parsed.split(global.entry.declarator.end..body, ";");
        for declaration in declarations.into_iter().filter(|tokens| !tokens.is_empty()) {
            self.parameter_declaration(declaration);
        }
        let old_style = |part: Tokens| {
            let declared = self.frame.scopes[0].names.get(parsed.text(part.start));
            if let Some(Binding::Variable(var)) = declared.map(|named| &named.binding) {
                return *var;
            }
            let entity = self.entity([]);
            self.declare(part.start, IntType::INT.into(), Storage::Automatic, entity)
        };
        parts.into_iter().map(old_style).collect()
    }

    fn parameter_declaration(&mut self, tokens: Tokens) -> Vec<VarId> {
        let parsed = self.parsed();
        let specifiers = self.specifiers(tokens.clone());
        let base = self.base_type(specifiers.clone());
        let is_register = parsed.has_word(specifiers.clone(), "register");
        let storage = if is_register { Storage::Register } else { Storage::Automatic };
        let parameter = |declarator: Tokens| {
            let entity = self.entity([specifiers.clone(), declarator.clone()]);
            let declared = self.declared_type(&base, declarator.clone(), true);
            match (parsed.declared_name(declarator.clone()), declared) {
                (Some(name), Ok(ty)) if !is_function(&ty) => {
                    self.declare(name, ty, storage, entity)
                }
                (Some(name), Ok(ty)) if parsed.unread.is_empty() => {
                    self.declare(name, ty.pointer_to(), storage, entity)
                }
                _ => {
                    let reason = self.syntax_error(tokens.clone());
                    self.declare_unknown(declarator, entity);
                    let ty = unsupported_type(format!("unknown, as {reason}"));
                    self.new_variable("parameter", ty, storage, self.span(tokens.clone()))
                }
            }
        };
        parsed.split(specifiers.end..tokens.end, ",").into_iter().map(parameter).collect()
    }

    pub(super) fn want(&mut self, function: FuncId) {
        let head = self.heads.get_mut(&function);
        if head.is_some_and(|head| !std::mem::replace(&mut head.is_wanted, true)) {
            self.wanted.push(function);
        }
    }

    pub(super) fn function_body(&mut self, function: FuncId) {
        let Some(head) = self.heads.get_mut(&function) else { return };
        let (Some(frame), Some(tokens)) = (head.frame.take(), head.global.body.clone()) else {
            return;
        };
        let (parameters, is_variadic) = (head.parameters.clone(), head.is_variadic);
        let (start, name) = (head.global.specifiers.start, head.global.name);
        let has_further = is_variadic && !frame.is_entry;
        let variadic = Uncallable::new(Code::HostFunction, "takes a variable number of arguments");
        let may_be_check =
            parameters.first().is_some_and(|&var| self.program[var].ty.int().is_some());
        let definition = self.in_frame(frame, |this| {
            let parsed = this.parsed();
            if has_further && !parsed.is_weak(parsed.text(name)) {
                this.note_logger(function, tokens.clone());
            }
            if has_further && !may_be_check {
                return Err(variadic.clone());
            }
            if !this.frame.is_entry && parsed.is_weak(parsed.text(name)) {
                return Err(Uncallable::new(
                    Code::AmbiguousDefinition,
                    "is weak, so that another definition may replace it",
                ));
            }
            let node = this.parse(tokens, Form::Body);
            this.frame.prelude = Default::default();
            let mut body = this.block_statement(&node);
            this.drop_needless_reads(&mut body);
            Ok(Definition { parameters, body, comments: super::comments::above(&parsed, start) })
        });
        self.program.functions[function.0 as usize].definition = match definition {
            Ok(definition) if has_further => {
                self.program.variadic_definitions.insert(function, definition);
                Err(variadic)
            }
            other => other,
        };
    }
}
