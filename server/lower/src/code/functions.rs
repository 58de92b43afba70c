//! The user's helpers, lowered once for each way in which they are called.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use kernlift_analysis::{FrameId, Slot};
use kernlift_ir::{self as ir, Definition, VarId};
use kernlift_kir::{Comment, Expr, Function, Role, Type, Variable, ty};
use kernlift_plan::Space;

use crate::lowerer::{Lowerer, Scope, Side, Use};
use crate::names::{Key, identifier};

impl Lowerer<'_> {
    pub fn call(&mut self, expr: &ir::Expr, arguments: &[ir::Expr]) -> Expr {
        if let Some(slice) = self.allocation(expr) {
            return slice;
        }
        let frame = self
            .site(expr)
            .and_then(|site| site.callee)
            .expect("the trace has followed every call");
        let definition = self.program[self.trace[frame].function].definition.as_ref();
        let definition = definition.expect("the trace refuses calls of unknown code");
        let (name, uses) = self.helper(frame, definition);
        let mut passed = Vec::new();
        for (&parameter, argument) in definition.parameters.iter().zip(arguments) {
            if self.is_passed(frame, parameter) {
                passed.push(self.expr(argument));
                passed.extend(
                    self.has_entry(Slot::Local(frame, parameter)).then(|| self.entry_of(argument)),
                );
            }
        }
        passed.extend(uses.into_iter().map(|used| self.hand_on(used)));
        Expr::call(name, passed)
    }

    fn is_passed(&self, frame: FrameId, parameter: VarId) -> bool {
        let slot = Slot::Local(frame, parameter);
        self.plan.slot_space(slot) != Space::Scalarised
            && self.slice().is_none_or(|slice| slice.needs(slot))
    }

    pub fn returns_value(&self) -> bool {
        let frame = self.scope.frame;
        self.slice().is_none_or(|slice| slice.needs(Slot::Result(frame)))
            && !self.program[self.trace[frame].function].result.is_void()
    }

    /// The helper of the current scope, without a name.
    fn helper_form(&mut self, definition: &Definition) -> Function {
        let (frame, is_on_host) = (self.scope.frame, !self.is_on_device());
        for &parameter in definition.parameters.iter().filter(|_| is_on_host) {
            self.scope.mentioned.remove(&Slot::Local(frame, parameter));
        }
        let body = self.contents(&definition.body);
        let mut body = self.helper_with_stops(body);
        let (uses, mut parameters) = (self.scope.uses.clone(), Vec::new());
        for &parameter in &definition.parameters {
            let slot = Slot::Local(frame, parameter);
            if self.is_passed(frame, parameter) {
                let name = self.local_name(parameter);
                let ty = self.ty(&self.program[parameter].ty, self.plan.slot_space(slot));
                // An inspection may pass an argument only for what its evaluation touches.
                if is_on_host && !self.scope.mentioned.contains(&slot) {
                    body.insert(0, Expr::from(&name).cast(Type::void()).into());
                }
                parameters.push(Variable::new(ty, name));
                parameters.extend(self.entry_variable(slot));
            }
        }
        parameters.extend(uses.into_iter().map(|used| self.parameter(used)));
        let result = &self.program[self.trace[frame].function].result;
        let result = match self.returns_value() {
            true => self.unqualified(result, self.plan.slot_space(Slot::Result(frame))),
            false => Type::void(),
        };
        let role = if self.is_on_device() { Role::Device } else { Role::Host };
        Function::new(role, result, "", parameters, body)
    }

    /// Adds the helper as it is in `frame` to the unit. Gives its name, and what else it needs.
    fn helper(&mut self, frame: FrameId, definition: &Definition) -> (String, BTreeSet<Use>) {
        let (id, side) = (self.trace[frame].function, self.scope.side);
        if let Some(known) = self.helpers.get(&(frame, side)) {
            return known.clone();
        }
        let inner = Scope { mentioned: take(&mut self.scope.mentioned), ..Scope::new(side, frame) };
        let caller = replace(&mut self.scope, inner);
        let form = self.helper_form(definition);
        let Scope { uses, mentioned, .. } = replace(&mut self.scope, caller);
        self.scope.mentioned = mentioned;

        let stem = match self.program.stand_in(id) {
            Some(_) => format!("call_{}", identifier(&self.program[id].name)),
            None => self.program[id].name.clone(),
        };
        let forms = self.output.forms.entry((id, side)).or_default();
        let known = forms.iter().position(|known| *known == form);
        let number = known.unwrap_or(forms.len());
        forms.extend(known.is_none().then(|| form.clone()));
        let (key, wanted, comments) = match side {
            Side::Device => (2 * number, stem, &definition.comments[..]),
            Side::Host => (2 * number + 1, format!("inspect_{stem}"), &[][..]),
        };
        let name = self.names.at_file_scope(Key::Function(id, key), &wanted);
        if known.is_none() {
            let comments = comments.iter().cloned().map(Comment::User).collect();
            self.unit().add(vec![Function { comments, name: name.clone(), ..form }.into()]);
        }
        self.helpers.insert((frame, side), (name.clone(), uses.clone()));
        (name, uses)
    }

    /// How a helper declares something that it gets from its caller.
    pub fn parameter(&mut self, used: Use) -> Variable {
        let (name, ty) = match used {
            Use::Value(input) => {
                (self.value_name(input), self.unqualified(&self.trace[input].ty, Space::Private))
            }
            Use::Array(object) => (self.array_name(object), self.array_type(object)),
            Use::Scalar(input) => {
                let (name, space) =
                    (self.scalar_name(input), self.plan.slot_space(Slot::Scalar(input)));
                (name, self.unqualified(&self.trace[input].ty, space).pointer())
            }
            Use::Bounds(object) => (self.array_part(object, "bounds"), self.bounds_type()),
            Use::Marks(object) => (self.array_part(object, "marks"), Type::wide()),
            Use::Missed => (self.names.made("missed"), ty!("int *")),
            Use::Thrown => (self.flag_name(), ty!("@global int *")),
            Use::Monitor(monitor, part) => {
                let ty = self.arithmetic(&self.plan.monitors.all[monitor].ty);
                (self.monitor_name(monitor, part), ty.pointer())
            }
            Use::Inspection => (self.names.made("inspection"), ty!("kernlift_inspection *")),
            Use::Tracker(object) => (self.array_part(object, "array"), ty!("kernlift_array *")),
            Use::Iteration => (self.index_name(0), Type::wide()),
        };
        Variable::new(ty, name)
    }

    /// The argument for such a parameter.
    pub fn hand_on(&mut self, used: Use) -> Expr {
        self.scope.uses.insert(used);
        match used {
            Use::Value(input) => self.value(input),
            Use::Array(object) => self.array(object),
            Use::Scalar(input) => self.input(input).address(),
            Use::Bounds(object) => self.array_part(object, "bounds").into(),
            Use::Marks(object) => self.array_part(object, "marks").into(),
            Use::Missed => self.missed().address(),
            Use::Thrown => self.flag_name().into(),
            Use::Monitor(monitor, part) => self.monitored_number(monitor, part).address(),
            Use::Inspection => self.names.made("inspection").into(),
            Use::Tracker(object) => self.array_part(object, "array").into(),
            Use::Iteration => self.index_name(0).into(),
        }
    }
}
