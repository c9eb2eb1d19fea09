//! The table of what azsync promises, for one name. It looks at no file.

use crate::entry::{Entry, Hash, Kind, Stamp};
use crate::fs::Aside;
use crate::records::{Direction, Likeness, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Both sides have the base.
    Same,
    /// Both have the same content, which becomes the base.
    Adopt,
    /// Both have the same content, and the receiver's gets the sender's mode and time.
    Restamp,
    Create,
    /// The site has removed it, and a job has changed it.
    Return,
    /// The base, which Azure has removed. It is sent again unless a job is running there.
    Resend,
    Replace(Aside),
    /// The base, which the receiver has removed for a reason.
    Withhold,
    /// Nothing to do, and nothing to say.
    Leave,
    Keep(&'static str),
    Conflict(&'static str),
}

/// What one side has under the name.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub entry: &'a Entry,
    /// Of a file that [`to_be_read`] names, unless it could not be read.
    pub hash: Option<Hash>,
    /// For a folder that meets another kind: whether anything in it is not the base.
    pub contents_changed: bool,
}

/// What holds for a whole folder.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub direction: Direction,
    pub force: bool,
    pub automatic: bool,
    /// Whether a pull is told to fetch even what the site has removed.
    pub fetch: bool,
}

fn likenesses(
    direction: Direction,
    sides: [Option<&Entry>; 2],
    record: Option<&Record>,
) -> [Likeness; 2] {
    let Some(record) = record else {
        return [Likeness::Other; 2];
    };
    let stamps = record.clone().stamps(direction).map(|stamp| *stamp);
    [0, 1]
        .map(|side| sides[side].map_or(Likeness::Other, |now| record.likeness(now, &stamps[side])))
}

/// Whether the verdict needs the hash of the sender's file, and of the receiver's.
pub fn to_be_read(
    direction: Direction,
    theirs: &Entry,
    mine: Option<&Entry>,
    record: Option<&Record>,
) -> [bool; 2] {
    let sides = [Some(theirs), mine];
    let likeness = likenesses(direction, sides, record);
    let size = sides.map(|side| {
        let file = side.filter(|entry| entry.stamp.kind == Kind::File);
        file.map(|file| file.stamp.size)
    });
    let may_be_equal = size[0] == size[1] && !likeness.contains(&Likeness::Same);
    let can_tell = record.is_some_and(|record| record.hash.is_some());
    [0, 1].map(|side| {
        size[side].is_some() && (may_be_equal || can_tell && likeness[side] == Likeness::InDoubt)
    })
}

/// The two sides against the base, the sender's first.
struct Comparison {
    changed: [bool; 2],
    same_content: bool,
    /// False if a record with no hash could only be guessed to describe the receiver's file.
    sure: bool,
    /// The record with what reading has shown, so that no file is read twice.
    record: Option<Record>,
}

impl Comparison {
    fn new(direction: Direction, sides: [Option<Version>; 2], record: Option<&Record>) -> Self {
        let entries = sides.map(|side| side.map(|version| version.entry));
        let likeness = likenesses(direction, entries, record);
        let hashes = [0, 1].map(|side| match likeness[side] {
            Likeness::Same => record?.hash,
            _ => sides[side]?.hash.or(entries[side]?.target_hash()),
        });
        let same_content = entries[0].zip(entries[1]).is_some_and(|(a, b)| {
            let equal =
                a.stamp.size == b.stamp.size && hashes[0].is_some() && hashes[0] == hashes[1];
            a.stamp.kind == b.stamp.kind && (a.stamp.kind == Kind::Folder || equal)
        });
        let mut comparison = Self {
            changed: [true; 2],
            same_content,
            sure: true,
            record: None,
        };
        let Some(mut record) = record.copied() else {
            return comparison;
        };
        if record.hash.is_none() && likeness == [Likeness::InDoubt; 2] {
            // Version 1 missed an edit that kept the size and the time. Of a pushed file, that is
            // most likely the site's. Of a pulled one, it could be either side's.
            comparison.sure = same_content;
            match record.by {
                _ if same_content => record.hash = hashes[0],
                Direction::Push => record.hash = hashes[usize::from(direction == Direction::Push)],
                Direction::Pull => return comparison,
            }
        }
        let base = record.hash;
        for (side, then) in record.stamps(direction).into_iter().enumerate() {
            let Some(Version {
                entry,
                contents_changed,
                ..
            }) = sides[side]
            else {
                continue;
            };
            let has_base = match likeness[side] {
                Likeness::InDoubt if base.is_some() && hashes[side] == base => {
                    *then = Stamp {
                        mode: then.mode,
                        ..entry.stamp
                    };
                    true
                }
                Likeness::InDoubt => base.is_none(),
                likeness => likeness == Likeness::Same,
            };
            comparison.changed[side] =
                !has_base || contents_changed || !entry.stamp.same_mode(then);
        }
        comparison.record = Some(record).filter(|_| comparison.sure);
        comparison
    }
}

/// A verdict, with what it has learnt about the base.
pub struct Decision {
    pub verdict: Verdict,
    /// The name's record from now on, unless something is copied.
    pub record: Option<Record>,
    /// Of the content that both sides have, where that is known.
    pub hash: Option<Hash>,
}

