//! Lets a large file be built from what the receiver has: an older version, or a killed run's start.
//!
//! Chunks are cut where the content says, so they are found again after an insertion. Cutting is slow, and
//! most edits move nothing. So if samples show that, the partial file starts as a copy of the old version,
//! and only the pieces that then differ are cut.

use std::collections::HashMap;
use std::fs::File;

use fastcdc::v2020::FastCDC;
use serde::{Deserialize, Serialize};

use crate::entry::Hash;
use crate::fs::Partial;
use crate::fs::content::{PIECE, Source, append_at, hash};
use crate::parallel;

/// Threads that work on one large file.
pub const THREADS_FOR_A_FILE: usize = 4;
/// These keep a signature within one frame. What lies past them is sent in full.
pub const MOST_PIECES: usize = 1 << 17;
const MOST_CHUNKS: usize = 1 << 19;
const AVERAGE_CHUNK: std::ops::RangeInclusive<u32> = 32 << 10..=512 << 10;
/// Of a file with fewer pieces, the samples would be too large a part.
const FEWEST_PIECES_TO_SAMPLE: u64 = 8;
const SAMPLES: u64 = 8;
const SAMPLE: usize = 4096;

/// What the sender wants to know of a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Question {
    /// All that is of use, given these samples of the new version, each with its offset.
    First(Vec<(u64, Hash)>),
    /// The pieces of a partial file that was left unread.
    Pieces,
    /// The chunks of these pieces of the old version.
    Chunks(Vec<u64>),
}

/// What the receiver has of a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    /// The pieces of the partial file, by number. They are in their place already.
    pub partial: Vec<(u64, Hash)>,
    /// They were copied from the old version, whose chunks must be asked for.
    pub is_seeded: bool,
    /// In place of those pieces: the size and the recorded hash of the old version, which the partial
    /// file is a clone of. They are enough if the new version has only grown.
    unread: Option<(u64, Hash)>,
    average_chunk: u32,
    /// The old version's pieces, by number.
    old: Vec<(u64, OldPiece)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct OldPiece {
    hash: Hash,
    /// The length and the hash of each.
    chunks: Vec<(u32, Hash)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    FromOld { offset: u64, length: u32 },
}

fn chunks(piece: &[u8], average: u32) -> impl Iterator<Item = &[u8]> {
    let average = average as usize;
    // Nothing below the least size is looked at, so a large one halves the work.
    FastCDC::new(piece, average / 2, average, average * 4)
        .map(|chunk| &piece[chunk.offset..][..chunk.length])
}

fn pieces_of(source: &Source) -> Vec<u64> {
    let mut numbers = source.pieces();
    numbers.truncate(MOST_PIECES);
    numbers
}

fn each_piece<T: Send>(
    source: &Source,
    numbers: &[u64],
    work: impl Fn(u64, &[u8]) -> T + Sync,
) -> Vec<(u64, T)> {
    // A piece that cannot be read matches nothing, and so is sent.
    parallel::map(numbers, THREADS_FOR_A_FILE, |&number| {
        (
            number,
            work(number, &source.piece(number).unwrap_or_default()),
        )
    })
}

fn sample_at(source: &Source, offset: u64) -> Hash {
    let mut bytes = Vec::new();
    let _ = append_at(&source.file, offset, SAMPLE, &mut bytes);
    hash(&bytes)
}

/// They only steer the work, so it does no harm if the file changes afterwards. A file with holes has
/// none, since the old version's data would fill them.
pub fn samples_of(source: &Source) -> Vec<(u64, Hash)> {
    if source.is_sparse() {
        return Vec::new();
    }
    let numbers = pieces_of(source);
    let count = Some(numbers.len() as u64).filter(|count| *count >= FEWEST_PIECES_TO_SAMPLE);
    let offsets = count.into_iter().flat_map(|count| {
        let middles = (0..SAMPLES).map(move |at| (2 * at + 1) * count / (2 * SAMPLES));
        middles.map(|at| numbers[at as usize] * PIECE)
    });
    offsets.map(|at| (at, sample_at(source, at))).collect()
}

