//! A plan as a header and a source file.

use std::path::Path;

use itertools::Itertools;
use kernlift_emit::call::{Lines, block, guarded, indented, literal, paragraphs, wrapped};
use kernlift_emit::manifest::Manifest;
use kernlift_emit::{File, Target};

use crate::formula::Formula;
use crate::plan::{Argument, fresh};
use crate::signature::{Parameter, Passing};
use crate::tokens::{self, Item, is_among, mentions};
use crate::usage::{Direction, Stretch};
use crate::view::AXES;
use crate::{JAVA_METHOD, Origin, Plan, Stamp};

const RUNTIME: &str = "wrapper.h";
/// The variable that says why a thread's last call failed.
pub(crate) const REASON: &str = "kernlift_reason";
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

fn lines(text: &str) -> Lines {
    text.lines().map(str::to_owned).collect()
}

fn watching(manifest: &Manifest) -> Lines {
    let opening = lines(
        "/* A call fails if the kernel's file is at hand, and no longer has these pieces. */\n\
         static const char kernlift_wrapper_file[] = __FILE__;",
    );
    [opening, manifest.definition("kernlift_wrapper_manifest")].concat()
}

impl Argument {
    /// The type of the wrapper's parameter, ready for a name to follow.
    fn host_type(&self) -> Option<String> {
        let Parameter { host_type, passing, .. } = &self.parameter;
        match passing {
            Passing::Number => Some(format!("{host_type} ")),
            Passing::Shared => None,
            _ if self.direction == Direction::In => Some(format!("const {host_type} *")),
            _ => Some(format!("{host_type} *")),
        }
    }

    fn element_size(&self) -> String {
        match self.parameter.host_type.as_str() {
            "void" => self.parameter.size.to_string(),
            name => format!("sizeof({name})"),
        }
    }

    fn summary(&self) -> Option<String> {
        let Parameter { name, passing, size, host_type, .. } = &self.parameter;
        let way = match (passing, &self.direction) {
            (Passing::Number, _) => return None,
            (Passing::Record, _) => return Some(format!("{name}: the address of {size} bytes")),
            (Passing::Shared, _) => "in each group's own memory".to_owned(),
            (_, Direction::In) => "in".to_owned(),
            (_, Direction::Out(None)) => "out".to_owned(),
            (_, Direction::Out(Some(when))) => format!("out, and in unless {}", when.text),
            (_, Direction::InOut) => "in and out".to_owned(),
        };
        let mut ranges = self.stretches.iter().map(|Stretch { when, end, .. }| {
            let when = when.as_ref().map(|when| format!(" if {}", when.text));
            format!("{name}[0:{}]{}", end.text, when.unwrap_or_default())
        });
        let unit = if host_type == "void" { format!(", of {size} bytes each") } else { "".into() };
        Some(match ranges.join(", ") {
            none if none.is_empty() => format!("{name}: not used"),
            ranges => format!("{ranges}: {way}{unit}"),
        })
    }

    /// Its type in the kernel's own words, for a cast.
    fn device_type(&self) -> String {
        let Parameter { name, words, .. } = &self.parameter;
        let ty = words.iter().take_while(|word| *word != name);
        let ty = ty.filter(|word| !is_among(word, "__restrict__ __restrict")).cloned();
        let mut ty = ty.chain(mentions(words, "[").then(|| "*".to_owned())).collect_vec();
        ty.pop_if(|last| last == "const");
        tokens::spelled(&ty)
    }
}

