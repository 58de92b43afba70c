//! Everything that extracting a loop changes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kernlift_generate::manifest::needs_checked_build;
use kernlift_generate::{File, Options, Request, Target};
use kernlift_ir::frontend::Lowered;
use kernlift_ir::{Code, Footprint, Pin, Program, Refusal, Span, Stmt, StmtKind};
use kernlift_plan::{Grounds, Offload, Plan, Programs, Terms};

use crate::additions::Additions;
use crate::block::Run;
use crate::build::Upcoming;
use crate::insert::{self, Guard};
use crate::project::folder_of;
use crate::record::{Record, Wording};
use crate::{
    Advice, Choices, Insertion, MissingClause, NewFile, OutputFolder, Refused, Selected, Source,
    names,
};

#[derive(Clone, Debug)]
pub struct Extraction {
    /// The kernel's.
    pub name: String,
    /// Which of `files` holds the kernel.
    pub kernel: PathBuf,
    pub files: Vec<NewFile>,
    /// Into the source, in order and at distinct offsets.
    pub insertions: Vec<Insertion>,
    /// Why the loop is parallel.
    pub summary: String,
    /// For a block, a line on each of its loops, and on each place that takes data back.
    pub steps: Vec<String>,
    pub advice: Advice,
}

/// An [`Extraction`] without its advice, for which the whole project has to be read.
pub(crate) struct Edits {
    pub name: String,
    pub kernel: PathBuf,
    pub files: Vec<NewFile>,
    pub insertions: Vec<Insertion>,
    pub summary: String,
    pub steps: Vec<String>,
}

impl Edits {
    pub fn with_advice(self, advice: Advice) -> Extraction {
        let Edits { name, kernel, files, insertions, summary, steps } = self;
        Extraction { name, kernel, files, insertions, summary, steps, advice }
    }
}

impl Source<'_> {
    /// How to build once the source calls a new `kernel`, whose path is relative to its folder.
    /// It is among the `new` files.
    pub(crate) fn advice<'f>(
        &self,
        kernel: &Path,
        mut new: impl Iterator<Item = &'f NewFile>,
        options: Options,
    ) -> Advice {
        let vouches = new.any(|file| needs_checked_build(&file.text));
        let added = vec![(folder_of(&self.path).join(kernel), options)];
        self.advice_for(&Upcoming { added, removed: Vec::new(), vouches })
    }
}

/// What an extraction would make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    pub is_block: bool,
    pub grounds: Grounds,
}

impl Form {
    pub(crate) fn of(plan: &Offload) -> Form {
        Form { is_block: matches!(plan, Offload::Block(_)), grounds: plan.grounds() }
    }
}

pub struct Outlook {
    pub form: Form,
    /// Why the selected loop itself stays on the host, if it does, around the kernels of its inner loops.
    pub hindrance: Option<Refused>,
}

fn check_directives(program: &Program, span: Span) -> Result<(), Refusal> {
    let mut within = program.directives_within(span);
    let found = within.find_map(|directive| Some((directive.span, directive.problem.as_ref()?)));
    found.map_or(Ok(()), |(span, problem)| Err(Refusal::new(Code::Directive, span, problem)))
}

/// Plans a loop as it is written.
pub(crate) fn prepare<'p>(
    lowered: &'p dyn Lowered,
    stmt: &'p Stmt,
) -> Result<(Plan<'p>, Footprint), Refusal> {
    let plan =
        kernlift_plan::plan(lowered.program(), stmt).map_err(|refusal| lowered.advised(refusal))?;
    let program = lowered.program();
    let called = plan.trace.frames[1..].iter().filter_map(|frame| program.body(frame.function));
    called.into_iter().try_for_each(|body| check_directives(program, body.span))?;
    Ok((plan, lowered.footprint(stmt.span)?))
}

/// Plans what a guard is to hold.
pub(crate) fn offload<'p>(
    programs: &'p Programs,
    lowered: &'p dyn Lowered,
    run: &Run<'p>,
) -> Result<(Offload<'p>, Footprint), Refused> {
    offload_as(programs, lowered, run, run.is_directed(lowered.program()), None)
}

/// The same. With `is_directed`, directives say which of its loops may change in their last digits.
pub(crate) fn offload_as<'p>(
    programs: &'p Programs,
    lowered: &'p dyn Lowered,
    run: &Run<'p>,
    is_directed: bool,
    translation: Option<MissingClause>,
) -> Result<(Offload<'p>, Footprint), Refused> {
    let (program, whole) =
        (lowered.program(), run.only_loop().map_or(run.span(), |only| only.span));
    // A directive that is not understood may be the cause of any other refusal.
    let is_no_team = |pin: &Pin| matches!(pin, Pin::NoTeam);
    // In a translation, a caller's block may have another copy.
    let may_be_bypassed = || {
        translation.is_some()
            || lowered.footprint(whole).is_ok_and(|it| it.pins.iter().any(is_no_team))
    };
    let planned = check_directives(program, whole).and_then(|()| {
        let mends_clauses = translation == Some(MissingClause::Warning);
        let terms = Terms { is_directed, mends_clauses, may_be_bypassed: &may_be_bypassed };
        kernlift_plan::conforming(programs, program, &run.busy(), terms)
    });
    let pinned = planned.and_then(|(plan, mut pins)| {
        let mut footprint = lowered.footprint(whole)?;
        pins.retain(|pin| !(is_no_team(pin) && footprint.pins.iter().any(is_no_team)));
        footprint.pins.extend(pins);
        Ok((plan, footprint))
    });
    pinned.map_err(|refusal| Refused::new(lowered.advised(refusal), program))
}

