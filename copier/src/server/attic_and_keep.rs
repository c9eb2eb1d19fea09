//! The server's part in `azsync attic` and `azsync keep`.

use super::home::Home;
use super::recorder::unreadable;
use crate::fs::attic::Shelf;
use crate::path::RelPath;
use crate::protocol::{Keeping, Message, Wire};
use crate::records::kept::Kept;
use crate::{Error, Result, shelves};

pub fn list_attic(wire: &Wire, home: &Home, path: &RelPath) -> Result<()> {
    let Some(root) = home.open()? else {
        return wire.send(&Message::End);
    };
    wire.send_pages(&shelves::holding(&root, path, |_| true)?, Message::Shelves)
}

pub fn empty_attic(wire: &Wire, home: &Home, chosen: &[Shelf]) -> Result<()> {
    if let Some(root) = home.open()? {
        shelves::empty(&root, chosen)?;
    }
    wire.send(&Message::End)
}

pub fn keep(wire: &Wire, home: &Home, order: Option<(RelPath, Keeping)>) -> Result<()> {
    let state = home.open()?.and_then(|root| root.state().ok());
    let kept = state.map(|state| Kept::load(&state)).transpose();
    let mut kept = kept.map_err(unreadable)?.unwrap_or_default();
    if let Some((path, keeping)) = order {
        match keeping {
            Keeping::AsItIs => drop(home.open_to(&path, true)?),
            Keeping::Undo if !kept.0.iter().any(|kept| kept.starts_with(&path)) => {
                let above = path.ancestors().find(|above| kept.0.contains(above));
                return Err(Error::Usage(match above {
                    Some(above) => format!("{} is kept as a whole. Undo that", above.in_home()),
                    None => format!(
                        "{} is not among the kept paths, which `azsync keep` lists",
                        path.in_home()
                    ),
                }));
            }
            Keeping::BeforePush | Keeping::Undo => {}
        }
        let state = home.open_or_create()?.make_state();
        let change = |kept: &mut Kept| {
            kept.0.retain(|other| !other.starts_with(&path));
            if keeping != Keeping::Undo && !kept.covers(&path) {
                kept.0.insert(path.clone());
            }
        };
        let changed = state.and_then(|state| Kept::update(&state, change));
        kept = changed.map_err(|cause| Error::cannot_store("the list of kept paths", &cause))?;
    }
    wire.send_pages(&Vec::from_iter(kept.0), Message::Kept)
}
