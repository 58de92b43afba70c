//! The part of the launcher that tells the runtime which memory the loop touches.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_analysis::{
    Cond, FROM, InputId, Location, ObjectId, ObjectKind, Part, Piece, ROW, TO,
};
use kernlift_ir::{Length, Program, Type};
use kernlift_plan::{Direction, Pass, Space};

use super::{Printer, Use};
use crate::text::{Code, Lines, block, guarded, literal};

/// How many iterations give a checked kernel its first ranges.
const SAMPLE: usize = 32;
const ABOUT_ALL: &str = "/* Where these accesses go depends on the data. */";

/// The runtime's description of an element, by which verification compares and names its parts.
pub(super) fn layout(program: &Program, ty: &Type) -> String {
    fn leaves(program: &Program, ty: &Type, name: &str, offset: u64) -> Vec<String> {
        let (count, size) = (
            ty.element_count().unwrap_or(1),
            program.layout(ty.element()).map_or(0, |layout| layout.size),
        );
        let Some(record) = ty.element().record() else {
            let repeat = if ty.array().is_some() { format!("*{count}") } else { String::new() };
            return Vec::from_iter(
                ty.element()
                    .is_arithmetic()
                    .then(|| format!("{name}:{}@{offset}{repeat}", layout(program, ty.element()))),
            );
        };
        let parts =
            (0..count).cartesian_product(&program[record].fields).flat_map(|(at, field)| {
                let owner =
                    if ty.array().is_some() { format!("{name}[{at}]") } else { name.to_owned() };
                let name =
                    [&*owner, &field.name].into_iter().filter(|part| !part.is_empty()).join(".");
                leaves(program, &field.ty, &name, offset + at * size + field.offset)
            });
        parts.collect()
    }
    let size = program.layout(ty).map_or(0, |layout| layout.size);
    match ty.int() {
        _ if ty.record().is_some() => leaves(program, ty, "", 0).join(" "),
        _ if ty.pointee().is_some() => "p".to_owned(),
        Some(int) => format!("{}{size}", if int.signed { "i" } else { "u" }),
        None => format!("f{size}"),
    }
}

impl<'a> Printer<'a> {
    /// A call of the runtime that takes the launcher's `call` first.
    pub(super) fn runtime(
        &mut self,
        function: &str,
        arguments: impl IntoIterator<Item = String>,
    ) -> Code {
        Code::call(
            &format!("kernlift_{function}"),
            [format!("&{}", self.names.made("call"))].into_iter().chain(arguments),
        )
    }

    pub(super) fn tracker(&mut self, object: ObjectId) -> String {
        format!("&{}", self.array_part(object, "array"))
    }

    /// Declares the arrays and the watched scalars, with the ranges that formulas give.
    pub(super) fn declare_memory(&mut self, on_device: &[ObjectId]) -> Lines {
        let is_needed = |object: &ObjectId| {
            on_device.contains(object) || self.trace.accesses_of(*object).next().is_some()
        };
        let objects = self.plan.buffers.keys().copied().filter(is_needed).collect_vec();
        let mut names =
            objects.iter().map(|&object| self.array_part(object, "array")).collect_vec();
        let mut lines = Vec::new();
        for &object in &objects {
            lines.extend(self.declare_array(object, on_device.contains(&object)));
            lines.extend(self.cover(object));
            lines.extend(self.existence_check(object, false));
        }
        for &input in &self.plan.watched {
            let (name, found) = (self.input_part(input, "watch"), &self.trace[input]);
            let direction = if self.plan.cells.contains_key(&input) {
                "KERNLIFT_WATCH_WRITTEN"
            } else {
                "KERNLIFT_WATCH"
            };
            let address = self.input_part(input, "at");
            let arguments = [
                format!("&{name}"),
                literal(&found.name),
                address,
                self.size_at(input),
                direction.to_owned(),
            ];
            lines.push(format!("{};", self.runtime("watch", arguments).text));
            names.push(name);
        }
        if self.plan.has_partials() && self.plan.skew.is_some() {
            let partials = self.names.made("partials");
            let arguments = [
                format!("&{partials}"),
                format!("sizeof({})", self.partial_type().0),
                self.count_name(0),
            ];
            lines.push(format!("{};", self.runtime("declare_row_partials", arguments).text));
            names.push(partials);
        } else if self.plan.has_partials() {
            let (partials, threads) = (
                self.names.made("partials"),
                (0..self.plan.levels.len()).map(|at| self.count_name(at)).join(" * "),
            );
            let arguments = [
                format!("&{partials}"),
                format!("sizeof({})", self.partial_type().0),
                self.shape().to_owned(),
                threads,
            ];
            lines.push(format!("{};", self.runtime("declare_partials", arguments).text));
            names.push(partials);
        }
        (!names.is_empty())
            .then(|| format!("kernlift_array {};", names.join(", ")))
            .into_iter()
            .chain(lines)
            .collect()
    }

