//! Compiles the methods that have been lowered as javac does, into a [`Listing`].

mod allocations;
mod constants;
mod expressions;
mod statements;
mod streams;

use std::collections::HashMap;

use self::constants::Constant;
use super::Lowerer;
use super::fields::Step;
use crate::bytecode::{FieldPath, Instruction, Label, Listing, Method, Variable, opcode};
use crate::classes::{enclosing, is_static, simple_name};
use crate::shapes::{function_body, parameters};
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place<'a> {
    /// Of a method, by its number.
    Slot(usize, usize),
    /// A variable or an instance of a class that a method takes from around it.
    Outer(usize, Syntax<'a>),
    Field(Syntax<'a>),
}

/// The state of compiling one method or lambda.
#[derive(Default)]
struct Frame<'a> {
    number: usize,
    /// For a lambda, the method that it stands in. Otherwise `number`.
    root: usize,
    method: Method,
    result: Option<Ty<'a>>,
    free_slot: usize,
    /// The end of a statement, or with `false` that of a loop's body.
    targets: HashMap<(Syntax<'a>, bool), Label>,
}

struct Compiler<'l, 'a> {
    lowerer: &'l Lowerer<'a>,
    listing: Listing,
    frame: Frame<'a>,
    /// The declarations of the listing's methods.
    methods: Vec<Syntax<'a>>,
    /// The classes of those that are constructors, by their numbers.
    constructed: HashMap<usize, Syntax<'a>>,
    places: HashMap<Place<'a>, Variable>,
    locals: HashMap<Syntax<'a>, Variable>,
    constants: HashMap<Syntax<'a>, Option<Constant>>,
    immediates: HashMap<Syntax<'a>, Option<Constant>>,
    /// Of the constants that are being worked out, one within the other.
    depth: usize,
}

/// What is added to an opcode for `int` to get that for another type.
fn offset(ty: &Ty) -> u8 {
    match *ty {
        Ty::Primitive(primitive) => primitive.promoted() as u8 - Primitive::Int as u8,
        _ => 4,
    }
}

pub(super) fn compile(lowerer: &Lowerer) -> Listing {
    let mut compiler = Compiler {
        lowerer,
        listing: Listing::default(),
        frame: Frame::default(),
        methods: Vec::new(),
        constructed: HashMap::new(),
        places: HashMap::new(),
        locals: HashMap::new(),
        constants: HashMap::new(),
        immediates: HashMap::new(),
        depth: 0,
    };
    compiler.method_number(lowerer.entry);
    for (&var, steps) in &lowerer.resolved.paths {
        let path = compiler.path(steps);
        compiler.listing.fields.insert(var, path);
    }
    let mut next = 0;
    while let Some(&method) = compiler.methods.get(next) {
        if lowerer.resolved.bodies.contains(&method)
            && compiler.listing.methods[next].code.is_empty()
        {
            match compiler.constructed.get(&next) {
                Some(&class) => compiler.constructor(next, method, class),
                None => compiler.define(next, method),
            }
        }
        next += 1;
    }
    compiler.listing
}

impl<'a> Compiler<'_, 'a> {
    fn emit(&mut self, instruction: Instruction) {
        self.frame.method.code.push(instruction);
    }

    fn plain(&mut self, code: u8) {
        self.emit(Instruction::Plain(code, 0));
    }

    fn label(&mut self) -> Label {
        self.frame.method.labels.push(0);
        self.frame.method.labels.len() - 1
    }

    fn place_label(&mut self, label: Label) {
        self.frame.method.labels[label] = self.frame.method.code.len();
    }

    fn variable(&mut self, place: Place<'a>) -> Variable {
        let next = self.places.len();
        *self.places.entry(place).or_insert(next)
    }

    /// Takes the next slot, or two, until the end of the scope.
    fn allocate(&mut self, ty: &Ty) -> Variable {
        let slot = self.frame.free_slot;
        let is_wide = matches!(ty, Ty::Primitive(Primitive::Long | Primitive::Double));
        self.frame.free_slot += 1 + usize::from(is_wide);
        self.variable(Place::Slot(self.frame.number, slot))
    }

    fn local_type(&self, declarator: Syntax<'a>) -> Ty<'a> {
        let known = self.lowerer.resolved.types.get(&declarator).cloned();
        known.unwrap_or_else(|| self.lowerer.declared_type(declarator))
    }

    fn declare(&mut self, declarator: Syntax<'a>) -> (Ty<'a>, Variable) {
        let ty = self.local_type(declarator);
        let variable = self.allocate(&ty);
        self.locals.insert(declarator, variable);
        // A guard also passes a variable that the loop names only in code that javac drops.
        self.local(declarator);
        (ty, variable)
    }

    /// What loads the instance of `class` around `at`.
    fn instance(&mut self, class: Syntax<'a>, at: Syntax<'a>) -> Instruction {
        let place = match enclosing(at).next() == Some(class) {
            true => Place::Slot(self.frame.root, 0),
            false => Place::Outer(self.frame.root, class),
        };
        Instruction::Access(opcode::LOAD + offset(&Ty::Unknown), self.variable(place))
    }

    fn get_field(&mut self, field: Syntax<'a>) -> Instruction {
        let code = if is_static(field) { opcode::GET_STATIC } else { opcode::GET_FIELD };
        let (variable, class) = (self.variable(Place::Field(field)), enclosing(field).next());
        if let Some(class) = class.filter(|_| !is_static(field)) {
            self.listing.names.insert(variable, format!("{}.{}", simple_name(class), field.name()));
        }
        Instruction::Access(code, variable)
    }

    fn method_number(&mut self, method: Syntax<'a>) -> usize {
        self.methods.iter().position(|&known| known == method).unwrap_or_else(|| {
            self.methods.push(method);
            self.listing.methods.push(Method::default());
            self.methods.len() - 1
        })
    }

    fn declare_parameters(&mut self, function: Syntax<'a>) {
        parameters(function).into_iter().for_each(|parameter| _ = self.declare(parameter));
        let slots = (0..self.frame.free_slot).map(|slot| Place::Slot(self.frame.number, slot));
        let slots: Vec<_> = slots.collect();
        self.frame.method.parameters = slots.into_iter().map(|slot| self.variable(slot)).collect();
    }

    /// Compiles the entry, a method, or the accessor of a record's component.
    fn define(&mut self, number: usize, method: Syntax<'a>) {
        let result = self.lowerer.declared_type(method);
        let free_slot = usize::from(!is_static(method));
        self.frame = Frame { number, root: number, free_slot, ..Frame::default() };
        let class = enclosing(method).next().and_then(|class| class.field("name"));
        let words = class.into_iter().chain(method.field("name")).map(Syntax::text);
        self.frame.method.name = words.collect::<Vec<_>>().join(".");
        self.declare_parameters(method);
        if let Some(body) = function_body(method) {
            self.frame.result = Some(result);
            self.statement(body);
            self.emit(Instruction::Return(opcode::RETURN));
        } else {
            let code = [
                self.instance(enclosing(method).next().unwrap_or(method), method),
                self.get_field(method),
                Instruction::Return(opcode::RETURN_VALUE + offset(&result)),
            ];
            self.frame.method.code.extend(code);
        }
        self.listing.methods[number] = std::mem::take(&mut self.frame.method);
    }

    /// The code with which a guard in the entry reads a field.
    fn path(&mut self, steps: &[Step<'a>]) -> FieldPath {
        let mut path = FieldPath { root: None, code: Vec::new() };
        for step in steps {
            match *step {
                Step::Local(name) => path.root = Some(name.to_owned()),
                Step::Instance(class) => path.code.push(self.instance(class, self.lowerer.entry)),
                Step::Getter(method) => {
                    path.code.push(Instruction::Call(opcode::CALL, self.method_number(method)))
                }
                Step::Field { field, is_qualified } => match self.declared_constant(field) {
                    Some(value) if is_qualified && !is_static(field) => {
                        path.code.extend(expressions::null_check());
                        path.code.push(value.instruction());
                    }
                    Some(value) => path.code = vec![value.instruction()],
                    None => path.code.push(self.get_field(field)),
                },
            }
        }
        path
    }
}
