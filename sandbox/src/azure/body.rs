//! Reads and checks the body of a VM's PUT, as Compute does.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::http::Reply;
use super::sizes::Size;

const NIC: &str = "/properties/networkProfile/networkInterfaceConfigurations/0";
const OS: &str = "/properties/osProfile";
const DISK: &str = "/properties/storageProfile/osDisk";
const NIC_TAGS_SINCE: &str = "2025-04-01";
/// From this on a VM has trusted launch unless it says `Standard`, which until then needs a registered feature.
const TRUSTED_LAUNCH_BY_DEFAULT_SINCE: &str = "2025-11-01";

/// The members that each object may have. Compute refuses any other.
const MEMBERS: [(&str, &str); 11] = [
    (
        "",
        "id name type location tags zones identity plan extendedLocation properties resources etag managedBy",
    ),
    (
        "/properties",
        "additionalCapabilities applicationProfile availabilitySet billingProfile capacityReservation \
         diagnosticsProfile evictionPolicy extensionsTimeBudget hardwareProfile host hostGroup licenseType \
         networkProfile osProfile platformFaultDomain priority proximityPlacementGroup scheduledEventsPolicy \
         scheduledEventsProfile securityProfile storageProfile userData virtualMachineScaleSet \
         provisioningState instanceView vmId timeCreated",
    ),
    ("/properties/hardwareProfile", "vmSize vmSizeProperties"),
    (
        "/properties/storageProfile",
        "dataDisks diskControllerType imageReference osDisk",
    ),
    (
        DISK,
        "caching createOption deleteOption diffDiskSettings diskSizeGB encryptionSettings image managedDisk \
         name osType vhd writeAcceleratorEnabled",
    ),
    (
        "/properties/storageProfile/osDisk/managedDisk",
        "diskEncryptionSet id securityProfile storageAccountType",
    ),
    (
        OS,
        "adminPassword adminUsername allowExtensionOperations computerName customData linuxConfiguration \
         requireGuestProvisionSignal secrets windowsConfiguration",
    ),
    (
        "/properties/osProfile/linuxConfiguration",
        "disablePasswordAuthentication enableVMAgentPlatformUpdates patchSettings provisionVMAgent ssh",
    ),
    (
        "/properties/networkProfile",
        "networkApiVersion networkInterfaceConfigurations networkInterfaces",
    ),
    (NIC, "name properties tags"),
    (
        "/properties/networkProfile/networkInterfaceConfigurations/0/properties",
        "auxiliaryMode auxiliarySku deleteOption disableTcpStateTracking dnsSettings dscpConfiguration \
         enableAcceleratedNetworking enableFpga enableIPForwarding ipConfigurations networkSecurityGroup primary",
    ),
];

/// What a PUT asks for.
#[derive(Clone)]
pub struct Spec {
    pub body: Value,
    pub region: String,
    pub zone: Option<String>,
    pub tags: BTreeMap<String, String>,
    pub size: Size,
    pub node: String,
    pub admin: String,
    pub custom_data: Vec<u8>,
    pub spot: bool,
    pub trusted_launch: bool,
    pub deleted_on_eviction: bool,
    pub subnet: String,
    pub ip_name: String,
    pub nic_name: String,
    pub nic_tags: BTreeMap<String, String>,
    pub deletes_nic: bool,
    pub disk_name: Option<String>,
    pub deletes_disk: bool,
}

impl Spec {
    pub fn parse(bytes: &[u8], api_version: &str) -> Result<Self, Reply> {
        let body = serde_json::from_slice(bytes).map_err(|error| {
            let message = format!(
                "The request content was invalid and could not be deserialized: '{error}'."
            );
            Reply::error(400, "InvalidRequestContent", message)
        })?;
        let body = Body(body);
        body.check_members(api_version)?;
        let region: String = body.optional("/location")?.ok_or_else(|| {
            Reply::error(
                400,
                "LocationRequired",
                "The location property is required for this definition.",
            )
        })?;
        check(
            region
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == ' '),
            "location",
            "It is not a region.",
        )?;
        let size: String = body.required("/properties/hardwareProfile/vmSize")?;
        body.required::<serde_json::Map<_, _>>("/properties/storageProfile/imageReference")?;
        body.required::<String>(&format!("{DISK}/createOption"))?;
        let network_api: String = body.required("/properties/networkProfile/networkApiVersion")?;
        check(
            ["2020-11-01", "2022-11-01"].contains(&&*network_api),
            "networkApiVersion",
            "It is not supported.",
        )?;
        let subnet: String = body.required(&format!(
            "{NIC}/properties/ipConfigurations/0/properties/subnet/id"
        ))?;
        check(
            subnet.to_lowercase().contains("/subnets/"),
            "subnet.id",
            "It is not the id of a subnet.",
        )?;
        body.check_login()?;

