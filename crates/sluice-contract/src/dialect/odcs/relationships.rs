//! Reads ODCS `relationships` as foreign keys.

use super::properties::column_name;
use crate::dialect::shared::Table;
use crate::model::document::field::{Field, Mapping};

/// Reads one relationship.
/// `column` is set if it is declared on a property, and `objects` holds all objects of the contract.
pub fn read(relationship: &Field, column: Option<&str>, objects: &[Mapping], table: &mut Table) {
    relationship.mapping().iter().for_each(|keys| keys.documentation("id type customProperties"));
    let ends = |key| {
        let listed = relationship.mapping().and_then(|keys| keys.get(key)).map(|field| field.one_or_many());
        listed.unwrap_or_default().iter().map(|end| resolve(end.node.spelling(), objects)).collect::<Option<Vec<_>>>()
    };
    let keys: Option<Vec<_>> = match column {
        Some(column) => ends("to").map(|all| all.into_iter().map(|end| (vec![column.to_owned()], vec![end])).collect()),
        None => {
            ends("from").zip(ends("to")).map(|(from, to)| vec![(from.into_iter().map(|(_, own)| own).collect(), to)])
        }
    };
    for (columns, to) in keys.filter(|keys| !keys.is_empty()).unwrap_or_else(|| vec![Default::default()]) {
        let object =
            to.first().map(|(object, _)| object.clone()).filter(|first| to.iter().all(|(other, _)| other == first));
        let rule = table.foreign_key(columns, object, to.into_iter().map(|(_, column)| column).collect());
        Table::fingerprint(
            table.add_or_unrunnable("foreignKey", rule, column, relationship),
            &relationship.node.to_json(),
        );
    }
}

/// Resolves a reference to an object's name and a column.
/// Names that this contract does not describe are used as written.
fn resolve(text: &str, objects: &[Mapping]) -> Option<(String, String)> {
    let (file, inside) = text.split_once('#').unwrap_or(("", text));
    let known = if file.is_empty() { objects } else { &[] };
    let (key, object, steps): (_, _, Vec<_>) = match inside.trim_start_matches('/').strip_prefix("schema/") {
        Some(path) => ("id", path.split('/').next()?, path.split('/').skip(2).step_by(2).collect()),
        None => {
            let names = known.iter().filter_map(|object| object.spelled("name"));
            let length = names.filter(|name| inside.starts_with(&format!("{name}."))).map(|name| name.len()).max();
            let (object, path) = inside.split_at(length.or(inside.find('.'))?);
            ("name", object, path[1..].split('.').collect())
        }
    };
    let find = |among: Vec<_>, wanted: &str| {
        among.into_iter().find(|one: &Mapping| one.spelled(key).as_deref() == Some(wanted))
    };
    let mut holder = find(known.to_vec(), object);
    let name = holder.as_ref().and_then(|object| object.spelled("name")).unwrap_or_else(|| object.to_owned());
    let column = |step: &str| {
        holder = holder.take().and_then(|holder| find(holder.mappings("properties"), step));
        holder.as_ref().map_or_else(|| step.to_owned(), column_name)
    };
    let column = steps.into_iter().map(column).collect::<Vec<_>>().join(".");
    (!column.is_empty()).then_some((name, column))
}
