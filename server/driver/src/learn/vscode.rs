//! Learns from the settings of Microsoft's C/C++ extension for VS Code. It runs nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use kernlift_core::{Flag, Text, is_code, is_generated};
use serde_json::Value;

use super::Learnt;
use super::commands::Commands;
use crate::files::files_below;
use crate::workspace::{Workspace, plain_text, recorded_commands};

const PROPERTIES: &str = ".vscode/c_cpp_properties.json";
const SETTINGS: &str = ".vscode/settings.json";
/// How the keys begin that stand in for those of a configuration.
const DEFAULTS: &str = "C_Cpp.default.";
/// A variable may name itself.
const MOST_DEPTH: usize = 8;

pub fn file_in(folder: &Path) -> Option<PathBuf> {
    let (properties, settings) = (folder.join(PROPERTIES), folder.join(SETTINGS));
    let has_defaults = || fs::read_to_string(&settings).is_ok_and(|text| text.contains(DEFAULTS));
    if properties.is_file() { Some(properties) } else { has_defaults().then_some(settings) }
}

fn read(path: &Path) -> Result<Value> {
    let Ok(bytes) = fs::read(path) else { return Ok(Value::Null) };
    jsonc_parser::parse_to_serde_value(&plain_text(&bytes), &Default::default())
        .with_context(|| format!("cannot read {}", path.display()))
}

struct Configuration<'a> {
    folder: &'a Path,
    chosen: &'a Value,
    variables: &'a Value,
    settings: &'a Value,
}

fn strings(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(Value::as_str).map(str::to_owned).collect()
}

impl Configuration<'_> {
    fn values(&self, key: &str) -> Vec<String> {
        let given = self.chosen.get(key).map_or(vec!["${default}".to_owned()], strings);
        let values = given.iter().flat_map(|text| self.expanded(text, key, MOST_DEPTH));
        values.filter(|value| !value.is_empty()).collect()
    }

    /// One for each value of the variables in `text`, and so none if one has no value.
    fn expanded(&self, text: &str, key: &str, depth: usize) -> Vec<String> {
        let parts = text.split_once("${").and_then(|(a, rest)| Some((a, rest.split_once('}')?)));
        let Some((before, (name, after))) = parts else { return vec![text.to_owned()] };
        let own = name.strip_prefix("env:").unwrap_or(name);
        let values = match name {
            _ if depth == 0 => Vec::new(),
            "workspaceFolder" | "workspaceRoot" => vec![self.folder.display().to_string()],
            "default" => strings(&self.settings[format!("{DEFAULTS}{key}")]),
            _ => self.variables.get(own).map_or(env::var(own).into_iter().collect(), strings),
        };
        let texts = values.iter().map(|value| format!("{before}{value}{after}"));
        texts.flat_map(|text| self.expanded(&text, key, depth - 1)).collect()
    }

    /// A folder that ends in `**` stands for those below it in which an `#include` finds a file.
    fn include_folders(&self, written: &str) -> Vec<PathBuf> {
        let Some(top) = written.strip_suffix("**") else {
            return vec![self.folder.join(written.trim_end_matches('*'))];
        };
        let top = self.folder.join(top);
        let code = |folder| files_below(folder, is_code).into_iter().flatten();
        let mut wanted = BTreeSet::new();
        for path in code(self.folder) {
            let bytes = fs::read(&path).ok().filter(|bytes| !is_generated(bytes));
            let text = Text::new(bytes.unwrap_or_default().into());
            let far = text.includes().filter(|name| !path.with_file_name(name).exists());
            wanted.extend(far.map(PathBuf::from));
        }
        let folders = code(&top).flat_map(|header| {
            let names = wanted.iter().filter(|name| header.ends_with(name));
            names
                .filter_map(|name| Some(header.ancestors().nth(name.iter().count())?.to_owned()))
                .collect_vec()
        });
        folders.filter(|folder| folder.starts_with(&top)).sorted().dedup().collect()
    }

    fn flags(&self) -> Vec<String> {
        let each = |key, option: &'static str| {
            self.values(key).into_iter().map(move |value| format!("{option}{value}"))
        };
        let folders = self.values("includePath");
        let folders = folders.iter().flat_map(|written| self.include_folders(written));
        let words = (folders.map(|folder| format!("-I{}", folder.display())))
            .chain(each("defines", "-D"))
            .chain(each("forcedInclude", "-include"))
            .chain(each("cStandard", "-std="))
            .chain(self.values("compilerArgs"));
        let flags = Flag::parse(&words.collect_vec(), self.folder, &Workspace::default());
        flags.iter().flat_map(|flag| flag.arguments(Some(self.folder))).collect()
    }
}

pub fn learn(learnt: &mut Learnt) -> Result<()> {
    let folder = &learnt.folder.clone();
    let (properties, settings) = (read(&folder.join(PROPERTIES))?, read(&folder.join(SETTINGS))?);
    let all = properties["configurations"].as_array().map_or(&[][..], Vec::as_slice);
    let named = |name: &str| all.iter().find(|configuration| configuration["name"] == name);
    let platform = match env::consts::OS {
        "macos" => "Mac",
        "windows" => "Win32",
        _ => "Linux",
    };
    let chosen = match learnt.arguments.first() {
        Some(name) => named(name).with_context(|| format!("it has no configuration {name}"))?,
        None => named(platform).or(all.first()).unwrap_or(&Value::Null),
    };
    let configuration =
        Configuration { folder, chosen, variables: &properties["env"], settings: &settings };

    let databases = configuration.values("compileCommands");
    let Some(database) = databases.iter().map(|name| folder.join(name)).find(|path| path.is_file())
    else {
        learnt.flags = configuration.flags();
        ensure!(!learnt.flags.is_empty(), "it gives no flag");
        return Ok(());
    };
    let (mut commands, text) = (Commands::default(), plain_text(&fs::read(&database)?));
    for (directory, words) in recorded_commands(&text, database.parent().unwrap_or(folder))? {
        commands.add(&words, &directory, learnt);
    }
    learnt.rests_on(&database);
    commands.conclude(learnt)
}
