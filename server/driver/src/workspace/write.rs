//! Changes several files, completely or not at all.
//!
//! Each new text is first written to a draft beside its file, and each old one to a backup. Only then
//! are they renamed into place, which needs no room on the disk. A journal names them meanwhile, so
//! that the next command can take back the work of a process that was killed.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kernlift_core::{Change, FileChange, NewFile, fingerprint, is_generated, may_have_guards};
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use super::{identity, locate};

/// What becomes of one file. `None` stands for no file.
#[derive(Clone)]
pub struct Step<'a> {
    pub path: PathBuf,
    pub before: Option<&'a [u8]>,
    pub after: Option<&'a [u8]>,
}

impl<'a> Step<'a> {
    pub fn creating(source: &Path, file: &'a NewFile) -> Step<'a> {
        let path = source.with_file_name(&file.path);
        Step { path, before: None, after: Some(file.text.as_bytes()) }
    }

    pub fn replacing(path: &Path, before: &'a [u8], after: &'a [u8]) -> Step<'a> {
        Step { path: path.to_owned(), before: Some(before), after: Some(after) }
    }

    pub fn reversed(&self) -> Step<'a> {
        Step { path: self.path.clone(), before: self.after, after: self.before }
    }

    pub fn of(file: &'a FileChange) -> Step<'a> {
        let after = file.after.as_ref().map(String::as_bytes);
        Step { path: file.path.clone(), before: file.before.as_deref(), after }
    }
}

/// A step in the journal, with fingerprints for its bytes.
#[derive(Deserialize, Serialize)]
struct Entry {
    path: PathBuf,
    before: Option<String>,
    after: Option<String>,
}

const JOURNAL: &str = "journal";
const DRAFT: &str = "new";
const BACKUP: &str = "old";

/// A hidden file beside `path`, whose name is short however long that one is.
fn beside(path: &Path, role: &str) -> PathBuf {
    let name = fingerprint(path.file_name().unwrap_or_default().as_encoded_bytes());
    path.with_file_name(format!(".kernlift-{name}.{role}"))
}

pub(super) fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Entry {
    /// Where the step happens, for a file at `path`: a link stays, and the file that it leads to changes.
    fn real(&self, path: &Path) -> PathBuf {
        if self.before.is_some() && self.after.is_some() { identity(path) } else { path.to_owned() }
    }

    /// Whether taking it back would only remove or restore a file that bears kernlift's stamp.
    fn is_generated(&self) -> bool {
        let is_stamped = |path: &Path, wanted: &Option<String>| {
            wanted.is_none()
                || path.is_file()
                    && fs::read(path).is_ok_and(|bytes| {
                        is_generated(&bytes) && Some(fingerprint(bytes)) == *wanted
                    })
        };
        is_stamped(&self.path, &self.after) && is_stamped(&beside(&self.path, BACKUP), &self.before)
    }

    fn holds(&self, wanted: &Option<String>) -> bool {
        let is_plain = self.path.is_file() || !self.path.exists();
        is_plain && read(&self.path).is_ok_and(|bytes| bytes.map(fingerprint) == *wanted)
    }

    fn stage(&self, step: &Step) -> Result<()> {
        let like = step.before.map(|_| &*self.path);
        if let Some(before) = step.before {
            // Renaming over a file asks no permission of the file itself.
            let metadata = File::options().write(true).open(&self.path)?.metadata()?;
            ensure!(!metadata.permissions().readonly(), "it is read-only");
            create(&beside(&self.path, BACKUP), before, like)?;
        }
        if let Some(after) = step.after {
            fs::create_dir_all(self.path.parent().unwrap_or(&self.path))?;
            create(&beside(&self.path, DRAFT), after, like)?;
        }
        Ok(())
    }

    fn carry_out(&self) -> Result<()> {
        ensure!(self.holds(&self.before), "another program changed it meanwhile");
        let draft = beside(&self.path, DRAFT);
        match (&self.before, &self.after) {
            (_, None) => fs::remove_file(&self.path)?,
            (None, _) => TempPath::try_from_path(draft)?.persist_noclobber(&self.path)?,
            _ => fs::rename(draft, &self.path)?,
        }
        Ok(())
    }

    fn take_back(&self) -> io::Result<()> {
        match &self.before {
            _ if !self.holds(&self.after) => Ok(()),
            Some(_) => fs::rename(beside(&self.path, BACKUP), &self.path),
            None => fs::remove_file(&self.path),
        }
    }

    fn tidy(&self, owner: &Path) {
        for role in [DRAFT, BACKUP] {
            // Most are gone already.
            let _ = fs::remove_file(beside(&self.path, role));
        }
        remove_emptied_folders(owner, &self.path);
    }
}

