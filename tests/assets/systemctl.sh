#!/bin/bash
# Stands in for systemctl, which no sandbox host has. It starts azburst's services as their units say.
set -eu
# A test writes this file to stand for an older systemd.
release=$(cat /etc/systemd/release 2>/dev/null || echo 252)
[ "$1" != --version ] || exec echo "systemd $release ($release-1)"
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
    [ "$release" -lt 247 ] || install -D -m400 -o "$user" "${credential#*:}" "/run/credentials/${credential%%:*}"
    # shellcheck disable=SC2016
    CREDENTIALS_DIRECTORY=/run/credentials NOTIFY_SOCKET=/run/systemd/notify as_user "$user" setsid -f \
        sh -c 'echo $$ >/tmp/burstd.pid; umask "$0"; exec "$@"' "$(setting UMask)" "${command[@]}" </dev/null &>>/var/log/journal.txt
    timeout 60 sh -c 'until grep -q READY=1 /run/notified; do sleep 0.1; done' || { cat /var/log/journal.txt && exit 1; }
}

start_plain() {
    local command unit_file=/usr/lib/systemd/system/$unit.service
    compgen -G "$(sed -n 's/^ConditionPathExists[Glob]*=\//\//p' "$unit_file")" >/dev/null && [ ! -e /usr/bin/burstd ] && [ ! -e "$pid_file" ] || return 0
    read -ra command <<<"$(sed -n 's/^ExecStart=//p' "$unit_file")"
    # shellcheck disable=SC2016
    setsid -f sh -c 'echo $$ >"$0"; exec "$@"' "$pid_file" "${command[@]}" </dev/null &>>/var/log/journal.txt
    until [ -s "$pid_file" ]; do sleep 0.1; done
}

stop_ours() { [ ! -e "$pid_file" ] || { stop "$pid_file" && rm "$pid_file"; }; }

pid_file=/tmp/$unit.pid
case $unit in
slurmctld) pid_file=/var/lib/slurm/slurmctld.pid ;;
slurmd) pid_file=/run/slurmd.pid ;;
esac
is_active() { [ -e "$pid_file" ] && [ -e "/proc/$(cat "$pid_file")" ]; }

case "$1 $unit" in
"start azburst-mover" | "start azburst-files-accounts") start_plain ;;
"restart azburst-mover" | "restart azburst-files-accounts") stop_ours && start_plain ;;
"try-restart azburst-mover") ! is_active || { stop_ours && start_plain; } ;;
"reload-or-restart burstd") if is_active; then kill -HUP "$(cat "$pid_file")"; else start_burstd; fi ;;
"try-restart burstd") ! is_active || { stop_ours && start_burstd; } ;;
"restart slurmctld")
    ! is_active || stop "$pid_file"
    # A test makes this file to have slurmctld meet a line that it cannot read.
    [ ! -e /etc/slurm/refuse-azburst ] || [ ! -e /etc/slurm/azburst.conf ] || {
        cp /etc/slurm/azburst.conf /tmp/azburst.conf && echo NoSuchKey=1 >>/etc/slurm/azburst.conf
        trap 'cp /tmp/azburst.conf /etc/slurm' EXIT
    }
    as_user slurm slurmctld </dev/null &>/dev/null
    timeout 60 sh -c 'until scontrol ping; do sleep 0.2; done'
    ;;
"restart slurmd") stop "$pid_file" && slurmd </dev/null &>/dev/null && timeout 60 sh -c "until [ -s $pid_file ]; do sleep 0.1; done" ;;
"try-reload-or-restart ssh") kill -HUP "$(cat /run/sshd.pid)" ;;
# No host has an NFS server.
*" azburst-files-expire" | "try-restart nfs-server") ;;
"is-active "*) is_active ;;
"stop "* | "disable "*) stop_ours ;;
"daemon-reload daemon-reload" | "enable "* | "try-restart azjob-web") ;;
*) echo "the stand-in for systemctl cannot $*" >&2 && exit 1 ;;
esac
