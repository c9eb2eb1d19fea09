//! Reads from Azure's activity log when VMs were deleted.

use std::collections::BTreeMap;
use std::time::Duration;

use azburst_planner::Fault;
use jiff::Timestamp;
use serde_json::Value;

use super::Arm;

/// Azure keeps events for 90 days, and refuses a question about any earlier time.
const KEPT_FOR: Duration = Duration::from_secs(89 * 24 * 3600);

fn finished_delete(event: &Value) -> Option<(String, Timestamp)> {
    let is = |key: &str, word: &str| {
        (event[key]["value"].as_str()).is_some_and(|value| value.eq_ignore_ascii_case(word))
    };
    let vm = event["resourceId"].as_str()?.rsplit('/').next()?;
    let at = event["eventTimestamp"].as_str()?.parse().ok()?;
    (is("operationName", "Microsoft.Compute/virtualMachines/delete") && is("status", "Succeeded"))
        .then(|| (vm.to_lowercase(), at))
}

impl Arm {
    /// By the VM's name, in lower case. A delete of a VM that is gone succeeds too, so the first counts.
    pub async fn deletes_since(
        &self,
        group: &str,
        since: Timestamp,
    ) -> Result<BTreeMap<String, Timestamp>, Fault> {
        let now = Timestamp::now();
        let (subscription, since) = (self.subscription_id(), since.max(now - KEPT_FOR));
        let target = format!(
            "{subscription}/providers/Microsoft.Insights/eventtypes/management/values\
             ?api-version=2015-04-01&$select=eventTimestamp,operationName,resourceId,status\
             &$filter=eventTimestamp ge '{since:.0}' and eventTimestamp le '{now:.0}' \
             and resourceGroupName eq '{group}'"
        );
        let mut deletes = self.pages(target, finished_delete).await?;
        deletes.sort_by_key(|(_, at)| std::cmp::Reverse(*at));
        let mut first = BTreeMap::new();
        first.extend(deletes);
        Ok(first)
    }
}
