# shellcheck shell=bash
# Sourced by the other scripts: finds a Rust toolchain and builds Lakeward with it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/lakeward
wasm_target=wasm32-unknown-unknown
fallback_rust=1.96.0

say() { printf '%s\n' "$*" >&2; }

die() {
    say "error: $*"
    exit 1
}

has() { command -v "$1" >/dev/null; }

has_wasm_target() {
    has rustc && [[ -d $(rustc --print sysroot)/lib/rustlib/$wasm_target/lib ]]
}

# Puts a toolchain that can compile for the browser on PATH, or returns 1.
find_wasm_target() {
    has_wasm_target && return
    local prefix=$cache/rust-$fallback_rust
    local standard_library=$prefix/lib/rustlib/$wasm_target
    if [[ ! -d $standard_library ]] && has micromamba; then
        say "Installing Rust $fallback_rust with the $wasm_target target into $prefix"
        micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
            "rust=$fallback_rust" "rust-std-$wasm_target=$fallback_rust" >&2 || say "micromamba could not install it."
    fi
    if [[ -d $standard_library ]]; then
        export PATH=$prefix/bin:$PATH
    elif has rustup; then
        # macOS has no timeout command, and perl is everywhere.
        perl -e 'alarm shift; exec @ARGV' 120 rustup target add "$wasm_target" >&2 || say "rustup could not add it."
    fi
    has_wasm_target
}

# Gives each compiler its own target folder, outside the checkout.
choose_target_folder() {
    has cargo || die "Rust is not installed. Install Rust 1.95 or later, or micromamba, and run this again."
    local folder=${CARGO_TARGET_DIR:-$cache/target-$(rustc --version | cut -d' ' -f2)}
    mkdir -p "$folder"
    CARGO_TARGET_DIR=$(cd "$folder" && pwd -P)
    export CARGO_TARGET_DIR

    # Cargo compares modification times and ignores where the workspace lies, so it would take
    # another checkout's newer artifacts for ours. Dependencies stay built.
    local stamp=$CARGO_TARGET_DIR/lakeward-checkout
    if [[ ! -f $stamp || $(<"$stamp") != "$root" ]]; then
        find "$root" \( -name .git -o -name node_modules -o -name target -o -path "$CARGO_TARGET_DIR" \) -prune \
            -o -name '*.rs' -exec touch {} +
        printf '%s\n' "$root" >"$stamp"
    fi
}

build_lakeward() {
    (cd "$root" && cargo build --locked --workspace) || return
    export LAKEWARD_BIN=$CARGO_TARGET_DIR/debug/lakeward
}
