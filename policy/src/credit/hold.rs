//! The note by which burstd knows a hold for credit as its own.

/// What opens the note in the AdminComment of a job that burstd holds for want of credit.
const HOLD: &str = "[azburst hold: ";

/// The comment with the note that burstd holds the job, and why.
pub fn with_hold(admin_comment: &str, why: &str) -> String {
    let (rest, _) = split_hold(admin_comment);
    let gap = if rest.is_empty() { "" } else { " " };
    format!("{rest}{gap}{HOLD}{}]", why.replace(']', ")"))
}

/// The comment as it was without the note, and the note's reason.
pub fn split_hold(admin_comment: &str) -> (String, Option<&str>) {
    let parts = admin_comment.split_once(HOLD);
    match parts.and_then(|(before, note)| Some((before, note.split_once(']')?))) {
        Some((before, (why, after))) => {
            let before = before.strip_suffix(' ').unwrap_or(before);
            ([before, after].concat(), Some(why))
        }
        None => (admin_comment.into(), None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sites_own_comment_comes_back_when_the_hold_is_lifted() {
        for comment in ["", "site=[7] ", "azburst: the machine vanished"] {
            let held = with_hold(&with_hold(comment, "first"), "second");
            assert_eq!(split_hold(&held), (comment.into(), Some("second")));
        }
    }
}
