//! The queues and prices that visitors are shown, kept fresh and kept when burstd is down.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use azburst_api::money::PriceList;
use azburst_policy::Config;
use jiff::Timestamp;

use crate::catalog::{self, Catalog};

const REFRESH_EVERY: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Visitors read this copy, so no number of them can load burstd.
#[derive(Clone)]
pub struct Offer(Arc<RwLock<Arc<Catalog>>>);

impl Offer {
    pub fn keep_current(config: Config) -> Self {
        let mut source = Source {
            config,
            last: None,
            trouble: None,
        };
        let offer = Self(Arc::new(RwLock::new(source.read().into())));
        let kept = offer.0.clone();
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(
                    source
                        .trouble
                        .as_ref()
                        .map_or(REFRESH_EVERY, |_| RETRY_AFTER),
                );
                source.config = Config::load().unwrap_or(source.config);
                let fresh = source.read().into();
                *kept.write().unwrap_or_else(PoisonError::into_inner) = fresh;
            }
        });
        offer
    }

    pub fn now(&self) -> Arc<Catalog> {
        Arc::clone(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }
}

struct Source {
    config: Config,
    /// burstd's last answer, and when it came.
    last: Option<(PriceList, Timestamp)>,
    /// Why the last call failed. It is for the admin, and is logged once.
    trouble: Option<String>,
}

impl Source {
    fn read(&mut self) -> Catalog {
        let answer = catalog::ask_burstd(&self.config);
        let trouble = answer.as_ref().err().map(ToString::to_string);
        if trouble != self.trouble {
            eprintln!(
                "azjob: {}",
                trouble.as_deref().unwrap_or("burstd answers again")
            );
        }
        self.trouble = trouble;
        if let Ok(list) = answer {
            self.last = Some((list, Timestamp::now()));
        }
        let (mut list, warning) = match &self.last {
            Some((list, at)) => (
                list.clone(),
                format!(
                    "The prices cannot be refreshed just now. These were read on {}.",
                    at.strftime("%F at %R UTC")
                ),
            ),
            None => (
                PriceList::default(),
                "Azure's prices cannot be read just now.".into(),
            ),
        };
        // A queue may have been given another size since then.
        list.queues.retain(|name, prices| {
            let size = self.config.queues.get(name).map(|queue| &queue.size);
            size == prices.sizes.first().map(|it| &it.size)
        });
        // burstd's reasons can name the site's proxy and files.
        let sizes = list.queues.values_mut().flat_map(|it| &mut it.sizes);
        for trouble in sizes.filter_map(|it| it.trouble.as_mut()) {
            *trouble = "one of today's prices is not known".into();
        }
        let mut catalog = Catalog::new(&self.config, &list);
        catalog
            .warnings
            .extend(self.trouble.as_ref().map(|_| warning));
        catalog
    }
}
