//! Builds the Java sources in a folder, and the library of their kernels.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::build::WARNINGS;
use crate::library::Library;
use crate::{Outcome, Program, Target, native, succeed};

/// Runs the `main` of each class that it is given, and names each first, on both streams.
const RUNNER: &str = r#"
public class Runner {
    public static void main(String[] names) throws Exception {
        for (String name : names) {
            System.out.println("=== " + name);
            System.err.println("=== " + name);
            Class.forName(name).getMethod("main", String[].class).invoke(null, (Object) new String[0]);
        }
    }
}"#;

/// These make a JVM start sooner.
const QUICK: [&str; 3] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto"];

/// The flags with which a C compiler finds `jni.h`.
pub fn jni_flags() -> Result<Vec<String>> {
    let settings =
        succeed(Command::new("java").args(["-XshowSettings:properties", "-version"]))?.stderr;
    let home = settings.lines().find_map(|line| line.trim().strip_prefix("java.home = "));
    let home = home.context("java does not say where it is")?;
    Ok(vec![format!("-I{home}/include"), format!("-I{home}/include/linux")])
}

fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut all = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        all.extend(
            Some(entry?.into_path()).filter(|path| path.extension() == Some(extension.as_ref())),
        );
    }
    Ok(all)
}

/// All the CUDA kernels in a folder as one file, since a compiler takes far longer to start than to compile one.
pub fn joined_cuda(folder: &Path) -> Result<String> {
    let mut all = String::new();
    for path in files(folder, "cu")? {
        let text = fs::read_to_string(&path)?;
        all += &format!("#line 1 {path:?}\n{text}");
        let macros =
            text.lines().filter_map(|line| line.strip_prefix("#define ")?.split([' ', '(']).next());
        all.extend(macros.map(|name| format!("#undef {name}\n")));
    }
    Ok(all)
}

fn build_library(folder: &Path, target: Target, output: &Path) -> Result<()> {
    let (headers, device) = native::device(target)?;
    let (jni, mut gcc) = (jni_flags()?, Command::new("gcc"));
    if let Some(library) = Library::find([folder], &format!("java_{}.h", target.name())) {
        gcc.arg(library.object(target, &["-fPIC", &jni[0], &jni[1]])?).arg(library.flag);
    }
    gcc.args(["-shared", "-fPIC", "-ffp-contract=off"])
        .args(WARNINGS)
        .args(jni)
        .arg("-o")
        .arg(output);
    // Random programs have these faults themselves.
    let quiet = [
        "unused",
        "unused-parameter",
        "tautological-compare",
        "type-limits",
        "div-by-zero",
        "sign-compare",
    ];
    gcc.args(quiet.map(|warning| format!("-Wno-{warning}")));
    // An overflow in generated code ends the program.
    gcc.args([
        "-fsanitize=signed-integer-overflow,shift,float-cast-overflow",
        "-fno-sanitize-recover=all",
    ]);
    match target {
        Target::OpenCl => gcc.args(files(folder, "c")?),
        Target::Cuda => {
            let joined = output.with_extension("cpp");
            fs::write(
                &joined,
                native::rewrite_launches(&joined_cuda(folder)?)
                    + "extern \"C\" void nothing() {}\n",
            )?;
            // A JVM runs without the address sanitizer, which the stand-in tells about its buffers.
            gcc.args(
                ["poison", "unpoison"]
                    .map(|verb| format!("-Wl,--defsym=__asan_{verb}_memory_region=nothing")),
            );
            gcc.args(native::CUDA_FLAGS).arg(headers).arg("-iquote").arg(folder).arg(joined)
        }
    };
    succeed(gcc.arg(device).args(native::link_flags(target)).args(["-lm", "-pthread"])).map(drop)
}

/// A program whose arguments are classes to run, under `-Xcheck:jni`. With a `target`, it has the
/// kernels in `folder`, whose classes are in no package.
pub fn build_java(folder: &Path, target: Option<Target>) -> Result<Program> {
    let program = Program::new()?;
    let (script, runner) = (program.path(), program.path().with_file_name("Runner.java"));
    fs::write(&runner, RUNNER)?;
    let mut javac = Command::new("javac");
    javac
        .args(QUICK.map(|flag| format!("-J{flag}")))
        .args(["-encoding", "UTF-8", "-d"])
        .args(script.parent());
    succeed(javac.arg(runner).args(files(folder, "java")?))?;
    if let Some(target) = target {
        build_library(folder, target, &script.with_file_name("libkernlift_kernels.so"))?;
    }
    let flags = QUICK.join(" ");
    fs::write(
        &script,
        format!(
            "#!/bin/sh\nTESTKIT_NO_TRAP=1 exec java {flags} -ea -Xcheck:jni -Djava.library.path=. -cp . Runner \"$@\"\n"
        ),
    )?;
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
    Ok(program)
}

impl Outcome {
    /// What one class printed, in a run of a program from [`build_java`].
    pub fn of_class(&self, name: &str) -> Outcome {
        let part = |text: &str| {
            let rest = text.split_once(&format!("=== {name}\n")).map_or("", |(_, rest)| rest);
            rest.split("=== ").next().unwrap_or_default().to_owned()
        };
        Outcome { code: self.code, stdout: part(&self.stdout), stderr: part(&self.stderr) }
    }
}
