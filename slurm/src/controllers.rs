//! The primary slurmctld and its backups.

use crate::{Settings, Slurm, SlurmError};

/// One `SlurmctldHost`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Controller<'a> {
    pub name: &'a str,
    /// What the nodes connect to, which is the name unless slurm.conf gives another.
    pub address: &'a str,
}

impl Settings {
    /// The primary is first.
    pub fn controllers(&self) -> impl Iterator<Item = Controller<'_>> {
        self.each("SlurmctldHost").map(|host| {
            let both = host.trim_end_matches(')').split_once('(');
            let (name, address) = both.unwrap_or((host, host));
            Controller { name, address }
        })
    }
}

impl Slurm {
    /// The names of those that do not answer. A backup answers while it stands by.
    pub fn silent_controllers(&self) -> Result<Vec<String>, SlurmError> {
        let text = self.run("scontrol", &["ping"])?;
        let silent = text.lines().filter_map(|line| {
            let (_, name) = line.strip_suffix(" is DOWN")?.split_once(" at ")?;
            Some(name.to_owned())
        });
        Ok(silent.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controller_is_reached_at_its_address_or_else_by_its_name() {
        let settings = Settings::of_text("SlurmctldHost[0] = a\nSlurmctldHost[1] = b(10.0.0.2)\n");
        let found = settings.controllers().map(|one| (one.name, one.address));
        assert_eq!(Vec::from_iter(found), [("a", "a"), ("b", "10.0.0.2")]);
    }
}
