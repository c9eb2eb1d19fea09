//! The report as one HTML file, with no script and nothing to load.

use azburst_policy::{Config, Dollars};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::boots;
use super::days::Spending;
use super::figures::{DAY_HEADINGS, HEADINGS};
use super::tally::Report;
use super::timeline::timeline;

pub fn html(config: &Config, report: &Report) -> String {
    let title = format!("Azure costs of {}", config.cluster);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) ", " (report.period()) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (title) }
                p { (report.period()) }
                table.sums {
                    (head(&HEADINGS))
                    tbody.total { (row(&report.cells("Total", &report.total))) }
                    @for (title, lines) in report.sections() {
                        tbody {
                            tr.section { th colspan=(HEADINGS.len()) scope="rowgroup" { (title) } }
                            @for (name, sums) in lines { (row(&report.cells(name, sums))) }
                        }
                    }
                }
                @for note in report.notes() { p.note { (note) } }
                @for spending in &report.spending { (by_day(report, spending)) }
                @if !report.boots.is_empty() {
                    h2 { (boots::TITLE) }
                    table {
                        (head(&boots::HEADINGS))
                        tbody { @for boot in &report.boots { (row(&boot.cells())) } }
                    }
                    p.note { (boots::TERMS) }
                }
                h2 { "Machines" }
                (timeline(&report.lives))
            }
        }
    };
    page.into_string()
}

fn head(headings: &[&str]) -> Markup {
    html! { thead { tr { @for heading in headings { th scope="col" { (heading) } } } } }
}

fn row(cells: &[String]) -> Markup {
    html! { tr { th scope="row" { (cells[0]) } @for figure in &cells[1..] { td { (figure) } } } }
}

fn by_day(report: &Report, spending: &Spending) -> Markup {
    let days = &spending.days;
    let Some((first, last)) = days.first().zip(days.last()) else {
        return html! {};
    };
    let costs = days.iter().map(|day| day.machine_dollars);
    let top = costs
        .chain(spending.daily_ceiling)
        .max()
        .unwrap_or_default();
    let height = |dollars: Dollars| {
        let part = dollars.millionths() as f64 / top.millionths().max(1) as f64;
        format!("height: {:.2}%", part * 100.0)
    };
    html! {
        section.spending {
            h2 { (spending.title()) }
            p { (report.verdict(spending)) }
            div.chart role="img" aria-label="A bar for each day. The figures follow." {
                span.scale { (report.amount(top)) }
                @for day in days {
                    div.day.reached[spending.reaches_ceiling(day)] style=(height(day.machine_dollars))
                        title={ (day.day) ": " (report.amount(day.machine_dollars)) } {}
                }
                @if let Some(most) = spending.daily_ceiling {
                    div.ceiling style=(height(most)) { span { "daily ceiling" } }
                }
            }
            div.axis { span { (first.day) } @if days.len() > 1 { span { (last.day) } } }
            details {
                summary { "Each day's figures" }
                table {
                    (head(&DAY_HEADINGS))
                    tbody { @for day in days { (row(&report.day_cells(spending, day))) } }
                }
            }
        }
    }
}
