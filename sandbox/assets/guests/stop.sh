#!/bin/sh
# Cuts the power of this host's guest, and closes the connection that in-guest keeps to it.
set -eu
[ -e /run/qemu.pid ] || exit 0
pid=$(cat /run/qemu.pid)
kill -KILL "$pid"
while [ -e "/proc/$pid" ]; do sleep 0.1; done
rm /run/qemu.pid
ssh -F none -o ControlPath=/run/guest.sock -O exit guest || true
