//! What becomes of a new job: it is judged, its home is pushed, and it waits or is refused if need be.

use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Instant;

use azburst_model::{Mark, Parents, Ticket};
use azburst_plugin_protocol::gate::Orders;
use azburst_plugin_protocol::handoff;
use azburst_plugin_protocol::handoff::{Submission, Wait};
use azburst_policy::credit::Ask;
use azburst_policy::passwd::own_uid;
use azburst_policy::{ON_MACHINE_MARKER, host_name};

use crate::boundary::{self, Level, Options, OwnOption};
use crate::places::Places;
use crate::push::{self, Files};
use crate::target::Target;
use crate::{
    Refusal, guarded, orders, overflow, panic_if_asked, parents, spread, verdict, waiting,
};

/// What lasts from one component of a heterogeneous job to the next.
struct Invocation {
    began: Instant,
    ticket: Ticket,
    /// An earlier component waits, with this.
    mark: Option<Mark>,
}

static INVOCATION: LazyLock<Mutex<Invocation>> = LazyLock::new(|| {
    Mutex::new(Invocation {
        began: Instant::now(),
        ticket: Ticket::new(&host_name(), std::process::id(), jiff::Timestamp::now()),
        mark: None,
    })
});

/// A job that names an Azure queue.
struct Submitted<'a> {
    options: &'a Options,
    target: &'a Target,
    orders: Orders,
    interactive: bool,
    /// How it can be kept waiting in the queue, if it can.
    mark: Option<&'a Mark>,
    /// It is only judged, since it may well run at the site.
    overflows: bool,
}

pub fn batch(options: &Options) -> Result<(), Refusal> {
    panic_if_asked("start");
    let mut invocation = INVOCATION.lock().unwrap_or_else(PoisonError::into_inner);
    let mut target = Target::of(options)?;
    let for_azure = target
        .as_ref()
        .is_some_and(|target| target.site_partitions.is_empty());
    let orders = orders::give(options, for_azure)?;
    // Tools read the two streams as one, and take all of it for the job's id.
    boundary::say_only_errors(options.is_set(c"parsable"));
    let parents = parents::of(options, target.as_ref());
    if let (Some(overflow), Some(both)) = (overflow::of(target.as_ref())?, &target) {
        let job = Submitted {
            options,
            target: both,
            orders: orders.clone(),
            interactive: false,
            mark: None,
            overflows: true,
        };
        overflow::apply(
            options,
            both,
            overflow,
            judge_and_push(&job, &invocation).map(drop),
        );
        waiting::announce();
        target = None;
    }
    let mut must_wait = parents != Parents::None || invocation.mark.is_some();
    if target.is_none() && !must_wait {
        return Ok(());
    }
    let mark = match invocation.mark.clone() {
        // The wait carries over to this component, and its own `--comment` would drop the ticket.
        Some(mark) if parents == Parents::None => Some(mark),
        Some(mark) => Some(Mark {
            parents: parents.clone(),
            ..mark
        }),
        None => waiting::mark(options, &invocation.ticket, &parents),
    };
    if let Some(target) = &target {
        let job = Submitted {
            options,
            target,
            orders,
            interactive: false,
            mark: mark.as_ref(),
            overflows: false,
        };
        must_wait |= judge_and_push(&job, &invocation)? == Files::NotYet;
    }
    if !must_wait || options.is_set(c"test-only") {
        return Ok(());
    }
    // One that cannot wait here still does at the gate.
    invocation.mark = mark
        .filter(|mark| waiting::apply(options, mark))
        .or(invocation.mark.take());
    match (&invocation.mark, parents) {
        (_, Parents::None) => {}
        (Some(_), _) => waiting::announce(),
        (None, _) => boundary::log(
            Level::Notice,
            "warning: this job may start before the results of its Azure jobs are here. Shorten \
             --comment, name fewer jobs, or give those --pull.",
        ),
    }
    Ok(())
}

