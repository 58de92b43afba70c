//! What the host's code tells the runtime around a call of a function that has no copy.

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_ir::{self as ir, ExprKind, Storage, VarId};
use kernlift_kir::{Expr, Stmt, expr, stmts};
use kernlift_plan::{Argument, Callee, Effects, Passing, Space, Touch};

use crate::lowerer::Lowerer;

impl<'a> Lowerer<'a> {
    /// `None` where the host has all the data.
    pub(super) fn effects(&mut self, call: &ir::Expr) -> Option<&'a Effects> {
        let code = self.code();
        code.block.marks.calls.get(&call.id).filter(|_| !code.is_plain)
    }

    /// Whether an argument lets the program's own function give a local variable its first value.
    fn may_fill(&mut self, call: &ir::Expr, argument: &ir::Expr) -> bool {
        let (ExprKind::Call(callee, _), ExprKind::AddressOf(place) | ExprKind::Decay(place)) =
            (&call.kind, &argument.as_written().kind)
        else {
            return false;
        };
        self.code().block.callees[callee] == Callee::Opaque
            && !place.ty.element().is_const
            && place.root_variable().is_some_and(|var| self.program[var].storage != Storage::Static)
    }

    /// The arguments of a call, each with its mark.
    pub(super) fn marked_arguments(
        &mut self,
        call: &ir::Expr,
        arguments: &[ir::Expr],
    ) -> Vec<Expr> {
        let uses = self.effects(call).map(|effects| &effects.parameters);
        let marked = arguments.iter().enumerate().map(|(at, argument)| {
            let mut code = self.expr(argument);
            if self.may_fill(call, argument) {
                code = Expr::call("kernlift_to_fill", [code]);
            }
            match uses.and_then(|uses| uses.get(&at)) {
                Some(Argument::Stream) => {
                    Expr::call("kernlift_stream", [self.block_record(), code])
                }
                Some(Argument::String) => {
                    Expr::call("kernlift_string", [self.block_record(), code])
                }
                Some(&Argument::Bytes { size, is_written }) => self
                    .host_access(code, size, is_written)
                    .cast(self.unqualified(&argument.ty, Space::Private)),
                _ => code,
            }
        });
        marked.collect()
    }

    fn host_access(&mut self, address: Expr, size: u64, is_written: bool) -> Expr {
        let given = [self.block_record(), address, size.into(), i32::from(is_written).into()];
        Expr::call("kernlift_host_access", given)
    }

    /// The address and the size of a static array or struct that the block names itself.
    fn extent(&mut self, var: VarId) -> Option<(Expr, u64)> {
        let (found, passing) = (&self.program[var], *self.code().block.variables.get(&var)?);
        let is_array = found.ty.array().is_some();
        let is_wanted = found.storage == ir::Storage::Static
            && (is_array || found.ty.record().is_some())
            && !matches!(passing, Passing::Own | Passing::Embedded);
        let size = self.program.layout(&found.ty).filter(|_| is_wanted)?.size;
        if passing == Passing::Located {
            return Some((self.located_address(var), size));
        }
        let place = self.host_variable(var);
        Some((if is_array { place } else { place.address() }, size))
    }

    /// `code` after the marks for all that `call` touches by name.
    pub(super) fn after_marks(&mut self, call: &ir::Expr, code: Expr) -> Expr {
        let Some(effects) = self.effects(call) else { return code };
        let (mut marks, mut unnamed) = (Vec::new(), None);
        for (&var, &touch) in &effects.statics {
            let extent = self.extent(var);
            // Where it is not found, it is among the others.
            if extent.is_none() || self.code().block.variables[&var] == Passing::Located {
                self.code().unnamed.insert(var);
                unnamed = unnamed.max(Some(touch));
            }
            let is_written = touch == Touch::Write;
            marks.extend(extent.map(|(address, size)| self.host_access(address, size, is_written)));
        }
        for touch in unnamed.into_iter() {
            let given = [self.block_record(), i32::from(touch == Touch::Write).into()];
            marks.push(Expr::call("kernlift_other_statics", given));
        }
        for stream in &effects.streams {
            marks.push(Expr::call("kernlift_stream", [self.block_record(), stream.into()]));
        }
        for &var in &effects.own_streams {
            let mut stream = self.host_variable(var);
            if self.code().block.variables[&var] == Passing::Located {
                stream = self.located_address(var).choice(stream, Expr::from("NULL"));
            }
            marks.push(Expr::call("kernlift_stream", [self.block_record(), stream]));
        }
        if effects.may_abort {
            marks.push(Expr::call("kernlift_may_abort", [self.block_record()]));
        }
        if effects.may_exit {
            marks.push(Expr::call("kernlift_may_exit", [self.block_record()]));
        }
        marks.into_iter().chain([code]).reduce(Expr::then).expect("there is the call")
    }

    /// Tells the static variables that the block names from those that only its callees do.
    pub(super) fn named_statics(&mut self) -> Vec<Stmt> {
        let code = self.code();
        let linked =
            code.block.variables.iter().filter(|(_, how)| {
                matches!(how, Passing::Linked | Passing::Kept | Passing::Located)
            });
        let used: BTreeSet<_> = code.variables().chain(linked.map(|(&var, _)| var)).collect();
        let wanted = used.into_iter().filter(|_| !code.unnamed.is_empty()).collect_vec();
        let named = wanted.into_iter().filter_map(|var| {
            let (address, size) = self.extent(var)?;
            Some(stmts!(
                "kernlift_name_static($block, $address, $size);",
                block = self.block_record(),
                address,
                size
            ))
        });
        named.flatten().collect()
    }

    /// Tells the runtime which results nothing is going to read.
    pub(super) fn discarded(&mut self) -> Vec<Stmt> {
        let sections = self.code().block.scratch.iter().map(|section| {
            let parts = [&section.pointer, &section.first, &section.count];
            let given = parts.map(|part| self.plainly(|lowerer| lowerer.expr(part)));
            Expr::call("KERNLIFT_SCRATCH", [self.block_record()].into_iter().chain(given)).into()
        });
        sections.collect()
    }

    /// Says where the host's code has got to, for the summary.
    pub(super) fn at(&mut self, span: ir::Span, cause: Option<&String>) -> Expr {
        let (block, place) = (self.block_record(), Expr::text(self.code().block.location(span)));
        match cause {
            Some(cause) => expr!(
                "kernlift_at($block, $place, $cause)",
                block,
                place,
                cause = Expr::text(shortened(cause))
            ),
            None => expr!("kernlift_at_loop($block, $place)", block, place),
        }
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(56) {
        Some((cut, _)) => format!("{}...", &text[..cut]),
        None => text.to_owned(),
    }
}
