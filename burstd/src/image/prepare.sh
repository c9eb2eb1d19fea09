#!/bin/bash
# Turns a stock VM into the machines' image: prepare.sh SLURM_RELEASE BIN_DIR ADMIN_USER
# It runs in a folder with packages/, and perhaps slurm/ and script.
set -euo pipefail
shopt -s nullglob
release=$1 bin_dir=$2 admin=$3
export DEBIAN_FRONTEND=noninteractive

step() { printf '\nazburst-step: %s\n' "$1"; }
has() { command -v "$1" >/dev/null; }

step "finishing its first boot"
# Its exit code also tells of warnings that do not matter here.
! has cloud-init || cloud-init status --wait || true

step "installing the packages"
if has apt-get; then kind=deb; else kind=rpm; fi
ours=(./packages/*."$kind") slurm=(./slurm/*."$kind")
if [ ${#ours[@]} -eq 0 ]; then
    echo "This system installs .$kind packages, and it was given none." >&2
    exit 1
elif [ $kind = deb ]; then
    # They would take apt's locks at a random time after the boot.
    [ ! -d /run/systemd/system ] || systemctl stop apt-daily.timer apt-daily-upgrade.timer || true
    apt-get update || echo "The lists of packages cannot be fetched. If more fails, look at the proxy or the NAT gateway."
    apt-get -o DPkg::Lock::Timeout=600 install --yes --no-install-recommends "${ours[@]}" "${slurm[@]}"
else
    # Slurm's packages need some of EPEL's.
    [ ${#slurm[@]} -eq 0 ] || dnf install --assumeyes epel-release || true
    dnf install --assumeyes "${ours[@]}" "${slurm[@]}"
fi

if [ -e script ]; then
    step "running your script"
    chmod 700 script
    ./script
fi

step "running azburst-image"
azburst-image "$release" "$bin_dir"

# Each machine must get an identity, keys and an admin of its own, and run its own customData.
step "deprovisioning itself"
if [ $kind = deb ]; then apt-get clean; else dnf clean all; fi
! has waagent || waagent -force -deprovision+user
! getent passwd "$admin" >/dev/null || userdel --force --remove "$admin"
! has cloud-init || cloud-init clean --logs
rm -f /etc/ssh/ssh_host_* /etc/sudoers.d/90-cloud-init-users /var/lib/systemd/random-seed /var/lib/dbus/machine-id
[ ! -e /etc/machine-id ] || : >/etc/machine-id
