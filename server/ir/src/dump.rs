//! A compact notation for the IR, with every operation in parentheses.

use itertools::Itertools;

use crate::{
    Assertion, Builtin, Expr, ExprKind, FloatType, Initializer, Length, Loop, Origin, Program,
    Rank, Stmt, StmtKind, Type, TypeKind, UnaryOp,
};

pub struct Dump<'a>(pub &'a Program);

impl Dump<'_> {
    /// Arithmetic types are spelled as in C.
    pub fn ty(&self, ty: &Type) -> String {
        let name = match &*ty.kind {
            TypeKind::Void => "void".into(),
            TypeKind::Int(int) => match (int.rank, if int.signed { "" } else { "unsigned " }) {
                (Rank::Bool, _) => "_Bool".into(),
                (Rank::PlainChar, _) => "char".into(),
                (Rank::Char, "") => "signed char".into(),
                (Rank::LongLong, sign) => format!("{sign}long long"),
                (rank, sign) => format!("{sign}{rank:?}").to_lowercase(),
            },
            TypeKind::Float(FloatType::Single) => "float".into(),
            TypeKind::Float(FloatType::Double) => "double".into(),
            TypeKind::Pointer(pointee) => format!("*{}", self.ty(pointee)),
            TypeKind::Array(item, Length::Fixed { count, .. }) => {
                format!("[{count}]{}", self.ty(item))
            }
            TypeKind::Array(item, Length::Variable(size)) => {
                format!("[{}]{}", self.expr(size), self.ty(item))
            }
            TypeKind::Array(item, Length::Unknown) => format!("[]{}", self.ty(item)),
            TypeKind::Record(record) => format!("struct#{}", record.0),
            TypeKind::Unsupported(phrase) => format!("?{phrase}"),
        };
        if ty.is_const { format!("const {name}") } else { name }
    }

    fn list(&self, exprs: &[Expr]) -> String {
        exprs.iter().map(|expr| self.expr(expr)).join(", ")
    }

    pub fn expr(&self, expr: &Expr) -> String {
        let show = |inner| self.expr(inner);
        let text = match &expr.kind {
            ExprKind::Int { value, .. } => value.to_string(),
            ExprKind::Float { value, .. } => format!("{value:?}"),
            ExprKind::Null => "null".into(),
            ExprKind::Var(var) => self.0[*var].name.clone(),
            ExprKind::Index(base, index) => format!("{}[{}]", show(base), show(index)),
            ExprKind::Deref(pointer) => format!("(*{})", show(pointer)),
            ExprKind::Member(base, index) => format!("{}.{index}", show(base)),
            ExprKind::AddressOf(place) => format!("(&{})", show(place)),
            ExprKind::Decay(array) => format!("^{}", show(array)),
            ExprKind::Convert { operand, implicit: true } => {
                format!("{}({})", self.ty(&expr.ty), show(operand))
            }
            ExprKind::Convert { operand, .. } => {
                format!("(({}){})", self.ty(&expr.ty), show(operand))
            }
            ExprKind::Unary(UnaryOp::Negate, operand) => format!("(-{})", show(operand)),
            ExprKind::Unary(UnaryOp::Not, operand) => format!("(!{})", show(operand)),
            ExprKind::Unary(UnaryOp::Complement, operand) => format!("(~{})", show(operand)),
            ExprKind::Binary(op, a, b) => format!("({} {} {})", show(a), op.symbol(), show(b)),
            ExprKind::Choice(test, a, b) => format!("({} ? {} : {})", show(test), show(a), show(b)),
            ExprKind::Assign(target, value) => format!("{} = {}", show(target), show(value)),
            ExprKind::Update { op, target, value, working } => {
                format!("{} {}=<{}> {}", show(target), op.symbol(), self.ty(working), show(value))
            }
            ExprKind::Step { op, target, prefix: true } => {
                format!("({}{})", op.symbol().repeat(2), show(target))
            }
            ExprKind::Step { op, target, .. } => {
                format!("({}{})", show(target), op.symbol().repeat(2))
            }
            ExprKind::Call(function, arguments) => {
                format!("{}({})", self.0[*function].name, self.list(arguments))
            }
            ExprKind::Builtin(Builtin::Math(function, _), arguments) => {
                format!("{}<{}>({})", function.name, self.ty(&expr.ty), self.list(arguments))
            }
            ExprKind::Builtin(builtin, arguments) => {
                format!("{builtin:?}({})", self.list(arguments))
            }
            ExprKind::Literal(initializer) => self.initializer(initializer),
            ExprKind::Unsupported(found) => self.unsupported(found),
        };
        expr.origins.iter().rev().fold(text, |text, origin| match origin {
            Origin::Constant(name) | Origin::Macro { name, .. } => format!("{name}:{text}"),
            Origin::Argument(index) => format!("${index}:{text}"),
        })
    }

    fn unsupported(&self, found: &crate::Unsupported) -> String {
        format!("?<{}>", found.mentions.iter().map(|&var| &self.0[var].name).join(" "))
    }

    pub fn initializer(&self, initializer: &Initializer) -> String {
        match initializer {
            Initializer::Value(value) => self.expr(value),
            Initializer::List(items) => {
                let item = |item: &Option<_>| {
                    item.as_ref().map_or("_".into(), |item| self.initializer(item))
                };
                format!("{{{}}}", items.iter().map(item).join(", "))
            }
        }
    }

    pub fn stmts(&self, body: &[Stmt]) -> String {
        body.iter()
            .filter(|stmt| !matches!(stmt.kind, StmtKind::Empty))
            .map(|stmt| self.stmt(stmt))
            .join(" ")
    }

    fn assertion(&self, assertion: &Assertion) -> String {
        match assertion {
            Assertion::Independent(_) => "independent ".into(),
            Assertion::Malformed(..) => "malformed ".into(),
            Assertion::Runs(runs) => format!("runs of {} ", runs.length),
            Assertion::Ahead { .. } => "ahead ".into(),
            Assertion::Directed(_) => "directed ".into(),
            Assertion::Extent(section) => {
                let crate::Section { pointer, first, count, .. } = &**section;
                format!("{}[{}:{}] ", self.expr(pointer), self.expr(first), self.expr(count))
            }
        }
    }

    /// The same as [`Dump::stmt`], but with a line for each statement, indented in loops and branches.
    pub fn lines(&self, stmt: &Stmt) -> String {
        let inside =
            |body: &Stmt| self.lines(body).lines().map(|line| format!("    {line}\n")).join("");
        match &stmt.kind {
            StmtKind::Block(body) => body.iter().map(|child| self.lines(child)).join(""),
            StmtKind::Loop(found) => format!("{}\n{}", self.header(found), inside(&found.body)),
            StmtKind::If { condition, yes, no } => {
                let no = no.iter().map(|no| format!("else\n{}", inside(no))).join("");
                format!("if {}\n{}{no}", self.expr(condition), inside(yes))
            }
            _ => self.stmt(stmt) + "\n",
        }
    }

    fn header(&self, found: &Loop) -> String {
        format!(
            "{}{:?}({}|{}|{})",
            found.assertions.iter().map(|assertion| self.assertion(assertion)).join(""),
            found.kind,
            self.stmts(found.init.as_slice()),
            self.list(found.condition.as_slice()),
            self.list(found.step.as_slice()),
        )
    }

    pub fn stmt(&self, stmt: &Stmt) -> String {
        let optional = |expr: &Option<Expr>| self.list(expr.as_slice());
        match &stmt.kind {
            StmtKind::Empty => ";".into(),
            StmtKind::Expr(expr) => format!("{};", self.expr(expr)),
            StmtKind::Declare(declarations) => {
                let mut each = declarations.iter().map(|found| {
                    let var = &self.0[found.var];
                    let value = found
                        .initializer
                        .iter()
                        .map(|value| format!(" = {}", self.initializer(value)))
                        .join("");
                    format!("{}: {}{value};", var.name, self.ty(&var.ty))
                });
                each.join(" ")
            }
            StmtKind::Block(body) => format!("{{ {} }}", self.stmts(body)),
            StmtKind::If { condition, yes, no } => {
                let no = no.iter().map(|no| format!(" else {}", self.stmt(no))).join("");
                format!("(if {} {}{no})", self.expr(condition), self.stmt(yes))
            }
            StmtKind::Loop(found) => format!("{} {}", self.header(found), self.stmt(&found.body)),
            StmtKind::Switch { selector, cases } => {
                let mut cases = cases.iter().map(|case| {
                    format!(
                        "[{}] {}",
                        case.labels.iter().map(optional).join("|"),
                        self.stmts(&case.body)
                    )
                });
                format!("(switch {} {})", self.expr(selector), cases.join(" "))
            }
            StmtKind::Break => "break;".into(),
            StmtKind::Continue => "continue;".into(),
            StmtKind::Return(value) => format!("return {};", optional(value)),
            StmtKind::Goto(label) => format!("goto {label};"),
            StmtKind::Labeled(label, body) => format!("{label}: {}", self.stmt(body)),
            StmtKind::Extracted(name, body) => format!("{name} or {}", self.stmt(body)),
            StmtKind::Unsupported(found) => self.unsupported(found),
        }
    }
}
