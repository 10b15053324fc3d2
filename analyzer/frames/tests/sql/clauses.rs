//! The clauses of generated queries. The columns of each query are called `c0`, `c1` and so on.

use crate::generator::{Generator, Scope};
use crate::grammar::{self, Kind};

type Columns = Vec<(String, Kind)>;

fn numbered(kinds: &[Kind]) -> Columns {
    kinds
        .iter()
        .enumerate()
        .map(|(at, &kind)| (format!("c{at}"), kind))
        .collect()
}

fn listed(columns: &[(String, Kind)]) -> String {
    columns
        .iter()
        .map(|(name, _)| &**name)
        .collect::<Vec<_>>()
        .join(", ")
}

impl Generator {
    /// `outer` has the columns of outer queries that it may read.
    pub(crate) fn query(&mut self, kinds: &[Kind], outer: &Scope, is_ordered: bool) -> String {
        let inner = Scope {
            nesting: outer.nesting.saturating_sub(1),
            ..outer.clone()
        };
        let (mut sql, named) = (String::new(), self.named.len());
        if outer.nesting > 0 && self.chance(20) {
            let (name, kinds) = (self.name("q"), self.kinds());
            let (columns, body) = (
                numbered(&kinds),
                self.query(
                    &kinds,
                    &Scope {
                        visible: Vec::new(),
                        ..inner.clone()
                    },
                    false,
                ),
            );
            sql = format!(
                "WITH {name}({}) AS {}({body}) ",
                listed(&columns),
                self.pick("{;;MATERIALIZED ;NOT MATERIALIZED }")
            );
            self.named.push((name, columns));
        }
        let is_final = kinds.contains(&Kind::Final);
        let is_limited = !is_final && self.chance(20);
        if !is_final && self.chance(12) {
            // In a union of wide decimals DuckDB drops places, which we keep.
            let kinds: Vec<_> = kinds
                .iter()
                .map(|&kind| {
                    if kind == Kind::Decimal {
                        Kind::Int
                    } else {
                        kind
                    }
                })
                .collect();
            let kinds = &kinds[..];
            sql += &self.select(kinds, &inner, false);
            for _ in 0..self.random.usize(1..3) {
                let operator = self.pick("{UNION;UNION ALL;UNION DISTINCT;EXCEPT;EXCEPT ALL;INTERSECT;INTERSECT ALL;UNION ALL BY NAME;UNION BY NAME}");
                sql += &match self.chance(30) {
                    true => format!(" {operator} ({})", self.query(kinds, &inner, false)),
                    false => format!(" {operator} {}", self.select(kinds, &inner, false)),
                };
            }
            if is_ordered || is_limited {
                sql += &self.order_by(Vec::new(), kinds.len());
            }
        } else {
            sql += &self.select(kinds, outer, is_ordered || is_limited);
        }
        if is_limited {
            sql += &self.pick(" {LIMIT {0;1;3;5;2 + 5};LIMIT 4 OFFSET {1;30};OFFSET 3;OFFSET 1 ROWS FETCH FIRST 3 ROWS ONLY;LIMIT ALL}");
        }
        self.named.truncate(named);
        sql
    }

    /// After `first`, it orders by every column.
    fn order_by(&mut self, mut first: Vec<String>, columns: usize) -> String {
        if first.is_empty() && self.chance(15) {
            return self.pick(" ORDER BY ALL{; DESC; NULLS FIRST}");
        }
        let mut places: Vec<_> = (0..columns).collect();
        self.random.shuffle(&mut places);
        first.extend(places.iter().map(|at| {
            if self.random.bool() {
                format!("c{at}")
            } else {
                (at + 1).to_string()
            }
        }));
        let keys: Vec<_> = first
            .into_iter()
            .map(|key| key + &self.pick(grammar::DIRECTION))
            .collect();
        format!(" ORDER BY {}", keys.join(", "))
    }

    pub(crate) fn one_aggregate(&mut self, kind: Kind, outer: &Scope) -> String {
        let (from, rows) = self.rows(outer);
        let own = Scope { nesting: 0, ..rows };
        format!("SELECT {}{from}", self.aggregate(kind, &own, false))
    }

