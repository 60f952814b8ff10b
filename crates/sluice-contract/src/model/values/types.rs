//! Column types, under the names that Polars prints.

use std::fmt;

use crate::model::Tz;

/// A column's type. An unspecified parameter (`None`, [`Zone::Any`]) matches any value of that parameter.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ColumnType {
    Null,
    Boolean,
    Integer {
        signed: bool,
        bits: u8,
    },
    Float {
        bits: u8,
    },
    Decimal {
        precision: Option<u8>,
        scale: Option<u8>,
    },
    String,
    Categorical,
    Enum,
    Binary,
    Date,
    Time,
    Datetime {
        unit: Option<TimeUnit>,
        zone: Zone,
    },
    Duration {
        unit: Option<TimeUnit>,
    },
    List(Option<Box<ColumnType>>),
    Array(Option<(Box<ColumnType>, usize)>),
    Struct(Option<Vec<(String, ColumnType)>>),
    /// Any JSON value, each with a type of its own.
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimeUnit {
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

impl TimeUnit {
    pub const ALL: [Self; 3] = [Self::Milliseconds, Self::Microseconds, Self::Nanoseconds];

    pub fn name(self) -> &'static str {
        match self {
            Self::Milliseconds => "ms",
            Self::Microseconds => "us",
            Self::Nanoseconds => "ns",
        }
    }

    /// The length of one unit in nanoseconds.
    pub fn nanos(self) -> i64 {
        match self {
            Self::Milliseconds => 1_000_000,
            Self::Microseconds => 1_000,
            Self::Nanoseconds => 1,
        }
    }

    /// The instant that lies `ticks` units after the Unix epoch.
    pub fn moment(self, ticks: i64) -> Option<chrono::DateTime<chrono::Utc>> {
        let per_second = 1_000_000_000 / self.nanos();
        chrono::DateTime::from_timestamp(
            ticks.div_euclid(per_second),
            (ticks.rem_euclid(per_second) * self.nanos()) as u32,
        )
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    Any,
    Naive,
    Named(Tz),
}

impl Zone {
    /// The zone in which a time without an offset is read.
    pub fn clock(self) -> Tz {
        match self {
            Self::Named(zone) => zone,
            Self::Any | Self::Naive => Tz::UTC,
        }
    }
}

impl ColumnType {
    pub const INT64: Self = Self::Integer { signed: true, bits: 64 };
    pub const FLOAT64: Self = Self::Float { bits: 64 };
    pub const MAX_DIGITS: u8 = 38;

    /// A map is an object in JSON, and a list of its entries in Parquet and Avro.
    pub fn of_map() -> Vec<Self> {
        vec![Self::Struct(None), Self::List(Some(Self::map_entry().into()))]
    }

    fn map_entry() -> Self {
        Self::Struct(Some(vec![("key".to_owned(), Self::Json), ("value".to_owned(), Self::Json)]))
    }

    pub fn named(name: &str) -> Option<Self> {
        super::type_name::parse(name).ok()
    }

    /// Whether a column of the type `actual` matches this type. Types are never widened: `Int32` does not match
    /// `Int64`.
    pub fn admits(&self, actual: &Self) -> bool {
        fn fits<T: PartialEq>(wanted: &Option<T>, actual: &Option<T>) -> bool {
            wanted.is_none() || wanted == actual
        }
        match (self, actual) {
            (Self::Decimal { precision, scale }, Self::Decimal { precision: digits, scale: places }) => {
                fits(precision, digits) && fits(scale, places)
            }
            (Self::Datetime { unit, zone }, Self::Datetime { unit: actual_unit, zone: actual_zone }) => {
                fits(unit, actual_unit) && (*zone == Zone::Any || zone == actual_zone)
            }
            (Self::Duration { unit }, Self::Duration { unit: actual_unit }) => fits(unit, actual_unit),
            (Self::Json, _)
            | (Self::List(None), Self::List(_))
            | (Self::Array(None), Self::Array(_))
            | (Self::Struct(None), Self::Struct(_)) => true,
            (Self::List(Some(item)), Self::List(Some(actual_item))) => item.admits(actual_item),
            (Self::Struct(Some(fields)), Self::Struct(Some(actual_fields))) => {
                let same = |((name, wanted), (found, actual)): (&(String, Self), &(String, Self))| {
                    name == found && wanted.admits(actual)
                };
                fields.len() == actual_fields.len() && fields.iter().zip(actual_fields).all(same)
            }
            _ => self == actual,
        }
    }

    /// Whether the values of a column of the type `actual` are of this type's kind, whatever their width.
    pub fn admits_loosely(&self, actual: &Self) -> bool {
        let is_whole = |kind: &Self| matches!(kind, Self::Integer { .. } | Self::Decimal { scale: Some(0), .. });
        match (self, actual) {
            (_, Self::Null) | (Self::Datetime { .. }, Self::Datetime { .. }) => true,
            // Writers differ in the names that they give an entry's two fields.
            (Self::List(Some(item)), _) if **item == Self::map_entry() => {
                let is_pair = |item: &Self| matches!(item, Self::Struct(Some(fields)) if fields.len() == 2);
                matches!(actual, Self::List(Some(item)) if is_pair(item))
            }
            (Self::List(_), Self::List(_) | Self::Array(_)) => true,
            _ if is_whole(self) => is_whole(actual),
            _ if self.is_numeric() => actual.is_numeric(),
            _ if self.is_text() => actual.is_text(),
            _ => self.admits(actual),
        }
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self, Self::Integer { .. } | Self::Float { .. } | Self::Decimal { .. })
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::String | Self::Categorical | Self::Enum)
    }

    /// Whether the type is a date or a datetime.
    pub fn is_dated(&self) -> bool {
        matches!(self, Self::Date | Self::Datetime { .. })
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::List(_) | Self::Array(_) | Self::Struct(_))
    }

    /// Whether values of this type are stored as JSON when they are read from text.
    pub fn is_stored_as_json(&self) -> bool {
        self.is_nested() || *self == Self::Json
    }

    /// How deeply lists and structs are nested in this type.
    pub fn depth(&self) -> usize {
        match self {
            Self::List(Some(item)) | Self::Array(Some((item, _))) => 1 + item.depth(),
            Self::Struct(Some(fields)) => 1 + fields.iter().map(|(_, kind)| kind.depth()).max().unwrap_or(0),
            other => other.is_nested().into(),
        }
    }

    pub fn is_ordered(&self) -> bool {
        self.is_numeric() || self.is_dated() || matches!(self, Self::Time | Self::Duration { .. })
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer { signed, bits } => write!(f, "{}Int{bits}", if *signed { "" } else { "U" }),
            Self::Float { bits } => write!(f, "Float{bits}"),
            Self::Decimal { precision: None, scale: None } => f.write_str("Decimal"),
            Self::Decimal { precision, scale } => {
                let [precision, scale] = [precision, scale].map(|part| part.map_or("None".into(), |n| n.to_string()));
                write!(f, "Decimal(precision={precision}, scale={scale})")
            }
            Self::Datetime { unit, zone } => {
                let unit = unit.map(|unit| format!("time_unit='{}'", unit.name()));
                let zone = match zone {
                    Zone::Any => None,
                    Zone::Naive => Some("time_zone=None".to_owned()),
                    Zone::Named(zone) => Some(format!("time_zone='{zone}'")),
                };
                let parts: Vec<_> = unit.into_iter().chain(zone).collect();
                if parts.is_empty() { f.write_str("Datetime") } else { write!(f, "Datetime({})", parts.join(", ")) }
            }
            Self::Duration { unit: Some(unit) } => write!(f, "Duration(time_unit='{}')", unit.name()),
            Self::List(Some(item)) => write!(f, "List({item})"),
            Self::Array(Some((item, length))) => write!(f, "Array({item}, shape=({length},))"),
            Self::Struct(Some(fields)) => {
                let fields: Vec<_> = fields.iter().map(|(name, kind)| format!("'{name}': {kind}")).collect();
                write!(f, "Struct({{{}}})", fields.join(", "))
            }
            Self::Duration { unit: None } => f.write_str("Duration"),
            Self::List(None) => f.write_str("List"),
            Self::Array(None) => f.write_str("Array"),
            Self::Struct(None) => f.write_str("Struct"),
            plain => write!(f, "{plain:?}"),
        }
    }
}
