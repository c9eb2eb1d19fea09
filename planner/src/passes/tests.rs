//! Each pass by itself, on one node with its machine. The tests of `credit` are beside it.

use azburst_model::{Job, JobId, JobLabel, JobState, Node, Power};
use azburst_policy::SlurmRelease;

use super::*;
use crate::azure::{Condition, Listing, Vm};
use crate::offer::offers;
use crate::state::{Phase, Provisioning, Reason, Retirement};
use crate::time::later;

const NOW: u64 = 10_000;

fn at(seconds: u64) -> Timestamp {
    later(Timestamp::UNIX_EPOCH, seconds)
}

struct Scene {
    config: Config,
    state: State,
    azure: AzureView,
    slurm: SlurmView,
}

impl Scene {
    /// The first word is the machine's phase, or `none`. The others add to the node, the machine or the state.
    fn of(words: &str) -> Self {
        let config = Config::parse(include_str!("../../../azburst.yaml.example")).unwrap();
        let (name, queue) = config.queues.first_key_value().unwrap();
        let offer = offers(queue).next().unwrap();
        let mut machine = Machine::new(
            "vm".parse().unwrap(),
            name.node(1),
            name.clone(),
            offer,
            at(NOW - 60),
        );
        let (mut state, mut node, mut azure) =
            (State::new(&config), Node::default(), AzureView::default());
        state.begin_run(at(NOW - 30), 0);
        (
            state.run.list.began,
            state.run.sweep.began,
            state.run.mover_seen,
        ) = (Some(at(NOW)), Some(at(NOW)), Some(at(NOW)));
        let mut job = Job {
            id: JobId(1),
            label: JobLabel::Whole(JobId(1)),
            partitions: vec![name.to_string()],
            batch: true,
            may_requeue: true,
            ..Job::default()
        };
        let retired = |reason| Retirement {
            reason,
            at: at(NOW - 700),
            ready: Some(at(0)),
        };
        let (mut listed, mut release) = (Vec::new(), SlurmRelease::new(24, 11));
        for word in words.split(' ') {
            match word {
                "none" | "requested" => {}
                "starting" => machine.provisioning = Provisioning::Accepted,
                "ready" => {
                    (machine.phase, machine.provisioning) =
                        (Phase::Ready(at(0)), Provisioning::Created(at(0)))
                }
                "retiring" => machine.phase = Phase::Retiring(retired(Reason::Vanished)),
                "deleting" => machine.phase = Phase::Deleting(retired(Reason::Idle)),
                "gone" => machine.phase = Phase::Gone(retired(Reason::Idle), at(NOW - 600)),
                "joined" => machine.joined = Some(at(NOW - 5)),
                "heard" => machine.contact.heard = Some(at(NOW)),
                "overdue" => machine.requested = at(0),
                "vanished" => machine.trouble = Some(Reason::Vanished),
                "stopped" => machine.trouble = Some(Reason::Stopped("stopped".into())),
                "long-running" => state.run.began = at(0),
                "long-silent" => machine.contact.heard = Some(at(NOW - 1800)),
                "asking" => machine.contact.asked_to_join = true,
                "calling" => machine.contact.calling = true,
                "just-tagged" => machine.contact.tagged = Some(at(NOW - 60)),
                "long-tagged" => machine.contact.tagged = Some(at(0)),
                "adopted" => machine.adopted = true,
                "long-idle" => machine.contact.idle_since = Some(at(0)),
                "evicted" => machine.eviction = Some(at(NOW + 30)),
                "maintenance-tomorrow" => machine.maintenance = Some(at(NOW + 86_400)),
                "node-off" => node.power = Power::Off,
                "node-starting" => node.power = Power::Starting,
                "node-on" => node.power = Power::On,
                "node-stopping" => node.power = Power::Stopping,
                "down" => (node.down, node.reason) = (true, "Not responding".into()),
                "admin-drained" => (node.drained, node.reason) = (true, "mine".into()),
                "busy" => {
                    (node.busy, job.state, job.nodes) =
                        (true, JobState::Running, vec![name.node(1)])
                }
                "interactive" => job.batch = false,
                "no-requeue" => job.may_requeue = false,
                "ticket" => job.comment = "[azsync2:login:1:0::]".into(),
                "overflow" => {
                    (job.comment, job.partitions) =
                        ("[azover1:eus-test=0]".into(), vec!["local".into()])
                }
                "launch-failed" => {
                    (job.held, job.reason) = (true, "launch failed requeued held".into())
                }
                "released" => job.held = false,
                "relaunched" => *state.run.relaunches.entry(job.id).or_default() += 1,
                "22.05" => release = SlurmRelease::new(22, 5),
                "requeued" => drop(state.requeued.insert(job.id, at(NOW - 5))),
                "asked" => drop(state.run.prepared.insert(job.id, false)),
                "paused" => drop(state.paused.insert(name.clone(), "because".into())),
                "just-unwanted" | "unwanted" => {
                    let since = at(if word == "unwanted" { NOW - 5 } else { NOW - 1 });
                    (state.unwanted).insert(name.node(1), (since, "no credit".into()));
                }
                "rebuilding" => state.rebuilding_until = Some(at(NOW + 1)),
                "listed" | "listed-untagged" | "listed-unjoined" => listed.push(Vm {
                    name: machine.vm.clone(),
                    node: name.node(1),
                    queue: name.clone(),
                    offer: machine.offer.clone(),
                    requested: at(0),
                    token: None,
                    tagged: word != "listed-untagged",
                    lacks_joined_tag: word == "listed-unjoined",
                    condition: Condition::Running,
                }),
                _ => panic!("{word}"),
            }
        }
        azure.vms = Some(Listing {
            began: at(NOW),
            items: listed.into(),
        });
        if !words.starts_with("none") {
            state.machines.insert(machine.vm.clone(), machine.into());
        }
        let nodes = [(name.node(1), node)].into_iter().collect();
        let slurm = SlurmView {
            release,
            nodes,
            jobs: vec![job],
        };
        Self {
            config,
            state,
            azure,
            slurm,
        }
    }
}

