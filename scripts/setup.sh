# Sourced by the other scripts. Goes to the project's folder, and installs what a build needs.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

CACHE="${XDG_CACHE_HOME:-$HOME/.cache}/ndkeep"
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$CACHE/target}"
export NDKEEP_EXECUTABLE="$CARGO_TARGET_DIR/debug/ndkeep"
VENV="$CACHE/venv"

install_system_packages() {
    if ! command -v cargo >/dev/null; then
        echo "ndkeep needs Rust 1.94 or later: see https://rustup.rs" >&2
        exit 1
    fi
    if ! command -v apt-get >/dev/null; then
        hash protoc ncgen cc pkg-config 2>/dev/null && pkg-config --exists netcdf hdf5 && return
        echo "Install a C compiler, pkg-config, protoc with its include files, and libnetcdf and libhdf5 with their" >&2
        echo "headers and tools. With Homebrew: brew install pkg-config protobuf netcdf hdf5" >&2
        exit 1
    fi
    local package missing=() as_root=()
    for package in gcc libc6-dev pkg-config protobuf-compiler libprotobuf-dev libnetcdf-dev libhdf5-dev netcdf-bin "$@"; do
        [[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

install_python_packages() {
    local requirements="${1:-tests/requirements.txt}" venv="${2:-$VENV}"
    cmp -s "$requirements" "$venv/requirements.txt" && return
    python3 -c 'import ensurepip' 2>/dev/null || install_system_packages python3-venv
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$requirements"
    cp "$requirements" "$venv/requirements.txt"
}

# Every script builds the same targets, because another choice changes features and compiles Lance again.
build() {
    [[ -x "$NDKEEP_EXECUTABLE" ]] || echo "The first build takes about 15 minutes on two cores." >&2
    cargo build --locked --workspace --all-targets
}

# Real files, independent checkers and fault scripts, which are not part of the project.
has_corpus() {
    export NDKEEP_SHARED="${NDKEEP_SHARED:-$PWD/../shared}"
    [[ -d "$NDKEEP_SHARED/corpus" ]] && return
    echo "There is no corpus in $NDKEEP_SHARED, so its checks did not run." >&2
    return 1
}