/// Those that lead to `path`, below the folder of `owner`.
pub fn remove_emptied_folders(owner: &Path, path: &Path) {
    let top = folder_of(owner);
    for folder in
        path.ancestors().skip(1).take_while(|above| *above != top && above.starts_with(&top))
    {
        // This fails, as it should, for a folder that holds anything.
        let _ = fs::remove_dir(folder);
    }
}

fn folder_of(owner: &Path) -> PathBuf {
    identity(owner.parent().unwrap_or(owner))
}

/// With the owner and the permissions of the file that it is to be `like`.
fn create(path: &Path, bytes: &[u8], like: Option<&Path>) -> io::Result<()> {
    // What a killed process left may be here, and must not be written through if it is a link.
    let _ = fs::remove_file(path);
    let mut file = File::create_new(path)?;
    if let Some(like) = like {
        let metadata = like.metadata()?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away. Anyone else keeps the group, if they are in it.
            let _ = fchown(&file, Some(metadata.uid()), Some(metadata.gid()))
                .or_else(|_| fchown(&file, None, Some(metadata.gid())));
            // Access control lists are among these. Some others are for the system alone to set.
            for name in xattr::list(like).into_iter().flatten() {
                let _ = xattr::get(like, &name)
                    .map(|value| value.map(|value| xattr::set(path, &name, &value)));
            }
        }
        file.set_permissions(metadata.permissions())?;
    }
    file.write_all(bytes)?;
    file.sync_all()
}

/// Takes the steps in order. The journal lies beside `owner`, the file that they are taken for.
pub fn write(owner: &Path, steps: &[Step]) -> Result<()> {
    let steps: Vec<_> = steps.iter().filter(|step| step.before != step.after).collect();
    if steps.is_empty() {
        return Ok(());
    }
    mend(owner)?;
    let entry = |step: &Step, path| Entry {
        path,
        before: step.before.map(fingerprint),
        after: step.after.map(fingerprint),
    };
    // The change does not need the journal, which leaves out what it may not or cannot name.
    let named = steps.iter().filter_map(|step| {
        let name = locate(&step.path).strip_prefix(folder_of(owner)).ok()?.to_str()?.into();
        Some(entry(step, name))
    });
    let named = serde_json::to_vec(&named.collect::<Vec<_>>())?;
    let entries = steps.iter().map(|step| entry(step, locate(&step.path)));
    let entries: Vec<_> =
        entries.map(|entry| Entry { path: entry.real(&entry.path), ..entry }).collect();
    let path = beside(owner, JOURNAL);
    let in_folder = || format!("cannot write in {}", folder_of(owner).display());
    let mut journal = File::create_new(&path).with_context(in_folder)?;

    let mut done = 0;
    let mut attempt = || -> Result<()> {
        // Some network file systems have no locks.
        let _ = journal.lock();
        journal.write_all(&named).with_context(in_folder)?;
        let failed = |entry: &Entry| {
            let verb = if entry.before.is_some() { "change" } else { "create" };
            format!("cannot {verb} {}", entry.path.display())
        };
        for (entry, step) in entries.iter().zip(&steps) {
            entry.stage(step).with_context(|| failed(entry))?;
        }
        for entry in &entries {
            entry.carry_out().with_context(|| failed(entry))?;
            done += 1;
        }
        Ok(())
    };
    let result = attempt();
    if let Err(error) = &result {
        let taken_back = entries[..done].iter().rev().try_for_each(Entry::take_back);
        taken_back.with_context(|| format!("{error:#}; run the command again to mend the rest"))?;
    }
    entries.iter().for_each(|entry| entry.tidy(owner));
    // If it stays, the next command finds nothing to mend.
    let _ = fs::remove_file(path);
    result
}

