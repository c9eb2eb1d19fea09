//! The template, the examples and the programs agree with one another, where no Azure can tell.

use std::collections::BTreeMap;

use azburst_tests::{assert_says, checkout};

fn read(path: &str) -> String {
    std::fs::read_to_string(checkout(path)).unwrap()
}

#[test]
fn the_templates_roles_hold_every_action_that_the_check_asks_for() {
    let actions: BTreeMap<String, Vec<String>> =
        serde_json::from_str(&read("packaging/azure/actions.json")).unwrap();
    let template = read("packaging/azure/main.bicep");
    let roles = String::from_iter(template.lines().filter(|l| l.contains("permissions:")));
    for kind in actions.keys() {
        assert_says(&roles, &[&format!("actions.{kind}")]);
    }
}

#[test]
fn the_template_gives_the_timer_its_definition_and_each_of_its_parameters() {
    let definition: serde_json::Value =
        serde_json::from_str(&read("packaging/azure/timer.json")).unwrap();
    let template = read("packaging/azure/timer.bicep");
    assert_says(
        &template,
        &["loadJsonContent('timer.json')", "name: 'azburst-timer'"],
    );
    for name in definition["parameters"].as_object().unwrap().keys() {
        assert_says(&template, &[&format!("{name}: {{ value: ")]);
    }
}

#[test]
fn the_examples_name_the_image_that_the_template_makes() {
    let gallery = read("packaging/azure/machines.bicep");
    assert_says(&gallery, &["name: 'azburst'", "name: 'node'"]);
    for example in ["azburst.yaml.example", "production.yaml.example"].map(read) {
        let images = Vec::from_iter(example.lines().filter(|line| line.contains("image: ")));
        let is_made = |line: &&str| line.ends_with("/galleries/azburst/images/node");
        assert!(
            !images.is_empty() && images.iter().all(is_made),
            "{images:?}"
        );
    }
}

#[test]
fn the_template_has_the_outputs_that_the_set_up_reads() {
    let template = read("packaging/azure/main.bicep");
    for name in
        "cluster location subscription tenant resourceGroup subnet image fileServer".split(' ')
    {
        assert_says(&template, &[&format!("\noutput {name} string = ")]);
    }
}
