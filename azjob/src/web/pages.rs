//! The two pages. Their links are relative, so that a proxy can serve them under any path.

use maud::{DOCTYPE, Markup, html};

use crate::builder::{FIELDS, Kind};
use crate::catalog::{Catalog, PRICE_HEADINGS, PRICE_TERMS};

const PAGES: [(&str, &str); 2] = [("./", "Script builder"), ("prices", "Queues and prices")];

fn page(index: usize, catalog: &Catalog, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (PAGES[index].1) " · Azure jobs" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="style.css";
            }
            body {
                header {
                    h1 { "Azure jobs" }
                    nav {
                        @for (at, (link, title)) in PAGES.iter().enumerate() {
                            a href=(link) aria-current=[(at == index).then_some("page")] { (title) }
                        }
                    }
                }
                (content)
                footer { @for note in catalog.notes() { p { (note) } } }
            }
        }
    }
}

pub fn builder(catalog: &Catalog) -> Markup {
    let has_gpus = catalog.queues.iter().any(|entry| entry.queue.gpus > 0);
    let kinds = Kind::choices().filter(|(kind, ..)| has_gpus || *kind != Kind::Gpu);
    let content = html! {
        main.builder {
            form autocomplete="off" {
                label.wide {
                    "Kind of job"
                    select name="kind" { @for (_, name, about) in kinds { option value=(name) { (about) } } }
                }
                @for field in &FIELDS {
                    label.wide[matches!(field.name, "setup" | "command" | "folder" | "image" | "notebook")] hidden {
                        (field.label)
                        @if field.name == "queue" {
                            select name="queue" {
                                option value="" { "Any that fits" }
                                @for entry in &catalog.queues { option { (entry.name) } }
                            }
                        } @else {
                            input name=(field.name) spellcheck="false" autocapitalize="off";
                        }
                    }
                }
                p #machine.wide {}
            }
            section {
                noscript { p { "This page needs JavaScript. On a login node, " code { "azjob new" } " does the same." } }
                ul #problems role="alert" hidden {}
                div #result hidden {
                    dl.cost aria-live="polite" {
                        div { dt { "At most" } dd #charge {} dd #arithmetic.small {} }
                        div #on-demand { dt { "On demand" } dd {} dd.small { "this queue" } }
                        div #spot { dt { "On Spot" } dd {} dd.small { "this queue" } }
                    }
                    pre #script tabindex="0" aria-label="The job script" {}
                    p.actions {
                        button #copy type="button" { "Copy" }
                        a #download { "Download" }
                        span { "Put it in your home, then run " code #submit {} }
                    }
                    p.small { "Only the minutes that a job runs are charged. Dollars are estimates from list prices." }
                }
            }
        }
        script src="builder.js" {}
    };
    page(0, catalog, content)
}

pub fn prices(catalog: &Catalog) -> Markup {
    let content = html! {
        main {
            h2 { "Prices" }
            div.scrolls {
                table {
                    thead { tr { @for heading in PRICE_HEADINGS { th { (heading) } } } }
                    tbody { @for row in catalog.price_rows() { tr { @for cell in row { td { (cell) } } } } }
                }
            }
            p.small { (PRICE_TERMS) }
            h2 { "Queues" }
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
    page(1, catalog, content)
}
