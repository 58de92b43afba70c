//! The C text that gives loops their input and prints their results.

use std::ops::Range;

use itertools::Itertools;

use crate::model::{Element, FIELDS, Object, Program, Storage, Value};
use crate::print::braced;
use crate::{Case, Truth};

const PRELUDE: &str = include_str!("prelude.c");

/// Starts a line of both streams before each case, and after the last.
const MARK: &str = "====";

/// A C file that includes the file of each case, and runs the cases in order. An argument makes it
/// skip that many.
pub fn batch_main(cases: &[&Case]) -> String {
    let parts =
        cases.iter().map(|case| format!("#include \"{}\"\n{}\n", case.file_name(), case.driver));
    let calls = cases
        .iter()
        .enumerate()
        .map(|(index, case)| format!("if (first <= {index}) mark(), run_{}();", case.seed));
    let start = "int first = count > 1 ? atoi(arguments[1]) : 0;".to_owned();
    let main = braced(itertools::chain!([start], calls, ["mark();".to_owned()]));
    let mark = braced([
        format!("puts(\"{MARK}\"), fflush(stdout);"),
        format!("fputs(\"{MARK}\\n\", stderr);"),
    ]);
    format!(
        "{PRELUDE}\n{}static void mark(void) {mark}\n\nint main(int count, char **arguments) {main}\n",
        parts.collect::<String>()
    )
}

/// What a program, or one case of a batch, has done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Transcript {
    pub stdout: String,
    pub stderr: String,
    /// The program's exit status, if it has ended here. It is -1 for a signal.
    pub status: Option<i64>,
}

/// One for each of a batch's cases. `run` runs the program with an argument. Once a case has ended
/// that, it starts again at the next.
pub fn run_batch<E>(
    count: usize,
    mut run: impl FnMut(String) -> Result<Transcript, E>,
) -> Result<Vec<Transcript>, E> {
    let (mut all, mark) = (Vec::new(), format!("{MARK}\n"));
    while all.len() < count {
        let whole = run(all.len().to_string())?;
        let [stdout, stderr] = [&whole.stdout, &whole.stderr].map(|text| text.split(&mark).skip(1));
        let mut parts = Vec::from_iter(stdout.zip(stderr).map(|(stdout, stderr)| Transcript {
            stdout: stdout.to_owned(),
            stderr: stderr.to_owned(),
            status: None,
        }));
        let last = parts.pop().map(|last| Transcript { status: whole.status, ..last });
        all.extend(parts.into_iter().chain([last.unwrap_or(whole)]));
    }
    all.truncate(count);
    Ok(all)
}

pub fn fixture(case: &Case) -> String {
    let Case { seed, source, driver, .. } = case;
    let truth = match case.truth {
        Truth::Independent => "its iterations are independent",
        Truth::Overwrites => "several iterations write one element",
        Truth::Block => "it is a block",
        Truth::Dependent => "one iteration reads what another writes",
    };
    format!(
        "// expect: either\n/* The random loop of seed {seed}. On this input, {truth}. */\n\
         {source}\n{PRELUDE}\n{driver}\nint main(void) {{ run_{seed}(); }}\n"
    )
}

pub fn function(program: &Program, ranges: &[Range<i128>]) -> String {
    let (mut setup, mut digest) = (Vec::new(), Vec::new());
    let objects = program.context.objects.iter().zip(ranges).enumerate();
    for (number, (object, Range { start, end })) in
        objects.filter(|(_, (object, _))| !object.scratch)
    {
        let Object { element, factor, shift, modulus, low, .. } = *object;
        let (memory, ty) = (format!("memory{number}"), program.element_name(element));
        setup.push(format!("{ty} *{memory} = reserve(sizeof({ty}), {start}, {end});"));
        let places = match element {
            Element::Number(_) => vec![format!("{memory}[at]")],
            Element::Struct => FIELDS.map(|field| format!("{memory}[at].{}", field.0)).to_vec(),
        };
        let each = format!("for (long at = {start}; at < {end}; at++)");
        let mut values = places.iter().zip(low..).map(|(place, low)| {
            format!("{place} = datum(at, {factor}, {shift}, {modulus}) + {low}")
        });
        setup.push(format!("{each} {};", values.join(", ")));
        digest.push(format!(
            "{each} {};",
            places.iter().map(|place| format!("absorb({place})")).join(", ")
        ));
    }

    let values = |storage| program.stored(storage).map(|variable| argument(variable.initial));
    let globals = program.stored(Storage::Global).zip(values(Storage::Global));
    setup.extend(globals.map(|(global, value)| format!("{} = {value};", global.name)));
    let mut arguments = values(Storage::Parameter).collect_vec();
    let members = values(Storage::Member).join(", ");
    if !members.is_empty() {
        arguments.push(format!("&(struct job_{}){{{members}}}", program.seed));
    }
    let name = program.name();
    let call = format!("{name}({});", arguments.join(", "));
    let body = itertools::chain!(setup, [call], digest, [format!("report(\"{name}\");")]);
    format!("static void run_{}(void) {}\n", program.seed, braced(body))
}

fn argument(value: Value) -> String {
    match value {
        Value::Number(_, number) => number.to_string(),
        Value::Pointer { object, offset: 0 } => format!("memory{object}"),
        Value::Pointer { object, offset } => format!("memory{object} + {offset}"),
    }
}
