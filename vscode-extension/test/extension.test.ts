/** The packaged extension in real VS Code. scripts/test-vscode prepares the folder and runs this. */
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import * as fs from "node:fs";
import * as path from "node:path";
import type { Locator } from "playwright-core";
import { required, scenario, screenshot, server, start, state, work, workbench } from "./session";
import { eventually } from "./workbench";

const project = required("PROJECT");

const LINK_NAME = "[run](command:none).c";
const SOURCES = {
  "tally.c": `void tally(int n, int *slots, int *counts) {
    for (int i = 0; i < n; i++) {
        slots[i]++;
        counts[slots[i]] = counts[i] + 2;
    }
}
`,
  "steps.c": `void step(int n, float *position, float *speed) {
    for (int i = 0; i < n; i++)
        speed[i] *= 0.5f;
    for (int i = 0; i < n; i++)
        position[i] += speed[i];
}
`,
};

const UNDONE = {
  "halve.c": `#include "halve.h"
void halve(int n, float *y) {
    for (int i = 0; i < n; i++)
        y[i] *= HALF;

}
`,
  "halve.h": "#define HALF 0.5f\n",
  "fill.cl": "__kernel void fill(__global float *y) { y[get_global_id(0)] = 1; }\n",
};

const JAVA = `public class Squares {
    public static void main(String[] arguments) {
        long[] squares = new long[1000];
        for (int i = 0; i < squares.length; i++)
            squares[i] = (long) i * i;
        System.out.println(squares[999]);
    }
}
`;

function listing(): string[] {
  return fs.readdirSync(project, { recursive: true, encoding: "utf8" }).sort();
}

function read(file: string): string {
  return fs.readFileSync(path.join(project, file), "utf8");
}

/** The text of each of the project's files. */
function contents(): Record<string, string> {
  const files = listing().filter((file) => fs.statSync(path.join(project, file)).isFile());
  return Object.fromEntries(files.map((file) => [file, read(file)]));
}

/** Presses `key` once, and waits for the project to be as `expected`. */
async function step(key: string, expected: Record<string, string>): Promise<void> {
  await workbench.press(key);
  await eventually(() => {
    assert.deepEqual(contents(), expected);
  });
}

/** Undoes and redoes the last change, which was made to the project as it was `before`. */
async function undoAndRedo(before: Record<string, string>): Promise<void> {
  const after = contents();
  assert.notDeepEqual(after, before);
  await step("Control+z", before);
  await step("Control+Shift+z", after);
}

/** Opens `file` with the cursor on the first line that contains `text`. */
async function edit(file: string, text: string): Promise<void> {
  const lines = read(file).split("\n");
  await workbench.edit(file, lines.findIndex((line) => line.includes(text)) + 1);
}

/** Presses the notification's copy button and returns the command. */
async function copyCommand(notification: Locator): Promise<string> {
  const previous = await workbench.clipboard();
  await notification.getByRole("button", { name: "Copy Command" }).click();
  await eventually(async () => {
    assert.notEqual(await workbench.clipboard(), previous);
  });
  return workbench.clipboard();
}

start(project, () => {
  for (const [name, text] of Object.entries({ ...SOURCES, ...UNDONE })) {
    fs.writeFileSync(path.join(project, name), text);
  }
});

scenario("a loop that can move has lenses, and its hover lists what is copied", async () => {
  await edit("saxpy.c", "for (");
  await workbench.lens("Extract CUDA kernel").waitFor();
  const hover = await workbench.hover("kernlift: checked");
  assert.match(await hover.innerText(), /y\s+0 to n - 1\s+in and out/);
  await screenshot("hover");
});

scenario("a refusal is explained, with links to both accesses", async () => {
  await edit("sums.c", "int i = 1");
  await workbench.act("Why can't this loop run on the GPU?");
  await workbench.notification(required("REFUSAL"));
  await workbench.run("View: Focus Problems");
  await workbench.page.locator(".markers-panel .related-info-resource").nth(1).waitFor();
  await screenshot("refusal");
  await workbench.run("View: Toggle Panel Visibility");
});

