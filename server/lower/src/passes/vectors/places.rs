//! Loads and stores. They touch only the elements of active lanes.

use itertools::Itertools;
use kernlift_kir::{BinaryOp, Expr, Stmt, Type, TypeKind, Variable, expr, stmts};

use super::checks::Check;
use super::expressions::Value;
use super::numbers::{Form, Lanes};
use super::state::Vectoriser;
use super::types::Number;
use super::unrolled;
use super::variables::Parts;

#[derive(Clone, Debug, PartialEq)]
pub enum Root {
    /// A variable from outside the loop, or a pointer that all lanes share.
    Outer {
        code: Expr,
        is_writable: bool,
    },
    Own(Parts),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Item(Lanes),
    Member(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub root: Root,
    pub path: Vec<Step>,
    pub ty: Type,
    pub check: Option<Box<Check>>,
    /// Whether the idle lanes are at an active one's element.
    pub is_filled: bool,
}

impl Place {
    pub fn new(root: Root, path: Vec<Step>, ty: &Type) -> Place {
        Place { root, path, ty: ty.clone(), check: None, is_filled: false }
    }

    /// Of an array.
    pub fn item(mut self, index: Lanes) -> Option<Place> {
        let TypeKind::Array(item, _) = self.ty.kind else { return None };
        self.path.push(Step::Item(index));
        Some(Place { ty: *item, ..self })
    }

    fn indices(&self) -> impl Iterator<Item = &Lanes> {
        self.path.iter().filter_map(|step| match step {
            Step::Item(index) => Some(index),
            Step::Member(_) => None,
        })
    }

    pub fn is_uniform(&self) -> bool {
        self.indices().all(Lanes::is_uniform)
    }

    /// The one subscript in which the lanes differ, with its position in the path.
    pub fn sole_index(&self) -> Option<(usize, &Lanes)> {
        let differing = self.path.iter().enumerate().filter_map(|(at, step)| match step {
            Step::Item(index) if !index.is_uniform() => Some((at, index)),
            _ => None,
        });
        differing.exactly_one().ok()
    }

    pub fn with_index(&self, at: usize, index: Lanes) -> Place {
        let mut place = self.clone();
        place.path[at] = Step::Item(index);
        place
    }

    /// The last subscript, if the lanes differ in nothing else.
    fn column(&self) -> Option<&Lanes> {
        let (at, index) = self.sole_index()?;
        (at + 1 == self.path.len() && matches!(self.root, Root::Outer { .. })).then_some(index)
    }
}

/// How the lanes of a place that is not uniform are reached.
pub struct Access {
    /// With its subscripts in variables.
    place: Place,
    /// One lane's element.
    pub each: Expr,
    /// The first lane's address, and the tests under which all lanes follow it in memory.
    pub run: Option<(Expr, Vec<Expr>)>,
}

impl Vectoriser<'_> {
    pub fn member(&self, mut place: Place, name: &str) -> Option<Place> {
        let fields = self.file.fields(&place.ty)?;
        let at = fields.iter().position(|field| field.name == name)?;
        match &place.root {
            Root::Own(Parts::Fields(parts)) => place.root = Root::Own(parts[at].clone()),
            _ => place.path.push(Step::Member(name.to_owned())),
        }
        Some(Place { ty: fields[at].ty.clone(), ..place })
    }

    /// With its subscripts as they are now.
    pub fn settled(&mut self, mut place: Place) -> Place {
        for step in &mut place.path {
            if let Step::Item(index) = step
                && index.affine().is_none_or(|(each, _)| self.origins_of(&each).is_none())
            {
                *index = self.fixed(index.clone(), "index");
            }
        }
        place
    }

    /// The place in one lane, if its subscripts are affine or variables. The whole vector of a variable.
    pub fn code_of(&self, place: &Place) -> Option<Expr> {
        let root = match &place.root {
            Root::Outer { code, .. } => code.clone(),
            Root::Own(Parts::One(id)) => (&self.variables[*id].name).into(),
            Root::Own(Parts::Fields(_)) => return None,
        };
        Some(place.path.iter().fold(root, |code, step| match step {
            Step::Member(name) => code.member(name),
            Step::Item(index) => code.item(match index.affine() {
                Some((each, _)) => each,
                None => index.code.clone().item(&self.lane),
            }),
        }))
    }

    /// One lane's element of a place that is not uniform.
    fn in_lane(&self, place: &Place) -> Option<Expr> {
        let each = self.code_of(place)?;
        let is_vector =
            matches!(place.root, Root::Own(Parts::One(id)) if self.variables[id].is_varying);
        Some(if is_vector { each.item(&self.lane) } else { each })
    }

