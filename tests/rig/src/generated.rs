//! Pages of the manual that are made from the code.

use std::path::Path;
use std::{env, fs};

/// Fails unless `docs/NAME` holds `text`. With MUSTER_REGENERATE set, it writes that first.
pub fn assert_generated(name: &str, source: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(name);
    let page = format!("<!-- generated from {source}, by `tests/run docs` -->\n\n{}\n", text.trim());
    if env::var_os("MUSTER_REGENERATE").is_some() {
        fs::write(&path, &page).unwrap();
    }
    let stored = fs::read_to_string(&path).unwrap_or_default();
    let difference = stored.lines().zip(page.lines()).find(|(stored, fresh)| stored != fresh);
    assert!(stored == page, "docs/{name} is stale; run `tests/run docs`. It differs at {difference:#?}");
}

/// Markdown, with the header first.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    // Outside a code span, `<` could begin a tag.
    let escape =
        |(n, part): (usize, &str)| if n % 2 == 0 { part.replace('<', "&lt;") } else { part.to_owned() };
    let cell =
        |text: &String| Vec::from_iter(text.split('`').enumerate().map(escape)).join("`").replace('|', "\\|");
    let line = |cells: [String; N]| format!("| {} |\n", cells.each_ref().map(cell).join(" | "));
    let head = line(header.map(String::from)) + &"|---".repeat(N) + "|\n";
    head + &String::from_iter(rows.into_iter().map(line))
}