    /// `FROM` and `WHERE`, and the columns of those rows.
    fn rows(&mut self, outer: &Scope) -> (String, Scope) {
        let (from, mut scope) = self.from(outer);
        scope.nesting = outer.nesting;
        scope.visible.extend(outer.visible.clone());
        let mut conditions = Vec::new();
        if !outer.visible.is_empty() {
            conditions.push(self.link(&scope.columns, &outer.visible));
        }
        if self.chance(45) {
            let both = Scope {
                columns: [&scope.columns[..], &outer.visible].concat(),
                ..scope.clone()
            };
            conditions.push(format!("({})", self.expression(Kind::Bool, &both, 2)));
        }
        let filter = if conditions.is_empty() { "" } else { " WHERE " };
        (
            format!(" FROM {from}{filter}{}", conditions.join(" AND ")),
            scope,
        )
    }

    pub(crate) fn select(&mut self, kinds: &[Kind], outer: &Scope, is_ordered: bool) -> String {
        let (mut tail, mut scope) = self.rows(outer);
        let is_final = kinds.contains(&Kind::Final);
        let has_only_tables = !scope.columns.iter().any(|(name, _)| name.ends_with(".c0"));
        let mut last = None;
        if self.chance(40) {
            last = is_final.then(|| self.aggregate(Kind::Final, &scope, false));
            tail += &self.group_by(&mut scope);
        }
        if self.chance(28) {
            let (plain, mut definitions) = (
                Scope {
                    nesting: 0,
                    ..scope.clone()
                },
                Vec::new(),
            );
            let wanted = kinds
                .iter()
                .filter(|_| self.random.u8(..4) > 0)
                .copied()
                .collect::<Vec<_>>();
            for kind in wanted {
                let call = self.window(kind, &plain, &mut definitions);
                match kind {
                    Kind::Final => last = Some(call),
                    _ => scope.columns.extend(vec![(call, kind); 5]),
                }
            }
            let qualify = self
                .chance(30)
                .then(|| self.window(Kind::Int, &plain, &mut definitions));
            if !definitions.is_empty() {
                tail += &format!(" WINDOW {}", definitions.join(", "));
            }
            tail.extend(
                qualify.map(|call| format!(" QUALIFY {call} {}", self.pick("{= 1;<= 3;> 2}"))),
            );
        }
        if self.chance(20) {
            scope.columns.extend(outer.visible.clone());
        }
        let items = kinds.iter().enumerate().map(|(at, &kind)| {
            let depth = self.random.choice([0, 1, 1, 2]).unwrap();
            let item = last
                .take_if(|_| kind == Kind::Final)
                .unwrap_or_else(|| self.expression(kind, &scope, depth));
            // A later item may use an alias in place of its expression.
            if kind != Kind::Final
                && outer.visible.is_empty()
                && !item.contains("SELECT")
                && !item.contains("OVER")
                && has_only_tables
            {
                scope.columns.push((format!("c{at}"), kind));
            }
            format!(
                "{item} {}c{at}",
                if item.ends_with(')') && self.chance(20) {
                    ""
                } else {
                    "AS "
                }
            )
        });
        let items = items.collect::<Vec<_>>().join(", ");
        let distinct = match self.random.u8(..20) {
            0 | 1 if !is_final => "DISTINCT ",
            2 if is_ordered => "DISTINCT ON (c0) ",
            3 => "ALL ",
            _ => "",
        };
        if is_ordered {
            let kind = self.kind();
            let first = (distinct.is_empty() && !tail.contains(" WINDOW ") && self.chance(30))
                .then(|| self.varying(kind, &scope, 1));
            tail += &self.order_by(first.into_iter().collect(), kinds.len());
        }
        format!("SELECT {distinct}{items}{tail}")
    }

