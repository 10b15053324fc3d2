//! The expressions of generated queries, as templates.
//!
//! `{a;b}` is one of `a` and `b`. `$i`, `$d`, `$f`, `$t` and `$b` are expressions of a [`Kind`], and
//! `$n` is one of any numeric kind. `$x` is an expression of the template's own kind, and `$X` is
//! one that is the same wherever it stands in the template. `$=` is any comparison.
//! Brackets are left out where any precedence
//! gives the right kind, so that precedence is tested too.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Int,
    Decimal,
    Float,
    Text,
    Bool,
    /// A result that may differ in its last bits, or a list. It is only ever selected.
    Final,
}

impl Kind {
    pub(crate) const OPERANDS: [Self; 8] = [
        Self::Int,
        Self::Int,
        Self::Int,
        Self::Decimal,
        Self::Float,
        Self::Text,
        Self::Text,
        Self::Bool,
    ];

    pub(crate) fn constants(self) -> &'static str {
        match self {
            Self::Int => "{0;1;2;3;7;10;(-1);(-4);1_000;CAST(NULL AS BIGINT)}",
            Self::Decimal => "{0.5;1.5;0.1;2.25;100.0;(-2.5);0.001}",
            Self::Float | Self::Final => "{1e0;2.5e0;1e1;5E-1;(-3e0);pi()}",
            Self::Text => {
                "{'gemm';'GEMM';'';' ';'e';'at::';'<';'it''s';'ö';'12';CAST(NULL AS VARCHAR)}"
            }
            Self::Bool => "{true;false;CAST(NULL AS BOOLEAN)}",
        }
    }

    pub(crate) fn operations(self) -> &'static [&'static str] {
        match self {
            Self::Int => INT,
            Self::Decimal => DECIMAL,
            Self::Float => FLOAT,
            Self::Text => TEXT,
            Self::Bool => BOOL,
            Self::Final => FINAL,
        }
    }

    pub(crate) fn aggregates(self) -> &'static [&'static str] {
        match self {
            Self::Int => &[
                "count({*;*;1;$i;$t;DISTINCT $i;DISTINCT $t;DISTINCT $f;ALL $b;})",
                "sum({$i;$i;$i;1;DISTINCT $i;$b})",
                "{count_if;countif}($b)",
            ],
            Self::Decimal => &["sum({;DISTINCT }$d)"],
            Self::Float => &[
                "median({;DISTINCT }$i)",
                "quantile_cont($i, {0.25;0.5;0;1})",
            ],
            Self::Text => &["{min;median}($t)"],
            Self::Bool => &["{bool_and;bool_or}($b)"],
            Self::Final => &[
                "{avg;mean;sum}({;;DISTINCT }$n)",
                "{stddev;stddev_samp;stdev;stddev_pop;variance;var;var_samp;var_pop}({$i;$d;DISTINCT $i})",
                "{covar_samp;covar;covar_pop;corr}($i, $i)",
                "quantile_cont({$i;($i) / 4}, {0.1;0.99})",
            ],
        }
    }
}

/// Operations that give whatever kind they take.
pub(crate) const OF_ANY_KIND: &[&str] = &[
    "CASE WHEN $b THEN $x {;WHEN $b THEN $x }{;ELSE $x ;ELSE NULL }END",
    "CASE {$i WHEN $i THEN $x WHEN 1;$t WHEN $t THEN $x WHEN 'gemm'} THEN $x {;ELSE $x }END",
    "{coalesce($x, $x);coalesce($x, NULL, $x);ifnull($x, $x);nullif($x, $x);if($b, $x, $x)}",
    "{greatest;least}($x, $x{;, $x})",
];

/// Aggregates that give whatever kind they take, and that a window may have too.
pub(crate) const AGGREGATES_OF_ANY_KIND: &[&str] = &[
    "{min;max}({;;;DISTINCT }$x)",
    "{quantile_disc;quantile}($x, {0.1;0.5;0.9;0;1;3e-1})",
    "{arg_min;argmin;min_by;arg_max;argmax;max_by}($X, $X)",
];

