//! Translates the JSONata of expression rules to SQL: comparisons, arithmetic, `and`, `or`, `in […]` and a few
//! functions.
//!
//! JSONata's undefined maps to SQL's null.
//! Unlike in SQL, `=` and `in` give false for it, and `and` and `or` treat it as false.

use Untranslatable::{Malformed, Unsupported};

use crate::dialect::shared::Table;
use crate::model::ColumnType;
use crate::model::sql::quoted_name;

#[derive(Debug, PartialEq, Eq)]
pub enum Untranslatable {
    Malformed(String),
    /// The expression may be valid JSONata, but it uses a feature that is not translated.
    Unsupported(String),
}

type Translated<T = Term> = Result<T, Untranslatable>;

#[derive(Debug, Clone, PartialEq)]
enum Token<'t> {
    Number(&'t str),
    Text(String),
    Variable(&'t str),
    /// An operator, a bracket or a keyword.
    Sign(&'t str),
}

struct Term {
    sql: String,
    /// The term's type, or `None` for an undeclared column.
    kind: Option<Kind>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    Text,
    Boolean,
}

/// The binary operators, from the lowest precedence to the highest.
const PRECEDENCE_LEVELS: [&[&str]; 5] =
    [&["or"], &["and"], &["=", "!=", "<", "<=", ">", ">=", "in"], &["+", "-"], &["*", "/"]];
const MAX_TOKENS: usize = 200;

/// Translates an expression. Each of `columns` is available as a variable named after the last part of its path.
pub fn to_sql(expression: &str, columns: &[String], table: &Table) -> Translated<String> {
    let mut tokens = tokens(expression)?;
    if tokens.len() > MAX_TOKENS {
        return Err(Unsupported(format!("more than {MAX_TOKENS} terms")));
    }
    tokens.reverse();
    let mut parser = Parser { tokens, columns, table };
    let term = parser.level(0)?;
    match parser.tokens.pop() {
        None => Ok(term.to_condition()),
        Some(token) => Err(unexpected(&token)),
    }
}

fn unexpected(token: &Token) -> Untranslatable {
    match token {
        Token::Sign("[" | "(") => Unsupported("a filter, a list or a call in this place".to_owned()),
        Token::Sign(sign) | Token::Number(sign) | Token::Variable(sign) => {
            Malformed(format!("`{sign}` is out of place"))
        }
        Token::Text(_) => Malformed("a string is out of place".to_owned()),
    }
}

fn tokens(expression: &str) -> Translated<Vec<Token<'_>>> {
    static TOKEN: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        let pattern = r#"^(?s:[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|\$?\w+|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|!=|<=|>=|\*\*|/\*|.)"#;
        regex::Regex::new(pattern).expect("the pattern is valid")
    });
    let (mut tokens, mut rest) = (Vec::new(), expression.trim());
    while let Some(found) = TOKEN.find(rest) {
        let text = found.as_str();
        tokens.push(match text.as_bytes() {
            [b'0'..=b'9', ..] => Token::Number(text),
            [b'$', _, ..] => Token::Variable(&text[1..]),
            [b'"' | b'\''] => return Err(Malformed("a quote is not closed".to_owned())),
            [b'"' | b'\'', ..] => {
                let inside = &text[1..text.len() - 1];
                let as_json = if text.starts_with('"') {
                    inside.to_owned()
                } else {
                    inside.replace("\\\"", "\"").replace('"', "\\\"")
                };
                Token::Text(
                    serde_json::from_str(&format!("\"{as_json}\""))
                        .or(Err(Unsupported("an escape or a line break in a string".to_owned())))?,
                )
            }
            _ if PRECEDENCE_LEVELS.concat().contains(&text)
                || ["(", ")", "[", "]", ",", "true", "false"].contains(&text) =>
            {
                Token::Sign(text)
            }
            _ => return Err(Unsupported(format!("`{text}`"))),
        });
        rest = rest[found.end()..].trim_start();
    }
    Ok(tokens)
}

struct Parser<'a> {
    /// The remaining tokens in reverse order, so that `pop` returns the next one.
    tokens: Vec<Token<'a>>,
    columns: &'a [String],
    table: &'a Table,
}

