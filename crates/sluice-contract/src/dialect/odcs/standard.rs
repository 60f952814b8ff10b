//! Describes what the Open Data Contract Standard allows, up to version 3.2. Declared versions are unreliable, so every
//! document may use the newest forms. A document that declares 3.0 may also use the forms of 3.0.

use std::sync::LazyLock;

use regex::Regex;

use super::servers;
use super::shape::Shape::{self, Any, By, Count, Flag, Integer, List, Map, Number, OneOf, Positive, Single, Text};
use super::shape::{Checker, Keys, is_flag, is_text, mapping, require_distinct_items};
use crate::model::document::field::{Field, Mapping};

pub const ID: (&str, Shape) = ("id", By(stable_id));
pub const CUSTOM: (&str, Shape) =
    ("customProperties", List(&Map(&[ID, ("property! description vendor", Text), ("value!", Any)])));
pub const ROLES: (&str, Shape) =
    ("roles", List(&Map(&[ID, ("role! description access firstLevelApprovers secondLevelApprovers", Text), CUSTOM])));
const TAGS: (&str, Shape) = ("tags", List(&Text));
const LINKS: (&str, Shape) = ("authoritativeDefinitions", List(&Map(&[ID, ("url! type! description", Text)])));
const CONTEXT: (&str, Shape) = ("context", By(context));
const QUALITY: (&str, Shape) = ("quality", List(&By(quality)));
const PROPERTIES: (&str, Shape) = ("properties", List(&By(named_property)));
const MEMBERS: Shape =
    List(&Map(&[ID, ("username! name description role dateIn dateOut replacedByUsername", Text), TAGS, CUSTOM, LINKS]));

pub const OPERATORS: [&str; 8] = [
    "mustBe",
    "mustNotBe",
    "mustBeGreaterThan",
    "mustBeGreaterOrEqualTo",
    "mustBeLessThan",
    "mustBeLessOrEqualTo",
    "mustBeBetween",
    "mustNotBeBetween",
];

const DOCUMENT: &Keys = &[
    ("apiVersion!", OneOf("v3.2.0 v3.1.0 v3.0.2 v3.0.1 v3.0.0 v2.2.2 v2.2.1 v2.2.0")),
    ("kind!", OneOf("DataContract")),
    ("id! version! name tenant status dataProduct domain slaDefaultElement contractCreatedTs", Text),
    ("description", By(description)),
    ("servers", List(&By(servers::check))),
    ("schema", List(&By(object))),
    ("support", List(&Map(&[ID, ("channel! url description tool scope invitationUrl", Text), CUSTOM]))),
    ("price", Map(&[ID, ("priceAmount", Number), ("priceCurrency priceUnit", Text)])),
    ("team", By(team)),
    ("slaProperties", List(&Map(SERVICE_LEVEL))),
    TAGS,
    CONTEXT,
    ROLES,
    LINKS,
    CUSTOM,
];
const SERVICE_LEVEL: &Keys = &[
    ID,
    ("property! unit element driver description scheduler schedule", Text),
    ("value! valueExt", Single),
    CUSTOM,
    LINKS,
];
const ELEMENT: &Keys = &[
    ("name physicalName physicalType description businessName", Text),
    ("deprecated", Flag),
    ("synonyms", List(&Map(&[ID, ("synonym! description locale source status", Text), CUSTOM]))),
    ID,
    LINKS,
    TAGS,
    CUSTOM,
    QUALITY,
];
const PROPERTY: &Keys = &[
    ("logicalType", OneOf("string date timestamp time number integer object array boolean map vector")),
    ("primaryKey required unique partitioned criticalDataElement", Flag),
    ("primaryKeyPosition partitionKeyPosition", Integer),
    ("semanticType", OneOf("column measure dimension")),
    ("classification encryptedName transformLogic transformDescription", Text),
    ("transformSourceObjects", List(&Text)),
    ("examples", List(&Any)),
    ("enum", By(members)),
    ("relationships", List(&By(|checker, field| relationship(checker, field, false)))),
    ("logicalTypeOptions", Any),
];

pub fn check(document: &Mapping, allows_v30: bool) {
    Checker { allows_v30 }.keys(document, &[DOCUMENT], false);
}

pub fn check_quality(rule: &Field) {
    quality(&Checker { allows_v30: true }, rule);
}

fn stable_id(_: &Checker, field: &Field) {
    if field
        .text()
        .is_some_and(|id| id.is_empty() || id.contains(|c: char| c.is_whitespace() || ".#/\\@!%&^".contains(c)))
    {
        field.report(field.expected("an id without spaces or any of . # / \\ @ ! % & ^"));
    }
}