/// Aggregates that only a `GROUP BY` has, since they have an order of their own.
pub(crate) fn ordered_aggregates(kind: Kind) -> &'static str {
    match kind {
        Kind::Text => {
            "{string_agg;group_concat;listagg}({$X;$X, '|';DISTINCT $X, ''} ORDER BY $X{; DESC})"
        }
        Kind::Final => {
            "{{list;array_agg}({;DISTINCT }$X ORDER BY $X{; DESC NULLS FIRST});\
            percentile_cont({0.2;0.5}) WITHIN GROUP (ORDER BY $X{; DESC})}"
        }
        _ => {
            "{{first;last;any_value;arbitrary}($X ORDER BY ($i) + 0{; DESC; NULLS FIRST}, $X);\
            percentile_disc({0.2;0.5}) WITHIN GROUP (ORDER BY $X{; DESC})}"
        }
    }
}

pub(crate) const DIRECTION: &str =
    "{;;; ASC; DESC; DESC; NULLS FIRST; DESC NULLS FIRST; ASC NULLS LAST}";

pub(crate) const FRAME: &str = "{BETWEEN {UNBOUNDED PRECEDING;3 PRECEDING;1 PRECEDING;CURRENT ROW} AND \
    {CURRENT ROW;0 FOLLOWING;2 FOLLOWING;UNBOUNDED FOLLOWING};BETWEEN {UNBOUNDED;4;1} PRECEDING AND 2 PRECEDING;\
    BETWEEN 1 FOLLOWING AND {3;UNBOUNDED} FOLLOWING;UNBOUNDED PRECEDING;2 PRECEDING;CURRENT ROW}";

pub(crate) const COMPARISON: &str = "{=;=;<>;!=;<;<=;>;>=;==}";

const INT: &[&str] = &[
    "$i {+;-;*} $i",
    "$i {+;-} $i",
    "($i {+;-} $i) {*;//;%} {2;3;(-3)}",
    "$i {//;%} nullif($i, 0)",
    "CASE WHEN ($X) <> 0 THEN 100 {//;%} ($X) END",
    "{- ;+ }($i)",
    "{abs($i);sign($n);mod($i, 3);xor($i, 6);round($i{;, -1;, 1});trunc($i{;, -1})}",
    "($i {&;|} $i{; & 5})",
    "(abs($i) {<<;>>} {0;1;3}{; + 1})",
    "{length;len;char_length;character_length;strlen;octet_length}($t)",
    "{{strpos;instr}($t, $t);position(($t) IN ($t))}",
    "{CAST({$i;$d;$b} AS {BIGINT;INT;INTEGER;HUGEINT;INT8;INT4;INT32;INT64;INT128});($d)::BIGINT}",
    "TRY_CAST({$t;$f;$i;$i * 50} AS {BIGINT;TINYINT;SMALLINT;INT2;INT16})",
    "TRY_CAST($i AS {UBIGINT;UINT64})::BIGINT",
];

const DECIMAL: &[&str] = &[
    "($i) {+;-;*} $d",
    "$d {+;-;*} {$d;($i)}",
    "($d) % {2;0.3}",
    "{abs($d);-($d);floor($d);ceil($d);ceiling($d);round($d{;, 1;, -1});trunc($d{;, 1})}",
    "{CAST({$i;$d};TRY_CAST({$f;$t}} AS {DECIMAL(18, 2);NUMERIC(12);DECIMAL})",
];

const FLOAT: &[&str] = &[
    "($n) / {($n);nullif($n, 0);2;4.0}",
    "$f {+;-;*} {$f;($n)}",
    "($f) {%;//} {2;1.5}",
    "($d) // 2",
    "round(($i) * 5 / 1000, 2)",
    "{abs($f);-($f);floor({$f;$i});ceil({$f;$i});round($f{;, 1;, 2;, -1});trunc($f{;, 1});sqrt(abs($n))}",
    "{CAST({$n;$b};TRY_CAST($t} AS {DOUBLE;DOUBLE PRECISION;FLOAT8})",
    "{{pow;power}($n, 2);2 * ($i % 4) {^;**} 2;- 2 ^ ($i % 4)}",
];