        Ok(Self {
            region: region.to_lowercase().replace(' ', ""),
            zone: body.optional("/zones/0")?,
            tags: body.tags("/tags")?,
            size: Size::parse(&size).ok_or_else(|| invalid("vmSize", "No such size exists."))?,
            node: body.computer_name()?,
            admin: body.required(&format!("{OS}/adminUsername"))?,
            custom_data: body.custom_data()?,
            spot: body.spot()?,
            trusted_launch: body.trusted_launch(api_version)?,
            deleted_on_eviction: body.is("/properties/evictionPolicy", ["Delete", "Deallocate"])?,
            subnet,
            ip_name: body.required(&format!("{NIC}/properties/ipConfigurations/0/name"))?,
            nic_name: body.required(&format!("{NIC}/name"))?,
            nic_tags: body.tags(&format!("{NIC}/tags"))?,
            deletes_nic: body.is(
                &format!("{NIC}/properties/deleteOption"),
                ["Delete", "Detach"],
            )?,
            disk_name: body.optional(&format!("{DISK}/name"))?,
            deletes_disk: body.is(&format!("{DISK}/deleteOption"), ["Delete", "Detach"])?,
            body: body.0,
        })
    }

    /// The quotas that it counts against.
    pub fn quotas(&self) -> Vec<String> {
        if self.spot {
            vec!["lowPriorityCores".into()]
        } else {
            vec![self.size.family.clone(), "cores".into()]
        }
    }
}

struct Body(Value);

impl Body {
    fn optional<T: DeserializeOwned>(&self, pointer: &str) -> Result<Option<T>, Reply> {
        let value = self.0.pointer(pointer).cloned().unwrap_or_default();
        serde_json::from_value(value).map_err(|error| {
            Reply::error(
                400,
                "BadRequest",
                format!(
                    "Error converting value: {error}. Path '{}'.",
                    dotted(pointer)
                ),
            )
        })
    }

    fn required<T: DeserializeOwned>(&self, pointer: &str) -> Result<T, Reply> {
        let missing = || {
            format!(
                "Required parameter '{}' is missing (null).",
                dotted(pointer)
            )
        };
        self.optional(pointer)?
            .ok_or_else(|| Reply::error(400, "InvalidParameter", missing()))
    }

    /// Whether a choice of two, whose default is the second, is the first.
    fn is(&self, pointer: &str, [first, second]: [&str; 2]) -> Result<bool, Reply> {
        let value = self
            .optional(pointer)?
            .unwrap_or_else(|| second.to_string());
        let chosen = value.eq_ignore_ascii_case(first);
        check(
            chosen || value.eq_ignore_ascii_case(second),
            &dotted(pointer),
            &format!("Use {first} or {second}."),
        )?;
        Ok(chosen)
    }

    fn check_members(&self, api_version: &str) -> Result<(), Reply> {
        for (pointer, members) in MEMBERS {
            let object: serde_json::Map<_, _> = self.optional(pointer)?.unwrap_or_default();
            let is_known = |key: &str| {
                let is_too_new = (pointer, key) == (NIC, "tags") && api_version < NIC_TAGS_SINCE;
                members.split(' ').any(|member| member == key) && !is_too_new
            };
            if let Some(key) = object.keys().find(|key| !is_known(key)) {
                let message = format!(
                    "Could not find member '{key}' on object. Path '{}'.",
                    dotted(&format!("{pointer}/{key}"))
                );
                return Err(Reply::error(400, "BadRequest", message));
            }
        }
        Ok(())
    }

