//! The most that machines may cost in a day and in a month.

use serde::Deserialize;

use crate::Dollars;

/// Days and months are UTC's, like those of Azure's bill.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ceiling {
    pub daily: Option<Dollars>,
    pub monthly: Option<Dollars>,
}
