//! The list, in a kernel's header, of the source text that the kernel was made from. A program
//! compares it with its sources before it uses the kernel (`runtime/sources.h`).

use std::fmt;
use std::ops::Range;

use itertools::Itertools;
use kernlift_ir::{Linkage, Provenance, SourceFile};
use kernlift_runtime::layout::{leading_piece, logical_line};

use crate::literal;

const SUFFIX: &str = "_manifest";
/// What leaves room in a line for a literal's indentation, quotes and escapes.
const LONGEST_PIECE: usize = 88;

/// Paths start from the folder of the guard's file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line {
    /// The guard's macro, and what the loop may set: `errno`, `flags` or `signgam`. The lines after
    /// it describe the file that uses the macro.
    Guard(String),
    /// Another source, which the lines after it describe.
    Unit(String),
    /// Where the unit's headers are looked for. It ends in a slash.
    Folder(String),
    /// A header that no `#include` of the unit names.
    Header(String),
    /// The variables of which each use in the loop's function matters.
    Follow(String),
    /// The functions that the kernel has from the unit, or through it.
    Calls(String),
    /// How often the unit names a way to read what the loop may set, if it does at all.
    Count(usize),
    /// The same for a source with a call that leads to the loop.
    Caller { count: usize, path: String },
    /// How often the unit has a name that leads to a static variable of which a block has its own.
    Uses { count: usize, name: String },
    /// A line of the guard's file whose number a block has, and the hash of its text.
    Numbered { number: usize, key: u32 },
    /// The lines on which a block has an `assert`. Only `sync` minds them, as a program that has its sources looks there.
    Assertions(String),
    /// A header that a build could have taken for one of the unit's, and that says otherwise.
    Rival(String),
    /// Where to look for further definitions of what the kernel has from other sources.
    Project(String),
    /// A source that has one, and was not taken for part of the program.
    Other(String),
    /// A name and the file that defines it, in the form of `runtime/linkage.h`.
    Link(String),
    /// A declaration, a directive or a statement, with what to call it in a message.
    Piece { key: u32, name: String },
}

impl fmt::Display for Line {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Line::Guard(name) => write!(out, "guard {name}"),
            Line::Unit(path) => write!(out, "unit {path}"),
            Line::Folder(path) => write!(out, "folder {path}"),
            Line::Header(path) => write!(out, "header {path}"),
            Line::Follow(names) => write!(out, "follow {names}"),
            Line::Calls(names) => write!(out, "calls {names}"),
            Line::Count(count) => write!(out, "count {count}"),
            Line::Caller { count, path } => write!(out, "caller {count} {path}"),
            Line::Uses { count, name } => write!(out, "uses {count} {name}"),
            Line::Numbered { number, key } => write!(out, "line {number} {key:08x}"),
            Line::Assertions(numbers) => write!(out, "assertions {numbers}"),
            Line::Rival(path) => write!(out, "rival {path}"),
            Line::Project(path) => write!(out, "project {path}"),
            Line::Other(path) => write!(out, "other {path}"),
            Line::Link(link) => write!(out, "link {link}"),
            Line::Piece { key, name } => write!(out, "{key:08x} {name}"),
        }
    }
}

impl Line {
    pub fn link(Linkage { name, file, source, provenance }: &Linkage) -> Line {
        let provenance = match provenance {
            Provenance::Evident => "evident",
            Provenance::Presumed => "presumed",
            Provenance::Library => "library",
            Provenance::System => "system",
        };
        Line::Link(format!("{provenance} {name} {file}/{source}"))
    }

    /// For the line of `file` with this `offset`, which is going to have that `number`.
    pub(crate) fn numbered(file: &SourceFile, offset: u32, number: usize) -> Line {
        let text = file.bytes.split(|&byte| byte == b'\n').nth(file.line(offset) - 1);
        let signs = text.unwrap_or_default().iter().filter(|&&byte| byte > b' ');
        let key = signs.fold(0u32, |key, &byte| key.wrapping_mul(31).wrapping_add(byte.into()));
        Line::Numbered { number, key }
    }

