#!/bin/sh
# Builds what guests need: build.sh SUITE FOLDER <HOSTS_FILE
# FOLDER/stock stands for a stock cloud image. FOLDER/emulator has QEMU, and that image's kernel.
set -eu
suite=$1 stock=$2/stock emulator=$2/emulator
hosts=$(cat)
mkdir "$2"

debian() {
    mmdebstrap --variant=apt --mode=root --dpkgopt=force-unsafe-io \
        --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' "$@"
}

debian --include=qemu-system-x86,openssh-client,iproute2,mount "$suite" "$emulator" &
emulator_job=$!

# The file server's first boot installs packages, and has no route to a mirror. So the image carries them.
# shellcheck disable=SC2016
debian --include=systemd-sysv,udev,dbus,cloud-init,openssh-server,sudo,iproute2,procps,tzdata,ca-certificates \
    --include=linux-image-cloud-amd64,e2fsprogs,xfsprogs,mdadm,libnss-myhostname \
    --include=munge,slurmd,slurm-client,nfs-common,environment-modules,locales-all,openmpi-bin,busybox-static \
    --dpkgopt='path-exclude=/usr/lib/locale/*_*' --dpkgopt='path-include=/usr/lib/locale/en_US*' \
    --essential-hook='mkdir -p "$1/etc/initramfs-tools/conf.d"' \
    --essential-hook='printf "MODULES=list\nBUSYBOX=n\n" >"$1/etc/initramfs-tools/conf.d/guest"' \
    --dpkgopt='path-exclude=/usr/share/initramfs-tools/*/mdadm' \
    --essential-hook='echo virtio_blk >"$1/etc/initramfs-tools/modules"' \
    --customize-hook='mkdir -p "$1/srv/debs/partial"' \
    --customize-hook='chroot "$1" apt-get -y -d -o Dir::Cache::Archives=/srv/debs --no-install-recommends install nfs-kernel-server rsync' \
    "$suite" "$stock"
wait $emulator_job

for deb in "$stock"/srv/debs/*.deb; do
    dpkg-deb --field "$deb"
    printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' \
        "$(basename "$deb")" "$(stat -c %s "$deb")" "$(sha256sum <"$deb" | cut -d' ' -f1)"
done >"$stock/srv/debs/Packages"
rm -f "$stock"/etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/srv/debs ./' >"$stock/etc/apt/sources.list"
echo 'APT::Install-Recommends "false";' >"$stock/etc/apt/apt.conf.d/guest"

# Apptainer, and a small container in place of one from a registry.
micromamba create --quiet --yes --always-copy --channel conda-forge \
    --prefix "$stock/opt/apptainer" --relocate-prefix /opt/apptainer apptainer=1.4
rm -rf "$stock/opt/apptainer/include" "$stock"/opt/apptainer/lib/*.a "$stock/opt/apptainer/libexec/cni"
for tool in apptainer squashfuse squashfuse_ll unsquashfs; do ln -s "/opt/apptainer/bin/$tool" "$stock/usr/local/bin/"; done
mkdir -p "$stock/srv/container/bin" "$stock/srv/container/etc"
cp "$stock/usr/bin/busybox" "$stock/srv/container/bin/"
for tool in sh cat; do ln -s busybox "$stock/srv/container/bin/$tool"; done
echo 'NAME="A small container"' >"$stock/srv/container/etc/os-release"
mount --bind "$stock" "$stock"
mount -t proc proc "$stock/proc"
chroot "$stock" env PATH=/opt/apptainer/bin:/usr/bin apptainer build /srv/small.sif /srv/container
umount --recursive "$stock"

# Left to itself, cloud-init would look for every cloud's metadata service.
cat >"$stock/etc/cloud/cloud.cfg.d/00-guest.cfg" <<END
datasource_list: [NoCloud, None]
ssh_genkeytypes: [ed25519]
locale: false
resize_rootfs: false
growpart: {mode: 'off'}
END
: >"$stock/etc/resolv.conf"
echo "$hosts" >"$stock/etc/hosts"
sed -i 's/^hosts:.*/hosts: files myhostname/' "$stock/etc/nsswitch.conf"
echo '/dev/vda / ext4 defaults 0 0' >"$stock/etc/fstab"
rm -f "$stock/etc/munge/munge.key" "$stock"/etc/ssh/ssh_host_*
chroot "$stock" systemctl enable systemd-networkd
# Under emulation, each thing that a boot does costs seconds.
chroot "$stock" systemctl disable munge slurmd apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer
chroot "$stock" systemctl mask getty.target systemd-binfmt.service nfs-blkmap.service systemd-logind.service
mkdir -p "$stock/etc/systemd/system-generators"
for generator in ssh gpt-auto sysv hibernate-resume tpm2 getty rc-local system-update; do
    ln -s /dev/null "$stock/etc/systemd/system-generators/systemd-$generator-generator"
done
# The names that Azure's own rules give a data disk, on a size with SCSI disks and on one with NVMe.
cat >"$stock/etc/udev/rules.d/99-guest.rules" <<END
SUBSYSTEM=="block", ATTR{serial}=="scsi", SYMLINK+="disk/azure/scsi1/lun0"
SUBSYSTEM=="block", ATTR{serial}=="nvme", SYMLINK+="disk/azure/data/by-lun/0"
# And the name that systemd's give a local NVMe disk.
SUBSYSTEM=="block", ATTR{serial}=="local?", SYMLINK+="disk/by-id/nvme-Microsoft_NVMe_Direct_Disk_v2_%s{serial}"
END

mkdir -p "$emulator/guest" "$emulator/dev/net" "$stock/root/.ssh"
mknod "$emulator/dev/net/tun" c 10 200
chroot "$emulator" ssh-keygen -q -t ed25519 -N '' -C sandbox -f /guest/key
cp "$emulator/guest/key.pub" "$stock/root/.ssh/authorized_keys"
mv "$stock"/boot/vmlinuz-* "$emulator/guest/kernel"
mv "$stock"/boot/initrd.img-* "$emulator/guest/initrd"
