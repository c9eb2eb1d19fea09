#!/bin/bash
# Sets up the file server in Azure: its folders and sshd, the hosts that it trusts, and its users.
set -euo pipefail
umask 022

usage() {
    cat >&2 <<END
Usage, as root. Each can be run again.
  azburst-files setup [HOMES]        make HOMES (/export/home), and give users 'azsync serve' alone
  azburst-files trust <hosts.trust   trust the hosts whose lines azburst-connect printed
  azburst-files distrust <names.txt  stop trusting these hosts
  azburst-files users <users.txt     add the users and groups that 'burstd users' printed
  azburst-files grow                 use all of a disk that has been enlarged in Azure
  azburst-files expire               go on freeing the files of vanished machines; its unit runs this
END
    exit 2
}
complain() { echo "azburst-files: $1" >&2; }
fail() { complain "$1" && exit 1; }

# A file that a vanished machine had in use cannot be read or replaced until its lease ends, after 90 s by default.
shorten_lease() {
    local settings=/etc/nfs.conf.d/azburst-lease.conf
    [ ! -e $settings ] || return 0
    mkdir -p /etc/nfs.conf.d
    printf '%s\n' '[nfsd]' lease-time=30 grace-time=30 >$settings
    systemctl try-restart nfs-server.service
}

# Linux keeps a silent client's files open for as long as no other client wants them, and azsync never
# replaces a file that is open for writing. A machine that lives renews its lease well within this.
expire() {
    local lease client silence
    while sleep 2; do
        read -r lease </proc/fs/nfsd/nfsv4leasetime || continue
        for client in /proc/fs/nfsd/clients/*/; do
            silence=$(sed -n 's/^seconds from last renew: //p' "$client/info") || continue
            [ "${silence:-0}" -le $((lease + 10)) ] || echo expire >"$client/ctl" || true
        done
    done 2>/dev/null
}

setup() {
    local homes=${1:-/export/home} settings=/etc/ssh/sshd_config.d/azburst.conf admin=${SUDO_USER:-root}
    # The server boots without its disk. Files would then go to the system's, which a rebuilt server does not keep.
    if findmnt --fstab --mountpoint /export &>/dev/null && ! mountpoint -q /export; then
        fail "/etc/fstab has a disk for /export, and it is not mounted. Mount it, and run this again"
    fi
    # Each user makes their own home at their first push, and cannot list or remove another's.
    install -d -m1733 "$homes"
    install -d /export/shared /etc/azburst
    # A rebuilt server's first boot takes its keys from here, so that the site still knows it.
    install -d -m700 /export/.azburst
    cp -p /etc/ssh/ssh_host_* /export/.azburst/
    groupadd --force --system azburst-admin
    [ "$admin" = root ] || usermod -aG azburst-admin "$admin"
    install -D -m644 /usr/share/azburst/sshd_config $settings
    install -d /run/sshd
    if ! sshd -t; then
        rm $settings
        fail "sshd refuses azburst's settings, so they are taken out again"
    fi
    sshd -T -C user=nobody,host=localhost,addr=127.0.0.1 | grep '^forcecommand .*azsync' >/dev/null ||
        fail "sshd ignores $settings. Include it at the top of /etc/ssh/sshd_config"
    systemctl try-reload-or-restart ssh.service 2>/dev/null || systemctl try-reload-or-restart sshd.service
    shorten_lease
    systemctl restart azburst-files-expire.service
    echo "Only root and the group azburst-admin can now get a shell here."
    echo "This server's key: $(ssh-keygen -l -f /etc/ssh/ssh_host_ed25519_key.pub)"
}

trust() {
    local name kind key known=/etc/ssh/ssh_known_hosts trusted=/etc/ssh/shosts.equiv problems=0
    touch $known $trusted
    while read -r name kind key _; do
        [ -n "$name" ] || continue
        # In shosts.equiv, `+` means every host.
        if ! [[ $name =~ ^[[:alnum:]][[:alnum:]._-]*$ ]] || ! ssh-keygen -l -f - <<<"$kind $key" &>/dev/null; then
            complain "the line that starts '$name' is not one that azburst-connect prints"
            problems=1
            continue
        fi
        ssh-keygen -R "$name" -f $known &>/dev/null
        echo "$name $kind $key" >>$known
        grep -qxF "$name" $trusted || echo "$name" >>$trusted
        echo "Trusting $name."
    done < <(tr -d '\r' && echo)

    # From OpenSSH 9.8, refused logins shut out their address, which all of a login node's users share.
    if sshd -T -C user=nobody,host=localhost,addr=127.0.0.1 | grep '^persourcepenalties .*:' >/dev/null; then
        echo 'PerSourcePenalties no' >/etc/ssh/sshd_config.d/00-azburst-penalties.conf
        sshd -T -C user=nobody,host=localhost,addr=127.0.0.1 | grep -x 'persourcepenalties no' >/dev/null ||
            fail "one unknown user could shut out a whole login node. Set 'PerSourcePenalties no' for sshd"
        systemctl try-reload-or-restart ssh.service 2>/dev/null || systemctl try-reload-or-restart sshd.service
    fi
    return $problems
}

distrust() {
    local name trusted=/etc/ssh/shosts.equiv others
    touch $trusted
    while read -r name _; do
        grep -qxF -- "$name" $trusted || continue
        others=$(grep -vxF -- "$name" $trusted) || true
        echo "$others" >$trusted
        ssh-keygen -R "$name" -f /etc/ssh/ssh_known_hosts &>/dev/null
        echo "No longer trusting $name."
    done < <(tr -d '\r' | grep .)
}

grow() {
    local device
    device=$(findmnt -n -o SOURCE --mountpoint /export) || fail "no disk is mounted at /export"
    # Linux does not notice by itself that a SCSI disk has grown.
    local rescan=/sys/class/block/${device##*/}/device/rescan
    [ ! -e "$rescan" ] || echo 1 >"$rescan"
    xfs_growfs /export >/dev/null
    df -h /export
}

