//! Finds classes and their members: in the file, in the project's other files, and in the library.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use itertools::Itertools;
use kernlift_ir::SourceFile;
use typed_arena::Arena;

use crate::shapes::is_class_body;
use crate::syntax::{File, Syntax};
use crate::{Files, library};

/// The file that declares a class, by the name that it would have as a public one.
pub type Found = Mutex<HashMap<PathBuf, Option<Arc<File>>>>;

/// The JDK's usual parents of numeric code, and those of their members that a kernel could use.
const PLAIN_PARENTS: &str = "Object Runnable Callable Serializable Cloneable Comparable \
    AutoCloseable IntConsumer Thread RecursiveAction RecursiveTask";
const JDK_MEMBERS: &str = "hashCode ordinal wait notify notifyAll run start join sleep interrupt \
    interrupted isAlive isDone isCancelled getId getPriority activeCount compute invoke fork \
    complete cancel accept MIN_PRIORITY NORM_PRIORITY MAX_PRIORITY";

const BUILD_FILES: [&str; 5] =
    ["pom.xml", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];

/// A class inherits through no more than this many others. Only a mistake goes on for ever.
const LONGEST_LINEAGE: usize = 32;

#[derive(Clone, Copy)]
pub struct Classes<'a> {
    pub main: &'a File,
    pub files: &'a dyn Files,
    pub found: &'a Found,
    pub arena: &'a Arena<Arc<File>>,
}

fn is_class(node: &Syntax) -> bool {
    let kind = node.kind().strip_suffix("_declaration");
    matches!(kind, Some("class" | "interface" | "enum" | "record"))
}

fn declared<'a>(parent: Syntax<'a>, name: &str) -> Option<Syntax<'a>> {
    parent.children().find(|child| is_class(child) && child.name() == name)
}

/// The classes whose bodies hold a node, innermost first. An anonymous one is its `new`.
pub fn enclosing(node: Syntax) -> impl Iterator<Item = Syntax> {
    let is_member = |node: &Syntax| {
        is_class_body(*node) || node.parent().is_some_and(|all| all.kind() == "record_declaration")
    };
    node.ancestors().filter(is_member).filter_map(Syntax::parent)
}

pub fn members(class: Syntax) -> impl Iterator<Item = Syntax> {
    let direct = class.children().filter(|child| is_class_body(*child)).flat_map(Syntax::children);
    direct.flat_map(|member| match member.kind() {
        "enum_body_declarations" => member.children().collect(),
        _ => vec![member],
    })
}

fn own_field<'a>(class: Syntax<'a>, name: &str) -> Option<Syntax<'a>> {
    let declarators = members(class).flat_map(|member| match member.kind() {
        "enum_constant" => vec![member],
        _ => member.fields("declarator").collect(),
    });
    let components = class.field("parameters").into_iter().flat_map(Syntax::children);
    declarators.chain(components).find(|declarator| declarator.name() == name)
}

/// Empty for an anonymous class.
pub fn simple_name(class: Syntax<'_>) -> &str {
    class.field("name").map_or("", Syntax::text)
}

/// The declarators of the fields that each object of a class has, without those that it inherits.
pub fn instance_fields(class: Syntax) -> impl Iterator<Item = Syntax> {
    let components = class.field("parameters").into_iter().flat_map(Syntax::children);
    let declarators = members(class).flat_map(|member| member.fields("declarator"));
    components.chain(declarators.filter(|field| !is_static(*field)))
}

/// Those of them that have a value, and the blocks among them, which each constructor runs in turn.
pub fn instance_initialisers(class: Syntax) -> impl Iterator<Item = Syntax> {
    members(class).flat_map(|member| {
        let fields = member
            .fields("declarator")
            .filter(|field| field.field("value").is_some() && !is_static(*field));
        fields.chain(Some(member).filter(|_| member.kind() == "block"))
    })
}

pub fn is_static(member: Syntax) -> bool {
    member.has_modifier("static")
        || matches!(member.declaration().kind(), "constant_declaration" | "enum_constant")
}

/// The superclass in the header of a class, and the same with the interfaces.
fn parents(class: Syntax) -> (Option<Syntax>, Vec<Syntax>) {
    let lists = ["super_interfaces", "extends_interfaces"].map(|kind| class.child(kind));
    let interfaces = lists.into_iter().flatten().flat_map(Syntax::children);
    let parent = class.field("superclass").and_then(|clause| clause.children().next());
    let parent = parent.or(class.field("type"));
    (parent, parent.into_iter().chain(interfaces.flat_map(Syntax::children)).collect())
}

/// The name of a type, without its arguments.
pub fn type_words(written: Syntax<'_>) -> Vec<&str> {
    written
        .children()
        .next()
        .filter(|_| written.kind() == "generic_type")
        .unwrap_or(written)
        .words()
}

fn folder(file: &File) -> &Path {
    file.source.path.parent().unwrap_or(&file.source.path)
}

