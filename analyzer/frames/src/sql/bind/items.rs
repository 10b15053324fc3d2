//! The columns that a `SELECT` lists, and their names.

use anyhow::{Result, bail, ensure};
use sqlparser::ast::{self, SelectItem};

use super::from::plain_name;
use super::keys::unbracketed;
use super::scope::{Columns, named};
use super::{Binder, is_same, refuse_any};
use crate::sql::unsupported;

impl<'a> Binder<'a> {
    pub(super) fn item(&mut self, item: &'a SelectItem) -> Result<Columns> {
        match item {
            SelectItem::UnnamedExpr(expr) => Ok(vec![(self.name_of(expr), self.expression(expr)?)]),
            // Texts on two lines are one text to DuckDB, and a text and its alias to the parser.
            SelectItem::ExprWithAlias {
                expr: ast::Expr::Value(_),
                alias,
            } if alias.quote_style == Some('\'') => Err(unsupported(
                format!("the name {alias} after a constant"),
                "put it in \"double quotes\"",
            )),
            SelectItem::ExprWithAlias { expr, alias } => {
                let column = (alias.value.clone(), self.expression(expr)?);
                self.level().aliases.push(column.clone());
                Ok(vec![column])
            }
            SelectItem::Wildcard(options) => {
                let columns = self.level().scope.columns.clone();
                self.star(columns, options)
            }
            SelectItem::QualifiedWildcard(
                ast::SelectItemQualifiedWildcardKind::ObjectName(table),
                options,
            ) => match self.level().scope.table(plain_name(table)?).cloned() {
                Some(columns) => self.star(columns, options),
                None => bail!("FROM has no table called {table}; use the name after its AS"),
            },
            other => Err(unsupported(
                other,
                "select an expression, with one name after AS",
            )),
        }
    }

    /// A column keeps its own name, and any other expression is named by its text.
    fn name_of(&mut self, expr: &ast::Expr) -> String {
        let written = match unbracketed(expr) {
            ast::Expr::Identifier(name) => name,
            ast::Expr::CompoundIdentifier(path) if path.len() == 2 => &path[1],
            _ => return expr.to_string().replace('"', ""),
        };
        let own = self
            .level()
            .scope
            .columns
            .iter()
            .find(|(name, _)| is_same(name, &written.value));
        own.map_or(&written.value, |(name, _)| name).clone()
    }

    fn star(
        &mut self,
        mut columns: Columns,
        options: &'a ast::WildcardAdditionalOptions,
    ) -> Result<Columns> {
        let ast::WildcardAdditionalOptions {
            wildcard_token: _,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        } = options;
        refuse_any(&[(
            opt_ilike.is_some() || opt_alias.is_some(),
            "this option of *",
        )])?;
        self.spend(columns.len())?;
        let mut excluded = match opt_exclude {
            Some(ast::ExcludeSelectItem::Single(name)) => vec![name.clone()],
            Some(ast::ExcludeSelectItem::Multiple(names)) => names.clone(),
            None => Vec::new(),
        };
        if let Some(ast::ExceptSelectItem {
            first_element,
            additional_elements,
        }) = opt_except
        {
            let names = [first_element].into_iter().chain(additional_elements);
            excluded.extend(names.map(|name| ast::ObjectName::from(vec![name.clone()])));
        }
        for name in excluded {
            let path: Vec<_> = name
                .0
                .iter()
                .filter_map(|part| part.as_ident().cloned())
                .collect();
            let scope = &self.level().scope;
            let is_merged =
                scope.columns.len() != scope.tables.iter().map(|(_, own)| own.len()).sum();
            if path.len() != 1 && is_merged {
                return Err(unsupported(
                    format!("EXCLUDE {name} after USING"),
                    "join with ON",
                ));
            }
            let (count, exact) = (
                columns.len(),
                (path.len() != 1).then(|| self.column(&path)).transpose()?,
            );
            columns.retain(|(name, expr)| {
                exact
                    .as_ref()
                    .map_or(!is_same(name, &path[0].value), |exact| exact != expr)
            });
            ensure!(columns.len() < count, self.unknown_column(&path));
        }
        let place = |binder: &Self, columns: &Columns, name: &ast::Ident| {
            let count = named(columns, &name.value).len();
            ensure!(
                count < 2,
                "* has several columns called {name}; use table.* for each table"
            );
            let place = columns
                .iter()
                .position(|(known, _)| is_same(known, &name.value));
            place.ok_or_else(|| binder.unknown_column(std::slice::from_ref(name)))
        };
        for item in opt_replace
            .iter()
            .flat_map(|ast::ReplaceSelectItem { items }| items)
        {
            let ast::ReplaceSelectElement {
                expr,
                column_name,
                as_keyword: _,
            } = &**item;
            let at = place(self, &columns, column_name)?;
            columns[at].1 = self.expression(expr)?;
            self.level().aliases.push(columns[at].clone());
        }
        let renamed = match opt_rename {
            Some(ast::RenameSelectItem::Single(pair)) => std::slice::from_ref(pair),
            Some(ast::RenameSelectItem::Multiple(pairs)) => pairs,
            None => &[],
        };
        let places = renamed
            .iter()
            .map(|pair| place(self, &columns, &pair.ident));
        for (at, pair) in places.collect::<Result<Vec<_>>>()?.into_iter().zip(renamed) {
            columns[at].0.clone_from(&pair.alias.value);
            self.level().aliases.push(columns[at].clone());
        }
        Ok(columns)
    }
}
