//! Queries that are not generated: the rules of names, odd values, mistakes and limits.

use serde_json::json;

use crate::judge::{Case, Verdict, judge, our_answer};
use crate::tables::Tables;

#[test]
fn the_corners_of_the_language_give_what_duckdb_does() {
    let lines = include_str!("agreed.sql").lines().skip(1);
    let cases: Vec<_> = lines
        .map(|sql| Case {
            sql: sql.into(),
            is_ordered: false,
        })
        .collect();
    let verdicts = cases
        .iter()
        .map(|case| &case.sql)
        .zip(judge(&Tables::new(0), &cases));
    let others: Vec<_> = verdicts
        .filter(|(_, verdict)| *verdict != Verdict::Right)
        .collect();
    assert!(others.is_empty(), "{others:#?}");
}

#[test]
fn what_duckdb_lacks_gives_what_another_spelling_does() {
    let tables = Tables::new(0);
    let pairs = [
        (
            "kernels LEFT SEMI JOIN calls USING (id)",
            "kernels SEMI JOIN calls USING (id)",
        ),
        (
            "kernels LEFT ANTI JOIN calls USING (id)",
            "kernels ANTI JOIN calls USING (id)",
        ),
        (
            "kernels WHERE id NOT NULL QUALIFY id > 3",
            "kernels WHERE id > 3",
        ),
        (
            "kernels RIGHT ANTI JOIN calls USING (start_ns)",
            "calls ANTI JOIN kernels USING (start_ns)",
        ),
        (
            "kernels RIGHT SEMI JOIN calls USING (start_ns)",
            "calls SEMI JOIN kernels USING (start_ns)",
        ),
        (
            "kernels k WHERE (id, rank) IN (SELECT id, 1 FROM calls WHERE start_ns < k.start_ns)",
            "kernels k SEMI JOIN calls c ON k.id = c.id AND k.rank = 1 AND c.start_ns < k.start_ns",
        ),
        ("kernels WHERE failed * 2 = 2", "kernels WHERE failed"),
        ("kernels WHERE rank <=> NULL", "kernels WHERE rank IS NULL"),
        (
            "kernels WHERE name RLIKE 'e.m'",
            "kernels WHERE name ~ 'e.m'",
        ),
        (
            "kernels ORDER BY id LIMIT 2, 3",
            "kernels ORDER BY id LIMIT 3 OFFSET 2",
        ),
        (
            "(SELECT * EXCEPT (id) FROM calls)",
            "(SELECT * EXCLUDE (id) FROM calls)",
        ),
        (
            "(SELECT 0x1f, 1 // 0, 1 % 0, 1::FLOAT / 3, 1::REAL / 3)",
            "(SELECT 31, NULL, NULL, 1 / 3, 1 / 3)",
        ),
        ("(SELECT median(id * 0.5) FROM kernels)", "(SELECT 9.75)"),
        ("(SELECT lpad('a', 2), log1p(0))", "(SELECT ' a', 0e0)"),
        (
            "(SELECT avg(failed) FROM kernels)",
            "(SELECT avg(failed::INT) FROM kernels)",
        ),
        ("(SELECT 2147483647 + 1)", "(SELECT 2147483648)"),
        (
            "(SELECT id, offset FROM (SELECT id, -id AS offset FROM ranges) ORDER BY offset LIMIT 1 OFFSET 2)",
            "(SELECT 6, -6)",
        ),
        (
            "(SELECT if(false, sum(id) * 1.5, 2.25) FROM calls)",
            "(SELECT 2.25)",
        ),
    ];
    for (odd, plain) in pairs {
        let [odd, plain] =
            [odd, plain].map(|from| our_answer(&tables, &format!("SELECT * FROM {from}")));
        assert!(plain[0].is_array(), "{plain}");
        assert_eq!(odd, plain);
    }
}

#[test]
fn columns_are_named_by_their_alias_their_column_or_their_text() {
    let sql = r#"SELECT k.NAME, c.name, (k.id), k.rank AS "a ""b""", count(*), max(k."big") / 2
        FROM kernels k, calls c GROUP BY ALL"#;
    let answer = Tables::new(0).answer(sql).unwrap();
    let names: Vec<_> = answer.columns().iter().map(|(name, _)| *name).collect();
    assert_eq!(
        names,
        [
            "name",
            "name_1",
            "id",
            "a \"b\"",
            "count(*)",
            "max(k.big) / 2"
        ]
    );
}

