//! The names and tags by which burstd knows its own resources, with no state of its own.

use azburst_model::VmName;
use azburst_policy::{ClusterName, NodeName};

pub const CLUSTER_TAG: &str = "azburst-cluster";
pub const QUEUE_TAG: &str = "azburst-queue";
pub const NODE_TAG: &str = "azburst-node";
pub const REQUESTED_TAG: &str = "azburst-requested";
/// The hash of the join token, so that a machine can join a burstd that has lost its state.
pub const TOKEN_TAG: &str = "azburst-token-sha256";

// The template's timer reads these three, and the cluster's.
/// The VM's own name, which a copy does not have.
pub const VM_TAG: &str = "azburst-vm";
/// The end of its boot timeout. Well after that, the timer deletes it unless it has the next tag.
pub const JOIN_BY_TAG: &str = "azburst-join-by";
pub const JOINED_TAG: &str = "azburst-joined";
/// The name of the build, on all that `burstd image` makes. The timer lets a VM that has it be stopped.
pub const BUILD_TAG: &str = "azburst-build";

pub const DISK_SUFFIX: &str = "-os";
/// How much of its node's name a VM's name holds.
pub const LONGEST_STEM: usize = 44;

/// 32-bit FNV-1a. It is in the names of live VMs, so it can never change.
fn mark(cluster: &ClusterName) -> String {
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("{:08x}", cluster.as_str().bytes().fold(0x811c_9dc5, step))
}

/// `NODE-CCCCCCCCSSSSSSSS`: the cluster's mark, and a serial number for this boot.
pub fn vm_name(cluster: &ClusterName, node: &NodeName, serial: u32) -> VmName {
    format!("{node:.LONGEST_STEM$}-{}{serial:08x}", mark(cluster))
        .try_into()
        .expect("44 plain characters and 17 more make a VM's name")
}

/// How the name of each VM, NIC, disk and managed image that `burstd image` makes begins.
pub fn build_prefix(cluster: &ClusterName) -> String {
    format!("azburst-image-{}-", mark(cluster))
}

/// It is not a machine's name, so the daemon leaves that VM alone.
pub fn build_name(cluster: &ClusterName, serial: u32) -> VmName {
    format!("{}{serial:08x}", build_prefix(cluster))
        .try_into()
        .expect("31 plain characters make a VM's name")
}

/// The VM that `name` is, if this cluster made that name.
pub fn our_vm(cluster: &ClusterName, name: &str) -> Option<VmName> {
    let name = name.to_lowercase();
    let serial = name.rsplit_once('-')?.1.strip_prefix(&mark(cluster))?;
    let ours = serial.len() == 8 && serial.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.try_into().ok().filter(|_| ours)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_recognised_only_by_the_cluster_that_made_it() {
        let (site, other) = ("site".parse().unwrap(), "site-2".parse().unwrap());
        let vm = vm_name(&site, &"n".repeat(63).parse().unwrap(), 7);
        assert_eq!(our_vm(&site, &vm.as_str().to_uppercase()), Some(vm.clone()));
        assert_eq!(our_vm(&other, vm.as_str()), None);
        assert_eq!(our_vm(&site, &format!("{vm}-copy")), None);
        assert_eq!(our_vm(&site, build_name(&site, 7).as_str()), None);
    }
}