fn description(checker: &Checker, field: &Field) {
    mapping(field)
        .iter()
        .for_each(|keys| checker.keys(keys, &[&[("usage purpose limitations", Text), LINKS, CUSTOM]], true));
}

fn context(checker: &Checker, field: &Field) {
    const PARTS: &Keys = &[
        ("instructions", Text),
        ("verifiedStatements", List(&Map(&[("id question! answer", Text), LINKS, TAGS, CUSTOM]))),
        ("constraints", List(&Map(&[("id constraint!", Text), LINKS, TAGS, CUSTOM]))),
    ];
    checker.check(field, if field.is_mapping() { Map(PARTS) } else { Text });
}

fn team(checker: &Checker, field: &Field) {
    const TEAM: &Keys = &[ID, ("name description", Text), ("members", MEMBERS), TAGS, CUSTOM, LINKS];
    const OLD_MEMBERS: Shape =
        List(&Map(&[("username name description role dateIn dateOut replacedByUsername", Text)]));
    let members = if checker.allows_v30 { OLD_MEMBERS } else { MEMBERS };
    checker.check(field, if field.is_list() { members } else { Map(TEAM) });
}

fn object(checker: &Checker, field: &Field) {
    const OBJECT: &Keys = &[
        ("name! dataGranularityDescription", Text),
        ("logicalType", OneOf("object blob")),
        ("relationships", List(&By(|checker, field| relationship(checker, field, true)))),
        PROPERTIES,
        CONTEXT,
    ];
    mapping(field).iter().for_each(|keys| checker.keys(keys, &[OBJECT, ELEMENT], false));
}

fn named_property(checker: &Checker, field: &Field) {
    property(checker, field, &[("name!", Text)]);
}

fn item_property(checker: &Checker, field: &Field) {
    property(checker, field, &[PROPERTIES]);
}

fn property(checker: &Checker, field: &Field, own: &Keys) {
    const ITEMS: (&str, Shape) = ("items", By(item_property));
    let Some(keys) = mapping(field) else { return };
    let kind = keys.get("logicalType").map(|kind| kind.node.spelling());
    let nested: &Keys = match kind {
        None => &[PROPERTIES, ITEMS],
        Some("object") => &[PROPERTIES],
        Some("array") => &[ITEMS],
        Some("map") => &[("map!", Map(&[("key! value!", By(item_property))]))],
        Some("vector") => &[("logicalTypeOptions!", Any)],
        Some(_) => &[],
    };
    checker.keys(&keys, &[own, nested, PROPERTY, ELEMENT], false);
    if let Some(options) = keys.written("logicalTypeOptions").and_then(|field| mapping(&field)) {
        checker.keys(&options, options_of(kind), matches!(kind, Some("boolean" | "map")));
    }
}

fn options_of(kind: Option<&str>) -> &'static [&'static Keys] {
    const NUMBERS: &Keys = &[
        ("multipleOf", Positive),
        ("minimum maximum", Number),
        ("exclusiveMinimum exclusiveMaximum", By(|checker, field| exclusive(checker, field, Number))),
    ];
    const DATES: &Keys = &[
        ("format minimum maximum", Text),
        ("exclusiveMinimum exclusiveMaximum", By(|checker, field| exclusive(checker, field, Text))),
    ];
    const NAMES: Shape = By(|checker, field| {
        checker.check(field, List(&Text));
        require_distinct_items(field);
    });
    match kind {
        Some("string") => &[&[("minLength maxLength", Count), ("pattern format", Text)]],
        Some("integer") => &[NUMBERS, &[("format", OneOf("i8 i16 i32 i64 i128 u8 u16 u32 u64 u128"))]],
        Some("number") => &[NUMBERS, &[("format", OneOf("f32 f64"))]],
        Some("date") => &[DATES],
        Some("timestamp" | "time") => &[DATES, &[("timezone", Flag), ("defaultTimezone", Text)]],
        Some("object") => &[&[("minProperties maxProperties", Count), ("required", NAMES)]],
        Some("array") => &[&[("minItems maxItems", Count), ("uniqueItems", Flag)]],
        Some("vector") => &[&[
            ("dimensions!", By(|_, field| _ = field.count().and(field.positive()))),
            ("elementType", OneOf("bfloat16 binary float16 float32 float64 int8 uint8")),
            ("distanceMetric", OneOf("cosine dotProduct euclidean hamming manhattan")),
            ("embeddingModel embeddingModelVersion", Text),
            ("normalized", Flag),
        ]],
        _ => &[],
    }
}

/// Checks `exclusiveMinimum` or `exclusiveMaximum`, which version 3.0 also allows as a flag on the inclusive bound.
fn exclusive(checker: &Checker, field: &Field, bound: Shape) {
    checker.check(field, if checker.allows_v30 && is_flag(field) { Flag } else { bound });
}

