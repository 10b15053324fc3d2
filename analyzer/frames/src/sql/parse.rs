//! From text to a syntax tree, with DuckDB's precedence of operators.

use std::any::TypeId;

use anyhow::{Result, anyhow, bail};
use sqlparser::ast::{Expr, Statement};
use sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use sqlparser::keywords::Keyword::{
    self, AS, DISTINCT, FROM, IGNORE, IS, MATERIALIZED, NOT, NULLS, RESPECT,
};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::unsupported;

/// Other dialects reserve these words, and people use them as names.
const PLAIN_WORDS: [Keyword; 16] = [
    Keyword::CLUSTER,
    Keyword::DIV,
    Keyword::FORMAT,
    Keyword::GLOBAL,
    Keyword::INTERVAL,
    Keyword::MATCH,
    Keyword::MEMBER,
    Keyword::MINUS,
    Keyword::OPEN,
    Keyword::OPERATOR,
    Keyword::OUTPUT,
    Keyword::SORT,
    Keyword::START,
    Keyword::TOP,
    Keyword::USER,
    Keyword::VIEW,
];

pub(super) fn statement(sql: &str) -> Result<Statement> {
    let invalid = |cause: &dyn std::fmt::Display| anyhow!("the query is not valid SQL: {cause}");
    let tokens = Tokenizer::new(&Grammar, sql).tokenize_with_location();
    let tokens = adjust(tokens.map_err(|cause| invalid(&cause))?)?;
    let mut parser = Parser::new(&Grammar).with_tokens_with_locations(tokens);
    let mut statements = parser.parse_statements().map_err(|error| match error {
        ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => invalid(&cause),
        ParserError::RecursionLimitExceeded => {
            anyhow!("the query nests brackets or subqueries over the limit of 50")
        }
    })?;
    match statements.len() {
        1 => Ok(statements.remove(0)),
        count => bail!("give one SQL statement; this text has {count}"),
    }
}

/// Respells what the parser would misread, and names what it would only call a syntax error.
fn adjust(mut tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let mut adjusted: Vec<TokenWithSpan> = Vec::new();
    // The parser takes `FROM t` for `SELECT * FROM t`, but not once a clause follows it.
    let starts_with_from = tokens
        .first()
        .is_some_and(|first| keyword(&first.token) == FROM);
    if starts_with_from
        && tokens
            .iter()
            .all(|later| keyword(&later.token) != Keyword::SELECT)
    {
        adjusted.extend([Token::make_keyword("SELECT"), Token::Mul].map(TokenWithSpan::wrap));
    }
    let mut tokens = tokens.into_iter().peekable();
    while let Some(TokenWithSpan { mut token, span }) = tokens.next() {
        let next = tokens.peek().map_or(&Token::EOF, |next| &next.token);
        let is_before_a_number = matches!(next, Token::Number(..));
        let follows = |words: &[Keyword]| {
            let latest = adjusted[adjusted.len().saturating_sub(words.len())..].iter();
            latest
                .map(|earlier| keyword(&earlier.token))
                .eq(words.iter().copied())
        };
        match (keyword(&token), &mut token) {
            (_, Token::Mul) if *next == Token::Mul => {
                tokens.next();
                token = Token::Caret;
            }
            // In `lag(abs(x) IGNORE NULLS)` the parser would give the words to `abs`.
            (_, Token::RParen) if follows(&[IGNORE, NULLS]) || follows(&[RESPECT, NULLS]) => {
                adjusted.insert(adjusted.len() - 2, TokenWithSpan { token, span });
                continue;
            }
            (_, Token::LParen)
                if follows(&[Keyword::FILTER]) && keyword(next) != Keyword::WHERE =>
            {
                adjusted.push(TokenWithSpan { token, span });
                token = Token::make_keyword("WHERE");
            }
            // Whether a `WITH` query is materialised never changes the answer.
            (MATERIALIZED, _)
                if *next == Token::LParen && (follows(&[AS]) || follows(&[AS, NOT])) =>
            {
                adjusted.pop_if(|earlier| keyword(&earlier.token) == NOT);
                continue;
            }
            (_, Token::Word(word)) if word.quote_style.is_none() => {
                let (this, next_word) =
                    (word.value.to_uppercase(), next.to_string().to_uppercase());
                refuse_foreign_syntax(&this, &next_word, is_before_a_number, adjusted.is_empty())?;
                if this == "ISNULL" && *next != Token::LParen {
                    adjusted.push(TokenWithSpan::new(Token::make_keyword("IS"), span));
                    token = Token::make_keyword("NULL");
                } else if PLAIN_WORDS.contains(&word.keyword)
                    // `blocks` and `stalls` have a column of this name.
                    || (this == "OFFSET" && !is_before_a_number && *next != Token::LParen)
                {
                    word.keyword = Keyword::NoKeyword;
                }
            }
            _ => {}
        }
        adjusted.push(TokenWithSpan { token, span });
    }
    Ok(adjusted)
}

