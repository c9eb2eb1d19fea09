#!/bin/bash
# Compiles the Azure template, with no warning allowed, and checks the dependencies' licences and sources.
set -euo pipefail
cd "$(dirname "$0")/.."

# setup.sh puts both tools here where it can. Bicep is a .NET program.
tools=$PWD/target/tools
if [ -d "$tools" ]; then
    export PATH=$tools/bin:$PATH CONDA_PREFIX=$tools DOTNET_ROOT=$tools/lib/dotnet DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
fi
has() {
    command -v "$1" >/dev/null && return
    echo "check-packaging: NOT CHECKED. Install $1, or micromamba, with which setup.sh gets it." >&2
    return 1
}

if has bicep; then
    if ! said=$(bicep build-params packaging/azure/site.bicepparam --no-restore --stdout 2>&1 >/dev/null) || [ -n "$said" ]; then
        echo "$said" >&2
        exit 1
    fi
fi
if has cargo-deny; then
    cargo deny --locked check --deny warnings bans licenses sources
fi
