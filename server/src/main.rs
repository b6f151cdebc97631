//! Lakeward's one binary: the command line, and the dashboard that it serves.

mod api;
mod cli;
mod web;
mod webhooks;

/// Manifests and small files mean many short-lived allocations, at which the system's allocator is slow.
/// A server's threads come and go while what they cached stays, and with mimalloc its memory then keeps growing.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    cli::run()
}
