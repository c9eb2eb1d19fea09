//! The simulator's replies for Microsoft.Compute fit Microsoft's models.

use azburst_tests::{Arm, Sandbox};
use azure_mgmt_compute::package_2024_07_01::models::{
    CloudError, DiskList, GalleryImage, GalleryImageVersionList, Image, ListUsagesResult,
    ResourceSkusResult, VirtualMachine, VirtualMachineInstanceView, VirtualMachineListResult,
};
use serde_json::Value;

use crate::models::assert_fits;

#[track_caller]
fn read(arm: &Arm, url: &str) -> Value {
    let reply = arm.get(url);
    assert_eq!(reply.status, 200, "{url}: {reply:?}");
    reply.body
}

#[test]
fn the_simulators_vms_disks_and_errors_fit_microsofts_models() {
    let sandbox = Sandbox::builder()
        .without_burstd()
        .azure("boots=false")
        .azure("create_time=0")
        .azure("page_size=1")
        .up();
    let arm = Arm::of(&sandbox);
    sandbox.azure().fail("AllocationFailed", 1);
    for (name, status) in [("failed", "Failed"), ("running", "Succeeded")] {
        let accepted = arm.put(&arm.vm(name), Arm::vm_body(name));
        assert_fits::<VirtualMachine>(&accepted.body);
        assert_eq!(arm.finish(&accepted)["status"], status);
        assert_fits::<VirtualMachine>(&read(&arm, &(arm.vm(name) + "&$expand=instanceView")));
        let view = read(&arm, &arm.vm(&format!("{name}/instanceView")));
        assert_fits::<VirtualMachineInstanceView>(&view);
    }

    let vms = read(&arm, &arm.vm(""));
    let disks = read(&arm, &arm.url("Microsoft.Compute/disks", "2024-03-02"));
    assert!(vms["nextLink"].is_string() && disks["nextLink"].is_string());
    assert_fits::<VirtualMachineListResult>(&vms);
    assert_fits::<DiskList>(&disks);

    sandbox.azure().fail("SkuNotAvailable", 1);
    let refused = arm.put(&arm.vm("refused"), Arm::vm_body("refused"));
    for (reply, status) in [(refused, 409), (arm.get(&arm.vm("none")), 404)] {
        assert_eq!(reply.status, status);
        assert_fits::<CloudError>(&reply.body);
    }
}

#[test]
fn the_simulators_sizes_quotas_and_images_fit_microsofts_models() {
    let sandbox = Sandbox::builder().without_burstd().up();
    let arm = Arm::of(&sandbox);
    sandbox.azure().tell("restrict Standard_D2s_v5 --zone 2");
    let compute = format!(
        "{}/subscriptions/{}/providers/Microsoft.Compute",
        arm.access.endpoint, arm.access.subscription
    );
    let sizes = read(&arm, &format!("{compute}/skus?api-version=2021-07-01"));
    assert!(sizes.to_string().contains("restrictionInfo"));
    assert_fits::<ResourceSkusResult>(&sizes);
    let usages = format!("{compute}/locations/eastus/usages?api-version=2024-07-01");
    assert_fits::<ListUsagesResult>(&read(&arm, &usages));

    let managed = arm.url("Microsoft.Compute/images/azburst-node", "2024-07-01");
    assert_fits::<Image>(&read(&arm, &managed));
    for name in ["node", "marketplace", "specialized"] {
        let definition = format!("Microsoft.Compute/galleries/azburst/images/{name}");
        assert_fits::<GalleryImage>(&read(&arm, &arm.url(&definition, "2023-07-03")));
        let versions = arm.url(&format!("{definition}/versions"), "2023-07-03");
        assert_fits::<GalleryImageVersionList>(&read(&arm, &versions));
    }
}
