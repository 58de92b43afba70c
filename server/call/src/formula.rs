//! The analysis's polynomials and conditions as C, in the names that a wrapper has.

use itertools::Itertools;
use kernlift_analysis::{AtomId, AtomKind, Cond, InputId, Monomial, Poly, Trace};

use crate::view::{AXES, BLOCK, GROUPS};

/// One formula, for the wrapper and for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Formula {
    /// Computes in `long long`.
    pub code: String,
    pub text: String,
}

impl Formula {
    pub fn plain(text: impl ToString) -> Formula {
        Formula { code: text.to_string(), text: text.to_string() }
    }
}

/// The member of the wrapper's grid that `groups_x`, `block_y` or `threads_z` means.
pub fn grid_member(name: &str, grid: &str) -> Option<String> {
    let (member, axis) = name.split_once('_')?;
    let axis = AXES.iter().position(|letter| *letter == axis)?;
    ["threads", "block", "groups"].contains(&member).then(|| format!("{grid}.{member}[{axis}]"))
}

/// Gives nothing for what the wrapper cannot compute.
#[derive(Clone, Copy)]
pub struct Printer<'a> {
    pub trace: &'a Trace<'a>,
    /// The name of the wrapper's grid, or `None` to print for people.
    pub grid: Option<&'a str>,
}

impl Printer<'_> {
    fn both(self, print: impl Fn(Self) -> Option<String>) -> Option<Formula> {
        Some(Formula { code: print(self)?, text: print(Printer { grid: None, ..self })? })
    }

    pub fn formula(self, poly: &Poly) -> Option<Formula> {
        self.both(|printer| printer.sum(poly))
    }

    pub fn condition(self, cond: &Cond) -> Option<Formula> {
        self.both(|printer| printer.test(cond))
    }

    fn sum(self, poly: &Poly) -> Option<String> {
        let order = |(atoms, factor): &(&Monomial, i128)| {
            (*factor < 0, atoms.is_empty(), usize::MAX - atoms.len())
        };
        let mut text = String::new();
        for (atoms, factor) in poly.terms().sorted_by_key(order) {
            let mut factors: Vec<_> = atoms.iter().map(|&a| self.atom(a)).collect::<Option<_>>()?;
            let is_wide = |code: &String| code.contains(['(', '.']);
            if self.grid.is_some() && poly.atom().is_none() && !factors.first().is_none_or(is_wide)
            {
                factors[0].insert_str(0, "(long long)");
            }
            if factor.abs() != 1 || atoms.is_empty() {
                factors.insert(0, i64::try_from(factor.abs()).ok()?.to_string());
            }
            text += match (text.is_empty(), factor < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            text += &factors.join(" * ");
        }
        Some(if text.is_empty() { "0".into() } else { text })
    }

    /// A parameter of the wrapper, or a size of its grid.
    fn input(self, input: InputId) -> Option<String> {
        let (program, path) = (self.trace.program, &self.trace[input].path);
        let name = &program[path.root].name;
        if name.starts_with(GROUPS) || name.starts_with(BLOCK) {
            let name = name.strip_prefix("kernlift_")?;
            return self.grid.map_or(Some(name.to_owned()), |grid| grid_member(name, grid));
        }
        let parameters = &program[program.entry].definition.as_ref().ok()?.parameters;
        (path.steps.is_empty() && parameters.contains(&path.root)).then(|| name.clone())
    }

    fn atom(self, atom: AtomId) -> Option<String> {
        let call = |name: &str, a: &Poly, b: &Poly| {
            let prefix = if self.grid.is_some() { "kernlift_" } else { "" };
            Some(format!("{prefix}{name}({}, {})", self.sum(a)?, self.sum(b)?))
        };
        let widened = |code: String| match self.grid {
            Some(_) => format!("(long long){code}"),
            None => code,
        };
        let found = Some(&self.trace.atoms[atom]).filter(|found| found.on_host)?;
        match &found.kind {
            AtomKind::Input(input) => {
                let is_unsigned = !self.trace[*input].ty.int()?.signed;
                self.input(*input).map(|name| if is_unsigned { widened(name) } else { name })
            }
            AtomKind::IsSet(input) => Some(widened(format!("({} != NULL)", self.input(*input)?))),
            AtomKind::Load(location) if location.parts.is_empty() => {
                let array = self.input(self.trace[location.object].input()?)?;
                Some(widened(format!("{array}[{}]", self.sum(&location.offset)?)))
            }
            AtomKind::Floor(a, b) => call("floor_div", a, b),
            AtomKind::Min(a, b) => call("min", a, b),
            AtomKind::Max(a, b) => call("max", a, b),
            AtomKind::Select(cond, yes, no) => Some(widened(format!(
                "({} ? {} : {})",
                self.test(cond)?,
                self.sum(yes)?,
                self.sum(no)?
            ))),
            AtomKind::Operation(op, a, b) => {
                let operand = |poly: &Poly| {
                    let is_simple =
                        poly.atom().is_some() || poly.constant().is_some_and(|c| c >= 0);
                    self.sum(poly).map(|code| if is_simple { code } else { format!("({code})") })
                };
                Some(format!("({} {} {})", widened(operand(a)?), op.symbol(), operand(b)?))
            }
            _ => None,
        }
    }

    fn test(self, cond: &Cond) -> Option<String> {
        let compare = |poly: &Poly, sign: &str| {
            let left = Poly::from_terms(
                poly.terms()
                    .filter(|(atoms, f)| *f > 0 && !atoms.is_empty())
                    .map(|(a, f)| (a.clone(), f)),
            );
            let right = &left - poly;
            Some(match left.is_zero() {
                true => {
                    let (limit, sign) = (poly.constant_term(), sign.replace('>', "<"));
                    format!("{} {sign} {}", self.sum(&(right + limit))?, self.sum(&limit.into())?)
                }
                false => format!("{} {sign} {}", self.sum(&left)?, self.sum(&right)?),
            })
        };
        let join = |parts: &[Cond], sign: &str, empty: &str| {
            let parts = parts.iter().map(|part| match part {
                Cond::All(_) | Cond::Any(_) => Some(format!("({})", self.test(part)?)),
                _ => self.test(part),
            });
            let parts: Vec<_> = parts.collect::<Option<_>>()?;
            Some(if parts.is_empty() { empty.to_owned() } else { parts.join(sign) })
        };
        match cond {
            Cond::NonNegative(poly) => compare(poly, ">="),
            Cond::Zero(poly) => compare(poly, "=="),
            Cond::All(parts) => join(parts, " && ", "1"),
            Cond::Any(parts) => join(parts, " || ", "0"),
        }
    }
}
