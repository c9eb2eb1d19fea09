//! Keeps the site's copy of a growing log up to date, in place, so that `tail -f` can follow it.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use super::destination::Destination;
use super::pull::check_target;
use super::session::Asker;
use crate::entry::{Kind, Stamp};
use crate::fs::{Attic, Dir, Scope, Tree, set_mode_and_time};
use crate::path::Name;
use crate::protocol::{Message, Text};
use crate::{Error, RelPath, Result};

/// So much of the site's end is compared, to tell a log that has grown from one that began again.
const OVERLAP: u64 = 4096;
/// Of one file in one call. The rest comes with the next, or with a pull.
const MOST_READS: usize = 256;

/// Appends what Azure's file has gained. A site file that is not its beginning goes to the attic.
/// Nothing happens while Azure has no such file, or it is longer than `longest`, or the rest of it would
/// take over half of the site's free space.
pub fn follow(asker: &mut Asker, path: &RelPath, longest: u64) -> Result<()> {
    check_target(path)?;
    let (folder, name) = path.split().ok_or_else(|| Error::not_in_azure(path))?;
    let base = asker.site.base_of(&folder)?;
    let scope = Scope {
        base: base.clone(),
        ..Scope::in_place(path.clone())
    };
    let tree = Destination::in_place(asker.site, &base).tree(scope, None)?;
    let failed = |cause: io::Error| Error::cannot_store(path.in_home(), &cause);
    for _ in 0..MOST_READS {
        let own = tree.open(&folder).and_then(|dir| dir.stamp(&name));
        let own = own.ok().flatten();
        if own.is_some_and(|own| own.kind != Kind::File) {
            return Ok(());
        }
        let size = own.map_or(0, |own| own.size);
        let Some(text) = read(asker, path, size.saturating_sub(OVERLAP))? else {
            return Ok(());
        };
        let rest = text.stamp.size.saturating_sub(size);
        if text.stamp.size > longest
            || asker
                .site
                .free_space(&folder)
                .is_some_and(|free| rest > free / 2)
        {
            return Ok(());
        }
        let dir = tree
            .root()
            .and_then(|root| root.make_all(tree.under_root(&folder).names(), 0o777));
        let is_level = dir.and_then(|dir| append(&tree, &dir, (&folder, &name), size, &text));
        if is_level.map_err(failed)? {
            break;
        }
    }
    Ok(())
}

pub(super) fn read(asker: &mut Asker, path: &RelPath, offset: u64) -> Result<Option<Text>> {
    let (path, offset) = (path.clone(), Some(offset));
    let session = asker.ask(&Message::Read { path, offset })?;
    session.talk(|wire| match wire.receive()? {
        Message::Text(text) => Ok(text),
        other => Err(other.out_of_turn()),
    })
}

/// Returns whether the site now has all that Azure had.
fn append(
    tree: &Tree,
    dir: &Dir,
    (folder, name): (&RelPath, &Name),
    size: u64,
    text: &Text,
) -> io::Result<bool> {
    let mut file = dir.append(name)?;
    // The job's end and the clock may both have asked for this. Not every file system has locks.
    let _ = file.lock();
    if file.metadata()?.len() != size {
        return Ok(false);
    }
    let Some(new) = gained(&dir.read(name)?, size, text)? else {
        Attic::new(tree).take(dir, folder, name, name, false)?;
        return Ok(false);
    };
    if !new.is_empty() || size == 0 {
        file.write_all(new)?;
        // Older than Azure's, so that no copy takes a part of the log for a later version.
        let seconds = text.stamp.seconds.saturating_sub(1);
        let sent = (tree.shared).map_or(text.stamp, |it| it.stamp_in(dir, &text.stamp, None));
        set_mode_and_time(
            &file,
            &Stamp {
                seconds,
                mode: sent.mode | 0o600,
                ..text.stamp
            },
        )?;
    }
    Ok(size + new.len() as u64 >= text.stamp.size)
}

/// `None` if the text does not go on from the file's end.
fn gained<'a>(file: &File, size: u64, text: &'a Text) -> io::Result<Option<&'a [u8]>> {
    let start = size.saturating_sub(OVERLAP);
    let mut end = vec![0; (size - start) as usize];
    file.read_exact_at(&mut end, start)?;
    Ok(text
        .bytes
        .strip_prefix(&end[..])
        .filter(|_| text.offset == start))
}
