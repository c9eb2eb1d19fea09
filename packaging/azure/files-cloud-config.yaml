#cloud-config
# The file server's first boot. The template fills in the words between @ signs.

# The uid is out of the way of the site's users, who need their own numbers here.
user: { name: azburst-admin, uid: 64900 }
apt: { proxy: "@PACKAGE_PROXY@" }
package_update: true
packages: [nfs-kernel-server, rsync]

write_files:
  # `secure` keeps a job from speaking NFS itself under another's uid. With `mountpoint`, a missing
  # disk exports nothing in place of an empty folder.
  - path: /etc/exports.d/azburst.exports
    content: |
      /export/home @MACHINES@(rw,sync,secure,root_squash,no_subtree_check,mountpoint=/export)
      /export/shared @MACHINES@(ro,sync,secure,root_squash,no_subtree_check,mountpoint=/export)
  - path: /etc/nfs.conf.d/azburst.conf
    content: |
      [nfsd]
      threads=64
      vers3=n

# A rebuilt server runs this again, on the disk that has the homes. So it does not use fs_setup, which
# can format a disk in use. Without -f, mkfs.xfs refuses a disk with any file system or partition table.
runcmd:
  - |
    set -e
    disk=/dev/disk/azure/data/by-lun/0
    [ -e $disk ] || disk=/dev/disk/azure/scsi1/lun0
    blkid --probe $disk || mkfs.xfs -L azburst $disk
    echo 'LABEL=azburst /export xfs nosuid,nodev,uquota,nofail 0 0' >>/etc/fstab
    mkdir -p /export
    systemctl daemon-reload
    mount /export
    install -d -m1733 /export/home
    install -d -o azburst-admin /export/shared
    if [ -e /export/.azburst/ssh_host_ed25519_key ]; then
        cp -p /export/.azburst/ssh_host_* /etc/ssh/
        systemctl try-restart ssh
    fi
    systemctl restart nfs-server
