#!/bin/bash
# Starts the programs, and loads the plugin, with only Rocky 8's loader and libraries: check-glibc.sh FOLDER_OF_PROGRAMS
set -euo pipefail
programs=$(realpath "$1")
cd "$(dirname "$0")/.."
prefix=$PWD/target/sysroot

if [ ! -e .cargo/config.toml ]; then
    echo "check-glibc: there is no sysroot. Run scripts/setup.sh --packages, and build again." >&2
    exit 1
fi

# Binding every symbol at the start also finds those without a version, which readelf would let pass.
on_old_glibc() {
    LD_BIND_NOW=1 "$prefix/root/lib64/ld-2.28.so" --inhibit-cache --library-path "$prefix/root/lib64:$prefix/lib" "$@" && return
    echo "check-glibc: that would fail on Rocky 8 too. See \"The sysroot\" in CONTRIBUTING.md." >&2
    exit 1
}

for program in azsync azjob burstd burst-node; do
    on_old_glibc "$programs/$program" --version >/dev/null
done

scripts/sysroot-cc.sh -x c - -o "$prefix/load-plugin" -ldl <<'END'
#include <dlfcn.h>
#include <error.h>
int main(int count, char **arguments) {
    void *plugin = dlopen(arguments[1], RTLD_NOW);
    if (!plugin || !dlsym(plugin, "slurm_spank_init")) error(1, 0, "%s", dlerror());
}
END
on_old_glibc "$prefix/load-plugin" "$programs/libspank_azburst.so"
echo "check-glibc: the programs and the plugin load on glibc 2.28"