    /// A variable with these subscripts, in which the idle lanes repeat that of an active one.
    pub fn filled(&mut self, index: Lanes) -> Lanes {
        let ty = index.ty;
        let index = Lanes::varying(self.spread(index, ty), ty);
        let index = self.fixed(index, "index");
        let Some(mask) = self.mask() else { return index };
        let least = Lanes::uniform(ty.least(), ty);
        let active = self.blend(mask.clone(), index.clone(), least, ty);
        let most = Lanes::uniform(Expr::call("KERNLIFT_MOST", [self.width.into(), active]), ty);
        let filled = self.blend(mask, index, most, ty);
        self.constant(Lanes::varying(filled, ty), "filled")
    }

    /// Whether a processor can load or store the active lanes of a place at once, and leave the others.
    fn is_masked_run(&self, place: &Place, ty: Number) -> bool {
        let is_run = |index: &Lanes| matches!(index.form, Form::Affine { step: Some(1), .. });
        !self.masks.is_empty() && ty.bits() >= 32 && place.column().is_some_and(is_run)
    }

    fn access(&mut self, place: &Place) -> Option<Access> {
        let mut place = place.clone();
        for step in &mut place.path {
            if let Step::Item(index @ Lanes { form: Form::Varying, .. }) = step
                && index.code.name().is_none()
            {
                *index = self.constant(index.clone(), "index");
            }
        }
        let each = self.in_lane(&place)?;
        let mut tests = Vec::from_iter(self.mask().map(|mask| expr!("KERNLIFT_ALL($mask)", mask)));
        let first = match (place.column(), &each) {
            (Some(Lanes { form: Form::Affine { step: Some(1), .. }, .. }), _) => {
                Some(self.in_first_lane(each.clone()))
            }
            (Some(index @ Lanes { form: Form::Varying, .. }), Expr::Index(array, _))
                if self.origins_of(&index.code).is_some() =>
            {
                // Clamped and wrapped subscripts follow each other, but at a border.
                self.cost.is_beyond_driver = true;
                let (at, last) = (&index.code, self.width - 1);
                let run = self.ascending(at.clone().item(0), index.ty).code;
                tests.push(expr!("KERNLIFT_ALL($at == $run)", at, run));
                tests
                    .extend((index.ty.bits() < 64).then(|| expr!("$at[0] < $at[$last]", at, last)));
                Some((**array).clone().item(at.clone().item(0)))
            }
            _ => None,
        };
        let width = f64::from(self.width);
        let is_affine = place.indices().all(|index| index.affine().is_some());
        let per_lane = if is_affine && self.masks.is_empty() { 1.0 } else { 2.0 };
        self.spend(
            1.0,
            if first.is_some() { 2.0 + 3.0 * tests.len() as f64 } else { width * per_lane },
        );
        self.cost.is_irregular |= first.is_none() || !is_affine;
        let innermost = self.frames.len().wrapping_sub(1);
        let walks = place
            .indices()
            .filter_map(Lanes::affine)
            .any(|(each, _)| self.origins_of(&each).is_none_or(|all| all.contains(&innermost)));
        if let Some(frame) = self.frames.last_mut() {
            frame.gathers |= first.is_none() && is_affine && walks;
        }
        Some(Access { place, each, run: first.map(|first| (first.address(), tests)) })
    }

    pub fn for_active_lanes(&self, each: Expr) -> Stmt {
        let each = self
            .mask()
            .into_iter()
            .fold(Stmt::from(each), |each, mask| Stmt::when(mask.item(&self.lane), vec![each]));
        unrolled(&self.lane, self.width, vec![each])
    }

    /// Sets `vector` lane by lane. A test for each lane would be mispredicted, so the idle ones read something else.
    fn gather(&mut self, access: &Access, vector: &Expr) -> Option<Vec<Stmt>> {
        if let Some(gather) = self.by_offsets("KERNLIFT_GATHER", vector, &access.place) {
            return Some(vec![gather]);
        }
        let lane = vector.clone().item(&self.lane);
        let Some((at, index)) = access.place.sole_index() else {
            return Some(vec![self.for_active_lanes(lane.assign(access.each.clone()))]);
        };
        let outer = std::mem::take(&mut self.out);
        let place = match self.masks.is_empty() || access.place.is_filled {
            true => access.place.clone(),
            false => access.place.with_index(at, self.filled(index.clone())),
        };
        let mut code = std::mem::replace(&mut self.out, outer);
        code.push(unrolled(
            &self.lane,
            self.width,
            vec![lane.assign(self.in_lane(&place)?).into()],
        ));
        Some(code)
    }

