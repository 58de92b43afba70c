//! Whether a kernel has kept up with its loop.

use std::path::Path;

use itertools::Itertools;
use kernlift_generate::{FORMAT, Generated, Stamp, Target, java};

use super::Guarded;
use crate::project::{file_name, folder_of};
use crate::record::Record;
use crate::{Refused, Text, names};

const OTHER_FLAGS: &str = "it was extracted with other -D flags";
pub(super) const OTHER_ARGUMENTS: &str = "the guard's arguments are not the kernel's";
pub(super) const OTHER_SURROUNDINGS: &str = "the code around the loop has changed";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    Current,
    /// The kernel is right, but its header does not show that to a build that has not been checked.
    Unconfirmed,
    /// A file is empty, as it is until an editor saves it.
    Unsaved,
    /// With the cause.
    Stale(String),
    /// Stale, with the cause, though no text has changed: the flags are not those of the extraction.
    OtherFlags(String),
}

impl Guarded<'_> {
    /// Fails where a later release wrote the files, whose stamps this one cannot judge.
    pub fn check_format(&self) -> Result<(), Refused> {
        match self.stamps().any(|stamp| stamp.format > FORMAT) {
            true => Err(self.refused(
                format!("a later release of kernlift generated the kernel {}", self.name),
                "upgrade kernlift",
            )),
            false => Ok(()),
        }
    }

    /// Fails, with the reason, where the kernel is stale and the loop can no longer be extracted.
    pub fn status(&self) -> Result<Status, Refused> {
        self.status.get_or_init(|| self.status_among_callers()).clone()
    }

    fn status_among_callers(&self) -> Result<Status, Refused> {
        let status = self.status_alone()?;
        let is_shared = match status {
            Status::Unsaved => false,
            Status::Current => self.is_repeated(),
            _ => true,
        };
        Ok(match is_shared.then(|| self.other_caller()).flatten() {
            Some(other) => {
                Status::Stale(format!("another loop, in {}, calls it too", file_name(&other)))
            }
            None => status,
        })
    }

    fn status_alone(&self) -> Result<Status, Refused> {
        let target = self.kernel().map_or(Target::OpenCl, |(target, _)| target);
        let fresh = self.generate_in_place(target)?;
        let (generated, footprint) = &*fresh;
        let stale = |cause: &str| Ok(Status::Stale(cause.to_owned()));
        if self.kernels().next().is_none() {
            return stale("its file is missing");
        }
        let mut stamps = Vec::new();
        for path in self.paths() {
            match self.stamp_of(&path) {
                Ok(stamp) => stamps.push(stamp),
                Err(status) => return Ok(status),
            }
        }
        let header = self.read(&self.header).unwrap_or_default();
        let (then, now) = (Record::read(&header), self.record(&fresh, &self.wording())?);
        let changed =
            self.source.uses_jni().then(|| java::changes(&header, &generated.header.text));
        if let Some(names) = changed.filter(|names| !names.is_empty()) {
            return stale(&have_changed(&names.iter().map(String::as_str).collect_vec()));
        }
        if !stamps.iter().all(|stamp| stamp.is_current(footprint)) {
            return match stamps.iter().any(|stamp| stamp.is_current(footprint)) {
                true => stale("its header and its kernel were made from different loops"),
                false => Ok(self.after_edit(then.as_ref(), &now, &header, generated)),
            };
        }
        if stamps.iter().any(|stamp| stamp.format < FORMAT) {
            return self.status_of_earlier_format(&stamps, &header, generated);
        }
        let manifests =
            then.as_ref().and_then(|then| then.manifest.as_ref().zip(now.manifest.as_ref()));
        if manifests.is_some_and(|(then, now)| {
            then.assertions().is_some_and(|lines| Some(lines) != now.assertions())
        }) {
            return stale("an assert has moved to another line");
        }
        // Only an edit is a reason to compare the kernel with a new one, which may differ by release.
        let conditions = then.as_ref().filter(|then| then.conditions != now.conditions);
        if let Some(then) = then.as_ref().filter(|then| !then.differs_from(&now)) {
            return Ok(match conditions.is_some() && then.flags != now.flags {
                true => Status::OtherFlags(OTHER_FLAGS.to_owned()),
                false => Status::Current,
            });
        }
        if manifests.is_some_and(|(then, now)| then.numbered() != now.numbered()) {
            stale("a line with __LINE__ has moved")
        } else if conditions.is_some() {
            stale("an #if that the loop relies on has changed")
        } else if !self.guard_edits(generated).is_empty() {
            stale(OTHER_ARGUMENTS)
        } else if !self.has_launcher_of(generated) {
            stale(OTHER_SURROUNDINGS)
        } else {
            Ok(Status::Unconfirmed)
        }
    }

    /// Fails, with the kernel's status, for a file that is not whole.
    fn stamp_of(&self, path: &Path) -> Result<Stamp, Status> {
        let missing = |name: &str| Status::Stale(format!("{name} is missing"));
        let text = self.read(path).ok_or_else(|| missing(&file_name(path)))?;
        let included = Text::new(text.as_bytes().into());
        let mut runtime = included.includes().filter(|name| name.starts_with(names::RUNTIME));
        if let Some(lost) =
            runtime.find(|name| !self.source.project.exists(&folder_of(path).join(name)))
        {
            return Err(missing(lost));
        }
        if text.lines().any(|line| line.starts_with("<<<<<<< ")) {
            return Err(Status::Stale(format!("{} has a merge's conflict", file_name(path))));
        }
        Stamp::read(&text).ok_or_else(|| match text.is_empty() {
            true => Status::Unsaved,
            false => Status::Stale(format!("{} has lost its first line", file_name(path))),
        })
    }

    /// Names what has changed in the loop or in what it uses.
    fn after_edit(
        &self,
        then: Option<&Record>,
        now: &Record,
        header: &str,
        generated: &Generated,
    ) -> Status {
        let manifests = then.and_then(|then| then.manifest.as_ref()).zip(now.manifest.as_ref());
        let Some((old, new)) = manifests else {
            return Status::Stale("the loop has changed, or something that it uses".to_owned());
        };
        let pieces = old.changes(new);
        if !pieces.is_empty() {
            return Status::Stale(have_changed(&pieces));
        }
        let pins = generated.changed_pins(header);
        match (then.is_some_and(|then| then.flags != now.flags), &pins[..]) {
            (true, []) => Status::OtherFlags(OTHER_FLAGS.to_owned()),
            (true, _) => Status::OtherFlags(format!("{} with the -D flags", have_changed(&pins))),
            (false, []) => Status::Stale(
                "a declaration, or a flag, that the loop relies on has changed".to_owned(),
            ),
            (false, _) => Status::Stale(have_changed(&pins)),
        }
    }

    /// The symbol of a launcher, which stands for its loop and its parameters.
    pub(super) fn symbol_in<'t>(&self, text: &'t str) -> Option<&'t str> {
        let prefix = format!("{}_launch_", self.name);
        text.split(|sign: char| !(sign.is_alphanumeric() || sign == '_'))
            .find(|word| word.starts_with(&prefix))
    }

    /// Whether the launcher does what a new one would, as far as edits by hand let that be seen.
    pub(super) fn has_launcher_of(&self, generated: &Generated) -> bool {
        let plan = Stamp::read(&generated.kernel.text).and_then(|stamp| stamp.plan);
        self.paths().iter().all(|path| {
            let text = self.read(path).unwrap_or_default();
            let is_alike = |stamp: Stamp| stamp.is_edited || stamp.plan == plan;
            text.contains(&generated.symbol)
                && (*path == self.header || Stamp::read(&text).is_some_and(is_alike))
        })
    }
}

fn have_changed(names: &[&str]) -> String {
    match names {
        [] => String::new(),
        [only] => format!("{only} has changed"),
        [others @ .., last] if others.len() < 4 => {
            format!("{} and {last} have changed", others.join(", "))
        }
        _ => format!("{} and {} more have changed", names[..3].join(", "), names.len() - 3),
    }
}
