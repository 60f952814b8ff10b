//! Parses SQL text into a syntax tree.

use std::any::TypeId;

use sqlparser::ast::Expr;
use sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Tokenizer};

use super::{SqlProblem, problem};

/// Expression trees are walked recursively, so their size is bounded.
const MAX_TERMS: usize = 500;

/// Parses `text` with `read`, which must consume all of it. `what` names the construct in error messages.
pub fn parse_whole<T>(
    text: &str,
    what: &str,
    read: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>,
) -> Result<T, SqlProblem> {
    parse_with_limit(text, (what, MAX_TERMS), read)
}

/// Like [`parse_whole`], with the caller's limit on the number of terms.
pub fn parse_with_limit<T>(
    text: &str,
    (what, max_terms): (&str, usize),
    read: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>,
) -> Result<T, SqlProblem> {
    let not_sql = |cause: &dyn ToString| {
        let cause = cause.to_string();
        let cause = cause.trim_start_matches("sql parser error: ");
        problem(
            format!("this is not a SQL {what}: {cause}"),
            "write standard SQL, with 'text' in single quotes and an \"odd name\" in double quotes",
        )
    };
    let tokens = Tokenizer::new(&Grammar, text).tokenize_with_location().map_err(|error| not_sql(&error))?;
    let is_term = |token: &Token| {
        !matches!(token, Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_))
    };
    if tokens.iter().filter(|token| is_term(&token.token)).count() > max_terms {
        return Err(problem(format!("the {what} has more than {max_terms} terms"), "split it into several steps"));
    }
    let mut parser = Parser::new(&Grammar).with_tokens_with_locations(tokens);
    let syntax = read(&mut parser).map_err(|error| not_sql(&error))?;
    match parser.peek_token().token {
        Token::EOF => Ok(syntax),
        extra => Err(not_sql(&format!("unexpected `{extra}` after its end"))),
    }
}

/// sqlparser's generic dialect, which reads the SQL of most warehouses, with the precedence of PostgreSQL's operators.
#[derive(Debug)]
struct Grammar;

macro_rules! as_in_the_generic_dialect {
    ($($feature:ident)*) => {
        $(fn $feature(&self) -> bool {
            GenericDialect.$feature()
        })*
    };
}

impl Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        GenericDialect.dialect()
    }

    fn is_delimited_identifier_start(&self, letter: char) -> bool {
        GenericDialect.is_delimited_identifier_start(letter)
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        GenericDialect.is_identifier_start(letter)
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        GenericDialect.is_identifier_part(letter)
    }

    /// Comparisons bind less tightly than `LIKE`, `BETWEEN` and `IN`, and those less than any other operator.
    fn prec_value(&self, precedence: Precedence) -> u8 {
        GenericDialect.prec_value(match precedence {
            Precedence::Eq => Precedence::Like,
            Precedence::Like => Precedence::Between,
            Precedence::PgOther | Precedence::Ampersand => Precedence::Pipe,
            same => same,
        })
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        let is_other_operator = matches!(
            parser.peek_token_ref().token,
            Token::StringConcat
                | Token::CaretAt
                | Token::Tilde
                | Token::TildeAsterisk
                | Token::ExclamationMarkTilde
                | Token::ExclamationMarkTildeAsterisk
                | Token::DoubleTilde
                | Token::DoubleTildeAsterisk
                | Token::ExclamationMarkDoubleTilde
                | Token::ExclamationMarkDoubleTildeAsterisk
        );
        is_other_operator.then(|| Ok(self.prec_value(Precedence::PgOther)))
    }

    /// sqlparser would parse everything after `IS DISTINCT FROM` as its operand, including `AND` and `OR`.
    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, FROM, IS, NOT};
        let node = if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
            Expr::IsNotDistinctFrom
        } else {
            return None;
        };
        Some(parser.parse_subexpr(precedence).map(|right| node(left.clone().into(), right.into())))
    }

    as_in_the_generic_dialect! {
        supports_unicode_string_literal supports_group_by_expr supports_group_by_with_modifier
        supports_left_associative_joins_without_parens supports_connect_by supports_match_recognize
        supports_pipe_operator supports_window_function_null_treatment_arg supports_dictionary_syntax
        supports_window_clause_named_window_reference supports_select_wildcard_except
        supports_extract_comma_syntax supports_parens_around_table_factor supports_values_as_table_factor
        supports_limit_comma supports_from_first_select supports_projection_trailing_commas supports_try_convert
        supports_bitwise_shift_operators supports_named_fn_args_with_assignment_operator supports_struct_literal
        supports_empty_projections supports_nested_comments supports_multiline_comment_hints
        supports_string_escape_constant supports_array_typedef_with_brackets supports_match_against
        supports_filter_during_aggregation supports_select_wildcard_exclude supports_data_type_signed_suffix
        supports_interval_options supports_quote_delimited_string supports_select_wildcard_replace
        supports_select_wildcard_ilike supports_select_wildcard_rename supports_prewhere supports_with_fill
        supports_limit_by supports_interpolate supports_settings supports_select_format
        supports_comment_optimizer_hint supports_comma_separated_trim supports_cte_without_as
        supports_select_item_multi_column_alias supports_array_join_syntax supports_xml_expressions
        support_map_literal_syntax allow_extract_custom allow_extract_single_quotes
    }
}
