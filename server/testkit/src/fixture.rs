//! Test programs: sources with `// key: value` settings in its first lines, and selections between
//! `// [` and `// ]`.

use std::collections::BTreeMap;
use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::{Target, execute, succeed};

pub struct Fixture {
    /// That of its file, once it is written.
    pub name: String,
    /// The program, with settings and marks blanked so that lines keep their numbers.
    pub text: String,
    pub settings: BTreeMap<String, String>,
    /// Lines, counted from 1.
    pub selections: Vec<RangeInclusive<usize>>,
}

impl Fixture {
    /// The name under which the program is written.
    pub const SOURCE: &str = "main.c";

    /// The repository's `fixtures` folder.
    pub fn root() -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures")
    }

    pub fn parse(text: &str) -> Result<Fixture> {
        let mut lines: Vec<_> = text.split('\n').collect();
        let (mut settings, mut selections, mut open) = (BTreeMap::new(), Vec::new(), None);
        for (at, line) in lines.iter_mut().enumerate() {
            let setting = line.strip_prefix("// ").and_then(|rest| rest.split_once(": "));
            match (setting, line.trim()) {
                (Some((key, value)), _) if at == settings.len() && !key.contains(' ') => {
                    settings.insert(key.to_owned(), value.trim().to_owned());
                }
                (_, "// [") => ensure!(open.replace(at + 2).is_none(), "selections nest"),
                (_, "// ]") => selections.push(open.take().context("`// ]` closes nothing")?..=at),
                _ => continue,
            }
            *line = "";
        }
        ensure!(open.is_none(), "a selection is not closed");
        Ok(Fixture {
            name: Fixture::SOURCE.to_owned(),
            text: lines.join("\n"),
            settings,
            selections,
        })
    }

    pub fn named(self, name: &str) -> Fixture {
        Fixture { name: name.to_owned(), ..self }
    }

    /// Holds what `scan` says of a written copy against the setting `verdict`.
    pub fn check_verdicts(&self, kernlift: &Path, folder: &Path) -> Result<()> {
        let Some(wanted) = self.setting("verdict") else { return Ok(()) };
        let mut scan = Command::new(kernlift);
        scan.current_dir(folder).args(["scan", &self.name, "--format", "json"]);
        let rows: Vec<Value> = serde_json::from_str(&succeed(&mut scan)?.stdout)?;
        for lines in &self.selections {
            let row = rows.iter().find(|row| lines.clone().any(|line| row["line"] == line));
            let row = row.with_context(|| format!("scan lists no loop in lines {lines:?}"))?;
            ensure!(row["verdict"] == wanted, "wanted the verdict {wanted}, but scan says {row}");
        }
        Ok(())
    }

    /// Holds a refusal's first line against the setting `names`.
    pub fn check_names(&self, refusal: &str) -> Result<()> {
        let first = refusal.lines().next().context("refused without a reason")?;
        let Some(names) = self.setting("names") else { return Ok(()) };
        let words = first.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let words = format!(" {} ", words.collect::<Vec<_>>().join(" "));
        let named = names.split('|').any(|name| words.contains(&format!(" {name} ")));
        ensure!(named, "the refusal does not name {names}: {first}");
        Ok(())
    }

    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(String::as_str)
    }

    pub fn words(&self, key: &str) -> Vec<&str> {
        self.setting(key).unwrap_or_default().split_whitespace().collect()
    }

    /// Writes the program into a folder, with the headers of `fixtures/support`, the sources that
    /// `with` names, and a compilation database that has its `flags`.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let support = Fixture::root().join("support");
        for entry in fs::read_dir(&support)? {
            let entry = entry?;
            if entry.path().extension().is_some_and(|extension| extension == "h") {
                fs::write(folder.join(entry.file_name()), fs::read(entry.path())?)?;
            }
        }
        for name in self.words("with") {
            let text = fs::read(support.join(name)).with_context(|| format!("with: {name}"))?;
            fs::write(folder.join(name), text)?;
        }
        fs::write(folder.join(&self.name), &self.text)?;

        let commands = [&*self.name].into_iter().chain(self.words("with")).map(|file| {
            let arguments = [vec!["gcc"], self.words("flags"), vec!["-c", file]].concat();
            json!({ "directory": folder, "file": file, "arguments": arguments })
        });
        let database = Value::from_iter(commands).to_string();
        Ok(fs::write(folder.join("compile_commands.json"), database)?)
    }

    /// Puts a written copy's translation in its place. Gives the report, or a refusal's message.
    pub fn translate(
        &self,
        kernlift: &Path,
        folder: &Path,
        target: Target,
    ) -> Result<Result<Value, String>> {
        let out = tempfile::tempdir()?;
        let mut command = Command::new(kernlift);
        command.current_dir(folder).args(["translate", Fixture::SOURCE]).args(self.words("with"));
        let outcome = execute(
            command
                .args(["--target", target.name(), "--format", "json", "--out-dir"])
                .arg(out.path()),
        )?;
        match outcome.code {
            Some(0) => succeed(Command::new("cp").arg("-r").arg(out.path().join(".")).arg(folder))?,
            Some(1) => return Ok(Err(outcome.stderr)),
            _ => bail!("{command:?} failed:\n{}", outcome.stderr),
        };
        Ok(Ok(serde_json::from_str(&outcome.stdout)?))
    }

    /// Extracts the selections in a written copy, last to first. Stops at a refusal, and returns
    /// its message.
    pub fn extract(
        &self,
        kernlift: &Path,
        folder: &Path,
        target: Target,
    ) -> Result<Option<String>> {
        ensure!(!self.selections.is_empty(), "nothing is selected");
        let read = || {
            fs::read(folder.join(&self.name))
                .map(|bytes| String::from_utf8_lossy(&bytes).replace('\u{feff}', ""))
        };
        let original = read()?;
        let original: Vec<_> = original.split('\n').collect();
        for selection in self.selections.iter().rev() {
            let shift = lines_inserted(&original[..*selection.start()], &read()?)?;
            let lines = format!("{}-{}", selection.start() + shift, selection.end() + shift);
            let mut command = Command::new(kernlift);
            command.current_dir(folder).args(["extract", &self.name, "--lines", &lines]);
            let outcome = execute(command.args(["--target", target.name()]))?;
            match outcome.code {
                Some(0) => {}
                Some(1) => return Ok(Some(outcome.stderr)),
                _ => bail!("{command:?} failed:\n{}", outcome.stderr),
            }
        }
        Ok(None)
    }
}

/// How many lines, such as includes, `edited` has gained among those that it used to start with.
fn lines_inserted(start: &[&str], edited: &str) -> Result<usize> {
    let mut edited = edited.split('\n');
    let skipped = start.iter().map(|wanted| edited.position(|line| line == *wanted));
    skipped.sum::<Option<usize>>().context("an extraction changed a line above its loop")
}

#[cfg(test)]
mod tests {
    use super::{Fixture, lines_inserted};

    #[test]
    fn settings_and_marks_are_blanked() {
        let fixture = Fixture::parse("// flags: -DA -DB\na\n  // [\nb\nc\n// ]\n// note: kept\n");
        let fixture = fixture.unwrap();
        assert_eq!(fixture.text, "\na\n\nb\nc\n\n// note: kept\n");
        assert_eq!(fixture.words("flags"), ["-DA", "-DB"]);
        assert_eq!(fixture.selections, [4..=5]);
    }

    #[test]
    fn selections_follow_inserted_lines() {
        assert_eq!(lines_inserted(&["a", "", "for"], "a\n#include\n\n\nfor\nmore").unwrap(), 2);
    }
}
