//! The kinds of refusal. docs/refusals.md is generated from this list.

macro_rules! codes {
    ($($code:ident $name:literal $meaning:literal,)*) => {
        /// What a refusal is about, for programs to branch on. Its name never changes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Code {
            $(#[doc = $meaning] $code,)*
        }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$code),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Code::$code => $name,)*
                }
            }

            pub fn meaning(self) -> &'static str {
                match self {
                    $(Code::$code => $meaning,)*
                }
            }
        }
    };
}

codes! {
    Dependence "dependence" "One iteration uses an element that another one writes.",
    CarriedValue "carried-value" "A variable carries a value from one iteration to the next.",
    WrongDirective "wrong-directive" "A directive promises what the loop does not keep.",
    UnknownOverlap "unknown-overlap" "Iterations may share an element, and no check at run time can tell.",
    UnknownTripCount "unknown-trip-count" "The number of iterations is not known before the loop.",
    UnknownExtent "unknown-extent" "The part of an array that the loop uses is not known before it.",
    EarlyExit "early-exit" "A jump leaves the loop or the selection.",
    Pointer "pointer" "A pointer cannot be followed to an array, or means nothing on a device.",
    Type "type" "A value has a type that generated code cannot hold.",
    Volatile "volatile" "The loop uses volatile or atomic data.",
    Variable "variable" "A variable's value cannot be passed to a kernel, or back.",
    HiddenName "hidden-name" "A guard cannot name a variable, or would hide one.",
    LocalArray "local-array" "A local array is too large for a thread, or has no fixed bounds.",
    Construct "construct" "A statement or an expression cannot be read, or cannot run on a device.",
    UndefinedFunction "undefined-function" "No file that was read defines a function that the loop calls.",
    AmbiguousDefinition "ambiguous-definition" "The project has more than one definition of a name.",
    Recursion "recursion" "The loop calls a function whose recursion is neither in tail position nor of a known depth.",
    HostFunction "host-function" "The loop calls a function that only the host can run, other than on a [rare path](rare-paths.md).",
    LibraryState "library-state" "The program reads the `errno` or the floating-point flags that the loop may set.",
    Directive "directive" "A directive is malformed, or asks for what a kernel would not do.",
    Preprocessor "preprocessor" "An `#if` or a macro may mean something else in the real build.",
    CompilerFlags "compiler-flags" "A flag, a pragma or an attribute makes the host compute differently from a device.",
    TooLarge "too-large" "The loop is beyond the limits of the analysis.",
    Language "language" "The file is in a language that kernlift does not read.",
    Selection "selection" "No guard fits around the selection, or it holds nothing that is worth a kernel.",
    GeneratedFiles "generated-files" "An earlier extraction's guard or files cannot be used as they are.",
}

impl Code {
    /// Whether it says that the iterations need each other, and not just that kernlift cannot move them.
    pub fn is_dependence(self) -> bool {
        matches!(self, Code::Dependence | Code::CarriedValue | Code::WrongDirective)
    }
}
