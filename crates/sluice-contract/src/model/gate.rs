//! The gate settings: what happens to a batch's failing rows, and who may release a held batch.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::document::field::Field;

/// What a failing row does. Each choice lets more through than the one before.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    /// It counts against the batch.
    #[default]
    Fail,
    /// It becomes a dead letter, and the rest go on.
    Quarantine,
    /// It is dropped, and the rest go on.
    Skip,
    /// It goes on with the rest.
    Warn,
}

impl OnError {
    pub const NAMED: [(&str, Self); 4] =
        [("fail", Self::Fail), ("warn", Self::Warn), ("skip", Self::Skip), ("quarantine", Self::Quarantine)];

    /// Whether failing rows only degrade a batch instead of failing it, as long as no error threshold is reached.
    pub fn is_lenient(self) -> bool {
        self != Self::Fail
    }

    pub fn drops_rows(self) -> bool {
        matches!(self, Self::Skip | Self::Quarantine)
    }
}

impl fmt::Display for OnError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The switches in force for a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RowPolicy {
    /// Whether coercions are applied.
    pub coerce: bool,
    /// Whether the schema and the row rules are checked.
    pub validate: bool,
    /// Whether the batch rules are checked.
    pub quality: bool,
    /// Whether valid rows carry their columns' concepts.
    #[schema(example = false)]
    pub annotate: bool,
    pub on_error: OnError,
    /// Where dead letters go: `sluice` for its own store, or a URL prefix.
    #[schema(example = "s3://lake/dead-letters/")]
    pub dead_letters: Option<String>,
}

impl Default for RowPolicy {
    fn default() -> Self {
        Self {
            coerce: true,
            validate: true,
            quality: true,
            annotate: false,
            on_error: OnError::Fail,
            dead_letters: None,
        }
    }
}

/// A run's overrides of its contract's [`RowPolicy`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switches {
    pub coerce: Option<bool>,
    pub validate: Option<bool>,
    pub quality: Option<bool>,
    pub annotate: Option<bool>,
    pub on_error: Option<OnError>,
    pub dead_letters: Option<String>,
}

impl RowPolicy {
    /// The `dead_letters` value that selects Sluice's own store.
    pub const OWN_STORE: &str = "sluice";

    /// Returns this policy with the overrides in `switches` applied.
    pub fn with(&self, switches: &Switches) -> Self {
        Self {
            coerce: switches.coerce.unwrap_or(self.coerce),
            validate: switches.validate.unwrap_or(self.validate),
            quality: switches.quality.unwrap_or(self.quality),
            annotate: switches.annotate.unwrap_or(self.annotate),
            on_error: switches.on_error.unwrap_or(self.on_error),
            dead_letters: switches.dead_letters.clone().or_else(|| self.dead_letters.clone()),
        }
    }

    /// The overrides that turn `base` into this policy. Without a `base`, every setting of this policy is included.
    pub fn switches_from(&self, base: Option<&Self>) -> Switches {
        fn own<T: PartialEq>(policy: &RowPolicy, base: Option<&RowPolicy>, of: fn(&RowPolicy) -> T) -> Option<T> {
            Some(of(policy)).filter(|value| base.is_none_or(|base| of(base) != *value))
        }
        Switches {
            coerce: own(self, base, |policy| policy.coerce),
            validate: own(self, base, |policy| policy.validate),
            quality: own(self, base, |policy| policy.quality),
            annotate: own(self, base, |policy| policy.annotate),
            on_error: own(self, base, |policy| policy.on_error),
            dead_letters: own(self, base, |policy| policy.dead_letters.clone()).flatten(),
        }
    }

    /// Where dead letters go, or `None` if rows are not quarantined. Quarantining without a target is an error.
    pub fn dead_letter_target(&self) -> Result<Option<&str>, super::ScopeError> {
        let target = || self.dead_letters.as_deref().ok_or(super::ScopeError::NoDeadLetterTarget);
        (self.on_error == OnError::Quarantine).then(target).transpose()
    }

    /// Why `target` is not a valid destination for dead letters. It appears in reports, so it must not contain a
    /// secret.
    pub fn target_problem(target: &str) -> Option<&'static str> {
        match url::Url::parse(target) {
            _ if target == Self::OWN_STORE => None,
            Ok(url) if url.password().is_some() || url.query().is_some() => {
                Some("must hold neither a password nor a query")
            }
            Ok(url) if !url.cannot_be_a_base() => None,
            _ => Some("must be `sluice`, for its own store, or a prefix such as s3://bucket/dead-letters/"),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, ToSchema)]
pub struct Gate {
    #[serde(flatten)]
    pub policy: RowPolicy,
    /// Whether a release needs two callers.
    #[schema(example = false)]
    pub second_approver: bool,
    pub false_alarm_budget: Option<AlarmBudget>,
}

/// How often one check may stop a batch that is then ruled right.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AlarmBudget {
    #[schema(example = 2)]
    pub max: u64,
    /// Within any so many days.
    #[schema(example = 30)]
    pub days: u16,
}

impl AlarmBudget {
    pub const DEFAULT_DAYS: u16 = 30;

    fn read(keys: &super::document::field::Mapping) -> Option<Self> {
        keys.refuse_unknown("key", &["max", "days"]);
        let days = |field: Field| {
            let days = u16::try_from(field.count()?).ok().filter(|days| *days > 0);
            days.or_else(|| field.refuse(field.expected("from 1 to 65535")))
        };
        let days = keys.get("days").and_then(days).unwrap_or(Self::DEFAULT_DAYS);
        Some(Self { max: keys.require("max")?.count()?, days })
    }
}

impl Gate {
    pub const KEYS: [&str; 8] = [
        "coerce",
        "validate",
        "quality",
        "annotate",
        "on_error",
        "dead_letters",
        "second_approver",
        "false_alarm_budget",
    ];

    pub fn read(field: &Field) -> Option<Self> {
        let keys = field.mapping()?;
        keys.refuse_unknown("key", &Self::KEYS);
        Some(Self {
            policy: RowPolicy::default().with(&Self::switches(&keys)),
            second_approver: keys.flag("second_approver", false),
            false_alarm_budget: keys.inner("false_alarm_budget").and_then(|keys| AlarmBudget::read(&keys)),
        })
    }

    /// Reads the keys with which a run may override its contract's policy, and reports any other key.
    pub fn read_switches(keys: &super::document::field::Mapping) -> Switches {
        keys.refuse_unknown("key", &Self::KEYS[..6]);
        Self::switches(keys)
    }

    fn switches(keys: &super::document::field::Mapping) -> Switches {
        let flag = |key| keys.get(key)?.boolean();
        let dead_letters = keys.get("dead_letters").and_then(|field| match RowPolicy::target_problem(field.text()?) {
            Some(problem) => field.refuse(field.error(format!("`dead_letters` {problem}"))),
            None => field.text().map(str::to_owned),
        });
        let on_error = keys.get("on_error").and_then(|field| field.choice(&OnError::NAMED));
        if let Some(field) =
            keys.get("on_error").filter(|_| on_error == Some(OnError::Quarantine) && keys.get("dead_letters").is_none())
        {
            field.report(
                field
                    .warning("a run that names no place for dead letters will be refused")
                    .suggest("add `dead_letters: sluice`"),
            );
        }
        Switches {
            coerce: flag("coerce"),
            validate: flag("validate"),
            quality: flag("quality"),
            annotate: flag("annotate"),
            on_error,
            dead_letters,
        }
    }
}
