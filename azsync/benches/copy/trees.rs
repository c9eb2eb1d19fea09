//! The homes that are copied, and the edits to them.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

pub const SITE: &str = "/data/site";
pub const GIGABYTE: u64 = 1 << 30;
const FILES_IN_A_FOLDER: usize = 50;

fn random(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    File::open("/dev/urandom")
        .unwrap()
        .read_exact(&mut bytes)
        .unwrap();
    bytes
}

pub fn empty(folder: &str) {
    let _ = fs::remove_dir_all(folder);
    fs::create_dir(folder).unwrap();
}

fn small_file(number: usize) -> String {
    let folder = number / FILES_IN_A_FOLDER;
    format!(
        "{SITE}/project{}/run{folder}/sample_{number}.csv",
        folder / 40
    )
}

/// Tables of numbers, which compress to under half, of any size up to `largest`.
pub fn small_files(count: usize, largest: usize) {
    empty(SITE);
    let numbers = random(16 << 20);
    let cell = |pair: &[u8]| format!("0.{:05},", u16::from_le_bytes([pair[0], pair[1]]));
    let text: String = numbers.chunks(2).map(cell).collect();
    let mut start = 0;
    for number in 0..count {
        let (path, length) = (small_file(number), number * 7919 % largest);
        if number % FILES_IN_A_FOLDER == 0 {
            fs::create_dir_all(path.rsplit_once('/').unwrap().0).unwrap();
        }
        start = (start + length) % (text.len() - largest);
        fs::write(path, &text[start..start + length]).unwrap();
    }
}

/// rsync would miss an edit in the same second as the last.
fn edit(path: &str, change: impl FnOnce(&File, u64)) {
    let file = File::options().write(true).open(path).unwrap();
    let before = file.metadata().unwrap();
    change(&file, before.len());
    file.set_modified(before.modified().unwrap() + Duration::from_secs(2))
        .unwrap();
}

pub fn edit_ten_files(of: usize) {
    for number in (0..of).step_by(of / 10) {
        edit(&small_file(number), |file, end| {
            file.write_all_at(b"edited\n", end).unwrap()
        });
    }
}

pub fn large_file() {
    empty(SITE);
    let mut file = File::create(format!("{SITE}/large")).unwrap();
    (0..GIGABYTE >> 24).for_each(|_| file.write_all(&random(1 << 24)).unwrap());
}

pub fn change_ten_blocks() {
    edit(&format!("{SITE}/large"), |file, size| {
        (0..10).for_each(|n| {
            file.write_all_at(&random(4096), n * (size / 10) + 12_345)
                .unwrap()
        });
    });
}

pub fn append_a_megabyte() {
    edit(&format!("{SITE}/large"), |file, end| {
        file.write_all_at(&random(1 << 20), end).unwrap()
    });
}

/// The seconds that it takes to stat every file of these trees, all at once, with two threads for each.
pub fn bare_walk(tops: [&str; 2]) -> f64 {
    fn walk(folder: &Path) {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            if entry.metadata().unwrap().is_dir() {
                walk(&entry.path());
            }
        }
    }
    let began = Instant::now();
    std::thread::scope(|scope| {
        for (top, half) in tops.into_iter().flat_map(|top| [(top, 0), (top, 1)]) {
            let folders = fs::read_dir(top).unwrap().skip(half).step_by(2);
            scope.spawn(|| folders.for_each(|it| walk(&it.unwrap().path())));
        }
    });
    began.elapsed().as_secs_f64()
}
