//! An iteration's own array of a few numbers stays in registers, also where the lanes pick different items.

use kernlift_kir::BinaryOp;

use super::numbers::Lanes;
use super::places::{Place, Root, Step};
use super::state::Vectoriser;
use super::variables::Parts;

/// With more items, a test for each costs more than going through memory.
const MOST_ITEMS: i128 = 8;

impl Vectoriser<'_> {
    /// The items that a place may be, each with the mask of the lanes in which it is.
    fn candidates(&mut self, place: &Place) -> Option<Vec<(Lanes, Place)>> {
        let (Root::Own(Parts::One(id)), [Step::Item(index)]) = (&place.root, &place.path[..])
        else {
            return None;
        };
        let length = self.variables[*id].length.filter(|&length| length <= MOST_ITEMS)?;
        let index = self.fixed(index.clone(), "index");
        let items = (0..length as i32).map(|at| {
            let test = self.binary(BinaryOp::Equal, index.clone(), Lanes::int(at))?;
            Some((test, place.with_index(0, Lanes::int(at))))
        });
        items.collect()
    }

    /// Loads a place that is not uniform, if it is in such an array.
    pub fn pick_item(&mut self, place: &Place) -> Option<Lanes> {
        let ty = self.file.number(&place.ty)?;
        let mut items = self.candidates(place)?.into_iter();
        let mut picked = self.load(&items.next()?.1)?.number()?;
        for (test, item) in items {
            let value = self.load(&item)?.number()?;
            picked = Lanes::varying(self.blend(test.code, value, picked, ty), ty);
        }
        let picked = Lanes::varying(self.spread(picked, ty), ty);
        Some(self.constant(picked, "item"))
    }

    /// The same for a store.
    pub fn set_item(&mut self, place: &Place, value: &Lanes) -> Option<()> {
        let (ty, items) = (self.file.number(&place.ty)?, self.candidates(place)?);
        let value = self.converted(value.clone(), ty);
        let value = self.fixed(value, "stored");
        for (test, item) in items {
            let mask = self
                .mask()
                .into_iter()
                .fold(test.code, |test, active| active.binary(BinaryOp::BitAnd, test));
            let target = self.code_of(&item)?;
            let new = self.blend(mask, value.clone(), Lanes::varying(target.clone(), ty), ty);
            self.out.push(target.assign(new).into());
        }
        Some(())
    }
}
