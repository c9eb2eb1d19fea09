//! The skip rules, on lists of each kind.

use super::*;

fn why(rules: &SkipRules, path: &str) -> Option<Rule> {
    rules.why(Path::new("/nonexistent"), Path::new(path), false)
}

fn with(site: &[&str], allow_credentials: bool, own: &str) -> Result<SkipRules, SkipError> {
    SkipRules::new(&SkipLists {
        site: site.iter().map(ToString::to_string).collect(),
        own: patterns_in(own, Path::new("/nonexistent"), Path::new(""))?,
        allow_credentials,
        linked: Vec::new(),
    })
}

fn loaded(bytes: &[u8]) -> Result<SkipRules, SkipError> {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join(IGNORE_FILE), bytes).unwrap();
    SkipRules::load(home.path(), &SyncConfig::default())
}

#[test]
fn scratch_is_skipped_only_at_the_top_and_ssh_everywhere() {
    let rules = with(&[], true, "").unwrap();
    assert_eq!(why(&rules, "scratch/a/b"), Some(Rule::Top("scratch")));
    assert_eq!(why(&rules, "project/datasets/a"), None);
    assert_eq!(why(&rules, "old/.ssh/id"), Some(Rule::Always(".ssh")));
    for junk in ["a.c~", "x/#a.c#", ".#a.c", ".a.c.swp", ".nfs000000012f"] {
        assert_eq!(why(&rules, junk), Some(Rule::EditorJunk), "{junk}");
    }
    for wanted in ["a.swp", "#a", "~", ".nfsrc", "backup~/a"] {
        assert_eq!(why(&rules, wanted), None, "{wanted}");
    }
}

#[test]
fn a_user_cannot_take_back_what_the_site_skips() {
    let rules = with(&[".aws"], true, "*.log\n!keep.log\n!.aws\n!.ssh").unwrap();
    assert_eq!(why(&rules, ".aws/key"), Some(Rule::SiteList(".aws".into())));
    assert_eq!(why(&rules, ".ssh/id"), Some(Rule::Always(".ssh")));
    assert_eq!(why(&rules, "a.log"), Some(Rule::IgnoreFile("*.log".into())));
    assert_eq!(why(&rules, "a/keep.log"), None);
}

#[test]
fn an_ignore_file_saved_on_windows_means_the_same() {
    let text = "\u{feff}data/\r\n\r\n# old\r\n/big.bin  \r\n";
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes().to_vec(), utf16] {
        let rules = loaded(&bytes).unwrap();
        assert!(why(&rules, "x/data/a").is_some());
        assert!(why(&rules, "big.bin").is_some());
        assert_eq!(why(&rules, "x/big.bin"), None);
    }
}

#[test]
fn an_ignore_file_in_an_unknown_encoding_is_refused_rather_than_misread() {
    for bytes in [&b"caf\xe9/"[..], b"d\0a\0t\0a\0"] {
        assert!(
            loaded(bytes)
                .unwrap_err()
                .to_string()
                .contains("Save it as UTF-8")
        );
    }
}

#[test]
fn a_pattern_typed_as_a_shell_path_is_anchored() {
    let rules = with(&[], true, "./a\n~/b/\n*.c\n!./keep.c").unwrap();
    for (path, skipped) in [
        ("a", true),
        ("b/x", true),
        ("x/a", false),
        ("keep.c", false),
    ] {
        assert_eq!(why(&rules, path).is_some(), skipped, "{path}");
    }
}

#[test]
fn a_bad_pattern_is_named_by_its_line() {
    let error = with(&[], true, "ok\n[z-a]").unwrap_err().to_string();
    assert!(error.starts_with(".azsyncignore: line 2"), "{error}");
}

#[test]
fn a_credential_is_taken_back_only_by_its_path_and_only_if_the_site_allows() {
    let own = "!*\n!.config/\n!config.json\n!~/.netrc\n!.aws/config\n!.kube/";
    let rules = with(&[], true, own).unwrap();
    for (path, stays) in [
        (".netrc", false),
        ("old/.netrc", true),
        (".aws/config", false),
        (".aws/credentials", true),
        (".kube/config", false),
        (".config/gh/hosts.yml", true),
        (".docker/config.json", true),
    ] {
        assert_eq!(why(&rules, path).is_some(), stays, "{path}");
        assert!(rules.holds_credential(Path::new(path)), "{path}");
        assert!(why(&with(&[], false, own).unwrap(), path).is_some());
    }
}
