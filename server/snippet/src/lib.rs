//! A few lines of C or Java as IR, for the tests of single stages. The function in question is `f`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernlift_ir::{FunctionSite, Program, SourceFile, Stmt};

/// A project of one file.
struct Alone(SourceFile);

impl Alone {
    fn new(name: &str, text: &str) -> Alone {
        Alone(SourceFile { path: Path::new("/snippet").join(name), bytes: text.as_bytes().into() })
    }

    fn bytes(&self, path: &Path) -> Option<Arc<[u8]>> {
        (path == self.0.path).then(|| self.0.bytes.clone())
    }
}

impl kernlift_c::Sources for Alone {
    fn read(&self, path: &Path) -> Option<Arc<[u8]>> {
        self.bytes(path)
    }

    fn flags(&self, _: &Path) -> kernlift_c::Flags {
        kernlift_c::Flags::parse(&[], Path::new("/snippet"))
    }

    fn companions(&self, _: &Path) -> Vec<PathBuf> {
        Vec::new()
    }
}

impl kernlift_java::Files for Alone {
    fn read(&self, path: &Path) -> Option<Arc<[u8]>> {
        self.bytes(path)
    }

    fn neighbours(&self, _: &Path) -> Vec<PathBuf> {
        Vec::new()
    }
}

fn position_of_f(functions: &[FunctionSite]) -> usize {
    functions.iter().position(|site| site.name == "f").expect("there is a function f")
}

/// Lowers a C file, with all that `f` calls.
pub fn c(text: &str) -> Program {
    let project = Alone::new("a.c", text);
    let unit = kernlift_c::Unit::parse(&project.0.path, &project).expect("it is C");
    let at = position_of_f(unit.functions());
    unit.lower_with_block(at, Some(unit.functions()[at].span), &project).program
}

/// The same for the members of a Java class.
pub fn java(members: &str) -> Program {
    let project = Alone::new("A.java", &format!("class A {{ {members} }}"));
    let unit = kernlift_java::Unit::parse(project.0.clone()).expect("it is Java");
    let at = position_of_f(unit.functions());
    unit.lower(at, Some(unit.functions()[at].span), &project).program
}

/// The C function `f` with these statements. It has the sizes `n`, `m` and `k`, the numbers `a`,
/// `b` and `c`, and the integers `p` and `q`.
pub fn c_body(statements: &str) -> Program {
    let parameters = "int n, int m, int k, float *a, float *b, float *c, int *p, int *q";
    c(&format!("#include <math.h>\nfloat f({parameters}) {{ {statements} }}"))
}

/// Each of `cases`, with what `judge` says of it on the lines below.
pub fn table(cases: &[&str], judge: impl Fn(&str) -> String) -> String {
    let row = |case: &&str| {
        let verdict: String = judge(case).lines().map(|line| format!("    {line}\n")).collect();
        format!("{case}\n{verdict}")
    };
    cases.iter().map(row).collect()
}

pub fn body(program: &Program) -> &Stmt {
    program.body(program.entry).expect("f is defined")
}

/// The first loop in `f`.
pub fn first_loop(program: &Program) -> &Stmt {
    let mut first = None;
    body(program).walk(&mut |stmt| first = first.or(stmt.as_loop().map(|_| stmt)));
    first.expect("f has a loop")
}