    /// `GROUP BY` and `HAVING`. The scope becomes that of the groups.
    fn group_by(&mut self, scope: &mut Scope) -> String {
        let (plain, mut keys) = (
            Scope {
                nesting: 0,
                ..scope.clone()
            },
            Columns::new(),
        );
        for _ in 0..self.random.choice([0, 1, 1, 1, 2, 2]).unwrap() {
            let (kind, depth) = (self.kind(), self.random.u32(..2));
            let key = self.varying(kind, &plain, depth);
            let key = if key.contains(' ') {
                format!("({key})")
            } else {
                key
            };
            if !keys
                .iter()
                .any(|(known, _)| known.contains(&key) || key.contains(known))
            {
                keys.push((key, kind));
            }
        }
        let mut groups = Scope {
            columns: keys.clone(),
            nesting: scope.nesting,
            ..Scope::default()
        };
        groups.visible = scope
            .visible
            .iter()
            .filter(|column| keys.contains(column))
            .cloned()
            .collect();
        let (list, first) = (listed(&keys), keys.first().map_or("", |(key, _)| key));
        let mut sql = match self.random.u8(..16) {
            // With no keys, this is what makes it a group, whatever is selected.
            _ if keys.is_empty() => self.pick("{ HAVING count(*) >= 0; GROUP BY () HAVING true}"),
            0 => format!(" GROUP BY ROLLUP ({list}) HAVING true"),
            1 => format!(" GROUP BY CUBE ({list}) HAVING true"),
            2 => format!(" GROUP BY GROUPING SETS (({list}), ({first}), ()) HAVING true"),
            _ => {
                groups.keys = Some(keys.iter().map(|(key, _)| key.clone()).collect());
                format!(" GROUP BY {list} HAVING true")
            }
        };
        for kind in [
            Kind::Int,
            Kind::Int,
            Kind::Decimal,
            Kind::Float,
            Kind::Text,
            Kind::Bool,
        ] {
            let scope = if self.chance(90) { &plain } else { &*scope };
            groups
                .columns
                .push((self.aggregate(kind, scope, false), kind));
        }
        match self.chance(30) {
            true => sql += &format!(" AND ({})", self.expression(Kind::Bool, &groups, 2)),
            false => sql = sql.replace(" HAVING true", ""),
        }
        *scope = groups;
        sql
    }

    /// A condition between two sets of columns, of the kinds that a join has.
    fn link(&mut self, left: &Columns, right: &Columns) -> String {
        let [left, right, both] =
            [left.clone(), right.clone(), [&left[..], right].concat()].map(|columns| Scope {
                columns,
                ..Scope::default()
            });
        let conditions = (0..self.random.choice([1, 1, 2, 2, 3]).unwrap()).map(|_| {
            let (kind, depth) = (
                self.random
                    .choice([Kind::Int, Kind::Int, Kind::Int, Kind::Text, Kind::Float])
                    .unwrap(),
                u32::from(self.chance(20)),
            );
            let (one, other) = if self.random.bool() {
                (&left, &right)
            } else {
                (&right, &left)
            };
            let [first, second] =
                [one, other].map(|side| format!("({})", self.expression(kind, side, depth)));
            match self.random.u8(..12) {
                0..5 => format!(
                    "{first} {} {second}",
                    self.pick("{=;=;=;IS NOT DISTINCT FROM}")
                ),
                5..8 => format!("{first} {} {second}", self.pick(grammar::COMPARISON)),
                8 | 9 if kind != Kind::Text => format!(
                    "{first} BETWEEN {second} AND {second} + {}",
                    self.expression(Kind::Int, other, 0)
                ),
                10 => format!("({})", self.expression(Kind::Bool, one, 1)),
                _ => format!("({})", self.expression(Kind::Bool, &both, 2)),
            }
        });
        conditions.collect::<Vec<_>>().join(" AND ")
    }

