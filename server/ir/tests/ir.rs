//! Identities, escapes and constants.

use itertools::Itertools;
use kernlift_ir::{Dump, IntType, Program, Rank, Stmt, StmtId, StmtKind};
use kernlift_snippet::{body, c_body, first_loop, java};

fn ids(program: &Program) -> Vec<StmtId> {
    let mut ids = Vec::new();
    for definition in program.functions.iter().flat_map(|function| &function.definition) {
        definition.body.walk(&mut |stmt| ids.push(stmt.id));
    }
    ids
}

fn escaping(program: &Program) -> String {
    let escapes = &program.escapes[program.entry.0 as usize];
    escapes.variables.keys().map(|&var| &program[var].name).join(" ")
}

#[test]
fn front_ends_give_each_statement_its_own_id() {
    let c = c_body("for (int i = 0; i < n; i++) { __builtin_memset(a, 0, 4 * m); if (k) k--; }");
    let java =
        java("void f(int[] p) { out: for (int v : p) { if (v > 0) break out; p[0] = (int) 1f; } }");
    for ids in [ids(&c), ids(&java)] {
        assert!(ids.len() > 5 && ids.iter().all_unique() && !ids.contains(&StmtId::NEW));
    }
}

#[test]
fn a_replacement_leaves_the_other_statements_their_ids() {
    let program = c_body("m = 1; for (;;) p = &k; return m;");
    let (old, mut copy) = (first_loop(&program), program.clone());
    let new = copy.replace(copy.entry, old.id, Stmt::new(StmtKind::Break, old.span));
    assert_eq!(Dump(&copy).lines(body(&copy)), "m = 1;\nbreak;\nreturn float(m);\n");
    let gained = ids(&copy).into_iter().filter(|id| !ids(&program).contains(id));
    assert_eq!(gained.collect_vec(), [new]);
    assert_eq!([escaping(&program), escaping(&copy)], ["k", ""]);
}

#[test]
fn a_variable_escapes_where_a_pointer_to_it_is_made() {
    for (statements, expected) in [
        ("int t[4]; t[k] = t[0];", ""),
        ("int t[4]; p = t;", "t"),
        ("int t[4][4]; p = t[1];", "t"),
        ("struct { int x; } s; p = &s.x;", "s"),
        ("p = &q[k];", ""),
        ("__asm__(\"\" : \"=r\"(k));", "k"),
    ] {
        assert_eq!(escaping(&c_body(statements)), expected, "{statements}");
    }
}

#[test]
fn constants_are_folded_as_c_does() {
    for (text, expected) in [
        ("-7 / 2", Some(-3)),
        ("(unsigned char)300", Some(44)),
        ("0u - 1", Some(u32::MAX.into())),
        ("(_Bool)0.5", Some(1)),
        ("1 / 0", None),
        ("n * 0", None),
    ] {
        let program = c_body(&format!("{text};"));
        assert_eq!(body(&program).children()[0].expressions()[0].constant(), expected, "{text}");
    }
}

#[test]
fn integers_wrap_to_their_types() {
    let byte = IntType { rank: Rank::Char, bits: 8, signed: true };
    assert_eq!([127, 128, -129].map(|value| byte.wrap(value)), [127, -128, 127]);
    assert!(IntType::INT.holds(byte) && !IntType { signed: false, ..IntType::INT }.holds(byte));
}
