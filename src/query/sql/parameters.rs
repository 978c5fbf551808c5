//! Puts values in the place of `$name`. They become tokens and never text, so they cannot change the statement.

use std::collections::BTreeMap;

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::query::text::Text;

/// The value of a parameter.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Parameter {
    Null,
    Flag(bool),
    Number(serde_json::Number),
    Infinity {
        is_negative: bool,
    },
    Text(String),
    /// In ISO 8601.
    Time(String),
    Microseconds(i64),
    /// For `IN ($name)`.
    List(Vec<Parameter>),
}

impl Parameter {
    /// A value from the command line. It is a number if it is written like one, which `007` is not.
    pub fn typed(text: &str) -> Self {
        let number = text.parse().ok().filter(|number: &serde_json::Number| {
            // More digits than an integer holds are an identifier.
            !number.is_f64() || text.contains(['.', 'e', 'E'])
        });
        number.map_or_else(|| Self::Text(text.into()), Self::Number)
    }

    fn tokens(&self) -> Vec<Token> {
        let keyword = Token::make_keyword;
        let quoted = |text: &str| Token::SingleQuotedString(text.into());
        match self {
            Self::Null => vec![keyword("NULL")],
            Self::Flag(flag) => vec![keyword(if *flag { "TRUE" } else { "FALSE" })],
            Self::Number(number) => match number.to_string().strip_prefix('-') {
                Some(digits) => vec![Token::LParen, Token::Minus, Token::Number(digits.into(), false), Token::RParen],
                None => vec![Token::Number(number.to_string(), false)],
            },
            Self::Infinity { is_negative } => {
                vec![keyword("DOUBLE"), quoted(if *is_negative { "-inf" } else { "inf" })]
            }
            Self::Text(text) => vec![quoted(text)],
            Self::Time(text) => vec![keyword("TIMESTAMP"), quoted(text)],
            Self::Microseconds(count) => vec![keyword("INTERVAL"), quoted(&format!("{count} microseconds"))],
            Self::List(items) if items.is_empty() => ["SELECT", "NULL", "WHERE", "FALSE"].map(keyword).into(),
            Self::List(items) => items.iter().map(Self::tokens).collect::<Vec<_>>().join(&Token::Comma),
        }
    }
}

/// The tokens of a text, with the value of each parameter in its place.
pub fn fill_in(text: &Text, parameters: &BTreeMap<String, Parameter>) -> Result<Vec<TokenWithSpan>> {
    let mut filled = Vec::new();
    for token in text.tokens()? {
        let Token::Placeholder(written) = &token.token else {
            filled.push(token);
            continue;
        };
        let name = written.trim_start_matches('$');
        let value = parameters.get(name).ok_or_else(|| {
            let error = Error::usage(format!("the parameter {written} has no value")).hint(
                "write it as $name, and give `ndkeep sql` its value with --param name=VALUE, or `params` in Python",
            );
            text.at(error.suggest(name, parameters.keys().map(String::as_str)), token.span.start)
        })?;
        filled.extend(value.tokens().into_iter().map(|value| TokenWithSpan::new(value, token.span)));
    }
    Ok(filled)
}
