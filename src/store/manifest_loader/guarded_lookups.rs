//! Ansible's chainable undefined values.
//!
//! In Ansible, `a.b | default(c)` and `a.b is defined` work even if `a` is undefined, while any
//! other use of an undefined value is an error. MiniJinja has no mode with both properties. So in
//! its strict mode, each lookup before such a guard is compiled as a filter that passes undefined
//! values through: `a|_lookup("b") | default(c)`. The rewrite works on MiniJinja's own tokens, is
//! applied once to every template, and keeps line numbers.

use std::ops::Range;

use minijinja::machinery::{Span, Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Error, Value};

pub(super) const LOOKUP_FILTER: &str = "_lookup";
/// After these, `[` opens a list and not a subscript.
const OPERATOR_KEYWORDS: [&str; 8] = ["and", "or", "not", "in", "is", "if", "elif", "else"];

pub(super) fn look_up_key(parent: &Value, key: &Value) -> Result<Value, Error> {
    if parent.is_undefined() { Ok(Value::UNDEFINED) } else { parent.get_item(key) }
}

/// A template with a syntax error is returned unchanged from that error on.
pub(super) fn rewrite_guarded_lookups(source: &str, syntax: &SyntaxConfig) -> String {
    let (tokens, spans): (Vec<_>, Vec<_>) =
        tokenize(source, false, syntax.clone()).map_while(Result::ok).unzip();
    let mut edits = Vec::new();
    for index in (0..tokens.len()).filter(|index| starts_with_guard(&tokens[*index..])) {
        collect_lookup_edits(&tokens[..index], &spans, &mut edits);
    }
    edits.sort_by_key(|(range, _)| range.start);
    let mut rewritten = source.to_owned();
    for (range, replacement) in edits.into_iter().rev() {
        rewritten.replace_range(range, &replacement);
    }
    rewritten
}

fn starts_with_guard(tokens: &[Token]) -> bool {
    use Token::{Ident, Pipe};
    matches!(
        tokens,
        [Pipe, Ident("default" | "d"), ..]
            | [Ident("is"), Ident("defined" | "undefined"), ..]
            | [Ident("is"), Ident("not"), Ident("defined" | "undefined"), ..]
    )
}

/// Adds the edits for the chain of `.name` and `[key]` lookups that `tokens` ends with.
fn collect_lookup_edits(
    mut tokens: &[Token],
    spans: &[Span],
    edits: &mut Vec<(Range<usize>, String)>,
) {
    while let Some(start) = find_last_lookup(tokens) {
        let last = tokens.len() - 1;
        let closing = match &tokens[last] {
            Token::Ident(name) => format!("{name:?})"),
            Token::Int(index) => format!("{index})"),
            _ => ")".to_owned(),
        };
        edits.push((get_byte_range(spans[start]), format!("|{LOOKUP_FILTER}(")));
        edits.push((get_byte_range(spans[last]), closing));
        tokens = &tokens[..start];
    }
}

/// The index of the `.` or `[` of the lookup that `tokens` ends with.
fn find_last_lookup(tokens: &[Token]) -> Option<usize> {
    if let [before @ .., Token::Dot, Token::Ident(_) | Token::Int(_)] = tokens {
        return Some(before.len());
    }
    let [before @ .., Token::BracketClose] = tokens else { return None };
    let mut depth = 0;
    for (index, token) in before.iter().enumerate().rev() {
        match token {
            Token::BracketOpen if depth == 0 => {
                return ends_with_operand(&before[..index]).then_some(index);
            }
            // A slice or a tuple.
            Token::Colon | Token::Comma if depth == 0 => return None,
            Token::BracketClose | Token::ParenClose | Token::BraceClose => depth += 1,
            Token::BracketOpen | Token::ParenOpen | Token::BraceOpen => depth -= 1,
            _ => {}
        }
    }
    None
}

fn ends_with_operand(tokens: &[Token]) -> bool {
    match tokens {
        [.., Token::BlockStart, Token::Ident(_)] => false,
        [.., Token::Ident(name)] => !OPERATOR_KEYWORDS.contains(name),
        [.., Token::BracketClose | Token::ParenClose] => true,
        _ => false,
    }
}

fn get_byte_range(span: Span) -> Range<usize> {
    span.start_offset as usize..span.end_offset as usize
}
