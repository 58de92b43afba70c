//! A kernel as plain C, called from loops over its threads, for the front end to read.
//!
//! Each loop counts a global thread number, from which the numbers of the group and within it
//! follow, so that `blockIdx.x * blockDim.x + threadIdx.x` is the counter again. The analysis follows
//! no value through an array, which is what makes it right for memory that other threads write.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use kernlift_c::{Cache, Flags, Sources, Unit};
use kernlift_generate::Target;
use kernlift_ir::Program;

use crate::signature::{Parameter, Passing, declared_name, dynamic_shared};
use crate::tokens::{self, Item, Word, is_among, is_name, mentions};
use crate::{Kernel, Size};

pub const AXES: [&str; 3] = ["x", "y", "z"];
/// An array that is read at each size whose formula is wanted.
pub const PROBE: &str = "kernlift_probe";
pub const GROUPS: &str = "kernlift_groups_";
pub const BLOCK: &str = "kernlift_block_";
const VECTOR: &str = "kernlift_vector_";

const CUDA_QUALIFIERS: &str =
    "__global__ __device__ __host__ __constant__ __managed__ __forceinline__ __noinline__ inline";
const OPENCL_QUALIFIERS: &str = "kernel __kernel global __global private __private inline";
const CUDA_IDS: &str = "threadIdx blockIdx blockDim gridDim";
const OPENCL_IDS: &str =
    "get_local_id get_group_id get_local_size get_num_groups get_global_id get_global_size";

pub const BARRIERS: &str = "__syncthreads __syncwarp __threadfence __threadfence_block barrier \
    work_group_barrier mem_fence read_mem_fence write_mem_fence";
pub const EXCHANGES: &str = "__shfl_sync __shfl_up_sync __shfl_down_sync __shfl_xor_sync \
    __ballot_sync __any_sync __all_sync __syncthreads_count __syncthreads_and __syncthreads_or";
const ATOMICS: &str = "Add Sub Exch Min Max Inc Dec CAS And Or Xor _add _sub _xchg _min _max _inc \
    _dec _cmpxchg _and _or _xor";
/// Functions of numbers alone, whose results are not followed.
const OPAQUE: &str = "rsqrt rsqrtf sinpi cospi sinpif cospif __expf __logf __log2f __sinf __cosf \
    __powf __fdividef __saturatef __fmaf_rn __popc __popcll __clz __ffs __brev __float_as_int \
    __int_as_float mad mix step smoothstep sign pown powr rootn degrees radians popcount clz \
    rotate mul_hi native_sqrt native_rsqrt native_exp native_log native_sin native_cos \
    native_divide native_recip native_powr as_int as_uint as_float convert_int convert_uint \
    convert_float convert_uchar convert_uchar_sat";
const MACROS: [(&str, &str); 10] = [
    ("min", "(a, b) ((a) < (b) ? (a) : (b))"),
    ("max", "(a, b) ((a) > (b) ? (a) : (b))"),
    ("clamp", "(x, a, b) ((x) < (a) ? (a) : (x) > (b) ? (b) : (x))"),
    ("mul24", "(a, b) ((a) * (b))"),
    ("mad24", "(a, b, c) ((a) * (b) + (c))"),
    ("__ldg", "(p) (*(p))"),
    ("warpSize", " 32"),
    ("M_PI_F", " 3.14159274f"),
    ("MAXFLOAT", " FLT_MAX"),
    ("nullptr", " ((void *)0)"),
];

pub fn is_vector_tag(tag: &str) -> bool {
    tag.starts_with(VECTOR)
}

/// The id function or variable that `words` begin with, its axis, and its length in words.
fn thread_id(words: &[Word]) -> Option<(usize, usize, usize)> {
    let place = |word: &str, list: &str| list.split_whitespace().position(|listed| listed == word);
    match words {
        [name, dot, axis, ..] if dot == "." => {
            Some((place(name, CUDA_IDS)?, place(axis, "x y z")?, 3))
        }
        [name, _, axis, close, ..] if close == ")" => {
            Some((place(name, OPENCL_IDS)?, place(axis.trim_end_matches(['u', 'U']), "0 1 2")?, 4))
        }
        _ => None,
    }
}

/// The product of the grid's sizes with which `words` end a loop's header.
fn grid_step(words: &[Word]) -> Option<&[Word]> {
    let size = |words: &[Word]| thread_id(words).filter(|(which, ..)| matches!(which, 2 | 3 | 5));
    let mut length = size(words)?.2;
    if words.get(length)? == "*" {
        length += 1 + size(&words[length + 1..])?.2;
    }
    (words.get(length)? == ")").then(|| &words[..length])
}

