use kernlift_kir::{Fault, Item, items, verify};

fn fault(items: Vec<Item>) -> Option<Fault> {
    verify(&items, &|name| name == "INT_MAX").err().map(|(_, fault)| fault)
}

#[test]
fn a_sound_file_passes() {
    let file = items!(
        "@portable int twice(int a) { return 2 * a; }
         @kernel void k(@global int *x, int n) {
             @shared int tile[4];
             @each (int i < n, 0) { if (i == INT_MAX) continue; x[i] = twice(tile[@local_id(0)]); }
         }
         @host int f(int n) { for (int i = 0; i < n; i++) { int n = twice(i); } return n; }"
    );
    assert_eq!(fault(file), None);
}

#[test]
fn each_kind_of_fault_is_found() {
    let name = |name: &str| name.to_owned();
    let cases = [
        (items!("@host void f() { { int a; } a = 1; }"), Fault::Undeclared(name("a"))),
        (items!("@device void f() { @each (int i < i, 0) {} }"), Fault::Undeclared(name("i"))),
        (items!("@host void f(int a) { int a; }"), Fault::DeclaredTwice(name("a"))),
        (items!("@host void f() { @barrier(); }"), Fault::DeviceCodeOnHost),
        (items!("@portable void f() { @shared int a; }"), Fault::DeviceCodeOnHost),
        (items!("@host void g() {} @device void f() { g(); }"), Fault::WrongSide(name("g"))),
        (items!("@host void g() {} @host void f() { g(1); }"), Fault::ArgumentCount(name("g"))),
        (items!("@device void f(int a) { if (a) continue; }"), Fault::StrayJump),
        (items!("@host void f() { goto end; }"), Fault::MissingLabel(name("end"))),
        (items!("@kernel void k(float *x) {}"), Fault::NotGlobal(name("x"))),
    ];
    for (file, expected) in cases {
        assert_eq!(fault(file), Some(expected));
    }
}
