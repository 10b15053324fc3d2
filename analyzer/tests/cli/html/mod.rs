//! The HTML report, and `ganalyze view`.

mod figures;
mod hostile;
mod view;

use serde_json::Value;

/// The data from which the page's script builds it.
pub(crate) fn data(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"id="data">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

fn items(node: &Value) -> &[Value] {
    node["items"].as_array().unwrap()
}

#[track_caller]
pub(crate) fn section<'a>(data: &'a Value, key: &str) -> &'a Value {
    let mut sections = data["sections"].as_array().unwrap().iter();
    sections
        .find(|section| section["is"]["key"] == key)
        .expect(key)
}

/// The rows of all the groups of a node's table, as objects by key, or else by heading or kind.
pub(crate) fn rows(node: &Value, key: &str) -> Vec<Value> {
    let tables = items(node).iter().filter(|part| part["is"]["key"] == key);
    let rows = tables.flat_map(items).flat_map(|group| {
        let columns = group["is"]["columns"].as_array().unwrap();
        items(group).iter().map(move |row| {
            let name = |column: &Value| {
                let mut names = ["key", "heading", "kind"].into_iter();
                names
                    .find_map(|name| column[name].as_str())
                    .unwrap()
                    .to_owned()
            };
            Value::from_iter(
                columns
                    .iter()
                    .map(name)
                    .zip(row.as_array().unwrap().clone()),
            )
        })
    });
    rows.collect()
}
