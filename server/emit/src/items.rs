//! Functions, types and directives, and OpenCL programs within a C file.

use kernlift_kir::{Branch, Device, Expr, Function, Item, Macro, Prefix, Role, Struct};
use pretty::DocAllocator;

use crate::comments::comment;
use crate::{Dialect, Doc, INDENT, Lines, Printer, indented};

/// The macro whose definition a test is about.
fn tested_macro(test: &Expr) -> Option<&str> {
    match test {
        Expr::Call(function, arguments) if function == "defined" => arguments.first()?.name(),
        _ => None,
    }
}

/// The runtime's macro that turns an item of an OpenCL program into a string.
fn quoting_macro(item: &Item) -> &'static str {
    match item {
        Item::Function(Function { only_for: Some(Device::Cpu), .. }) => "KERNLIFT_CPU_CODE",
        Item::Function(Function { only_for: Some(Device::Gpu), .. }) => "KERNLIFT_GPU_CODE",
        _ => "KERNLIFT_CODE",
    }
}

impl<'a> Printer<'a> {
    pub(crate) fn items(self, items: &[Item]) -> Lines {
        items.iter().flat_map(|item| self.item(item)).collect()
    }

    /// Lines that backslashes join.
    fn directive(self, doc: impl FnOnce(Printer<'a>) -> Doc<'a>) -> Lines {
        let printer = self.narrower(2);
        let lines = printer.lines(doc(printer).nest(-(INDENT as isize))).join(" \\\n");
        lines.lines().map(str::to_owned).collect()
    }

    fn branch(self, at: usize, Branch { test, items }: &Branch) -> Lines {
        let negated = match test {
            Some(Expr::Prefix(Prefix::Not, inner)) => tested_macro(inner),
            _ => None,
        };
        let head = match (at, test, test.as_ref().and_then(tested_macro), negated) {
            (_, None, ..) => vec!["#else".to_owned()],
            (0, _, Some(name), _) => vec![format!("#ifdef {name}")],
            (0, _, _, Some(name)) => vec![format!("#ifndef {name}")],
            (_, Some(test), ..) => self.directive(|printer| {
                printer.text(if at == 0 { "#if " } else { "#elif " }).append(printer.expr(test))
            }),
        };
        [head, self.items(items)].concat()
    }

    fn definition(self, Macro { name, parameters, body }: &Macro) -> Doc<'a> {
        let parameters = parameters.as_ref().map(|names| names.iter().map(|name| self.text(name)));
        let body = body.as_ref().map(|body| self.arena.softline().append(self.operand(body)));
        let head = self.text(format!("#define {name}"));
        head.append(parameters.map(|names| self.parenthesised(names))).append(body)
    }

    fn structure(self, Struct { tag, typedef, fields }: &Struct) -> Lines {
        let keyword = if typedef.is_some() { "typedef struct" } else { "struct" };
        let [tag, typedef] = [tag, typedef]
            .map(|name| name.iter().map(|name| format!(" {name}")).collect::<String>());
        let inner = self.narrower(INDENT);
        let fields = fields.iter().flat_map(|field| inner.lines(inner.variable(field).append(";")));
        [
            vec![format!("{keyword}{tag} {{")],
            indented(fields.collect()),
            vec![format!("}}{typedef};")],
        ]
        .concat()
    }

    /// The lines before a function's name, and the rest of its head.
    pub(crate) fn head(self, function: &Function) -> (Lines, Doc<'a>) {
        let Function { comments, role, result, name, parameters, .. } = function;
        let mut above = Vec::from_iter(comments.iter().flat_map(|text| comment(text, self.width)));
        let linkage = match role {
            Role::Kernel(_) => self.dialect.kernel,
            Role::Device => self.dialect.device,
            Role::Portable => self.dialect.portable,
            Role::Host => "static ",
            Role::Launcher => "KERNLIFT_LAUNCHER ",
            Role::Public => "",
        };
        let (before, after) = match (role, self.dialect.group_bound) {
            (Role::Kernel(largest), Some(attribute)) => {
                let bound = self.call(attribute, std::slice::from_ref(largest));
                above.extend(self.lines(self.text(format!("{linkage}void ")).append(bound)));
                Default::default()
            }
            _ => {
                let (before, after) = self.around_name(result);
                (format!("{linkage}{before}"), after)
            }
        };
        let list = parameters.iter().map(|parameter| self.variable(parameter));
        let list = self.parenthesised(list.chain(parameters.is_empty().then(|| self.text("void"))));
        (above, self.text(before + name).append(list).append(after))
    }

