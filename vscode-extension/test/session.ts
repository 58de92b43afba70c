/** One window of VS Code with the packaged extension, for the tests of one file. */
import assert from "node:assert/strict";
import * as path from "node:path";
import { after, before, test } from "node:test";
import { type Browser, chromium } from "playwright-core";
import { CodeServer } from "./codeServer";
import { Workbench } from "./workbench";

export function required(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set: run scripts/test-vscode`);
}

export const work = required("WORK");
export const state = path.join(work, `vscode-${String(process.pid)}`);
export const server = new CodeServer(required("CODE_SERVER"), state, ["/usr/bin", "/bin"]);
export let workbench: Workbench;
let browser: Browser | undefined;

export async function screenshot(name: string): Promise<void> {
  await workbench.page.screenshot({ path: path.join(required("SCREENSHOTS"), `${name}.png`) });
}

/** A test that leaves a screenshot when it fails. */
export function scenario(name: string, body: () => Promise<void>): void {
  void test(name, () =>
    body().catch(async (error: unknown) => {
      await screenshot(`failed - ${name}`);
      await workbench.run("Notifications: Show Notifications");
      await screenshot(`failed - ${name} - notifications`);
      throw error;
    }),
  );
}

/** Opens a folder or a workspace before the first test, once `prepare` has filled it. */
export function start(place: string, prepare: () => Promise<void> | void): void {
  before(async () => {
    process.on("exit", () => {
      server.stop();
    });
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
      process.on(signal, () => process.exit(1));
    }
    await prepare();
    server.install(required("VSIX"));
    const origin = await server.start();
    browser = await chromium.launch({
      executablePath: required("CHROMIUM"),
      args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    });
    workbench = await Workbench.open(browser, origin, place);
    await workbench.run("View: Toggle Primary Side Bar Visibility");
  });
  after(async () => {
    await browser?.close();
    server.stop();
  });
}
