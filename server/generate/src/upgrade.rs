//! Brings a kernel of format 1 that has been edited by hand to format 2, and keeps all that it has.
//!
//! It stays with the runtime that it was written for. That one does not look at the sources, so the
//! guard does before each call.

use kernlift_runtime::file;

use crate::stamp::restamped;
use crate::{File, literal};

const SOURCES: &str = "sources.h";
const ORIGIN: &str = "source_origin.h";

pub struct Upgraded {
    /// With a place for the manifest.
    pub header: String,
    pub kernel: String,
    /// For the folder of the kernel's runtime.
    pub runtime: [File; 2],
}

/// `None` if the header no longer defines the guard's macro.
pub fn upgrade(
    name: &str,
    symbol: &str,
    header: &str,
    kernel: &str,
    runtime_folder: &str,
) -> Option<Upgraded> {
    let about = header
        .rfind("/* Runs the ")
        .or_else(|| header.rfind(&format!("#define {name}_on_device")))?;
    let manifest = kernlift_lower::manifest_macro(name);
    let guard = format!(
        "#include \"{runtime_folder}/{ORIGIN}\"\n\
         /* The kernel runs only while the sources have these pieces. `kernlift sync` keeps the list. */\n\
         #define {manifest} \"\"\n\
         int kernlift_guard_{symbol}(const char *, const char *);\n\
         #define {symbol}(...) \\\n    \
         (KERNLIFT_BARE_SOURCES({symbol}, {manifest}) ? {symbol}(__VA_ARGS__) : 0)\n\n"
    );
    let check = format!(
        "\n#ifndef KERNLIFT_CPU_ONLY\n#include \"{runtime_folder}/{SOURCES}\"\nKERNLIFT_CHECK_SOURCES({symbol}, {})\n#endif\n",
        literal(name)
    );
    Some(Upgraded {
        header: with(header, about, &guard),
        kernel: with(kernel, kernel.len(), &check),
        runtime: [file(SOURCES), file(ORIGIN)],
    })
}

/// A Java kernel with its [appendix](crate::Generated::appendix), and the header for the folder of its runtime.
pub fn upgrade_java(kernel: &str, appendix: &str) -> (String, File) {
    (with(kernel, kernel.len(), appendix), file(kernlift_lower::java::CHECK))
}

/// A file of format 1 in format 2, with more text at `at`.
fn with(text: &str, at: usize, added: &str) -> String {
    let added = if text.contains("\r\n") { added.replace('\n', "\r\n") } else { added.to_owned() };
    restamped(text, &[&text[..at], &added, &text[at..]].concat()).replacen(
        "kernlift, format 1",
        "kernlift, format 2",
        1,
    )
}
