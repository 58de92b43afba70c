//! Makes two functions of one that asks whether the device is a CPU. The runtime builds one of them.

use kernlift_kir::{Device, Expr, Function, Intrinsic, Item, Stmt};

fn asks(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::If { test: Expr::Intrinsic(Intrinsic::OnCpu, _), .. })
}

fn specialised(body: &[Stmt], device: Device) -> Vec<Stmt> {
    let parts = body.iter().flat_map(|stmt| match stmt {
        Stmt::If { yes, no, .. } if asks(stmt) => {
            specialised(if device == Device::Cpu { yes } else { no }, device)
        }
        _ => {
            let mut stmt = stmt.clone();
            stmt.children_mut().1.into_iter().for_each(|inner| *inner = specialised(inner, device));
            vec![stmt]
        }
    });
    parts.collect()
}

/// A function twice, with a body for each kind of device.
pub fn forms(function: &Function, gpu: Vec<Stmt>, cpu: Vec<Stmt>) -> Vec<Item> {
    let form = |device, body| Function { only_for: Some(device), body, ..function.clone() };
    let on_cpu = Function { comments: Vec::new(), ..form(Device::Cpu, cpu) };
    vec![form(Device::Gpu, gpu).into(), Item::Blank, on_cpu.into()]
}

pub fn run(items: &mut Vec<Item>) {
    let forms = items.drain(..).flat_map(|item| match item {
        Item::Function(function) if function.body.iter().any(|stmt| stmt.any(&asks)) => {
            let [gpu, cpu] = [Device::Gpu, Device::Cpu].map(|it| specialised(&function.body, it));
            forms(&function, gpu, cpu)
        }
        other => vec![other],
    });
    *items = forms.collect();
}

#[test]
fn each_device_gets_its_branch() {
    use kernlift_kir::items;
    super::assert_gives(
        run,
        items!(
            "@device void f(int *a) { *a = 0; while (*a) { if (@on_cpu()) *a = 1; else *a = 2; } } @device void g() {}"
        ),
        items!(
            "@device void f(int *a) { *a = 0; while (*a) *a = 2; }
             @device void f(int *a) { *a = 0; while (*a) *a = 1; }
             @device void g() {}"
        ),
    );
}
