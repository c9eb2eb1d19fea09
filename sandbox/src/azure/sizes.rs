//! What a VM size's name says of it, by Azure's naming convention.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Size {
    pub name: String,
    /// The quota that it counts against.
    pub family: String,
    pub cores: u32,
    pub gigabytes: u32,
}

impl Size {
    /// Reads `Standard_`, a series, the cores, feature letters, and perhaps an accelerator and a version.
    pub fn parse(name: &str) -> Option<Self> {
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
