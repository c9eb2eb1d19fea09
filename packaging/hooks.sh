#!/bin/sh
# What dpkg and rpm run for a package that has a unit. build.sh adds the line that calls one of these.
set -e

has_systemd() { [ -d /run/systemd/system ]; }

# A first installation starts nothing. After an upgrade, the new burstd adopts the old one's machines.
after_install() {
    if has_systemd; then
        systemctl daemon-reload
        systemctl try-restart "$1" || echo "$1 did not start again. See: journalctl -u $1" >&2
    fi
}

# /etc/azburst and /var/lib/azburst stay, even at a purge: slurm.conf may still name the power-save
# programs, and the ledger is the site's record.
before_removal() {
    if [ "$1" = burstd.service ] && burstd status --json 2>/dev/null | grep -q '"vm":'; then
        echo "burstd has machines, which would bill for ever without it." >&2
        echo "Run 'burstd purge QUEUE' for each queue, and wait until 'burstd status' shows none." >&2
        exit 1
    fi
    if has_systemd; then
        systemctl disable --now "$1" || true
    fi
}
