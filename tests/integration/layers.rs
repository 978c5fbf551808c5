//! The folders of `src/table` depend on each other one way.

use crate::support::*;

/// Each may use those before it.
const LAYERS: [&str; 5] = ["layout", "store", "read", "write", "ops"];

#[test]
fn no_folder_of_the_table_names_a_later_one() {
    let reference = regex::Regex::new(r"crate::table::(\{|\w+)").unwrap();
    let mut checked = 0;
    for (position, layer) in LAYERS.iter().enumerate() {
        for file in walkdir::WalkDir::new(project_path("src/table").join(layer)).into_iter().flatten() {
            let text =
                if file.file_type().is_file() { std::fs::read_to_string(file.path()).unwrap() } else { continue };
            for found in reference.captures_iter(&text) {
                assert!(LAYERS[..=position].contains(&&found[1]), "{} uses {}", file.path().display(), &found[0]);
                checked += 1;
            }
        }
    }
    assert!(checked > 0);
}
