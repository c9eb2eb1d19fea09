"""Creates, lists and deletes VMs with Microsoft's SDK. Reads {access, body} as JSON on stdin."""

import json
import sys
import tempfile
import time

import requests
from azure.core.credentials import AccessToken
from azure.core.exceptions import HttpResponseError, ResourceNotFoundError
from azure.mgmt.compute import ComputeManagementClient

given = json.load(sys.stdin)
access, body = given["access"], given["body"]
group = access["group"]
ca = tempfile.NamedTemporaryFile("w")
ca.write(access["ca"])
ca.flush()


class Secret:
    def get_token(self, *scopes, **_):
        reply = requests.post(
            f"{access['authority']}/{access['tenant']}/oauth2/v2.0/token",
            data={
                "grant_type": "client_credentials",
                "client_id": access["client"],
                "client_secret": access["secret"],
                "scope": " ".join(scopes),
            },
            verify=ca.name,
            timeout=30,
        ).json()
        return AccessToken(reply["access_token"], int(time.time()) + reply["expires_in"])


vms = ComputeManagementClient(
    Secret(),
    access["subscription"],
    base_url=access["endpoint"],
    credential_scopes=[access["endpoint"] + "/.default"],
    connection_verify=ca.name,
    polling_interval=1,
).virtual_machines

# The test has ordered one failure.
try:
    vms.begin_create_or_update(group, "vm-a", body).result()
    sys.exit("the failed create was not reported")
except HttpResponseError as error:
    assert "AllocationFailed" in str(error), error

for creation in [vms.begin_create_or_update(group, name, body) for name in ("vm-b", "vm-c")]:
    assert creation.result().provisioning_state == "Succeeded"

listed = {vm.name: vm.provisioning_state for vm in vms.list(group)}
assert listed == {"vm-a": "Failed", "vm-b": "Succeeded", "vm-c": "Succeeded"}, listed
assert "PowerState/running" in [status.code for status in vms.instance_view(group, "vm-b").statuses]

for deletion in [vms.begin_delete(group, name, force_deletion=True) for name in listed]:
    deletion.result()
assert not list(vms.list(group))
try:
    vms.get(group, "vm-b")
    sys.exit("a deleted VM was found")
except ResourceNotFoundError:
    pass