impl Plan<'_> {
    /// The names of the wrapper's parameters.
    pub fn parameters(&self, caller: &Caller) -> Vec<String> {
        if *caller == Caller::C { self.names() } else { self.java_names() }
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.typed_parameters().into_iter().map(|(_, name)| name.clone()).collect()
    }

    fn typed_parameters(&self) -> Vec<(String, &String)> {
        let own = self.arguments.iter().filter_map(|a| Some((a.host_type()?, &a.parameter.name)));
        own.chain(self.extras.iter().map(|name| ("long long ".to_owned(), name))).collect()
    }

    fn prototype_with(&self, name: &str, spell: impl Fn((String, &String)) -> String) -> String {
        let list = self.typed_parameters().into_iter().map(spell).join(", ");
        format!("int {name}({})", if list.is_empty() { "void" } else { &list })
    }

    pub fn prototype(&self, name: &str, caller: &Caller) -> String {
        match caller {
            Caller::C => self.prototype_with(name, |(ty, name)| ty + name),
            Caller::Java { .. } => self.java_prototype(JAVA_METHOD),
        }
    }

    /// The launch and what travels, a line each.
    pub fn summary(&self) -> Vec<String> {
        let list = |sizes: &[Formula]| sizes.iter().map(|size| &size.text).join(" by ");
        let mut lines = vec![match self.in_groups {
            true => format!("{} threads, in groups of {}", list(&self.threads), list(&self.block)),
            false => format!("exactly {} threads", list(&self.threads)),
        }];
        lines.extend(self.unguarded.iter().map(|&axis| {
            let (threads, block) = (&self.threads[axis].text, &self.block[axis].text);
            format!(
                "{threads} must be a multiple of {block}: the kernel has no guard in {}",
                AXES[axis]
            )
        }));
        if self.unread.is_some() && self.in_groups {
            lines.push("the kernel must ignore the extra threads of a last group".to_owned());
        }
        let arrays = self.arguments.iter().filter_map(Argument::summary).collect_vec();
        for (axis, (threads, block)) in AXES.iter().zip(self.threads.iter().zip(&self.block)) {
            if arrays.iter().any(|line| line.contains(&format!("groups_{axis}"))) {
                lines.push(format!(
                    "groups_{axis} is {} divided by {}, rounded up",
                    threads.text, block.text
                ));
            }
        }
        lines.extend(arrays);
        lines
    }

    /// The files of a wrapper named `name`. `kernel_file` is relative to their folder. With a
    /// `manifest` of that file, a call fails in a program that was built after it changed.
    pub fn wrapper(
        &self,
        name: &str,
        kernel_file: &Path,
        runtime_folder: &str,
        caller: &Caller,
        manifest: Option<&Manifest>,
    ) -> Wrapper {
        let package = if let Caller::Java { package } = caller { package.clone() } else { None };
        let origin = Origin {
            file: kernel_file.to_owned(),
            kernel: self.kernel.name().to_owned(),
            package,
            source: manifest.map(|manifest| self.kernel.fingerprint(manifest)),
            settings: self.settings.clone(),
        };
        let file = |extension: &str, body: Lines| File {
            name: format!("{name}.{extension}"),
            text: Stamp::apply(&origin, &(body.join("\n") + "\n")),
        };
        let extension = if self.is_cuda() { "cu" } else { "c" };
        let mut source = self.source(name, runtime_folder, caller, manifest);
        let header = if *caller == Caller::C {
            file("h", self.header(name))
        } else {
            let (class, method) = self.java(name, origin.package.as_deref(), &source);
            source = paragraphs([source, method]);
            file("java", class)
        };
        let end = lines("#else\ntypedef int kernlift_nothing_to_build;\n#endif");
        Wrapper { header, source: file(extension, paragraphs([source, end])) }
    }

    fn is_cuda(&self) -> bool {
        self.kernel.file.target == Target::Cuda
    }

    fn header(&self, name: &str) -> Lines {
        let guard = format!("KERNLIFT_{name}_H");
        let types = self.typed_parameters().into_iter().map(|(ty, _)| ty).join("");
        let headers = [("bool", "stdbool"), ("size_t", "stddef"), ("64_t", "stdint")].into_iter();
        let headers = headers.filter(|(ty, _)| types.contains(ty));
        let mut about = vec![
            format!("/* {}", self.prototype(name, &Caller::C)),
            " *".to_owned(),
            format!(" * Runs the kernel {} on a device and waits for it:", self.kernel.name()),
        ];
        about.extend(self.summary().iter().map(|line| format!(" *   {line}")));
        about.push(format!(" * Returns 0, or else 1, and then {name}_error() says why. */"));
        // Without names, which the including file may have defined as macros.
        let prototype = self.prototype_with(name, |(ty, _)| ty.trim_end().to_owned());
        let unused = self.names().into_iter().map(|name| format!("(void)({name}), ")).join("");
        paragraphs([
            lines(&format!("#ifndef {guard}\n#define {guard}")),
            headers.map(|(_, header)| format!("#include <{header}.h>")).collect(),
            lines(&format!(
                "#ifdef KERNLIFT_CPU_ONLY\n#define {name}({}) ({unused}1)\n\
                 #define {name}_error() \"the program was built with KERNLIFT_CPU_ONLY\"\n#else\n\
                 #ifdef __cplusplus\nextern \"C\" {{\n#endif",
                self.names().join(", ")
            )),
            [
                about,
                lines("#ifdef __GNUC__\n__attribute__((__warn_unused_result__))\n#endif"),
                wrapped(vec![prototype + ";"]),
            ]
            .concat(),
            lines(&format!(
                "/* Why this thread's last call failed. */\nconst char *{name}_error(void);"
            )),
            lines("#ifdef __cplusplus\n}\n#endif\n#endif\n#endif"),
        ])
    }

    /// What is built unless `KERNLIFT_CPU_ONLY` is defined.
    fn source(
        &self,
        name: &str,
        folder: &str,
        caller: &Caller,
        manifest: Option<&Manifest>,
    ) -> Lines {
        let is_c = *caller == Caller::C;
        let entry = kernlift_runtime::entry(self.kernel.file.target, !is_c);
        let (header, linkage) =
            if is_c { (format!("\"{name}.h\""), "") } else { ("<stdbool.h>".into(), "static ") };
        let error = format!("const char *{name}_error(void) {{ return {REASON}; }}");
        paragraphs([
            lines("#ifndef KERNLIFT_CPU_ONLY"),
            if self.is_cuda() { self.pins() } else { Vec::new() },
            manifest.map(watching).unwrap_or_default(),
            lines(&format!(
                "#undef KERNLIFT_VERIFY\n#include {header}\n\
                 #include \"{folder}/{entry}\"\n#include \"{folder}/{RUNTIME}\""
            )),
            if self.is_cuda() { self.cuda_declarations() } else { self.opencl_program() },
            vec![format!("static KERNLIFT_THREAD_LOCAL char {REASON}[KERNLIFT_REASON_SIZE];")],
            Vec::from_iter(is_c.then_some(error)),
            wrapped(block(&format!("{linkage}{}", self.prototype(name, &Caller::C)), self.body())),
        ])
    }

    fn opencl_program(&self) -> Lines {
        let quoted = self.kernel.file.embedded().into_iter().flat_map(|line| {
            let letters = line.chars().chain(['\n']).collect_vec();
            let parts = letters.chunks(LONGEST_LITERAL);
            parts.map(|part| literal(&String::from_iter(part)) + ",").collect_vec()
        });
        let words = self.kernel.file.items.iter().flat_map(|item| &item.words);
        let is_double =
            words.into_iter().any(|word| word.trim_end_matches(char::is_numeric) == "double");
        let needs = if is_double { "KERNLIFT_NEEDS_DOUBLE" } else { "0" };
        let program = format!(
            "static kernlift_program kernlift_kernel = KERNLIFT_PROGRAM({}, kernlift_source, {needs});",
            literal(self.kernel.name())
        );
        let opening = vec!["static const char *const kernlift_source[] = {".to_owned()];
        let closing = vec!["};".to_owned(), String::new()];
        [opening, indented(quoted.chain(["NULL".to_owned()])), closing, wrapped(vec![program])]
            .concat()
    }

    /// Stops a build whose macros would make another kernel than the one that was read.
    fn pins(&self) -> Lines {
        let file = self.kernel.file;
        let given = file.macros.iter().filter(|(name, _)| tokens::is_name(name));
        let changed = given.map(|(name, value)| match value.parse::<i64>() {
            Ok(_) => (name.clone(), format!("!defined({name}) || {name} != {value}")),
            Err(_) => (name.clone(), format!("!defined({name})")),
        });
        let is_unset = |name: &String| {
            // nvcc includes its own header, and with it the standard ones, before anything else.
            let is_standard = ["_", "M_", "CUDA", "FLT_", "DBL_", "INT_", "NULL"]
                .iter()
                .any(|own| name.starts_with(own));
            !is_standard && file.macros.iter().all(|(own, _)| own != name)
        };
        let unset = file.tested_macros().into_iter().filter(is_unset);
        let all = changed.chain(unset.map(|name| (name.clone(), format!("defined({name})"))));
        let error = "has changed since the wrapper was generated; run kernlift call again";
        all.flat_map(|(name, test)| {
            lines(&format!("#if {test}\n#error \"kernlift: {name} {error}\"\n#endif"))
        })
        .collect()
    }

    /// The kernel's prototype, after the types that it needs.
    fn cuda_declarations(&self) -> Lines {
        let is_harmless = |item: &&Item| {
            let words = &item.words;
            let is_type =
                is_among(&words[0], "struct enum") && words.ends_with(&["}".into(), ";".into()]);
            let is_constant = mentions(&words[..words.len().min(2)], "const constexpr")
                && !mentions(words, "* ( __constant__ __device__");
            item.function.is_none()
                && (is_type || is_constant || is_among(&words[0], "typedef using"))
        };
        let listed = self.arguments.iter().filter(|own| own.parameter.passing != Passing::Shared);
        let types = listed.clone().flat_map(|own| {
            own.parameter.words.iter().filter(|word| **word != own.parameter.name).cloned()
        });
        let items = tokens::used_by(
            &types.collect_vec(),
            self.kernel.file.items.iter().filter(is_harmless),
        );
        let scoped = |item: &Item, text: String| match item.namespaces.join("::") {
            global if global.is_empty() => text,
            namespace => format!("namespace {namespace} {{ {text} }} using namespace {namespace};"),
        };
        let prototype = format!(
            "{}__global__ void {}({});",
            if self.kernel.item.is_extern_c { "extern \"C\" " } else { "" },
            self.kernel.name(),
            listed.map(|own| tokens::spelled(&own.parameter.words)).join(", ")
        );
        let declarations = items.into_iter().map(|item| scoped(item, tokens::spelled(&item.words)));
        wrapped(declarations.chain([scoped(self.kernel.item, prototype)]).collect())
    }

    fn local(&self, base: &str) -> String {
        fresh(base, self.arguments.iter().map(|own| &own.parameter.name).chain(&self.extras))
    }

    fn body(&self) -> Lines {
        let (call, grid) = (self.local("call"), self.local("grid"));
        let sizes = [&self.threads, &self.block]
            .into_iter()
            .flat_map(|sizes| sizes.iter().map(|size| size.code.as_str()).pad_using(3, |_| "1"));
        let end = format!("return kernlift_end(&{call}, {REASON});");
        let mut start = vec![
            format!("const kernlift_grid {grid} = kernlift_grid_of({});", sizes.format(", ")),
            format!("kernlift_call {call};"),
        ];
        let name = literal(self.kernel.name());
        start.extend(guarded(
            &format!("if (!kernlift_start(&{call}, {name}, &{grid}))"),
            vec![end.clone()],
        ));
        start.extend(
            self.unguarded
                .iter()
                .map(|axis| format!("kernlift_whole_groups(&{call}, &{grid}, {axis});")),
        );
        start.extend(self.checks.iter().flat_map(|Formula { code, text }| {
            guarded(
                &format!("if (!kernlift_require(&{call}, {code}, {}))", literal(text)),
                vec![end.clone()],
            )
        }));
        let memory = self.arguments.iter().map(|argument| self.memory(argument, &call));
        let launch = if self.is_cuda() {
            self.cuda_launch(&call, &grid)
        } else {
            self.opencl_launch(&call, &grid)
        };
        let launch = [block(&format!("if (kernlift_upload(&{call}))"), launch), vec![end]].concat();
        paragraphs([start].into_iter().chain(memory).chain([launch]))
    }

    /// The wrapper's variable for an array, or for the size of one in shared memory.
    fn variable(&self, argument: &Argument) -> String {
        let Parameter { name, passing, .. } = &argument.parameter;
        self.local(&format!(
            "{name}_{}",
            if *passing == Passing::Shared { "bytes" } else { "array" }
        ))
    }

    fn memory(&self, argument: &Argument, call: &str) -> Lines {
        let (variable, size) = (self.variable(argument), argument.element_size());
        let Parameter { name, passing, ty, .. } = &argument.parameter;
        if *passing == Passing::Shared {
            let counts = argument.stretches.iter().map(|Stretch { when, end, .. }| match when {
                Some(when) => format!("{} ? {} : 0", when.code, end.code),
                None => end.code.clone(),
            });
            let count =
                counts.reduce(|a, b| format!("kernlift_max({a}, {b})")).unwrap_or("0".into());
            return vec![format!(
                "const size_t {variable} = kernlift_shared_bytes(&{call}, {count}, {size});"
            )];
        }
        if *passing != Passing::Array {
            return Vec::new();
        }
        let direction = match &argument.direction {
            Direction::In => "KERNLIFT_IN".to_owned(),
            Direction::Out(None) => "KERNLIFT_OUT".to_owned(),
            Direction::Out(Some(when)) => format!("{} ? KERNLIFT_OUT : KERNLIFT_UPDATE", when.code),
            Direction::InOut => "KERNLIFT_UPDATE".to_owned(),
        };
        let kind =
            ty.int().map(|int| if int.signed { 'i' } else { 'u' }).or(ty.float().map(|_| 'f'));
        let layout =
            kind.map_or("NULL".into(), |kind| format!("\"{kind}{}\"", argument.parameter.size));
        let mut lines = vec![
            format!("kernlift_array {variable};"),
            format!(
                "kernlift_declare(&{call}, &{variable}, {}, {name}, {size}, {direction}, {layout});",
                literal(name)
            ),
        ];
        for Stretch { when, first, end } in &argument.stretches {
            let uses = vec![format!("kernlift_uses(&{variable}, {}, {});", first.code, end.code)];
            lines.extend(match when {
                Some(when) => guarded(&format!("if ({})", when.code), uses),
                None => uses,
            });
        }
        lines
    }

    fn cuda_launch(&self, call: &str, grid: &str) -> Lines {
        let (mut values, mut shared) = (Vec::new(), Vec::new());
        for argument in &self.arguments {
            let (Parameter { name, passing, host_type, .. }, ty) =
                (&argument.parameter, argument.device_type());
            match passing {
                Passing::Number if ty.ends_with(host_type.as_str()) => values.push(name.clone()),
                Passing::Number => {
                    values.push(format!("({}){name}", ty.trim_start_matches("const ")))
                }
                Passing::Record => values.push(format!("*({ty} *){name}")),
                Passing::Array => {
                    values.push(format!("({ty})kernlift_pointer(&{})", self.variable(argument)))
                }
                Passing::Shared => shared.push(self.variable(argument)),
            }
        }
        // All the `extern __shared__` arrays of a launch begin at one address.
        let shared = shared.into_iter().reduce(|a, b| format!("(size_t)kernlift_max({a}, {b})"));
        let (groups, block) = (self.local("groups"), self.local("block"));
        let shape = [groups.clone(), block.clone()].into_iter().chain(shared).join(", ");
        let path =
            self.kernel.item.namespaces.iter().map(|namespace| format!("{namespace}::")).join("");
        vec![
            format!(
                "const dim3 {groups} = kernlift_dim3({grid}.groups), {block} = kernlift_dim3({grid}.block);"
            ),
            format!("kernlift_trace_launch(&{call}, {grid}.threads, {grid}.block);"),
            format!("::{path}{}<<<{shape}>>>({});", self.kernel.name(), values.join(", ")),
            format!("kernlift_launched(&{call});"),
        ]
    }

    fn opencl_launch(&self, call: &str, grid: &str) -> Lines {
        let values = self.arguments.iter().map(|argument| {
            let Parameter { name, passing, size, .. } = &argument.parameter;
            match passing {
                Passing::Number => format!("KERNLIFT_VALUE({name}),"),
                Passing::Record => format!("{{{name}, {size}}},"),
                Passing::Array => format!("KERNLIFT_BUFFER({}),", self.variable(argument)),
                Passing::Shared => format!("{{NULL, {}}},", self.variable(argument)),
            }
        });
        let (count, in_groups) = (self.arguments.len(), u8::from(self.in_groups));
        let list = if count == 0 { "NULL".to_owned() } else { self.local("arguments") };
        let table =
            [vec![format!("const kernlift_argument {list}[] = {{")], indented(values), lines("};")];
        let launch = format!(
            "kernlift_launch_grid(&{call}, &kernlift_kernel, {list}, {count}, &{grid}, {in_groups});"
        );
        table.into_iter().flatten().filter(|_| count > 0).chain([launch]).collect()
    }
}
