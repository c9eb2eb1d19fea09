//! Edits the text of a site's file, and marks each edit there so that it can be taken out again.
//!
//! The marks are comments. With no copy of the old file, an undo keeps whatever the admin has changed since.
//! It works on bytes, since a comment may be in any encoding.

const BEGIN: &str = "# azburst begin";
const END: &str = "# azburst end";
const CHANGED: &str = " # azburst changed ";
const TO: &str = " to ";

/// The start of a line, as far as it is text, without its line end.
fn text_of(line: &[u8]) -> &str {
    let start = line.utf8_chunks().next().map_or("", |it| it.valid());
    start.trim_end_matches(['\r', '\n'])
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

/// The words before a line's comment.
fn words(line: &[u8]) -> impl Iterator<Item = &str> {
    let code = text_of(line).split('#').next().unwrap_or_default();
    code.split_whitespace()
}

pub fn has_word(text: &[u8], wanted: impl Fn(&str) -> bool) -> bool {
    lines(text).flat_map(words).any(wanted)
}

/// `line` with a word that is a part of it replaced.
fn splice(line: &[u8], word: &str, new: &str) -> Vec<u8> {
    let at = word.as_ptr().addr() - line.as_ptr().addr();
    [&line[..at], new.as_bytes(), &line[at + word.len()..]].concat()
}

/// The text with those of the lines that it lacks, first or last in it.
pub fn add(text: &[u8], wanted: &str, first: bool) -> Vec<u8> {
    let present: std::collections::BTreeSet<Vec<&str>> =
        lines(text).map(|line| words(line).collect()).collect();
    let missing = lines(wanted.as_bytes()).filter(|line| {
        let words = Vec::from_iter(words(line));
        !words.is_empty() && !present.contains(&words)
    });
    let missing = Vec::from_iter(missing).concat();
    if missing.is_empty() {
        return text.into();
    }
    let block = [BEGIN.as_bytes(), b"\n", &missing, END.as_bytes(), b"\n"].concat();
    match text.last() {
        _ if first => [&block, text].concat(),
        None | Some(b'\n') => [text, &block].concat(),
        Some(_) => [text, b"\n", &block].concat(),
    }
}

/// Replaces each word for which `change` has another.
pub fn replace_words(text: &[u8], change: impl Fn(&str) -> Option<String>) -> Vec<u8> {
    let edit = |line: &[u8]| {
        let mut edited = line.to_vec();
        for old in Vec::from_iter(words(line)).into_iter().rev() {
            let Some(new) = change(old) else { continue };
            let at = old.as_ptr().addr() - line.as_ptr().addr();
            edited.splice(at..at + old.len(), new.bytes());
            let end = edited.iter().rposition(|byte| !b"\r\n".contains(byte));
            let end = end.map_or(0, |last| last + 1);
            edited.splice(end..end, format!("{CHANGED}{old}{TO}{new}").into_bytes());
        }
        edited
    };
    lines(text).flat_map(edit).collect()
}

/// The text as it would be without azburst. A replaced word that the admin has edited since stays.
pub fn remove(text: &[u8]) -> Vec<u8> {
    let (mut kept, mut block) = (Vec::new(), None);
    for line in lines(text) {
        match (text_of(line), block) {
            (BEGIN, _) => block = Some(kept.len()),
            (END, Some(start)) => {
                kept.truncate(start);
                block = None;
            }
            _ => kept.extend(restore(line)),
        }
    }
    kept
}

fn restore(line: &[u8]) -> Vec<u8> {
    let mut starts = line.windows(CHANGED.len());
    let Some(at) = starts.rposition(|bytes| bytes == CHANGED.as_bytes()) else {
        return line.into();
    };
    let mark = text_of(&line[at..]);
    let bare = splice(line, mark, "");
    let (old, new) = mark[CHANGED.len()..].split_once(TO).unwrap_or_default();
    let word = words(&bare).find(|word| *word == new.trim());
    restore(&word.map_or(bare.clone(), |word| splice(&bare, word, old)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(text: &[u8]) -> Vec<u8> {
        let longer = |word: &str| word.ends_with("=x").then(|| format!("{word},y"));
        add(&replace_words(text, longer), "# why\nInclude a\n", true)
    }

    #[test]
    fn every_edit_comes_out_to_the_byte() {
        for text in [
            &b"A=x\nB=z\n"[..],
            b"A=x B=x\r\n\r\n",
            b"A=x # caf\xe9\n# B=x\n",
            b"A=x \\\n  B=x",
            b"",
        ] {
            let edited = edit(text);
            assert!(!has_word(&edited, |word| word.ends_with("=x")));
            assert_eq!(edit(&remove(&edited)), edited);
            assert_eq!(remove(&edited), text);
        }
    }

    #[test]
    fn what_the_admin_has_changed_since_stays() {
        let edited = String::from_utf8(edit(b"A=x\n")).unwrap();
        let since = edited.replacen("A=x,y", "A=x,y,mine", 1) + "C=1\n";
        assert_eq!(remove(since.as_bytes()), b"A=x,y,mine\nC=1\n");
    }

    #[test]
    fn a_block_whose_end_was_deleted_takes_none_of_the_sites_lines() {
        assert_eq!(remove(b"# azburst begin\nA=1\nB=2\n"), b"A=1\nB=2\n");
    }

    #[test]
    fn a_line_that_was_added_by_hand_is_not_added_again() {
        let text = b"Include   a # ours\n";
        assert_eq!(add(text, "Include a\n", true), text);
    }
}
