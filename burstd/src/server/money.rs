//! The routes that read the ledger.

use anyhow::Result;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use azburst_api::money::{PriceList, QueuePrices, SizePrices, Statement};
use azburst_model::JobId;
use azburst_policy::Config;
use azburst_policy::credit::Balance;
use jiff::Timestamp;

use super::auth::Signed;
use super::{App, Refusal};
use crate::azure::prices::MachineType;
use crate::ledger::{Ledger, day_of};

type Reply<T> = Result<Json<T>, Refusal>;

async fn read<T: Send + 'static>(
    app: &App,
    look: impl FnOnce(&Ledger, &Config) -> Result<T> + Send + 'static,
) -> Reply<T> {
    let settings = app.shared.settings();
    let task = move || look(&Ledger::open(&settings.config)?, &settings.config);
    let result = tokio::task::spawn_blocking(task).await;
    let unavailable = |error| (StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}"));
    result
        .unwrap_or_else(|error| Err(error.into()))
        .map(Json)
        .map_err(unavailable)
}

pub async fn credit(State(app): State<App>, _: Signed<()>) -> Reply<Vec<Balance>> {
    read(&app, |ledger, _| ledger.balances()).await
}

pub async fn statement(State(app): State<App>, signed: Signed<JobId>) -> Reply<Statement> {
    let only = (!signed.admin).then_some(signed.uid);
    let both = move |ledger: &Ledger| {
        Ok(Statement {
            charges: ledger.charges(signed.message, only)?,
            balances: ledger.balances()?,
        })
    };
    read(&app, move |ledger, _| ledger.read(both)).await
}

/// It needs no credential, so that `azjob web` holds none.
pub async fn prices(State(app): State<App>) -> Reply<PriceList> {
    let troubles = app.shared.price_troubles.read().clone().unwrap_or_default();
    read(&app, move |ledger, config| {
        let (mut list, today) = (PriceList::default(), day_of(Timestamp::now()));
        for (name, queue) in &config.queues {
            let sizes = MachineType::all_of(queue).map(|of| {
                Ok(SizePrices {
                    on_demand: ledger.price(queue, of.size.as_str(), false, today)?,
                    spot: ledger.price(queue, of.size.as_str(), true, today)?,
                    trouble: troubles.get(&of).cloned(),
                    size: of.size,
                })
            });
            let prices = QueuePrices {
                sizes: sizes.collect::<Result<_>>()?,
                usual_boot_seconds: ledger.usual_boot_seconds(name)?,
            };
            list.queues.insert(name.clone(), prices);
        }
        Ok(list)
    })
    .await
}