/// How many dimensions the ids in `words` speak of.
pub fn dimensions(words: &[Word]) -> usize {
    // A long grid that is folded into rows is right as one row too.
    let is_folded = |at: usize| {
        let is_at = |at: usize, text: &str| {
            words.get(at..at + 7).is_some_and(|found| found.concat() == text)
        };
        is_at(at, "blockIdx.y*gridDim.x") || at >= 4 && is_at(at - 4, "gridDim.x*blockIdx.y")
    };
    let axes =
        (0..words.len()).filter(|&at| !is_folded(at)).filter_map(|at| thread_id(&words[at..]));
    1 + axes.map(|(_, axis, _)| axis).max().unwrap_or(0)
}

/// What stands for the library functions and types that `words` use and `items` do not declare.
fn prelude(words: &[Word], items: &[&Item], target: Target) -> String {
    let defined = items.iter().filter(|item| item.function.is_some()).flat_map(|item| item.names());
    let defined = defined.collect_vec();
    let headers = ["float", "limits", "math", "stdbool", "stddef", "stdint", "stdlib"];
    let mut lines = headers.map(|name| format!("#include <{name}.h>")).to_vec();
    lines.push("static float kernlift_any(void) { float any[1] = {0}; return any[0]; }".into());
    lines.push("static long long kernlift_x, kernlift_y, kernlift_z;".into());
    lines.extend(AXES.map(|axis| format!("int {GROUPS}{axis}, {BLOCK}{axis};")));
    let long = if target == Target::OpenCl { "long long" } else { "long" };
    let scalar = |name: &str| {
        let (sign, name) = name.strip_prefix('u').map_or(("", name), |name| ("unsigned ", name));
        let name = is_among(name, "char short int long float double").then_some(name)?;
        Some(format!("{sign}{}", if name == "long" { long } else { name }))
    };
    for name in words.iter().filter(|word| is_name(word) && !defined.contains(word)).unique() {
        let atomic = name.strip_prefix("atomic").or(name.strip_prefix("atom"));
        let stem = name.trim_end_matches(char::is_numeric);
        lines.push(if is_among(name, BARRIERS) {
            format!("#define {name}(...) ((void)0)")
        } else if is_among(name, OPAQUE) || is_among(name, EXCHANGES) {
            format!("#define {name}(...) ((void)(__VA_ARGS__), kernlift_any())")
        } else if atomic.is_some_and(|operation| is_among(operation, ATOMICS)) {
            format!("#define {name}(p, ...) (*(p) += ((void)(0, ##__VA_ARGS__), kernlift_any()))")
        } else if let Some((_, body)) = MACROS.iter().find(|(listed, _)| listed == name) {
            format!("#define {name}{body}")
        } else if let Some(ty) = scalar(stem).filter(|_| is_among(&name[stem.len()..], "2 3 4")) {
            let members = match &name[stem.len()..] {
                "2" => "x, y",
                "3" if target == Target::Cuda => "x, y, z",
                _ => "x, y, z, w",
            };
            format!("typedef struct {VECTOR}{name} {{ {ty} {members}; }} {name};")
        } else if let Some(ty) = scalar(name).filter(|_| name.starts_with('u')) {
            format!("typedef {ty} {name};")
        } else {
            continue;
        });
    }
    lines.join("\n") + "\n"
}

/// Turns the words of one item into C.
struct Translation<'a> {
    target: Target,
    blocks: &'a [String],
    /// Shared scalars, which become arrays of one element.
    boxed: Vec<Word>,
    /// Those whose declarators are still to come.
    undeclared: Vec<Word>,
}

