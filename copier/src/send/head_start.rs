//! The hashes of a large file's pieces, taken before the sender knows which of them the receiver has.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::delta::{MOST_PIECES, THREADS_FOR_A_FILE};
use crate::entry::{Hash, Stamp};
use crate::fs::content::{PIECE, PieceHash, Source, Sum};
use crate::parallel::{self, lock};

#[derive(Default)]
pub struct HeadStart {
    /// Of the version that was read.
    stamp: Option<Stamp>,
    pieces: HashMap<u64, PieceHash>,
}

impl HeadStart {
    /// Reads from the file's start until `is_over`. The stamp of a file in use would prove nothing later.
    pub fn take(source: &Source, is_over: impl Fn() -> bool + Sync) -> Self {
        let mut head_start = Self::default();
        if !source.is_in_use() {
            head_start.stamp = Some(source.stamp());
            head_start.read(source, source.stamp().size.div_ceil(PIECE), is_over);
        }
        head_start
    }

    /// `source` is the same file, opened later.
    pub fn if_still_true_of(self, source: &Source) -> Self {
        match self.stamp == Some(source.stamp()) && !source.is_in_use() {
            true => self,
            false => Self::default(),
        }
    }

    pub fn piece(&self, number: u64) -> Option<PieceHash> {
        self.pieces.get(&number).copied()
    }

    /// The pieces of a file of this size and hash, if `source` begins with that file.
    pub fn pieces_of_beginning(
        &mut self,
        source: &Source,
        size: u64,
        hash: Hash,
    ) -> Option<HashMap<u64, Hash>> {
        if size > source.stamp().size {
            return None;
        }
        let last = size / PIECE;
        self.read(source, last, || false);
        let mut end = source.piece(last).ok()?;
        end.truncate((size % PIECE) as usize);
        let (sum, mut pieces) = (Sum::default(), HashMap::new());
        for number in 0..=last {
            let piece = match number == last {
                true => PieceHash::of(&end),
                false => self.piece(number)?,
            };
            sum.add(number, piece);
            pieces.insert(number, piece.own);
        }
        (sum.hash() == hash).then_some(pieces)
    }

    /// Of the first `count` pieces, those that are not known yet. It stops at one that cannot be read.
    fn read(&mut self, source: &Source, count: u64, is_over: impl Fn() -> bool + Sync) {
        let numbers = (0..count).take(MOST_PIECES);
        let numbers = Vec::from_iter(numbers.filter(|it| !self.pieces.contains_key(it)));
        let pieces = Mutex::new(&mut self.pieces);
        let _ = parallel::try_each(&numbers, THREADS_FOR_A_FILE, |&number| {
            if is_over() {
                return Err(());
            }
            let hash = PieceHash::of(&source.piece(number).map_err(drop)?);
            lock(&pieces).insert(number, hash);
            Ok(())
        });
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;
    use crate::fs::Dir;

    fn written(top: &tempfile::TempDir, bytes: &[u8]) -> Source {
        std::fs::write(top.path().join("file"), bytes).unwrap();
        opened(top)
    }

    fn opened(top: &tempfile::TempDir) -> Source {
        Source::settled(&Dir::open(top.path()).unwrap(), b"file").unwrap()
    }

    #[test]
    fn a_file_begins_with_an_old_version_only_if_every_byte_of_that_is_there() {
        let (top, piece) = (tempfile::tempdir().unwrap(), PIECE as usize);
        let mut new = vec![0; 3 * piece + 9];
        fastrand::Rng::with_seed(1).fill(&mut new[piece..]);
        for size in [piece, 2 * piece, 2 * piece + 1, new.len()] {
            let old = written(&top, &new[..size]).hash().unwrap();
            let begins = |bytes: &[u8]| {
                HeadStart::default().pieces_of_beginning(&written(&top, bytes), size as u64, old)
            };
            let pieces = begins(&new).unwrap();
            for (number, had) in (0..).zip(new[..size].chunks(piece)) {
                assert_eq!(pieces[&number], PieceHash::of(had).own);
            }
            assert_eq!(begins(&new[..size - 1]), None);
            for at in [0, size / 2, size - 1] {
                let mut rewritten = new.clone();
                rewritten[at] ^= 1;
                assert_eq!(begins(&rewritten), None, "{at} of {size}");
            }
        }
    }

    #[test]
    fn hashes_are_dropped_if_the_file_has_changed_or_has_a_writer() {
        let top = tempfile::tempdir().unwrap();
        let survives = |meanwhile: &dyn Fn() -> Option<std::fs::File>| {
            let head_start = HeadStart::take(&written(&top, b"first"), || false);
            let _held = meanwhile();
            let known = head_start.if_still_true_of(&opened(&top));
            known.piece(0).is_some()
        };
        let writer = || {
            let path = top.path().join("file");
            std::fs::File::options().write(true).open(path).unwrap()
        };
        assert!(survives(&|| None));
        assert!(!survives(&|| Some(writer())));
        assert!(!survives(&|| {
            let (file, time) = (writer(), writer().metadata().unwrap().modified().unwrap());
            file.write_all_at(b"other", 0).unwrap();
            file.set_modified(time).unwrap();
            None
        }));
    }
}
