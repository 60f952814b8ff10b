//! Translates the common part of the language of pandas' `DataFrame.query` to SQL: comparisons, lists and null tests,
//! joined by `and` and `or`.

use std::iter::Peekable;
use std::sync::LazyLock;

use regex::Regex;

use crate::dialect::shared::queries::is_listed;
use crate::model::sql::quoted_name;

/// What `!=` and `not in` do with a null.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NullRows {
    /// They pick the row, as in pandas.
    DifferFromAll,
    /// They do not, as in SQL.
    NeverPicked,
}

/// Returns `None` for anything outside that part of the language.
pub fn to_sql(text: &str, null_rows: NullRows) -> Option<String> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let (number, quoted) = (r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", r#""[^"\\]*"|'[^'\\]*'|`[^`]+`"#);
        Regex::new(&format!(r"{quoted}|{number}|\.\w+\(\)|\w+|[<>=!]=|\S")).expect("it is valid")
    });
    // The parser recurses into parentheses, so their number is bounded.
    const MAX_PARENTHESES: usize = 200;
    if text.matches('(').count() > MAX_PARENTHESES {
        return None;
    }
    let mut parser = Parser { tokens: TOKEN.find_iter(text).map(|token| token.as_str()).peekable(), null_rows };
    parser.expression().filter(|_| parser.tokens.peek().is_none())
}

struct Parser<I: Iterator> {
    tokens: Peekable<I>,
    null_rows: NullRows,
}

impl<'t, I: Iterator<Item = &'t str>> Parser<I> {
    fn take(&mut self, choices: &[&str]) -> Option<&'t str> {
        self.tokens.next_if(|token| choices.contains(token))
    }

    /// In a query, `&` and `|` have the precedence of `and` and `or`, which is also that of SQL's words.
    fn expression(&mut self) -> Option<String> {
        let mut sql = self.test()?;
        while let Some(operator) = self.take(&["and", "&", "or", "|"]) {
            sql += if matches!(operator, "and" | "&") { " AND " } else { " OR " };
            sql += &self.test()?;
        }
        Some(sql)
    }

    fn test(&mut self) -> Option<String> {
        if self.take(&["("]).is_some() {
            let inner = self.expression()?;
            return self.take(&[")"]).map(|_| format!("({inner})"));
        }
        let left = self.operand()?;
        Some(match self.tokens.next()? {
            ".isnull()" | ".isna()" => format!("{left} IS NULL"),
            ".notnull()" | ".notna()" => format!("{left} IS NOT NULL"),
            "in" => is_listed(&left, &self.list()?),
            "not" => {
                self.take(&["in"])?;
                let listed = is_listed(&left, &self.list()?);
                self.negation(&listed)
            }
            "!=" => {
                let right = self.operand()?;
                self.negation(&format!("{left} = {right}"))
            }
            "==" => format!("{left} = {}", self.operand()?),
            sign @ ("<" | "<=" | ">" | ">=") => format!("{left} {sign} {}", self.operand()?),
            _ => return None,
        })
    }

    fn negation(&self, sql: &str) -> String {
        match self.null_rows {
            NullRows::DifferFromAll => format!("NOT coalesce({sql}, FALSE)"),
            NullRows::NeverPicked => format!("NOT ({sql})"),
        }
    }

    fn list(&mut self) -> Option<Vec<String>> {
        let (end, mut items) = (if self.take(&["[", "("])? == "[" { "]" } else { ")" }, Vec::new());
        while self.take(&[end]).is_none() {
            items.push(self.operand()?);
            if self.tokens.peek() != Some(&end) {
                self.take(&[","])?;
            }
        }
        Some(items)
    }

    fn operand(&mut self) -> Option<String> {
        let token = self.tokens.next()?;
        let inside = token.get(1..token.len() - 1);
        Some(match token.chars().next()? {
            '`' => quoted_name(inside?),
            '"' | '\'' => format!("'{}'", inside?.replace('\'', "''")),
            '-' | '.' | '0'..='9' => token.parse::<f64>().ok().map(|_| token.to_owned())?,
            _ if matches!(token, "True" | "False") => token.to_uppercase(),
            // `index` is no column, and the others are words of the language.
            _ if matches!(token, "None" | "not" | "index") => return None,
            first if first.is_alphabetic() || first == '_' => quoted_name(token),
            _ => return None,
        })
    }
}
