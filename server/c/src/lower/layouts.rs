//! Where the members of a struct or a union lie, as fields that every device can have.
//!
//! Bit-fields share an unnamed integer, and padding is spelled out. A union is one field, as is a member
//! that packing has moved, and `overlays` reads their members from those.

use kernlift_ir::{Field, IntType, Layout, Length, Shared, Type, TypeKind};

use super::Lowerer;
use super::accessors::unsigned;
use super::types::unsupported_type;

/// A member as the user has declared it.
#[derive(Clone)]
pub struct Member {
    /// Empty for an anonymous struct or union, and for a bit-field that only takes room.
    pub name: String,
    pub ty: Type,
    /// That of a bit-field.
    pub width: Option<u64>,
    /// What `_Alignas` or an attribute asks for, or else 1.
    pub align: u64,
    /// The greatest alignment that packing leaves it.
    pub packing: Option<u64>,
    /// The field that holds it.
    pub field: usize,
    /// The type as which that is read, if it is an overlay.
    pub seen_as: Option<Type>,
    pub view: View,
}

/// What a member is of its field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    Whole,
    /// The same bits, as another type.
    Reinterpreted,
    Bits {
        shift: u64,
        width: u64,
    },
}

/// A record's fields, with their layout or why they have none.
pub struct Laid {
    pub fields: Vec<Field>,
    pub layout: Result<Layout, String>,
    pub has_own_alignment: bool,
}

impl Member {
    pub fn new(name: &str, ty: Type) -> Member {
        Member {
            name: name.into(),
            ty,
            width: None,
            align: 1,
            packing: None,
            field: 0,
            seen_as: None,
            view: View::Whole,
        }
    }

    fn described(&self) -> String {
        match &*self.name {
            "" => "an anonymous member".to_owned(),
            name => format!("its member {name}"),
        }
    }

    /// The size of a bit-field's type in bits, if all compilers treat such a one alike.
    fn unit(&self) -> Option<u64> {
        let bits = u64::from(self.ty.int().filter(|_| !self.ty.is_volatile)?.bits);
        (bits <= 32 && (1..=bits).contains(&self.width?) && self.align == 1).then_some(bits)
    }
}

fn array(item: Type, count: u64) -> Type {
    TypeKind::Array(item, Length::Fixed { count, written: None }).into()
}

fn padding(from: u64, to: u64) -> Field {
    Field::new("", array(unsigned(8), to - from), from)
}

/// A field that is no member itself.
fn made_up(ty: Type, offset: u64, shared: Shared) -> Field {
    Field { shared: Some(shared.into()), ..Field::new("", ty, offset) }
}

fn bits() -> Shared {
    Shared { label: "bits".into(), has_bits: true, ..Shared::default() }
}

fn unalike(member: &Member) -> String {
    format!("{} is a bit-field that compilers may lay out differently", member.described())
}

/// The members of a struct that has no layout. Those that are no bit-fields can still be named.
pub fn unplaced(members: &mut [Member], why: String) -> Laid {
    let fields = members.iter_mut().enumerate().map(|(at, member)| {
        if member.width.is_some() {
            member.ty =
                unsupported_type(format!("a bit-field of a struct without a layout: {why}"));
        }
        (member.field, member.view, member.seen_as) = (at, View::Whole, None);
        Field::new(&member.name, member.ty.clone(), 0)
    });
    Laid { fields: fields.collect(), layout: Err(why), has_own_alignment: false }
}

/// Adds the integers that hold a run of bit-fields from `start` on, as the System V ABI packs them. Gives their layout.
fn place_bits(run: &mut [Member], start: u64, fields: &mut Vec<Field>) -> Result<Layout, String> {
    let named = run.iter().filter(|member| !member.name.is_empty());
    let unit = named.filter_map(Member::unit).max().unwrap_or(0);
    if let Some(odd) = run.iter().find(|member| member.unit().is_none_or(|own| own > unit)) {
        return Err(unalike(odd));
    }
    if !start.is_multiple_of(unit / 8) {
        return Err(format!(
            "{} is a bit-field that shares a word with another member",
            run[0].described()
        ));
    }
    let (first, mut end) = (fields.len(), 0u64);
    for member in run {
        let (width, own) = (member.width.unwrap_or(0), member.unit().unwrap_or(unit));
        let at = if end % own + width > own { end.next_multiple_of(own) } else { end };
        member.field = first + (at / unit) as usize;
        member.view = View::Bits { shift: at % unit, width };
        end = at + width;
    }
    let word = |at| made_up(unsigned(unit), start + at * unit / 8, bits());
    fields.extend((0..end.div_ceil(unit)).map(word));
    Ok(Layout { size: end.div_ceil(8), align: unit / 8 })
}

