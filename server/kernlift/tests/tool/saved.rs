//! The fixtures, saved again as people save files. Each is tried in one way, or in all of them if
//! `KERNLIFT_ALL_WAYS` is set.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kernlift_testkit::{Fixture, Target};

use crate::folder::{Folder, KERNLIFT, PROGRAM};

const EMOJI: &str = "/* 🚀 */ ";

/// Given a text and the first line of its first selection.
type Way = fn(&str, usize) -> Vec<u8>;

fn each_line(text: &str, change: impl Fn(usize, &str) -> String) -> Vec<u8> {
    text.lines().zip(1..).flat_map(|(line, number)| change(number, line).into_bytes()).collect()
}

const WAYS: [(&str, Way); 8] = [
    ("CRLF", |text, _| text.replace('\n', "\r\n").into()),
    ("mixed endings", |text, _| {
        each_line(text, |at, line| format!("{line}{}", ["\n", "\r\n"][at % 2]))
    }),
    ("a BOM", |text, _| format!("\u{feff}{text}").into()),
    ("tabs", |text, _| {
        each_line(text, |_, line| {
            let depth = line.len() - line.trim_start().len();
            format!("{}{}\n", "\t".repeat(depth.div_ceil(4)), line.trim_start())
        })
    }),
    ("no final newline", |text, _| text.trim_end().into()),
    ("Latin-1", |text, _| [b"/* caf\xe9 */", text.as_bytes(), b"/* \xb5m */\n"].concat()),
    ("an emoji", |text, first| {
        each_line(text, |at, line| {
            match at == first && !line.trim_start().starts_with(['#', '/']) {
                true => {
                    line.replacen(line.trim_start(), &format!("{EMOJI}{}\n", line.trim_start()), 1)
                }
                false => format!("{line}\n"),
            }
        })
    }),
    ("a link", |text, _| text.into()),
];

/// The generated files without their stamps and layout, or the reason for a refusal.
fn extracted(fixture: &Fixture, folder: &Folder) -> Result<BTreeMap<PathBuf, String>, String> {
    let before = folder.files();
    let refusal = fixture.extract(Path::new(KERNLIFT), &folder.path(""), Target::OpenCl).unwrap();
    if let Some(refusal) = refusal {
        return Err(refusal.lines().next().unwrap().replace(&fixture.name, "").replace(EMOJI, ""));
    }
    let new = folder.files().into_iter().filter(|(name, _)| !before.contains_key(name));
    let squeezed = new.map(|(name, bytes)| {
        let text = String::from_utf8(bytes).unwrap().replace(&fixture.name, "");
        let text = text.replace(&fixture.name.replace('ç', "\\303\\247"), "");
        let lines =
            text.lines().skip(1).filter(|line| !line.contains("🚀") && !line.contains("\\360"));
        (name, lines.flat_map(|line| line.split_whitespace()).collect())
    });
    Ok(squeezed.collect())
}

fn check(text: &str, ways: &[(&str, Way)], shown: &Path) {
    let (fixture, clean) = (Fixture::parse(text).unwrap(), Folder::new());
    let Some(first) = fixture.selections.iter().map(|selection| *selection.start()).min() else {
        return;
    };
    fixture.write(&clean.path("")).unwrap();
    let text = clean.read(&fixture.name);
    let expected = extracted(&fixture, &clean);
    let fixture = fixture.named("2 façons.c");
    for (name, way) in ways {
        let (folder, before) = (Folder::new(), way(&text, first));
        fixture.write(&folder.path("")).unwrap();
        folder.write(&fixture.name, &before);
        if *name == "a link" {
            folder.run("mv 2*.c real.txt && ln -s real.txt '2 façons.c'").expect(0);
        }
        let place = format!("{} with {name}", shown.display());
        assert!(extracted(&fixture, &folder) == expected, "{place} gives another result");

        let after = std::fs::read(folder.path(&fixture.name)).unwrap();
        let mut rest = after.iter();
        assert!(
            before.iter().all(|byte| rest.any(|other| other == byte)),
            "{place} has lost bytes"
        );
        let mut lines = after.split_inclusive(|&byte| byte == b'\n');
        let is_kept = match *name {
            "CRLF" => lines.all(|line| line.ends_with(b"\r\n")),
            "tabs" => lines.all(|line| !line.starts_with(b" ") && !line.starts_with(b"\t ")),
            _ => after.starts_with("\u{feff}".as_bytes()) == (*name == "a BOM"),
        };
        assert!(is_kept, "{place} is laid out differently:\n{}", String::from_utf8_lossy(&after));
    }
}

#[test]
fn each_way_of_saving_gives_the_same_kernel() {
    let is_thorough = std::env::var_os("KERNLIFT_ALL_WAYS").is_some();
    let folders = ["loops", "ordinary", "blocks", "refused", "doubtful", "schedules"];
    let folders = &folders[..if is_thorough { folders.len() } else { 1 }];
    let entries =
        folders.iter().flat_map(|folder| Fixture::root().join(folder).read_dir().unwrap());
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    for (number, path) in paths.iter().enumerate() {
        let ways = if is_thorough { &WAYS[..] } else { &WAYS[number % WAYS.len()..][..1] };
        check(&std::fs::read_to_string(path).unwrap(), ways, path);
    }
}

#[test]
fn what_cannot_be_read_gets_a_message_that_names_the_cause() {
    let wide: Vec<_> =
        format!("\u{feff}{PROGRAM}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases = [
        (wide.clone(), "UTF-16"),
        (wide[2..].to_vec(), "UTF-16"),
        (PROGRAM.replace('\n', "\r").into(), "lone carriage return"),
    ];
    for name in ["main.c", "Main.java"] {
        for (bytes, cause) in &cases {
            let folder = Folder::new().with(name, bytes);
            let said =
                folder.run(&format!("kernlift extract {name} --lines 1 --target cuda")).expect(2);
            assert!(said.err.contains(cause) && folder.files().len() == 1, "{said:?}");
        }
    }
}