impl Selected<'_> {
    /// Why the selection is refused, or else why its own loop stays on the host.
    pub fn obstacle(&self) -> Option<Refused> {
        self.outlook().map_or_else(Some, |outlook| outlook.hindrance)
    }

    /// Whether [`Selected::extract`] would succeed, without generating anything.
    pub fn outlook(&self) -> Result<Outlook, Refused> {
        let programs = Programs::default();
        let (plan, _) = offload(&programs, &*self.lowered, &self.run())?;
        let hindrance =
            if let Offload::Block(block) = &plan { block.hindrance.clone() } else { None };
        let hindrance = hindrance
            .map(|refusal| Refused::new(self.lowered.advised(refusal), self.lowered.program()));
        Ok(Outlook { form: Form::of(&plan), hindrance })
    }

    pub fn extract(&self, target: Target, choices: &Choices) -> Result<Extraction, Refused> {
        let programs = Programs::default();
        let (source, run) = (self.source, self.run());
        let (plan, footprint) = offload(&programs, &*self.lowered, &run)?;
        let site = Site { source, function: self.function, lowered: &*self.lowered, run };
        Ok(site.extraction(plan, &footprint, target, choices, &BTreeSet::new()))
    }
}

/// The statements that a guard is to hold, and where they stand.
pub(crate) struct Site<'a> {
    pub source: &'a Source<'a>,
    pub function: usize,
    pub lowered: &'a dyn Lowered,
    pub run: Run<'a>,
}

impl Site<'_> {
    /// `taken` are the names of kernels whose files do not exist yet.
    pub fn extraction(
        &self,
        mut plan: Offload,
        footprint: &Footprint,
        target: Target,
        choices: &Choices,
        taken: &BTreeSet<String>,
    ) -> Extraction {
        let (text, include) = (&self.source.text, self.source.unit.include_offset(self.function));
        let include = include.map(|offset| insert::include(text, offset, ""));
        let added = include.into_iter().chain(self.guard("", &[]).insertions(text));
        // What `kernlift cc` gives the compiler keeps the source's line numbers.
        if self.source.project.build() != crate::Build::FileByFile {
            plan.add_lines(
                added.map(|added| (added.offset, added.text.matches('\n').count())).collect(),
            );
        }
        let edits = self.edits(plan, footprint, target, choices, taken);
        let advice = self.source.advice(&edits.kernel, edits.files.iter(), choices.options);
        edits.with_advice(advice)
    }

    pub fn edits(
        &self,
        mut plan: Offload,
        footprint: &Footprint,
        target: Target,
        choices: &Choices,
        taken: &BTreeSet<String>,
    ) -> Edits {
        plan.complete();
        let (source, program) = (self.source, self.lowered.program());
        let folder = folder_of(&source.path);
        // A generated class has to lie in its package's folder.
        let beside = Choices { folder: OutputFolder::default(), ..choices.clone() };
        let choices = if source.uses_jni() { &beside } else { choices };
        let output = choices.folder.below(folder);
        let (runtime_folder, runtime) =
            names::runtime_folder(&output, &source.runtime_files(target), source.project);
        let mut directives = program.directives_on(self.run.busy()[0]);
        let given = directives.find_map(|directive| directive.kernel_name.as_deref());
        let name = names::kernel_name(source, program, choices, given, taken);
        let mut generated = kernlift_generate::generate(&Request {
            plan: &plan,
            footprint,
            target,
            options: choices.options,
            name: &name,
            runtime_folder: &runtime_folder,
            has_manifest: source.needs_manifest(),
        });

        let header = choices.folder.naming(&generated.header.name);
        let include = source
            .unit
            .include_offset(self.function)
            .map(|offset| insert::include(&source.text, offset, &header));
        let guard = self.guard(&generated.call, &generated.stores);
        let added = Additions::new(source, include.as_ref(), &guard);
        let guarded = guard.start..guard.statement.end;
        let record = Record::of(
            source,
            self.lowered,
            &self.run,
            footprint,
            guarded,
            &Wording::of(&generated),
        )
        .with_lines_of(&generated);
        generated.header.text = record.added_to(&added.recorded_in(&generated.header.text));
        let guard = guard.insertions(&source.text);
        let place = choices.folder.below(Path::new(""));
        let kernel = place.join(&generated.kernel.name);
        let new_file = |File { name, text }| NewFile { path: name.into(), text };
        Edits {
            name,
            kernel,
            files: [generated.header, generated.kernel]
                .map(new_file)
                .into_iter()
                .chain(runtime)
                .map(|file| NewFile { path: place.join(file.path), ..file })
                .collect(),
            insertions: insert::merged(include.into_iter().chain(guard)),
            summary: program.in_users_names(&plan.summary()),
            steps: plan
                .steps()
                .iter()
                .map(|step| program.in_users_names(step))
                .chain(plan.shortfalls())
                .collect(),
        }
    }

    fn guard<'a>(&self, call: &'a str, stores: &'a [String]) -> Guard<'a> {
        let (around, whole) = (&self.run.around, self.run.span());
        let parent = around.iter().rfind(|stmt| !matches!(stmt.kind, StmtKind::Labeled(..)));
        Guard {
            call,
            stores,
            start: self.lowered.guard_start(whole),
            statement: whole.range(),
            function: self.source.unit.functions()[self.function].span.range(),
            unbraced_parent: self.lowered.unbraced_parent(whole, parent.copied()),
        }
    }
}
