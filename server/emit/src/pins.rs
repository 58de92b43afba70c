//! What pins need in a generated header, outside the guard's macro.

use itertools::Itertools;
use kernlift_ir::{Convention, Dialect, Footprint, Pin};

use crate::text::{Lines, literal};

/// The lines for a pin that stand before the guard's macro.
pub fn above_macro(pin: &Pin) -> Lines {
    let text = match pin {
        Pin::Condition { name, holds } => format!(
            "#if !({holds})\n#error \"kernlift: {name} has changed since the kernel was generated\"\n#endif"
        ),
        Pin::NoDevice(dialect) => {
            let feature = dialect.feature().unwrap_or_default();
            let (declaration, count) = match dialect {
                Dialect::OpenAcc => {
                    ("#include <openacc.h>", "acc_get_num_devices(acc_device_not_host)")
                }
                _ => ("int omp_get_num_devices(void);", "omp_get_num_devices()"),
            };
            let define = format!("#define KERNLIFT_NO{feature}_DEVICE");
            format!(
                "/* If the compiler has a device of its own, the data may be there, and the work is left to it. */\n\
                 #ifdef {feature}\n{declaration}\n{define} ({count} == 0)\n#else\n{define} 1\n#endif"
            )
        }
        Pin::Linked(symbol) => format!("extern const char {symbol} __attribute__((__weak__));"),
        _ => String::new(),
    };
    text.lines().map(str::to_owned).collect()
}

/// The branches of the header's `#if` in which `call` declines, as the platform is not the kernel's.
pub fn other_platforms(footprint: &Footprint, kernel: &str, call: &str) -> String {
    let branches = footprint.pins.iter().filter_map(|pin| {
        let (name, holds) = match pin {
            Pin::Platform { name, holds } => (name.clone(), holds.clone()),
            Pin::Functions(names) => (
                names.join(" or "),
                names.iter().map(|name| format!("!defined({name})")).join(" && "),
            ),
            _ => return None,
        };
        let message = format!(
            "kernlift: {kernel} stays on the CPU, as {name} is not what its kernel was made for"
        );
        Some(format!(
            "#elif !({holds})\n#pragma message({})\n#define {call} 0\n",
            literal(&message)
        ))
    });
    branches.format("").to_string()
}

/// A block's host code is compiled with the kernel's file, which need not get the flags of the source.
pub fn in_block(footprint: &Footprint) -> Vec<String> {
    let tests = footprint.pins.iter().filter_map(|pin| match pin {
        Pin::Convention(Convention::Char { signed }) => Some(if *signed { "==" } else { "<" }),
        _ => None,
    });
    let lines = tests.flat_map(|relation| {
        [
            format!("if (CHAR_MIN {relation} 0) /* char is not as it is in the source */"),
            "    return 0;".to_owned(),
        ]
    });
    lines.collect()
}
