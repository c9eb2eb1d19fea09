#cloud-config
# The login node has the site's homes on NFS, and is their server too. /mnt/elsewhere has them through
# a second client, with a network and caches of its own, as another host at the site would.
write_files:
  - path: /etc/exports.d/site.exports
    content: |
      /srv/homes 127.0.0.1(rw,sync,no_root_squash,no_subtree_check) 192.0.2.2(rw,sync,no_subtree_check)
runcmd:
  - |
    set -e
    mkdir -p /srv/homes /mnt/elsewhere
    exportfs -r
    ip netns add elsewhere
    ip link add site type veth peer name eth0 netns elsewhere
    ip address add 192.0.2.1/30 dev site
    ip link set site up
    ip -n elsewhere address add 192.0.2.2/30 dev eth0
    ip -n elsewhere link set eth0 up
    # With version 3 the server cannot tell the first client of the second's writes.
    mount -t nfs -o vers=3 127.0.0.1:/srv/homes /home
    nsenter --net=/run/netns/elsewhere mount -t nfs -o vers=3,nolock,proto=tcp,mountproto=tcp 192.0.2.1:/srv/homes /mnt/elsewhere
