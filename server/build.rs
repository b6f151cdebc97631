//! Compiles the islands for the browser and leaves the bundle in `OUT_DIR`, for the binary to embed.
//!
//! Pages work without islands, so a toolchain that lacks the wasm target gets a warning and an empty
//! bundle, except in CI and with `LAKEWARD_REQUIRE_ISLANDS=1`. Clippy gets an empty bundle too. A
//! build script cannot tell `cargo check` from a build, so `LAKEWARD_SKIP_ISLANDS=1` asks for one.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use wasm_bindgen_cli_support::Bindgen;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const TARGET: &str = "wasm32-unknown-unknown";
const BUNDLE: [&str; 2] = ["lakeward.js", "lakeward_bg.wasm"];

fn main() -> Result<()> {
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let workspace = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..");
    for variable in ["LAKEWARD_SKIP_ISLANDS", "LAKEWARD_REQUIRE_ISLANDS", "RUSTC_WORKSPACE_WRAPPER", "CI"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    if is_debug() && env::var("TARGET")?.ends_with("-linux-gnu") {
        // Relocating an unoptimised binary takes a third of a short command's time, and tests run thousands.
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    let is_required = is_set("LAKEWARD_REQUIRE_ISLANDS") || is_set("CI");
    if is_clippy() || (is_set("LAKEWARD_SKIP_ISLANDS") && !is_required) {
        return write_empty_bundle(&out_dir);
    }

    let rustlib = sysroot()?.join("lib").join("rustlib");
    for path in ["app", "core/crates/model", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(path).display());
    }
    println!("cargo::rerun-if-changed={}", rustlib.display());

    if rustlib.join(TARGET).is_dir() {
        return generate_bundle(&compile_islands(&workspace, &out_dir)?, &out_dir);
    }
    let advice = format!("The {TARGET} target is missing. Add it with: rustup target add {TARGET}");
    if is_required {
        return Err(advice.into());
    }
    println!("cargo::warning=Building without live progress, drag selection and copy buttons. {advice}");
    write_empty_bundle(&out_dir)
}

fn write_empty_bundle(out_dir: &Path) -> Result<()> {
    Ok(BUNDLE.iter().try_for_each(|name| fs::write(out_dir.join(name), ""))?)
}

fn is_debug() -> bool {
    env::var("PROFILE").is_ok_and(|profile| profile == "debug")
}

fn is_clippy() -> bool {
    env::var("RUSTC_WORKSPACE_WRAPPER").is_ok_and(|wrapper| wrapper.contains("clippy-driver"))
}

fn is_set(variable: &str) -> bool {
    env::var(variable).is_ok_and(|value| !matches!(value.as_str(), "" | "0" | "false"))
}

fn sysroot() -> Result<PathBuf> {
    let output = Command::new(env::var("RUSTC")?).args(["--print", "sysroot"]).output()?;
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

fn compile_islands(workspace: &Path, out_dir: &Path) -> Result<PathBuf> {
    // The outer build holds the lock on its own folder. This one lies beside `debug` and `release`,
    // so that builds, checks and tests share one compilation.
    let profile_dir = out_dir.ancestors().find(|dir| dir.ends_with("build")).and_then(Path::parent);
    let target_dir = profile_dir.and_then(Path::parent).unwrap_or(out_dir).join("islands");
    let profile = if is_debug() { "wasm-dev" } else { "wasm" };
    let status = Command::new(env::var("CARGO")?)
        .current_dir(workspace)
        .args(["rustc", "--package", "lakeward-app", "--lib", "--crate-type", "cdylib", "--features", "hydrate"])
        .args(["--target", TARGET, "--profile", profile, "--target-dir"])
        .arg(&target_dir)
        .env("CARGO_BUILD_BUILD_DIR", &target_dir)
        // These are meant for the host: its code generation flags, and its wrapper.
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err("The islands did not compile for the browser; the errors are above.".into());
    }
    Ok(target_dir.join(TARGET).join(profile).join("lakeward_app.wasm"))
}

fn generate_bundle(wasm: &Path, out_dir: &Path) -> Result<()> {
    let compiled = fs::metadata(wasm)?.modified()?;
    let is_current = |name: &&str| {
        let file = fs::metadata(out_dir.join(name));
        file.is_ok_and(|file| file.len() > 0 && file.modified().is_ok_and(|generated| generated > compiled))
    };
    // Most edits in the app touch only pages, which the browser build leaves out.
    if !BUNDLE.iter().all(is_current) {
        Bindgen::new().input_path(wasm).out_name("lakeward").web(true)?.typescript(false).generate(out_dir)?;
    }
    Ok(())
}
