//! Reads what `az` printed when it made the application and deployed the template.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const LARGEST_FILE: u64 = 4 << 20;

/// PowerShell saves what a command prints as UTF-16.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        bytes.len() as u64 <= LARGEST_FILE,
        "{} is larger than 4 MB, so it is the wrong file",
        path.display()
    );
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}

fn read_json(path: &Path, printed_by: &str) -> Result<Value> {
    serde_json::from_str(&read_text(path)?).with_context(|| {
        let path = path.display();
        format!("{path} is not the JSON that `{printed_by}` prints. If that failed, run it again")
    })
}

#[derive(Debug, PartialEq, Eq)]
pub struct Deployment {
    pub cluster: String,
    pub location: String,
    pub subscription: String,
    pub group: String,
    pub subnet: String,
    pub image: String,
    pub file_server: String,
}

impl Deployment {
    /// The whole deployment, or its outputs alone.
    pub fn read(path: &Path) -> Result<Self> {
        let all = read_json(path, "az deployment sub create")?;
        let state = all["properties"]["provisioningState"].as_str();
        ensure!(
            state.is_none_or(|state| state == "Succeeded"),
            "the deployment in {} is {}. Deploy the template again",
            path.display(),
            state.unwrap_or_default()
        );
        let outputs = all.pointer("/properties/outputs").unwrap_or(&all);
        let output = |name: &str| {
            // Azure changes the letter case of outputs' names.
            let mut each = outputs.as_object().into_iter().flatten();
            let found = each.find(|(key, _)| key.eq_ignore_ascii_case(name));
            let value = found.and_then(|(_, output)| output["value"].as_str());
            let value = value.filter(|it| !it.is_empty()).map(String::from);
            value.with_context(|| {
                let path = path.display();
                format!(
                    "{path} has no output {name}. Deploy this release's template, with its gallery"
                )
            })
        };
        Ok(Self {
            cluster: output("cluster")?,
            location: output("location")?.replace(' ', "").to_lowercase(),
            subscription: output("subscription")?,
            group: output("resourceGroup")?,
            subnet: output("subnet")?,
            image: output("image")?,
            file_server: output("fileServer")?,
        })
    }
}

/// It has no `Debug`, for the password's sake.
pub struct Application {
    pub tenant: String,
    pub client: String,
    pub password: String,
}

impl Application {
    pub fn read(path: &Path) -> Result<Self> {
        let command = "az ad sp create-for-rbac";
        let all = read_json(path, command)?;
        let field = |name: &str| {
            let value = all[name].as_str().map(String::from);
            value.with_context(|| {
                format!("{} has no {name}, which `{command}` prints", path.display())
            })
        };
        Ok(Self {
            tenant: field("tenant")?,
            client: field("appId")?,
            password: field("password")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> Result<Deployment> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, bytes)?;
        Deployment::read(file.path())
    }

    #[test]
    fn a_deployment_reads_the_same_however_it_was_saved() {
        let names = "cluster location subscription resourceGroup subnet image fileServer";
        let output = |name: &'static str| (name, json!({"type": "String", "value": name}));
        let outputs = Value::from_iter(names.split(' ').map(output));
        let whole = |state| json!({"properties": {"provisioningState": state, "outputs": outputs}});
        let clean = read(outputs.to_string()).unwrap();
        let windows = format!("\u{feff}{:#}\n", whole("Succeeded")).replace('\n', "\r\n");
        let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(read(&windows).unwrap(), clean);
        assert_eq!(read(wide).unwrap(), clean);

        let refusal = |text: String| read(text).unwrap_err().to_string();
        assert!(refusal(whole("Failed").to_string()).contains("is Failed"));
        assert!(refusal(String::new()).contains("If that failed, run it again"));
        assert!(refusal("{}".into()).contains("has no output cluster"));
    }
}
