#!/bin/sh
# Fails the file server's deployment unless its first boot has left it serving the homes. Azure calls
# a VM ready before cloud-init has installed anything.

# Its exit code also tells of warnings that do not matter here.
cloud-init status --wait >/dev/null
if ! command -v exportfs >/dev/null; then
    echo "NFS is not installed. Give the template a packageProxy or natGatewayId that works." >&2
elif ! mountpoint -q /export; then
    echo "The disk of the homes is not mounted at /export." >&2
elif ! systemctl is-active --quiet nfs-server || ! exportfs | grep -q '^/export/home'; then
    echo "NFS does not serve /export/home." >&2
else
    exit 0
fi
echo "Delete the VM azburst-files, which leaves the homes' disk, and deploy again. Its log ends:" >&2
tail -n 15 /var/log/cloud-init-output.log >&2
exit 1
