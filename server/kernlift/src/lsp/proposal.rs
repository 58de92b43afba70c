//! The extraction that a command or an action asks for, before it is applied.

use std::ops::Range;

use kernlift_core::{
    Batch, Change, Choices, Extraction, FileChange, Insertion, NewFile, Refused, Replacement,
    Skipped, Source, Target, apply,
};
use kernlift_driver::workspace::locate;
use serde::Serialize;
use tower_lsp_server::ls_types::Uri;

use super::document::Document;
use super::outcome::{Commands, Extracted};

pub struct Proposal {
    pub extraction: Extraction,
    /// Where each of several loops was asked for, those that stay, as `line N: reason`.
    pub refused: Vec<String>,
}

/// The result of `kernlift.preview`.
#[derive(Serialize)]
pub struct Preview {
    name: String,
    refused: Vec<String>,
    /// The source, then the files to create, beginning with the kernel.
    files: Vec<Proposed>,
}

#[derive(Serialize)]
struct Proposed {
    uri: Uri,
    text: String,
}

impl From<Extraction> for Proposal {
    fn from(extraction: Extraction) -> Proposal {
        Proposal { extraction, refused: Vec::new() }
    }
}

impl Proposal {
    pub fn one(
        source: &Source,
        selection: Range<usize>,
        target: Target,
        choices: &Choices,
    ) -> Result<Proposal, String> {
        let said = |refused: Refused| refused.explanation();
        let selected = source.select(selection).map_err(said)?.ok_or("there is no loop here")?;
        Ok(selected.extract(target, choices).map_err(said)?.into())
    }

    pub fn each(
        source: &Source,
        selection: Range<usize>,
        target: Target,
        choices: &Choices,
    ) -> Result<Proposal, String> {
        let range = whole_function(source, &selection).map_or(selection, |(_, range)| range);
        let Batch { extraction, refused, .. } = source.extract_each(range, target, choices);
        let refused =
            refused.iter().map(|Skipped { line, reason }| format!("line {line}: {reason}"));
        match (extraction, refused.collect::<Vec<_>>()) {
            (Some(extraction), refused) => Ok(Proposal { extraction, refused }),
            (None, refused) if refused.is_empty() => {
                Err("there is no loop here that has yet to be extracted".to_owned())
            }
            (None, refused) => Err(format!("no loop here can move; {}", refused.join("; "))),
        }
    }

    pub fn change(&self, document: &Document) -> Change {
        adding(document, &self.extraction.files, &self.extraction.insertions)
    }

    /// What to show once it has been applied.
    pub fn extracted(self, document: &Document) -> Extracted {
        let Extraction { kernel, files, advice, .. } = self.extraction;
        let created = files.iter().map(|file| document.uri_of(&file.path));
        Extracted {
            kernel: document.uri_of(&kernel),
            source: document.uri.clone(),
            files: [document.uri.clone()].into_iter().chain(created).collect(),
            commands: Commands::new(advice, document),
            refused: self.refused,
        }
    }

    pub fn preview(self, document: &Document) -> Preview {
        let Extraction { name, kernel, mut files, insertions, .. } = self.extraction;
        files.sort_by_key(|file| file.path != kernel);
        let text =
            String::from_utf8_lossy(&apply(&document.text.bytes(), &insertions)).into_owned();
        let created = (files.into_iter())
            .map(|file| Proposed { uri: document.uri_of(&file.path), text: file.text });
        let files = [Proposed { uri: document.uri.clone(), text }].into_iter().chain(created);
        Preview { name, refused: self.refused, files: files.collect() }
    }
}

/// The change that creates `files` for a document, and inserts into it.
pub fn adding(document: &Document, files: &[NewFile], insertions: &[Insertion]) -> Change {
    let source = locate(&document.path);
    let create = |NewFile { path, text }: &NewFile| FileChange {
        path: source.with_file_name(path),
        before: None,
        after: Some(text.clone()),
        is_edited: false,
    };
    let insert = |Insertion { offset, text }: &Insertion| Replacement {
        range: *offset..*offset,
        text: text.clone(),
    };
    Change {
        edits: insertions.iter().map(insert).collect(),
        files: files.iter().map(create).collect(),
    }
}

/// The function that a cursor is in, or whose heading holds the selection, with its name.
pub fn whole_function<'s>(
    source: &'s Source,
    selection: &Range<usize>,
) -> Option<(&'s str, Range<usize>)> {
    let function = source.function_at(selection.start)?;
    (selection.is_empty() || selection.end <= function.body)
        .then_some((function.name, function.range))
}
