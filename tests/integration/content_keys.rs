//! Keys, ranks and attributes from what is in a file.

use crate::support::*;

const READ: &str = "read: {key: '{{ attrs.ship }}-{{ values.CAST }}', \
                    rank: \"{{ 1 if values['MODE'] == 'D' else 0 }}\", \
                    attributes: {cast: '{{ values.CAST }}'}}";

fn cast(site: &Site, path: &str, cast: u32, mode: &str, mark: i64) {
    let cdl = format!(
        r#"dimensions: n = 2, text = 4; variables: int CAST(n); char MODE(text); double TEMP; :ship = "Pelagia  ";
        data: CAST = {cast}, 99; MODE = "{mode} "; TEMP = {mark};"#
    );
    site.netcdf(path, "classic", &cdl);
}

fn stored(site: &Site) -> Vec<String> {
    site.answer("SELECT source.key, source.rank, attrs.\"cast\", TEMP.max FROM datasets ORDER BY 1")
}

#[test]
fn ranks_hold_and_an_idle_run_opens_no_file() {
    let site = Site::new(&format!("{READ}\n{SYNC}"));
    cast(&site, "in/x", 1, "R", 10);
    cast(&site, "in/y", 1, "D", 11);
    cast(&site, "in/z", 2, "R", 20);
    let expected = ["in/x superseded", "in/y added", "in/z added"];
    site.ndkeep(&["plan", "recipe.yaml", "--json"]).exits(0).lists(&expected);
    assert!(!site.path(TABLE).exists());
    site.run().exits(0).lists(&expected);
    assert_eq!(stored(&site), ["Pelagia-1,1,1,11.0", "Pelagia-2,0,2,20.0"]);
    assert!(site.run_watched().1.is_empty());
    site.ndkeep(&["inspect", "in/y", "--recipe", "recipe.yaml"]).exits(0).says("key Pelagia-1, rank 1");

    site.remove("t.lance/_ndkeep/contents");
    site.run_idle(0);
    site.on_table("verify", &["--recipe", "recipe.yaml"]).exits(0);
    site.run_with(&["--rebuild"]).exits(0);
}

#[test]
fn a_file_without_a_key_fails_and_removes_nothing() {
    let site = Site::new(&format!("{READ}\n{SYNC}"));
    cast(&site, "in/x", 1, "R", 10);
    site.run().exits(0);
    site.write("in/x", "CDF\x01");
    site.profile("in/y", 5);
    site.run_idle(3).lists(&["in/x truncated", "in/y template"]).says("the file has no attrs.ship and no values.CAST");
    site.recipe(&format!("{READ}\nsteps: [sync: {{files: 'in/*', exclude: y, min_age: 1h}}]"));
    site.run_idle(0).lists(&["in/x waiting"]);
}

#[test]
fn other_content_at_one_path_is_another_dataset() {
    let site = Site::new(&format!("{READ}\n{INGEST}"));
    cast(&site, "in/latest", 1, "D", 10);
    site.run().exits(0);
    cast(&site, "in/latest", 2, "D", 20);
    site.run().exits(0).lists(&["in/latest added"]);
    site.run_with(&["--rebuild"]).exits(1).says("would lose or revert 1 dataset(s)");

    site.recipe(&format!("{READ}\n{SYNC}"));
    cast(&site, "in/latest", 2, "R", 21);
    site.run().exits(0).lists(&["in/latest replaced", "in/latest removed"]);
    assert_eq!(stored(&site), ["Pelagia-2,0,2,21.0"]);
}

#[test]
fn another_template_stops_the_run_and_shards_divide_by_key() {
    let site = Site::new(&format!("{READ}\n{INGEST}"));
    for number in 0..4 {
        cast(&site, &format!("in/r{number}"), number, "R", 0);
        cast(&site, &format!("in/d{number}"), number, "D", 1);
    }
    let mut files: Vec<String> =
        ["1/2", "2/2"].iter().flat_map(|shard| site.run_with(&["--shard", shard]).files()).collect();
    files.retain(|line| line.ends_with("added"));
    assert!(files.len() == 4 && files.iter().all(|line| line.starts_with("in/d")), "{files:?}");
    site.recipe(&format!("{}\n{INGEST}", READ.replace("}}-{{", "}}_{{")));
    site.run_idle(1).says("the recipe now gives it the key Pelagia_0");
}

#[test]
fn a_variable_of_the_recipe_keeps_such_a_name() {
    let site = Site::new(&format!("vars: {{values: {{a: b}}}}\nread: {{key: '{{{{ values.a }}}}'}}\n{INGEST}"));
    site.profile("in/x", 1);
    site.run().exits(0).says(r#""key":"b""#);
    site.recipe("steps: [ingest: {files: '{{ attrs.ship }}/*'}]");
    site.run().exits(2).says("only `key`, `rank` and `attributes` see the file");
}
