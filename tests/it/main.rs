//! Every integration test, in one binary so that Polars is linked once.

mod api;
mod checks;
mod cli;
mod clients;
mod conformance;
mod daily_work;
mod deployment;
mod dialects;
mod diff;
mod documents;
mod faults;
mod feeds;
mod gate;
mod kafka;
mod layers;
mod lint;
mod manual;
mod pages;
mod reading;
mod spark;
mod sql;
mod support;
mod tables;
mod transformations;
mod trust;
