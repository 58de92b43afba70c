//! A Java kernel runs only for the code that it was made from, and initialises no class too early.
//!
//! A launcher judges each guard that calls it. So each case is a copy of one program, with other names
//! for its classes and one edit, and all are compiled at once and share a kernel.

use kernlift_testkit::{Fixture, Outcome, Program, Target, build_java};

use crate::folder::Folder;

const EDITED: &str = "public class Main_ extends Base_ {
    static final int STEP = 3;
    int[] other = new int[50];
    void run(Grid_ grid, int[] a, int[] b, int n) {
        long sum = 0, count = 0;
        int last = 0;
        for (int i = 0; i < n; i++) {
            last = Tools_.scaled(a[i]) + grid.at(i) + offset;
            if (i % 2 == 0) b[i] = last * STEP;
            sum += last;
        }
        System.out.println(sum + \" \" + count + \" \" + b[4] + \" \" + other[4]);
    }
    public static void main(String[] arguments) {
        int[] a = java.util.stream.IntStream.range(0, 50).toArray();
        new Main_().run(new Grid_() { /* none */ }, a, new int[50], 50);
    }
}
class Base_ { int offset = 1; }
class Grid_ {
    int[] cells = new int[50], spare = {7};
    final int at(int i) { return cells[i] + 1; }
}
class Tools_ {
    static final long FACTOR = 2;
    static int scaled(long x) { return (int) (x * FACTOR); }
}
";

const LAUNCHES: &str = "done";
const LOOP: &str = "the loop has changed";

/// Replacements, and what the trace says of the copy that has them.
type Case = (&'static [(&'static str, &'static str)], &'static str);

const EDITS: &[Case] = &[
    (&[], LAUNCHES),
    (
        &[("long sum = 0,", "System.out.println(n); /* new */ double x = 1; long sum = 5,")],
        LAUNCHES,
    ),
    (&[("last", "latest"), ("cells", "items"), ("scaled", "times")], LAUNCHES),
    (&[("offset = 1", "offset = 2")], LAUNCHES),
    (&[("sum += last", "sum += 2 * last")], LOOP),
    (&[("i % 2 == 0", "i % 2 != 0")], LOOP),
    (&[("b[i] = last", "other[i] = last")], LOOP),
    (&[("sum += last", "count += last")], "the guard has changed"),
    (&[("sum += last;", "sum += last; if (i == 9) break;")], LOOP),
    (&[("b[i] = last * STEP;", "{ b[i] = last * STEP; continue; }")], LOOP),
    (&[("STEP = 3", "STEP = 4")], LOOP),
    (&[("final int STEP = 3", "int STEP = 4")], LOOP),
    (&[("int offset", "volatile int offset")], LOOP),
    (
        &[
            ("{ int offset = 1;", "{ float offset = 1.5f;"),
            ("+ offset;", "+ (int) offset;"),
            (", offset", ", (int) offset"),
        ],
        LOOP,
    ),
    (&[("FACTOR = 2", "FACTOR = 5")], "Tools_.scaled has changed"),
    (&[("x * FACTOR", "x + FACTOR")], "Tools_.scaled has changed"),
    (&[("static int scaled", "static int scaled(int x) { return -x; } static int scaled")], LOOP),
    (&[("static int scaled", "static synchronized int scaled")], LOOP),
    (&[("cells[i] + 1", "spare[0] + 1")], "Grid_.at has changed"),
    (&[("final int at", "int at"), ("/* none */", "int at(int i) { return i; }")], LOOP),
    (&[("\" \" + count", "\" \" + last")], "the code after the loop has changed"),
    (
        &[
            ("int last = 0;", "int last = 0; try {"),
            (
                "System.out.println(sum",
                "a[-1] = 0; last = 0; } catch (RuntimeException e) { count = last; } System.out.println(sum",
            ),
        ],
        "the code after the loop has changed",
    ),
];

const OBJECTS: &str = "public class Main_ {
    static void run(Dot[] dots, Span[] spans) {
        for (int i = 0; i < dots.length; i++) {
            dots[i].x += dots[i].y;
            spans[i] = new Span(dots[i].size(), i);
        }
    }
    static class Dot { int x = 1, y = 2; int size() { return x * 3; } }
    record Span(int from, int to) {}
    public static void main(String[] arguments) {
        Dot[] dots = {new Dot(), new Dot(), new Dot()};
        Span[] spans = new Span[3];
        run(dots, spans);
        System.out.println(dots[2].x + \" \" + dots[2].y + \" \" + spans[2]);
    }
}
";