impl<'a> Parser<'a> {
    fn take(&mut self, signs: &[&str]) -> Option<&'a str> {
        match self.tokens.pop_if(|token| matches!(token, Token::Sign(sign) if signs.contains(sign))) {
            Some(Token::Sign(sign)) => Some(sign),
            _ => None,
        }
    }

    fn expect(&mut self, sign: &str) -> Translated<()> {
        self.take(&[sign])
            .map(drop)
            .ok_or_else(|| self.tokens.last().map_or_else(|| Malformed(format!("`{sign}` is missing")), unexpected))
    }

    fn list(&mut self, closing: &str) -> Translated<Vec<Term>> {
        let mut items = Vec::new();
        while self.take(&[closing]).is_none() {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(self.level(0)?);
        }
        Ok(items)
    }

    /// Parses an expression whose operators are at `level` of `PRECEDENCE_LEVELS` or higher.
    fn level(&mut self, level: usize) -> Translated {
        let Some(signs) = PRECEDENCE_LEVELS.get(level) else { return self.operand() };
        let mut left = self.level(level + 1)?;
        while let Some(sign) = self.take(signs) {
            left = match sign {
                "in" if self.take(&["["]).is_some() => member(&left, self.list("]")?),
                "in" => return Err(Unsupported("`in` without a list in brackets".to_owned())),
                _ => binary(&left, sign, &self.level(level + 1)?)?,
            };
        }
        Ok(left)
    }

    fn operand(&mut self) -> Translated {
        Ok(match self.tokens.pop().ok_or_else(|| Malformed("it ends too soon".to_owned()))? {
            // In JSONata, fractions and quotients are floats, whereas in SQL they are exact.
            Token::Number(digits) if digits.contains(['.', 'e', 'E']) => {
                Term::of(Kind::Number, format!("{digits}::FLOAT"))
            }
            Token::Number(digits) => Term::of(Kind::Number, digits.to_owned()),
            Token::Text(text) => Term::of(Kind::Text, format!("'{}'", text.replace('\'', "''"))),
            Token::Sign(truth @ ("true" | "false")) => Term::of(Kind::Boolean, truth.to_uppercase()),
            Token::Sign("-") => Term::of(Kind::Number, format!("(-{})", self.operand()?.sql_of_kind(Kind::Number)?)),
            Token::Sign("(") => {
                let inner = self.level(0)?;
                self.expect(")").map(|()| inner)?
            }
            Token::Sign("/" | "*") => return Err(Unsupported("a pattern or a wildcard".to_owned())),
            Token::Variable(name) if self.take(&["("]).is_some() => call(name, &self.list(")")?)?,
            Token::Variable(name) => self.variable(name)?,
            other => return Err(unexpected(&other)),
        })
    }

    fn variable(&self, name: &str) -> Translated {
        let column = self.columns.iter().rfind(|column| column.rsplit('.').next() == Some(name));
        let column = column.ok_or_else(|| Unsupported(format!("`${name}`, which is not among the rule's columns")))?;
        let kind = match self.table.kind(column) {
            Some(ColumnType::Json) => {
                return Err(Unsupported(format!("`${name}`, which is a list, an object or of several types")));
            }
            Some(ColumnType::String) => Some(Kind::Text),
            Some(ColumnType::Boolean) => Some(Kind::Boolean),
            other => other.map(|_| Kind::Number),
        };
        Ok(Term { sql: quoted_name(column), kind })
    }
}

impl Term {
    fn of(kind: Kind, sql: String) -> Self {
        Self { sql, kind: Some(kind) }
    }

    fn sql_of_kind(&self, kind: Kind) -> Translated<&str> {
        if self.kind.is_none_or(|own| own == kind) {
            Ok(&self.sql)
        } else {
            Err(Unsupported("an operand of the wrong type".to_owned()))
        }
    }

    fn clashes_with(&self, other: &Self) -> bool {
        self.kind.zip(other.kind).is_some_and(|(own, other)| own != other)
    }

    /// Converts the term to a SQL condition by JSONata's truthiness. The result is null if the term is undefined.
    fn to_condition(&self) -> String {
        match self.kind {
            Some(Kind::Number) => format!("({} <> 0)", self.sql),
            Some(Kind::Text) => format!("({} <> '')", self.sql),
            _ => self.sql.clone(),
        }
    }
}

fn null_as_false(condition: &str) -> String {
    format!("COALESCE({condition}, FALSE)")
}

fn member(value: &Term, mut listed: Vec<Term>) -> Term {
    listed.retain(|member| !member.clashes_with(value));
    let listed: Vec<_> = listed.into_iter().map(|member| member.sql).collect();
    Term::of(
        Kind::Boolean,
        if listed.is_empty() {
            "FALSE".to_owned()
        } else {
            null_as_false(&format!("{} IN ({})", value.sql, listed.join(", ")))
        },
    )
}

fn binary(left: &Term, sign: &str, right: &Term) -> Translated {
    let (one, other) = (&left.sql, &right.sql);
    let sql = match sign {
        "and" | "or" => format!(
            "({} {} {})",
            null_as_false(&left.to_condition()),
            sign.to_uppercase(),
            null_as_false(&right.to_condition())
        ),
        "=" if left.clashes_with(right) => "FALSE".to_owned(),
        "!=" if left.clashes_with(right) => format!("({one} IS NOT NULL AND {other} IS NOT NULL)"),
        "=" | "!=" => null_as_false(&format!("{one} {sign} {other}")),
        "<" | "<=" | ">" | ">=" if left.clashes_with(right) => {
            return Err(Unsupported("a comparison of different types".to_owned()));
        }
        "<" | "<=" | ">" | ">=" => format!("({one} {sign} {other})"),
        _ => {
            let (one, other) = (left.sql_of_kind(Kind::Number)?, right.sql_of_kind(Kind::Number)?);
            let sql = if sign == "/" {
                format!("({one}::FLOAT / NULLIF({other}, 0))")
            } else {
                format!("({one} {sign} {other})")
            };
            return Ok(Term::of(Kind::Number, sql));
        }
    };
    Ok(Term::of(Kind::Boolean, sql))
}

fn call(name: &str, arguments: &[Term]) -> Translated {
    let plain = |function: &str, takes: Kind, gives: Kind| {
        Ok(Term::of(gives, format!("{function}({})", arguments[0].sql_of_kind(takes)?)))
    };
    match (name, arguments) {
        ("length", [_]) => plain("LENGTH", Kind::Text, Kind::Number),
        ("lowercase", [_]) => plain("LOWER", Kind::Text, Kind::Text),
        ("uppercase", [_]) => plain("UPPER", Kind::Text, Kind::Text),
        ("abs" | "floor" | "ceil", [_]) => plain(&name.to_uppercase(), Kind::Number, Kind::Number),
        ("exists", [value]) => Ok(Term::of(Kind::Boolean, format!("({} IS NOT NULL)", value.sql))),
        ("not", [value]) => Ok(Term::of(Kind::Boolean, format!("(NOT {})", value.to_condition()))),
        _ => Err(Unsupported(format!("the function `${name}`"))),
    }
}
