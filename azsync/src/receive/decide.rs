//! The table of what azsync promises, for one name. It looks at no file.

use crate::entry::{Entry, Kind, Stamp};
use crate::records::{Direction, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Same,
    /// The same stamp, which in an environment does not prove the same content.
    Compare,
    /// The same content, and the sender's mode has changed.
    SetMode,
    Create,
    Replace {
        set_aside: bool,
    },
    /// Missing here for a reason.
    Withhold,
    Keep(&'static str),
    Conflict(&'static str),
}

/// What holds for a whole folder.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub direction: Direction,
    pub force: bool,
    pub automatic: bool,
    /// Whether the folder is in an environment at the site.
    pub environment: bool,
    /// Whether any of its files has changed in any way since the last push.
    pub stirred: bool,
}

impl Terms {
    /// Whether `mine` is a file of an environment that azsync pushed and nothing has touched.
    pub fn follows_site(&self, mine: &Stamp, record: Option<&Record>) -> bool {
        self.environment && self.direction == Direction::Push && is(mine, record, Direction::Push)
    }

    pub fn decide(&self, theirs: &Entry, mine: Option<&Entry>, record: Option<&Record>) -> Verdict {
        let Some(mine) = mine else {
            return self.for_missing(&theirs.stamp, record);
        };
        let same_target = theirs.target() == mine.target();
        let (theirs, mine) = (&theirs.stamp, &mine.stamp);
        let untouched = record.is_some_and(|record| mine.is_copy_of(&record.stamp));
        let follows = mine.kind != Kind::Folder && self.follows_site(mine, record);
        let set_aside = Verdict::Replace { set_aside: true };
        let unless_forced = |verdict| if self.force { set_aside } else { verdict };

        match (theirs.kind, mine.kind) {
            (_, Kind::Skipped) => {
                return Verdict::Conflict(
                    "the receiving side has something there that azsync cannot read or must skip",
                );
            }
            (a, b) if a != b && follows => return set_aside,
            (a, b) if a != b => {
                return unless_forced(Verdict::Conflict(
                    "a file, a folder or a link on one side and another kind on the other; --force sets the old one aside",
                ));
            }
            (Kind::Folder, _) => return Verdict::Same,
            (Kind::Link, _) if same_target => return Verdict::Same,
            _ => {}
        }

        // A fraction of a second that only one side has is an edit, if it is later than the last copy.
        let edited = |one: &Stamp, other: &Stamp| {
            record.is_some_and(|r| other.is_copy_of(&r.stamp) && one.time() > r.stamp.time())
        };
        let same_time = theirs.same_time(mine) && !edited(theirs, mine) && !edited(mine, theirs);
        if same_time && theirs.size == mine.size && theirs.kind == Kind::File {
            let mode_is_ours = untouched && record.is_some_and(|r| r.stamp.mode == mine.mode);
            return if mode_is_ours && theirs.mode != mine.mode {
                // In an environment the content may have changed along with it.
                if follows { set_aside } else { Verdict::SetMode }
            } else if follows && self.stirred {
                Verdict::Compare
            } else {
                Verdict::Same
            };
        }
        let newer = !same_time && theirs.time() > mine.time();
        let ours_in_azure =
            self.direction == Direction::Pull && is(theirs, record, Direction::Push);
        if follows {
            Verdict::Replace { set_aside: !newer }
        } else if same_time {
            unless_forced(Verdict::Conflict(
                "the same time but other content; --force sets the old one aside",
            ))
        } else if !newer {
            unless_forced(Verdict::Keep(
                "newer on the receiving side; --force replaces it",
            ))
        } else if ours_in_azure {
            Verdict::Keep("Azure has only what was pushed, and the site's has changed since")
        } else if self.environment && self.direction == Direction::Push && !untouched {
            unless_forced(Verdict::Keep(
                "in an environment, and not written by azsync; --force replaces it",
            ))
        } else {
            Verdict::Replace {
                set_aside: !untouched,
            }
        }
    }

    fn for_missing(&self, theirs: &Stamp, record: Option<&Record>) -> Verdict {
        let withheld = match self.direction {
            // Pulled, then removed from Azure to make room.
            Direction::Push => self.automatic && is(theirs, record, Direction::Pull),
            // Uninstalled at the site since the last push: bringing it back would break imports.
            Direction::Pull => {
                self.environment && !self.force && is(theirs, record, Direction::Push)
            }
        };
        if withheld {
            Verdict::Withhold
        } else {
            Verdict::Create
        }
    }
}

/// Whether `stamp` is still what azsync last copied in this direction.
fn is(stamp: &Stamp, record: Option<&Record>, by: Direction) -> bool {
    record.is_some_and(|record| record.by == by && stamp.is_copy_of(&record.stamp))
}
