//! Reads the table that a program prints as it ends, if `KERNLIFT_TRACE` is `summary`.

use itertools::Itertools;

use super::edition::Added;

const PREFIX: &[u8] = b"kernlift:  ";

#[derive(Debug, Default, PartialEq)]
pub struct Summary {
    loops: Vec<Row>,
    /// To the device and back.
    pub bytes: f64,
}

#[derive(Debug, PartialEq)]
struct Row {
    name: String,
    launches: f64,
    last_fallback: Option<String>,
}

impl Summary {
    /// Takes the table out of what a program has written to its standard error. Gives the rest too.
    pub fn take(errors: &[u8]) -> (Option<Summary>, Vec<u8>) {
        let (mut summary, mut rest, mut is_of_loops) = (None::<Summary>, Vec::new(), false);
        for line in errors.split_inclusive(|&byte| byte == b'\n') {
            // The program's last line may have no end.
            let start =
                line.windows(PREFIX.len()).position(|found| found == PREFIX).unwrap_or(line.len());
            rest.extend_from_slice(&line[..start]);
            let Some(row) = line[start..].strip_prefix(PREFIX) else { continue };
            let (row, summary) = (String::from_utf8_lossy(row), summary.get_or_insert_default());
            let count = |word: &str| if word == "-" { Some(0.0) } else { word.parse().ok() };
            let counts = row.split_whitespace().map_while(count).collect_vec();
            match (&counts[..], row.split_whitespace().next_back().unwrap_or_default()) {
                ([], _) => {
                    match (row.trim().strip_prefix("last fallback: "), summary.loops.last_mut()) {
                        (Some(reason), Some(last)) => last.last_fallback = Some(reason.to_owned()),
                        _ => is_of_loops = row.trim() == "loops",
                    }
                }
                // Unlike the rows above it, this is not indented.
                ([_, _, sent, fetched, ..], "total") if !row.contains("   total") => {
                    summary.bytes += sent + fetched
                }
                (&[launches, ..], name) if is_of_loops => {
                    summary.loops.push(Row { name: name.to_owned(), launches, last_fallback: None })
                }
                _ => {}
            }
        }
        (summary, rest)
    }

    fn of(&self, added: &Added) -> impl Iterator<Item = &Row> {
        self.loops.iter().filter(move |row| added.has_launcher(&row.name))
    }

    /// The launchers of an extraction that have launched.
    pub fn launchers(&self, added: &Added) -> Vec<&str> {
        self.of(added).filter(|row| row.launches > 0.0).map(|row| &*row.name).collect()
    }

    /// Why none has, unless one has.
    pub fn objection(&self, added: &Added) -> Option<&str> {
        let reason = self.of(added).find_map(|row| row.last_fallback.as_deref());
        self.launchers(added).is_empty().then(|| reason.unwrap_or("no launcher was called"))
    }
}
