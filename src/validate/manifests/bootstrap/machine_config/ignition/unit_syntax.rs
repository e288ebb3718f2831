//! The syntax that Ignition requires of unit files, which is stricter than systemd's own.
//!
//! Source: `unit/deserialize.go` of coreos/go-systemd, as vendored in coreos/ignition 7086719b7.

const MAX_LINE_LENGTH: usize = 2048;
/// The size of Go's `bufio.Reader`. The lexer measures a line only if enough of it is buffered.
const BUFFER_SIZE: usize = 4096;

/// A syntax error. `problem` never quotes the unit, which may contain a secret.
pub(super) struct UnitSyntaxError {
    pub(super) line_number: usize,
    pub(super) problem: &'static str,
}

pub(super) fn check_unit_syntax(contents: &str) -> Result<(), UnitSyntaxError> {
    let mut lexer = UnitLexer { contents, offset: 0, token_start: 0, buffer_end: 0 };
    lexer.scan_unit().map_err(|problem| {
        let line_number = contents[..lexer.token_start].matches('\n').count() + 1;
        UnitSyntaxError { line_number, problem }
    })
}

struct UnitLexer<'a> {
    contents: &'a str,
    offset: usize,
    token_start: usize,
    buffer_end: usize,
}

impl<'a> UnitLexer<'a> {
    fn scan_unit(&mut self) -> Result<(), &'static str> {
        let mut is_in_section = false;
        loop {
            self.token_start = self.offset;
            self.check_line_length()?;
            match self.read_character() {
                None => return Ok(()),
                Some('[') => {
                    self.scan_section_header()?;
                    is_in_section = true;
                }
                Some('#' | ';') => self.scan_comment()?,
                Some(character) if is_in_section && !character.is_whitespace() => {
                    self.offset = self.token_start;
                    self.scan_option()?;
                }
                Some(_) => {}
            }
        }
    }

    fn scan_section_header(&mut self) -> Result<(), &'static str> {
        self.check_line_length()?;
        if !self.read_through(']').ends_with(']') {
            return Err("the section header has no closing `]`");
        }
        self.check_line_length()?;
        if !self.read_line().trim().is_empty() {
            return Err("text follows the section header");
        }
        Ok(())
    }

    fn scan_comment(&mut self) -> Result<(), &'static str> {
        self.check_line_length()?;
        loop {
            let line = self.read_line();
            if !line.strip_suffix(' ').unwrap_or(line).ends_with('\\') {
                return Ok(());
            }
        }
    }

    fn scan_option(&mut self) -> Result<(), &'static str> {
        loop {
            match self.read_character() {
                Some('=') => break,
                None | Some('\n' | '\r') => return Err("the line is not a `Key=value` assignment"),
                Some(_) => {}
            }
        }
        loop {
            self.check_line_length()?;
            if !self.read_line().ends_with('\\') {
                return Ok(());
            }
        }
    }

    fn check_line_length(&self) -> Result<(), &'static str> {
        let buffered = &self.contents.as_bytes()[self.offset..self.buffer_end];
        match buffered.get(..MAX_LINE_LENGTH) {
            Some(bytes) if !bytes.iter().any(|byte| matches!(byte, b'\r' | b'\n')) => {
                Err("the line is longer than 2048 bytes")
            }
            _ => Ok(()),
        }
    }

    fn read_character(&mut self) -> Option<char> {
        let character = self.contents[self.offset..].chars().next()?;
        self.advance_by(character.len_utf8());
        Some(character)
    }

    /// Keeps the `\r` of a CRLF line ending, as the upstream lexer does.
    fn read_line(&mut self) -> &'a str {
        let line = self.read_through('\n');
        let line = line.strip_suffix('\r').unwrap_or(line);
        line.strip_suffix('\n').unwrap_or(line)
    }

    fn read_through(&mut self, delimiter: char) -> &'a str {
        let remainder = &self.contents[self.offset..];
        let text = remainder.split_inclusive(delimiter).next().unwrap_or_default();
        self.advance_by(text.len());
        text
    }

    /// A read past the buffer refills it from the start of that read, in whole buffers.
    fn advance_by(&mut self, length: usize) {
        if self.offset + length > self.buffer_end {
            let buffer_end = self.offset + length.next_multiple_of(BUFFER_SIZE);
            self.buffer_end = buffer_end.min(self.contents.len());
        }
        self.offset += length;
    }
}