    fn parse(line: &str) -> Option<Line> {
        let (word, rest) = line.split_once(' ').map(|(word, rest)| (word, rest.to_owned()))?;
        Some(match word {
            "guard" => Line::Guard(rest),
            "unit" => Line::Unit(rest),
            "folder" => Line::Folder(rest),
            "header" => Line::Header(rest),
            "calls" => Line::Calls(rest),
            "count" => Line::Count(rest.parse().ok()?),
            "caller" => {
                let (count, path) = rest.split_once(' ')?;
                Line::Caller { count: count.parse().ok()?, path: path.to_owned() }
            }
            "uses" => {
                let (count, name) = rest.split_once(' ')?;
                Line::Uses { count: count.parse().ok()?, name: name.to_owned() }
            }
            "line" => {
                let (number, key) = rest.split_once(' ')?;
                Line::Numbered {
                    number: number.parse().ok()?,
                    key: u32::from_str_radix(key, 16).ok()?,
                }
            }
            "assertions" => Line::Assertions(rest),
            "rival" => Line::Rival(rest),
            "project" => Line::Project(rest),
            "other" => Line::Other(rest),
            "link" => Line::Link(rest),
            "follow" => Line::Follow(rest),
            _ => Line::Piece { key: u32::from_str_radix(word, 16).ok()?, name: rest },
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest(pub Vec<Line>);

impl Manifest {
    /// The `#define` that holds it.
    pub fn definition(&self, name: &str) -> Vec<String> {
        let mut pieces = Vec::<String>::new();
        for word in
            self.0.iter().map(|line| format!("{line}\n")).join("").split_inclusive([' ', '/', '\n'])
        {
            match pieces.last_mut() {
                Some(last) if !last.ends_with('\n') && last.len() + word.len() <= LONGEST_PIECE => {
                    last.push_str(word)
                }
                _ => pieces.push(word.to_owned()),
            }
        }
        let literals = pieces.iter().map(|piece| format!("    {}", literal(piece)));
        [format!("#define {name}")]
            .into_iter()
            .chain(literals)
            .join(" \\\n")
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// Where a header defines it.
    pub(crate) fn place_in(header: &str) -> Option<Range<usize>> {
        header.match_indices(SUFFIX).find_map(|(at, _)| {
            let start = header[..at].rfind('#')?;
            let words = header[start + 1..at].split_whitespace().collect_vec();
            matches!(words[..], ["define", _]).then(|| logical_line(header, start))
        })
    }

    pub fn read(header: &str) -> Option<Manifest> {
        let (mut rest, mut text) = (&header[Manifest::place_in(header)?], String::new());
        while let Some(piece) = rest.find('"').and_then(|open| leading_piece(&rest[open..])) {
            rest = rest.split_once(piece)?.1;
            let mut signs = piece.get(1..piece.len() - 1)?.chars();
            while let Some(sign) = signs.next() {
                let escaped = if sign == '\\' { signs.next() } else { None };
                text.push(escaped.map_or(sign, |sign| if sign == 'n' { '\n' } else { sign }));
            }
        }
        text.lines().map(Line::parse).collect::<Option<_>>().map(Manifest)
    }

    /// A header with this manifest in place of the one that it has.
    pub fn put_in(&self, header: &str) -> Option<String> {
        let place = Manifest::place_in(header)?;
        let name = header[place.start + 1..]
            .split([' ', '\t', '\\'])
            .filter(|word| !word.is_empty())
            .nth(1)?;
        let newline = if header.contains("\r\n") { "\r\n" } else { "\n" };
        let definition = self.definition(name).join(newline);
        Some([&header[..place.start], &definition, &header[place.end..]].concat())
    }

    pub fn numbered(&self) -> Vec<&Line> {
        self.0.iter().filter(|line| matches!(line, Line::Numbered { .. })).collect()
    }

    pub fn assertions(&self) -> Option<&Line> {
        self.0.iter().find(|line| matches!(line, Line::Assertions(_)))
    }

    /// The lines that a program compares with its sources.
    pub fn compared(&self) -> Vec<&Line> {
        self.0.iter().filter(|line| !matches!(line, Line::Assertions(_))).collect()
    }

    fn pieces(&self) -> impl Iterator<Item = (u32, &str)> {
        self.0.iter().filter_map(|line| match line {
            Line::Piece { key, name } => Some((*key, name.as_str())),
            _ => None,
        })
    }

    /// The names of the pieces that differ. A macro that comes or goes changes the keys after it.
    pub fn changes<'m>(&'m self, now: &'m Manifest) -> Vec<&'m str> {
        let lacks = |other: &Manifest, name: &str| other.pieces().all(|(_, known)| known != name);
        let differing = |one: &'m Manifest, other: &'m Manifest| {
            let pieces = one.pieces().filter(|piece| !other.pieces().contains(piece));
            pieces.map(|(_, name)| name).collect_vec()
        };
        let all = [differing(self, now), differing(now, self)].concat().into_iter().unique();
        let is_new_macro =
            |name: &&str| name.starts_with(MACRO) && (lacks(self, name) || lacks(now, name));
        match all.clone().any(|name| is_new_macro(&name)) {
            true => all.filter(is_new_macro).collect(),
            false => all.collect(),
        }
    }
}

/// Whether the kernel of a header runs only in a build that vouches for the sources.
pub fn needs_checked_build(header: &str) -> bool {
    let lines = Manifest::read(header).unwrap_or_default().0;
    lines.iter().any(|line| matches!(line, Line::Rival(_)))
}

/// How the name of a piece that defines a macro begins.
pub const MACRO: &str = "the macro ";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_read_as_it_was_written_even_after_a_formatter() {
        let piece = |key| Line::Piece { key, name: "the loop".into() };
        let manifest = Manifest(vec![Line::Unit("a \"b\"??/\\né.c".into()), piece(0xabc)]);
        let header = format!("int a;\n{}\nint b;\n", manifest.definition("f_manifest").join("\n"));
        let formatted =
            header.replace("the loop", "the \" \\\n \"loop").replace("#define", "# define");
        assert_eq!(Manifest::read(&formatted.replace('\n', "\r\n")), Some(manifest));

        let other = Manifest(vec![piece(1)]);
        let expected = "int a;\n#define f_manifest \\\n    \"00000001 the loop\\n\"\nint b;\n";
        assert_eq!(other.put_in(&formatted).unwrap(), expected);
    }
}
