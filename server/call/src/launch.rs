//! The wrapper's function, which copies, launches and waits.

use itertools::Itertools;
use kernlift_kir::{Expr, Function, Role, Stmt, Type, Variable, expr, paragraphs, stmts};

use crate::Plan;
use crate::formula::Formula;
use crate::plan::{Argument, fresh};
use crate::signature::{Parameter, Passing};
use crate::tokens::{self, is_among, mentions};
use crate::usage::{Direction, Stretch};

/// The variable that says why a thread's last call failed.
pub(crate) const REASON: &str = "kernlift_reason";

fn code(formula: &Formula) -> Expr {
    Expr::Verbatim(formula.code.clone())
}

impl Argument {
    /// The type of the wrapper's parameter.
    fn host_type(&self) -> Option<Type> {
        let ty = Type::named(&self.parameter.host_type);
        match self.parameter.passing {
            Passing::Number => Some(ty),
            Passing::Shared => None,
            _ => Some(ty.with_const(self.direction == Direction::In).pointer()),
        }
    }

    fn element_size(&self) -> Expr {
        match self.parameter.host_type.as_str() {
            "void" => self.parameter.size.into(),
            name => Expr::size_of(Type::named(name)),
        }
    }

    /// Its type in the kernel's own words, for a cast.
    fn device_type(&self) -> String {
        let Parameter { name, words, .. } = &self.parameter;
        let ty = words.iter().take_while(|word| *word != name);
        let ty = ty.filter(|word| !is_among(word, "__restrict__ __restrict")).cloned();
        let mut ty = ty.chain(mentions(words, "[").then(|| "*".to_owned())).collect_vec();
        ty.pop_if(|last| last == "const");
        tokens::spelled(&ty)
    }
}

