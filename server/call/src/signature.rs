//! A kernel's parameters, and how a C caller passes each.

use itertools::Itertools;
use kernlift_generate::Target;
use kernlift_ir::{FloatType, IntType, Program, Rank, Type, TypeKind};

use crate::file::names_in;
use crate::tokens::{self, Word, is_among, is_name, mentions};
use crate::{Kernel, view};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    Number,
    /// A struct or a vector, which the wrapper takes by its address.
    Record,
    Array,
    /// A `__local` parameter or an `extern __shared__` array, of which only the size is passed.
    Shared,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    /// Its declaration.
    pub words: Vec<Word>,
    pub passing: Passing,
    /// Of the value, or of an array's element.
    pub ty: Type,
    pub size: u64,
    /// `ty` as the host spells it, which is `void` for what it has no name for.
    pub host_type: String,
    /// `ty` if it is a number, and for a vector the type of its numbers.
    pub number: Option<Type>,
}

/// The name that a declaration without an initialiser declares.
pub fn declared_name(words: &[Word]) -> Option<Word> {
    let words = tokens::without_attributes(words);
    let before_lengths = words.into_iter().take_while(|word| word != "[");
    before_lengths.skip(1).last().filter(|word| is_name(word))
}

/// The `extern __shared__` declaration that begins at the first of `words`, without its `;`.
pub fn dynamic_shared(words: &[Word]) -> Option<&[Word]> {
    let is_qualifier = |word: &&Word| is_among(word, "extern __shared__ volatile");
    let qualifiers = &words[..words.iter().take_while(is_qualifier).count()];
    let is_dynamic = mentions(qualifiers, "extern") && mentions(qualifiers, "__shared__");
    is_dynamic.then(|| words.split(|word| word == ";").next()).flatten()
}

impl Kernel<'_> {
    /// Its parameters, followed by its `extern __shared__` arrays.
    pub(crate) fn parameters(&self) -> Result<Vec<Parameter>, String> {
        self.check_linkage()?;
        let listed = tokens::split(self.parameter_words()).into_iter().filter(|w| *w != ["void"]);
        let listed = listed.flat_map(|words| words.split(|word| word == "=").next());
        let all = self.words();
        let dynamic = (0..all.len()).filter_map(|at| dynamic_shared(&all[at..])).map(|words| {
            let words = tokens::without_attributes(words);
            words.into_iter().filter(|word| !is_among(word, "extern volatile")).collect_vec()
        });
        let declarations = listed.map(<[Word]>::to_vec).chain(dynamic.unique()).collect_vec();
        declarations.into_iter().map(|words| self.parameter(words)).collect()
    }

    fn check_linkage(&self) -> Result<(), String> {
        let name = self.name();
        if mentions(self.head(), "template") {
            return Err(format!(
                "{name} is a template, which C cannot call; add a plain kernel for the types you need"
            ));
        }
        if mentions(self.head(), "static") || self.item.namespaces.contains(&Word::new()) {
            return Err(format!(
                "{name} is static or in an unnamed namespace, so no other file can launch it"
            ));
        }
        if self.file.kernels().iter().filter(|other| other.name() == name).count() > 1 {
            return Err(format!("several kernels are named {name}; give each its own name"));
        }
        Ok(())
    }

    fn parameter(&self, words: Vec<Word>) -> Result<Parameter, String> {
        let refuse = |why: &str| {
            format!("the parameter `{}` of {} {why}", tokens::spelled(&words), self.name())
        };
        let unknown = || refuse("has a type that C cannot pass");
        let name = declared_name(&words).ok_or_else(|| refuse("has no name"))?;
        let program = view::of_parameter(self, &words).map_err(|_| unknown())?;
        let definition = program[program.entry].definition.as_ref().map_err(|_| unknown())?;
        let declared = &program[*definition.parameters.first().ok_or_else(unknown)?].ty;
        let ty = declared.pointee().unwrap_or(declared).clone();
        if let Some(why) = obstacle(&program, &ty, true) {
            return Err(refuse(why));
        }
        let lines = self.file.texts.values().flat_map(|text| text.lines());
        if ty.record().is_some()
            && lines.map(|line| names_in(line).take(2)).any(|words| words.eq(["pragma", "pack"]))
        {
            return Err(refuse("is a struct in a file with #pragma pack"));
        }
        let is_opencl = self.file.target == Target::OpenCl;
        let passing = match declared.pointee() {
            Some(_) if mentions(&words, if is_opencl { "local __local" } else { "__shared__" }) => {
                Passing::Shared
            }
            Some(_) => Passing::Array,
            None if ty.is_arithmetic() => Passing::Number,
            None => Passing::Record,
        };
        let size = if ty.is_void() { 1 } else { program.layout(&ty).ok_or_else(unknown)?.size };
        let host_type = host_type(&ty, is_opencl);
        let vector = ty.record().map(|record| &program[record]);
        let vector = vector.filter(|record| record.tag.as_deref().is_some_and(view::is_vector_tag));
        let number = vector.map_or(&ty, |record| &record.fields[0].ty);
        let number = number.is_arithmetic().then(|| number.clone());
        Ok(Parameter { name, words, passing, ty, size, host_type, number })
    }
}

/// Why the host's bytes would not mean the same on a device.
fn obstacle(program: &Program, ty: &Type, is_outermost: bool) -> Option<&'static str> {
    match &*ty.kind {
        TypeKind::Pointer(_) => Some("leads to pointers, which mean nothing on a device"),
        TypeKind::Array(..) if is_outermost => Some("points to arrays; make it a plain pointer"),
        TypeKind::Array(item, _) => obstacle(program, item, false),
        TypeKind::Record(record) => {
            let record = &program[*record];
            if !is_outermost && record.tag.as_deref().is_some_and(view::is_vector_tag) {
                return Some("has a vector inside a struct, which C lays out differently");
            }
            record.fields.iter().find_map(|field| obstacle(program, &field.ty, false))
        }
        _ => None,
    }
}

fn host_type(ty: &Type, is_opencl: bool) -> String {
    let IntType { rank, signed, .. } = match *ty.kind {
        TypeKind::Int(int) => int,
        TypeKind::Float(FloatType::Single) => return "float".into(),
        TypeKind::Float(FloatType::Double) => return "double".into(),
        _ => return "void".into(),
    };
    let name = match rank {
        _ if ty.alias.as_deref() == Some("size_t") => return "size_t".into(),
        Rank::Bool => return "bool".into(),
        Rank::PlainChar => return "char".into(),
        Rank::LongLong if is_opencl => return if signed { "int64_t" } else { "uint64_t" }.into(),
        Rank::Char if signed => "signed char",
        Rank::Char => "char",
        Rank::Short => "short",
        Rank::Int => "int",
        Rank::Long => "long",
        Rank::LongLong => "long long",
    };
    format!("{}{name}", if signed { "" } else { "unsigned " })
}
