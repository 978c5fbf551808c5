//! Parses conditions on datasets, in which only backticks quote a name, and finds the names in them.

use std::ops::{ControlFlow, Range};

use arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use datafusion::sql::sqlparser::ast::{AccessExpr, Expr, Ident, Subscript, Value, visit_expressions};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};
use ndkeep_decode::cf::parse_instant;

use crate::error::{Error, Result};

/// The length of the longest condition or query.
pub const MAX_BYTES: usize = 1 << 20;
/// Each operator deepens the tree that is walked recursively.
const MAX_OPERATORS: usize = 2000;

/// Generic SQL, in which only backticks quote a name.
#[derive(Debug)]
struct Backticks;

impl Dialect for Backticks {
    fn dialect(&self) -> std::any::TypeId {
        GenericDialect.dialect()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        GenericDialect.is_identifier_part(character)
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }
}

/// Refuses a condition that cannot be parsed, without looking at the names in it.
pub fn check_syntax(text: &str) -> Result<()> {
    parse(text, |_| false).map(drop)
}

/// Parses a condition, and refuses the usual slips. `is_name` says which texts in double quotes were surely meant as
/// names.
pub fn parse(text: &str, is_name: impl Fn(&str) -> bool) -> Result<Expr> {
    let invalid = |cause: &dyn std::fmt::Display| {
        Error::usage(cause.to_string().replace("sql parser error: ", ""))
            .hint("put text in single quotes, and names with special characters in backticks")
    };
    refuse_long_text(text)?;
    let tokens = Tokenizer::new(&Backticks, text).tokenize_with_location().map_err(|error| invalid(&error))?;
    refuse_index_zero(&tokens)?;
    if tokens.iter().any(|token| token.token == Token::Caret) {
        return Err(no_caret());
    }
    refuse_quoted_names(&tokens, is_name)?;
    refuse_too_many_operators(&tokens)?;
    let mut parser = Parser::new(&Backticks).with_tokens_with_locations(tokens);
    let condition = parser.parse_expr().map_err(|error| invalid(&error))?;
    match (parser.peek_token().token, unreadable_literal(&condition)) {
        (Token::EOF, None) => Ok(condition),
        (Token::EOF, Some(literal)) => Err(invalid(&format_args!("`{literal}` is not a value or a name"))),
        (rest, _) => Err(invalid(&format_args!("`{rest}` follows the end of the condition"))),
    }
}

/// Refuses a condition or a query past [`MAX_BYTES`].
pub fn refuse_long_text(text: &str) -> Result<()> {
    if text.len() > MAX_BYTES {
        return Err(Error::usage(format!("it is longer than {MAX_BYTES} bytes")).hint("divide it"));
    }
    Ok(())
}

/// Refuses `[0]`, which users of Python write for the first item.
pub fn refuse_index_zero(tokens: &[TokenWithSpan]) -> Result<()> {
    let tokens = tokens.iter().map(|token| &token.token);
    let words: Vec<&Token> = tokens.filter(|token| !matches!(token, Token::Whitespace(_))).collect();
    for four in words.windows(4) {
        if let [Token::Word(_), Token::LBracket, Token::Number(index, _), Token::RBracket] = four
            && index == "0"
        {
            return Err(
                Error::usage("[0] is always null, because SQL counts from 1").hint("write [1] for the first value")
            );
        }
    }
    Ok(())
}

/// The error for `^`, which DataFusion would take for XOR, even between floats.
pub fn no_caret() -> Error {
    Error::usage("`^` is not an operator here").hint("write power(x, 2) for a power, and (x XOR y) for bits")
}

fn refuse_quoted_names(tokens: &[TokenWithSpan], is_name: impl Fn(&str) -> bool) -> Result<()> {
    for token in tokens {
        if let Token::DoubleQuotedString(name) = &token.token
            && is_name(name)
        {
            return Err(Error::usage(format!("\"{name}\" in double quotes is a text, not the name {name}"))
                .hint(format!("write `{name}` in backticks for the name, or '{name}' for the text")));
        }
    }
    Ok(())
}

