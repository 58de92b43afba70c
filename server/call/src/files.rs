//! A plan as a header and a source file.

use std::path::Path;

use itertools::Itertools;
use kernlift_emit::Dialect;
use kernlift_generate::manifest::Manifest;
use kernlift_generate::{File, Target, dialect};
use kernlift_kir::{
    Comment, Expr, Function, Item, Macro, Role, Storage, Type, Variable, expr, items, paragraphs,
    stmts, ty,
};
use kernlift_lower::is_defined;

use crate::launch::REASON;
use crate::signature::Passing;
use crate::tokens::{self, is_among, mentions};
use crate::{Origin, Plan, Stamp};

const RUNTIME: &str = "wrapper.h";
/// C99 promises string literals of 4,095 bytes.
const LONGEST_LITERAL: usize = 1000;

/// The language that a wrapper is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caller {
    C,
    Java { package: Option<String> },
}

pub struct Wrapper {
    /// For Java, the class.
    pub header: File,
    pub source: File,
}

/// The headers that a wrapper for `target` includes.
pub fn runtime_files(target: Target, caller: &Caller) -> Vec<File> {
    vec![
        kernlift_runtime::entry_file(target, *caller != Caller::C),
        kernlift_runtime::file(RUNTIME),
    ]
}

fn watching() -> Vec<Item> {
    let file = items!(
        "/* A call fails if the kernel's file is at hand, and no longer has these pieces. */
        static const char kernlift_wrapper_file[] = __FILE__;"
    );
    [file, vec![Item::define("kernlift_wrapper_manifest", Some(Expr::text("")))]].concat()
}

/// Text that only some compilers get.
fn only_with(feature: &str, text: &str) -> Item {
    Item::when(is_defined(feature), vec![Item::Verbatim(text.to_owned())])
}

fn error_function(name: &str) -> Function {
    Function::new(
        Role::Public,
        ty!("const char *"),
        format!("{name}_error"),
        Vec::new(),
        stmts!("return $reason;", reason = REASON),
    )
}

