use clap::Parser;
use kernlift_loopgen::{Case, Surrounded};

/// Prints the random loop program of a seed, as a fixture.
#[derive(Parser)]
struct Arguments {
    /// Odd seeds give loops with a dependence, and even seeds loops without one
    seed: u64,
    /// Make a block of several statements
    #[arg(long)]
    block: bool,
    /// Make a loop whose iterations take different ways
    #[arg(long, conflicts_with_all = ["block", "surrounded"])]
    branching: bool,
    /// Make a loop over unions, packed structs, pointers to functions and the like
    #[arg(long, conflicts_with_all = ["block", "branching", "surrounded"])]
    typed: bool,
    /// Make a scan, a search or a loop with scratch memory
    #[arg(long, conflicts_with_all = ["block", "branching", "typed", "surrounded"])]
    passes: bool,
    /// Print the project of a loop in random surroundings instead
    #[arg(long, conflicts_with = "block")]
    surrounded: bool,
}

fn main() {
    let Arguments { seed, block, branching, typed, passes, surrounded } = Arguments::parse();
    if surrounded {
        let Surrounded { files, compiler, flags_at_extraction, flags_at_build, edit, .. } =
            Surrounded::new(seed);
        println!("Extracted with {flags_at_extraction:?}, and edited with {edit:?}.");
        println!("Built by {compiler} with {flags_at_build:?}.");
        files.iter().for_each(|(name, text)| print!("\n==> {name} <==\n{text}"));
        return;
    }
    let make = if block {
        Case::block
    } else if branching {
        Case::branching
    } else if typed {
        Case::typed
    } else if passes {
        Case::passes
    } else {
        Case::new
    };
    print!("{}", make(seed).fixture());
}
