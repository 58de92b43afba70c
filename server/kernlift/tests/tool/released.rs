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