/// The same in a packed struct, where each follows the last. A word ends wherever a member does at the end of a byte.
fn place_packed_bits(
    run: &mut [Member],
    start: u64,
    fields: &mut Vec<Field>,
) -> Result<Layout, String> {
    let (mut first, mut shift, mut offset) = (0, 0, start);
    for at in 0..run.len() {
        let width = run[at].width.unwrap_or(0);
        if run[at].unit().is_none() || run[at].packing != Some(1) {
            return Err(unalike(&run[at]));
        }
        if shift + width > 32 {
            return Err(format!(
                "{} is a packed bit-field that fits no word of 32 bits",
                run[at].described()
            ));
        }
        (run[at].field, run[at].view) = (fields.len(), View::Bits { shift, width });
        shift += width;
        if shift.is_multiple_of(8) || at + 1 == run.len() {
            let size = shift.div_ceil(8);
            let seen_as = (size > 1).then(|| unsigned(8 * size.next_power_of_two()));
            run[first..=at].iter_mut().for_each(|member| member.seen_as = seen_as.clone());
            let ty = if size > 1 { array(unsigned(8), size) } else { unsigned(8) };
            fields.push(made_up(ty, offset, Shared { is_overlay: true, ..bits() }));
            (first, shift, offset) = (at + 1, 0, offset + size);
        }
    }
    Ok(Layout { size: offset - start, align: 1 })
}

