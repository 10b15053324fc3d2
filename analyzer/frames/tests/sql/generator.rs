//! Makes random queries that have one right answer.
//!
//! Whatever depends on the order of rows is ordered by keys that no two rows share, or by all that
//! it returns. So a difference from DuckDB is a fault, and never a matter of choice.

use std::collections::BTreeSet;

use fastrand::Rng;
use gprec_frames::Type;

use crate::grammar::{self, Kind};
use crate::judge::Case;
use crate::tables::schemas;

/// A template or one of its alternatives, by its address and its text.
pub(crate) type Choice = (usize, &'static str);

/// What an expression may read.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    /// The text of each column, or of whatever stands for one here, such as an aggregate.
    pub columns: Vec<(String, Kind)>,
    /// The columns that a subquery may read.
    pub visible: Vec<(String, Kind)>,
    /// Keys that no two rows share, if there are any.
    pub keys: Option<Vec<String>>,
    /// How many more levels of subqueries it may have.
    pub nesting: u32,
}

pub(crate) struct Generator {
    pub random: Rng,
    /// Every choice that could have been made so far, and those made for the latest query.
    pub offered: BTreeSet<Choice>,
    pub chosen: Vec<Choice>,
    /// The `WITH` queries in scope, with their columns.
    pub named: Vec<(String, Vec<(String, Kind)>)>,
    names: u32,
}

