//! The tables by which the runtime copies objects into structs, and the calls that use them.

use itertools::Itertools;
use kernlift_ir::{self as ir, ObjectMember, Objects, Program, RecordId, VarId};
use kernlift_kir::{Expr, Item, Stmt, expr, items};

use super::{Bridge, java_type, type_letter};
use crate::names::identifier;

/// The objects behind a variable, and the dimensions of their array, which are 0 for one object.
#[derive(Clone, Copy)]
pub struct Held<'a> {
    class: Class<'a>,
    dimensions: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Class<'a> {
    Struct(RecordId),
    /// With the JVM's letter for its numbers, and their size.
    Atomic(&'a str, char, u64),
}

fn innermost(ty: &ir::Type) -> &ir::Type {
    ty.pointee().map_or(ty, innermost)
}

impl<'a> Held<'a> {
    pub fn of(program: &'a Program, var: VarId) -> Option<Held<'a>> {
        let (objects, ty) = (&program.bindings()?.objects, &program[var].ty);
        let (_, letter, dimensions) = java_type(ty);
        Some(match objects.atomics.get(&var) {
            Some(atomic) => Held {
                class: Class::Atomic(&atomic.class, letter, program.layout(innermost(ty))?.size),
                dimensions: atomic.is_array.into(),
            },
            None => Held {
                class: Class::Struct(innermost(ty).record()?),
                dimensions: if objects.singles.contains(&var) { 0 } else { dimensions },
            },
        })
    }
}

fn flags(all: &[(bool, &str)]) -> Expr {
    let set = all.iter().filter(|(is_set, _)| *is_set);
    let names = set.map(|(_, name)| Expr::from(format!("KERNLIFT_JAVA_{name}")));
    names.reduce(|before, next| before.binary(ir::BinaryOp::BitOr, next)).unwrap_or(0.into())
}

impl<'a> Bridge<'a> {
    fn objects(&self) -> &'a Objects {
        &self.program.bindings().expect("a bridge is for Java").objects
    }

    /// The classes of the launcher's arguments, each after those of its fields.
    fn classes(&self) -> Vec<Class<'a>> {
        fn add<'a>(program: &Program, class: Class<'a>, all: &mut Vec<Class<'a>>) {
            if let Class::Struct(record) = class {
                let inner = program[record].fields.iter().filter_map(|field| field.ty.record());
                inner.for_each(|inner| add(program, Class::Struct(inner), all));
            }
            all.push(class);
        }
        let mut all = Vec::new();
        for root in &self.signature.roots {
            let length = self.program.length_of(root.var);
            let var = length.map_or(root.var, |(array, _)| array);
            let is_copied = length.is_none_or(|(_, depth)| depth > 0)
                && self.given().any(|variable| variable.var == var);
            if let Some(held) = Held::of(self.program, var).filter(|_| is_copied) {
                add(self.program, held.class, &mut all);
            }
        }
        all.into_iter().unique().collect()
    }

    /// Whether the runtime looks up fields by their names.
    pub(super) fn copies_objects(&self) -> bool {
        self.classes().iter().any(|class| matches!(class, Class::Struct(_)))
    }

    fn table_name(&self, class: Class) -> String {
        let name = |class: Class<'_>| match class {
            Class::Struct(record) => identifier(&self.objects().classes[&record].name),
            Class::Atomic(name, ..) => name.to_owned(),
        };
        let before = self.classes().into_iter().take_while(|other| *other != class);
        match before.filter(|other| name(*other) == name(class)).count() {
            0 => format!("kernlift_class_{}", name(class)),
            namesakes => format!("kernlift_class{}_{}", namesakes + 1, name(class)),
        }
    }

    fn rows(&self, record: RecordId) -> Vec<Expr> {
        let (class, found) = (&self.objects().classes[&record], &self.program[record]);
        let flags = flags(&[
            (class.is_in_place, "IN_PLACE"),
            (class.is_changed, "CHANGED"),
            (class.is_nullable, "NULLABLE"),
            (class.is_exact, "EXACT"),
            (class.may_repeat, "REPEATED"),
        ]);
        let size = found.layout.as_ref().map_or(0, |layout| layout.size);
        let first =
            Expr::call("KERNLIFT_JAVA_CLASS", [Expr::text(&class.name), size.into(), flags]);
        let members = class.members.iter().zip(&found.fields).map(|(member, field)| {
            let offset = Expr::from(field.offset);
            let (owner, name) = match member {
                ObjectMember::Field { owner, name } => (Expr::text(owner), Expr::text(name)),
                ObjectMember::Length => return Expr::call("KERNLIFT_JAVA_LENGTH", [offset]),
                ObjectMember::Identity => return Expr::call("KERNLIFT_JAVA_IDENTITY", [offset]),
            };
            let (row, kind) = match (field.ty.record(), java_type(&field.ty)) {
                (Some(inner), _) => ("OBJECT_FIELD", self.table_name(Class::Struct(inner)).into()),
                (_, (_, letter, 0)) => ("FIELD", type_letter(letter)),
                (_, (_, letter, _)) => ("ARRAY_FIELD", type_letter(letter)),
            };
            Expr::call(format!("KERNLIFT_JAVA_{row}"), [owner, name, kind, offset])
        });
        [first].into_iter().chain(members).chain(["KERNLIFT_JAVA_END".into()]).collect()
    }

    pub(super) fn class_tables(&self) -> Vec<Item> {
        let tables = self.classes().into_iter().flat_map(|class| {
            let rows = match class {
                Class::Struct(record) => self.rows(record),
                Class::Atomic(name, letter, size) => {
                    let flags = flags(&[(self.objects().only_adds, "ADDED_TO")]);
                    let arguments = [Expr::text(name), type_letter(letter), size.into(), flags];
                    vec![Expr::call("KERNLIFT_JAVA_ATOMIC", arguments)]
                }
            };
            items!(
                "static const kernlift_java_member $name[] = $rows;",
                name = self.table_name(class),
                rows = Expr::Table(rows)
            )
        });
        tables.collect()
    }

    /// The copy of the objects that are `given` under a name, or their lengths at a `depth`.
    pub(super) fn held_value(
        &self,
        Held { class, dimensions }: Held,
        given: [Expr; 2],
        depth: Option<usize>,
        direction: &str,
    ) -> Expr {
        let (given, table) = (given.to_vec(), self.table_name(class));
        match depth {
            None => expr!(
                "kernlift_java_objects($given, $table, $dimensions, $direction)",
                given,
                table,
                dimensions,
                direction
            ),
            Some(0) => expr!("kernlift_java_object_count($given, $dimensions)", given, dimensions),
            Some(depth) => expr!(
                "kernlift_java_object_lengths($given, $table, $dimensions, $depth)",
                given,
                table,
                dimensions,
                depth
            ),
        }
    }

    /// Tells the runtime of the objects whose fields the guard has read itself.
    pub(super) fn outsiders(&self) -> Vec<Stmt> {
        let all = self.given().filter(|variable| self.objects().outsiders.contains(&variable.var));
        let calls = all.map(|variable| {
            let given = [format!("java_{}", variable.name).into(), Expr::text(variable.spelling)];
            Expr::call("kernlift_java_outsider", given).into()
        });
        calls.collect()
    }
}
