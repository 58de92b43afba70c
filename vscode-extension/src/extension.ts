import * as vscode from "vscode";
import { DidSaveTextDocumentNotification, ExecuteCommandRequest, LanguageClient } from "vscode-languageclient/node";
import { Actions } from "./actions";
import { Chores } from "./chores";
import { findServer, SERVER_PATH_SETTING } from "./findServer";
import { finish } from "./finish";
import { Gutter } from "./gutter";
import { LoopsView } from "./loopsView";
import { showMessagesOf } from "./messages";
import { once } from "./once";
import { plainText, reasonOf } from "./plainText";
import { PREVIEW_SCHEME, Previewer } from "./preview";
import { type Chore, type Done, LANGUAGES, type Order, selectedOrder, type Target } from "./protocol";
import { OPEN_LOOP, openLoop } from "./reportPanel";
import { isRun, Runs } from "./runs";

/** The server's commands that are in the palette, from where they come with no argument. */
const AT_CURSOR = ["kernlift.explain", "kernlift.openKernel", "kernlift.regenerate", "kernlift.undo"];

const actions = new Actions();
const chores = new Chores();
let client: LanguageClient | undefined;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const output = vscode.window.createOutputChannel("kernlift", { log: true });
  const previewer = new Previewer(ask);
  const preview = (order: Order): Promise<void> => once([order], () => previewer.run(order));
  // Restarts queue up, so that two of them never leave two servers running.
  let restarts = Promise.resolve();
  const restart = (): Promise<void> => (restarts = restarts.then(() => restartServer(context, output, runs)));
  const loops = new LoopsView((command, argument) => restarts.then(() => ask(command, argument)), output);
  const gutter = new Gutter(ask);
  const runs = new Runs(previewer, output, () => {
    loops.refresh(true);
    gutter.start();
  });

  context.subscriptions.push(
    output,
    actions,
    loops,
    gutter,
    runs,
    vscode.commands.registerCommand(OPEN_LOOP, openLoop),
    vscode.workspace.registerTextDocumentContentProvider(PREVIEW_SCHEME, previewer),
    vscode.commands.registerCommand("kernlift.restartServer", restart),
    vscode.commands.registerCommand("kernlift.extractCuda", () => extract("cuda")),
    vscode.commands.registerCommand("kernlift.extractOpencl", () => extract("opencl")),
    vscode.commands.registerCommand("kernlift.showPreview", (order?: Order) => preview(order ?? selectedOrder())),
    vscode.commands.registerCommand("kernlift.extractEach", () => preview({ ...selectedOrder(), each: true })),
    vscode.commands.registerCommand("kernlift.showLoops", () => {
      loops.refresh(false);
      return vscode.commands.executeCommand("kernlift.loops.focus");
    }),
    vscode.commands.registerCommand("kernlift.showLog", () => {
      output.show();
    }),
    vscode.workspace.onDidChangeTextDocument((change) => {
      chores.notice(change);
    }),
    vscode.window.onDidChangeVisibleTextEditors(() => {
      gutter.refresh();
    }),
    vscode.workspace.onDidChangeWorkspaceFolders(() => {
      loops.refresh(true);
    }),
    vscode.workspace.onDidSaveTextDocument(async ({ uri, languageId }) => {
      gutter.refresh();
      // A source may include a file of any language, and VS Code takes a header for C++.
      if (uri.scheme === "file" && !LANGUAGES.includes(languageId) && client?.isRunning()) {
        await client.sendNotification(DidSaveTextDocumentNotification.type, { textDocument: { uri: uri.toString() } });
      }
    }),
    vscode.workspace.onDidChangeConfiguration(async (change) => {
      if (change.affectsConfiguration(SERVER_PATH_SETTING)) {
        await restart();
      } else if (change.affectsConfiguration("kernlift")) {
        await client?.sendNotification("workspace/didChangeConfiguration", { settings: settings() });
      }
    }),
  );
  // The view stays out of the way in a workspace with no C.
  await Promise.all([restart(), vscode.commands.executeCommand("setContext", "kernlift.isActive", true)]);
}

export async function deactivate(): Promise<void> {
  const stopping = client;
  client = undefined;
  await stopping?.dispose();
}

function settings(): unknown {
  return vscode.workspace.getConfiguration().get("kernlift");
}

async function ask<Result>(command: string, ...args: unknown[]): Promise<Result> {
  if (!client) {
    throw new Error("The kernlift server is not running.");
  }
  return (await client.sendRequest(ExecuteCommandRequest.type, { command, arguments: args })) as Result;
}

function extract(target: Target): Thenable<void> {
  return vscode.commands.executeCommand("kernlift.extract", { ...selectedOrder(), target });
}

async function restartServer(context: vscode.ExtensionContext, output: vscode.LogOutputChannel, runs: Runs): Promise<void> {
  await deactivate().catch((error: unknown) => {
    output.warn(`The server did not stop cleanly: ${String(error)}`);
  });
  try {
    const command = await findServer(context);
    output.info(`Starting ${command} lsp`);
    client = createClient(command, output, runs);
    await client.start();
  } catch (error) {
    void reportNoServer(reasonOf(error), output);
  }
}

function createClient(command: string, output: vscode.LogOutputChannel, runs: Runs): LanguageClient {
  const created: LanguageClient = new LanguageClient(
    "kernlift",
    { command, args: ["lsp"] },
    {
      documentSelector: LANGUAGES.map((language) => ({ scheme: "file", language })),
      outputChannel: output,
      initializationOptions: settings,
      middleware: {
        async executeCommand(command, args): Promise<unknown> {
          if (isRun(command)) {
            return once([command, args], () => runs.run(created, command, args[0]));
          }
          const filled: unknown[] = args.length === 0 && AT_CURSOR.includes(command) ? [selectedOrder()] : args;
          return once([command, filled], async () => {
            // The default handler would say nothing where the file has changed meanwhile.
            const done = await ask<Done | null>(command, ...filled);
            await finish(done ?? {}, output);
            return done;
          });
        },
        async provideCodeActions(document, range, context, token, next) {
          const version = document.version;
          const listed = await next(document, range, context, token);
          for (const action of listed ?? []) {
            if (action instanceof vscode.CodeAction && !action.disabled) {
              actions.bind(action, document, version);
            }
          }
          return listed;
        },
      },
    },
  );
  created.registerFeature({
    fillClientCapabilities: (capabilities) => (capabilities.experimental = { kernliftExtension: true }),
    initialize: () => undefined,
    getState: () => ({ kind: "static" }),
    clear: () => undefined,
  });
  created.onNotification("kernlift/chore", (chore: Chore) => chores.run(chore));
  showMessagesOf(created);
  return created;
}

async function reportNoServer(reason: string, output: vscode.LogOutputChannel): Promise<void> {
  output.error(reason);
  if (await vscode.window.showErrorMessage(plainText(`kernlift cannot start. ${reason}`), "Open Settings")) {
    await vscode.commands.executeCommand("workbench.action.openSettings", SERVER_PATH_SETTING);
  }
}
