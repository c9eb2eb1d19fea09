#!/bin/sh
# What dpkg and rpm run for a package that has units. build.sh adds the line that calls one of these.
set -e

has_systemd() { [ -d /run/systemd/system ]; }

# A first installation starts only what waits for its set-up. After an upgrade, the new burstd adopts the old one's machines.
after_install() {
    if has_systemd; then
        systemctl daemon-reload
        for unit; do
            action=try-restart
            # These stay off where they are masked, and until the host has joined.
            case $unit in
            azburst-mover.service | azburst-files-*.service) systemctl enable "$unit" && action=restart ;;
            esac
            systemctl $action "$unit" || echo "$unit did not start again. See: journalctl -u $unit" >&2
        done
    fi
}

# /etc/azburst and /var/lib/azburst stay, even at a purge: slurm.conf may still name the power-save
# programs, and the ledger is the site's record.
before_removal() {
    if [ "$1" = burstd.service ] && burstd status --json 2>/dev/null | grep -q '"vm":'; then
        echo "burstd has machines, which would go on billing for a while without it." >&2
        echo "Run 'burstd purge QUEUE' for each queue, and wait until 'burstd status' shows none." >&2
        exit 1
    fi
    if has_systemd; then
        for unit; do systemctl disable --now "$unit" || true; done
    fi
}
