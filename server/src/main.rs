//! Lakeward's one binary: the command line, and the dashboard that it serves.

mod api;
mod cli;
mod web;
mod webhooks;

/// Manifests and small files mean many short-lived allocations, at which the system's allocator is slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::run()
}
