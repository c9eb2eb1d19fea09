//! Checks JSON against a model of `azure_mgmt_compute`, more strictly than the model does itself.

use std::fmt::Debug;

use azburst_tests::{Arm, assert_says};
use azure_mgmt_compute::package_2024_07_01::models::VirtualMachine;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

#[track_caller]
pub fn assert_fits<Model: DeserializeOwned + Serialize + Debug>(value: &Value) {
    if let Err(problem) = check::<Model>(value) {
        panic!("{}: {problem} in {value:#}", std::any::type_name::<Model>());
    }
}

fn check<Model: DeserializeOwned + Serialize + Debug>(value: &Value) -> Result<(), String> {
    let model = Model::deserialize(value).map_err(|error| error.to_string())?;
    // An enum keeps a word that it does not know, and only its Debug form shows that.
    for rest in format!("{model:?}").split("UnknownValue(\"").skip(1) {
        let word = rest.split('"').next().unwrap();
        // Microsoft no longer adds to its list of sizes.
        if !word.starts_with("Standard_D") {
            return Err(format!("unknown value {word}"));
        }
    }
    // A model ignores a key that it does not know, so such a key is missing when it is written again.
    compare("", value, &json!(model))
}

fn compare(path: &str, given: &Value, written: &Value) -> Result<(), String> {
    match given {
        // The model drops this map's entries, whose keys are resource ids.
        Value::Object(_) if path.ends_with("/userAssignedIdentities") && written.is_object() => {
            Ok(())
        }
        // An empty list is not written, so it cannot be told from an unknown key.
        Value::Array(items) => (items.iter().enumerate())
            .try_for_each(|(at, item)| compare(&format!("{path}/{at}"), item, &written[at])),
        _ if written.is_null() => Err(format!("unknown key {path}")),
        Value::Object(fields) => (fields.iter())
            .try_for_each(|(key, field)| compare(&format!("{path}/{key}"), field, &written[key])),
        _ => Ok(()),
    }
}

#[test]
fn a_misspelt_key_a_wrong_type_and_an_unknown_word_are_each_caught() {
    assert_fits::<VirtualMachine>(&Arm::vm_body("node"));
    for (key, value, complaint) in [
        (
            "deleteoption",
            json!("Delete"),
            "unknown key /properties/storageProfile/osDisk/deleteoption",
        ),
        ("diffDiskSetting", json!({}), "unknown key"),
        ("diskSizeGB", json!("64"), "invalid type: string \"64\""),
        ("deleteOption", json!("Remove"), "unknown value Remove"),
    ] {
        let mut body = Arm::vm_body("node");
        body["properties"]["storageProfile"]["osDisk"][key] = value;
        assert_says(&check::<VirtualMachine>(&body).unwrap_err(), &[complaint]);
    }
}
