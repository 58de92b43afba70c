/** From a slow project with a Makefile to a fast one, beside clangd and in a workspace with two roots. */
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import * as fs from "node:fs";
import * as path from "node:path";
import { packageClangd } from "./clangd/package";
import { scenario, screenshot, server, start, work, workbench } from "./session";
import { eventually } from "./workbench";

/** VS Code, a shell and HTML would each take a part of this name for something else. */
const project = path.join(work, "héat '${HOME}' <b>");
const other = path.join(work, "other");
const workspace = path.join(work, "two.code-workspace");
const STEPS = "500";
const COUNTER = `int main(void) {
    static volatile int counts[8];
    for (;;)
        for (int i = 0; i < 8; i++)
            counts[i]++;
}
`;

function write(file: string, text: string): void {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, text);
}

function listing(folder: string): string[] {
  return fs.readdirSync(folder, { recursive: true, encoding: "utf8" }).sort();
}

function read(file: string): string {
  return fs.readFileSync(path.join(project, file), "utf8");
}

async function rows(): Promise<string> {
  return (await workbench.row("").allInnerTexts()).map((row) => row.replace(/\s+/g, " ")).join("\n");
}

/** Presses a button of the notification that has `text`. */
async function press(text: string, button: string): Promise<void> {
  const notification = await workbench.notification(text);
  await notification.getByRole("button", { name: button, exact: true }).click();
}

let expected = "";
let original: string[] = [];

start(workspace, async () => {
  const plain = path.join(work, "plain");
  for (const folder of [project, plain]) {
    fs.cpSync(path.join(__dirname, "heat"), folder, { recursive: true });
  }
  expected = execSync(`make --silent && ./heat ${STEPS}`, { cwd: plain, encoding: "utf8" }).trim();
  write(path.join(project, ".vscode/settings.json"), JSON.stringify({ "kernlift.programArguments": STEPS }));
  write(path.join(other, "counter.c"), COUNTER);
  const settings = {
    "terminal.integrated.gpuAcceleration": "off",
    "terminal.integrated.env.linux": { KERNLIFT_MODE: "device", KERNLIFT_TRACE: "summary" },
  };
  write(workspace, JSON.stringify({ folders: [{ path: other }, { path: project, name: "heat" }], settings }));
  original = listing(project);
  server.install(await packageClangd(path.join(work, "clangd")));
});

scenario("a quick fix learns the flags from the Makefile, and clangd works beside it", async () => {
  await workbench.edit("diffuse.c", 1);
  await workbench.page.locator(".squiggly-info").first().waitFor();
  // Only clangd has errors here.
  await workbench.page.locator(".squiggly-error").first().waitFor();
  assert.deepEqual(listing(project), original);
  await workbench.act("Learn flags and sources from ../Makefile");
  await workbench.notification("Learnt the flags of 3 sources, and 1 program");
  await workbench.lens("Extract OpenCL kernel").waitFor();
  original = [...original, "kernlift-build.json"].sort();
  assert.deepEqual(listing(project), original);
});

scenario("the view ranks both roots by work, with blocks and headers, and follows a deleted folder", async () => {
  await workbench.run("kernlift: Scan the Workspace's Loops");
  await workbench.row("main.c:11 block").waitFor();
  assert.match(await rows(), /^main ?main\.c:11 block[^]*\n\d+ trivial loops$/);
  await workbench.row("trivial loops").click();
  await workbench.row("counter.c:4").waitFor();
  write(path.join(other, "old/clear.h"), "void clear(int n, int **m) { for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) m[i][j] = 0; }\n");
  await workbench.row("clear.h:1").waitFor();
  fs.rmSync(path.join(other, "old"), { recursive: true });
  await workbench.row("clear.h:1").waitFor({ state: "detached" });
});

scenario("a profile of a program that never ends can be cancelled", async () => {
  await workbench.edit("counter.c", 1);
  await workbench.lens("Profile").click();
  await press("kernlift: Profiling", "Cancel");
  await workbench.page.locator(".notification-list-item", { hasText: "Profiling" }).waitFor({ state: "detached" });
  assert.deepEqual(listing(other), ["counter.c"]);
});

scenario("a profile shows in the lenses, the gutter and the view", async () => {
  await workbench.edit("main.c", 8);
  await workbench.lens("Profile").click();
  await workbench.notification("heat ran for");
  await workbench.lens("% of the time").waitFor();
  await workbench.page.locator(".glyph-margin-widgets .cgmr[class*=TextEditorDecorationType]").first().waitFor();
  await eventually(async () => {
    assert.match(await rows(), /^\d+% [^]*diffuse\.c:4/);
  });
  await screenshot("profile");
  assert.deepEqual(listing(project), original);
});

scenario("an acceleration ends in a report and a preview, and changes nothing until it is applied", async () => {
  await workbench.run("View: Toggle Primary Side Bar Visibility");
  await workbench.run("kernlift: Accelerate");
  // The cost model then decides, and not the clock.
  await workbench.answer("OpenCL, estimated for a GPU");
  await workbench.page.locator(".multiDiffEditor .view-line", { hasText: "_on_device" }).first().waitFor();
  const report = workbench.report();
  await report.getByRole("heading", { name: /estimated [\d.]+× faster/ }).waitFor();
  assert.match(await report.locator("main").innerText(), /What moves[^]*kernels[^]*copies[^]*host[^]*héat '\$\{HOME\}' <b>/);
  assert.deepEqual(listing(project), original);
  await screenshot("acceleration");

  await press("heat would take", "Apply");
  await workbench.notification("Accelerated ");
  assert.match(read("app/main.c"), /_on_device/);
  await report.getByRole("link", { name: /^app\/main\.c:/ }).first().click();
  await workbench.activeTab(0, "main.c").waitFor();
  await workbench.lens("Open kernel").waitFor();
});

scenario("the report follows the theme", async () => {
  const ink = (): Promise<string> => workbench.report().locator("h1").evaluate((title) => getComputedStyle(title).color);
  const inks = new Set<string>();
  for (const theme of ["Dark", "Light"]) {
    server.configure({ "workbench.colorTheme": `${theme} Modern` });
    await workbench.report().locator(`body.vscode-${theme.toLowerCase()}`).waitFor();
    inks.add(await ink());
    await screenshot(`report ${theme.toLowerCase()}`);
  }
  assert.equal(inks.size, 2);
});

scenario("the program is built by its Makefile, and runs its kernels in a terminal", async () => {
  await press("Accelerated ", "Build and Run");
  // Sticky scroll has rows of its own.
  const terminal = workbench.page.locator(".panel .xterm-rows");
  await eventually(async () => {
    const shown = (await terminal.allInnerTexts()).join("\n").replaceAll("\u00a0", " ");
    assert.ok(shown.includes(expected), shown);
    assert.match(shown, /kernlift: +1000 .*diffuse_step/);
  });
  await screenshot("run");
  assert.deepEqual(listing(other), ["counter.c"]);
});
