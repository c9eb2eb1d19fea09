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
settings=/etc/ssh/ssh_config.d/00-azburst.conf
touch $known

# ssh as azsync runs it, for a user with no set-up of their own. With nobody's shell, no `Match exec` would hold.
users_ssh() {
    setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups env -i SHELL=/bin/sh PATH=/usr/local/bin:/usr/bin:/bin \
        ssh -F /etc/ssh/ssh_config -o IdentityFile=none -o UserKnownHostsFile=/dev/null -o UpdateHostKeys=no \
        -o StrictHostKeyChecking=yes -o BatchMode=yes -o ControlPath=none -o ConnectTimeout=20 "$@" </dev/null
}

# What ssh makes of an option for a host, once it has read every file.
effective() { users_ssh -T -G -- "$1" | sed -n "s/^$2 //p"; }

overruled() {
    fail "ssh $1. Something overrules $settings: include that file at the very top of /etc/ssh/ssh_config"
}

check_keysign() {
    local program
    # ssh looks only where it was built to.
    program=$(grep -aoE '/[[:alnum:]/._-]+/ssh-keysign' "$(PATH=/usr/local/bin:/usr/bin:/bin command -v ssh)" | head -n1) ||
        fail "the system's ssh has no ssh-keysign, with which this host vouches for its users"
    [ -x "$program" ] || fail "$program is missing, so this host cannot vouch for its users. Install the package openssh-keysign"
    [ -u "$program" ] || { [ -g "$program" ] && [ "$(stat -c %g "$program")" = "$(stat -c %g "${own_key%.pub}")" ]; } ||
        fail "$program cannot read this host's key. Run: chmod u+s $program"
    # It reads the settings for no host in particular.
    [ "$(effective no-such-host.invalid enablesshkeysign)" = yes ] || overruled "does not have EnableSSHKeysign"
}

# Prints the address at which ssh reaches the server, having seen it accept the server's key.
try() {
    local server=$1 log
    [ "$(effective "$server" hostbasedauthentication)" = yes ] || overruled "does not have HostbasedAuthentication for $server"
    [[ $(effective "$server" preferredauthentications) == *hostbased* ]] || overruled "would not try hostbased with $server"
    # Through a proxy, ssh gives this host another name than the one that is printed here.
    [ -z "$(effective "$server" 'proxy\(command\|jump\)')" ] || overruled "reaches $server through a proxy"
    [[ " $(effective "$server" globalknownhostsfile) " == *" $known "* ]] || overruled "does not look for the key of $server in $known"
    # It offers no credential, since the server may not trust this host yet.
    log=$(users_ssh -Tv -o PreferredAuthentications=none -- "$server" true 2>&1 | tr -d '\r') || true
    grep 'Authentications that can continue' <<<"$log" >/dev/null ||
        fail "users' ssh does not get as far as a login at $server:"$'\n'"$(grep -v '^debug\|^OpenSSH' <<<"$log")"
    sed -n 's/^debug1: Connecting to .* \[\(.*\)\] port .*/\1/p' <<<"$log" | tail -n1
}

# ssh takes the first value that it reads, so this must sort before such files as FreeIPA's 04-ipa.conf.
mkdir -p /etc/ssh/ssh_config.d
sed "s/^Host .*/Host $*/" /usr/share/azburst/ssh_config >$settings
# Before OpenSSH 8.5 that option is unknown, and would stop every ssh.
ssh -F /dev/null -o KnownHostsCommand=none -T -G -- "$1" &>/dev/null || sed -i /KnownHostsCommand/d $settings
rm -f /etc/ssh/ssh_config.d/azburst.conf
check_keysign

for server; do
    # A key that is known already is never replaced by what the network says.
    if ! ssh-keygen -F "$server" -f $known >/dev/null; then
        ssh-keyscan -t ed25519 -- "$server" 2>/dev/null | grep -v '^#' >>$known ||
            fail "$server does not answer on port 22. Check its name, and the VPN"
    fi
    echo "Compare with what 'azburst-files setup' printed: $(ssh-keygen -l -F "$server" -f $known | tail -n1)" >&2

    # ssh calls this host by the reverse lookup of the address that it connects from.
    address=$(try "$server")
    source=$(ip -o route get "$address" | sed 's/.* src \([^ ]*\).*/\1/')
    name=$(getent hosts "$source" | awk 'NR == 1 { print $2 }') || name=$(uname -n)
    echo "${name,,} $(cut -d' ' -f1,2 $own_key)"
done

# The mover has been waiting for this.
[ ! -d /run/systemd/system ] || systemctl start azburst-mover.service >&2 || true
