#!/bin/sh
# Makes a guest's disk from a copy of the stock image: make-disk.sh ROLE ROOT PACKAGES RELEASE DISK
# What is done here would take minutes under emulation.
set -eu
role=$1 root=$2
mkdir "$root/srv/packages"
add() { for name; do cp "$packages/${name}_"*.deb "$root/srv/packages/"; done; }
packages=$3

case $role in
files)
    # It stays stock until its first boot is over.
    add azsync azburst-files
    ;;
login)
    # The packages' hooks are left to run under systemd.
    add azsync azburst-login azburst-controller
    chroot "$root" sh -ec 'dpkg --install /srv/debs/*.deb; dpkg --unpack /srv/packages/*; rm /srv/packages/*'
    ;;
machine | untuned-*)
    add azsync azburst-login azburst-node
    chroot "$root" sh -ec 'dpkg --install /srv/packages/*; rm /srv/packages/*'
    [ "$role" != machine ] || chroot "$root" azburst-image "$4"
    ;;
esac
# Or the first boot would bring the caches of libraries and devices up to date again.
touch "$root/etc/.updated" "$root/var/.updated"
mkfs.ext4 -q -d "$root" "$5" 4G
