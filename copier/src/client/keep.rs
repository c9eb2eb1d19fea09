//! The paths that are Azure's own, so that they stay there when the site's copies go.

use super::session::Session;
use super::{Remote, Site};
use crate::protocol::{Keeping, Message};
use crate::{RelPath, Result};

/// Gives an order, if there is one, and returns the paths that are kept then.
pub fn kept(
    site: &Site,
    remote: &Remote,
    order: Option<(RelPath, Keeping)>,
) -> Result<Vec<RelPath>> {
    Session::open(site, remote, &Message::Keep(order))?.pages(|message| match message {
        Message::Kept(page) => Some(page),
        _ => None,
    })
}
