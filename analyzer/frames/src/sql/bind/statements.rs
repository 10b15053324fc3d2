//! The kinds of statement: a query, `DESCRIBE`, `EXPLAIN` and `SHOW`.

use anyhow::{Result, bail};
use sqlparser::ast::{self, DescribeAlias, Statement};

use super::windows::WINDOW_FUNCTIONS;
use super::{Binder, Origin, Relation};
use crate::Schema;
use crate::sql::functions::{AGGREGATES, names, plain, scalar_names};
use crate::sql::typed::{SqlType, Typed};
use crate::sql::{BY_EXPORT, excerpt, unsupported};

pub(in crate::sql) fn statement(statement: &Statement, tables: &[Schema]) -> Result<Relation> {
    let mut binder = Binder {
        tables,
        ..Binder::default()
    };
    Ok(binder.statement(statement)?.with_unique_names())
}

impl<'a> Binder<'a> {
    fn statement(&mut self, statement: &'a Statement) -> Result<Relation> {
        let texts = |texts: &[&str]| texts.iter().map(|text| Typed::text(text)).collect();
        match statement {
            Statement::Query(query) => {
                let relation = self.query(query)?;
                self.check_is_bound(&relation)?;
                Ok(relation)
            }
            Statement::Explain {
                describe_alias,
                analyze: false,
                verbose: false,
                query_plan: false,
                estimate: false,
                statement,
                format: None,
                options: None,
            } => {
                let relation = self.statement(statement)?;
                if *describe_alias != DescribeAlias::Explain {
                    return self.describe(relation);
                }
                let steps = relation.plan.outline(self.tables);
                self.listing(&["step"], steps.iter().map(|step| texts(&[step])).collect())
            }
            Statement::ExplainTable {
                describe_alias: _,
                hive_format: None,
                has_table_keyword: _,
                table_name,
            } => {
                let relation = self.table(table_name)?;
                self.describe(relation)
            }
            Statement::ShowTables { .. } if statement.to_string() == "SHOW TABLES" => {
                let mut names = Vec::from_iter(self.tables.iter().map(|table| table.name));
                names.sort_unstable();
                self.listing(&["name"], names.iter().map(|name| texts(&[name])).collect())
            }
            Statement::ShowFunctions { filter: None } => {
                let mut all = Vec::from_iter(scalar_names().map(|name| [name, "scalar"]));
                all.extend(names(AGGREGATES).map(|name| [name, "aggregate"]));
                all.extend(names(WINDOW_FUNCTIONS).map(|name| [name, "window"]));
                all.sort_unstable();
                self.listing(
                    &["name", "kind"],
                    all.iter().map(|row| texts(row)).collect(),
                )
            }
            Statement::ShowVariable { variable } if variable.len() == 1 => {
                let relation = self.table(&ast::ObjectName::from(variable.clone()))?;
                self.describe(relation)
            }
            Statement::Explain { .. } | Statement::ExplainTable { .. } => {
                Err(unsupported(statement, BY_EXPORT))
            }
            _ => bail!(
                "the tables can only be read: use SELECT, DESCRIBE, SHOW TABLES or SHOW FUNCTIONS"
            ),
        }
    }

    /// An aggregate in the wrong place also leaves columns ungrouped, so it is named first.
    fn check_is_bound(&self, relation: &Relation) -> Result<()> {
        let unbound = relation
            .plan
            .unbound
            .iter()
            .map(|slot| &self.origins[slot.0]);
        match unbound.min() {
            None => Ok(()),
            Some(Origin::Window(call)) => bail!(
                "{call} is a window function, which only SELECT, QUALIFY and ORDER BY can have, \
                 and not inside another; use QUALIFY, or a subquery"
            ),
            Some(Origin::Aggregate(call)) => bail!(
                "{call} is an aggregate, which cannot stand in WHERE, ON, GROUP BY or another \
                 aggregate; use HAVING, or a subquery"
            ),
            Some(Origin::Column(name)) => bail!(
                "{0} is neither in GROUP BY nor in an aggregate; group by it, or use any_value({0})",
                excerpt(name)
            ),
            Some(Origin::Step) => Err(unsupported("a subquery in this place", "use a WITH query")),
        }
    }

    /// The columns are those of DuckDB's `DESCRIBE`.
    fn describe(&mut self, relation: Relation) -> Result<Relation> {
        let rows = relation
            .with_unique_names()
            .columns
            .into_iter()
            .map(|(name, column)| {
                let texts = [&*name, &plain(column).of.to_string(), "YES"].map(Typed::text);
                [texts, [SqlType::Text; 3].map(Typed::null)].concat()
            });
        let names = [
            "column_name",
            "column_type",
            "null",
            "key",
            "default",
            "extra",
        ];
        self.listing(&names, rows.collect())
    }
}
