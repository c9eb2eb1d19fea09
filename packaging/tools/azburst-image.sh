#!/bin/bash
# Turns a stock Ubuntu, Debian or AlmaLinux VM into the machines' image, so that a boot downloads nothing.
set -euo pipefail
umask 022

fail() { echo "azburst-image: $1" >&2 && exit 1; }
has() { command -v "$1" >/dev/null; }

if ! [[ ${1:-} =~ ^[0-9]+\.[0-9]+(\.[0-9]+)?$ ]]; then
    cat >&2 <<END
Usage: azburst-image SLURM_RELEASE [BIN_DIR]

\`burstd image\` runs this for you. To make an image by other means, run it as root, last of all, on
the VM that is to be captured. SLURM_RELEASE is the controller's, such as 24.11.

If the distribution has another, install the site's own slurmd and client packages first.
If those are not on PATH, give the folder with their srun, which is slurm.bin_dir in azburst.yaml.
END
    exit 2
fi
[ "$EUID" -eq 0 ] || fail "run this as root"
[ -z "${2:-}" ] || PATH=$2/../sbin:$2:$PATH
release=$(cut -d. -f1,2 <<<"$1")
# It deletes the munge key, which would be the end of a host of the site's.
if [ -e /etc/azburst/azburst.yaml ] || [ -e /run/slurm/conf/slurm.conf ] ||
    [ -e /etc/slurm/slurm.key ] || [ -e /etc/slurm/slurm.jwks ] ||
    { [ -e /etc/slurm/slurm.conf ] && [ -S /run/munge/munge.socket.2 ]; }; then
    fail "this host is part of a cluster. Run this on a new VM"
fi

# A job brings its owner's LANG with it, and without that locale it would sort and read text otherwise.
install_packages() {
    local missing=()
    if has apt-get; then
        has munged || missing+=(munge)
        has slurmd || missing+=(slurmd)
        has srun || missing+=(slurm-client)
        has mdadm || missing+=(mdadm)
        has mkfs.ext4 || missing+=(e2fsprogs)
        has mount.nfs || missing+=(nfs-common)
        [ -e /etc/profile.d/modules.sh ] || [ -e /etc/profile.d/lmod.sh ] || missing+=(environment-modules)
        [ -d /usr/lib/locale/en_US.utf8 ] || missing+=(locales-all)
        [ ${#missing[@]} -gt 0 ] || return 0
        apt-get update
        DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install --yes --no-install-recommends "${missing[@]}"
    else
        dnf install --assumeyes munge mdadm e2fsprogs nfs-utils glibc-all-langpacks
        [ -e /etc/profile.d/modules.sh ] || dnf install --assumeyes environment-modules
        has slurmd || { dnf install --assumeyes epel-release && dnf install --assumeyes slurm slurm-slurmd; }
    fi
}
install_packages

installed=$(slurmd -V | awk '{ print $NF }')
[[ $installed == "$release".* ]] ||
    fail "slurmd here is $installed, and the controller has $release. Give this VM the site's own Slurm packages first"
burst-node --version >/dev/null || fail "burst-node does not run. Install azburst-node"

# burst-node starts munged and slurmd, once it has the key and the homes. The rest would look for
# updates or tend the disks at each boot, or crawl the homes. Masking needs no running systemd.
mkdir -p /etc/systemd/system
for unit in munge.service slurmd.service slurmctld.service unattended-upgrades.service apt-daily.timer \
    apt-daily-upgrade.timer motd-news.timer dnf-makecache.timer dnf-automatic.timer plocate-updatedb.timer \
    mlocate-updatedb.timer man-db.timer dpkg-db-backup.timer fstrim.timer e2scrub_all.timer e2scrub_reap.service \
    ModemManager.service; do
    ln -sf /dev/null "/etc/systemd/system/$unit"
done
# Slurm reaches each machine on ports that the subnet's rules already guard.
[ ! -e /usr/lib/systemd/system/firewalld.service ] || ln -sf /dev/null /etc/systemd/system/firewalld.service

mkdir -p /etc/systemd/system/multi-user.target.wants /etc/cloud/cloud.cfg.d
ln -sf /usr/lib/systemd/system/azburst-{early,rebooted}.service /etc/systemd/system/multi-user.target.wants/
cat >/etc/cloud/cloud.cfg.d/99-azburst.cfg <<END
package_update: false
package_upgrade: false
no_ssh_fingerprints: true
ssh: {emit_keys_to_console: false}
END

if has selinuxenabled && selinuxenabled; then
    setsebool -P use_nfs_home_dirs on
fi

# Each machine is given the cluster's key, and a slurm.conf of its own would win over the controller's.
rm -f /etc/munge/munge.key /etc/slurm/slurm.conf
install -d /etc/azburst /var/log/slurm /var/spool/slurmd /var/lib/slurm/slurmd
echo "The image is ready, with slurmd $installed. Deprovision and capture it now."
