//! The routes that use the ledger.

use anyhow::{Context, Result};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use azburst_api::money::{
    Balances, ChargedJob, Limit, MOST_JOBS, PriceList, QueuePrices, SizePrices, Statement,
};
use azburst_model::{CreditClaim, JobId};
use azburst_policy::Config;
use azburst_policy::credit::{Balance, Member};
use azburst_policy::passwd::User;
use azburst_slurm::Slurm;
use jiff::Timestamp;

use super::auth::Signed;
use super::{App, Refusal, blocking};
use crate::azure::prices::MachineType;
use crate::ledger::{Ledger, day_of};
use crate::privacy::Sight;

type Reply<T> = Result<Json<T>, Refusal>;

async fn read<T: Send + 'static>(
    app: &App,
    look: impl FnOnce(&Ledger, &Config) -> Result<T> + Send + 'static,
) -> Reply<T> {
    let settings = app.shared.settings();
    let task =
        move || Ledger::open(&settings.config)?.read(|ledger| look(ledger, &settings.config));
    blocking(task).await.map(Json)
}

async fn write<T: Send + 'static>(
    app: &App,
    change: impl FnOnce(&Ledger, &Config) -> Result<T> + Send + 'static,
) -> Reply<T> {
    let (settings, turn) = (
        app.shared.settings(),
        app.writing.clone().lock_owned().await,
    );
    let task = move || {
        let _turn = turn;
        Ledger::open(&settings.config)?.write(|ledger| change(ledger, &settings.config))
    };
    blocking(task).await.map(Json)
}

fn name_of(uid: u32) -> Result<String> {
    let user = User::from_uid(uid)?;
    Ok(user
        .with_context(|| format!("the controller has no user with uid {uid}"))?
        .name)
}

/// Reads the balances as this caller may see them.
fn balances_for<T>(
    app: &App,
    caller: &Signed<T>,
) -> impl FnOnce(&Ledger) -> Result<Balances> + use<T> {
    let (uid, is_admin, privacy) = (caller.uid, caller.admin, app.shared.privacy.read().clone());
    move |ledger| {
        let (user, all) = (name_of(uid)?, ledger.balances()?);
        let (false, Sight::Some { coordinates, uses }) = (is_admin, privacy.sight_of(&user)) else {
            return Ok(Balances {
                user,
                accounts: all,
                is_complete: true,
            });
        };
        let visible = coordinates.union(&uses).map(|account| {
            let balance = Balance::of(account, &all);
            Ok(match coordinates.contains(account) {
                true => balance,
                false => balance.seen_by(&ledger.member(account, &user)?),
            })
        });
        Ok(Balances {
            accounts: visible.collect::<Result<_>>()?,
            user,
            is_complete: false,
        })
    }
}

pub async fn credit(State(app): State<App>, signed: Signed<()>) -> Reply<Balances> {
    let balances = balances_for(&app, &signed);
    read(&app, |ledger, _| balances(ledger)).await
}

pub async fn statement(State(app): State<App>, signed: Signed<JobId>) -> Reply<Statement> {
    let (only, balances) = (
        (!signed.admin).then_some(signed.uid),
        balances_for(&app, &signed),
    );
    read(&app, move |ledger, _| {
        Ok(Statement {
            charges: ledger.charges(signed.message, only)?,
            balances: balances(ledger)?,
        })
    })
    .await
}

pub async fn jobs(
    State(app): State<App>,
    signed: Signed<[Timestamp; 2]>,
) -> Reply<Vec<ChargedJob>> {
    read(&app, move |ledger, _| {
        ledger.jobs_of(signed.uid, signed.message, MOST_JOBS + 1)
    })
    .await
}

/// For the gate. The planner holds a job that is refused.
pub async fn reserve(
    State(app): State<App>,
    signed: Signed<Vec<CreditClaim>>,
) -> Reply<Option<String>> {
    let claims = signed.by_admin()?;
    let refusal = write(&app, move |ledger, config| ledger.admit(config, &claims)).await?;
    if refusal.is_some() {
        app.shared.wake();
    }
    Ok(refusal)
}

/// Slurm is asked now, so that somebody who has just stopped being a coordinator is refused.
pub async fn limit(State(app): State<App>, signed: Signed<Limit>) -> Reply<Member> {
    let Limit {
        account,
        user,
        amount,
        note,
    } = signed.message;
    let (settings, [account, user]) = (
        app.shared.settings(),
        [account, user].map(|name| name.to_lowercase()),
    );
    let (rights, members, caller) = blocking(move || {
        let (config, caller) = (&settings.config, name_of(signed.uid)?);
        let slurm = Slurm::new(&config.slurm.bin_dir);
        let rights = slurm
            .rights()?
            .remove(&caller.to_lowercase())
            .unwrap_or_default();
        Ok((rights, slurm.accounts(config.cluster.as_str())?, caller))
    })
    .await?;
    if !signed.admin && !rights.manages(&account) {
        let refusal =
            format!("only a coordinator of {account} or an administrator may set its limits");
        return Err((StatusCode::FORBIDDEN, refusal));
    }
    let mut members = members.get(&account).into_iter().flatten();
    if !members.any(|member| member.to_lowercase() == user) {
        return Err((
            StatusCode::NOT_FOUND,
            format!("{user} is not a member of {account}"),
        ));
    }
    let member = write(&app, move |ledger, _| {
        ledger.limit(&account, &user, amount, &caller, &note)
    })
    .await?;
    app.shared.wake();
    Ok(member)
}

/// It needs no credential, so that `azjob web` holds none.
pub async fn prices(State(app): State<App>) -> Reply<PriceList> {
    let troubles = app.shared.price_troubles.read().clone().unwrap_or_default();
    let layouts = app.shared.disk_layouts.read().clone();
    let mut list = PriceList {
        rules: app.shared.slurm_rules.read().clone(),
        ..PriceList::default()
    };
    read(&app, move |ledger, config| {
        let today = day_of(Timestamp::now());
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
                scratch_megabytes: layouts
                    .of(config, name, &queue.size)
                    .map(|it| it.scratch_megabytes),
            };
            list.queues.insert(name.clone(), prices);
        }
        Ok(list)
    })
    .await
}