const OBJECT_EDITS: &[Case] = &[
    (&[], LAUNCHES),
    (&[("int x = 1,", "String name; long z; int x = 5,")], LAUNCHES),
    (&[("x += dots[i].y", "y += dots[i].x"), ("x * 3", "y * 3")], "the guard has changed"),
    (&[("int from, int to", "int to, int from")], "the guard has changed"),
    (&[("int to) {", "int to) { Span { to++; }")], "the constructor of Span has changed"),
    (&[("int x = 1,", "volatile int x = 1,")], LOOP),
    (&[("x * 3", "x * 4")], "Dot.size has changed"),
    (&[("new Dot()}", "new Dot() { int size() { return 0; } }}")], "an object of a subclass"),
];

const LAZY: &str = "public class Main_ {
    static int setting = 1;
    static void fill(int[] a, int n, boolean on) {
        for (int i = 0; i < n; i++) a[i] = on ? Config_.scale * i + Tools_.at(i) : i;
    }
    static void show(int n, boolean on) {
        int[] a = new int[9];
        try {
            fill(a, n, on);
        } catch (LinkageError error) {
            System.out.println(error.getClass());
        }
        System.out.println(a[3] + \" \" + setting);
    }
    public static void main(String[] arguments) {
        show(0, true);
        show(9, false);
        setting = 7;
        show(9, true);
        show(9, true);
    }
    static int say(int value) {
        System.out.println(\"initialising\");
        return value;
    }
}
class Config_ { static int scale = 2; }
class Tools_ { static int at(int i) { return i + 1; } }
";

/// Replacements, and how many of the three calls that have iterations launch.
const INITIALISERS: &[(&[(&str, &str)], usize)] = &[
    (&[], 3),
    (
        &[(
            "scale = 2;",
            "scale; static { int[] t = {3, 4}; for (int x : t) scale += Math.abs(x); }",
        )],
        3,
    ),
    (&[("class Config_ {", "enum Config_ { A, B;")], 3),
    (&[("scale = 2", "scale = new java.util.Random(1).nextInt(9)")], 3),
    (&[("scale = 2", "scale = Main_.setting")], 1),
    (
        &[
            ("scale = 2", "scale = Main_.setting++"),
            ("show(0, true)", "show(Config_.scale - 1, true)"),
        ],
        3,
    ),
    (
        &[
            ("scale = 2", "scale = Integer.getInteger(\"scale_\", 1)"),
            ("setting = 7", "System.setProperty(\"scale_\", \"7\")"),
        ],
        1,
    ),
    (
        &[("class Config_ { static int scale = 2", "interface Config_ { int scale = Main_.say(2)")],
        1,
    ),
    (
        &[
            (
                "class Config_ { static int scale = 2;",
                "interface Config_ { int scale = Main_.say(2);",
            ),
            ("class Main_", "class Main_ implements Config_"),
        ],
        1,
    ),
    (&[("class Tools_ {", "class Tools_ { static { Main_.say(0); }")], 1),
    (
        &[(
            "class Tools_ {",
            "class Base_ { static { Main_.say(0); } } class Tools_ extends Base_ {",
        )],
        1,
    ),
    (
        &[(
            "class Tools_ {",
            "interface Base_ { int X = Main_.say(0); default void f() {} } class Tools_ implements Base_ {",
        )],
        1,
    ),
    (
        &[(
            "class Tools_ {",
            "interface Base_ { int X = Main_.say(0); } class Tools_ implements Base_ {",
        )],
        3,
    ),
    (&[("scale = 2", "scale = (new int[0])[0]")], 0),
    (
        &[
            ("scale = 2;", "scale = 2; static { Main_.show(9, true); scale = 5; }"),
            ("show(0, true)", "show(Config_.scale - 5, true)"),
        ],
        4,
    ),
];

fn class(number: usize) -> String {
    format!("Main_{number}")
}

/// Extracts the loop at `line`, and builds a copy of the result for each list of replacements.
fn copies<'e>(
    text: &str,
    line: usize,
    target: Target,
    edits: impl Iterator<Item = &'e [(&'e str, &'e str)]>,
) -> Program {
    let folder = Folder::new().with("Main_.java", text);
    folder.extract(&format!("Main_.java --lines {line} --target {}", target.name()));
    let guarded = folder.read("Main_.java");
    for (number, replacements) in edits.enumerate() {
        let edited = replacements.iter().fold(guarded.clone(), |text, (old, new)| {
            assert!(text.contains(old), "no {old} in {text}");
            text.replace(old, new)
        });
        folder
            .write(&format!("{}.java", class(number)), edited.replace('_', &format!("_{number}")));
    }
    build_java(&folder.path(""), Some(target)).unwrap()
}

fn run(program: &Program, numbers: impl Iterator<Item = usize>, mode: &str) -> Outcome {
    let run = numbers.fold(program.run(), |run, number| run.arg(class(number)));
    run.env("KERNLIFT_MODE", mode).output().unwrap()
}