const TEXT: &[&str] = &[
    "($t || {$t;$i;$d;($b)})",
    "{lower;upper;lcase;ucase;reverse}($t)",
    "{substr;substring}($t, {1;2;0;-3;($i)::INT}{;, {3;0;-2;($i)::INT}})",
    "substring($t {FROM 2;FROM 2 FOR 3;FOR 4})",
    "{left;right}($t, ($i)::INT)",
    "{{trim;ltrim;rtrim}($t{;, 'gm '});trim({BOTH;LEADING;TRAILING} 'gm' FROM $t)}",
    "{{lpad;rpad}($t, {0;3;8}, {'0';'ab'});repeat($t, {0;2;-1});replace($t, $t, $t)}",
    "split_part($t, {'<';'::';'';' '}, {1;2;-1;0;($i)::INT})",
    "{concat($t, {$t;$i;$b;NULL});concat_ws('-', $t, $i)}",
    "CAST({$i;$d;$b;($i) / 8;($i) * 1e15} AS {VARCHAR;TEXT;STRING;CHAR;VARCHAR(2)})",
    "{hex;to_hex}(abs($i))",
    r"regexp_extract($t, {'(\w+)[<(]';'([a-z]+)(\d)?';'\<(.*)\>';'(G)(e)'}{;, 1;, 2;, 0, 'i'})",
    r"regexp_replace($t, {'(m+)';'(\s|\d)';'(<.*>)';'(x*)'}, {'';'[\1]';'\0$'}{;, 'g';, 'gi'})",
];

const BOOL: &[&str] = &[
    "$i $= $i",
    "$i $= $i",
    "$n $= $n",
    "$t $= $t",
    "{($b) $= ($b);($b) = 1;$i $= '2'}",
    "$b {AND;OR} $b",
    "$b {AND;OR} $b",
    "{NOT $b;NOT ($b)}",
    "({$i;$t;$f;$b}) {IS NULL;IS NOT NULL;ISNULL;NOTNULL}",
    "($b) IS {;NOT }{TRUE;FALSE;UNKNOWN}",
    "{$i IS {;NOT }DISTINCT FROM $n;$t IS {;NOT }DISTINCT FROM $t}",
    "{$i {;NOT }BETWEEN $n AND $n;$t BETWEEN 'a' AND $t}",
    "$i {;NOT }IN ({1, 2;0, NULL;2, $i, $d;0, 1, 2, 3, 5, 8, 13, 21, 34{;, NULL}})",
    "$t {;NOT }IN ({'gemm', '';'GEMM', $t;'a', 'b', 'c', 'd', 'e', 'f', 'g', '12', 'gemm'})",
    "($i, $t) {;NOT }IN ((1, 'gemm'), (0, ''), (2, NULL))",
    r"$t {;NOT }{LIKE;ILIKE} {'%gemm%';'g_m%';'%';'';'%m';'%<%(%';'%Ö_e';$t;'%' || $t || '%';'%!%' ESCAPE '!';'%\_%' ESCAPE '\'}",
    r"$t {~;!~;~*;!~*;SIMILAR TO;NOT SIMILAR TO} {'gemm';'.*gemm.*';'\w+';'[a-z]*|\d+'}",
    r"{regexp_matches;regexp_like;regexp_full_match}($t, {'gemm|nccl';'^v.*\)$';'\bat\b';'[[:upper:]]+';'[^\w\s]'}{;, 'i';, 'c';, 's'})",
    "{{contains;starts_with;prefix;ends_with;suffix}($t, $t);($t ^@ $t)}",
    "{isnan;isinf;isfinite}($f)",
    "{CAST($n AS {BOOLEAN;BOOL});TRY_CAST({$t;($b)::VARCHAR} AS BOOLEAN)}",
];

const FINAL: &[&str] = &[
    "{ln;log;log2;log10;cbrt;sqrt}($n)",
    "{exp;sin;cos;tan;atan;degrees;radians}($i % 20)",
    "{{asin;acos}(($i) / 8);atan2($i, $i);log1p(abs($i))}",
    "log({2;10}, $n)",
];