    /// Makes sure of an array that the loop may touch less of than threads do, if its range is of this kind.
    pub(super) fn existence_check(&mut self, object: ObjectId, is_dynamic: bool) -> Option<String> {
        let buffer = &self.plan.buffers[&object];
        // Of a table, the launcher reads the part that formulas give before it knows the rest.
        let is_due = if is_dynamic {
            buffer.is_dynamic
        } else {
            !buffer.is_dynamic || !buffer.pieces.is_empty()
        };
        (buffer.may_not_exist && is_due && self.trace.accesses_of(object).next().is_some())
            .then(|| format!("kernlift_range_exists({});", self.tracker(object)))
    }

    pub(super) fn input_part(&mut self, input: InputId, part: &str) -> String {
        let name = if self.plan.cells.contains_key(&input) {
            self.cell_name(input)
        } else {
            self.value_name(input)
        };
        self.names.made(&format!("{}_{part}", name.trim_end_matches('_')))
    }

    fn declare_array(&mut self, object: ObjectId, is_on_device: bool) -> Lines {
        let (buffer, found) = (&self.plan.buffers[&object], &self.trace[object]);
        let is_temporary = self.plan.sharing.temporaries.contains(&object);
        let mut direction = Code::atom(match &buffer.direction {
            Direction::In if !is_on_device && found.table().is_none() => "KERNLIFT_WATCH",
            Direction::In => "KERNLIFT_IN",
            // Nothing comes back of an array that a directive makes private.
            Direction::Scratch if is_temporary => "KERNLIFT_IN",
            Direction::Update | Direction::Scratch => "KERNLIFT_UPDATE",
            Direction::Overwrite { is_read: true, .. } => "KERNLIFT_INOUT",
            Direction::Overwrite { .. } => "KERNLIFT_OUT",
        });
        if let Direction::Overwrite { when, .. } = &buffer.direction
            && *when != Cond::TRUE
        {
            direction = self.condition(when).choice(&direction, &Code::atom("KERNLIFT_UPDATE"));
        }
        let direction = direction.text + if buffer.is_checked { " | KERNLIFT_CHECKED" } else { "" };
        let size = match found.element.is_void() {
            true => "1".to_owned(),
            false => format!("sizeof({})", self.type_name(&found.element, Space::Global)),
        };
        let is_written = buffer.direction != Direction::In;
        let layout = if is_written {
            literal(&layout(self.program, &found.element))
        } else {
            "NULL".to_owned()
        };
        let (function, base) = match found.table() {
            Some(table) => ("declare_rows", self.tracker(table)),
            None => ("declare", self.array(object).text),
        };
        let arguments = [self.tracker(object), literal(&found.name), base, size, direction, layout];
        let mut lines = vec![format!("{};", self.runtime(function, arguments).text)];
        let declared = found
            .input()
            .map(|input| &self.trace[input].ty)
            .and_then(|ty| ty.pointee().or(ty.array().map(|(item, _)| item)));
        let mut row = declared.filter(|row| is_written && row.element_count().is_some());
        while let Some((item, Length::Fixed { count, written })) = row.and_then(Type::array) {
            lines.push(format!(
                "kernlift_columns({}, {});",
                self.tracker(object),
                self.length(*count, written.as_ref())
            ));
            row = Some(item);
        }
        if buffer.direction == Direction::Scratch {
            // With a single copy, the kernel might work on the host's own.
            let spare = if is_temporary { " + 1" } else { "" };
            lines.push(format!(
                "kernlift_replicate({}, {}{spare});",
                self.tracker(object),
                self.count_name(0)
            ));
        }
        lines
    }

