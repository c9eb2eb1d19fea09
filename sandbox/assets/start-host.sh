#!/bin/sh
# The first process of a host, in new namespaces: start-host.sh NAME ROOT [SOURCE TARGET]...
# It binds each SOURCE at TARGET, leaves the rest of the machine behind, and says its process id.
set -eu
read -r pid _ </proc/self/stat
name=$1
cd "$2"
shift 2
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
mount -t tmpfs shm dev/shm
while [ $# -gt 0 ]; do
    mount --bind "$1" ".$2"
    shift 2
done
pivot_root . mnt
umount --lazy /mnt
echo "$name" >/proc/sys/kernel/hostname
echo "$pid"
# With SIGCHLD ignored the kernel reaps orphans, which is all that a first process has to do.
exec env --ignore-signal=CHLD sleep infinity >/dev/null 2>&1
