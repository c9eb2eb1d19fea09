//! Each queue's usual boot, in its parts.

use azburst_model::BootParts;
use serde::Serialize;

pub const TITLE: &str = "Where a boot's time went";
pub const HEADINGS: [&str; 5] = ["Queue", "Boots", "Azure", "Guest", "Slurm"];
pub const TERMS: &str = "Medians. Azure's part ends when the kernel starts, the guest's when slurmd does, \
                         and Slurm's when the first job does.";

/// Medians.
#[derive(Serialize)]
pub struct UsualBoot {
    queue: String,
    count: usize,
    azure_seconds: Option<u64>,
    guest_seconds: Option<u64>,
    slurm_seconds: Option<u64>,
}

impl UsualBoot {
    pub fn of((queue, boots): (String, Vec<BootParts>)) -> Self {
        let median = |part: fn(&BootParts) -> Option<u64>| {
            let mut all = Vec::from_iter(boots.iter().filter_map(part));
            all.sort_unstable();
            all.get(all.len() / 2).copied()
        };
        Self {
            queue,
            count: boots.len(),
            azure_seconds: median(|it| Some(it.azure)),
            guest_seconds: median(|it| Some(it.guest)),
            slurm_seconds: median(|it| it.slurm),
        }
    }

    pub fn cells(&self) -> [String; 5] {
        let parts = [self.azure_seconds, self.guest_seconds, self.slurm_seconds];
        let [azure, guest, slurm] = parts.map(|it| it.map_or("-".into(), |it| format!("{it} s")));
        [
            self.queue.clone(),
            self.count.to_string(),
            azure,
            guest,
            slurm,
        ]
    }
}
