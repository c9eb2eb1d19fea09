//! The failures that can be ordered for creates and deletes, and where each shows.

use anyhow::{Result, bail, ensure};

use super::body::Spec;
use super::control::{Arrival, Fail};
use super::http::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageFault {
    /// customData is never run.
    NoBoot,
    NoSlurmd,
    NoMount,
    LowMemory,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Error {
        code: String,
        arrival: Arrival,
    },
    Image(ImageFault),
    HungCreate,
    HungDelete,
    /// The create goes ahead, but its caller is told of a gateway timeout.
    LostReply,
    /// The VM is accepted and then is not found, as when there is no Spot capacity.
    Vanish,
}

/// An error's code, its status if it comes on the PUT, where it usually comes, and its message.
const ERRORS: [(&str, u16, Arrival, &str); 13] = [
    ("OperationNotAllowed", 409, Arrival::Put, ""),
    (
        "SkuNotAvailable",
        409,
        Arrival::Put,
        "The requested VM size {size} is currently not available in location '{region}'.",
    ),
    (
        "SpotPriceGreaterThanProvidedMaxPrice",
        409,
        Arrival::Put,
        "The Spot price of {size} is above the one that was offered.",
    ),
    (
        "SubscriptionRequestsThrottled",
        429,
        Arrival::Put,
        "Number of write requests for the subscription exceeded the limit.",
    ),
    (
        "AuthorizationFailed",
        403,
        Arrival::Put,
        "The client does not have authorization to perform action 'Microsoft.Compute/virtualMachines/write'.",
    ),
    (
        "RequestDisallowedByPolicy",
        403,
        Arrival::Put,
        "The resource was disallowed by policy.",
    ),
    (
        "InvalidParameter",
        400,
        Arrival::Put,
        "The value of parameter imageReference is invalid.",
    ),
    (
        "InternalServerError",
        500,
        Arrival::Put,
        "Encountered internal server error.",
    ),
    (
        "AllocationFailed",
        409,
        Arrival::Operation,
        "Allocation failed. We do not have sufficient capacity for the requested VM size in this region.",
    ),
    (
        "ZonalAllocationFailed",
        409,
        Arrival::Operation,
        "Allocation failed. We do not have sufficient capacity for the requested VM size in this zone.",
    ),
    (
        "OverconstrainedAllocationRequest",
        409,
        Arrival::Operation,
        "Allocation failed. VM(s) with the following constraints cannot be allocated: VM Size.",
    ),
    (
        PROVISIONING_TIMED_OUT,
        409,
        Arrival::Operation,
        "OS Provisioning for the VM did not finish in the allotted time. The VM may still finish provisioning successfully.",
    ),
    (
        "SubnetIsFull",
        400,
        Arrival::Operation,
        "The subnet does not have enough capacity for 1 IP addresses.",
    ),
];

/// The one failure that leaves its VM running, and billed.
pub const PROVISIONING_TIMED_OUT: &str = "OSProvisioningTimedOut";

/// The status with which `code` would come on a PUT, and the error itself.
pub fn error(code: &str, spec: &Spec) -> (u16, Problem) {
    if code == "OperationNotAllowed" {
        return (409, over_quota(&spec.quotas()[0], spec, 0, 0));
    }
    let known = ERRORS.iter().find(|row| row.0 == code);
    let (status, message) = known.map_or((400, "The operation failed."), |row| (row.1, row.3));
    (
        status,
        Problem::new(
            code,
            message
                .replace("{size}", &spec.size.name)
                .replace("{region}", &spec.region),
        ),
    )
}

pub fn over_quota(quota: &str, spec: &Spec, limit: u32, usage: u32) -> Problem {
    let name = match quota {
        "cores" => "Total Regional Cores".into(),
        "lowPriorityCores" => "LowPriorityCores".into(),
        family => format!("{family} Cores"),
    };
    let (region, cores) = (&spec.region, spec.size.cores);
    let message = format!(
        "Operation could not be completed as it results in exceeding approved {name} quota. Additional details - \
         Deployment Model: Resource Manager, Location: {region}, Current Limit: {limit}, Current Usage: {usage}, \
         Additional Required: {cores}, (Minimum) New Limit Required: {}.",
        usage + cores
    );
    Problem::new("OperationNotAllowed", message)
}

/// The failures still to come, in the order in which they were asked for.
#[derive(Default)]
pub struct Faults(Vec<(Fail, Fault)>);

impl Faults {
    pub fn add(&mut self, order: Fail) -> Result<()> {
        ensure!(
            order.times > 0,
            "--times must be at least 1. `heal` ends failures"
        );
        let known = ERRORS
            .iter()
            .find(|row| row.0.eq_ignore_ascii_case(&order.kind));
        let fault = match (order.kind.as_str(), known) {
            (_, Some(row)) => Fault::Error {
                code: row.0.into(),
                arrival: order.on.unwrap_or(row.2),
            },
            ("no-boot", _) => Fault::Image(ImageFault::NoBoot),
            ("no-slurmd", _) => Fault::Image(ImageFault::NoSlurmd),
            ("no-mount", _) => Fault::Image(ImageFault::NoMount),
            ("low-memory", _) => Fault::Image(ImageFault::LowMemory),
            ("hung-create", _) => Fault::HungCreate,
            ("hung-delete", _) => Fault::HungDelete,
            ("lost-reply", _) => Fault::LostReply,
            ("vanish", _) => Fault::Vanish,
            (code, _) if code.starts_with(char::is_uppercase) => Fault::Error {
                code: code.into(),
                arrival: order.on.unwrap_or(Arrival::Operation),
            },
            (kind, _) => bail!("{kind:?} is no kind of failure. See `azure NAME fail --help`"),
        };
        self.0.push((order, fault));
        Ok(())
    }

    pub fn for_create(&mut self, spec: &Spec) -> Option<Fault> {
        self.take(spec, |fault| *fault != Fault::HungDelete)
    }

    pub fn hangs_delete(&mut self, spec: &Spec) -> bool {
        self.take(spec, |fault| *fault == Fault::HungDelete)
            .is_some()
    }

    fn take(&mut self, spec: &Spec, wanted: impl Fn(&Fault) -> bool) -> Option<Fault> {
        let (order, fault) = self.0.iter_mut().find(|(order, fault)| {
            order.times > 0
                && wanted(fault)
                && order
                    .size
                    .as_ref()
                    .is_none_or(|size| size.eq_ignore_ascii_case(&spec.size.name))
                && (order.zone.is_none() || order.zone == spec.zone)
        })?;
        order.times -= 1;
        Some(fault.clone())
    }
}
