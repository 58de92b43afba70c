//! Cuts the lines that a build would give to a shell into commands and words.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::program::Unbuilt;

/// The simple commands of a line, as they are written, and without their redirections.
pub fn commands(line: &str) -> Vec<String> {
    let (mut commands, mut current) = (Vec::new(), String::new());
    // What closes each quotation or substitution that is open.
    let (mut open, mut is_redirected) = (Vec::new(), false);
    let mut letters = line.chars().peekable();
    while let Some(letter) = letters.next() {
        let mut text = letter.to_string();
        match (letter, open.last()) {
            (_, Some(&closing)) if letter == closing => drop(open.pop()),
            (_, Some('\'')) => {}
            ('\\', _) => text.extend(letters.next()),
            ('`', _) => open.push('`'),
            ('$', _) if letters.peek() == Some(&'(') => {
                text.extend(letters.next());
                open.push(')');
            }
            (_, Some('"')) => {}
            ('\'' | '"', _) => open.push(letter),
            (_, Some(_)) => {}
            ('#', None) if current.is_empty() || current.ends_with(char::is_whitespace) => break,
            ('<' | '>', None) => {
                current.truncate(current.strip_suffix(" 2").unwrap_or(&current).len());
                letters.next_if_eq(&'&');
                is_redirected = true;
            }
            (';' | '&' | '|' | '(' | ')', None) => {
                commands.push(std::mem::take(&mut current));
                commands.extend(matches!(letter, '(' | ')').then_some(text));
                is_redirected = false;
                continue;
            }
            _ => {}
        }
        if !is_redirected {
            current += &text;
        }
    }
    commands.push(current);
    commands.retain(|command| !command.trim().is_empty());
    commands
}

/// The words of a simple command in `folder`. Only a shell knows them if it has a substitution or a pattern.
pub fn words(command: &str, folder: &Path, copy: &Unbuilt) -> Result<Vec<String>> {
    if !command.contains(['`', '$', '*', '?', '~']) {
        return Ok(shlex::split(command).unwrap_or_default());
    }
    let script = format!("printf '%s\\n' {}", copy.mirror.relocated(command));
    let there = folder.ancestors().find(|folder| copy.mirror.inside(folder).is_dir());
    Ok(copy.ask(Command::new("sh").args(["-c", &script]), there.unwrap_or(folder), None)?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unquoted_operators_end_a_command() {
        let line = r#"(cd "a;b" && cc -D'X=(1)' `c|d` $(e; f) \; 2>&1 >log) | g # h"#;
        let found = commands(line);
        assert_eq!(
            found.iter().map(|command| command.trim()).collect::<Vec<_>>(),
            ["(", r#"cd "a;b""#, r"cc -D'X=(1)' `c|d` $(e; f) \;", ")", "g"]
        );
    }
}
