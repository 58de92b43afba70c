//! What an extraction takes for granted, and what its guard has to look out for.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_ir::{
    Bytecode, Code, Expr, ExprKind, FloatType, Footprint, FuncId, ObjectMember, Origin, Pin,
    Refusal, Span, Type, VarId,
};

use crate::Lowered;
use crate::assigned::{is_assigned, is_set_first};
use crate::bytecode::{self, Instruction, Listing};
use crate::locals;

/// What lowering has noted beside the program.
#[derive(Default)]
pub struct Trail {
    /// The code of each function, by its number.
    pub tokens: Vec<String>,
    /// The objects that code looks into, as a guard would name them, with its function and place.
    pub owners: Vec<(FuncId, Span, String)>,
    /// The variables that stand for fields. One field has a variable for each object.
    pub fields: Vec<VarId>,
    /// The reads of fields for which a guard may run an initialiser or a getter.
    pub early_code: Vec<(FuncId, Span)>,
    /// The code of the constructors that the block calls.
    pub constructors: Vec<String>,
    pub listing: Listing,
}

/// The expressions of the selection and of all that it calls, and the functions that it calls.
fn reached(lowered: &Lowered, selected: Span) -> (Vec<&Expr>, Vec<FuncId>) {
    let program = &lowered.program;
    let (mut all, mut functions) = (Vec::new(), vec![program.entry]);
    let mut next = 0;
    while let Some(&function) = functions.get(next) {
        if let Ok(definition) = &program[function].definition {
            definition.body.walk_exprs(&mut |node| {
                if next > 0 || selected.contains(node.span) {
                    all.push(node);
                    if let ExprKind::Call(callee, _) = node.kind
                        && !functions.contains(&callee)
                    {
                        functions.push(callee);
                    }
                }
            });
        }
        next += 1;
    }
    (all, functions.split_off(1))
}

pub fn has_unsupported(lowered: &Lowered, selected: Span) -> bool {
    reached(lowered, selected).0.iter().any(|node| matches!(node.kind, ExprKind::Unsupported(_)))
}

/// What the structs and the atomic numbers among `variables` stand for.
fn objects_used(lowered: &Lowered, variables: &[VarId]) -> Vec<String> {
    let program = &lowered.program;
    let Some(objects) = program.bindings().map(|bindings| &bindings.objects) else {
        return Vec::new();
    };
    let fields = objects.classes.iter().flat_map(|(&record, class)| {
        class.members.iter().zip(&program[record].fields).filter_map(move |(member, field)| {
            let ObjectMember::Field { owner, name } = member else { return None };
            Some(format!("{} {owner}.{name} {}", class.name, spelled(&field.ty)))
        })
    });
    let atomics = variables.iter().filter_map(|var| Some(objects.atomics.get(var)?.class.clone()));
    fields.chain(atomics).chain(lowered.trail.constructors.iter().cloned()).collect()
}

/// A type's part of a fingerprint, which has to stay the same from release to release.
fn spelled(ty: &Type) -> String {
    match (ty.pointee(), ty.int(), ty.float()) {
        (Some(item), ..) => spelled(item) + "[]",
        (_, Some(int), _) => format!("{}..{}", int.lowest(), int.highest()),
        (.., Some(FloatType::Single)) => "float".to_owned(),
        (.., Some(FloatType::Double)) => "double".to_owned(),
        _ => String::new(),
    }
}

/// Refuses a field that is written through one object and used through another, which may be the same.
fn check_fields(lowered: &Lowered, code: &[&Expr]) -> Result<(), Refusal> {
    let program = &lowered.program;
    let fields: BTreeSet<_> = code
        .iter()
        .filter_map(|node| node.var())
        .filter(|var| lowered.trail.fields.contains(var))
        .collect();
    for target in code.iter().filter_map(|node| node.target()) {
        let Some(written) = target.var().filter(|var| fields.contains(var)) else { continue };
        let is_twin =
            |other: &&VarId| **other != written && program[**other].span == program[written].span;
        if let Some(&other) = fields.iter().find(is_twin) {
            let (written, other) = (&program[written].name, &program[other].name);
            let reason = format!("{written} is set, and may be the same variable as {other}");
            return Err(Refusal::new(Code::Variable, target.span, reason)
                .help("work on a local variable, and store it in the field afterwards"));
        }
    }
    Ok(())
}

/// Refuses a final field that has yet to get its value, since javac lets no guard read it.
fn check_finals(lowered: &Lowered, variables: &[VarId], selected: Span) -> Result<(), Refusal> {
    let program = &lowered.program;
    let fields = variables.iter().filter(|var| lowered.trail.fields.contains(var));
    for &var in fields.filter(|&&var| program[var].span.file == selected.file) {
        let declarator = lowered.file.within(program[var].span.range()).next();
        let (mut store, is_final) =
            (None, declarator.is_some_and(|declarator| declarator.has_modifier("final")));
        if let (true, Ok(definition)) = (is_final, &program[program.entry].definition) {
            definition.body.walk_exprs(&mut |node| {
                if node.span.start >= selected.start
                    && node.target().and_then(Expr::var) == Some(var)
                {
                    store = Some(node.span);
                }
            });
        }
        if let Some(span) = store {
            let reason = format!("the final field {} has no value yet", program[var].name);
            return Err(
                Refusal::new(Code::Variable, span, reason).help("begin the selection after this")
            );
        }
    }
    Ok(())
}

