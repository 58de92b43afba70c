//! Walks a listing as `runtime/java_fingerprint.h` walks a class, and gives the same words.

use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;
use kernlift_ir::{Access, Compiled, VarId};

use super::{Instruction, Listing, Method, Variable, opcode};

/// The fingerprints of the statements at `selected`, and the words for the guard's `accesses`.
pub fn forms(
    listing: &Listing,
    selected: Range<usize>,
    accesses: &[(VarId, Vec<Instruction>)],
) -> Vec<Compiled> {
    let statements = listing.methods.iter().enumerate().flat_map(|(number, method)| {
        method.statements.iter().map(move |(text, code)| (number, text, code))
    });
    let inside = statements
        .filter(|(_, text, _)| selected.start <= text.start && text.end <= selected.end)
        .collect_vec();
    let Some(&(entry, _, first)) = inside.iter().min_by_key(|(_, text, _)| text.start) else {
        return Vec::new();
    };
    let ends = inside.iter().filter(|(number, ..)| *number == entry).map(|(.., code)| code.end);
    let region = first.start..ends.max().unwrap_or_default();

    let form = |is_debugging| {
        let mut numbers = Numbers { methods: vec![entry], ..Numbers::default() };
        let mut methods = Vec::new();
        while let Some(&next) = numbers.methods.get(methods.len()) {
            let method = &listing.methods[next];
            let (name, code) = match methods.is_empty() {
                true => ("the loop", region.clone()),
                false => {
                    method.parameters.iter().for_each(|&slot| _ = numbers.variable(slot));
                    (&*method.name, 0..method.code.len())
                }
            };
            let words = Flow { method, code, is_debugging }.words(&mut numbers);
            methods.push((name.to_owned(), Compiled::fingerprint(words)));
        }
        numbers.is_closed = true;
        let accesses = accesses.iter().map(|(var, code)| (*var, numbers.access(code)));
        let accesses = accesses.collect();
        let names = numbers.accessed.iter().filter_map(|variable| listing.names.get(variable));
        let field_names = Compiled::fingerprint(names.flat_map(|name| name.bytes().map(u64::from)));
        Compiled { methods, accesses, field_names }
    };
    [false, true].into_iter().map(form).dedup().collect()
}

/// Variables and methods are numbered as they are first met, so that their names and slots may change.
#[derive(Default)]
struct Numbers {
    variables: HashMap<Variable, u64>,
    methods: Vec<usize>,
    /// The variable of each access so far, but for the guard's.
    accessed: Vec<Variable>,
    /// Whether the guard's turn has come, which adds none.
    is_closed: bool,
}

impl Numbers {
    fn variable(&mut self, variable: Variable) -> u64 {
        let next = self.variables.len() as u64;
        match self.is_closed {
            true => self.variables.get(&variable).copied().unwrap_or(u64::MAX),
            false => *self.variables.entry(variable).or_insert(next),
        }
    }

    fn method(&mut self, method: usize) -> u64 {
        if !self.is_closed && !self.methods.contains(&method) {
            self.methods.push(method);
        }
        self.methods.iter().position(|&known| known == method).map_or(u64::MAX, |at| at as u64)
    }

    fn words(&mut self, instruction: &Instruction) -> [u64; 2] {
        match *instruction {
            Instruction::Plain(code, operand) => [code.into(), operand],
            Instruction::Access(code, variable) => {
                self.accessed.extend((!self.is_closed).then_some(variable));
                [code.into(), self.variable(variable)]
            }
            Instruction::Call(code, method) => [code.into(), self.method(method)],
            Instruction::CallNamed(ref name) => Compiled::call(name),
            Instruction::ReferNamed(ref name) => [opcode::LAMBDA.into(), Compiled::call(name)[1]],
            Instruction::Branch(code, _) | Instruction::Return(code) => [code.into(), 0],
            _ => [u64::MAX, 0],
        }
    }

