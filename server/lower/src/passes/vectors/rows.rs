//! Unroll and jam: several rows of vectors go through the inner loops together. They share what they
//! load alike, and each one's sum is added to while the others' are under way.

use std::collections::BTreeSet;

use kernlift_kir::{Expr, Stmt, Type, Variable, expr};

use super::types::File;
use super::unrolled;

/// With two registers to a vector, this many rows leave half of the sixteen free.
pub const ROWS: u32 = 4;
/// More variables than this for each row would not stay in registers.
const MOST_CARRIED: usize = 2;

struct Jam<'a> {
    /// The level's index, and the counter of loops over the rows.
    index: &'a str,
    row: &'a str,
    /// The variables of which each row has its own, and the index.
    own: BTreeSet<String>,
}

/// The variable that a place lies in or is reached through.
fn root(place: &Expr) -> Option<&str> {
    place.name().or_else(|| root(place.operands().first()?))
}

fn changed(stmt: &Stmt, names: &mut BTreeSet<String>) {
    names.extend(stmt.declared().into_iter().map(str::to_owned));
    let (exprs, bodies) = stmt.children();
    for expr in exprs {
        expr.clone().rewrite(&mut |node| {
            let place = match &*node {
                Expr::Assign(_, place, _) | Expr::Step { target: place, .. } => Some(&**place),
                Expr::Call(name, arguments) if name.starts_with("vstore") => arguments.last(),
                Expr::Call(name, arguments)
                    if matches!(&**name, "KERNLIFT_STORE_LANES" | "KERNLIFT_SCATTER") =>
                {
                    arguments.get(1)
                }
                Expr::Call(name, arguments)
                    if matches!(&**name, "KERNLIFT_LOAD_LANES" | "KERNLIFT_GATHER") =>
                {
                    arguments.first()
                }
                _ => None,
            };
            names.extend(place.map(|place| root(place).unwrap_or_default().to_owned()));
        });
    }
    bodies.into_iter().flatten().for_each(|inner| changed(inner, names));
}

impl Jam<'_> {
    fn differs(&self, stmt: &Stmt) -> bool {
        self.own
            .iter()
            .any(|name| stmt.mentions(name) || stmt.any(&|it| it.declared().contains(&&**name)))
    }

    /// Whether all rows take the same way through a loop or a branch.
    fn is_shared(&self, stmt: &Stmt) -> bool {
        let mut head = stmt.clone();
        match &mut head {
            Stmt::For(code) => code.body.clear(),
            Stmt::If { yes, no, .. } => (*yes, *no) = Default::default(),
            Stmt::Block(_) | Stmt::Unrolled(..) => return true,
            _ => return false,
        }
        !self.differs(&head)
    }

    fn find_own(&mut self, body: &[Stmt]) {
        for stmt in body {
            if self.is_shared(stmt) {
                stmt.children().1.into_iter().for_each(|inner| self.find_own(inner));
            } else if self.differs(stmt) {
                changed(stmt, &mut self.own);
            }
        }
    }

    /// One row's statement, in which only the variables in `hoisted` become items of arrays.
    fn of_row(&self, mut stmt: Stmt, hoisted: &[String]) -> Stmt {
        stmt.rewrite_exprs(&mut |node| match node.name() {
            Some(name) if name == self.index => {
                *node = expr!("KERNLIFT_ROW($name, $row)", name, row = self.row);
            }
            Some(name) if hoisted.iter().any(|own| own == name) => {
                *node = node.clone().item(self.row)
            }
            _ => {}
        });
        stmt
    }

    fn jammed(&self, body: &[Stmt], mut hoisted: Vec<String>) -> Option<Vec<Stmt>> {
        let mut all = Vec::new();
        let is_each = |stmt: &Stmt| self.differs(stmt) && !self.is_shared(stmt);
        for run in body.chunk_by(|first, second| is_each(first) && is_each(second)) {
            if !is_each(&run[0]) {
                let mut stmt = run[0].clone();
                for inner in stmt.children_mut().1 {
                    *inner = self.jammed(inner, hoisted.clone())?;
                }
                all.push(stmt);
                continue;
            }
            let mut each = Vec::new();
            for stmt in run {
                let stmt = match stmt.clone() {
                    Stmt::Declare(Variable { name, ty, value, .. }) => {
                        all.push(Variable::new(ty.with_const(false).array(ROWS), &name).into());
                        hoisted.push(name.clone());
                        value.map(|value| Expr::from(name).assign(value).into())
                    }
                    stmt if stmt.any(&|inner| inner.is_jump()) => return None,
                    stmt => Some(stmt),
                };
                each.extend(stmt.map(|stmt| self.of_row(stmt, &hoisted)));
            }
            all.extend((!each.is_empty()).then(|| unrolled(self.row, ROWS, each)));
        }
        Some(all)
    }
}

/// The body for `ROWS` rows from `index` on, if that is safe and likely to pay. At the end of a chunk,
/// the spare rows repeat the first one's work. They store nothing, so all stores have to come last.
/// `packed` declares what the rows may fill together.
pub fn in_rows(
    file: File,
    body: &[Stmt],
    index: &str,
    row: &str,
    packed: &[Stmt],
) -> Option<Vec<Stmt>> {
    let (work, ending) = body.split_at(body.iter().rposition(Stmt::is_loop)? + 1);
    let mut jam = Jam { index, row, own: BTreeSet::from([index.to_owned()]) };
    let mut known = 0;
    while known < jam.own.len() {
        known = jam.own.len();
        jam.find_own(work);
    }
    let (mut set, mut carried) = (BTreeSet::new(), BTreeSet::new());
    work.iter().for_each(|stmt| changed(stmt, &mut set));
    work.iter().filter(|stmt| stmt.is_loop()).for_each(|stmt| changed(stmt, &mut carried));
    let is_declared =
        |name: &str| work.iter().any(|stmt| stmt.any(&|it| it.declared().contains(&name)));
    let is_packing =
        |name: &str| packed.iter().any(|it| it.declared() == [name]) && !jam.own.contains(name);
    let variables = work.iter().filter_map(|stmt| match stmt {
        Stmt::Declare(variable) if jam.own.contains(&variable.name) => Some(variable),
        _ => None,
    });
    let is_vector = |ty: &Type| file.number(ty).is_none();
    let vectors = variables.clone().filter(|it| carried.contains(&it.name) && is_vector(&it.ty));
    let is_shared = work.iter().all(|stmt| !stmt.is_loop() || jam.is_shared(stmt));
    if !is_shared
        || !(1..=MOST_CARRIED).contains(&vectors.count())
        || !set.iter().all(|name| is_declared(name) || is_packing(name))
    {
        return None;
    }
    // What the ending changes of the shared variables, each row would change again.
    let mut changed_last = BTreeSet::new();
    ending.iter().for_each(|stmt| changed(stmt, &mut changed_last));
    if changed_last.iter().any(|name| {
        set.contains(name)
            && !jam.own.contains(name)
            && work.iter().any(|stmt| stmt.declared().contains(&&**name))
    }) {
        return None;
    }
    let hoisted = Vec::from_iter(variables.map(|variable| variable.name.clone()));
    let ending = ending.iter().map(|stmt| jam.of_row(stmt.clone(), &hoisted)).collect();
    let ending = Stmt::when(expr!("KERNLIFT_HAS_ROW($index, $row)", index, row), ending);
    Some([jam.jammed(work, Vec::new())?, vec![unrolled(row, ROWS, vec![ending])]].concat())
}