fn members(checker: &Checker, field: &Field) {
    checker.check(field, List(&Map(&[("value!", Single), ("label description", Text), ID, CUSTOM, LINKS, TAGS])));
    require_distinct_items(field);
}

fn relationship(checker: &Checker, field: &Field, is_of_object: bool) {
    const COMMON: &Keys = &[("id", Text), ("type", OneOf("foreignKey")), ("to!", By(references)), CUSTOM];
    let Some(keys) = mapping(field) else { return };
    checker.keys(&keys, &[COMMON, if is_of_object { &[("from!", By(references))] } else { &[] }], false);
    if keys
        .get("from")
        .zip(keys.get("to"))
        .is_some_and(|(from, to)| from.is_list() != to.is_list() || from.node.items().len() != to.node.items().len())
    {
        field.report(field.key_error("`from` and `to` must be two references, or two lists of one length"));
    }
}

fn references(_: &Checker, field: &Field) {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        let (name, step) = ("[A-Za-z_][A-Za-z0-9_-]*", r"[A-Za-z_][A-Za-z0-9_]*/[^\s.#/\\@!%&^]+");
        Regex::new(&format!(r"^(?:{name}(?:\.{name})+|(?:\S+\.ya?ml#)?/?{step}(?:/{step})*)$"))
            .expect("the pattern is valid")
    });
    if field.one_or_many().is_empty() {
        field.report(field.error(format!("`{}` is empty", field.name)));
    }
    for item in field.one_or_many().iter().filter(|item| item.text().is_some_and(|text| !REFERENCE.is_match(text))) {
        item.report(item.expected("a reference").suggest("write `object.property`, or `schema/ID/properties/ID`"));
    }
}

fn quality(checker: &Checker, field: &Field) {
    const COMMON: &Keys = &[
        ("businessImpact description method name schedule scheduler severity unit", Text),
        ("dimension", OneOf("accuracy completeness conformity consistency coverage timeliness uniqueness")),
        ("type", OneOf("text library sql custom")),
        ID,
        LINKS,
        CUSTOM,
        TAGS,
    ];
    const LIMITS: &Keys = &[
        ("mustBe mustNotBe", Any),
        ("mustBeGreaterThan mustBeGreaterOrEqualTo mustBeLessThan mustBeLessOrEqualTo", Number),
        ("mustBeBetween mustNotBeBetween", By(range)),
    ];
    const ARGUMENTS: (&str, Shape) = ("arguments", By(|_, field| _ = mapping(field)));
    const METRIC: &Keys = &[
        ("metric!", OneOf("nullValues missingValues invalidValues duplicateValues rowCount")),
        ("rule", Text),
        ARGUMENTS,
    ];
    const OLD_RULE: &Keys = &[("rule!", Text), ("validValues", List(&Any)), ("pattern", Text), ARGUMENTS];
    const IMPLEMENTATION: Shape =
        By(|checker, field| checker.check(field, if field.is_mapping() { Any } else { Text }));

    let Some(keys) = mapping(field) else { return };
    let (kind, has_metric) =
        (keys.get("type").map(|kind| kind.node.spelling()), keys.get("metric").is_some_and(|metric| is_text(&metric)));
    let is_old =
        checker.allows_v30 && !has_metric && keys.get("rule").is_some() && matches!(kind, None | Some("library"));
    let (own, takes_limit): (&Keys, _) = match kind {
        _ if is_old => (OLD_RULE, true),
        Some("sql") => (&[("query!", Text)], true),
        Some("custom") => (&[("engine!", Text), ("implementation!", IMPLEMENTATION)], false),
        _ if has_metric || kind == Some("library") => (METRIC, true),
        _ => (&[], false),
    };
    // An entry with no type and an unknown key was most likely meant to run as a rule, so that is an error even in 3.0.
    checker.keys(
        &keys,
        &[own, COMMON, if takes_limit { LIMITS } else { &[] }],
        checker.allows_v30 && (kind.is_some() || takes_limit),
    );
    let operators = OPERATORS.iter().filter(|name| keys.written(name).is_some()).count();
    if takes_limit && operators != 1 && !checker.allows_v30 {
        let miscounted = field.key_error(format!("the rule needs exactly one operator, and has {operators}"));
        field.report(miscounted.suggest(format!("use one of: {}", OPERATORS.join(", "))));
    }
}

fn range(checker: &Checker, field: &Field) {
    checker.check(field, List(&Number));
    match field.node.items().len() {
        2 => require_distinct_items(field),
        _ => field.report(field.expected("two numbers").suggest("write [low, high]")),
    }
}
