//! Renders the user's Jinja templates as Ansible does, within limits on steps and output.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind, OutputSpan, OutputSpanKind, Template};

use super::filters::register_filters;
use super::guarded_lookups::{LOOKUP_FILTER, look_up_key, rewrite_guarded_lookups};
use super::secret_output::{collect_strings, list_strings};
use super::variables::TemplateVariables;
use crate::base::diagnostics::{Report, rules};
use crate::base::format::find_closest_match;
use crate::base::secret::register_secret;
use crate::base::template::create_jinja_environment;
use crate::base::text_file::{self, MAX_FILE_BYTES};
use crate::base::yaml::{Location, SourceFile};
use crate::model::kubernetes::names::sanitize_file_name;
use crate::model::kubernetes::object::ObjectOrigin;

rules! {
    TEMPLATE_ERROR = "template-error": "A template is not valid Jinja, uses an undefined variable, or exceeds the limits on steps and output.";
}

/// MiniJinja's fuel. A step is one instruction or 64 bytes of data, so this also bounds memory.
const MAX_STEPS: u64 = 4_000_000;

pub(super) struct RenderedTemplate {
    pub(super) source: Arc<SourceFile>,
    pub(super) origin: ObjectOrigin,
    /// Whether the output depends on a secret variable.
    pub(super) has_secret: bool,
    pub(super) included_paths: BTreeSet<PathBuf>,
}

struct TemplateOutput {
    text: String,
    spans: Vec<OutputSpan>,
}

/// Renders `source`, which includes other templates from `directory`. Output that derives from a
/// secret variable is registered for masking.
pub(super) fn render_template(
    source: &Arc<SourceFile>,
    directory: &Path,
    variables: &TemplateVariables,
    report: &mut Report,
) -> anyhow::Result<Option<RenderedTemplate>> {
    let included_paths = Arc::default();
    let environment = create_environment(&source.text, directory, Arc::clone(&included_paths))?;
    let text = rewrite_guarded_lookups(&source.text, environment.syntax());
    let template = match environment.template_from_named_str(&source.name, &text) {
        Ok(template) => template,
        Err(error) => {
            let help = "correct the Jinja syntax on this line";
            report_error(&error, describe_error(&error), help, source, report);
            return Ok(None);
        }
    };
    let output = match evaluate_template(&template, &variables.values) {
        Ok(output) => output,
        Err(error) => {
            let message = describe_without_secrets(&error, &template, variables);
            let help = suggest_fix(&error, &template, variables);
            report_error(&error, message, &help, source, report);
            return Ok(None);
        }
    };
    let has_secret = register_secret_output(&output, &template, variables, source);
    let line_numbers = map_output_lines(&output, &source.name);
    let included_paths = included_paths.lock().unwrap_or_else(PoisonError::into_inner).clone();
    Ok(Some(RenderedTemplate {
        source: SourceFile::new(&source.name, output.text),
        origin: ObjectOrigin::Template(source.clone(), line_numbers),
        has_secret,
        included_paths,
    }))
}

fn create_environment<'a>(
    template_text: &str,
    directory: &Path,
    included_paths: Arc<Mutex<BTreeSet<PathBuf>>>,
) -> anyhow::Result<Environment<'a>> {
    let mut environment = create_jinja_environment()?;
    let syntax = parse_syntax_header(template_text, environment.syntax())?;
    environment.set_syntax(syntax.clone());
    environment.set_debug(true);
    environment.set_fuel(Some(MAX_STEPS));
    register_filters(&mut environment);
    environment.add_filter(LOOKUP_FILTER, look_up_key);
    let directory = directory.to_owned();
    environment.set_loader(move |name| {
        let path = directory.join(name);
        if !path.is_file() {
            return Ok(None);
        }
        let text = text_file::read_text_file(&path)
            .map_err(|error| Error::new(ErrorKind::BadInclude, format!("{error:#}")))?;
        included_paths.lock().unwrap_or_else(PoisonError::into_inner).insert(path);
        Ok(Some(rewrite_guarded_lookups(&text, &syntax)))
    });
    Ok(environment)
}

/// Ansible sets `trim_blocks` but not `lstrip_blocks`, unless a `#jinja2:` first line overrides it.
fn parse_syntax_header(template_text: &str, base: &SyntaxConfig) -> Result<SyntaxConfig, Error> {
    let header = template_text.lines().next().and_then(|line| line.strip_prefix("#jinja2:"));
    let header = header.unwrap_or_default().to_lowercase().replace([' ', '"', '\''], "");
    base.to_builder()
        .lstrip_blocks(header.contains("lstrip_blocks:true"))
        .trim_blocks(!header.contains("trim_blocks:false"))
        .build()
}

fn evaluate_template(
    template: &Template,
    values: &serde_json::Value,
) -> Result<TemplateOutput, Error> {
    let (text, spans) = template.render_with_spans(Serde(values))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(ErrorKind::OutOfFuel.into());
    }
    Ok(TemplateOutput { text, spans })
}

