//! Leaves in the Azure home which part of the project folders each job has, and reads that back.

use std::path::Path;

use azburst_policy::projects::VIEWS;
use serde_bytes::ByteBuf;

use super::Asker;
use super::site::relative;
use crate::Result;
use crate::protocol::Message;

/// One read gives no more, and so many fit in a frame.
pub const LONGEST_VIEW: usize = 1 << 20;
const AT_ONCE: usize = 12;

pub fn store_views(asker: &mut Asker, views: Vec<(u32, Vec<u8>)>) -> Result<()> {
    let views = Vec::from_iter(views.into_iter().map(|(job, it)| (job, ByteBuf::from(it))));
    views.chunks(AT_ONCE).try_for_each(|some| {
        let session = asker.ask(&Message::Views(some.to_vec()))?;
        session.pages::<()>(|_| None).map(drop)
    })
}

pub fn stored_view(asker: &mut Asker, job: u32) -> Result<Option<Vec<u8>>> {
    let path = relative(&Path::new(VIEWS).join(job.to_string()))?;
    Ok(super::follow::read(asker, &path, 0)?.map(|text| text.bytes))
}
