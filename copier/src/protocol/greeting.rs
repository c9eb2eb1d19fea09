//! The first line that each end sends, which is the same in every version: `azsync-protocol 4 4`.

use std::io::{Read, Write};

use super::frame::lost;
use crate::{Error, Result};

const MAGIC: &str = "azsync-protocol ";
/// The oldest and the newest version that this program speaks. The ends use the newest they share.
const VERSIONS: (u32, u32) = (4, 4);
/// How much a shell's start-up files may print before the greeting.
const MOST_NOISE: usize = 64 << 10;

/// With a token, the stream asks to join a copy that is under way.
pub fn write(output: &mut impl Write, token: Option<u128>) -> Result<()> {
    let join = token.map_or_else(String::new, |token| format!(" join {token:x}"));
    let line = format!("{MAGIC}{} {}{join}\n", VERSIONS.0, VERSIONS.1);
    output.write_all(line.as_bytes()).map_err(lost)
}

/// Reads a byte at a time, since what follows may be for another process. Returns the token, if any.
pub fn read(input: &mut impl Read) -> Result<Option<u128>> {
    let mut line = Vec::new();
    for _ in 0..MOST_NOISE {
        let mut byte = [0];
        input.read_exact(&mut byte).map_err(lost)?;
        if byte != *b"\n" {
            line.extend(byte);
        } else if let Some((_, words)) = String::from_utf8_lossy(&line).split_once(MAGIC) {
            return agree(words);
        } else {
            line.clear();
        }
    }
    Err(Error::protocol(
        "it sent no greeting, and may not be azsync",
    ))
}

fn agree(words: &str) -> Result<Option<u128>> {
    let mut words = words.split_whitespace();
    let mut number = || words.next()?.parse::<u32>().ok();
    let (Some(oldest), Some(newest)) = (number(), number()) else {
        return Err(Error::protocol("its greeting names no version"));
    };
    if oldest > VERSIONS.1 || newest < VERSIONS.0 {
        return Err(Error::Refused(format!(
            "this azsync speaks protocol versions {} to {}, and the other end {oldest} to {newest}. \
             Ask your administrator to install the same release of azburst on both",
            VERSIONS.0, VERSIONS.1
        )));
    }
    let token = words.skip_while(|word| *word != "join").nth(1);
    let token = token.map(|token| u128::from_str_radix(token, 16));
    token.transpose().map_err(Error::protocol)
}
