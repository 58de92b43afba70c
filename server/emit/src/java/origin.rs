//! What a Java kernel was made from: fingerprints of bytecode for its launcher, and of declarations
//! for `sync`.

use itertools::Itertools;
use kernlift_ir::Compiled;

use super::{Bridge, IS_READY, LAUNCH, native, native_name};
use crate::fingerprint;
use crate::text::{Lines, block, indented, literal, paragraphs, wrapped};

/// The header of the runtime that an appendix includes, which needs no other part of it.
pub const CHECK: &str = "java_caller.h";

/// Names in a class's record that no declaration can have.
const LOOP: &str = "the-loop";
const BYTECODE: &str = "its-bytecode";
const OPENING: &str = "Made from";

/// The names and fingerprints in the record at the end of a class, however that is laid out.
fn recorded(class: &str) -> Vec<(&str, &str)> {
    let record = class.rsplit_once(OPENING).map_or("", |(_, rest)| rest);
    let record = record.split("*/").next().unwrap_or_default();
    record.split_whitespace().filter_map(|word| word.split_once('=')).collect()
}

/// What has changed between a generated class and the one that would be generated now, as a message
/// names it. The launcher declines if there is anything. A class without a record tells nothing.
pub fn changes(old_class: &str, new_class: &str) -> Vec<String> {
    let (old, new) = (recorded(old_class), recorded(new_class));
    let differing =
        new.iter().filter(|entry| !old.is_empty() && !old.contains(entry)).collect_vec();
    // What an edit has brought in has not changed itself.
    let known = differing.iter().filter(|(name, _)| old.iter().any(|(known, _)| known == name));
    let names = known.filter(|(name, _)| *name != BYTECODE).map(|&&(name, _)| match name {
        LOOP => "the loop".to_owned(),
        _ => name.to_owned(),
    });
    match names.collect_vec() {
        names if names.is_empty() && !differing.is_empty() => {
            vec!["the declaration of a name that the loop uses".to_owned()]
        }
        names => names,
    }
}

impl Bridge<'_> {
    /// The fingerprint of the guard's arguments and stores.
    fn guard_fingerprint(&self, form: &Compiled) -> u64 {
        let access = |var| form.accesses.get(&var).cloned().unwrap_or_default();
        let reads = self.given().flat_map(|variable| access(variable.var).read);
        let results = self.variables.iter().filter(|variable| variable.is_result);
        let stores = results.flat_map(|variable| {
            let [before, after] = access(variable.var).store;
            let test = [&Compiled::call(&variable.test())[..], &Compiled::TEST].concat();
            let test = if variable.is_field { test } else { Vec::new() };
            [test, before, Compiled::call(&variable.getter()).into(), after].concat()
        });
        Compiled::fingerprint(reads.chain(stores))
    }

    /// The rows of the launcher's table: each part's fingerprints, and its name.
    fn parts(&self) -> Vec<String> {
        let forms = self.footprint.bytecode.forms.iter().map(|form| {
            [&form.methods[..], &[("the guard".to_owned(), self.guard_fingerprint(form))]].concat()
        });
        let forms = forms.collect_vec();
        let names = forms.iter().take(1).flatten().map(|(name, _)| name).enumerate();
        let rows = names.map(|(at, name)| {
            let all = forms.iter().filter_map(|form| form.get(at)).map(|(_, hash)| hash).unique();
            format!("{}: {name}", all.map(|hash| format!("{hash:016x}")).join(" "))
        });
        rows.pad_using(2, |_| "none: the loop".to_owned()).collect()
    }

    /// The launcher's table, and the native method that only consults it.
    pub(super) fn origin(&self, symbol: &str) -> Lines {
        let about = "/* The bytecode that the kernel stands for. A guard around any other runs its loop. */";
        let rows = self.parts().into_iter().map(|row| format!("{},", literal(&row)));
        let origin = format!(
            "static kernlift_java_origin kernlift_origin = KERNLIFT_JAVA_ORIGIN({}, {}, kernlift_bytecode);",
            literal(self.kernel),
            self.stores().len()
        );
        let table = [
            vec![about.to_owned(), "static const char *const kernlift_bytecode[] = {".to_owned()],
            indented(rows.chain(["NULL".to_owned()])),
            wrapped(vec!["};".to_owned(), origin]),
        ];
        let is_ready = self.footprint.bytecode.runs_code.then(|| {
            let body =
                "return kernlift_java_is_ready(kernlift_env, kernlift_class, &kernlift_origin);";
            wrapped(block(
                &self.native_head(&native(IS_READY, symbol), Vec::new()),
                vec![body.to_owned()],
            ))
        });
        paragraphs([table.concat()].into_iter().chain(is_ready))
    }

    /// What gives the kernel's file of format 1 the native methods of today's class, at its end.
    pub fn appendix(&self, symbol: &str, runtime_folder: &str) -> String {
        let parameters = self.native_parameters();
        let arguments = parameters.iter().map(|(_, name)| format!(", {name}")).join("");
        let body = format!(
            "return kernlift_java_may_launch(kernlift_env, &kernlift_origin) && {}(kernlift_env, kernlift_class{arguments});",
            native_name(self.package(), &self.class, symbol)
        );
        let declaration = self.native_head(symbol, parameters.clone()) + ";";
        let method = block(&self.native_head(&native(LAUNCH, symbol), parameters), vec![body]);
        let lines = paragraphs([
            vec![
                "#ifndef KERNLIFT_CPU_ONLY".to_owned(),
                format!("#include \"{runtime_folder}/{CHECK}\""),
            ],
            self.origin(symbol),
            wrapped(vec![declaration]),
            [wrapped(method), vec!["#endif".to_owned()]].concat(),
        ]);
        format!("\n{}\n", lines.join("\n"))
    }

    /// The comment that ends the class, which [`changes`] reads.
    pub(super) fn record(&self) -> Lines {
        let declarations = self
            .footprint
            .bytecode
            .declarations
            .iter()
            .map(|(name, text)| (if name.is_empty() { LOOP } else { name }, fingerprint(text)));
        let rows = self.parts();
        let hashes = rows.iter().filter_map(|row| Some(row.split_once(':')?.0)).join(" ");
        let entries = declarations.chain([(BYTECODE, fingerprint(hashes))]);
        let entries = entries.map(|(name, hash)| format!("{name}={}", &hash[..8])).collect_vec();
        let lines = entries.chunks(4).map(|line| format!(" * {}", line.join(" ")));
        [format!("/* {OPENING}")].into_iter().chain(lines).chain([" */".to_owned()]).collect()
    }
}
