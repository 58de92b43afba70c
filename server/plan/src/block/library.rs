//! What the functions of the C library do with the memory that a block's host code gives them.

use kernlift_ir::{Expr, ExprKind, Program};

use super::is_text;

/// How a function uses one of its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// It follows no pointer, or the runtime's version of the function sees to it.
    Value,
    /// A stream, which may read and write the program's memory, or call its functions.
    Stream,
    /// It reads characters up to a zero.
    String,
    /// It reads memory.
    Read,
    /// It may write memory.
    Written,
    /// It may do so within an array of this many bytes, which the argument names.
    Array { size: u64, is_written: bool },
}

/// One of the functions that ISO C declares in the headers that a block's file includes.
#[derive(Clone, Copy, Debug, Default)]
pub struct LibraryFunction {
    /// The last stands for all further ones.
    arguments: &'static [Argument],
    /// The standard stream that it uses without being given one.
    pub stream: Option<&'static str>,
    /// The runtime has a version of it, which finds out what it touches from its arguments' values.
    pub is_wrapped: bool,
    /// It runs handlers or other programs, which may look at any memory.
    pub runs_other_code: bool,
}

impl LibraryFunction {
    pub fn named(name: &str) -> Option<LibraryFunction> {
        use Argument::*;
        let taking = |arguments| LibraryFunction { arguments, ..LibraryFunction::default() };
        let on = |stream, arguments| LibraryFunction { stream: Some(stream), ..taking(arguments) };
        Some(match name {
            "printf" | "fprintf" | "sprintf" | "snprintf" | "fwrite" => {
                LibraryFunction { is_wrapped: true, ..taking(&[Value]) }
            }
            "exit" | "abort" | "system" => {
                LibraryFunction { runs_other_code: true, ..taking(&[Value]) }
            }
            "puts" => on("stdout", &[String]),
            "putchar" => on("stdout", &[Value]),
            "perror" => on("stderr", &[String]),
            "getchar" => on("stdin", &[Value]),
            "scanf" => on("stdin", &[String, Written]),
            "fscanf" => taking(&[Stream, String, Written]),
            "sscanf" => taking(&[String, String, Written]),
            "fputs" => taking(&[String, Stream]),
            "putc" | "fputc" | "ungetc" => taking(&[Value, Stream]),
            "getc" | "fgetc" | "fflush" | "fclose" | "fseek" | "ftell" | "rewind" => {
                taking(&[Stream, Value])
            }
            "fread" => taking(&[Written, Value, Value, Stream]),
            "fgets" => taking(&[Written, Value, Stream]),
            "freopen" => taking(&[String, String, Stream]),
            "fopen" | "remove" | "rename" | "getenv" | "strlen" | "strcmp" | "atoi" | "atol"
            | "atof" => taking(&[String]),
            "memcmp" | "strncmp" => taking(&[Read]),
            "strcpy" | "strcat" => taking(&[Written, String]),
            "memcpy" | "memmove" | "strncpy" | "strncat" => taking(&[Written, Read]),
            "memset" | "realloc" | "free" | "time" => taking(&[Written]),
            "feof" | "ferror" | "clearerr" | "tmpfile" | "rand" | "srand" | "malloc" | "calloc"
            | "assert" | "clock" | "difftime" | "strerror" => taking(&[Value]),
            _ => return None,
        })
    }

    /// What it does with an argument, as far as that can concern data on the device.
    pub fn use_of(&self, program: &Program, at: usize, argument: &Expr) -> Argument {
        let size = match &argument.kind {
            ExprKind::Decay(array) if array.var().is_some() => {
                program.layout(&array.ty).map(|layout| layout.size)
            }
            _ => None,
        };
        match (self.arguments[at.min(self.arguments.len() - 1)], size) {
            (Argument::Stream, _) => Argument::Stream,
            _ if argument.ty.pointee().is_none() || is_literal(program, argument) => {
                Argument::Value
            }
            (Argument::Read, Some(size)) => Argument::Array { size, is_written: false },
            (Argument::Written, Some(size)) => Argument::Array { size, is_written: true },
            (other, _) => other,
        }
    }

    /// Whether generated code has to hand it more than the user's arguments.
    pub(super) fn needs_block(&self) -> bool {
        self.is_wrapped || self.stream.is_some() || self.arguments.contains(&Argument::Stream)
    }
}

fn is_literal(program: &Program, pointer: &Expr) -> bool {
    matches!(&pointer.kind, ExprKind::Decay(array) if array.var().is_some_and(|var| is_text(program, var)))
}
