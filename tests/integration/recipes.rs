//! The recipe language: errors, templates and limits.

use crate::support::*;

fn refusal(text: &str) -> Outcome {
    let site = Site::new(text);
    site.profile("in/a.nc", 1);
    site.ndkeep(&["run", "recipe.yaml"]).exits(2);
    assert!(!site.path(TABLE).exists());
    site.ndkeep(&["validate", "recipe.yaml"]).exits(2)
}

#[test]
fn an_error_shows_the_line_the_cause_and_a_suggestion() {
    refusal("steps:\n  - ingest: {files: 'in/*'}\n  - cleanup: {older_then: 1d}")
        .says("recipe.yaml:5:15")
        .says("5 |   - cleanup: {older_then: 1d}")
        .says("did you mean `older_than`?");
}

#[test]
fn mistakes_are_named_before_anything_is_touched() {
    for (text, said) in [
        ("steps: [injest: {files: x}]", "did you mean `ingest`?"),
        ("steps: [ingest: {files: x, strict: true}]", "it belongs under `read`"),
        ("steps: [ingest: {}]", "`files` is missing"),
        ("steps: [sync: {files_from: x}]", "`sync` needs `files`"),
        ("steps: [ingest: {files: x, optional: yes}]", "true or false"),
        ("steps: [ingest: {files: x, commit_every: 0}]", "from 1 up"),
        ("steps: [ingest: {files: x, files: y}]", "occurs twice"),
        ("steps: [ingest: {files: '[a'}]", "not a valid glob"),
        ("steps: [cleanup: {older_than: 7}]", "not a duration"),
        ("steps: [cleanup: {older_than: 10M}]", "minutes or months"),
        ("steps: [tag: {tag: '2026'}]", "version number"),
        ("steps: [check: {every: 'a ='}]", "`every`"),
        ("steps: [ingest: {files: '{{ incoming }}'}]", "`incoming` is not defined"),
        ("steps: [ingest: {files: '{{ env.NO_SUCH_THING }}'}]", "environment variable"),
        ("steps: [ingest: {files: x, read: {key: '{{ today }}'}}]", "from run to run"),
        ("steps: [ingest: {files: x, read: {key: '{{ file.nam }}'}}]", "a file has `name`"),
        ("steps: [ingest: {files: x, read: {format: netcfd}}]", "did you mean `netcdf`?"),
        ("table: {uri: t.lance, casting: wide}\nsteps: [compact]", "did you mean `widen`?"),
        ("read: {attributes: {a: \"{{ '01/02/2026' | shift(days=1) }}\"}}\nsteps: [compact]", "is not a date"),
        ("root:\u{a0}in\nsteps: [compact]", "no-break space"),
        ("steps:\n\t- compact", "not valid YAML"),
    ] {
        refusal(text).says(said);
    }
}

#[test]
fn size_nesting_aliases_and_template_work_are_limited() {
    refusal(&format!("# {}\n{INGEST}", "x".repeat(1 << 20))).says("larger than");
    refusal(&format!("vars: {{a: {}{}}}\n{INGEST}", "[".repeat(40), "]".repeat(40))).says("nested more than");
    let doubling: String = (1..25).map(|n| format!("  v{n}: &v{n} [*v{0}, *v{0}]\n", n - 1)).collect();
    refusal(&format!("vars:\n  v0: &v0 x\n{doubling}{INGEST}")).says("aliases expanded");
    let endless = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
    refusal(&format!("steps: [ingest: {{files: '{endless}'}}]")).says("steps");
    refusal("steps: [ingest: {files: \"{{ 'x' * 999999 }}\"}]").says("64 KiB");
}

#[test]
fn templates_see_variables_the_environment_and_the_clock() {
    let site = Site::new(
        r#"vars: {folder: elsewhere, batch: 1}
read:
  attributes:
    day: "{{ today | shift(days=-1) | strftime('%Y/%m/%d') }}"
    ship: "{{ env.SHIP }}"
    number: "{{ file.stem | regex_extract('[0-9]+') }}"
    swapped: "{{ file.name | regex_replace('(a)(7)', '$2_$1') }}"
    where: "{{ file.parts[0] }} {{ file.path }}"
    level: 2
steps: [ingest: {files: "{{ folder }}/*", commit_every: "{{ batch + 1 }}"}]"#,
    );
    site.profile("in/a7.nc", 1);
    site.run_with(&["--var", "foldr=in"]).exits(2).says("did you mean `folder`?");
    let mut command = site.command(&["run", "recipe.yaml", "--var", "folder=in", "--var", "batch=4"]);
    Outcome::of(command.env("SHIP", "a: [b").env("NDKEEP_NOW", "2024-03-01T00:30:00Z")).exits(0);
    let expected = json!({
        "day": "2024/02/29", "ship": "a: [b", "number": "7", "swapped": "7_a.nc", "where": "in in/a7.nc", "level": 2,
        "source_file": "a7.nc",
    });
    assert_eq!(site.scan(&[])[0]["attrs"], expected);
}

#[test]
fn a_recipe_may_be_saved_as_editors_save_it() {
    let site = Site::loaded(INGEST, [("a.nc", 1)]);
    let windows = site.text("recipe.yaml").replace('\n', "\r\n");
    let utf16: Vec<u8> = format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{windows}").into_bytes(), utf16, format!("---\n{windows}...\n").into_bytes()] {
        site.write("recipe.yaml", bytes);
        assert_eq!(site.run_idle(0).json()["steps"][0]["counts"]["unchanged"], 1);
    }
    site.write("recipe.yaml", b"version: 1\n# caf\xe9\n");
    site.run().exits(2).says("recipe.yaml:2: this is not UTF-8");
}

#[test]
fn paths_start_at_the_recipe() {
    let site = Site::new(INGEST);
    site.profile("in/a.nc", 1);
    Outcome::of(site.command(&["run", "../recipe.yaml"]).current_dir(site.path("in"))).exits(0);
    assert_eq!(site.contents(), holding([("a.nc", 1)]));
}

#[test]
fn only_runs_the_named_steps() {
    let site = Site::new("steps: [ingest: {name: old, files: 'in/a*'}, ingest: {name: new, files: 'in/b*'}]");
    site.profile("in/a.nc", 1);
    site.profile("in/b.nc", 2);
    site.run_with(&["--only", "nwe"]).exits(2).says("did you mean `new`?");
    site.run_with(&["--only", "new"]).exits(0).lists(&["in/b.nc added"]);
}

#[test]
fn create_false_stops_without_a_table() {
    let site = Site::new(&format!("table: {{uri: t.lance, create: false}}\n{INGEST}"));
    site.profile("in/a.nc", 1);
    assert_eq!(site.run().exits(1).says("there is no table").json()["status"], "stopped");
    assert!(!site.path(TABLE).exists());
}

#[test]
fn an_error_never_shows_a_credential() {
    let options = "table:\n  uri: t.lance\n  storage_options: {aws_secret_access_key: 'hunter22{{ oops }}'}";
    refusal(&format!("{options}\n{INGEST}")).omits("hunter22");
    refusal(&format!("table: {{uri: 's3://me:hunter22@bucket/t'}}\n{INGEST}")).omits("hunter22");
}
