//! The pragmas that hold until another one ends them.

use crate::stream::{Pragma, Stream};

/// Parts of the options of `optimize` and `target` under which the host computes otherwise than a device.
const ARITHMETIC: [&str; 8] = [
    "wrapv",
    "trapv",
    "no-strict-overflow",
    "single-precision-constant",
    "pack-struct",
    "387",
    "both",
    "no-sse2",
];

/// Whether a word of an `optimize` or `target` pragma or attribute changes arithmetic.
pub fn changes_arithmetic(option: &str) -> bool {
    let options = option.trim_matches('"').split(',');
    options
        .filter(|option| !option.contains("no-wrapv") && !option.contains("no-trapv"))
        .any(|option| option == "no-sse" || ARITHMETIC.iter().any(|part| option.contains(part)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Natural,
    /// No member is aligned to more bytes.
    To(u64),
    Unknown,
}

impl Pragma {
    pub fn spelled(&self) -> Vec<&str> {
        self.words.iter().map(|word| &**word).collect()
    }
}

impl Stream {
    /// How pragmas pack the structs at `position`.
    pub fn packing_at(&self, position: usize) -> Packing {
        let (mut packing, mut saved) = (Packing::Natural, Vec::new());
        let to = |word: &str| match word.parse() {
            Ok(most @ (1 | 2 | 4 | 8 | 16)) => Packing::To(most),
            _ => Packing::Unknown,
        };
        for pragma in self.pragmas_in(0..position).iter().filter(|pragma| !pragma.skipped) {
            packing = match pragma.spelled()[..] {
                ["pack", "(", "pop", ")"] => saved.pop().map_or(packing, |(_, earlier)| earlier),
                ["pack", "(", "pop", ",", label, ")"] => {
                    let at = saved.iter().rposition(|(name, _)| *name == Some(label));
                    at.map_or(Packing::Unknown, |at| saved.split_off(at)[0].1)
                }
                ["pack", "(", "push", ref rest @ ..] => {
                    saved.push((
                        rest.get(1).copied().filter(|word| word.parse::<u64>().is_err()),
                        packing,
                    ));
                    if let [",", .., most, ")"] = rest { to(most) } else { packing }
                }
                ["pack", "(", ")"] => Packing::Natural,
                ["pack", "(", most, ")"] => to(most),
                ["options", "align", "=", "reset" | "natural" | "native"]
                | ["align", "=", "reset" | "natural" | "native"] => Packing::Natural,
                ["pack", ..] | ["options", "align", ..] | ["align", "=", _] => Packing::Unknown,
                _ => packing,
            };
        }
        packing
    }

    /// Whether a pragma, under these flags or others, reverses the bytes of the structs that end at `position`.
    pub fn is_reversed_at(&self, position: usize) -> bool {
        let mut latest_first = self.pragmas_in(0..position).iter().rev();
        let order = latest_first.find_map(|pragma| match pragma.spelled()[..] {
            ["scalar_storage_order", "big", ..] => Some(true),
            ["scalar_storage_order", ..] if !pragma.skipped => Some(false),
            _ => None,
        });
        order.unwrap_or(false)
    }

    /// A pragma that changes the arithmetic of the code at `position`, under these flags or others.
    pub fn arithmetic_pragma(&self, position: usize) -> Option<&Pragma> {
        let (mut options, mut saved, mut lasting) = (None, Vec::new(), None);
        for pragma in self.pragmas_in(0..position) {
            match pragma.spelled()[..] {
                ["GCC", "push_options"] => saved.push(options),
                ["GCC", "pop_options"] => options = saved.pop().unwrap_or(options),
                ["GCC", "reset_options"] => options = None,
                ["GCC", "optimize" | "target", ref rest @ ..]
                | ["clang", "attribute", ref rest @ ..]
                    if rest.iter().any(|word| changes_arithmetic(word)) =>
                {
                    options = Some(pragma);
                }
                ["STDC", "FLOAT_CONST_DECIMAL64", "ON"] => lasting = Some(pragma),
                ["STDC", "FENV_ROUND", mode] if !matches!(mode, "FE_TONEAREST" | "FE_DYNAMIC") => {
                    lasting = Some(pragma);
                }
                ["clang", "fp", "eval_method", "(", method, ..] if method != "source" => {
                    lasting = Some(pragma);
                }
                _ => {}
            }
        }
        options.or(lasting)
    }

    /// Whether `#pragma KIND name` stands anywhere.
    pub fn has_pragma_for(&self, kind: &str, name: &str) -> bool {
        self.pragmas
            .iter()
            .any(|pragma| pragma.words.iter().take(2).map(|word| &**word).eq([kind, name]))
    }
}
