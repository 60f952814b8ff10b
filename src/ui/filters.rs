//! The filters of a page that lists something. They are the query parameters of the API route that it shows.

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use url::form_urlencoded::{Serializer, parse};

use crate::http::extract::parse_query;
use crate::http::problem::{Answer, Failure};

const CURSOR: &str = "cursor";

/// A page's route and query. A form also sends its empty fields, which count as absent.
#[derive(Clone)]
pub struct Filters {
    route: String,
    pairs: Vec<(String, String)>,
}

impl<S: Sync> FromRequestParts<S> for Filters {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let pairs = parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned();
        Ok(Self { route: parts.uri.path().to_owned(), pairs: pairs.filter(|(_, value)| !value.is_empty()).collect() })
    }
}

/// One field of the form.
pub struct Field {
    name: &'static str,
    label: &'static str,
    input: Input,
}

enum Input {
    /// It has a placeholder.
    Text(&'static str),
    Date,
    Choice(Vec<String>),
    Checkbox,
}

impl Field {
    pub fn text(name: &'static str, label: &'static str) -> Self {
        Self { name, label, input: Input::Text("") }
    }

    pub fn date(name: &'static str, label: &'static str) -> Self {
        Self { name, label, input: Input::Date }
    }

    pub fn checkbox(name: &'static str, label: &'static str) -> Self {
        Self { name, label, input: Input::Checkbox }
    }

    pub fn choice(name: &'static str, label: &'static str, options: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { name, label, input: Input::Choice(options.into_iter().map(|option| option.to_string()).collect()) }
    }

    /// Returns the fields `since` and `until`.
    pub fn period() -> [Self; 2] {
        [
            Self { name: "since", label: "Since", input: Input::Text("7d or 2026-03-01") },
            Self { name: "until", label: "Before", input: Input::Text("2026-04-01") },
        ]
    }
}

#[derive(Template)]
#[template(path = "parts/filters.html")]
pub struct FilterForm {
    filters: Filters,
    fields: Vec<Field>,
    /// Parameters that say what the page is about. They are not filters, so clearing keeps them.
    kept: &'static [&'static str],
}

#[derive(Template)]
#[template(path = "parts/pager.html")]
pub struct Pager {
    newest: Option<String>,
    older: Option<String>,
}

impl Filters {
    pub fn parse<T: DeserializeOwned>(&self) -> Answer<T> {
        parse_query(&Serializer::new(String::new()).extend_pairs(&self.pairs).finish())
    }

    /// Removes a parameter that only the page knows, and returns its value.
    pub fn take(&mut self, name: &str) -> Option<String> {
        self.pairs.extract_if(.., |(own, _)| own == name).last().map(|(_, value)| value)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.pairs.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// Returns the route of the list's first page.
    pub fn first_page(&self) -> String {
        self.link(|name| name != CURSOR, None)
    }

    pub fn form(&self, fields: impl IntoIterator<Item = Field>, kept: &'static [&'static str]) -> FilterForm {
        FilterForm { filters: self.clone(), fields: fields.into_iter().collect(), kept }
    }

    pub fn pager(&self, next: Option<String>) -> Pager {
        Pager {
            newest: self.get(CURSOR).map(|_| self.first_page()),
            older: next.map(|cursor| self.link(|name| name != CURSOR, Some((CURSOR, &cursor)))),
        }
    }

    fn link(&self, keeps: impl Fn(&str) -> bool, added: Option<(&str, &str)>) -> String {
        let kept = self.pairs.iter().filter(|(name, _)| keeps(name));
        let query = Serializer::new(String::new()).extend_pairs(kept).extend_pairs(added).finish();
        if query.is_empty() { self.route.clone() } else { format!("{}?{query}", self.route) }
    }
}

impl FilterForm {
    fn value(&self, field: &Field) -> &str {
        self.filters.get(field.name).unwrap_or_default()
    }

    /// Returns the filters that are in force, each as a label and a value.
    pub fn active(&self) -> Vec<(&str, &str)> {
        let pairs = self.filters.pairs.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let filters = pairs.filter(|(name, _)| ![CURSOR, "limit"].contains(name) && !self.kept.contains(name));
        let label = |name| self.fields.iter().find(|field| field.name == name).map_or(name, |field| field.label);
        filters.map(|(name, value)| (label(name), value)).collect()
    }

    /// Returns the parameters without a field, which the form passes on.
    fn hidden(&self) -> Vec<&(String, String)> {
        let has_field = |name: &str| name == CURSOR || self.fields.iter().any(|field| field.name == name);
        self.filters.pairs.iter().filter(|(name, _)| !has_field(name)).collect()
    }

    fn cleared(&self) -> String {
        self.filters.link(|name| self.kept.contains(&name), None)
    }
}
