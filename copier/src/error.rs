//! What can stop a whole command. Trouble with one file is a [`crate::Note`] instead.

use std::io;

use crate::Estimate;

pub(crate) const HOW_TO_NAME: &str =
    "A name is relative to your home, and ./NAME to the current folder";

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The file server did not answer, or the connection broke. Trying again may help.
    #[error("{0}")]
    Unreachable(String),
    /// The receiving side is full, over quota, read-only or failing.
    #[error("{0}")]
    CannotStore(String),
    /// The copy is larger or longer than the caller allowed, and nothing was copied.
    #[error("nothing was copied of {0}")]
    OverLimit(Box<Estimate>),
    /// The file server answered, and will not do this.
    #[error("{0}")]
    Refused(String),
    #[error("the other end does not keep to azsync's protocol: {0}. Tell your administrator")]
    Protocol(String),
    /// What the user asked for makes no sense.
    #[error("{0}")]
    Usage(String),
    /// The Azure home has nothing at the path that was named.
    #[error("{0}")]
    Missing(String),
    /// Something on this host is in the way.
    #[error("{0}")]
    Local(String),
}

impl Error {
    pub(crate) fn protocol(what: impl ToString) -> Self {
        Self::Protocol(what.to_string())
    }

    pub fn not_in_azure(path: &crate::RelPath) -> Self {
        Self::Missing(format!(
            "{} is not in your Azure home; `azsync ls` shows what is. {HOW_TO_NAME}",
            path.in_home()
        ))
    }

    pub(crate) fn cannot_store(what: impl std::fmt::Display, cause: &io::Error) -> Self {
        let fix = match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "Free some space on the receiving side, or copy less"
            }
            _ => "Tell your administrator",
        };
        Self::CannotStore(format!("cannot store {what}: {cause}. {fix}"))
    }
}

/// Whether a failed write says that the next file would fail too.
pub(crate) fn stops_all_writing(cause: &io::Error) -> bool {
    let general = [libc::ENOSPC, libc::EDQUOT, libc::EROFS, libc::EIO];
    cause.raw_os_error().is_some_and(|n| general.contains(&n))
}
