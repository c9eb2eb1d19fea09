//! The expressions of Logic Apps' workflow definition language, as far as the timer needs them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

/// From the year 1 to 1970, in the language's ticks of 100 ns.
const TICKS_TO_1970: i128 = 621_355_968_000_000_000;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Function {
    AddMinutes,
    And,
    Body,
    Coalesce,
    Contains,
    Empty,
    Equals,
    Item,
    Items,
    Less,
    Or,
    Parameters,
    String,
    Ticks,
    ToLower,
    UtcNow,
}

/// It is parsed with the definition, so an unknown function is refused even where no run comes.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub enum Expression {
    Literal(Value),
    Call(Function, Vec<Expression>),
    /// `of['name']`, or with `may_lack` `of?['name']`.
    Property {
        of: Box<Expression>,
        name: String,
        may_lack: bool,
    },
    /// Text with `@{...}` in it.
    Joined(Vec<Expression>),
}

/// What an expression can refer to.
#[derive(Default)]
pub struct Scope {
    pub now: Timestamp,
    pub parameters: BTreeMap<String, Value>,
    /// Of the actions that have ended.
    pub bodies: BTreeMap<String, Value>,
    /// Each loop or filter that is under way and its present item, the innermost last.
    pub items: Vec<(String, Value)>,
}

impl TryFrom<Value> for Expression {
    type Error = anyhow::Error;

    fn try_from(value: Value) -> Result<Self> {
        match value {
            Value::String(text) => {
                template(&text).map_err(|error| anyhow::anyhow!("{error:#}, in {text}"))
            }
            // A condition can also be written `{"and": [...]}`.
            Value::Object(call) => {
                let mut entries = call.into_iter();
                let (Some((name, Value::Array(arguments))), None) =
                    (entries.next(), entries.next())
                else {
                    bail!("an object is not one function with a list of arguments");
                };
                let arguments = arguments.into_iter().map(Self::try_from);
                Ok(Self::Call(
                    function(&name)?,
                    arguments.collect::<Result<_>>()?,
                ))
            }
            Value::Array(_) => bail!("the sandbox knows no list as an expression"),
            plain => Ok(Self::Literal(plain)),
        }
    }
}

fn function(name: &str) -> Result<Function> {
    let known = serde_json::from_value(json!(name)).ok();
    known.with_context(|| format!("the sandbox does not know the function {name:?}"))
}

fn template(mut rest: &str) -> Result<Expression> {
    if !rest.starts_with("@{") && take(&mut rest, "@") {
        let whole = parse(&mut rest)?;
        ensure!(rest.is_empty(), "{rest:?} is left over");
        return Ok(whole);
    }
    let mut parts = Vec::new();
    while let Some((before, after)) = rest.split_once("@{") {
        rest = after;
        parts.extend([Expression::Literal(json!(before)), parse(&mut rest)?]);
        ensure!(take(&mut rest, "}"), "a brace is not closed");
    }
    parts.push(Expression::Literal(json!(rest)));
    Ok(Expression::Joined(parts))
}

fn take(rest: &mut &str, start: &str) -> bool {
    let after = rest.trim_start().strip_prefix(start);
    after.map(|after| *rest = after).is_some()
}

/// What follows an opening quote, up to the closing one.
fn quoted(rest: &mut &str) -> Result<String> {
    let (text, after) = rest.split_once('\'').context("a quote is not closed")?;
    *rest = after;
    Ok(text.into())
}

fn parse(rest: &mut &str) -> Result<Expression> {
    if take(rest, "'") {
        return Ok(Expression::Literal(json!(quoted(rest)?)));
    }
    let text = rest.trim_start();
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let word;
    (word, *rest) = text.split_at(end.unwrap_or(text.len()));
    if let Ok(number) = word.parse::<i64>() {
        return Ok(Expression::Literal(json!(number)));
    }
    let (function, mut arguments) = (function(word)?, Vec::new());
    ensure!(take(rest, "("), "{word} has no arguments");
    while !take(rest, ")") {
        ensure!(
            arguments.is_empty() || take(rest, ","),
            "a comma is missing"
        );
        arguments.push(parse(rest)?);
    }
    let mut whole = Expression::Call(function, arguments);
    loop {
        let may_lack = take(rest, "?['");
        if !may_lack && !take(rest, "['") {
            return Ok(whole);
        }
        let (of, name) = (Box::new(whole), quoted(rest)?);
        ensure!(take(rest, "]"), "a bracket is not closed");
        whole = Expression::Property { of, name, may_lack };
    }
}

fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl Expression {
    /// Every argument is evaluated, since Azure does not promise that `and` or `or` stops early.
    pub fn value(&self, scope: &Scope) -> Result<Value> {
        let values = |all: &[Self]| Result::<Vec<_>>::from_iter(all.iter().map(|e| e.value(scope)));
        match self {
            Self::Literal(value) => Ok(value.clone()),
            Self::Call(function, arguments) => function.apply(&values(arguments)?, scope),
            Self::Joined(parts) => Ok(json!(String::from_iter(values(parts)?.iter().map(as_text)))),
            Self::Property { of, name, may_lack } => match of.value(scope)? {
                Value::Object(mut fields) if *may_lack || fields.contains_key(name) => {
                    Ok(fields.remove(name).unwrap_or_default())
                }
                Value::Null if *may_lack => Ok(Value::Null),
                other => bail!("{other} has no property {name:?}"),
            },
        }
    }

    pub fn text(&self, scope: &Scope) -> Result<String> {
        Ok(serde_json::from_value(self.value(scope)?)?)
    }

    pub fn holds(&self, scope: &Scope) -> Result<bool> {
        Ok(serde_json::from_value(self.value(scope)?)?)
    }

    pub fn list(&self, scope: &Scope) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.value(scope)?)?)
    }
}

impl Function {
    /// Like Azure's, a function refuses arguments of the wrong type, and null most of all.
    fn apply(self, arguments: &[Value], scope: &Scope) -> Result<Value> {
        use Value::{Null, Number, String as Text};
        let truths = || Option::<Vec<_>>::from_iter(arguments.iter().map(Value::as_bool));
        let time = |text: &str| text.parse::<Timestamp>().ok();
        let mut items = scope.items.iter().rev();
        let value = match (self, arguments) {
            (Self::And, [_, ..]) => truths().map(|all| json!(!all.contains(&false))),
            (Self::Or, [_, ..]) => truths().map(|all| json!(all.contains(&true))),
            (Self::Equals, [one, other]) => Some(json!(one == other)),
            (Self::Less, [Number(one), Number(other)]) => {
                (one.as_i64().zip(other.as_i64())).map(|(one, other)| json!(one < other))
            }
            (Self::Contains, [Text(text), Text(part)]) => Some(json!(text.contains(part))),
            (Self::Empty, [Null]) => Some(json!(true)),
            (Self::Empty, [Text(text)]) => Some(json!(text.is_empty())),
            (Self::Coalesce, [_, ..]) => {
                Some(json!(arguments.iter().find(|value| !value.is_null())))
            }
            (Self::String, [value]) => Some(json!(as_text(value))),
            (Self::ToLower, [Text(text)]) => Some(json!(text.to_lowercase())),
            (Self::UtcNow, []) => Some(json!(scope.now)),
            (Self::AddMinutes, [Text(start), Number(minutes)]) => (time(start))
                .zip(minutes.as_i64())
                .map(|(start, minutes)| json!(start + SignedDuration::from_mins(minutes))),
            (Self::Ticks, [Text(at)]) => {
                time(at).map(|at| json!((TICKS_TO_1970 + at.as_nanosecond() / 100) as i64))
            }
            (Self::Parameters, [Text(name)]) => scope.parameters.get(name).cloned(),
            (Self::Body, [Text(action)]) => scope.bodies.get(action).cloned(),
            (Self::Item, []) => items.next().map(|(_, item)| item.clone()),
            (Self::Items, [Text(action)]) => {
                items.find_map(|(name, item)| (name == action).then(|| item.clone()))
            }
            _ => None,
        };
        value.with_context(|| format!("{self:?} cannot take {}", json!(arguments)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Result<Value> {
        let mut scope = Scope::default();
        scope.items.push(("Loop".into(), json!({"name": "VM"})));
        Expression::try_from(json!(text))?.value(&scope)
    }

    #[test]
    fn an_expression_has_the_value_that_the_language_gives_it() {
        for (text, expected) in [
            ("a@{toLower(item()['name'])}?b", json!("avm?b")),
            ("@items('Loop')?['tags']?['x']", Value::Null),
            ("@coalesce(item()?['x'], 'none')", json!("none")),
            ("@or(empty(item()?['x']), less(2, -1))", json!(true)),
            (
                "@ticks(addMinutes(utcNow(), 1))",
                json!(621_355_968_600_000_000_i64),
            ),
        ] {
            assert_eq!(value(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn what_is_unknown_or_would_fail_in_azure_is_an_error() {
        for text in [
            "@guid()",
            "@item()['tags']",
            "@toLower(item()?['x'])",
            "@ticks('soon')",
            "@body('Nothing')",
            "@and(1, 2)",
            "@utcNow() and more",
            "@{utcNow()",
        ] {
            assert!(value(text).is_err(), "{text}");
        }
    }
}
