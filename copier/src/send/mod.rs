//! The sending end of a copy: it lists the folders that differ, and learns what is wanted of them.

mod files;
mod head_start;
mod large;
mod listing;
mod rounds;

use std::collections::HashMap;

pub use files::Sender;
pub use listing::{Busy, offer};

use crate::entry::{Detail, Entry, Kind};
use crate::estimate::Tally;
use crate::fs::Tree;
use crate::fs::content::{PIECE, Source};
use crate::parallel::{self, THREADS};
use crate::path::RelPath;
use crate::protocol::{FileId, Want};
use crate::receive::Side;
use crate::scan::{Role, Scan, Scanner};
use crate::{Amount, Error, Result};

/// A file whose data is to be sent.
#[derive(Clone, Copy, Debug)]
struct Outgoing {
    file: FileId,
    /// As last seen.
    size: u64,
    /// Whether to ask what the receiver has of it.
    delta: bool,
    tries: u8,
}

/// An entry of the scan, by its folder's and its own place.
type Place = (u32, u32);

/// The sender's view of the plan.
pub struct Offer {
    scan: Scan,
    /// The places of the listed folders.
    listed: Vec<u32>,
    jobs: Vec<Outgoing>,
    /// Further names of a file, each with the name that the receiver has or gets first.
    links: Vec<(FileId, Place)>,
    /// What the receiver copies from the listing alone.
    without_data: Vec<FileId>,
    /// Whether the receiver has anything to do.
    pub work: bool,
}

pub fn survey(side: Side, role: Role) -> Result<Scan> {
    let scanner = Scanner {
        tree: side.tree,
        rules: Some(side.rules),
        role,
        watch: &side.request.watch,
        notes: side.notes,
    };
    scanner.scan()
}

impl Offer {
    fn ids(&self) -> impl Iterator<Item = FileId> {
        (0..).zip(&self.listed).flat_map(|(folder, &at)| {
            let count = self.scan.folders[at as usize].entries.len() as u32;
            (0..count).map(move |entry| FileId { folder, entry })
        })
    }

    fn place(&self, file: FileId) -> Place {
        (self.listed[file.folder as usize], file.entry)
    }

    fn at(&self, (folder, entry): Place) -> (&RelPath, &Entry) {
        let folder = &self.scan.folders[folder as usize];
        (&folder.path, &folder.entries[entry as usize])
    }

    fn find(&self, file: FileId) -> (&RelPath, &Entry) {
        self.at(self.place(file))
    }

    /// A file that is compressed on the disk, or has been moved to tape, has few blocks and no holes.
    /// So what counts towards an estimate or a limit is the pieces that would be sent.
    fn measure_holes(&mut self, tree: &Tree) {
        let seems_sparse = |&file: &FileId| {
            let entry = self.find(file).1;
            entry.stamp.kind == Kind::File && entry.data_bytes() < entry.stamp.size
        };
        let files: Vec<_> = self.ids().filter(seems_sparse).collect();
        let measured = parallel::map(&files, THREADS, |&file| {
            let (folder, entry) = self.find(file);
            let large = (entry.stamp.size > PIECE)
                .then(|| Source::open(&tree.open(folder).ok()?, &entry.name).ok());
            large.flatten().map_or(entry.stamp.size, |source| {
                source.pieces().len() as u64 * PIECE
            })
        });
        for (file, bytes) in files.into_iter().zip(measured) {
            let (folder, entry) = self.place(file);
            let detail = &mut self.scan.folders[folder as usize].entries[entry as usize].detail;
            if let Some(Detail::Layout { allocated, .. }) = detail.as_deref_mut() {
                *allocated = bytes;
            }
        }
    }

    /// A job for a file that the receiver asks for, if there is such a file.
    fn job(&self, file: FileId, delta: bool) -> Result<Outgoing> {
        let at = self.listed.get(file.folder as usize);
        let entries = at.map_or(&[][..], |&at| &self.scan.folders[at as usize].entries);
        match entries.get(file.entry as usize).map(|entry| entry.stamp) {
            Some(stamp) if stamp.kind == Kind::File => Ok(Outgoing {
                file,
                size: stamp.size,
                delta,
                tries: 0,
            }),
            _ => Err(Error::protocol(
                "it asks for something that is no listed file",
            )),
        }
    }

    /// Sends each file's data once: under no name if the receiver has one of them, else the first.
    fn arrange(&mut self, wants: &[Want]) {
        let wanted = |want: &Want| matches!(want, Want::Data | Want::Delta);
        let groups = self.ids().zip(wants).filter(|(_, want)| wanted(want));
        let mut firsts: HashMap<_, Option<Place>> = groups
            .filter_map(|(file, _)| Some((self.find(file).1.group()?, None)))
            .collect();
        let mut answers = self
            .ids()
            .zip(wants)
            .map(|(file, want)| (self.place(file), *want))
            .peekable();
        let has_links = !firsts.is_empty();
        for (at, folder) in (0..).zip(&self.scan.folders).take_while(|_| has_links) {
            for (index, entry) in (0..).zip(&folder.entries) {
                let answer = answers.next_if(|(place, _)| *place == (at, index));
                if answer.is_none_or(|(_, want)| want == Want::Same)
                    && let Some(first) = entry.group().and_then(|group| firsts.get_mut(&group))
                {
                    first.get_or_insert((at, index));
                }
            }
        }
        drop(answers);
        let (mut jobs, mut links, mut without_data) = (Vec::new(), Vec::new(), Vec::new());
        for (file, want) in self.ids().zip(wants) {
            let entry = self.find(file).1;
            if *want == Want::Listed {
                without_data.push(file);
            } else if wanted(want) {
                let first = entry.group().and_then(|group| firsts.get_mut(&group));
                match first.map(|first| *first.get_or_insert(self.place(file))) {
                    Some(first) if first != self.place(file) => links.push((file, first)),
                    _ => jobs.push(Outgoing {
                        file,
                        size: entry.stamp.size,
                        delta: *want == Want::Delta,
                        tries: 0,
                    }),
                }
            }
        }
        (self.jobs, self.links, self.without_data) = (jobs, links, without_data);
    }

    pub fn tally(&self, tally: &mut Tally) {
        for jobs in self.jobs.chunk_by(|a, b| a.file.folder == b.file.folder) {
            let amount = |job: &Outgoing| Amount::file(self.find(job.file).1.data_bytes());
            tally.add(self.find(jobs[0].file).0, jobs.iter().map(amount).sum());
        }
        let links = self.links.iter().map(|(file, _)| file);
        for &file in links.chain(&self.without_data) {
            tally.add(self.find(file).0, Amount::file(0));
        }
    }
}
