//! How each language spells what the kernel IR leaves open.

use kernlift_kir::{IntType, Intrinsic, Rank};

pub struct Dialect {
    /// By rank, from `_Bool` to `long long`: the signed type, the unsigned one and a literal's suffix.
    integers: [[&'static str; 3]; 7],
    /// Whether `long` has 64 bits, whatever the host's has.
    has_fixed_widths: bool,
    pub(crate) null: &'static str,
    pub(crate) zeros: &'static str,
    /// Whether a struct's value is `name{...}` and not `(struct name){...}`.
    pub(crate) has_constructors: bool,
    /// What follows a math function's name for `float`.
    pub(crate) float_suffix: &'static str,
    pub(crate) restrict: &'static str,
    /// What precedes the type of what a pointer leads to, in each of two memories.
    pub(crate) global: &'static str,
    pub(crate) local: &'static str,
    /// What precedes a variable that a work group shares.
    pub(crate) shared: &'static str,
    /// What precedes a function in each role.
    pub(crate) kernel: &'static str,
    pub(crate) device: &'static str,
    pub(crate) portable: &'static str,
    /// The attribute that gives the size of a kernel's largest group.
    pub(crate) group_bound: Option<&'static str>,
    /// One that is not listed keeps the IR's own name.
    intrinsics: &'static [(Intrinsic, &'static str)],
    /// Whether an axis is a member, as in `threadIdx.x`.
    pub(crate) has_axis_members: bool,
    pub(crate) barrier_argument: &'static str,
}

const C_INTEGERS: [[&str; 3]; 7] = [
    ["_Bool", "_Bool", ""],
    ["char", "char", ""],
    ["signed char", "unsigned char", ""],
    ["short", "unsigned short", ""],
    ["int", "unsigned", ""],
    ["long", "unsigned long", "L"],
    ["long long", "unsigned long long", "LL"],
];

impl Dialect {
    /// The text form of the IR itself.
    pub const KIR: Dialect = Dialect {
        integers: C_INTEGERS,
        has_fixed_widths: false,
        null: "0",
        zeros: "{0}",
        has_constructors: false,
        float_suffix: "f",
        restrict: "restrict ",
        global: "@global ",
        local: "@local ",
        shared: "@shared ",
        kernel: "@kernel ",
        device: "@device ",
        portable: "@portable ",
        group_bound: None,
        intrinsics: &[],
        has_axis_members: false,
        barrier_argument: "",
    };

    /// For the host.
    pub const C: Dialect = Dialect {
        global: "",
        local: "",
        portable: "static ",
        intrinsics: &[(Intrinsic::Abs32, "abs"), (Intrinsic::Abs64, "llabs")],
        ..Dialect::KIR
    };

    /// For both sides, which share a file.
    pub const CUDA: Dialect = Dialect {
        integers: {
            let mut integers = C_INTEGERS;
            integers[Rank::Bool as usize] = ["bool", "bool", ""];
            integers
        },
        has_fixed_widths: false,
        null: "nullptr",
        zeros: "{}",
        has_constructors: true,
        float_suffix: "f",
        restrict: "__restrict__ ",
        global: "",
        local: "",
        shared: "__shared__ ",
        kernel: "static __global__ ",
        device: "static __device__ ",
        portable: "static inline __host__ __device__ ",
        group_bound: Some("__launch_bounds__"),
        intrinsics: &[
            (Intrinsic::LocalId, "threadIdx"),
            (Intrinsic::GroupId, "blockIdx"),
            (Intrinsic::GroupSize, "blockDim"),
            (Intrinsic::GroupCount, "gridDim"),
            (Intrinsic::Barrier, "__syncthreads"),
            (Intrinsic::AtomicAdd, "atomicAdd"),
            (Intrinsic::AtomicSub, "atomicSub"),
            (Intrinsic::AtomicAnd, "atomicAnd"),
            (Intrinsic::AtomicOr, "atomicOr"),
            (Intrinsic::AtomicXor, "atomicXor"),
            (Intrinsic::AtomicMin, "atomicMin"),
            (Intrinsic::AtomicMax, "atomicMax"),
            (Intrinsic::CompareExchange32, "atomicCAS"),
            (Intrinsic::CompareExchange64, "atomicCAS"),
            (Intrinsic::Popcount32, "__popc"),
            (Intrinsic::Popcount64, "__popcll"),
            (Intrinsic::LeadingZeros32, "__clz"),
            (Intrinsic::LeadingZeros64, "__clzll"),
            (Intrinsic::Abs32, "abs"),
            (Intrinsic::Abs64, "llabs"),
        ],
        has_axis_members: true,
        barrier_argument: "",
    };

    pub const OPENCL: Dialect = Dialect {
        integers: [
            ["uchar", "uchar", ""],
            ["char", "uchar", ""],
            ["char", "uchar", ""],
            ["short", "ushort", ""],
            ["int", "uint", ""],
            ["long", "ulong", "L"],
            ["long", "ulong", "L"],
        ],
        has_fixed_widths: true,
        null: "0",
        zeros: "{0}",
        has_constructors: false,
        float_suffix: "",
        restrict: "restrict ",
        global: "__global ",
        local: "__local ",
        shared: "__local ",
        kernel: "__kernel ",
        device: "static ",
        portable: "static ",
        group_bound: None,
        intrinsics: &[
            (Intrinsic::LocalId, "get_local_id"),
            (Intrinsic::GroupId, "get_group_id"),
            (Intrinsic::GroupSize, "get_local_size"),
            (Intrinsic::GroupCount, "get_num_groups"),
            (Intrinsic::GlobalId, "get_global_id"),
            (Intrinsic::Barrier, "barrier"),
            (Intrinsic::AtomicAdd, "atomic_add"),
            (Intrinsic::AtomicSub, "atomic_sub"),
            (Intrinsic::AtomicAnd, "atomic_and"),
            (Intrinsic::AtomicOr, "atomic_or"),
            (Intrinsic::AtomicXor, "atomic_xor"),
            (Intrinsic::AtomicMin, "atomic_min"),
            (Intrinsic::AtomicMax, "atomic_max"),
            (Intrinsic::CompareExchange32, "atomic_cmpxchg"),
            (Intrinsic::CompareExchange64, "atom_cmpxchg"),
            (Intrinsic::Popcount32, "popcount"),
            (Intrinsic::Popcount64, "popcount"),
            (Intrinsic::LeadingZeros32, "clz"),
            (Intrinsic::LeadingZeros64, "clz"),
            (Intrinsic::Abs32, "abs"),
            (Intrinsic::Abs64, "abs"),
        ],
        has_axis_members: false,
        barrier_argument: "CLK_LOCAL_MEM_FENCE",
    };

    fn row(&self, int: IntType) -> [&'static str; 3] {
        let is_narrow = self.has_fixed_widths && int.rank == Rank::Long && int.bits == 32;
        self.integers[if is_narrow { Rank::Int } else { int.rank } as usize]
    }

    pub(crate) fn integer(&self, int: IntType) -> &'static str {
        self.row(int)[usize::from(!int.signed)]
    }

    pub(crate) fn suffix(&self, int: IntType) -> String {
        let sign = if int.signed || int.rank < Rank::Int { "" } else { "u" };
        format!("{sign}{}", self.row(int)[2])
    }

    pub(crate) fn intrinsic(&self, intrinsic: Intrinsic) -> String {
        let listed = self.intrinsics.iter().find(|(known, _)| *known == intrinsic);
        listed.map_or_else(|| format!("@{}", intrinsic.name()), |(_, name)| (*name).to_owned())
    }
}
