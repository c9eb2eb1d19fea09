//! Opens the samples in `fixtures/` of what the plugin and the gate leave on a job.

use azburst_model::{GateNote, Mark, Overflow, Ran, WaitMethod};
use azburst_plugin_protocol::gate::{Orders, Pull};
use azburst_policy::projects::View;

fn column(number: usize) -> impl Iterator<Item = &'static str> {
    let rows = include_str!("../../../fixtures/v2/jobs/comments.txt").lines();
    rows.map(move |row| row.split('|').nth(number).unwrap())
}

#[test]
fn version_2_tickets_give_their_ways_their_parents_and_the_comments_back() {
    let marks = column(1).filter_map(Mark::taken_from);
    let found =
        marks.map(|(mark, comment)| (mark.way, Vec::from_iter(mark.parents.ids()), comment));
    let (at_once, begin) = (
        WaitMethod::Deferred { begin: None },
        "2030-01-01T00:00Z".parse().ok(),
    );
    assert_eq!(
        Vec::from_iter(found),
        [
            (at_once, vec![], "".into()),
            (WaitMethod::Deferred { begin }, vec![], "my note".into()),
            (WaitMethod::Held, vec![], "".into()),
            (at_once, vec![1, 2, 4], "".into()),
            (at_once, vec![1], "".into()),
        ]
    );
}

#[test]
fn version_1_of_the_gates_note_says_what_is_charged() {
    let notes = column(2).filter_map(|comment| GateNote::split(comment).1);
    let found = notes.map(|note| {
        (
            note.submitted.as_second(),
            note.ran,
            note.returns,
            note.stays,
        )
    });
    let expected = [
        (1798608775, Ran::Not, 1, false),
        (1798608775, Ran::AllBut(1), 0, true),
    ];
    assert_eq!(Vec::from_iter(found), expected);
}

#[test]
fn version_1_of_a_jobs_orders_is_read_whole() {
    let orders = serde_json::from_str(include_str!("../../../fixtures/v2/jobs/orders.json"));
    let (for_azure, no_push, pull, awaited) = (true, false, Pull::Folder(".".into()), true);
    assert_eq!(
        orders.ok(),
        Some(Orders {
            for_azure,
            no_push,
            pull,
            awaited,
            needs: Vec::new(),
        })
    );
}

#[test]
fn version_1_of_the_gates_note_keeps_a_no_requeue_beside_a_hold() {
    let row = include_str!("../../../fixtures/v2/jobs/no-requeue.txt");
    let (rest, note) = GateNote::split(row.trim_end());
    assert!(rest.ends_with("on 1 core]"), "{rest}");
    assert!(note.is_some_and(|note| note.no_requeue && note.returns == 1 && !note.stays));
}

#[test]
fn version_1_of_a_jobs_needs_view_and_overflow_is_read_whole() {
    let orders = include_str!("../../../fixtures/v2/jobs/orders-needs.json");
    let orders: Orders = serde_json::from_str(orders).unwrap();
    assert_eq!(orders.needs, ["/project/lab/p1/../current/genome"]);

    let view = serde_json::from_str(include_str!("../../../fixtures/v2/jobs/view.json"));
    let in_lab = |path| format!("/project/lab/{path}").into();
    let expected = View {
        attempt: 1_798_719_880,
        paths: ["current", "p1", "ref/genome"].map(in_lab).into(),
        denied: [in_lab("p1/private")].into(),
        read_only: [].into(),
    };
    assert_eq!(view.ok(), Some(expected));

    let mark = Overflow::in_comment(include_str!("../../../fixtures/v2/jobs/overflow.txt"));
    let waits = mark
        .unwrap()
        .0
        .into_iter()
        .map(|(queue, wait)| format!("{queue} {wait}"));
    assert_eq!(Vec::from_iter(waits), ["eus-test 30m"]);
}
