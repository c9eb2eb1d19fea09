//! The configuration file, as admins type and save it.

use azburst_policy::{Config, Period};

const EXAMPLE: &str = include_str!("../../azburst.yaml.example");

fn read(text: &str) -> String {
    format!("{:?}", Config::parse(text).unwrap())
}

fn refusal(from: &str, to: &str) -> String {
    assert!(EXAMPLE.contains(from));
    Config::parse(&EXAMPLE.replace(from, to)).unwrap_err()
}

#[test]
fn the_example_is_the_reference_queue() {
    let config = Config::parse(EXAMPLE).unwrap();
    let queue = &config.queues["eus-test"];
    assert_eq!((queue.cores, queue.machines), (2, 2));
    assert_eq!(queue.memory.megabytes(), 7168);
    assert_eq!(queue.max_time, Period::from_minutes(30));
    assert_eq!(queue.idle_time, Period::from_seconds(300));
    assert_eq!(queue.dollars_per_hour.unwrap().to_string(), "$0.096");
}

#[test]
fn a_file_saved_on_windows_or_spelt_otherwise_means_the_same() {
    let clean = read(EXAMPLE);
    for saved in [
        format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n")),
        EXAMPLE.replace('\n', "  \n\n"),
        EXAMPLE.replace("7G", "7 gb").replace("30m", "00:30:00"),
        EXAMPLE
            .replace("cores: 2", "cores: \"2\"")
            .replace("machines: 2", "machines: '2' # quoted"),
        EXAMPLE.replace("0.096", "$0.096").replace("300s", "5 Min"),
    ] {
        assert_eq!(read(&saved), clean);
    }
}

#[test]
fn an_unknown_or_repeated_key_is_shown_with_its_line() {
    let line = 1 + EXAMPLE.lines().position(|l| l.contains("cores:")).unwrap();
    let unknown = refusal("cores:", "cpus:");
    assert!(unknown.contains(&format!("line {line}")), "{unknown}");
    assert!(unknown.contains("cpus: 2"), "{unknown}");
    assert!(refusal("cores: 2", "cores: 2\n    cores: 4").contains("duplicate"));
}

#[test]
fn values_that_disagree_are_all_named() {
    let problems = refusal("region: eastus", "region: mars\n    default_time: 2h");
    assert!(problems.contains("queues.eus-test.region"), "{problems}");
    assert!(problems.contains("queues.eus-test.default_time"));
}

#[test]
fn the_orphan_time_is_half_an_hour_unless_another_that_can_work_is_given() {
    let config = Config::parse(EXAMPLE).unwrap();
    assert_eq!(config.burstd.orphan_time, Period::from_minutes(30));
    for time in ["0", "19s", "31d"] {
        let problem = refusal("# orphan_time: 30m", &format!("orphan_time: {time}"));
        assert!(problem.contains("burstd.orphan_time: use 20s"), "{problem}");
    }
}

#[test]
fn a_secret_has_no_place_in_the_file() {
    assert!(refusal("secret_file:", "secret:").contains("unknown field"));
}

#[test]
fn only_a_queues_own_nodes_belong_to_it() {
    let config = Config::parse(EXAMPLE).unwrap();
    assert!(config.queue_of("eus-test-2").is_some());
    for other in ["eus-test-3", "eus-test-0", "eus-test-01", "eus-1", "login"] {
        assert!(config.queue_of(other).is_none(), "{other}");
    }
}

#[test]
fn keys_and_keywords_may_be_in_any_case_and_a_queues_name_keeps_its_own() {
    let shout = |line: &str| match line.split_once(':') {
        Some((key, value)) if key.trim() != "eus-test" => {
            format!("{}:{value}\n", key.to_uppercase())
        }
        _ => format!("{line}\n"),
    };
    let typed = EXAMPLE
        .replace("kind: client_secret", "kind: 'Client_Secret'")
        .replace("region: eastus", "region: EastUS");
    let typed: String = typed.lines().map(shout).collect();
    assert_eq!(read(&format!("\u{feff}# é\r\n{typed}")), read(EXAMPLE));

    // A queue may be named like a key.
    for name in ["EUS-Test", "Tags"] {
        let config = Config::parse(&typed.replace("eus-test:", &format!("{name}:"))).unwrap();
        assert_eq!(config.queues[name].size.as_str(), "Standard_D2s_v5");
    }
    let line = 1 + EXAMPLE.lines().position(|l| l.contains("cores:")).unwrap();
    let unknown = Config::parse(&typed.replace("CORES:", "CPUs:")).unwrap_err();
    assert!(unknown.contains(&format!("line {line}")), "{unknown}");
    assert!(refusal("cores: 2", "cores: 2\n    Cores: 4").contains("duplicate"));
}

#[test]
fn a_tab_that_indents_is_named_with_its_line_and_any_other_is_a_space() {
    let line = 1 + EXAMPLE.lines().position(|l| l.contains("cores:")).unwrap();
    for indent in ["\t", "  \t", "\t\t"] {
        let problem = refusal("    cores:", &format!("{indent}cores:"));
        let expected = format!("line {line} is indented with a tab");
        assert!(problem.contains(&expected), "{problem}");
    }
    assert_eq!(
        read(&EXAMPLE.replace("cores: 2", "cores:\t2\t")),
        read(EXAMPLE)
    );
}

fn with_shared(folders: &str) -> Result<Config, String> {
    Config::parse(&EXAMPLE.replace("    # shared:", &format!("    shared: {folders}")))
}

#[test]
fn shared_folders_are_mounted_read_only_after_the_homes_and_outer_ones_first() {
    let folders = "[{path: /data/ref, mount: {source: 'nas:/ref', options: rw}}, {path: /data}]";
    let mounts = with_shared(folders).unwrap().regions["eastus"].mounts();
    let line = |m: &azburst_policy::config::Mount| {
        format!("{} {} {}", m.source, m.target.display(), m.options)
    };
    assert_eq!(mounts[0].target.as_os_str(), "/home");
    assert_eq!(
        Vec::from_iter(mounts[1..].iter().map(line)),
        [
            "files.example.org:/export/shared/data /data hard,nosuid,nodev,ro",
            "nas:/ref /data/ref rw,ro"
        ]
    );
}

#[test]
fn a_shared_folder_cannot_hide_the_homes_or_the_system() {
    for (folders, fix) in [
        ("[{path: opt}]", "absolute"),
        ("[{path: /opt/../etc}]", "absolute"),
        ("[{path: /usr/}]", "hide"),
        ("[{path: /home/software}]", "outside the homes"),
        ("[{path: /opt}, {path: /opt/}]", "once"),
    ] {
        let problem = with_shared(folders).unwrap_err();
        assert!(problem.contains(fix), "{problem}");
    }
}

#[test]
fn a_no_break_space_and_an_empty_file_are_named_and_a_quoted_number_stays_the_same_text() {
    assert!(refusal("cluster: ", "cluster:\u{a0}").starts_with("line 5 has a no-break space"));
    assert!(
        Config::parse("\u{feff}# none\n")
            .unwrap_err()
            .contains("no settings")
    );
    let config = Config::parse(&EXAMPLE.replace("hpc-help@example.org", "'0049'")).unwrap();
    assert_eq!(config.support.as_deref(), Some("0049"));
}
