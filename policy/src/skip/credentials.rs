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
    for place in PLACES.iter().flat_map(|line| line.split(' ')) {
        let first = place.split('/').next().unwrap_or(place);
        places
            .entry(first.as_bytes())
            .or_default()
            .push(place.as_bytes());
    }
    places
});

/// The start of `path` that is a credential or a folder of them, if any is.
pub fn root(path: &[u8]) -> Option<&[u8]> {
    let mut start = 0;
    for name in path.split(|&byte| byte == b'/') {
        let is_here =
            |place: &&[u8]| matches!(path[start..].strip_prefix(*place), Some([] | [b'/', ..]));
        // Every file of a home passes through here, and most are let go by their first byte.
        let found = match name.first() {
            Some(b'.') if is_history(name) => Some(name),
            Some(b'.') => BY_FIRST_NAME
                .get(name)
                .and_then(|places| places.iter().copied().find(is_here)),
            Some(b'i' | b'c' | b's') => PLAIN_PLACES.map(str::as_bytes).into_iter().find(is_here),
            _ => None,
        };
        if let Some(place) = found {
            return Some(&path[..start + place.len()]);
        }
        start += name.len() + 1;
    }
    None
}

/// Also a shell's file for one host, and the copy that it makes while it rewrites one.
fn is_history(name: &[u8]) -> bool {
    const WORD: &[u8] = b"_history";
    name.windows(WORD.len()).any(|part| part == WORD)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_place_is_found_with_what_it_holds_at_any_depth() {
        let listed = PLACES.iter().flat_map(|line| line.split(' '));
        for place in listed.chain(PLAIN_PLACES).chain([".bash_history-login2"]) {
            for folder in ["", "old/home/"] {
                let top = format!("{folder}{place}");
                assert_eq!(root(top.as_bytes()), Some(top.as_bytes()), "{top}");
                let inside = format!("{top}/a/b");
                assert_eq!(root(inside.as_bytes()), Some(top.as_bytes()), "{inside}");
            }
        }
    }

    #[test]
    fn what_jobs_need_beside_them_is_not_taken_for_a_credential() {
        for path in [
            ".config",
            ".config/ghostty",
            ".docker",
            ".cargo/bin/cargo",
            ".gitconfig",
            ".bashrc",
            "id_rsa.pub",
            "run/loss_history.csv",
            "snap/shots",
            "aws/config",
        ] {
            assert_eq!(root(path.as_bytes()), None, "{path}");
        }
    }
}
