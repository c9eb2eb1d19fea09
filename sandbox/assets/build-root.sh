#!/bin/sh
# Builds the Debian root that every host of a sandbox starts from: build-root.sh SUITE FOLDER
set -eu
suite=$1 root=$2

mmdebstrap --variant=apt --mode=root \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --include=slurmctld,slurmd,slurmdbd,slurm-client,munge,mariadb-server-core,mariadb-client-core \
    --include=openssh-client,openssh-server,systemd-standalone-sysusers \
    --include=curl,e2fsprogs,environment-modules,iproute2,mdadm,mount,nfs-common,passwd,procps,rsync \
    --include=gcc,libc6-dev,libopenmpi-dev,openmpi-bin,python3-venv \
    --include=locales-all,tzdata --dpkgopt='path-exclude=/usr/lib/locale/*_*' --dpkgopt='path-include=/usr/lib/locale/en_US*' \
    --dpkgopt=force-unsafe-io \
    "$suite" "$root"

# For the notebook example and `azjob notebook`. Debian's JupyterLab would bring 700 packages.
python3 -m venv "$root/tmp/pip"
"$root/tmp/pip/bin/pip" download --quiet --only-binary=:all: --dest "$root/tmp/wheels" \
    --python-version "$(chroot "$root" python3 -c 'import sys; print(*sys.version_info[:2], sep=".")')" \
    'jupyterlab>=4,<5'
chroot "$root" python3 -m venv /opt/jupyter
chroot "$root" /opt/jupyter/bin/pip install --quiet --no-compile --no-index --find-links /tmp/wheels jupyterlab
# Compiling only what is imported takes a tenth of the time.
chroot "$root" /opt/jupyter/bin/python -c 'import ipykernel.kernelapp, jupyterlab.labapp, nbconvert.nbconvertapp'
rm -rf "$root/tmp/pip" "$root/tmp/wheels"

# Every host copies the database's files when it first writes to them, so they are kept small.
mkdir -p "$root/etc/mysql"
rm -f "$root/etc/mysql/my.cnf"
cat >"$root/etc/mysql/my.cnf" <<END
[mysqld]
user = root
datadir = /var/lib/mysql
bind-address = 127.0.0.1
skip-name-resolve
innodb_log_file_size = 8M
innodb_flush_log_at_trx_commit = 0
innodb_use_native_aio = 0
innodb_lock_wait_timeout = 900
END
echo "127.0.0.1 localhost" >"$root/etc/hosts"
chroot "$root" mariadb-install-db --skip-test-db --skip-name-resolve

# Each sandbox makes its own keys, and no host has a name server.
rm -f "$root/etc/munge/munge.key" "$root"/etc/ssh/ssh_host_*
: >"$root/etc/resolv.conf"
sed -i 's/^hosts:.*/hosts: files/' "$root/etc/nsswitch.conf"
install -d "$root/run/sshd" "$root/run/mysqld" "$root/var/spool/slurmd"
chroot "$root" install -d -o munge -g munge /run/munge
