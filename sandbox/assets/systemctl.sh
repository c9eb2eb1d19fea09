#!/bin/bash
# Stands in for systemctl on a machine that is not a guest. It runs a unit's command as the unit says.
set -eu
# The supervisor finds this file, and ends this one host.
[ "$*" != poweroff ] || exec touch /run/powered-off

unit=${*: -1}
[ -e "/usr/lib/systemd/system/$unit" ] || { echo "Unit $unit not found." >&2 && exit 5; }

setting() { sed -n "s/^$1=//p" "/usr/lib/systemd/system/$unit"; }

run() {
    local user folder environment log command
    user=$(setting User) folder=$(setting RuntimeDirectory) environment=$(setting EnvironmentFile) log=$(setting StandardOutput)
    [ -z "$folder" ] || install -d -o "${user:-root}" "/run/$folder"
    set -a
    # shellcheck disable=SC1090
    [ -z "$environment" ] || . "$environment"
    eval "command=($(setting ExecStart))"
    echo $BASHPID >"/run/$unit.pid"
    exec setpriv --reuid "${user:-root}" --regid "${user:-root}" --init-groups "${command[@]}" </dev/null &>>"${log#append:}"
}

case $* in
"start "*.target) ;;
"start --wait $unit") run ;;
"start $unit") run & ;;
"kill --signal=KILL $unit") kill -KILL "$(cat "/run/$unit.pid")" ;;
*) echo "the stand-in for systemctl cannot $*" >&2 && exit 1 ;;
esac
