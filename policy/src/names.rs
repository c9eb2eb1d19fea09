//! Names that reach Slurm's configuration, command lines and Azure's URLs, checked once at the edge.

/// A planning round copies and compares thousands of names, which this does without allocating.
pub type NameText = smol_str::SmolStr;

/// Defines a name of letters, digits, `-`, `_` and `.` that starts with a letter or a digit.
#[macro_export]
macro_rules! name_type {
    ($(#[$doc:meta])* $name:ident, $what:literal, $longest:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name($crate::NameText);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
                if text.len() <= $longest
                    && text.starts_with(|c: char| c.is_ascii_alphanumeric())
                    && text.chars().all(plain)
                {
                    return Ok(Self(text.into()));
                }
                Err(format!(
                    "{text:?} is not a {} name. Use at most {} letters, digits, '-', '_' and '.', \
                     starting with a letter or a digit",
                    $what, $longest
                ))
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                text.to_owned().try_into()
            }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name_type!(
    /// Slurm's ClusterName, and the tag that marks Azure resources as ours.
    ClusterName, "cluster", 40
);
name_type!(
    /// An Azure queue, which is also the name of its Slurm partition.
    QueueName, "queue", 40
);
name_type!(
    /// A Slurm node, which is also the host name of the machine behind it.
    NodeName, "node", 63
);
name_type!(
    /// An Azure region, as ARM spells it: `eastus`.
    RegionName, "region", 40
);

pub fn host_name() -> String {
    let host = rustix::system::uname();
    host.nodename().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_carry_an_option_a_path_or_a_second_line() {
        for bad in ["", "-p", "a/b", "a b", "a\nb", "a,b", "..", &"a".repeat(41)] {
            assert!(bad.parse::<QueueName>().is_err(), "{bad:?}");
        }
        assert_eq!("eus_1.a".parse::<QueueName>().unwrap().as_str(), "eus_1.a");
    }
}