impl Decision {
    /// The hash of the receiver's file, if that is surely the base.
    pub fn recorded_hash_of(&self, mine: &Entry, direction: Direction) -> Option<Hash> {
        let [_, likeness] = likenesses(direction, [None, Some(mine)], self.record.as_ref());
        self.record?.hash.filter(|_| likeness == Likeness::Same)
    }
}

impl Terms {
    pub fn decide(&self, theirs: Version, mine: Option<Version>, old: Option<&Record>) -> Decision {
        let compared = Comparison::new(self.direction, [Some(theirs), mine], old);
        let verdict = match mine {
            None => self.for_missing(compared.changed[0], old),
            Some(mine) => self.for_both(theirs.entry, mine.entry, &compared, old),
        };
        let hash = (theirs.hash.or(theirs.entry.target_hash())).or(old.and_then(|old| old.hash));
        let record = match mine {
            Some(mine) if verdict == Verdict::Adopt => {
                Some(self.adopted(theirs.entry, mine.entry, hash, old))
            }
            _ => compared.record.or(old.copied()),
        };
        Decision {
            verdict,
            record,
            hash,
        }
    }

    fn adopted(
        &self,
        theirs: &Entry,
        mine: &Entry,
        hash: Option<Hash>,
        old: Option<&Record>,
    ) -> Record {
        let is_folder = theirs.stamp.kind == Kind::Folder;
        let hash = hash.filter(|_| !is_folder);
        let mut record = Record::new(self.direction, theirs.stamp, mine.stamp, hash);
        record.by = old.map_or(record.by, |old| old.by);
        // A pull cannot give Azure's the site's mode, so it leaves that to the next push.
        if !is_folder || was_folder(old) {
            record.site.mode = record.azure.mode;
        }
        record
    }

    fn for_missing(&self, changed: bool, record: Option<&Record>) -> Verdict {
        let Some(record) = record else {
            return Verdict::Create;
        };
        match self.direction {
            Direction::Pull if changed => Verdict::Return,
            Direction::Pull if self.fetch || self.force => Verdict::Create,
            Direction::Pull => Verdict::Withhold,
            Direction::Push if changed || !self.automatic => Verdict::Create,
            // Pulled, then removed from Azure to make room.
            Direction::Push if record.by == Direction::Pull => Verdict::Withhold,
            Direction::Push => Verdict::Resend,
        }
    }

    fn for_both(
        &self,
        theirs: &Entry,
        mine: &Entry,
        compared: &Comparison,
        record: Option<&Record>,
    ) -> Verdict {
        let (new, old) = (&theirs.stamp, &mine.stamp);
        if !old.kind.is_plain() {
            return match compared.changed[0] || new.kind == Kind::Folder {
                true => Verdict::Conflict(
                    "the receiving side has something there that azsync cannot read or must skip",
                ),
                false => Verdict::Leave,
            };
        }
        let later = new.time() > old.time();
        let unless_forced = |verdict| match self.force {
            true => Verdict::Replace(Aside::Loser),
            false => verdict,
        };
        match compared.changed {
            [false, false] => Verdict::Same,
            changed if compared.same_content => self.for_equals(theirs, mine, changed, record),
            [true, false] if !compared.sure => Verdict::Replace(Aside::Loser),
            [true, false] if later && new.kind == old.kind => Verdict::Replace(Aside::No),
            [true, false] => Verdict::Replace(Aside::Base),
            [false, true] => match self.direction {
                Direction::Push => {
                    unless_forced(Verdict::Keep("changed in Azure; --force replaces it"))
                }
                // The site has gone back to an older file, and no job has made anything of it.
                Direction::Pull if later && record.is_some_and(|r| r.by == Direction::Push) => {
                    Verdict::Keep(
                        "Azure has only what was pushed, and the site's has changed since",
                    )
                }
                Direction::Pull => {
                    unless_forced(Verdict::Keep("changed at the site; --force replaces it"))
                }
            },
            _ if record.is_none() && new.kind != old.kind => unless_forced(Verdict::Conflict(
                "a file, a folder or a link on one side and another kind on the other; --force sets the old one aside",
            )),
            _ if new.same_time(old) => unless_forced(Verdict::Conflict(
                "the same time but other content; --force sets the old one aside",
            )),
            _ if later => Verdict::Replace(Aside::Loser),
            _ => unless_forced(Verdict::Keep(
                "changed on both sides, and newer on the receiving side; --force replaces it",
            )),
        }
    }

    /// Only the modes or the times can differ.
    fn for_equals(
        &self,
        theirs: &Entry,
        mine: &Entry,
        changed: [bool; 2],
        record: Option<&Record>,
    ) -> Verdict {
        let (new, old) = (&theirs.stamp, &mine.stamp);
        let is_file = new.kind == Kind::File;
        let later = is_file && !new.same_time(old) && new.time() > old.time();
        let restamp = match changed {
            _ if new.kind == Kind::Link => false,
            [true, false] => true,
            [false, true] if self.force && is_file => true,
            [false, true] => return Verdict::Leave,
            // A folder that azsync did not make is never opened to others.
            _ if !is_file && !was_folder(record) => false,
            _ => self.direction == Direction::Push && (later || !new.same_mode(old)),
        };
        match restamp {
            // Its other names may not have changed with it.
            true if mine.group().is_some() => Verdict::Replace(Aside::No),
            true => Verdict::Restamp,
            false => Verdict::Adopt,
        }
    }
}

fn was_folder(record: Option<&Record>) -> bool {
    record.is_some_and(|record| record.site.kind == Kind::Folder)
}
