//! `azjob guide`: the user's guide, with this site's support address and notice.

use azburst_policy::Config;

const GUIDE: &str = include_str!("../../docs/users/guide.md");

pub fn text(config: &Config) -> String {
    let mut text = GUIDE.to_owned();
    if let Some(support) = &config.support {
        text += &format!("Here that is: {}\n", support.trim());
    }
    if let Some(notice) = &config.submit.first_push_notice {
        text += &format!("\n## This site's notice\n\n{}\n", notice.trim());
    }
    text
}
