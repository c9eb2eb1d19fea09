//! azburst's own options, and how they reach the gate.

use azburst_plugin_protocol::gate;
use azburst_plugin_protocol::gate::{Orders, Pull};

use crate::Refusal;
use crate::boundary::{self, Options, OwnOption, Spank};

/// How Slurm passes an option to the job, where an `sbatch` would take it for its own.
const INHERITED: &str = "SLURM_SPANK__SLURM_SPANK_OPTION_azburst_";

const PULL_VARIABLE: &str = "AZSYNC_PULL";

/// For `sbatch`, `salloc` and `srun`.
pub fn offer(spank: &Spank) {
    spank.offer_options();
    for name in ["no_push", "pull", "no_pull", "needs", "burst_after"] {
        boundary::set_environment(&format!("{INHERITED}{name}"), None);
    }
}

/// As far as azburst's own options tell. A job of version 1 carries only those.
pub fn of_options() -> Orders {
    let pull = match boundary::given(OwnOption::NoPull) {
        Some(_) => Pull::Never,
        None => boundary::given(OwnOption::Pull).map_or(Pull::Unsaid, Pull::Folder),
    };
    let no_push = boundary::given(OwnOption::NoPush).is_some();
    Orders {
        no_push,
        pull,
        ..Orders::default()
    }
}

/// Every job gets them, since any may be moved to Azure later.
pub fn give(options: &Options, for_azure: bool) -> Result<Orders, Refusal> {
    let mut orders = of_options();
    if orders.pull == Pull::Unsaid {
        orders.pull = match pull_of(&std::env::var(PULL_VARIABLE).unwrap_or_default()) {
            Err(refusal) if for_azure => return Err(refusal),
            // A job at the site is never refused.
            pull => pull.unwrap_or_default(),
        };
    }
    (orders.for_azure, orders.awaited) =
        (for_azure, options.is_set(c"wait") && options.is_sbatch());
    orders.needs = crate::needs::named(options);
    if let Err(refusal) = crate::needs::check_length(&orders.needs) {
        orders.needs.clear();
        if for_azure {
            return Err(refusal);
        }
    }
    // It is that of the job which submits this one, and exists nowhere else.
    if std::env::var("TMPDIR").is_ok_and(|folder| folder.starts_with(gate::SCRATCH))
        && options.is_sbatch()
    {
        boundary::set_environment("TMPDIR", None);
    }
    record(&orders);
    Ok(orders)
}

pub fn record(orders: &Orders) {
    let text = serde_json::to_string(orders)
        .ok()
        .filter(|_| *orders != Orders::default());
    boundary::set_environment(gate::ORDERS, text.as_deref().map(AsRef::as_ref));
}

fn pull_of(value: &str) -> Result<Pull, Refusal> {
    match value.trim().to_lowercase().as_str() {
        "" => Ok(Pull::Unsaid),
        "1" | "true" | "yes" | "on" => Ok(Pull::Folder(String::new())),
        "0" | "false" | "no" | "off" => Ok(Pull::Never),
        _ => Err(vec![format!(
            "{PULL_VARIABLE} is {value:?}. Make it 1 or 0, or name a folder with --pull=FOLDER."
        )]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variable_is_a_yes_or_a_no_in_any_spelling() {
        assert_eq!(pull_of(" Yes\r"), Ok(Pull::Folder(String::new())));
        assert_eq!(pull_of("FALSE"), Ok(Pull::Never));
        assert_eq!(pull_of(""), Ok(Pull::Unsaid));
        assert!(pull_of("results").unwrap_err()[0].contains("--pull=FOLDER"));
    }
}
