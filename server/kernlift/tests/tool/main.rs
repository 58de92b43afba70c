//! The binary, used as a person or an editor uses it.

mod caches;
mod cancellation;
mod cc;
mod choosing;
mod client;
mod companion;
mod doctor;
mod each;
mod extract;
mod flags;
mod folder;
mod java;
mod lsp;
mod refusals;
mod rules;
mod scan;
mod settings;
mod sync;
mod translate;
mod tune;
mod verify;
mod wrappers;
