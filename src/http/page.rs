//! Keyset pagination. A cursor is the key of the last item returned, so new items never shift a page.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Result, ServiceError};

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 500;

#[derive(Debug, Clone, Default)]
pub struct PageRequest {
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

impl PageRequest {
    /// Returns the page size plus one. The extra row shows whether another page follows.
    pub fn rows_to_fetch(&self) -> Result<usize> {
        match self.limit.unwrap_or(DEFAULT_LIMIT) {
            limit @ 1..=MAX_LIMIT => Ok(limit + 1),
            _ => Err(ServiceError::Invalid(format!("`limit` must be from 1 to {MAX_LIMIT}"))),
        }
    }

    /// Decodes the cursor into the key of the previous page's last item.
    pub fn after<K: DeserializeOwned>(&self) -> Result<Option<K>> {
        let decode = |cursor: &String| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(cursor).ok()?).ok();
        let invalid = || ServiceError::Invalid("`cursor` is not the `next` of a page of this list".to_owned());
        self.cursor.as_ref().map(|cursor| decode(cursor).ok_or_else(invalid)).transpose()
    }

    /// Builds a page from the fetched `rows`, each of which is a key and an item.
    pub fn page<K: Serialize, T>(&self, mut rows: Vec<(K, T)>) -> Page<T> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        let has_more = rows.len() > limit;
        rows.truncate(limit);
        let next = rows
            .last()
            .filter(|_| has_more)
            .map(|(key, _)| BASE64_URL_SAFE_NO_PAD.encode(serde_json::json!(key).to_string()));
        Page { items: rows.into_iter().map(|(_, item)| item).collect(), next }
    }
}

/// Defines a page type for `$item`, which has its own name in the OpenAPI document.
macro_rules! page_of {
    ($name:ident, $item:ty) => {
        #[derive(Debug, serde::Serialize, utoipa::ToSchema)]
        pub struct $name {
            items: Vec<$item>,
            /// The `cursor` for the next page; null on the last.
            next: Option<String>,
        }

        impl<T: Into<$item>> From<crate::http::page::Page<T>> for $name {
            fn from(page: crate::http::page::Page<T>) -> Self {
                Self { items: page.items.into_iter().map(Into::into).collect(), next: page.next }
            }
        }
    };
}

pub(crate) use page_of;