impl Translation<'_> {
    fn thread_id(&self, which: usize, axis: usize) -> String {
        let (id, groups) = (format!("kernlift_{}", AXES[axis]), format!("{GROUPS}{}", AXES[axis]));
        let block = self.blocks.get(axis).map_or("1", String::as_str);
        let value = match which {
            _ if axis >= self.blocks.len() => u8::from(matches!(which, 2 | 3 | 5)).to_string(),
            0 => format!("{id} % {block}"),
            1 => format!("{id} / {block}"),
            2 => block.to_owned(),
            3 => groups,
            4 => id,
            _ => format!("(long long){groups} * {block}"),
        };
        format!("(({})({value}))", if self.target == Target::Cuda { "unsigned" } else { "size_t" })
    }

    /// Notes the scalars of a declaration in shared memory, given the words after the qualifier.
    fn note_shared(&mut self, rest: &[Word]) {
        let end = tokens::outer(rest).find(|&at| is_among(&rest[at], "; )"));
        let Some(end) = end.filter(|&end| rest[end] == ";") else { return };
        let scalars = tokens::split(&rest[..end])
            .into_iter()
            .filter(|declarator| !mentions(declarator, "* [ ="));
        self.undeclared.extend(scalars.flat_map(|declarator| declarator.last().cloned()));
    }

    fn translate(&mut self, words: &[Word]) -> String {
        let is_opencl = self.target == Target::OpenCl;
        let qualifiers = if is_opencl { OPENCL_QUALIFIERS } else { CUDA_QUALIFIERS };
        let (mut text, mut at) = (Vec::new(), 0);
        while let Some(word) = words.get(at) {
            let rest = &words[at..];
            if let Some(declaration) = dynamic_shared(rest) {
                at += declaration.len();
                continue;
            }
            if let Some((which, axis, length)) = thread_id(rest) {
                text.push(self.thread_id(which, axis));
                at += length;
                continue;
            }
            let is_member = at > 0 && is_among(&words[at - 1], ". ->");
            let part = match word.as_str() {
                "static_cast" => {
                    let close = rest.iter().position(|word| word == ">").unwrap_or_default();
                    at += close;
                    format!("({})", self.translate(rest.get(2..close).unwrap_or_default()))
                }
                "local" | "__local" | "__shared__" if is_opencl || word == "__shared__" => {
                    self.note_shared(&rest[1..]);
                    text.pop_if(|last| last == "static");
                    String::new()
                }
                "constant" | "__constant" if is_opencl => "const".into(),
                "long" if is_opencl => "long long".into(),
                "constexpr" => "const".into(),
                "auto" => {
                    let end = tokens::outer(rest).find(|&at| is_among(&rest[at], "; ,"));
                    let value = rest.get(3..end.unwrap_or(0)).filter(|_| rest[2] == "=");
                    format!("__typeof__({})", self.translate(value.unwrap_or_default()))
                }
                // A step over the whole grid, which in unsigned arithmetic would count as wrapping.
                "+=" if grid_step(&rest[1..]).is_some() => {
                    let step = grid_step(&rest[1..]).unwrap_or_default();
                    at += step.len();
                    format!("+= (int)({})", self.translate(step))
                }
                "__align__" | "alignas" => "_Alignas".into(),
                "volatile" | "restrict" | "__restrict" | "__restrict__" => String::new(),
                _ if is_among(word, qualifiers) => String::new(),
                _ if self.undeclared.contains(word) => {
                    self.undeclared.retain(|other| other != word);
                    self.boxed.push(word.clone());
                    format!("{word}[1]")
                }
                _ if self.boxed.contains(word) && !is_member => format!("{word}[0]"),
                _ => word.clone(),
            };
            text.push(part);
            at += 1;
        }
        text.retain(|word| !word.is_empty());
        tokens::spelled(&text)
    }
}

fn translate(words: &[Word], target: Target, blocks: &[String]) -> String {
    Translation { target, blocks, boxed: Vec::new(), undeclared: Vec::new() }.translate(words)
}

fn item_text(item: &Item, target: Target, blocks: &[String]) -> String {
    let (words, translate) = (&item.words, |words: &[Word]| translate(words, target, blocks));
    if let Some(function) = item.function {
        let (head, body) = words.split_at(function.body);
        // The arrays of all functions are one, so they stand before the first that declares them.
        let dynamic = (0..body.len()).filter_map(|at| dynamic_shared(&body[at..]));
        let pointers = dynamic.map(|words| as_pointer(words, target) + ";\n").join("");
        let head = translate(&tokens::without_attributes(head));
        return format!("{pointers}{head} {}\n", translate(body));
    }
    match (dynamic_shared(words), &words[..]) {
        (Some(words), _) => as_pointer(words, target) + ";\n",
        // C++ needs no typedef for these.
        (_, [kind, tag, brace, ..]) if kind == "struct" && brace == "{" => {
            format!("typedef struct {tag} {tag};\n{}\n", translate(words))
        }
        (_, [kind, tag, brace, ..]) if kind == "enum" && brace == "{" => {
            format!("{}\ntypedef enum {tag} {tag};\n", translate(words))
        }
        (_, [using, name, equals, ty @ .., _]) if using == "using" && equals == "=" => {
            format!("typedef {} {name};\n", translate(ty))
        }
        // Every thread of a group may write it, which the analysis has to see as unknown.
        _ if mentions(words, "__shared__") => String::new(),
        _ => translate(words) + "\n",
    }
}