#[test]
fn an_edit_that_matters_stops_the_kernel_and_no_other_does() {
    for target in Target::ALL {
        let program =
            copies(EDITED, 7, target, EDITS.iter().map(|(replacements, _)| *replacements));
        let [actual, expected] = ["device", "cpu"].map(|mode| run(&program, 0..EDITS.len(), mode));
        assert_eq!(actual.stdout, expected.stdout);
        for (number, (replacements, words)) in EDITS.iter().enumerate() {
            let trace = actual.of_class(&class(number)).stderr;
            assert!(trace.contains(words), "{replacements:?}: {trace}");
        }
        assert_eq!(actual.stderr.matches("run runs on the CPU").count(), 1, "{}", actual.stderr);
    }
}

#[test]
fn the_fields_of_objects_are_those_that_the_loop_names() {
    let edits = OBJECT_EDITS.iter().map(|(replacements, _)| *replacements);
    let program = copies(OBJECTS, 3, Target::Cuda, edits);
    let [actual, expected] =
        ["device", "cpu"].map(|mode| run(&program, 0..OBJECT_EDITS.len(), mode));
    assert_eq!(actual.stdout, expected.stdout);
    for (number, (replacements, words)) in OBJECT_EDITS.iter().enumerate() {
        let trace = actual.of_class(&class(number)).stderr;
        assert!(trace.contains(words), "{replacements:?}: {trace}");
    }
}

#[test]
fn a_class_is_initialised_when_the_loop_would_do_that_unless_nobody_can_tell() {
    let edits = INITIALISERS.iter().map(|(replacements, _)| *replacements);
    let program = copies(LAZY, 4, Target::Cuda, edits);
    // In one JVM, so that each copy is a pasted guard of a kernel that has run already.
    let [all, expected] = ["device", "cpu"].map(|mode| run(&program, 0..INITIALISERS.len(), mode));
    for (number, (replacements, launches)) in INITIALISERS.iter().enumerate() {
        let actual = all.of_class(&class(number));
        assert_eq!(actual.stdout, expected.of_class(&class(number)).stdout, "{replacements:?}");
        assert_eq!(actual.traced("done").count(), *launches, "{replacements:?}: {actual:?}");
    }
    assert!(expected.of_class(&class(4)).stdout.ends_with("25 7\n"), "{expected:?}");
}

#[test]
fn sync_names_what_has_changed_and_sees_all_that_a_launcher_does() {
    let cases = [
        ("sum += last", "sum -= last", "the loop has changed"),
        ("FACTOR = 2", "FACTOR = 5", "FACTOR has changed"),
        ("cells[i] + 1", "cells[i] + 2", "at has changed"),
        ("int offset", "short offset", "offset has changed"),
        ("int last = 0", "final int n = 50; int last = 0", "the declaration of a name"),
    ];
    let folder = Folder::new().with("Main_.java", EDITED);
    folder.extract("Main_.java --lines 7 --target cuda");
    let guarded = folder.read("Main_.java");
    for (old, new, words) in cases {
        let parameter = if new.contains("int n") { "int unused)" } else { "int n)" };
        folder.write("Main_.java", guarded.replace(old, new).replace("int n)", parameter));
        let said = folder.run("kernlift sync --check .").expect(1).err;
        assert!(said.contains(words), "{new}: {said}");
    }
    folder.write("Main_.java", guarded.replace("int last = 0", "double more = 1; int last = 0"));
    folder.run("kernlift sync --check .").expect(0);
}

#[test]
fn a_hand_edited_kernel_of_the_first_release_is_kept_and_gets_the_check() {
    let folder = Folder::new();
    let files = "\"$root\"/released/0.1.0/Sums.java \"$root\"/released/0.1.0/kernlift_runtime \"$root\"/java/earlier/*";
    let copy = format!("root='{}'; cp -r {files} .", Fixture::root().display());
    folder.run(&copy).expect(0);
    folder.edit(
        "OldWeighKernel.cu",
        "    kernlift_call call;",
        "    fputs(\"tuned\\n\", stderr);\n    kernlift_call call;",
    );
    folder.run("kernlift sync . && kernlift sync --check .").expect(0);
    let sums = folder.read("Sums.java").replace("class Sums {", "public class Main_ { MAIN");
    let main =
        "public static void main(String[] a) { System.out.println(weigh(new int[] {1, 2, 3})); }";
    for (number, text) in [sums.clone(), sums.replace("* i", "+ i")].iter().enumerate() {
        let text = text.replace("Main_", &class(number)).replace("MAIN", main);
        folder.write(&format!("{}.java", class(number)), text);
    }
    let outcome = run(&build_java(&folder.path(""), Some(Target::Cuda)).unwrap(), 0..2, "device");
    let [kept, edited] = [0, 1].map(|number| outcome.of_class(&class(number)));
    assert!(kept.stdout == "8\n" && kept.stderr.contains("tuned"), "{kept:?}");
    assert!(edited.stdout == "9\n" && edited.stderr.contains(LOOP), "{edited:?}");
}
