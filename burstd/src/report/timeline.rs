//! Draws each node's machines over time, filled as high as their cores were in use.

use std::collections::BTreeMap;
use std::fmt::Write;

use azburst_planner::age;
use azburst_policy::Period;
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

use super::figures::percent;
use super::life::Life;

/// More would be too thin to see, and slow to open.
const MOST_MACHINES_DRAWN: usize = 5000;

/// The drawing's width. Use is averaged over about one such unit, so that its area is true.
const WIDTH: f64 = 400.0;

/// In percent of the height, so that the shortest job shows.
const LEAST_USE: f64 = 4.0;

const TICKS: i32 = 4;

pub fn timeline(all: &[Life]) -> Markup {
    let lives = &all[all.len().saturating_sub(MOST_MACHINES_DRAWN)..];
    let start = lives.iter().map(|life| life.span.start).min();
    let Some((start, end)) = start.zip(lives.iter().map(|life| life.span.end).max()) else {
        return html! { p { "There was none in this period." } };
    };
    let whole = end.duration_since(start).max(SignedDuration::from_secs(1));
    let x = |time: Timestamp| time.duration_since(start).div_duration_f64(whole) * WIDTH;
    let bar = |class: &str, from: Timestamp, to: Timestamp| {
        let (left, width) = (format!("{:.3}", x(from)), format!("{:.3}", x(to) - x(from)));
        html! { rect class=(class) x=(left) width=(width) height="100" {} }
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
            @for (class, meaning) in [("boot", "boot"), ("jobs", "cores in use"), ("idle", "idle cores")] {
                svg { rect class=(class) width="100%" height="100%" {} } (meaning)
            }
        }
        p.note { "A bar's full height is all of a machine's cores. Point at it for its size, cost and end." }
        @if lives.len() < all.len() {
            p.note { "These are the last " (lives.len()) " of " (all.len()) ". A shorter period shows the others." }
        }
        div.timeline {
            @for ((.., node), lives) in lanes {
                span { (node) }
                svg role="img" aria-label={ "The machines of " (node) }
                    viewBox={ "0 0 " (WIDTH) " 100" } preserveAspectRatio="none" {
                    @for life in lives {
                        g {
                            title { (describe(life)) }
                            (bar("idle", life.span.start, life.span.end))
                            (bar("boot", life.span.start, life.up))
                            path.jobs d=(outline(life, x(life.up), x(life.span.end))) {}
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
        "{}, {}{}: {} from {}, {}, idle share {}. {end}",
        machine.vm,
        machine.size,
        if machine.spot { " on Spot" } else { "" },
        Period::from_seconds(age(life.span.end, life.span.start)),
        life.span.start.strftime("%b %d %H:%M:%S"),
        life.cost(),
        percent(life.costs().idle, Some(life.cost())),
    )
}

/// An SVG path around the cores in use, for a machine that was up from `left` to `right`.
fn outline(life: &Life, left: f64, right: f64) -> String {
    let slices = (right - left).ceil().max(1.0);
    let (mut path, mut level) = (format!("M{left:.3} 100"), 0.0);
    for (slice, used) in use_by_slice(life, slices as usize).into_iter().enumerate() {
        let height = match used > 0.0 {
            true => (used * 100.0).round().clamp(LEAST_USE, 100.0),
            false => 0.0,
        };
        if height != level {
            let x = left + (right - left) * slice as f64 / slices;
            _ = write!(path, "H{x:.3}V{}", 100.0 - height);
            level = height;
        }
    }
    path + &format!("H{right:.3}V100Z")
}

/// The share of its cores that jobs held, in each of so many equal parts of the time that it was up.
fn use_by_slice(life: &Life, slices: usize) -> Vec<f64> {
    let slice_seconds = age(life.span.end, life.up).max(1) as f64 / slices as f64;
    let capacity = slice_seconds * f64::from(life.machine.cores);
    let mut used = vec![0.0; slices];
    for run in &life.runs {
        let from = age(run.span.start, life.up) as f64 / slice_seconds;
        let length = age(run.span.end, run.span.start).max(1) as f64 / slice_seconds;
        let (to, share) = (from + length, run.core_seconds as f64 / capacity / length);
        let touched = used.iter_mut().enumerate().take(to.ceil() as usize);
        for (slice, used) in touched.skip(from as usize) {
            *used += share * (to.min(slice as f64 + 1.0) - from.max(slice as f64));
        }
    }
    used
}
