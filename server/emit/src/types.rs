//! Types, and C's declarators.

use kernlift_kir::{AddressSpace, FloatType, Storage, Type, TypeKind, Variable};

use crate::{Doc, Printer};

impl<'a> Printer<'a> {
    /// The words of the base type, and the parts of the declarator before and after a name.
    fn declarator(self, ty: &Type, before: String, after: String) -> [String; 3] {
        let constant = if ty.is_const { "const " } else { "" };
        let base = match &ty.kind {
            TypeKind::Pointer { target, is_restrict } => {
                let restrict = if *is_restrict { self.dialect.restrict } else { "" };
                let pointer = format!("*{constant}{restrict}{before}");
                return match target.kind {
                    TypeKind::Array(..) | TypeKind::Function { .. } => {
                        self.declarator(target, format!("({pointer}"), after + ")")
                    }
                    _ => self.declarator(target, pointer, after),
                };
            }
            TypeKind::Array(item, length) => {
                let length = length.as_ref().map(|length| self.on_one_line(self.argument(length)));
                return self.declarator(
                    item,
                    before,
                    format!("{after}[{}]", length.unwrap_or_default()),
                );
            }
            TypeKind::Function { result, parameters, is_variadic } => {
                let types = parameters.iter().map(|ty| self.on_one_line(self.declaration(ty, "")));
                let list = Vec::from_iter(types.chain(is_variadic.then(|| "...".to_owned())));
                let list = if list.is_empty() { "void".to_owned() } else { list.join(", ") };
                return self.declarator(result, before, format!("{after}({list})"));
            }
            TypeKind::Void => "void".to_owned(),
            TypeKind::Int(int) => self.dialect.integer(*int).to_owned(),
            TypeKind::Float(FloatType::Single) => "float".to_owned(),
            TypeKind::Float(FloatType::Double) => "double".to_owned(),
            TypeKind::Named(name) => name.clone(),
            TypeKind::Struct(tag) => format!("struct {tag}"),
            TypeKind::Union(fields) => {
                let fields =
                    fields.iter().map(|field| self.on_one_line(self.variable(field)) + "; ");
                format!("union {{ {}}}", fields.collect::<String>())
            }
        };
        let space = match ty.space {
            AddressSpace::Private => "",
            AddressSpace::Global => self.dialect.global,
            AddressSpace::Local => self.dialect.local,
        };
        [format!("{space}{constant}{base}"), before, after]
    }

    /// What stands before and after a name of this type.
    pub(crate) fn around_name(self, ty: &Type) -> (String, String) {
        let [base, before, after] = self.declarator(ty, String::new(), String::new());
        (format!("{base} {before}"), after)
    }

    /// `name` may be empty.
    pub(crate) fn declaration(self, ty: &Type, name: &str) -> Doc<'a> {
        let (before, after) = self.around_name(ty);
        self.text(format!("{before}{name}{after}").trim_end())
    }

    fn initialised(self, declared: Doc<'a>, variable: &Variable) -> Doc<'a> {
        match &variable.value {
            Some(value) => self.assignment(declared, "=", value),
            None => declared,
        }
    }

    pub(crate) fn variable(self, variable: &Variable) -> Doc<'a> {
        let declared = self.declaration(&variable.ty, &variable.name);
        let declared = match variable.storage {
            Storage::Automatic => declared,
            Storage::Static => self.text("static ").append(declared),
            Storage::ThreadLocal => self.text("static KERNLIFT_THREAD_LOCAL ").append(declared),
            Storage::Shared => self.text(self.dialect.shared).append(declared),
            Storage::Weak => {
                self.text("extern ").append(declared).append(" __attribute__((__weak__))")
            }
        };
        self.initialised(declared, variable)
    }

    /// Variables of one base type, in one declaration.
    pub(crate) fn variables(self, variables: &[&Variable]) -> Doc<'a> {
        let others = variables[1..].iter().map(|variable| {
            let [_, before, after] = self.declarator(&variable.ty, String::new(), String::new());
            self.initialised(self.text(before + &variable.name + &after), variable)
        });
        self.separated([self.variable(variables[0])].into_iter().chain(others), ",")
    }
}
