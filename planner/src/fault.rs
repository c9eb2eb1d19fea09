//! Azure's errors, and the one table that says what to do about each.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Where an error came from. The same code can mean different things in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// Nothing was sent to ARM.
    SignIn,
    /// No answer came, so the call may or may not have taken effect.
    Network,
    Http(u16),
    /// The call was accepted, and its operation failed.
    Operation,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub source: Source,
    pub code: String,
    pub message: String,
    pub request_id: Option<String>,
}

/// How much is likely to fail in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// This size in this zone.
    Zone,
    /// This size with this queue's image and options, in every zone.
    Size,
    Family,
    /// Every Spot size in the region: they share one quota.
    Spot,
    /// Every size in the region that is not on Spot: they share another.
    OnDemand,
    Region,
    Queue,
    /// Every call, until Azure answers one again.
    Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Send the same call again.
    Retry,
    /// Make another machine, and pause the queue if it keeps happening.
    Replace,
    /// Try the queue's next size or zone outside this reach. With none left, the queue pauses.
    SetAside(Reach),
    /// Waiting will not fix it.
    Stop(Reach),
}

struct Row {
    /// With none, any code.
    codes: &'static [&'static str],
    /// Lower-case text that the message must hold too.
    mentions: &'static str,
    remedy: Remedy,
    meaning: &'static str,
}

const fn row(
    codes: &'static [&'static str],
    mentions: &'static str,
    remedy: Remedy,
    meaning: &'static str,
) -> Row {
    Row {
        codes,
        mentions,
        remedy,
        meaning,
    }
}

const QUOTA: &[&str] = &["OperationNotAllowed", "QuotaExceeded"];
/// Compute has several codes for one mistake, and some say no more than `BadRequest`.
const ANY: &[&str] = &[];

/// The first row that matches wins.
#[rustfmt::skip]
const TABLE: &[Row] = {
    use {Reach::*, Remedy::*};
    const PRICE: &str = "the Spot price is above the queue's spot_max_price";
    const NO_SPOT: &str = "the subscription cannot have Spot machines";
    const NOT_ON_SPOT: &str = "Azure does not offer the size on Spot";
    const MISFIT: &str = "Azure refuses the size, or it does not suit the queue's image or options";
    &[
        row(QUOTA, "lowprioritycores", SetAside(Spot), "the subscription's quota of Spot cores is used up"),
        row(QUOTA, "total regional", SetAside(OnDemand), "the subscription's quota of cores in the region is used up"),
        row(QUOTA, "quota", SetAside(Family), "the subscription's quota of cores for the size's family is used up"),
        row(&["SpotPriceGreaterThanProvidedMaxPrice"], "", SetAside(Zone), PRICE),
        row(ANY, "max price", SetAside(Zone), PRICE),
        row(&["AzureSpotFeatureNotEnabledForSubscription"], "", Stop(Spot), NO_SPOT),
        row(ANY, "not enabled with azure spot", Stop(Spot), NO_SPOT),
        row(&["AzureSpotIsNotSupportedForThisVMSize"], "", Stop(Zone), NOT_ON_SPOT),
        row(ANY, "spot virtual machine is not supported", Stop(Zone), NOT_ON_SPOT),
        row(&["SkuNotAvailable"], "", SetAside(Zone), "Azure does not offer the size here at present"),
        row(&["AllocationFailed", "ZonalAllocationFailed", "OverconstrainedAllocationRequest", "OverconstrainedZonalAllocationRequest"],
            "", SetAside(Zone), "Azure has no capacity for the size"),
        row(&["SubnetIsFull"], "", SetAside(Region), "the subnet has no free address"),
        row(&["OSProvisioningTimedOut", "OSProvisioningClientError", "VMStartTimedOut"], "", Replace, "the image did not start"),
        row(&["InternalExecutionError", "InternalOperationError", "InternalServerError", "RetryableError", "OperationPreempted"],
            "", Replace, "Azure had an internal error"),
        row(&["VMSizeIsNotPermittedToEnableAcceleratedNetworking"], "", Stop(Size), MISFIT),
        row(ANY, "vm size", Stop(Size), MISFIT),
        row(ANY, "vmsize", Stop(Size), MISFIT),
        row(&["RequestDisallowedByPolicy"], "virtual machine size", Stop(Size), "an Azure policy forbids the size"),
        row(&["VMMarketplaceInvalidInput"], "", Stop(Queue), "the queue's vm.plan is not its image's Marketplace plan"),
        row(&["MarketplacePurchaseEligibilityFailed", "ResourcePurchaseValidationFailed"],
            "", Stop(Queue), "the subscription has not accepted the image's Marketplace terms, or may not buy it"),
        row(&["AuthorizationFailed", "LinkedAuthorizationFailed", "RequestDisallowedByPolicy"],
            "", Stop(Queue), "burstd's role or an Azure policy forbids the request"),
        row(&["ReadOnlyDisabledSubscription", "SubscriptionNotFound", "ResourceGroupNotFound", "MissingSubscriptionRegistration"],
            "", Stop(Queue), "the subscription or the resource group cannot be used"),
        row(&["ImageNotFound", "GalleryImageNotFound", "PlatformImageNotFound", "InvalidResourceReference", "InvalidParameter", "NotFound"],
            "", Stop(Queue), "Azure does not accept the queue's size, image or subnet"),
    ]
};

const LONGEST_MESSAGE: usize = 600;

