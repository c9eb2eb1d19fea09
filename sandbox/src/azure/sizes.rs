//! What a VM size's name says of it, by Azure's naming convention.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Size {
    pub name: String,
    /// The quota that it counts against.
    pub family: String,
    pub cores: u32,
    pub gigabytes: u32,
    pub gpus: u32,
}

/// The name, family, cores, gigabytes and GPUs of sizes whose names do not tell them.
const WITH_GPUS: [(&str, &str, u32, u32, u32); 5] = [
    ("Standard_NC4as_T4_v3", T4, 4, 28, 1),
    ("Standard_NC8as_T4_v3", T4, 8, 56, 1),
    ("Standard_NC16as_T4_v3", T4, 16, 110, 1),
    ("Standard_NC64as_T4_v3", T4, 64, 440, 4),
    ("Standard_NC24ads_A100_v4", A100, 24, 220, 1),
];
const T4: &str = "Standard NCASv3_T4 Family";
const A100: &str = "StandardNCADSA100v4Family";

impl Size {
    /// The sizes that every region lists. A PUT takes any other that is named like them.
    pub fn listed() -> impl Iterator<Item = Self> {
        let series = [
            "D#s_v5", "D#as_v5", "D#ds_v5", "D#ps_v5", "D#s_v6", "D#ds_v6", "E#s_v5", "F#s_v2",
        ];
        let named =
            move |cores| series.map(|name| format!("Standard_{}", name.replace('#', cores)));
        (["2", "4", "8", "16", "32", "64"]
            .into_iter()
            .flat_map(named))
        .chain(["Standard_A2_v2".into()])
        .chain(WITH_GPUS.map(|(name, ..)| name.into()))
        .filter_map(|name| Self::parse(&name))
    }

    /// Whether the feature letters after its cores hold this one: `d` a local disk, `p` an Arm
    /// processor, `s` premium storage.
    pub fn has(&self, feature: char) -> bool {
        let middle = self.name.split('_').nth(1).unwrap_or_default();
        let letters = middle.rsplit(|c: char| c.is_ascii_digit()).next();
        letters.is_some_and(|letters| letters.to_lowercase().contains(feature))
    }

    /// Of its temporary disk or its local NVMe disks, as in the Ddv5 series.
    pub fn local_megabytes(&self) -> u32 {
        let has_any = self.has('d') || !(self.name.ends_with("v5") || self.is_nvme_only());
        u32::from(has_any) * self.cores * 38_400
    }

    pub fn can_be_ephemeral(&self) -> bool {
        self.local_megabytes() > 0 && self.has('s')
    }

    /// Where an ephemeral disk goes. No size here has a cache disk.
    pub fn place_of_system(&self) -> &'static str {
        match self.has_local_nvme() {
            true => "NvmeDisk",
            false => "ResourceDisk",
        }
    }

    pub fn has_local_nvme(&self) -> bool {
        self.is_nvme_only() && self.has('d')
    }

    pub fn is_nvme_only(&self) -> bool {
        let name = self.name.to_lowercase();
        name.ends_with("_v6") || name.ends_with("_v7")
    }

    /// Of the images that it boots, as the list of sizes writes them.
    pub fn generations(&self) -> &'static str {
        if self.has('p') || self.is_nvme_only() {
            "V2"
        } else if self.has('s') {
            "V1,V2"
        } else {
            "V1"
        }
    }

    /// Reads `Standard_`, a series, the cores, feature letters, and perhaps an accelerator and a version.
    pub fn parse(name: &str) -> Option<Self> {
        let known = WITH_GPUS
            .into_iter()
            .find(|row| row.0.eq_ignore_ascii_case(name));
        if let Some((_, family, cores, gigabytes, gpus)) = known {
            return Some(Self {
                name: name.into(),
                family: family.into(),
                cores,
                gigabytes,
                gpus,
            });
        }
        let upper = name.to_uppercase();
        let rest = upper.strip_prefix("STANDARD_")?;
        let (series, rest) = rest.split_at(rest.find(|c: char| c.is_ascii_digit())?);
        let (cores, rest) = rest.split_at(
            rest.find(|c: char| !c.is_ascii_digit())
                .unwrap_or(rest.len()),
        );
        let cores = cores
            .parse()
            .ok()
            .filter(|cores| (1..=1024).contains(cores))?;
        let gigabytes_per_core = match series.chars().next()? {
            'A' | 'F' => 2,
            'B' | 'D' | 'H' => 4,
            'E' | 'L' | 'M' | 'N' => 8,
            _ => return None,
        };
        let features = rest.replace("_V", "v").replace('_', "");
        let family = format!("standard{series}{features}Family");
        Some(Self {
            name: name.into(),
            family,
            cores,
            gigabytes: cores * gigabytes_per_core,
            gpus: 0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Size;

    #[test]
    fn a_size_has_azures_family_cores_and_memory() {
        let facts = |name| Size::parse(name).map(|size| (size.family, size.cores, size.gigabytes));
        assert_eq!(
            facts("Standard_D2s_v5"),
            Some(("standardDSv5Family".into(), 2, 8))
        );
        assert_eq!(
            facts("standard_e16as_v5"),
            Some(("standardEASv5Family".into(), 16, 128))
        );
        assert_eq!(
            facts("Standard_F4s_v2"),
            Some(("standardFSv2Family".into(), 4, 8))
        );
        assert_eq!(facts("D2s_v5"), None);
        assert_eq!(facts("Standard_2"), None);
    }
}
