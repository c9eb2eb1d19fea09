#!/bin/sh
# Makes the machines' image as docs/install.md does, but without booting it: make-image.sh ROOT PACKAGES RELEASE DISK
set -eu
root=$1
cp "$2"/azsync_*.deb "$2"/azburst-login_*.deb "$2"/azburst-node_*.deb "$root/tmp/"
chroot "$root" sh -ec 'dpkg --install /tmp/*.deb; rm /tmp/*.deb'
chroot "$root" azburst-image "$3"
mkfs.ext4 -q -d "$root" "$4" 4G
