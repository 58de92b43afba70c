//! The editor's settings. A project's `kernlift.toml` overrides them.

use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result};
use kernlift_core::Choices;
use kernlift_driver::isolate::locked;
use kernlift_driver::settings::{Settings, unknown_key};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::protocol::Outcome;

const KEYS: [&str; 9] = [
    "kernelName",
    "outputFolder",
    "blockSize",
    "fusedMultiplyAdd",
    "fastMath",
    "codeLens",
    "programArguments",
    "buildCommand",
    "runCommand",
];
/// VS Code sends it with the others, but only the extension reads it.
const SERVER_PATH: &str = "serverPath";

/// How the user's program is built and run, where that is not as kernlift would find.
#[derive(Clone)]
pub struct RunSettings {
    /// As a shell takes them.
    pub arguments: String,
    pub build: Option<String>,
    pub run: Option<String>,
}

#[derive(Default)]
pub struct Preferences(Mutex<Map<String, Value>>);

impl Preferences {
    fn values(&self) -> MutexGuard<'_, Map<String, Value>> {
        locked(&self.0)
    }

    /// Takes the keys of `settings`, or of its section `kernlift`. Returns whether any has changed.
    pub fn update(&self, settings: &Value) -> bool {
        let given = settings.get("kernlift").unwrap_or(settings).as_object().into_iter().flatten();
        // An object is another tool's section.
        let wanted = given.filter(|(key, value)| {
            KEYS.contains(&key.as_str()) || !(value.is_object() || *key == SERVER_PATH)
        });
        let mut values = self.values();
        // An unknown key is forgotten once it is no longer sent, which is how it gets mended.
        let mut new = values.clone();
        new.retain(|key, _| KEYS.contains(&key.as_str()) || !settings.is_object());
        new.extend(wanted.map(|(key, value)| (key.clone(), value.clone())));
        std::mem::replace(&mut *values, new) != *values
    }

    /// What is wrong with the settings.
    pub fn complaint(&self) -> Option<String> {
        let keys: Vec<_> = self.values().keys().cloned().collect();
        let unknown = keys.iter().filter_map(|key| unknown_key(key, &KEYS));
        let errors = [
            self.choices().err(),
            self.get::<bool>("codeLens").err(),
            self.for_running(&Value::Null).err(),
        ];
        let errors = errors.into_iter().flatten().map(|error| format!("{error:#}"));
        let causes: Vec<_> = unknown.chain(errors).collect();
        (!causes.is_empty()).then(|| complaint(&causes.join("; ")))
    }

    fn get<T: DeserializeOwned>(&self, key: &'static str) -> Result<Option<T>> {
        serde_json::from_value(self.values().get(key).cloned().unwrap_or_default()).context(key)
    }

    fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            kernel_name: self.get("kernelName")?,
            output_folder: self.get("outputFolder")?,
            block_size: self.get("blockSize")?,
            fma: self.get("fusedMultiplyAdd")?,
            fast_math: self.get("fastMath")?,
        })
    }

    fn choices(&self) -> Result<Choices> {
        self.settings()?.over(Choices::default())
    }

    /// Those of the editor's settings that the project of `folder` does not override.
    pub fn below_project(&self, folder: &Path) -> Result<Settings> {
        self.settings()?.yielding_to_file(&folder.join("*"))
    }

    /// `given` are settings for one command, over the editor's.
    pub fn for_running(&self, given: &Value) -> Result<RunSettings> {
        let get = |key: &'static str| {
            let text = match given.get(key) {
                Some(value) => serde_json::from_value(value.clone()).context(key),
                None => self.get::<String>(key),
            };
            text.map(|text| text.filter(|text| !text.trim().is_empty()))
        };
        let arguments = get("programArguments")?.unwrap_or_default();
        Ok(RunSettings { arguments, build: get("buildCommand")?, run: get("runCommand")? })
    }

    /// The `name`, over the project's settings for `source`, over the editor's.
    pub fn choices_for(&self, source: &Path, name: Option<String>) -> Outcome<Choices> {
        let base = self.choices().map_err(|cause| complaint(&format!("{cause:#}")))?;
        let named = Settings { kernel_name: name, ..Settings::default() };
        named.choices(source, base).map_err(|cause| format!("{cause:#}"))
    }

    pub fn shows_lenses(&self) -> bool {
        !matches!(self.get("codeLens"), Ok(Some(false)))
    }
}

fn complaint(cause: &str) -> String {
    format!("in the editor's settings for kernlift: {cause}")
}
