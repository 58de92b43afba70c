//! Structs, unions and enumerations.

use std::collections::HashSet;
use std::sync::Arc;

use kernlift_ir::limits::MEMBERS;
use kernlift_ir::{
    Field, FloatType, IntType, Layout, Rank, Record, RecordId, Span, Type, TypeKind,
};

use super::Lowerer;
use super::layouts::{Laid, Member, unplaced};
use super::scopes::Binding;
use super::types::{unless_altered, unsupported_type};
use crate::Parsed;
use crate::stream::{Text, Tokens};
use crate::syntax::Form;
use crate::syntax::pragmas::Packing;
use crate::trail::EntityId;

pub const ALIGNING: [&str; 4] = ["aligned", "align", "Alignas", "packed"];

/// Padding that is spelled out takes a thread's memory.
const MOST_ALIGNMENT: u64 = 256;

/// A struct at file scope gets its members when they are first needed, as they can refer to it.
pub struct State {
    entity: EntityId,
    /// For a struct at file scope: its tag, or the name that follows it.
    name: Option<Text>,
    /// Its body. Units that agree on both share the struct.
    text: Option<String>,
    units: HashSet<usize>,
    /// The definitions that are yet to be read: a unit, and the position of `struct`.
    pending: Vec<(usize, usize)>,
    is_defined: bool,
    /// How many members it has, with those of the structs in it.
    members: usize,
    declared: Arc<[Member]>,
    is_union: bool,
}

/// Whether two units mean the same by a member.
fn alike(a: &Member, b: &Member) -> bool {
    let is_known = |member: &Member| member.ty.same_as(&member.ty);
    (&a.name, a.view) == (&b.name, b.view) && (a.ty.same_as(&b.ty) || !is_known(a) && !is_known(b))
}

