use kernlift_emit::{Dialect, WIDTH, file};
use kernlift_kir::{
    BinaryOp, Comment, Expr, FloatType, Function, IntType, Item, Role, Stmt, Type, TypeKind,
    Variable, expr, items, stmts, ty,
};

fn in_c(expr: &Expr) -> String {
    kernlift_emit::expr(expr, &Dialect::C)
}

fn body(statements: Vec<Stmt>) -> String {
    let function = Function::new(Role::Public, Type::void(), "f", Vec::new(), statements);
    let text = file(&[function.into()], &Dialect::C);
    let lines = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("    ")));
    lines.join("\n")
}

#[test]
fn parentheses_stand_where_c_or_a_warning_needs_them() {
    macro_rules! stays {
        ($($text:literal)*) => { $(assert_eq!(in_c(&expr!($text)), $text);)* };
    }
    stays! {
        "a - (b - c) - d" "a + (b + c)" "(a + b) * c" "a || (b && c)" "(a + b) << c" "(a & b) | c"
        "(!a) == b" "(a < b) == c" "-(-a)" "-(--a)" "(*p)[1]" "p->x[2].y" "(*p)++" "*p++"
        "(a = b) ? (c, d) : e ? f : g" "(a ? b : c) ? d : e" "f((a, b), c = d)" "sizeof *p + sizeof(int)"
        "(float)(a + b) * -c" "((const int *)p)[i]"
    }
    assert_eq!(in_c(&expr!("((a * b)) + &*c")), "a * b + c");
}

#[test]
fn a_dialect_is_only_a_spelling() {
    let kernel = items!(
        "@kernel void k(@global unsigned long long *x) {
            @shared $flag seen[2] = $zeros;
            @atomic_add(&x[@local_id(1)], $root);
            @barrier();
        }",
        flag = Type::from(IntType::BOOL),
        zeros = Expr::Zeros,
        root = Expr::Math("sqrt", FloatType::Single, vec![Expr::int("-2", IntType::LONG_LONG)])
    );
    assert_eq!(
        file(&kernel, &Dialect::OPENCL),
        "__kernel void k(__global ulong *x) {
    __local uchar seen[2] = {0};
    atomic_add(&x[get_local_id(1)], sqrt(-2L));
    barrier(CLK_LOCAL_MEM_FENCE);
}
"
    );
    assert_eq!(
        file(&kernel, &Dialect::CUDA),
        "static __global__ void __launch_bounds__(KERNLIFT_GROUP)
k(unsigned long long *x) {
    __shared__ bool seen[2] = {};
    atomicAdd(&x[threadIdx.y], sqrtf(-2LL));
    __syncthreads();
}
"
    );
}

#[test]
fn declarators_wrap_around_their_names() {
    let callback = TypeKind::Function {
        result: ty!("char *").into(),
        parameters: vec![ty!("int")],
        is_variadic: true,
    };
    let variables = [
        Variable::new(ty!("const float").array(3).pointer().with_const(true), "row"),
        Variable::new(ty!("int *").array(2), "pointers"),
        Variable::new(Type::from(callback).pointer(), "call"),
    ];
    assert_eq!(
        body(variables.map(Stmt::Declare).into()),
        "const float (*const row)[3];\nint *pointers[2];\nchar *(*call)(int, ...);"
    );
}

#[test]
fn no_else_dangles() {
    assert_eq!(
        body(stmts!(
            "if (a) { while (b) if (c) x = 1; } else if (d) x = 2; if (e) return; else x = 3;"
        )),
        "if (a) {\n    while (b) {\n        if (c)\n            x = 1;\n    }\n} else if (d) {\n    x = 2;\n}\n\
         if (e)\n    return;\nelse\n    x = 3;"
    );
}

#[test]
fn long_code_is_broken_and_keeps_its_words() {
    let sum = (0..40)
        .map(|at| Expr::from(format!("term_{at}")))
        .reduce(|a, b| a.binary(BinaryOp::Add, b));
    let message = "many words ".repeat(30);
    let call = Expr::call("report", [sum.unwrap(), Expr::text(&message)]);
    let function = Function::new(
        Role::Host,
        Type::void(),
        "f",
        Vec::new(),
        vec![Stmt::note(&message), call.clone().into()],
    );
    let text = file(&[function.into(), Item::define("REPORT", Some(call.clone()))], &Dialect::C);
    assert!(text.lines().all(|line| line.len() <= WIDTH), "{text}");
    let squeezed = |text: &str| text.replace([' ', '\n', '\\'], "").replace("\"\"", "");
    assert_eq!(squeezed(&text).matches(&squeezed(&in_c(&call))).count(), 2, "{text}");
}

#[test]
fn the_users_text_stays_text() {
    let comment = |text: &str| body(vec![Stmt::Comment(Comment::User(text.to_owned()))]);
    assert_eq!(comment("// ends in \\"), "// ends in");
    assert_eq!(comment("// what??/"), "// what? ?/");
    assert_eq!(comment("/* a /* b\n * c\0 /*/"), "/* a / * b\n * c  / */");
    assert_eq!(body(vec![Stmt::note("x */ y")]), "/* x * / y */");
    assert_eq!(in_c(&Expr::text("\"é???\n\\")), r#""\"\303\251?\?\?\n\\""#);
}

#[test]
fn an_opencl_program_is_plain_code_in_its_file() {
    let program = [
        vec![Item::define("N", Some(expr!("1 + 2"))), Item::Blank],
        items!("/* Why. */ @kernel void k() {}"),
    ];
    assert_eq!(
        file(&[Item::Program("source".into(), program.concat())], &Dialect::C),
        "static const char *const source[] = {\nKERNLIFT_DEFINE(N, (1 + 2)),\nKERNLIFT_CODE(\n/* Why. */\n\
         __kernel void k(void) {\n}\n), NULL};\n"
    );
}