impl Lowerer<'_> {
    /// The types of the numbers that a member consists of, if it has nothing else.
    fn numbers_of(&self, ty: &Type) -> Option<Vec<Type>> {
        let Some(record) = ty.element().record() else {
            return Some(vec![ty.element().unqualified()]).filter(|all| all[0].is_arithmetic());
        };
        let fields = self.program[record].fields.iter().filter(|field| !field.is_padding());
        Some(fields.map(|field| self.numbers_of(&field.ty)).collect::<Option<Vec<_>>>()?.concat())
    }

    /// The size of the pieces in which members that are aligned to `align` are read and written.
    fn unit_size(&self, members: &[Member], align: u64) -> Result<u64, String> {
        members.iter().try_fold(align.min(8), |least, member| {
            let numbers = self.numbers_of(&member.ty).ok_or(format!(
                "{} has a pointer that is packed or overlaid",
                member.described()
            ))?;
            Ok(numbers
                .iter()
                .flat_map(|ty| self.program.layout(ty))
                .fold(least, |least, it| least.min(it.size)))
        })
    }

    /// A member's size, and its alignment with and without packing.
    fn packed_layout(&mut self, member: &Member) -> Result<(Layout, u64), String> {
        let layout = self.member_layout(member)?;
        match member.packing {
            Some(_) if member.align > 1 => {
                Err(format!("{} is both packed and aligned", member.described()))
            }
            Some(most) => Ok((Layout { align: layout.align.min(most), ..layout }, layout.align)),
            None => Ok((Layout { align: layout.align.max(member.align), ..layout }, layout.align)),
        }
    }

    /// The field for a member of a struct, and its layout.
    fn own_field(&mut self, member: &mut Member) -> Result<(Field, Layout), String> {
        let (layout, natural) = self.packed_layout(member)?;
        if layout.align >= natural {
            return Ok((Field::new(&member.name, member.ty.clone(), 0), layout));
        }
        let unit = self.unit_size(std::slice::from_ref(member), layout.align)?;
        member.seen_as = Some(member.ty.clone());
        let shared = Shared {
            label: if member.name.is_empty() { "packed".into() } else { member.name.clone() },
            has_bits: self.has_bit_fields(&member.ty),
            is_overlay: true,
            known_as: None,
            compared_as: Some(Field::new(&member.name, member.ty.clone(), 0)),
        };
        Ok((made_up(array(unsigned(8 * unit), layout.size / unit), 0, shared), layout))
    }

    fn member_layout(&mut self, member: &Member) -> Result<Layout, String> {
        let layout = self.layout(&member.ty).map_err(|why| match &*member.ty.kind {
            TypeKind::Unsupported(phrase) => format!("{} is {phrase}", member.described()),
            _ => format!("{} has no layout, as {why}", member.described()),
        })?;
        match self.has_own_alignment(&member.ty) {
            true => {
                Err(format!("{} is not aligned as it would be on a device", member.described()))
            }
            false => Ok(layout),
        }
    }

    /// `align` is what the struct itself asks for.
    pub(super) fn lay_out_struct(
        &mut self,
        members: &mut [Member],
        align: u64,
    ) -> Result<Laid, String> {
        let (mut fields, mut whole) = (Vec::new(), Layout { size: 0, align });
        for inner in members.iter().filter_map(|member| member.ty.element().record()) {
            self.complete_record(inner);
        }
        let is_raised = |member: &Member| {
            let inner = member.ty.element().record();
            // A packed member's units may be smaller than its alignment.
            let is_loose = member.packing.is_some_and(|most| most > 1) && inner.is_some();
            let is_aligned = inner.is_some_and(|inner| self.program[inner].has_own_alignment);
            member.align > 1 || is_loose || is_aligned && member.packing != Some(1)
        };
        let has_own_alignment = align > 1 || members.iter().any(is_raised);
        // Where the last field ends, which may be past the last bit-field.
        let mut filled = 0;
        for run in members.chunk_by_mut(|a, b| a.width.is_some() && b.width.is_some()) {
            if run[0].width.is_some() {
                let place = if run.iter().any(|it| it.packing.is_some()) {
                    place_packed_bits
                } else {
                    place_bits
                };
                let bits = place(run, whole.size, &mut fields)?;
                filled = whole.size + bits.size.next_multiple_of(bits.align);
                whole = Layout { size: whole.size + bits.size, align: whole.align.max(bits.align) };
                continue;
            }
            let member = &mut run[0];
            let (mut field, layout @ Layout { align, .. }) = self.own_field(member)?;
            let offset = whole.size.next_multiple_of(align);
            if offset < filled {
                return Err(format!("{} shares a word with a bit-field", member.described()));
            }
            fields.extend((has_own_alignment && offset > filled).then(|| padding(filled, offset)));
            member.field = fields.len();
            field.offset = offset;
            field
                .shared
                .iter_mut()
                .flat_map(|shared| &mut shared.compared_as)
                .for_each(|it| it.offset = offset);
            fields.push(field);
            let end = offset.checked_add(layout.size).filter(|&size| size < 1 << 60);
            filled = end.ok_or("it is too large")?;
            whole = Layout { size: filled, align: whole.align.max(align) };
        }
        let is_stub = |last: &&Member| {
            last.seen_as.is_some()
                && last.ty.array().is_some()
                && last.ty.element_count() <= Some(1)
        };
        if let Some(last) = members.last().filter(is_stub) {
            return Err(format!(
                "{} is a packed array that may be longer than it says",
                last.described()
            ));
        }
        let size = whole.size.next_multiple_of(whole.align);
        fields.extend((has_own_alignment && size > filled).then(|| padding(filled, size)));
        match size {
            0 => Err("it is empty".into()),
            size => Ok(Laid { fields, layout: Ok(Layout { size, ..whole }), has_own_alignment }),
        }
    }

    /// A union is an array of its smallest numbers. These are integers, which keep every pattern of bits, unless all have one type.
    pub(super) fn lay_out_union(
        &mut self,
        members: &mut [Member],
        align: u64,
    ) -> Result<Laid, String> {
        let (mut whole, mut numbers) = (Layout { size: 0, align }, Vec::new());
        for member in members.iter() {
            if member.width.is_some() {
                return Err(format!("{} is a bit-field of a union", member.described()));
            }
            let (layout, _) = self.packed_layout(member)?;
            whole =
                Layout { size: whole.size.max(layout.size), align: whole.align.max(layout.align) };
            numbers.extend(self.numbers_of(&member.ty).into_iter().flatten());
        }
        whole.size = Some(whole.size.next_multiple_of(whole.align))
            .filter(|&size| size > 0)
            .ok_or("it is empty")?;
        let size = self.unit_size(members, whole.align)?;
        let is_alike = |a: &Type, b: &Type| a.same_as(b) && a.int() == b.int();
        let may_be_unit = |ty: &Type| {
            self.program.layout(ty).is_some_and(|layout| layout.size == size)
                && !(ty.is_const || ty.is_volatile)
                && (ty.int().is_some_and(|int| int != IntType::BOOL)
                    || numbers.iter().all(|other| is_alike(ty, other)))
        };
        let holder = members.iter().find(|member| {
            may_be_unit(member.ty.array().map_or(&member.ty, |(item, _)| item))
                && self.program.layout(&member.ty).is_some_and(|layout| layout.size == whole.size)
        });
        let mut field = holder
            .map(|member| Field::new(&member.name, member.ty.clone(), 0))
            .unwrap_or_else(|| {
                let unit = numbers
                    .iter()
                    .find(|ty| may_be_unit(ty))
                    .cloned()
                    .unwrap_or(unsigned(8 * size));
                Field::new(
                    "",
                    if whole.size > size { array(unit, whole.size / size) } else { unit },
                    0,
                )
            });
        for member in
            members.iter_mut().filter(|member| member.name != field.name || field.name.is_empty())
        {
            let is_plain = member.ty.is_arithmetic()
                && field.ty.is_arithmetic()
                && self.program.layout(&member.ty) == self.program.layout(&field.ty)
                && member.ty.int() != Some(IntType::BOOL)
                && !(member.ty.is_const || member.ty.is_volatile);
            match is_plain {
                true if is_alike(&member.ty, &field.ty) => {}
                true => member.view = View::Reinterpreted,
                false => member.seen_as = Some(member.ty.clone()),
            }
        }
        field.shared = Some(Box::new(Shared {
            label: if size == 1 { "bytes" } else { "words" }.into(),
            has_bits: members.iter().any(|member| self.has_bit_fields(&member.ty)),
            is_overlay: members.iter().any(|member| member.seen_as.is_some()),
            ..Shared::default()
        }));
        Ok(Laid { fields: vec![field], layout: Ok(whole), has_own_alignment: whole.align > size })
    }
}
