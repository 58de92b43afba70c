//! The fingerprints of bytecode that a Java kernel's launcher compares with the running classes.

use itertools::Itertools;
use kernlift_ir::Compiled;
use kernlift_kir::{Expr, Item, items, paragraphs, stmts};

use super::{Bridge, IS_READY, LAUNCH, native_method_name};
use crate::files::unless_cpu_only;

/// The header of the runtime that an appendix includes, which needs no other part of it.
pub const CHECK: &str = "java_caller.h";

impl Bridge<'_> {
    /// The fingerprint of the guard's arguments and stores.
    fn guard_fingerprint(&self, form: &Compiled) -> u64 {
        let access = |var| form.accesses.get(&var).cloned().unwrap_or_default();
        let reads = self.given().flat_map(|variable| access(variable.var).read);
        let results = self.variables.iter().filter(|variable| variable.is_result);
        let stores = results.flat_map(|variable| {
            let [before, after] = access(variable.var).store;
            let test = [&Compiled::call(&variable.test())[..], &Compiled::TEST].concat();
            let test = if variable.is_field { test } else { Vec::new() };
            [test, before, Compiled::call(&variable.getter()).into(), after].concat()
        });
        let names = self.copies_objects().then_some(form.field_names);
        Compiled::fingerprint(reads.chain(stores).chain(names))
    }

    /// The rows of the launcher's table: each part's fingerprints, and its name.
    pub fn parts(&self) -> Vec<String> {
        let forms = self.footprint.bytecode.forms.iter().map(|form| {
            [&form.methods[..], &[("the guard".to_owned(), self.guard_fingerprint(form))]].concat()
        });
        let forms = forms.collect_vec();
        let names = forms.iter().take(1).flatten().map(|(name, _)| name).enumerate();
        let rows = names.map(|(at, name)| {
            let all = forms.iter().filter_map(|form| form.get(at)).map(|(_, hash)| hash).unique();
            format!("{}: {name}", all.map(|hash| format!("{hash:016x}")).join(" "))
        });
        rows.pad_using(2, |_| "none: the loop".to_owned()).collect()
    }

    /// The launcher's table, and the native method that only consults it.
    pub(super) fn origin(&self, symbol: &str) -> Vec<Item> {
        let table = items!(
            "/* The bytecode that the kernel stands for. A guard around any other runs its loop. */
            static const char *const kernlift_bytecode[] = $rows;
            static kernlift_java_origin kernlift_origin = KERNLIFT_JAVA_ORIGIN($name, $stores, kernlift_bytecode);",
            rows = Expr::Table(self.parts().into_iter().map(Expr::text).chain(["NULL".into()]).collect()),
            name = Expr::text(self.kernel), stores = self.stores().len()
        );
        let is_ready = self.footprint.bytecode.runs_code.then(|| {
            let body = stmts!(
                "return kernlift_java_is_ready(kernlift_env, kernlift_class, &kernlift_origin);"
            );
            vec![self.method(&native_method_name(IS_READY, symbol), Vec::new(), body).into()]
        });
        paragraphs(Item::Blank, [table].into_iter().chain(is_ready))
    }

    /// What gives the kernel's file of format 1 the native methods of today's class, at its end.
    pub fn appendix(&self, symbol: &str, runtime_folder: &str) -> Vec<Item> {
        let old = self.method(symbol, self.native_parameters(), Vec::new());
        let body = stmts!(
            "return kernlift_java_may_launch(kernlift_env, &kernlift_origin) && $old($arguments);",
            arguments =
                old.parameters.iter().map(|parameter| Expr::from(&parameter.name)).collect_vec(),
            old = old.name
        );
        let new = self.method(&native_method_name(LAUNCH, symbol), self.native_parameters(), body);
        let include = Item::Include(format!("{runtime_folder}/{CHECK}"));
        let parts =
            [vec![include], self.origin(symbol), vec![Item::Prototype(old)], vec![new.into()]];
        vec![Item::Blank, unless_cpu_only(paragraphs(Item::Blank, parts))]
    }
}
