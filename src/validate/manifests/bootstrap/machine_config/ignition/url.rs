//! URLs as Ignition parses them, with Go's `net/url` and vincent-petithory/dataurl. Both accept
//! and reject other strings than the `url` crate does.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use regex::Regex;

/// Go's decoder requires padding but ignores the unused bits of the last symbol.
const GO_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

/// Returns the lowercase scheme, or `None` if `url` has none or is malformed.
pub(super) fn parse_url_scheme(url: &str) -> Option<String> {
    let (url, fragment) = url.split_once('#').unwrap_or((url, ""));
    let (scheme, remainder) = url.split_once(':')?;
    let (hierarchy, _query) = remainder.split_once('?').unwrap_or((remainder, ""));
    let authority = hierarchy.strip_prefix("//").and_then(|rest| rest.split('/').next());
    let is_valid = !url.contains(|character: char| character.is_ascii_control())
        && has_valid_escapes(fragment)
        && (!hierarchy.starts_with('/') || has_valid_escapes(hierarchy))
        && authority.is_none_or(is_valid_authority);
    is_valid.then(|| scheme.to_ascii_lowercase())
}

fn is_valid_authority(authority: &str) -> bool {
    let (user_info, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let after_address = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.rsplit_once(']').map(|(_, suffix)| suffix),
        None => Some(host.rfind(':').map_or("", |index| &host[index..])),
    };
    let has_valid_port = after_address.is_some_and(|suffix| {
        let port = suffix.strip_prefix(':');
        port.map_or(suffix.is_empty(), |port| port.bytes().all(|byte| byte.is_ascii_digit()))
    });
    has_valid_port
        && !host.contains([' ', '\\', '^', '`', '{', '|', '}'])
        && user_info.chars().all(|character| {
            character.is_ascii_alphanumeric() || "-._:~!$&'()*+,;=%@".contains(character)
        })
}

fn has_valid_escapes(text: &str) -> bool {
    text.split('%').skip(1).all(|escaped| {
        escaped.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    })
}

/// Decodes a `data:` URL. The error describes the defect without quoting the data.
pub(crate) fn decode_data_url(url: &str) -> Result<Vec<u8>, &'static str> {
    static HEADER: LazyLock<Regex> = LazyLock::new(|| {
        let token = r"[!#-'*+.0-9A-Z^-~-]";
        let media_type = "[xX]-|text|image|audio|video|application|message|multipart";
        let quoted = r#""(?:[ !#-\[\]-~]|\\["\\])*""#;
        let parameter = format!(";{token}+=(?:{token}+|{quoted})");
        let header = format!("^data:(?:(?:{media_type}){token}*/{token}*)?(?:{parameter})*");
        Regex::new(&format!("{header}(?:;base64)?,")).expect("the pattern is valid")
    });
    let header = HEADER.find(url).ok_or("it does not start with `data:[TYPE][;base64],`")?;
    let data = &url[header.end()..];
    if header.as_str().ends_with(";base64,") {
        return GO_BASE64.decode(data).map_err(|_| "its data is not padded base64 on one line");
    }
    if !data.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>#\"{}|\\^[]`".contains(&byte)) {
        return Err("its data has a space or another character that must be percent-encoded");
    }
    if !has_valid_escapes(data) {
        return Err("its data has a `%` that two hexadecimal digits do not follow");
    }
    Ok(percent_encoding::percent_decode_str(data).collect())
}
