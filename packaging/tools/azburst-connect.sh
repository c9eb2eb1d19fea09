#!/bin/bash
# Lets this host's users reach the file servers, and prints the line with which those can trust it.
set -euo pipefail
umask 022

fail() { echo "azburst-connect: $1" >&2 && exit 1; }

if [ $# -eq 0 ] || [[ $1 == -* ]]; then
    cat >&2 <<END
Usage: azburst-connect FILE_SERVER... >>hosts.trust

Run it as root on the controller and on each login node, naming every file server as
home.server in azburst.yaml does. Give what it prints to 'azburst-files trust' on those servers.
END
    exit 2
fi
[ "$EUID" -eq 0 ] || fail "run this as root"
own_key=/etc/ssh/ssh_host_ed25519_key.pub
[ -f $own_key ] || fail "this host has no $own_key. Make one with: ssh-keygen -A"
known=/etc/ssh/ssh_known_hosts
touch $known

for server; do
    # A key that is known already is never replaced by what the network says.
    if ! ssh-keygen -F "$server" -f $known >/dev/null; then
        ssh-keyscan -t ed25519 -- "$server" 2>/dev/null | grep -v '^#' >>$known ||
            fail "$server does not answer on port 22. Check its name, and the VPN"
    fi
    echo "Compare with what 'azburst-files setup' printed: $(ssh-keygen -l -F "$server" -f $known | tail -n1)" >&2

    # ssh calls this host by the reverse lookup of the address that it connects from.
    address=$(getent ahostsv4 "$server" | awk 'NR == 1 { print $1 }') || fail "$server does not resolve"
    source=$(ip -o route get "$address" | sed 's/.* src \([^ ]*\).*/\1/')
    name=$(getent hosts "$source" | awk 'NR == 1 { print $2 }') || name=$(uname -n)
    echo "${name,,} $(cut -d' ' -f1,2 $own_key)"
done

mkdir -p /etc/ssh/ssh_config.d
sed "s/^Host .*/Host $*/" /usr/share/azburst/ssh_config >/etc/ssh/ssh_config.d/azburst.conf
ssh -F /etc/ssh/ssh_config -G -- "$1" | grep -x 'hostbasedauthentication yes' >/dev/null ||
    fail "ssh ignores /etc/ssh/ssh_config.d/azburst.conf. Include it at the top of /etc/ssh/ssh_config"

# The mover has been waiting for this.
[ ! -d /run/systemd/system ] || systemctl start azburst-mover.service >&2 || true