impl Plan<'_> {
    /// The files of a wrapper named `name`. `kernel_file` is relative to their folder. By the
    /// `manifest` of that file, a call fails in a program that was built after it changed.
    pub fn wrapper(
        &self,
        name: &str,
        kernel_file: &Path,
        runtime_folder: &str,
        caller: &Caller,
        manifest: &Manifest,
    ) -> Wrapper {
        let package = if let Caller::Java { package } = caller { package.clone() } else { None };
        let origin = Origin {
            file: kernel_file.to_owned(),
            kernel: self.kernel.name().to_owned(),
            package,
            source: Some(self.kernel.fingerprint(manifest)),
            settings: self.settings.clone(),
        };
        let target = self.kernel.file.target;
        let file = |extension: &str, body: &str| File {
            name: format!("{name}.{extension}"),
            text: Stamp::apply(&origin, body),
        };
        let mut source = self.source(name, runtime_folder, caller);
        let header = if *caller == Caller::C {
            file("h", &kernlift_emit::file(&self.header(name), &Dialect::C))
        } else {
            let (class, method) = self.java(
                name,
                origin.package.as_deref(),
                &kernlift_emit::file(&source, dialect(target)),
            );
            source.extend([Item::Blank, method]);
            file("java", &kernlift_emit::class(&class))
        };
        let nothing = Item::Typedef(Type::int(), "kernlift_nothing_to_build".to_owned());
        let whole = Item::either(is_defined("KERNLIFT_CPU_ONLY").negation(), source, vec![nothing]);
        let text = kernlift_emit::file(&[whole], dialect(target));
        let text = manifest.put_in(&text).unwrap_or(text);
        Wrapper { header, source: file(target.extension(), &text) }
    }

    pub(crate) fn is_cuda(&self) -> bool {
        self.kernel.file.target == Target::Cuda
    }

    fn header(&self, name: &str) -> Vec<Item> {
        let mut wrapper = self.function(name, Vec::new());
        let needs = |end: &str| {
            self.arguments.iter().any(|argument| argument.parameter.host_type.ends_with(end))
        };
        let headers = [("bool", "stdbool.h"), ("size_t", "stddef.h"), ("64_t", "stdint.h")];
        let headers = headers
            .into_iter()
            .filter(|(ty, _)| needs(ty))
            .map(|(_, header)| Item::SystemInclude(header.into()));
        let mut about = vec![self.prototype(name, &Caller::C), String::new()];
        about.push(format!("Runs the kernel {} on a device and waits for it:", self.kernel.name()));
        about.extend(self.summary().iter().map(|line| format!("  {line}")));
        about.push(format!("Returns 0, or else 1, and then {name}_error() says why."));
        // The including file may have defined the names as macros.
        wrapper.parameters.iter_mut().for_each(|parameter| parameter.name.clear());

        let unused = self.names().into_iter().map(|name| Expr::Parameter(name).cast(Type::void()));
        let stand_ins = [
            (name.to_owned(), self.names(), unused.chain([1.into()]).reduce(Expr::then)),
            (
                format!("{name}_error"),
                Vec::new(),
                Some(Expr::text("the program was built with KERNLIFT_CPU_ONLY")),
            ),
        ];
        let stand_ins = stand_ins.map(|(name, parameters, body)| {
            Item::Define(Macro { name, parameters: Some(parameters), body })
        });
        let declarations = [
            vec![only_with("__cplusplus", "extern \"C\" {")],
            vec![
                Item::Comment(Comment::Lines(about)),
                only_with("__GNUC__", "__attribute__((__warn_unused_result__))"),
                Item::Prototype(wrapper),
            ],
            vec![Item::Prototype(
                error_function(name).noted("Why this thread's last call failed."),
            )],
            vec![only_with("__cplusplus", "}")],
        ];
        let either = Item::either(
            is_defined("KERNLIFT_CPU_ONLY"),
            stand_ins.into(),
            paragraphs(Item::Blank, declarations),
        );
        vec![Item::once(
            &format!("KERNLIFT_{name}_H"),
            headers.chain([Item::Blank, either]).collect(),
        )]
    }

    /// What is built unless `KERNLIFT_CPU_ONLY` is defined.
    fn source(&self, name: &str, folder: &str, caller: &Caller) -> Vec<Item> {
        let is_c = *caller == Caller::C;
        let (header, role) = match is_c {
            true => (Item::Include(format!("{name}.h")), Role::Public),
            false => (Item::SystemInclude("stdbool.h".into()), Role::Host),
        };
        let runtime = [kernlift_runtime::entry(self.kernel.file.target, !is_c), RUNTIME];
        let runtime = runtime.map(|file| Item::Include(format!("{folder}/{file}")));
        let reason = Variable::new(ty!("char").array("KERNLIFT_REASON_SIZE"), REASON);
        let parts = [
            if self.is_cuda() { self.pins() } else { Vec::new() },
            watching(),
            [[Item::Undefine("KERNLIFT_VERIFY".into()), header], runtime].concat(),
            if self.is_cuda() { self.cuda_declarations() } else { self.opencl_program() },
            vec![Item::Variable(Variable { storage: Storage::ThreadLocal, ..reason })],
            Vec::from_iter(is_c.then(|| error_function(name).into())),
            vec![Function { role, ..self.function(name, self.body()) }.into()],
        ];
        paragraphs(Item::Blank, parts)
    }

    fn opencl_program(&self) -> Vec<Item> {
        let lines = self.kernel.file.embedded().into_iter().flat_map(|line| {
            let letters = line.chars().chain(['\n']).collect_vec();
            letters
                .chunks(LONGEST_LITERAL)
                .map(|part| Expr::text(String::from_iter(part)))
                .collect_vec()
        });
        let mut words = self.kernel.file.items.iter().flat_map(|item| &item.words);
        let is_double = words.any(|word| word.trim_end_matches(char::is_numeric) == "double");
        items!(
            "static const char *const kernlift_source[] = $lines;
            static kernlift_program kernlift_kernel = KERNLIFT_PROGRAM($name, kernlift_source, $needs);",
            lines = Expr::Table(lines.chain(["NULL".into()]).collect()),
            name = Expr::text(self.kernel.name()),
            needs = if is_double { expr!("KERNLIFT_NEEDS_DOUBLE") } else { expr!("0") }
        )
    }

    /// Stops a build whose macros would make another kernel than the one that was read.
    fn pins(&self) -> Vec<Item> {
        let file = self.kernel.file;
        let given = file.macros.iter().filter(|(name, _)| tokens::is_name(name));
        let changed = given.map(|(name, value)| {
            let differs = value.parse::<i64>().ok().map(|_| expr!("$name != $value", name, value));
            (name.clone(), differs.into_iter().fold(is_defined(name).negation(), Expr::or))
        });
        let is_unset = |name: &String| {
            // nvcc includes its own header, and with it the standard ones, before anything else.
            let is_standard = ["_", "M_", "CUDA", "FLT_", "DBL_", "INT_", "NULL"]
                .iter()
                .any(|prefix| name.starts_with(prefix));
            !is_standard && file.macros.iter().all(|(given, _)| given != name)
        };
        let unset = file.tested_macros().into_iter().filter(is_unset);
        let all = changed.chain(unset.map(|name| (name.clone(), is_defined(&name))));
        let error = "has changed since the wrapper was generated; run kernlift call again";
        all.map(|(name, test)| {
            Item::when(test, vec![Item::Error(format!("kernlift: {name} {error}"))])
        })
        .collect()
    }

    /// The kernel's prototype, after the types that it needs.
    fn cuda_declarations(&self) -> Vec<Item> {
        let is_harmless = |item: &&tokens::Item| {
            let words = &item.words;
            let is_type =
                is_among(&words[0], "struct enum") && words.ends_with(&["}".into(), ";".into()]);
            let is_constant = mentions(&words[..words.len().min(2)], "const constexpr")
                && !mentions(words, "* ( __constant__ __device__");
            item.function.is_none()
                && (is_type || is_constant || is_among(&words[0], "typedef using"))
        };
        let listed =
            self.arguments.iter().filter(|argument| argument.parameter.passing != Passing::Shared);
        let types = listed.clone().flat_map(|argument| {
            argument
                .parameter
                .words
                .iter()
                .filter(|word| **word != argument.parameter.name)
                .cloned()
        });
        let items = tokens::used_by(
            &types.collect_vec(),
            self.kernel.file.items.iter().filter(is_harmless),
        );
        let scoped = |item: &tokens::Item, text: String| match item.namespaces.join("::") {
            global if global.is_empty() => text,
            namespace => format!("namespace {namespace} {{ {text} }} using namespace {namespace};"),
        };
        let prototype = format!(
            "{}__global__ void {}({});",
            if self.kernel.item.is_extern_c { "extern \"C\" " } else { "" },
            self.kernel.name(),
            listed.map(|argument| tokens::spelled(&argument.parameter.words)).join(", ")
        );
        let declarations = items.into_iter().map(|item| scoped(item, tokens::spelled(&item.words)));
        declarations.chain([scoped(self.kernel.item, prototype)]).map(Item::Verbatim).collect()
    }
}
