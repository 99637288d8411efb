//! The one place where users' SQL is parsed, so that its limits hold for `fit`, `apply` and `export` alike.
//!
//! This crate knows neither columns nor types. It is a part of the `levelset` program, not a stable API.

mod dialect;

use std::ops::ControlFlow;

use sqlparser::{
    ast::{Expr, Query, Visit, Visitor},
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Token, TokenWithSpan, Tokenizer, Word},
};

use crate::dialect::Metered;

/// The longest expression, in bytes.
pub const MAX_BYTES: usize = 1 << 16;

/// How deep brackets, calls, prefix operators and types may lie inside each other.
const MAX_NESTING: usize = 50;

/// The height of the syntax tree, in which `a + b + c` has a level for each operator.
const MAX_HEIGHT: usize = 256;
/// How often a query may say `SELECT` or `JOIN`. Each is a level of its plan.
const MAX_RELATIONS: usize = 100;
const RELATIONS: [Keyword; 2] = [Keyword::SELECT, Keyword::JOIN];

/// Why a text was not parsed. All but `Invalid` are limits.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SyntaxError {
    #[error(transparent)]
    Invalid(#[from] ParserError),
    #[error("an expression may have at most {MAX_BYTES} bytes")]
    TooLong,
    #[error("an expression may nest {MAX_NESTING} deep in brackets, calls and types")]
    TooDeep,
    #[error("an expression may nest {MAX_HEIGHT} deep in operators; use IN for long lists")]
    TooHigh,
    #[error("it nests too deep to be parsed; look for a mistake in its innermost part")]
    TooAmbiguous,
    #[error("a query may say SELECT and JOIN {MAX_RELATIONS} times")]
    TooManyRelations,
}

/// Parses one expression in DataFusion's default dialect, in time and stack that its length bounds.
pub fn parse_expression(sql: &str) -> Result<Expr, SyntaxError> {
    parse(sql, |_| {}, |parser| parser.parse_expr())
}

/// Parses one query within the same limits. It is never a statement, so it cannot write. `respell` may change each
/// name and keyword.
pub fn parse_query(sql: &str, respell: impl FnMut(&mut Word)) -> Result<Box<Query>, SyntaxError> {
    parse(sql, respell, |parser| parser.parse_query().inspect(|_| _ = parser.consume_token(&Token::SemiColon)))
}

fn parse<T: Visit>(
    sql: &str,
    mut respell: impl FnMut(&mut Word),
    rule: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T, SyntaxError> {
    if sql.len() > MAX_BYTES {
        return Err(SyntaxError::TooLong);
    }
    let dialect = Metered::new(sql.len());
    let mut tokens = Tokenizer::new(&dialect, sql).tokenize_with_location().map_err(ParserError::from)?;
    check_brackets(&tokens)?;
    let mut relations = 0;
    for token in &mut tokens {
        if let Token::Word(word) = &mut token.token {
            relations += usize::from(word.quote_style.is_none() && RELATIONS.contains(&word.keyword));
            respell(word);
        }
    }
    if relations > MAX_RELATIONS {
        return Err(SyntaxError::TooManyRelations);
    }
    let mut parser = Parser::new(&dialect).with_recursion_limit(MAX_HEIGHT).with_tokens_with_locations(tokens);
    let parsed = rule(&mut parser).and_then(|parsed| parser.expect_token(&Token::EOF).map(|_| parsed));
    let parsed = match (dialect.exceeded(), parsed) {
        // The parser may have swallowed the limit's error and tried another reading.
        (Some(limit), _) => return Err(limit),
        (None, Err(ParserError::RecursionLimitExceeded)) => return Err(SyntaxError::TooDeep),
        (None, parsed) => parsed?,
    };
    parsed.visit(&mut Height(0)).break_value().map_or(Ok(parsed), Err)
}

/// The parser recurses into types, such as `ARRAY<ARRAY<…>>` and `INT[][]…`, without any limit of its own.
fn check_brackets(tokens: &[TokenWithSpan]) -> Result<(), SyntaxError> {
    let (mut brackets, mut angles, mut suffixes) = (0usize, 0usize, 0);
    let mut previous = &Token::EOF;
    for token in tokens.iter().map(|token| &token.token).filter(|token| !matches!(token, Token::Whitespace(_))) {
        let is_after_type =
            matches!(previous, Token::Word(word) if [Keyword::ARRAY, Keyword::STRUCT].contains(&word.keyword));
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => brackets += 1,
            Token::RParen | Token::RBracket | Token::RBrace => brackets = brackets.saturating_sub(1),
            Token::Lt if is_after_type => angles += 1,
            Token::Gt => angles = angles.saturating_sub(1),
            Token::ShiftRight => angles = angles.saturating_sub(2),
            _ => {}
        }
        suffixes = match token {
            Token::LBracket => suffixes + 1,
            Token::RBracket | Token::Number(..) => suffixes,
            _ => 0,
        };
        if (brackets + angles).max(suffixes) > MAX_NESTING {
            return Err(SyntaxError::TooDeep);
        }
        previous = token;
    }
    Ok(())
}

/// The number of expressions that the visit is inside.
struct Height(usize);

impl Visitor for Height {
    type Break = SyntaxError;

    fn pre_visit_expr(&mut self, node: &Expr) -> ControlFlow<SyntaxError> {
        self.0 += 1;
        match node {
            _ if self.0 > MAX_HEIGHT => ControlFlow::Break(SyntaxError::TooHigh),
            // These are flat here, and nested once they are planned.
            Expr::CompoundIdentifier(path) if path.len() > MAX_NESTING => ControlFlow::Break(SyntaxError::TooDeep),
            Expr::CompoundFieldAccess { access_chain, .. } if access_chain.len() > MAX_NESTING => {
                ControlFlow::Break(SyntaxError::TooDeep)
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<SyntaxError> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}