/// Whether code at `from` may name a member or a class. A protected one has to be `inherited`.
pub fn is_accessible(member: Syntax, from: Syntax, inherited: bool) -> bool {
    let in_interface =
        member.declaration().parent().is_some_and(|parent| parent.kind() == "interface_body");
    if member.has_modifier("private") || member.kind() == "formal_parameter" {
        return enclosing(member).last() == enclosing(from).last();
    }
    folder(member.file) == folder(from.file)
        || in_interface
        || member.has_modifier("public")
        || (inherited && member.has_modifier("protected"))
}

/// The imports of a file, each with its last word `*` if it is on demand.
fn imports(file: &File, of_members: bool) -> impl Iterator<Item = Vec<&str>> {
    let all = file.root().children().filter(|child| child.kind() == "import_declaration");
    all.filter(move |import| import.child("static").is_some() == of_members).map(|import| {
        import.words().into_iter().chain(import.child("asterisk").map(|_| "*")).collect()
    })
}

impl<'a> Classes<'a> {
    /// The class of this name that is declared at the top of a file in `place`.
    fn in_folder(self, place: &Path, name: &str) -> Option<Syntax<'a>> {
        let here = (place == folder(self.main)).then(|| declared(self.main.root(), name));
        let path = place.join(format!("{name}.java"));
        let search = || {
            let others = std::iter::once_with(|| self.files.neighbours(&path)).flatten();
            let mut candidates = [path.clone()].into_iter().chain(others);
            candidates.find_map(|path| {
                let bytes = self.files.read(&path).filter(|_| crate::is_java_source(&path))?;
                let text = String::from_utf8_lossy(&bytes);
                let starts = ["class", "interface", "enum", "record"]
                    .map(|keyword| format!("{keyword} {name}"));
                let is_likely =
                    path.file_stem()? == name || starts.iter().any(|start| text.contains(start));
                let file = is_likely.then(|| File::read(SourceFile { path, bytes }))?.ok()?;
                declared(file.root(), name).is_some().then(|| Arc::new(file))
            })
        };
        here.flatten().or_else(|| {
            let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
            let file = found.entry(path.clone()).or_insert_with(search).clone()?;
            declared(self.arena.alloc(file).root(), name)
        })
    }

    /// The class that a full name such as `org.demo.Outer.Inner` stands for.
    fn by_full_name(self, words: &[&str]) -> Option<Syntax<'a>> {
        if let ["java", "lang" | "util", name] | ["java", "util", "concurrent", "atomic", name] =
            words
        {
            return declared(library::file().root(), name);
        }
        let depth = self.main.package().map_or(0, |name| name.split('.').count());
        let root = folder(self.main).ancestors().nth(depth).filter(|_| words[0] != "java")?;
        let below = |root: &Path| {
            (1..words.len()).find_map(|at| {
                let top = self.in_folder(&root.join(words[..at].join("/")), words[at])?;
                words[at + 1..].iter().try_fold(top, |outer, name| self.nested(outer, name))
            })
        };
        below(root).or_else(|| {
            self.other_roots(root).iter().filter_map(|folder| below(folder)).exactly_one().ok()
        })
    }

    /// Where the packages begin in the modules of a Maven or Gradle build, given one such folder.
    fn other_roots(self, root: &Path) -> Vec<PathBuf> {
        let is_built = |folder: &Path| {
            BUILD_FILES.iter().any(|name| self.files.read(&folder.join(name)).is_some())
        };
        let Some(module) = root.ancestors().take(4).find(|folder| is_built(folder)) else {
            return Vec::new();
        };
        let is_part = module.ancestors().skip(1).take(2).any(is_built);
        let modules = if is_part { self.files.neighbours(module) } else { vec![module.to_owned()] };
        let inside = [root.strip_prefix(module).unwrap_or(root), Path::new("src/main/java")];
        let modules = modules.into_iter().filter(|module| is_built(module));
        modules
            .cartesian_product(inside)
            .map(|(module, inside)| module.join(inside))
            .unique()
            .collect()
    }

    fn nested(self, class: Syntax<'a>, name: &str) -> Option<Syntax<'a>> {
        let mut all = self.lineage(class).into_iter().flatten().flat_map(members);
        all.find(|member| is_class(member) && member.name() == name)
    }

    fn by_simple_name(self, name: &str, at: Syntax<'a>) -> Option<Syntax<'a>> {
        let in_scope = at.ancestors().find_map(|scope| match is_class_body(scope) {
            true => self.nested(scope.parent()?, name),
            false => declared(scope, name),
        });
        let all = imports(at.file, false).chain(imports(at.file, true)).collect_vec();
        if let Some(import) =
            all.iter().find(|import| in_scope.is_none() && import.last() == Some(&name))
        {
            return self.by_full_name(import);
        }
        let on_demand = all.iter().filter_map(|import| import.strip_suffix(&["*"]));
        let package = at.file.package();
        let words = package.iter().flat_map(|package| package.split('.')).collect_vec();
        let mut packages = [&words[..]].into_iter().chain(on_demand).chain([&["java", "lang"][..]]);
        in_scope.or_else(|| self.in_folder(folder(at.file), name)).or_else(|| {
            packages.find_map(|package| self.by_full_name(&[package, &[name]].concat()))
        })
    }

    /// The class that a name, which may be qualified, means at `at`.
    pub fn named(self, words: &[&str], at: Syntax<'a>) -> Option<Syntax<'a>> {
        let (first, rest) = words.split_first()?;
        match self.by_simple_name(first, at) {
            Some(outer) => rest.iter().try_fold(outer, |outer, name| self.nested(outer, name)),
            None => self.by_full_name(words),
        }
    }

    /// A class and all that it inherits from. A class of another project is `Err`, with its name.
    /// Those of the JDK and unknown interfaces are left to [`Classes::unread_parent`].
    pub fn lineage(self, class: Syntax<'a>) -> Vec<Result<Syntax<'a>, &'a str>> {
        let mut all = vec![Ok(class)];
        for at in 0..LONGEST_LINEAGE {
            let Some(&next) = all.get(at) else { break };
            let Ok(next) = next else { continue };
            let (parent, parents) = parents(next);
            for written in parents {
                let words = type_words(written);
                let is_foreign = || {
                    let import =
                        imports(next.file, false).find(|import| import.last() == words.first());
                    let full = import.as_ref().unwrap_or(&words);
                    full.len() > 1 && !matches!(full[0], "java" | "javax")
                };
                match self.in_header(&words, next) {
                    Some(found) if !all.contains(&Ok(found)) => all.push(Ok(found)),
                    None if Some(written) == parent && is_foreign() => {
                        all.push(Err(written.text()))
                    }
                    _ => {}
                }
            }
        }
        all
    }

    /// A name in the header of a class. It is not looked for among inherited classes, for which the
    /// lineage that is being worked out might be needed.
    fn in_header(self, words: &[&str], class: Syntax<'a>) -> Option<Syntax<'a>> {
        let (first, rest) = words.split_first()?;
        let in_scope = class.ancestors().skip(1).find_map(|scope| declared(scope, first));
        let outer = in_scope.or_else(|| self.by_simple_name(first, class.file.root()));
        let inner = |outer, name: &&str| {
            members(outer).find(|member| is_class(member) && member.name() == *name)
        };
        outer.map_or_else(|| self.by_full_name(words), |outer| rest.iter().try_fold(outer, inner))
    }

    /// The declarator of a field that a class has or inherits.
    pub fn field(self, class: Syntax<'a>, name: &str) -> Result<Option<Syntax<'a>>, &'a str> {
        for parent in self.lineage(class) {
            if let Some(found) = own_field(parent?, name) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The methods of this name that a class has or inherits, its own first.
    pub fn methods(self, class: Syntax<'a>, name: &str) -> Vec<Syntax<'a>> {
        let all = self.lineage(class).into_iter().flatten().flat_map(members);
        let all =
            all.filter(|member| member.kind() == "method_declaration" && member.name() == name);
        let is_inherited = |method: &Syntax<'a>| {
            let declaring = enclosing(*method).next().unwrap_or(class);
            let is_interfaces = declaring.kind() == "interface_declaration" && is_static(*method);
            declaring == class || !(is_interfaces || method.has_modifier("private"))
        };
        all.filter(is_inherited).collect()
    }

    /// A class or an interface without a source, from which `class` may inherit a member of this name.
    pub fn unread_parent(self, class: Syntax<'a>, name: &str) -> Option<&'a str> {
        let is_among =
            |list: &str, word: &str| list.split_whitespace().any(|listed| listed == word);
        if is_among(JDK_MEMBERS, name) {
            return Some("the JDK");
        }
        let all = self.lineage(class).into_iter().flatten();
        let mut written = all.flat_map(|ancestor| {
            parents(ancestor).1.into_iter().map(move |parent| (ancestor, parent))
        });
        let unread = written.find(|(heir, parent)| {
            let words = type_words(*parent);
            self.in_header(&words, *heir).is_none()
                && !words.last().is_some_and(|last| is_among(PLAIN_PARENTS, last))
        });
        unread.map(|(_, parent)| parent.text())
    }

    /// The classes from which a file may import a static member of this name, in order of precedence.
    pub fn importing(self, name: &str, file: &'a File) -> Vec<Syntax<'a>> {
        let (single, others): (Vec<_>, Vec<_>) =
            imports(file, true).partition(|import| import.last() == Some(&name));
        let on_demand =
            others.into_iter().filter(|import| single.is_empty() && import.last() == Some(&"*"));
        let all = on_demand.chain(single.clone());
        all.filter_map(|import| self.by_full_name(&import[..import.len() - 1])).collect()
    }

    /// How code at `at` names a class, if it may.
    pub fn spelling(self, class: Syntax<'a>, at: Syntax<'a>) -> Option<String> {
        let name = class.field("name")?.text();
        if self.by_simple_name(name, at) == Some(class) {
            return Some(name.to_owned());
        }
        let outer = match enclosing(class).next() {
            Some(outer) => self.spelling(outer, at),
            None => class.file.package(),
        };
        outer.filter(|_| is_accessible(class, at, false)).map(|outer| format!("{outer}.{name}"))
    }
}