is_id() { [[ $1 =~ ^(0|[1-9][0-9]{0,9})$ ]] && (($1 < 4294967295)); }

# Its name means nothing to NFS, so one that groupadd may refuse or misread is replaced.
add_group() {
    local name=$1 id=$2
    getent group "$id" >/dev/null ||
        { [[ $name =~ ^[[:alpha:]_][[:alnum:]._-]*$ ]] && groupadd -g "$id" -- "$name" 2>/dev/null; } ||
        groupadd -g "$id" "site-$id"
}

# Under the lock that useradd and its kin take.
append() {
    local file=$1 line=$2
    for _ in {1..50}; do
        if (set -C && printf %s $$ >"$file.lock") 2>/dev/null; then
            printf '%s\n' "$line" >>"$file" && rm "$file.lock" && return
            rm "$file.lock" && return 1
        fi
        kill -0 "$(tr -d '\0' <"$file.lock")" 2>/dev/null || [ ! -s "$file.lock" ] || rm -f "$file.lock"
        sleep 0.2
    done
    complain "another program holds $file.lock" && return 1
}

# ssh needs the site's very name, and useradd refuses many that directories give: 48213, AD\jane, a long one.
add_user() {
    local name=$1 id=$2 gid=$3 holders
    # It names the user's folder. In /etc/passwd, `+` and `-` start a line for NIS.
    if [[ $name =~ ^([-+[:space:]]|\.{0,2}$)|[/,[:cntrl:]] ]] || ! is_id "$id" || ! is_id "$gid"; then
        complain "'$name' with the uid '$id' and the gid '$gid' cannot be a user here" && return 1
    fi
    holders=$({
        getent passwd "$id" | cut -d: -f1,3
        # getent takes a number for a uid, and id tries it as a name first.
        [ "$(id -un -- "$name" 2>/dev/null)" != "$name" ] || printf '%s:%s\n' "$name" "$(id -u -- "$name")"
    } | sort -u) || true
    if [ -z "$holders" ]; then
        add_group '' "$gid" || return
        # The site's shell may be missing here, and no file of the user's is read at a login.
        append /etc/passwd "$name:*:$id:$gid::/:/bin/sh" || return
        [ ! -e /etc/shadow ] || append /etc/shadow "$name:*:::::::" || return
        printf 'Added %s.\n' "$name"
    elif [ "$holders" != "$name:$id" ]; then
        complain "$name has the uid $id at the site, and this server has ${holders//$'\n'/ and }. Change the one here"
        return 1
    fi
}

# NFS goes by numbers, so each user must have the site's. A user who has left is never removed.
users() {
    local -x LC_ALL=C
    local lines name id gid list members member present problems=0 refused=$'\n'
    lines=$(tr -d '\r' | grep -a '^[^#]') || fail "the input has no users. Give it what 'burstd users' prints"
    while IFS=: read -r name _; do
        complain "the line that starts '$name' is neither a user nor a group"
        problems=1
    done < <(awk -F: 'NF != 4 && NF != 7' <<<"$lines")
    while IFS=: read -r name _ id _; do
        if ! is_id "$id" || ! add_group "$name" "$id"; then
            complain "the group '$name' with the gid '$id' was not added"
            problems=1
        fi
    done < <(awk -F: 'NF == 4' <<<"$lines")
    while IFS=: read -r name _ id gid _; do
        add_user "$name" "$id" "$gid" || problems=1 refused+=$name$'\n'
    done < <(awk -F: 'NF == 7' <<<"$lines")
    # A site's group can have the number of one that means something here, such as sudo.
    while IFS=: read -r name _ id list; do
        is_id "$id" || continue
        [[ $id -ge 1000 && $(getent group "$id" | cut -d: -f1) =~ ^("$name"|site-$id)$ ]] || continue
        IFS=, read -ra members <<<"$list"
        present=,$(getent group "$id" | cut -d: -f4),
        for member in "${members[@]}"; do
            [[ $present != *,"$member",* ]] || continue
            # The name of a user who was refused may be somebody else's here.
            [[ $refused == *$'\n'"$member"$'\n'* ]] || usermod -aG "$id" -- "$member" || problems=1
        done
    done < <(awk -F: 'NF == 4' <<<"$lines")
    return $problems
}

case ${1:-} in
setup | trust | distrust | users | grow | expire)
    [ "$EUID" -eq 0 ] || fail "run this as root"
    "$@"
    ;;
*) usage ;;
esac
