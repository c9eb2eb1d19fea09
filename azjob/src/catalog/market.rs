//! Which of a machine's two prices a queue pays.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Market {
    OnDemand,
    Spot,
    SpotOrOnDemand,
}

impl Market {
    /// What a job on any of these can cost beyond the figure for one attempt, a line for each reason.
    pub fn caveats(markets: impl IntoIterator<Item = Self>) -> String {
        let markets = Vec::from_iter(markets);
        let attempts = "If Azure takes a Spot machine back, the job starts again, and each attempt \
                        is charged.\n";
        let fallback = "When there is no Spot machine, a fallback pays the on-demand price.\n";
        let caveats = [
            (markets.iter().any(|it| *it != Self::OnDemand)).then_some(attempts),
            markets.contains(&Self::SpotOrOnDemand).then_some(fallback),
        ];
        caveats.into_iter().flatten().collect()
    }
}

impl fmt::Display for Market {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::OnDemand => "on demand",
            Self::Spot => "on Spot",
            Self::SpotOrOnDemand => "on Spot, or on demand when there is none",
        })
    }
}
