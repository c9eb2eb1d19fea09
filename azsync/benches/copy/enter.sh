#!/bin/bash
# Runs the benchmark in the sandbox's Debian root, which has sshd and rsync, and all in memory.
# It must be started in new mount, network and process namespaces: enter.sh AZSYNC BENCHMARK CASES...
set -euo pipefail
azsync=$1 benchmark=$2
shift 2
cache=/var/cache/azburst-sandbox
work=$cache/work root=$cache/work/root
debian=$(find "$cache" -maxdepth 1 -type d -regex '.*/trixie-[0-9]+' | sort -V | tail -1)

mount -t tmpfs -o size=90%,nr_inodes=0 bench "$work"
mkdir -p "$root" "$work"/{upper,overlay,data}
mount -t overlay -o "lowerdir=$debian,upperdir=$work/upper,workdir=$work/overlay" bench "$root"
mkdir -p "$root"/{data,slow,xfs,root/.ssh}
mount --bind "$work/data" "$root/data"
mount --rbind /dev "$root/dev"
mount -t proc proc "$root/proc"
ip link set lo up
install "$azsync" "$root/usr/bin/azsync"
install "$benchmark" "$root/usr/bin/benchmark"
cp -a "$(dirname "$azsync")/../bench-venv" "$work/data/venv"
mkdir "$root/opt/peers"
mount --bind "$(dirname "$azsync")/../bench-peers" "$root/opt/peers"
ln -s /opt/peers/bin/{rclone,zstd} "$root/usr/local/bin"

read -ra fuse <<<"$(pkg-config --cflags --libs fuse3)"
cc -O2 -Wall -Werror -o "$work/slowfs" "$(dirname "$0")/slowfs.c" "${fuse[@]}" -pthread
"$work/slowfs" "$work/data" "$root/slow"
truncate --size=12G "$work/xfs.disk"
mkfs.xfs -q "$work/xfs.disk"
mount -o loop,discard "$work/xfs.disk" "$root/xfs"

ssh-keygen -q -t ed25519 -N '' -f "$root/root/.ssh/id_ed25519"
cp "$root/root/.ssh/id_ed25519.pub" "$root/root/.ssh/authorized_keys"
echo "[127.0.0.1]:2222 $(cat "$root/root/.ssh/id_ed25519.pub")" >"$root/root/.ssh/known_hosts"
base=$(dirname "$azsync")/../bench-base/azsync
if [ -e "$base" ]; then
    install -D "$base" "$root/opt/base/azsync"
    ssh-keygen -q -t ed25519 -N '' -f "$root/root/.ssh/base"
    echo "command=\"/opt/base/azsync serve --any-home\" $(cat "$root/root/.ssh/base.pub")" >>"$root/root/.ssh/authorized_keys"
fi
# rsync gets the warm connection that azsync keeps for itself, and the same cipher.
cat >"$root/root/.ssh/config" <<END
Host base
    IdentityFile ~/.ssh/base
Host files base
    HostName 127.0.0.1
    Port 2222
    Ciphers aes128-gcm@openssh.com
    ControlMaster auto
    ControlPath /run/rsync.ssh
    ControlPersist 1h
END
chroot "$root" /usr/sbin/sshd -h /root/.ssh/id_ed25519 -o ListenAddress=127.0.0.1 -o UsePAM=no -o MaxStartups=100
printf '%s\n' '[files]' type=sftp host=127.0.0.1 port=2222 user=root key_file=/root/.ssh/id_ed25519 shell_type=none \
    ciphers=aes128-gcm@openssh.com chunk_size=255k >"$root/etc/rclone.conf"
cp "$(dirname "$0")/../../../azburst.yaml.example" "$root/etc/azburst.yaml"
chroot "$root" benchmark --inside "$@"
