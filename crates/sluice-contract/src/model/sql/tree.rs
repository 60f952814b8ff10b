//! The typed expression tree. Every conversion in it is explicit, so each node gets exactly the types that it needs.

use super::Type;
use super::pattern::{Pattern, PatternOptions};
use super::plan::{Aggregate, Subquery, Window};
use super::value::cast::Modifier;
use super::value::{Rounding, Value};
use crate::model::Comparison;

#[derive(Debug, Clone, PartialEq)]
pub struct Expr {
    pub ty: Type,
    pub kind: Kind,
    pub args: Vec<Expr>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    /// A column, by its index in the input.
    Column(usize),
    /// A value that the enclosing query passes to a subquery.
    Parameter(usize),
    Constant(Value<'static>),
    /// Marks its argument as a timestamp without a zone that comes from the batch, and so is treated as UTC.
    Utc,
    /// A function call, whose result is null if any argument is null.
    Call(Function),
    /// Converts the argument to this node's type. `TRY_CAST` gives null where the conversion fails.
    Cast {
        modifier: Modifier,
        is_try: bool,
    },
    Compare(Comparison),
    /// Whether the argument is among these values, which are sorted and not null.
    In(Vec<Value<'static>>),
    And,
    Or,
    Not,
    IsNull,
    IsDistinct,
    /// The arguments are pairs of a condition and a result, and then the result for all other rows.
    Case,
    Coalesce,
    /// `greatest` or `least`, which skip nulls.
    Extreme(Comparison),
    /// Joins the arguments after the first, with the first as the separator. Nulls among them are skipped.
    Concat,
    /// The arguments are the subquery's parameters, and then the operand of `IN`.
    Subquery(Subquery),
    /// An aggregate call. It exists only during binding, and is then replaced by a column of the step that computes it.
    Aggregate(Aggregate),
    /// A window call, which is replaced in the same way as an aggregate. The arguments are the function's, then those
    /// of `PARTITION BY`, then those of `ORDER BY`.
    Window(Box<Window>),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Function {
    Arithmetic(Operator),
    Math(Math),
    Text(TextFunction),
    Temporal(Temporal),
    Matches(Pattern),
    /// The second argument is the pattern.
    MatchesColumn(PatternOptions),
}

/// Both operands have the type of the result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    BitAnd,
    BitOr,
    BitXor,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Math {
    Negate,
    Abs,
    Sign,
    /// An optional second argument gives the number of decimal places.
    Round(Rounding),
    Sqrt,
    Cbrt,
    Exp,
    Ln,
    Log10,
    Log2,
    /// The base comes first.
    Log,
    Power,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TextFunction {
    Length,
    OctetLength,
    Lower,
    Upper,
    Append,
    Left,
    Right,
    Substring,
    Trim { start: bool, end: bool },
    Replace,
    SplitPart,
    Position,
    StartsWith,
    EndsWith,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Temporal {
    AddDays,
    /// The days from the second date to the first.
    DaysBetween,
    /// The interval from the second time or timestamp to the first.
    Difference,
    AddInterval,
    AddTimeOfDay,
    MultiplyInterval,
    DivideInterval,
    IntervalRatio,
    Extract(DatePart),
    /// The `strftime` function.
    Format,
    /// The `date` function, called with a format.
    ParseDate,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DatePart {
    Millennium,
    Century,
    Decade,
    Year,
    IsoYear,
    Quarter,
    Month,
    Week,
    Day,
    DayOfYear,
    DayOfWeek,
    IsoDayOfWeek,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
    Epoch,
    Timezone,
}

impl DatePart {
    /// Whether the part is measured in seconds or fractions of a second.
    pub fn has_fraction(self) -> bool {
        matches!(self, Self::Second | Self::Millisecond | Self::Microsecond | Self::Nanosecond | Self::Epoch)
    }
}

impl Expr {
    pub fn new(ty: Type, kind: Kind, args: impl Into<Vec<Self>>) -> Self {
        Self { ty, kind, args: args.into() }
    }

    pub fn column(ty: Type, index: usize) -> Self {
        Self::new(ty, Kind::Column(index), [])
    }

    pub fn constant(ty: Type, value: Value<'static>) -> Self {
        Self::new(ty, Kind::Constant(value), [])
    }

    pub fn null(ty: Type) -> Self {
        Self::constant(ty, Value::Null)
    }

    pub fn boolean(truth: bool) -> Self {
        Self::constant(Type::Boolean, Value::Boolean(truth))
    }

    pub fn integer(number: i128) -> Self {
        Self::constant(Type::Integer, Value::Integer(number))
    }

    pub fn text(text: &str) -> Self {
        Self::constant(Type::Text, Value::Text(text.to_owned().into()))
    }

    /// Creates a node of boolean type.
    pub fn test(kind: Kind, args: impl Into<Vec<Self>>) -> Self {
        Self::new(Type::Boolean, kind, args)
    }

    #[must_use]
    pub fn negated_if(self, is_negated: bool) -> Self {
        if is_negated { Self::test(Kind::Not, [self]) } else { self }
    }

    pub fn value(&self) -> Option<&Value<'static>> {
        if let Kind::Constant(value) = &self.kind { Some(value) } else { None }
    }

    pub fn constant_text(&self) -> Option<&str> {
        if let Some(Value::Text(text)) = self.value() { Some(text) } else { None }
    }

    /// For `x = 'NaN'` or `x <> 'NaN'`, returns the index of `x` among the arguments. Only this test treats NaN as a
    /// value and not as an error, so it can guard other terms.
    pub fn tested_for_nan(&self) -> Option<usize> {
        let is_nan = |side: &Self| matches!(side.value(), Some(Value::Float(number)) if number.is_nan());
        let is_equality = matches!(self.kind, Kind::Compare(comparison) if !comparison.needs_order());
        self.args.iter().position(is_nan).filter(|_| is_equality).map(|constant| 1 - constant)
    }

    /// Counts the nodes of this tree, including the root, that satisfy `test`.
    pub fn count(&self, test: &impl Fn(&Self) -> bool) -> usize {
        usize::from(test(self)) + self.args.iter().map(|arg| arg.count(test)).sum::<usize>()
    }

    /// Marks a timestamp without a zone as one that comes from the batch.
    #[must_use]
    pub fn in_utc_if(self, is_utc: bool) -> Self {
        if is_utc && self.ty == Type::Timestamp { Self::new(self.ty, Kind::Utc, [self]) } else { self }
    }

    pub fn is_in_utc(&self) -> bool {
        self.contains(|kind| *kind == Kind::Utc)
    }

    pub fn size(&self) -> usize {
        self.count(&|_| true)
    }

    pub fn contains(&self, test: impl Fn(&Kind) -> bool) -> bool {
        self.count(&|node| test(&node.kind)) > 0
    }

    /// Walks the tree from the top down, and replaces each node for which `replacement` returns a new one. It does not
    /// descend into the new nodes.
    pub fn replace<E>(&mut self, replacement: &mut impl FnMut(&Self) -> Result<Option<Self>, E>) -> Result<(), E> {
        match replacement(self)? {
            Some(new) => *self = new,
            None => self.args.iter_mut().try_for_each(|arg| arg.replace(replacement))?,
        }
        Ok(())
    }
}
