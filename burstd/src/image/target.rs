//! Where the image goes: the gallery's definition, the replicas that the queues need, and the VM's network.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use azburst_policy::config::Plan;
use azburst_policy::{Config, QueueName, RegionName};
use azburst_text::{counted, one_line};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Options;
use super::console::say;
use super::inputs::Inputs;
use super::patience::{patiently, pause};
use crate::azure::Arm;
use crate::azure::gallery::{latest, number, replicas, replicas_for};
use crate::azure::survey::{GALLERY_VERSION, NETWORK_VERSION, is_region, items};

/// On a version: the fingerprint of what it was made from.
pub const INPUTS_TAG: &str = "azburst-inputs";
const LONGEST_REPLICATION: Duration = Duration::from_secs(6 * 3600);

/// An id up to one of its collections, whatever its case.
fn before<'a>(id: &'a str, collection: &str) -> Option<&'a str> {
    let at = id.to_ascii_lowercase().rfind(collection)?;
    Some(&id[..at])
}

fn definition_of(image: &str) -> &str {
    before(image, "/versions/").unwrap_or(image)
}

pub fn name_of(resource: &Value) -> String {
    one_line(resource["name"].as_str().unwrap_or_default(), 80)
}

pub fn state_of(resource: &Value) -> &str {
    let state = resource["properties"]["provisioningState"].as_str();
    state.unwrap_or_default()
}

fn region_in(written: &Value) -> Option<RegionName> {
    written
        .as_str()?
        .replace(' ', "")
        .to_lowercase()
        .parse()
        .ok()
}

/// What the configuration wants.
pub struct Target<'a> {
    /// The definition's.
    pub id: &'a str,
    /// How many machines can boot it, in each region that names it.
    machines: BTreeMap<RegionName, u64>,
    /// Those of the queues that boot it, since a policy may require them of every resource.
    pub tags: BTreeMap<String, String>,
}

impl<'a> Target<'a> {
    pub fn of(config: &'a Config, options: &Options) -> Result<Self> {
        let images = match &options.queue {
            Some(name) => {
                let queue = config.queues.get(name);
                vec![config.image_of(queue.with_context(|| format!("{name} is not under queues"))?)]
            }
            None => Vec::from_iter(config.regions.values().map(|region| &*region.image)),
        };
        let id = definition_of(images.first().context("azburst.yaml has no region")?);
        let is_it = |image: &str| definition_of(image).eq_ignore_ascii_case(id);
        ensure!(
            images.iter().all(|image| is_it(image)),
            "the regions have different images. Say which to make, by giving --queue a queue that boots it"
        );
        ensure!(
            before(id, "/galleries/").is_some(),
            "{id} is not in a gallery. Set the image in azburst.yaml to the template's output `image`"
        );
        let regions = config.regions.iter().filter(|(_, it)| is_it(&it.image));
        let mut machines = BTreeMap::from_iter(regions.map(|(name, _)| (name.clone(), 0)));
        let mut tags = BTreeMap::new();
        for queue in config
            .queues
            .values()
            .filter(|it| is_it(config.image_of(it)))
        {
            *machines.entry(queue.region.clone()).or_default() += u64::from(queue.machines);
            tags.extend(queue.vm.tags.clone());
        }
        Ok(Self { id, machines, tags })
    }

    pub fn name(&self) -> &str {
        self.id.rsplit('/').next().unwrap_or_default()
    }

