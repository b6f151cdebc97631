//! Hudi tables, staged file by file or written by Spark, as core sees them.

#![allow(clippy::unwrap_used, clippy::panic, clippy::disallowed_methods, reason = "tests stage and damage files")]

mod archive;
mod corpus;
mod health;
mod noticing;
mod plans;
mod schemas;
mod slices;
mod staged;
mod timeline;