/// Refuses SQL whose tree could overflow the stack.
pub fn refuse_too_many_operators(tokens: &[TokenWithSpan]) -> Result<()> {
    let is_operator = |token: &&TokenWithSpan| match &token.token {
        Token::Word(word) => word.keyword != Keyword::NoKeyword && word.keyword != Keyword::VALUES,
        Token::Whitespace(_) | Token::Number(..) | Token::SingleQuotedString(_) | Token::Comma | Token::Period => false,
        _ => true,
    };
    if tokens.iter().filter(is_operator).count() > MAX_OPERATORS {
        let message = format!("it has more than {MAX_OPERATORS} operators, brackets and keywords");
        return Err(Error::usage(message).hint("write a list of values with IN"));
    }
    Ok(())
}

/// A placeholder such as `$NAME`, which nothing fills in, or a rare spelling of text.
fn unreadable_literal(condition: &Expr) -> Option<Value> {
    let search = visit_expressions(condition, |expr| match expr {
        Expr::Value(literal) => match &literal.value {
            Value::Number(..) | Value::Boolean(_) | Value::Null | Value::HexStringLiteral(_) => {
                ControlFlow::Continue(())
            }
            Value::SingleQuotedString(_) | Value::DoubleQuotedString(_) => ControlFlow::Continue(()),
            other => ControlFlow::Break(other.clone()),
        },
        _ => ControlFlow::Continue(()),
    });
    search.break_value()
}

/// The nanoseconds since 1970 of a time in a condition. Every kind of condition reads times through this.
pub fn instant(text: &str) -> Option<i128> {
    parse_instant(text).or_else(|| string_to_timestamp_nanos(text).ok().map(i128::from))
}

/// A dotted name in a condition.
pub struct Reference {
    pub parts: Vec<String>,
    /// Whether it is only asked if it is null.
    pub is_null_test: bool,
    pub(in crate::table) bytes: Range<usize>,
}

/// The names along a path, and where the path stands. An index ends it.
pub fn path(expr: &Expr) -> Option<(Vec<String>, Span)> {
    let of = |names: &[Ident]| {
        (names.iter().map(|name| name.value.clone()).collect(), Span::union_iter(names.iter().map(|name| name.span)))
    };
    match expr {
        Expr::Identifier(name) => Some(of(std::slice::from_ref(name))),
        Expr::CompoundIdentifier(names) => Some(of(names)),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let (mut parts, mut span) = path(root)?;
            for access in access_chain {
                let (more, place) = match access {
                    AccessExpr::Dot(name @ (Expr::Identifier(_) | Expr::CompoundIdentifier(_))) => path(name)?,
                    AccessExpr::Subscript(Subscript::Index { index: Expr::Value(key) }) => match &key.value {
                        // The span takes in the closing bracket.
                        Value::SingleQuotedString(name) => (
                            vec![name.clone()],
                            Span::new(key.span.start, Location::new(key.span.end.line, key.span.end.column + 1)),
                        ),
                        _ => break,
                    },
                    _ => break,
                };
                parts.extend(more);
                span = span.union(&place);
            }
            Some((parts, span))
        }
        _ => None,
    }
}

/// The text with a stand-in in place of each of its references.
pub fn with_stand_ins(text: &str, references: &[Reference], stand_ins: &[impl AsRef<str>]) -> String {
    let mut rewritten = String::new();
    let mut copied = 0;
    for (reference, stand_in) in references.iter().zip(stand_ins) {
        rewritten += &text[copied..reference.bytes.start];
        rewritten += &format!(" {}", stand_in.as_ref());
        copied = reference.bytes.end;
    }
    rewritten + &text[copied..]
}

/// Finds the dotted names in a condition, in the order of the text.
pub fn references(text: &str, condition: &Expr) -> Vec<Reference> {
    let offset = |at: Location| {
        let line: usize = text.split_inclusive('\n').take(at.line as usize - 1).map(str::len).sum();
        text[line..].char_indices().nth(at.column as usize - 1).map_or(text.len(), |(within, _)| line + within)
    };
    let mut found: Vec<Reference> = Vec::new();
    let _ = visit_expressions(condition, |expr| {
        let (expr, is_null_test) = match expr {
            Expr::IsNull(tested) | Expr::IsNotNull(tested) => (tested.as_ref(), true),
            other => (other, false),
        };
        if let Some((parts, span)) = path(expr).filter(|(_, span)| span.start.line > 0) {
            let bytes = offset(span.start)..offset(span.end);
            // The names within a path are visited again after it.
            if found.iter().all(|known| !known.bytes.contains(&bytes.start)) {
                found.push(Reference { parts, is_null_test, bytes });
            }
        }
        ControlFlow::<()>::Continue(())
    });
    found.sort_by_key(|reference| reference.bytes.start);
    found
}
