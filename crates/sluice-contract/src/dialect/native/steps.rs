//! Turns the list under `steps` into checks.

use indexmap::IndexMap;

use super::check_id::{CheckIds, StepIdentity};
use crate::limits::Limits;
use crate::model::catalogue::parameters::COMMON;
use crate::model::catalogue::{self, Definition, Lowered, Method};
use crate::model::document::field::{Field, Mapping};
use crate::model::rules::stateful::FeedRule;
use crate::model::sql::SqlCondition;
use crate::model::{Check, Level, Origin, Rule, Scalar, Tag, Thresholds, nearest_f64};

/// Pointblank expects Python objects for these arguments.
const PYTHON_ARGUMENTS: [&str; 3] = ["pre", "actions", "missing"];

pub struct Steps<'a> {
    pub definitions: &'a IndexMap<String, Definition>,
    pub limits: &'a Limits,
}

#[derive(Clone, Copy)]
enum Callee<'a> {
    BuiltIn(&'static Method),
    Defined(&'a Definition),
}

impl Steps<'_> {
    /// Reads the steps in `list`.
    /// `earlier` holds the existing checks, which count towards the limit and whose ids are taken.
    pub fn read(&self, list: &Field, origin: Origin, earlier: &[Check]) -> Vec<Check> {
        let mut ids = CheckIds::new(origin, earlier);
        let mut checks = Vec::new();
        for step in list.list().unwrap_or_default().iter().filter_map(|item| Step::read(self.call(item)?, origin)) {
            if earlier.len() + checks.len() + step.check_count() > self.limits.checks {
                let message = format!("the contract makes more than {} checks (SLUICE_MAX_CHECKS)", self.limits.checks);
                list.report(step.arguments.field.key_error(message).suggest("split it into several contracts"));
                break;
            }
            step.expand(&mut ids, &mut checks);
        }
        checks
    }

    /// Resolves a step to the built-in or user-defined method that it calls, and its arguments.
    fn call<'a>(&self, item: &Field<'a>) -> Option<(Callee<'_>, Mapping<'a>)> {
        let call = only_key(item)?;
        let defined = self.definitions.get(call.name).map(Callee::Defined);
        let callee = defined.or_else(|| catalogue::find(call.name).map(Callee::BuiltIn));
        let Some(callee) = callee else {
            let names: Vec<_> = self
                .definitions
                .keys()
                .map(String::as_str)
                .chain(catalogue::methods().map(|method| method.name))
                .collect();
            let unknown = call.key_error(format!("`{}` is not a step method", call.name));
            return call.refuse(unknown.suggest("`sluice checks` lists the methods").suggest_among(call.name, &names));
        };
        Some((callee, call.mapping()?))
    }
}

struct Step<'a> {
    arguments: Mapping<'a>,
    lowered: Lowered,
    columns: Vec<String>,
    segments: Vec<Option<String>>,
    /// Everything that the step's checks share.
    template: Check,
    /// The reason why the step's checks cannot run, if there is one.
    unrunnable_reason: Option<String>,
}

