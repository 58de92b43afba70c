//! The reports of a profile, an acceleration and a verification.

use std::path::Path;

use kernlift_driver::accelerate::{Acceleration, Kept, Left, Split};
use kernlift_driver::profile::{Entry, Profile};
use kernlift_driver::verify::{Kernel, Report};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use tower_lsp_server::ls_types::Uri;

use super::launch::Launch;
use super::page::{Html, NO_TIME, duration, element, page, text, with_attributes};
use crate::lsp::editor::Editor;
use crate::lsp::shares::{NOTABLE, percent};

/// The extension's own command, which takes a URI and a line.
const OPEN_LOOP: &str = "kernlift.openLoop";

/// What stands between backticks is code.
fn line(class: &'static str, words: impl std::fmt::Display) -> Html {
    let words = words.to_string();
    let parts = words.split('`').zip(["span", "code"].into_iter().cycle());
    match words.matches('`').count() % 2 {
        0 => element("p", class, parts.map(|(part, name)| element(name, "", [text(part)]))),
        _ => element("p", class, [text(&words)]),
    }
}

fn tag(words: &str) -> Html {
    element("span", "tag", [text(words)])
}

/// Nothing if there is nothing `inside`.
fn section(title: &str, inside: impl IntoIterator<Item = Html>) -> Html {
    let mut inside = inside.into_iter().peekable();
    let heading = inside.peek().map(|_| element("h2", "", [text(title)]));
    element("section", "", heading.into_iter().chain(inside))
}

fn top(subject: String, title: String, detail: String) -> Html {
    element(
        "header",
        "",
        [line("quiet", subject), element("h1", "", [text(title)]), line("", detail)],
    )
}

/// A heading with a figure at its right, and what follows it.
fn item(
    name: &str,
    beside: Vec<Html>,
    figure: String,
    rest: impl IntoIterator<Item = Html>,
) -> Html {
    let left = element("span", "", [element("b", "", [text(name)])].into_iter().chain(beside));
    let heading = element("div", "heading", [left, element("span", "", [text(figure)])]);
    element("div", "item", [heading].into_iter().chain(rest))
}

/// The whole width stands for `scale` seconds.
fn bar(label: &str, parts: &[(&'static str, f64)], scale: f64) -> Html {
    let spans = parts.iter().filter(|(_, seconds)| *seconds >= NO_TIME).map(|(kind, seconds)| {
        let width = format!("width:{:.2}%", 100.0 * (seconds / scale).min(1.0));
        let title = format!("{kind}: {}", duration(*seconds));
        with_attributes("span", &[("class", kind), ("style", &width), ("title", &title)], [])
    });
    let total = duration(parts.iter().map(|(_, seconds)| seconds).sum());
    let cells = [
        element("span", "quiet", [text(label)]),
        element("div", "bar", spans),
        element("span", "", [text(total)]),
    ];
    element("div", "row", cells)
}

fn before_and_after(before: f64, after: &Split, scale: f64) -> [Html; 3] {
    let parts = [("kernels", after.kernels), ("copies", after.copies), ("host", after.host)];
    let key = parts.map(|(kind, seconds)| {
        element("span", "", [element("i", kind, []), text(format!("{kind} {}", duration(seconds)))])
    });
    [
        bar("before", &[("host", before)], scale),
        bar("after", &parts, scale),
        element("div", "key", key),
    ]
}

fn change(before: f64, after: f64) -> String {
    match before / after {
        ratio if !ratio.is_normal() => String::new(),
        ratio if ratio >= 1.0 => format!("{ratio:.1}× faster"),
        ratio => format!("{:.1}× slower", 1.0 / ratio),
    }
}

struct Places<'a>(&'a Launch, Editor);

impl Places<'_> {
    fn link(&self, file: &Path, first: usize, last: usize) -> Html {
        let uri = Uri::from_file_path(file).map(|uri| uri.to_string()).unwrap_or_default();
        let arguments = json!([uri, first]).to_string();
        let address = match self.1.has_extension {
            true => {
                format!("command:{OPEN_LOOP}?{}", utf8_percent_encode(&arguments, NON_ALPHANUMERIC))
            }
            false => uri,
        };
        let lines = if last > first { format!("{first}-{last}") } else { first.to_string() };
        with_attributes(
            "a",
            &[("href", &address)],
            [text(format!("{}:{lines}", self.0.name_of(file)))],
        )
    }
}

fn reasons(reason: &str, advice: &Option<String>) -> impl Iterator<Item = Html> {
    let advice = advice.iter().map(|advice| line("", format!("Advice: {advice}")));
    [line("quiet", reason)].into_iter().chain(advice)
}

fn notes(notes: &[String]) -> Html {
    section("Notes", notes.iter().map(|note| line("quiet", note)))
}

