//! A page of HTML, put together so that no text can become markup.

use std::fmt;

/// Fewer seconds than this show as none.
pub const NO_TIME: f64 = 5e-6;

/// Markup. Text becomes it only through [`text`].
#[derive(Clone, Default)]
pub struct Html(String);

pub fn text(plain: impl fmt::Display) -> Html {
    let mut escaped = String::new();
    for letter in plain.to_string().chars() {
        match letter {
            '<' | '>' | '&' | '"' | '\'' => escaped += &format!("&#{};", u32::from(letter)),
            _ => escaped.push(letter),
        }
    }
    Html(escaped)
}

/// An element of `class`, which may be empty.
pub fn element(
    name: &'static str,
    class: &'static str,
    inside: impl IntoIterator<Item = Html>,
) -> Html {
    with_attributes(name, &[("class", class)], inside)
}

pub fn with_attributes(
    name: &'static str,
    attributes: &[(&'static str, &str)],
    inside: impl IntoIterator<Item = Html>,
) -> Html {
    let given = attributes.iter().filter(|(_, value)| !value.is_empty());
    let attributes: String =
        given.map(|(key, value)| format!(" {key}=\"{}\"", text(value).0)).collect();
    let inside: String = inside.into_iter().map(|part| part.0).collect();
    Html(format!("<{name}{attributes}>{inside}</{name}>"))
}

/// It runs no script and loads nothing.
pub fn page(body: impl IntoIterator<Item = Html>) -> String {
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\
         <meta name=\"viewport\" content=\"width=device-width\"><title>kernlift report</title>\
         <style>{}</style></head><body>{}</body></html>\n",
        include_str!("page.css"),
        element("main", "", body).0
    )
}

/// With three digits.
pub fn duration(seconds: f64) -> String {
    if seconds < NO_TIME {
        return "0".to_owned();
    }
    let (number, unit) = if seconds >= 0.9995 { (seconds, "s") } else { (seconds * 1e3, "ms") };
    let decimals = [9.995, 99.95].iter().filter(|limit| number < **limit).count();
    format!("{number:.decimals$}\u{a0}{unit}")
}
