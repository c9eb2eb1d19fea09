#!/bin/bash
# Compiles the Azure template, with no warning allowed, and checks the dependencies' licences and sources.
set -euo pipefail
cd "$(dirname "$0")/.."

# `setup.sh --lint` puts both tools here, unless they are on PATH. Bicep is a .NET program.
tools=$PWD/target/tools
if [ -d "$tools" ]; then
    export PATH=$tools/bin:$PATH CONDA_PREFIX=$tools DOTNET_ROOT=$tools/lib/dotnet DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
fi
for tool in bicep cargo-deny; do
    if ! command -v "$tool" >/dev/null; then
        echo "check-packaging: $tool is missing. Install it, or run scripts/setup.sh --lint." >&2
        exit 1
    fi
done

if ! said=$(bicep build-params packaging/azure/site.bicepparam --no-restore --stdout 2>&1 >/dev/null) || [ -n "$said" ]; then
    echo "$said" >&2
    exit 1
fi
cargo deny --locked check --deny warnings bans licenses sources
