//! The versions of the gallery's images: making, replicating and deleting them, and which one a VM gets.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use axum::http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::body::{Spec, check, invalid};
use super::capture::{Envelope, ManagedImage, Reference, not_allowed, plain_region};
use super::cloud::{Cloud, Disk};
use super::control::Kind;
use super::http::{Answer, Call, Problem, Reply};
use super::images::Image;
use super::names::{Key, api_versions, check_version};
use super::operations::{Effect, Work};

const MOST_REPLICAS: u32 = 100;

#[derive(Default)]
pub struct Gallery {
    /// Otherwise each definition has the version 1.0.0 from the start.
    pub starts_empty: bool,
    /// The definitions that have been given that version, which happens when each is first used.
    seen: BTreeSet<String>,
    /// By `DEFINITION/VERSION`.
    versions: BTreeMap<Key, Version>,
}

struct Version {
    region: String,
    tags: BTreeMap<String, String>,
    /// The id of the managed image that it was made from.
    source: Option<String>,
    disk: Disk,
    replicas: Vec<(String, u32)>,
    is_excluded: bool,
    /// Creating, Updating, Succeeded, Failed or Deleting.
    state: &'static str,
    /// The regions in which a VM can boot it.
    ready_in: Vec<String>,
    /// The id of its latest operation, when that began and how long it takes.
    operation: Option<(String, Instant, Duration)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Properties {
    #[serde(default)]
    publishing_profile: Publishing,
    storage_profile: Storage,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Publishing {
    target_regions: Option<Vec<TargetRegion>>,
    replica_count: Option<u32>,
    exclude_from_latest: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct TargetRegion {
    name: String,
    regional_replica_count: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Storage {
    source: Option<Reference>,
}

fn number(name: &str) -> Option<[i32; 3]> {
    let parts = name
        .split('.')
        .map(|part| part.parse().ok().filter(|it| *it >= 0));
    parts.collect::<Option<Vec<_>>>()?.try_into().ok()
}

impl Publishing {
    fn replicas(&self, home: &str) -> Result<Option<Vec<(String, u32)>>, Reply> {
        let Some(targets) = &self.target_regions else {
            return Ok(None);
        };
        let count = |it: &TargetRegion| {
            it.regional_replica_count
                .or(self.replica_count)
                .unwrap_or(1)
        };
        let replicas = Vec::from_iter(targets.iter().map(|it| (plain_region(&it.name), count(it))));
        let regions = BTreeSet::from_iter(replicas.iter().map(|(region, _)| &**region));
        check(
            regions.len() == replicas.len(),
            "targetRegions",
            "It has a region twice.",
        )?;
        check(
            regions.contains(home),
            "targetRegions",
            "It must have the version's own region.",
        )?;
        let in_range = replicas
            .iter()
            .all(|(_, count)| (1..=MOST_REPLICAS).contains(count));
        check(
            in_range,
            "regionalReplicaCount",
            "It must be from 1 to 100.",
        )?;
        Ok(Some(replicas))
    }
}

impl Version {
    fn view(&self, definition: &str, name: &str, with_status: bool) -> Value {
        // A gallery writes regions as people do.
        let shown = |region: &str| {
            region
                .replace("eastus", "East US")
                .replace("westeurope", "West Europe")
        };
        let targets = self.replicas.iter();
        let targets = targets
            .map(|(region, count)| json!({"name": shown(region), "regionalReplicaCount": count}));
        let mut view = json!({
            "id": format!("{definition}/versions/{name}"), "name": name, "location": self.region, "tags": self.tags,
            "properties": {
                "publishingProfile": {"targetRegions": Value::from_iter(targets), "replicaCount": 1, "excludeFromLatest": self.is_excluded},
                "storageProfile": {"osDiskImage": {"sizeInGB": super::images::GIGABYTES, "hostCaching": "ReadWrite"}},
                "provisioningState": self.state,
            },
        });
        if let Some(id) = &self.source {
            view["properties"]["storageProfile"]["source"] = json!({"id": id});
        }
        if with_status {
            let done = self.operation.as_ref().map_or(1.0, |(_, began, takes)| {
                began.elapsed().div_duration_f64(*takes)
            });
            let (overall, state, progress, details) = match self.state {
                "Succeeded" => ("Completed", "Completed", 100, ""),
                "Failed" => (
                    "Failed",
                    "Failed",
                    0,
                    "The replication failed in this region.",
                ),
                _ => (
                    "InProgress",
                    "Replicating",
                    (done * 100.0).min(99.0) as u32,
                    "",
                ),
            };
            let each = |(region, _): &(String, u32)| json!({"region": shown(region), "state": state, "progress": progress, "details": details});
            let summary = Value::from_iter(self.replicas.iter().map(each));
            view["properties"]["replicationStatus"] =
                json!({"aggregatedState": overall, "summary": summary});
        }
        view
    }
}

impl Gallery {
    /// Each of a definition's versions, with its name.
    fn of(&mut self, definition: &str, image: &Image) -> impl Iterator<Item = (&str, &Version)> {
        if self.seen.insert(definition.into()) && !self.starts_empty {
            let replicas = image.first_replicas();
            let first = Version {
                region: image.region.clone(),
                tags: BTreeMap::new(),
                source: None,
                disk: Disk::Prepared,
                ready_in: replicas.iter().map(|(region, _)| region.clone()).collect(),
                replicas,
                is_excluded: false,
                state: "Succeeded",
                operation: None,
            };
            self.versions
                .insert(Key(format!("{definition}/1.0.0")), first);
        }
        let prefix = format!("{definition}/");
        (self.versions.iter()).filter_map(move |(key, it)| Some((key.0.strip_prefix(&prefix)?, it)))
    }

    pub fn finish(&mut self, key: &Key, effect: &Effect) {
        match (effect, self.versions.get_mut(key)) {
            (Effect::Delete, _) => drop(self.versions.remove(key)),
            (Effect::Fail(_), Some(version)) => version.state = "Failed",
            (_, Some(version)) if version.state != "Failed" => {
                version.state = "Succeeded";
                version.ready_in = version
                    .replicas
                    .iter()
                    .map(|(region, _)| region.clone())
                    .collect();
            }
            _ => {}
        }
    }

    /// A version needs the image of that VM until it has been made.
    pub fn lose_source(&mut self, vm: &str) {
        for version in self
            .versions
            .values_mut()
            .filter(|it| it.state == "Creating")
        {
            if matches!(&version.disk, Disk::Captured(source) if source == vm) {
                version.state = "Failed";
            }
        }
    }
}

impl Cloud {
    /// What a new VM boots. The images that were there from the start boot in any region.
    pub fn disk_of(&mut self, spec: &Spec) -> Result<Disk, Problem> {
        let reference = &spec.body["properties"]["storageProfile"]["imageReference"];
        let id = reference["id"].as_str().unwrap_or_default().to_lowercase();
        let path = id.split_once("/microsoft.compute/").unwrap_or_default().1;
        let (definition, wanted) = match Vec::from_iter(path.split('/'))[..] {
            ["galleries", "azburst", "images", name]
            | ["galleries", "azburst", "images", name, "versions", "latest"] => (name, None),
            ["galleries", "azburst", "images", name, "versions", version] => (name, Some(version)),
            _ if id.is_empty() && spec.subnet.to_lowercase().ends_with("/servers") => {
                return Ok(Disk::Stock);
            }
            ["images", "azburst-node"] => return Ok(Disk::Untuned),
            _ => return Ok(Disk::Prepared),
        };
        let Some(image) = Image::in_gallery("azburst", definition) else {
            return Ok(Disk::Prepared);
        };
        let is_offered = |(name, version): &(&str, &Version)| {
            let is_here = version.source.is_none() || version.ready_in.contains(&spec.region);
            is_here
                && version.state != "Deleting"
                && wanted.map_or(!version.is_excluded, |it| it == *name)
        };
        let offered = self.gallery.of(definition, &image).filter(is_offered);
        let chosen = offered.max_by_key(|(name, _)| number(name));
        let message = format!(
            "The gallery image {id} is not available in {} region.",
            spec.region
        );
        chosen
            .map(|(_, version)| version.disk.clone())
            .ok_or(Problem::new("GalleryImageNotFound", message))
    }

    /// `path` follows the subscription's, in lower case.
    pub fn gallery(&mut self, path: &[&str], call: &Call) -> Option<Answer> {
        match path {
            [
                "resourcegroups",
                group,
                "providers",
                "microsoft.compute",
                "galleries",
                gallery,
                "images",
                definition,
                "versions",
                rest @ ..,
            ] => {
                let checked = check_version(call, api_versions(Kind::Version))
                    .and_then(|()| self.check_any_group(group));
                Some(checked.and_then(|()| self.versions(gallery, definition, rest, call)))
            }
            _ => None,
        }
    }

    fn versions(&mut self, gallery: &str, definition: &str, rest: &[&str], call: &Call) -> Answer {
        let absent = self.not_found(
            Kind::Version.arm_type(),
            &[&[gallery, definition], rest].concat().join("/"),
        );
        let Some(image) = Image::in_gallery(gallery, definition) else {
            return Err(absent);
        };
        let id = format!(
            "{}/providers/Microsoft.Compute/galleries/{gallery}/images/{definition}",
            self.tenancy.group_id()
        );
        let with_status = call
            .parameter("$expand")
            .is_some_and(|it| it.eq_ignore_ascii_case("ReplicationStatus"));
        let views = self.gallery.of(definition, &image);
        let views = BTreeMap::from_iter(
            views.map(|(name, it)| (Key::of(name), it.view(&id, name, with_status))),
        );
        let [name] = rest else {
            return match (&call.method, rest) {
                (&Method::GET, []) => self.page(&views, call, |view| Some(view.clone())),
                _ => Err(absent),
            };
        };
        let key = Key(format!("{definition}/{name}"));
        let (status, state) = match (&call.method, views.get(&Key::of(name))) {
            (&Method::GET, Some(view)) => return Ok(Reply::json(200, view.clone())),
            (&Method::PUT, None) => {
                check(
                    number(name).is_some(),
                    "galleryImageVersionName",
                    "It must be three integers, such as 1.0.0.",
                )?;
                let version = self.new_version(self.open(call)?, &image)?;
                self.gallery.versions.insert(key.clone(), version);
                (201, "Creating")
            }
            (&Method::PUT | &Method::PATCH, Some(_)) => {
                (200, self.change_version(&key, self.open(call)?)?)
            }
            (&Method::DELETE, Some(_)) => (202, "Deleting"),
            (&Method::DELETE, None) => return Ok(Reply::empty(204)),
            _ => return Err(absent),
        };
        let operation = self.begin_on_version(&key, state);
        let reply = match status {
            202 => Reply::empty(status),
            _ => Reply::json(status, self.gallery.versions[&key].view(&id, name, false)),
        };
        Ok(self.accepted(reply, &operation, call))
    }

    fn new_version(
        &self,
        body: Envelope<Properties>,
        definition: &Image,
    ) -> Result<Version, Reply> {
        let region = plain_region(&body.location.unwrap_or_default());
        let source = body.properties.storage_profile.source;
        let source = source
            .ok_or_else(|| invalid("storageProfile", "It needs a source."))?
            .id;
        let is_vm = source.to_lowercase().contains("/virtualmachines/");
        check(
            !is_vm,
            "source.id",
            "A definition that supports trusted launch takes no VM as a source.",
        )?;
        let is_source = |it: &&ManagedImage| {
            source.eq_ignore_ascii_case(&self.tenancy.id(Kind::Image, &it.name))
        };
        let image = self
            .images
            .values()
            .find(is_source)
            .filter(|it| it.state == "Succeeded" && it.region == region);
        let image = image.ok_or_else(|| {
            invalid(
                "source.id",
                "There is no such image in the version's region.",
            )
        })?;
        check(
            region == definition.region,
            "location",
            "It is not the definition's.",
        )?;
        check(
            definition.generalized,
            "source.id",
            "Its OS state is not the definition's.",
        )?;
        let publishing = body.properties.publishing_profile;
        let at_home = || vec![(region.clone(), publishing.replica_count.unwrap_or(1))];
        Ok(Version {
            replicas: publishing.replicas(&region)?.unwrap_or_else(at_home),
            region,
            tags: body.tags,
            disk: Disk::Captured(image.vm.clone()),
            source: Some(source),
            is_excluded: publishing.exclude_from_latest == Some(true),
            state: "Creating",
            ready_in: Vec::new(),
            operation: None,
        })
    }

    /// Returns the state that it goes into.
    fn change_version(
        &mut self,
        key: &Key,
        body: Envelope<Properties>,
    ) -> Result<&'static str, Reply> {
        let version = self
            .gallery
            .versions
            .get_mut(key)
            .expect("the caller found it");
        if version.state == "Deleting" {
            return Err(not_allowed("The version is marked for deletion."));
        }
        let source = body.properties.storage_profile.source;
        if source.is_some_and(|it| Some(it.id) != version.source) {
            return Err(Reply::error(
                409,
                "PropertyChangeNotAllowed",
                "A version's source cannot be changed.",
            ));
        }
        let publishing = body.properties.publishing_profile;
        if let Some(replicas) = publishing.replicas(&version.region)? {
            let stays = |region: &String| replicas.iter().any(|(kept, _)| kept == region);
            check(
                version.ready_in.iter().all(stays),
                "targetRegions",
                "allowDeletionOfReplicatedLocations is not set.",
            )?;
            version.replicas = replicas;
        }
        version.is_excluded = publishing
            .exclude_from_latest
            .unwrap_or(version.is_excluded);
        version.tags.extend(body.tags);
        Ok(if version.state == "Creating" {
            "Creating"
        } else {
            "Updating"
        })
    }

    fn begin_on_version(&mut self, key: &Key, state: &'static str) -> String {
        let version = self
            .gallery
            .versions
            .get_mut(key)
            .expect("the caller found it");
        let failure = Problem::new("InternalOperationError", "The replication failed.");
        let (effect, takes) = match (state, self.settings.replication_fails) {
            ("Deleting", _) => (Effect::Delete, self.settings.delete_time),
            (_, true) => (Effect::Fail(failure), self.settings.replication_time),
            (_, false) => (Effect::Update, self.settings.replication_time),
        };
        self.operations
            .preempt(version.operation.as_ref().map(|(id, ..)| &**id));
        let id = self.operations.begin(Work {
            kind: Kind::Version,
            target: key.clone(),
            region: version.region.clone(),
            effect,
            takes: Some(takes.duration()),
        });
        (version.state, version.operation) =
            (state, Some((id.clone(), Instant::now(), takes.duration())));
        id
    }
}