/// Whether most of the new version seems to be where it was.
pub fn is_mostly_in_place(old: &Source, samples: &[(u64, Hash)]) -> bool {
    let samples = samples.iter().take(SAMPLES as usize);
    let same = samples.filter(|(at, new)| sample_at(old, *at) == *new);
    same.count() as u64 > SAMPLES / 2
}

impl Signature {
    pub fn of(partial: Option<&Source>, old: Option<&Source>) -> Self {
        let hashes = |partial| each_piece(partial, &pieces_of(partial), |_, piece| hash(piece));
        Self {
            partial: partial.map_or_else(Vec::new, hashes),
            ..old.map_or_else(Self::default, |old| Self::chunks_of(old, &pieces_of(old)))
        }
    }

    /// For a partial file that is a clone of the old version.
    pub fn of_clone(partial: &Source) -> Self {
        Self {
            is_seeded: true,
            ..Self::of(Some(partial), None)
        }
    }

    pub fn of_unread_clone(size: u64, hash: Hash) -> Self {
        Self {
            is_seeded: true,
            unread: Some((size, hash)),
            ..Self::default()
        }
    }

    /// Copies as much of the old version as the new one's `size` has room for. Each hash is of the very
    /// bytes that were written, so the old version may change meanwhile.
    pub fn seeding(partial: &Partial, old: &Source, size: u64) -> std::io::Result<Self> {
        let mut numbers = pieces_of(old);
        numbers.retain(|number| number * PIECE < size);
        let copy = |number, piece: &[u8]| {
            let hash = hash(piece);
            partial.write(number, piece, old.is_sparse()).map(|()| hash)
        };
        let copied = each_piece(old, &numbers, copy).into_iter();
        let copied = copied.map(|(number, hash)| Ok((number, hash?)));
        Ok(Self {
            partial: copied.collect::<std::io::Result<_>>()?,
            is_seeded: true,
            ..Self::default()
        })
    }

    /// For a seeded file: the pieces that differ, and those past the new version's end.
    pub fn of_the_rest(old: &Source, differing: &[u64], size: u64) -> Self {
        let mut numbers = pieces_of(old);
        numbers.retain(|number| {
            (number + 1) * PIECE > size || differing.binary_search(number).is_ok()
        });
        Self::chunks_of(old, &numbers)
    }

    fn chunks_of(old: &Source, numbers: &[u64]) -> Self {
        let wish = ((numbers.len() as u64 * PIECE) >> 15).next_power_of_two();
        let average_chunk = wish.clamp(
            (*AVERAGE_CHUNK.start()).into(),
            (*AVERAGE_CHUNK.end()).into(),
        ) as u32;
        let cut = |_, piece: &[u8]| OldPiece {
            hash: hash(piece),
            chunks: chunks(piece, average_chunk)
                .map(|c| (c.len() as u32, hash(c)))
                .collect(),
        };
        let (mut old, mut count) = (each_piece(old, numbers, cut), 0);
        old.retain(|(_, piece)| {
            count += piece.chunks.len();
            count <= MOST_CHUNKS
        });
        Self {
            average_chunk,
            old,
            ..Self::default()
        }
    }
}

/// A signature, arranged for the sender to look things up.
#[derive(Default)]
pub struct Basis {
    pub partial: HashMap<u64, Hash>,
    pub is_seeded: bool,
    pub unread: Option<(u64, Hash)>,
    /// Most edits move nothing, and a piece that is as it was need not be cut into chunks.
    old: HashMap<u64, Hash>,
    average_chunk: u32,
    offsets: HashMap<Hash, u64>,
}

impl From<Signature> for Basis {
    fn from(signature: Signature) -> Self {
        let average_chunk = signature.average_chunk;
        let usable = average_chunk.is_power_of_two() && AVERAGE_CHUNK.contains(&average_chunk);
        let (mut old, mut offsets) = (HashMap::new(), HashMap::new());
        for (number, piece) in signature.old.into_iter().filter(|_| usable) {
            let mut offset = number.saturating_mul(PIECE);
            old.insert(number, piece.hash);
            for (length, hash) in piece.chunks {
                offsets.insert(hash, offset);
                offset = offset.saturating_add(length.into());
            }
        }
        Self {
            partial: signature.partial.into_iter().collect(),
            is_seeded: signature.is_seeded,
            unread: signature.unread,
            old,
            average_chunk,
            offsets,
        }
    }
}