pub fn of_acceleration(launch: &Launch, found: &Acceleration, editor: Editor) -> String {
    let (places, before, after) =
        (Places(launch, editor), found.seconds_before, found.seconds_after);
    let subject = format!("Acceleration of {}", launch.name);
    let times = format!("{} before, {} after", duration(before), duration(after));
    let header = match (found.kept.is_empty(), found.estimated) {
        (true, _) => {
            top(subject, "Nothing to move".into(), format!("It takes {}.", duration(before)))
        }
        (_, true) => top(
            subject,
            format!("An estimated {}", change(before, after)),
            format!("{times}. The times after are estimates for a typical GPU."),
        ),
        (_, false) => {
            top(subject, change(before, after), format!("{times}, timed on this machine."))
        }
    };
    let sum = |part: fn(&Kept) -> f64| found.kept.iter().map(part).sum::<f64>();
    let (kernels, copies) = (sum(|kept| kept.after.kernels), sum(|kept| kept.after.copies));
    // The parts are timed in runs of their own, and so may add up to more than the whole.
    let fit = (after / (kernels + copies)).min(1.0);
    let whole = Split {
        kernels: kernels * fit,
        copies: copies * fit,
        host: (after - kernels - copies).max(0.0),
    };
    let scale = before.max(after);
    let program =
        found.kept.first().map(|_| element("div", "item", before_and_after(before, &whole, scale)));

    let moved = found.kept.iter().map(|kept| {
        let link = places.link(&kept.file, kept.line, kept.last_line);
        let beside = vec![link, tag(if kept.verified { "verified" } else { "not verified" })];
        let bars = before_and_after(kept.seconds_before, &kept.after, scale);
        let rest = [line("quiet", &kept.summary)].into_iter().chain(bars);
        item(&kept.function, beside, change(kept.seconds_before, kept.seconds_after), rest)
    });
    let stayed = found.left.iter().map(
        |Left { file, line, last_line, function, share, reason, advice, .. }| {
            item(
                function,
                vec![places.link(file, *line, *last_line)],
                percent(*share),
                reasons(reason, advice),
            )
        },
    );
    let command = found.build.iter().map(|build| {
        let whole = [build].into_iter().chain(&found.run).cloned().collect::<Vec<_>>().join(" && ");
        element("pre", "", [text(whole)])
    });
    let folder = launch.program.folder.file_name().unwrap_or_default().display();
    page([
        header,
        section("The whole program", program),
        section("What moves", moved),
        section("What stays on the host", stayed),
        section(&format!("To build and run, in the folder {folder}"), command),
        notes(&found.notes),
    ])
}

pub fn of_profile(launch: &Launch, found: &Profile, editor: Editor) -> String {
    let places = Places(launch, editor);
    let moves_with_another = |inner: &Entry| {
        found.loops.iter().any(|outer| {
            matches!(outer.verdict, "parallel" | "checked")
                && outer.file == inner.file
                && (outer.line + 1..=outer.last_line).contains(&inner.line)
        })
    };
    let shown = found.loops.iter().filter(|it| it.share >= NOTABLE && !moves_with_another(it));
    let row = |entry: &Entry| {
        let beside =
            vec![places.link(&entry.file, entry.line, entry.last_line), tag(entry.verdict)];
        let may_move = !matches!(entry.verdict, "dependent" | "unsupported");
        let time =
            bar("", &[(if may_move { "kernels" } else { "host" }, entry.seconds)], found.seconds);
        let rest = [time].into_iter().chain(reasons(&entry.reason, &entry.advice));
        item(&entry.function, beside, percent(entry.share), rest)
    };
    let detail =
        "A loop's time includes that of the loops in it, and of what it calls. Blue ones can move.";
    page([
        top(format!("Profile of {}", launch.name), duration(found.seconds), detail.to_owned()),
        section("Loops", shown.map(row)),
        notes(&found.notes),
    ])
}

pub fn of_verification(launch: &Launch, report: &Report) -> String {
    let row = |Kernel { kernel, calls, device_calls, declined, total }: &Kernel| {
        let counts = format!(
            "{device_calls} of {calls} calls ran on a device. {} values were compared",
            total.compared
        );
        let error = match total.largest_error {
            0.0 => format!("{counts}."),
            error => format!("{counts}, with a relative error of up to {error:.1e}."),
        };
        let first = total.first.iter().map(|first| {
            format!(
                "In call {}, {} is {} on the device and {} after the loop.",
                first.call, first.element, first.device, first.r#loop
            )
        });
        let reasons =
            declined.iter().map(|(reason, count)| format!("{count} on the CPU: {reason}"));
        let verdict = match (*device_calls, total.differing) {
            (0, _) => "not checked",
            (_, 0) => "agrees",
            _ => "differs",
        };
        let lines = [error].into_iter().chain(first).chain(reasons).map(|words| line("", words));
        item(kernel, Vec::new(), verdict.to_owned(), lines)
    };
    let title = if report.passed { "Passed" } else { "Failed" };
    page([
        top(
            format!("Verification of {}", launch.name),
            title.to_owned(),
            report.failures.join("; "),
        ),
        section("Kernels", report.kernels.iter().map(row)),
    ])
}
