//! What `azburst-image` takes out of a boot. The seconds are printed, and not judged.

use serde_json::Value;

use crate::bed::Bed;

/// Whether burst-node was started before cloud-init's last stage was.
const IS_EARLY: &str = r#"
began() { systemctl show --value -p InactiveExitTimestampMonotonic $1; }
test $(began burst-node) -lt $(began cloud-final) && echo early || echo late
sleep 6
"#;

/// The second of the boot at which each stage was reached.
const STAGES: &str = "journalctl -b -o short-monotonic --no-hostname | \
    grep -E 'Startup finished|Cloud-init v|Started (burst-node|azburst-slurmd)'";

#[test]
#[ignore = "needs guests"]
fn the_image_starts_burst_node_before_cloud_init_would() {
    let bed = Bed::take();
    let rounds = std::env::var("AZBURST_BOOTS").map_or(1, |count| count.parse().unwrap());
    for _ in 0..rounds {
        for (queue, expected) in [("untuned", "late\n"), ("tuned", "early\n")] {
            assert_eq!(
                bed.run_job("boot", &format!("-p {queue}"), IS_EARLY),
                expected
            );
            let machine = bed.on(&format!("{queue}-1"), "root");
            println!("{queue}:\n{}", machine.ok(STAGES));
            bed.admin()
                .ok(&format!("scontrol update node={queue}-1 state=power_down"));
        }
    }
    let report: Value =
        serde_json::from_str(&bed.on("login", "root").ok("burstd report --json")).unwrap();
    let boots = report["boots"].as_array().unwrap().iter();
    let ours = Vec::from_iter(boots.filter(|it| it["queue"].as_str().unwrap().ends_with("tuned")));
    assert_eq!(ours.len(), 2, "{report}");
    ours.iter().for_each(|boot| println!("{boot}"));
}
