//! `azjob notebook`: JupyterLab as a job, and the way to it from the login node.

use std::fs::{self, DirBuilder};
use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use azburst_model::{JobId, JobLabel};
use azburst_policy::user_home::UserHome;
use azburst_policy::{Config, Period};
use clap::Args;
use serde::{Deserialize, Serialize};

use crate::builder::{self, Cost, Form, Kind, Resources, script};
use crate::catalog::Catalog;
use crate::job::{self, Report};

/// Below Linux's ephemeral ports. With a thousand, two notebooks on one machine seldom collide.
const PORTS: std::ops::Range<u16> = 28_000..29_000;

/// Importing JupyterLab over NFS is slow, but not this slow.
const START_TIMEOUT: Duration = Duration::from_secs(300);

/// A browser needs a moment to arrive.
const SHORTEST_IDLE_SECONDS: u64 = 10;

#[derive(Args)]
pub struct Notebook {
    /// Say again how to reach the notebook that is this job
    #[arg(value_name = "JOBID", conflicts_with = "Resources")]
    job: Option<JobId>,
    #[command(flatten)]
    resources: Resources,
    /// A file or folder of a project that it needs besides its own folder; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with = "job")]
    needs: Vec<String>,
    /// End it after this long with no running cell and no browser, or `never`
    #[arg(
        long,
        value_name = "TIME",
        default_value = "30m",
        conflicts_with = "job"
    )]
    idle: Idle,
}

#[derive(Clone, Copy)]
struct Idle(Option<Period>);

impl FromStr for Idle {
    type Err = String;

    /// A bare number is minutes, as in Slurm.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let minutes = text
            .parse::<u32>()
            .map(|it| Period::from_minutes(it.into()));
        match minutes.or_else(|_| text.parse()) {
            _ if text.eq_ignore_ascii_case("never") => Ok(Self(None)),
            Ok(time) if time.seconds() >= SHORTEST_IDLE_SECONDS => Ok(Self(Some(time))),
            _ => Err(format!(
                "give a time like 45m or 2h, of {SHORTEST_IDLE_SECONDS}s or more, or `never`"
            )),
        }
    }
}

/// What only the job's owner may know. It is kept in `~/.cache`, which is never pushed.
#[derive(Serialize, Deserialize)]
struct Key {
    version: u32,
    port: u16,
    token: String,
    /// `None` for a notebook that runs to its time limit.
    #[serde(default)]
    idle_seconds: Option<u64>,
}

#[derive(Serialize)]
struct Access {
    job: JobId,
    /// From the login node.
    url: String,
    tunnel: String,
    tunnelled_url: String,
    idle_seconds: Option<u64>,
}

impl Notebook {
    pub fn run(self, config: &Config, json: bool) -> Result<()> {
        let home = UserHome::of_current_user()?;
        let (job, key) = match self.job {
            Some(job) => (job, Key::load(&home, job)?),
            None => start(config, &home, self)?,
        };
        let address = reach(config, job, key.port)?;
        let Key {
            port,
            token,
            idle_seconds,
            ..
        } = key;
        let access = Access {
            job,
            url: format!("http://{address}:{port}/lab?token={token}"),
            tunnel: format!(
                "ssh -N -L {port}:{address}:{port} {}@{}",
                home.user,
                azburst_policy::host_name()
            ),
            tunnelled_url: format!("http://localhost:{port}/lab?token={token}"),
            idle_seconds,
        };
        crate::show(&access, json, |access| {
            let idle = idle_seconds.map(Period::from_seconds);
            let idle = idle.map(|it| {
                format!("It also ends after {it} with no running cell and no browser.\n")
            });
            format!(
                "JupyterLab is running as job {job}. From this login node it is at\n    {}\n\
                 From your own computer, run\n    {}\nand open\n    {}\n\
                 It is charged until its time limit, File > Shut Down, or `scancel {job}`.\n\
                 {}What you save in this folder comes back to the site when it ends.\n",
                access.url,
                access.tunnel,
                access.tunnelled_url,
                idle.unwrap_or_default()
            )
        })
    }
}

