//! Finding headers. The standard ones are small built-in declarations.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::Reader;
use crate::stream::Provider;

macro_rules! built_in {
    ($($names:literal => $file:literal,)*) => {
        [$(($names, include_str!(concat!("../../headers/", $file)))),*]
    };
}

pub const COMPILER: &str = include_str!("../../headers/compiler.h");

/// Standard headers include one another, so any of them brings all the common types.
pub const COMMON: &str = include_str!("../../headers/common.h");

const BUILT_IN: [(&str, &str); 13] = built_in! {
    "assert.h" => "assert.h",
    "complex.h" => "complex.h",
    "endian.h" => "endian.h",
    "float.h" => "float.h",
    "iso646.h" => "iso646.h",
    "limits.h" => "limits.h",
    "math.h" => "math.h",
    "stdint.h inttypes.h" => "stdint.h",
    "stdio.h" => "stdio.h",
    "stdlib.h" => "stdlib.h",
    "sys/resource.h" => "resource.h",
    "tgmath.h" => "tgmath.h",
    "time.h" => "time.h",
};

const ONE_LINERS: [(&str, &str); 4] = [
    ("stdalign.h", "#define alignas _Alignas\n#define alignof _Alignof"),
    (
        "stdbool.h",
        "#define bool _Bool\n#define true 1\n#define false 0\n#define __bool_true_false_are_defined 1",
    ),
    ("stdnoreturn.h", "#define noreturn _Noreturn"),
    (
        "sys/param.h",
        "#include <endian.h>\n#include <limits.h>\n#define MIN(a, b) (((a) < (b)) ? (a) : (b))\n#define MAX(a, b) (((a) > (b)) ? (a) : (b))",
    ),
];

/// Headers that bring nothing but the common types and functions that no device has.
const PLAIN: &str = "alloca.h ctype.h dirent.h dlfcn.h errno.h fcntl.h fenv.h getopt.h libgen.h \
    locale.h malloc.h memory.h omp.h openacc.h pthread.h sched.h semaphore.h setjmp.h signal.h \
    stdarg.h stdatomic.h stddef.h string.h strings.h threads.h unistd.h wchar.h wctype.h";

/// Headers of the GNU C library that say so, and that define `_NAME_H`.
const GLIBC: &str = "assert ctype endian errno fcntl fenv inttypes math pthread signal stdint stdio \
    stdlib string time unistd";

/// The macros by which a header tells that it has been included, and whose it is.
fn signature(name: &str) -> Option<String> {
    let stem =
        name.strip_suffix(".h").filter(|stem| GLIBC.split(' ').any(|known| known == *stem))?;
    let more = match stem {
        "inttypes" => "#define _STDINT_H 1",
        "unistd" => "#define _POSIX_VERSION 200809L",
        _ => "",
    };
    let text = format!("#define __GLIBC__ 2\n#define _{}_H 1\n{more}", stem.to_uppercase());
    cfg!(all(target_os = "linux", target_env = "gnu")).then_some(text)
}

fn built_in(name: &str) -> Option<&'static str> {
    let mut known = BUILT_IN.into_iter().chain(ONE_LINERS).chain([(PLAIN, "")]);
    let found = known.find(|(names, _)| names.split(' ').any(|known| known == name));
    found.map(|(_, text)| text).or(name.starts_with("sys/").then_some(""))
}

pub enum Header {
    Project(PathBuf, Arc<[u8]>),
    Standard(&'static str),
}

impl Reader<'_> {
    /// For a header that is not among the project's files, and that is about to be included.
    pub(super) fn note_system_header(&mut self, written: &str) -> Result<(), String> {
        let name = written.trim_matches(['<', '>', '"']);
        let is_new = self.stream.system_headers.iter().all(|(known, _)| &**known != name);
        if is_new && !name.ends_with("_kernel.h") {
            // Its first event tells a condition that follows it from one that precedes it.
            let mut guard = format!("#undef __included\n{}", signature(name).unwrap_or_default());
            for (constant, body) in self.notes.learnt.get(name).into_iter().flatten() {
                guard += &format!("\n#define {constant} {body}");
                self.stream.learnt.insert(constant.clone(), body.clone());
            }
            self.stream.system_headers.push((name.into(), self.stream.events.len() + 1));
            self.read_text(&format!("<before {name}>"), &guard, Provider::Library)?;
        }
        Ok(())
    }

    /// `written` has its quotes or angle brackets. `next` is for `#include_next`.
    pub(super) fn find_header(&mut self, written: &str, from: &Path, next: bool) -> Option<Header> {
        let name = written.get(1..written.len() - 1)?;
        let standard = built_in(name);
        let beside = from.parent().map(Path::to_path_buf);
        let quoted = beside.iter().chain(&self.flags.quote_folders);
        let folders = self.flags.folders.iter().chain(&self.flags.system_folders);
        let mut paths = quoted
            .filter(|_| written.starts_with('"'))
            .chain(
                folders.filter(|folder| standard.is_none() || !folder.starts_with("/usr/include")),
            )
            .map(|folder| folder.join(name))
            .chain(Path::new(name).is_absolute().then(|| name.into()))
            .filter(|path| !next || normalized(path) != from);
        let found = paths.find_map(|path| {
            let bytes = self.stream.inputs.read(&path, self.sources)?;
            Some(Header::Project(normalized(&path), bytes))
        });
        found.or(standard.map(Header::Standard))
    }
}

/// The path without `.` and `..`, so that one header has one name.
fn normalized(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir && result.file_name().is_some() {
            result.pop();
        } else {
            result.push(component);
        }
    }
    result
}