    fn check_login(&self) -> Result<(), Reply> {
        let user: String = self.required(&format!("{OS}/adminUsername"))?;
        let reserved = [
            "",
            "root",
            "admin",
            "administrator",
            "user",
            "user1",
            "test",
            "guest",
        ];
        check(
            !reserved.contains(&&*user),
            "adminUsername",
            "The Admin Username specified is not allowed.",
        )?;
        let linux = format!("{OS}/linuxConfiguration");
        if self.optional(&format!("{linux}/disablePasswordAuthentication"))? == Some(true) {
            let key: Option<String> =
                self.optional(&format!("{linux}/ssh/publicKeys/0/keyData"))?;
            let usable = key
                .is_some_and(|key| key.starts_with("ssh-rsa ") || key.starts_with("ssh-ed25519 "));
            return check(
                usable,
                "linuxConfiguration",
                "Authentication using either SSH or by user name and password must be enabled in Linux profile.",
            );
        }
        let password: String = self.required(&format!("{OS}/adminPassword"))?;
        let kinds: [fn(char) -> bool; 4] = [
            char::is_lowercase,
            char::is_uppercase,
            char::is_numeric,
            |c| !c.is_alphanumeric(),
        ];
        let strong = (6..=72).contains(&password.len())
            && kinds
                .iter()
                .filter(|kind| password.contains(**kind))
                .count()
                >= 3;
        check(
            strong,
            "adminPassword",
            "It must be 6 to 72 characters long and satisfy 3 of 4 complexity requirements.",
        )
    }

    fn tags(&self, pointer: &str) -> Result<BTreeMap<String, String>, Reply> {
        let tags: BTreeMap<String, String> = self.optional(pointer)?.unwrap_or_default();
        check_tags(&tags).map(|()| tags)
    }

    fn computer_name(&self) -> Result<String, Reply> {
        let name: String = self.required(&format!("{OS}/computerName"))?;
        let plain = (1..=64).contains(&name.len())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        check(
            plain,
            "osProfile.computerName",
            "A Linux host name cannot exceed 64 characters or contain special characters.",
        )?;
        Ok(name)
    }

    fn custom_data(&self) -> Result<Vec<u8>, Reply> {
        let text: String = self
            .optional(&format!("{OS}/customData"))?
            .unwrap_or_default();
        let bytes = BASE64_STANDARD
            .decode(text)
            .ok()
            .filter(|bytes| bytes.len() <= 65535);
        bytes.ok_or_else(|| {
            invalid(
                "customData",
                "It must be in Base64 encoding, with a maximum length of 87380 characters.",
            )
        })
    }

    fn trusted_launch(&self, api_version: &str) -> Result<bool, Reply> {
        let is_default = api_version >= TRUSTED_LAUNCH_BY_DEFAULT_SINCE;
        let asked: Option<String> = self.optional("/properties/securityProfile/securityType")?;
        let is_standard = asked.as_deref() == Some("Standard");
        check(
            is_default || !is_standard,
            "securityType",
            "The subscription has not registered the feature UseStandardSecurityType.",
        )?;
        Ok(asked.map_or(is_default, |_| !is_standard))
    }

    fn spot(&self) -> Result<bool, Reply> {
        let spot = self.is("/properties/priority", ["Spot", "Regular"])?;
        for member in ["evictionPolicy", "billingProfile"] {
            let given = self
                .optional::<Value>(&format!("/properties/{member}"))?
                .is_some();
            check(
                spot || !given,
                member,
                "It can be set only on Azure Spot Virtual Machines.",
            )?;
        }
        Ok(spot)
    }
}

fn dotted(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".")
}

pub fn invalid(parameter: &str, why: &str) -> Reply {
    Reply::error(
        400,
        "InvalidParameter",
        format!("The value of parameter '{parameter}' is invalid. {why}"),
    )
}

pub fn check_tags(tags: &BTreeMap<String, String>) -> Result<(), Reply> {
    if let Some(name) = tags
        .keys()
        .find(|name| name.contains(['<', '>', '%', '&', '\\', '?', '/']))
    {
        return Err(Reply::error(
            400,
            "InvalidTagNameCharacters",
            format!("The tag name '{name}' has reserved characters."),
        ));
    }
    let small = tags.len() <= 50
        && tags
            .iter()
            .all(|(name, value)| name.len() <= 512 && value.len() <= 256);
    check(
        small,
        "tags",
        "At most 50 tags are allowed, with names of 512 characters and values of 256.",
    )
}

pub fn check(holds: bool, parameter: &str, why: &str) -> Result<(), Reply> {
    if holds {
        Ok(())
    } else {
        Err(invalid(parameter, why))
    }
}