/// Returns whether `output` depends on a secret; see `secret_output`. If the template fails with
/// decoys, as `from_json` may, all that it computed counts as secret.
fn register_secret_output(
    output: &TemplateOutput,
    template: &Template,
    variables: &TemplateVariables,
    source: &Arc<SourceFile>,
) -> bool {
    if !variables.has_secrets() {
        return false;
    }
    let mut public_fragments = match evaluate_template(template, &variables.decoy_values) {
        Ok(decoy_output) if decoy_output.text == output.text => return false,
        Ok(decoy_output) => list_fragments(&decoy_output),
        Err(_) => BTreeSet::new(),
    };
    collect_strings(&variables.decoy_values, &mut public_fragments);
    for fragment in list_fragments(output).difference(&public_fragments) {
        if !template.source().contains(fragment) {
            Location::from_line(source.clone(), 1).register_substituted_secret(fragment);
            register_secret(&sanitize_file_name(fragment));
        }
    }
    true
}

/// What a finding may quote: the result of each expression, and each YAML key and string.
fn list_fragments(output: &TemplateOutput) -> BTreeSet<String> {
    let expressions = output.spans.iter().filter(|span| span.kind() == OutputSpanKind::Expression);
    let mut fragments = list_strings(&output.text);
    fragments.extend(expressions.map(|span| output.text[span.output_range()].trim().to_owned()));
    fragments
}

/// The innermost error, which is in the included template if there is one.
fn get_root_cause(error: &Error) -> &Error {
    let causes = std::iter::successors(Some(error), |error| {
        std::error::Error::source(*error)?.downcast_ref::<Error>()
    });
    causes.last().unwrap_or(error)
}

fn describe_error(error: &Error) -> String {
    let cause = get_root_cause(error);
    match (cause.kind(), cause.detail()) {
        (ErrorKind::OutOfFuel, _) => format!(
            "the template exceeds the limit of {MAX_STEPS} steps or {} MiB of output",
            MAX_FILE_BYTES >> 20
        ),
        (ErrorKind::UndefinedError, Some(detail)) => detail.to_owned(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    }
}

/// A description that changes when the secrets do may quote one, so only its kind is shown.
fn describe_without_secrets(
    error: &Error,
    template: &Template,
    variables: &TemplateVariables,
) -> String {
    let description = describe_error(error);
    let cause = get_root_cause(error);
    let kind = cause.kind();
    // MiniJinja does not know the name of an undefined value that a filter rejects.
    if kind == ErrorKind::UndefinedError && cause.detail().is_none() {
        let names = list_undefined_names(error, template, variables);
        return names.first().map_or(description, |name| format!("`{name}` is undefined"));
    }
    // These are described by the template's own text.
    let is_static =
        matches!(kind, ErrorKind::OutOfFuel | ErrorKind::SyntaxError | ErrorKind::UndefinedError);
    if is_static || !variables.has_secrets() {
        return description;
    }
    match evaluate_template(template, &variables.decoy_values) {
        Err(decoy_error) if describe_error(&decoy_error) == description => description,
        _ => format!("{kind} (details are omitted because they depend on a secret variable)"),
    }
}

fn suggest_fix(error: &Error, template: &Template, variables: &TemplateVariables) -> String {
    let help = match get_root_cause(error).kind() {
        ErrorKind::UndefinedError => {
            let names = list_undefined_names(error, template, variables);
            match names.iter().find_map(|name| find_closest_match(name, variables.iter_names())) {
                Some(suggestion) => return format!("did you mean `{suggestion}`?"),
                None => "define it under `variables:`, or add `| default(...)`",
            }
        }
        ErrorKind::OutOfFuel => "check the bounds of its loops, or split it into several files",
        ErrorKind::UnknownFilter | ErrorKind::UnknownFunction | ErrorKind::UnknownTest => {
            "use Jinja's built-ins or a supported Ansible filter; Ansible plugins are unavailable"
        }
        ErrorKind::TemplateNotFound => "give the path relative to the template's directory",
        _ => "check the expression on this line and the types of its variables",
    };
    help.to_owned()
}

/// The names on the line of `error` that neither the template nor `variables` defines.
fn list_undefined_names(
    error: &Error,
    template: &Template,
    variables: &TemplateVariables,
) -> BTreeSet<String> {
    let line_index = error.line().unwrap_or(1).saturating_sub(1);
    let line = template.source().lines().nth(line_index).unwrap_or_default();
    let names = template.undeclared_variables(false).into_iter();
    names.filter(|name| line.contains(name) && variables.values.get(name).is_none()).collect()
}

fn report_error(
    error: &Error,
    mut message: String,
    help: &str,
    source: &Arc<SourceFile>,
    report: &mut Report,
) {
    let cause = get_root_cause(error);
    if let Some((name, line_number)) = cause.name().zip(cause.line())
        && name != source.name
    {
        message = format!("{message} (in {name}, line {line_number})");
    }
    let location = Location::from_line(source.clone(), error.line().unwrap_or(1));
    report.add_error(&TEMPLATE_ERROR, location, message, help);
}

/// For each output line, the line of `template_name` that it starts on. Output of an included
/// template maps to the line of the `include`.
fn map_output_lines(output: &TemplateOutput, template_name: &str) -> Arc<[usize]> {
    let mut line_numbers = Vec::new();
    let mut template_line = 1;
    let mut is_line_start = true;
    for span in &output.spans {
        let is_in_template = span.name() == template_name;
        if is_in_template {
            template_line = span.line();
        }
        for segment in output.text[span.output_range()].split_inclusive('\n') {
            if is_line_start {
                line_numbers.push(template_line);
            }
            is_line_start = segment.ends_with('\n');
            if is_line_start && is_in_template && span.kind() == OutputSpanKind::Raw {
                template_line += 1;
            }
        }
    }
    line_numbers.into()
}
