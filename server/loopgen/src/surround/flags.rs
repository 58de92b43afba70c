//! The compiler, and its flags at the extraction and at the build.

use super::Designer;

/// The kernels of this many neighbouring seeds can be compiled together.
pub const GROUP_SIZE: u64 = 60;

const FLAGS: [&str; 17] = [
    "-O1",
    "-O2",
    "-Os",
    "-O2 -march=native",
    "-DNDEBUG",
    "-DNDEBUG -O2",
    "-DSCALE=9",
    "-D_GNU_SOURCE",
    "-funsigned-char",
    "-funsigned-char -O1",
    "-fno-strict-aliasing",
    "-fshort-enums",
    "-ffast-math -O1",
    "-fno-math-errno",
    "-std=c99",
    "-std=c11",
    "-std=gnu99",
];

/// No device computes as these do, so most loops are refused.
const FOREIGN: [&str; 3] = ["-fwrapv", "-fsingle-precision-constant", "-fpack-struct"];

/// The flags with which the sources and the kernels of a seed's group are all built.
pub fn group_flags(seed: u64) -> &'static [&'static str] {
    const CHOICES: [&[&str]; 6] = [
        &[],
        &["-funsigned-char"],
        &[],
        &["-DNDEBUG"],
        &[],
        &["-fno-strict-aliasing", "-fshort-enums"],
    ];
    CHOICES[(seed / GROUP_SIZE) as usize % CHOICES.len()]
}

impl Designer {
    /// Gives flags to both stages, or now and then to only one.
    fn give(&mut self, flags: &[&str], may_skip_build: bool) {
        let way = self.random.u8(..100);
        let (at_extraction, at_build) = (way >= 20, !(may_skip_build && way >= 92));
        let words = || flags.iter().map(|&flag| flag.to_owned());
        self.case.flags_at_extraction.extend(words().filter(|_| at_extraction));
        self.case.flags_at_build.extend(words().filter(|_| at_build));
    }

    pub(super) fn flags(&mut self) {
        self.give(group_flags(self.case.seed), false);
        if self.has("flags", 50) {
            for _ in 0..self.random.u8(1..=2) {
                let choices = if self.chance(7) { &FOREIGN[..] } else { &FLAGS };
                let flags: Vec<_> = self.pick(choices).split(' ').collect();
                self.give(&flags, true);
            }
        }
        if self.has("-fopenmp", if self.case.has_threads { 60 } else { 25 }) {
            self.give(&["-fopenmp"], true);
        } else if self.has("clang", 10) {
            self.case.compiler = "clang";
        }
        if self.case.flags_at_extraction != self.case.flags_at_build {
            self.case.kinds.push("other flags at the build");
            self.case.has_changed = true;
        }
        self.case.should_launch &= !FOREIGN.iter().any(|flag| self.builds_with(flag));
        self.case.should_launch &=
            !self.parts.body.contains("checked_") || self.builds_with("-DNDEBUG");
        // The program would round otherwise with a guard than without one.
        let is_inexact = self.builds_with("-ffast-math") || self.builds_with("-march=native");
        if is_inexact {
            self.parts.body = self.parts.body.replace("(v + 0.1)", "(v + 0.5)");
        }
    }
}