    /// Calls the runtime's macro for the lanes' elements of an array from outside, unless a formula gives them all.
    fn by_offsets(&mut self, name: &str, vector: &Expr, place: &Place) -> Option<Stmt> {
        let is_regular = self.masks.is_empty() && place.indices().all(|it| it.affine().is_some());
        (matches!(place.root, Root::Outer { .. }) && !is_regular).then_some(())?;
        let (mut first, mut terms) = (place.clone(), Vec::new());
        for (at, step) in place.path.iter().enumerate() {
            if let Step::Item(index) = step
                && !index.is_uniform()
            {
                first = first.with_index(at, Lanes::int(0));
                let item =
                    self.code_of(&Place { path: first.path[..=at].to_vec(), ..first.clone() })?;
                let index = match index.ty {
                    Number::LONG => index.code.clone(),
                    _ => self.vector_conversion(index.code.clone(), Number::LONG),
                };
                terms.push(expr!("$index * (long long)sizeof($item)", index, item));
            }
        }
        let offsets = terms.into_iter().reduce(Expr::plus)?;
        let mask = self.mask().unwrap_or(Expr::from(-1).cast(self.vector_type(Number::INT)));
        let first = self.code_of(&first)?.address();
        Some(Expr::call(name, [vector.clone(), first, offsets, mask]).into())
    }

    /// `whole` where the lanes follow each other, and else `apart`.
    fn by_run(access: &Access, whole: impl FnOnce(Expr) -> Expr, apart: Vec<Stmt>) -> Vec<Stmt> {
        let Some((first, tests)) = access.run.clone() else { return apart };
        let yes = vec![whole(first).into()];
        Expr::all(tests).map_or(yes.clone(), |test| vec![Stmt::If { test, yes, no: apart }])
    }

    pub fn load(&mut self, place: &Place) -> Option<Value> {
        if let TypeKind::Array(..) = place.ty.kind {
            return place.clone().item(Lanes::int(0)).map(Value::Pointer);
        }
        let Some(fields) = self.file.fields(&place.ty) else {
            return self.load_number(place).map(Value::Number);
        };
        let place = self.settled(place.clone());
        let values = fields.iter().map(|field| {
            let value = self.load(&self.member(place.clone(), &field.name)?)?;
            (!matches!(value, Value::Pointer(_))).then_some(value)
        });
        values.collect::<Option<_>>().map(Value::Record)
    }

    fn load_number(&mut self, place: &Place) -> Option<Lanes> {
        let ty = self.file.number(&place.ty)?;
        let mut form = Form::Uniform;
        if let Root::Own(Parts::One(id)) = place.root {
            self.facts.reads.insert((id, self.loop_within(id)));
            match &self.variables[id] {
                variable if variable.value.is_some() => return variable.value.clone(),
                variable if variable.is_varying => form = Form::Varying,
                _ => {}
            }
        }
        let (place, missed) = &self.make_check(place)?;
        if place.is_uniform() {
            let cycles = f64::from(!place.path.is_empty());
            self.spend(cycles, cycles);
            let code = self.code_of(place)?;
            return Some(match missed {
                Some(missed) => {
                    self.constant(Lanes::uniform(missed.clone().choice(0, code), ty), "item")
                }
                None => Lanes { code, ty, form },
            });
        }
        if let Some(picked) = self.pick_item(place) {
            return Some(picked);
        }
        let before = self.cost.cycles.vector;
        let access = self.access(place)?;
        if let Some((_, known)) = self.gathered.iter().find(|(each, _)| *each == access.each) {
            self.cost.cycles.vector = before;
            return Some(known.clone());
        }
        let load = format!("vload{}", self.width);
        let whole = |first: Expr| Expr::call(load, [0.into(), first]);
        let packing = self.packing(&access, place, ty);
        if let (None, None, Some((first, tests))) = (&packing, missed, &access.run)
            && tests.is_empty()
        {
            return Some(Lanes::varying(whole(first.clone()), ty));
        }
        let name = self.name(&format!("{}_lanes", self.name_of(place)));
        let vector = Expr::from(&name);
        let mut gather = match (&access.run, self.mask()) {
            (Some((first, _)), Some(mask)) if self.is_masked_run(place, ty) => {
                stmts!("KERNLIFT_LOAD_LANES($vector, $first, $mask);", vector, first, mask)
            }
            _ => {
                let apart = self.gather(&access, &vector)?;
                Self::by_run(&access, |first| vector.clone().assign(whole(first)), apart)
            }
        };
        match packing {
            Some(packing) => {
                gather = self.through(&packing, &vector, gather);
                self.cost.cycles.vector = before + 4.0;
            }
            None if access.run.is_none() => self.note_gather(&access),
            None => {}
        }
        self.out.push(Variable::new(self.vector_type(ty), name).with_value(0).into());
        self.unless_missed(missed, gather);
        let value = Lanes::varying(vector, ty);
        if self.origins_of(&access.each).is_some() {
            self.gathered.push((access.each, value.clone()));
        }
        Some(value)
    }

