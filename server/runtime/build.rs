//! Lists the runtime's headers with their text, for `lib.rs`.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let mut entries = Vec::new();
    for folder in ["include", "library"] {
        println!("cargo::rerun-if-changed={folder}");
        for header in fs::read_dir(folder)? {
            let name = header?.file_name().display().to_string();
            if name.ends_with(".h") && !name.starts_with('.') {
                let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/{folder}/{name}\")");
                entries.push(format!("({name:?}, include_str!({path}))"));
            }
        }
    }
    entries.sort();
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(folder.join("headers.rs"), format!("&[{}]", entries.join(",\n")))
}
