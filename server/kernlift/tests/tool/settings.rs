//! `kernlift.toml`, and the options that override it.

use crate::client::{Client, modern};
use crate::folder::{Folder, OUTPUT, PROGRAM};

const SETTINGS: &str =
    "\u{feff}version = 1\r\nkernel-name = 'gpu_{function}'\r\nblock-size = 64\r\nfma = true\r\n";

#[test]
fn settings_reach_the_kernel_and_outlast_a_regeneration() {
    let folder = Folder::new().with("src/main.c", PROGRAM).with("kernlift.toml", SETTINGS);
    let build = folder.extract("src/main.c --lines 4 --target opencl --block-size 32 --fast-math");
    let run = folder.run(&format!("cd src && {build} && KERNLIFT_MODE=device ./main")).expect(0);
    assert_eq!(run.out, OUTPUT);
    folder.edit("src/main.c", "* 3", "* 4");
    folder.run("kernlift sync . && kernlift sync --check .").expect(0);
    let kernel = folder.read("src/gpu_scale_kernel.c");
    assert!(kernel.contains("KERNLIFT_GROUP 32") && kernel.contains("KERNLIFT_FUSED"), "{kernel}");
}

#[test]
fn nvcc_relaxes_only_what_every_cuda_kernel_allows() {
    let folder = Folder::with_program().with("kernlift.toml", SETTINGS);
    let build = folder.extract("main.c --lines 10 --target cuda --diff");
    assert!(build.starts_with("nvcc --fmad=true "), "{build}");
    let build = folder.extract("main.c --lines 10 --target cuda --fast-math --diff");
    assert!(build.starts_with("nvcc --use_fast_math "), "{build}");
    folder.extract("main.c --lines 10 --target cuda --fma=false");
    let advice = folder.run("kernlift extract main.c --lines 5 --target cuda").expect(0).out;
    assert!(
        advice.contains("nvcc --fmad=false ") && advice.contains("on its own with --fmad=true")
    );
}

#[test]
fn the_editor_follows_the_file() {
    let folder = Folder::new().with("kernlift.toml", SETTINGS);
    let mut client = Client::new(&folder, modern());
    client.open("main.c", PROGRAM);
    let action = client.action("main.c", 4);
    let resolved = client.request("codeAction/resolve", action).unwrap();
    assert_eq!(resolved["command"]["arguments"][0]["kernel"], client.uri("gpu_scale_kernel.c"));
    folder.write("kernlift.toml", "version = 1\nfmad = true");
    assert!(client.action("main.c", 4)["disabled"]["reason"].to_string().contains("`fma`"));
}

#[test]
fn a_bad_file_is_an_error_that_names_the_cause() {
    for (text, cause) in [
        ("version = 1\nblocksize = 64", "unknown key `blocksize`; the nearest is `block-size`"),
        ("version = 1\nblock-size = 100", "power of two"),
        ("version = 1\nkernel-name = '../x'", "`../x`"),
        ("version = 1\noutput-folder = 'a/../../x'", "below the source's folder"),
        ("version = 1\noutput-folder = 'a\"b'", "has '\"'"),
        ("version = 1\nfma = 'yes'", "line 2"),
        ("version = 2\nnew = 1", "later release"),
        ("fma = true", "`version = 1`"),
    ] {
        let folder = Folder::with_program().with("kernlift.toml", text);
        let said = folder.run("kernlift extract main.c --lines 4 --target cuda").expect(2).err;
        assert!(said.contains("kernlift.toml") && said.contains(cause), "{said}");
        assert_eq!(folder.files().len(), 2);
    }
}

#[test]
fn kernels_in_an_output_folder_are_built_and_kept_in_step() {
    let settings = "version = 1\noutput-folder = 'gen/my gpu'";
    let folder = Folder::new().with("src/main.c", PROGRAM).with("kernlift.toml", settings);
    folder.extract("src/main.c --lines 10 --target opencl --output-folder other");
    let build = folder.extract("src/main.c --lines 5 --target opencl");
    assert!(folder.read("src/main.c").contains("#include \"gen/my gpu/scale_kernel.h\""));
    assert!(!build.contains("-I"), "{build}");

    folder.edit("src/main.c", "* 3", "* 6");
    folder.run("kernlift sync --check .").expect(1);
    folder.run("kernlift sync .").expect(0);
    let run =
        folder.run(&format!("cd src && {build} && KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./main"));
    assert!(run.out == "29700\n" && run.err.contains("scale: launch"), "{run:?}");
    folder.run("kernlift sync --target cuda . && kernlift sync --check .").expect(0);
    assert!(folder.path("src/gen/my gpu/scale_kernel.cu").exists());
    assert!(!folder.path("src/gen/my gpu/scale_kernel.c").exists());
}

#[test]
fn an_output_folder_must_be_a_real_folder() {
    let folder = Folder::with_program().with("file", "").with("real/notes", "");
    folder.run("ln -s real link").expect(0);
    for (name, cause) in [("link/gpu", "symbolic link"), ("file/gpu", "the file")] {
        let command =
            format!("kernlift extract main.c --lines 4 --target cuda --output-folder {name}");
        assert!(folder.run(&command).expect(2).err.contains(cause));
        assert_eq!(folder.files().len(), 3);
    }
}
