//! Text for a terminal, in which a user's words cannot steer it or add a line.

use std::fmt;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use tabwriter::TabWriter;

pub fn printable(text: &str) -> String {
    let shown = |c: char| match c.is_control() {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    text.chars().map(shown).collect()
}

/// Bytes as one line that cannot steer a terminal.
pub struct Printable<'a>(pub &'a [u8]);

impl<'a> Printable<'a> {
    pub fn path(path: &'a Path) -> Self {
        Self(path.as_os_str().as_bytes())
    }
}

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.utf8_chunks().try_for_each(|chunk| {
            f.write_str(&printable(chunk.valid()))?;
            write!(f, "{}", chunk.invalid().escape_ascii())
        })
    }
}

/// Text from Azure, a machine or an admin, made fit for one line of a log or a node's Reason.
pub fn one_line(text: &str, longest: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    words.join(" ").chars().take(longest).collect()
}

/// `1 core`, `2 cores`.
pub fn counted(count: impl Into<i128>, noun: &str) -> String {
    match count.into() {
        count @ (1 | -1) => format!("{count} {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// `a, b and 3 more`, or `None` if there are none.
pub fn first_few(most: usize, items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let mut items = items.into_iter();
    let shown = Vec::from_iter(items.by_ref().take(most).map(|item| item.to_string()));
    match items.count() {
        _ if shown.is_empty() => None,
        0 => Some(shown.join(", ")),
        more => Some(format!("{} and {more} more", shown.join(", "))),
    }
}

/// Lined up in columns, under a line of headings.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut columns = TabWriter::new(Vec::new());
    for row in [headings.map(String::from)].into_iter().chain(rows) {
        let line = row.map(|cell| printable(&cell)).join("\t");
        writeln!(columns, "{line}").expect("it is written to memory");
    }
    let bytes = columns.into_inner().expect("it is written to memory");
    let text = String::from_utf8_lossy(&bytes);
    text.lines()
        .flat_map(|line| [line.trim_end(), "\n"])
        .collect()
}