impl Lowerer<'_> {
    /// The type of the specifier whose keyword is at `keyword`.
    pub(super) fn tagged_type(&mut self, keyword: usize) -> Type {
        let parsed = self.parsed();
        let tagged = parsed.tagged(keyword);
        let tag = tagged.tag.map(|at| parsed.tokens[at].text.clone());
        let declares = tagged.body.is_some()
            || parsed.text(tagged.end) == ";" && matches!(parsed.before(keyword), ";" | "{" | "}");
        let mut scopes = self.frame.scopes.iter().rev().take(if declares { 1 } else { usize::MAX });
        let local = tag.as_ref().and_then(|tag| scopes.find_map(|scope| scope.tags.get(tag)));
        let (ty, entity) = match local.cloned() {
            found if declares && !self.frame.scopes.is_empty() => {
                self.local_tag(keyword, tag, found)
            }
            Some(found) => found,
            None => self.at_file_scope(self.frame.unit, |this| this.file_tag(keyword, tag)),
        };
        self.unit().references.insert(keyword, entity);
        ty
    }

    fn local_tag(
        &mut self,
        keyword: usize,
        tag: Option<Text>,
        earlier: Option<(Type, EntityId)>,
    ) -> (Type, EntityId) {
        let parsed = self.parsed();
        let found = match earlier {
            _ if parsed.text(keyword) == "enum" => self.enumeration(keyword),
            Some(found) => found,
            None => self.new_record(keyword, tag.as_deref()),
        };
        if let (Some(tag), Some(scope)) = (tag, self.frame.scopes.last_mut()) {
            scope.tags.insert(tag.clone(), found.clone());
            let end = scope.end;
            self.unit().locals.push((tag, keyword..end));
        }
        if let (Some(record), Some(_)) = (found.0.record(), parsed.tagged(keyword).body) {
            self.define_record(record, keyword);
        }
        found
    }

    fn file_tag(&mut self, keyword: usize, tag: Option<Text>) -> (Type, EntityId) {
        let parsed = self.parsed();
        let key = tag.clone().unwrap_or_else(|| keyword.to_string().into());
        if let Some(known) = self.file().tags.get(&key) {
            return known.clone();
        }
        let is_enumeration = parsed.text(keyword) == "enum";
        let keyword = parsed.outline.tags.get(&key).copied().unwrap_or(keyword);
        let found = if is_enumeration {
            let incomplete = (unsupported_type("an incomplete enumeration"), self.entity([]));
            self.file().tags.insert(key.clone(), incomplete);
            self.enumeration(keyword)
        } else {
            self.shared_record(keyword, tag)
        };
        self.file().tags.insert(key, found.clone());
        found
    }

    fn shared_record(&mut self, keyword: usize, tag: Option<Text>) -> (Type, EntityId) {
        let (parsed, unit) = (self.parsed(), self.frame.unit);
        let tagged = parsed.tagged(keyword);
        let name = Some(tag.clone().unwrap_or_else(|| parsed.text(tagged.end).into()));
        let text = tagged.body.map(|open| parsed.spell(open..tagged.end));
        let shared = self.records.iter().position(|state| {
            let agrees = text.is_none() || state.text.is_none() || state.text == text;
            state.name == name && agrees && !state.units.contains(&unit)
        });
        let index = shared.unwrap_or_else(|| {
            self.new_record(keyword, tag.as_deref());
            self.records.len() - 1
        });
        let typedef = typedef_of(&parsed, keyword, tag.as_deref());
        let record = &mut self.program.records[index];
        record.typedef = record.typedef.take().or(typedef);
        let state = &mut self.records[index];
        state.units.insert(unit);
        state.name = name;
        if text.is_some() {
            state.text = text;
            state.pending.insert(0, (unit, keyword));
        }
        (TypeKind::Record(RecordId(index as u32)).into(), state.entity)
    }

    fn new_record(&mut self, keyword: usize, tag: Option<&str>) -> (Type, EntityId) {
        let parsed = self.parsed();
        self.add_record(Record {
            tag: tag.map(str::to_owned),
            typedef: None,
            fields: Vec::new(),
            layout: Err(format!("it is not defined {}", parsed.nowhere())),
            is_complex: false,
            has_own_alignment: false,
            span: self.span(keyword..parsed.tagged(keyword).end),
        })
    }

    /// The struct that stands for complex numbers of such parts.
    pub(super) fn complex_type(&mut self, float: FloatType, span: Span) -> Type {
        let mut known =
            (0..self.records.len() as u32).map(|at| TypeKind::Record(RecordId(at)).into());
        if let Some(ty) = known.find(|ty| self.program.complex_part(ty) == Some(float)) {
            return ty;
        }
        let (word, size) = if float == FloatType::Single { ("float", 4) } else { ("double", 8) };
        let part = |name: &str, offset| Field::new(name, TypeKind::Float(float).into(), offset);
        let record = Record {
            tag: None,
            typedef: Some(format!("complex_{word}")),
            fields: vec![part("re", 0), part("im", size)],
            layout: Ok(Layout { size: 2 * size, align: size }),
            is_complex: true,
            has_own_alignment: false,
            span,
        };
        self.add_record(record).0
    }

    fn add_record(&mut self, record: Record) -> (Type, EntityId) {
        let entity = self.entity([]);
        let fields = record.fields.iter().enumerate();
        let declared = fields
            .map(|(field, it)| Member { field, ..Member::new(&it.name, it.ty.clone()) })
            .collect();
        self.program.records.push(record);
        let (units, pending) = Default::default();
        self.records.push(State {
            entity,
            name: None,
            text: None,
            units,
            pending,
            is_defined: false,
            members: 0,
            declared,
            is_union: false,
        });
        (TypeKind::Record(RecordId(self.records.len() as u32 - 1)).into(), entity)
    }

    pub(super) fn complete_record(&mut self, record: RecordId) {
        while self.depth < super::DEEPEST
            && let Some((unit, keyword)) = self.records[record.0 as usize].pending.pop()
        {
            self.depth += 2;
            self.at_file_scope(unit, |this| this.define_record(record, keyword));
            self.depth -= 2;
        }
    }

    pub(super) fn complete_records(&mut self) {
        while let Some(index) = self.records.iter().position(|state| !state.pending.is_empty()) {
            self.complete_record(RecordId(index as u32));
        }
    }

    fn define_record(&mut self, record: RecordId, keyword: usize) {
        let parsed = self.parsed();
        let tagged = parsed.tagged(keyword);
        let Some(open) = tagged.body else { return };
        let mut trouble = None;
        let packing = match [open, tagged.end].map(|at| parsed.packing_at(at)) {
            _ if parsed.has_attribute(keyword..tagged.end, &["packed"]) => Packing::To(1),
            [first, last] if first == last && !parsed.flags.packed => first,
            _ => Packing::Unknown,
        };
        if packing == Packing::Unknown {
            trouble = Some(
                "it is packed by a flag, or by a pragma that compilers read differently".to_owned(),
            );
        }
        let align = self.asked_alignment(keyword..tagged.end, &mut trouble);
        let (mut declared, is_union) = (Vec::new(), parsed.text(keyword) == "union");
        for member in parsed.split(parsed.inside(open), ";") {
            self.members(member, &mut declared, &mut trouble);
        }
        if let Packing::To(most) = packing {
            declared.iter_mut().for_each(|member| member.packing = member.packing.or(Some(most)));
        }
        if parsed.is_reversed_at(tagged.end)
            || parsed.has_attribute(keyword..tagged.end, &["scalar_storage_order"])
        {
            trouble = Some("it has a byte order of its own".to_owned());
            let ty = unsupported_type("a member with a byte order of its own");
            declared.iter_mut().for_each(|member| member.ty = ty.clone());
        }
        if parsed.has_attribute(keyword..tagged.end, &["ms_struct", "transparent_union"]) {
            trouble = Some("it has an attribute that changes its layout".to_owned());
        }
        let laid = match trouble {
            Some(why) => Err(why),
            None if is_union => self.lay_out_union(&mut declared, align),
            None => self.lay_out_struct(&mut declared, align),
        };
        let Laid { mut fields, mut layout, has_own_alignment } = laid.unwrap_or_else(|why| {
            // Its members would pass for different places.
            for member in declared.iter_mut().filter(|_| is_union) {
                member.ty =
                    unsupported_type(format!("a member of a union without a layout: {why}"));
            }
            unplaced(&mut declared, why)
        });
        declared.retain(|member| member.width.is_none() || !member.name.is_empty());
        let inner = fields.iter().filter_map(|field| field.ty.element().record());
        let members = fields.len()
            + inner.map(|record| self.records[record.0 as usize].members).sum::<usize>();
        if members > MEMBERS {
            (fields, layout) = (Vec::new(), Err(format!("it has more than {MEMBERS} members")));
            declared.clear();
        }
        let span = self.span(keyword..tagged.end);
        let state = &mut self.records[record.0 as usize];
        state.members = members.min(MEMBERS + 1);
        let (entity, known) = (state.entity, &mut self.program.records[record.0 as usize]);
        if !std::mem::replace(&mut state.is_defined, true) {
            (known.fields, known.layout, known.span) = (fields, layout, span);
            known.has_own_alignment = has_own_alignment;
            (state.declared, state.is_union) = (declared.into(), is_union);
        } else if known.layout.as_ref().ok() != layout.as_ref().ok()
            || !state.declared.iter().zip(&declared).all(|(a, b)| alike(a, b))
        {
            let name = state.name.as_deref().unwrap_or_default();
            let file = parsed.files[0].path.file_name().unwrap_or_default().display();
            let reason = format!("the struct {name} has other members in {file} than elsewhere");
            self.trail.conflicts.push((entity, reason));
        }
        self.extend_entity(entity, keyword..tagged.end);
    }

    /// One declaration in a struct.
    fn members(&mut self, tokens: Tokens, members: &mut Vec<Member>, trouble: &mut Option<String>) {
        let parsed = self.parsed();
        if tokens.is_empty() || parsed.is_static_assertion(tokens.start) {
            return;
        }
        let specifiers = self.specifiers(tokens.clone());
        let base = self.base_type(specifiers.clone());
        let entries = parsed.entries(specifiers.end..tokens.end);
        // What stands in the definition of the member's own type is about that.
        let own = parsed
            .outer(specifiers.clone())
            .find(|&at| matches!(parsed.text(at), "struct" | "union" | "enum"));
        let own = own
            .map(|at| at..parsed.tagged(at).end)
            .filter(|own| parsed.tagged(own.start).body.is_some());
        let own = own.unwrap_or(specifiers.end..specifiers.end);
        let is_packed = |tokens: Tokens| parsed.has_attribute(tokens, &["packed"]);
        if is_packed(specifiers.start..own.start) || is_packed(own.end..specifiers.end) {
            trouble.get_or_insert("a member of it is packed before its name".into());
        }
        let shared = self.asked_alignment(specifiers.clone(), trouble);
        let keyword =
            parsed.outer(specifiers).find(|&at| matches!(parsed.text(at), "struct" | "union"));
        if entries.is_empty() && keyword.is_some_and(|at| parsed.tagged(at).tag.is_none()) {
            members.push(Member { align: shared, ..Member::new("", base.clone()) });
        } else if entries.is_empty() && base.int().is_none() {
            trouble.get_or_insert(self.syntax_error(tokens));
        }
        for entry in entries {
            let Tokens { start, end } = entry.declarator;
            let align = shared.max(self.asked_alignment(start..end, trouble));
            match (parsed.find(start..end, ":"), entry.name) {
                (Some(_), _) if is_packed(start..end) => {
                    trouble.get_or_insert("a bit-field of it is packed".into());
                }
                (Some(colon), _) => {
                    let width =
                        self.constant_at(colon + 1..end).ok().filter(|_| colon <= start + 1);
                    let width = Some(width.and_then(|width| width.try_into().ok()).unwrap_or(0));
                    let name = if colon == start { "" } else { parsed.text(start) };
                    members.push(Member { width, align, ..Member::new(name, base.clone()) });
                }
                (None, Some(name)) => {
                    let ty = self.entry_type(&base, &entry);
                    let packing = is_packed(start..end).then_some(1);
                    members.push(Member { align, packing, ..Member::new(parsed.text(name), ty) });
                }
                (None, None) => {
                    trouble.get_or_insert("it has a member without a name".into());
                }
            }
        }
    }

    /// The greatest alignment that `_Alignas` and attributes ask for in `tokens`, or else 1.
    fn asked_alignment(&mut self, tokens: Tokens, trouble: &mut Option<String>) -> u64 {
        let (parsed, mut greatest) = (self.parsed(), 1);
        let words = parsed.outer(tokens).flat_map(|at| at..parsed.skip_attributes(at));
        for at in words.filter(|&at| ALIGNING[..3].contains(&parsed.text(at).trim_matches('_'))) {
            let given = (parsed.text(at + 1) == "(").then(|| parsed.inside(at + 1));
            let asked = given.and_then(|given| {
                if !parsed.starts_specifiers(given.start, &|name| self.meaning(name)) {
                    return self.constant_at(given).ok()?.try_into().ok();
                }
                let node = self.parse(given, Form::TypeName);
                let ty = self.type_name(&node).ok().filter(|ty| !self.has_own_alignment(ty))?;
                Some(self.layout(&ty).ok()?.align)
            });
            match asked.filter(|asked: &u64| asked.is_power_of_two() && *asked <= MOST_ALIGNMENT) {
                Some(asked) => greatest = asked.max(greatest),
                None => drop(trouble.get_or_insert(format!(
                    "it has an alignment that is not known, or over {MOST_ALIGNMENT}"
                ))),
            }
        }
        greatest
    }

    /// Those that can be named or initialised.
    pub(super) fn members_of(&mut self, record: RecordId) -> Arc<[Member]> {
        self.complete_record(record);
        self.records[record.0 as usize].declared.clone()
    }

    pub(super) fn is_union(&self, ty: &Type) -> bool {
        ty.record().is_some_and(|record| self.records[record.0 as usize].is_union)
    }

    /// The indices that lead to a member, through any anonymous ones.
    pub(super) fn member_path(&mut self, record: RecordId, name: &str) -> Option<Vec<usize>> {
        self.members_of(record).iter().enumerate().find_map(|(index, member)| {
            let mut path = match member.ty.record() {
                Some(inner) if member.name.is_empty() => self.member_path(inner, name)?,
                _ => (member.name == name).then(Vec::new)?,
            };
            path.insert(0, index);
            Some(path)
        })
    }

    /// Declares the enumerators, and gives the type that gcc stores them in.
    fn enumeration(&mut self, keyword: usize) -> (Type, EntityId) {
        let parsed = self.parsed();
        let tagged = parsed.tagged(keyword);
        let entity = self.entity(Some(keyword..tagged.end));
        let Some(open) = tagged.body else {
            let name = parsed.spell(keyword..tagged.end);
            return (
                unsupported_type(format!("{name}, which is not defined {}", parsed.nowhere())),
                entity,
            );
        };
        let fitting = |ranks: &[Rank], low: i128, high: i128| {
            let mut types = ranks.iter().map(|&rank| parsed.flags.int(rank, low < 0));
            types.find(|int| int.lowest() <= low && high <= int.highest())
        };
        let ranks = [Rank::Char, Rank::Short, Rank::Int, Rank::Long, Rank::LongLong];
        let mut values = Vec::new();
        let mut next: Result<i128, String> = Ok(0);
        for entry in parsed.entries(parsed.inside(open)) {
            let Some(name) = entry.name else { continue };
            if let Some(tokens) = entry.initializer {
                next = self.constant_at(tokens).map_err(|failure| failure.reason);
            }
            let binding = match next.clone() {
                Ok(value) if IntType::INT.wrap(value) == value => {
                    Binding::Enumerator(value, IntType::INT.into())
                }
                Ok(value) => {
                    let int = fitting(&ranks[2..], value, value).unwrap_or(IntType::LONG_LONG);
                    Binding::Enumerator(value, int.into())
                }
                Err(reason) => Binding::Unknown(reason),
            };
            self.bind(name, binding, entity);
            values.push(next.clone().ok().map(|value| (name, value)));
            next = next.map(|value| value + 1);
        }
        let Some(values) = values.into_iter().collect::<Option<Vec<_>>>() else {
            return (unsupported_type("an enumeration with an unknown value"), entity);
        };
        let (low, high) =
            values.iter().fold((0, 0), |(low, high), &(_, v)| (v.min(low), v.max(high)));
        let is_short =
            parsed.flags.short_enums || parsed.has_attribute(keyword..tagged.end, &["packed"]);
        let colon = parsed.find(keyword..open, ":");
        let ty = match (colon, fitting(&ranks[if is_short { 0 } else { 2 }..], low, high)) {
            (Some(colon), _) => self.base_type(colon + 1..open),
            (None, Some(int)) => int.into(),
            (None, None) => unsupported_type("an enumeration that fits no integer"),
        };
        for (name, value) in values {
            if colon.is_some() || IntType::INT.wrap(value) != value {
                self.bind(name, Binding::Enumerator(value, ty.clone()), entity);
            }
        }
        (unless_altered(ty, &parsed, keyword..tagged.end), entity)
    }
}

/// The first typedef at file scope that names the struct at `keyword`.
fn typedef_of(parsed: &Parsed, keyword: usize, tag: Option<&str>) -> Option<String> {
    let names_it = |at: usize| {
        let own_tag = || parsed.tagged(at).tag.map(|tag| parsed.text(tag));
        at == keyword
            || tag.is_some() && matches!(parsed.text(at), "struct" | "union") && own_tag() == tag
    };
    let typedefs = parsed.outline.struct_typedefs.iter();
    typedefs.filter(|(at, _)| names_it(*at)).map(|&(_, name)| parsed.text(name).into()).next()
}
