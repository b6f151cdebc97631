//! Lakeward's one binary: the command line, and the dashboard that it serves.

mod api;
mod cli;
mod web;

fn main() -> std::process::ExitCode {
    cli::run()
}
