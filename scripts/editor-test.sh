# shellcheck shell=bash
# What test-vscode, test-neovim and test-helix share. The editor shows $REFUSAL for the second loop
# of $PROJECT/sums.c, extracts the loop of $PROJECT/saxpy.c, and leaves the command that it showed
# in $WORK/build-command.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/kernlift-tools

fail() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# Installs version $2 of the conda-forge package $1, once, and prints its prefix.
conda_tool() {
    local prefix=$tools/$1-$2
    if [[ ! -e $prefix/.complete ]]; then
        command -v micromamba >/dev/null || fail "installing $1 $2 needs micromamba on PATH"
        echo "Installing $1 $2 in $prefix" >&2
        rm -rf "$prefix"
        micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$1=$2" >&2 ||
            fail "could not install $1 $2"
        touch "$prefix/.complete"
    fi
    echo "$prefix"
}

# Prints the manual's code in language $1, since that is the configuration under test.
documented() {
    awk -v opening="\`\`\`$1" '/^```$/ { inside = 0 } inside; $0 == opening { inside = 1 }' "$root/docs/editors.md"
}

# Records what saxpy.c prints without a kernel, after the sed script $1.
expect_output() {
    sed -e "$1" "$PROJECT/saxpy.c" | cc -I "$PROJECT" -x c - -o "$WORK/original"
    "$WORK/original" >"$WORK/expected"
}

# Sets KERNLIFT_BIN, WORK, PROJECT and REFUSAL, and links the server into $WORK/bin.
prepare_project() {
    "$root/scripts/setup" opencl
    if [[ -z ${KERNLIFT_BIN:-} ]]; then
        cargo build --manifest-path "$root/Cargo.toml" --target-dir "$root/target" --workspace --bin kernlift
        KERNLIFT_BIN=$root/target/debug/kernlift
    fi
    [[ -x $KERNLIFT_BIN ]] || fail "KERNLIFT_BIN is $KERNLIFT_BIN, which is not a program"
    KERNLIFT_BIN=$(realpath "$KERNLIFT_BIN")

    WORK=$(mktemp -d)
    trap 'rm -rf "$WORK"' EXIT
    PROJECT="$WORK/my project"
    export KERNLIFT_BIN WORK PROJECT REFUSAL="which the previous iteration wrote"

    mkdir "$PROJECT" "$WORK/bin"
    ln -s "$KERNLIFT_BIN" "$WORK/bin/kernlift"
    # Line comments hold the fixture's settings and selection marks.
    grep -v '^ *//' "$root/fixtures/loops/saxpy.c" >"$PROJECT/saxpy.c"
    cp "$root/fixtures/support/case.h" "$PROJECT"
    cat >"$PROJECT/sums.c" <<'END'
void scale(int n, float *values) {
    for (int i = 0; i < n; i++)
        values[i] *= 2;
}

void accumulate(int n, int *totals) {
    for (int i = 1; i < n; i++)
        totals[i] += totals[i - 1] / 2;
}
END
    expect_output ""
}

# Builds with the editor's command; the program must launch its kernel and print the same.
check_extraction() {
    cd "$PROJECT" || exit
    echo "Building with: $(<"$WORK/build-command")"
    sh -e "$WORK/build-command" || fail "the build failed"
    KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./saxpy >"$WORK/actual" 2>"$WORK/trace" ||
        fail "the program failed: $(<"$WORK/trace")"
    grep 'kernlift: saxpy: launch' "$WORK/trace" || fail "no kernel was launched: $(<"$WORK/trace")"
    diff "$WORK/expected" "$WORK/actual" || fail "the output differs from the original's"
    echo "$(basename "$0"): passed"
}