/// Takes back what a killed process has left half done for `owner`.
fn mend(owner: &Path) -> Result<()> {
    let (path, top) = (beside(owner, JOURNAL), folder_of(owner));
    let Some(Ok(journal)) = path.is_file().then(|| File::open(&path)) else { return Ok(()) };
    let is_busy = matches!(journal.try_lock(), Err(fs::TryLockError::WouldBlock));
    ensure!(!is_busy, "another kernlift is changing {}", owner.display());
    // One that is cut short was cut before anything else was written.
    let named: Vec<Entry> =
        serde_json::from_reader(io::BufReader::new(&journal)).unwrap_or_default();
    // A journal may have come with the project, so its say ends at generated files below its folder.
    let entries = named.into_iter().filter_map(|entry| {
        let path = top.join(&entry.path);
        let is_below = entry.path.components().all(|part| matches!(part, Component::Normal(_)));
        (is_below && locate(&path) == path).then(|| Entry { path: entry.real(&path), ..entry })
    });
    let entries: Vec<_> = entries.collect();
    let is_unfinished = entries.last().is_some_and(|last| {
        beside(&last.path, DRAFT).exists() || (last.after.is_none() && last.path.exists())
    });
    // Of several sources, one that has been changed needs the files that came before it.
    let is_used = |entry: &Entry| {
        entry.before.is_some()
            && entry.holds(&entry.after)
            && fs::read(&entry.path).is_ok_and(|it| may_have_guards(&it))
    };
    let is_unfinished = is_unfinished && !entries.iter().any(is_used);
    for entry in entries.iter().rev().filter(|found| is_unfinished && found.path.starts_with(&top))
    {
        if entry.is_generated() {
            entry
                .take_back()
                .with_context(|| format!("cannot restore {}", entry.path.display()))?;
        }
    }
    entries.iter().for_each(|entry| entry.tidy(owner));
    fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))
}

/// Keeps other commands out of the folder of `owner` until the result is dropped, and takes back what
/// a killed one has left there.
pub fn take_turn(owner: &Path) -> Result<Option<File>> {
    // Not every system can lock a folder.
    let folder = File::open(folder_of(owner)).ok().filter(|folder| folder.lock().is_ok());
    mend(owner).map(|()| folder)
}

/// Changes the generated files of `source`, and last the source, which holds `before`.
pub fn write_change(source: &Path, before: &[u8], change: &Change) -> Result<()> {
    let after = change.apply(before);
    let steps = change.files.iter().map(Step::of).chain([Step::replacing(source, before, &after)]);
    write(source, &steps.collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Changes files beside `main.c` and `taken.h`, and expects that to fail without a trace.
    fn failure(second: &str, before: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        let [source, taken] = ["main.c", "taken.h"].map(|name| folder.path().join(name));
        fs::write(&source, "old").unwrap();
        fs::write(&taken, "mine").unwrap();
        let files = ["runtime/a.h", second].map(|n| NewFile { path: n.into(), text: "x".into() });
        let mut steps = Vec::from_iter(files.iter().map(|file| Step::creating(&source, file)));
        steps.push(Step::replacing(&source, before.as_bytes(), b"new"));
        let error = write(&source, &steps).unwrap_err();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
        assert_eq!([source, taken].map(|path| fs::read_to_string(path).unwrap()), ["old", "mine"]);
        format!("{error:#}")
    }

    #[test]
    fn a_file_that_appeared_meanwhile_is_kept() {
        assert!(failure("taken.h", "old").contains("taken.h"));
    }

    #[test]
    fn a_source_that_changed_meanwhile_is_kept() {
        assert!(failure("b.h", "older").contains("changed it meanwhile"));
    }

    #[test]
    fn a_journal_has_no_say_over_the_users_files_or_outside_its_folder() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join("project").join(name);
        let stamped = "/* Generated by kernlift, format 1. */";
        fs::create_dir(at("")).unwrap();
        let files =
            [("../other.c", stamped), ("notes", "x"), ("kernel.c", stamped), ("main.c", "x")];
        let entries = files.map(|(name, text)| {
            fs::write(at(name), text).unwrap();
            Entry { path: name.into(), before: None, after: Some(fingerprint(text)) }
        });
        fs::write(beside(&at("main.c"), DRAFT), "").unwrap();
        fs::write(beside(&at("main.c"), JOURNAL), serde_json::to_vec(&entries).unwrap()).unwrap();
        mend(&at("main.c")).unwrap();
        assert_eq!(files.map(|(name, _)| at(name).exists()), [true, true, false, true]);
        assert_eq!(fs::read_dir(at("")).unwrap().count(), 2);
    }
}