    /// The queues whose image is another version of this one, by its number.
    pub fn queues_held_back_from(&self, config: &'a Config, version: &str) -> Vec<&'a QueueName> {
        let is_held = |image: &str| {
            before(image, "/versions/").is_some_and(|id| id.eq_ignore_ascii_case(self.id))
                && !image.eq_ignore_ascii_case(version)
                && !image.to_ascii_lowercase().ends_with("/latest")
        };
        let held = config
            .queues
            .iter()
            .filter(|(_, it)| is_held(config.image_of(it)));
        held.map(|(name, _)| name).collect()
    }
}

/// What Azure has.
pub struct Definition {
    pub region: RegionName,
    pub plan: Option<Plan>,
    pub versions: Vec<Value>,
}

impl Definition {
    /// It leaves out the versions that are about to be deleted.
    pub async fn read(arm: &Arm, target: &Target<'_>, doomed: &[String]) -> Result<Self> {
        let id = target.id;
        let found = patiently("read the image's definition", || arm.read(id)).await?;
        let found = found.with_context(|| {
            format!(
                "Azure has no image definition {id}. Deploy the template, or correct azburst.yaml"
            )
        })?;
        let properties = &found["properties"];
        ensure!(
            properties["osType"] == "Linux"
                && properties["osState"] == "Generalized"
                && properties["hyperVGeneration"] == "V2",
            "{id} is not a definition of generalized Linux images of generation 2. Use one like the template's"
        );
        let mut versions =
            patiently("read the image's versions", || arm.image_versions(id)).await?;
        versions.retain(|version| {
            let own = format!("{id}/versions/{}", name_of(version));
            !doomed.iter().any(|id| id.eq_ignore_ascii_case(&own))
        });
        Ok(Self {
            region: region_in(&found["location"])
                .context("the image's definition has no region")?,
            plan: Plan::deserialize(&properties["purchasePlan"]).ok(),
            versions,
        })
    }

    /// The version that machines get, if it has these inputs.
    pub fn made_from(&self, inputs: &Inputs) -> Option<&Value> {
        latest(&self.versions, &self.region)
            .filter(|version| version["tags"][INPUTS_TAG] == *inputs.fingerprint)
            .filter(|version| state_of(version) != "Deleting")
    }

    pub fn next_number(&self) -> String {
        match self.versions.iter().map(number).max().as_deref() {
            Some([major, minor, patch]) => format!("{major}.{minor}.{}", patch + 1),
            _ => "1.0.0".into(),
        }
    }

    /// A version that exists loses no region and no replica.
    pub fn replicas(&self, target: &Target, existing: Option<&Value>) -> Replicas {
        // Azure insists on one in the version's own region.
        let mut regions = BTreeSet::from([self.region.clone()]);
        regions.extend(target.machines.keys().cloned());
        let had = existing.map(|it| &it["properties"]["publishingProfile"]["targetRegions"]);
        let had = had.into_iter().flat_map(items);
        regions.extend(had.filter_map(|region| region_in(&region["name"])));
        let count = |region: RegionName| {
            let needed = replicas_for(target.machines.get(&region).copied().unwrap_or(0));
            let has = existing.and_then(|version| replicas(version, &region));
            (region, needed.max(has.unwrap_or(1)))
        };
        Replicas(regions.into_iter().map(count).collect())
    }
}

pub struct Replicas(BTreeMap<RegionName, u64>);

impl fmt::Display for Replicas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each =
            |(region, count): (_, &u64)| format!("{} in {region}", counted(*count, "replica"));
        f.write_str(&Vec::from_iter(self.0.iter().map(each)).join(", "))
    }
}

impl Replicas {
    pub fn are_served_by(&self, version: &Value) -> bool {
        state_of(version) == "Succeeded"
            && (self.0.iter()).all(|(region, count)| replicas(version, region) == Some(*count))
    }

    /// A `publishingProfile`.
    pub fn profile(&self) -> Value {
        let each = |(name, count)| json!({ "name": name, "regionalReplicaCount": count });
        json!({ "targetRegions": Value::from_iter(self.0.iter().map(each)) })
    }

    pub async fn give_to(&self, arm: &Arm, version: &str) -> Result<()> {
        let properties = json!({ "publishingProfile": self.profile(), "storageProfile": {} });
        let body = json!({ "properties": properties });
        patiently("add replicas", || arm.change(version, &body)).await?;
        self.await_in(arm, version).await
    }

