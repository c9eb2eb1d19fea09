//! The pages. Their links are relative, so that a proxy can serve them under any path.

use maud::{DOCTYPE, Markup, html};

use crate::builder::{Cost, FIELDS, Field, Kind};
use crate::catalog::{CORE_MINUTES, Catalog, Market, PRICE_TERMS, amount, dates};

const BUILDER: &str = "Script builder";
const PRICES: &str = "Queues and prices";

/// `top` leads from the page's own folder to the site's.
fn page(title: &str, top: &str, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Azure jobs" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href={ (top) "style.css" };
            }
            body {
                header {
                    h1 { "Azure jobs" }
                    nav {
                        @for (link, name) in [("./", BUILDER), ("prices", PRICES)] {
                            a href={ (top) (link) } aria-current=[(name == title).then_some("page")] { (name) }
                        }
                    }
                }
                (content)
            }
        }
    }
}

fn price_notes(catalog: &Catalog) -> Markup {
    html! { div #price-notes.small { @for note in catalog.notes() { p { (note) } } } }
}

pub fn not_found(path: &str) -> Markup {
    let top = "../".repeat(path.matches('/').count().saturating_sub(1));
    let content = html! {
        main { h2 { "There is no such page" } p { "The links above lead to the two that there are." } }
    };
    page("Not found", &top, content)
}

fn hint(field: &Field, catalog: &Catalog) -> String {
    match field.name {
        "notebook" => "For JupyterLab, run azjob notebook on a login node. It ends by itself when \
                       it has been idle for 30 minutes."
            .into(),
        "command" => "In Azure, $TMPDIR is the job's own scratch folder until it ends.".into(),
        "needs" => {
            let tops = Vec::from_iter(catalog.project_dirs.iter().map(|it| it.to_string_lossy()));
            format!(
                "What the job needs under {} besides its own folder, one path on each line.",
                tops.join(" or ")
            )
        }
        "try-first" => "The job runs at the site if it can.".into(),
        "burst-after" => "Then it may go to Azure.".into(),
        _ => String::new(),
    }
}

fn field(field: &Field, catalog: &Catalog) -> Markup {
    let name = field.name;
    let is_wide = field.has_lines() || matches!(name, "folder" | "image" | "notebook");
    let described = format!("{name}-message {name}-hint");
    html! {
        div.field.wide[is_wide] hidden {
            label for=(name) { (field.label) }
            @if name == "queue" {
                select id=(name) name=(name) aria-describedby=(described) {
                    option value="" { "Any that fits" }
                    @for entry in &catalog.queues { option value=(entry.name) { (entry.name) } }
                }
            } @else if field.has_lines() {
                textarea id=(name) name=(name) aria-describedby=(described) rows="1" spellcheck="false" autocapitalize="off" {}
            } @else {
                input id=(name) name=(name) aria-describedby=(described) list=[(name == "try-first").then_some("partitions")] spellcheck="false" autocapitalize="off";
            }
            p.message id={ (name) "-message" } {}
            p.small id={ (name) "-hint" } { (hint(field, catalog)) }
        }
    }
}

pub fn builder(catalog: &Catalog) -> Markup {
    let partitions = catalog.rules.partitions.iter().flat_map(|it| it.keys());
    let content = html! {
        main.builder {
            form autocomplete="off" {
                div.field.wide {
                    label for="kind" { "Kind of job" }
                    select #kind name="kind" aria-describedby="kind-message" {
                        @for (_, name, about) in Kind::offered(catalog) { option value=(name) { (about) } }
                    }
                    p.message #kind-message {}
                }
                @for each in &FIELDS { (field(each, catalog)) }
                datalist #partitions { @for name in partitions { option value=(name) {} } }
                p #machine.wide.small {}
                p.wide.small {
                    "This page's address holds the form, to keep or to share. "
                    button #clear type="button" { "Clear the form" }
                }
            }
            section {
                noscript { p { "This page needs JavaScript. On a login node, " code { "azjob new" } " does the same." } }
                p #stale role="alert" {}
                ul #problems role="alert" hidden {}
                div #result hidden {
                    div #cost {}
                    pre #script tabindex="0" aria-label="The job script" {}
                    p.actions {
                        button #copy type="button" { "Copy" }
                        a #download { "Download" }
                        span { "Save it on the cluster, then run " code #submit {} }
                    }
                    (price_notes(catalog))
                }
            }
        }
        script src="builder.js" {}
    };
    page(BUILDER, "", content)
}

/// A cell for each price, with the one that is paid marked.
fn dollars([on_demand, spot]: [String; 2], market: Market) -> Markup {
    let marks = match market {
        Market::OnDemand => ["paid", ""],
        Market::Spot => ["", "paid"],
        Market::SpotOrOnDemand => ["fallback", "paid"],
    };
    html! {
        @for (amount, mark) in [on_demand, spot].into_iter().zip(marks) {
            td.dollars.paid[mark == "paid"] { (amount) @if !mark.is_empty() { " " small { (mark) } } }
        }
    }
}

/// The job's own queue is the first.
pub fn costs(costs: &[Cost]) -> Markup {
    html! {
        @if let Some(own) = costs.first() {
            p #charge { "At most " strong { (own.core_minutes) } (own.condition()) }
            p.small { (own.arithmetic) ". " (CORE_MINUTES) " Only the minutes that a job runs are charged." }
        }
        div.scrolls {
            table {
                caption.small { "On each queue that fits, with the same time limit, at list prices" }
                thead { tr { th { "Queue" } th.number { "On demand" } th.number { "Spot" } th.number { "Core-minutes" } } }
                tbody {
                    @for (at, cost) in costs.iter().enumerate() {
                        tr {
                            th scope="row" { (cost.queue) @if at == 0 { " " small { "this script" } } }
                            (dollars(cost.amounts(), cost.market))
                            td.number { (cost.core_minutes.count()) }
                        }
                    }
                }
            }
        }
        p.small { (Market::caveats(costs.iter().map(|cost| cost.market))) }
    }
}

pub fn prices(catalog: &Catalog) -> Markup {
    let markets = catalog.queues.iter().map(|entry| entry.market());
    let content = html! {
        main {
            h2 { "Prices" }
            (price_notes(catalog))
            div.scrolls {
                table {
                    thead { tr {
                        th { "Queue" } th.number { "On demand" } th.number { "Spot" }
                        th { "Machine" } th { "Region" } th { "Prices of" }
                    } }
                    tbody {
                        @for (entry, prices) in catalog.sizes() {
                            tr {
                                th scope="row" { (entry.name) }
                                (dollars([prices.on_demand, prices.spot].map(amount), entry.market()))
                                td { (prices.size) } td { (entry.region) } td { (dates(prices)) }
                            }
                        }
                    }
                }
            }
            p.small { (PRICE_TERMS) " " (Market::caveats(markets)) }
            h2 { "Queues" }
            p.small { (CORE_MINUTES) }
            div.queues {
                @for entry in &catalog.queues {
                    article {
                        h3 { (entry.name) }
                        dl { @for (label, fact) in entry.facts() { dt { (label) } dd { (fact) } } }
                    }
                }
            }
        }
    };
    page(PRICES, "", content)
}
