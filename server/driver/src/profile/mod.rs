//! Ranks a program's loops by their share of its time.

mod counts;
mod recording;
mod samples;

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use kernlift_core::{Assessment, Project, Prospect, Source, Verdict};
use serde::Serialize;

use crate::isolate::catching;
use crate::program::{Files, Program, Purpose, Sandbox, Watch};
pub(crate) use counts::{Counts, Detail};
pub(crate) use recording::{Coverage, Recording, Region};

/// A loop with a smaller share is not listed.
const LEAST_SHARE: f64 = 0.001;

#[derive(Clone, Default, Serialize)]
pub struct Profile {
    /// Of the whole run.
    pub seconds: f64,
    /// The largest share first.
    pub loops: Vec<Entry>,
    pub notes: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct Entry {
    pub file: PathBuf,
    pub line: usize,
    pub last_line: usize,
    pub function: String,
    pub seconds: f64,
    /// From 0 to 1, with what the loop calls.
    pub share: f64,
    /// How often it began, if that could be counted.
    pub calls: Option<u64>,
    /// The name of a [`Prospect`].
    pub verdict: &'static str,
    pub reason: String,
    /// What would lift a refusal, or what holds a block back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

/// A fault in the analysis of one loop is that loop's reason.
fn assess(source: &Source, region: &Region) -> Assessment {
    let assessed = catching(|| source.assess(region.function.0, region.range.start));
    let reason = match assessed {
        Ok(Some(assessment)) => return assessment,
        Ok(None) => "the file has changed meanwhile".to_owned(),
        Err(fault) => fault.to_string(),
    };
    Assessment { prospect: Prospect::Alone(Verdict::Unsupported), reason, help: None }
}

/// Of the loops with at least this share.
pub(crate) fn entries(
    recording: &Recording,
    counts: &Counts,
    least: f64,
    project: &dyn Project,
    watch: &Watch,
) -> Result<Vec<Entry>> {
    let listed = recording.loops.iter().filter(|found| recording.share(&found.coverage) >= least);
    let mut entries = Vec::new();
    for (file, regions) in listed.enumerate().into_group_map_by(|(_, found)| &found.file) {
        let source = Source::open(file, project).map_err(anyhow::Error::msg)?;
        for (rank, region) in regions {
            watch.check()?;
            let (Assessment { prospect, reason, help }, share) =
                (assess(&source, region), recording.share(&region.coverage));
            let entry = Entry {
                file: file.clone(),
                line: region.lines.0,
                last_line: region.lines.1,
                function: region.function.1.clone(),
                seconds: share * recording.busy_seconds,
                share,
                calls: counts.calls(file, region.range.start),
                verdict: prospect.name(),
                reason,
                advice: help,
            };
            entries.push((rank, entry));
        }
    }
    Ok(entries.into_iter().sorted_by_key(|(rank, _)| *rank).map(|(_, entry)| entry).collect())
}

pub fn profile(program: &Program, watch: &Watch) -> Result<Profile> {
    let (sandbox, original) = Sandbox::open(program, Purpose::Timing, watch)?;
    let recording = Recording::take(&sandbox, &original, watch)?;
    let mut notes = recording.notes.clone();
    let counts = Counts::take(&sandbox, &original, &recording, Detail::Calls, watch)?;
    let counts = counts.unwrap_or_else(|why| {
        notes.push(format!("Calls were not counted: {why}."));
        Counts::default()
    });
    watch.begin("Analysing the loops")?;
    let loops = entries(&recording, &counts, LEAST_SHARE, &sandbox.project(&Files::new()), watch)?;
    Ok(Profile { seconds: recording.run.seconds, loops, notes })
}