/// The token goes in the job's environment, which unlike its arguments no other user can read.
fn start(config: &Config, home: &UserHome, notebook: Notebook) -> Result<(JobId, Key)> {
    let idle = notebook.idle;
    let form = Form {
        kind: Some(Kind::Lab),
        resources: notebook.resources,
        needs: Some(notebook.needs.join("\n")),
        ..Form::default()
    };
    let catalog = Catalog::read(config);
    let (lab, _) = builder::checked(&form, &catalog)?;
    eprint!("{}", Cost::of(&lab).text());
    let key = Key::new(idle)?;
    let mut sbatch = Command::new(config.slurm.bin_dir.join("sbatch"));
    // These would overrule the script's directives.
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"SBATCH_") {
            sbatch.env_remove(name);
        }
    }
    let mut sbatch = (sbatch.args(["--parsable", "--export=ALL", "--pull"]))
        .env("JUPYTER_TOKEN", &key.token)
        .env(script::PORT_VARIABLE, key.port.to_string())
        .env(
            script::IDLE_VARIABLE,
            idle.0
                .map(|it| format!("{}s", it.seconds()))
                .unwrap_or_default(),
        )
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run sbatch")?;
    (sbatch.stdin.take().context("sbatch has no input")?)
        .write_all(script::write(&lab).as_bytes())?;
    let said = String::from_utf8(sbatch.wait_with_output()?.stdout)?;
    let job = said.trim().split(';').next().and_then(|id| id.parse().ok());
    let job: JobId = job.context("sbatch did not take the job")?;
    match key.save(home, job) {
        Ok(()) => {
            eprintln!("This is job {job}. If you stop waiting, `azjob notebook {job}` waits again.")
        }
        Err(error) => {
            eprintln!("This is job {job}. Keep waiting: its token cannot be saved ({error}).")
        }
    }
    Ok((job, key))
}

/// The machine's address, once JupyterLab answers there.
fn reach(config: &Config, job: JobId, port: u16) -> Result<String> {
    let label = JobLabel::Whole(job);
    let address = |report: &Report| {
        let node = report.machine.as_ref();
        let node = node.filter(|_| report.state == "RUNNING")?;
        crate::slurm(config).node_address(node).ok()
    };
    let answers = |report: &Report| {
        let found = address(report).and_then(|host| (host, port).to_socket_addrs().ok()?.next());
        found.is_some_and(|at| TcpStream::connect_timeout(&at, Duration::from_secs(2)).is_ok())
    };
    let is_late = |report: &Report| report.elapsed_seconds > Some(START_TIMEOUT.as_secs());
    let report = job::wait_until(config, label, |report| answers(report) || is_late(report))?;
    if report.is_over {
        bail!(
            "job {job} has ended as {}. If it never served, slurm-{job}.out says why; \
             jupyter must be in your home and on PATH, or be put there by --setup.",
            report.state
        );
    }
    ensure!(
        answers(&report),
        "job {job} runs and is charged, but its port {port} does not answer. A firewall may be in \
         the way. `scancel {job}` ends it."
    );
    address(&report).context("Slurm does not give the machine's address")
}

impl Key {
    fn new(idle: Idle) -> Result<Self> {
        let mut random = [0; 26];
        fs::File::open("/dev/urandom")?.read_exact(&mut random)?;
        let [high, low, token @ ..] = random;
        Ok(Self {
            version: 1,
            port: PORTS.start + u16::from_be_bytes([high, low]) % (PORTS.end - PORTS.start),
            token: token.map(|byte| format!("{byte:02x}")).concat(),
            idle_seconds: idle.0.map(Period::seconds),
        })
    }

    fn path(home: &UserHome, job: JobId) -> PathBuf {
        home.path.join(format!(".cache/azjob/notebook-{job}.json"))
    }

    fn save(&self, home: &UserHome, job: JobId) -> Result<()> {
        let path = Self::path(home, job);
        let folder = path.parent().unwrap_or(&home.path);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        let mut options = fs::File::options();
        options.write(true).create(true).truncate(true).mode(0o600);
        Ok(serde_json::to_writer(options.open(&path)?, self)?)
    }

    fn load(home: &UserHome, job: JobId) -> Result<Self> {
        let bytes = fs::read(Self::path(home, job));
        let bytes =
            bytes.with_context(|| format!("job {job} is not a notebook that you started here"))?;
        Ok(serde_json::from_slice(&bytes)?)
    }
}