    fn access(&mut self, code: &[Instruction]) -> Access {
        let read = code.iter().flat_map(|instruction| self.words(instruction)).collect_vec();
        let (owner, last) = read.split_at(read.len().saturating_sub(2));
        let mut store = last.to_vec();
        if let Some(code) = store.first_mut() {
            let is_local = *code < opcode::STORE.into();
            *code += u64::from(if is_local { opcode::STORE - opcode::LOAD } else { 1 });
        }
        Access { store: [owner.to_vec(), store], read }
    }
}

/// The ways through a stretch of a method, whose end is its exit.
struct Flow<'m> {
    method: &'m Method,
    code: Range<usize>,
    is_debugging: bool,
}

impl Flow<'_> {
    fn instruction(&self, at: usize) -> Option<&Instruction> {
        self.method.code.get(at).filter(|_| self.code.contains(&at))
    }

    /// The first instruction from `at` on that is no jump, unless jumps are all there is.
    fn landing(&self, mut at: usize) -> usize {
        for _ in self.code.clone() {
            at = match self.instruction(at) {
                Some(Instruction::UnlessDebugging(_)) if self.is_debugging => at + 1,
                Some(Instruction::Goto(label) | Instruction::UnlessDebugging(label)) => {
                    self.method.labels[*label]
                }
                _ => break,
            };
        }
        at
    }

    /// Those cases of a switch that differ from its default, in order.
    fn cases(&self, cases: &[(i64, usize)], default: usize) -> Vec<(i64, usize)> {
        let landing = |label: usize| self.landing(self.method.labels[label]);
        let all = cases.iter().map(|&(key, label)| (key, landing(label)));
        all.filter(|&(_, target)| target != landing(default)).sorted().collect()
    }

    fn successors(&self, at: usize) -> Vec<usize> {
        let landing = |label: &usize| self.landing(self.method.labels[*label]);
        match self.instruction(at) {
            None | Some(Instruction::Return(_) | Instruction::Throw | Instruction::Goto(_)) => {
                Vec::new()
            }
            Some(Instruction::Branch(_, labels)) => labels.iter().map(landing).collect(),
            Some(Instruction::Switch(cases, default)) => {
                let targets = self.cases(cases, *default).into_iter().map(|(_, target)| target);
                targets.chain([landing(default)]).collect()
            }
            Some(_) => vec![self.landing(at + 1)],
        }
    }

    /// For each instruction, whether all ways from it lead to a `throw`.
    fn throwing(&self) -> Vec<bool> {
        let mut throws = vec![false; self.method.code.len() + 1];
        loop {
            let mut is_complete = true;
            for at in self.code.clone().rev() {
                let next = self.successors(at);
                let does = matches!(self.instruction(at), Some(Instruction::Throw))
                    || (!next.is_empty() && next.iter().all(|&next| throws[next]));
                is_complete &= std::mem::replace(&mut throws[at], does) == does;
            }
            if is_complete {
                return throws;
            }
        }
    }

    /// Depth first, with the position of its words for an instruction that has been met.
    fn words(&self, numbers: &mut Numbers) -> Vec<u64> {
        let (mut words, mut positions, throws) = (Vec::new(), HashMap::new(), self.throwing());
        let mut waiting = vec![self.landing(self.code.start)];
        while let Some(at) = waiting.pop() {
            match (self.instruction(at), positions.get(&at)) {
                (None, _) => words.extend([0, 0]),
                _ if throws[at] => words.extend([opcode::THROW.into(), 0]),
                (_, Some(&position)) => words.extend([opcode::GOTO.into(), position]),
                (Some(instruction), None) => {
                    positions.insert(at, words.len() as u64);
                    if let Instruction::Switch(cases, default) = instruction {
                        let cases = self.cases(cases, *default);
                        words.extend([opcode::SWITCH.into(), cases.len() as u64]);
                        words.extend(cases.into_iter().map(|(key, _)| key as u64));
                    } else {
                        words.extend(numbers.words(instruction));
                    }
                    waiting.extend(self.successors(at).into_iter().rev());
                }
            }
        }
        words
    }
}
