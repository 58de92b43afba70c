//! The commands and the editor, on a Java source in a package.

use serde_json::{Value, json};

use crate::client::{Client, modern, range};
use crate::folder::Folder;

const FILE: &str = "src/lab/Main.java";
/// Has a parallel loop on line 6, and a dependent one on line 17.
const PROGRAM: &str = "package lab;

public class Main {
    static long scale(int by, int[] y) {
        long sum = 0;
        for (int i = 0; i < y.length; i++) {
            y[i] *= by;
            sum += y[i];
        }
        return sum;
    }

    public static void main(String[] arguments) {
        int[] y = new int[100];
        java.util.Arrays.setAll(y, i -> i);
        long sum = scale(3, y);
        for (int i = 1; i < 100; i++) y[i] += y[i - 1];
        System.out.println(sum + \" \" + y[99]);
    }
}
";
const JAVAC: &str = "javac -J-XX:TieredStopAtLevel=1 -Xlint:all -Werror -d classes src/lab/*.java";
const JAVA: &str = "KERNLIFT_MODE=device KERNLIFT_TRACE=1 java -Xcheck:jni \
    -Djava.library.path=src/lab -cp classes lab.Main";

fn project() -> Folder {
    Folder::new().with(FILE, PROGRAM)
}

fn extracted() -> (Folder, String) {
    let folder = project();
    let build = folder.extract(&format!("{FILE} --lines 6 --target opencl"));
    (folder, format!("(cd src/lab && {build})"))
}

/// Java takes the encoding of file names from the locale.
fn run(folder: &Folder, commands: &[&str]) -> crate::folder::Run {
    folder.run(&format!("export LC_ALL=C.UTF-8; {}", commands.join(" && ")))
}

fn editing<'f>(folder: &'f Folder) -> Client<'f> {
    let mut capabilities = modern();
    capabilities["workspace"]["workspaceEdit"]["resourceOperations"] = json!(["create", "delete"]);
    let mut client = Client::new(folder, capabilities);
    client.open(FILE, &folder.read(FILE));
    client
}

fn act(client: &mut Client, line: usize, title: &str) -> String {
    let actions = client.actions(FILE, range(line - 1, 0, 0), Value::Null);
    let found = actions.iter().find(|action| action["title"].as_str().unwrap().starts_with(title));
    client.execute(&found.unwrap_or_else(|| panic!("no {title} in {actions:?}"))["command"])
}

#[test]
fn a_program_runs_its_own_loop_unless_the_library_is_that_of_its_classes() {
    let (folder, build) = extracted();
    let without = run(&folder, &[JAVAC, JAVA]).expect(0);
    assert!(without.out == "14850 14850\n" && without.err.contains("the library is missing"));
    let with = run(&folder, &[&build, JAVA]).expect(0);
    assert!(with.out == without.out && with.err.contains("scale: done"), "{with:?}");

    // As a build tool has it: for debugging, in a jar, and far from the sources.
    folder.write(FILE, folder.read(FILE).replace("sum = 0;", "unrelated = 1, sum = 0; // new"));
    let jar = "javac -J-XX:TieredStopAtLevel=1 -g -d classes src/lab/*.java && mkdir far && \
        jar -cf far/lab.jar -C classes . && cp src/lab/*.so far && mv src away && \
        (cd far && KERNLIFT_MODE=device KERNLIFT_TRACE=1 java -Djava.library.path=. -cp lab.jar lab.Main) && \
        mv away src";
    let far = run(&folder, &[jar]).expect(0);
    assert!(far.out == without.out && far.err.contains("scale: done"), "{far:?}");

    let unedited = folder.read(FILE);
    folder.edit(FILE, "*= by", "*= by + 1");
    let edited = folder.read(FILE);
    run(&folder, &[JAVAC]).expect(0);
    folder.write(FILE, unedited);
    let reverted = run(&folder, &[&JAVA.replace("TRACE=1", "TRACE=0")]).expect(0);
    assert_eq!(reverted.out, "19800 19800\n");
    assert!(
        reverted.err.lines().count() == 1 && reverted.err.contains("kernlift sync"),
        "{reverted:?}"
    );
    folder.write(FILE, edited);
    let said = folder.run("kernlift sync --check .").expect(1).err;
    assert!(said.contains("Main.java:6: the kernel scale is stale"), "{said}");
    let old = run(&folder, &["kernlift sync . >&2", JAVAC, JAVA]).expect(0);
    assert!(old.out == "19800 19800\n" && old.err.contains("its library is stale"), "{old:?}");
}

