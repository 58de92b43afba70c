//! What earlier releases have generated still builds, opens and can be brought up to date.

use kernlift_testkit::Fixture;

use crate::folder::Folder;

#[test]
fn the_projects_of_earlier_releases_open_and_sync() {
    let releases: Vec<_> = Fixture::root().join("released").read_dir().unwrap().collect();
    assert!(!releases.is_empty());
    for release in releases {
        let folder = Folder::new();
        folder.run(&format!("cp -r '{}'/. .", release.unwrap().path().display())).expect(0);
        let check = |how: &str| {
            let build = "gcc -w main.c add_call.c *_kernel.c -lOpenCL -lm";
            let run = folder
                .run(&format!("{how} && {build} && KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./a.out"));
            let run = run.expect(0);
            assert!(!run.err.contains("fallback") && run.err.contains("done"), "{run:?}");
            run.out.lines().last().unwrap().to_owned()
        };
        assert_eq!(check("kernlift sync . && kernlift sync --check ."), "298 4950");
        folder.edit("main.c", "* 3", "* 4");
        folder.edit("Sums.java", "* i", "+ i");
        folder.edit("add.cl", "+= 1", "+= 2");
        assert!(folder.run("kernlift sync --check .").expect(1).out.contains("3 stale"));
        assert_eq!(check("kernlift sync ."), "398 4950");
        folder.extract("main.c --function main --target opencl");
        assert!(folder.path("gpu/old_main_kernel.c").exists());
    }
}

#[test]
fn one_sync_upgrades_a_project_and_keeps_a_kernel_that_was_edited_by_hand() {
    let folder = Folder::new();
    let copy = format!("cp -r '{}'/. .", Fixture::root().join("released/0.1.0").display());
    folder.run(&format!("{copy} && kernlift sync .")).expect(0);
    assert!(!folder.path("kernlift_runtime_2").exists());
    assert!(folder.read("old_scale_kernel.c").contains("format 2"));

    let folder = Folder::new();
    folder.run(&copy).expect(0);
    folder.edit(
        "old_scale_kernel.c",
        "    return kernlift_finish",
        "    puts(\"tuned\");\n    return kernlift_finish",
    );
    folder.write("add_call.c", folder.read("add_call.c") + "/* Tuned. */\n");
    folder.run("kernlift sync . && kernlift sync --check .").expect(0);
    let run = "gcc -w main.c add_call.c *_kernel.c -lOpenCL -lm && KERNLIFT_MODE=device ./a.out";
    let said = folder.run(run).expect(0).out;
    assert!(said.contains("tuned") && said.ends_with("298 4950\n"), "{said}");
    folder.edit("main.c", "* 3", "* 4");
    assert!(folder.run(run).expect(0).out.ends_with("397 4950\n"));
    folder.edit("add.cl", "+= 1", "+= 2");
    assert!(folder.run("kernlift sync --check .").expect(1).err.contains("add_call is stale"));
}

/// `earlier/` is from the first release, whose launcher had other parameters.
#[test]
fn an_edited_kernel_is_upgraded_unless_it_lacks_a_result() {
    let folder = Folder::new()
        .with("main.c", include_str!("earlier/main.c"))
        .with("brighten_kernel.h", include_str!("earlier/brighten_kernel.h"))
        .with(
            "brighten_kernel.c",
            include_str!("earlier/brighten_kernel.c").to_owned() + "/* Tuned. */\n",
        );
    let runtime = Fixture::root().join("released/0.1.0/kernlift_runtime");
    folder.run(&format!("cp -r '{}' .", runtime.display())).expect(0);
    folder.edit("main.c", "return 0", "return last");
    folder.run("kernlift sync .").expect(1);
    folder.edit("main.c", "return last", "return 0");
    let pointing = "last = 0;\n    if (image->width == 1) image->pixels = (unsigned char *)&last;";
    folder.edit("main.c", "last = 0;", pointing);
    folder.run("kernlift sync .").expect(1);
    folder.edit("main.c", pointing, "last = 0;");
    folder.run("kernlift sync . && kernlift sync --check .").expect(0);
    assert!(folder.read("brighten_kernel.c").contains("Tuned"));
    let run = folder.run("gcc *.c -lOpenCL -lm && KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./a.out");
    assert!(run.out == "3 0\n" && run.err.contains("brighten: done"), "{run:?}");
    assert!(
        folder.run("kernlift undo main.c").expect(1).err.contains("in brighten_kernel.c; --force")
    );
}
