//! Where the members of a struct or a union lie, as fields that every device can have.
//!
//! Bit-fields share an unnamed integer, a union is one of its members, and padding is spelled out.

use kernlift_ir::{Field, IntType, Layout, Length, Rank, Type, TypeKind};

use super::Lowerer;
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
    /// The field that holds it.
    pub field: usize,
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
        Member { name: name.into(), ty, width: None, align: 1, field: 0, view: View::Whole }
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

fn unsigned(bits: u64) -> Type {
    let rank = [Rank::Char, Rank::Short, Rank::Int][(bits / 8).ilog2() as usize];
    IntType { rank, bits: bits as u8, signed: false }.into()
}

fn padding(from: u64, to: u64) -> Field {
    let ty = TypeKind::Array(unsigned(8), Length::Fixed { count: to - from, written: None });
    Field { name: String::new(), ty: ty.into(), offset: from }
}

/// The members of a struct that has no layout. Those that are no bit-fields can still be named.
pub fn unplaced(members: &mut [Member], why: String) -> Laid {
    let fields = members.iter_mut().enumerate().map(|(at, member)| {
        if member.width.is_some() {
            member.ty =
                unsupported_type(format!("a bit-field of a struct without a layout: {why}"));
        }
        (member.field, member.view) = (at, View::Whole);
        Field { name: member.name.clone(), ty: member.ty.clone(), offset: 0 }
    });
    Laid { fields: fields.collect(), layout: Err(why), has_own_alignment: false }
}

/// Adds the integers that hold a run of bit-fields from `start` on, as the System V ABI packs them. Gives their layout.
fn place_bits(run: &mut [Member], start: u64, fields: &mut Vec<Field>) -> Result<Layout, String> {
    let named = run.iter().filter(|member| !member.name.is_empty());
    let unit = named.filter_map(Member::unit).max().unwrap_or(0);
    if let Some(odd) = run.iter().find(|member| member.unit().is_none_or(|own| own > unit)) {
        return Err(format!(
            "{} is a bit-field that compilers may lay out differently",
            odd.described()
        ));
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
    let word =
        |at| Field { name: String::new(), ty: unsigned(unit), offset: start + at * unit / 8 };
    fields.extend((0..end.div_ceil(unit)).map(word));
    Ok(Layout { size: end.div_ceil(8), align: unit / 8 })
}

impl Lowerer<'_> {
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
            member.align > 1 || inner.is_some_and(|inner| self.program[inner].has_own_alignment)
        };
        let has_own_alignment = align > 1 || members.iter().any(is_raised);
        // Where the last field ends, which may be past the last bit-field.
        let mut filled = 0;
        for run in members.chunk_by_mut(|a, b| a.width.is_some() && b.width.is_some()) {
            if run[0].width.is_some() {
                let bits = place_bits(run, whole.size, &mut fields)?;
                filled = whole.size + bits.size.next_multiple_of(bits.align);
                whole = Layout { size: whole.size + bits.size, align: whole.align.max(bits.align) };
                continue;
            }
            let member = &mut run[0];
            let layout = self.member_layout(member)?;
            let align = layout.align.max(member.align);
            let offset = whole.size.next_multiple_of(align);
            if offset < filled {
                return Err(format!("{} shares a word with a bit-field", member.described()));
            }
            fields.extend((has_own_alignment && offset > filled).then(|| padding(filled, offset)));
            member.field = fields.len();
            fields.push(Field { name: member.name.clone(), ty: member.ty.clone(), offset });
            let end = offset.checked_add(layout.size).filter(|&size| size < 1 << 60);
            filled = end.ok_or("it is too large")?;
            whole = Layout { size: filled, align: whole.align.max(align) };
        }
        let size = whole.size.next_multiple_of(whole.align);
        fields.extend((has_own_alignment && size > filled).then(|| padding(filled, size)));
        match size {
            0 => Err("it is empty".into()),
            size => Ok(Laid { fields, layout: Ok(Layout { size, ..whole }), has_own_alignment }),
        }
    }

    /// A union of numbers that have one size is its first integer, which keeps every pattern of bits.
    pub(super) fn lay_out_union(&mut self, members: &mut [Member]) -> Result<Laid, String> {
        let is_number = |member: &Member| {
            member.ty.is_arithmetic()
                && member.ty.int() != Some(IntType::BOOL)
                && !(member.ty.is_volatile || member.ty.is_const)
                && member.width.is_none()
                && member.align == 1
        };
        let why = "it is a union of other members than numbers of one size";
        let first = members.first().filter(|_| members.iter().all(is_number)).ok_or(why)?.clone();
        let layout = self.member_layout(&first)?;
        let held =
            members.iter().find(|member| member.ty.int().is_some()).unwrap_or(&first).clone();
        for member in members {
            if self.member_layout(member)? != layout {
                return Err(why.into());
            }
            let is_held = member.ty.int() == held.ty.int() && member.ty.same_as(&held.ty);
            member.view = if is_held { View::Whole } else { View::Reinterpreted };
        }
        let fields = vec![Field { name: held.name, ty: held.ty, offset: 0 }];
        Ok(Laid { fields, layout: Ok(layout), has_own_alignment: false })
    }
}