impl Fault {
    pub fn new(source: Source, code: &str, message: &str) -> Self {
        Self {
            source,
            code: azburst_text::one_line(code, 80),
            message: azburst_text::one_line(message, LONGEST_MESSAGE),
            request_id: None,
        }
    }

    /// From a reply or an operation. Throttling sometimes comes with no `error` wrapper.
    pub fn from_json(source: Source, body: &Value) -> Self {
        let error = body.get("error").unwrap_or(body);
        let text = |key: &str| error[key].as_str().unwrap_or_default();
        Self::new(source, text("code"), text("message"))
    }

    pub fn is_throttling(&self) -> bool {
        self.source == Source::Http(429)
    }

    /// An operation that Azure called off with no reason of its own, as it does to an evicted VM's.
    pub fn is_cancellation(&self) -> bool {
        self.source == Source::Operation && ["", "OperationPreempted"].contains(&&*self.code)
    }

    /// Whether ARM cannot be used at all until burstd's credential is fixed.
    pub fn is_sign_in(&self) -> bool {
        matches!(self.source, Source::SignIn | Source::Http(401))
    }

    /// Whether a create that failed so cannot have started its VM. One whose image did not answer has.
    pub fn precedes_start(&self) -> bool {
        !matches!(self.remedy(), Remedy::Retry | Remedy::Replace) || self.is_throttling()
    }

    pub fn remedy(&self) -> Remedy {
        self.classify().0
    }

    /// The status is tested before the code: throttling reuses the quota's code.
    fn classify(&self) -> (Remedy, &'static str) {
        let message = self.message.to_lowercase();
        let known = TABLE.iter().find(|row| {
            let is_this = |code: &&str| code.eq_ignore_ascii_case(&self.code);
            (row.codes.is_empty() || row.codes.iter().any(is_this))
                && message.contains(row.mentions)
        });
        match (self.source, known) {
            (Source::SignIn | Source::Http(401), _) => (
                Remedy::Stop(Reach::Access),
                "burstd cannot sign in to Azure",
            ),
            (Source::Network, _) => (Remedy::Retry, "Azure cannot be reached"),
            (Source::Http(429), _) => (Remedy::Retry, "Azure is limiting burstd's calls"),
            (Source::Http(408 | 500..), _) => (Remedy::Retry, "Azure is failing to answer"),
            (_, Some(row)) => (row.remedy, row.meaning),
            (Source::Http(_), None) => {
                (Remedy::SetAside(Reach::Queue), "Azure refused the request")
            }
            (Source::Operation, None) => (Remedy::Replace, "Azure could not finish the operation"),
        }
    }

    /// Azure's own words, for the log and the admin.
    pub fn in_full(&self) -> String {
        format!("{self}: {}", self.message)
    }
}

impl fmt::Display for Fault {
    /// In plain words, with Azure's code to search for.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.classify().1, self.code.as_str()) {
            (meaning, "") => f.write_str(meaning),
            (meaning, code) => write!(f, "{meaning} ({code})"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remedy(source: Source, code: &str, message: &str) -> Remedy {
        Fault::new(source, code, message).remedy()
    }

    #[test]
    fn throttling_is_not_taken_for_a_quota() {
        let (code, message) = ("OperationNotAllowed", "exceeding approved DSv5 Cores quota");
        assert_eq!(remedy(Source::Http(429), code, message), Remedy::Retry);
        let family = Remedy::SetAside(Reach::Family);
        assert_eq!(remedy(Source::Http(409), code, message), family);
        let regional = remedy(Source::Http(409), code, "Total Regional Cores quota");
        assert_eq!(regional, Remedy::SetAside(Reach::OnDemand));
    }

    #[test]
    fn what_is_wrong_with_one_size_or_with_spot_does_not_reach_the_queue() {
        use {Reach::*, Remedy::*};
        for (code, message, expected) in [
            ("InvalidParameter", "VM size X needs NVMe", Stop(Size)),
            ("BadRequest", "VM size X is of generation 1", Stop(Size)),
            ("NotSupported", "VM size X has no local disk", Stop(Size)),
            ("InvalidParameter", "vmSize is not valid", Stop(Size)),
            ("AllocationFailed", "none of this VM size", SetAside(Zone)),
            ("SpotPriceGreaterThanProvidedMaxPrice", "", SetAside(Zone)),
            ("BadRequest", "over max price for VM size X", SetAside(Zone)),
            (
                "AzureSpotIsNotSupportedForThisVMSize",
                "VM size",
                Stop(Zone),
            ),
            ("AzureSpotFeatureNotEnabledForSubscription", "", Stop(Spot)),
            ("InvalidParameter", "imageReference", Stop(Queue)),
        ] {
            let found = remedy(Source::Http(400), code, message);
            assert_eq!(found, expected, "{code}: {message}");
        }
    }

    #[test]
    fn a_code_means_the_same_on_the_put_and_in_the_operation() {
        for code in TABLE.iter().flat_map(|row| row.codes) {
            let on_put = remedy(Source::Http(409), code, "quota");
            assert_eq!(on_put, remedy(Source::Operation, code, "quota"), "{code}");
        }
    }

    #[test]
    fn an_error_is_read_with_or_without_its_wrapper() {
        let bare = serde_json::json!({"code": "X", "message": "two\nlines"});
        let wrapped = serde_json::json!({"error": bare});
        let fault = Fault::from_json(Source::Operation, &wrapped);
        assert_eq!(fault, Fault::from_json(Source::Operation, &bare));
        assert_eq!(fault.message, "two lines");
    }
}
