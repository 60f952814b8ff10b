//! Turns the list under `steps` into checks.

use super::check_id::{CheckIds, StepIdentity};
use crate::contract::catalogue::{self, Lowered, Method};
use crate::contract::field::{Field, Mapping};
use crate::contract::sql::SqlCondition;
use crate::contract::{Check, Level, Origin, Rule, Scalar, Tag, Thresholds};
use crate::limits::Limits;

const COMMON_ARGUMENTS: [&str; 12] = [
    "id",
    "tags",
    "severity",
    "when",
    "thresholds",
    "active",
    "brief",
    "dimension",
    "segments",
    "pre",
    "actions",
    "missing",
];

/// `earlier` are the checks that these join: they count towards the limit, and their ids are taken.
pub fn read(list: &Field, origin: Origin, earlier: &[Check], limits: &Limits) -> Vec<Check> {
    let mut ids = CheckIds::new(origin, earlier);
    let mut checks = Vec::new();
    for step in list.list().unwrap_or_default().iter().filter_map(|item| Step::read(item, origin)) {
        if earlier.len() + checks.len() + step.check_count() > limits.checks {
            let message = format!("the contract makes more than {} checks (SLUICE_MAX_CHECKS)", limits.checks);
            list.report(step.arguments.field.key_error(message).suggest("split it into several contracts"));
            break;
        }
        step.expand(&mut ids, &mut checks);
    }
    checks
}

struct Step<'a> {
    arguments: Mapping<'a>,
    lowered: Lowered,
    columns: Vec<String>,
    segments: Vec<Option<String>>,
    /// Everything that the step's checks share.
    template: Check,
    /// Why none of them can run.
    obstacle: Option<String>,
}

impl<'a> Step<'a> {
    fn read(item: &Field<'a>, origin: Origin) -> Option<Self> {
        let (method, arguments) = method_and_arguments(item)?;
        refuse_unknown_arguments(method, &arguments);
        refuse_python_objects(&arguments);
        let template = template(method, &arguments, origin);
        let (segments, obstacle) = match arguments.get("segments").map(|field| segments(&field)) {
            Some(Ok(columns)) if !columns.is_empty() => (columns.into_iter().map(Some).collect(), None),
            other => (vec![None], other.and_then(Result::err)),
        };
        let columns = if method.takes_columns() { columns(&arguments) } else { Some(Vec::new()) };
        let (lowered, columns) = ((method.lower)(&arguments)?, columns?);
        Some(Self { arguments, lowered, columns, segments, template, obstacle })
    }

    fn check_count(&self) -> usize {
        self.columns.len().max(1).saturating_mul(self.segments.len())
    }

    fn expand(self, ids: &mut CheckIds, checks: &mut Vec<Check>) {
        let identity = StepIdentity::of(self.template.method, &self.arguments);
        let rules = match self.lowered {
            Lowered::Once(rule) => vec![rule],
            Lowered::PerColumn(rule) => self.columns.into_iter().map(rule).collect(),
        };
        if let Some(field) = self.arguments.get("segments").filter(|_| rules.iter().any(|rule| !can_be_segmented(rule)))
        {
            let whole = field
                .key_error(format!("`{}` judges the whole table, so it takes no `segments`", self.template.method));
            field.report(whole.suggest("pick rows with `when`"));
        }
        let several = rules.len() > 1;
        for rule in rules {
            for segment_by in &self.segments {
                let id = ids.assign(&identity, rule.column(), several, segment_by.as_deref());
                let rule = match &self.obstacle {
                    Some(reason) => Rule::Unrunnable { reason: reason.clone(), for_another_engine: false },
                    None => rule.clone(),
                };
                checks.push(Check { id, rule, segment_by: segment_by.clone(), ..self.template.clone() });
            }
        }
    }
}

fn can_be_segmented(rule: &Rule) -> bool {
    rule.judges_rows() || matches!(rule, Rule::Unrunnable { .. })
}

fn method_and_arguments<'a>(item: &Field<'a>) -> Option<(&'static Method, Mapping<'a>)> {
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
    let Some(method) = catalogue::find(call.name) else {
        let names: Vec<_> = catalogue::methods().map(|method| method.name).collect();
        let unknown = call.key_error(format!("`{}` is not a step method", call.name));
        return call.refuse(
            unknown.suggest(format!("the methods are: {}", names.join(", "))).suggest_among(call.name, &names),
        );
    };
    Some((method, call.mapping()?))
}

fn refuse_unknown_arguments(method: &Method, arguments: &Mapping) {
    let known: Vec<_> = method.arguments.iter().copied().chain(COMMON_ARGUMENTS).collect();
    for field in arguments.fields().filter(|field| !known.contains(&field.name)) {
        let unknown = field.key_error(format!("`{}` has no argument `{}`", method.name, field.name));
        field.report(match field.name {
            "na_pass" if known.contains(&"set") => unknown.suggest("to let nulls pass, add null to the set"),
            "columns" if known.contains(&"columns_subset") => unknown.suggest("did you mean `columns_subset`?"),
            name => unknown.suggest_among(name, &known),
        });
    }
}

/// Arguments that Pointblank takes as Python objects, which data can only leave null.
fn refuse_python_objects(arguments: &Mapping) {
    if let Some(field) = arguments.get("pre") {
        field.report(
            field.key_error("`pre` is Python code, which Sluice does not run").suggest("pick rows with `when`"),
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

/// The columns to segment by, or why the step cannot run.
fn segments(field: &Field) -> Result<Vec<String>, String> {
    if field.one_or_many().iter().any(|item| item.is_list() || item.is_mapping()) {
        let reason = "`segments` names columns only, and cannot choose their values";
        field.report(
            field.warning(format!("{reason}; the check will not be evaluated")).suggest("pick rows with `when`"),
        );
        return Err(reason.to_owned());
    }
    Ok(field.names().unwrap_or_default())
}

fn template(method: &'static Method, arguments: &Mapping, origin: Origin) -> Check {
    let step = &arguments.field;
    let unset = Rule::Unrunnable { reason: String::new(), for_another_engine: false };
    Check {
        active: arguments.flag("active", true),
        when: arguments.get("when").and_then(|field| SqlCondition::read(&field)),
        severity: arguments.get("severity").and_then(|field| field.choice(&Level::NAMED)),
        thresholds: arguments.get("thresholds").map(|field| Thresholds::read(&field)),
        tags: arguments.get("tags").iter().flat_map(Field::one_or_many).filter_map(|item| tag(&item)).collect(),
        brief: arguments.get("brief").and_then(|field| brief(&field)),
        dimension: arguments.text("dimension").unwrap_or_else(|| method.dimension.to_owned()),
        ..Check::plain(String::new(), method.name, unset, origin, step.path.clone(), step.key_at())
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