fn constant_word(node: &Expr) -> Option<String> {
    match node.kind {
        ExprKind::Int { value, .. } => Some(value.to_string()),
        ExprKind::Float { value, .. } => Some(format!("{value:?}")),
        ExprKind::Binary(op, ..) => Some(op.symbol().to_owned()),
        _ => None,
    }
}

/// See [`Bytecode::declarations`]. The selection's own name is empty.
fn declarations(
    lowered: &Lowered,
    code: &[&Expr],
    functions: &[FuncId],
    selected: Span,
) -> BTreeMap<String, String> {
    let (program, trail) = (&lowered.program, &lowered.trail);
    let mut all = BTreeSet::from([(String::new(), lowered.file.tokens(selected.range()))]);
    let written = functions.iter().filter(|&&function| {
        crate::is_java_source(&program.files[program[function].span.file.0 as usize].path)
    });
    all.extend(written.map(|&function| {
        (program[function].name.clone(), trail.tokens[function.0 as usize].clone())
    }));
    for node in code {
        if let Some(Origin::Constant(name)) = node.origins.first() {
            let mut words = vec![spelled(&node.ty)];
            node.walk(&mut |part| words.extend(constant_word(part)));
            all.insert((name.to_string(), words.join(" ")));
        }
        let field = node.var().filter(|var| trail.fields.contains(var));
        all.extend(field.map(|var| (program[var].name.clone(), spelled(&program[var].ty))));
    }
    let grouped = all.into_iter().into_group_map();
    grouped.into_iter().map(|(name, texts)| (name, texts.join("\n"))).collect()
}

/// The code with which a guard around `selected` reads a variable that is declared outside.
fn access(lowered: &Lowered, var: VarId, selected: Span) -> Option<Vec<Instruction>> {
    let listing = &lowered.trail.listing;
    let (root, rest) = match listing.fields.get(&var) {
        Some(path) => (path.root.as_ref(), &path.code[..]),
        None => (Some(&lowered.program[var].name), &[][..]),
    };
    let Some(root) = root else { return Some(rest.to_vec()) };
    let mut scopes = lowered.statement_at(selected)?.ancestors();
    let declarator = scopes.find_map(|scope| locals::in_parent(scope, root))?;
    Some([listing.locals.get(&declarator.range())?].into_iter().chain(rest).cloned().collect())
}

pub fn of(lowered: &Lowered, selected: Span) -> Result<Footprint, Refusal> {
    let (program, file, trail) = (&lowered.program, &lowered.file, &lowered.trail);
    if lowered.statement_at(selected).is_some_and(|first| first.kind() == "method_invocation") {
        let reason = "this stream is the whole body of a lambda, where no guard fits";
        return Err(Refusal::new(Code::Selection, selected, reason)
            .help("select the stream around it, or put it in braces"));
    }
    let (code, functions) = reached(lowered, selected);
    check_fields(lowered, &code)?;
    let variables = code.iter().filter_map(|node| node.var()).unique().collect_vec();
    check_finals(lowered, &variables, selected)?;
    let declared =
        variables.iter().map(|&var| format!("{} {}", program[var].name, spelled(&program[var].ty)));
    let mut constants = code.iter().copied().filter_map(constant_word);
    let mut tokens = [file.tokens(selected.range()), constants.join(" ")]
        .into_iter()
        .chain(functions.iter().map(|function| trail.tokens[function.0 as usize].clone()))
        .chain(declared)
        .chain(objects_used(lowered, &variables));

    let is_reached = |function: &FuncId, place: &Span| {
        functions.contains(function) || (*function == program.entry && selected.contains(*place))
    };
    let owners = trail.owners.iter().filter(|(function, place, _)| is_reached(function, place));
    let owners =
        owners.map(|(.., name)| name).unique().sorted_by_key(|name| name.matches('.').count());
    let statement = lowered.statement_at(selected);
    let arrays =
        variables.iter().map(|&var| program.length_of(var).map_or(var, |(array, _)| array));
    let outsiders = program.bindings().into_iter().flat_map(|all| &all.objects.outsiders);
    let arrays = arrays.chain(outsiders.copied()).unique().collect_vec();
    let accesses = arrays.iter().filter_map(|&var| Some((var, access(lowered, var, selected)?)));
    let bytecode = Bytecode {
        runs_code: trail.early_code.iter().any(|(function, place)| is_reached(function, place)),
        forms: bytecode::forms(&trail.listing, selected.range(), &accesses.collect_vec()),
        declarations: declarations(lowered, &code, &functions, selected),
    };
    let unset = arrays.into_iter().filter(|&var| {
        let variable = &program[var];
        let name =
            file.within(variable.span.range()).next().filter(|_| !trail.fields.contains(&var));
        let declarator = name
            .filter(|_| variable.span.file == selected.file && !selected.contains(variable.span));
        let declarator = declarator
            .and_then(|name| name.ancestors().find(|ancestor| ancestor.kind() != "identifier"));
        declarator.zip(statement).is_some_and(|(declarator, statement)| {
            is_set_first(&variable.name, statement) || !is_assigned(declarator, statement)
        })
    });
    let pins = owners.cloned().map(Pin::Present).chain(unset.map(Pin::Unset));
    Ok(Footprint { tokens: tokens.join("\n"), pins: pins.collect(), bytecode })
}
