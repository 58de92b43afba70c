//! Compares what a changed program puts out with what the original does. A difference is set aside only
//! at a place where runs of the original differ from each other.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use crate::program::{Outputs, Stream};

/// Aligning two texts gives way to a rougher result after this long, which can only find more differences.
const PATIENCE: Duration = Duration::from_secs(5);
/// Where one byte of a binary file varies, so may the others of a number.
const WIDEST_NUMBER: usize = 8;

/// What two numbers in a text may differ by.
#[derive(Clone, Copy, Debug)]
pub struct Leeway {
    pub relative: f64,
    pub absolute: f64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Spot {
    /// Lines and words are those of the first run, counted from 0.
    Word(usize, usize),
    /// Only what is between its words.
    Blanks(usize),
    /// Its being there.
    Line(usize),
    /// A line with these words between its numbers, which the first run lacks.
    Added(Vec<u8>),
    Byte(usize),
    Name,
    /// Its being there, or the length of a binary file.
    Whole,
}

struct Difference {
    spot: Spot,
    /// Both texts.
    between: (Vec<u8>, Vec<u8>),
}

/// A file whose name has a date in it is known by the rest of that, and its place among its like.
type Key = (Stream, usize);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agreement {
    /// How many words or bytes have been set aside in each stream.
    pub set_aside: BTreeMap<Stream, usize>,
    /// Those that differ, and have been set aside as a whole.
    pub uncompared: BTreeSet<Stream>,
    /// How many numbers differ within the leeway, and the largest relative difference of those.
    pub tolerated: usize,
    pub largest: f64,
}

/// The length of the number with which `text` begins, if it does.
fn number_length(text: &[u8]) -> Option<usize> {
    let digits =
        |from: usize| from + text[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let signed = |from: usize| from + usize::from(matches!(text.get(from), Some(b'-' | b'+')));
    let mut end = Some(digits(signed(0))).filter(|&end| end > signed(0))?;
    if text.get(end) == Some(&b'.') {
        end = digits(end + 1);
    }
    let has_exponent =
        matches!(text.get(end), Some(b'e' | b'E')) && digits(signed(end + 1)) > signed(end + 1);
    Some(if has_exponent { digits(signed(end + 1)) } else { end })
}

/// Numbers, runs of letters, and other signs. Blanks only pad those.
fn words(line: &[u8]) -> Vec<&[u8]> {
    let (mut rest, mut words) = (line.trim_ascii_start(), Vec::new());
    while !rest.is_empty() {
        let letters =
            rest.iter().take_while(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii()).count();
        let (word, after) = rest.split_at(number_length(rest).unwrap_or(letters.max(1)));
        words.push(word);
        rest = after.trim_ascii_start();
    }
    words
}

fn without_numbers(line: &[u8]) -> Vec<u8> {
    let words =
        words(line).into_iter().map(|word| if number_length(word).is_some() { b"#" } else { word });
    words.collect_vec().join(&b' ')
}

/// A number's value, and a unit in its last place unless it is whole.
fn number(word: &[u8]) -> Option<(f64, f64)> {
    let text = str::from_utf8(word).ok().filter(|_| number_length(word) == Some(word.len()))?;
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let decimals = digits.split_once('.').map(|(_, fraction)| fraction.len() as i32);
    let exponent: i32 = exponent.parse().ok()?;
    Some((
        text.parse().ok()?,
        decimals.map_or(0.0, |decimals| 10f64.powi(exponent.saturating_sub(decimals))),
    ))
}

impl Leeway {
    /// The relative difference of two words, if they are numbers that may differ so.
    fn allows(self, (a, b): &(Vec<u8>, Vec<u8>)) -> Option<f64> {
        let ((a, first_unit), (b, second_unit)) = (number(a)?, number(b)?);
        // `%g` leaves zeros out, so only the finer of the two tells how they were rounded.
        let units = [first_unit, second_unit].into_iter().filter(|&unit| unit > 0.0);
        let (unit, size) = (units.reduce(f64::min).unwrap_or(0.0), a.abs().max(b.abs()));
        let is_rounding = first_unit == second_unit && (a - b).abs() <= 1.001 * unit;
        let is_near = (a - b).abs() <= self.absolute.max(self.relative * size);
        (is_rounding || is_near).then(|| if a == b { 0.0 } else { (a - b).abs() / size })
    }
}

fn in_line(number: usize, old: &[u8], new: &[u8], found: &mut Vec<Difference>) {
    if old == new {
        return;
    }
    let (before, after) = (words(old), words(new));
    let at = |spot| Difference { spot, between: (old.into(), new.into()) };
    if before == after {
        return found.push(at(Spot::Blanks(number)));
    }
    if before.len() != after.len() {
        let start = before.iter().zip(&after).take_while(|(old, new)| old == new).count();
        let ends = before[start..].iter().rev().zip(after[start..].iter().rev());
        let end = before.len() - ends.take_while(|(old, new)| old == new).count();
        return found.extend((start..end.max(start + 1)).map(|word| at(Spot::Word(number, word))));
    }
    let pairs = before.into_iter().zip(after).enumerate().filter(|(_, (old, new))| old != new);
    found.extend(pairs.map(|(word, (old, new))| Difference {
        spot: Spot::Word(number, word),
        between: (old.into(), new.into()),
    }));
}

fn in_text(old: &[u8], new: &[u8]) -> Vec<Difference> {
    let [old, new] = [old, new].map(|text| text.split(|&byte| byte == b'\n').collect_vec());
    let mut found = Vec::new();
    if old.len() == new.len() {
        (0..old.len()).for_each(|line| in_line(line, old[line], new[line], &mut found));
        return found;
    }
    let [before, after] =
        [&old, &new].map(|lines| lines.iter().map(|line| without_numbers(line)).collect_vec());
    for change in capture_diff_slices_deadline(
        Algorithm::Myers,
        &before,
        &after,
        Some(Instant::now() + PATIENCE),
    ) {
        let (tag, from, to) = change.as_tag_tuple();
        if tag == DiffTag::Equal || from.len() == to.len() {
            from.zip(to).for_each(|(line, other)| in_line(line, old[line], new[other], &mut found));
            continue;
        }
        found.extend(from.map(|line| Difference {
            spot: Spot::Line(line),
            between: (old[line].into(), Vec::new()),
        }));
        found.extend(to.map(|line| Difference {
            spot: Spot::Added(after[line].clone()),
            between: (Vec::new(), new[line].into()),
        }));
    }
    found
}

fn in_bytes(old: &[u8], new: &[u8]) -> Vec<Difference> {
    let is_text = |bytes: &[u8]| !bytes.iter().any(|&byte| byte < 7);
    let at = |spot| Difference { spot, between: Default::default() };
    match (is_text(old) && is_text(new), old.len() == new.len()) {
        (true, _) => in_text(old, new),
        (false, true) => {
            old.iter().zip(new).positions(|(old, new)| old != new).map(Spot::Byte).map(at).collect()
        }
        (false, false) => vec![at(Spot::Whole)],
    }
}

fn keyed(outputs: &Outputs) -> BTreeMap<Key, (&Stream, &Option<PathBuf>)> {
    let pattern = |stream: &Stream| match stream {
        Stream::File(name) => {
            Stream::File(String::from_utf8_lossy(&without_numbers(name.as_bytes())).into())
        }
        other => other.clone(),
    };
    let alike = outputs.iter().into_group_map_by(|(stream, _)| pattern(stream)).into_iter();
    alike
        .flat_map(|(pattern, all)| {
            all.into_iter().enumerate().map(move |(place, one)| ((pattern.clone(), place), one))
        })
        .collect()
}

fn differences(old: &Outputs, new: &Outputs) -> Result<Vec<(Key, Stream, Vec<Difference>)>> {
    let (old, new, mut found) = (keyed(old), keyed(new), Vec::new());
    let at = |spot| Difference { spot, between: Default::default() };
    for key in old.keys().merge(new.keys()).dedup() {
        let (before, after) = (old.get(key), new.get(key));
        let mut own = match (before.map(|it| it.1), after.map(|it| it.1)) {
            (before, after) if before == after => Vec::new(),
            (Some(Some(before)), Some(Some(after))) => {
                in_bytes(&fs::read(before)?, &fs::read(after)?)
            }
            _ => vec![at(Spot::Whole)],
        };
        own.extend(
            before.zip(after).filter(|(before, after)| before.0 != after.0).map(|_| at(Spot::Name)),
        );
        found.extend(before.or(after).map(|(stream, _)| (key.clone(), (*stream).clone(), own)));
    }
    Ok(found)
}

/// The places at which a stream varies.
#[derive(Default)]
struct Varying(BTreeSet<Spot>);

impl Varying {
    fn covers(&self, spot: &Spot) -> bool {
        self.0.contains(spot)
            || match *spot {
                Spot::Word(line, _) | Spot::Blanks(line) => self.0.contains(&Spot::Line(line)),
                Spot::Byte(at) => {
                    let near = Spot::Byte(at.saturating_sub(WIDEST_NUMBER - 1))
                        ..Spot::Byte(at + WIDEST_NUMBER);
                    self.0.range(near).next().is_some()
                }
                _ => false,
            }
    }
}

pub fn describe(stream: &Stream) -> &str {
    match stream {
        Stream::Output => "the standard output",
        Stream::Errors => "the standard error",
        Stream::File(name) => name,
    }
}

impl Difference {
    fn describe(&self, stream: &Stream) -> String {
        let shown = |text: &[u8]| {
            format!(
                "{:?}",
                String::from_utf8_lossy(text).trim().chars().take(160).collect::<String>()
            )
        };
        let (name, old, new) = (describe(stream), shown(&self.between.0), shown(&self.between.1));
        match self.spot {
            Spot::Word(line, _) | Spot::Blanks(line) | Spot::Line(line) => {
                format!("line {} of {name} has {new} in place of {old}", line + 1)
            }
            Spot::Added(_) => format!("{name} gains the line {new}"),
            Spot::Byte(at) => format!("{name} differs at byte {at}"),
            Spot::Name => format!("{name} has another name"),
            Spot::Whole => format!("{name} is missing, new, or of another size"),
        }
    }
}

/// Compares `changed` runs with the first of the `originals`. The inner error is the first difference that counts.
pub fn compare(
    originals: &[Outputs],
    changed: &[Outputs],
    leeway: Option<Leeway>,
) -> Result<Result<Agreement, String>> {
    let first = &originals[0];
    let allowed = |found: &Difference| leeway?.allows(&found.between);
    let mut varying: BTreeMap<Key, Varying> = BTreeMap::new();
    for other in originals.iter().unique() {
        for (key, _, own) in differences(first, other)? {
            // A result whose last digits vary, as with threads, is still held to the leeway.
            let spots =
                own.into_iter().filter(|found| allowed(found).is_none()).map(|found| found.spot);
            varying.entry(key).or_default().0.extend(spots);
        }
    }
    let (mut agreement, mut set_aside, mut tolerated) =
        (Agreement::default(), BTreeSet::new(), BTreeSet::new());
    for other in changed.iter().unique() {
        for (key, stream, own) in differences(first, other)? {
            for found in own {
                let varying = varying.get(&key);
                if varying.is_some_and(|varying| varying.0.contains(&Spot::Whole)) {
                    agreement.uncompared.insert(stream.clone());
                } else if varying.is_some_and(|varying| varying.covers(&found.spot)) {
                    set_aside.insert((stream.clone(), found.spot));
                } else if let Some(relative) = allowed(&found) {
                    agreement.largest = agreement.largest.max(relative);
                    tolerated.insert((stream.clone(), found.spot));
                } else {
                    return Ok(Err(found.describe(&stream)));
                }
            }
        }
    }
    agreement.set_aside =
        set_aside.into_iter().map(|(stream, _)| stream).counts().into_iter().collect();
    Ok(Ok(Agreement { tolerated: tolerated.len(), ..agreement }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEEWAY: Option<Leeway> = Some(Leeway { relative: 1e-4, absolute: 1e-12 });

    /// Each run writes one file. The last run is the changed one.
    fn of_files(runs: &[(&str, &str)], leeway: Option<Leeway>) -> Result<Agreement, String> {
        let folder = tempfile::tempdir().unwrap();
        let runs = runs.iter().map(|(name, text)| {
            let path = folder.path().join(kernlift_core::fingerprint(text));
            fs::write(&path, text).unwrap();
            Outputs::from([(Stream::File((*name).into()), Some(path))])
        });
        let mut runs = runs.collect_vec();
        let changed = runs.split_off(runs.len() - 1);
        compare(&runs, &changed, leeway).unwrap()
    }

    fn of(texts: &[&str], leeway: Option<Leeway>) -> Result<Agreement, String> {
        of_files(&texts.iter().map(|&text| ("out", text)).collect_vec(), leeway)
    }

    #[test]
    fn only_what_varies_in_the_original_is_set_aside() {
        let originals = ["sum 12 in  1.25 s", "sum 12 in 11.31 s"];
        let agreement = of(&[originals[0], originals[1], "sum 12 in 0.3 s"], None).unwrap();
        assert_eq!(agreement.set_aside.values().sum::<usize>(), 1);
        let wrong = of(&[originals[0], originals[1], "sum 13 in 0.3 s"], LEEWAY);
        assert_eq!(wrong.unwrap_err(), r#"line 1 of out has "13" in place of "12""#);
        assert!(of(&["time 1.25", "time 1.25", "time 0.31"], LEEWAY).is_err());
        assert!(
            of(&["a b", "a b", "a  b"], None).is_err()
                && of(&["a 1", "a  1", "a 2"], None).is_err()
        );
        let units = ["took 5 s, sum 12", "took 2 min 3 s, sum 12"];
        assert!(of(&[units[0], units[1], "took 1 s, sum 12"], None).is_ok());
        assert!(of(&[units[0], units[1], "took 1 s, sum 13"], None).is_err());
    }

    #[test]
    fn lines_may_come_and_go_only_as_they_do_in_the_original() {
        let (short, long) = ("start\nat 1%\nsum 5\n", "start\nat 1%\nat 50%\nsum 5\n");
        assert!(of(&[short, long, "start\nat 1%\nat 7%\nat 9%\nsum 5\n"], None).is_ok());
        assert!(of(&[short, long, "start\nat 1%\nat 7%\nsum 6\n"], None).is_err());
        assert!(of(&[short, long, "start\nat 1%\n"], None).is_err());
        let warned = of(&[short, long, "start\nat 1%\nwarning\nsum 5\n"], None);
        assert_eq!(warned.unwrap_err(), r#"out gains the line "warning""#);
    }

    #[test]
    fn last_digits_may_differ_only_with_a_leeway() {
        let near = [
            ("1.00000e+03", "1.00001e+03"),
            ("0.13", "0.12"),
            ("-0.000", "0.000"),
            ("1e-15", "-3e-14"),
        ];
        for (old, new) in near {
            assert!(of(&[old, new], None).is_err());
            assert_eq!(of(&[old, new], LEEWAY).unwrap().tolerated, 1);
        }
        for (old, new) in
            [("0.14", "0.12"), ("41", "42"), ("1.5", "nan"), ("0.5", "0.59"), ("2e-9", "3e-9")]
        {
            assert!(of(&[old, new], LEEWAY).is_err(), "{old} {new}");
        }
        assert!(of(&["1.0000001", "1.0000002", "1.5"], LEEWAY).is_err());
    }

    #[test]
    fn binary_files_and_names_are_compared_too() {
        let bytes = ["\0a-----------x", "\0b-----------x"];
        assert!(of(&[bytes[0], bytes[1], "\0cc----------x"], None).is_ok());
        assert_eq!(
            of(&[bytes[0], bytes[1], "\0c-----------y"], LEEWAY).unwrap_err(),
            "out differs at byte 13"
        );
        assert_eq!(of(&["\0a", "\0bb", "\0c"], None).unwrap().uncompared.len(), 1);
        assert!(of_files(&[("log-1", "a"), ("log-2", "a"), ("log-3", "a")], None).is_ok());
        assert!(of_files(&[("log-1", "a"), ("log-2", "a"), ("log-3", "b")], None).is_err());
        assert!(of_files(&[("log-1", "a"), ("log-1", "a"), ("log-3", "a")], None).is_err());
        assert!(of_files(&[("log", "a"), ("other", "a")], None).is_err());
    }
}