    /// The runtime's macros make strings of the code, so that it stands in the file as it is.
    fn program(self, name: &str, items: &[Item]) -> Lines {
        let device = Printer { dialect: &Dialect::OPENCL, ..self };
        let mut lines = vec![format!("static const char *const {name}[] = {{")];
        let mut open = None;
        for (at, item) in items.iter().enumerate() {
            let next =
                items[at..].iter().find(|item| !matches!(item, Item::Blank | Item::Comment(_)));
            let wanted = next.filter(|item| !matches!(item, Item::Define(_))).map(quoting_macro);
            if open != wanted {
                lines.extend(open.map(|_| "),".to_owned()));
                match (lines.len(), wanted) {
                    (1, Some(quoting)) => lines[0] += &format!("{quoting}("),
                    _ => lines.extend(wanted.map(|quoting| format!("{quoting}("))),
                }
                open = wanted;
                if *item == Item::Blank {
                    continue;
                }
            }
            lines.extend(match item {
                Item::Define(definition) => device.lines(device.quoted_definition(definition)),
                _ => device.item(item),
            });
        }
        lines.push(format!("{}NULL}};", open.map_or("", |_| "), ")));
        lines
    }

    fn quoted_definition(self, Macro { name, parameters, body }: &Macro) -> Doc<'a> {
        let quoting = if parameters.is_some() { "KERNLIFT_DEFINE_CALL" } else { "KERNLIFT_DEFINE" };
        let parameters = parameters.as_ref().map(|names| self.text(names.join(", ")).parens());
        let parts =
            [Some(self.text(name)), parameters, body.as_ref().map(|body| self.operand(body))];
        self.text(quoting).append(self.parenthesised(parts.into_iter().flatten())).append(",")
    }

    fn item(self, item: &Item) -> Lines {
        match item {
            Item::Include(path) => vec![format!("#include \"{path}\"")],
            Item::SystemInclude(path) => vec![format!("#include <{path}>")],
            Item::Undefine(name) => vec![format!("#undef {name}")],
            Item::Define(definition) => self.directive(|printer| printer.definition(definition)),
            Item::Error(text) => vec![format!("#error {}", crate::literal(text))],
            Item::Message(text) => {
                self.directive(|printer| printer.call("#pragma message", &[Expr::text(text)]))
            }
            Item::Conditional(branches) => {
                let lines =
                    branches.iter().enumerate().flat_map(|(at, branch)| self.branch(at, branch));
                lines.chain(["#endif".to_owned()]).collect()
            }
            Item::Typedef(ty, name) => {
                self.lines(self.text("typedef ").append(self.declaration(ty, name)).append(";"))
            }
            Item::Struct(structure) => self.structure(structure),
            Item::Variable(variable) => self.lines(self.variable(variable).append(";")),
            Item::Function(function) => {
                let (above, head) = self.head(function);
                [above, self.braced(head, &function.body)].concat()
            }
            Item::Prototype(function) => {
                let (above, head) = self.head(function);
                [above, self.lines(head.append(";"))].concat()
            }
            Item::Invocation(call) => self.lines(self.expr(call)),
            Item::Namespace(name, items) => {
                [vec![format!("namespace {name} {{")], self.items(items), vec!["}".to_owned()]]
                    .concat()
            }
            Item::Program(name, items) => self.program(name, items),
            Item::Verbatim(text) => self.lines(self.verbatim(text)),
            Item::Comment(text) => comment(text, self.width),
            Item::Blank => vec![String::new()],
        }
    }
}
