//! Structs and unions, with the numbers that they consist of.

use itertools::Itertools;

use super::Inventor;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Integer,
    Bool,
    Real,
    Complex,
}

impl Kind {
    pub fn made_of(self, value: &str) -> String {
        match self {
            Kind::Integer => format!("{value} * 0x9e3779b97f4a7c15ull >> 3"),
            Kind::Bool => format!("{value} & 4"),
            Kind::Real => format!("{value} % 999 * 0.25 - 70"),
            Kind::Complex => format!("CMPLX({value} % 9 - 3.5, 2.25)"),
        }
    }

    /// `case` begins the names at file scope.
    pub fn digest(self, case: &str, place: &str) -> String {
        match self {
            Kind::Integer => format!("(unsigned)({place} + 0ull ^ ({place} + 0ull) >> 32)"),
            Kind::Bool => format!("(unsigned){place}"),
            Kind::Real => format!("{case}_whole({place})"),
            Kind::Complex => {
                format!("({case}_whole(creal({place})) + 3 * {case}_whole(cimag({place})))")
            }
        }
    }
}

/// A member that is a number, at any depth.
#[derive(Clone)]
pub struct Number {
    /// Such as `.a.b[#].c`, with the `lengths` of its arrays.
    pub path: String,
    pub lengths: Vec<usize>,
    pub kind: Kind,
    /// Whether no arithmetic on it overflows.
    pub wraps: bool,
    pub is_in_union: bool,
}

impl Number {
    pub fn with_subscripts(&self, subscripts: impl IntoIterator<Item = String>) -> String {
        subscripts.into_iter().fold(self.path.clone(), |path, index| path.replacen('#', &index, 1))
    }

    pub fn each_place(&self) -> Vec<(String, Kind)> {
        let all = self.lengths.iter().map(|&length| 0..length).multi_cartesian_product();
        all.map(|at| (self.with_subscripts(at.iter().map(usize::to_string)), self.kind)).collect()
    }
}

#[derive(Clone, Default)]
pub struct Record {
    pub name: String,
    pub numbers: Vec<Number>,
    /// The members that are structs or unions outside any union, each with its type.
    pub wholes: Vec<(String, String)>,
}

const TYPES: [(&str, Kind, bool); 12] = [
    ("uint8_t", Kind::Integer, true),
    ("char", Kind::Integer, true),
    ("int16_t", Kind::Integer, true),
    ("uint16_t", Kind::Integer, true),
    ("int", Kind::Integer, false),
    ("unsigned", Kind::Integer, true),
    ("int64_t", Kind::Integer, false),
    ("uint64_t", Kind::Integer, true),
    ("float", Kind::Real, true),
    ("double", Kind::Real, true),
    ("float complex", Kind::Complex, true),
    ("double complex", Kind::Complex, true),
];

impl Inventor {
    fn bit_fields(&mut self, numbers: &mut Vec<Number>, is_in_union: bool) -> String {
        let (ty, bits) = self.pick(&[
            ("unsigned", 32),
            ("int", 32),
            ("uint8_t", 8),
            ("uint16_t", 16),
            ("int16_t", 16),
        ]);
        let (mut left, mut fields) = (bits, Vec::new());
        while left > 0 {
            let (name, width) = (self.local("b"), self.random.u8(1..=left.min(19)));
            fields.push(format!("{name} : {width}"));
            numbers.push(Number {
                path: format!(".{name}"),
                lengths: Vec::new(),
                kind: Kind::Integer,
                wraps: true,
                is_in_union,
            });
            left -= width;
        }
        format!("{ty} {};", fields.join(", "))
    }

    /// Declares a struct or a union at file scope.
    pub(super) fn record(&mut self, depth: usize, is_in_union: bool) -> Record {
        let is_union = self.chance(if depth == 0 { 20 } else { 50 });
        let (is_in_union, packing) = (is_in_union || is_union, self.random.u8(..10));
        let (mut record, mut members) =
            (Record { name: self.global("type"), ..Record::default() }, Vec::new());
        if !is_union && packing != 3 && self.chance(40) {
            members.push(self.bit_fields(&mut record.numbers, is_in_union));
        }
        let alike = self.chance(15).then(|| self.pick(&TYPES));
        for _ in 0..self.random.u8(2..=4) {
            let (name, length) =
                (self.local("m"), self.chance(30).then(|| self.random.usize(1..=4)));
            let (ty, inner) = if depth < 2 && self.chance(25) {
                let inner = self.record(depth + 1, is_in_union);
                record.wholes.extend(
                    (!is_in_union && length.is_none())
                        .then(|| (format!(".{name}"), inner.name.clone())),
                );
                (inner.name, inner.numbers)
            } else {
                let (ty, kind, wraps) = match alike {
                    None if !is_in_union && self.chance(8) => ("_Bool", Kind::Bool, false),
                    _ => alike.unwrap_or_else(|| self.pick(&TYPES)),
                };
                (
                    ty.to_owned(),
                    vec![Number {
                        path: String::new(),
                        lengths: Vec::new(),
                        kind,
                        wraps,
                        is_in_union,
                    }],
                )
            };
            record.numbers.extend(inner.into_iter().map(|number| Number {
                path: format!(
                    ".{name}{}{}",
                    if length.is_some() { "[#]" } else { "" },
                    number.path
                ),
                lengths: length.into_iter().chain(number.lengths.iter().copied()).collect(),
                ..number
            }));
            let length = length.map(|length| format!("[{length}]")).unwrap_or_default();
            members.push(match self.random.u8(..20) {
                0 if packing > 3 => format!("_Alignas(16) {ty} {name}{length};"),
                1 if packing > 3 => format!("{ty} {name}{length} __attribute__((packed));"),
                _ => format!("{ty} {name}{length};"),
            });
        }
        let (keyword, attribute) = (
            if is_union { "union" } else { "struct" },
            if packing < 2 { " __attribute__((packed))" } else { "" },
        );
        let definition =
            format!("typedef {keyword}{attribute} {{ {} }} {};", members.join(" "), record.name);
        let definition = match packing {
            2 => format!("#pragma pack(push, 1)\n{definition}\n#pragma pack(pop)"),
            3 => format!("#pragma pack({})\n{definition}\n#pragma pack()", self.pick(&[2, 4])),
            _ => definition,
        };
        self.above.push(definition);
        record
    }
}