impl<'a> Step<'a> {
    fn read((callee, arguments): (Callee, Mapping<'a>), origin: Origin) -> Option<Self> {
        let own: Vec<_> = match callee {
            Callee::BuiltIn(method) => method.arguments().collect(),
            Callee::Defined(definition) => definition.arguments().collect(),
        };
        refuse_unknown_arguments(&own, &arguments);
        refuse_python_objects(&arguments);
        let mut template = template(callee, &arguments, origin);
        if !own.contains(&"mostly") {
            template.mostly = arguments.get("mostly").and_then(|field| mostly(&field, &arguments));
        }
        let (segments, unrunnable_reason) = match arguments.get("segments").map(|field| segments(&field)) {
            Some(Ok(columns)) if !columns.is_empty() => (columns.into_iter().map(Some).collect(), None),
            other => (vec![None], other.and_then(Result::err)),
        };
        let may_omit_columns = matches!(callee, Callee::BuiltIn(method) if method.optional.contains(&"columns"));
        let has_columns = own.contains(&"columns") && (!may_omit_columns || arguments.get("columns").is_some());
        let columns = if has_columns { columns(&arguments) } else { Some(Vec::new()) };
        let lowered = match callee {
            Callee::BuiltIn(method) => (method.lower)(&arguments)?,
            Callee::Defined(definition) => {
                let used = definition.instantiate(&arguments)?;
                (template.wording, template.message) = (used.wording, used.message);
                used.lowered
            }
        };
        Some(Self { arguments, lowered, columns: columns?, segments, template, unrunnable_reason })
    }

    fn check_count(&self) -> usize {
        self.columns.len().max(1).saturating_mul(self.segments.len())
    }

    /// Appends one check for each combination of the step's columns and segment columns.
    fn expand(self, ids: &mut CheckIds, checks: &mut Vec<Check>) {
        let identity = StepIdentity::of(&self.template, &self.arguments);
        let rules: Vec<_> = match self.lowered {
            Lowered::Once(rule) => vec![(rule.column().map(str::to_owned), rule)],
            Lowered::PerColumn(rule) => {
                self.columns.into_iter().map(|column| (Some(column.clone()), rule(column))).collect()
            }
        };
        if let Some(field) =
            self.arguments.get("valid_rows_only").filter(|_| rules.iter().any(|(_, rule)| rule.checks_rows()))
        {
            field.report(field.key_error("a row check decides which rows are valid, so it takes no `valid_rows_only`"));
        }
        if let Some(field) =
            self.arguments.get("segments").filter(|_| rules.iter().any(|(_, rule)| !can_be_segmented(rule)))
        {
            let whole = field
                .key_error(format!("`{}` checks the whole table, so it takes no `segments`", self.template.method));
            field.report(whole.suggest("filter rows with `when`"));
        }
        let is_of_table = |rule: &Rule| !rule.checks_rows() && !matches!(rule, Rule::Unrunnable { .. });
        if self.template.mostly.is_some() && rules.iter().any(|(_, rule)| is_of_table(rule)) {
            let step = &self.arguments.field;
            step.report(step.key_error(format!("`{}` checks the whole table, so it takes no `mostly`", step.name)));
        }
        let several = rules.len() > 1;
        for (subject, rule) in rules {
            let filled = |text: &Option<String>| {
                Some(text.as_ref()?.replace("{column}", subject.as_deref().unwrap_or("{column}")))
            };
            let (wording, message) = (filled(&self.template.wording), filled(&self.template.message));
            let template = Check { wording, message, subject: subject.clone(), ..self.template.clone() };
            for segment_by in &self.segments {
                let id = ids.assign(&identity, subject.as_deref(), several, segment_by.as_deref());
                let rule = match &self.unrunnable_reason {
                    Some(reason) => Rule::unrunnable(reason),
                    None => rule.clone(),
                };
                checks.push(Check { id, rule, segment_by: segment_by.clone(), ..template.clone() });
            }
        }
    }
}

fn can_be_segmented(rule: &Rule) -> bool {
    rule.checks_rows() && !matches!(rule, Rule::Outliers(_))
        || matches!(rule, Rule::Unrunnable { .. } | Rule::Feed(FeedRule::Volume(_)))
}

/// Reads `mostly`. A share of 1 is the same as leaving it out.
fn mostly(field: &Field, arguments: &Mapping) -> Option<f64> {
    let share = nearest_f64(field.non_negative()?);
    match () {
        () if share > 1.0 => field.refuse(field.expected("from 0 to 1").suggest("write 0.95 for 95%")),
        () if arguments.get("thresholds").is_some() => {
            field.refuse(field.key_error("a step takes `mostly` or `thresholds`").suggest("leave one of them out"))
        }
        () => (share < 1.0).then_some(share),
    }
}

/// Returns a step's single key, which names its method, and reports any other keys.
fn only_key<'a>(item: &Field<'a>) -> Option<Field<'a>> {
    if !item.is_mapping() {
        let example = item
            .literal()
            .and_then(|literal| catalogue::find(&literal.text))
            .map_or("rows_distinct", |method| method.name);
        return item
            .refuse(item.error("a step is a method with its arguments").suggest(format!("write `- {example}: {{}}`")));
    }
    let keys: Vec<_> = item.mapping()?.fields().collect();
    let Some((call, others)) = keys.split_first() else {
        return item.refuse(item.error("the step is empty").suggest("name a method, or remove the step"));
    };
    for other in others {
        let suggestion = match catalogue::find(other.name) {
            Some(_) => "start another step with `- `".to_owned(),
            None => format!("indent it further, under `{}`", call.name),
        };
        other.report(
            other.key_error(format!("a step has one method, and `{}` is a second key", other.name)).suggest(suggestion),
        );
    }
    Some(call.clone())
}

