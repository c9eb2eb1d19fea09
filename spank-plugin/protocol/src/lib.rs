//! What the plugin says to the mover at the site, and to the gate on a machine.

pub mod gate;
pub mod handoff;
