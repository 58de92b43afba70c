//! Reads what the samplers have recorded, as stacks of places in the user's sources.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use anyhow::{Result, anyhow};
use itertools::Itertools;

use crate::program::Sandbox;

/// In bytes of code.
const LONGEST_MERGE: u64 = 1024;

/// Lines and columns count from 1. The column is 0 where it is not known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: PathBuf,
    pub line: usize,
    pub column: usize,
}

/// The seconds of CPU time for each stack, whose innermost place comes first.
pub type Samples = BTreeMap<Vec<Place>, f64>;

/// The seconds for each list of words in a sampler's file.
fn read(path: &Path) -> Result<HashMap<Vec<u64>, f64>> {
    let (mut file, mut count, mut bytes) = (File::open(path)?, [0; 8], Vec::new());
    file.read_exact(&mut count)?;
    file.take(u64::from_ne_bytes(count).saturating_mul(8)).read_to_end(&mut bytes)?;
    let mut words = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
    let mut samples = HashMap::new();
    while let Some(head) = words.next() {
        let stack = words.by_ref().take(head as u32 as usize).collect();
        *samples.entry(stack).or_default() += (head >> 32) as f64 / 1e6;
    }
    Ok(samples)
}

/// Each line of that file's legend has three numbers and a path.
fn legend(path: &Path) -> Vec<([u64; 3], PathBuf)> {
    let mut name = path.as_os_str().to_owned();
    name.push("-legend");
    let entry = |line: &str| {
        let mut parts = line.splitn(4, ' ');
        let mut number = || parts.next()?.parse().ok();
        Some(([number()?, number()?, number()?], parts.next()?.into()))
    };
    let text = fs::read(name).unwrap_or_default();
    String::from_utf8_lossy(&text).lines().unique().filter_map(entry).collect()
}

/// The places of an address in a module: that of its code, and those of the calls that have been inlined there.
fn places(module: &Loader, address: u64, sandbox: &Sandbox) -> Vec<Place> {
    // Code that several lines have been merged into has none. What follows it is in the same loops.
    let has_line = |at: &u64| {
        module
            .find_location(*at)
            .is_ok_and(|found| found.is_none_or(|found| found.line.is_some_and(|line| line > 0)))
    };
    let address = (address..address + LONGEST_MERGE).find(has_line).unwrap_or(address);
    let Ok(mut frames) = module.find_frames(address) else { return Vec::new() };
    let locations = std::iter::from_fn(|| frames.next().ok()?).filter_map(|frame| frame.location);
    let place = |location: addr2line::Location| {
        Some(Place {
            file: sandbox.original(Path::new(location.file?))?,
            line: location.line? as usize,
            column: location.column.unwrap_or(0) as usize,
        })
    };
    locations.filter_map(place).collect()
}

fn native(sandbox: &Sandbox, samples: &mut Samples) -> Result<()> {
    let (mut modules, mut known) = (HashMap::new(), HashMap::new());
    for path in sandbox.records("stacks")? {
        let mut stretches: Vec<(Range<u64>, u64, PathBuf)> = Vec::new();
        // A program that the run has removed has no lines.
        for ([start, end, base], file) in
            legend(&path).into_iter().filter(|(_, file)| file.exists())
        {
            if !modules.contains_key(&file) {
                let module = Loader::new(&file)
                    .map_err(|cause| anyhow!("cannot read the program: {cause}"))?;
                modules.insert(file.clone(), module);
            }
            stretches.push((start..end, base, file));
        }
        for (addresses, seconds) in read(&path)? {
            let mut stack = Vec::new();
            for address in addresses {
                if let Some((_, base, file)) =
                    stretches.iter().find(|(range, ..)| range.contains(&address))
                {
                    let find = || places(&modules[file], address - base, sandbox);
                    stack.extend_from_slice(
                        known.entry((file.clone(), address - base)).or_insert_with(find),
                    );
                }
            }
            *samples.entry(stack).or_default() += seconds;
        }
    }
    Ok(())
}

fn java(sandbox: &Sandbox, samples: &mut Samples) -> Result<()> {
    for path in sandbox.records("methods")? {
        let place = |([method, position, line], name): ([u64; 3], PathBuf)| {
            let sources = sandbox.sources.iter().filter(|source| source.ends_with(&name));
            let file = sources.min_by_key(|source| source.iter().count())?.clone();
            Some(([method, position], Place { file, line: line as usize, column: 0 }))
        };
        let places: HashMap<_, _> = legend(&path).into_iter().filter_map(place).collect();
        for (words, seconds) in read(&path)? {
            let stack = words.as_chunks().0.iter().filter_map(|frame| places.get(frame));
            *samples.entry(stack.cloned().collect()).or_default() += seconds;
        }
    }
    Ok(())
}

/// Those of the last run.
pub fn of(sandbox: &Sandbox) -> Result<Samples> {
    let mut samples = Samples::new();
    native(sandbox, &mut samples)?;
    java(sandbox, &mut samples)?;
    Ok(samples)
}
