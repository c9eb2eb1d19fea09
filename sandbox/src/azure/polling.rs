//! How a client follows an asynchronous operation: its URL, and the replies at that URL.

use serde_json::json;

use super::cloud::Cloud;
use super::control::Kind;
use super::http::{Answer, Call, Problem, Reply, stamp};
use super::limits::Policy;
use super::names::endpoint;
use super::operations::{Operation, Status, Work};

/// The query parameter that makes an operation's URL long, and that a client must send back whole.
pub const SIGNATURE: &str = "c";

impl Cloud {
    /// Adds the headers by which a client follows the operation `id`.
    pub fn accepted(&self, reply: Reply, id: &str, call: &Call) -> Reply {
        let operation = &self.operations.all[id];
        let (provider, collection) = match operation.work.kind {
            Kind::Vm | Kind::Image => ("Compute", "operations"),
            Kind::Version => ("Compute", "capsOperations"),
            Kind::Disk => ("Compute", "DiskOperations"),
            Kind::Nic => ("Network", "operations"),
        };
        let url = format!(
            "{}/subscriptions/{}/providers/Microsoft.{provider}/locations/{}/{collection}/{id}?api-version={}&{SIGNATURE}={}",
            endpoint(),
            self.tenancy.subscription,
            operation.work.region,
            call.api_version(),
            operation.signature(),
        );
        let reply = reply
            .with("azure-asyncoperation", &url)
            .with("retry-after", self.settings.retry_after);
        if reply.status == 202 {
            reply.with("location", url + "&monitor=true")
        } else {
            reply
        }
    }

    pub fn poll(&mut self, id: &str, call: &Call) -> Answer {
        let signed =
            |operation: &&Operation| call.parameter(SIGNATURE) == Some(&operation.signature());
        let operation = self.operations.all.get(id).filter(signed);
        let operation = operation.ok_or_else(|| {
            Reply::error(
                404,
                "NotFound",
                "The entity was not found in this Azure location.",
            )
        })?;
        let Work {
            kind,
            target,
            region,
            ..
        } = &operation.work;
        if *kind == Kind::Vm {
            self.limits
                .compute(Policy::GetOperation, region, &target.0, &self.settings)?;
        }
        if call.parameter("monitor").is_some() {
            return Ok(Reply::empty(if operation.end.is_some() {
                200
            } else {
                202
            }));
        }
        let preempted = Problem::new(
            "OperationPreempted",
            "Operation execution has been preempted by a more recent operation.",
        );
        let (status, error) = match &operation.status {
            Status::InProgress => ("InProgress", None),
            Status::Succeeded => ("Succeeded", None),
            Status::Failed(problem) => ("Failed", Some(problem)),
            Status::Canceled => ("Canceled", Some(&preempted)),
        };
        let mut body = json!({"startTime": stamp(operation.start), "status": status, "name": id});
        if let Some(end) = operation.end {
            body["endTime"] = json!(stamp(end));
        }
        if let Some(error) = error {
            body["error"] = json!(error);
        }
        Ok(Reply::json(200, body))
    }
}
