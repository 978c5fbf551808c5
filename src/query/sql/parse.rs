//! Makes a tree of a statement or a condition, and refuses whatever is no query.

use std::sync::LazyLock;

use datafusion::sql::sqlparser::ast::{Expr, Statement};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan};
use regex::Regex;

use crate::error::{Error, Result};
use crate::query::text::Text;

/// The error for a statement that would do more than read.
pub fn only_reads() -> Error {
    Error::usage("only a query is allowed, since SQL here does nothing but read the table")
        .hint("start with SELECT, WITH or EXPLAIN; --output saves an answer, and `ndkeep info` lists the variables")
}

/// Parses one query, or the `EXPLAIN` of one.
pub fn statement(text: &Text, tokens: Vec<TokenWithSpan>) -> Result<Statement> {
    use Keyword::{EXPLAIN, FROM, NoKeyword, SELECT, VALUES, WITH};
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let first = parser.peek_token();
    if first.token == Token::EOF {
        return Err(text.about(Error::usage("it is empty").hint("try SELECT source_file FROM datasets")));
    }
    if matches!(&first.token, Token::Word(word) if ![SELECT, WITH, VALUES, FROM, EXPLAIN, NoKeyword].contains(&word.keyword))
    {
        return Err(text.at(only_reads(), first.span.start));
    }
    let statement = parser.parse_statement().map_err(|error| syntax_error(text, error))?;
    let mut is_ended = false;
    while parser.consume_token(&Token::SemiColon) {
        is_ended = true;
    }
    if is_ended && parser.peek_token().token != Token::EOF {
        let error = Error::usage("a second statement follows the first").hint("ask one query at a time");
        return Err(text.at(error, parser.peek_token().span.start));
    }
    require_end(text, &parser, "statement")?;
    match &statement {
        Statement::Query(_) => Ok(statement),
        Statement::Explain { statement: explained, .. } if matches!(**explained, Statement::Query(_)) => Ok(statement),
        _ => Err(text.at(only_reads(), first.span.start)),
    }
}

/// Parses what may follow `WHERE`.
pub fn condition(text: &Text, tokens: Vec<TokenWithSpan>) -> Result<Expr> {
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let condition = parser.parse_expr().map_err(|error| syntax_error(text, error))?;
    require_end(text, &parser, "condition")?;
    Ok(condition)
}

const SYNTAX_HINT: &str = "look for a missing comma, bracket or word; text takes single quotes, and a name takes \
                           double quotes if it has special characters or is a word of SQL";

fn require_end(text: &Text, parser: &Parser, what: &str) -> Result<()> {
    match parser.peek_token() {
        TokenWithSpan { token: Token::EOF, .. } => Ok(()),
        TokenWithSpan { token, span } => {
            Err(text.at(Error::usage(format!("`{token}` follows the end of the {what}")).hint(SYNTAX_HINT), span.start))
        }
    }
}

/// The parser tells the place only within its message, and not at all at the end of the text.
fn syntax_error(text: &Text, error: ParserError) -> Error {
    static PLACE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)^(.*) at Line: (\d+), Column: (\d+)$").expect("valid"));
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        return text.about(Error::usage("it is nested too deeply").hint("give its parts names with WITH"));
    };
    let error = |cause: &str| Error::usage(format!("syntax error. {cause}")).hint(SYNTAX_HINT);
    match PLACE.captures(&message).map(|parts| parts.extract().1) {
        Some([cause, line, column]) => {
            text.at(error(cause), Location::new(line.parse().unwrap_or(0), column.parse().unwrap_or(0)))
        }
        None => text.at_end(error(&message.replace("found: EOF", "found the end"))),
    }
}
