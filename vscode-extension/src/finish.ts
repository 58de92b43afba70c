import * as vscode from "vscode";
import { save } from "./chores";
import { plainText } from "./plainText";
import type { Commands, Done, Extraction } from "./protocol";

/** Saves what a command changed, shows the kernel if it made one, and says in one notification how to build. */
export async function finish(done: Done, output: vscode.LogOutputChannel): Promise<void> {
  await save(done.files ?? []);
  if (done.extraction) {
    await showKernel(done.extraction);
  }
  if (done.commands && done.source) {
    output.info(done.commands.advice);
    // Not awaited: the code action would stay in progress until the notification is closed.
    void offerBuild(done.message, done.commands, done.source, output);
  }
}

async function showKernel({ source, kernel }: Extraction): Promise<void> {
  await vscode.window.showTextDocument(vscode.Uri.parse(source), { preview: false });
  await vscode.window.showTextDocument(vscode.Uri.parse(kernel), {
    viewColumn: vscode.ViewColumn.Beside,
    preserveFocus: true,
    preview: false,
  });
}

async function offerBuild(news: Done["message"], commands: Commands, uri: string, output: vscode.OutputChannel): Promise<void> {
  const [run, copy, details] = ["Build and Run", "Copy Command", "Show Details"];
  const [source, folder] = [vscode.Uri.parse(uri), vscode.Uri.parse(commands.folder)];
  const isBeside = vscode.Uri.joinPath(source, "..").path === vscode.Uri.joinPath(folder, ".").path.replace(/(.)\/$/, "$1");
  const place = isBeside ? `the folder of ${vscode.workspace.asRelativePath(source)}` : folder.fsPath;
  const whole = [commands.build, commands.run].filter(Boolean).join(" && ");
  const message = [news, commands.warning, `In ${place}, build and run with: ${whole}`].filter(Boolean).join(" ");
  const show = commands.warning ? vscode.window.showWarningMessage : vscode.window.showInformationMessage;
  const choice = await show(plainText(message), run, copy, details);
  if (choice === run) {
    await vscode.commands.executeCommand("kernlift.run", { uri });
  } else if (choice === copy) {
    await vscode.env.clipboard.writeText(whole);
  } else if (choice === details) {
    output.show(true);
  }
}
