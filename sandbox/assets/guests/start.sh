#!/bin/sh
# Runs a guest on this host's network: start.sh HARDWARE_ADDRESS MEGABYTES DISK [QEMU_OPTION]...
# What it writes to DISK is lost with it, unless that is a stock one, which is its own.
# cloud-init's seed is the folder /seed.
set -eu
address=$1 megabytes=$2 disk=$3
shift 3
case $disk in */stock-*) snapshot=off ;; *) snapshot=on ;; esac
exec qemu-system-x86_64 -nodefaults -no-user-config -display none -serial stdio -pidfile /run/qemu.pid \
    -accel tcg -machine q35 -cpu Westmere -m "$megabytes" -device virtio-rng-pci \
    -kernel /guest/kernel -initrd /guest/initrd \
    -append 'root=/dev/vda rw console=ttyS0 quiet mitigations=off net.ifnames=0 no_timer_check tsc=reliable' \
    -drive "id=system,if=none,file=$disk,format=raw,snapshot=$snapshot" -device virtio-blk-pci,drive=system \
    -drive id=seed,if=none,driver=vvfat,dir=/seed,label=CIDATA,read-only=on -device virtio-blk-pci,drive=seed \
    -netdev tap,id=net,ifname=tap0,script=no,downscript=no -device "virtio-net-pci,netdev=net,mac=$address,romfile=" \
    "$@"