fn refuse_unknown_arguments(own: &[&str], arguments: &Mapping) {
    let known = [own, &COMMON.map(|(name, ..)| name)].concat();
    for field in
        arguments.fields().filter(|field| !known.contains(&field.name) && !PYTHON_ARGUMENTS.contains(&field.name))
    {
        let unknown = field.key_error(format!("`{}` has no argument `{}`", arguments.field.name, field.name));
        field.report(match field.name {
            "na_pass" if known.contains(&"set") => unknown.suggest("to let nulls pass, add null to the set"),
            "columns" if known.contains(&"columns_subset") => unknown.suggest("did you mean `columns_subset`?"),
            name => unknown.suggest_among(name, &known),
        });
    }
}

/// Reports the arguments that take Python objects. A YAML or JSON contract can only leave them null.
fn refuse_python_objects(arguments: &Mapping) {
    if let Some(field) = arguments.get("pre") {
        field.report(
            field.key_error("`pre` is Python code, which Sluice does not run").suggest("filter rows with `when`"),
        );
    }
    if let Some(field) = arguments.get("missing") {
        let problem = field.key_error("`missing` is a Python object, which a contract cannot hold");
        field.report(problem.suggest("list the codes under `read: {null_values: […]}`"));
    }
    if let Some(field) = arguments.get("actions") {
        field.report(
            field
                .key_warning("`actions` are Python callbacks, which Sluice does not run")
                .suggest("act on the report's verdict"),
        );
    }
}

fn columns(arguments: &Mapping) -> Option<Vec<String>> {
    let field = arguments.require("columns")?;
    let names = field.names()?;
    if names.is_empty() {
        field.report(
            field.warning("the step names no column, so it checks nothing").suggest("add a column, or remove the step"),
        );
    }
    Some(names)
}

/// Returns the columns to segment by, or the reason why the step cannot run.
fn segments(field: &Field) -> Result<Vec<String>, String> {
    if field.one_or_many().iter().any(|item| item.is_list() || item.is_mapping()) {
        let reason = "`segments` names columns only, and cannot choose their values";
        field.report(
            field.warning(format!("{reason}; the check will not be evaluated")).suggest("filter rows with `when`"),
        );
        return Err(reason.to_owned());
    }
    Ok(field.names().unwrap_or_default())
}

fn template(callee: Callee, arguments: &Mapping, origin: Origin) -> Check {
    let step = &arguments.field;
    let (dimension, shows_rows) = match callee {
        Callee::BuiltIn(method) => (method.dimension, method.is_expectation()),
        Callee::Defined(_) => ("validity", false),
    };
    Check {
        shows_rows,
        on_valid_rows: arguments.flag("valid_rows_only", false),
        active: arguments.flag("active", true),
        when: arguments.get("when").and_then(|field| SqlCondition::read(&field)),
        severity: arguments.get("severity").and_then(|field| field.choice(&Level::NAMED)),
        thresholds: arguments.get("thresholds").map(|field| Thresholds::read(&field)),
        tags: arguments.get("tags").iter().flat_map(Field::one_or_many).filter_map(|item| tag(&item)).collect(),
        brief: arguments.get("brief").and_then(|field| brief(&field)),
        dimension: arguments.text("dimension").unwrap_or_else(|| dimension.to_owned()),
        ..Check::plain(String::new(), step.name, Rule::unrunnable(""), origin, step.path.clone(), step.key_at())
    }
}

fn tag(item: &Field) -> Option<Tag> {
    let tag = item.literal().and_then(|literal| literal.text.parse().ok());
    tag.or_else(|| item.refuse(item.expected("of the form key:value").suggest("write \"priority:high\", in quotes")))
}

fn brief(field: &Field) -> Option<String> {
    match field.literal().map(|literal| &literal.scalar) {
        Some(Scalar::Boolean(automatic)) => automatic.then(|| "{auto}".to_owned()),
        _ => field.spelling().map(str::to_owned),
    }
}