/// `extern __shared__ float tile[]` as `float *tile`.
fn as_pointer(words: &[Word], target: Target) -> String {
    let name = declared_name(words).unwrap_or_default();
    let ty = tokens::without_attributes(words).into_iter().take_while(|word| *word != name);
    let ty = ty.filter(|word| !is_among(word, "extern __shared__")).collect_vec();
    format!("{} *{name}", translate(&ty, target, &[]))
}

struct Text(Arc<[u8]>);

const PATH: &str = "/kernel.c";

impl Sources for Text {
    fn read(&self, path: &Path) -> Option<Arc<[u8]>> {
        (path == Path::new(PATH)).then(|| self.0.clone())
    }

    fn flags(&self, _: &Path) -> Flags {
        Flags::default()
    }

    fn companions(&self, _: &Path) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// Lowers `entry`, a function named `kernlift_view`, after the items that `roots` use.
fn lower(
    kernel: &Kernel,
    roots: &[Word],
    blocks: &[String],
    entry: &str,
) -> Result<Program, String> {
    let (items, target) = (tokens::used_by(roots, &kernel.file.items), kernel.file.target);
    let words = items.iter().flat_map(|item| &item.words).chain(roots).cloned().collect_vec();
    let code = items.iter().map(|item| item_text(item, target, blocks)).join("");
    let text = Text((prelude(&words, &items, target) + &code + entry).into_bytes().into());
    // Each parameter is lowered on its own, after the same standard headers.
    thread_local!(static CACHE: Arc<Cache> = Arc::default());
    let unit = CACHE.with(|cache| Unit::reparse(Path::new(PATH), &text, cache))?;
    let index = unit.functions().iter().position(|site| site.name == "kernlift_view");
    Ok(unit.lower(index.ok_or("it cannot be read as C")?, &text).program)
}

/// A program whose entry function has this one parameter.
pub fn of_parameter(kernel: &Kernel, words: &[Word]) -> Result<Program, String> {
    let name = declared_name(words).unwrap_or_default();
    let roots = words.iter().filter(|word| **word != name).cloned().collect_vec();
    let parameter = translate(&tokens::without_attributes(words), kernel.file.target, &[]);
    lower(kernel, &roots, &[], &format!("void kernlift_view({parameter}) {{ (void){name}; }}\n"))
}

/// A program whose entry function is the loop over all threads. For each axis in turn, it probes
/// the size of a block, the number of groups and, where they are given, the number of threads.
pub fn of_launch(
    kernel: &Kernel,
    parameters: &[Parameter],
    extras: &[String],
    block: &[Size],
    threads: Option<&[Size]>,
) -> Result<Program, String> {
    let target = kernel.file.target;
    let blocks = block.iter().zip(AXES).map(|(size, axis)| {
        size.constant().map_or(format!("{BLOCK}{axis}"), |size| size.to_string())
    });
    let blocks = blocks.collect_vec();
    let (mut loops, mut body) = (String::new(), String::new());
    for (at, (block, axis)) in blocks.iter().zip(AXES).enumerate() {
        let (id, groups) = (format!("kernlift_{axis}"), format!("{GROUPS}{axis}"));
        loops = format!("for ({id} = 0; {id} < (long long){groups} * {block}; {id}++)\n{loops}");
        let given = threads.map(|sizes| sizes[at].spelled(|name| format!("(long long){name}")));
        for size in [block.clone(), groups].into_iter().chain(given) {
            body += &format!("(void){PROBE}[{size}];\n");
        }
    }
    // A second element keeps the analysis from taking `*total` for a variable of one thread's own.
    let pointers = parameters.iter().filter(|parameter| parameter.passing != Passing::Number);
    for pointer in pointers.filter(|parameter| parameter.ty.is_arithmetic()) {
        body += &format!("(void){}[1];\n", pointer.name);
    }
    let listed = parameters
        .iter()
        .filter(|parameter| !mentions(&parameter.words, "__shared__"))
        .collect_vec();
    let declarations = listed.iter().map(|parameter| tokens::without_attributes(&parameter.words));
    let declarations = declarations
        .map(|words| translate(&words, target, &[]))
        .chain(extras.iter().map(|name| format!("long long {name}")))
        .chain([format!("const char *{PROBE}")]);
    let entry = format!(
        "void kernlift_view({}) {{\n{loops}{{\n{body}{}({});\n}}\n}}\n",
        declarations.format(", "),
        kernel.name(),
        listed.iter().map(|parameter| &parameter.name).format(", ")
    );
    lower(kernel, &kernel.item.words, &blocks, &entry)
}