impl Plan<'_> {
    pub(crate) fn host_parameters(&self) -> Vec<Variable> {
        let listed = self.arguments.iter().filter_map(|argument| {
            Some(Variable::new(argument.host_type()?, &argument.parameter.name))
        });
        listed.chain(self.extras.iter().map(|name| Variable::new(Type::wide(), name))).collect()
    }

    pub(crate) fn function(&self, name: &str, body: Vec<Stmt>) -> Function {
        Function::new(Role::Public, Type::int(), name, self.host_parameters(), body)
    }

    fn local(&self, base: &str) -> String {
        fresh(
            base,
            self.arguments.iter().map(|argument| &argument.parameter.name).chain(&self.extras),
        )
    }

    pub(crate) fn body(&self) -> Vec<Stmt> {
        let (call, grid) = (self.local("call"), self.local("grid"));
        let sizes = [&self.threads, &self.block]
            .into_iter()
            .flat_map(|sizes| sizes.iter().map(code).pad_using(3, |_| 1.into()));
        let end = stmts!("return kernlift_end(&$call, $reason);", call, reason = REASON);
        let mut start = stmts!(
            "const kernlift_grid $grid = kernlift_grid_of($sizes);
            kernlift_call $call;
            if (!kernlift_start(&$call, $name, &$grid)) $end",
            sizes = sizes.collect_vec(),
            name = Expr::text(self.kernel.name()),
            grid,
            call,
            end
        );
        for axis in &self.unguarded {
            start.extend(stmts!("kernlift_whole_groups(&$call, &$grid, $axis);", call, grid, axis));
        }
        for check in &self.checks {
            start.extend(stmts!(
                "if (!kernlift_require(&$call, $test, $text)) $end",
                test = code(check),
                text = Expr::text(&check.text),
                call,
                end
            ));
        }
        let memory = self.arguments.iter().map(|argument| self.memory(argument, &call));
        let launch = if self.is_cuda() {
            self.cuda_launch(&call, &grid)
        } else {
            self.opencl_launch(&call, &grid)
        };
        let launch = stmts!("if (kernlift_upload(&$call)) { $launch } $end", call, launch, end);
        paragraphs(Stmt::Blank, [start].into_iter().chain(memory).chain([launch]))
    }

    /// The wrapper's variable for an array, or for the size of one in shared memory.
    fn variable(&self, argument: &Argument) -> String {
        let Parameter { name, passing, .. } = &argument.parameter;
        self.local(&format!(
            "{name}_{}",
            if *passing == Passing::Shared { "bytes" } else { "array" }
        ))
    }

    fn memory(&self, argument: &Argument, call: &str) -> Vec<Stmt> {
        let (variable, size) = (self.variable(argument), argument.element_size());
        let Parameter { name, passing, ty, .. } = &argument.parameter;
        if *passing == Passing::Shared {
            let counts = argument.stretches.iter().map(|Stretch { when, end, .. }| {
                when.iter().fold(code(end), |end, when| code(when).choice(end, 0))
            });
            let count =
                counts.reduce(|a, b| Expr::call("kernlift_max", [a, b])).unwrap_or(0.into());
            return stmts!(
                "const size_t $variable = kernlift_shared_bytes(&$call, $count, $size);",
                variable,
                call,
                count,
                size
            );
        }
        if *passing != Passing::Array {
            return Vec::new();
        }
        let direction = match &argument.direction {
            Direction::In => "KERNLIFT_IN".into(),
            Direction::Out(None) => "KERNLIFT_OUT".into(),
            Direction::Out(Some(when)) => code(when).choice("KERNLIFT_OUT", "KERNLIFT_UPDATE"),
            Direction::InOut => "KERNLIFT_UPDATE".into(),
        };
        let kind =
            ty.int().map(|int| if int.signed { 'i' } else { 'u' }).or(ty.float().map(|_| 'f'));
        let layout = kind
            .map_or("NULL".into(), |kind| Expr::text(format!("{kind}{}", argument.parameter.size)));
        let uses = argument.stretches.iter().map(|Stretch { when, first, end }| {
            let uses = expr!(
                "kernlift_uses(&$variable, $first, $end)",
                variable,
                first = code(first),
                end = code(end)
            );
            when.iter().fold(uses.into(), |uses, when| Stmt::when(code(when), vec![uses]))
        });
        stmts!(
            "kernlift_array $variable;
            kernlift_declare(&$call, &$variable, $shown, $name, $size, $direction, $layout);
            $uses",
            shown = Expr::text(name),
            name = Expr::from(name),
            uses = uses.collect_vec(),
            variable,
            call,
            size,
            direction,
            layout
        )
    }

    fn cuda_launch(&self, call: &str, grid: &str) -> Vec<Stmt> {
        let (mut arguments, mut shared) = (Vec::new(), Vec::new());
        for argument in &self.arguments {
            let (Parameter { name, passing, host_type, .. }, words) =
                (&argument.parameter, argument.device_type());
            let (value, ty) = (Expr::from(name), Type::named(&words));
            match passing {
                Passing::Number if words.ends_with(host_type.as_str()) => arguments.push(value),
                Passing::Number => {
                    arguments.push(value.cast(Type::named(words.trim_start_matches("const "))))
                }
                Passing::Record => arguments.push(value.cast(ty.pointer()).target()),
                Passing::Array => arguments.push(expr!(
                    "($ty)kernlift_pointer(&$array)",
                    ty,
                    array = self.variable(argument)
                )),
                Passing::Shared => shared.push(Expr::from(self.variable(argument))),
            }
        }
        // All the `extern __shared__` arrays of a launch begin at one address.
        let shared = shared.into_iter().reduce(|a, b| expr!("(size_t)kernlift_max($a, $b)", a, b));
        let (groups, block) = (self.local("groups"), self.local("block"));
        let configuration = [&groups, &block].map(Expr::from).into_iter().chain(shared).collect();
        let path =
            self.kernel.item.namespaces.iter().map(|namespace| format!("{namespace}::")).join("");
        let launch = Stmt::Launch {
            kernel: format!("::{path}{}", self.kernel.name()),
            configuration,
            arguments,
        };
        stmts!(
            "const dim3 $groups = kernlift_dim3($grid.groups), $block = kernlift_dim3($grid.block);
            kernlift_trace_launch(&$call, $grid.threads, $grid.block);
            $launch
            kernlift_launched(&$call);",
            groups,
            grid,
            block,
            call,
            launch = vec![launch]
        )
    }

    fn opencl_launch(&self, call: &str, grid: &str) -> Vec<Stmt> {
        let rows = self.arguments.iter().map(|argument| {
            let Parameter { name, passing, size, .. } = &argument.parameter;
            match passing {
                Passing::Number => Expr::call("KERNLIFT_VALUE", [name.into()]),
                Passing::Record => Expr::List(vec![name.into(), (*size).into()]),
                Passing::Array => Expr::call("KERNLIFT_BUFFER", [self.variable(argument).into()]),
                Passing::Shared => Expr::List(vec!["NULL".into(), self.variable(argument).into()]),
            }
        });
        let (count, name) = (self.arguments.len(), self.local("arguments"));
        let (table, list) = match count {
            0 => (Vec::new(), "NULL"),
            _ => (
                stmts!(
                    "const kernlift_argument $name[] = $rows;",
                    name,
                    rows = Expr::Table(rows.collect())
                ),
                &*name,
            ),
        };
        stmts!(
            "$table kernlift_launch_grid(&$call, &kernlift_kernel, $list, $count, &$grid, $in_groups);",
            table,
            call,
            list,
            count,
            grid,
            in_groups = i32::from(self.in_groups)
        )
    }
}
