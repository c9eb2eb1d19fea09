#!/bin/bash
# Installs what the build and the sandbox need on Debian or Ubuntu.
# With --packages, --tests, --lint or --base, it adds what those need.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v cargo >/dev/null; then
    echo "setup: cargo is not on PATH. Install Rust with rustup, then run this again." >&2
    exit 1
fi

packages=(
    build-essential libclang-dev pkg-config
    ca-certificates debian-archive-keyring iproute2 mmdebstrap python3-venv util-linux
)
tests=false
if [ "${1:-}" = --packages ]; then
    packages+=(rpm)
elif [ "${1:-}" = --base ]; then
    # The commits that the benchmarks race link libmunge.
    packages+=(libmunge-dev)
elif [ "${1:-}" = --tests ]; then
    tests=true
    packages+=(chromium chromium-driver e2fsprogs fonts-dejavu-core openssh-client rpm rsync shellcheck strace systemd)
fi

missing=()
for package in "${packages[@]}"; do
    if [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" != installed ]; then
        missing+=("$package")
    fi
done
if [ ${#missing[@]} -gt 0 ]; then
    echo "setup: installing ${missing[*]}"
    # One source that cannot be reached need not stop the install, which fails by itself if it must.
    scripts/as-root.sh apt-get update -qq || true
    scripts/as-root.sh env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
fi

# .cargo/config.toml is a link to the file that this writes last. So every cargo command in the checkout builds alike,
# whatever its environment, and without the sysroot cargo finds no settings and uses the system's glibc.
install_sysroot() {
    local host cpu platform
    host=$(rustc --print host-tuple) cpu=$(uname -m)
    platform=linux-${cpu/x86_64/64}
    command -v micromamba >/dev/null || return
    echo "setup: installing glibc 2.28 in target/sysroot"
    rm -rf target/sysroot
    micromamba create --quiet --yes --prefix "$PWD/target/sysroot" --override-channels --channel conda-forge --no-deps \
        "sysroot_$platform=2.28" "kernel-headers_$platform=4.18" libgcc-ng=8 || return
    ln -s "$cpu-conda-linux-gnu/sysroot" target/sysroot/root
    cat >target/sysroot/cargo.toml <<END
target.$host.linker = "scripts/sysroot-cc.sh"
env.CC_$host = { value = "scripts/sysroot-cc.sh", relative = true }
END
}
if [ ! -e .cargo/config.toml ] && ! install_sysroot && [ "${1:-}" = --packages ]; then
    echo "setup: make packages needs glibc 2.28, which micromamba gets from conda-forge." \
        "Install micromamba, or see docs/admins/building.md for how to do without." >&2
    exit 1
fi

if $tests && ! cmp -s tests/python/requirements.txt target/venv/requirements.txt; then
    echo "setup: installing Microsoft's Python SDK in target/venv"
    /usr/bin/python3 -m venv target/venv
    target/venv/bin/pip install --quiet --requirement tests/python/requirements.txt
    cp tests/python/requirements.txt target/venv/
fi

has_tool() { PATH=$PWD/target/tools/bin:$PATH command -v "$1" >/dev/null; }
if [ "${1:-}" = --lint ] && ! { has_tool bicep && has_tool cargo-deny; }; then
    if ! command -v micromamba >/dev/null; then
        echo "setup: make lint needs bicep and cargo-deny. Install both, or micromamba, which gets them." >&2
        exit 1
    fi
    echo "setup: installing Bicep and cargo-deny in target/tools"
    # Bicep's package asks for the whole .NET SDK, and for a later one than it runs on.
    micromamba create --quiet --yes --prefix "$PWD/target/tools" --channel conda-forge --no-deps \
        bicep=0.29 dotnet-runtime=8 cargo-deny=0.19
fi
