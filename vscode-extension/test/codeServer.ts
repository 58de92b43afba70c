/** A private code-server on the loopback interface, with its state in one folder. */
import { execFileSync, spawn } from "node:child_process";
import * as fs from "node:fs";
import * as path from "node:path";
import { createInterface } from "node:readline";

const SETTINGS = {
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "extensions.ignoreRecommendations": true,
  // With VS Code's own saving off, a file on disk shows that the extension saved it.
  "files.autoSave": "off",
  "files.refactoring.autoSave": false,
  "git.enabled": false,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
};

export class CodeServer {
  private readonly args: string[];
  private readonly env: NodeJS.ProcessEnv;
  private readonly node: string;
  private group: number | undefined;

  /** `prefix` is the conda environment that holds code-server, and `tools` are further folders for PATH. */
  constructor(
    prefix: string,
    private readonly state: string,
    tools: string[],
  ) {
    // The package's wrapper script splits arguments at spaces, so its entry point is called directly.
    this.node = path.join(prefix, "bin/node");
    this.args = [
      path.join(prefix, "share/code-server/out/node/entry.js"),
      `--config=${path.join(state, "config.yaml")}`,
      `--user-data-dir=${state}`,
      `--extensions-dir=${path.join(state, "extensions")}`,
    ];
    this.env = { PATH: [path.join(prefix, "bin"), ...tools].join(path.delimiter), HOME: state, EXTENSIONS_GALLERY: "{}" };
    this.write("User/settings.json", SETTINGS);
    this.configure({});
  }

  install(vsix: string): void {
    execFileSync(this.node, [...this.args, "--install-extension", vsix], { env: this.env });
  }

  /** Replaces the machine's settings. */
  configure(settings: Record<string, unknown>): void {
    this.write("Machine/settings.json", settings);
  }

  /** Starts the server on a free port and returns its origin. */
  async start(): Promise<string> {
    const disabled = ["telemetry", "update-check", "workspace-trust", "getting-started-override", "proxy"];
    const server = spawn(
      this.node,
      [...this.args, "--bind-addr=127.0.0.1:0", "--auth=none", ...disabled.map((name) => `--disable-${name}`)],
      { env: this.env, detached: true, stdio: ["ignore", "pipe", "ignore"] },
    );
    this.group = server.pid;
    const log: string[] = [];
    for await (const line of createInterface(server.stdout)) {
      const origin = /listening on (http:\/\/127\.0\.0\.1:\d+)/.exec(line)?.[1];
      if (origin) {
        setImmediate(() => server.stdout.resume());
        return origin;
      }
      log.push(line);
    }
    throw new Error(`code-server did not start:\n${log.join("\n")}`);
  }

  /** Ends the server's process group, since extension hosts and language servers outlive the browser. */
  stop(): void {
    const group = this.group;
    this.group = undefined;
    if (group) {
      process.kill(-group, "SIGKILL");
    }
  }

  private write(name: string, value: unknown): void {
    const file = path.join(this.state, name);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, JSON.stringify(value));
  }
}
