//! The clean-up kind of job: which folder it may remove, and a script that needs no free space.

use std::path::Path;

use azburst_model::CLEAN_UP_COMMENT;
use azburst_policy::ON_MACHINE_MARKER;
use azburst_policy::typed_path::{PathError, PathReader, locate_in_any_home};

use crate::quoted;

/// A full home would hold the job for its push, and Slurm fails a job whose output it cannot open.
pub fn directives() -> [String; 3] {
    [
        "--no-push".into(),
        "--output=/dev/null".into(),
        format!("--comment={CLEAN_UP_COMMENT}"),
    ]
}

/// What `rm -r` is given: below the home, and nothing that azsync keeps for itself.
pub fn folder(typed: &str, reader: Option<&PathReader>) -> Result<String, String> {
    let located = match reader {
        Some(reader) => reader.locate(Path::new(typed)),
        None => locate_in_any_home(Path::new(typed)),
    };
    let path = match located {
        Ok(path) if path != Path::new("") => path,
        Ok(_) | Err(PathError::Empty) => {
            return Err("name one folder of your home, such as ~/runs/old".into());
        }
        Err(error @ PathError::Ambiguous(_)) => {
            return Err(format!("{error}. Give it like ~/runs/old"));
        }
        Err(error) => return Err(error.to_string()),
    };
    if path.starts_with(".azsync") && !path.starts_with(".azsync/attic") {
        return Err("azsync keeps its records there. Name .azsync/attic".into());
    }
    // The current folder's name was not typed, so nothing has looked at it yet.
    let is_plain = |text: &&str| !text.contains(|c: char| c.is_control() && c != '\t');
    let text = path.to_str().filter(is_plain).map(String::from);
    text.ok_or("a script cannot hold that path. Use `azsync rm`".into())
}

pub fn body(folder: &str) -> String {
    let folder = quoted(folder);
    format!(
        r#"# This cannot be undone. `azsync verify ~/{folder}` says whether the site has everything in it.
# `azsync rm ~/{folder}` does the same as this script, with no job.
folder="$HOME"/{folder}

if [ ! -e {ON_MACHINE_MARKER} ]; then
    echo "This is not an Azure machine, so nothing was removed." >&2
    exit 1
fi

remove() {{
    real=$(realpath -m -- "${{folder%/*}}")/${{folder##*/}}
    case ${{real#"$(realpath -- "$HOME")"/}}/ in
    .azsync/attic/*) ;;
    /* | .azsync/*) echo "A link leads to $real, so nothing was removed." && return 1 ;;
    esac
    azsync jobs -- "$real" || {{ echo "Nothing was removed." && return 1; }}
    # Tells azsync that this is no job's own removal, which could be repeated at the site.
    trap 'touch "$HOME"/.azsync/freed 2>/dev/null || true' EXIT
    touch -d '1 hour' "$HOME"/.azsync/freed 2>/dev/null || true
    du -sh -- "$folder" && rm -rf --one-file-system -- "$folder" &&
        echo "Removed $folder from the Azure home."
}}

# The home may be full, so the output is written last, and the job can do without it.
# Slurm starts a job in /tmp if Azure lacks the folder that it was submitted from.
said=$(remove 2>&1) || status=$?
[ . -ef /tmp ] && output=/dev/null || output=slurm-$SLURM_JOB_ID.out
echo "$said" | tee "$output" || true
exit "${{status:-0}}""#
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clean_up_never_reaches_the_whole_home_or_out_of_it() {
        let home = tempfile::tempdir().unwrap();
        let reader = PathReader::new(home.path()).unwrap();
        let at = |path: &str| format!("{}/{path}", home.path().display());
        for reader in [Some(&reader), None] {
            for text in [
                "",
                ".",
                "~",
                "~/",
                "/",
                "/etc",
                "..",
                "a/..",
                "a/../..",
                "./.",
                ".azsync/",
                ".azsync/records",
                ".azsync/attic/..",
                &at(""),
                &at(".azsync"),
            ] {
                assert!(folder(text, reader).is_err(), "{text}");
            }
            for text in ["runs/old", "~/runs/old/", "runs//new/../old/."] {
                assert_eq!(folder(text, reader).unwrap(), "runs/old");
            }
            assert_eq!(folder(".azsync/attic/", reader).unwrap(), ".azsync/attic");
        }
        for text in ["./runs//old/.", &at("runs/old")] {
            assert_eq!(folder(text, Some(&reader)).unwrap(), "runs/old");
            assert!(folder(text, None).unwrap_err().contains("not known here"));
        }
    }
}