fn keyword(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

fn refuse_foreign_syntax(
    word: &str,
    next: &str,
    is_before_a_number: bool,
    is_first: bool,
) -> Result<()> {
    let is_before_a_text = next.starts_with('\'');
    let (construct, way_round) = match (word, next) {
        ("TOP", _) if is_before_a_number => ("TOP", "end the query with LIMIT"),
        ("INTERVAL", _) if is_before_a_number || is_before_a_text => {
            ("INTERVAL", "times are numbers of nanoseconds")
        }
        ("GLOB", _) if is_before_a_text => ("GLOB", "use LIKE, with % and _"),
        ("ASOF", "JOIN" | "LEFT") => (
            "ASOF JOIN",
            "give each row its end with lead(), and join on the two inequalities",
        ),
        ("SUMMARIZE", _) if is_first => ("SUMMARIZE", "use DESCRIBE, or min, median and max"),
        ("PIVOT", _) if is_first => ("PIVOT", "use aggregates with FILTER (WHERE …)"),
        ("UNPIVOT", _) if is_first => ("UNPIVOT", "use UNION ALL"),
        ("INFORMATION_SCHEMA", ".") => ("information_schema", "use SHOW TABLES and DESCRIBE"),
        ("POSITIONAL", "JOIN") => ("POSITIONAL JOIN", "join on row_number()"),
        ("USING", "SAMPLE") => ("USING SAMPLE", "filter, as in WHERE correlation % 100 = 0"),
        ("EXCLUDE", "CURRENT" | "GROUP" | "TIES" | "NO") => {
            ("EXCLUDE in a frame", "end the frame at 1 PRECEDING")
        }
        _ => return Ok(()),
    };
    Err(unsupported(construct, way_round))
}

/// How tightly operators bind, where that is not as in sqlparser. A higher number is tighter.
const COMPARISON: u8 = 18;
const PATTERN_OR_RANGE: u8 = 20;
const OTHER_OPERATOR: u8 = 25;
const PRODUCT: u8 = 40;
const POWER: u8 = 43;
const SIGN: u8 = 45;

/// Only the optional syntax that the binder knows is switched on.
#[derive(Debug)]
struct Grammar;

macro_rules! switched_on {
    ($($option:ident)*) => {
        $(fn $option(&self) -> bool {
            true
        })*
    };
}

impl Dialect for Grammar {
    /// The parser asks for the dialect by its type before it reads `//` and `^@`.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        letter.is_alphabetic() || letter == '_'
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        letter.is_alphanumeric() || letter == '_'
    }

    switched_on! {
        supports_bitwise_shift_operators supports_comma_separated_trim
        supports_filter_during_aggregation supports_from_first_select supports_group_by_expr
        supports_nested_comments supports_notnull_operator supports_numeric_literal_underscores
        supports_order_by_all supports_parens_around_table_factor supports_select_wildcard_exclude
        supports_select_wildcard_rename supports_select_wildcard_replace supports_trailing_commas
        supports_window_clause_named_window_reference supports_select_wildcard_except
        supports_limit_comma
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        use Token::*;
        Some(Ok(match parser.peek_token_ref().token {
            Eq | DoubleEq | Neq | Lt | LtEq | Gt | GtEq => COMPARISON,
            StringConcat
            | Pipe
            | Ampersand
            | ShiftLeft
            | ShiftRight
            | CaretAt
            | Tilde
            | TildeAsterisk
            | ExclamationMarkTilde
            | ExclamationMarkTildeAsterisk => OTHER_OPERATOR,
            Mul | Div | DuckIntDiv | Mod => PRODUCT,
            Caret => POWER,
            _ => return None,
        }))
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            // Products have their precedence from above, so only a sign asks for this one.
            Precedence::MulDivModOp => SIGN,
            Precedence::Like | Precedence::Between => PATTERN_OR_RANGE,
            other => GenericDialect.prec_value(other),
        }
    }

    /// The parser's own `IS DISTINCT FROM` takes all that follows as its operand, `AND` included.
    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        let test = match () {
            () if parser.parse_keywords(&[IS, DISTINCT, FROM]) => Expr::IsDistinctFrom,
            () if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) => Expr::IsNotDistinctFrom,
            () => return None,
        };
        let right = parser.parse_subexpr(precedence);
        Some(right.map(|right| test(Box::new(left.clone()), Box::new(right))))
    }
}
