//! Tags on steps, and the filter that picks steps by them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// `key:value`, split at the first colon, with both parts trimmed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(example = "priority:high")]
pub struct Tag(String);

impl FromStr for Tag {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        match text.split_once(':').map(|(key, value)| (key.trim(), value.trim())) {
            Some((key, value)) if !key.is_empty() && !value.is_empty() => Ok(Self(format!("{key}:{value}"))),
            _ => Err(FilterError::Malformed(text.to_owned())),
        }
    }
}

impl TryFrom<String> for Tag {
    type Error = FilterError;

    fn try_from(text: String) -> Result<Self, FilterError> {
        text.parse()
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Whether a step needs one of the filter's tags, or every one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TagMatch {
    Any,
    All,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TagFilter {
    pub tags: Vec<Tag>,
    pub tag_match: TagMatch,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FilterError {
    #[error("the tag {0:?} is not of the form key:value")]
    Malformed(String),
    #[error("a tag filter needs a tag match mode, `any` or `all`")]
    TagsWithoutMode,
    #[error("a tag match mode needs at least one tag")]
    ModeWithoutTags,
    #[error("the tag filter selects no step, so nothing would be checked")]
    SelectsNothing,
}

impl TagFilter {
    /// Builds a filter from tags and a match mode, which must be given together. Returns `None` if neither is given.
    pub fn new(tags: Vec<Tag>, tag_match: Option<TagMatch>) -> Result<Option<Self>, FilterError> {
        match (tags.is_empty(), tag_match) {
            (true, None) => Ok(None),
            (true, Some(_)) => Err(FilterError::ModeWithoutTags),
            (false, None) => Err(FilterError::TagsWithoutMode),
            (false, Some(tag_match)) => Ok(Some(Self { tags, tag_match })),
        }
    }

    pub fn selects(&self, carried: &[Tag]) -> bool {
        match self.tag_match {
            TagMatch::Any => self.tags.iter().any(|tag| carried.contains(tag)),
            TagMatch::All => self.tags.iter().all(|tag| carried.contains(tag)),
        }
    }
}
