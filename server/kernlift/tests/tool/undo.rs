//! `kernlift undo`.

use crate::folder::Folder;

#[test]
fn it_gives_back_the_project_as_it_was() {
    let folder = Folder::with_program();
    let original = folder.files();
    folder.extract("main.c --lines 4 --target opencl");
    let with_one = folder.files();
    for choice in ["--lines 15", "--function main", "--kernel main"] {
        folder.extract("main.c --function main --target cuda");
        let said = folder.run(&format!("kernlift undo main.c {choice}")).expect(0).out;
        assert!(said.contains("removed main_kernel.cu"), "{said}");
        assert!(folder.files() == with_one, "{choice}");
    }
    folder.extract("main.c --function main --target opencl");
    folder.run("kernlift undo main.c").expect(0);
    assert!(folder.files() == original);
    assert!(folder.run("kernlift undo main.c").expect(1).err.contains("no extracted loop"));
}

#[test]
fn an_edit_by_hand_stops_all_of_it_unless_it_is_forced() {
    let folder = Folder::with_program();
    let original = folder.files();
    folder.extract("main.c --lines 1-16 --each --target opencl");
    folder.write("main_kernel.c", folder.read("main_kernel.c") + "/* Tuned. */\n");
    let before = folder.files();
    assert!(folder.run("kernlift undo main.c").expect(1).err.contains("by hand in main_kernel.c"));
    assert!(folder.files() == before);
    folder.run("kernlift undo main.c --force").expect(0);
    assert!(folder.files() == original);
}
