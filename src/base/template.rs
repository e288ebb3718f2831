//! Renders the text templates in `templates/`.

use anyhow::{Context, Result};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::Serialize;

/// Embeds `templates/PATH`.
macro_rules! template {
    ($path:literal) => {
        $crate::base::template::Template {
            name: $path,
            source: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/templates/", $path)),
        }
    };
}
pub(crate) use template;

#[derive(Clone, Copy)]
pub(crate) struct Template {
    pub name: &'static str,
    pub source: &'static str,
}

impl Template {
    pub(crate) fn render(self, context: impl Serialize) -> Result<String> {
        CompiledTemplate::new(self)?.render(&context)
    }
}

/// A parsed template, for rendering many times and on any thread.
pub(crate) struct CompiledTemplate {
    name: &'static str,
    environment: Environment<'static>,
}

impl CompiledTemplate {
    pub(crate) fn new(template: Template) -> Result<Self> {
        let mut environment = create_jinja_environment()?;
        environment.add_template(template.name, template.source)?;
        Ok(Self { name: template.name, environment })
    }

    pub(crate) fn render(&self, context: &impl Serialize) -> Result<String> {
        let rendered = self.environment.get_template(self.name)?.render(Serde(context));
        rendered.with_context(|| format!("rendering {}", self.name))
    }
}

/// Jinja with undefined names as errors, block tags that leave no blank lines, and the `sh` filter.
pub(crate) fn create_jinja_environment<'a>() -> Result<Environment<'a>> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_syntax(
        SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .keep_trailing_newline(true)
            .build()?,
    );
    environment.add_filter("sh", |argument: String| quote_shell_argument(&argument));
    Ok(environment)
}

/// Quotes `argument` for a POSIX shell, where it needs quoting.
pub(crate) fn quote_shell_argument(argument: &str) -> String {
    let is_safe = |next: char| next.is_ascii_alphanumeric() || "_-./:=@,+%".contains(next);
    if !argument.is_empty() && argument.chars().all(is_safe) {
        argument.to_owned()
    } else {
        format!("'{}'", argument.replace('\'', r"'\''"))
    }
}
