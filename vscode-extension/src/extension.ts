import * as vscode from "vscode";
import { ExecuteCommandRequest, LanguageClient, MessageType, ShowMessageNotification } from "vscode-languageclient/node";
import { findServer, SERVER_PATH_SETTING } from "./findServer";
import { finish } from "./finish";
import { LoopsView } from "./loopsView";
import { plainText, reasonOf } from "./plainText";
import { PREVIEW_SCHEME, Previewer } from "./preview";
import { type Done, LANGUAGES, type Order, selectedOrder, type Target } from "./protocol";

/** The server's commands that are in the palette, from where they come with no argument. */
const AT_CURSOR = ["kernlift.explain", "kernlift.openKernel", "kernlift.regenerate", "kernlift.undo"];

let client: LanguageClient | undefined;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const output = vscode.window.createOutputChannel("kernlift", { log: true });
  const previewer = new Previewer(ask);
  // Restarts queue up, so that two of them never leave two servers running.
  let restarts = Promise.resolve();
  const restart = (): Promise<void> => (restarts = restarts.then(() => restartServer(context, output)));
  const loops = new LoopsView((command, argument) => restarts.then(() => ask(command, argument)), output);

  context.subscriptions.push(
    output,
    loops.view,
    vscode.workspace.registerTextDocumentContentProvider(PREVIEW_SCHEME, previewer),
    vscode.commands.registerCommand("kernlift.restartServer", restart),
    vscode.commands.registerCommand("kernlift.extractCuda", () => extract("cuda")),
    vscode.commands.registerCommand("kernlift.extractOpencl", () => extract("opencl")),
    vscode.commands.registerCommand("kernlift.showPreview", (order?: Order) => previewer.run(order ?? selectedOrder())),
    vscode.commands.registerCommand("kernlift.extractEach", () => previewer.run({ ...selectedOrder(), each: true })),
    vscode.commands.registerCommand("kernlift.showLoops", () => {
      loops.refresh();
      return vscode.commands.executeCommand("kernlift.loops.focus");
    }),
    vscode.commands.registerCommand("kernlift.showLog", () => {
      output.show();
    }),
    vscode.workspace.onDidSaveTextDocument(({ uri }) => {
      loops.update(uri);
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

async function restartServer(context: vscode.ExtensionContext, output: vscode.LogOutputChannel): Promise<void> {
  await deactivate().catch((error: unknown) => {
    output.warn(`The server did not stop cleanly: ${String(error)}`);
  });
  try {
    const command = await findServer(context);
    output.info(`Starting ${command} lsp`);
    client = createClient(command, output);
    await client.start();
  } catch (error) {
    void reportNoServer(reasonOf(error), output);
  }
}

function createClient(command: string, output: vscode.LogOutputChannel): LanguageClient {
  const created = new LanguageClient(
    "kernlift",
    { command, args: ["lsp"] },
    {
      documentSelector: LANGUAGES.map((language) => ({ scheme: "file", language })),
      outputChannel: output,
      initializationOptions: settings,
      middleware: {
        async executeCommand(command, args): Promise<unknown> {
          const filled: unknown[] = args.length === 0 && AT_CURSOR.includes(command) ? [selectedOrder()] : args;
          // The default handler would say nothing where the file has changed meanwhile.
          const done = await ask<Done | null>(command, ...filled);
          await finish(done ?? {}, output);
          return done;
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
  // The server's messages quote the user's code, and the default handler would render links in it.
  created.onNotification(ShowMessageNotification.type, ({ type, message }) => {
    if (type === MessageType.Error) {
      void vscode.window.showErrorMessage(plainText(message));
    } else if (type === MessageType.Warning) {
      void vscode.window.showWarningMessage(plainText(message));
    } else {
      void vscode.window.showInformationMessage(plainText(message));
    }
  });
  return created;
}

async function reportNoServer(reason: string, output: vscode.LogOutputChannel): Promise<void> {
  output.error(reason);
  if (await vscode.window.showErrorMessage(plainText(`kernlift cannot start. ${reason}`), "Open Settings")) {
    await vscode.commands.executeCommand("workbench.action.openSettings", SERVER_PATH_SETTING);
  }
}
