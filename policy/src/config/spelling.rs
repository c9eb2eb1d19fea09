//! Reads the file as people type it. The text is changed byte for byte, so that every line and column
//! in an error is still the file's own.

use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser};

/// The keys of these maps are names that the admin chose, and keep their case.
const MAPS_OF_NAMES: [&str; 2] = ["queues", "tags"];
/// The values of these keys are azburst's or Azure's own words.
const KEYWORDS: [&str; 2] = ["kind", "region"];

enum Within {
    List,
    Map {
        of_names: bool,
        /// The key whose value comes next, in lower case. A name counts as an empty one.
        key: Option<String>,
    },
}

/// The text, as far as it is YAML, with keys and keywords in lower case and no quotes around a count.
pub(super) fn usual(text: &str) -> String {
    let mut usual = text.to_owned();
    let mut nest = Vec::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. }) {
            nest.pop();
        }
        if !event.is_node() {
            continue;
        }
        let (mut is_our_word, mut value_of) = (false, None);
        if let Some(Within::Map { of_names, key }) = nest.last_mut() {
            value_of = key.take();
            if value_of.is_none() {
                let word = event.scalar().filter(|_| !*of_names);
                is_our_word = word.is_some();
                *key = Some(word.map_or_else(String::new, |(word, _)| word.to_ascii_lowercase()));
            }
        }
        let under = |keys: &[&str]| value_of.as_deref().is_some_and(|key| keys.contains(&key));
        match event {
            Event::MappingStart { .. } => nest.push(Within::Map {
                of_names: under(&MAPS_OF_NAMES),
                key: None,
            }),
            Event::SequenceStart { .. } => nest.push(Within::List),
            Event::Scalar { .. } if is_our_word || under(&KEYWORDS) => {
                if let Some(word) = span.byte_range().and_then(|range| usual.get_mut(range)) {
                    word.make_ascii_lowercase();
                }
            }
            Event::Scalar { value, .. } if value_of.is_some() && value.parse::<u32>().is_ok() => {
                let quoted = |range: &Range<usize>| range.len() == value.len() + 2;
                if let Some(range) = span.byte_range().filter(quoted) {
                    usual.replace_range(range, &format!(" {value} "));
                }
            }
            _ => {}
        }
    }
    usual
}

/// A line about what cannot be seen in a file that was refused, where the parser blames something else.
pub(super) fn unseen_mistake(text: &str) -> Option<String> {
    let mut lines = (1..)
        .zip(text.lines())
        .filter(|(_, line)| !line.trim().is_empty() && !line.trim().starts_with('#'))
        .peekable();
    if lines.peek().is_none() {
        return Some("the file has no settings. Start from azburst.yaml.example\n".into());
    }
    lines.find_map(|(number, line)| {
        let mistake = if line.trim_start_matches(' ').starts_with('\t') {
            "is indented with a tab, which YAML does not allow. Indent with spaces"
        } else if line.starts_with('\u{a0}') || line.contains(":\u{a0}") || line.contains(" \u{a0}")
        {
            "has a no-break space, as text from a web page does. Type a space in its place"
        } else {
            return None;
        };
        Some(format!("line {number} {mistake}\n"))
    })
}