    /// What to name a copy of a place after.
    pub fn name_of(&self, place: &Place) -> String {
        match (place.path.last(), &place.root) {
            (Some(Step::Member(name)), _) | (_, Root::Outer { code: Expr::Name(name), .. }) => {
                name.trim_end_matches('_').to_owned()
            }
            _ => "item".to_owned(),
        }
    }

    pub fn store(&mut self, place: &Place, value: Value) -> Option<()> {
        let Value::Record(values) = self.fixed_fields(value.clone()) else {
            return self.store_number(place, value.number()?);
        };
        let (fields, place) = (self.file.fields(&place.ty)?, self.settled(place.clone()));
        fields.iter().zip(values).try_for_each(|(field, value)| {
            self.store(&self.member(place.clone(), &field.name)?, value)
        })
    }

    /// A struct whose fields no store changes any more.
    fn fixed_fields(&mut self, value: Value) -> Value {
        match value {
            Value::Record(_) => self.fixed_value(value, "field"),
            other => other,
        }
    }

    fn store_number(&mut self, place: &Place, value: Lanes) -> Option<()> {
        let ty = self.file.number(&place.ty)?;
        let is_uniform = place.is_uniform() && value.is_uniform();
        self.stores += 1;
        let (place, missed) = &self.make_check(place)?;
        match place.root {
            Root::Outer { is_writable: false, .. } | Root::Own(Parts::Fields(_)) => return None,
            Root::Outer { .. } if is_uniform => {
                self.unless_missed(missed, vec![self.code_of(place)?.assign(value.code).into()]);
                return Some(());
            }
            Root::Outer { .. } => {}
            Root::Own(Parts::One(id)) => {
                let is_masked = self.variables[id].masks < self.masks.len();
                self.facts.assigned.insert(id);
                self.facts.varying.extend((is_masked || !is_uniform).then_some(id));
                self.note_assignment(id);
                if place.is_uniform() {
                    return self.assign(place, value, ty, (id, is_masked));
                }
                if self.set_item(place, &value).is_some() {
                    return Some(());
                }
            }
        }
        let access = self.access(place)?;
        let mut value = Lanes::varying(self.spread(value, ty), ty);
        if access.run.as_ref().is_none_or(|(_, tests)| !tests.is_empty()) {
            value = self.fixed(value, "stored");
        }
        let stores = match (&access.run, self.mask()) {
            (Some((first, _)), Some(mask)) if self.is_masked_run(place, ty) => {
                stmts!(
                    "KERNLIFT_STORE_LANES($value, $first, $mask);",
                    value = value.code,
                    first,
                    mask
                )
            }
            _ => {
                let each = access.each.clone().assign(value.code.clone().item(&self.lane));
                let apart = (self.by_offsets("KERNLIFT_SCATTER", &value.code, &access.place))
                    .unwrap_or_else(|| self.for_active_lanes(each));
                let store = format!("vstore{}", self.width);
                let whole = |first: Expr| Expr::call(store, [value.code, 0.into(), first]);
                Self::by_run(&access, whole, vec![apart])
            }
        };
        self.unless_missed(missed, stores);
        Some(())
    }

    /// To the whole of a variable, or of one of its items.
    fn assign(
        &mut self,
        place: &Place,
        value: Lanes,
        ty: Number,
        (id, is_masked): (usize, bool),
    ) -> Option<()> {
        let target = self.code_of(place)?;
        let value = match self.mask().filter(|_| is_masked && !self.ends_with_loop(id)) {
            Some(mask) => self.blend(mask, value, Lanes::varying(target.clone(), ty), ty),
            None if self.variables[id].is_varying => self.operand(value, ty),
            None => value.code,
        };
        self.out.push(Stmt::Expr(match value {
            Expr::Binary(op, left, right) if *left == target && is_compound(op) => {
                match (op, *right == 1.into() && !ty.is_float()) {
                    (BinaryOp::Add, true) => Expr::Step { op, target: left, is_prefix: false },
                    _ => target.update(op, *right),
                }
            }
            value => target.assign(value),
        }));
        Some(())
    }
}

/// Whether C has an assignment with this operator.
fn is_compound(op: BinaryOp) -> bool {
    op as usize <= BinaryOp::BitXor as usize
}
