import * as vscode from "vscode";
import { save } from "./chores";
import { plainText } from "./plainText";
import type { Done, Extraction } from "./protocol";

/** Saves what a command changed, and shows the kernel if it made one. */
export async function finish({ files, extraction }: Done, output: vscode.LogOutputChannel): Promise<void> {
  await save(files ?? []);
  if (extraction) {
    await showExtraction(extraction, output);
  }
}

async function showExtraction(extraction: Extraction, output: vscode.LogOutputChannel): Promise<void> {
  output.info(extraction.advice);
  if (extraction.refused.length > 0) {
    void vscode.window.showWarningMessage(plainText(`Left on the CPU: ${extraction.refused.join("; ")}`));
  }
  await vscode.window.showTextDocument(vscode.Uri.parse(extraction.source), { preview: false });
  await vscode.window.showTextDocument(vscode.Uri.parse(extraction.kernel), {
    viewColumn: vscode.ViewColumn.Beside,
    preserveFocus: true,
    preview: false,
  });
  // Not awaited: the code action would stay in progress until the notification is closed.
  void offerBuild(extraction, output);
}

async function offerBuild({ build, source }: Extraction, output: vscode.OutputChannel): Promise<void> {
  const copy = "Copy Command";
  const details = "Show Details";
  const message = `In the folder of ${vscode.workspace.asRelativePath(vscode.Uri.parse(source))}, build with: ${build}`;
  const choice = await vscode.window.showInformationMessage(plainText(message), copy, details);
  if (choice === copy) {
    await vscode.env.clipboard.writeText(build);
  } else if (choice === details) {
    output.show(true);
  }
}
