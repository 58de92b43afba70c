//! A wrapper's parameters and its launch, for people.

use itertools::Itertools;

use crate::formula::Formula;
use crate::plan::Argument;
use crate::signature::{Parameter, Passing};
use crate::usage::{Direction, Stretch};
use crate::view::AXES;
use crate::{Caller, JAVA_METHOD, Plan};

impl Argument {
    fn summary(&self) -> Option<String> {
        let Parameter { name, passing, size, host_type, .. } = &self.parameter;
        let way = match (passing, &self.direction) {
            (Passing::Number, _) => return None,
            (Passing::Record, _) => return Some(format!("{name}: the address of {size} bytes")),
            (Passing::Shared, _) => "in each group's own memory".to_owned(),
            (_, Direction::In) => "in".to_owned(),
            (_, Direction::Out(None)) => "out".to_owned(),
            (_, Direction::Out(Some(when))) => format!("out, and in unless {}", when.text),
            (_, Direction::InOut) => "in and out".to_owned(),
        };
        let mut ranges = self.stretches.iter().map(|Stretch { when, end, .. }| {
            let when = when.as_ref().map(|when| format!(" if {}", when.text));
            format!("{name}[0:{}]{}", end.text, when.unwrap_or_default())
        });
        let unit = if host_type == "void" { format!(", of {size} bytes each") } else { "".into() };
        Some(match ranges.join(", ") {
            none if none.is_empty() => format!("{name}: not used"),
            ranges => format!("{ranges}: {way}{unit}"),
        })
    }
}

impl Plan<'_> {
    /// The names of the wrapper's parameters.
    pub fn parameters(&self, caller: &Caller) -> Vec<String> {
        if *caller == Caller::C { self.names() } else { self.java_names() }
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.host_parameters().into_iter().map(|parameter| parameter.name).collect()
    }

    pub fn prototype(&self, name: &str, caller: &Caller) -> String {
        match caller {
            Caller::C => {
                kernlift_emit::head(&self.function(name, Vec::new()), &kernlift_emit::Dialect::C)
            }
            Caller::Java { .. } => self.java_prototype(JAVA_METHOD),
        }
    }

    /// The launch and what travels, a line each.
    pub fn summary(&self) -> Vec<String> {
        let list = |sizes: &[Formula]| sizes.iter().map(|size| &size.text).join(" by ");
        let mut lines = vec![match self.in_groups {
            true => format!("{} threads, in groups of {}", list(&self.threads), list(&self.block)),
            false => format!("exactly {} threads", list(&self.threads)),
        }];
        lines.extend(self.unguarded.iter().map(|&axis| {
            let (threads, block) = (&self.threads[axis].text, &self.block[axis].text);
            format!(
                "{threads} must be a multiple of {block}: the kernel has no guard in {}",
                AXES[axis]
            )
        }));
        if self.unread.is_some() && self.in_groups {
            lines.push("the kernel must ignore the extra threads of a last group".to_owned());
        }
        let arrays = self.arguments.iter().filter_map(Argument::summary).collect_vec();
        for (axis, (threads, block)) in AXES.iter().zip(self.threads.iter().zip(&self.block)) {
            if arrays.iter().any(|line| line.contains(&format!("groups_{axis}"))) {
                lines.push(format!(
                    "groups_{axis} is {} divided by {}, rounded up",
                    threads.text, block.text
                ));
            }
        }
        lines.extend(arrays);
        lines
    }
}