#[test]
fn verify_compares_arrays_and_variables() {
    let (folder, _) = extracted();
    let verify = format!("kernlift verify {FILE}");
    folder.edit(FILE, "*= by", "*= Factor.first[by - 3]");
    folder.write("src/lab/Factor.java", "package lab; class Factor { static int[] first = {3}; }");
    folder.run("kernlift sync .").expect(0);
    let said = run(&folder, &[&verify]).expect(0);
    assert!(said.out.contains("scale"), "{said:?}");
    folder.edit("src/lab/ScaleKernel.c", "long sum = 0", "long sum = 1");
    let said = run(&folder, &[&verify]).expect(1);
    assert!(said.out.contains("sum"), "{said:?}");
}

#[test]
fn verify_compares_the_fields_of_objects() {
    let text = "package lab;
public class Main {
    record Pair(int first, int second) {}
    record Link(Pair pair, int tag) {}
    static void link(Link[] links) {
        for (int i = 0; i < links.length; i++)
            links[i] = i % 3 == 0 ? null : new Link(links[i].pair(), 12345 * i);
    }
    public static void main(String[] arguments) {
        Link[] links = new Link[50];
        java.util.Arrays.setAll(links, i -> new Link(new Pair(i, 1), 0));
        link(links);
    }
}
";
    let (folder, verify) = (Folder::new().with(FILE, text), format!("kernlift verify {FILE}"));
    folder.extract(&format!("{FILE} --lines 6 --target opencl"));
    let said = run(&folder, &["kernlift sync --check . >&2", &verify]).expect(0);
    assert!(said.out.contains("link: matches its loop"), "{said:?}");
    folder.edit("src/lab/LinkKernel.c", "12345", "12346");
    let said = run(&folder, &[&verify]).expect(1);
    assert!(said.out.contains("links[1].tag"), "{said:?}");
}

#[test]
fn undo_restores_the_bytes_however_the_file_is_saved() {
    let awkward = PROGRAM.replace("    ", "\t").replace(";\n", "; // é\n").replace('\n', "\r\n");
    for text in [PROGRAM, &awkward, PROGRAM.trim_end()] {
        let folder = Folder::new().with(FILE, text);
        let before = folder.files();
        folder.extract(&format!("{FILE} --lines 6 --target cuda"));
        assert_eq!(folder.read(FILE).contains("{\n"), !text.contains('\r'));
        folder.run("kernlift sync --target opencl . && kernlift sync --check .").expect(0);
        let mut client = editing(&folder);
        act(&mut client, 6, "Undo extraction");
        client.save_all();
        assert!(folder.files() == before, "{:?}", folder.files().keys());
    }
}

#[test]
fn the_editor_offers_explains_extracts_and_regenerates() {
    let folder = project();
    let mut client = editing(&folder);
    assert!(client.lenses(FILE).iter().any(|lens| lens["range"]["start"]["line"] == 5));
    for (line, words) in [(5, "sum is a sum"), (16, "which the previous iteration wrote")] {
        let position = json!({ "line": line, "character": 9 });
        let params = json!({ "textDocument": { "uri": client.uri(FILE) }, "position": position });
        let hover = client.request("textDocument/hover", params).unwrap().to_string();
        assert!(hover.contains(words), "{hover}");
    }
    let action = client.action(FILE, 6);
    client.apply(action);
    client.replace(FILE, "*= by", "-= by");
    while !client.diagnostics().to_string().contains("stale") {}
    assert!(act(&mut client, 6, "Regenerate the kernel").starts_with("Regenerated"));
    client.save_all();
    folder.run("kernlift sync --check .").expect(0);
    let report = folder.run("kernlift scan .").expect(0).out;
    assert!(report.contains("Main.java:21: dependent"), "{report}");
}