/// Each row has a scene, and how each of the pass's actions begins: as a sentence, or else as it is debugged.
#[track_caller]
fn assert_decides(pass: impl Fn(&Round, &SlurmView) -> Vec<Action>, rows: &[(&str, &[&str])]) {
    for (words, expected) in rows {
        let Scene {
            config,
            state,
            azure,
            slurm,
        } = &Scene::of(words);
        let actions = pass(
            &Round {
                config,
                azure,
                state,
                now: at(NOW),
            },
            slurm,
        );
        let shown = Vec::from_iter(
            actions
                .iter()
                .map(|action| action.sentence().unwrap_or_else(|| format!("{action:?}"))),
        );
        let agree = shown.len() == expected.len()
            && shown
                .iter()
                .zip(*expected)
                .all(|(shown, start)| shown.starts_with(start));
        assert!(agree, "{words}: {shown:#?}");
    }
}

#[test]
#[rustfmt::skip]
fn the_list_adds_machines_and_condemns_none() {
    assert_decides(|round, _| inventory::sync_with_list(round), &[
        ("none listed", &["adopt vm"]),
        ("none listed-untagged", &[]),
        ("starting listed", &["State(Created"]),
        ("ready", &[]),
        ("deleting listed", &[]),
        ("gone listed", &["State(Reappeared"]),
        ("gone", &["State(Forget("]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_machine_is_ready_or_retired_by_what_slurm_shows() {
    assert_decides(retirement::decide, &[
        ("starting node-starting", &[]),
        ("starting joined node-on", &["State(Ready"]),
        ("starting overdue long-running node-starting", &["State(Failure", "retire vm: the machine did not boot"]),
        ("starting node-off", &["retire vm: Slurm powered the node down before"]),
        ("ready node-on busy", &[]),
        ("ready node-stopping", &["retire vm: the machine was idle"]),
        ("ready node-on down", &["retire vm: Slurm gave the node up"]),
        ("ready node-on admin-drained", &[]),
        ("ready vanished node-on busy", &["retire vm: the machine has vanished"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_machine_that_ended_for_lack_of_burstd_is_no_failure() {
    const ORPHANED: &[&str] = &["retire vm: the machine was without burstd"];
    assert_decides(retirement::decide, &[
        ("starting overdue node-starting", ORPHANED),
        ("starting overdue stopped node-starting", ORPHANED),
        ("starting overdue vanished node-off", ORPHANED),
        ("ready overdue vanished node-on", ORPHANED),
        ("ready overdue node-on down", ORPHANED),
        ("ready long-running long-silent stopped node-on", ORPHANED),
        ("starting stopped node-starting", &["State(Failure", "retire vm: Azure shows"]),
        ("starting overdue long-running stopped node-starting", &["State(Failure", "retire vm: Azure shows"]),
        ("ready overdue heard stopped node-on", &["retire vm: Azure shows"]),
        ("ready overdue vanished node-on busy", &["retire vm: the machine has vanished"]),
        ("ready overdue node-on busy", &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_vm_is_tagged_when_it_asks_to_join_and_again_if_it_loses_the_tag() {
    assert_decides(|round, _| calls::choose(round), &[
        ("starting listed-unjoined", &[]),
        ("starting asking", &["tag vm"]),
        ("starting asking calling", &[]),
        ("starting asking just-tagged listed-unjoined", &[]),
        ("starting adopted heard listed-unjoined", &[]),
        ("starting adopted joined heard listed-unjoined", &["tag vm"]),
        ("ready heard listed-unjoined", &["tag vm"]),
        ("ready heard long-tagged listed-unjoined", &["tag vm"]),
        ("ready heard long-tagged listed", &[]),
        ("retiring asking", &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_machine_is_deleted_only_when_slurm_can_have_no_job_on_it() {
    assert_decides(retirement::allow_deletes, &[
        ("retiring node-on", &[]),
        ("retiring node-on busy", &[]),
        ("retiring node-on down", &["State(Vacated"]),
        ("retiring node-stopping", &["State(Vacated"]),
        ("ready node-off", &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn jobs_are_cancelled_restarted_and_prepared_for() {
    assert_decides(jobs::cancel_interactive, &[("none", &[]), ("none interactive", &["cancel job 1"])]);
    assert_decides(jobs::restart_requeued, &[
        ("none requeued", &["let job 1 start now"]),
        ("none requeued ticket", &[]),
        ("none requeued busy", &[]),
    ]);
    assert_decides(jobs::prepare, &[
        ("none asked ticket node-off", &["power up eus-test-1", "State(Prepared"]),
        ("none asked ticket node-on", &["State(Prepared"]),
        ("none asked ticket node-off paused", &["State(Prepared"]),
        ("none asked", &["State(ForgetPrepared"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_notice_drains_at_once_and_requeues_when_it_is_near() {
    assert_decides(evacuation::evacuate, &[
        ("ready node-on busy", &[]),
        ("ready node-on busy evicted", &["drain eus-test-1", "requeue job 1", "Slurm(Annotate"]),
        ("ready node-on busy evicted no-requeue", &["drain eus-test-1"]),
        ("ready node-on busy maintenance-tomorrow", &["drain eus-test-1"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_overflow_job_that_slurm_22_05_failed_to_launch_is_released_twice_at_most() {
    assert_decides(jobs::relaunch_overflow, &[
        ("none 22.05 overflow launch-failed", &["release job 1"]),
        ("none 22.05 overflow launch-failed relaunched", &["release job 1"]),
        ("none 22.05 overflow launch-failed relaunched relaunched", &[]),
        ("none 22.05 overflow launch-failed released", &[]),
        ("none 22.05 launch-failed", &[]),
        ("none overflow launch-failed", &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_node_gets_a_machine_or_is_told_that_it_has_none() {
    assert_decides(nodes::reconcile, &[
        ("none node-starting busy", &["create a Standard_D2s_v5 for eus-test-1: job 1"]),
        ("none node-starting busy rebuilding", &[]),
        ("none node-starting busy paused", &["power down eus-test-1", "Slurm(Annotate"]),
        ("starting node-starting busy", &[]),
        // The node of a job that was stopped is left for the next job, before it is powered down.
        ("none node-starting busy interactive", &["State(Unwanted"]),
        ("none node-starting busy interactive unwanted", &["State(Unwanted"]),
        ("none node-starting just-unwanted", &[]),
        ("none node-starting unwanted", &["power down eus-test-1: azburst: no credit"]),
        ("none node-starting unwanted busy", &["create a Standard_D2s_v5 for eus-test-1: job 1"]),
        ("starting node-starting unwanted busy", &["State(ForgetUnwanted"]),
        ("none node-off unwanted", &[]),
        ("none node-on unwanted", &["power down eus-test-1"]),
        ("retiring node-on busy", &["power down eus-test-1: azburst: the machine has vanished", "Slurm(Annotate"]),
        ("none node-off paused", &["drain eus-test-1"]),
        ("deleting node-stopping", &[]),
        ("gone node-stopping", &["resume eus-test-1"]),
        ("none node-off admin-drained", &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_machine_that_slurm_keeps_idle_for_too_long_is_powered_down() {
    assert_decides(idle::reconcile, &[
        ("ready node-on busy", &[]),
        ("ready node-on", &["State(Idle"]),
        ("ready node-on long-idle", &["power down eus-test-1"]),
        ("ready node-on long-idle admin-drained", &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn each_phase_has_its_call_to_azure() {
    assert_decides(|round, _| calls::choose(round), &[
        ("requested", &["send the create of vm"]),
        ("starting", &[]),
        ("ready heard listed", &[]),
        ("ready listed", &["fetch vm"]),
        ("retiring", &[]),
        ("deleting", &["delete vm"]),
        ("gone", &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_needs_a_person_raises_an_alert() {
    assert_decides(|round, slurm| alerts::raise(round, Some(slurm)), &[
        ("ready node-on", &[]),
        ("none paused", &[]),
        ("deleting", &["alert the admin: Machines cannot be deleted"]),
        ("none listed-untagged", &["alert the admin:"]),
    ]);
}
