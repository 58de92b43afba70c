//! Everything that calling a hand-written kernel changes.

mod site;
mod upkeep;

use std::path::{Path, PathBuf};

use kernlift_call::{Caller, Kernel, KernelFile, Stamp, Wrapper, runtime_files};
use kernlift_generate::java::capitalised;
use kernlift_generate::manifest::Manifest;
use kernlift_java::is_java_source;

use crate::build::{Upcoming, is_cuda};
use crate::change::with_preface;
use crate::project::folder_of;
use crate::{Advice, Flag, NewFile, Options, Project, Source, manifest, names};
pub use kernlift_call::{Question, Section, Settings, Sizes, Unplanned, target_of};
pub use site::Site;
pub use upkeep::{Stale, Wrapped, is_wrapper, may_call_wrappers, wrapper_calls};

/// What a wrapper's name adds to its kernel's.
pub const SUFFIX: &str = "_call";
const JAVA_SUFFIX: &str = "Call";

/// The kernels of one file, as `caller` would build them.
pub struct Kernels<'p> {
    file: KernelFile,
    caller: PathBuf,
    language: Caller,
    /// Where the file's headers are looked for.
    folders: Vec<PathBuf>,
    project: &'p dyn Project,
}

/// A wrapper's file that is out of date, and that nobody has edited.
pub struct Renewal {
    /// Relative to the caller's folder.
    pub path: PathBuf,
    pub before: Vec<u8>,
    pub text: String,
}

pub struct Wrapping {
    pub name: String,
    pub prototype: String,
    pub parameters: Vec<String>,
    /// The launch and what travels, a line each.
    pub summary: Vec<String>,
    /// The wrapper's source, relative to the caller's folder like the files.
    pub source: PathBuf,
    pub files: Vec<NewFile>,
    pub renewals: Vec<Renewal>,
}

impl<'p> Kernels<'p> {
    /// `caller` gives the flags, and the folder for wrappers. It may be the kernel's file itself,
    /// whose flags also serve for Java.
    pub fn read(path: &Path, caller: &Path, project: &'p dyn Project) -> Result<Self, String> {
        let (language, flagged) = match is_java_source(caller) {
            true => (Caller::Java { package: Source::open(caller, project)?.package() }, path),
            false => (Caller::C, caller),
        };
        project.compilation(flagged)?;
        let flags = Flag::of(flagged, project);
        let folders = flags.iter().filter_map(Flag::include_folder).map(Path::to_owned).collect();
        let flags = flags.into_iter();
        let flags =
            flags.filter(|flag| matches!(flag, Flag::Macro(_)) || flag.include_folder().is_some());
        let arguments: Vec<_> = flags.flat_map(|flag| flag.arguments(None)).collect();
        let file = KernelFile::read(path, &arguments, project)?;
        Ok(Kernels { file, caller: caller.to_owned(), language, folders, project })
    }

    /// The name and the signature of each.
    pub fn list(&self) -> Vec<(String, String)> {
        let kernels = self.file.kernels().into_iter();
        kernels.map(|kernel| (kernel.name().to_owned(), kernel.signature())).collect()
    }

    fn manifest(&self, wrapper: &str, kernel: &Kernel, folder: &Path) -> Manifest {
        manifest::of_wrapper(wrapper, kernel, self.folders.clone(), folder, self.project)
    }

    fn beside(&self, name: impl AsRef<Path>) -> PathBuf {
        folder_of(&self.caller).join(name)
    }

    /// The name of the kernel's wrapper, and the settings of one that exists.
    fn wrapper_of(&self, kernel: &Kernel, origin: &Path) -> (String, Settings) {
        let (name, declaring) = match self.language {
            Caller::C => (format!("{}{SUFFIX}", kernel.name()), "h"),
            Caller::Java { .. } => (capitalised(kernel.name()) + JAVA_SUFFIX, "java"),
        };
        names::first_free(&name, |name| {
            let mut earlier = Settings::default();
            for path in [declaring, "c", "cu"].map(|end| self.beside(format!("{name}.{end}"))) {
                if self.project.exists(&path) {
                    let found = Stamp::read(&self.project.read(&path)?)?.origin;
                    (found.file == origin && found.kernel == kernel.name()).then_some(())?;
                    earlier = found.settings;
                }
            }
            Some((name, earlier))
        })
    }

    /// With `asks_caller`, whatever cannot be derived becomes a parameter of the wrapper.
    pub fn wrap(
        &self,
        kernel: &str,
        settings: Settings,
        asks_caller: bool,
    ) -> Result<Wrapping, Unplanned> {
        let kernel = self
            .file
            .kernels()
            .into_iter()
            .find(|found| found.name() == kernel)
            .ok_or_else(|| Unplanned::Misused(format!("there is no kernel named {kernel}")))?;
        let folder = folder_of(&self.caller);
        let origin =
            pathdiff::diff_paths(&self.file.path, folder).unwrap_or(self.file.path.clone());
        let (name, earlier) = self.wrapper_of(&kernel, &origin);
        let settings = settings.over(kernel.still_fitting(earlier));
        let plan = if asks_caller {
            kernel.plan_asking_caller(&settings)
        } else {
            kernel.plan(&settings)
        }?;

        let (runtime, mut files) = names::runtime_folder(
            folder,
            &runtime_files(self.file.target, &self.language),
            self.project,
        );
        let manifest = self.manifest(&name, &kernel, folder);
        let Wrapper { header, source } =
            plan.wrapper(&name, &origin, &runtime, &self.language, &manifest);
        let (mut renewals, source_name) = (Vec::new(), PathBuf::from(&source.name));
        for file in [source, header] {
            let (path, text) = (PathBuf::from(&file.name), file.text);
            let Some(before) = self.project.read(&self.beside(&path)) else {
                files.insert(0, NewFile { path, text });
                continue;
            };
            let stamps = Stamp::read(&before).zip(Stamp::read(text.as_bytes()));
            match (stamps, with_preface(&before, &text)) {
                (Some((old, new)), _) if old.fingerprint == new.fingerprint => {}
                (Some((old, _)), Some(text)) if !old.is_edited => {
                    renewals.push(Renewal { path, before: before.to_vec(), text })
                }
                _ => {
                    return Err(Unplanned::Refused(format!(
                        "{} is out of date, but has been edited; move it away to get a new one",
                        file.name
                    )));
                }
            }
        }
        let (prototype, parameters) =
            (plan.prototype(&name, &self.language), plan.parameters(&self.language));
        Ok(Wrapping {
            name,
            prototype,
            parameters,
            summary: plan.summary(),
            source: source_name,
            files,
            renewals,
        })
    }

    /// What builds the caller, or the library of a Java one, in its folder once it uses the wrapper.
    pub fn build_advice(&self, wrapping: &Wrapping) -> Advice {
        let linked = Some(self.file.path.clone()).filter(|path| is_cuda(path));
        let sources = [self.beside(&wrapping.source)].into_iter().chain(linked);
        let added = sources.map(|path| (path, Options::default())).collect();
        let upcoming = Upcoming { added, ..Upcoming::default() };
        match &self.language {
            Caller::Java { package } => {
                Advice::for_java(&self.caller, package.as_deref(), &upcoming, self.project)
            }
            _ => Advice::for_c(&self.caller, &upcoming, self.project),
        }
    }
}
