//! Reads `kernlift.toml`, and weighs it against options and an editor's settings.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kernlift_core::{Choices, NamePattern, Options, OutputFolder};
use serde::Deserialize;

pub const FILE: &str = "kernlift.toml";
const VERSION: i64 = 1;
const KEYS: [&str; 6] =
    ["version", "kernel-name", "output-folder", "block-size", "fma", "fast-math"];

/// The keys of the file, which are also options of `extract`.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Settings {
    pub kernel_name: Option<String>,
    pub output_folder: Option<String>,
    pub block_size: Option<u32>,
    pub fma: Option<bool>,
    pub fast_math: Option<bool>,
}

impl Settings {
    /// These settings, over those of the nearest file in or above the folder of `source`, over `base`.
    pub fn choices(&self, source: &Path, mut base: Choices) -> Result<Choices> {
        if let Some(path) = file_for(source) {
            let from_file = read(&path).and_then(|file| file.over(base));
            base = from_file.with_context(|| path.display().to_string())?;
        }
        let choices = self.over(base)?;
        check_folder(source.parent().unwrap_or(source), &choices.folder)?;
        Ok(choices)
    }

    /// These settings, without those that the file for `source` has.
    pub fn yielding_to_file(&self, source: &Path) -> Result<Settings> {
        let Some(path) = file_for(source) else { return Ok(self.clone()) };
        let file = read(&path).with_context(|| path.display().to_string())?;
        Ok(Settings {
            kernel_name: self.kernel_name.clone().filter(|_| file.kernel_name.is_none()),
            output_folder: self.output_folder.clone().filter(|_| file.output_folder.is_none()),
            block_size: self.block_size.filter(|_| file.block_size.is_none()),
            fma: self.fma.filter(|_| file.fma.is_none()),
            fast_math: self.fast_math.filter(|_| file.fast_math.is_none()),
        })
    }

    pub fn over(&self, base: Choices) -> Result<Choices> {
        if let Some(size) = self.block_size {
            let is_valid = size.is_power_of_two() && (8..=1024).contains(&size);
            ensure!(
                is_valid,
                "the block size must be a power of two from 8 to 1024, and is {size}"
            );
        }
        let name = self.kernel_name.as_deref().map(NamePattern::new).transpose();
        let options = Options {
            block_size: self.block_size.or(base.options.block_size),
            fused_multiply_add: self.fma.unwrap_or(base.options.fused_multiply_add),
            fast_math: self.fast_math.unwrap_or(base.options.fast_math),
        };
        let folder = self.output_folder.as_deref().map(OutputFolder::new).transpose();
        Ok(Choices {
            name: name.map_err(|cause| anyhow!(cause))?.unwrap_or(base.name),
            folder: folder.map_err(|cause| anyhow!(cause))?.unwrap_or(base.folder),
            options,
        })
    }
}

fn file_for(source: &Path) -> Option<PathBuf> {
    source.ancestors().skip(1).map(|folder| folder.join(FILE)).find(|path| path.is_file())
}

/// A link could lead anywhere, so each step from `parent` must be a real folder, or not be there yet.
fn check_folder(parent: &Path, folder: &OutputFolder) -> Result<()> {
    for step in folder.below(parent).ancestors().take_while(|step| *step != parent) {
        let name = step.display();
        ensure!(!step.is_symlink(), "the output folder goes through the symbolic link {name}");
        ensure!(step.is_dir() || !step.exists(), "the output folder goes through the file {name}");
    }
    Ok(())
}

/// Fails, with the cause, for a file that would stop an extraction.
pub fn check(path: &Path) -> Result<()> {
    read(path)?.over(Choices::default()).map(drop)
}

fn read(path: &Path) -> Result<Settings> {
    let bytes = std::fs::read(path)?;
    let text = String::from_utf8_lossy(&bytes);
    let table: toml::Table = toml::from_str(&text)?;
    match table.get("version").and_then(toml::Value::as_integer) {
        Some(VERSION) => {}
        Some(later) if later > VERSION => {
            bail!("version {later} needs a later release of kernlift")
        }
        _ => bail!("it must have the line `version = {VERSION}`"),
    }
    if let Some(complaint) = table.keys().find_map(|key| unknown_key(key, &KEYS)) {
        bail!(complaint);
    }
    Ok(toml::from_str(&text)?)
}

/// What to say of `key`, unless it is among the `known`.
pub fn unknown_key(key: &str, known: &[&str]) -> Option<String> {
    let distance = |candidate: &str| match (key, candidate) {
        // The file and the editor differ in more than spelling here.
        ("fma", "fusedMultiplyAdd") | ("fused-multiply-add" | "fusedMultiplyAdd", "fma") => 0,
        _ => strsim::levenshtein(key, candidate),
    };
    let nearest = known
        .iter()
        .min_by_key(|candidate| distance(candidate))
        .filter(|candidate| **candidate != key)?;
    Some(format!("unknown key `{key}`; the nearest is `{nearest}`"))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    #[test]
    fn the_schema_has_every_key() {
        let schema = include_str!("../../../docs/kernlift.schema.json");
        let schema: serde_json::Value = serde_json::from_str(schema).unwrap();
        let keys = schema["properties"].as_object().unwrap().keys().sorted().collect_vec();
        assert_eq!(keys, super::KEYS.into_iter().sorted().collect_vec());
    }
}