    /// It watches the version, which tells each region's progress. The operation does not.
    pub async fn await_in(&self, arm: &Arm, version: &str) -> Result<()> {
        let (began, mut said) = (Instant::now(), String::new());
        while began.elapsed() < LONGEST_REPLICATION {
            pause(began).await;
            let seen = patiently("read the new version", || {
                arm.version_with_progress(version)
            })
            .await?;
            let regions = || items(&seen["properties"]["replicationStatus"]["summary"]);
            let each = |key: &str, unit: &str| {
                let told =
                    |it: &Value| format!("{} {}{unit}", it["region"], it[key]).replace('"', "");
                one_line(&Vec::from_iter(regions().map(told)).join(", "), 1000)
            };
            match state_of(&seen) {
                "Succeeded" => return Ok(()),
                "Failed" => bail!(
                    "Azure could not replicate the version: {}. Run this again",
                    each("details", "")
                ),
                _ => {}
            }
            let progress = each("progress", "%");
            if progress != said {
                say(format_args!("Replicating: {progress}"));
                said = progress;
            }
        }
        bail!("Azure has not replicated the version in six hours. Run this again")
    }
}

pub struct Network {
    pub subnet: String,
    /// It can hold a password.
    pub proxy: Option<String>,
}

impl Network {
    pub async fn find(
        config: &Config,
        options: &Options,
        arm: &Arm,
        target: &Target<'_>,
        region: &RegionName,
    ) -> Result<Self> {
        let give = format!("Give --subnet the id of one in {region} that can fetch packages");
        let beside_machines = || {
            let network = before(&config.regions.get(region)?.subnet, "/subnets/")?;
            Some(format!("{network}/subnets/servers"))
        };
        let subnet = options.subnet.clone().or_else(beside_machines);
        let subnet = subnet.with_context(|| {
            format!("the gallery is in {region}, where azburst.yaml has no subnet. {give}")
        })?;
        let id = before(&subnet, "/subnets/").filter(|id| id.starts_with("/subscriptions/"));
        let id = id.with_context(|| format!("{subnet:?} is not the id of a subnet. {give}"))?;
        let network = patiently("read the network", || arm.resource(id, NETWORK_VERSION)).await?;
        let network = network.unwrap_or_default();
        let mut subnets =
            items(&network["properties"]["subnets"]).filter_map(|it| it["id"].as_str());
        ensure!(
            subnets.any(|id| id.eq_ignore_ascii_case(&subnet))
                && is_region(&network["location"], region),
            "Azure has no subnet {subnet} in {region}. {give}"
        );
        let gallery = before(target.id, "/images/").unwrap_or(target.id);
        let gallery = patiently("read the gallery", || {
            arm.resource(gallery, GALLERY_VERSION)
        })
        .await?;
        let gallery = gallery.unwrap_or_default();
        let description = gallery["properties"]["description"].as_str();
        let templates = description.and_then(|text| text.strip_prefix("packageProxy="));
        let proxy = match options.proxy.as_deref().or(templates).unwrap_or_default() {
            "" => None,
            "withheld" => bail!(
                "the template's packageProxy has a password, so it is not kept where this can read it. Put it in AZBURST_PACKAGE_PROXY"
            ),
            url => {
                let is_web = |url: reqwest::Url| ["http", "https"].contains(&url.scheme());
                ensure!(
                    url.parse().is_ok_and(is_web),
                    "the proxy is not a URL. Give --proxy one like http://proxy.example.org:3128"
                );
                Some(url.to_owned())
            }
        };
        Ok(Self { subnet, proxy })
    }

    /// Without its password.
    pub fn shown_proxy(&self) -> Option<String> {
        let url: reqwest::Url = self.proxy.as_ref()?.parse().ok()?;
        Some(url.origin().ascii_serialization())
    }
}
