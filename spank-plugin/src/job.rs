//! What becomes of a new job: it is judged, its home is pushed, and it is held or refused if need be.

use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Instant;

use azburst_policy::credit::Ask;
use azburst_policy::handoff::{self, Submission, Wait};
use azburst_policy::{ON_MACHINE_MARKER, Ticket};

use crate::boundary::{self, Level, Options};
use crate::places::Places;
use crate::push::{self, Files};
use crate::target::Target;
use crate::{Refusal, guarded, panic_if_asked, spread, verdict};

/// What lasts from one component of a heterogeneous job to the next.
struct Call {
    began: Instant,
    ticket: Ticket,
    held: bool,
}

static CALL: LazyLock<Mutex<Call>> = LazyLock::new(|| {
    let host = nix::unistd::gethostname().unwrap_or_default();
    let now = jiff::Timestamp::now();
    Mutex::new(Call {
        began: Instant::now(),
        ticket: Ticket::new(&host.to_string_lossy(), std::process::id(), now),
        held: false,
    })
});

pub fn batch(options: &Options) -> Result<(), Refusal> {
    panic_if_asked("start");
    let mut call = CALL.lock().unwrap_or_else(PoisonError::into_inner);
    if call.held {
        // The hold carries over to this component, and its own `--comment` would drop the ticket.
        hold(options, &call.ticket)?;
    }
    let Some(target) = Target::of(options)? else {
        return Ok(());
    };
    let files = judge_and_push(options, &target, &call, false)?;
    if files == Files::NotYet && !options.is_set(c"hold") {
        hold(options, &call.ticket)?;
        call.held = true;
    }
    Ok(())
}

/// `srun` or `salloc`, whose user is there to wait for the push.
pub fn interactive(options: &Options) -> Result<(), Refusal> {
    let Some(target) = Target::of(options)? else {
        return Ok(());
    };
    let call = CALL.lock().unwrap_or_else(PoisonError::into_inner);
    match judge_and_push(options, &target, &call, true)? {
        Files::AsAsked => Ok(()),
        Files::NotYet => Err(vec![
            "The job was not started, because it would miss files. \
             With --no-push it starts on the Azure home as it is."
                .into(),
        ]),
    }
}

fn judge_and_push(
    options: &Options,
    target: &Target,
    call: &Call,
    interactive: bool,
) -> Result<Files, Refusal> {
    guarded(|| try_to_judge_and_push(options, target, call, interactive)).unwrap_or_else(|| {
        Err(vec![
            "azburst's plugin failed, so this job's files cannot be sent to Azure. \
             Show your administrator what --verbose prints for it."
                .into(),
        ])
    })
}

fn try_to_judge_and_push(
    options: &Options,
    target: &Target,
    call: &Call,
    interactive: bool,
) -> Result<Files, Refusal> {
    panic_if_asked("push");
    let (request, places) = match (
        verdict::on(options, target, interactive),
        Places::of(options, target, interactive),
    ) {
        (Ok(None), _) => return Ok(Files::AsAsked),
        (Ok(Some(request)), Ok(places)) => (request, places),
        (limits, places) => {
            return Err([limits.err(), places.err()]
                .into_iter()
                .flatten()
                .flatten()
                .collect());
        }
    };
    places.respell(options);
    spread::bound(options, target, &request);

    // A job on an Azure machine writes to the Azure home itself.
    if Path::new(ON_MACHINE_MARKER).exists() {
        return Ok(Files::AsAsked);
    }
    let submission = Submission {
        version: handoff::VERSION,
        ticket: call.ticket.clone(),
        queues: target.queues.clone(),
        home_in_azure: places.home_in_azure.into(),
        working_directory: places.working_directory.into(),
        needs: match boundary::no_push_was_given() {
            true => Vec::new(),
            false => places.needs,
        },
        shared_folders: target.shared_folders(),
        costs: target
            .queues()
            .filter_map(|(name, queue)| Ask::of(&request, name, queue))
            .collect(),
        name: options.text(c"job-name").unwrap_or_default(),
        dependency: options.text(c"dependency"),
        interactive,
        wait: how_to_wait(options, target, call, interactive),
    };
    let files = push::run(&target.config.programs.bin_dir, &submission)?;
    if files == Files::NotYet && options.is_set(c"hold") && !call.held && !interactive {
        let advice = "You hold this job yourself, so run `azsync push` before you release it.";
        boundary::log(Level::Notice, advice);
    }
    Ok(files)
}

fn how_to_wait(options: &Options, target: &Target, call: &Call, interactive: bool) -> Wait {
    let wait = target.config.submit.wait.duration();
    let left = wait.saturating_sub(call.began.elapsed());
    if options.is_set(c"test-only") || boundary::no_push_was_given() {
        Wait::NoPush(left)
    } else if call.held {
        Wait::AlreadyHeld
    } else if interactive || options.is_set(c"hold") || with_ticket(options, &call.ticket).is_none()
    {
        Wait::ToTheEnd
    } else if std::env::var_os("SLURMD_NODENAME").is_some() {
        Wait::InsideJob
    } else {
        Wait::AtMost(left)
    }
}

fn hold(options: &Options, ticket: &Ticket) -> Result<(), Refusal> {
    let comment = with_ticket(options, ticket).ok_or_else(|| {
        vec![
            "This job must be held until its files are in Azure, which adds a mark to its comment. \
             Keep --comment to 900 bytes of UTF-8."
                .into(),
        ]
    })?;
    options.set(c"comment", comment);
    options.set(c"hold", "");
    Ok(())
}

/// `None` if the comment could not be given back as it was, or has no room.
fn with_ticket(options: &Options, ticket: &Ticket) -> Option<String> {
    let comment = options.value(c"comment").unwrap_or_default();
    let comment = comment.into_string().ok()?;
    match Ticket::in_comment(&comment) {
        Some(present) if present == *ticket => Some(comment),
        _ => ticket.added_to(&comment),
    }
}
