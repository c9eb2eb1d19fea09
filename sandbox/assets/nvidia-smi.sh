#!/bin/sh
# Stands in for NVIDIA's program on a machine with dummy GPUs. It knows only --list-gpus.
[ "$*" = --list-gpus ] || exit 2
for device in /dev/nvidia[0-9]*; do
    [ -e "$device" ] || { echo 'No devices were found' && exit 6; }
    echo "GPU ${device#/dev/nvidia}: Dummy (UUID: GPU-00000000-0000-0000-0000-000000000000)"
done
