//! The types, declarations and functions of the text form.

use super::{Fragment, Template, Token};
use crate::{
    AddressSpace, Comment, Expr, FloatType, Function, IntType, Item, Rank, Role, Storage, Struct,
    Type, TypeKind, Variable,
};

const TYPE_WORDS: &str =
    "const @global @local void char int long unsigned float double bool size_t union";

impl Template {
    pub(super) fn begins_type(&self, ahead: usize) -> bool {
        matches!(self.peek(ahead), Token::Fragment(Fragment::Type(_)))
            || TYPE_WORDS.split(' ').any(|word| word == self.spelling(ahead))
    }

    fn is_name(&self, ahead: usize) -> bool {
        matches!(self.peek(ahead), Token::Word(_) | Token::Fragment(Fragment::Expr(Expr::Name(_))))
    }

    pub(super) fn begins_declaration(&self) -> bool {
        self.begins_type(0)
            || (self.is_name(0) && self.is_name(1))
            || matches!(self.spelling(0), "static" | "@shared")
    }

    fn arithmetic_type(&mut self) -> Option<TypeKind> {
        let signed = !self.accept("unsigned");
        let (rank, bits) = if self.accept("long") {
            (if self.accept("long") { Rank::LongLong } else { Rank::Long }, 64)
        } else if self.accept("char") {
            (Rank::PlainChar, 8)
        } else if self.accept("int") || !signed {
            (Rank::Int, 32)
        } else {
            let floats = [("float", FloatType::Single), ("double", FloatType::Double)];
            let float = floats.into_iter().find(|(word, _)| self.accept(word))?;
            return Some(TypeKind::Float(float.1));
        };
        Some(TypeKind::Int(IntType { rank, bits, signed }))
    }

    fn fields(&mut self) -> Vec<Variable> {
        let mut fields = Vec::new();
        self.expect("{");
        while !self.accept("}") {
            fields.extend(self.declaration());
        }
        fields
    }

    /// The words before a declarator.
    fn base_type(&mut self) -> Type {
        let spaces = [("@global", AddressSpace::Global), ("@local", AddressSpace::Local)];
        let space = spaces.into_iter().find(|(word, _)| self.accept(word));
        let is_const = self.accept("const");
        let mut ty = match self.arithmetic_type() {
            Some(kind) => kind.into(),
            None if self.accept("void") => Type::void(),
            None if self.accept("union") => TypeKind::Union(self.fields()).into(),
            None => match self.advance() {
                Token::Fragment(Fragment::Type(ty)) => ty,
                Token::Word(name) => Type::named(name),
                _ => self.fail("a type before that"),
            },
        };
        if is_const {
            ty = ty.with_const(true);
        }
        space.into_iter().fold(ty, |ty, (_, space)| ty.in_space(space))
    }

    fn pointers(&mut self, mut ty: Type) -> Type {
        while self.accept("*") {
            ty = ty.pointer().with_const(self.accept("const"));
        }
        ty
    }

    pub(super) fn type_name(&mut self) -> Type {
        let base = self.base_type();
        self.pointers(base)
    }

    fn dimensions(&mut self, item: Type) -> Type {
        if !self.accept("[") {
            return item;
        }
        let length = (self.spelling(0) != "]").then(|| self.expr().into());
        self.expect("]");
        TypeKind::Array(self.dimensions(item).into(), length).into()
    }

    fn declarator(&mut self, base: Type) -> Variable {
        let (ty, name) = (self.pointers(base), self.word());
        Variable::new(self.dimensions(ty), name)
    }

    pub(super) fn parameter(&mut self) -> Variable {
        let base = self.base_type();
        self.declarator(base)
    }

    /// With its semicolon.
    pub(super) fn declaration(&mut self) -> Vec<Variable> {
        let storages = [("static", Storage::Static), ("@shared", Storage::Shared)];
        let storage = storages.into_iter().find(|(word, _)| self.accept(word));
        let storage = storage.map_or(Storage::Automatic, |(_, storage)| storage);
        let (base, mut variables) = (self.base_type(), Vec::new());
        while variables.is_empty() || self.accept(",") {
            let variable = self.declarator(base.clone());
            let value = self.accept("=").then(|| self.assignment());
            variables.push(Variable { value, storage, ..variable });
        }
        self.expect(";");
        variables
    }

    fn function(&mut self, role: Role) -> Function {
        let (result, name, mut parameters) = (self.type_name(), self.word(), Vec::new());
        self.expect("(");
        while !self.accept(")") {
            if let Token::Fragment(Fragment::Parameters(given)) = self.peek(0) {
                parameters.extend(given.iter().cloned());
                self.advance();
            } else {
                parameters.push(self.parameter());
            }
            self.accept(",");
        }
        Function::new(role, result, name, parameters, self.body())
    }

    pub(super) fn items(&mut self) -> Vec<Item> {
        let roles = [
            ("@kernel", Role::Kernel("KERNLIFT_GROUP".into())),
            ("@device", Role::Device),
            ("@portable", Role::Portable),
            ("@host", Role::Host),
        ];
        let mut items = Vec::new();
        while *self.peek(0) != Token::End {
            let mut comments = Vec::new();
            if let Token::Note(text) = self.peek(0) {
                comments.push(Comment::Note(text.clone()));
                self.advance();
            }
            if let Some((_, role)) = roles.iter().find(|(word, _)| self.accept(word)) {
                items.push(Function { comments, ..self.function(role.clone()) }.into());
                continue;
            }
            items.extend(comments.into_iter().map(Item::Comment));
            if self.accept("typedef") {
                self.expect("struct");
                let (fields, typedef) = (self.fields(), Some(self.word()));
                self.expect(";");
                items.push(Item::Struct(Struct { tag: None, typedef, fields }));
            } else {
                items.extend(self.declaration().into_iter().map(Item::Variable));
            }
        }
        items
    }
}
