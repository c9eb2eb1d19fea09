//! What azsync last copied under each name, kept in the Azure home for both directions.
//!
//! Losing a record is safe: the file then counts as changed, and is set aside rather than replaced.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::entry::Stamp;
use crate::fs::Dir;
use crate::path::{Name, RelPath};

const HEADER: &[u8; 17] = b"azsync-records 1\n";
const RECORDS: &[u8] = b"records";
const REWRITTEN: &[u8] = b"records.new";
const LOCK: &[u8] = b"records.lock";
const JOURNAL: &[u8] = b"journal";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    Push,
    Pull,
}

/// The sender's stamp at the last copy, and which way that went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub stamp: Stamp,
    pub by: Direction,
}

/// Records of one folder, to be laid over those before them. They stay encoded until needed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    folder: RelPath,
    generation: Option<u64>,
    #[serde(with = "serde_bytes")]
    packed: Vec<u8>,
}

impl Change {
    /// A record of `None` forgets the name.
    pub fn new<'a>(
        folder: RelPath,
        records: impl IntoIterator<Item = (&'a Name, Option<Record>)>,
    ) -> Self {
        let records: Vec<_> = records.into_iter().collect();
        let mut packed = postcard::to_stdvec(&records).expect("records can always be encoded");
        packed.shrink_to_fit();
        Self {
            folder,
            generation: None,
            packed,
        }
    }

    pub fn with_generation(self, generation: u64) -> Self {
        let generation = Some(generation);
        Self { generation, ..self }
    }

    pub fn size(&self) -> usize {
        size_of::<Self>() + self.folder.as_bytes().len() + self.packed.len()
    }

    fn unpack(&self) -> Vec<(Name, Option<Record>)> {
        postcard::from_bytes(&self.packed).unwrap_or_default()
    }

    fn framed(&self) -> Vec<u8> {
        let body = postcard::to_stdvec(self).expect("records can always be encoded");
        let length = body.len() as u64;
        [
            &length.to_le_bytes()[..],
            &xxh3_64(&body).to_le_bytes(),
            &body,
        ]
        .concat()
    }

    /// `None` at the end of the file, or of its undamaged part.
    fn read(input: &mut impl Read) -> io::Result<Option<Self>> {
        let mut head = [[0; 8]; 2];
        match input.read_exact(head.as_flattened_mut()) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
            read => read?,
        }
        let [length, sum] = head.map(u64::from_le_bytes);
        let mut body = Vec::with_capacity(length.min(1 << 20) as usize);
        input.take(length).read_to_end(&mut body)?;
        Ok(postcard::from_bytes(&body)
            .ok()
            .filter(|_| xxh3_64(&body) == sum))
    }
}

#[derive(Default)]
pub struct Records(BTreeMap<RelPath, Vec<Change>>);

impl Records {
    /// Reads the records in a home's state folder.
    pub fn load(state: &Dir) -> io::Result<Self> {
        let mut records = Self::default();
        records.extend(read_all(state, RECORDS)?);
        Ok(records)
    }

    pub fn extend(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            let layers = self.0.entry(change.folder.clone());
            layers.or_insert_with(|| Vec::with_capacity(1)).push(change);
        }
    }

    pub fn of(&self, folder: &RelPath) -> BTreeMap<Name, Record> {
        let mut records = BTreeMap::new();
        for (name, record) in self.layers(folder).iter().flat_map(Change::unpack) {
            match record {
                Some(record) => records.insert(name, record),
                None => records.remove(&name),
            };
        }
        records
    }

    /// The site folder's generation at its last complete push.
    pub fn generation(&self, folder: &RelPath) -> u64 {
        let mut layers = self.layers(folder).iter().rev();
        layers.find_map(|change| change.generation).unwrap_or(0)
    }

    pub fn folders(&self) -> impl Iterator<Item = &RelPath> {
        self.0.keys()
    }

    fn layers(&self, folder: &RelPath) -> &[Change] {
        self.0.get(folder).map_or(&[], Vec::as_slice)
    }

    /// Stores changes durably. It has a lock of its own, since a pull does not wait for a push.
    pub fn save(state: &Dir, changes: Vec<Change>, forget: &[RelPath]) -> io::Result<()> {
        if changes.is_empty() && forget.is_empty() {
            return Ok(());
        }
        let guard = state.open_or_create(LOCK)?;
        guard.lock()?;
        let mut records = Self::load(state)?;
        for folder in forget {
            records.0.remove(folder);
        }
        records.extend(changes);
        let written = records.write(state.open_or_create(REWRITTEN)?);
        if written.is_err() {
            // On a full disk, the half-written copy would take what little room there is.
            state.remove(REWRITTEN)?;
        }
        written?;
        state.rename(REWRITTEN, state, RECORDS)?;
        state.sync()
    }

    fn write(&self, file: File) -> io::Result<()> {
        file.set_len(0)?;
        let mut output = BufWriter::with_capacity(1 << 18, &file);
        output.write_all(HEADER)?;
        for (folder, layers) in &self.0 {
            output.write_all(&match &layers[..] {
                [only] => only.framed(),
                _ => {
                    let all = self.of(folder);
                    let merged =
                        Change::new(folder.clone(), all.iter().map(|(n, r)| (n, Some(*r))));
                    merged.with_generation(self.generation(folder)).framed()
                }
            })?;
        }
        output.flush()?;
        file.sync_all()
    }
}

fn read_all(state: &Dir, name: &[u8]) -> io::Result<Vec<Change>> {
    let mut input = match state.read(name) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        opened => BufReader::with_capacity(1 << 18, opened?),
    };
    let mut header = Vec::new();
    (&mut input)
        .take(HEADER.len() as u64)
        .read_to_end(&mut header)?;
    if header == HEADER {
        std::iter::from_fn(|| Change::read(&mut input).transpose()).collect()
    } else if header.len() == HEADER.len() && header.starts_with(b"azsync-records ") {
        Err(io::Error::other("a newer azsync wrote them"))
    } else {
        Ok(Vec::new())
    }
}

/// What a push is about to put in place, so that a killed push's files are still known as azsync's.
/// Only the holder of the push lock uses it.
pub struct Journal(File);

impl Journal {
    pub fn begin(state: &Dir) -> io::Result<Self> {
        let mut file = state.append(JOURNAL)?;
        file.set_len(0)?;
        file.write_all(HEADER)?;
        Ok(Self(file))
    }

    pub fn intend(&self, change: &Change) -> io::Result<()> {
        (&self.0).write_all(&change.framed())
    }

    /// The intentions of a killed push that came true, going by what `now` finds under each name.
    pub fn recover(
        state: &Dir,
        now: impl Fn(&RelPath, &Name) -> Option<Stamp>,
    ) -> io::Result<Vec<Change>> {
        let came_true = |change: Change| {
            let intended = change.unpack();
            let records = intended.iter().filter(|(name, record)| {
                let both = now(&change.folder, name).zip(*record);
                both.is_some_and(|(found, record)| found.is_copy_of(&record.stamp))
            });
            Change::new(change.folder.clone(), records.map(|(name, r)| (name, *r)))
        };
        Ok(read_all(state, JOURNAL)?
            .into_iter()
            .map(came_true)
            .collect())
    }

    pub fn discard(state: &Dir) -> io::Result<()> {
        match state.remove(JOURNAL) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}
