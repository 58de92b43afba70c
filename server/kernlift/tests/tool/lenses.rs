//! A long file's lenses are found as they come into view.

use serde_json::{Value, json};

use crate::client::{Client, modern};
use crate::folder::Folder;

const CONTENT_MODIFIED: i64 = -32801;

/// A kernel, a refusal, a block around a kernel, and a loop from a macro.
const LOOPS: &str = "void NAME(int n, int *v) {
    for (int i = 0; i < n; i++) v[i] = 0;
    for (int i = 1; i < n; i++) v[i] /= v[i - 1];
    for (int step = 0; step < 9; step++)
        for (int i = 0; i < n; i++) v[i] *= v[i];
    EACH(i) v[i] = i;
}
";

fn shown(lenses: &[Value]) -> Vec<(&Value, &Value)> {
    let titled = lenses.iter().filter(|lens| lens["command"]["title"] != "");
    titled.map(|lens| (&lens["range"], &lens["command"])).collect()
}

#[test]
fn placeholders_become_the_lenses_of_a_full_analysis() {
    let [top, middle, bottom] = ["top", "middle", "bottom"].map(|name| LOOPS.replace("NAME", name));
    let gap = "\n".repeat(1100);
    let text =
        format!("#define EACH(i) for (int i = 0; i < n; i++)\n{top}{gap}{middle}{gap}{bottom}");
    let (folder, mut capabilities) = (Folder::new(), modern());
    capabilities["workspace"]["codeLens"] = json!({ "refreshSupport": true });
    let mut client = Client::new(&folder, capabilities);
    client.open("main.c", &text);
    // An editor that cannot be told to ask again gets them all at once.
    let full = client.fresh().lenses("main.c");
    assert_eq!(full.len(), 3 * 8);

    let first = client.lenses("main.c");
    assert_eq!(first[..8], full[..8]);
    assert!(first[8..].iter().all(|lens| lens["command"].is_null()));
    let resolve = |lens: &Value| client.request("codeLens/resolve", lens.clone()).unwrap();
    let resolved: Vec<_> = first[8..].iter().map(resolve).collect();
    assert_eq!(shown(&resolved), shown(&full[8..]));
    assert_eq!(client.lenses("main.c"), full);

    // The place of an edit, and the last one in view, need no resolving.
    client.replace("main.c", "void middle", "void  middle");
    let has_command = client.lenses("main.c").into_iter().filter(|it| it["command"].is_object());
    assert!(
        has_command
            .map(|mut lens| lens["range"].take())
            .eq(full[8..].iter().map(|lens| lens["range"].clone()))
    );
    assert_eq!(client.request("codeLens/resolve", first[8].clone()), Err(CONTENT_MODIFIED));
}