scenario("a quick fix lifts a refusal", async () => {
  await edit("tally.c", "for (");
  await workbench.act("Add #pragma kernlift independent");
  await workbench.lens("Extract CUDA kernel").waitFor();
  await screenshot("quick fix");
  await workbench.run("File: Revert File");
});

scenario("a preview takes a name and shows the diff, and undo takes the extraction back", async () => {
  const [source, files, original] = [read("saxpy.c"), listing(), contents()];
  await edit("saxpy.c", "for (");
  for (const choice of ["Cancel", "Apply"]) {
    await workbench.lens("Preview…").click();
    await workbench.answer("CUDA");
    await workbench.fill("Name of the kernel", "no good");
    await workbench.prompt("must begin with a letter").waitFor();
    await workbench.fill("Name of the kernel", "update");
    await workbench.prompt("must begin with a letter").waitFor({ state: "hidden" });
    await workbench.page.keyboard.press("Enter");
    await workbench.page.locator(".multiDiffEditor .view-line", { hasText: "update_on_device" }).first().waitFor();
    await workbench.prompt('Extract as "update"?').waitFor();
    await screenshot("preview");
    assert.deepEqual([read("saxpy.c"), listing()], [source, files]);
    await workbench.answer(choice);
    await workbench.activeTab(0, "saxpy.c").waitFor();
  }
  await workbench.activeTab(1, "update_kernel.cu").waitFor();
  assert.match(read("saxpy.c"), /if \(!update_on_device\(/);
  assert.match(read("update_kernel.cu"), /__global__/);
  await undoAndRedo(original);

  const extracted = contents();
  await workbench.lens("Undo extraction").click();
  await eventually(() => {
    assert.deepEqual([read("saxpy.c"), listing()], [source, files]);
  });
  await workbench.lens("Extract CUDA kernel").waitFor();
  await screenshot("undo");
  await step("Control+z", extracted);
  await step("Control+Shift+z", original);
});

scenario("a double click extracts once, and undo and redo hold, also after a switch", async () => {
  const original = contents();
  await edit("halve.c", "for (");
  await workbench.lens("Extract OpenCL kernel").dblclick();
  await workbench.activeTab(1, "halve_kernel.c").waitFor();
  assert.equal(read("halve.c").match(/_on_device/g)?.length, 1);
  await undoAndRedo(original);
  execSync("cc -fsyntax-only halve.c halve_kernel.c", { cwd: project });

  await workbench.actAsListIsReplaced("Switch kernel to CUDA");
  await eventually(() => {
    assert.deepEqual(listing().filter((file) => file.startsWith("halve_")), ["halve_kernel.cu", "halve_kernel.h"]);
  });
  const switched = await workbench.notification("Switched to CUDA");
  assert.match(await switched.innerText(), /incomplete: halve\.c has no main[^]*nvcc .*halve\.c halve_kernel\.cu/);
  await undoAndRedo(original);
  await step("Control+z", original);
});

scenario("a completed call is saved, and its wrapper follows undo and redo", async () => {
  await workbench.edit("halve.c", 5);
  await workbench.page.keyboard.insertText("fil");
  await workbench.page.keyboard.press("Control+s");
  await workbench.page.keyboard.press("Control+Space");
  await workbench.page.locator(".suggest-widget .monaco-list-row", { hasText: "fill (fill.cl)" }).waitFor();
  await eventually(() => {
    assert.match(read("halve.c"), /fil\n/);
  });
  const typed = contents();
  await workbench.page.keyboard.press("Enter");
  await eventually(() => {
    assert.match(read("halve.c"), /fill_call\.h[^]*fill_call\(/);
  });
  await workbench.notification("fill_call.c");
  assert.deepEqual(await workbench.tabs(), ["halve.c"]);
  await undoAndRedo(typed);
  await step("Control+z", typed);
});

scenario("saving a header regenerates the kernel, and its guard in another tab", async () => {
  fs.writeFileSync(path.join(project, "third.c"), UNDONE["halve.c"].replace("void halve", "void third"));
  await edit("third.c", "for (");
  await workbench.lens("Extract OpenCL kernel").click();
  await workbench.activeTab(1, "third_kernel.c").waitFor();
  await workbench.open("halve.h");
  await workbench.page.keyboard.press("End");
  await workbench.page.keyboard.insertText(" * gain\nextern float gain;");
  await workbench.page.keyboard.press("Control+s");
  await eventually(() => {
    assert.match(read("third.c"), /third_on_device\(.*gain/);
    assert.match(read("third_kernel.c"), /gain/);
  });
  await workbench.open("third.c");
  await workbench.page.locator(".view-line", { hasText: /third_on_device.*gain/ }).waitFor();
  await workbench.page.locator(".tab.dirty").waitFor({ state: "detached" });
});

scenario("an extraction saves its files and shows the kernel and the build command", async () => {
  await edit("saxpy.c", "for (");
  const menu = await workbench.codeActions("Extract OpenCL kernel");
  assert.match(await menu.innerText(), /Extract CUDA kernel/);
  await screenshot("menu");
  await workbench.choose(menu, "Extract OpenCL kernel");

  await workbench.activeTab(1, "saxpy_kernel.c").waitFor();
  await workbench.activeTab(0, "saxpy.c").waitFor();
  await workbench.lens("Open kernel").waitFor();
  const notification = await workbench.notification("build and run with: ");
  await screenshot("result");
  assert.match(read("saxpy.c"), /if \(!saxpy_on_device\(/);

  const shown = await notification.locator(".notification-list-item-message").innerText();
  const build = await copyCommand(notification);
  assert.equal(shown, `In the folder of saxpy.c, build and run with: ${build}`);
  fs.writeFileSync(path.join(work, "build-command"), build);
});

// scripts/test-vscode expects the output of the loop with this edit.
scenario("an edit makes the kernel stale, and the palette regenerates it", async () => {
  await edit("saxpy.c", "y[i] = ");
  await workbench.page.keyboard.press("ArrowLeft");
  await workbench.page.keyboard.insertText(" + 1");
  const warning = workbench.page.locator(".squiggly-warning").first();
  await warning.waitFor();
  await workbench.codeActions("Regenerate the kernel");
  await screenshot("stale");
  await workbench.run("kernlift: Regenerate Kernel");
  await warning.waitFor({ state: "detached" });
  await eventually(() => {
    for (const file of ["saxpy.c", "saxpy_kernel.c"]) {
      assert.match(read(file), /y\[i\] \+ 1/);
    }
  });
});

scenario("a Java loop is extracted, and its library builds and runs", async () => {
  fs.writeFileSync(path.join(project, "Squares.java"), JAVA);
  const original = contents();
  await edit("Squares.java", "for (");
  await workbench.lens("Extract OpenCL kernel").click();
  await workbench.activeTab(1, "SquaresKernel.c").waitFor();
  const build = await copyCommand(await workbench.notification("SquaresKernel.c"));
  await screenshot("java");
  await undoAndRedo(original);
  const env = { ...process.env, KERNLIFT_MODE: "device", KERNLIFT_TRACE: "1" };
  const printed = execSync(`(${build}) 2>&1`, { cwd: project, encoding: "utf8", env });
  assert.match(printed, /launch[^]*998001/);
});

scenario("the view lists the workspace's loops with their verdicts, and leads to them", async () => {
  await workbench.run("View: Close All Editors");
  await workbench.run("kernlift: Scan the Workspace's Loops");
  await workbench.row("sums.c:7").click();
  await workbench.activeTab(0, "sums.c").waitFor();
  const rows = (await workbench.row("").allInnerTexts()).join("\n");
  for (const row of [/sums\.c:2 parallel/, /saxpy\.c:7 extracted/, /sums\.c:7 dependent/]) {
    assert.match(rows, row);
  }
});

scenario("each loop of a function moves into the folder that the settings name", async () => {
  server.configure({ "kernlift.outputFolder": "gpu", "kernlift.blocksize": 64 });
  await workbench.notification("the nearest is `blockSize`");
  await edit("steps.c", "void step");
  await workbench.run("kernlift: Extract Each Loop");
  await workbench.answer("OpenCL");
  await workbench.prompt("Name of the first kernel").waitFor();
  await workbench.page.keyboard.press("Escape");
  await workbench.act("Extract 2 loops in step to CUDA");
  await workbench.activeTab(1, "step_kernel.cu").waitFor();
  assert.match(read("steps.c"), /step_on_device[^]*step_2_on_device/);
  assert.match(read("gpu/step_2_kernel.cu"), /__global__/);
  await workbench.row("steps.c:10").waitFor();
  await workbench.lens("Open kernel").waitFor();
  await workbench.notification("build and run with: ");
  await screenshot("overview");
  await workbench.run("View: Toggle Primary Side Bar Visibility");
});

scenario("the palette gives the reason for a refusal, and a lens saves its extraction", async () => {
  await edit("sums.c", "int i = 1");
  await workbench.run("kernlift: Extract CUDA Kernel");
  await workbench.notification(required("REFUSAL"));
  // An editor that has lost the focus keeps the lenses that VS Code remembers, which cannot be clicked.
  await workbench.run("View: Focus Active Editor Group");
  await workbench.lens("Extract OpenCL kernel").click();
  await workbench.activeTab(1, "scale_kernel.c").waitFor();
  assert.match(read("sums.c"), /#include "gpu\/scale_kernel\.h"/);
  assert.match(read("gpu/scale_kernel.c"), /__kernel/);
});

scenario("a long file's lenses come as its loops are scrolled into view", async () => {
  const far = path.join(project, "far.c");
  fs.writeFileSync(far, "\n".repeat(2500) + SOURCES["steps.c"]);
  await edit("far.c", "int i = 0");
  await workbench.lens("Preview…").waitFor();
  await screenshot("long file");
  await workbench.run("View: Close Editor");
  fs.rmSync(far);
});

scenario("the walkthrough opens", async () => {
  await workbench.run("Welcome: Open Walkthrough...");
  await workbench.answer("Move a loop onto the GPU");
  await workbench.page.getByText("Find a loop that can move").first().waitFor();
  await screenshot("walkthrough");
});

scenario("a wrong server path is reported, and the server starts once it is mended", async () => {
  server.configure({ "kernlift.serverPath": path.join(work, "absent") });
  const notification = await workbench.notification("kernlift cannot start");
  assert.match(await notification.innerText(), /kernlift\.serverPath is ".*absent"/);

  server.configure({ "kernlift.serverPath": required("KERNLIFT_BIN") });
  await edit("steps.c", "int i = 0");
  await workbench.codeActions("Undo extraction");
  await workbench.page.keyboard.press("Escape");
});

scenario("after a restart, a file named like a link is extracted and stays text", async () => {
  fs.writeFileSync(path.join(project, LINK_NAME), SOURCES["steps.c"].replace("step", "move"));
  await workbench.run("kernlift: Restart Server");
  await edit(LINK_NAME, "int i = 0");
  await workbench.act("Extract CUDA kernel");
  await workbench.activeTab(1, "move_kernel.cu").waitFor();

  const notification = await workbench.notification("move_kernel.cu");
  assert.equal(await notification.locator(".notification-list-item-message a").count(), 0);
  assert.ok((await copyCommand(notification)).includes(LINK_NAME));
  assert.match(read("move_kernel.cu"), /__global__/);
});

scenario("with no server configured, bundled or on PATH, a message says what to do", async () => {
  const extensions = path.join(state, "extensions");
  const installed = fs.readdirSync(extensions).find((name) => name.startsWith("kernlift."));
  assert.ok(installed);
  fs.rmSync(path.join(extensions, installed, "dist/kernlift"));
  server.configure({});
  const notification = await workbench.notification("program was not found");
  assert.match(await notification.innerText(), /Put it on PATH, or set kernlift\.serverPath/);
});