    fn piece(&mut self, piece: &Piece, function: &str, leading: &[String]) -> Code {
        let ends =
            [self.formula(&piece.low).argument(), self.formula(&(&piece.high + 1)).argument()];
        Code::call(function, leading.iter().cloned().chain(ends))
    }

    pub(super) fn cover_pieces(
        &mut self,
        pieces: &[Piece],
        function: &str,
        leading: &[String],
    ) -> Lines {
        let lines = pieces.iter().flat_map(|piece| {
            let line = vec![format!("{};", self.piece(piece, function, leading).text)];
            if piece.when == Cond::TRUE {
                line
            } else {
                guarded(&format!("if ({})", self.condition(&piece.when).text), line)
            }
        });
        lines.collect()
    }

    fn cover(&mut self, object: ObjectId) -> Lines {
        let (buffer, tracker) = (&self.plan.buffers[&object], [self.tracker(object)]);
        if let ObjectKind::Rows { table, fields } = &self.trace[object].kind {
            let Some(offset) =
                self.trace.atoms.find_named(ROW).filter(|_| !buffer.pieces.is_empty())
            else {
                return Vec::new();
            };
            let parts =
                fields.iter().map(|&(record, field)| Part { record, field, index: None }).collect();
            let slot = self
                .location(&Location { offset, parts, ..Location::start_of(*table) })
                .prefixed("&");
            let (row, rows, is_good) = (
                self.names.made(ROW),
                self.array_part(*table, "array"),
                self.runtime("ok", []).text,
            );
            let body = self.cover_pieces(
                &buffer.pieces,
                "kernlift_cover_row",
                &[tracker[0].clone(), slot.text],
            );
            return guarded(
                &format!(
                    "for (long long {row} = {rows}.first; {row} < {rows}.end && {is_good}; {row}++)"
                ),
                body,
            );
        }
        let mut lines = self.cover_pieces(&buffer.possible, "kernlift_cover", &tracker);
        if let Some(extent) = &buffer.extent {
            let whole =
                Piece { when: Cond::TRUE, low: extent.first.clone(), high: &extent.end - 1 };
            let is_inside = |piece: &Piece| {
                self.trace.atoms.implies(
                    &self.trace.given,
                    &whole.holds(&piece.low).and(whole.holds(&piece.high)),
                )
            };
            if !buffer.possible.iter().all(|piece| *piece == whole || is_inside(piece)) {
                lines.push(format!("{};", self.piece(&whole, "kernlift_clip", &tracker).text));
            }
        }
        [lines, self.cover_pieces(&buffer.pieces, "kernlift_cover", &tracker)].concat()
    }

