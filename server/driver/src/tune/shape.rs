//! What can be chosen about a kernel, and the words for it that the runtime reads.

use std::fmt;

/// What can be chosen about a kernel's launches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freedom {
    #[default]
    Fixed,
    /// On a CPU, the chunks for each core.
    Chunks,
    /// On a GPU, the threads in a group, along one axis or two.
    Line,
    Plane,
    /// On a GPU, the threads that share a tile, whose size follows from that.
    Tiles,
}

/// The runtime chooses what is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub size: Option<(u32, u32)>,
    /// How many rounds of an innermost loop go together.
    pub rounds: Option<u32>,
}

impl Freedom {
    pub fn shapes(self) -> Vec<Shape> {
        let lines = |lengths: &[u32]| Vec::from_iter(lengths.iter().map(|&x| (x, 1)));
        let sizes = match self {
            Freedom::Fixed => Vec::new(),
            Freedom::Chunks => lines(&[1, 2, 4, 32, 128]),
            Freedom::Line => lines(&[32, 64, 128, 256, 512]),
            Freedom::Tiles => lines(&[32, 64, 128, 256]),
            Freedom::Plane => {
                let planes = vec![(8, 8), (16, 16), (32, 2), (32, 4), (32, 8), (32, 16), (64, 4)];
                [planes, lines(&[128, 256, 512])].concat()
            }
        };
        sizes.into_iter().map(|size| Shape { size: Some(size), rounds: None }).collect()
    }
}

impl Shape {
    pub fn unrollings(self) -> Vec<Shape> {
        [1, 2, 4, 8].map(|rounds| Shape { rounds: Some(rounds), ..self }).into()
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if *self == Shape::default() {
            return write!(out, "default");
        }
        self.size.iter().try_for_each(|(x, y)| write!(out, "{x}x{y}"))?;
        self.rounds.iter().try_for_each(|rounds| write!(out, "u{rounds}"))
    }
}
