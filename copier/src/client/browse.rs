//! Looks at the Azure home, where the user cannot log in.

use super::session::Session;
use super::{Remote, Site};
use crate::protocol::{Listed, MOST_NAMES, Message, Text, Usage};
use crate::{Error, RelPath, Result};

pub fn list(site: &Site, remote: &Remote, path: RelPath) -> Result<Vec<Listed>> {
    Session::open(site, remote, &Message::List(path))?.pages(|message| match message {
        Message::Listed(page) => Some(page),
        _ => None,
    })
}

impl Session<'_> {
    /// The items of an answer that comes in pages.
    pub(super) fn pages<T>(&self, items: impl Fn(Message) -> Option<Vec<T>>) -> Result<Vec<T>> {
        self.talk(|wire| {
            let mut all = Vec::new();
            while all.len() <= MOST_NAMES {
                match wire.receive()? {
                    Message::End => return Ok(all),
                    page => all.extend(items(page).ok_or_else(|| Message::End.out_of_turn())?),
                }
            }
            Err(Error::protocol("it lists more than 50 million names"))
        })
    }
}

pub fn has(site: &Site, remote: &Remote, path: RelPath) -> Result<bool> {
    Session::open(site, remote, &Message::Has(path))?.talk(|wire| match wire.receive()? {
        Message::Found(found) => Ok(found),
        other => Err(other.out_of_turn()),
    })
}

pub fn usage(site: &Site, remote: &Remote) -> Result<Usage> {
    Session::open(site, remote, &Message::Status)?.talk(|wire| match wire.receive()? {
        Message::Usage(usage) => Ok(usage),
        other => Err(other.out_of_turn()),
    })
}

/// How full the disk is that all the Azure homes share.
pub fn percent_full(site: &Site, remote: &Remote) -> Result<u8> {
    Session::open(site, remote, &Message::Disk)?.talk(|wire| match wire.receive()? {
        Message::PercentFull(percent) => Ok(percent),
        other => Err(other.out_of_turn()),
    })
}

/// Reads a file in Azure that may be growing: first its end, then what has been added.
pub struct Tail<'a> {
    session: Session<'a>,
    path: RelPath,
    /// Where the next read starts. `None` while the answer to the first is outstanding.
    next: Option<u64>,
}

impl<'a> Tail<'a> {
    pub fn open(site: &'a Site, remote: &'a Remote, path: RelPath) -> Result<Self> {
        let first = Message::Read {
            path: path.clone(),
            offset: None,
        };
        Ok(Self {
            session: Session::open(site, remote, &first)?,
            path,
            next: None,
        })
    }

    /// `None` while there is no such file.
    pub fn read(&mut self) -> Result<Option<Text>> {
        let text = self.session.talk(|wire| {
            if self.next.is_some() {
                wire.send(&Message::Read {
                    path: self.path.clone(),
                    offset: self.next,
                })?;
            }
            match wire.receive()? {
                Message::Text(text) => Ok(text),
                other => Err(other.out_of_turn()),
            }
        })?;
        let end = |text: &Text| text.offset.saturating_add(text.bytes.len() as u64);
        self.next = Some(text.as_ref().map_or(0, end));
        Ok(text)
    }
}