    /// The loop over the iterations that the launcher inspects.
    pub(super) fn inspection(&mut self) -> Lines {
        let Some(inspection) = &self.plan.inspection else { return Vec::new() };
        let (name, uses) = self.inspector();
        let (count, [from, to]) =
            (self.count_name(0), [FROM, TO].map(|name| self.names.made(name)));
        let next = match inspection.pass {
            _ if self.skim.is_some() => from.clone(),
            Pass::All => format!("{from}++"),
            _ if self.plan.inspects_in_order() => format!("{from}++"),
            Pass::UntilCovered(_) | Pass::Sample => format!("kernlift_outside_in(&{from}, &{to})"),
        };
        let mut body = Vec::new();
        let arguments = uses.iter().map(|&used| match used {
            Use::Array(object) if !self.is_typed(object) => {
                self.array(object).cast(&self.array_declaration(object, "")).text
            }
            Use::Tracker(object) => self.tracker(object),
            Use::Iteration => next.clone(),
            Use::Inspection => format!("&{}", self.names.made("inspection")),
            _ => self.hand_on(used),
        });
        let mut arguments = arguments.collect_vec();
        arguments.extend(self.run_name().map(|run| format!("&{run}")));
        let mut call = vec![format!("{};", Code::call(&name, arguments).text)];
        if let (Some(_), Pass::All) = (&self.skim, &inspection.pass) {
            let run = self
                .run_name()
                .map(|run| format!("kernlift_joined {run} = {{{count}, 0, 0, 0, 0}};"));
            let each =
                guarded(&format!("for (long long {from} = 0; {from} < {count}; {from}++)"), call);
            let lines = block(
                &format!("if ({})", self.runtime("apart", []).text),
                run.into_iter().chain(each).collect(),
            );
            return [vec![ABOUT_ALL.to_owned()], self.unless_recalled(&uses, lines)].concat();
        }
        if self.skim.is_some() {
            let last = self.names.made("last");
            let limit =
                format!("const long long {last} = kernlift_min({from} + KERNLIFT_BATCH, {to})");
            call = guarded(&format!("for ({limit}; {from} <= {last}; {from}++)"), call);
        }
        let mut goes_on = format!("{from} <= {to} && {}", self.runtime("apart", []).text);
        let about = match &inspection.pass {
            Pass::All => ABOUT_ALL,
            Pass::UntilCovered(bounds) => {
                body.extend([
                    format!("if ({})", self.all_covered(bounds)),
                    "    break;".to_owned(),
                ]);
                "/* Which elements are touched depends on the data: look until no iteration can add to them. */"
            }
            Pass::Sample => {
                goes_on += &format!(" && {to} - {from} >= {count} - {SAMPLE}");
                "/* A few iterations give first ranges. The kernel reports what it misses. */"
            }
        };
        body.extend(call);
        let step = if uses.contains(&Use::Iteration) || self.skim.is_some() {
            ""
        } else {
            &format!(" {from}++")
        };
        let head = format!("for (long long {from} = 0, {to} = {count} - 1; {goes_on};{step})");
        let mut lines = block(&head, body);
        if uses.contains(&Use::Inspection) {
            let name = self.names.made("inspection");
            let begin = self.runtime("begin_inspection", [format!("&{name}")]).text;
            let opening = vec![format!("kernlift_inspection {name};"), format!("{begin};")];
            lines = [opening, lines, vec![format!("kernlift_end_inspection(&{name});")]].concat();
        }
        [vec![about.to_owned()], self.unless_recalled(&uses, lines)].concat()
    }

    /// In a block, an inspection only runs again once something that it depends on has changed.
    fn unless_recalled(&mut self, uses: &BTreeSet<Use>, inspection: Lines) -> Lines {
        let plan = self.plan;
        if !self.is_step {
            return inspection;
        }
        // Whatever its type, a kernel may have written an array through a pointer of another.
        let is_known = |object: &ObjectId| {
            let is_plain = plan.trace[*object].table().is_none();
            is_plain && plan.buffers.get(object).is_some_and(|buffer| !buffer.is_dynamic)
        };
        let fetched =
            plan.read_by_launcher().into_iter().filter(is_known).chain(self.fetched.clone());
        let fetches = fetched.map(|object| match is_known(&object) {
            true => format!("kernlift_fetch_array({});", self.tracker(object)),
            false => format!("kernlift_fetch({});", self.names.made("block")),
        });
        let body = fetches.unique().chain(inspection).collect();
        if !plan.may_recall() {
            return body;
        }
        let mut values = vec![self.count_name(0)];
        for &used in uses {
            values.extend(matches!(used, Use::Value(_)).then(|| self.hand_on(used)));
        }
        let call = self.names.made("call");
        let mut lines =
            values.iter().map(|value| format!("KERNLIFT_GIVEN(&{call}, {value});")).collect_vec();
        let read =
            plan.read_by_launcher().into_iter().filter(|object| plan.buffers.contains_key(object));
        lines.extend(
            read.map(|object| format!("kernlift_given_elements({});", self.tracker(object))),
        );
        [lines, block(&format!("if (!{})", self.runtime("recall", []).text), body)].concat()
    }

    fn all_covered(&mut self, bounds: &BTreeMap<ObjectId, Vec<Piece>>) -> String {
        let pieces = bounds
            .iter()
            .flat_map(|(object, pieces)| pieces.iter().map(move |piece| (*object, piece)));
        let tests = pieces.map(|(object, piece)| {
            let tracker = [self.tracker(object)];
            let covers = self.piece(piece, "kernlift_covers", &tracker).text;
            if piece.when == Cond::TRUE {
                covers
            } else {
                format!("({} || {covers})", self.condition(&piece.when).prefixed("!").text)
            }
        });
        tests.reduce(|a, b| format!("{a} && {b}")).unwrap_or("1".to_owned())
    }
}