/// One piece of a file, as it is sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    steps: Vec<Step>,
    /// Of the result, if any of it comes from the old version: that may change under the receiver.
    check: Option<Hash>,
}

impl Basis {
    /// `None` if the receiver has this piece, whose hash is `own`, in place.
    pub fn recipe(&self, number: u64, piece: Vec<u8>, own: Hash) -> Option<Recipe> {
        if self.partial.get(&number) == Some(&own) {
            return None;
        }
        if self.offsets.is_empty() {
            let steps = vec![Step::Bytes(piece)];
            return Some(Recipe { steps, check: None });
        }
        let check = Some(own);
        if self.old.get(&number) == check.as_ref() {
            let (offset, length) = (number * PIECE, piece.len() as u32);
            let steps = vec![Step::FromOld { offset, length }];
            return Some(Recipe { steps, check });
        }
        let mut steps = Vec::new();
        for chunk in chunks(&piece, self.average_chunk) {
            match (self.offsets.get(&hash(chunk)), steps.last_mut()) {
                (Some(&at), Some(Step::FromOld { offset, length }))
                    if offset.checked_add((*length).into()) == Some(at) =>
                {
                    *length += chunk.len() as u32;
                }
                (Some(&offset), _) => steps.push(Step::FromOld {
                    offset,
                    length: chunk.len() as u32,
                }),
                (None, Some(Step::Bytes(bytes))) => bytes.extend_from_slice(chunk),
                (None, _) => steps.push(Step::Bytes(chunk.to_vec())),
            }
        }
        Some(Recipe { steps, check })
    }
}

impl Recipe {
    /// The length of the piece.
    pub fn length(&self) -> u64 {
        let length = |step: &Step| match step {
            Step::Bytes(bytes) => bytes.len() as u64,
            Step::FromOld { length, .. } => (*length).into(),
        };
        self.steps.iter().map(length).sum()
    }

    /// How much of it is sent as it is.
    pub fn literal_bytes(&self) -> u64 {
        let literal = |step: &Step| match step {
            Step::Bytes(bytes) => bytes.len() as u64,
            Step::FromOld { .. } => 0,
        };
        self.steps.iter().map(literal).sum()
    }

    /// The piece, or `None` if the old version is no longer what its signature said.
    pub fn build(self, old: Option<&File>) -> Option<Vec<u8>> {
        let (mut piece, whole) = (Vec::new(), self.length());
        for step in self.steps {
            match step {
                Step::Bytes(bytes) if bytes.len() as u64 == whole => piece = bytes,
                Step::Bytes(bytes) => piece.extend(bytes),
                Step::FromOld { offset, length } => {
                    append_at(old?, offset, length as usize, &mut piece).ok()?;
                }
            }
        }
        let sound =
            piece.len() as u64 == whole && self.check.is_none_or(|check| check == hash(&piece));
        sound.then_some(piece)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::Dir;

    #[test]
    fn an_old_version_that_changes_after_its_signature_is_not_built_on() {
        let top = tempfile::tempdir().unwrap();
        let mut bytes = vec![0; 300_000];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        std::fs::write(top.path().join("old"), &bytes).unwrap();
        let old = Source::open(&Dir::open(top.path()).unwrap(), b"old").unwrap();
        let basis = Basis::from(Signature::of(None, Some(&old)));
        let versions = [bytes.clone(), [b"inserted", &bytes[..]].concat()];
        let build = |new: &Vec<u8>| {
            basis
                .recipe(0, new.clone(), hash(new))
                .unwrap()
                .build(Some(&old.file))
        };
        assert!(versions.iter().all(|new| build(new).as_ref() == Some(new)));

        bytes[200_000] ^= 1;
        std::fs::write(top.path().join("old"), &bytes).unwrap();
        assert!(versions.iter().all(|new| build(new).is_none()));
    }
}
