//! Whether vectors pay, by rough cycles of a core with 256-bit registers.

use super::state::Vectoriser;
use super::types::Number;

/// What a loop of unknown length is taken to run for.
pub const TYPICAL_TRIPS: f64 = 16.0;
/// The share of the scalar time that vectors must stay below, as these figures are rough.
const WORTHWHILE: f64 = 0.7;
/// Below this share they gain on any processor.
const SURE: f64 = 0.15;

/// The cycles of one iteration as it is, and of one vector of them.
#[derive(Clone, Copy, Default)]
pub struct Cycles {
    pub scalar: f64,
    pub vector: f64,
}

#[derive(Default)]
pub struct Cost {
    pub cycles: Cycles,
    /// Whether the body has something that keeps a driver from vectorising it well.
    pub is_beyond_driver: bool,
    /// Whether a loop gathers from memory that nothing has packed.
    pub gathers_in_loop: bool,
    /// Whether the data decide where lanes go, or how long they wait.
    pub is_irregular: bool,
    pub has_doubles: bool,
    pub has_math: bool,
    /// It calls a function of the runtime, which has none for 16 doubles.
    pub needs_eight_lanes: bool,
    pub is_jammed: bool,
    /// Of private arrays, and of packed ones.
    pub stack_bytes: i128,
}

impl Vectoriser<'_> {
    pub fn spend(&mut self, scalar: f64, vector: f64) {
        self.cost.cycles.scalar += scalar;
        self.cost.cycles.vector += vector;
    }

    /// For an operation that takes as long on a register as on one number.
    pub fn spend_on_vector(&mut self, cycles: f64, ty: Number) {
        self.cost.has_doubles |= ty == Number::DOUBLE;
        let registers = (f64::from(self.width) * f64::from(ty.bits()) / 256.0).max(1.0);
        self.spend(cycles, cycles * registers);
    }

    pub fn pays(&self) -> bool {
        let Cycles { scalar, vector } = self.cost.cycles;
        (self.cost.is_beyond_driver || self.cost.has_math)
            && vector < WORTHWHILE * f64::from(self.width) * scalar
    }

    /// Whether vectors that seem to pay may well not.
    pub fn is_doubtful(&self) -> bool {
        let Cycles { scalar, vector } = self.cost.cycles;
        self.cost.is_irregular && vector > SURE * f64::from(self.width) * scalar
    }

    /// Whether half as many lanes would be quicker: each vector of doubles takes four registers.
    pub fn is_too_wide(&self) -> bool {
        let vectors = self.variables.iter().filter(|it| it.is_varying && it.ty == Number::DOUBLE);
        self.cost.needs_eight_lanes
            || self.cost.has_doubles
                && (!(1..=2).contains(&vectors.count())
                    || self.cost.gathers_in_loop
                    || self.cost.is_jammed
                    || self.cost.has_math)
    }
}