/// `srun` or `salloc`, whose user is there to wait for the push.
pub fn interactive(options: &Options) -> Result<(), Refusal> {
    let target = Target::of(options)?;
    let orders = orders::give(options, target.is_some())?;
    let Some(target) = &target else {
        return Ok(());
    };
    if boundary::given(OwnOption::BurstAfter).is_some() {
        return Err(vec!["--burst-after is for sbatch alone.".into()]);
    }
    let invocation = INVOCATION.lock().unwrap_or_else(PoisonError::into_inner);
    let job = Submitted {
        options,
        target,
        orders,
        interactive: true,
        mark: None,
        overflows: false,
    };
    match judge_and_push(&job, &invocation)? {
        Files::AsAsked => Ok(()),
        Files::NotYet => Err(vec![
            "The job was not started, because it would miss files. \
             With --no-push it starts on the Azure home as it is."
                .into(),
        ]),
    }
}

fn judge_and_push(job: &Submitted, invocation: &Invocation) -> Result<Files, Refusal> {
    guarded(|| try_to_judge_and_push(job, invocation)).unwrap_or_else(|| {
        Err(vec![
            "azburst's plugin failed, so this job's files cannot be sent to Azure. \
             Show your administrator what --verbose prints for it."
                .into(),
        ])
    })
}

fn try_to_judge_and_push(job: &Submitted, invocation: &Invocation) -> Result<Files, Refusal> {
    panic_if_asked("push");
    let (options, target, interactive) = (job.options, job.target, job.interactive);
    let (request, places) = match (
        verdict::on(options, target, interactive),
        Places::of(options, target, &job.orders, interactive),
    ) {
        (Ok(None), _) => return Ok(Files::AsAsked),
        (Ok(Some(request)), Ok(places)) => (request, places),
        (Err(limits), Err(places)) => return Err([limits, places].concat()),
        (Err(refusal), _) | (_, Err(refusal)) => return Err(refusal),
    };
    if own_uid() == 0 && !job.orders.no_push && !options.is_set(c"test-only") {
        let why =
            "root's files are never copied to Azure. Submit as another user, or add --no-push.";
        return Err(vec![why.into()]);
    }
    places.respell(options);
    orders::record(&places.orders);
    // The bound would hold at the site too.
    if !job.overflows {
        spread::bound(options, target, &request);
    }

    // A job on an Azure machine writes to the Azure home itself.
    if Path::new(ON_MACHINE_MARKER).exists() {
        return Ok(Files::AsAsked);
    }
    let submission = Submission {
        version: handoff::VERSION,
        ticket: invocation.ticket.clone(),
        queues: target.queues.clone(),
        working_directory: places.working_directory.into(),
        needs: match job.orders.no_push {
            true => Vec::new(),
            false => places.needs,
        },
        named_needs: places.orders.needs,
        shared_folders: target.shared_folders(),
        costs: target
            .queues()
            .filter(|_| !job.overflows)
            .filter_map(|(name, queue)| Ask::of(&request, name, queue))
            .collect(),
        awaits_parents: job.mark.is_some_and(|mark| mark.parents != Parents::None),
        may_start_at_once: ![c"hold", c"dependency", c"begin"]
            .into_iter()
            .any(|name| options.is_set(name)),
        interactive,
        wait: how_to_wait(job, invocation),
    };
    push::run(&target.config.programs.bin_dir, &submission)
}

fn how_to_wait(job: &Submitted, invocation: &Invocation) -> Wait {
    let wait = job.target.config.submit.wait.duration();
    let left = wait.saturating_sub(invocation.began.elapsed());
    if job.options.is_set(c"test-only") || job.orders.no_push || job.overflows {
        Wait::NoPush(left)
    } else if invocation.mark.is_some() {
        Wait::AlreadyHeld
    } else if job.mark.is_none() {
        Wait::ToTheEnd
    } else {
        Wait::AtMost(left)
    }
}
