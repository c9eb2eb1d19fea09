//! Times commands in a sandbox, for the benchmarks.

use std::fmt;

use crate::Shell;

/// `timed COMMAND...` prints microseconds. `bare` is `sbatch` with no plugstack.conf.
const PRELUDE: &str = r#"
    set -e
    mkdir -p /tmp/bare-$USER && cp /etc/slurm/slurm.conf /tmp/bare-$USER/
    bare() { SLURM_CONF=/tmp/bare-$USER/slurm.conf sbatch "$@"; }
    timed() { local began=${EPOCHREALTIME/./}; "$@" >/dev/null 2>&1; echo $((${EPOCHREALTIME/./} - began)); }
"#;

/// In milliseconds.
#[derive(Default)]
pub struct Sample(pub Vec<f64>);

impl Sample {
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() * percent).div_ceil(100) - 1]
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len() as f64
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (median, high, runs) = (self.median(), self.percentile(95), self.0.len());
        write!(f, "median {median:7.1} ms, 95th {high:7.1} ms, of {runs}")
    }
}

/// Times the commands in turn, `rounds` times over, each after `before`, so that all meet the same load.
pub fn in_turn<const N: usize>(
    user: &Shell,
    rounds: u32,
    before: &str,
    commands: [&str; N],
) -> [Sample; N] {
    let round = commands.map(|command| format!("{before}; timed {command}"));
    let script = format!(
        "{PRELUDE}for _ in $(seq {rounds}); do {}; done",
        round.join("; ")
    );
    let mut samples = commands.map(|_| Sample::default());
    for (index, line) in user.ok(&script).lines().enumerate() {
        samples[index % N]
            .0
            .push(line.parse::<f64>().unwrap() / 1e3);
    }
    samples
}
