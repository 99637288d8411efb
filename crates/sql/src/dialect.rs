//! sqlparser's generic dialect, with a bound on the parser's work.

use std::{
    any::TypeId,
    cell::{Cell, OnceCell},
};

use sqlparser::{
    ast::Expr,
    dialect::{Dialect, GenericDialect},
    parser::{Parser, ParserError},
};

use crate::{MAX_NESTING, SyntaxError};

/// Counts the operands that the parser begins, and how deep they lie.
///
/// Where `NOT (…)` or `CAST(…)` fails to parse, the parser reads it again as a function call, so each level around a
/// mistake doubles the work. Sound SQL begins about one operand for each token.
#[derive(Debug)]
pub(crate) struct Metered {
    operands_left: Cell<usize>,
    depth: Cell<usize>,
    /// Set while the hook below hands its operand back to the parser.
    is_delegating: Cell<bool>,
    exceeded: OnceCell<SyntaxError>,
}

impl Metered {
    pub(crate) fn new(sql_bytes: usize) -> Self {
        Self {
            operands_left: Cell::new(10_000 + 2 * sql_bytes),
            depth: Cell::new(0),
            is_delegating: Cell::new(false),
            exceeded: OnceCell::new(),
        }
    }

    /// The first limit that the parser met.
    pub(crate) fn exceeded(&self) -> Option<SyntaxError> {
        self.exceeded.get().cloned()
    }
}

/// The generic dialect's answers on the syntax of expressions and of the queries that DataFusion plans.
macro_rules! as_generic {
    ($($method:ident)*) => {
        $(fn $method(&self) -> bool {
            GenericDialect.$method()
        })*
    };
}

impl Dialect for Metered {
    fn dialect(&self) -> TypeId {
        GenericDialect.dialect()
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if self.is_delegating.take() {
            return None;
        }
        if self.depth.get() > MAX_NESTING {
            self.exceeded.get_or_init(|| SyntaxError::TooDeep);
        } else if self.operands_left.get() == 0 {
            self.exceeded.get_or_init(|| SyntaxError::TooAmbiguous);
        }
        if self.exceeded.get().is_some() {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        self.operands_left.update(|left| left - 1);
        self.depth.update(|depth| depth + 1);
        self.is_delegating.set(true);
        let operand = parser.parse_prefix();
        self.depth.update(|depth| depth - 1);
        Some(operand)
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_delimited_identifier_start(character)
    }

    fn is_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        GenericDialect.is_identifier_part(character)
    }

    as_generic! {
        allow_extract_custom allow_extract_single_quotes support_map_literal_syntax supports_array_typedef_with_brackets
        supports_bitwise_shift_operators supports_comma_separated_trim supports_data_type_signed_suffix
        supports_dictionary_syntax supports_extract_comma_syntax supports_filter_during_aggregation
        supports_interval_options supports_match_against supports_multiline_comment_hints
        supports_named_fn_args_with_assignment_operator supports_nested_comments supports_quote_delimited_string
        supports_string_escape_constant supports_struct_literal supports_try_convert supports_unicode_string_literal
        supports_window_function_null_treatment_arg supports_xml_expressions
        supports_from_first_select
        supports_group_by_expr
        supports_left_associative_joins_without_parens
        supports_parens_around_table_factor
        supports_projection_trailing_commas
        supports_select_wildcard_except
        supports_select_wildcard_exclude
        supports_select_wildcard_replace
        supports_window_clause_named_window_reference
    }
}