#[test]
fn a_hand_written_kernel_is_called_and_its_failures_are_exceptions() {
    let kernel = "kernel void add(int n, int2 new, global int2 *y) {
        int i = get_global_id(0);
        if (i < n) { y[i].x += new.x; y[i].y += new.y; }
    }";
    let folder = project().with("gpu/k.cl", kernel);
    let arguments = "--arguments '50 + arguments.length, new int[] {1, 7}, y' --format json";
    let call = format!("kernlift call gpu/k.cl --into {FILE} --line 18 {arguments}");
    let report = folder.run(&call).expect(0).json();
    assert_eq!(report["prototype"], "void run(int n, int[] new_, int[] y)");
    let build = format!("(cd src/lab && {})", report["build"].as_str().unwrap());
    assert_eq!(run(&folder, &[&build, JAVAC, JAVA]).expect(0).out, "14850 14857\n");
    let said = run(&folder, &[&format!("{JAVA} more")]).expect(1).err;
    assert!(
        said.contains("IllegalStateException: add: an index into y is out of bounds"),
        "{said}"
    );

    folder.run("kernlift sync --check .").expect(0);
    folder.edit("gpu/k.cl", "+= new.y", "-= new.y");
    let said = folder.run(&format!("kernlift sync --check {FILE}")).expect(1).err;
    assert!(said.contains("Main.java:18: the wrapper AddCall is stale"), "{said}");
    let mut client = editing(&folder);
    act(&mut client, 18, "Regenerate the wrapper AddCall");
    client.save_all();
    folder.run("kernlift sync --check .").expect(0);
}

#[test]
fn the_editor_inserts_the_call_of_a_cuda_kernel() {
    let kernel = "__global__ void fill(int *y, bool sum) { y[threadIdx.x] = sum; }";
    let folder = project().with("src/lab/k.cu", kernel);
    folder.edit(FILE, "        return sum;", "\n        return sum;");
    let mut client = editing(&folder);
    let said = act(&mut client, 10, "Call kernel fill");
    assert!(client.text(FILE).contains("        FillCall.run(y, sum, "), "{}", client.text(FILE));
    client.save_all();
    let build = said.split_once("with: ").unwrap().1.split(" && javac").next().unwrap();
    run(&folder, &["cd src/lab", build, "nm -D *.so | grep Java_lab_FillCall_launch"]).expect(0);
}

#[test]
fn what_a_kernel_cannot_do_is_refused_in_the_users_words() {
    let cases = [
        ("y[i] = names[i].length();", "names"),
        ("String name = \"y\" + i;", "is a string"),
        ("int[][] pair = {y, new int[i]}; y[i] = pair.length;", "rows of several lengths"),
        ("y[i] = new StringBuilder().length();", "allocates"),
        ("y[i] = open(i);", "open"),
        ("y[i] = shared;", "volatile"),
        ("y[i] = Other.secret(i);", "SECRET"),
        ("rows[i] = y;", "rows"),
        ("if (y[i] < 0) return; y[i] = 1;", "ends the loop early"),
        ("synchronized (this) { y[i]++; }", "synchronized"),
        ("System.out.println(y[i]);", "System.out"),
        ("y[i] = width;", "inherited from java.awt.Rectangle"),
    ];
    let other = "class Other { private static final int[] SECRET = {2};
        static int secret(int i) { return SECRET[0]; } }";
    let folder = Folder::new().with("Other.java", other);
    for (body, words) in cases {
        let members = "volatile int shared; int open(int i) { return i; }";
        let method = "void f(int[] y, String[] names, int[][] rows)";
        let code = format!("for (int i = 0; i < y.length; i++) {{ {body} }}");
        let class = "static final int width = 7; class B extends java.awt.Rectangle";
        folder.write(
            "A.java",
            format!("class A {{ {class} {{ {members} {method} {{\n{code}\n}} }} }}"),
        );
        let said = folder.run("kernlift extract A.java --lines 2 --target opencl").expect(1).err;
        assert!(said.lines().next().unwrap().contains(words), "{body}\n{said}");
    }
}

#[test]
fn a_class_is_found_in_another_module_unless_two_have_it() {
    let grid = "package core; public class Grid { public double[] cells; }";
    let user = "package app; import core.Grid; class Use { void f(Grid g, int n, int k) {
        for (int i = Math.max(k - 1, 0); i < Math.min(n, k + 8); i++) g.cells[i] = i; } }";
    let folder = Folder::new().with("app/src/main/java/app/Use.java", user).with("pom.xml", "");
    folder.write("app/pom.xml", "");
    for (module, verdict) in [("core", "checked"), ("old", "unsupported")] {
        folder.write(&format!("{module}/pom.xml"), "");
        folder.write(&format!("{module}/src/main/java/core/Grid.java"), grid);
        let report = folder.run("kernlift scan app").expect(0).out;
        assert!(report.contains(&format!("Use.java:2: {verdict}")), "{report}");
    }
}
