#!/bin/sh
# Compiles and links against the glibc 2.28 and the libgcc_s 8 in target/sysroot, which are what Rocky 8 has.
prefix=${0%/*}/../target/sysroot
root=$prefix/root

# Debian's gcc looks in the system's own folders before the sysroot's, unless -B and -L name those.
exec cc --sysroot="$root" -B"$root/usr/lib64" -L"$root/usr/lib64" -L"$prefix/lib" "$@"
