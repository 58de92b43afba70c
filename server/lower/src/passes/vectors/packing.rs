//! Keeps the vectors that a loop gathers, so that later rounds of a loop around it need not.
//!
//! They are packed as they are first gathered. Nothing is thus read that the scalar code would not read.

use std::collections::BTreeSet;

use kernlift_kir::{BinaryOp, Expr, Stmt, expr, stmts};

use super::numbers::Form;
use super::places::{Access, Place, Step};
use super::state::Vectoriser;
use super::types::Number;

/// The most vectors that one array keeps.
const MOST_PACKED: i128 = 1024;
/// The most that vectors may take of a thread's stack.
pub const STACK_BYTES: i128 = 160 << 10;

/// A loop around the code at hand, or the level of threads around the lanes.
#[derive(Default)]
pub struct Frame {
    /// What goes before it.
    pub before: Vec<Stmt>,
    /// The number of its round, if it counts up in ones from a constant.
    pub round: Option<Expr>,
    pub trips: Option<i128>,
    pub is_level: bool,
    /// For a level: whether it is best run for one vector of lanes after another.
    pub goes_inside: bool,
    pub has_loop: bool,
    /// Whether the lanes go along different rows in it.
    pub gathers: bool,
    /// Whether a round computes with a floating-point value from the round before.
    pub carries_float: bool,
    /// The same for an unsigned one that differs between lanes, as a generator's state does.
    pub carries_bits: bool,
    pub divides_floats: bool,
}

pub struct Packing {
    array: String,
    /// How many vectors it holds so far, and can hold.
    count: String,
    capacity: i128,
    round: Expr,
}

impl Vectoriser<'_> {
    /// Declares an array for a load, if that would be used again.
    pub fn packing(&mut self, access: &Access, place: &Place, ty: Number) -> Option<Packing> {
        let origins = self.origins_of(&access.each)?;
        let depth = self.frames.len();
        // The deepest loop that the address depends on numbers the vectors, if a loop around it repeats them.
        let key = origins.last().copied().filter(|&key| {
            self.frames[key].round.is_some() && key > 0 && !origins.contains(&(key - 1))
        });
        let others: BTreeSet<usize> = origins.into_iter().filter(|&at| Some(at) != key).collect();
        let mut outermost = others.last().map_or(0, |deepest| deepest + 1);
        if let Some((_, tests)) = &access.run {
            // Neighbours are worth packing if the rounds lie far apart, or to spare a loop the tests.
            let is_plain = matches!(place.path.last(),
                Some(Step::Item(index)) if matches!(index.form, Form::Affine { .. }));
            match key {
                Some(key) if is_plain && self.is_scaled_by(&access.each, key) => {}
                None if !tests.is_empty() => {
                    outermost = outermost.max(self.frames.iter().position(|it| !it.is_level)?);
                }
                _ => return None,
            }
        }
        let repeats = (outermost..depth).filter(|&at| Some(at) != key);
        repeats.map(|at| self.frames[at].trips.unwrap_or(MOST_PACKED)).find(|trips| *trips > 4)?;
        let frame = key.map(|key| &self.frames[key]);
        let capacity =
            frame.map_or(1, |frame| frame.trips.unwrap_or(MOST_PACKED).clamp(1, MOST_PACKED));
        let round = frame.and_then(|frame| frame.round.clone()).unwrap_or(0.into());
        let bytes = capacity * i128::from(self.width) * i128::from(ty.bits() / 8);
        if self.cost.stack_bytes + bytes > STACK_BYTES {
            return None;
        }
        self.cost.stack_bytes += bytes;
        self.cost.is_beyond_driver = true;
        let [array, count] = ["packed", "packed_count"]
            .map(|role| self.lasting_name(&format!("{}_{role}", self.name_of(place))));
        let ty = self.vector_type(ty);
        let frame = &mut self.frames[outermost];
        frame.before.extend(stmts!(
            "$ty $array[$capacity]; int $count = 0;",
            ty,
            array,
            capacity,
            count
        ));
        frame.goes_inside = true;
        Some(Packing { array, count, capacity, round })
    }

    /// Whether a loop's counter moves an address by more than an element.
    fn is_scaled_by(&self, each: &Expr, frame: usize) -> bool {
        let moves = |part: &Expr| self.origins_of(part).is_some_and(|all| all.contains(&frame));
        each.any(&|node| match node {
            Expr::Binary(BinaryOp::Multiply, ..) => moves(node),
            Expr::Index(array, _) => moves(array),
            _ => false,
        })
    }

    /// Sets `vector` from the array, or else by `gather`.
    pub fn through(&self, packing: &Packing, vector: &Expr, gather: Vec<Stmt>) -> Vec<Stmt> {
        let Packing { array, count, capacity, round } = packing;
        let is_next = expr!("$round == $count && $count < $capacity", round, count, capacity);
        let is_whole = self.mask().map(|mask| expr!("KERNLIFT_ALL($mask)", mask));
        stmts!(
            "if ($round < $count) { $vector = $array[$round]; }
             else { $gather if ($is_kept) $array[$count++] = $vector; }",
            round,
            count,
            vector,
            array,
            gather,
            is_kept = is_whole.into_iter().fold(is_next, Expr::and)
        )
    }

    /// Lanes in different rows of an array each read along their own, if the level goes inside.
    pub fn note_gather(&mut self, access: &Access) {
        self.cost.gathers_in_loop |= self.frames.iter().any(|frame| !frame.is_level);
        let moves = self.origins_of(&access.each).is_some_and(|all| all.contains(&0));
        if moves
            && !self.is_scaled_by(&access.each, 0)
            && self.frames.len() == 1
            && self.frames[0].is_level
        {
            (self.frames[0].goes_inside, self.cost.is_beyond_driver) = (true, true);
        }
    }

    pub fn note_assignment(&mut self, id: usize) {
        let variable = &self.variables[id];
        let is_carried = variable.loops < self.frames.len();
        let is_bits =
            variable.is_varying && matches!(variable.ty, Number::Int { is_signed: false, .. });
        if let Some(frame) = self.frames.last_mut().filter(|_| is_carried) {
            frame.carries_float |= variable.ty.is_float();
            frame.carries_bits |= is_bits;
        }
    }
}
