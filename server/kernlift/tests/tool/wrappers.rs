//! Wrappers of hand-written kernels, kept in step by `sync` and by the editor.

use serde_json::{Value, json};

use crate::client::{Client, modern, range};
use crate::folder::Folder;

const OPENCL: &str = "kernel void add(int n, global float *y) {
    int i = get_global_id(0);
    if (i < n) y[i] += 1;
}
";
const CUDA: &str = "__global__ void add(int n, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += 1;
}
";
/// Of the call in main.c.
const LINE: usize = 18;

/// A program that adds 1 to what it prints, and the command that builds it.
fn calling(file: &str, kernel: &str) -> (Folder, String) {
    let folder = Folder::with_program().with(file, kernel);
    let call = format!("{file} --into main.c --line 16 --arguments '100, y' --format json");
    let build = folder.run(&format!("kernlift call {call}")).expect(0).json()["build"].take();
    assert!(folder.read("main.c").lines().nth(LINE - 1).unwrap().contains("add_call(100, y)"));
    (folder, build.as_str().unwrap().to_owned())
}

fn run_action(client: &mut Client, line: usize, title: &str) -> String {
    let actions = client.actions("main.c", range(line - 1, 0, 0), Value::Null);
    let found = actions.iter().find(|action| action["title"] == title);
    client.execute(&found.unwrap_or_else(|| panic!("no {title} in {actions:?}"))["command"])
}

#[test]
fn a_changed_kernel_is_stale_until_it_is_synced_and_reformatting_is_not() {
    let (folder, build) = calling("k.cl", OPENCL);
    folder.edit("k.cl", " y[i] += 1;", "\n\ty[ i ]+=1; // \"One\" more.");
    let run = folder.run("kernlift sync --check .").expect(0);
    assert_eq!(run.out, "kernels: 1 up to date, 0 regenerated, 0 stale\n");

    folder.edit("k.cl", "+=1", "+=7");
    let before = folder.files();
    let said = folder.run("kernlift sync --check main.c").expect(1).err;
    assert!(said.starts_with("main.c:18: the wrapper add_call is stale: k.cl"), "{said}");
    assert!(folder.files() == before);
    folder.run("kernlift sync main.c && kernlift sync --check .").expect(0);
    assert_eq!(folder.run(&format!("{build} && ./main")).expect(0).out, "14857\n");
}

#[test]
fn a_cuda_wrapper_follows_ranges_and_parameters() {
    let (folder, _) = calling("k.cu", CUDA);
    folder.edit("k.cu", "+= 1", "+= 2");
    folder.run("kernlift sync --check .").expect(0);
    folder.edit("k.cu", "y[i]", "y[2 * i]");
    assert!(folder.run("kernlift sync .").expect(0).out.contains("add_call was regenerated\n"));
    assert!(folder.read("add_call.h").contains("y[0:2 * n - 1]"));

    folder.edit("k.cu", "int n, ", "float by, int n, ");
    let said = folder.run("rm main.c && kernlift sync .").expect(0).out;
    assert!(said.contains("make its calls fit int add_call(float by, int n, float *y)"), "{said}");
}

#[test]
fn what_cannot_be_regenerated_is_reported_and_kept() {
    let changes = [
        ("rm k.cl", "k.cl is missing"),
        ("sed -i s/add/sum/ k.cl", "k.cl has no kernel named add"),
        ("sed -i 's/y.i./y[(int)y[i]]/' k.cl", "give `kernlift call` --extent 'y[0:COUNT]'"),
        ("sed -i s/1/2/ k.cl && echo 'int tuned;' >>add_call.c", "by hand in add_call.c; --force"),
    ];
    for (change, reason) in changes {
        let (folder, _) = calling("k.cl", OPENCL);
        folder.run(change).expect(0);
        let before = folder.files();
        let said = folder.run("kernlift sync .").expect(1).err;
        assert!(said.contains(reason) && folder.files() == before, "{said}");
        folder.run("kernlift sync --force .").expect(i32::from(!reason.contains("--force")));
    }
}

#[test]
fn a_wrapper_is_judged_with_the_flags_of_the_source_that_calls_it() {
    let database = |by: i32| {
        let entry = |file: &str, by: i32| json!({ "directory": ".", "file": file, "command": format!("cc -DBY={by}") });
        json!([entry("main.c", by), entry("a.c", 9)]).to_string()
    };
    let folder = Folder::with_program().with("a.c", "").with("compile_commands.json", database(1));
    folder.write("gpu/k.cl", OPENCL.replace("+= 1", "+= BY"));
    folder
        .run("kernlift call gpu/k.cl --into main.c --line 16 && kernlift sync --check .")
        .expect(0);
    folder.write("compile_commands.json", database(20));
    folder.run("kernlift sync --check .").expect(1);
    folder.run("kernlift sync .").expect(0);
    assert!(folder.read("add_call.c").contains("#define BY 20"));
}

#[test]
fn the_editor_warns_at_the_call_and_regenerates() {
    let (folder, _) = calling("k.cl", OPENCL);
    let mut client = Client::new(&folder, modern());
    client.open("main.c", &folder.read("main.c"));
    client.open("k.cl", &OPENCL.replace("+= 1", "+= 7"));
    let warning = client.diagnostics()[0].take();
    assert!(warning["message"].as_str().unwrap().starts_with("the wrapper add_call is stale"));
    assert_eq!(warning["range"], range(LINE - 1, 8, 16));
    let said = run_action(&mut client, LINE, "Regenerate the wrapper add_call");
    assert!(said.starts_with("Regenerated the wrapper"), "{said}");
    while client.diagnostics() != json!([]) {}
    client.save_all();
    assert!(folder.read("add_call.c").contains("+= 7"));
    folder.run("kernlift sync --check .").expect(0);
}

#[test]
fn undoing_an_extraction_leaves_the_runtime_that_a_wrapper_uses() {
    for (file, kernel, target) in [("k.cl", OPENCL, "opencl"), ("k.cu", CUDA, "cuda")] {
        let (folder, _) = calling(file, kernel);
        let before = folder.files();
        let loop_line = |text: String| 1 + text.lines().position(|l| l.contains("for (")).unwrap();
        let line = loop_line(folder.read("main.c"));
        folder.extract(&format!("main.c --lines {line} --target {target}"));
        let mut client = Client::new(&folder, modern());
        client.open("main.c", &folder.read("main.c"));
        run_action(&mut client, loop_line(folder.read("main.c")), "Undo extraction");
        client.save_all();
        assert!(folder.files() == before, "{:?}", folder.files().keys());
        folder.run(&format!("kernlift call {file} --into main.c --check")).expect(0);
    }
}