#[test]
fn explain_shows_where_each_filter_is_tested() {
    let sql = "EXPLAIN SELECT k.id FROM kernels k, calls c WHERE k.id = c.id AND c.failed";
    let steps = [
        "select",
        ". join",
        ". . read kernels",
        ". . filter",
        ". . . read calls",
    ];
    assert_eq!(
        our_answer(&Tables::new(0), sql),
        json!(steps.map(|step| [step]))
    );
}

#[track_caller]
fn assert_refused(sql: &str, phrases: &[&str]) {
    let answer = our_answer(&Tables::new(0), sql);
    let error = answer
        .as_str()
        .unwrap_or_else(|| panic!("{sql:.200} gave {answer}"));
    assert!(is_a_refusal(error, phrases), "{sql:.200}: {error}");
}

fn is_a_refusal(error: &str, phrases: &[&str]) -> bool {
    let is_plain = !error.contains(['\n', '{']) && error.len() < 400;
    is_plain && phrases.iter().all(|phrase| error.contains(phrase))
}

/// Each line has a query, what its error names, and the way round that the error gives.
#[test]
fn a_refusal_is_one_line_with_the_construct_and_the_way_round() {
    let tables = Tables::new(0);
    let mut wrong = Vec::new();
    for line in include_str!("refused.txt").lines() {
        let parts: Vec<_> = line.split(" | ").collect();
        assert_eq!(parts.len(), 3, "{line}");
        let answer = our_answer(&tables, parts[0]);
        if !answer
            .as_str()
            .is_some_and(|error| is_a_refusal(error, &parts[1..]))
        {
            wrong.push(format!("{line}\n    {:.300}", answer.to_string()));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_refused("SELECT \"a\nb\" FROM ranges", &["no column a b"]);
}

#[test]
fn a_short_text_cannot_stand_for_a_huge_plan() {
    let chain = |count, link: fn(usize) -> String| (1..=count).map(link).collect::<String>();
    let aliases = chain(60, |at| format!(", a{0} + a{0} AS a{at}", at - 1));
    assert_refused(
        &format!("SELECT id AS a0{aliases} FROM ranges"),
        &["too large"],
    );
    let unions = chain(60, |at| {
        format!(
            ", q{at} AS (FROM q{0} UNION ALL SELECT * FROM q{0})",
            at - 1
        )
    });
    assert_refused(
        &format!("WITH q0 AS (SELECT 1){unions} SELECT * FROM q60"),
        &["too large"],
    );
    let steps = chain(5000, |at| format!(", q{at} AS (FROM q{})", at - 1));
    assert_refused(
        &format!("WITH q0 AS (SELECT 1){steps} SELECT * FROM q5000"),
        &["over 400 steps"],
    );
    assert_refused(
        &format!("SELECT 1{}", " EXCEPT SELECT 2".repeat(20_000)),
        &["over 400 steps"],
    );
}

#[test]
fn what_is_within_the_limits_runs() {
    let tables = Tables::new(0);
    let deep = format!("id{}", " + 1".repeat(190));
    let steps: String = (1..=180)
        .map(|at| {
            format!(
                ", q{at} AS (SELECT id + 1 AS id FROM q{} WHERE id >= 0)",
                at - 1
            )
        })
        .collect();
    let list: Vec<_> = (5..50_000).map(|number| number.to_string()).collect();
    let cases = [
        (
            format!("WITH q0 AS (SELECT {deep} AS id FROM ranges){steps} SELECT min(id) FROM q180"),
            370,
        ),
        (
            format!(
                "SELECT count(*) FROM ranges WHERE id IN ({})",
                list.join(",")
            ),
            4,
        ),
        (
            format!(
                "SELECT count(*) FROM (SELECT 1{})",
                " UNION ALL SELECT 1".repeat(2999)
            ),
            3000,
        ),
        (
            format!(
                "SELECT count(*) FROM ranges{}",
                (0..30)
                    .map(|at| format!(" JOIN ranges r{at} USING (id)"))
                    .collect::<String>()
            ),
            9,
        ),
    ];
    for (sql, expected) in cases {
        assert_eq!(our_answer(&tables, &sql), json!([[expected]]), "{sql:.100}");
    }
}
