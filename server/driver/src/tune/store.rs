//! The file of tuned shapes, which generated programs read when they start a device.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use itertools::Itertools;

use super::{Kernel, Shape};

pub fn path() -> Result<PathBuf> {
    let chosen = env::var_os("KERNLIFT_SHAPES").filter(|path| !path.is_empty());
    let path = chosen
        .map(PathBuf::from)
        .or(env::home_dir().map(|home| home.join(".cache/kernlift/shapes")));
    Ok(std::path::absolute(
        path.context("there is no home folder; set KERNLIFT_SHAPES to a file")?,
    )?)
}

/// Replaces the lines of these kernels, and keeps all others. A kernel without a shape gets none.
pub fn update(path: &Path, shapes: &[(&Kernel, Option<Shape>)]) -> Result<()> {
    let old = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read?,
    };
    let is_replaced = |line: &str| {
        line.splitn(4, ' ').collect_tuple().is_some_and(|(launcher, name, _, device)| {
            shapes.iter().any(|(kernel, _)| {
                (&*kernel.launcher, &*kernel.name, &*kernel.device) == (launcher, name, device)
            })
        })
    };
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    old.lines().filter(|line| !is_replaced(line)).try_for_each(|line| writeln!(new, "{line}"))?;
    for (Kernel { launcher, name, device }, shape) in shapes {
        shape.iter().try_for_each(|shape| writeln!(new, "{launcher} {name} {shape} {device}"))?;
    }
    new.persist(path)?;
    Ok(())
}
