//! What is different in a project folder at the site, where other people work too.

use rustix::fs::{Access, AtFlags, Stat, accessat, fgetxattr};
use rustix::process::geteuid;

use super::Dir;
use crate::entry::{Kind, Stamp};

/// Of `acl_ea.h`: the entries that a mode's three digits stand for.
const OWNER: u16 = 0x01;
const GROUP: u16 = 0x04;
const MASK: u16 = 0x10;
const OTHERS: u16 = 0x20;

#[derive(Clone, Copy, Debug)]
pub struct Shared {
    /// That of whatever made the files in Azure.
    pub umask: u16,
}

impl Shared {
    pub fn with_umask(umask: Option<u16>) -> Self {
        let own = || {
            let status = std::fs::read_to_string("/proc/self/status").ok()?;
            let line = status.lines().find_map(|it| it.strip_prefix("Umask:"))?;
            u16::from_str_radix(line.trim(), 8).ok()
        };
        let umask = umask.or_else(own).unwrap_or(0o022);
        Self { umask }
    }

    pub fn is_own(stat: &Stat) -> bool {
        stat.st_uid == geteuid().as_raw()
    }

    /// Leaving a group changes no file's stamp, so a file of somebody else's is asked about each time.
    pub fn check_readable(dir: &Dir, name: &[u8], stat: &Stat) -> std::io::Result<()> {
        match Self::is_own(stat) || Stamp::of(stat).kind != Kind::File {
            true => Ok(()),
            false => Ok(accessat(dir, name, Access::READ_OK, AtFlags::empty())?),
        }
    }

    /// The stamp with the mode that it would have, had the job written it in this folder over `old`.
    pub fn stamp_in(self, dir: &Dir, sent: &Stamp, old: Option<&Stamp>) -> Stamp {
        let mode = self.mode(sent, old, || default_mode(dir));
        Stamp { mode, ..*sent }
    }

    /// Azure has no ACLs, so there the umask has taken away what a default ACL would have granted.
    fn mode(self, sent: &Stamp, old: Option<&Stamp>, default: impl Fn() -> Option<u16>) -> u16 {
        let for_all = (sent.mode >> 6 & 7) * 0o111;
        let is_plain = sent.mode & 0o777 == for_all & !self.umask;
        let old = old.filter(|old| old.kind == sent.kind && (old.mode ^ sent.mode) & 0o700 == 0);
        let asked = if is_plain { for_all } else { sent.mode };
        match (old, default()) {
            (_, None) => sent.mode,
            (Some(old), _) if is_plain => old.mode,
            (Some(_), _) => sent.mode,
            (None, Some(allowed)) => sent.mode & !0o777 | asked & allowed,
        }
    }
}

/// The most that a folder's default ACL lets a new file's mode have, if it has one.
fn default_mode(dir: &Dir) -> Option<u16> {
    let mut acl = [0; 4096];
    let length = fgetxattr(dir, "system.posix_acl_default", &mut acl).ok()?;
    let rights = |tag: u16| {
        let mut entries = acl.get(4..length)?.chunks_exact(8);
        Some(u16::from(
            entries.find(|it| it[..2] == tag.to_le_bytes())?[2] & 7,
        ))
    };
    Some(rights(OWNER)? << 6 | rights(MASK).or(rights(GROUP))? << 3 | rights(OTHERS)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_gets_the_mode_that_the_job_would_have_given_it_there() {
        let file = |mode| Stamp {
            mode,
            ..Stamp::only(Kind::File)
        };
        for (umask, sent, old, acl, expected) in [
            (0o022, 0o644, None, None, 0o644),
            (0o022, 0o644, None, Some(0o770), 0o660),
            (0o077, 0o700, None, Some(0o775), 0o775),
            (0o022, 0o600, None, Some(0o775), 0o600),
            (0o022, 0o644, Some(0o660), Some(0o775), 0o660),
            (0o022, 0o755, Some(0o660), Some(0o770), 0o770),
            (0o022, 0o600, Some(0o660), Some(0o770), 0o600),
        ] {
            let mode = Shared { umask }.mode(&file(sent), old.map(file).as_ref(), || acl);
            assert_eq!(mode, expected, "{umask:o} {sent:o} {old:?} {acl:?}");
        }
    }
}
