//! The user's words stay text, wherever they are written.

use serde_json::json;

use crate::client::{Client, modern};
use crate::folder::Folder;

const NAME: &str = "a b*/??/'\"$(touch made)`touch made` %s \\é [x](y).c";

const PROGRAM: &str = r#"#include <stdio.h>
#define LABEL "*/ \" ?\?/ %s%n $(touch made)"
int main(int argc, char **argv) {
    static int at[50], y[50], _x_[50];
    (void)argv;
    for (int i = 0; i < 50; i++) at[i] = 49 - i;
    // Ends */ a comment, /* opens one, "quoted" 100%s%n $(touch made) `x` ??/ and C:\new
    for (int i = 0; i < 49 + argc % 7; i++) { // in a kernel: */ \" \\ ???) ??/ é
        /* **bold** <b> \
           continued ??/ */
        y[at[i] % 50 /* " */] = LABEL[i % 8] + '"' + '\\' + '%' + _x_[i] + sizeof "*/";
    }
    printf("%d %d\n", y[0], y[49]);
}
"#;

#[test]
fn comments_strings_and_names_are_harmless_in_code_and_in_the_build_command() {
    let folder = Folder::new().with(NAME, PROGRAM);
    let expected =
        folder.run("cd a*/*/ && gcc -w ./*.c -o ../original && ../original").expect(0).out;
    let run =
        "cd a*/*/ && kernlift extract ./*.c --lines 8 --target opencl --format json -- -std=c11";
    let build = folder.run(run).expect(0).json()["build"].as_str().unwrap().to_owned();
    let run = format!("cd a*/*/ && {build} && KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./*y\\)");
    let run = folder.run(&run).expect(0);
    assert!(run.out == expected && run.err.contains("main: done"), "{run:?}");
    folder
        .run("kernlift sync --target cuda . -- -std=c11 && cd a*/*/ && nvcc -c main_kernel.cu")
        .expect(0);
    assert!(folder.files().keys().all(|name| !name.ends_with("made")));
}

#[test]
fn a_hover_shows_markdown_as_text_and_is_plain_for_a_client_without_it() {
    let folder = Folder::new();
    let program = "void f(int *_a_) {\nfor (int i = 1; i < 9; i++) _a_[i] = _a_[i - 1 /* [x](y) <b> */] / 2;\n}";
    for (format, spelled) in [("markdown", r"\_a\_\[i"), ("plaintext", "_a_[i")] {
        let mut capabilities = modern();
        capabilities["textDocument"]["hover"] = json!({ "contentFormat": [format] });
        let mut client = Client::new(&folder, capabilities);
        client.open("a.c", program);
        let position = json!({ "line": 1, "character": 1 });
        let params = json!({ "textDocument": { "uri": client.uri("a.c") }, "position": position });
        let contents = client.request("textDocument/hover", params).unwrap()["contents"].take();
        let value = contents["value"].as_str().unwrap();
        assert!(contents["kind"] == format && value.contains(spelled), "{contents}");
        assert!(format == "plaintext" || !(value.contains("[x](y)") || value.contains("<b>")));
    }
}