    fn from(&mut self, outer: &Scope) -> (String, Scope) {
        let (mut sql, mut scope) = self.factor(outer);
        let joins = self.random.choice([0, 0, 0, 0, 1, 1, 1, 2]).unwrap();
        if joins == 0 && outer.visible.is_empty() && self.chance(50) {
            let bare = |name: &str| name.split_once('.').unwrap().1.to_owned();
            // A name such as `c0` would be taken for the alias in some clauses.
            let names = scope
                .columns
                .iter_mut()
                .filter(|(name, _)| !name.contains(".c"));
            names.for_each(|(name, _)| *name = bare(name));
        }
        let mut is_merged = false;
        for join in 0..joins.min(2 - usize::from(!outer.visible.is_empty())) {
            let (table, right) = self.factor(outer);
            let kind = self.pick("{JOIN;JOIN;INNER JOIN;LEFT JOIN;LEFT OUTER JOIN;RIGHT JOIN;RIGHT OUTER JOIN;FULL JOIN;FULL OUTER JOIN;SEMI JOIN;ANTI JOIN;CROSS JOIN;,}");
            let is_a_table = |scope: &Scope| {
                scope
                    .visible
                    .iter()
                    .any(|(name, _)| name.ends_with(".start_ns"))
            };
            sql += &match &*kind {
                "CROSS JOIN" => format!(" {kind} {table}"),
                "," if join + 1 == joins => format!(", {table}"),
                "," => format!(" CROSS JOIN {table}"),
                _ if join == 0 && is_a_table(&scope) && is_a_table(&right) && self.chance(25) => {
                    is_merged = true;
                    match self.chance(20) {
                        true => format!(" NATURAL {kind} {table}"),
                        false => format!(
                            " {kind} {table} USING (rank{})",
                            self.pick("{;, name;, id}")
                        ),
                    }
                }
                _ => format!(
                    " {kind} {table} ON {}",
                    self.link(&scope.columns, &right.columns)
                ),
            };
            if !kind.starts_with("SEMI") && !kind.starts_with("ANTI") {
                scope.columns.extend(right.columns);
                scope.visible.extend(right.visible);
                scope.keys = scope
                    .keys
                    .zip(right.keys)
                    .map(|(left, right)| [left, right].concat());
            }
        }
        if is_merged && joins == 1 {
            scope.columns.extend(vec![("rank".into(), Kind::Int); 3]);
        }
        (sql, scope)
    }

    fn factor(&mut self, outer: &Scope) -> (String, Scope) {
        if outer.nesting > 0 && self.chance(25) {
            let visible = if self.chance(30) {
                outer.visible.clone()
            } else {
                Vec::new()
            };
            return self.derived(&Scope {
                visible,
                ..outer.clone()
            });
        }
        let named = self
            .random
            .choice(self.named.clone())
            .filter(|_| self.chance(60));
        let (table, columns) = match (named, self.random.u8(..25)) {
            (Some(named), _) => named,
            (None, 0) => {
                let values = self.pick("(VALUES (1, 'gemm'), (2, NULL), ({2;NULL}, 'GEMM'))");
                (
                    values,
                    vec![("col0".into(), Kind::Int), ("col1".into(), Kind::Text)],
                )
            }
            (None, 2) => {
                let (table, columns) = self.table();
                let star = self.pick("{SELECT * FROM;FROM;SELECT * REPLACE (rank + 1 AS rank) FROM;SELECT * EXCLUDE (name), upper(name) AS name FROM;SELECT * RENAME (start_ns AS duration_ns, duration_ns AS start_ns) FROM}");
                (format!("({star} {table})"), columns)
            }
            _ => self.table(),
        };
        self.aliased(table, columns)
    }

    fn derived(&mut self, outer: &Scope) -> (String, Scope) {
        let kinds = self.kinds();
        let query = self.query(
            &kinds,
            &Scope {
                nesting: outer.nesting - 1,
                ..outer.clone()
            },
            false,
        );
        self.aliased(format!("({query})"), numbered(&kinds))
    }

    fn aliased(&mut self, table: String, columns: Columns) -> (String, Scope) {
        let alias = self.name("t");
        let keys = columns
            .iter()
            .any(|(name, _)| name == "id")
            .then(|| vec![format!("{alias}.id")]);
        let columns: Columns = columns
            .into_iter()
            .map(|(name, kind)| (format!("{alias}.{name}"), kind))
            .collect();
        let scope = Scope {
            visible: columns.clone(),
            columns,
            keys,
            nesting: 0,
        };
        (format!("{table} {}{alias}", self.pick("{;AS }")), scope)
    }
}
