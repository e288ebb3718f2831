//! The part of Kubernetes' JSONPath that selects image names in a chart's `imagePaths`.

use std::collections::HashSet;

use serde_json::Value;

pub(crate) struct JsonPath(Vec<Step>);

enum Step {
    Key(String),
    Index(usize),
    /// Every item of a list, or every value of a mapping.
    Wildcard,
    /// A value and all its descendants.
    Descendants,
    /// The items of a list whose value at a path is this text.
    Filter(JsonPath, String),
}

impl JsonPath {
    /// `{.spec.containers[*].image}`. `None` for invalid or unsupported syntax.
    pub(crate) fn parse(template: &str) -> Option<Self> {
        let expression = template.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
        Self::parse_steps(expression.strip_prefix('$').unwrap_or(expression))
    }

    fn parse_steps(mut text: &str) -> Option<Self> {
        let mut steps = Vec::new();
        while !text.is_empty() {
            if text.starts_with("..") {
                steps.push(Step::Descendants);
                text = &text[1..];
            }
            let (step, remainder) = match text.strip_prefix('[') {
                Some(rest) => {
                    let (subscript, remainder) = rest.split_once(']')?;
                    (Step::parse_subscript(subscript.trim())?, remainder)
                }
                None => Step::parse_key(text.strip_prefix('.')?)?,
            };
            steps.push(step);
            text = remainder;
        }
        (!steps.is_empty()).then_some(Self(steps))
    }

    pub(crate) fn select_values<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        self.0.iter().fold(vec![root], |values, step| {
            let mut selected: Vec<_> =
                values.into_iter().flat_map(|value| step.select_values(value)).collect();
            // Repeated `..` steps would otherwise multiply the same values.
            let mut seen = HashSet::new();
            selected.retain(|value| seen.insert(std::ptr::from_ref(*value)));
            selected
        })
    }
}

impl Step {
    /// The key at the start of `text`, in which `\.` is a dot, and the remainder of `text`.
    fn parse_key(text: &str) -> Option<(Self, &str)> {
        let mut separators = text.match_indices(['.', '[']).map(|(index, _)| index);
        let end = separators.find(|&index| !text[..index].ends_with('\\')).unwrap_or(text.len());
        let (key, remainder) = text.split_at(end);
        let is_plain = key.chars().all(|c| c.is_alphanumeric() || "-_/.\\".contains(c));
        match key {
            "*" => Some((Self::Wildcard, remainder)),
            _ if key.is_empty() || !is_plain => None,
            _ => Some((Self::Key(key.replace("\\.", ".")), remainder)),
        }
    }

    fn parse_subscript(text: &str) -> Option<Self> {
        if let Some(condition) = text.strip_prefix("?(@").and_then(|rest| rest.strip_suffix(')')) {
            let (path, expected) = condition.split_once("==")?;
            let expected = strip_quotes(expected.trim())?.to_owned();
            return Some(Self::Filter(JsonPath::parse_steps(path.trim())?, expected));
        }
        match (text, strip_quotes(text)) {
            ("*" | ":", _) => Some(Self::Wildcard),
            (_, Some(key)) => Some(Self::Key(key.to_owned())),
            (_, None) => text.parse().ok().map(Self::Index),
        }
    }

    fn select_values<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        match self {
            Self::Key(key) => Vec::from_iter(value.get(key)),
            Self::Index(index) => Vec::from_iter(value.get(index)),
            Self::Wildcard => iter_children(value).collect(),
            Self::Descendants => {
                let descendants = iter_children(value).flat_map(|child| self.select_values(child));
                descendants.chain([value]).collect()
            }
            Self::Filter(path, expected) => iter_children(value)
                .filter(|item| path.select_values(item).iter().any(|actual| *actual == expected))
                .collect(),
        }
    }
}

fn strip_quotes(text: &str) -> Option<&str> {
    ['\'', '"'].into_iter().find_map(|quote| {
        text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote))
    })
}

fn iter_children(value: &Value) -> impl Iterator<Item = &Value> {
    let values = value.as_object().into_iter().flat_map(|mapping| mapping.values());
    values.chain(value.as_array().into_iter().flatten())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn selects_by_key_index_wildcard_descent_and_filter() {
        let env = json!([{"name": "A", "value": "a"}, {"name": "B", "value": "b"}]);
        let object = json!({"spec": {"env": env, "x.y": "dotted"}});
        for (template, expected) in [
            ("{.spec.env[*].value}", &["a", "b"][..]),
            ("{$.spec.env[1]['value']}", &["b"]),
            ("{..value}", &["a", "b"]),
            (r#"{.spec.env[?(@.name=="B")].value}"#, &["b"]),
            (r"{.spec.x\.y}", &["dotted"]),
            ("{.spec.missing[*].value}", &[]),
        ] {
            assert_eq!(JsonPath::parse(template).unwrap().select_values(&object), expected);
        }
    }

    #[test]
    fn rejects_other_syntax() {
        for template in [".a", "{}", "{.a[}", "{.a}{.b}", "{.a[1:2]}", "{.a[?(@.b>1)]}", "{..}"] {
            assert!(JsonPath::parse(template).is_none(), "{template}");
        }
    }
}