impl Generator {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            offered: BTreeSet::new(),
            chosen: Vec::new(),
            named: Vec::new(),
            names: 0,
        }
    }

    pub(crate) fn case(&mut self) -> Case {
        (self.names, self.chosen, self.named) = (0, Vec::new(), Vec::new());
        let mut kinds = self.kinds();
        let is_ordered = self.chance(40);
        if !is_ordered && self.chance(40) {
            kinds.push(Kind::Final);
        }
        let nesting = self.random.choice([0, 0, 1, 1, 1, 2]).unwrap();
        let sql = self.query(
            &kinds,
            &Scope {
                nesting,
                ..Scope::default()
            },
            is_ordered,
        );
        Case { sql, is_ordered }
    }

    pub(crate) fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    pub(crate) fn kind(&mut self) -> Kind {
        self.random.choice(Kind::OPERANDS).unwrap()
    }

    pub(crate) fn kinds(&mut self) -> Vec<Kind> {
        (0..self.random.usize(1..4)).map(|_| self.kind()).collect()
    }

    pub(crate) fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    pub(crate) fn choose(&mut self, options: &[&'static str]) -> &'static str {
        let choice = |option: &'static str| (option.as_ptr() as usize, option);
        self.offered.extend(options.iter().copied().map(choice));
        let option = options[self.random.usize(..options.len())];
        self.chosen.push(choice(option));
        option
    }

    /// Expands a template that has only alternatives.
    pub(crate) fn pick(&mut self, template: &'static str) -> String {
        self.fill(template, Kind::Int, &Scope::default(), 0)
    }

    /// Expands a template, in which `$=` is any comparison. `depth` is that of its operands.
    pub(crate) fn fill(
        &mut self,
        template: &'static str,
        kind: Kind,
        scope: &Scope,
        depth: u32,
    ) -> String {
        self.expand(template, kind, scope, depth, &mut None)
    }

    fn expand(
        &mut self,
        mut rest: &'static str,
        kind: Kind,
        scope: &Scope,
        depth: u32,
        same: &mut Option<String>,
    ) -> String {
        let mut text = String::new();
        let own = if kind == Kind::Final { Kind::Int } else { kind };
        while let Some(at) = rest.find(['{', '$']) {
            text += &rest[..at];
            if rest[at..].starts_with('{') {
                let (options, after) = alternatives(&rest[at + 1..]);
                let option = self.choose(&options);
                text += &self.expand(option, kind, scope, depth, same);
                rest = after;
                continue;
            }
            let number = self
                .random
                .choice([Kind::Int, Kind::Int, Kind::Decimal, Kind::Float])
                .unwrap();
            text += &match rest.as_bytes()[at + 1] {
                b'i' => self.expression(Kind::Int, scope, depth),
                b'd' => self.expression(Kind::Decimal, scope, depth),
                b'f' => self.expression(Kind::Float, scope, depth),
                b't' => self.expression(Kind::Text, scope, depth),
                b'b' => self.expression(Kind::Bool, scope, depth),
                b'n' => self.expression(number, scope, depth),
                b'x' => self.expression(own, scope, depth),
                b'X' => same
                    .get_or_insert_with(|| self.varying(own, scope, depth))
                    .clone(),
                b'=' => self.pick(grammar::COMPARISON),
                other => format!("${}", char::from(other)),
            };
            rest = &rest[at + 2..];
        }
        text + rest
    }

    pub(crate) fn column(&mut self, kind: Kind, scope: &Scope) -> Option<String> {
        let columns: Vec<_> = scope
            .columns
            .iter()
            .filter(|column| column.1 == kind)
            .collect();
        Some(self.random.choice(columns)?.0.clone())
    }

    pub(crate) fn expression(&mut self, kind: Kind, scope: &Scope, depth: u32) -> String {
        if depth == 0 || self.chance(30) {
            let column = self.column(kind, scope).filter(|_| self.chance(80));
            return column.unwrap_or_else(|| self.pick(kind.constants()));
        }
        if scope.nesting > 0
            && kind != Kind::Final
            && self.chance(if kind == Kind::Bool { 25 } else { 8 })
        {
            return self.subquery(kind, scope);
        }
        let is_generic = kind != Kind::Final && self.chance(15);
        let template = self.choose(if is_generic {
            grammar::OF_ANY_KIND
        } else {
            kind.operations()
        });
        self.fill(template, kind, scope, depth - 1)
    }

    /// An expression that is no bare constant, which a key would take for a column's number.
    pub(crate) fn varying(&mut self, kind: Kind, scope: &Scope, depth: u32) -> String {
        let expression = self.expression(kind, scope, depth);
        if scope
            .columns
            .iter()
            .any(|(column, _)| expression.contains(column))
        {
            return expression;
        }
        let (column, _) = self.random.choice(&scope.columns).unwrap();
        let other = self.expression(kind, scope, 0);
        format!("if(({column}) IS NULL, {other}, {expression})")
    }

    pub(crate) fn aggregate(&mut self, kind: Kind, scope: &Scope, is_in_a_window: bool) -> String {
        let template = match self.random.u8(..10) {
            0 | 1 if !is_in_a_window => grammar::ordered_aggregates(kind),
            2..5 if kind != Kind::Final => self.choose(grammar::AGGREGATES_OF_ANY_KIND),
            _ => self.choose(kind.aggregates()),
        };
        let call = self.fill(template, kind, scope, 1);
        let call = call + &self.fill("{;;;; FILTER ({WHERE ;WHERE ;}$b)}", kind, scope, 1);
        if is_in_a_window {
            call
        } else {
            narrowed(call, kind)
        }
    }

    /// A call of a window function. A named window's definition is added to `definitions`.
    pub(crate) fn window(
        &mut self,
        kind: Kind,
        scope: &Scope,
        definitions: &mut Vec<String>,
    ) -> String {
        let mut spec = match self.random.u8(..5) {
            0 | 1 => String::new(),
            2 => self.fill("PARTITION BY $X, $t ", Kind::Int, scope, 0),
            _ => {
                let key = self.kind();
                self.fill("PARTITION BY $X ", key, scope, 1)
            }
        };
        let (key, direction) = (self.kind(), self.pick(grammar::DIRECTION));
        let order = format!("ORDER BY {}{direction}", self.varying(key, scope, 1));
        let call = match scope
            .keys
            .as_ref()
            .filter(|_| kind != Kind::Final && self.chance(55))
        {
            Some(keys) => {
                spec += &[&[order][..], keys].concat().join(", ");
                match self.random.u8(..6) {
                    0 if kind == Kind::Int => self.pick("{row_number();ntile({1;3;100})}"),
                    0 | 1 => self.fill(
                        "{lag;lead}($x{;, {0;1;2;-1};, 2, $X; IGNORE NULLS;, 1, $X IGNORE NULLS; RESPECT NULLS})",
                        kind,
                        scope,
                        0,
                    ),
                    2 | 3 => {
                        if self.chance(70) {
                            spec += &format!(" ROWS {}", self.pick(grammar::FRAME));
                        }
                        self.fill("{{first_value;last_value}($x{;; IGNORE NULLS});{first;last}($x)}", kind, scope, 1)
                    }
                    _ => {
                        spec += &format!(" ROWS {}", self.pick(grammar::FRAME));
                        self.aggregate(kind, scope, true)
                    }
                }
            }
            None if matches!(kind, Kind::Int | Kind::Float) && self.chance(30) => {
                spec += &order;
                self.pick(if kind == Kind::Int {
                    "{rank;dense_rank}()"
                } else {
                    "{percent_rank;cume_dist}()"
                })
            }
            None => {
                match self.random.u8(..6) {
                    0 | 1 => {}
                    2 | 3 => spec += &order,
                    4 if key == Kind::Int => {
                        spec += &format!("{order} RANGE {}", self.pick(grammar::FRAME));
                    }
                    4 => {
                        spec +=
                            &format!("{order} RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING")
                    }
                    _ => spec += &format!("{order} GROUPS {}", self.pick(grammar::FRAME)),
                }
                self.aggregate(kind, scope, true)
            }
        };
        if !self.chance(20) {
            return narrowed(format!("{call} OVER ({spec})"), kind);
        }
        let name = self.name("w");
        definitions.push(format!("{name} AS ({spec})"));
        narrowed(format!("{call} OVER {name}"), kind)
    }

    fn subquery(&mut self, kind: Kind, scope: &Scope) -> String {
        let visible = if self.chance(65) {
            scope.visible.clone()
        } else {
            Vec::new()
        };
        let outer = Scope {
            visible,
            nesting: scope.nesting - 1,
            ..Scope::default()
        };
        if kind != Kind::Bool || self.chance(10) {
            return match self.chance(60) {
                true => format!("({})", self.one_aggregate(kind, &outer)),
                false => format!(
                    "({} ORDER BY 1{} LIMIT 1)",
                    self.select(&[kind], &outer, false),
                    self.pick(grammar::DIRECTION)
                ),
            };
        }
        let (kind, left) = (
            self.kind(),
            Scope {
                nesting: 0,
                ..scope.clone()
            },
        );
        let (test, kinds) = match self.random.u8(..10) {
            0..4 => ("{;NOT }EXISTS", vec![kind]),
            4..7 => ("($x) {;NOT }IN", vec![kind]),
            7 if outer.visible.is_empty() => ("($x, $i) {;NOT }IN", vec![kind, Kind::Int]),
            _ => ("($x) $= {ANY;ALL;SOME}", vec![kind]),
        };
        format!(
            "({} ({}))",
            self.fill(test, kind, &left, 1),
            self.query(&kinds, &outer, false)
        )
    }

    /// A table of the schema, with its columns.
    pub(crate) fn table(&mut self) -> (String, Vec<(String, Kind)>) {
        let schema = schemas().swap_remove(
            self.random
                .choice([0, 0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 2, 3])
                .unwrap(),
        );
        let columns = schema.fields.iter().filter_map(|field| {
            let kind = match field.of {
                // The extremes mostly overflow, which shows little, so they are seldom used.
                _ if ["big", "ip"].contains(&field.name) && !self.chance(8) => return None,
                Type::Int | Type::Address => Kind::Int,
                Type::Float => Kind::Float,
                Type::Text => Kind::Text,
                Type::Bool => Kind::Bool,
            };
            Some((field.name.to_owned(), kind))
        });
        (schema.name.to_owned(), columns.collect())
    }
}

/// To DuckDB a sum has 38 digits, and where two such decimals meet it drops places, which we keep.
fn narrowed(call: String, kind: Kind) -> String {
    match kind {
        Kind::Decimal => format!("CAST({call} AS DECIMAL(18, 4))"),
        _ => call,
    }
}

/// Splits the text after a `{` into the alternatives, and what follows the `}`.
fn alternatives(text: &'static str) -> (Vec<&'static str>, &'static str) {
    let (mut options, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, mark) in text.char_indices() {
        match mark {
            '{' => depth += 1,
            '}' if depth > 0 => depth -= 1,
            ';' | '}' if depth == 0 => {
                options.push(&text[start..at]);
                start = at + 1;
                if mark == '}' {
                    return (options, &text[start..]);
                }
            }
            _ => {}
        }
    }
    panic!("no closing brace in {text}");
}
