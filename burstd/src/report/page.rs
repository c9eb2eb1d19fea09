//! The report as one HTML file, with no script and nothing to load.

use std::collections::BTreeMap;
use std::ops::Range;

use azburst_policy::{Config, Period};
use jiff::{SignedDuration, Timestamp};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::formats::HEADINGS;
use super::tally::{Life, Report};
use azburst_planner::age;

/// More would be too thin to see, and slow to open.
const MOST_MACHINES_DRAWN: usize = 5000;

/// Gaps between jobs of less than this part of the width are closed.
const FINEST: u32 = 2000;

const TICKS: i32 = 4;

pub fn html(config: &Config, report: &Report) -> String {
    let title = format!("Azure costs of {}", config.cluster);
    let row = |[name, figures @ ..]: [String; 8]| html! { tr { th { (name) } @for figure in figures { td { (figure) } } } };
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
                div.scrolls {
                    table {
                        thead { (row(HEADINGS.map(String::from))) }
                        tbody.total { (row(report.total.cells("Total"))) }
                        @for (title, sums) in report.sections() {
                            tbody {
                                tr.section { th colspan="8" { "By " (title.to_lowercase()) } }
                                @for (name, sums) in sums { (row(sums.cells(name))) }
                            }
                        }
                    }
                }
                @for note in report.notes() { p.note { (note) } }
                h2 { "Machines" }
                (timeline(&report.lives))
            }
        }
    };
    page.into_string()
}

fn timeline(all: &[Life]) -> Markup {
    let lives = &all[all.len().saturating_sub(MOST_MACHINES_DRAWN)..];
    let start = lives.iter().map(|life| life.span.start).min();
    let Some((start, end)) = start.zip(lives.iter().map(|life| life.span.end).max()) else {
        return html! { p { "There was none in this period." } };
    };
    let whole = end.duration_since(start).max(SignedDuration::from_secs(1));
    let percent = |from: Timestamp, to: Timestamp| {
        let part = to.duration_since(from).max(SignedDuration::ZERO);
        format!("{:.3}%", part.div_duration_f64(whole) * 100.0)
    };
    let bar = |class: &str, span: &Range<Timestamp>| {
        html! {
            rect class=(class) x=(percent(start, span.start)) width=(percent(span.start, span.end)) height="100%" {}
        }
    };
    // By length too, so that a queue's node 10 comes after its node 9.
    let mut lanes: BTreeMap<_, Vec<&Life>> = BTreeMap::new();
    for life in lives {
        let machine = &life.machine;
        lanes
            .entry((&machine.queue, machine.node.len(), &machine.node))
            .or_default()
            .push(life);
    }
    html! {
        p.legend {
            @for (class, meaning) in [("boot", "boot"), ("jobs", "with a job"), ("idle", "idle")] {
                svg { rect class=(class) width="100%" height="100%" {} } (meaning)
            }
            span.note { "Point at a machine for its size, cost and end." }
        }
        @if lives.len() < all.len() {
            p.note { "These are the last " (lives.len()) " of " (all.len()) ". A shorter period shows the others." }
        }
        div.timeline {
            @for ((.., node), lives) in lanes {
                span { (node) }
                svg role="img" aria-label={ "The machines of " (node) } {
                    @for life in lives {
                        g {
                            title { (describe(life)) }
                            (bar("idle", &life.span))
                            (bar("boot", &(life.span.start..life.up)))
                            @for busy in merged(&life.jobs, whole / FINEST as i32) { (bar("jobs", &busy)) }
                        }
                    }
                }
            }
            span.note { "UTC" }
            div.axis { @for tick in 0..=TICKS { span { ((start + whole / TICKS * tick).strftime("%b %d %H:%M")) } } }
        }
    }
}

fn describe(life: &Life) -> String {
    let machine = &life.machine;
    let end = match (&machine.reason, machine.retired) {
        (Some(why), Some(_)) => format!("It went because {why}."),
        _ => "It is still up.".into(),
    };
    format!(
        "{}, {}{}: {} from {}, {}. {end}",
        machine.vm,
        machine.size,
        if machine.spot { " on Spot" } else { "" },
        Period::from_seconds(age(life.span.end, life.span.start)),
        life.span.start.strftime("%b %d %H:%M:%S"),
        life.cost,
    )
}

/// Each at least `finest` long, so that the shortest job shows.
fn merged(spans: &[Range<Timestamp>], finest: SignedDuration) -> Vec<Range<Timestamp>> {
    let mut sorted = spans.to_vec();
    sorted.sort_by_key(|span| span.start);
    let mut merged: Vec<Range<Timestamp>> = Vec::new();
    for span in sorted {
        let end = span.end.max(span.start + finest);
        match merged.last_mut() {
            Some(last) if span.start <= last.end + finest => last.end = last.end.max(end),
            _ => merged.push(span.start..end),
        }
    }
    merged
}
