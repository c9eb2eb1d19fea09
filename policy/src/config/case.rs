//! Reads keys and keywords in any letter case, by lowering them in the text, so that every line and
//! column in an error is still the file's own.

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

/// The text, with its keys and keywords in lower case as far as it is YAML.
pub(super) fn lowered(text: &str) -> String {
    let mut lowered = text.to_owned();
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
                if let Some(word) = span.byte_range().and_then(|range| lowered.get_mut(range)) {
                    word.make_ascii_lowercase();
                }
            }
            _ => {}
        }
    }
    lowered
}
