//! Pruning never drops a dataset that holds a matching value.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;

use super::support::*;

/// Each variable's declaration, its values in CDL, and the constants to compare it with.
const VARIABLES: [(&str, &str, &[&str], &[&str]); 6] = [
    (
        "f",
        "float f(n);",
        &["55.1", "0.1", "-0.3", "16777216", "_", "Infinityf"],
        &["55.1", "0.1", "-0.3", "16777217", "0"],
    ),
    ("d", "double d(n);", &["55.1", "0.1", "-0.0", "1e300", "NaN"], &["55.1", "0.10000000000000002", "0", "1e300"]),
    ("s", "short s(n); s:_FillValue = 0s;", &["14", "15", "-15", "_"], &["14.5", "14", "15.0", "-14.5", "70000"]),
    ("l", "int64 l(n);", &["9007199254740993", "-1", "7"], &["9007199254740992", "9007199254740993", "7.5", "-1"]),
    ("w", "string w(n);", &["\"a\"", "\"B\"", "\"é\"", "\"ab\""], &["'a'", "'aa'", "'é'", "'B'", "''"]),
    (
        "t",
        "double t(n); t:units = \"days since 2026-01-01\";",
        &["0", "0.5", "31", "_"],
        &["TIMESTAMP '2026-01-01'", "TIMESTAMP '2026-01-01 12:00:00'", "'2026-02-01'"],
    ),
];

/// Two values of each variable, or none.
fn dataset() -> impl Strategy<Value = String> {
    let variables = VARIABLES.map(|(name, declaration, values, _)| {
        let parts = [select(values), select(values)]
            .prop_map(move |two| (declaration, format!("{name} = {};", two.join(", "))));
        proptest::option::weighted(0.8, parts)
    });
    variables.prop_map(|variables| {
        let (declarations, data): (String, String) = variables.into_iter().flatten().unzip();
        format!("dimensions: n = 2; variables: int always; {declarations} data: always = 1; {data}")
    })
}

/// `@` stands where `.values` may go.
fn condition() -> impl Strategy<Value = String> {
    let comparison = select(&VARIABLES[..]).prop_flat_map(|(name, _, _, constants)| {
        let forms =
            select(&["# > $", "# >= $", "# < $", "# <= $", "# = $", "$ < #", "# BETWEEN $ AND %", "# IN ($, %)"][..]);
        (forms, select(constants), select(constants)).prop_map(move |(form, one, other)| {
            form.replace('#', &format!("{name}@")).replace('$', one).replace('%', other)
        })
    });
    comparison.prop_recursive(2, 4, 2, |inner| {
        (inner.clone(), select(&["AND", "OR"][..]), inner)
            .prop_map(|(left, both, right)| format!("({left} {both} {right})"))
    })
}

#[test]
fn pruning_keeps_every_dataset_that_a_full_read_matches() {
    let (site, mut runner) = (Site::new("steps: [ingest: {files: 'in/*', commit_every: 10}]"), seeded(100));
    for number in 0..30 {
        site.netcdf(format!("in/{number}"), "netCDF-4", &dataset().new_tree(&mut runner).unwrap().current());
    }
    site.run().exits(0);
    let (matched, pruned) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
    let check = |condition: String| {
        let kept = site.names(&["--prune", &condition.replace('@', ".values")]);
        let points =
            site.on_table("scan", &["--format", "csv", "--where", &condition.replace('@', "")]).exits(0).stdout;
        for point in points.lines().skip(1) {
            prop_assert!(kept.iter().any(|name| point.starts_with(&format!("{name},"))), "{condition} dropped {point}");
            matched.set(matched.get() + 1);
        }
        pruned.set(pruned.get() + 30 - kept.len());
        Ok(())
    };
    runner.run(&condition(), check).unwrap();
    assert!(matched.get() > 500 && pruned.get() > 500, "{matched:?} points matched, {pruned:?} datasets were pruned");
}
