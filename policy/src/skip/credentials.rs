//! The files in which common programs keep secrets. They stay at the site unless the user names one.
//!
//! Each is found at any depth, since homes hold copies of older homes. Files that jobs need as much
//! as they may hold a token, such as `.env`, `.Renviron` and `.condarc`, are left to the user.

use std::collections::HashMap;
use std::sync::LazyLock;

const PLACES: &[&str] = &[
    // Clouds and object stores
    ".aws .azure .azcopy .IdentityService .config/gcloud .gsutil .boto .s3cfg .passwd-s3fs .oci",
    ".aliyun .bluemix .config/doctl .config/hcloud .config/openstack .config/rclone .rclone.conf",
    ".mc/config.json .databrickscfg .databricks/token-cache.json .modal.toml .vault-token",
    ".terraformrc .terraform.d/credentials.tfrc.json .pulumi/credentials.json",
    // Research data and grids
    ".globus .globusonline .globus.cfg .irods/.irodsA .cdsapirc .ecmwfapirc .synapseConfig",
    ".config/earthengine .copernicusmarine .urs_cookies .edl_token .dvc/config.local",
    // Containers
    ".kube .docker/config.json .dockercfg .config/containers/auth.json .config/enroot/.credentials",
    ".config/helm/registry .config/helm/repositories.yaml .ngc/config",
    ".apptainer/remote.yaml .apptainer/docker-config.json .apptainer/keys",
    ".singularity/remote.yaml .singularity/docker-config.json .singularity/sypgp",
    // Version control
    ".git-credentials .git-credential-cache .config/git/credentials .gcm .config/gh .config/hub",
    ".config/glab-cli .config/github-copilot .subversion/auth .cvspass .netrc .authinfo .authinfo.gpg",
    // Packages
    ".pypirc .npmrc .config/pypoetry/auth.toml .local/share/uv/credentials .gem/credentials",
    ".local/share/gem/credentials .cargo/credentials .cargo/credentials.toml .m2/settings.xml",
    ".m2/settings-security.xml .gradle/gradle.properties .sbt/.credentials .ivy2/.credentials",
    ".composer/auth.json .config/composer/auth.json .nuget/NuGet/NuGet.Config .mamba/auth",
    ".continuum/anaconda-client/tokens .config/binstar .rattler/credentials.json",
    // Databases and mail
    ".pgpass .pg_service.conf .postgresql .my.cnf .mylogin.cnf .dbt/profiles.yml .snowsql/config",
    ".snowflake .influxdbv2/configs .msmtprc .fetchmailrc .smbcredentials",
    // Model hubs and experiment trackers. Hugging Face's newer token is under `.cache`.
    ".huggingface/token .huggingface/stored_tokens .kaggle .config/kaggle .comet.config",
    ".mlflow/credentials .ollama/id_ed25519 .modelscope/credentials .config/openai",
    ".local/share/jupyter/runtime .local/share/jupyter/jupyter_cookie_secret",
    // Keyrings and keys
    ".gnupg .password-store .local/share/keyrings .gnome2/keyrings .local/share/kwalletd",
    ".local/share/python_keyring .pki .config/op .config/sops/age .google_authenticator",
    ".Xauthority .ICEauthority .vnc/passwd .config/tigervnc/passwd .putty .config/filezilla",
    // Browser and mail profiles
    ".mozilla .config/mozilla .thunderbird .config/google-chrome .config/chromium .config/opera",
    ".config/microsoft-edge .config/BraveSoftware .config/vivaldi .var/app/org.mozilla.firefox",
    // Histories, besides every `.NAME_history`
    ".history .histfile .zhistory .Rhistory .dbshell .lesshst .viminfo .local/share/atuin",
    ".local/share/fish/fish_history .ipython/profile_default/history.sqlite",
    ".julia/logs/repl_history.jl .local/state/bash/history .local/state/zsh/history",
];

/// Those whose first name has no dot.
const PLAIN_PLACES: [&str; 7] = [
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "clearml.conf",
    "snap/firefox",
    "snap/chromium",
];

static BY_FIRST_NAME: LazyLock<HashMap<&[u8], Vec<&[u8]>>> = LazyLock::new(|| {
    let mut places = HashMap::<_, Vec<_>>::new();
    for place in self::places() {
        let first = place.split('/').next().unwrap_or(place);
        places
            .entry(first.as_bytes())
            .or_default()
            .push(place.as_bytes());
    }
    places
});

/// What people and editors add to the name of a copy.
const BACKUPS: [&str; 7] = [
    ".bak", ".old", ".orig", ".save", ".backup", "-backup", "-old",
];

/// Where a home may have each.
pub fn places() -> impl Iterator<Item = &'static str> {
    PLACES.iter().flat_map(|line| line.split(' '))
}

/// The start of `path` that is a credential or a folder of them, if any is.
pub fn root(path: &[u8], is_dir: bool) -> Option<&[u8]> {
    let mut start = 0;
    for name in path.split(|&byte| byte == b'/') {
        let length_here = |place: &[u8]| {
            let rest = path[start..].strip_prefix(place)?;
            let end = rest.split(|&byte| byte == b'/').next()?;
            without_backup(end)
                .is_empty()
                .then_some(place.len() + end.len())
        };
        let is_file = !is_dir && start + name.len() == path.len();
        // Every file of a home passes through here, and most are let go by their first byte.
        let length = match name.first() {
            Some(b'.') if is_file && is_history(name) => Some(name.len()),
            Some(b'.') => BY_FIRST_NAME
                .get(without_backup(name))
                .and_then(|places| places.iter().copied().find_map(length_here)),
            Some(b'i' | b'c' | b's') => PLAIN_PLACES
                .map(str::as_bytes)
                .into_iter()
                .find_map(length_here),
            _ => None,
        };
        if let Some(length) = length {
            return Some(&path[..start + length]);
        }
        start += name.len() + 1;
    }
    None
}

fn without_backup(name: &[u8]) -> &[u8] {
    let stripped = BACKUPS
        .iter()
        .find_map(|end| name.strip_suffix(end.as_bytes()));
    stripped.unwrap_or(name)
}

/// Also a shell's file for one host, and the copy that it makes while it rewrites one.
fn is_history(name: &[u8]) -> bool {
    let mut ends = (0..name.len()).filter_map(|at| name[at..].strip_prefix(b"_history"));
    ends.any(|end| matches!(end, [] | [b'-' | b'.', ..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_place_is_found_with_what_it_holds_at_any_depth() {
        for place in places()
            .chain(PLAIN_PLACES)
            .chain([".aws.old", ".docker/config.json.bak"])
        {
            for folder in ["", "old/home/"] {
                let top = format!("{folder}{place}");
                assert_eq!(root(top.as_bytes(), false), Some(top.as_bytes()), "{top}");
                let inside = format!("{top}/a/b");
                assert_eq!(
                    root(inside.as_bytes(), false),
                    Some(top.as_bytes()),
                    "{inside}"
                );
            }
        }
    }

    #[test]
    fn a_history_is_a_credential_and_what_jobs_need_is_not() {
        assert!(root(b".bash_history-login2", false).is_some());
        for path in [
            ".config",
            ".config/ghostty",
            ".docker",
            ".cargo/bin/cargo",
            ".gitconfig",
            ".bashrc",
            "id_rsa.pub",
            "run/loss_history.csv",
            ".train_history/a",
            "snap/shots",
            "aws/config",
        ] {
            assert_eq!(root(path.as_bytes(), false), None, "{path}");
        }
    }
}
