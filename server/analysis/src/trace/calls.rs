//! Calls, which are traced as if their code stood in the caller.

use std::iter::successors;
use std::mem::{replace, take};

use kernlift_ir::limits::{CALL_DEPTH, CALLS};
use kernlift_ir::{Code, Definition, Expr, FuncId, Refusal, Uncallable};

use super::value::Value;
use super::{Outcome, Stop, Tracer};
use crate::model::{Frame, FrameId, Slot};

impl<'p> Tracer<'p, '_> {
    pub(super) fn call(
        &mut self,
        expr: &'p Expr,
        function: FuncId,
        arguments: &'p [Expr],
    ) -> Outcome<Value> {
        let callee = &self.program[function];
        let definition =
            callee.definition.as_ref().map_err(|why| self.uncallable(expr, &callee.name, why))?;
        let mut callers = successors(Some(self.frame), |&frame| Some(self.trace[frame].caller?.0));
        if callers.any(|frame| self.trace[frame].function == function) {
            return Err(self.uncallable(
                expr,
                &callee.name,
                &Uncallable::new(Code::Recursion, "is recursive"),
            ));
        }
        if self.trace.calls(self.frame).len() == CALL_DEPTH {
            return self.too_large(&format!("its calls go more than {CALL_DEPTH} deep"));
        }
        let is_full = self.trace.frames.len() > CALLS + 1;
        if let Some(limit) = self.shared.exceeded_limit().or(is_full.then_some(CALLS)) {
            return self.too_large(&format!("it makes more than {limit} calls"));
        }
        if definition.parameters.len() != arguments.len() {
            return Err(self.uncallable(
                expr,
                &callee.name,
                &Uncallable::new(Code::HostFunction, "takes another number of arguments"),
            ));
        }
        // Only a loop's header asks for a check that a value does not wrap, and the callee is outside it.
        let values = arguments.iter().map(|argument| match argument.ty.int() {
            Some(int) if self.insists && int.signed && self.program.language.wraps() => {
                self.exact(argument).map(Value::Int)
            }
            _ => self.value(argument),
        });
        let values: Vec<Value> = values.collect::<Outcome<_>>()?;
        let frames = &mut self.trace.frames;
        let add_frame = || {
            frames.push(Frame { function, caller: Some((self.frame, expr.span)) });
            FrameId(frames.len() - 1)
        };
        let is_shared = self.shared.includes(function);
        let frame = match is_shared {
            true => *self.shared.frames.entry(function).or_insert_with(add_frame),
            false => *self.frames.entry((self.frame, expr.id)).or_insert_with(add_frame),
        };
        self.site(expr).callee = Some(frame);
        if !is_shared {
            let result = self.run_frame(frame, definition, values)?;
            return self.read_out(expr, result);
        }
        if !self.shared.traced.contains(&function) {
            self.shared.traced.push(function);
            let types = definition.parameters.iter().map(|&var| &self.program[var].ty);
            let unknowns =
                types.collect::<Vec<_>>().into_iter().map(|ty| self.unknown(ty)).collect();
            // What is found there must hold for each call, and not only on the way to this one.
            let path = take(&mut self.state.path);
            let is_speculating = replace(&mut self.is_speculating, true);
            self.run_frame(frame, definition, unknowns)?;
            (self.state.path, self.is_speculating) = (path, is_speculating);
        }
        Ok(self.unknown(&expr.ty))
    }

    /// Traces a function's body on these values of its parameters, and gives its result.
    fn run_frame(
        &mut self,
        frame: FrameId,
        definition: &'p Definition,
        values: Vec<Value>,
    ) -> Outcome<Value> {
        let callee = &self.program[self.trace[frame].function];
        let (caller, jumps) = (replace(&mut self.frame, frame), take(&mut self.jumps));
        let (path, header) =
            (self.state.path.clone(), (take(&mut self.insists), self.postponed.take()));
        self.check_type(&callee.result, &format!("the result of {}", callee.name), callee.span)?;
        for (&parameter, value) in definition.parameters.iter().zip(values) {
            let slot = self.declare(frame, parameter);
            self.bind(slot, value);
        }
        let labels = take(&mut self.labels_ahead);
        self.statement(&definition.body)?;
        self.labels_ahead = labels;
        let returns = replace(&mut self.jumps, jumps).returns;
        self.rejoin(returns);
        (self.frame, self.state.path, (self.insists, self.postponed)) = (caller, path, header);

        let result = self.state.values.remove(&Slot::Result(frame));
        self.state
            .values
            .retain(|slot, _| !matches!(slot, Slot::Local(owner, _) if *owner == frame));
        Ok(result.unwrap_or(Value::Unknown))
    }

    pub(super) fn uncallable(&self, expr: &Expr, name: &str, why: &Uncallable) -> Stop {
        let calls = self.trace.calls(self.frame);
        let chain: String =
            calls.iter().map(|(caller, _)| format!("{caller}, which calls ")).collect();
        let refusal =
            Refusal::new(why.code, expr.span, format!("the loop calls {chain}{name}, which {why}"));
        let refusal = calls.into_iter().fold(refusal, |refusal, (name, span)| {
            refusal.note(span, format!("{name} is called here"))
        });
        Stop::Refused(refusal.help(match why.code {
            _ if name == "assert" => "make the assertion a statement of its own that changes nothing, or compile with -DNDEBUG".to_owned(),
            Code::Recursion => format!("rewrite {name} as a loop, with a stack in a local array"),
            Code::AmbiguousDefinition => format!("keep one definition of {name}, or list only the program's own sources in compile_commands.json"),
            Code::UndefinedFunction => format!("list the file that defines {name} in compile_commands.json, or move the call out of the loop"),
            _ => format!("move the call of {name} into a loop of its own, and pass what it needs or gives through an array"),
        }))
    }
}
