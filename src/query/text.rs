//! The text of a statement or a condition, for errors that point into it.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use crate::error::{Error, Result};
use crate::table::sql;

/// SQL as the user wrote it.
pub struct Text {
    /// What errors call it.
    label: &'static str,
    sql: String,
}

impl Text {
    pub fn new(label: &'static str, sql: &str) -> Self {
        Self { label, sql: sql.trim_start_matches('\u{feff}').into() }
    }

    /// Refuses text that is past the limits, or has an open quote.
    pub fn tokens(&self) -> Result<Vec<TokenWithSpan>> {
        sql::refuse_long_text(&self.sql).map_err(|error| self.about(error))?;
        let tokens = Tokenizer::new(&GenericDialect, &self.sql).tokenize_with_location().map_err(|error| {
            self.at(Error::usage(error.message).hint("close each quote, and double one within text"), error.location)
        })?;
        sql::refuse_index_zero(&tokens).map_err(|error| self.about(error))?;
        if let Some(caret) = tokens.iter().find(|token| token.token == Token::Caret) {
            return Err(self.at(sql::no_caret(), caret.span.start));
        }
        sql::refuse_too_many_operators(&tokens).map_err(|error| self.about(error))?;
        Ok(tokens)
    }

    /// Marks an error as being about this text, at no place in it.
    pub fn about(&self, error: Error) -> Error {
        error.context(self.label)
    }

    /// Points an error at a place.
    pub fn at(&self, error: Error, place: Location) -> Error {
        let (line, column) = (place.line as usize, place.column as usize);
        match self.sql.lines().nth(line.wrapping_sub(1)) {
            Some(typed) => error.context(format_args!("{}:{line}:{column}", self.label)).excerpt(typed, line, column),
            None => self.about(error),
        }
    }

    /// Points an error behind the last word.
    pub fn at_end(&self, error: Error) -> Error {
        let lines = self.sql.trim_end().lines();
        let column = lines.clone().next_back().map_or(0, |line| line.chars().count()) + 1;
        self.at(error, Location::new(lines.count() as u64, column as u64))
    }

    /// Points an error at the first use of a name, if there is any.
    pub fn at_name(&self, error: Error, name: &str) -> Error {
        self.at_first(error, |token| match token {
            Token::Word(word) => word.value == name,
            Token::SingleQuotedString(text) => text == name,
            _ => false,
        })
    }

    /// The same for a keyword or a function, in any letter case.
    pub fn at_word(&self, error: Error, word: &str) -> Error {
        self.at_first(error, |token| matches!(token, Token::Word(found) if found.value.eq_ignore_ascii_case(word)))
    }

    fn at_first(&self, error: Error, is_meant: impl Fn(&Token) -> bool) -> Error {
        match self.tokens().unwrap_or_default().into_iter().find(|token| is_meant(&token.token)) {
            Some(token) => self.at(error, token.span.start),
            None => self.about(error),
        }
    }
}
