#!/bin/bash
# Stands in for systemctl, which no sandbox host has. It starts burstd and the mover as their units say.
set -eu
unit=${*: -1}
unit=${unit%.service}

setting() { sed -n "s/^$1=//p" /usr/lib/systemd/system/burstd.service; }
as_user() { setpriv --reuid "$1" --regid "$1" --init-groups --no-new-privs "${@:2}"; }

# The process ids are those of this host's own namespace.
stop() {
    local pid
    pid=$(cat "$1")
    kill "$pid"
    while [ -e "/proc/$pid" ]; do sleep 0.1; done
}

# Appends the datagrams that reach the socket to the file.
listen() {
    [ ! -S "$1" ] || return 0
    mkdir -p "${1%/*}"
    # shellcheck disable=SC2016
    perl -MSocket -e 'umask 0; socket(S, AF_UNIX, SOCK_DGRAM, 0); bind(S, pack_sockaddr_un($ARGV[0])) or die;
        exit if fork; $| = 1; print "$m\n" while defined recv(S, $m, 65536, 0)' "$1" </dev/null &>>"$2"
}

start_burstd() {
    local user command credential
    user=$(setting User) credential=$(setting LoadCredential)
    read -ra command <<<"$(setting ExecStart)"
    listen /run/systemd/journal/socket /var/log/journal.txt
    listen /run/systemd/notify /run/notified
    : >/run/notified
    install -D -m400 -o "$user" "${credential#*:}" "/run/credentials/${credential%%:*}"
    # shellcheck disable=SC2016
    CREDENTIALS_DIRECTORY=/run/credentials NOTIFY_SOCKET=/run/systemd/notify as_user "$user" setsid -f \
        sh -c 'echo $$ >/tmp/burstd.pid; umask "$0"; exec "$@"' "$(setting UMask)" "${command[@]}" </dev/null &>>/var/log/journal.txt
    timeout 60 sh -c 'until grep -q READY=1 /run/notified; do sleep 0.1; done' || { cat /var/log/journal.txt && exit 1; }
}

start_mover() {
    local command unit_file=/usr/lib/systemd/system/azburst-mover.service
    compgen -G "$(sed -n 's/^ConditionPathExistsGlob=//p' $unit_file)" >/dev/null && [ ! -e /usr/bin/burstd ] && [ ! -e /tmp/mover.pid ] || return 0
    read -ra command <<<"$(sed -n 's/^ExecStart=//p' $unit_file)"
    # shellcheck disable=SC2016
    setsid -f sh -c 'echo $$ >/tmp/mover.pid; exec "$@"' sh "${command[@]}" </dev/null &>>/var/log/journal.txt
}

stop_mover() { [ ! -e /tmp/mover.pid ] || { stop /tmp/mover.pid && rm /tmp/mover.pid; }; }

case "$1 $unit" in
"start azburst-mover") start_mover ;;
"restart azburst-mover") stop_mover && start_mover ;;
"disable azburst-mover") stop_mover ;;
"enable burstd") start_burstd ;;
"try-restart burstd") [ ! -e /tmp/burstd.pid ] || { stop /tmp/burstd.pid && start_burstd; } ;;
"disable burstd") stop /tmp/burstd.pid && rm /tmp/burstd.pid ;;
"restart slurmctld")
    stop /var/lib/slurm/slurmctld.pid
    as_user slurm slurmctld </dev/null &>/dev/null
    timeout 60 sh -c 'until scontrol ping; do sleep 0.2; done'
    ;;
"try-restart slurmd") stop /run/slurmd.pid && slurmd </dev/null &>/dev/null ;;
"try-reload-or-restart ssh") kill -HUP "$(cat /run/sshd.pid)" ;;
"daemon-reload daemon-reload" | "enable azburst-mover" | "try-restart azjob-web" | "disable azjob-web") ;;
# No host has an NFS server.
*" azburst-files-expire" | "try-restart nfs-server") ;;
*) echo "the stand-in for systemctl cannot $*" >&2 && exit 1 ;;
esac
